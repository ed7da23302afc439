# The public names. lazy_loader, editors and type checkers all read this list.
from .rounds import TALRun as TALRun
from .rounds import pretrain_oracle as pretrain_oracle
from .rounds import replay as replay
from .rounds import run_tal as run_tal
from .curves import learning_curves as learning_curves
from .selection import Selection as Selection
from .selection import select as select
