import gc
import os
from pathlib import Path

# Tests run side by side, so each gets one thread. Tests of threading start processes of their own.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
os.environ["MPLBACKEND"] = "Agg"
gc.set_threshold(700, 10, 1000)  # a full collection walks every object of torch and SciPy

import pytest  # noqa: E402
from hypothesis import HealthCheck, settings  # noqa: E402

pytest_plugins = ["command_line"]

settings.register_profile(
    "ppcnb",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("ppcnb")


@pytest.fixture(scope="session")
def uci():
    """For tests that load the benchmark sets: skips them unless $PPCNB_DATA holds the files."""
    folder = Path(os.environ.get("PPCNB_DATA", "."))
    if not (folder / "concrete.txt").exists():
        pytest.skip("set PPCNB_DATA to a folder with the eight benchmark files")
    return folder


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
