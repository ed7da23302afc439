"""Merges the finished rows of a run into the tables that ship, and records what made them."""

import json
from pathlib import Path

import pandas as pd

from ppcnb.experiments.protocol import RESULTS, VIEWS, read_shipped
from ppcnb.models.registry import PAPER_MODELS
from ppcnb.runner.folder import Record, RunFolder, in_order
from ppcnb.support.storage import atomic_write
from studies.common.running import runs_behind
from studies.common.study import Tables, load_study, study_names

RECORD_FORMAT = 2
SPLIT_COLUMNS = ("track", "part", "dataset", "dim", "seed")


def _splits(table: pd.DataFrame, *more: str) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(table[[name for name in (*SPLIT_COLUMNS, *more) if name in table]])


def with_all_seven(tables: Tables, main: str) -> Tables:
    """The tables, on those splits where the table `main` has all seven of the paper's models."""
    if main not in tables:
        return {}
    rows = tables[main][tables[main].model.isin(PAPER_MODELS)]
    counts = rows.groupby(_splits(rows).names).model.transform("nunique")
    whole = _splits(rows[counts == len(PAPER_MODELS)])
    return {name: table[_splits(table).isin(whole)] for name, table in tables.items()}


def _merged(name: str, new: pd.DataFrame, method: str, results: Path) -> pd.DataFrame:
    """The shipped table, in which `new` has replaced the rows of the same splits and methods."""
    old = read_shipped(name, results)
    if name.endswith("_tasks"):
        return pd.concat([old, new]).drop_duplicates("task", keep="last").sort_values(["kind", "seed"])
    table = new if old is None else pd.concat([old[~_splits(old, method).isin(_splits(new, method))], new])
    pooled = [column for column in _splits(table).names if column != "seed"]
    if "budget" in table and (table.groupby(pooled).budget.nunique() > 1).any():
        raise ValueError(
            f"The shipped {name} rows have another budget. Delete its files, or rerun all its seeds."
        )
    return in_order(table)


def _with_view(name: str, study: str, rows: pd.DataFrame, results: Path) -> pd.DataFrame:
    """The long table of scores, with one of its views replaced."""
    rows, scores = rows.assign(study=study), read_shipped("scores", results)
    if scores is None:
        return rows.reindex(columns=list(dict.fromkeys(["study", *rows, "reference"])))
    return pd.concat([scores[~scores.eval(VIEWS[name])], rows]).sort_values("study", kind="stable")


def merge(name: str, run: Path, results: Path) -> Tables:
    """Merges the finished rows of a run of the study `name` into the folder `results`, and returns them."""
    study, folder = load_study(name), RunFolder(run)
    new = {
        table: rows for table, rows in study.finished(folder).items() if table in study.tables and len(rows)
    }
    if not set(new) - {f"{name}_tasks"}:
        raise ValueError(f"{run} has no complete split yet, so there is nothing to ship.")
    if f"{name}_tasks" in study.tables:
        new.setdefault(f"{name}_tasks", folder.task_table())
    # Everything that can be refused comes before the first write.
    merged = {table: _merged(table, rows, study.method, results) for table, rows in new.items()}
    if study.freeze:
        study.freeze(folder, new, results)
    results.mkdir(parents=True, exist_ok=True)
    for table, rows in merged.items():
        if table in VIEWS:
            table, rows = "scores", _with_view(table, name, rows, results)
        with atomic_write(results / f"{table}.csv") as file:
            file.write(rows.to_csv(index=False, float_format=f"%.{study.digits}g").encode())
    return new


def read_record(name: str, results: Path = RESULTS) -> Record:
    """What made a study's shipped rows: its `runs`, in the order in which they were shipped."""
    path = results / f"{name}.json"
    if not path.exists():
        return {"format_version": RECORD_FORMAT, "runs": []}
    record = json.loads(path.read_bytes())
    if record["format_version"] != RECORD_FORMAT:
        raise ValueError(f"{path} has format version {record['format_version']}, not {RECORD_FORMAT}.")
    return record


def ship(run: Path, results: Path = RESULTS) -> tuple[str, Tables]:
    """Merges a run, finished or not, and adds its commands to the record. Returns its study and its rows."""
    folder = RunFolder(run)
    name, runs = folder.description()["study"], runs_behind(folder)
    if name not in study_names():
        raise ValueError(f"{run} is a run of {name}, which is not a study in studies/.")
    record = read_record(name, results)
    rows = merge(name, run, results)
    record["runs"] = [each for each in record["runs"] if each not in runs] + runs
    with atomic_write(results / f"{name}.json") as file:
        file.write(json.dumps(record, indent=1).encode() + b"\n")
    return name, rows
