"""The command line: `python -m studies run NAME DIR` and `python -m studies ship DIR`."""

import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click

from ppcnb.cli.running import parse_numbers
from ppcnb.experiments import protocol
from ppcnb.support.checks import as_choice
from studies.common import running, shipping
from studies.common.study import load_study, study_names


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def parsed(text: str, flag: str, default: Any, choices: Collection[str]) -> Any:
    """The value of an option, which is of the same kind as its `default`."""
    if isinstance(default, str):
        return as_choice(text, flag, choices)
    if isinstance(default[0], int):
        return list(dict.fromkeys(parse_numbers(text, flag)))
    return [as_choice(word, f"Each of {flag}", choices) for word in dict.fromkeys(text.split(","))]


def carry_out(name: str, out: Path, workers: int | None, scheduler: str | None, **texts: str) -> None:
    study, options = load_study(name), {}
    with explained():
        for option, default in study.defaults.items():
            choices = study.choices.get(option, [default] if isinstance(default, str) else default)
            options[option] = parsed(texts[option], f"--{option}", default, choices)
        run = running.run(name, out, workers, scheduler, **options)
    click.echo(run)
    for task, error in run.failures.items():
        click.echo(f"{task} failed. {error}", err=True)
    click.echo(f"To ship its finished rows: python -m studies ship {out}")
    raise SystemExit(1 if run.failures else 0)


class StudyCommands(click.Group):
    """A command for each study, whose options are the keywords of its `tasks`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return study_names()

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in study_names():
            return None
        study = load_study(cmd_name)
        parameters = [
            click.Argument(["out"], metavar="DIR", type=click.Path(file_okay=False, path_type=Path)),
            click.Option(["--workers"], type=int, help="How many processes. The default is one a core."),
            click.Option(["--scheduler"], help="The address of a Dask scheduler to use instead."),
        ]
        for option, default in study.defaults.items():
            listed = f"Among: {', '.join(study.choices[option])}." if option in study.choices else ""
            typed = running.as_typed(default)
            parameters.append(click.Option([f"--{option}"], default=typed, show_default=True, help=listed))
        about = sys.modules[study.tasks.__module__].__doc__
        return click.Command(cmd_name, callback=partial(carry_out, cmd_name), params=parameters, help=about)


@click.group()
def main() -> None:
    """Makes the results that ship in ppcnb/results."""


@main.group(cls=StudyCommands)
def run() -> None:
    """Run a study in the folder DIR. The same command carries on where it stopped."""


@main.command()
@click.argument("folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
def ship(folder: Path) -> None:
    """Merge a run's finished rows into ppcnb/results, and print the study's findings."""
    with explained():
        name, tables = shipping.ship(folder, protocol.RESULTS)
    for table, rows in tables.items():
        click.echo(f"{table}: shipped {len(rows):,} rows", err=True)
    click.echo(load_study(name).summary())


if __name__ == "__main__":
    main()
