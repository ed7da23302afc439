"""Replays three laboratory campaigns that have several responses, with ppcnb, BayBE and random picks.

It reads the tables from $PPCNB_LAB. The method "baybe" needs `pip install baybe==0.15.0`.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from ppcnb.experiments import findings
from ppcnb.runner.tasks import Result, Task
from studies.common.files import data_file
from studies.common.replays import PICKERS, Goals, merits, rounds
from studies.common.study import Study


class Source(NamedTuple):
    file: str
    sha256: str  # its first twelve digits
    goals: Goals
    aside: tuple[str, ...] = ()
    header: tuple[str, ...] | None = None  # for a file that has none


TABLES = {
    "arylation": Source(
        "direct_arylation_yield_cost.csv", "3bfdeeb6a55e", {"yield": "max", "cost": "min"}, ("new_index",)
    ),
    "suzuki_b1": Source(
        "suzuki_B1.csv", "5fa422e48772", {"objective_conversion": "max", "objective_selectivity": "max"}
    ),
    "lipids": Source(
        "lipids.csv",
        "69e8847e30f8",
        {"loading": "max", "efficiency": "max", "diameter": "min"},
        header=(*(f"factor {k}" for k in range(5)), "loading", "efficiency", "diameter"),
    ),
}


def settings(source: Source) -> pd.DataFrame:
    """A row for each distinct setting: the factors, and then the mean of each response."""
    path = data_file("PPCNB_LAB", source.file, source.sha256)
    rows = pd.read_csv(path, names=source.header, keep_default_na=False).drop(columns=list(source.aside))
    factors = [name for name in rows if name not in source.goals]
    return rows.groupby(factors, sort=False).mean().reset_index()


def hypervolume(points: np.ndarray) -> float:
    """The volume between 0 and the points, slice by slice. It shares no code with the planner."""
    if points.shape[1] == 1:
        return points.max()
    points = points[np.argsort(-points[:, 0])]
    widths = -np.diff(points[:, 0], append=0)
    return sum(width * hypervolume(points[: k + 1, 1:]) for k, width in enumerate(widths) if width)


def replay(seed: int, dataset: str, method: str, table: pd.DataFrame) -> Result:
    """One campaign. The regret is the share of the table's hypervolume that it has not yet found."""
    goals = TABLES[dataset].goals
    points = merits(table, goals)
    points = (points - points.min(axis=0)) / np.ptp(points, axis=0)
    whole, rows = hypervolume(points), []
    for done, measured, seconds in rounds(PICKERS[method](table, goals, seed), len(table), seed):
        labels = {"dataset": dataset, "seed": seed, "selector": method, "round": done}
        rows.append(labels | {"regret": 1 - hypervolume(points[measured]) / whole, "seconds": seconds})
    return Result({"fronts": rows})


def tasks(
    seeds: Sequence[int] = range(1, 21),
    datasets: Sequence[str] = tuple(TABLES),
    methods: Sequence[str] = tuple(PICKERS),
) -> list[Task]:
    tables = {name: settings(TABLES[name]) for name in datasets}
    return [
        Task(f"{name}-{method}", seed, replay, {"dataset": name, "method": method}, {"table": tables[name]})
        for seed, name, method in product(seeds, datasets, methods)
    ]


STUDY = Study(tasks, ("fronts",), findings.fronts)
