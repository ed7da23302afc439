"""Tables with a slip in them, and tables as people save them. The data are made up."""

import io
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from command_line import cli
from pandas.testing import assert_frame_equal

import ppcnb

pytestmark = pytest.mark.usefixtures("faulty_tables")

OPTIONS = "--y yield --id id --pool pool.csv --goal max --budget quick"
SELECT = f"select measured.csv {OPTIONS}"


def table(source):
    return pd.read_csv(source, dtype=str, keep_default_na=False)


def picks(result):
    return table(io.StringIO(result.stdout))


def warnings_in(result):
    return [line for line in result.stderr.splitlines() if line.startswith("Warning")]


def add_column(name, measured, pool):
    for path, cells in [("measured.csv", measured), ("pool.csv", pool)]:
        frame = table(path)
        frame.assign(**{name: np.resize(cells, len(frame))}).to_csv(path, index=False)


def test_the_clean_file_raises_no_warning():
    assert warnings_in(cli(SELECT)) == []


@pytest.mark.parametrize(
    ("file", "cell"),
    [
        ("sentinel_response.csv", "row 9, column 'yield': '-999'"),
        ("lost_decimal_point.csv", "row 6, column 'temperature': '5230'"),
        ("misspelt_true.csv", "row 5, column 'stirred': 'Ture'"),
    ],
)
def test_a_slip_is_named(file, cell):
    assert f"{file}, {cell}" in cli(f"select {file} {OPTIONS}", status=0 if "lost" in file else 2).stderr


DAYS = [f"2024-03-{day:02}" for day in range(1, 29)]


@pytest.mark.parametrize(
    ("measured", "pool", "cell"),
    [
        ([*DAYS, "2204-03-02", "2024-03-05"], DAYS, "measured.csv, row 30, column 'extra': '2204-03-02'"),
        (["argon", "air"] * 14 + ["argon.", "air"], ["argon", "air"], "row 30, column 'extra': 'argon.'"),
        (["<1", "<1", "2.5"], ["<1", "2.5"], "row 2, column 'extra': '<1'"),
        (["4:30", "12:15", "7:00"], ["4:30", "7:00"], "row 2, column 'extra': '4:30'"),
        ([3, 4, 5], [3, 4, 5] * 19 + [3, -999, 4], "pool.csv, row 60, column 'extra': '-999'"),
    ],
)
def test_slips_of_each_kind_in_either_file(measured, pool, cell):
    add_column("extra", measured, pool)
    assert cell in cli(SELECT, status=0 if "2204" in cell else 2).stderr


def test_a_skewed_response_is_no_slip():
    skewed = np.random.default_rng(0).lognormal(0, 1.5, 30).round(3)
    table("measured.csv").assign(**{"yield": skewed}).to_csv("measured.csv", index=False)
    assert "far from the rest" not in cli(SELECT).stderr


def test_a_row_that_happens_to_be_the_sum_is_data():
    assert len(ppcnb.read_table("not_a_total.csv")) == 5


def rewritten(path, change):
    with (
        zipfile.ZipFile(path) as old,
        zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    Path(path).write_bytes(data.getvalue())


def test_a_formula_saved_with_a_zero_in_place_of_its_result_is_refused():
    """XlsxWriter writes 0, and asks the spreadsheet to calculate on opening."""
    runs = pd.read_csv("measured.csv", keep_default_na=False)
    runs.assign(**{"yield": [f"=D{row}*0.9" for row in range(2, 32)]}).to_excel("runs.xlsx", index=False)
    rewritten(
        "runs.xlsx", lambda _, part: part.replace(b"<v />", b"<v>0</v>").replace(b"<v></v>", b"<v>0</v>")
    )
    assert openpyxl.load_workbook("runs.xlsx", data_only=True).active["F2"].value == 0
    assert "row 2, column 'yield'" in cli(f"select runs.xlsx {OPTIONS}", status=2).stderr


def test_a_small_workbook_of_eleven_million_cells_is_refused_unread(monkeypatch):
    openpyxl.Workbook().save("huge.xlsx")
    cells = b"<row>" + b"<c><v>1</v></c>" * 1000 + b"</row>"
    rewritten("huge.xlsx", lambda name, part: cells * 11_000 if name.endswith("sheet1.xml") else part)
    monkeypatch.setattr(openpyxl, "load_workbook", lambda *_, **__: pytest.fail("It was parsed."))
    assert "limit of 10,000,000 cells" in cli(f"select huge.xlsx {OPTIONS}", status=2).stderr


def written(name, contents):
    Path(name).write_bytes(contents)
    return name


def as_text(encoding="utf-8", before="", **options):
    return lambda frame, stem: written(
        f"{stem}.csv", (before + frame.to_csv(index=False, **options)).encode(encoding)
    )


def as_workbook(change=lambda frame: frame, **options):
    return lambda frame, stem: (
        change(frame).to_excel(f"{stem}.xlsx", index=False, **options) or f"{stem}.xlsx"
    )


WAYS = {
    "Excel, UTF-8": as_text("utf-8-sig", lineterminator="\r\n"),
    "Excel, German": as_text("cp1252", sep=";", decimal=",", lineterminator="\r\n"),
    "Excel, Unicode text": as_text("utf-16", sep="\t"),
    "all quoted": as_text(quoting=1),
    "under a title": as_text(before="Coupling, März\n\n"),
    "workbook": as_workbook(),
    "workbook, offset": as_workbook(startrow=3, startcol=2),
    "workbook, numbers as text": as_workbook(lambda frame: frame.astype(str)),
}


@pytest.mark.parametrize("way", WAYS)
def test_each_way_of_saving_gives_the_same_answers(way):
    def answers(measured, pool):
        common = f"{measured} --y yield --id id --budget quick"
        lines = [f"select {common} --pool {pool} --goal max", f"predict {common} --rows {pool}"]
        found = [picks(cli(line))[["id", "prediction", "lower_95"]] for line in lines]
        return [*found, pd.read_json(io.StringIO(cli(f"compare {common} --models blind --json").stdout))]

    frames = [pd.read_csv(f"{stem}.csv", keep_default_na=False) for stem in ("measured", "pool")]
    saved = [WAYS[way](frame, f"saved{k}") for k, frame in enumerate(frames)]
    for ours, clean in zip(answers(*saved), answers("measured.csv", "pool.csv")):
        assert_frame_equal(ours, clean)
