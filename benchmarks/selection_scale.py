"""Time and peak memory of BatchMIG as the pool grows to a million, with 500 targets and 10 picks.

Memory is the peak of a whole process that makes the prediction and selects from it.
`--small` runs smaller pools; `--save` stores the results.
"""

import contextlib
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import best_time, peak_memory, record
from selection import from_gp

from ppcnb import select

N_TARGETS, Q = 500, 10


def job(n_pool: int) -> partial:
    p = from_gp(n_pool + N_TARGETS, n_train=200)
    return partial(select, p, slice(n_pool), slice(n_pool, None), Q, progress=False)


def measure(pools: list[int]) -> list[dict[str, object]]:
    setup = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r}); from selection_scale import job"
    job(pools[0] // 4)()  # loads the kernels
    seconds = [best_time(job(n_pool), repeats=1) for n_pool in pools]
    return [
        {
            "pool": n_pool,
            "select (s)": taken,
            "time per candidate / smallest pool's": (taken / n_pool) / (seconds[0] / pools[0]),
            "peak memory (MB)": peak_memory(f"{setup}; job({n_pool})()"),
        }
        for n_pool, taken in zip(pools, seconds)
    ]


def from_a_file(n_pool: int) -> list[dict[str, object]]:
    """The whole command, on a CSV of eight factors with 200 measured rows."""
    rng, rows = np.random.default_rng(0), []
    table = pd.DataFrame(rng.normal(size=(200 + n_pool, 8)).round(3), columns=list("abcdefgh"))
    y = np.sin(table[:200] @ rng.normal(scale=0.5, size=(8, 4))).sum(axis=1) + 0.2 * rng.normal(size=200)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        table[:200].assign(y=y).to_csv("measured.csv", index=False)
        table[200:].to_csv("pool.csv", index=False)
        table[-N_TARGETS:].to_csv("targets.csv", index=False)
        for model in ("gp", "bgp"):
            line = f"select measured.csv --y y --pool pool.csv --targets targets.csv -q {Q} --model {model}"
            started = time.perf_counter()
            memory = peak_memory(f"from ppcnb.cli.app import app; app({line.split()}, standalone_mode=False)")
            rows.append(
                {
                    "model": model,
                    "pool": n_pool,
                    "seconds": time.perf_counter() - started,
                    "peak memory (MB)": memory,
                }
            )
    return rows


if __name__ == "__main__":
    pools = [2_000, 4_000] if "--small" in sys.argv else [250_000, 1_000_000]
    record("selection_scale", measure(pools))
    record("selection_file", from_a_file(pools[-1]))
