"""A cell is read by a closed rule, or refused. No guess drops a row, bars a setting or recodes an amount."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from command_line import cli
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import ppcnb
from ppcnb.planning.sheet import read
from ppcnb.planning.sources import ColumnOptions, Tables

pytestmark = pytest.mark.filterwarnings("ignore::ppcnb.PPCWarning")
RUNS = pd.DataFrame(
    {
        "solvent": ["water", "water", "water", "oil", "oil", "oil", "wax", "wax"],
        "dose": [100, 400, 1200, 200, 800, 1500, 300, 900],
        "y": [31.5, 44.0, 62.5, 28.0, 51.5, 58.0, 35.5, 49.0],
    }
)
POOL = pd.DataFrame({"solvent": ["water", "oil", "wax"] * 4, "dose": np.repeat([150, 600, 1100, 1400], 3)})


@pytest.fixture(autouse=True)
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "cases" / "lab", tmp_path / "lab"))


def saved(contents, name="runs.csv"):
    Path(name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return name


def plan(runs=RUNS, **options):
    return ppcnb.plan(runs, "y", **{"pool": POOL, "goal": "max", "q": 2, "budget": "quick"} | options)


def typed(form, column="dose", scale=1):
    return [frame.assign(**{column: (frame[column] / scale).map(form.format)}) for frame in (RUNS, POOL)]


@pytest.mark.parametrize(
    ("form", "scale", "rule"),
    [
        ("{:g} mg", 1, "dose >= 1000 mg"),
        ("{:g} mg", 1, "dose >= 1000"),
        ("{:g}%", 100, "dose >= 10%"),
        ("{:.1f}", 1, "dose >= 1,000"),
    ],
)
def test_a_number_in_an_option_is_read_as_its_column_is(form, scale, rule):
    runs, pool = typed(form, scale=scale)
    assert (POOL.dose[plan(runs, pool=pool, require=rule, q=6).positions] >= 1000).all()


def test_a_decimal_comma_in_an_option_follows_its_column():
    runs, pool = (frame.assign(dose=frame.dose.str.replace(".", ",")) for frame in typed("{:g}", scale=1000))
    assert set(POOL.dose[plan(runs, pool=pool, require="dose <= 1,250", q=9).positions]) == {150, 600, 1100}


@pytest.mark.parametrize(
    ("form", "rule", "message"),
    [
        ("{:g} mg", "dose >= 1 g", "is in g, but 'dose' is in mg"),
        ("{:g}%", "dose <= 20", "write 20%"),
        ("{:g}", "dose <= 1,250", "could be 1250 or 1.25"),
    ],
)
def test_another_unit_or_two_readings_are_refused(form, rule, message):
    runs, pool = typed(form)
    with pytest.raises(ValueError, match=message):
        plan(runs, pool=pool, require=rule)


def test_goals_bounds_and_spaces_take_percentages():
    runs = RUNS.assign(y=RUNS.y.map("{}%".format))
    for options in ({"goal": 40}, {"goal": "40"}, {"bounds": (0, 100)}):
        with pytest.raises(ValueError, match="in percent"):
            plan(runs, **options)
    assert list(plan(runs, goal="40%", bounds=("0", "100%")).positions) == list(
        plan(goal=40, bounds=(0, 100)).positions
    )
    space = saved("factor;low;high;step\nwater;2,5%;10%;2,5%\n", "space.csv")
    assert set(ppcnb.plan(None, "y", space=space, q=4).picks.water) == {0.025, 0.05, 0.075, 0.1}


def test_the_sheet_is_the_only_one_that_holds_the_response():
    with pd.ExcelWriter("book.xlsx") as book:
        POOL.to_excel(book, sheet_name="pool", index=False)
        RUNS[:2].to_excel(book, sheet_name="new", index=False)
    assert len(plan("book.xlsx").rows) == 2
    with pd.ExcelWriter("book.xlsx", mode="a") as book:
        RUNS.to_excel(book, sheet_name="old", index=False)
    with pytest.raises(ValueError, match="'new', 'old'"):
        plan("book.xlsx")


@pytest.mark.parametrize(
    "text",
    [
        "filler,dose,y\nchalk,1,3\nsand,2,6\ngypsum,3,9\n",
        "grade,dose,y\npoor,1,3\ngood,3,9\naverage,2,6\n",
        "solvent,base,y\nwater,KOH,failed\noil,KOH,3\noil,NaOH,4\n",
    ],
)
def test_rows_that_are_data_are_kept(text):
    assert len(ppcnb.read_table(saved(text))) == 3


@pytest.mark.parametrize(
    ("label", "how"), [("Overall", "mean"), ("Ø", "mean"), ("Max", "max"), ("合計", "sum")]
)
def test_a_summary_is_never_trained_on(label, how):
    numbers = RUNS[["dose", "y"]].agg(how).round(2)
    file = saved(f"{RUNS.to_csv(index=False)}{label},{numbers.dose},{numbers.y}\n")
    if label == "合計":
        with pytest.raises(ValueError, match="row 10: its numbers are the sum"):
            plan(file)
    else:
        assert plan(file).rows.iloc[-1].tolist() == [file, 10, "left out", "a summary"]


def test_the_header_is_the_row_that_holds_the_response():
    assert_frame_equal(plan(saved("Project,Suzuki,March\n" + RUNS.to_csv(index=False))).picks, plan().picks)


@pytest.mark.parametrize("gap", ["", "oil,5,30\n"])
def test_ditto_marks_are_refused(gap):
    with pytest.raises(ValueError, match="line 3"):
        plan(saved(f'solvent,dose,y\nwater,1,31\n",2,44\n{gap}",3,62\n'))


def test_merged_cells_hold_for_their_rows_and_hidden_ones_are_counted():
    RUNS.to_excel("runs.xlsx", index=False)
    book = openpyxl.load_workbook("runs.xlsx")
    for cells in ("A2:A4", "A5:A7", "A8:A9"):
        book.active.merge_cells(cells)
    book.active.row_dimensions[3].hidden = True
    book.save("runs.xlsx")
    made = plan("runs.xlsx")
    assert_frame_equal(made.picks, plan().picks)
    assert "hidden rows, 1 in all" in " ".join(made.notes)


def with_result(word):
    return RUNS.astype({"y": object}).assign(y=lambda rows: [*rows.y[:-1], word])


@pytest.mark.parametrize("word", ["trace", "<LOD", "n.d.", "NR", "nearly pending"])
def test_an_unlisted_word_is_refused_with_the_lists(word):
    with pytest.raises(ValueError, match="row 7, column 'y'.*aborted.*running"):
        plan(with_result(word))


@pytest.mark.parametrize(
    ("word", "state"), [("Failed", "failed"), ("running", "pending"), ("NA", "left out")]
)
def test_the_listed_words(word, state):
    made = plan(with_result(word), pool=pd.concat([POOL, RUNS[["solvent", "dose"]][-1:]]), q=None)
    assert made.rows.state.iloc[-1] == state
    assert (12 in made.sheet.candidates.positions) == (word == "NA")


@pytest.mark.parametrize("code", [-999, -888, -99.9, 9999])
def test_a_code_is_refused_until_it_is_declared(code):
    with pytest.raises(ValueError, match="row 7, column 'y'.*missing=.*numbers="):
        plan(with_result(code))
    assert_frame_equal(plan(with_result(code), missing=code).picks, plan(RUNS[:-1]).picks)
    assert set(plan(with_result(code), numbers="y").rows.state) == {"done"}


def test_one_refusal_lists_everything():
    runs = with_result("trace").assign(dose=[100, "4OO", None, *RUNS.dose[3:]])
    with pytest.raises(ValueError) as refusal:
        plan(runs, pool=POOL.assign(dose=[-999, *POOL.dose[1:]]))
    lines = str(refusal.value).splitlines()
    assert len(lines) == 4
    assert all(cell in str(lines) for cell in ("'trace'", "'4OO'", "row 2, column 'dose'", "'-999'"))


def test_smiles_that_differ_in_letter_case_are_different_levels():
    yields = {"Oc1ccccc1": 80, "OC1CCCCC1": 10, "CCO": 40}
    runs = pd.DataFrame({"alcohol": [*yields] * 4, "heat": np.linspace(20, 90, 12)})
    runs["y"] = runs.alcohol.map(yields) + np.sin(runs.heat)
    found = ppcnb.plan(runs, "y").predict(runs.drop(columns="y")).prediction
    assert np.abs(found - runs.y).max() < 5


def test_letter_case_makes_no_new_level_and_one_that_the_space_lacks_is_named():
    line = "select {}.csv --y yield --space space.csv --goal max"
    assert cli(line.format("case")).stdout == cli(line.format("case_correct")).stdout
    saved(Path("case.csv").read_text().replace("Ethanol", "acetone"), "other.csv")
    assert (
        "row 6, column 'solvent': 'acetone' is not a level of the space" in cli(line.format("other")).stderr
    )


def test_levels_that_a_space_lists_stay_apart():
    assert set(ppcnb.plan(None, "y", space={"gas": ["CO", "Co"], "x": [1, 2]}, q=2).picks.gas) == {"CO", "Co"}


@pytest.mark.parametrize(
    "form", ["{:.0f}h30", "{:.0f} h 30 min", "{:.1f} ± 0.1", "{:02.0f}.01.24", "{:02.0f}"]
)
def test_amounts_never_become_categories_unasked(form):
    runs, pool = typed(form, scale=200)
    runs = pd.concat([runs, runs.assign(y=runs.y + 1)])
    with pytest.raises(ValueError, match="column 'dose'.*category of amounts"):
        plan(runs, pool=pool)
    assert plan(runs, pool=pool, text="dose").columns.kind[1] == "text"


def test_a_categorical_of_numbers_is_a_category():
    runs, pool = (
        frame.assign(lot=pd.Categorical(np.resize([1, 5, 2], len(frame)))) for frame in (RUNS, POOL)
    )
    assert plan(runs, pool=pool).columns.set_index("column").kind["lot"] == "text"


@pytest.mark.parametrize("blur", [np.float32, lambda x: float(f"{x:g}")])
def test_the_same_setting_survives_rounding(blur):
    grid = pd.DataFrame({"x": np.arange(1, 9) / 7})
    runs = grid[:5].assign(y=[1, 4, 2, 3, "failed"])
    assert sorted(ppcnb.plan(runs, "y", pool=grid.map(blur), goal="max").positions) == [5, 6, 7]


def test_a_recipe_that_misses_its_total_is_refused():
    assert (
        "mix_110.csv, row 8" in cli("select mix_110.csv --y strength --space mix_space.csv", status=2).stderr
    )


def test_a_result_typed_into_the_pending_file_is_used():
    line = "select base.csv --y yield --space space.csv --goal max --pending batch_typed.csv"
    assert "best run so far gave 85" in cli(line).stderr


@pytest.mark.parametrize("name", ["Entry", "Versuch"])
def test_a_column_that_counts_the_rows_is_no_input(name):
    assert_frame_equal(plan(RUNS.assign(**{name: range(1, 9)})).picks, plan().picks)


@pytest.mark.parametrize("name", ["replicate", "shot"])
def test_the_readings_of_a_sample_stay_together(name):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.uniform(0, 100, (30, 2)).repeat(5, axis=0), columns=["a", "b"])
    y = rng.normal(size=30).repeat(5) + 0.1 * rng.normal(size=150)
    rows.assign(**{name: np.tile(range(1, 6), 30)}, y=y).to_csv("runs.csv", index=False)
    assert json.loads(cli("compare runs.csv --y y --models bgp --json").stdout)[0]["rmse"] > 0.5 * y.std()


def test_a_given_encoding_is_obeyed_and_a_guessed_one_is_named():
    file = saved("solvent,y\nÃ©,1\nb,2\n".encode("cp1252"))
    assert ppcnb.read_table(file).solvent[0] == "é"
    assert ppcnb.read_table(file, encoding="cp1252").solvent[0] == "Ã©"
    with pytest.warns(ppcnb.PPCWarning, match="read as cp1252.*encoding="):
        assert ppcnb.read_table(saved(b"\xef\xbb\xbfsolvent,y\n\xe9,1\nb,2\n")).solvent[0] == "é"


def test_time_zones_and_huge_integers_keep_their_values():
    table = ppcnb.read_table(saved(f"at,n\n2024-03-01 12:00 UTC+2,{10**19}\n2024-03-01 12:00 UTC-2,5\n"))
    assert list(table["at"].dt.hour) == [10, 14] and table.n[0] == 1e19
    pool = POOL.assign(at=datetime(2024, 3, 1, tzinfo=UTC), n=2**70 + 1)
    plan(pool=pool, out="picks.xlsx")
    assert ppcnb.read_table("picks.xlsx").n[0] == str(2**70 + 1)


@pytest.mark.parametrize("pool", ["", "--pool all.csv"])
def test_a_sheet_of_pending_rows_gives_a_first_design(pool):
    POOL.assign(y="PENDING").to_csv("all.csv", index=False)
    result = cli(f"select all.csv --y y --goal max {pool}")
    assert "Picked 5 of 12 candidates as a first design" in result.stderr


def test_a_verdict_is_written_out():
    verdict = ppcnb.plan(RUNS.assign(y=RUNS.y * 100), "y", pool=POOL, goal="max").verdict
    assert "e+" not in verdict and "6250: solvent water, dose 1200" in verdict


def test_the_page_shows_what_was_read_and_no_other_column():
    plan(with_result("failed"), pool=POOL.assign(supplier="Secret Ltd"), out="picks.csv")
    page = Path("picks.html").read_text(encoding="utf-8")
    assert "Secret" not in page and "<td>failed</td><td>1</td><td>row 7</td>" in page
    assert "<td>solvent</td><td>input</td><td>text</td>" in page


WORDS = [
    "gypsum",
    "average",
    "Total",
    "max",
    "None",
    "trace",
    "failed",
    "sum",
    "n",
    "mg",
    "ID",
    "y",
    "NA",
    "Ø",
]
RESULTS = st.one_of(
    st.integers(1, 60), st.floats(0, 60).map("{:.2f}".format), st.sampled_from(["", "failed"])
)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(1, 6), RESULTS), min_size=4, max_size=9),
    st.permutations(WORDS),
    st.booleans(),
)
def test_no_result_is_lost_and_names_change_no_pick(tmp_path_factory, rows, words, with_ids):
    def attempt(levels, ids):
        frame = pd.DataFrame([(ids[k], levels[a], b, y) for k, (a, b, y) in enumerate(rows)])
        frame = frame.set_axis(["id", "kind", "dose", "y"], axis=1).iloc[:, int(not with_ids) :]
        frame.to_csv(file := tmp_path_factory.getbasetemp() / "named.csv", index=False)
        return ppcnb.plan(
            file, "y", space={"kind": levels, "dose": (1, 6, 1)}, goal="max", q=2, budget="quick"
        )

    # Ties go by the setting, so the plain names keep the alphabetical order of the others.
    letters = ["abc"[sorted(words[:3], key=str.casefold).index(word)] for word in words[:3]]
    try:
        plain, renamed = attempt(letters, list("klmnopqrs")), attempt(words[:3], words[3:])
    except ValueError as refusal:
        assert "row" in str(refusal)
        return
    fates = renamed.rows.set_index("row").state
    for number, (*_, y) in enumerate(rows, 2):
        assert y in ("", "failed") or fates[number] == "done" or f"row {number}" in " ".join(renamed.notes)
    if fates.equals(plain.rows.set_index("row").state):
        assert list(renamed.positions) == list(plain.positions)
    else:
        assert "a summary" in set(renamed.rows.reason)


def test_a_control_at_zero_has_a_place_on_the_logarithmic_scale():
    runs = pd.DataFrame({"dose": [0, 0.001, 0.1, 10, 1000], "y": [1, 2, 5, 3, 1]})
    assert read(Tables(runs), "y", ColumnOptions(log="dose")).inputs[0].log_shift == 0.0001


def test_a_sheet_without_runs_needs_candidates(tmp_path):
    (tmp_path / "runs.csv").write_text("heat,y\n")
    with pytest.raises(ValueError, match="runs.csv has no runs"):
        ppcnb.plan(tmp_path / "runs.csv", "y")


@pytest.mark.parametrize(("usual", "rare"), [("PPh2Me", "PPhMe2"), ("[K+].[OH-]", "[Na+].[OH-]")])
def test_a_rare_formula_is_no_slip(usual, rare):
    runs = pd.DataFrame({"reagent": [usual] * 5 + [rare], "heat": [20, 50, 35, 80, 60, 45]})
    made = ppcnb.plan(runs.assign(y=[3, 8, 4, 9, 7, 1]), "y")
    assert set(made.sheet.inputs[0].categories) == {usual, rare}
