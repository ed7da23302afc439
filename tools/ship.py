"""Merges the folders of `ppcnb run` into the results that ship with the package.

    python tools/ship.py runs/xll runs/tal runs/toy

A run need not be over. Its complete splits replace the same splits in ppcnb/results, and others are kept.
A split is left out while it lacks one of the seven models, an acquisition, or one of the run's selectors.
The references in ppcnb/results/references are never written: cited scores depend on them.
"""

import argparse
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from ppcnb.experiments.protocol import RESULTS, read_shipped
from ppcnb.experiments.tal_study import ACQUISITIONS
from ppcnb.models.registry import PAPER_MODELS
from ppcnb.runner.folder import RunFolder, in_order, write_json
from ppcnb.storage import atomic_write


def merged_tasks(study: str, new: pd.DataFrame, results: Path) -> pd.DataFrame:
    tasks = pd.concat([read_shipped(f"{study}_tasks", results), new])
    return tasks.drop_duplicates("task", keep="last").sort_values(["kind", "seed"])


def write(study: str, tables: Mapping[str, pd.DataFrame], commands: list[str], results: Path) -> None:
    for name, table in tables.items():
        with atomic_write(results / f"{name}.csv") as file:
            file.write(table.to_csv(index=False, float_format="%.9g").encode())
    write_json(results / f"{study}.json", {"commands": commands})


def _splits(table: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(table[[c for c in ("part", "dataset", "dim", "seed") if c in table]])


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


def merged(name: str, new: pd.DataFrame, results: Path) -> pd.DataFrame:
    old = read_shipped(name, results)
    table = new if old is None else pd.concat([old[~_splits(old).isin(_splits(new))], new])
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


def ship(run: str | os.PathLike[str], results: Path = RESULTS) -> pd.DataFrame:
    """Merges a run, finished or not, into the folder `results`. Returns the rows that it added."""
    folder = RunFolder(run)
    study, settings = (folder.description()[key] for key in ("study", "settings"))
    tables = folder.tables()
    if settings.get("rounds", 10) != 10:
        raise ValueError(f"{run} has {settings['rounds']} rounds, and shipped results have the paper's 10.")
    if study not in tables or (rows := _whole(study, tables[study])).empty:
        raise ValueError(f"{run} has no complete split yet, so there is nothing to ship.")
    whole = _splits(rows).unique()
    new = {name: table[_splits(table).isin(whole)] for name, table in tables.items()} | {study: rows}
    shipped = {name: merged(name, table, results) for name, table in new.items()}
    shipped[f"{study}_tasks"] = merged_tasks(study, folder.task_table(), results)

    results.mkdir(parents=True, exist_ok=True)
    write(study, shipped, _commands(study, shipped[study]), results)
    return rows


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
            print(f"  {' '.join(map(str, key))}: seeds {', '.join(map(str, seeds.unique()))}")
    size = sum(path.stat().st_size for path in arguments.into.rglob("*") if path.is_file())
    print(f"{arguments.into} now holds {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
