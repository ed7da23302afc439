"""Merges the folders of `ppcnb run`, or of a study in benchmarks/, into the results that ship.

    python tools/ship.py runs/xll runs/tal runs/toy

A run need not be over. Its complete splits replace the same splits in ppcnb/results, and others are kept.
A split is left out while it lacks one of the seven models, an acquisition, or one of the run's selectors.
A run on a track goes onto the leaderboard, and an XLL run there freezes its judges. A benchmark's entries
join the board under those. References and judges are never replaced: cited scores depend on them.
"""

import argparse
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from ppcnb.experiments.entry import tal_gains
from ppcnb.experiments.protocol import REFERENCE_FORMAT, RESULTS, VIEWS, read_shipped, reference_path
from ppcnb.experiments.summaries import among, complete
from ppcnb.experiments.tal_study import ACQUISITIONS
from ppcnb.experiments.xll_study import WEAKENED, fit_name, run_references
from ppcnb.models.registry import PAPER_MODELS
from ppcnb.runner.folder import RunFolder, in_order, json_bytes, read_json
from ppcnb.support.storage import atomic_write

PAPER_STUDIES = ("xll", "tal", "toy")
COMMANDS = {
    "cheats": ["python benchmarks/board_cheats.py XLL_RUN DIR"],
    "ranking": [
        "python benchmarks/ranking_fits.py FOLDER FITS",
        "python benchmarks/ranking.py FOLDER DIR --fits FITS",
    ],
    "campaigns": [
        "python benchmarks/campaigns.py LAB_FOLDER DIR",
        "python benchmarks/campaigns.py LAB_FOLDER DIR --tables suzuki,arylation,amination "
        "--methods ppcnb,described,noise,shuffled --seeds 100",
    ],
    "calibration": ["python benchmarks/calibrations.py LAB_FOLDER DIR"],
    "lab": ["python benchmarks/small_tables.py LAB_FOLDER DIR"],
    "batches": ["python benchmarks/batches.py DIR"],
    "selectors": ["python benchmarks/selectors_bmdal.py FOLDER DIR"],
}


def merged_tasks(study: str, new: pd.DataFrame, results: Path) -> pd.DataFrame:
    tasks = pd.concat([read_shipped(f"{study}_tasks", results), new])
    return tasks.drop_duplicates("task", keep="last").sort_values(["kind", "seed"])


def _with_view(name: str, study: str, rows: pd.DataFrame, results: Path) -> pd.DataFrame:
    """The long table of scores, with one of its views replaced."""
    rows, scores = rows.assign(study=study), read_shipped("scores", results)
    if scores is None:
        return rows.reindex(columns=list(dict.fromkeys(["study", *rows, "reference"])))
    return pd.concat([scores[~scores.eval(VIEWS[name])], rows]).sort_values("study", kind="stable")


def write(study: str, tables: Mapping[str, pd.DataFrame], commands: list[str], results: Path) -> None:
    digits = "%.6g" if study == "toy" else "%.9g"  # by far the largest table
    results.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        if name in VIEWS:
            name, table = "scores", _with_view(name, study, table, results)
        with atomic_write(results / f"{name}.csv") as file:
            file.write(table.to_csv(index=False, float_format=digits).encode())
    with atomic_write(results / f"{study}.json") as file:
        file.write(json_bytes({"commands": commands}))


def _splits(table: pd.DataFrame, *more: str) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(
        table[[c for c in ("track", "part", "dataset", "dim", "seed", *more) if c in table]]
    )


def _whole(study: str, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows of a main table in which no rival is missing."""
    if study == "tal":
        splits = rows.groupby(["part", "dataset", "seed", "predictor"])
        every_selector = (
            splits.selector.transform("nunique") == rows[rows.part == "selectors"].selector.nunique()
        )
        every_acquisition = splits.acquisition.transform("nunique") == len(ACQUISITIONS)
        return rows[np.where(rows.part == "selectors", every_selector, every_acquisition)]
    models = rows.model.where(rows.model.isin(PAPER_MODELS))
    return rows[
        models.groupby([rows[c] for c in _splits(rows).names]).transform("nunique") == len(PAPER_MODELS)
    ]


def merged(name: str, new: pd.DataFrame, results: Path, apart: str = "selector") -> pd.DataFrame:
    """The shipped table with `new` in it. Rows that differ in `apart` do not replace each other."""
    old = read_shipped(name, results)
    table = new if old is None else pd.concat([old[~_splits(old, apart).isin(_splits(new, apart))], new])
    pooled = [column for column in _splits(table).names if column != "seed"]
    if "budget" in table and (table.groupby(pooled).budget.nunique() > 1).any():
        raise ValueError(
            f"The shipped {name} rows have another budget. Delete its files, or rerun all its seeds."
        )
    return in_order(table)


def _commands(study: str, table: pd.DataFrame) -> list[str]:
    """Commands that remake every row of a study's main table."""

    def listed(values: pd.Series) -> str:
        return ",".join(map(str, values.drop_duplicates()))

    commands = []
    for _, rows in table.groupby([c for c in ("part", "dataset", "dim") if c in table]):
        options = {"part": "part", "datasets": "dataset", "dims": "dim", "seeds": "seed", "budget": "budget"}
        if study != "tal":
            options["models"], rows = "model", rows[rows.model != "oracle"]
        elif (rows.part == "selectors").all():
            options |= {"models": "selector", "predictors": "predictor"}
        flags = [f"--{option} {listed(rows[column])}" for option, column in options.items() if column in rows]
        commands.append(" ".join([f"ppcnb run {study} --out DIR", *flags]))
    return commands


def _ship_study(folder: RunFolder, study: str, results: Path) -> pd.DataFrame:
    tables, settings = folder.tables(), folder.description()["settings"]
    if settings.get("rounds", 10) != 10:
        raise ValueError(f"{folder.path} has {settings['rounds']} rounds, and shipped results have 10.")
    if study not in tables or (rows := _whole(study, tables[study])).empty:
        raise ValueError(f"{folder.path} has no complete split yet, so there is nothing to ship.")
    whole, own = _splits(rows).unique(), [name for name in tables if name.startswith(study)]
    new = {name: tables[name][_splits(tables[name]).isin(whole)] for name in own} | {study: rows}
    if study == "tal" and settings["budget"] == "quick":
        new = {"tal": rows.query("part == 'selectors'")}  # the acquisitions ship at the standard budget
    shipped = {name: merged(name, table, results) for name, table in new.items() if len(table)}
    shipped[f"{study}_tasks"] = merged_tasks(study, folder.task_table(), results)
    write(study, shipped, _commands(study, shipped.get(study, read_shipped(study, results))), results)
    return rows


def _freeze(folder: RunFolder, rows: pd.DataFrame, results: Path) -> None:
    """Stores the references of each split's judge. A split that has them keeps them."""
    files = {}
    for (track, dataset, seed), own in rows.groupby(["track", "dataset", "seed"]):
        models = [name for name in own.model if name not in WEAKENED]
        y = folder.arrays(fit_name(dataset, models[0], seed), "test")["y"]
        references = run_references(folder, dataset, seed, models).values()
        arrays = {
            "models": np.array(models),
            "residual": np.array([y - each.mean for each in references], np.float32),
            "scale": np.array([each.scale for each in references], np.float32),
            "companions": np.array([each.batches[:, 1:] for each in references], np.min_scalar_type(len(y))),
        }
        path = reference_path(results, dataset, seed, track)
        if not path.exists():
            files[path] = arrays
            continue
        with np.load(path) as kept:
            if not all(np.array_equal(kept[key], array) for key, array in arrays.items()):
                raise ValueError(
                    f"{dataset} {seed} has a judge on the {track} track, and cited scores depend on it. "
                    "Enter new models with ppcnb run benchmark."
                )
    for path, arrays in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            np.savez_compressed(file, format_version=REFERENCE_FORMAT, **arrays)


def _board_commands(study: str, rows: pd.DataFrame) -> list[str]:
    """A command for each group of data sets that share their seeds."""
    seeds = rows.groupby("dataset").seed.agg(lambda some: ",".join(map(str, sorted(set(some)))))
    models = ",".join(name for name in rows.model.unique() if name not in WEAKENED)
    own = " --budget quick --predictors oracle" if study == "tal" else ""
    return [
        f"ppcnb run {study} --track {rows.track.iloc[0]} --out DIR --datasets {','.join(group.index)} "
        f"--seeds {listed} --models {models}{own}"
        for listed, group in seeds.groupby(seeds)
    ]


def _ship_board(folder: RunFolder, study: str, results: Path) -> pd.DataFrame:
    tables, track = folder.tables(), folder.description()["settings"].get("track", "random")
    name, source = ("leaderboard_tal", "tal") if study == "tal" else ("leaderboard", "judged")
    if source not in tables:
        raise ValueError(f"{folder.path} has no scored fit yet, so there is nothing to ship.")
    rows = tal_gains(tables["tal"]) if study == "tal" else tables["judged"]
    rows = complete(rows, ["dataset", "seed"], "model").assign(track=track)
    rows["model"] = rows.model.str.removesuffix("_entry")
    tasks = folder.task_table()
    tasks[["task", "kind"]] = f"{track}-" + tasks[["task", "kind"]]
    shipped = {
        name: merged(name, rows, results, apart="model"),
        "leaderboard_tasks": merged_tasks("leaderboard", tasks, results),
    }
    if study == "xll":
        _freeze(folder, rows, results)
        seven = among(tables["xll"], PAPER_MODELS).assign(track=track)
        shipped["leaderboard_xll"] = merged("leaderboard_xll", _whole("xll", seven), results)
    earlier = (read_json(results / "leaderboard.json") or {}).get("commands", [])
    write("leaderboard", shipped, list(dict.fromkeys([*earlier, *_board_commands(study, rows)])), results)
    return rows


def ship(run: str | os.PathLike[str], results: Path = RESULTS) -> pd.DataFrame:
    """Merges a run, finished or not, into the folder `results`. Returns the rows that it added."""
    folder = RunFolder(run)
    study, settings = (folder.description()[key] for key in ("study", "settings"))
    if study == "benchmark" or "track" in settings:
        return _ship_board(folder, study, results)
    if study in PAPER_STUDIES:
        return _ship_study(folder, study, results)
    if not (tables := folder.tables()):
        raise ValueError(f"{run} has no finished task yet, so there is nothing to ship.")
    write(
        study, {name: merged(name, rows, results) for name, rows in tables.items()}, COMMANDS[study], results
    )
    return pd.concat(tables.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", nargs="+", type=Path, metavar="DIR", help="the output folder of a run")
    parser.add_argument("--into", type=Path, default=RESULTS, help="default: ppcnb/results")
    arguments = parser.parse_args()
    for run in arguments.runs:
        try:
            rows = ship(run, arguments.into)
        except ValueError as error:
            parser.exit(2, f"Error: {error}\n")
        print(f"{run}: shipped {len(rows):,} rows")
        for key, seeds in rows.groupby([c for c in ("part", "dataset", "dim") if c in rows]).seed:
            print(f"  {' '.join(map(str, key))}: {seeds.nunique()} seeds")
    size = sum(path.stat().st_size for path in arguments.into.rglob("*") if path.is_file())
    print(f"{arguments.into} now holds {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
