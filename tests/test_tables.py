"""Tables as people save them give the clean file's values, or a message that names the cause."""

import csv
import io
import warnings
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import ppcnb
from ppcnb import PPCWarning, read_table
from ppcnb.tables import grids, reading
from ppcnb.tables.cells import read_moment, read_number
from ppcnb.tables.inputs import encode, point_out_surprises
from ppcnb.tables.results import read_measurements
from ppcnb.tables.writing import Amount, csv_text, table_bytes, warn_of_spreadsheets

pytestmark = pytest.mark.filterwarnings("error::ppcnb.PPCWarning")

CLEAN = """id,mass,binder,cured,cast,y
007,1250.5,None,true,2024-01-31,-3.5
=A1,980,broyé,false,2024-02-01,4
012,1100.25,NA,true,2024-02-02,0.125
"""
EXPECTED = pd.DataFrame(
    {
        "id": ["007", "=A1", "012"],
        "mass": [1250.5, 980, 1100.25],
        "binder": ["None", "broyé", "NA"],
        "cured": [True, False, True],
        "cast": pd.to_datetime(["2024-01-31", "2024-02-01", "2024-02-02"]),
        "y": [-3.5, 4, 0.125],
    }
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def saved(tmp_path):
    def save(contents, name="t.csv"):
        path = tmp_path / name
        if isinstance(contents, openpyxl.Workbook):
            contents.save(path)
        else:
            path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    return save


def open_table(path):
    return reading.Reader()(path, "table")


def write_table(path, rows):
    path.write_bytes(table_bytes(rows, path.suffix))


def design_of(path, y="y"):
    return read_measurements(open_table(path), y)[0]


def encoded(path, design):
    X = encode(table := open_table(path), design.inputs)
    point_out_surprises(table, X, design.inputs, design.measured)
    return X


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def assert_clean(frame):
    assert_frame_equal(frame.astype({"cast": EXPECTED.cast.dtype}), EXPECTED)


SAME = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1250", "1.250").replace("1100", "1.100"),
    "thousands spaces": GERMAN.replace("1250", "1\u202f250"),
    "thousands commas": CLEAN.replace("1250.5", '"1,250.5"'),
    "declared separator": "sep=;\n" + GERMAN,
    "title": "Cube tests, 2024\n\n" + CLEAN,
    "padded title": "Cube tests,,,,,\n,,,,,\n" + CLEAN,
    "export details": "# Exported: 2024-01-01\nTemperature,25\n" + CLEAN,
    "group names": "Mix,Mix,Mix,Care,Care,Result\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,\n  \n"),
    "DOS end of file": CLEAN + "\x1a",
    "header of two rows": "id,Mix,,,,y\n,mass,binder,cured,cast,\n" + CLEAN.partition("\n")[2],
    "offset": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "spaces": CLEAN.replace(",", " , "),
    "other truth values": CLEAN.replace("true", "YES").replace("false", "No"),
    "typographic minus": CLEAN.replace("-3.5", "−3.5"),
    "day first": CLEAN.replace("2024-01-31", "31/01/2024").replace("2024-02-01", "01/02/2024"),
    "month first": CLEAN.replace("2024-01-31", "1/31/2024").replace("2024-02-01", "2/1/2024"),
}


@pytest.mark.parametrize("form", SAME)
def test_forms_of_one_table(saved, form):
    assert_clean(read_table(saved(SAME[form])))


@pytest.mark.parametrize(
    ("contents", "row"),
    [
        (CLEAN + "Total,3330.75,,,,0.625\n", 5),
        (CLEAN + "\nMeasured by Ada\n", 6),
        (CLEAN + "* done twice\n", 5),
        (CLEAN + "Mean (n = 3),1110.25,,,,0.2\n", 5),
        (CLEAN.replace("y\n", "y\n,kg,,,,MPa\n", 1), 2),
        (CLEAN.replace("\n012", "\nid,mass,binder,cured,cast,y\n012"), 4),
    ],
)
def test_rows_that_are_not_data_are_reported(saved, contents, row):
    with pytest.warns(PPCWarning, match=f"left out row {row} "):
        assert_clean(read_table(saved(contents)))


def test_a_category_called_average_is_data(saved):
    assert len(read_table(saved("grade,y\naverage,1\ngood,2\naverage,3\n"))) == 3


RUNS = [f"r{i},{100 + i},{i % 3}.5" for i in range(12)]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([*RUNS, "Total of all runs,1266,18"], "row 14 "),
        ([*RUNS, "Mean of all runs,105.5,1.5"], "row 14 "),
        (["Total,1266,18", *RUNS], "row 2 "),
        (
            [*RUNS[:6], "Subtotal,615,9", *RUNS[6:], "Subtotal,651,9", "Sum,1266,18"],
            "rows 8, 15, 16 ",
        ),
        (
            [*RUNS, "Mean,105.5,1.5", "Std. dev.,3.6,0.9", "Min,100,0.5", "Max,111,2.5"],
            "rows 14, 15, 16, 17 ",
        ),
    ],
)
def test_totals_and_statistics_are_left_out(saved, lines, message):
    with pytest.warns(PPCWarning, match=f"left out {message}"):
        assert list(read_table(saved("\n".join(["label,x,y", *lines]))).x) == list(range(100, 112))


@pytest.mark.parametrize(
    "lines",
    [
        [f"d{i},{2.0**-i},{5 * 2.0**-i}" for i in range(12)],
        ["a,-1,-1", "b,1,-1", "c,-1,1", "d,1,1", "centre,0,0"],
        ["min,1,2", "mean,2,4", "max,3,7"],
        ["partial,1,2", "partial,1,2", "partial,1,2", "total,2,5"] * 2,
        [*RUNS, "Max,120,3"],
        [*RUNS, "total protein,120,3"],
        ["a,1,10", "b,2,20", "c,3,30", "d,4,40", "e,10,100"],
    ],
    ids=["dilutions", "design", "scenarios", "category", "name", "sample", "unlabelled sum"],
)
def test_rows_that_only_resemble_totals_are_data(saved, lines):
    assert len(read_table(saved("\n".join(["label,x,y", *lines])))) == len(lines)


@pytest.mark.parametrize("contents", [",b\nx,p\ny,q\nz,r\n", "a,b,y\nx,p,NA\n\ny,q,NA\nz,r,3\n"])
def test_a_row_of_words_is_not_taken_for_the_header(saved, contents):
    assert list(read_table(saved(contents)).b) == ["p", "q", "r"]


def test_a_gap_does_not_turn_numbers_into_ids(saved):
    assert_array_equal(read_table(saved("NO,y\n1.5,1\nNA,2\n2.5,3\n")).NO, [1.5, np.nan, 2.5])


def test_workbook(saved):
    rows = [list(EXPECTED), *EXPECTED.to_numpy().tolist()]
    rows[1][0] = 7
    book = workbook(notes=[["Read me"]], mixes=[["Title"], [], *rows])
    book["mixes"]["A4"].number_format = "000"
    assert_clean(read_table(saved(book, "t.XLSX")))


def test_sheets(saved):
    path = saved(workbook(a=[["x"], [1], [2], [3]], b=[["x"], [4], [5], [6]]), "t.xlsx")
    with pytest.raises(ValueError, match="'a', 'b' could each be the table"):
        read_table(path)
    assert list(read_table(f"{path}#B").x) == [4, 5, 6]
    with pytest.raises(ValueError, match="Its sheets are a, b"):
        read_table(f"{path}#c")


def test_formulas_give_their_saved_results(saved):
    path = saved(workbook(a=[["x", "y"], [1, 5], [2, 6], ["=A2+A3", 7]]), "t.xlsx")
    with pytest.raises(ValueError, match="row 4, column 'x'.*no saved result"):
        read_table(path)
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(calculated := io.BytesIO(), "w") as new:
        for name in old.namelist():
            part = old.read(name).replace(b"<v />", b"<v/>").replace(b"<v></v>", b"<v/>")
            new.writestr(name, part.replace(b"<v/>", b"<v>3</v>"))
    assert list(read_table(saved(calculated.getvalue(), "t.xlsx")).x) == [1, 2, 3]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (CLEAN.replace("980", "about 980"), r"t.csv, row 3, column 'mass': 'about 980' is not a number"),
        ("Title\n\n" + CLEAN.replace("1250.5", "#DIV/0!"), r"row 4, column 'mass'"),
        (CLEAN.replace("980", "inf"), "'inf' is not a number"),
        (CLEAN.replace("980", "1e999"), "'1e999' is not a number"),
        (CLEAN.replace("980", "980,5"), "row 3: there are 7 fields"),
        (CLEAN.replace("980", '"980,5"'), "row 3.*not written like the other numbers"),
        (CLEAN.replace("980", "0.98 kg"), "row 3.*plain numbers"),
        (CLEAN.replace("None", '"None'), "quotation mark"),
        (CLEAN.replace("binder", "mass"), "2 columns named 'mass'"),
        ("a;b\n1.250;1\n2.500;2\n", "could be 1.25 or 1250.*decimal="),
        ('a,b\n"1,250",1\n"2,500",2\n', "could be 1250 or 1.25"),
        ("a,b\n01/02/2024,1\n03/02/2024,2\n", "dates="),
        ("", "is empty"),
        ("a,b\n", "no rows of data"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), "old .xls"),
        (b"PK\x03\x04 cut short", "damaged"),
        (bytes(range(256)) * 9, "not text"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "bytes",
)
def test_refusals(saved, contents, message):
    with pytest.raises(ValueError, match=message):
        read_table(saved(contents))


def test_options_settle_doubt(saved):
    path = saved("a;b;проба\n1.250;01/02/2024;316\n2.500;03/02/2024;316L\n".encode("cp1251"))
    frame = read_table(path, decimal=",", dates="day-first", encoding="cp1251", text=["проба"])
    assert frame.iloc[0].tolist() == [1250, datetime(2024, 2, 1), "316"]


@pytest.mark.parametrize(
    "limit", ["MAX_BYTES", "MAX_CELLS", "MAX_WORKBOOK_CELLS", "MAX_COLUMNS", "MAX_UNPACKED_BYTES"]
)
def test_size_limits(saved, monkeypatch, limit):
    for module in (grids, reading):
        monkeypatch.setattr(module, limit, 2, raising=False)
    paths = [saved(workbook(a=[["a", "b", "c"], [1, 2, 3]]), "t.xlsx"), saved(CLEAN)]
    for path in {"MAX_CELLS": paths[1:], "MAX_BYTES": paths, "MAX_COLUMNS": paths}.get(limit, paths[:1]):
        with pytest.raises(ValueError, match="more than the limit of 2 "):
            read_table(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize(
    "text", ["µ;b\r1,5;2,5\r3,5;4,5\r", "µ\tb\r\n1\t2\r\n3\t4\r\n", "sep=:\nµ:b\n1:2\n3:"]
)
def test_cells_are_counted_before_any_is_decoded(saved, monkeypatch, encoding, text):
    path = saved(text.encode(encoding))
    monkeypatch.setattr(grids, "MAX_CELLS", 7)
    assert read_table(path).shape == (2, 2)
    monkeypatch.setattr(grids, "MAX_CELLS", 5)
    monkeypatch.delattr(reading, "decode")
    with pytest.raises(ValueError, match="limit of 5 cells"):
        read_table(path)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_any_float_reads_back(value):
    assert read_number(repr(value)).point == value
    assert read_number(repr(value).replace(".", ",")).comma == value
    if abs(value) < 1e15:
        assert read_number(f"{value:,.2f}").point == float(f"{value:.2f}")


@given(st.datetimes(datetime(1900, 1, 1)).map(lambda moment: moment.replace(microsecond=0)))
def test_any_date_reads_back(moment):
    assert read_moment(moment.isoformat()) == (moment, moment)
    assert read_moment(f"{moment:%d/%m/%Y %H:%M:%S}").day_first == moment
    assert read_moment(f"{moment:%m/%d/%Y %I:%M:%S %p}").month_first == moment


@given(st.text('0123456789,;.\t\n\r" -#aé%', max_size=60))
def test_any_text_is_read_or_refused_by_name(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(text.encode())
    try:
        with warnings.catch_warnings(action="ignore", category=PPCWarning):
            assert len(read_table(path)) > 0
    except ValueError as error:
        assert "any.csv" in str(error)


@given(st.binary(max_size=80), st.integers(0, 300), st.sampled_from(["csv", "xlsx"]))
def test_any_bytes_give_a_table_or_a_value_error(tmp_path_factory, damage, place, kind):
    path = tmp_path_factory.getbasetemp() / f"any.{kind}"
    write_table(path, [["a", "b"], *([k, f"run {k}"] for k in range(30))])
    whole = path.read_bytes()
    place *= len(whole) // 300
    for data in (damage, whole[:place] + damage, whole[:place] + damage + whole[place + len(damage) :]):
        path.write_bytes(data)
        try:
            with warnings.catch_warnings(action="ignore", category=PPCWarning):
                assert len(read_table(path)) > 0
        except ValueError as error:
            assert path.name in str(error)


LABELS = st.text("=+-@'\",;_x0AD1é惑 \n\t", min_size=1, max_size=9).filter(lambda text: text == text.strip())


@given(
    st.lists(st.tuples(LABELS, st.floats(-1e12, 1e12)), min_size=1, max_size=6),
    st.sampled_from(["csv", "tsv", "xlsx"]),
)
def test_any_table_that_we_write_reads_back(tmp_path_factory, rows, kind):
    path = tmp_path_factory.getbasetemp() / f"back.{kind}"
    with warnings.catch_warnings(action="ignore", category=PPCWarning):
        write_table(path, [["label", "amount"], *([label, Amount(repr(x), x)] for label, x in rows)])
        table = open_table(path)
    assert list(table.column("label").cells) == [label for label, _ in rows]
    assert list(table.values(table.column("amount"))) == pytest.approx([x for _, x in rows], rel=1e-15)


MEASURED = """water,binder,cured,y
180,slag,yes,31
165,None,no,38
150,slag,no,44
175,None,no,30
171,ash,no,35
"""


def test_files_are_encoded_alike(saved):
    design = design_of(saved(MEASURED), "Y")
    pool = saved("CURED;note;Binder;water\n0;x;ASH ;171,0\n1;z;slag;180\n", "pool.csv")
    assert_array_equal(encoded(pool, design), design.measured[[4, 0]])


def test_units_names_and_order_leave_the_inputs_identical(saved):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 4)), columns=list("abcy"))
    other = frame.assign(z=frame.a * 1.8 + 32, b=frame.b * 1e-7)[["y", "c", "z", "b"]]
    first, second = (design_of(saved(f.to_csv(index=False))) for f in (frame, other))
    assert_array_equal(first.matrix(first.measured), second.matrix(second.measured))


def test_rows_without_a_response_are_reported(saved):
    with pytest.warns(PPCWarning, match="2 of 7 rows.*rows 7, 8"):
        measured = design_of(saved(MEASURED + "1,ash,no,\n,,no,n/a\n"))
    assert list(measured.y) == [31, 38, 44, 30, 35]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("170,lime,no", "'lime' is a new level"),
        ("170000,ash,no", "far outside.*Check its units"),
        ("0.17,ash,no", "far smaller.*Check its units"),
    ],
)
def test_surprises_in_a_pool_are_pointed_out(saved, row, message):
    measured = design_of(saved(MEASURED))
    with pytest.warns(PPCWarning, match=message):
        encoded(saved(f"water,binder,cured\n{row}\n"), measured)


@pytest.mark.parametrize("row", [",ash,no", "170,,no", "170,ash,perhaps", "2024-01-31,ash,no"])
def test_bad_cells_in_a_pool_are_named(saved, row):
    measured = design_of(saved(MEASURED))
    with pytest.raises(ValueError, match="pool.csv, row 3, column"):
        encoded(saved(f"water,binder,cured\n160,ash,no\n{row}\n", "pool.csv"), measured)


def test_units_must_agree_between_files(saved):
    measured = design_of(saved("mass,y\n1 kg,1\n5 kg,3\n2 kg,2\n"))
    with pytest.raises(ValueError, match="which are in kg"):
        encoded(saved("mass\n3 lb\n"), measured)


@given(st.lists(st.text(min_size=1).filter(lambda text: "\0" not in text), min_size=2, max_size=4))
def test_csv_holds_what_was_typed(cells):
    assert list(csv.reader(io.StringIO(csv_text([cells]), newline=""))) == [cells]


def test_workbook_text_stays_text(tmp_path):
    texts = ["007", "=A1", "+1", "@x", "#N/A", "1e5"]
    write_table(tmp_path / "t.xlsx", [[*texts, Amount("1,5", 1.5), "bell\x07"]])
    *cells, number, _ = openpyxl.load_workbook(tmp_path / "t.xlsx").active[1]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in texts]
    assert number.value == 1.5


@pytest.mark.parametrize("cell", ["007", " =A1", "1-2", "3/4", "12E3", "SEPT2", "1" * 16])
def test_csv_warns_of_what_a_spreadsheet_would_alter(cell):
    warn_of_spreadsheets([["7", "-1.5e3", "-", "A1", "1-2-b", "decane"]], "t.csv")
    with pytest.warns(PPCWarning, match="out='picks.xlsx'"):
        warn_of_spreadsheets([[cell]], "t.csv")


@pytest.mark.parametrize(
    ("cell", "value"),
    [("1.5x10^-3", 0.0015), ("2 × 10^3", 2000), ("1.5x10-3", 0.0015), ("0:45:00", 0.75), ("59 deg C", 59)],
)
def test_laboratory_numbers(cell, value):
    assert read_number(cell).point == pytest.approx(value)


def test_digits_are_never_swallowed_as_a_unit():
    assert read_number("1h30") is None and read_number("2x100") is None
    assert read_number("5 m2").unit == " m2"


def test_mixed_units_are_refused_without_spaces_too(saved):
    with pytest.raises(ValueError, match="row 4.*'1g' is unlike the other cells"):
        read_table(saved("dose,y\n5mg,1\n10mg,2\n1g,3\n"))


def test_brackets_are_negative_only_around_money(saved):
    assert read_table(saved("x,y\n1,$2.50\n2,($3.50)\n")).y.tolist() == [2.5, -3.5]
    with pytest.raises(ValueError, match="row 2, column 'y'.*in brackets"):
        read_table(saved(CLEAN.replace("-3.5", "(3.5)")))


@pytest.mark.parametrize("text", ["a b\n1 107\n2 114\n", " a  b\n 1  107 \n 2  114 \n"])
def test_numbers_parted_by_spaces(saved, text):
    assert read_table(saved(text)).to_dict("list") == {"a": [1, 2], "b": [107, 114]}


SUMMARIES = {"Mean": "42.17,51.75", "Min": "0,50"}
TWELVE_RUNS = "run,a,y\n" + "".join(f"r{i},{i * i},{50 + i % 5}\n" for i in range(12))


@pytest.mark.parametrize("labels", [("Mean", "SD", "CV%"), ("Mean", "Std. error"), ("Min", "Max")])
def test_a_block_of_statistics_is_left_out(saved, labels):
    with pytest.warns(PPCWarning, match="left out rows 14, 15"):
        assert (
            len(
                read_table(
                    saved(
                        TWELVE_RUNS + "".join(f"{label},{SUMMARIES.get(label, '3,4')}\n" for label in labels)
                    )
                )
            )
            == 12
        )


def test_each_category_counts_toward_the_limit_on_inputs(monkeypatch):
    monkeypatch.setattr("ppcnb.tables.inputs.MAX_INPUT_NUMBERS", 50)
    rows = pd.DataFrame({"kind": list("abcde") * 4, "y": np.arange(20.0)})
    with pytest.raises(ValueError, match="20 × 5 inputs"):
        ppcnb.plan(rows, "y")
    with pytest.raises(ValueError, match="pool needs 20 × 5 inputs"):
        ppcnb.plan(rows[:10], "y", pool=rows[["kind"]])
