"""Sets a plan's forecasts against what then happens, in simulated campaigns.

The forecasts are the runs that a tolerance still needs, and the chance that a pick succeeds near a cliff.
"""

import re
import warnings
from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

import ppcnb
from ppcnb.experiments import findings
from ppcnb.planning.learning import MOST_RUNS
from ppcnb.runner.tasks import Result, Task
from studies.common.study import Study

# Each factor runs from 1 to 10.
RESPONSES = {
    "line": "2 * a - b + 0.5 * c",
    "growth": "exp(0.3 * a) * (1 + b * (14 - b) / 20)",
    "saturation": "a * b / (2 + a) + c / 2",
    "hill": "exp(-((a - 6) ** 2 + (b - 4) ** 2) / 18)",
    "waves": "sin(0.7 * a) + cos(0.5 * b)",
    "five_factors": "a * b / 5 + 3 * log(c) + (d - 5) ** 2 / 5 + e / 3",
}
# A run fails where its cliff's expression is true. The response rises towards each cliff.
CLIFFS = {
    "upright": "a > edge",
    "slanted": "a + b > 2 * edge",
    "curved": "a * b > edge**2",
    "two_cliffs": "(a > edge) | (b > edge + 1)",
    "accidents": "luck < 0.2",  # a control, with no cliff at all
}
RISING = "2 * a + b - (c - 5) ** 2 / 4"
NOISES = (0.02, 0.05, 0.15)  # in standard deviations of the response
TOLERANCES = (0.1, 1, 1.5, 2, 3, 5)  # in standard deviations of the noise
FIRST, BATCH, LAST_ASKED = 6, 4, 41


def settings_for(expression: str, count: int, rng: np.random.Generator) -> pd.DataFrame:
    factors = sorted(set(re.findall(r"\b[a-e]\b", expression)))
    return pd.DataFrame(rng.uniform(1, 10, (count, len(factors))).round(2), columns=factors)


def _forecast(verdict: str, q: int) -> float:
    """The runs that the verdict says are needed: infinite if it gives up, and NaN if it does not say."""
    if "allow for a further batch" in verdict:
        return 2.0 * q
    count = re.search(r"about (\d+) more run", verdict)
    return float(count[1]) if count else np.inf if "cannot get" in verdict else np.nan


def _next_size(n_runs: int, said: dict[int, float]) -> int:
    """Batches grow with the campaign. Once no more forecasts are asked for, it goes on only to test them."""
    counted = [start + 2 * count for start, count in said.items() if np.isfinite(count)]
    if n_runs <= max([LAST_ASKED, *counted]):
        return max(BATCH, n_runs // 4) if n_runs else FIRST
    return max([0, *(start + MOST_RUNS - n_runs for start, count in said.items() if count == np.inf)])


def runs_left(seed: int, dataset: str) -> Result:
    """Follows the picks until the verdict says to stop. `needed` is NaN if it never did."""
    warnings.simplefilter("ignore", ppcnb.PPCWarning)
    rng, response = np.random.default_rng([seed, *dataset.encode()]), RESPONSES[dataset]
    pool, targets = settings_for(response, 260, rng), settings_for(response, rng.choice([5, 20]), rng)
    noise = rng.choice(NOISES) * pool.eval(response).std()
    asked = {"pool": pool, "targets": targets, "tolerance": rng.choice(TOLERANCES) * noise, "seed": seed}
    runs, said, end = pool[:0].assign(y=0.0), {}, np.nan
    while True:
        q = _next_size(len(runs), said)
        made = ppcnb.plan(runs, "y", q=q, **asked)
        if "no more runs are needed" in made.verdict:
            end = len(runs)
            break
        if 0 < len(runs) <= LAST_ASKED:
            said[len(runs)] = _forecast(made.verdict, q)
        if not q:
            break
        new = pool.iloc[made.positions]
        runs = pd.concat([runs, new.assign(y=new.eval(response) + rng.normal(0, noise, q))])
    rows = []
    for start, count in said.items():
        row = {"dataset": dataset, "seed": seed, "size": start, "gave_up": bool(np.isinf(count))}
        rows.append(row | {"said": count if np.isfinite(count) else np.nan, "needed": end - start})
    return Result({"forecasts_runs": rows})


def cliff(seed: int, dataset: str) -> Result:
    """Searches for the largest result. Each pick made after the first failure gives a row."""
    warnings.simplefilter("ignore", ppcnb.PPCWarning)
    rng, rows = np.random.default_rng([seed, *dataset.encode()]), []
    fails = CLIFFS[dataset].replace("edge", f"{rng.uniform(5.5, 7.5):.3f}")
    pool, runs = settings_for(RISING, 1500, rng), None
    for done in range(6):
        made = ppcnb.plan(runs, "y", pool=pool, goal="max", q=5 if done else 10, seed=seed)
        new = pool.iloc[made.positions]
        succeeded = ~new.assign(luck=rng.random(len(new))).eval(fails).to_numpy()
        if "chance of success" in made.verdict:
            for size, (chance, outcome) in enumerate(zip(made.success, succeeded), 5 + 5 * done):
                rows.append(
                    {"dataset": dataset, "seed": seed, "size": size, "said": chance, "succeeded": outcome}
                )
        results = (new.eval(RISING) + rng.normal(0, 0.2, len(new))).astype(object)
        runs = pd.concat([runs, new.assign(y=results.where(succeeded, "failed"))])
    return Result({"forecasts_success": rows})


def tasks(seeds: Sequence[int] = range(1, 11), datasets: Sequence[str] = (*RESPONSES, *CLIFFS)) -> list[Task]:
    return [
        Task(name, seed, cliff if name in CLIFFS else runs_left, {"dataset": name})
        for seed, name in product(seeds, datasets)
    ]


STUDY = Study(tasks, ("forecasts_runs", "forecasts_success"), findings.forecasts)
