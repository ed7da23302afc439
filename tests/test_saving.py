"""Whatever the folder refuses, the user gets the result, in a form that their spreadsheet opens."""

import configparser
import errno
import io
import os
import re
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from command_line import cli
from hypothesis import given
from hypothesis import strategies as st
from notebooks import ROOT
from packaging.requirements import Requirement
from packaging.version import Version
from pandas.compat._optional import VERSIONS

import ppcnb
from ppcnb.planning import campaign
from ppcnb.runner.folder import RunFolder, claimed
from ppcnb.support import guard
from ppcnb.support.storage import atomic_write, locked, staging
from ppcnb.tables.cells import read_number
from ppcnb.tables.grids import text_grid
from ppcnb.tables.writing import Dialect, table_bytes

pytestmark = [
    pytest.mark.usefixtures("tables", "made"),
    pytest.mark.filterwarnings("ignore::ppcnb.PPCWarning"),
]
SELECT = "select measured.csv --y y --id id --pool pool.csv --goal max --out picks.csv"


@pytest.fixture(autouse=True)
def quick_page(monkeypatch):
    monkeypatch.setattr(campaign, "_page", lambda made, size: b"%d picks" % len(made.picks))


def refuse(monkeypatch, function, code, when=lambda *arguments: True):
    """Makes a function such as "os.chmod" fail with that errno, on the calls that pass the test `when`."""
    module, name = function.split(".")
    real = getattr(pytest.importorskip(module), name)

    def refusing(*arguments, **keywords):
        if when(*arguments):
            raise OSError(code, os.strerror(code))
        return real(*arguments, **keywords)

    monkeypatch.setattr(function, refusing)


def onto(name):
    return lambda source, target: Path(target).name == name


def hidden():
    return {path.name for path in Path().glob(".*")} - {guard.LEDGER, guard.LOCK}


REFUSALS = {
    "chmod": [("os.chmod", errno.EPERM), ("os.fchmod", errno.ENOTSUP)],
    "flock": [("fcntl.flock", errno.ENOLCK)],
    "fsync": [("os.fsync", errno.EINVAL)],
    "a colleague's lock and ledger": [
        ("os.open", errno.EACCES, lambda path, *_: Path(path).name == guard.LOCK),
        ("os.replace", errno.EPERM, onto(guard.LEDGER)),
    ],
}


@pytest.mark.parametrize("refusals", REFUSALS.values(), ids=list(REFUSALS))
def test_a_restricted_folder_gets_the_files_and_keeps_the_users(monkeypatch, refusals):
    cli(f"{SELECT} -q 1")
    for refusal in refusals:
        refuse(monkeypatch, *refusal)
    cli(f"{SELECT} -q 2")
    assert len(pd.read_csv("picks.csv")) == 2 and Path("picks.html").read_text() == "2 picks"
    ppcnb.Predictive.from_moments([1.0], [[1.0]], noise_var=1).save("picks.html")
    assert ppcnb.Predictive.load("picks.html").mean == [1] and not hidden()
    Path("picks.csv").write_text("typed results")
    assert "--force" in cli(SELECT, status=2).stderr and Path("picks.csv").read_text() == "typed results"


def test_a_lock_that_is_never_freed_does_not_stop_a_save(monkeypatch):
    monkeypatch.setattr(guard, "LOCK_WAIT", 0.01)
    with locked(Path(guard.LOCK), wait=0):
        cli(SELECT)
    assert guard.is_ours(Path("picks.csv"))


def test_a_run_folder_works_without_locks(monkeypatch):
    refuse(monkeypatch, "fcntl.flock", errno.ENOLCK)
    with pytest.warns(ppcnb.PPCWarning, match="cannot be locked"), claimed(RunFolder("run"), "xll", {}):
        assert RunFolder("run").description()["study"] == "xll"


@pytest.mark.parametrize("is_readable", [True, False])
def test_a_file_that_is_open_in_excel_stays_and_ours_takes_a_new_name(monkeypatch, is_readable):
    cli(f"{SELECT} -q 1")
    refuse(monkeypatch, "os.replace", errno.EACCES, onto("picks.csv"))
    if not is_readable:
        refuse(
            monkeypatch, "hashlib.file_digest", errno.EACCES, lambda file, _: file.name.endswith("picks.csv")
        )
    said = cli(f"{SELECT} -q 2").stderr
    assert "picks.csv cannot be replaced" in said and "Ours is picks-2.csv." in said
    for stem, count in [("picks", 1), ("picks-2", 2)]:
        assert len(pd.read_csv(f"{stem}.csv")) == count
        assert Path(f"{stem}.html").read_text() == f"{count} picks"


def test_a_file_that_cannot_be_deleted_does_not_stop_the_others(monkeypatch):
    files = {Path("table.csv"): b"old", Path("report.html"): b"old"}
    guard.Guard(files).save(files)
    refuse(monkeypatch, "os.replace", errno.EACCES, onto("table.csv"))
    refuse(monkeypatch, "os.unlink", errno.EACCES, lambda path: Path(path).name == "table.csv")
    saved = guard.Guard(files).save(dict.fromkeys(files, b"new"), after_removing=files)
    assert {path.name: path.read_text() for path in saved.values()} == {
        "table-2.csv": "new",
        "report.html": "new",
    }


@pytest.mark.parametrize(("stop", "status"), [(KeyboardInterrupt, 130), (OSError(errno.ENOSPC, "Full"), 1)])
@pytest.mark.parametrize("part", ["_page", "replay"])
def test_the_picks_are_printed_and_saved_before_the_rest(monkeypatch, part, stop, status):
    def fail(*arguments):
        raise stop

    cli(f"{SELECT} -q 1")
    monkeypatch.setattr(campaign, part, fail)
    printed = cli(f"{SELECT} -q 3" + " --backtest" * (part == "replay"), status).stdout
    ids = pd.read_csv("picks.csv", dtype=str).id.tolist()
    assert len(ids) == 3 and [line.split()[0] for line in printed.splitlines()[1:4]] == ids
    assert not Path("picks.html").exists() or Path("picks.html").read_text() == "3 picks"


def test_a_result_that_cannot_be_saved_is_still_given(monkeypatch):
    refuse(monkeypatch, "os.fsync", errno.ENOSPC)
    result = cli(f"{SELECT} -q 3", status=1)
    assert "picks.csv" in result.stderr and "Picked 3" in result.stdout and not hidden()
    made = ppcnb.plan("measured.csv", "y", id="id", pool="pool.csv", goal="max", q=3, out="picks.csv")
    assert list(made.failures) == ["The file picks.csv"] and all(id in result.stdout for id in made.picks.id)
    printed = cli("predict measured.csv --y y --id id --rows pool.csv --out rows.csv", status=1).stdout
    assert len(pd.read_csv(io.StringIO(printed))) == 25


def test_the_files_of_a_killed_writer_are_cleared_and_those_of_a_live_one_are_not():
    code = """
import os, pathlib
from ppcnb.support.storage import staging
with staging({pathlib.Path("a"): b"1", pathlib.Path("b"): b"2"}):
    os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 9
    left = hidden()
    assert sum(name.endswith(".partial") for name in left) == 2
    with staging({Path("c"): b"3"}) as partials:
        cli(SELECT)
        assert partials[Path("c")].read_bytes() == b"3" and not hidden() & left
    assert not hidden()


def test_writers_in_one_folder_do_not_clear_each_others_files():
    def write(number):
        with atomic_write(f"{number}.txt") as file:
            file.write(b"%d" % number)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(80)))
    assert all(Path(f"{number}.txt").read_text() == str(number) for number in range(80))


def test_a_ledger_that_is_a_link_is_not_written_through():
    Path(guard.LEDGER).symlink_to("pool.csv")
    before = Path("pool.csv").read_bytes()
    cli(SELECT)
    assert Path("pool.csv").read_bytes() == before and guard.is_ours(Path("picks.csv"))


# Dialects


@pytest.mark.parametrize(
    ("given", "written"),
    [(";,", ";,"), (";.", ";."), (",.", ",."), (",,", ",,"), ("\t,", ";,"), ("\t.", ",.")],
)
def test_saved_tables_have_the_dialect_of_the_input(given, written):
    for name in ("measured.csv", "pool.csv"):
        pd.read_csv(name).rename(columns={"id": "ID"}).to_csv(
            name, sep=given[0], decimal=given[1], index=False
        )
    expected = ppcnb.plan("measured.csv", "y", id="ID", pool="pool.csv", goal="max", out="picks.csv").picks
    cli("predict measured.csv --y y --id ID --rows picks.csv --out again.csv")
    for name in ("picks.csv", "again.csv"):
        assert Path(name).read_text().startswith(f'"ID"{written[0]}')
        saved = pd.read_csv(name, sep=written[0], decimal=written[1])
        np.testing.assert_allclose(saved[["a", "b", "prediction"]], expected[["a", "b", "prediction"]])


def test_a_first_design_has_the_dialect_of_its_space_and_is_read_back():
    Path("space.csv").write_text(
        "factor;low;high;step\nsalt;1,001;1,009;0,002\nacid;0,5%;2,5%;0,5%\ndose;1,5 mg;3 mg;0,5 mg\n"
    )
    first = ppcnb.plan(None, "y", space="space.csv", q=4, out="day1.csv")
    text = Path("day1.csv").read_text()
    assert "." not in text and text.startswith("id;salt;acid;dose")
    later = ppcnb.plan("day1.csv", "y", space="space.csv", q=1)
    np.testing.assert_allclose(later.sheet.runs.X, first.picked.chosen.X)


def test_a_single_column_shows_no_dialect():
    Path("heats.csv").write_text("heat\n20\n30\n40\n")
    ppcnb.plan(None, "y", pool="heats.csv", q=2, out="picks.csv")
    assert Path("picks.csv").read_text().startswith("id,heat,")


@given(st.floats(-1e20, 1e20) | st.integers(-(10**6), 10**6).map(lambda n: n / 1000), st.sampled_from(".,"))
def test_a_number_in_a_semicolon_file_has_one_reading(value, decimal):
    ((text,),) = text_grid(f"sep=;\n{table_bytes([[value]], dialect=Dialect(';', decimal)).decode()}").rows[
        1:
    ]
    assert set(read_number(text)[:2]) - {None} == {value}


@pytest.mark.parametrize("cell", ["\t=2+2", " =2+2", "\n@SUM(A1)", "\xa0+cmd", "'\t=2+2"])
def test_a_formula_after_white_space_stays_text(cell):
    text = table_bytes([["a", "b"], [cell, "x"]]).decode("utf-8-sig")
    assert pd.read_csv(io.StringIO(text)).a[0] == f"'{cell}" and text_grid(text).rows[1] == [cell, "x"]


# Reading


@pytest.mark.parametrize(
    "encoding", ["utf-8-sig", "UTF8", "utf-16", "utf-16-le", "latin-1", "mac-roman", "cp850"]
)
def test_any_named_encoding_is_read(encoding):
    Path("t.csv").write_text("°C,y\n1,2\n3,4\n", encoding=encoding)
    assert ppcnb.read_table("t.csv", encoding=encoding).to_dict("list") == {"°C": [1, 3], "y": [2, 4]}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (rb"schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006/", rb"purl.oclc.org/ooxml/\1/"),
        (b"<v>3</v>", b"<v>three</v>"),
    ],
    ids=["strict", "damaged"],
)
def test_a_workbook_that_cannot_be_read_is_refused_with_a_remedy(old, new):
    book = openpyxl.Workbook()
    for row in [("a", "y"), (1, 2), (3, 4)]:
        book.active.append(row)
    book.save(data := io.BytesIO())
    with zipfile.ZipFile(data) as plain, zipfile.ZipFile("t.xlsx", "w") as changed:
        for name in plain.namelist():
            changed.writestr(name, re.sub(old, new, plain.read(name)))
    with pytest.raises(ValueError, match="Strict Open XML. Save it again as a plain Excel Workbook"):
        ppcnb.read_table("t.xlsx")


@pytest.mark.parametrize("name", ["jinja2", "openpyxl"])
def test_our_floor_is_one_that_pandas_accepts(name):
    (settings := configparser.ConfigParser()).read(ROOT / "settings.ini")
    (ours,) = (
        each for each in map(Requirement, settings["package"]["requirements"].split()) if each.name == name
    )
    assert max(Version(each.version) for each in ours.specifier if each.operator == ">=") >= Version(
        VERSIONS[name]
    )
