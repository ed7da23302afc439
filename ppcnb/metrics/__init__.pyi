# The public names. lazy_loader, editors and type checkers all read this list.
from .blending import Blend as Blend
from .blending import blend as blend
from .comparison import Comparison as Comparison
from .comparison import compare as compare
from .comparison import pool_comparisons as pool_comparisons
from .cross_normalised import xll as xll
from .decomposition import decompose as decompose
from .finite_draws import finite_draws_loss as finite_draws_loss
from .oracle_agreement import metacorrelation as metacorrelation
from .oracle_agreement import variance_metacorrelation as variance_metacorrelation
from .proper_scores import joint_scores as joint_scores
from .reliability import correlation_reliability as correlation_reliability
