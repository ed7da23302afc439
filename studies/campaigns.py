"""Replays laboratory campaigns with ppcnb, BayBE and random picks: ten with one response, three with several.

python benchmarks/campaigns.py LAB_FOLDER OUT [--methods ppcnb,baybe] [--tables agnp,p3ht] [--seeds 20]

It resumes where it stopped. BayBE needs `pip install baybe==0.15.0`.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from itertools import product
from unittest import mock

import fronts
import lab
import numpy as np
import pandas as pd
from studying import carry_out, options

import ppcnb
from ppcnb.planning import search
from ppcnb.runner.tasks import Result, Task
from ppcnb.tal.improvement import without_correlations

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
        made = ppcnb.plan(table.loc[measured], "y", pool=pool, q=BATCH, goal=goal, **keywords)
        return list(pool.index[made.positions])

    return pick


def erased(table: pd.DataFrame, goal: str, seed: int) -> Picker:
    """The same means and variances, but each pick is blind to its correlation with the others."""
    usual, gains = ours(table, goal, seed), search.expected_gains

    def blind_gains(ps, *rest):
        return gains([*map(without_correlations, ps)], *rest)

    def pick(measured: list[int], done: int) -> list[int]:
        with mock.patch.object(search, "expected_gains", blind_gains):
            return usual(measured, done)

    return pick


def described_by_noise(table: pd.DataFrame, goal: str, seed: int, descriptors: dict) -> Picker:
    """Descriptors of the same shapes that say nothing."""
    rng, noise = np.random.default_rng([seed, 2]), {}
    for name, own in descriptors.items():
        noise[name] = pd.DataFrame(rng.normal(size=own.shape), own.index)
    return ours(table, goal, seed, descriptors=noise)


def shuffled(table: pd.DataFrame, goal: str, seed: int, descriptors: dict) -> Picker:
    """No descriptors. Untried levels tie and the first row wins, so the table's order is taken away."""
    return ours(table.sample(frac=1, random_state=seed), goal, seed)


METHODS = {
    "random": at_random,
    "baybe": baybe,
    "ppcnb": ours,
    "erased": erased,
}
WITH_DESCRIPTORS = {"described": ours, "noise": described_by_noise, "shuffled": shuffled}


def replay(seed: int, dataset: str, method: str, table: pd.DataFrame, **descriptors: dict) -> Result:
    """One campaign. Every method gets the same five starts for a seed."""
    goal = lab.SOURCES[dataset].goal
    merit = table.y.to_numpy() * (1 if goal == "max" else -1)
    measured = list(np.random.default_rng(seed).choice(len(table), BATCH, replace=False))
    pick, rows = (METHODS | WITH_DESCRIPTORS)[method](table, goal, seed, **descriptors), []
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


def tasks(given: argparse.Namespace) -> Iterator[Task]:
    tables = {name: lab.settings(given.folder, name) for name in given.tables if name in lab.SOURCES}
    described = {name: lab.descriptors(given.folder, name) for name in tables}
    for seed, name, method in product(range(1, given.seeds + 1), tables, given.methods):
        data = {"table": tables[name]}
        if method in WITH_DESCRIPTORS:
            data["descriptors"] = described[name]
        if data.get("descriptors", True):
            yield Task(f"{name}-{method}", seed, replay, {"dataset": name, "method": method}, data)


if __name__ == "__main__":
    given = options(
        __doc__, 20, methods=METHODS | WITH_DESCRIPTORS, tables=dict.fromkeys([*lab.TEN, *fronts.TABLES])
    )
    carry_out("campaigns", [*tasks(given), *fronts.tasks(given)], given)
