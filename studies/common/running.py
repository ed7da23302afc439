"""Runs a study, and logs in the run's folder each command that was given and the commit it ran on."""

import subprocess
from bisect import bisect
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ppcnb.runner.folder import Record, RunFolder, claimed, json_bytes, read_json
from ppcnb.runner.queue import Run, run_tasks
from ppcnb.support.storage import atomic_write
from studies.common.study import load_study

ROOT = Path(__file__).resolve().parents[2]
LOG = "commands.json"


def as_typed(value: Any) -> str:
    """An option's value as the command line takes it."""
    if isinstance(value, str):
        return value
    if len(value) > 2 and isinstance(value[0], int) and list(value) == list(range(value[0], value[-1] + 1)):
        return f"{value[0]}-{value[-1]}"
    return ",".join(map(str, value))


def command(name: str, options: Mapping[str, Any]) -> str:
    """The command with every option spelt out, so that it keeps its meaning if a default changes."""
    flags = [f"--{option} {as_typed(value)}" for option, value in options.items()]
    return " ".join([f"python -m studies run {name} DIR", *flags])


def _git(*arguments: str) -> str:
    try:
        return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        raise ValueError("A study records the commit that it ran on, so it needs a git clone.") from None


def code_version() -> Record:
    """The commit, and whether the code differs from it."""
    changes = _git("status", "--porcelain", "--", "ppcnb", "studies", ":!ppcnb/results")
    return {"commit": _git("rev-parse", "--short=12", "HEAD"), "uncommitted_changes": bool(changes)}


def run(name: str, out: Path, workers: int | None = None, scheduler: str | None = None, **given: Any) -> Run:
    """Runs those tasks of a study that the folder `out` lacks."""
    study = load_study(name)
    options = study.defaults | given
    tasks = study.tasks(**options)
    if not tasks:
        raise ValueError(f"With these options, {name} has nothing to run.")
    settings = {option: value for option, value in options.items() if isinstance(value, str)}
    entry = {"command": command(name, options), **code_version()}
    with claimed(RunFolder(out), name, settings):
        earlier = (read_json(out / LOG) or {}).get("runs", [])
        entry["started"] = datetime.now(UTC).isoformat()
        with atomic_write(out / LOG) as file:
            file.write(json_bytes({"runs": [*earlier, entry]}))
    return run_tasks(name, tasks, out, settings, tables=study.tables, workers=workers, scheduler=scheduler)


def runs_behind(folder: RunFolder) -> list[Record]:
    """The logged commands that made the folder's finished tasks. One that finished none is left out."""
    runs = (read_json(folder.path / LOG) or {}).get("runs", [])
    starts = [each["started"] for each in runs]
    makers = {bisect(starts, record["finished"]) - 1 for record in folder.records().values()}
    if -1 in makers:
        raise ValueError(
            f"{folder.path} holds results that `python -m studies run` did not make, so their command and "
            "commit are unknown. Run the study with that command, in a new folder."
        )
    return [runs[position] for position in sorted(makers)]
