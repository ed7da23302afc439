"""`ppcnb select` as a user meets it: what it reads, prints and saves."""

import csv
import io
import re
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from command_line import cli, picks, with_column

import ppcnb

pytestmark = pytest.mark.usefixtures("tables")

SELECT = "select measured.csv --y y --pool pool.csv --id id --budget quick --model gp"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("select measured.csv --y y", "--pool"),
        (f"{SELECT} -q 26", "only 25 rows"),
        (f"{SELECT} --max-cost 5", "needs --cost"),
        (f"{SELECT} --cost a --max-cost nan", "above 0"),
        (f"{SELECT} --cost a", "row 2, column 'a'.*not above 0"),
        (f"{SELECT} --cost price", "no column 'price'"),
        (f"{SELECT} --ignore y", "is the response"),
        (f"{SELECT} --ignore a --ignore b", "no column that varies"),
        (f"{SELECT} --targets absent.csv", "absent.csv"),
        (f"{SELECT} --pending pool.csv", "pending already"),
        (f"{SELECT} --out picks.html", "ends in .csv"),
        (f"{SELECT} --device abacus", "abacus"),
        (f"{SELECT} --encoding nonsense", "not the name of an encoding"),
    ],
)
def test_bad_input_is_refused_before_fitting(line, message):
    result = cli(line, status=2)
    assert result.stdout == "" and "Fitting" not in result.stderr
    assert re.search(f"Error: .*{message}", result.stderr)


@pytest.mark.parametrize(
    "out", ["pool.csv", "./new/../pool.csv", "soft.csv", "hard.csv", "here/measured.csv", "page.csv"]
)
def test_an_input_is_never_overwritten(out):
    Path("soft.csv").symlink_to("pool.csv")
    Path("hard.csv").hardlink_to("pool.csv")
    Path("page.html").hardlink_to("measured.csv")
    Path("here").symlink_to(".")
    before = Path("pool.csv").read_bytes(), Path("measured.csv").read_bytes()
    assert "would overwrite the input" in cli(f"{SELECT} --out {out}", status=2).stderr
    assert (Path("pool.csv").read_bytes(), Path("measured.csv").read_bytes()) == before


def test_select_returns_rows_as_typed():
    result = cli(f"{SELECT} -q 4")
    header, *rows = csv.reader(io.StringIO(result.stdout))
    assert header == ["id", "a", "b", "pick", "prediction", "lower_95", "upper_95", "information_gain"]
    assert {",".join(row[:3]) for row in rows} < set(Path("pool.csv").read_text().splitlines())
    assert [row[3] for row in rows] == ["1", "2", "3", "4"]
    for _, a, b, _, _, lower, upper, gain in rows:
        assert float(lower) < -((float(a) - 1) ** 2) - (float(b) - 1) ** 2 < float(upper) and float(gain) > 0


def test_a_batch_that_lost_its_leading_zeros_is_still_pending(made):
    pd.read_csv("pool.csv")[:24].to_csv("pending.csv", index=False)
    assert list(picks(f"{SELECT} --pending pending.csv").id) == ["024"]


def test_nothing_need_be_pending(made):
    Path("pending.csv").write_text("id,a,b\n")
    result = cli(f"{SELECT} --pending pending.csv")
    assert result.stdout == cli(SELECT).stdout


def test_one_sheet_can_be_both_files(made, tables):
    pd.concat([tables, pd.read_csv("pool.csv", dtype=str)]).to_csv("all.csv", index=False)
    chosen = picks("select all.csv --y y --pool all.csv --id id -q 25")
    assert sorted(chosen.id) == [f"{i:03d}" for i in range(25)]
    assert "repeat measurements" in cli("select measured.csv --y y --pool measured.csv --id id").stderr


def test_text_stays_text_in_workbooks_and_pages(made):
    ids = ["007", "=A1", "<script>alert(1)</script>", "惑 é"]
    pd.read_csv("pool.csv")[:4].assign(id=ids).to_csv("pool.csv", index=False)
    pd.read_csv("measured.csv").rename(columns={"y": "<i>$^$"}).to_csv("measured.csv", index=False)
    line = SELECT.replace("--y y", "--y '<i>$^$' -q 4")
    assert sorted(picks(line).id) == sorted(ids)
    assert "--out picks.xlsx" in cli(f"{line} --out out/picks.csv").stderr
    assert sorted(ppcnb.read_table("out/picks.csv").id) == sorted(ids)
    assert "Warning" not in cli(f"{line} --out out/picks.xlsx").stderr
    _, *rows = openpyxl.load_workbook("out/picks.xlsx").active.rows
    assert sorted(row[0].value for row in rows) == sorted(ids)
    assert {tuple(cell.data_type for cell in row[:4]) for row in rows} == {("s", "n", "n", "n")}
    page = Path("out/picks.html").read_text(encoding="utf-8")
    assert "<script" not in page and "<i>" not in page and "<td>007</td>" in page


def test_two_batches_can_be_pending(made):
    whole = picks(f"{SELECT} -q 6")
    cli(f"{SELECT} -q 2 --out one.csv")
    cli(f"{SELECT} -q 2 --pending one.csv --out two.csv")
    assert list(picks(f"{SELECT} -q 2 --pending one.csv --pending two.csv").id) == list(whole.id[4:])


def test_pending_rows_whose_results_are_in_count_once(made, tables):
    cli(f"{SELECT} -q 2 --out one.csv")
    results = pd.read_csv("one.csv", dtype=str)[["id", "a", "b"]].assign(y=-3)
    pd.concat([tables, results]).to_csv("measured.csv", index=False)
    result = cli(f"{SELECT} --pending one.csv")
    assert result.stdout == cli(SELECT).stdout and "another table has this run" in result.stderr


def test_results_typed_into_a_batch_are_not_overwritten(made):
    cli(f"{SELECT} -q 2 --out one.csv")
    with_column("one.csv", y=["3.5", ""])
    before = Path("one.csv").read_bytes()
    assert "would be lost" in cli(f"{SELECT} --out one.csv", status=2).stderr
    assert Path("one.csv").read_bytes() == before


def test_a_setting_that_differs_between_the_files_is_pointed_out(made):
    with_column("measured.csv", pressure="1")
    with_column("pool.csv", pressure="1.0")
    assert "pressure" not in cli(SELECT).stderr
    with_column("pool.csv", pressure="5")
    assert "from a, b, pressure" in cli(SELECT).stderr
    assert "'pressure' has other values" in cli("predict measured.csv --y y --id id --rows pool.csv").stderr


def test_a_failed_run_is_not_picked_again(made):
    with_column("pool.csv", y=["failed"] * 24 + [""])
    assert list(picks(SELECT).id) == ["024"]


def test_a_measured_id_with_other_inputs_is_still_a_candidate(made):
    with_column("pool.csv", id=["m3", *(f"p{i}" for i in range(24))])
    assert "m3" in set(picks(f"{SELECT} -q 25").id)


def test_a_response_in_percent_is_explained(made):
    with_column("measured.csv", y=[f"{40 + i * 7 % 15}%" for i in range(15)])
    assert "Predicting y (62% is 0.62)" in cli(SELECT).stderr


def test_amounts_that_are_carried_along_stay_numbers_in_a_workbook(made):
    with_column("pool.csv", price="12.5")
    cli(f"{SELECT} --ignore price --out picks.xlsx")
    header, first, *_ = openpyxl.load_workbook("picks.xlsx").active.values
    assert first[header.index("price")] == 12.5 and isinstance(first[0], str)
