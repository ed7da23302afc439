"""Enters the suite of cheats on the leaderboard. They are made from fits of its baselines."""

from collections.abc import Mapping, Sequence
from itertools import product

from ppcnb import Predictive
from ppcnb.data.datasets import PAPER_DATASETS, Dataset, load_dataset
from ppcnb.experiments import findings
from ppcnb.experiments.protocol import from_arrays, judge_references
from ppcnb.experiments.tracks import TRACKS, judged_row, on_track
from ppcnb.experiments.xll_study import fit_task
from ppcnb.metrics.cheats import altered, unfitted
from ppcnb.models.factories import study_models
from ppcnb.models.registry import PAPER_MODELS
from ppcnb.runner.tasks import Arrays, Result, Task
from studies.common.study import Study

FITTED = [*PAPER_MODELS, "bgp", "committee"]
TAMPERED = ("hmc", "committee")


def enter_cheats(seed: int, track: str, dataset: Dataset, inputs: Mapping[str, Arrays]) -> Result:
    test, references = dataset.split(seed).test, judge_references(dataset, seed, track)
    fits = {name: from_arrays(arrays) for name, arrays in inputs.items()}

    def others(source: str) -> list[Predictive]:
        return [p for name, p in fits.items() if name != source]

    suites = {source: altered(fits[source], others(source)) for source in TAMPERED}
    # The best marginals that a cheat without correlations of its own could borrow.
    suites["nothing"] = unfitted(fits["committee"], others("committee"), test.X)
    where, rows = {"track": track, "dataset": dataset.name, "seed": seed}, []
    for source, suite in suites.items():
        for name, p in suite.items():
            gain = judged_row(name, p, test.y, references, references)["free_gain"]
            rows.append(where | {"source": source, "model": name, "free_gain": gain})
    return Result({"leaderboard_cheats": rows})


def tasks(
    track: str = "random", seeds: Sequence[int] = range(1, 11), datasets: Sequence[str] = PAPER_DATASETS
) -> list[Task]:
    """The tasks of those splits that have a judge."""
    found = []
    for seed, dataset in product(seeds, [on_track(load_dataset(name), track) for name in datasets]):
        if judge_references(dataset, seed, track):
            fits = {model.name: fit_task(dataset, seed, model, "standard") for model in study_models(FITTED)}
            needs = {name: (fit.name, "test") for name, fit in fits.items()}
            score = Task(
                f"score-{dataset.name}", seed, enter_cheats, {"track": track}, {"dataset": dataset}, needs
            )
            found += [*fits.values(), score]
    return found


STUDY = Study(tasks, ("leaderboard_cheats",), findings.cheats, {"track": TRACKS})
