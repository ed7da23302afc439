"""Refits the paper's seven models with four times the standard effort, to see whether their XLL changes."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import pandas as pd

from ppcnb.data.datasets import PAPER_DATASETS, Dataset, load_dataset
from ppcnb.experiments import findings
from ppcnb.experiments.protocol import from_arrays, shipped_references, study_settings
from ppcnb.experiments.xll_study import fit_model, fit_name
from ppcnb.metrics.comparison import xll_matrix
from ppcnb.metrics.cross_normalised import Reference, marginal_log_likelihood
from ppcnb.models.registry import PAPER_MODELS, budget_steps
from ppcnb.runner.tasks import Arrays, Result, Task
from studies.common.study import Study

FACTOR = 4


def longer(model: str, dataset: Dataset, seed: int) -> dict[str, Any]:
    keywords = study_settings(model, dataset.name, "standard")
    steps = keywords.get("steps") or budget_steps(model, "standard", len(dataset.split(seed).train), 100)
    return keywords | {"steps": FACTOR * steps}


def scores(seed: int, dataset: Dataset, inputs: Mapping[str, Arrays]) -> Result:
    """Each longer fit's XLL with the standard fits as references, and with the longer ones."""
    y = dataset.split(seed).test.y
    fits = {model: from_arrays(arrays) for model, arrays in inputs.items()}
    own = {model: Reference.of(p) for model, p in fits.items()}
    columns = {
        "xll_standard_references": xll_matrix(fits, shipped_references(dataset, seed), y).mean(),
        "xll_longer_references": xll_matrix(fits, own, y).mean(),
        "log_likelihood": {model: marginal_log_likelihood(p, y) for model, p in fits.items()},
    }
    rows = pd.DataFrame(columns).rename_axis("model").reset_index().assign(dataset=dataset.name, seed=seed)
    return Result({"budgets": rows.to_dict("records")})


def tasks(seeds: Sequence[int] = (1,), datasets: Sequence[str] = ("concrete", "yacht")) -> list[Task]:
    found = []
    for seed, dataset in product(seeds, map(load_dataset, datasets)):
        data = {"dataset": dataset}
        for model in PAPER_MODELS:
            settings = {"model": model, "keywords": longer(model, dataset, seed), "keep_predictions": False}
            found.append(Task(f"fit-{dataset.name}-{model}", seed, fit_model, settings, data))
        needs = {model: (fit_name(dataset.name, model, seed), "test") for model in PAPER_MODELS}
        found.append(Task(f"score-{dataset.name}", seed, scores, data=data, needs=needs))
    return found


STUDY = Study(tasks, ("budgets",), findings.budgets, {"datasets": PAPER_DATASETS})
