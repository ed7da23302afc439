"""Refits the paper's seven models with four times the standard effort, and ships their XLL.

Usage: check_budgets.py DIR. The run resumes from DIR, and needs the benchmark files.
"""

import sys
from typing import Any

import pandas as pd

from ppcnb.data.datasets import Dataset, load_dataset
from ppcnb.experiments.protocol import RESULTS, from_arrays, read_references, reference_path, study_settings
from ppcnb.experiments.xll_study import fit_model, fit_name, run_references
from ppcnb.metrics.comparison import xll_matrix
from ppcnb.metrics.cross_normalised import marginal_log_likelihood
from ppcnb.models.registry import PAPER_MODELS, budget_steps
from ppcnb.runner.folder import RunFolder, json_bytes
from ppcnb.runner.queue import run_tasks
from ppcnb.runner.tasks import Task

DATASETS, SEED, FACTOR = ("concrete", "yacht"), 1, 4


def longer(model: str, dataset: Dataset) -> dict[str, Any]:
    keywords = study_settings(model, dataset.name, "standard")
    steps = keywords.get("steps") or budget_steps(model, "standard", len(dataset.split(SEED).train), 100)
    return keywords | {"steps": FACTOR * steps}


def scores(folder: RunFolder, dataset: Dataset) -> pd.DataFrame:
    """Each longer fit's XLL under the standard fits as references, and under the longer ones."""
    y = dataset.split(SEED).test.y
    fits = {
        model: from_arrays(folder.arrays(fit_name(dataset.name, model, SEED), "test"))
        for model in PAPER_MODELS
    }
    standard = read_references(reference_path(RESULTS, dataset.name, SEED), y)
    own = run_references(folder, dataset.name, SEED, list(PAPER_MODELS))
    columns = {
        "xll_standard_references": xll_matrix(fits, standard, y).mean(),
        "xll_longer_references": xll_matrix(fits, own, y).mean(),
        "log_likelihood": {model: marginal_log_likelihood(p, y) for model, p in fits.items()},
    }
    return pd.DataFrame(columns).rename_axis("model").reset_index().assign(dataset=dataset.name, seed=SEED)


if __name__ == "__main__":
    datasets = [load_dataset(name) for name in DATASETS]
    tasks = [
        Task(
            f"fit-{dataset.name}-{model}",
            SEED,
            fit_model,
            {"model": model, "keywords": longer(model, dataset), "keep_predictions": False},
            {"dataset": dataset},
        )
        for dataset in datasets
        for model in PAPER_MODELS
    ]
    run = run_tasks("budgets", tasks, sys.argv[1], {"factor": FACTOR})
    if run.failures:
        sys.exit(str(run))
    table = pd.concat(scores(RunFolder(sys.argv[1]), dataset) for dataset in datasets)
    table.to_csv(RESULTS / "budgets.csv", index=False, float_format="%.9g")
    described = {"commands": ["python tools/check_budgets.py DIR"], "factor": FACTOR}
    (RESULTS / "budgets.json").write_bytes(json_bytes(described))
