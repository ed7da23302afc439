"""Checks the intervals of `plan` on made-up functions, and its advice to stop on those and on real tables.

It reads the tables from $PPCNB_LAB.
"""

import warnings
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
import pandas as pd

import ppcnb
from ppcnb.experiments import findings
from ppcnb.models import BGP
from ppcnb.runner.tasks import Result, Task
from studies.common import lab_tables
from studies.common.replays import ADAPTING
from studies.common.study import Study

# Each factor runs from 1 to 10.
FUNCTIONS = {
    "linear": "2 * a - b + 0.5 * c",
    "quadratic": "(a - 4) ** 2 + 0.5 * b**2 + 2 * c",
    "product": "a * b + 3 * c",
    "logs": "3 * log(a) + log(b) + 0.2 * c",
    "rough": "sin(1.5 * a) + cos(b) * sin(c)",
    "step": "0.3 * a + 3 * (b > 5)",
}
STOPPED_ON = {"agnp": 0.75, "fullerenes": 0.5}  # tolerances, in standard deviations of the table
SIZES, FIRST, BATCH, MOST, TARGETS = (12, 20), 10, 5, 60, 20


def made_up(name: str, rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """Random settings and their true values `y`, which have unit variance."""
    table = pd.DataFrame(rng.uniform(1, 10, (rows, 3)).round(2), columns=list("abc"))
    y = table.eval(FUNCTIONS[name])
    return table.assign(y=y / y.std())


def with_noise(table: pd.DataFrame, sd: float | pd.Series, rng: np.random.Generator) -> pd.DataFrame:
    return table.assign(y=table.y + rng.normal(0, sd, len(table)))


def intervals(seed: int, dataset: str) -> Result:
    rng, rows = np.random.default_rng(seed), []
    table = with_noise(made_up(dataset, 300, rng), 0.01, rng)
    held = table[100:].reset_index(drop=True)
    for size in SIZES:
        found = ppcnb.plan(table[:size], "y").predict(held.drop(columns="y"))
        scores = {
            "coverage": held.y.between(found.lower_95, found.upper_95).mean(),
            "half_width": (found.upper_95 - found.lower_95).mean() / 2,
        }
        rows.append({"dataset": dataset, "seed": seed, "size": size} | scores)
    return Result({"calibration_intervals": rows})


def faults(seed: int, dataset: str) -> Result:
    """Noise that grows tenfold with `a`, in 100 rows. Then constant noise in 40, of which one is wild."""
    rng, rows = np.random.default_rng(seed), []
    truth = made_up(dataset, 600, rng)
    varying = with_noise(truth, sd := 0.03 * 10 ** ((truth.a - 1) / 9), rng)
    held, clean = varying[100:].reset_index(drop=True), with_noise(truth[:40], 0.05, rng)
    slipped = clean.assign(y=clean.y + (clean.index == 0) * rng.choice([-1, 1]) * 10 ** rng.uniform(0, 2))
    warnings.simplefilter("ignore", ppcnb.PPCWarning)
    quiet, noisy = (held.a < 2.8).to_numpy(), (held.a > 8.2).to_numpy()

    def widths(lower: np.ndarray, upper: np.ndarray) -> dict:
        return {
            "coverage": held.y.between(lower, upper)[noisy].mean(),
            "width_ratio": (upper - lower)[quiet].mean() / (upper - lower)[noisy].mean(),
        }

    for name, model in ADAPTING.items():
        found, *others = (
            ppcnb.plan(runs, "y", model=model).predict(held.drop(columns="y"))
            for runs in (varying[:100], clean, slipped)
        )
        before, after = (np.linalg.norm(each.prediction - truth.y[100:].to_numpy()) for each in others)
        scores = widths(found.lower_95, found.upper_95) | {"error_ratio": after / before}
        rows.append({"dataset": dataset, "seed": seed, "model": name} | scores)
    # The control is told every row's noise, so the rest of its width is uncertainty about the function.
    X, noises = truth.drop(columns="y").to_numpy(), sd.to_numpy() ** 2
    told = BGP().fit(X[:100], varying.y[:100], noise_var=noises[:100]).predict(X[100:])
    reach = 1.96 * np.sqrt(told.var + noises[100:])
    rows.append(
        {"dataset": dataset, "seed": seed, "model": "told"} | widths(told.mean - reach, told.mean + reach)
    )
    return Result({"calibration_faults": rows})


def _until_told(table: pd.DataFrame, measure: Callable, tolerance: float) -> dict:
    """Follows the picks until the verdict says to stop. The first rows are the targets, and cannot be run."""
    targets, pool = table[:TARGETS], table[TARGETS:].reset_index(drop=True)
    asked = {"pool": pool.drop(columns="y"), "targets": targets.drop(columns="y"), "tolerance": tolerance}
    runs = measure(pool[:FIRST])
    while True:
        made = ppcnb.plan(runs, "y", q=BATCH, **asked)
        stopped = "no more runs are needed" in made.verdict
        if stopped or len(runs) >= MOST:
            errors = made.predict(asked["targets"]).prediction - targets.y
            return {"stopped": stopped, "runs": len(runs), "within": (errors.abs() <= tolerance).mean()}
        runs = pd.concat([runs, measure(pool.iloc[made.positions])], ignore_index=True)


def stopping(seed: int, dataset: str, table: pd.DataFrame | None = None) -> Result:
    """A laboratory table has no true values, so there the targets' own measurements stand for them."""
    rng = np.random.default_rng(seed)
    warnings.simplefilter("ignore", ppcnb.PPCWarning)
    if table is None:
        found = _until_told(made_up(dataset, 300, rng), lambda rows: with_noise(rows, 0.05, rng), 0.2)
    else:
        shuffled = table.assign(y=table.y / table.y.std()).sample(frac=1, random_state=rng, ignore_index=True)
        found = _until_told(shuffled, lambda rows: rows, STOPPED_ON[dataset])
    return Result({"calibration_stops": [{"dataset": dataset, "seed": seed} | found]})


PARTS = {"intervals": intervals, "faults": faults, "stopping": stopping}


def tasks(
    parts: Sequence[str] = tuple(PARTS),
    seeds: Sequence[int] = range(1, 21),
    datasets: Sequence[str] = (*FUNCTIONS, *STOPPED_ON),
) -> list[Task]:
    data = {name: {"table": lab_tables.settings(name)} if name in STOPPED_ON else {} for name in datasets}
    return [
        Task(f"{name}-{part}", seed, PARTS[part], {"dataset": name}, data[name])
        for seed, name, part in product(seeds, datasets, parts)
        if name in FUNCTIONS or part == "stopping"
    ]


STUDY = Study(
    tasks, ("calibration_intervals", "calibration_faults", "calibration_stops"), findings.calibration
)
