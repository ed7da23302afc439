import gc
import os
import runpy
from pathlib import Path

# Tests run side by side, so each gets one thread. Tests of threading start processes of their own.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
os.environ["MPLBACKEND"] = "Agg"
gc.set_threshold(700, 10, 1000)  # a full collection walks every object of torch and SciPy

import matplotlib  # noqa: E402
import pytest  # noqa: E402
from hypothesis import HealthCheck, settings  # noqa: E402

pytest_plugins = ["cheap_studies", "command_line"]

settings.register_profile(
    "ppcnb",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("ppcnb")

BENCHMARK_FILES = Path(os.environ.get("PPCNB_DATA", ".")).expanduser().absolute()
OFFLINE = Path(__file__).parent / "offline"


@pytest.fixture(scope="session", autouse=True)
def offline(tmp_path_factory):
    """Every test, and every process that it starts, runs as on a fresh clone with no network."""
    runpy.run_path(OFFLINE / "sitecustomize.py")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(OFFLINE), prepend=os.pathsep)
        patch.setenv("no_proxy", "*")  # a proxy on this machine would be a way out
        patch.setenv("MPLCONFIGDIR", matplotlib.get_cachedir())  # its list of fonts is slow to make
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PPCNB_DATA", str(tmp_path_factory.mktemp("no_data")))
        yield


@pytest.fixture
def uci(monkeypatch):
    """Lets a test see the benchmark files, or skips it unless $PPCNB_DATA holds them."""
    if not (BENCHMARK_FILES / "concrete.txt").exists():
        pytest.skip("set PPCNB_DATA to a folder with the eight benchmark files")
    monkeypatch.setenv("PPCNB_DATA", str(BENCHMARK_FILES))
    return BENCHMARK_FILES


def _needs(variable, file):
    if not (variable in os.environ and (Path(os.environ[variable]) / file).exists()):
        pytest.skip(f"set {variable} to a folder with {file} and the files that go with it")


@pytest.fixture
def lab():
    """Skips a test unless $PPCNB_LAB holds the laboratory tables."""
    _needs("PPCNB_LAB", "AgNP_dataset.csv")


@pytest.fixture
def regression():
    """Skips a test unless $PPCNB_REGRESSION holds the development sets."""
    _needs("PPCNB_REGRESSION", "sml.csv.gz")


def pytest_collection_modifyitems(config, items):
    on_gpu = [item for item in items if item.get_closest_marker("gpu")]
    if on_gpu:
        import torch

        if not torch.cuda.is_available():
            config.hook.pytest_deselected(items=on_gpu)
            items[:] = [item for item in items if item not in on_gpu]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("PPCNB_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped, though PPCNB_NO_SKIPS is set: {report.longrepr}"
    return report
