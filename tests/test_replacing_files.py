"""Outputs that could cost someone's work."""

import stat
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from command_line import cli

import ppcnb

pytestmark = pytest.mark.usefixtures("faulty_tables")

OPTIONS = "--y yield --id id --pool pool.csv --goal max --budget quick"
SELECT = f"select measured.csv {OPTIONS}"


def table(source):
    return pd.read_csv(source, dtype=str, keep_default_na=False)


def second_sheet():
    cli(f"{SELECT} --out old.xlsx")
    book = openpyxl.load_workbook("old.xlsx")
    book.create_sheet("results").append([70.1])
    book.save("old.xlsx")
    return "old.xlsx"


def commented():
    cli(f"{SELECT} --out old.xlsx")
    book = openpyxl.load_workbook("old.xlsx")
    book.active["A2"].comment = openpyxl.comments.Comment("yield 81.2", "lab")
    book.save("old.xlsx")
    return "old.xlsx"


def written(name, contents):
    Path(name).write_bytes(contents)
    return name


@pytest.mark.parametrize(
    "make",
    [
        lambda: "batch_with_results.csv",
        lambda: "screen.csv",
        second_sheet,
        commented,
        lambda: written("broken.xlsx", b"PK\x03\x04 cut short"),
    ],
    ids=["results", "unrelated", "second sheet", "comment", "unreadable"],
)
def test_only_our_untouched_output_is_replaced(make):
    out = make()
    before, refusal = Path(out).read_bytes(), cli(f"{SELECT} --out {out}", status=2).stderr
    assert "--force" in refusal and "Fitting" not in refusal and Path(out).read_bytes() == before
    cli(f"{SELECT} --out {out} --force -q 2")
    cli(f"{SELECT} --out {out} -q 3")
    assert len(ppcnb.read_table(out)) == 3


def test_a_link_and_a_mode_are_kept():
    cli(f"{SELECT} --out real.csv -q 1")
    Path("real.csv").chmod(0o600)
    Path("link.csv").symlink_to("real.csv")
    cli(f"{SELECT} --out link.csv -q 2")
    assert Path("link.csv").is_symlink() and len(table("real.csv")) == 2
    assert stat.S_IMODE(Path("real.csv").stat().st_mode) == 0o600
