"""The command: time what a folder lacks, print it, and store it for the speed page."""

import json
import multiprocessing
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import ExitStack
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

import click
import pandas as pd
from joblib import cpu_count

from ppcnb.experiments.protocol import RESULTS
from ppcnb.runner.tasks import processor
from ppcnb.support.threads import cores

from . import worker
from .cases import ALL_CORES, CASES
from .measuring import Cost

OURS = "ppcnb"


class Timing(NamedTuple):
    """One measurement. `size` is the case's usual one, and `scale` is 1 or 10."""

    job: str
    size: int
    inputs: int
    scale: int
    by: str


def commit(checkout: Path) -> str:
    line = ["git", "-C", str(checkout), "describe", "--always", "--dirty", "--abbrev=7"]
    return subprocess.check_output(line, text=True).strip()


def timings(index: int, other: str | None) -> Iterator[Timing]:
    case = CASES[index][1]
    for d in case.inputs:
        for by in [OURS, *([other] if other and case.watched else []), *case.beside]:
            yield Timing(case.name, case.n, d, 1, by)
        if case.grows:
            yield Timing(case.name, case.n, d, 10, OURS)


class Workers(ExitStack):
    """A process for each version and number of threads, which is started when it is first needed."""

    def __init__(self) -> None:
        super().__init__()
        self.pools: dict[tuple, ProcessPoolExecutor] = {}

    def run(self, checkout: Path | None, one_thread: bool, *job: object) -> Cost:
        key = (checkout and str(checkout.absolute()), one_thread)
        if key not in self.pools:
            pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), worker.start, key)
            self.pools[key] = self.enter_context(pool)
        try:
            return self.pools[key].submit(worker.timed, *job).result()
        except BrokenExecutor:  # as when memory runs out; the next job gets a new process
            del self.pools[key]
            raise


def matching(pattern: str) -> list[int]:
    names = [(section, case.name) for section, case in CASES]
    if found := [k for k, both in enumerate(names) if any(fnmatch(name, pattern) for name in both)]:
        return found
    jobs = "; ".join(name for _, name in names)
    raise click.UsageError(f"No job matches {pattern!r}. The jobs are: {jobs}.")


def stored_rows(log: Path) -> dict[Timing, dict]:
    lines = log.read_text().splitlines() if log.exists() else []
    return {Timing(*(row[name] for name in Timing._fields)): row for row in map(json.loads, lines)}


def save(rows: dict[Timing, dict], other: str | None) -> None:
    wanted = [each for index in range(len(CASES)) for each in timings(index, other)]
    if missing := [each for each in wanted if each not in rows]:
        raise click.ClickException(
            f"{len(missing)} timings are missing, such as {missing[0]}. Run every row."
        )
    machines = {rows[each]["hardware"] for each in wanted}
    if len(machines) > 1:
        raise click.ClickException("The folder holds timings from several machines. Use a new one.")
    table = pd.DataFrame([rows[each] for each in wanted])
    table.to_csv(RESULTS / "speed" / "timings.csv", index=False, float_format="%.4g")


def timed(index: int, timing: Timing, workers: Workers, checkout: Path | None) -> dict | None:
    """The row of a timing, which is printed too. If the job fails, it prints the cause and gives None."""
    (section, case), n = CASES[index], timing.size * timing.scale
    click.echo(f"{time.strftime('%X')} {case.name}, {n:,} × {timing.inputs}, {timing.by}: ", nl=False)
    contender = timing.by if timing.by in case.beside else None
    threads = cores() if section == ALL_CORES else 1
    try:
        cost = workers.run(checkout, threads == 1, index, contender, n, timing.inputs)
    except Exception as error:  # such as a peer that is not installed; the other rows still count
        click.echo(f"FAILED. {type(error).__name__}: {error}")
        return None
    click.echo(f"{cost.seconds:.3g} s, {cost.cpu_seconds:.3g} s of processor time, {cost.mb or 0:.0f} MB")
    return {"section": section, **timing._asdict(), "unit": case.unit, "threads": threads, **cost._asdict()}


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.argument("patterns", metavar="[PATTERN]...", nargs=-1)
@click.option("--beside", type=click.Path(exists=True, path_type=Path), help="A checkout of another version.")
@click.option("--again", is_flag=True, help="Repeat timings that the folder has.")
@click.option("--save", "saving", is_flag=True, help="Store the whole table for the speed page.")
def main(folder: Path, patterns: tuple[str, ...], beside: Path | None, again: bool, saving: bool) -> None:
    """Times the rows that FOLDER lacks. A PATTERN, such as 'select*' or Models, chooses jobs or a section."""
    chosen = dict.fromkeys(index for pattern in patterns or ["*"] for index in matching(pattern))
    folder.mkdir(parents=True, exist_ok=True)
    log, other = folder / "timings.jsonl", beside and commit(beside)
    rows, failures = stored_rows(log), 0
    origin = {"commit": commit(Path(__file__).parent), "hardware": f"{processor()}, {cpu_count()} cores"}
    with Workers() as workers, log.open("a") as file:
        for index in chosen:
            for timing in [each for each in timings(index, other) if again or each not in rows]:
                if row := timed(index, timing, workers, beside if timing.by == other else None):
                    rows[timing] = row | origin
                    print(json.dumps(rows[timing]), file=file, flush=True)
                failures += not row
    if failures:
        raise click.ClickException(f"{failures} timings failed. The same command tries them again.")
    if saving:
        save(rows, other)


if __name__ == "__main__":
    main()
