"""Checks XLL and TAL on synthetic tasks, where the true correlations are known."""

from collections.abc import Sequence

from ppcnb.experiments import findings
from ppcnb.experiments.toy_study import DIMS, toy_tasks
from ppcnb.models.registry import PAPER_MODELS
from ppcnb.runner.tasks import Task
from studies.common.shipping import with_all_seven
from studies.common.study import Study


def tasks(seeds: Sequence[int] = range(1, 51), dims: Sequence[int] = DIMS) -> list[Task]:
    return [task for seed in seeds for dim in dims for task in toy_tasks(dim, seed, PAPER_MODELS, "standard")]


STUDY = Study(
    tasks,
    ("toy", "toy_baselines", "toy_tasks"),
    findings.toy,
    finished=lambda folder: with_all_seven(folder.tables(), "toy"),
    digits=6,  # its table is by far the largest
)
