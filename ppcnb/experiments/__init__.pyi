# The public names. lazy_loader, editors and type checkers all read this list.
from .board import Benchmark as Benchmark
from .entry import benchmark as benchmark
from .entry import leaderboard as leaderboard
from .protocol import load_results as load_results
from .protocol import paper_settings as paper_settings
from .reporting import report as report
from .studies import run_study as run_study
from .toy_study import Oracle as Oracle
from .toy_study import synthetic_task as synthetic_task
