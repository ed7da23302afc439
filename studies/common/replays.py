"""Replays a finished campaign: a method picks rows of its table, and the table gives their results."""

import time
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

import ppcnb
from ppcnb.models import BGP

BATCH, ROUNDS = 5, 9
# The plain model takes the values as typed, with one noise.
ADAPTING = {"default": "bgp", "plain": BGP(adapt=False)}
Goals: TypeAlias = dict[str, str]  # "max" or "min" for each response
Picker: TypeAlias = Callable[[list[int]], list[int]]  # the rows measured so far give the next rows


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
    targets = [NumericalTarget(y, minimize=goal == "min") for y, goal in goals.items()]
    objective = ParetoObjective(targets) if len(targets) > 1 else targets[0].to_objective()
    campaign = Campaign(space, objective, allow_recommending_already_measured=False)

    def pick(measured: list[int]) -> list[int]:
        campaign.add_measurements(table.loc[measured[-BATCH:]])
        return list(campaign.recommend(BATCH).index)

    return pick


def ours(table: pd.DataFrame, goals: Goals, seed: int, **keywords: Any) -> Picker:
    pool = table.drop(columns=list(goals))

    def pick(measured: list[int]) -> list[int]:
        made = ppcnb.plan(
            table.loc[measured],
            list(goals),
            pool=pool,
            q=BATCH,
            goal=list(goals.values()),
            seed=seed,
            **keywords,
        )
        return list(pool.index[made.positions])

    return pick


PICKERS = {"random": at_random, "baybe": baybe, "ppcnb": ours}


def merits(table: pd.DataFrame, goals: Goals) -> np.ndarray:
    """The responses, shaped (settings, responses), with signs that make higher better."""
    return table[list(goals)].to_numpy() * [1 if goal == "max" else -1 for goal in goals.values()]


def rounds(pick: Picker, n_settings: int, seed: int) -> Iterator[tuple[int, list[int], float]]:
    """Each round's number, the rows measured by its end, and its seconds. The seed alone sets the starts."""
    measured = list(np.random.default_rng(seed).choice(n_settings, BATCH, replace=False))
    for done in range(1, ROUNDS + 1):
        started = time.process_time()
        measured = measured + pick(measured)
        if len(set(measured)) != BATCH * (done + 1):
            raise ValueError(f"Round {done} did not pick {BATCH} new settings.")
        yield done, measured, time.process_time() - started
