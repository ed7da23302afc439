"""Campaigns from Python, on functions whose best settings are known."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import ppcnb
from ppcnb.planning import campaign
from ppcnb.planning import picks as picking

pytestmark = pytest.mark.filterwarnings("error::ppcnb.PPCWarning")
SPACE = {"heat": (20, 90, 5), "solvent": ["water", "ethanol", "toluene"]}
POOL = pd.MultiIndex.from_product([range(20, 91, 5), SPACE["solvent"]], names=list(SPACE)).to_frame(
    index=False
)


def run(rows):
    bonus = rows.solvent.map({"water": 0, "ethanol": 20, "toluene": 5})
    return rows[list(SPACE)].assign(y=60 + bonus - ((rows.heat - 65) / 8) ** 2)


RUNS = run(POOL[::4])


@pytest.mark.parametrize(
    "measured", [None, RUNS[:0], RUNS[:2], RUNS.assign(y=0)], ids=["none", "empty", "two", "zeros"]
)
def test_a_cold_start_covers_the_levels_and_says_so(measured):
    made = ppcnb.plan(measured, "y", space=SPACE, q=6, goal="max")
    assert "first design" in made.verdict and made.picks.prediction.isna().all()
    assert set(made.picks.solvent) == set(SPACE["solvent"]) and np.ptp(made.picks.heat) >= 40
    with pytest.raises(ValueError, match="no model yet"):
        made.predict(POOL)


@pytest.mark.parametrize(("goal", "best"), [("max", 80), ("min", 60 - (45 / 8) ** 2), (50, 50.234375)])
def test_a_campaign_reaches_its_goal(goal, best):
    runs = None
    for _ in range(3):
        runs = pd.concat(
            [runs, run(ppcnb.plan(runs, "y", space=SPACE, q=5, goal=goal).picks)], ignore_index=True
        )
    assert np.isclose(runs.y, best).any() and not runs.duplicated().any()


def test_a_requirement_on_a_second_response_moves_the_picks():
    runs = RUNS.assign(purity=120 - RUNS.heat / 2)
    free = ppcnb.plan(runs, "y", pool=POOL, q=2, goal="max", ignore="purity")
    held = ppcnb.plan(runs, "y", pool=POOL, q=2, goal="max", require="purity >= 94")
    assert free.picks.heat.min() >= 55 and held.picks.loc[0, ["heat", "solvent"]].tolist() == [50, "ethanol"]


def test_levels_never_measured_are_told_apart():
    pool = pd.DataFrame({"heat": [60, 65] * 3, "solvent": np.repeat(["acetone", "hexane", "dioxane"], 2)})
    assert ppcnb.plan(RUNS, "y", pool=pool, q=3).picks.solvent.nunique() == 3


def test_bounds_and_logarithms_keep_intervals_possible():
    runs = RUNS.assign(y=np.clip(3 * (RUNS.y - 45), 0.5, 100))
    free, bounded, logged = (
        ppcnb.plan(runs, "y", **keywords).predict(POOL)
        for keywords in ({}, {"bounds": (0, 100)}, {"log": "y"})
    )
    assert free.lower_95.min() < 0 and free.upper_95.max() > 100
    assert bounded.lower_95.min() >= 0 and bounded.upper_95.max() <= 100 and logged.lower_95.min() > 0


def test_known_errors_discount_a_doubtful_run():
    runs = RUNS.assign(sd=0.5)
    runs.loc[20, ["y", "sd"]] = 30, 60
    truth = run(POOL.loc[[20]]).y.item()
    made = ppcnb.plan(runs, "y", sd="sd")
    assert not made.fitted.surrogates["y"].surprises  # its own error explains it
    assert made.predict(POOL.loc[[20]]).prediction.item() == pytest.approx(truth, abs=0.5)


@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from([1, 100]))
def test_picks_from_a_mixture_are_in_the_space(seed, total):
    part = {"low": 0.1 * total, "high": 0.7 * total, "total": total}
    space = {"a": part, "b": part, "c": part, "heat": (20, 90)}
    picks = ppcnb.plan(None, "y", space=space, seed=seed).picks
    assert_allclose(picks.a + picks.b + picks.c, total)
    assert picks[["a", "b", "c"]].stack().between(0.1 * total - 1e-9, 0.7 * total + 1e-9).all()


def test_frames_and_files_give_one_plan_and_the_frames_are_left_alone(tmp_path):
    runs, pool = RUNS.copy(), POOL.set_axis(POOL.index[::-1])
    for name, frame in {"runs": runs, "pool": pool}.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    made = ppcnb.plan(runs, "y", pool=pool, goal="max")
    assert_frame_equal(
        made.picks,
        ppcnb.plan(tmp_path / "runs.csv", "y", pool=tmp_path / "pool.csv", goal="max").picks,
        check_dtype=False,
    )
    assert_frame_equal(runs, RUNS)
    assert made.predict(pool).index.equals(pool.index)
    assert_allclose(made.predict(pool).prediction.iloc[made.positions], made.picks.prediction)


def test_the_report_answers_the_scientists_questions(tmp_path):
    pool = POOL.assign(id=[f"c{k}" for k in POOL.index], idle=np.resize([1, 2, 4, 3, 5], len(POOL)))
    runs = pool[::2].assign(y=run(POOL).y)
    made = ppcnb.plan(runs, "y", id="id", pool=pool, goal="max", q=2, out=tmp_path / "next.csv")
    best = runs.loc[runs.y.idxmax()]
    assert f"gave {best.y:.6g}: {best.id} (" in made.verdict and made.verdict in made._repr_html_()
    page = (tmp_path / "next.html").read_text(encoding="utf-8")
    assert all(f"<td>{name}</td>" in page for name in made.picks.id)
    assert made.chances[0] < 0.005 and "<td>under 1%</td>" in page  # the best run is measured already
    assert "typical error" in page and "best predicted setting" in page and "improvement to expect" in page
    effects = page[page.index("Which factors matter") :]
    assert max(effects.index("heat"), effects.index("solvent")) < effects.index("idle")


def test_a_shortlist_is_announced_and_keeps_the_best(monkeypatch):
    pool = pd.DataFrame({"heat": np.linspace(20, 90, 900), "solvent": SPACE["solvent"] * 300})
    whole = ppcnb.plan(RUNS, "y", pool=pool, goal="max", q=1)
    monkeypatch.setattr(picking, "SHORTLIST", 200)
    short = ppcnb.plan(RUNS, "y", pool=pool, goal="max", q=1)
    assert "shortlist" in " ".join(short.notes) and "shortlist" not in " ".join(whole.notes)
    assert all(each.picks.solvent[0] == "ethanol" and 58 < each.picks.heat[0] < 72 for each in (short, whole))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"goal": "best"}, "learn, max, min or a number"),
        ({"space": SPACE}, "not both"),
        ({"goal": "max", "require": "purity is high"}, "purity is high"),
        ({"bounds": (0, 50)}, "bounds"),
        ({"log": "solvent"}, "solvent"),
        ({"sd": "error"}, "no column 'error'"),
        ({"model": "forest"}, "forest"),
    ],
)
def test_bad_questions_are_refused_by_name(keywords, message):
    with pytest.raises(ValueError, match=message):
        ppcnb.plan(RUNS, "y", pool=POOL, **keywords)


def test_a_logged_range_reaches_its_small_values():
    def measured(rows):
        return rows[["dose"]].assign(y=-(np.log(rows.dose / 0.03) ** 2))

    options, runs = {"space": {"dose": (1e-4, 1e3)}, "log": "dose", "goal": "max"}, None
    for _ in range(3):
        runs = pd.concat([runs, measured(ppcnb.plan(runs, "y", **options).picks)], ignore_index=True)
    assert 0.015 < runs.dose[runs.y.idxmax()] < 0.06


def test_a_run_that_breaks_a_limit_is_not_the_one_to_beat():
    made = ppcnb.plan(RUNS, "y", pool=POOL, goal="max", require="heat <= 35", q=2)
    allowed = RUNS[RUNS.heat <= 35]
    assert f"within the limits gave {allowed.y.max():.6g}" in made.verdict and made.chances[0] > 0.5
    assert made.picks.loc[0, list(SPACE)].tolist() == [35, "ethanol"]
    assert "predicted setting is heat 35, solvent ethanol" in made.verdict


@pytest.mark.parametrize("heat", [(20, 90, 5), (20, 90)], ids=["listed", "sampled"])
def test_picks_from_a_space_are_replaced_only_while_untouched(tmp_path, heat):
    options = {"space": SPACE | {"heat": heat}, "out": (out := tmp_path / "day.csv"), "q": 2}
    ppcnb.plan(None, "y", **options)
    ppcnb.plan(None, "y", seed=1, **options)
    ours = pd.read_csv(out, dtype=str)
    for column in SPACE:
        ours.assign(**{column: ours[column] + " ran: 71.5"}).to_csv(out, index=False)
        with pytest.raises(ValueError, match="force"):
            ppcnb.plan(None, "y", **options)


WAVE = pd.DataFrame({"heat": range(20, 80, 4), "y": np.sin(np.arange(15) / 3)})
SEARCH = {"space": {"heat": (20, 90)}, "q": 2, "goal": "max", "budget": "quick"}


@pytest.mark.parametrize(
    ("suffix", "again", "edit"),
    [
        ("csv", {"float_format": "%.12f"}, {"heat": [61.3, 30]}),
        ("csv", {"sep": ";", "decimal": ","}, {"pick": ["1 done", "2"]}),
        ("xlsx", {}, {"information_gain": [61.3, 30]}),
    ],
)
def test_what_is_typed_over_a_number_is_not_lost(tmp_path, suffix, again, edit):
    out, save = (
        tmp_path / f"day.{suffix}",
        {"csv": pd.DataFrame.to_csv, "xlsx": pd.DataFrame.to_excel}[suffix],
    )
    ppcnb.plan(WAVE, "y", out=out, **SEARCH)
    ppcnb.plan(WAVE, "y", out=out, seed=1, **SEARCH)
    save(ppcnb.read_table(out).assign(**edit), out, index=False, **again)
    ppcnb.plan(WAVE, "y", out=out.with_suffix(".tsv"), **SEARCH)  # rewrites the report that they share
    with pytest.raises(ValueError, match="force"):
        ppcnb.plan(WAVE, "y", out=out, **SEARCH)


def test_results_typed_in_during_the_backtest_are_not_lost(tmp_path, monkeypatch):
    def type_in(*_, **__):
        pd.read_csv(out).assign(y=71.5).to_csv(out, index=False)
        raise RuntimeError("no replay")

    ppcnb.plan(WAVE, "y", out=(out := tmp_path / "day.csv"), **SEARCH)
    monkeypatch.setattr(campaign, "replay", type_in)
    with pytest.warns(ppcnb.PPCWarning, match="no replay"):
        made = ppcnb.plan(WAVE, "y", out=out, backtest=True, **SEARCH | {"q": 3})
    assert pd.read_csv(out).y.tolist() == [71.5] * len(made.picks) == [71.5] * 3


def test_a_lost_decimal_point_is_named():
    with pytest.warns(ppcnb.PPCWarning, match="'621' is far from the rest"):
        ppcnb.plan(RUNS[:6].assign(y=[41, 52, 621, 38, 47, 55]), "y", pool=POOL, bounds=np.array([0, 1000]))


def test_a_misspelt_column_of_a_space_is_refused():
    space = pd.DataFrame({"factor": ["heat"], "low": [20], "high": [90], "steps": [5]})
    with pytest.raises(ValueError, match="'steps'. Did you mean 'step'"):
        ppcnb.plan(None, "y", space=space)
