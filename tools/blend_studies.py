"""Runs a study of the blend, and merges its rows into the results that ship with the package.

    python tools/blend_studies.py xll runs/xll runs/blend
    python tools/blend_studies.py tal runs/blend-tal

Either does only what its output folder lacks, so it may be stopped and given again. The designs are in
nbs/5_experiments/506_xll_results.ipynb and 508_tal_results.ipynb.
"""

import argparse
import os
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
import ship

from ppcnb.core.contract import Model
from ppcnb.core.predictive import Predictive
from ppcnb.data.datasets import Dataset, Part, load_dataset
from ppcnb.experiments.evidence import NEWCOMERS
from ppcnb.experiments.protocol import RESULTS, from_arrays, read_shipped, study_settings
from ppcnb.experiments.tal_study import ORACLE, learn_oracle, pick_labels, replay_picks, try_acquisition
from ppcnb.experiments.xll_study import fit_name, run_references
from ppcnb.metrics.blending import IDENTITY, Blend, blend
from ppcnb.metrics.comparison import compare
from ppcnb.models.registry import PAPER_MODELS, make_model
from ppcnb.runner.folder import RunFolder
from ppcnb.runner.queue import Run, run_tasks
from ppcnb.runner.tasks import Result, Row, Task
from ppcnb.support.checks import AnyArray, Floats
from ppcnb.tal.loop import run_tal

MODELS = (*PAPER_MODELS, "laplace")
SCALE = "reference"  # these studies extend the reproduction, so they learn and judge by the paper's XLL


def _kept(source: RunFolder, dataset: str, seed: int, label: str) -> tuple[dict[str, Predictive], Floats]:
    """Each model's prediction of the "validation" or the "test" points, and the responses there."""
    arrays = {model: source.arrays(fit_name(dataset, model, seed), label) for model in MODELS}
    return {model: from_arrays(each) for model, each in arrays.items()}, arrays[MODELS[0]]["y"]


def weight_rows(recipe: Blend, dataset: str, seed: int) -> list[Row]:
    """A row for each ingredient, with its weight and whether it lends the marginals."""
    return [
        {
            "dataset": dataset,
            "seed": seed,
            "model": model,
            "weight": weight,
            "marginals": model == recipe.marginals,
        }
        for model, weight in recipe.weights.items()
    ]


def with_newcomers(predictions: Mapping[str, Predictive], recipe: Blend) -> dict[str, Predictive]:
    """`predictions`, their blend by `recipe`, and a prediction with no correlations."""
    uncorrelated = Blend(pd.Series({IDENTITY: 1.0}), recipe.marginals)
    return {**predictions, "blend": recipe.apply(predictions), IDENTITY: uncorrelated.apply(predictions)}


def score_newcomers(seed: int, dataset: str, fits: Mapping[str, str], source: RunFolder) -> Result:
    """Learns the blend of one split, and scores everyone. `fits` says when each fit ended, for the record."""
    recipe = blend(
        *_kept(source, dataset, seed, "validation"), references=PAPER_MODELS, seed=seed, scale=SCALE
    )
    predictions, y = _kept(source, dataset, seed, "test")
    references = run_references(source, dataset, seed, list(PAPER_MODELS))
    result = compare(with_newcomers(predictions, recipe), y, references=references, scale=SCALE)

    where, budget = {"dataset": dataset, "seed": seed}, source.description()["settings"]["budget"]
    scores = [
        where | {"reference": reference, "model": model, "xll": xll, "budget": budget}
        for reference, row in result.matrix.iterrows()
        for model, xll in row.items()
    ]
    differences = [
        where
        | {"model": a, "other": b}
        | dict(zip(["difference", "standard_error"], result.difference(a, b)))
        for a, b in combinations([*NEWCOMERS, *PAPER_MODELS], 2)
        if a in NEWCOMERS
    ]
    weights = weight_rows(recipe, dataset, seed)
    return Result({"blend": scores, "blend_differences": differences, "blend_weights": weights})


def blend_tasks(source: RunFolder) -> list[Task]:
    """A task for each split of an XLL run that has all of `MODELS`."""
    description = source.description()
    if description["study"] != "xll" or not description["settings"]["keep_predictions"]:
        raise ValueError(
            f"{source.path} has no validation predictions. Use ppcnb run xll --keep-predictions."
        )
    splits: dict[tuple[int, str], dict[str, str]] = {}
    for record in source.records().values():
        for row in record["tables"].get("xll_fits", []):
            splits.setdefault((row["seed"], row["dataset"]), {})[row["model"]] = record["finished"]
    tasks = []
    for (seed, dataset), fits in sorted(splits.items()):
        if set(MODELS) <= set(fits):
            settings = {"dataset": dataset, "fits": {model: fits[model] for model in MODELS}}
            tasks.append(Task(f"blend-{dataset}", seed, score_newcomers, settings, {"source": source}))
    if not tasks:
        raise ValueError(f"No split in {source.path} has all its fits yet. Run --models {','.join(MODELS)}.")
    return tasks


def run_blend_study(
    source: str | os.PathLike[str], out: str | os.PathLike[str], progress: bool | None = None
) -> Run:
    """Scores the splits of the XLL run in `source` that the folder `out` lacks."""
    xll_run, folder = RunFolder(source), RunFolder(out)
    tasks, records = blend_tasks(xll_run), folder.records()
    for task in tasks:
        if task.name in records and records[task.name]["settings"] != task.settings:
            (folder.path / "tasks" / f"{task.name}.json").unlink()
    settings = {"budget": xll_run.description()["settings"]["budget"]}
    return run_tasks("blend", tasks, out, settings, workers=1, progress=progress)


def _commands(scores: pd.DataFrame | None) -> list[str]:
    """Commands that remake every shipped row."""
    commands = []
    for (dataset, budget), rows in [] if scores is None else scores.groupby(["dataset", "budget"]):
        commands.append(
            f"ppcnb run xll --out XLL --keep-predictions --datasets {dataset} "
            f"--seeds {','.join(map(str, rows.seed.unique()))} --budget {budget} --models {','.join(MODELS)}"
        )
    return [
        *commands,
        "python tools/blend_studies.py xll XLL DIR",
        "python tools/blend_studies.py tal DIR2",
    ]


def ship_blend(tables: Mapping[str, pd.DataFrame], tasks: pd.DataFrame, results: Path = RESULTS) -> None:
    """Merges a run's `tables`, and its table of `tasks`, into the folder `results`."""
    if not tables:
        raise ValueError("The run has no complete split yet, so there is nothing to ship.")
    shipped = {name: ship.merged(name, table, results) for name, table in tables.items()}
    shipped["blend_tasks"] = ship.merged_tasks("blend", tasks, results)
    ship.write("blend", shipped, _commands(shipped.get("blend", read_shipped("blend", results))), results)


SMALL_DATASETS = ("concrete", "energy", "yacht", "boston", "wine")
SEEDS = (1, 2, 3)
INGREDIENTS = ("gp", "hmc", "ensemble", "laplace")
SELECTORS = ("blend", *INGREDIENTS, "random")
FOLDS = 4

Keywords: TypeAlias = Mapping[str, Mapping[str, Any]]  # for `make_model`, by the model's name


def out_of_fold(name: str, keywords: Mapping[str, Any], train: Part, seed: int) -> Predictive:
    """A prediction of the training rows, in which each comes from a fit that has not seen its fold."""
    n = len(train)
    fold_of = np.random.default_rng(seed).permutation(n) % FOLDS
    mean, cov, noise_var = np.empty(n), np.zeros((n, n)), np.empty(n)
    for fold in range(FOLDS):
        held = fold_of == fold
        p = make_model(name, seed=seed, **keywords).fit(train.X[~held], train.y[~held]).predict(train.X[held])
        mean[held], cov[np.ix_(held, held)], noise_var[held] = p.mean, p.cov(), p.noise_var
    return Predictive.from_moments(mean, cov, noise_var=noise_var)


@dataclass(eq=False)
class Blended:
    """A model that fits `models`, and mixes their predictions by `recipe`."""

    recipe: Blend
    models: Mapping[str, Model]
    name = "blend"

    def _used(self) -> dict[str, Model]:
        weights, marginals = self.recipe.weights, self.recipe.marginals
        return {name: model for name, model in self.models.items() if weights[name] > 0 or name == marginals}

    def fit(self, X: AnyArray, y: AnyArray, validation: tuple[AnyArray, AnyArray] | None = None) -> Self:
        for model in self._used().values():
            model.fit(X, y, validation)
        return self

    def predict(self, X: AnyArray) -> Predictive:
        return self.recipe.apply({name: model.predict(X) for name, model in self._used().items()})


def pick_by_blend(seed: int, dataset: Dataset, rounds: int, keywords: Keywords) -> Result:
    """The weights for one split, and the pool positions that the blend then picks, shaped (rounds, q)."""
    split = dataset.split(seed)
    held_out = {name: out_of_fold(name, each, split.train, seed) for name, each in keywords.items()}
    recipe = blend(held_out, split.train.y, seed=seed, scale=SCALE)
    models = {name: make_model(name, seed=seed, warm_start=True, **each) for name, each in keywords.items()}
    selector = Blended(recipe, models)
    picks = run_tal(split, selector, selector, "batchmig", rounds, seed).picks
    return Result(
        {"blend_tal_weights": weight_rows(recipe, dataset.name, seed)}, {"picks": {"positions": picks}}
    )


def selection_tasks(dataset: Dataset, seed: int, rounds: int = 10) -> list[Task]:
    """The tasks of one split."""
    keywords = {name: study_settings(name, dataset.name, "quick") for name in INGREDIENTS}
    of_oracle = study_settings("nkn", dataset.name, "standard")

    def task(kind: str, function: Any, needs: dict[str, tuple[str, str]], **settings: Any) -> Task:
        return Task(f"{dataset.name}-{kind}", seed, function, settings, {"dataset": dataset}, needs)

    picks = {"blend": task("pick-blend", pick_by_blend, {}, rounds=rounds, keywords=keywords)}
    for name in INGREDIENTS:
        picks[name] = task(
            f"pick-{name}", pick_labels, {}, selector=name, rounds=rounds, keywords=keywords[name]
        )
    oracle = task(ORACLE, learn_oracle, {}, keywords=of_oracle)
    kernel = {ORACLE: (oracle.name, "kernel")}
    tasks = [*picks.values(), oracle]
    for name, picking in picks.items():
        needs = kernel | {"picks": (picking.name, "picks")}
        tasks.append(
            task(f"replay-{name}", replay_picks, needs, selector=name, predictor=ORACLE, keywords=of_oracle)
        )
    return [
        *tasks,
        task("random", try_acquisition, kernel, acquisition="random", rounds=rounds, keywords=of_oracle),
    ]


def selection_tables(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """A run's rows as the tables "blend_tal" and "blend_tal_weights". Empty if no split is whole."""
    if "tal" not in tables:
        return {}
    rows = tables["tal"]
    rows = rows.assign(selector=rows.selector.where(rows.acquisition != "random", "random"))
    rows = rows[rows.groupby(["dataset", "seed"]).selector.transform("nunique") == len(SELECTORS)]
    if rows.empty:
        return {}
    return {
        "blend_tal": rows[["dataset", "seed", "selector", "round", "n_labelled", "rmse", "log_likelihood"]],
        "blend_tal_weights": tables["blend_tal_weights"].merge(rows[["dataset", "seed"]].drop_duplicates()),
    }


def run_selection_study(out: Path) -> Run:
    datasets = [load_dataset(name) for name in SMALL_DATASETS]
    tasks = [task for seed in SEEDS for dataset in datasets for task in selection_tasks(dataset, seed)]
    return run_tasks("blend_tal", tasks, out, {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    studies = parser.add_subparsers(dest="study", required=True)
    xll = studies.add_parser("xll", help="score the blend, Laplace and the identity on each complete split")
    xll.add_argument("source", type=Path, help="the folder of ppcnb run xll --keep-predictions; only read")
    tal = studies.add_parser("tal", help="let the blend and its ingredients pick labels on the small sets")
    for study in (xll, tal):
        study.add_argument("out", type=Path, help="this study's own folder")
    arguments = parser.parse_args()
    try:
        if arguments.study == "xll":
            run = run_blend_study(arguments.source, arguments.out)
            tables = run.tables
        else:
            run = run_selection_study(arguments.out)
            tables = selection_tables(run.tables)
        print(run, *(f"  {name}: {error}" for name, error in run.failures.items()), sep="\n")
        ship_blend(tables, RunFolder(run.folder).task_table())
    except ValueError as error:
        parser.exit(2, f"Error: {error}\n")
    for dataset, seeds in next(iter(tables.values())).groupby("dataset").seed:
        print(f"Shipped {dataset}: seeds {', '.join(map(str, seeds.unique()))}")
    parser.exit(1 if run.failures else 0)


if __name__ == "__main__":
    main()
