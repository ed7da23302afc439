"""Advice on made-up problems whose answers are known."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

import ppcnb
from ppcnb.planning import picks, surrogates

pytestmark = pytest.mark.filterwarnings("ignore::ppcnb.PPCWarning")
LAB = Path(__file__).parent / "cases" / "lab"
GRID = {"a": (0, 1, 0.05), "b": (0, 1, 0.05)}
SQUARE = pd.DataFrame(np.random.default_rng(2).random((14, 2)).round(2), columns=["a", "b"])


def test_a_calibration_is_known_closely():
    found = ppcnb.plan(LAB / "cal_runs.csv", "reading").predict(LAB / "cal_ops.csv")
    true = found.eval("flow + 0.004 * flow**2 + 0.12 * (temp - 25) * flow / 50 + 3 * log(pressure)")
    assert (found.upper_95 - found.lower_95).mean() / 2 < 3
    assert true.between(found.lower_95, found.upper_95).mean() >= 0.9


def test_intervals_widen_on_a_step_and_the_true_values_are_the_narrower():
    def half_widths(y, noisy=True):
        found = ppcnb.plan(SQUARE.assign(y=y + noise), "y").predict(
            SQUARE[::-1].reset_index(drop=True) * 0.9, noisy
        )
        return (found.upper_95 - found.lower_95) / 2

    noise, line = np.random.default_rng(0).normal(0, 0.01, 14), 3 * SQUARE.a + SQUARE.b
    assert half_widths(line + 2 * (SQUARE.b > 0.5)).mean() > 10 * half_widths(line).mean()
    assert (half_widths(line, noisy=False) < half_widths(line)).all()


def test_a_fast_wave_is_found():
    x = np.arange(120.0)
    runs = pd.DataFrame(
        {"x": x, "y": 2 * np.sin(x * np.pi / 6) + np.random.default_rng(1).normal(0, 0.3, 120)}
    )
    found = ppcnb.plan(runs, "y").predict(runs[["x"]] + 0.5)
    assert np.sqrt(np.mean((found.prediction - 2 * np.sin(found.x * np.pi / 6)) ** 2)) < 0.3


def test_a_level_never_measured_borrows_from_its_neighbours(tmp_path):
    ligands = pd.DataFrame({"name": list("ABCDEFGH"), "note": "x", "charge": 0, "angle": range(100, 180, 10)})
    runs = pd.DataFrame({"ligand": list("ABDEGH"), "y": [10, 22, 41, 49, 72, 80]})
    options = {"space": {"ligand": list("ABCDEFGH")}, "goal": "max", "q": 1}
    made = ppcnb.plan(runs, "y", descriptors={"ligand": ligands}, out=tmp_path / "next.csv", **options)
    assert_allclose(made.predict(pd.DataFrame({"ligand": ["C", "F"]})).prediction, [31, 61], atol=8)
    assert made.picks.ligand[0] == "F" and "are alike" in (tmp_path / "next.html").read_text(encoding="utf-8")
    with pytest.raises(ValueError, match="no row for 'C'"):
        ppcnb.plan(runs, "y", descriptors={"ligand": ligands.drop(2)}, **options)


@pytest.mark.parametrize("options", [{"goal": "max"}, {"goal": "max", "strategy": "thompson"}, {}])
def test_picks_keep_out_of_a_region_that_fails(options):
    rng = np.random.default_rng(0)
    runs = pd.DataFrame({"heat": np.linspace(20, 120, 21), "c": rng.random(21).round(1)})
    runs["y"] = (
        (runs.heat / 2 + 5 * runs.c + rng.normal(0, 0.5, 21)).astype(object).where(runs.heat <= 90, "failed")
    )
    made = ppcnb.plan(runs, "y", space={"heat": (20, 120, 2), "c": (0, 1, 0.1)}, **options)
    assert made.picks.heat.max() <= 92 and "chance of success" in made.verdict
    assert ((made.success > 0.5) == (made.picks.heat <= 90)).all()


def test_a_shortlist_is_as_cautious_in_blocks_as_at_once(monkeypatch):
    heat = np.linspace(20, 120, 21)
    runs = pd.DataFrame({"heat": heat, "y": np.where(heat <= 90, heat / 2 + np.sin(heat), "failed")})
    options = {"pool": pd.DataFrame({"heat": np.linspace(20, 120, 2000)}), "goal": "max", "q": 2}
    monkeypatch.setattr(picks, "SHORTLIST", 40)
    at_once = ppcnb.plan(runs, "y", **options).picks.heat
    monkeypatch.setattr(surrogates, "BLOCK", 100)
    assert ppcnb.plan(runs, "y", **options).picks.heat.equals(at_once)


def test_one_stray_failure_closes_no_region():
    heat = np.array([20, 30, 40, 50, 60, 68, 80, 90, 100, 110])
    runs = pd.DataFrame({"heat": heat, "y": np.where(heat == 68, "failed", 80 - ((heat - 70) / 8) ** 2)})
    assert abs(ppcnb.plan(runs, "y", space={"heat": (20, 110, 2)}, goal="max", q=1).picks.heat[0] - 70) <= 6


def test_runs_outside_the_space_or_sure_to_break_a_limit_set_no_bar():
    runs = SQUARE.eval("y = 10 * a + 3 * b").eval("t = a + b").round(2)
    narrow = ppcnb.plan(runs, "y", space=GRID | {"a": (0, 0.4, 0.05)}, goal="max", q=1, ignore="t")
    assert narrow.picks.loc[0, ["a", "b"]].tolist() == [0.4, 1] and narrow.chances[0] > 0.9

    options = {"space": GRID, "q": 1, "goal": "max", "require": "t <= 0.8"}
    alone, beside = (ppcnb.plan(runs, "y", pending=each, **options) for each in ((), SQUARE[:1] * 0 + 1))
    assert list(beside.picks.a) == list(alone.picks.a) and beside.picks.eval("a + b")[0] < 0.81


def test_two_limits_on_one_response_have_one_chance():
    runs = SQUARE.eval("y = 10 * a + 3 * b").assign(pH=np.random.default_rng(1).normal(7, 1, 14))
    made = ppcnb.plan(runs, "y", space=GRID, q=3, goal="max", require=["pH >= 6.9", "pH <= 7.1"])
    middle, sd = made.picks.pH_prediction, (made.picks.pH_upper_95 - made.picks.pH_lower_95) / 3.92
    assert (made.chances < norm.cdf(7.1, middle, sd) - norm.cdf(6.9, middle, sd) + 0.02).all()
    with pytest.raises(ValueError, match="No value of 'pH'"):
        ppcnb.plan(runs, "y", space=GRID, goal="max", require=["pH >= 7.2", "pH <= 6.8"])


@pytest.mark.parametrize(("rule", "best"), [("cracks <= 2", 9), ("cracks < 2", 7), ("1 > cracks", 4)])
def test_a_run_on_a_strict_limit_does_not_win(rule, best):
    runs = pd.DataFrame({"a": [0.1, 0.3, 0.5, 0.7, 0.9], "y": [3, 4, 7, 9, 12], "cracks": [0, 0, 1, 2, 3]})
    made = ppcnb.plan(runs, "y", space={"a": (0, 1)}, q=1, goal="max", require=rule)
    assert made.front.y.tolist() == [best]
    assert ("cracks <= " in made.verdict) == ("<=" in rule)


def test_a_constant_requirement_stops_nothing_and_a_lacking_one_is_named():
    runs = SQUARE.eval("y = a + b").assign(impurity=0.0)
    assert len(ppcnb.plan(runs, "y", space=GRID, goal="max", require="impurity <= 0.5").picks) == 5
    made = ppcnb.plan(
        LAB / "reqblank.csv", "yield", space=LAB / "space.csv", goal="max", require="purity >= 95"
    )
    assert "gave 85 but has no purity, and is worth completing" in made.verdict


def test_requirements_count_on_the_first_day():
    assert (ppcnb.plan(None, "y", space=GRID, require="a + b <= 0.5").picks.eval("a + b") <= 0.5).all()
    with pytest.raises(ValueError, match="'aa'"):
        ppcnb.plan(None, "y", space=GRID, require="aa <= 0.5")
    with pytest.raises(ValueError, match="'purity'"):
        ppcnb.plan(LAB / "mix_empty.csv", "strength", space=LAB / "mix_space.csv", require="purity >= 95")


@pytest.mark.parametrize("step", [(1,), ()])
def test_a_search_reaches_beyond_the_sample(step):
    names, peak = list("abcdef"), np.array([3, 7, 2, 6, 8, 4])
    X = np.random.default_rng(0).integers(0, 11, (50, 6))
    runs = pd.DataFrame(X, columns=names).assign(y=-((X - peak) ** 2).sum(axis=1))
    made = ppcnb.plan(runs, "y", space=dict.fromkeys(names, (0, 10, *step)), q=2, goal="max", budget="quick")
    assert np.abs(made.picks[names] - peak).max(axis=1).min() < 0.4


def test_picks_are_spread_on_each_factors_own_scale():
    doping = ppcnb.plan(None, "y", space={"doping": (1e18, 1e20)}, q=6).picks.doping
    assert doping.between(1e18, 1e20).all() and doping.max() > 5e19
    counts = ppcnb.plan(None, "y", space={"n": (1, 10_000, 1)}, q=8, log="n").picks.n
    assert set(np.log10(counts).clip(0, 3).astype(int)) == {0, 1, 2, 3}
    parts = {"resin": (40, 80), "filler": (20, 60), "catalyst": (0, 0.05)}
    space = {name: {"low": low, "high": high, "total": 100} for name, (low, high) in parts.items()}
    assert ppcnb.plan(None, "y", space=space).picks.catalyst.nunique() == 5


def test_a_logarithm_cannot_aim_at_zero():
    with pytest.raises(ValueError, match="above 0"):
        ppcnb.plan(SQUARE.eval("y = exp(a)"), "y", space=GRID, goal=0, log="y")


@pytest.mark.parametrize("goal", ["max", "learn"])
def test_the_order_of_the_rows_changes_no_pick(goal):
    runs = SQUARE.assign(kind=list("xyzxyzxyzwwxyz"), y=(3 * SQUARE.a * SQUARE.b).round(1))
    space = {"a": (0, 1, 0.2), "b": (0, 1, 0.2), "kind": list("xyz")}
    orders = [runs, runs[::-1], runs.sort_values("y"), runs.sort_values("kind")]
    assert len({tuple(ppcnb.plan(each, "y", space=space, goal=goal).positions) for each in orders}) == 1


def test_the_verdict_claims_only_what_its_figures_support():
    runs = SQUARE.assign(y=(98.5 - 30 * (SQUARE.a - SQUARE.a[0]) ** 2 - 5 * (SQUARE.b - SQUARE.b[0]) ** 2))
    verdict = ppcnb.plan(runs, "y", space=GRID, goal="max", bounds=(0, 100)).verdict
    assert (
        0 <= float(verdict.split("improvement to expect is ")[1].split()[0]) <= 1.5 and "pay" not in verdict
    )
    window = ["viscosity >= 2300", "viscosity <= 2700"]
    made = ppcnb.plan(
        LAB / "stop8.csv", "strength", space=LAB / "mix_space.csv", goal="max", require=window, q=1
    )
    assert "No run so far is within the limits" in made.verdict and "best run" not in made.verdict


def test_a_tolerance_says_when_to_stop():
    def measure(rows):
        return rows[["x"]].assign(y=np.sin(rows.x) + rng.normal(0, 0.05, len(rows)))

    rng, targets = np.random.default_rng(0), pd.DataFrame({"x": np.linspace(6, 9, 10)})
    options = {"space": {"x": (0, 10, 0.1)}, "targets": targets, "tolerance": 0.15, "q": 4}
    runs = measure(ppcnb.plan(None, "y", **options).picks)
    assert runs.x.between(5.5, 9.5).all()
    for _ in range(8):
        if "no more runs are needed" in (made := ppcnb.plan(runs, "y", **options)).verdict:
            break
        assert "After this batch" in made.verdict
        runs = pd.concat([runs, measure(made.picks)], ignore_index=True)
    assert len(runs) < 36 and (np.abs(made.predict(targets).prediction - np.sin(targets.x)) <= 0.15).all()
    runs, hopeless = measure(pd.DataFrame({"x": np.linspace(5, 10, 30)})), options | {"tolerance": 0.001}
    assert "cannot get them all there" in ppcnb.plan(runs, "y", **hopeless).verdict
    assert "too early to say" in ppcnb.plan(runs[::5], "y", **hopeless).verdict


LINE = pd.DataFrame({"c": np.arange(12) / 2, "solvent": ["water", "ethanol"] * 6, "heat": 25})
LINE["y"] = LINE.c / 5 + np.random.default_rng(0).normal(0, 0.005, 12)


@pytest.mark.parametrize("change", [{"solvent": "oil"}, {"heat": 90}])
def test_a_target_unlike_every_run_is_not_known(change):
    usual = LINE.drop(columns="y")[5:7]
    assert "no more runs are needed" in ppcnb.plan(LINE, "y", targets=usual, tolerance=0.1).verdict
    made = ppcnb.plan(LINE, "y", targets=usual.assign(**change), tolerance=0.1)
    assert "0 of 2 targets" in made.verdict
    assert (made.predict(usual.assign(**change)).eval("upper_95 - lower_95") > LINE.y.std()).all()


def test_a_trend_past_the_bounds_is_doubted_the_more_the_further_it_goes():
    runs = pd.DataFrame({"heat": range(20, 80, 10), "y": [22, 38, 51, 68, 80, 93]})
    found = ppcnb.plan(runs, "y", bounds=(0, 100)).predict(pd.DataFrame({"heat": [90, 100, 120]}))
    assert (found.prediction == 100).all() and found.lower_95.is_monotonic_decreasing
    assert found.lower_95.max() < 93


def test_no_improvement_is_expected_past_a_required_limit():
    runs = pd.DataFrame({"heat": range(20, 80, 10), "y": [22, 41, 50, 73, 78, 90]})
    made = ppcnb.plan(runs, "y", space={"heat": (20, 90, 1)}, goal="max", require="y <= 90")
    assert "improvement to expect is 0 in" in made.verdict


def test_a_prediction_says_where_a_run_is_likely_to_fail():
    runs = pd.DataFrame({"heat": range(20, 130, 10), "y": [*range(7), *["failed"] * 4]})
    made = ppcnb.plan(runs, "y")
    with pytest.warns(ppcnb.PPCWarning, match="row 1: a run is likely to fail"):
        made.predict(pd.DataFrame({"heat": [45, 115]}))


def test_a_column_added_to_a_saved_batch_is_pointed_out(tmp_path):
    runs, options = SQUARE.eval("y = a + b"), {"space": GRID, "q": 2}
    ppcnb.plan(runs, "y", out=tmp_path / "next.csv", **options)
    filled = pd.read_csv(tmp_path / "next.csv").assign(y=[0.5, 0.6], pressure=[1, 5])
    notes = ppcnb.plan([runs, filled], "y", **options).notes
    assert [note.split()[0] for note in notes if "only in a saved batch" in note] == ["'pressure'"]


RAMP = pd.DataFrame(
    {"x": np.arange(10, 101, 10.0), "y": [5.1, 9.9, 15.6, 20.1, 24.5, 30.4, 36.3, 40.9, 44.3, 48.7]}
)
ALONG = pd.DataFrame({"x": np.arange(10, 101, 2.0)})


def test_a_lucky_reading_is_not_recommended_and_sets_no_bar():
    runs = RAMP.assign(purity=[99, 98.6, 97, 97.5, 96, 95.5, 94, 93.5, 93, 95.1])
    again = pd.DataFrame({"x": 100.0, "y": [48.2, 48.5, 47.9], "purity": [91, 92, 91.5]})
    made = ppcnb.plan(pd.concat([runs, again]), "y", pool=ALONG, goal="max", require="purity >= 95", q=1)
    assert 45 < float(re.search(r"predicted setting is x (\d+)", made.verdict)[1]) <= 62
    assert made.picks.x[0] < 75


def test_nothing_is_promised_of_a_response_without_a_model():
    runs = RAMP.assign(z=[80, 81] + [None] * 8)
    search = ppcnb.plan(runs, "y", pool=ALONG, goal="max", require="z >= 95", q=2)
    assert np.isnan(search.chances).all() and "chance" not in search.verdict
    closing = ppcnb.plan(runs, ["y", "z"], pool=ALONG, tolerance={"z": 0.01}, q=0).verdict
    assert "no account of z" in closing and "known" not in closing


def test_picks_that_would_fail_together_do_not_add_up_their_chances():
    runs = pd.concat([RAMP[:6], pd.DataFrame({"x": [80, 85, 90, 100.0], "y": "failed"})])
    made = ppcnb.plan(runs, "y", pool=pd.DataFrame({"x": np.arange(70, 80.0)}), goal="max", q=8)
    chance = int(re.search(r"beats the best run is (\d+)%", made.verdict)[1]) / 100
    assert made.success.max() - 0.03 < chance < 0.85 and np.prod(1 - made.success) < 0.1


def test_a_run_that_the_pool_rules_out_is_not_recommended_and_sets_no_bar():
    runs = pd.DataFrame({"x": [0, 10, 20, 30, 60, 80, 90.0]}).eval("y = x + sin(x)")
    pool = pd.DataFrame({"x": np.arange(0, 100, 2.0)}).eval("price = 2 * x")
    made = ppcnb.plan(runs, "y", pool=pool, goal="max", require="price <= 100", q=1)
    assert made.picks.x.item() == 50 and "The best predicted setting is x 50," in made.verdict
    assert any("no 'price'" in note for note in made.sheet.notes)


def test_a_failure_in_a_required_response_teaches_too():
    runs = RAMP.assign(z=[1, 2, 3, 2, 1, 2] + ["failed"] * 4)
    made = ppcnb.plan(runs, "y", pool=ALONG, goal="max", require="z <= 5", q=3)
    assert made.picks.x.max() < 70 and "worth completing" not in made.verdict


def test_runs_that_would_fail_are_not_counted_on_to_reach_a_tolerance():
    done = pd.DataFrame({"x": np.arange(10, 46, 5.0), "y": [62.5, 66.7, 70.1, 70, 67.7, 64.8, 60.5, 53.8]})
    failed = pd.DataFrame({"x": [50, 55, 60, 70, 80, 90, 100.0], "y": "failed"})
    assert "would take about" in ppcnb.plan(done, "y", pool=ALONG, tolerance=4, q=0).verdict
    assert (
        "would take about"
        not in ppcnb.plan(pd.concat([done, failed]), "y", pool=ALONG, tolerance=4, q=0).verdict
    )


@pytest.mark.parametrize(("unit", "error"), [(" g", "500 mg"), ("%", 1.0), ("", "2%")])
def test_errors_in_another_unit_are_refused(unit, error):
    with pytest.raises(ValueError, match="is not in the unit of 'y'"):
        ppcnb.plan(RAMP.assign(y=RAMP.y.astype(str) + unit, e=error), "y", sd="e")


def test_a_gap_in_the_descriptors_of_an_unused_level_costs_no_column():
    runs = RAMP.assign(solvent=[*"abc"] * 3 + ["a"])
    table = pd.DataFrame({"solvent": [*"abcd"], "u": [1, 2, 4, None], "v": [3, 1, 2, 5]})
    whole, gapped = (ppcnb.plan(runs, "y", descriptors={"solvent": each}) for each in (table[:3], table))
    assert gapped.predict(runs).equals(whole.predict(runs))
    with pytest.raises(ValueError, match="row 0, column 'solvent': 'd' has no descriptors"):
        gapped.predict(runs[:1].assign(solvent="d"))
