"""Three laboratory campaigns with several responses, for `campaigns.py`. BayBE takes six seeds."""

import argparse
import hashlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import ppcnb
from ppcnb.runner.tasks import Result, Task

BATCH, ROUNDS = 5, 9
MOST_SEEDS = {"baybe": 6, "ppcnb": 20, "random": 20}
Goals = dict[str, str]
Picker = Callable[[list[int]], list[int]]  # the rows measured so far give the next rows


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


def settings(folder: Path, source: Source) -> pd.DataFrame:
    """A row for each distinct setting: the factors, and then the mean of each response."""
    path = folder / source.file
    if not hashlib.sha256(path.read_bytes()).hexdigest().startswith(source.sha256):
        raise ValueError(f"{path} is not the published file: its checksum differs.")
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


def at_random(table: pd.DataFrame, goals: Goals, seed: int) -> Picker:
    rng = np.random.default_rng([seed, 1])
    return lambda measured: list(rng.choice(table.index.difference(measured), BATCH, replace=False))


def baybe(table: pd.DataFrame, goals: Goals, seed: int) -> Picker:
    """BayBE's defaults, but for one that would let it waste picks on the five starting settings."""
    from baybe import Campaign, Settings
    from baybe.objectives import ParetoObjective
    from baybe.searchspace import SubspaceDiscrete
    from baybe.targets import NumericalTarget

    Settings(random_seed=seed).activate()
    space = SubspaceDiscrete.from_dataframe(table.drop(columns=list(goals))).to_searchspace()
    objective = ParetoObjective([NumericalTarget(y, minimize=goal == "min") for y, goal in goals.items()])
    campaign = Campaign(space, objective, allow_recommending_already_measured=False)

    def pick(measured: list[int]) -> list[int]:
        campaign.add_measurements(table.loc[measured[-BATCH:]])
        return list(campaign.recommend(BATCH).index)

    return pick


def ours(table: pd.DataFrame, goals: Goals, seed: int) -> Picker:
    pool = table.drop(columns=list(goals))

    def pick(measured: list[int]) -> list[int]:
        made = ppcnb.plan(table.loc[measured], list(goals), pool=pool, q=BATCH, goal=list(goals.values()))
        return list(made.positions)

    return pick


METHODS = {"random": at_random, "baybe": baybe, "ppcnb": ours}


def replay(seed: int, dataset: str, method: str, table: pd.DataFrame) -> Result:
    """One campaign. Every method gets the same five starts for a seed."""
    goals = TABLES[dataset].goals
    merits = table[list(goals)].to_numpy() * [1 if goal == "max" else -1 for goal in goals.values()]
    merits = (merits - merits.min(axis=0)) / np.ptp(merits, axis=0)
    whole = hypervolume(merits)
    measured = list(np.random.default_rng(seed).choice(len(table), BATCH, replace=False))
    pick, rows = METHODS[method](table, goals, seed), []
    for done in range(1, ROUNDS + 1):
        started = time.process_time()
        measured += pick(measured)
        seconds = time.process_time() - started
        labels = {"dataset": dataset, "seed": seed, "selector": method, "round": done}
        rows.append(labels | {"regret": 1 - hypervolume(merits[measured]) / whole, "seconds": seconds})
    if len(set(measured)) != BATCH * (ROUNDS + 1):
        raise ValueError(f"{method} picked a setting twice.")
    return Result({"fronts": rows})


def tasks(given: argparse.Namespace) -> list[Task]:
    """The campaigns among the `tables` and `methods` asked for that have several responses."""
    tables = {name: settings(given.folder, TABLES[name]) for name in given.tables if name in TABLES}
    return [
        Task(f"{name}-front-{method}", seed, replay, {"dataset": name, "method": method}, {"table": table})
        for seed in range(1, given.seeds + 1)
        for name, table in tables.items()
        for method in given.methods
        if seed <= MOST_SEEDS.get(method, 0)
    ]
