"""Threads, forks and caches that ppcnb does not control."""

import os
import shutil
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gpytorch
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

import ppcnb
from ppcnb.models import make_model
from ppcnb.support.checks import noting_warnings, warn
from ppcnb.support.threads import in_parallel

pytestmark = pytest.mark.filterwarnings("ignore::ppcnb.PPCWarning")
X = np.random.default_rng(0).normal(size=(30, 2))
SMALL = {
    "gp": {"steps": 5},
    "svgp": {"steps": 10, "n_inducing": 8},
    "hmc": {"steps": 12, "width": 5, "leapfrog": 5},
    "nuts": {"steps": 12, "width": 3, "tree_depth": 3, "chains": 1},
    "bgp": {"steps": 8, "n_draws": 3},
}


def python(code, folder, **variables):
    """Runs a script with the threads that a user would have."""
    (folder / "script.py").write_text(code)
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    done = subprocess.run(
        [sys.executable, "script.py"],
        cwd=folder,
        env=environment | variables,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_fits_in_threads_give_the_same_numbers_and_change_no_state():
    def fit(name):
        return make_model(name, **SMALL[name]).fit(X, np.sin(X[:, 0])).predict(X[:5] + 1).cov(noisy=True)

    def state():
        settings = gpytorch.settings
        return (
            torch.get_rng_state().tolist(),
            torch.get_num_threads(),
            [pool["num_threads"] for pool in threadpool_info()],
            (settings.max_cholesky_size.value(), settings.fast_computations.solves.on(), settings.debug.on()),
        )

    alone, before = [*map(fit, SMALL)], state()
    with ThreadPoolExecutor(4) as threads:
        assert_array_equal([*threads.map(fit, [*SMALL] * 2)], alone * 2)
    assert state() == before


def test_fits_in_threads_each_get_their_own_notes():
    listening, filters = threading.Barrier(3, timeout=60), list(warnings.filters)

    def notes_of(n_rows):
        with noting_warnings(quiet=n_rows == 2) as notes:
            listening.wait()
            make_model("blind").fit(X[:n_rows], X[:n_rows, 0])
            listening.wait()
        return [note.split(",")[0] for note in notes]

    with ThreadPoolExecutor(3) as threads:
        two, four, thirty = threads.map(notes_of, [2, 4, 30])
    assert (two, four, thirty) == (
        ["blind has only 2 different rows"],
        ["blind has only 4 different rows"],
        [],
    )
    assert warnings.filters == filters


def test_notes_come_back_from_our_own_threads(monkeypatch):
    monkeypatch.setattr("ppcnb.support.threads.cores", lambda: 2)
    both = threading.Barrier(2, timeout=60)
    with noting_warnings(quiet=True) as notes:
        in_parallel(lambda note: (both.wait(), warn(note)), ["first", "second"])
    assert sorted(notes) == ["first", "second"]


def test_no_deprecation_in_torch_reaches_the_user(tmp_path):
    code = """
import warnings
import numpy as np
import ppcnb
from ppcnb.models import NKN, NUTS, SVGP

warnings.simplefilter("ignore", ppcnb.PPCWarning)
X = np.random.default_rng(0).normal(size=(10, 2))
for model in [SVGP(steps=2), NKN(steps=2), NUTS(steps=8, width=2, tree_depth=2, chains=1)]:
    model.fit(X, X[:, 0]).predict(X)
"""
    python(code, tmp_path, PYTHONWARNINGS="error::DeprecationWarning,error::FutureWarning")


def test_kernels_run_in_threads_and_after_a_fork(tmp_path):
    code = """
import multiprocessing, warnings
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import ppcnb
from ppcnb.models import make_model

warnings.simplefilter("ignore")
X = np.random.default_rng(0).normal(size=(400, 2))

def job(_):
    p = make_model("hmc", steps=12, width=20, leapfrog=5).fit(X, np.sin(X[:, 0])).predict(X)
    return p.mean.sum(), ppcnb.select(p, q=3).indices.tolist()

first = job(0)
# The fork comes first: a thread that is just ending holds a lock of MKL's, which a child would inherit.
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(job, range(2)) == [first] * 2
with ThreadPoolExecutor(3) as threads:
    print(list(threads.map(job, range(3))) == [first] * 3)
"""
    assert python(code, tmp_path, NUMBA_THREADING_LAYER="workqueue") == "True\n"


def test_an_install_with_nowhere_to_cache_still_picks(tmp_path):
    """A file where each folder would go stops the superuser too, as permissions would not."""
    package = Path(ppcnb.__file__).parent
    copy = shutil.copytree(
        package, tmp_path / "ppcnb", ignore=shutil.ignore_patterns("__pycache__", "results")
    )
    for folder in [copy, *filter(Path.is_dir, copy.rglob("*"))]:
        (folder / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    code = """
import numpy as np
import ppcnb
from ppcnb.kernels import network

p = ppcnb.Predictive.from_samples(np.random.default_rng(0).normal(size=(20, 30)), noise_var=0.1)
print(ppcnb.__file__, ppcnb.select(p, q=3).indices)
"""
    p = ppcnb.Predictive.from_samples(np.random.default_rng(0).normal(size=(20, 30)), noise_var=0.1)
    said = python(code, tmp_path, HOME=str(home), XDG_CACHE_HOME=str(home), NUMBA_CACHE_DIR=str(home))
    assert said == f"{copy / '__init__.py'} {ppcnb.select(p, q=3).indices}\n"


def test_two_processors_never_share_machine_code(tmp_path):
    code = """
import os
from numba.core import codegen
from ppcnb.support.threads import compiled

def double(x):
    return 2 * x

for features in ["+avx2", "+avx512f", "+avx2"]:
    codegen.get_host_cpu_features = lambda: features
    double.__qualname__ = "double"
    kernel = compiled(double)
    print(kernel(1.5), len(kernel.stats.cache_hits))
"""
    said = python(code, tmp_path, NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR=str(tmp_path / "shared"))
    assert said.splitlines() == ["3.0 0", "3.0 0", "3.0 1"]
