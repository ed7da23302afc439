"""Scores the paper's seven models and the Laplace approximation under each other, on the paper's splits.

The references in ppcnb/results/references come from the fits behind the shipped rows, and never change.
"""

from collections.abc import Sequence
from itertools import product

from ppcnb.data.datasets import PAPER_DATASETS, load_dataset
from ppcnb.experiments import findings
from ppcnb.experiments.xll_study import xll_tasks
from ppcnb.models.registry import PAPER_MODELS
from ppcnb.runner.tasks import Task
from studies.common.shipping import with_all_seven
from studies.common.study import Study

MODELS = (*PAPER_MODELS, "laplace")


def tasks(seeds: Sequence[int] = range(1, 11), datasets: Sequence[str] = PAPER_DATASETS) -> list[Task]:
    splits = product(seeds, map(load_dataset, datasets))
    return [task for seed, dataset in splits for task in xll_tasks(dataset, seed, MODELS, "standard")]


STUDY = Study(
    tasks,
    ("xll", "xll_fits", "xll_differences", "xll_tasks"),
    findings.xll,
    finished=lambda folder: with_all_seven(folder.tables(), "xll"),
)
