"""Measures how often intervals hold on laboratory tables, and how well a plan learns about a region.

It reads the tables from $PPCNB_LAB.
"""

import time
from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import norm

import ppcnb
from ppcnb.experiments import findings
from ppcnb.metrics.cross_normalised import marginal_log_likelihood
from ppcnb.models import make_model
from ppcnb.runner.tasks import Result, Task
from ppcnb.tables.inputs import encode
from studies.common import lab_tables
from studies.common.replays import ADAPTING
from studies.common.study import Study

SIZES, HELD_OUT, NEAR = (15, 40), 200, 0.01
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


def scales(seed: int, dataset: str, table: pd.DataFrame) -> Result:
    """A plan's predictions, with and without the scales and the noise that `bgp` chooses.

    Many results are exactly 0, where a density may be huge or nothing. So the log likelihood is that of the
    mean density within `NEAR` of each result, for a response with unit variance.
    """
    shuffled = table.assign(y=table.y / table.y.std()).iloc[
        np.random.default_rng(seed).permutation(len(table))
    ]
    runs, held, rows = shuffled[: SIZES[-1]], shuffled[SIZES[-1] :][:HELD_OUT], []
    for name, model in ADAPTING.items():
        made, y = ppcnb.plan(runs, "y", model=model, seed=seed), held.y.to_numpy()
        surrogate, X = made.fitted.surrogates["y"], held.drop(columns="y")
        asked = made.sheet.reader(X, "rows", list(X))
        p, found = surrogate.predict(encode(asked, made.sheet.inputs)), made.predict(X)
        z = (surrogate.to_standard([y - NEAR, y + NEAR]) - p.mean) / np.sqrt(p.var + p.noise_var)
        low, high = np.where(z[0] > 0, -z[::-1], z)  # the lower tail keeps its digits
        log_chances = norm.logcdf(high) + np.log(-np.expm1(norm.logcdf(low) - norm.logcdf(high)))
        errors = found.prediction.to_numpy() - y
        scores = {
            "coverage": np.mean((found.lower_95.to_numpy() <= y) & (y <= found.upper_95.to_numpy())),
            "log_likelihood": log_chances.mean() - np.log(2 * NEAR),
            "rmse": np.sqrt(np.mean(errors**2)),
            "mae": np.abs(errors).mean(),
        }
        rows.append({"dataset": dataset, "seed": seed, "model": name} | scores)
    return Result({"lab_scales": rows})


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


PARTS = {"coverage": coverage, "scales": scales, "learning": learning}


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


STUDY = Study(tasks, ("lab_coverage", "lab_scales", "lab_learning"), findings.lab)
