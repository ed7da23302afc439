"""Replays ten laboratory campaigns with ppcnb, BayBE and random picks. Resumable.

python benchmarks/campaigns.py LAB_FOLDER OUT [--methods ppcnb,baybe] [--tables agnp,p3ht] [--seeds 20]

BayBE needs `pip install baybe==0.15.0`.
"""

import time
from collections.abc import Callable
from functools import partial
from unittest import mock

import lab
import numpy as np
import pandas as pd
from studying import carry_out, options

import ppcnb
from ppcnb.planning import picks
from ppcnb.runner.tasks import Result, Task
from ppcnb.tal.optimisation import without_correlations

BATCH, ROUNDS = 5, 9
Picker = Callable[[list[int], int], list[int]]  # the rows measured so far and the round give the next rows


def at_random(table: pd.DataFrame, goal: str, seed: int) -> Picker:
    rng = np.random.default_rng([seed, 1])
    return lambda measured, _: list(rng.choice(table.index.difference(measured), BATCH, replace=False))


def baybe(table: pd.DataFrame, goal: str, seed: int) -> Picker:
    """BayBE's defaults, but for one that would let it waste picks on the five starting settings."""
    from baybe import Campaign, Settings
    from baybe.searchspace import SubspaceDiscrete
    from baybe.targets import NumericalTarget

    Settings(random_seed=seed).activate()
    space = SubspaceDiscrete.from_dataframe(table.drop(columns="y")).to_searchspace()
    objective = NumericalTarget("y", minimize=goal == "min").to_objective()
    campaign = Campaign(space, objective, allow_recommending_already_measured=False)

    def pick(measured: list[int], _: int) -> list[int]:
        campaign.add_measurements(table.loc[measured[-BATCH:]])
        return list(campaign.recommend(BATCH).index)

    return pick


def ours(table: pd.DataFrame, goal: str, seed: int, **keywords: object) -> Picker:
    pool = table.drop(columns="y")

    def pick(measured: list[int], done: int) -> list[int]:
        return list(ppcnb.plan(table.loc[measured], "y", pool=pool, q=BATCH, goal=goal, **keywords).positions)

    return pick


def erased(table: pd.DataFrame, goal: str, seed: int) -> Picker:
    """The same means and variances, but each pick is blind to its correlation with the others."""
    usual, improve = ours(table, goal, seed), picks.improve

    def pick(measured: list[int], done: int) -> list[int]:
        with mock.patch.object(picks, "improve", lambda p, *rest: improve(without_correlations(p), *rest)):
            return usual(measured, done)

    return pick


METHODS = {
    "random": at_random,
    "baybe": baybe,
    "ppcnb": ours,
    "erased": erased,
    "thompson": partial(ours, model="gp", strategy="thompson"),
}


def replay(seed: int, dataset: str, method: str, table: pd.DataFrame) -> Result:
    """One campaign. Every method gets the same five starts for a seed."""
    goal = lab.SOURCES[dataset].goal
    merit = table.y.to_numpy() * (1 if goal == "max" else -1)
    measured = list(np.random.default_rng(seed).choice(len(table), BATCH, replace=False))
    pick, rows = METHODS[method](table, goal, seed), []
    for done in range(1, ROUNDS + 1):
        started = time.process_time()
        measured += pick(measured, done)
        seconds, best = time.process_time() - started, measured[merit[measured].argmax()]
        regret = (merit.max() - merit[best]) / (merit.max() - np.median(merit))
        labels = {"dataset": dataset, "seed": seed, "selector": method, "round": done}
        rows.append(labels | {"best": table.y[best], "regret": regret, "seconds": seconds})
    if len(set(measured)) != BATCH * (ROUNDS + 1):
        raise ValueError(f"{method} picked a setting twice.")
    return Result({"campaigns": rows})


if __name__ == "__main__":
    given = options(__doc__, 20, methods=METHODS, tables=lab.SOURCES)
    tables = {name: lab.settings(given.folder, name) for name in given.tables}
    tasks = [
        Task(f"{name}-{method}", seed, replay, {"dataset": name, "method": method}, {"table": table})
        for seed in range(1, given.seeds + 1)
        for name, table in tables.items()
        for method in given.methods
    ]
    carry_out("campaigns", tasks, given)
