"""Replays laboratory campaigns that have one response, with ppcnb, BayBE and random picks.

It reads the tables from $PPCNB_LAB. The method "baybe" needs `pip install baybe==0.15.0`.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

from ppcnb.experiments import findings
from ppcnb.planning import search
from ppcnb.runner.tasks import Result, Task
from ppcnb.tal.improvement import without_correlations
from studies.common import lab_tables
from studies.common.replays import PICKERS, Goals, Picker, merits, ours, rounds
from studies.common.study import Study


def erased(table: pd.DataFrame, goals: Goals, seed: int) -> Picker:
    """The same means and variances, but each pick is blind to its correlation with the others."""
    usual, gains = ours(table, goals, seed), search.expected_gains

    def blind_gains(ps: Any, *rest: Any) -> Any:
        return gains([*map(without_correlations, ps)], *rest)

    def pick(measured: list[int]) -> list[int]:
        with mock.patch.object(search, "expected_gains", blind_gains):
            return usual(measured)

    return pick


def described_by_noise(table: pd.DataFrame, goals: Goals, seed: int, descriptors: dict) -> Picker:
    """Descriptors of the same shapes that say nothing."""
    rng, noise = np.random.default_rng([seed, 2]), {}
    for name, own in descriptors.items():
        noise[name] = pd.DataFrame(rng.normal(size=own.shape), own.index)
    return ours(table, goals, seed, descriptors=noise)


WITH_DESCRIPTORS = {"described": ours, "noise": described_by_noise}
METHODS = PICKERS | {"erased": erased} | WITH_DESCRIPTORS


def replay(seed: int, dataset: str, method: str, table: pd.DataFrame, **descriptors: dict) -> Result:
    """One campaign. The regret is 0 at the table's best result, and 1 at its median."""
    goals = {"y": lab_tables.SOURCES[dataset].goal}
    merit, rows = merits(table, goals)[:, 0], []
    for done, measured, seconds in rounds(
        METHODS[method](table, goals, seed, **descriptors), len(table), seed
    ):
        best = measured[merit[measured].argmax()]
        regret = (merit.max() - merit[best]) / (merit.max() - np.median(merit))
        labels = {"dataset": dataset, "seed": seed, "selector": method, "round": done}
        rows.append(labels | {"best": table.y[best], "regret": regret, "seconds": seconds})
    return Result({"campaigns": rows})


def tasks(
    seeds: Sequence[int] = range(1, 21),
    datasets: Sequence[str] = lab_tables.TEN,
    methods: Sequence[str] = (*PICKERS, "erased"),
) -> list[Task]:
    """A method that needs descriptors runs only on the tables that have them."""
    data = {}
    for name, method in product(datasets, methods):
        if method not in WITH_DESCRIPTORS:
            data[name, method] = {"table": lab_tables.settings(name)}
        elif descriptors := lab_tables.descriptors(name):
            data[name, method] = {"table": lab_tables.settings(name), "descriptors": descriptors}
    return [
        Task(f"{name}-{method}", seed, replay, {"dataset": name, "method": method}, data[name, method])
        for seed, (name, method) in product(seeds, data)
    ]


STUDY = Study(tasks, ("campaigns",), findings.campaigns, {"datasets": lab_tables.SOURCES, "methods": METHODS})
