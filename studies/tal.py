"""The paper's study of active learning: which acquisition function, and which model, picks best."""

from collections.abc import Sequence
from itertools import product

from ppcnb.data.datasets import PAPER_DATASETS, load_dataset
from ppcnb.experiments import findings
from ppcnb.experiments.tal_study import ACQUISITIONS, tal_tasks
from ppcnb.models.registry import PAPER_MODELS
from ppcnb.runner.folder import RunFolder
from ppcnb.runner.tasks import Task
from studies.common.study import Study, Tables

BUDGETS = {"acquisitions": "standard", "selectors": "quick"}


def tasks(
    part: str = "acquisitions", seeds: Sequence[int] = range(1, 6), datasets: Sequence[str] = PAPER_DATASETS
) -> list[Task]:
    splits = product(seeds, map(load_dataset, datasets))
    return [
        task for seed, data in splits for task in tal_tasks(data, seed, PAPER_MODELS, BUDGETS[part], [part])
    ]


def finished(folder: RunFolder) -> Tables:
    """The rows of each comparison from which no acquisition function, or no selector, is missing."""
    if (rows := folder.tables().get("tal")) is None:
        return {}
    rows = rows[rows.budget == rows.part.map(BUDGETS)]
    comparisons = rows.groupby(["part", "dataset", "seed", "predictor"])
    every_selector = comparisons.selector.transform("nunique") == len(PAPER_MODELS)
    every_acquisition = comparisons.acquisition.transform("nunique") == len(ACQUISITIONS)
    return {"tal": rows[every_selector | every_acquisition]}


STUDY = Study(tasks, ("tal", "tal_tasks"), findings.tal, {"part": BUDGETS}, finished, method="predictor")
