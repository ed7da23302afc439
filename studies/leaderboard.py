"""Makes the leaderboard's rows on one track. It has two parts.

"baselines" fits every baseline on new splits, and shipping it freezes the judges of those splits.
"entries" scores the --methods under the frozen judges, which is how a new baseline joins.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from ppcnb.data.datasets import PAPER_DATASETS, Dataset, load_dataset
from ppcnb.experiments import findings
from ppcnb.experiments.protocol import REFERENCE_FORMAT, judge_references, reference_path
from ppcnb.experiments.summaries import among, complete
from ppcnb.experiments.tracks import TRACKS, on_track
from ppcnb.experiments.xll_study import WEAKENED, fit_name, fit_task, run_references, xll_tasks
from ppcnb.models.controls import EXTRA_BASELINES
from ppcnb.models.factories import study_models
from ppcnb.models.registry import MODEL_CLASSES, PAPER_MODELS
from ppcnb.runner.folder import RunFolder
from ppcnb.runner.tasks import Arrays, Task
from ppcnb.support.storage import atomic_write
from studies.common.shipping import with_all_seven
from studies.common.study import Study, Tables

BASELINES = (*PAPER_MODELS, "laplace", "bgp", "blind", "committee", *EXTRA_BASELINES)


def split_tasks(part: str, track: str, dataset: Dataset, seed: int, methods: Sequence[str]) -> list[Task]:
    models = study_models(list(methods))
    if part == "baselines":
        if set(methods) != set(BASELINES):
            raise ValueError("A judge is chosen from all the baselines. Leave --methods out.")
        # A judge is frozen for good, so a split is not scored while one of its fits has failed.
        return [replace(task, tolerant=False) for task in xll_tasks(dataset, seed, models, "standard")]
    if not (references := judge_references(dataset, seed, track)):
        raise ValueError(f"{dataset.name} {seed} has no judge on the {track} track. Run --part baselines.")
    return [fit_task(dataset, seed, model, "standard", judges=references, store=False) for model in models]


def tasks(
    part: str = "baselines",
    track: str = "random",
    seeds: Sequence[int] = range(1, 11),
    datasets: Sequence[str] = PAPER_DATASETS,
    methods: Sequence[str] = BASELINES,
) -> list[Task]:
    splits = product(seeds, [on_track(load_dataset(name), track) for name in datasets])
    return [task for seed, dataset in splits for task in split_tasks(part, track, dataset, seed, methods)]


def finished(folder: RunFolder) -> Tables:
    """The splits on which every model of the run has been scored."""
    tables, track, found = folder.tables(), folder.description()["settings"]["track"], {}
    if "judged" in tables:
        found["leaderboard"] = complete(tables["judged"], ["dataset", "seed"], "model")
    if "xll" in tables:
        found |= with_all_seven({"leaderboard_xll": among(tables["xll"], PAPER_MODELS)}, "leaderboard_xll")
    times = folder.task_table()
    times = times.assign(task=f"{track}-" + times.task, kind=f"{track}-" + times.kind)
    return {name: rows.assign(track=track) for name, rows in found.items()} | {"leaderboard_tasks": times}


def judge_arrays(folder: RunFolder, dataset: str, seed: int, models: list[str]) -> Arrays:
    """The references of one split, in the form that `read_references` reads."""
    y = folder.arrays(fit_name(dataset, models[0], seed), "test")["y"]
    references = run_references(folder, dataset, seed, models).values()
    return {
        "models": np.array(models),
        "residual": np.array([y - each.mean for each in references], np.float32),
        "scale": np.array([each.scale for each in references], np.float32),
        "companions": np.array([each.batches[:, 1:] for each in references], np.min_scalar_type(len(y))),
    }


def freeze_judges(folder: RunFolder, shipped: Tables, results: Path) -> None:
    """Stores the judge of each split on which the baselines were fitted. A judge is never replaced."""
    if "leaderboard_xll" not in shipped:
        return
    files = {}
    for (track, dataset, seed), rows in shipped["leaderboard"].groupby(["track", "dataset", "seed"]):
        arrays = judge_arrays(folder, dataset, seed, [name for name in rows.model if name not in WEAKENED])
        path = reference_path(results, dataset, seed, track)
        if not path.exists():
            files[path] = arrays
            continue
        with np.load(path) as kept:
            if not all(np.array_equal(kept[key], array) for key, array in arrays.items()):
                raise ValueError(
                    f"{dataset} {seed} has a judge on the {track} track, and cited scores depend on it. "
                    "Enter models under that judge with --part entries."
                )
    for path, arrays in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            np.savez_compressed(file, format_version=REFERENCE_FORMAT, **arrays)


STUDY = Study(
    tasks,
    ("leaderboard", "leaderboard_xll", "leaderboard_tasks"),
    findings.leaderboard,
    {
        "part": ("baselines", "entries"),
        "track": TRACKS,
        "methods": (*MODEL_CLASSES, *EXTRA_BASELINES),
    },
    finished,
    method="model",
    freeze=freeze_judges,
)
