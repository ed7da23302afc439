"""Scores the suite of cheats and the committee, on synthetic tasks and on the development sets.

It reads the sets from $PPCNB_REGRESSION. Choices were made on their seeds from 1, so the trial starts at 11.
"""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd

import ppcnb
from ppcnb import Predictive
from ppcnb.core.predictive import mixture, rescaled, stored_arrays
from ppcnb.data.datasets import Split, paper_split
from ppcnb.experiments import findings
from ppcnb.experiments.protocol import from_arrays
from ppcnb.experiments.toy_study import EFFORTS, REFERENCE_VARIANT, fit_family, tal_scores, toy_tasks
from ppcnb.metrics.cheats import altered, unfitted
from ppcnb.metrics.comparison import xll_matrix
from ppcnb.metrics.cross_normalised import Reference
from ppcnb.metrics.oracle import NOISE_VAR, Oracle, synthetic_task
from ppcnb.models.committee import learn_weights
from ppcnb.models.registry import PAPER_MODELS, budget_settings, make_model
from ppcnb.runner.tasks import Arrays, Result, Task
from studies.common.development_sets import DEVELOPMENT_SETS, development_set
from studies.common.study import Study

MOST_ROWS, VALIDATION_ROWS = 2500, 500
# The committee's HMC takes two thirds of the usual steps.
FITS = {name: (name, {}) for name in (*PAPER_MODELS, "bgp", "blind")}
FITS["short_hmc"] = ("hmc", {"steps": 2 * budget_settings("hmc", "quick")["steps"] // 3})
MEMBERS = ("gp", "bgp", "blind", "ensemble", "short_hmc")


def both_scores(field: dict, y: np.ndarray, references: dict, where: dict) -> pd.DataFrame:
    """`free_gain`, and the same score averaged over the references."""
    result = ppcnb.compare(field, y, references=references)
    fixed = {name: Reference.of(p) for name, p in references.items()}
    scores = {"free_gain": result.table.free_gain, "averaged": xll_matrix(field, fixed, y, "free").mean()}
    return pd.DataFrame(scores).assign(judge=result.judge, **where).rename_axis("model")


def synthetic(seed: int, dim: int, inputs: Mapping[str, Arrays]) -> Result:
    """Cheats made from the oracle, and 42 fitted variants. The references are the seven's longest fits."""
    task = synthetic_task(dim, seed)
    pool, test = slice(len(task.pool)), slice(len(task.pool), None)
    truth = Oracle().fit(task.train.X, task.train.y).predict(np.vstack([task.pool.X, task.test.X]))
    honest = {"oracle": truth} | {
        f"{model} {name}-{count}": Predictive.from_samples(inputs[model][name][:count], noise_var=NOISE_VAR)
        for model in PAPER_MODELS
        for name, effort in EFFORTS.items()
        for count in effort.draws
    }
    references = {model: honest[f"{model} {REFERENCE_VARIANT}"][test] for model in PAPER_MODELS}
    rivals = list(references.values())
    cheats = altered(truth[test], rivals) | unfitted(truth[test], rivals, task.test.X)
    field = {name: p[test] for name, p in honest.items()} | cheats
    rows = both_scores(field, task.test.y, references, {"dim": dim, "seed": seed})
    for name, p in honest.items():
        rows.loc[name, "metacorrelation"] = ppcnb.metacorrelation(p, truth, pool, test)
        rows.loc[name, "tal_expected"] = tal_scores(p, task)["tal_expected"]
    return Result({"ranking_synthetic": rows.reset_index().to_dict("records")})


def fit(seed: int, label: str, split: Split) -> Result:
    """One model's predictions of the validation rows and of the test rows."""
    model, settings = FITS[label]
    validation = split.pool.X[:VALIDATION_ROWS], split.pool.y[:VALIDATION_ROWS]
    fitted = make_model(model, "quick", seed, **settings).fit(
        split.train.X, split.train.y, validation=validation
    )
    rows = {"validation": validation[0], "test": split.test.X}
    return Result(arrays={part: stored_arrays(fitted.predict(X)) for part, X in rows.items()})


def development(seed: int, dataset: str, split: Split, inputs: Mapping[str, Arrays]) -> Result:
    """The seven beside cheats made from hmc, and beside ours. All serve as references."""
    validation = {name: from_arrays(inputs[f"{name} validation"]) for name in FITS}
    test = {name: from_arrays(inputs[f"{name} test"]) for name in FITS}
    y, unit = split.pool.y[:VALIDATION_ROWS], split.train.y.std()
    seven = {name: test[name] for name in PAPER_MODELS}
    weights, factors = learn_weights([rescaled(validation[name], 1 / unit, 0) for name in MEMBERS], y / unit)
    ours = {
        "committee": mixture([test[name] for name in MEMBERS], weights, tuple(factors)),
        "blend": ppcnb.blend({name: validation[name] for name in PAPER_MODELS}, y).apply(seven),
    }
    rivals = [p for name, p in seven.items() if name != "hmc"]
    cheats = altered(test["hmc"], rivals) | unfitted(test["hmc"], rivals, split.test.X)
    where = {"dataset": dataset, "seed": seed}
    tables = {
        "ranking_cheats": both_scores(seven | cheats, split.test.y, seven | cheats, where),
        "ranking_committee": both_scores(seven | ours, split.test.y, seven | ours, where).assign(
            disagreement=factors[1]
        ),
    }
    return Result({name: rows.reset_index().to_dict("records") for name, rows in tables.items()})


def synthetic_tasks(dim: int, seed: int) -> list[Task]:
    """The fits are those of the toy study."""
    fits = [task for task in toy_tasks(dim, seed, PAPER_MODELS, "standard") if task.function is fit_family]
    needs = {task.settings["model"]: (task.name, "draws") for task in fits}
    return [*fits, Task(f"score-d{dim}", seed, synthetic, {"dim": dim}, needs=needs)]


def development_tasks(name: str, seed: int) -> list[Task]:
    data = {"split": paper_split(*development_set(name, MOST_ROWS), seed)}
    fits = {label: Task(f"fit-{name}-{label}", seed, fit, {"label": label}, data) for label in FITS}
    needs = {
        f"{label} {part}": (fits[label].name, part) for label, part in product(fits, ("validation", "test"))
    }
    return [*fits.values(), Task(f"score-{name}", seed, development, {"dataset": name}, data, needs)]


def tasks(
    parts: Sequence[str] = ("development", "synthetic"),
    seeds: Sequence[int] = (11, 12, 13),
    datasets: Sequence[str] = DEVELOPMENT_SETS,
    draws: Sequence[int] = range(1, 31),
    dims: Sequence[int] = (3, 5, 7, 9),
) -> list[Task]:
    """`seeds` split the development sets, and `draws` are the seeds of the synthetic tasks."""
    groups = []
    if "development" in parts:
        groups += [development_tasks(name, seed) for seed, name in product(seeds, datasets)]
    if "synthetic" in parts:
        groups += [synthetic_tasks(dim, seed) for seed, dim in product(draws, dims)]
    return [task for group in groups for task in group]


STUDY = Study(tasks, ("ranking_synthetic", "ranking_cheats", "ranking_committee"), findings.ranking)
