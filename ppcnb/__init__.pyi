# The public names. lazy_loader, editors and type checkers all read this list.
from . import adapters as adapters
from . import experiments as experiments
from . import metrics as metrics
from . import models as models
from . import tal as tal
from .adapters.dispatch import adapt as adapt
from .planning.campaign import plan as plan
from .data.datasets import load_dataset as load_dataset
from .data.datasets import paper_split as paper_split
from .data.datasets import split_at as split_at
from .metrics.blending import blend as blend
from .metrics.comparison import compare as compare
from .metrics.cross_normalised import xll as xll
from .metrics.oracle_agreement import metacorrelation as metacorrelation
from .core.predictive import Predictive as Predictive
from .planning.campaign import Plan as Plan
from .support.checks import PPCWarning as PPCWarning
from .tables.reading import read_table as read_table
from .tal.selection import select as select

__version__: str
