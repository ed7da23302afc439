# The public names. lazy_loader, editors and type checkers all read this list.
from .loop import TALRun as TALRun
from .loop import pretrain_oracle as pretrain_oracle
from .loop import replay as replay
from .loop import run_tal as run_tal
from .loop import learning_curves as learning_curves
from .selection import Selection as Selection
from .selection import select as select
