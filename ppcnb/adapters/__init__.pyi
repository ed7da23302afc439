# The public names. lazy_loader, editors and type checkers all read this list.
from .dispatch import adapt as adapt
from .embeddings import from_features as from_features
from .networks import from_dropout as from_dropout
from .networks import from_networks as from_networks
from .pyro_models import from_pyro as from_pyro
