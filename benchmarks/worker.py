"""The processes in which jobs are timed. They import ppcnb late, since one is given another version."""

import contextlib
import gc
import importlib
import os
import pkgutil
import sys
import tempfile
import warnings

from .measuring import Cost, measure


def start(checkout: str | None, one_thread: bool) -> None:
    """Imports all of ppcnb and loads its compiled kernels, so that no job is charged for that."""
    sys.path[:0] = [checkout] if checkout else []
    os.environ["PPCNB_PROGRESS"] = "0"
    os.environ.update({"OMP_NUM_THREADS": "1"} if one_thread else {})
    warnings.simplefilter("ignore")
    import ppcnb

    from . import jobs, problems

    for module in pkgutil.walk_packages(ppcnb.__path__, "ppcnb."):
        importlib.import_module(module.name)
    warnings.simplefilter("ignore")  # an import may have added filters
    for name in ("hmc", "bbb", "ensemble"):
        jobs.fit(name, steps=4)(30, 3)()
    ppcnb.compare(*problems.draws(2000, 3))
    for method in ("batchmig", "variance"):
        ppcnb.select(problems.one_gp(50, 3), q=2, method=method)
    gc.freeze()  # the collection before each job then has little to look at


def timed(index: int, contender: str | None, n: int, d: int) -> Cost:
    """The cost of a case, or of the job `contender` beside it."""
    from .cases import CASES

    case = CASES[index][1]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return measure((case.beside[contender] if contender else case.make)(n, d), case.repeats)
