"""Tables with a slip in them, and outputs that could cost someone's work. The data are made up."""

import io
import shlex
import shutil
import stat
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner
from pandas.testing import assert_frame_equal

import ppcnb
from ppcnb.cli.app import app

CASES = Path(__file__).parent / "cases" / "faults"
OPTIONS = "--y yield --id id --pool pool.csv --goal max --budget quick"
SELECT = f"select measured.csv {OPTIONS}"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(CASES, tmp_path / "files"))


def cli(line, status=0):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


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
    (warning,) = warnings_in(cli(f"select {file} {OPTIONS}"))
    assert f"{file}, {cell}" in warning


DAYS = [f"2024-03-{day:02}" for day in range(1, 29)]


@pytest.mark.parametrize(
    ("measured", "pool", "cell"),
    [
        ([*DAYS, "2204-03-02", "2024-03-05"], DAYS, "measured.csv, row 30, column 'extra': '2204-03-02'"),
        (["argon", "air"] * 14 + ["argon.", "air"], ["argon", "air"], "row 30, column 'extra': 'argon.'"),
        (["argon", "air"], ["argon", "air"] * 29 + ["Argon ", "air"], "pool.csv, row 60, column 'extra'"),
        (["<1", "<1", "2.5"], ["<1", "2.5"], "row 2, column 'extra': '<1'"),
        (["4:30", "12:15", "7:00"], ["4:30", "7:00"], "row 2, column 'extra': '4:30'"),
        ([3, 4, 5], [3, 4, 5] * 19 + [3, -999, 4], "pool.csv, row 60, column 'extra': '-999'"),
    ],
)
def test_slips_of_each_kind_in_either_file(measured, pool, cell):
    add_column("extra", measured, pool)
    assert cell in " ".join(warnings_in(cli(SELECT)))


def test_a_skewed_response_is_no_slip():
    skewed = np.random.default_rng(0).lognormal(0, 1.5, 30).round(3)
    table("measured.csv").assign(**{"yield": skewed}).to_csv("measured.csv", index=False)
    assert "far from the rest" not in cli(SELECT).stderr


def test_a_column_with_each_level_once_is_an_input_if_the_pool_repeats_them():
    result = cli("select screen.csv --y yield --id id --pool screen_pool.csv --goal max")
    assert "looks like an ID" not in result.stderr
    assert not set(picks(result).ligand) & {"LB", "LF", "LK"} and "LH" in set(picks(result).ligand)


@pytest.mark.parametrize("word", ["failed", "n/a"])
def test_a_failed_run_is_named_left_out_and_never_picked_again(word):
    runs = table("status_word.csv").replace("failed", word)
    runs.to_csv("runs.csv", index=False)
    pd.concat([table("pool.csv"), runs.drop(columns="yield")[9:10]]).to_csv("pool.csv", index=False)
    result = cli(f"select runs.csv {OPTIONS} -q 60")
    assert "row 11" in " ".join(warnings_in(result)) and "to 29 rows" in result.stderr
    assert sorted(picks(result).id) == sorted(table(CASES / "pool.csv").id)


def test_a_run_marked_pending_counts_as_pending():
    table("pool.csv")[:3].to_csv("pending.csv", index=False)
    assert cli(f"select pending_word.csv {OPTIONS}").stdout == cli(f"{SELECT} --pending pending.csv").stdout


def test_our_own_columns_may_be_pasted_back():
    table("pasted_back.csv").iloc[:, :6].to_csv("bare.csv", index=False)
    assert cli(f"select pasted_back.csv {OPTIONS}").stdout == cli(f"select bare.csv {OPTIONS}").stdout


def test_a_full_grid_gives_new_settings_until_none_is_left():
    grid = pd.DataFrame(np.indices([4, 3]).reshape(2, -1).T, columns=["a", "b"])
    grid.to_csv("grid.csv", index=False)
    grid[3:].assign(y=lambda rows: rows.a + 0.3 * rows.b).to_csv("runs.csv", index=False)
    line = "select runs.csv --y y --pool grid.csv --goal max"
    assert sorted(picks(cli(line)).b) == ["0", "1", "2"] and set(picks(cli(line)).a) == {"0"}
    more = cli(f"{line} -q 5")
    assert picks(more)["repeat"].str.lower().tolist() == ["false"] * 3 + ["true"] * 2
    assert "repeat measurements" in more.stderr
    again = cli(f"{line} -q 5 --replicates")
    assert "3" in set(picks(again).a) and "repeat measurements" not in again.stderr


def test_two_responses_are_refused():
    error = cli(f"{SELECT} --y hours", status=2).stderr
    assert "--require" in error and "--ignore" in error


def test_a_dose_over_seven_decades_is_best_taken_by_its_logarithm():
    doses = pd.DataFrame({"dose": np.logspace(-4, 3, 141)})
    doses.to_csv("doses.csv", index=False)
    runs = doses[4::15].assign(y=lambda rows: np.exp(-(np.log10(rows.dose / 0.03) ** 2)).round(3))
    runs.to_csv("runs.csv", index=False)
    line = "select runs.csv --y y --pool doses.csv --goal max -q 1"
    assert "--log dose" in cli(line).stderr
    logged = cli(f"{line} --log dose")
    assert 0.015 < float(picks(logged).dose[0]) < 0.06 and "--log" not in logged.stderr


def test_columns_that_the_pool_lacks_are_named_together():
    extra = {"date": np.resize(DAYS, 30), "operator": ["A", "B"] * 15, "notes": ["", "", "foamed"] * 10}
    clean = cli(SELECT).stdout
    table("measured.csv").assign(**extra).to_csv("measured.csv", index=False)
    assert "--ignore date,operator,notes" in cli(SELECT, status=2).stderr
    assert cli(f"{SELECT} --ignore date,operator,notes").stdout == clean


def test_one_sheet_as_both_files_raises_no_warning():
    pd.concat([table("measured.csv"), table("pool.csv")]).to_csv("all.csv", index=False)
    result = cli("select all.csv --y yield --id id --pool all.csv --goal max --budget quick")
    assert warnings_in(result) == [] and list(picks(result).id) == list(picks(cli(SELECT)).id)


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


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_odd_text_comes_back_as_typed(suffix):
    ids = ["=1+1", "+a", "-b", "@c", "two\r\nlines" if suffix == ".xlsx" else "two\nlines", "_x0041_", "'=d"]
    pool = pd.read_csv("pool.csv", keep_default_na=False)[:7].assign(id=ids)
    ppcnb.plan("measured.csv", "yield", id="id", pool=pool, q=7, budget="quick", out=f"picks{suffix}")
    if suffix == ".csv":
        assert not table("picks.csv").id.str.match("[=+@-]").any()
    line = f"predict measured.csv --y yield --id id --rows picks{suffix} --budget quick"
    assert sorted(each.replace("\r", "") for each in picks(cli(line)).id) == sorted(
        each.replace("\r", "") for each in ids
    )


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
