"""Fits and the demo with the default threads, beside one thread and beside another job.

python benchmarks/threads.py [--save]
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial

from measuring import best_time, record

VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
DEFAULT = {name: value for name, value in os.environ.items() if name not in VARIABLES}
FITS = [
    ("gp", 34), ("gp", 1000), ("bgp", 50), ("svgp", 300), ("nkn", 100), ("fbnn", 100), ("hmc", 100),
    ("ensemble", 100), ("laplace", 100), ("nng", 100), ("bbb", 100), ("dropout", 100),
]  # fmt: skip


def fit_seconds(name: str, n_rows: int) -> float:
    import ppcnb

    data, model = ppcnb.load_dataset("friedman"), ppcnb.models.make_model(name, "quick")
    return best_time(lambda: model.fit(data.X[:n_rows], data.y[:n_rows]).predict(data.X[-200:]).cov(), 2)


def fits() -> list[dict[str, object]]:
    def times(variables: dict[str, str]) -> list[float]:
        command = [sys.executable, "-W", "ignore", __file__, "--child"]
        return json.loads(subprocess.check_output(command, env=variables))

    # In turns, since a shared machine's speed drifts.
    runs = [times(each) for each in [DEFAULT, DEFAULT | dict.fromkeys(VARIABLES, "1")] * 2]
    default, single = map(min, *runs[::2]), map(min, *runs[1::2])
    return [
        {"model": name, "rows": n_rows, "default (s)": a, "default / one thread": a / b}
        for (name, n_rows), a, b in zip(FITS, default, single)
    ]


def demo() -> list[dict[str, object]]:
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "ppcnb", "compare", "friedman", "--models", "paper", "--out", out]
        run = partial(subprocess.run, command, check=True, capture_output=True)
        alone = best_time(partial(run, env=DEFAULT), 1)
        single = best_time(partial(run, env=DEFAULT | dict.fromkeys(VARIABLES, "1")), 1)
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
            try:
                beside = best_time(partial(run, env=DEFAULT), 1)
            finally:
                other.kill()
    return [
        {
            "default (s)": alone,
            "default / one thread": alone / single,
            "beside a busy job / alone": beside / alone,
        }
    ]


if __name__ == "__main__":
    if "--child" in sys.argv:
        print(json.dumps([fit_seconds(*each) for each in FITS]))
    else:
        record("threads", fits())
        record("demo", demo())
