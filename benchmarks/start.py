"""The processor time of whole commands on 30 rows, beside importing pandas and scipy.linalg.

python benchmarks/start.py [--save]
"""

import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import record

import ppcnb

FLOOR = "import pandas, scipy.linalg"
COMMANDS = {
    "select --goal max, from a pool": "select runs.csv --y y --pool pool.csv --goal max",
    "select --goal learn, from a pool": "select runs.csv --y y --pool pool.csv",
    "select --goal max, from a space": "select runs.csv --y y --space space.csv --goal max",
    "predict": "predict runs.csv --y y --rows pool.csv",
}
REPEATS = 5


def write_tables(folder: Path) -> None:
    """30 measured rows of three factors, 200 candidates, and the space that they come from."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.uniform(0, 10, (230, 3)).round(2), columns=["a", "b", "c"])
    y = np.sin(rows.a / 2) + 0.1 * rows.b + 0.1 * rng.normal(size=230)
    rows.assign(y=y.round(3))[:30].to_csv(folder / "runs.csv", index=False)
    rows[30:].to_csv(folder / "pool.csv", index=False)
    (folder / "space.csv").write_text("factor,low,high\na,0,10\nb,0,10\nc,0,10\n")


def cpu_seconds(arguments: list[str], folder: Path) -> float:
    before = os.times()
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def rows(folder: Path) -> list[dict[str, object]]:
    jobs = [["-c", FLOOR], *(["-m", "ppcnb", *line.split()] for line in COMMANDS.values())]
    # In turns, since a shared machine's speed drifts.
    floor, *times = np.min([[cpu_seconds(job, folder) for job in jobs] for _ in range(REPEATS)], axis=0)
    return [
        {"command": name, "CPU seconds": seconds, "/ the imports": seconds / floor}
        for name, seconds in zip(COMMANDS, times)
    ]


if __name__ == "__main__":
    compileall.compile_dir(Path(ppcnb.__file__).parent, quiet=1)  # as pip does, and did for pandas and scipy
    with tempfile.TemporaryDirectory() as name:
        write_tables(Path(name))
        record("start", rows(Path(name)))
