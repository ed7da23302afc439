"""Picks one batch of 1%, 3% or 10% of the data by each method, and measures what the oracle gains."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from ppcnb import Predictive, select
from ppcnb.data.datasets import PAPER_DATASETS, Dataset, Split, load_dataset
from ppcnb.experiments import findings
from ppcnb.experiments.protocol import study_settings
from ppcnb.experiments.tal_study import learn_oracle
from ppcnb.models import Ensemble, make_model
from ppcnb.models.regressor import Rows
from ppcnb.runner.tasks import Arrays, Result, Task
from studies.common.study import Study

SIZES = (1, 3, 10)  # in percent of the data set
ACQUISITIONS = ("oracle-batchmig", "oracle-mig", "oracle-random")
RECIPES = ("gp-quick", "ensemble-quick", "ensemble-standard", "ensemble-recipe")
SMALL_DATASETS = ("boston", "concrete", "energy", "wine", "yacht")
RECIPE_DATASETS = ("concrete", "energy", "wine", "yacht")  # where the paper's ensemble has 50 units


class Unstopped(Ensemble):
    """The authors' recipe: every step is taken, whatever held-out rows would say."""

    def _fit(self, data: Rows, validation: Rows | None, warm: bool) -> dict[str, Any]:
        weights, report = self._train(self._start(data), data, None, self._plan(data, warm))
        self._keep(weights, math.nan)  # each member has a noise head
        return report


def gains(p: Predictive, split: Split, picks: np.ndarray, sizes: list[int]) -> list[tuple[float, float]]:
    """The expected and the realised rise in test log likelihood, from the first `size` picks, for each size.

    `p` is at the pool and then the test rows.
    """
    test = p[len(split.pool) :]
    root = cholesky(p[picks].cov(noisy=True), lower=True)
    loadings = solve_triangular(root, p.cov(picks, slice(len(split.pool), None)), lower=True)
    surprises = solve_triangular(root, split.pool.y[picks] - p.mean[picks], lower=True)
    before, missed, found = test.var + test.noise_var, split.test.y - test.mean, []
    for size in sizes:
        after = np.maximum(before - (loadings[:size] ** 2).sum(axis=0), test.noise_var)
        still = missed - surprises[:size] @ loadings[:size]
        expected = np.log(before / after).mean() / 2
        found.append((expected, expected + (missed**2 / before - still**2 / after).mean() / 2))
    return found


def selector_of(name: str, dataset: Dataset, seed: int, n_train: int) -> Any:
    model, budget = name.split("-")
    if budget != "recipe":
        return make_model(model, seed=seed, **study_settings(model, dataset.name, budget))
    settings = study_settings(model, dataset.name, "standard")
    return Unstopped(seed=seed, steps=10_000 * math.ceil(n_train / 100), **settings)


def one_batch(seed: int, picker: str, dataset: Dataset, inputs: Mapping[str, Arrays]) -> Result:
    """Greedy picks are nested, so the largest batch begins with the smaller ones."""
    split, sizes = dataset.split(seed), [size * (len(dataset) // 100) for size in SIZES]
    rows, n = np.vstack([split.pool.X, split.test.X]), len(split.pool)
    oracle = make_model("nkn", seed=seed, **study_settings("nkn", dataset.name, "standard"))
    truth = oracle.load_pretrained(inputs["oracle"]).fit(split.train.X, split.train.y).predict(rows)
    belief, method = truth, picker.removeprefix("oracle-")
    if picker in RECIPES:
        model = selector_of(picker, dataset, seed, len(split.train))
        belief, method = model.fit(split.train.X, split.train.y).predict(rows), "batchmig"
    picks = select(
        belief, slice(n), slice(n, None), sizes[-1], method, seed=seed, trust_draws=True, progress=False
    ).indices
    labels = {"dataset": dataset.name, "seed": seed, "selector": picker}
    found = zip(SIZES, gains(truth, split, picks, sizes))
    return Result({"batches": [labels | {"size": k, "expected": a, "realised": b} for k, (a, b) in found]})


def tasks_of(dataset: Dataset, seed: int, pickers: Sequence[str]) -> list[Task]:
    data, keywords = {"dataset": dataset}, study_settings("nkn", dataset.name, "standard")
    oracle = Task(f"{dataset.name}-oracle", seed, learn_oracle, {"keywords": keywords}, data)
    return [oracle] + [
        Task(
            f"{dataset.name}-{name}",
            seed,
            one_batch,
            {"picker": name},
            data,
            {"oracle": (oracle.name, "kernel")},
        )
        for name in pickers
        if name in ACQUISITIONS or dataset.name in RECIPE_DATASETS
    ]


def tasks(
    seeds: Sequence[int] = range(1, 11),
    datasets: Sequence[str] = SMALL_DATASETS,
    methods: Sequence[str] = (*ACQUISITIONS, "gp-quick", "ensemble-quick"),
) -> list[Task]:
    splits = product(seeds, map(load_dataset, datasets))
    return [task for seed, dataset in splits for task in tasks_of(dataset, seed, methods)]


STUDY = Study(
    tasks, ("batches",), findings.batches, {"datasets": PAPER_DATASETS, "methods": ACQUISITIONS + RECIPES}
)
