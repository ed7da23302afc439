"""On the laboratory tables: how often intervals hold, and how well a plan learns about a region.

python benchmarks/small_tables.py LAB_FOLDER OUT [--seeds 20]
"""

import time

import lab
import numpy as np
import pandas as pd
from studying import carry_out, options

import ppcnb
from ppcnb.metrics.cross_normalised import marginal_log_likelihood
from ppcnb.models import make_model
from ppcnb.runner.tasks import Result, Task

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


if __name__ == "__main__":
    given = options(__doc__, 20, tables=lab.TEN)
    tables = {name: lab.settings(given.folder, name) for name in given.tables}
    tasks = [
        Task(f"{name}-{study.__name__}", seed, study, {"dataset": name}, {"table": table})
        for seed in range(1, given.seeds + 1)
        for name, table in tables.items()
        for study in (coverage, learning)
    ]
    carry_out("lab", tasks, given)
