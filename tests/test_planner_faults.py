"""Inputs on which the planner once gave wrong advice, and the properties that rule their kinds out."""

import io
import re
import runpy
import subprocess
import sys
from itertools import product
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from command_line import cli
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.spatial.distance import pdist

import ppcnb

pytestmark = pytest.mark.filterwarnings("ignore::ppcnb.PPCWarning")

LIGANDS = ["XPhos", "SPhos", "dppf", "PPh3", "BINAP", "PCy3"]
GRID = pd.DataFrame(product(LIGANDS, ["KOH", "CsF"], [20, 50, 80]), columns=["ligand", "base", "heat"])
TIMED = pd.DataFrame({"heat": [40, 90, 60, 70, 50, 80], "time": [2, 8, 14, 20, 11, 5.0]})
TIMED["y"] = [21, 48, 62, 85, 50, 37]
RANGES = {"heat": (40, 120, 5), "time": (2, 24, 2)}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@settings(max_examples=16)
@given(
    seed=st.integers(0, 1000),
    n_runs=st.sampled_from([0, 2, 5, 9]),
    options=st.sampled_from(
        [{}, {"goal": "max"}, {"goal": "max", "strategy": "thompson"}, {"goal": "min", "replicates": True}]
    ),
)
def test_shuffling_the_pool_or_the_runs_changes_no_pick(seed, n_runs, options):
    rng = np.random.default_rng(seed)
    pool = pd.concat([GRID, GRID[::3]], ignore_index=True).assign(
        id=lambda rows: [f"s{k}" for k in rows.index]
    )
    runs = pool[pool.ligand.isin(LIGANDS[:3])].sample(n_runs, random_state=rng)
    runs["y"] = rng.choice([10, 20, 30, 45, "failed", "pending"], n_runs)  # results tie too

    def picks(runs, pool):
        return ppcnb.plan(runs, "y", pool=pool, q=6, seed=seed, **options).picks

    shuffled = (table.sample(frac=1, random_state=rng) for table in (runs, pool))
    assert_frame_equal(picks(runs, pool), picks(*shuffled))


def test_ties_go_by_the_seed_and_not_by_the_listing():
    runs = GRID[GRID.ligand == "XPhos"].assign(y=[10, 14, 20, 11, 16, 21])

    def first(ligands, seed):
        space = {"ligand": ligands, "base": ["KOH", "CsF"], "heat": [20, 50, 80]}
        return ppcnb.plan(runs, "y", space=space, goal="max", q=1, seed=seed).picks.ligand[0]

    found = [first(LIGANDS, seed) for seed in range(6)]
    assert len(set(found)) > 2 and found[:2] == [first(LIGANDS[::-1], seed) for seed in range(2)]


@pytest.mark.parametrize("setting", [{"time": 24.25}, {"time": 1.8}, {"heat": 122}])
def test_a_run_just_outside_the_space_counts_but_is_not_recommended(setting):
    runs = pd.concat([TIMED, pd.DataFrame([{"heat": 70, "time": 24, "y": 96.5} | setting])])
    best, recommended = ppcnb.plan(runs, "y", space=RANGES, goal="max").verdict.split("best predicted")
    ((name, value),) = setting.items()
    assert "The best run so far gave 96.5" in best and f"{name} {value}" not in recommended


@pytest.mark.parametrize(
    ("time", "require", "reason"), [(30, (), "outside the space"), (23, "time <= 22", "breaks time <= 22")]
)
def test_a_run_that_cannot_be_the_best_is_named(time, require, reason):
    runs = pd.concat([TIMED, pd.DataFrame([{"heat": 70, "time": time, "y": 96.5}])], ignore_index=True)
    made = ppcnb.plan(runs, "y", space=RANGES, goal="max", require=require)
    assert "gave 96.5, but does not count" in made.verdict and reason in made.verdict
    assert made.rows.reason.str.contains(reason).tolist() == [False] * 6 + [True]
    assert any("row 6" in note and reason in note for note in made.notes)


@pytest.mark.parametrize(("offer", "hottest"), [("space", 150), ("pool", 150), ("space", 900)])
def test_select_and_predict_have_one_fit(offer, hottest):
    runs = GRID[GRID.ligand.isin(LIGANDS[:4])].sample(12, random_state=0)
    runs = runs.assign(y=runs.heat / 2 + 3 * runs.ligand.str.len() + np.arange(12) % 3)
    levels = {"ligand": LIGANDS, "base": ["KOH", "CsF"], "heat": [10, 15, 20, 50, 80, hottest]}
    offered = {"space": levels, "pool": pd.DataFrame(product(*levels.values()), columns=list(levels))}
    picks = ppcnb.plan(runs, "y", goal="max", **{offer: offered[offer]}).picks
    runs.to_csv("runs.csv", index=False)
    picks[list(levels)].to_csv("rows.csv", index=False)
    predicted = pd.read_csv(io.StringIO(cli("predict runs.csv --y y --rows rows.csv").stdout))
    columns = ["prediction", "lower_95", "upper_95"]
    assert_allclose(predicted[columns], picks[columns], rtol=1e-3)


@pytest.mark.parametrize("offer", ["space", "pool"])
def test_picks_at_a_bound_are_distinct_unless_replicates_are_wanted(offer):
    x = np.linspace(0, 90, 12)
    runs = pd.DataFrame({"x": x, "y": x + np.random.default_rng(0).normal(0, 8, 12)})
    offered = {offer: {"x": (0, 100)} if offer == "space" else pd.DataFrame({"x": np.arange(2001) / 20})}
    picks = ppcnb.plan(runs, "y", goal="max", **offered).picks
    assert picks.x.max() > 99 and pdist(picks[["x"]]).min() > 2.5
    again = ppcnb.plan(runs, "y", goal="max", pending=picks[:1], q=2, **offered).picks
    assert (again.x - picks.x[0]).abs().min() > 2.5
    assert pdist(ppcnb.plan(runs, "y", goal="max", replicates=True, **offered).picks[["x"]]).min() < 1


def test_a_batch_too_large_to_keep_apart_is_still_filled():
    picks = ppcnb.plan(TIMED[["time", "y"]], "y", space={"time": (2, 24, 0.2)}, goal="max", q=60).picks
    assert picks.time.nunique() == 60


def test_a_range_over_many_decades_is_searched_in_all_of_them():
    first = ppcnb.plan(None, "y", space={"dose": (0.001, 1000)}, q=6)
    assert np.diff([-3, *np.log10(first.picks.dose.sort_values()), 3]).max() < 2.2  # a pick in each sixth
    assert any("powers of ten" in note for note in first.notes)
    runs = pd.DataFrame({"dose": np.logspace(-3, 3, 10)}).eval("y = 100 / (1 + 0.01 / dose)")
    assert 0.007 < ppcnb.plan(runs, "y", space={"dose": (0.001, 1000)}, goal=50, q=1).picks.dose[0] < 0.014
    assert ppcnb.plan(None, "y", space={"dose": (0.001, 1000, 0.001)}, q=6).picks.dose.median() > 300


def test_the_page_names_a_scale_that_the_data_chose():
    x = np.linspace(0, 8, 20)
    runs = pd.DataFrame({"x": x, "y": np.exp(x + np.random.default_rng(0).normal(0, 0.1, 20))})
    ppcnb.plan(runs, "y", q=0, out="closing.html")
    page = Path("closing.html").read_text(encoding="utf-8")
    assert ">logarithmic</td>" in page and ">linear</td>" not in page


def test_six_runs_are_too_few_to_give_up_on():
    runs = pd.DataFrame({"T": [40, 5, 60, 40, 5, 10], "EtOH": [45, 10, 80, 80, 30, 10]})
    runs["y"] = [23.45, 2.14, 68.24, 34.26, 4.98, 2.49]
    targets = pd.DataFrame({"T": [58, 42, 42, 7, 7], "EtOH": [78, 78, 45, 30, 10]})
    made = ppcnb.plan(runs, "y", space={"T": (5, 60, 5), "EtOH": (0, 100, 5)}, targets=targets, tolerance=2)
    assert "too early to say" in made.verdict


def test_a_pick_is_given_a_lower_chance_at_an_edge_and_the_same_far_from_it():
    runs = pd.DataFrame({"x": [0, 10, 20, 30, 40, 50, 70, 80, 90, 100], "y": [*range(6), *["failed"] * 4]})
    success, X = ppcnb.plan(runs, "y", q=0).fitted.success, np.array([[20.0], [60]])
    (safe, edge), drawn = (
        success(X) - success.of_picks(X),
        success.sample(X, 20_000, np.random.default_rng(0)),
    )
    assert safe < 0.02 and edge > 0.15
    assert_allclose(drawn.mean(axis=0), success.of_picks(X), atol=0.02)


def counted(name):
    ph = np.random.default_rng(0).uniform(5, 8, 12).round(1)
    return pd.DataFrame({name: range(1, 13), "ph": ph, "y": 5 * np.arange(1, 13) + ph})


def test_a_factor_that_goes_one_two_three_is_kept():
    found = ppcnb.plan(counted("day"), "y").predict(pd.DataFrame({"day": [2, 12], "ph": 6.5}))
    assert_allclose(found.prediction, [16.5, 66.5], atol=1)


@pytest.mark.parametrize("name", ["Run", "RunOrder", "No.", "number"])
def test_a_counter_is_known_by_its_name(name):
    assert ppcnb.plan(counted(name), "y").columns.query("role == 'input'").column.tolist() == ["ph"]


def test_a_count_that_goes_on_in_the_pool_must_be_declared():
    runs, pool = counted("Versuch"), pd.DataFrame({"Versuch": range(13, 20), "ph": np.linspace(5, 8, 7)})
    with pytest.raises(ValueError, match="may only number the rows.*ignore.*numbers"):
        ppcnb.plan(runs, "y", pool=pool)
    assert len(ppcnb.plan(runs, "y", pool=pool, ignore="Versuch").picks) == 5


@pytest.mark.parametrize("command", ["predict runs.csv --rows runs.csv", "compare runs.csv"])
def test_too_many_levels_are_refused_by_every_command(command):
    runs = pd.DataFrame(product([f"L{k}" for k in range(101)], [20, 40, 60]), columns=["ligand", "heat"])
    runs.assign(y=np.arange(303) % 17).to_csv("runs.csv", index=False)
    assert "101 categories" in cli(f"{command} --y y", status=2).stderr


def test_a_column_taken_for_labels_is_not_dropped_from_rows_that_repeat_it():
    runs = pd.DataFrame({"ligand": LIGANDS, "heat": [20, 50, 80] * 2, "y": [5, 60, 22, 81, 40, 13]})
    with pytest.raises(ValueError, match="'ligand' differs in every run.*text"):
        ppcnb.plan(runs, "y").predict(GRID)
    assert ppcnb.plan(runs, "y", text="ligand").predict(GRID).prediction.nunique() > 3


@pytest.mark.parametrize(
    "note", [["", "foam", "", "foam", "new lot", ""], ["Ann", "Bo"] * 3, [41, 44, 39, 52, 47, 45]]
)
@pytest.mark.parametrize("offered", [{"space": RANGES}, {"pool": TIMED[["heat", "time"]] + 1}])
def test_a_column_that_the_candidates_lack_is_a_note(note, offered):
    made = ppcnb.plan(TIMED.assign(other=note), "y", **offered)
    assert_frame_equal(made.picks, ppcnb.plan(TIMED, "y", **offered).picks)
    assert any("'other' is not in the" in each for each in made.notes)


@pytest.mark.parametrize(("name", "zero"), [("heat", 0), ("heat", 273), ("base", 0)])
def test_a_factor_under_two_names_is_no_note(name, zero):
    runs = GRID[::5].assign(y=range(8), heat=GRID.heat + zero)
    with pytest.raises(ValueError, match=f"no column '{name}'"):
        ppcnb.plan(runs, "y", pool=GRID.rename(columns={name: "something else"}))


@pytest.mark.parametrize(
    ("cell", "state"),
    [("failed - boiled dry", "failed"), ("Aborted at 80 °C", "failed"), ("pending (Mon)", "pending")],
)
def test_a_status_may_have_a_remark(cell, state):
    TIMED.assign(y=[cell, *TIMED.y[1:]]).to_csv("runs.csv", index=False)
    assert ppcnb.plan("runs.csv", "y", space=RANGES, q=0).rows.state.tolist() == [state] + ["done"] * 5


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("(79.6)", "in brackets.*minus sign"),
        ("started, then failed", "not a number"),
        ("failsafe", "not a number"),
    ],
)
def test_a_result_with_two_meanings_is_refused(cell, message):
    with pytest.raises(ValueError, match=message):
        ppcnb.plan(TIMED.assign(y=[cell, *TIMED.y[1:]]), "y")


@pytest.mark.parametrize(
    ("encoding", "level"),
    [("cp1251", "этанол"), ("cp1251", "да"), ("cp1253", "νερό"), ("gbk", "乙醇"), ("cp932", "エタノール")],
)
def test_another_alphabet_is_not_read_as_western(encoding, level):
    Path("runs.csv").write_bytes(f"solvent,y\n{level},3\noil,4\n".encode(encoding))
    with pytest.raises(ValueError, match="CSV UTF-8.*encoding"):
        ppcnb.read_table("runs.csv")
    assert ppcnb.read_table("runs.csv", encoding=encoding).solvent[0] == level


@pytest.mark.parametrize("level", ["Größe", "ação", "créée", "Å³ per µg", "±5 °C", "à", "hääyö"])
def test_western_text_is_not_taken_for_another_alphabet(level):
    Path("runs.csv").write_bytes(f"solvent,y\n{level},3\noil,4\nair,5\n".encode("cp1252"))
    assert ppcnb.read_table("runs.csv").solvent[0] == level


def test_a_space_that_shows_its_decimal_mark_may_group_thousands():
    space = 'factor,low,high,step\nspeed,"1,000","3,500",500\n'
    Path("space.csv").write_text(space)
    with pytest.raises(ValueError, match="could be 1000 or 1"):
        ppcnb.plan(None, "y", space="space.csv")
    Path("space.csv").write_text(f"{space}dose,0.25,2,\n")
    assert ppcnb.plan(None, "y", space="space.csv").picks.speed.between(1000, 3500).all()


def test_an_empty_file_among_the_runs_is_named():
    Path("lost.csv").touch()
    made = ppcnb.plan([TIMED.assign(y=["pending", *TIMED.y[1:]]), "lost.csv"], "y", space=RANGES, q=0)
    assert "lost.csv has no rows." in made.notes and any("row 0: pending" in note for note in made.notes)


def test_full_width_brackets_name_the_same_column():
    runs = TIMED.rename(columns={"time": "time （h）", "y": "y （%）"})
    made = ppcnb.plan(runs, "y (%)", space={"heat": RANGES["heat"], "time (h)": RANGES["time"]})
    assert_allclose(made.picks.prediction, ppcnb.plan(TIMED, "y", space=RANGES).picks.prediction)


def test_a_workbook_with_a_slip_gets_its_error_and_no_other_message(recwarn):
    runs = TIMED.assign(heat=["about 40", *TIMED.heat[1:]], note=["foam", *[None] * 5])
    runs.to_excel("runs.xlsx", index=False)
    with pytest.raises(ValueError, match="'about 40' is not a number"):
        ppcnb.plan("runs.xlsx", "y", space=RANGES)
    assert not recwarn.list


def test_a_limit_on_a_factors_short_name_is_not_taken_for_one_on_a_response():
    with pytest.raises(ValueError, match="temperature"):
        ppcnb.plan(None, "y", space={"temperature": (20, 120)}, require="temp <= 80")


def part(low, high, step, total):
    return {"low": low, "high": high, "step": step, "total": total}


def test_spaces_on_which_the_solvers_presolve_fails():
    first = {"a": part(0, 0.5, 0.05, 130.5), "b": part(0, 0.5, 0.05, 130.5), "c": part(0, 600, 2, 130.5)}
    first |= {"d": part(0.1, 20.1, None, 130.5), "e": (5, 7), "f": (5, 13, 2)}
    second = {
        "a": part(5, 20, None, 20.1),
        "b": part(0.1, 0.6, None, 20.1),
        "c": (0, 8),
        "d": (0.1, 2.1, 0.5),
    }
    second |= {"e": (0.1, 20.1, 2), "f": (0, 0.5, 0.05), "s": ["x", "y", "z"]}
    for space, rule in [(first, "2 * b + c >= 114.1"), (second, "-1 * a - d <= -21.5")]:
        assert ppcnb.plan(None, "out", space=space, require=rule, q=3).picks.eval(rule).all()


NOISY_SOLVER = """
import os, scipy.optimize
from ppcnb.cli.app import main
solve = scipy.optimize.milp
scipy.optimize.milp = lambda *arguments, **options: os.write(1, b"debug\\n") and solve(*arguments, **options)
main()
"""


def test_what_a_library_prints_stays_out_of_the_csv():
    Path("space.csv").write_text("factor,low,high,step\na,0,100,5\nb,0,50,5\n")
    Path("runs.csv").write_text("a,b,y\n")
    line = ["select", "runs.csv", "--y", "y", "--space", "space.csv", "--require", "a + b <= 70"]
    done = subprocess.run(
        [sys.executable, "-c", NOISY_SOLVER, *line], capture_output=True, text=True, check=True
    )
    assert "debug" in done.stderr and pd.read_csv(io.StringIO(done.stdout)).pick.tolist() == [1, 2, 3, 4, 5]


def test_the_campaign_guides_tips_work_as_written(monkeypatch):
    guide = nbformat.read(Path(__file__).parents[1] / "nbs/6_guides/603_campaign.ipynb", 4)
    for line, _, rest in (cell.source.partition("\n") for cell in guide.cells):
        if line.startswith("%%writefile"):
            Path(line.split()[1]).write_text(rest, encoding="utf-8")
    options = "--space space.csv --y yield --goal max --y impurity --goal min"
    cli(f"select start.csv {options} -q 6 --out day1.xlsx")
    monkeypatch.setattr(sys, "argv", ["lab.py", "day1.xlsx"])
    runpy.run_path("lab.py")
    pd.read_excel("day1.xlsx").assign(error=1).to_excel("day1.xlsx", index=False)
    (tip,) = re.findall(r"`(--sd [^`]+)`", "".join(cell.source for cell in guide.cells))
    assert "Fitting bgp to 6 rows" in cli(f"select day1.xlsx {options} {tip}").stderr
