"""How a study is declared, and how it is found by its name."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

import studies
from ppcnb.runner.folder import RunFolder
from ppcnb.runner.tasks import Task

Tables: TypeAlias = dict[str, pd.DataFrame]


@dataclass(frozen=True)
class Study:
    """One study. The file `studies/NAME.py` declares it as `STUDY`.

    `tasks` lists the work. Its keywords are the options of `python -m studies run NAME`, and each has as its
    default a word, a tuple of words, or a sequence of whole numbers. A word must stay the same throughout one
    run's folder. An option takes only the words of its default, unless `choices` lists others for it.

    `tables` names the tables that ship, and `summary` computes the study's findings from them.
    `finished` gives the rows of a run that are fit to ship. They replace the shipped rows that have the same
    split and the same value in the column `method`. `freeze` stores any files that must ship beside them.
    """

    tasks: Callable[..., list[Task]]
    tables: tuple[str, ...]
    summary: Callable[[], object]
    choices: Mapping[str, Collection[str]] = field(default_factory=dict)
    finished: Callable[[RunFolder], Tables] = RunFolder.tables
    method: str = "selector"
    freeze: Callable[[RunFolder, Tables, Path], None] | None = None
    digits: int = 9

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: each.default for name, each in inspect.signature(self.tasks).parameters.items()}


def study_names() -> list[str]:
    modules = pkgutil.iter_modules(studies.__path__)
    return [module.name for module in modules if not module.ispkg and module.name != "__main__"]


def load_study(name: str) -> Study:
    return importlib.import_module(f"studies.{name}").STUDY
