"""Tests each model's picks on the benchmark's data sets, and scores the same fits. It has three parts.

"picks" fits the --methods, and has each pick by `variance` and by BatchMIG.
"scores" scores their fits, which needs the whole field.
"draws" varies the number of draws of the ensemble and of the GP, which needs the whole field too.
The development sets among --datasets, read from $PPCNB_REGRESSION, give the pilot that sized the study.
"""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

import ppcnb
from ppcnb.core.covariance import DenseCovariance
from ppcnb.core.predictive import Predictive, factor_of, rescaled
from ppcnb.data.datasets import PAPER_DATASETS, Dataset, load_dataset
from ppcnb.experiments import findings
from ppcnb.experiments.picks_study import (
    Trial,
    belief_of,
    chance_task,
    gain_rows,
    picks_of,
    selector_task,
    shared_predictors,
    trial_of,
)
from ppcnb.experiments.protocol import as_arrays, from_arrays
from ppcnb.experiments.summaries import SPLIT, complete
from ppcnb.experiments.tracks import SEEDS, on_track
from ppcnb.metrics.batches import batches_at
from ppcnb.metrics.cross_normalised import Reference, batch_correlations, marginal_log_likelihood, rmse
from ppcnb.metrics.judge import choose_judge
from ppcnb.metrics.scale_free import angular_scores
from ppcnb.models import make_model
from ppcnb.models.factories import ModelFactory, study_models
from ppcnb.models.registry import PAPER_MODELS
from ppcnb.models.regressor import Scaling
from ppcnb.runner.folder import RunFolder
from ppcnb.runner.tasks import Arrays, Result, Row, Task, task_name
from studies.common.development_sets import DEVELOPMENT_SETS, development_set
from studies.common.plain_network import trained
from studies.common.study import Study, Tables

FIELD = (*PAPER_MODELS, "laplace", "linearised", "blind", "bgp", "committee")
METHODS = (*FIELD, "fixed_kernel")  # a control, which takes no part in judging
PARTS = ("picks", "scores", "draws")
BATCH_SIZES, DRAWS, NETWORK_STEPS, PILOT_ROWS = (5, 20, 60), (12, 50, 200), 400, 5000


class Linearised:
    """One plain network, whose correlations `adapt` works out."""

    def __init__(self, dataset: str, seed: int) -> None:
        self.seed = seed

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.unit = Scaling.of(X, y)
        self.train = torch.tensor(self.unit.inputs(X)).float(), torch.tensor(self.unit.response(y)).float()
        self.network = trained(*self.train, None, self.seed, NETWORK_STEPS)
        return self

    def predict(self, X: np.ndarray) -> Predictive:
        p = ppcnb.adapt(self.network, torch.tensor(self.unit.inputs(X)).float(), train=self.train)
        return rescaled(p, self.unit.y_scale, self.unit.y_shift)


def fit_and_pick(
    seed: int, dataset: Dataset, who: ModelFactory, keywords: Mapping[str, Any], inputs: Mapping[str, Arrays]
) -> Result:
    """One fit gives the picks of both rules, and the predictions that are scored later."""
    trial, is_pilot = trial_of(dataset, seed), dataset.name in DEVELOPMENT_SETS
    p = belief_of(who.make(dataset.name, seed, **keywords), trial)
    rules = {"picks_pilot": "variance"} if is_pilot else {"picks": "variance", "picks_batchmig": "batchmig"}
    picks = np.array([picks_of(p, trial, rule) for rule in rules.values()])
    found = gain_rows(trial, picks, shared_predictors(trial), inputs["chance"])
    labels = {"dataset": dataset.name, "seed": seed, "selector": who.name}
    tables = {table: [labels | row for row in rows] for table, rows in zip(rules, found)}
    return Result(tables, {f"half{k}": as_arrays(p[half]) for k, half in enumerate(trial.halves)})


def half_scores(models: Mapping[str, Predictive], field: Sequence[Predictive], y: np.ndarray) -> pd.DataFrame:
    """A row for each model, scored as `compare` would with the `field` as references.

    Large batches overlap heavily, so each reference forms them around only some of the rows.
    """
    references = [Reference.of(p) for p in field]
    z, rows = references[choose_judge(references, y)].residuals(y), {}
    members = {}
    for size in BATCH_SIZES:
        step = size // 4
        anchors = (np.arange(k % step, len(y), step) for k in range(len(field)))
        members[size] = np.vstack([batches_at(p, own, size, seed=0) for p, own in zip(field, anchors)])
    for name, p in models.items():
        dense = Predictive(p.mean, DenseCovariance(p.cov()), p.noise_var)
        rows[name] = {
            f"free_gain_{size}": angular_scores(batch_correlations(dense, own, name), z[own]).mean()
            for size, own in members.items()
        } | {
            "xll": np.mean([reference.score(dense, y, name) for reference in references]),
            "log_likelihood": marginal_log_likelihood(p, y),
            "rmse": rmse(p, y),
        }
    return pd.DataFrame(rows).T


def scores(
    trial: Trial, models: Mapping[str, Sequence[Predictive]], inputs: Mapping[str, Arrays]
) -> list[Row]:
    """Each model's mean scores on the two halves.

    No batch spans the halves, so no score sees how the errors of a pool and of its targets happened to agree.
    """
    first, second = (
        half_scores(
            {name: halves[k] for name, halves in models.items()},
            [from_arrays(inputs[f"{name} {k}"]) for name in FIELD],
            trial.y[half],
        )
        for k, half in enumerate(trial.halves)
    )
    return ((first + second) / 2).rename_axis("selector").reset_index().to_dict("records")


def score_fits(seed: int, dataset: Dataset, inputs: Mapping[str, Arrays]) -> Result:
    models = {name: [from_arrays(inputs[f"{name} {k}"]) for k in (0, 1)] for name in FIELD}
    rows = scores(trial_of(dataset, seed), models, inputs)
    return Result({"picks_scores": [{"dataset": dataset.name, "seed": seed} | row for row in rows]})


def vary_draws(seed: int, dataset: Dataset, inputs: Mapping[str, Arrays]) -> Result:
    """The first few of one set of draws make every pick, however few they are."""
    trial, most = trial_of(dataset, seed), max(DRAWS)
    gp = belief_of(make_model("gp", "quick", seed), trial)
    ensemble = belief_of(make_model("ensemble", "quick", seed, members=most), trial)
    members = ensemble.mean + np.sqrt(most - 1) * np.transpose(factor_of(ensemble))  # type: ignore[arg-type]
    sources = {"gp": (gp.sample(most, seed), gp.noise_var), "ensemble": (members, ensemble.noise_var)}
    beliefs = {
        (name, count): Predictive.from_samples(draws[:count], noise_var=noise_var)
        for (name, (draws, noise_var)), count in product(sources.items(), DRAWS)
    }
    picks = np.array([picks_of(p, trial, trust_draws=True) for p in beliefs.values()])
    found = gain_rows(trial, picks, shared_predictors(trial), inputs["chance"])
    scored = scores(
        trial, {str(key): [p[half] for half in trial.halves] for key, p in beliefs.items()}, inputs
    )
    rows = [
        {"dataset": dataset.name, "seed": seed, **score, "selector": name, "draws": count}
        | pd.DataFrame(gains)[["gain", "ll_gain"]].mean().to_dict()
        for (name, count), gains, score in zip(beliefs, found, scored)
    ]
    return Result({"picks_draws": rows})


def split_tasks(dataset: Dataset, seed: int, parts: Sequence[str], methods: Sequence[str]) -> list[Task]:
    models = [
        ModelFactory(name, Linearised) if name == "linearised" else study_models(name)[0] for name in methods
    ]
    found = [chance_task(dataset, seed), *(selector_task(dataset, seed, who, fit_and_pick) for who in models)]
    needs = {"chance": (found[0].name, "chance")} | {
        f"{name} {k}": (task_name(f"picks-{dataset.name}-{name}", seed), f"half{k}")
        for name, k in product(FIELD, (0, 1))
    }
    for part, function in {"scores": score_fits, "draws": vary_draws}.items():
        if part in parts:
            found.append(Task(f"{part}-{dataset.name}", seed, function, {}, {"dataset": dataset}, needs))
    return found


def loaded(name: str) -> Dataset:
    is_pilot = name in DEVELOPMENT_SETS
    return on_track(
        Dataset(name, *development_set(name, PILOT_ROWS), "") if is_pilot else load_dataset(name), "random"
    )


def tasks(
    parts: Sequence[str] = PARTS,
    seeds: Sequence[int] = SEEDS,
    datasets: Sequence[str] = PAPER_DATASETS,
    methods: Sequence[str] = METHODS,
) -> list[Task]:
    if set(parts) != {"picks"} and (set(FIELD) - set(methods) or set(datasets) & set(DEVELOPMENT_SETS)):
        raise ValueError("Scores need every model, on the benchmark's data sets. Give --parts picks.")
    splits = product(seeds, list(map(loaded, datasets)))
    return [task for seed, dataset in splits for task in split_tasks(dataset, seed, parts, methods)]


def finished(folder: RunFolder) -> Tables:
    """The seeds for which every selector of the run has every data set."""
    return {
        name: complete(complete(rows, SPLIT, "selector"), ["seed"], "dataset")
        for name, rows in folder.tables().items()
    }


STUDY = Study(
    tasks,
    ("picks", "picks_batchmig", "picks_scores", "picks_draws", "picks_pilot"),
    findings.picks,
    {"datasets": (*PAPER_DATASETS, *DEVELOPMENT_SETS)},
    finished,
    digits=5,
)
