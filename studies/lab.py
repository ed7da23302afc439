"""Measures how often intervals hold on laboratory tables, and how well a plan learns about a region.

It reads the tables from $PPCNB_LAB.
"""

import time
from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

import ppcnb
from ppcnb.experiments import findings
from ppcnb.metrics.cross_normalised import marginal_log_likelihood
from ppcnb.models import make_model
from ppcnb.runner.tasks import Result, Task
from studies.common import lab_tables
from studies.common.study import Study

SIZES, HELD_OUT = (15, 40), 200
FIRST, BATCH, ROUNDS = 10, 5, 4


def coverage(seed: int, dataset: str, table: pd.DataFrame) -> Result:
    """The log likelihood is for a response with unit variance, so that tables can be averaged."""
    shuffled, rows = table.iloc[np.random.default_rng(seed).permutation(len(table))], []
    X, y = shuffled.drop(columns="y"), shuffled.y.to_numpy() / table.y.std()
    for size in SIZES:
        for model in ("bgp", "gp"):
            started, held = time.process_time(), slice(size, size + HELD_OUT)
            fitted = make_model(model, seed=seed).fit(X[:size], y[:size])
            seconds, p = time.process_time() - started, fitted.predict(X[held])
            lower, upper = p.interval()
            scores = {
                "coverage": np.mean((lower <= y[held]) & (y[held] <= upper)),
                "log_likelihood": marginal_log_likelihood(p, y[held]),
                "seconds": seconds,
            }
            rows.append({"dataset": dataset, "seed": seed, "model": model, "size": size} | scores)
    return Result({"lab_coverage": rows})


def learning(seed: int, dataset: str, table: pd.DataFrame) -> Result:
    """The region is the fifth of the settings nearest to a random one. Half of it is held out as targets."""
    rng, X, rows = np.random.default_rng(seed), table.drop(columns="y"), []
    points = pd.get_dummies(X).astype(float).rank(pct=True).to_numpy()
    distances = np.abs(points - rng.choice(points)).sum(axis=1) + 1e-9 * rng.random(len(X))
    targets = rng.permutation(np.argsort(distances)[: len(X) // 5])[: min(len(X) // 10, HELD_OUT)]
    others = rng.permutation(table.index.difference(targets))
    for selector, model in [("bgp", "bgp"), ("gp", "gp"), ("random", "bgp")]:
        measured = others[: FIRST + (selector == "random") * BATCH * ROUNDS]
        while len(measured) < FIRST + BATCH * ROUNDS:
            made = ppcnb.plan(
                table.loc[measured], "y", pool=X.loc[others], targets=X.loc[targets], q=BATCH, model=model
            )
            measured = np.append(measured, others[made.positions])
        errors = (
            ppcnb.plan(table.loc[measured], "y", model=model).predict(X.loc[targets]).prediction
            - table.y[targets]
        )
        rmse = np.sqrt(np.mean(errors**2)) / table.y.std()
        rows.append({"dataset": dataset, "seed": seed, "selector": selector, "rmse": rmse})
    return Result({"lab_learning": rows})


PARTS = {"coverage": coverage, "learning": learning}


def tasks(
    parts: Sequence[str] = tuple(PARTS),
    seeds: Sequence[int] = range(1, 21),
    datasets: Sequence[str] = lab_tables.TEN,
) -> list[Task]:
    tables = {name: lab_tables.settings(name) for name in datasets}
    return [
        Task(f"{name}-{part}", seed, PARTS[part], {"dataset": name}, {"table": tables[name]})
        for seed, name, part in product(seeds, datasets, parts)
    ]


STUDY = Study(tasks, ("lab_coverage", "lab_learning"), findings.lab)
