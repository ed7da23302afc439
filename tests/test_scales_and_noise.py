"""The default model finds its own scales and noise, and changes nothing where the data show neither."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import BayesianRidge

import ppcnb
from ppcnb.models import BGP
from ppcnb.models.scales import Scale
from studies.common import lab_tables

pytestmark = pytest.mark.filterwarnings("ignore::ppcnb.PPCWarning")
SQUARE = {"a": (0, 1, 0.05), "b": (0, 1, 0.05)}


def table(law, n, noise=0.03, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.uniform(size=(n, 2)), columns=["a", "b"])
    sd = noise(rows.a, rows.b) if callable(noise) else noise
    return rows.assign(y=law(rows.a, rows.b) + sd * rng.normal(size=n))


def wave(a, b):
    return 15 + np.sin(4 * a) + b**2


def fitted(rows, **options):
    return BGP(**options).fit(rows[["a", "b"]], rows.y)


def held(found):
    return found.y.between(found.lower_95, found.upper_95)


def predicted(made, rows):
    return made.predict(rows.drop(columns="y")).assign(y=rows.y)


@settings(max_examples=30, derandomize=True)
@given(st.sampled_from(["linear", "arsinh", "knee"]), st.floats(-5, 5), st.sampled_from([-2, 0.1, 3]))
def test_a_scale_increases_and_can_be_undone(kind, origin, width):
    scale, values = Scale(kind, origin, width), np.linspace(-50, 50, 21)
    assert (np.diff(scale(values)) > 0).all()
    assert_allclose(scale.inverse(scale(values)), values, atol=1e-9)


def test_a_clean_table_is_fitted_as_if_nothing_had_been_tried():
    rows = table(wave, 40)
    usual, plain = (fitted(rows, adapt=adapt).predict(rows[["a", "b"]]) for adapt in (True, False))
    assert np.array_equal(usual.mean, plain.mean) and np.array_equal(usual.cov(), plain.cov())


@pytest.mark.parametrize("is_repeated", [False, True])
def test_intervals_follow_noise_that_varies_tenfold(is_repeated):
    rows = table(lambda a, b: 0 * a, 2100, noise=1)
    if is_repeated:
        rows.loc[:99, ["a", "b"]] = np.c_[np.linspace(0, 1, 20), rows.b[:20]].repeat(5, axis=0)
    rows["y"] = wave(rows.a, rows.b) + 0.03 * 10**rows.a * rows.y
    made = ppcnb.plan(rows[:100], "y")
    found = predicted(made, rows[100:]).eval("width = upper_95 - lower_95")
    quiet, noisy = found.query("a < 0.2"), found.query("a > 0.8")
    assert held(noisy).mean() > 0.88 and held(quiet).mean() > 0.88
    assert quiet.width.mean() < noisy.width.mean() / 2
    assert any("The noise in 'y' varies with a" in note for note in made.notes)


def test_intervals_hold_for_the_results_that_are_not_zero():
    rows = table(lambda a, b: 30 * np.maximum(a - 0.8, 0), 1100, lambda a, b: 1.0 * (a > 0.8))
    found = predicted(ppcnb.plan(rows[:100], "y"), rows[100:])
    assert held(found.query("y != 0")).mean() > 0.85


@pytest.mark.parametrize("factor", [0.001, 1.1, 100])
def test_a_wild_reading_is_named_and_hardly_moves_the_fit(factor):
    rows, new = table(wave, 40), table(wave, 240, noise=0)[40:]
    slipped = rows.assign(y=rows.y * np.where(rows.index == 7, factor, 1))
    with pytest.warns(ppcnb.PPCWarning, match=r"wild readings of y at the rows \[7\]"):
        model = fitted(slipped)
    clean, found = (np.std(each.predict(new[["a", "b"]]).mean - new.y) for each in (fitted(rows), model))
    assert found < 1.5 * clean
    assert model.diagnostics["wild"][7][0] == pytest.approx(rows.y[7], abs=0.15)


def test_a_wild_reading_is_not_backed_by_a_neighbour_that_is_merely_higher():
    rng = np.random.default_rng(4)
    X = rng.uniform(size=(240, 3))
    y = wave(*X.T[:2]) + 0.03 * rng.normal(size=240) + 1.8 * (np.arange(240) == 7)
    made = ppcnb.plan(pd.DataFrame(X[:40], columns=list("abc")).assign(y=y[:40]), "y")
    assert made.fitted.surrogates["y"].left_out == [7]


def test_a_lost_decimal_point_is_found_among_sixteen_runs():
    rng = np.random.default_rng(3)
    heat, hours = rng.choice(range(40, 121, 5), 16), rng.choice(range(2, 25, 2), 16)
    rows = pd.DataFrame({"heat": heat, "hours": hours, "solvent": rng.choice(["DMF", "THF", "MeCN"], 16)})
    hill = np.exp(-(((heat - 85) / 45) ** 2) - (np.log(hours / 14) / 1.8) ** 2)
    rows["y"] = hill * rows.solvent.map({"DMF": 90, "THF": 63, "MeCN": 76.5}) + rng.normal(0, 1.5, 16)
    rows.loc[3, "y"] *= 10
    assert list(ppcnb.plan(rows, "y").fitted.surrogates["y"].surprises) == [3]


@pytest.mark.parametrize("seed", [14, 18])
def test_good_yields_among_many_poor_ones_are_not_wild(lab, seed):
    rows = lab_tables.settings("arylation")
    rows = rows.iloc[np.random.default_rng(seed).permutation(len(rows))[:40]]
    assert not BGP().fit(rows.drop(columns="y"), rows.y).diagnostics["wild"]


def test_a_wild_reading_is_found_among_repeats_and_in_a_long_table():
    rows = table(wave, 400)
    repeats = pd.concat([rows[:10]] * 3, ignore_index=True).eval("y = y + 0.03 * sin(index)")
    for own in (repeats, rows):
        own.loc[7, "y"] *= 10
        assert list(fitted(own, budget="quick").diagnostics["wild"]) == [7]


def test_a_second_reading_that_agrees_clears_a_wild_one():
    rows = table(wave, 30)
    rows.loc[7, "y"] += 20
    assert list(fitted(rows).diagnostics["wild"]) == [7]
    assert not fitted(pd.concat([rows, rows.loc[[7]].eval("y = y + 0.01")])).diagnostics["wild"]


@pytest.mark.parametrize("edge", [0.5, 0.85])
def test_a_true_jump_is_followed(edge):
    rows = table(lambda a, b: a + b + 3 * (a > edge), 40)
    model = fitted(rows)
    assert not model.diagnostics["wild"]
    assert_allclose(
        model.predict(rows[["a", "b"]]).mean[rows.a > edge + 0.05], rows.y[rows.a > edge + 0.05], atol=0.4
    )


def test_a_lost_decimal_point_does_not_draw_the_picks():
    rows = table(lambda a, b: 20 - 10 * ((a - 0.7) ** 2 + (b - 0.7) ** 2), 30)
    rows.loc[(worst := rows.y.idxmin()), "y"] *= 100
    with pytest.warns(ppcnb.PPCWarning, match="is far from the .* predict .* left out of the fit"):
        made = ppcnb.plan(rows, "y", space=SQUARE, goal="max", q=2)
    assert_allclose(made.picks[["a", "b"]].iloc[0], 0.7, atol=0.11)
    assert made.fitted.surrogates["y"].left_out == [worst] and "measure it again" in made.verdict
    assert made.front.y.item() < 21


def test_an_outstanding_run_stays_and_is_to_be_measured_again():
    rows = table(wave, 30)
    rows.loc[7, "y"] += 8
    made = ppcnb.plan(rows, "y", space=SQUARE, goal="max", q=3)
    assert_allclose(made.picks[["a", "b"]].iloc[0], rows.loc[7, ["a", "b"]], atol=0.05)
    assert made.front.y.item() == rows.y[7] and "was kept: measure it again" in made.verdict
    assert made.predict(rows.loc[[7], ["a", "b"]]).upper_95.item() > rows.y[7]
    again = pd.concat([rows, table(wave, 30).loc[[7]]], ignore_index=True)
    assert ppcnb.plan(again, "y", space=SQUARE, goal="max", q=0).front.y.item() < 18


def test_runs_that_diverge_spoil_a_search_no_more_than_if_they_were_capped():
    def loss(a, b):
        return np.where(a > 0.88, 3000 * (a - 0.87), 1 + 4 * ((a - 0.5) ** 2 + (b - 0.3) ** 2))

    rows = table(loss, 30, noise=0.01)
    picks = [ppcnb.plan(own, "y", space=SQUARE, goal="min", q=3).picks for own in (rows, rows.clip(upper=4))]
    raw, capped = (loss(each.a, each.b).min() for each in picks)
    assert rows.y.max() > 100 and raw < capped + 0.1


@pytest.mark.parametrize("control", [[], [0.0]])
def test_doses_over_six_decades_need_no_option(control):
    dose, asked = np.r_[control, np.logspace(-3, 3, 19)], pd.DataFrame({"dose": [0.003, 0.05, 0.7]})
    y = 100 * dose / (dose + 0.05) + np.random.default_rng(0).normal(size=len(dose))
    made = ppcnb.plan(pd.DataFrame({"dose": dose, "y": y}), "y")
    assert_allclose(made.predict(asked).prediction, [5.7, 50, 93.3], atol=4)
    assert made.notes[-1] == "To predict 'y', the data favour a logarithmic scale for 'dose'."


def test_a_response_over_decades_gets_the_logarithm():
    rows = table(lambda a, b: 8 * a - 2 * b - 5, 230, noise=0.2).eval("y = exp(y)")
    made = ppcnb.plan(rows[:30], "y")
    found = predicted(made, rows[30:])
    assert_allclose(found, predicted(ppcnb.plan(rows[:30], "y", log="y"), rows[30:]), rtol=0.05)
    assert held(found).mean() > 0.88 and any("logarithmic scale for 'y'" in note for note in made.notes)


@pytest.mark.parametrize(("sign", "side"), [("<", -1), (">", 1)])
def test_a_result_beyond_a_limit_counts_as_what_it_says(sign, side):
    rows = table(lambda a, b: side * (4 * a + b), 30)
    is_beyond = side * rows.y > 3.5
    made = ppcnb.plan(rows.assign(y=rows.y.where(~is_beyond, f"{sign}{3.5 * side}")), "y", goal="max")
    assert is_beyond.sum() >= 5
    assert_allclose(predicted(made, rows).prediction, rows.y, atol=0.15)
    assert ("gave >3.5" in made.verdict) == (side == 1)


def test_a_far_candidate_is_not_recommended_and_its_figures_are_finite():
    rows = table(lambda a, b: 5 * np.sqrt(a) + b, 60, noise=0.3).eval("y = exp(y)")
    pool = rows.loc[40:, ["a", "b"]]
    pool.iloc[0] = [2, 90]
    made = ppcnb.plan(rows[:40], "y", pool=pool, goal="max", q=2, log="y")
    assert made.predict(pool).upper_95.max() < 200 * rows.y.max() and "b 90" not in made.verdict
    assert float(made.verdict.split("to expect is ")[1].split()[0]) < rows.y.max()


def test_a_vague_guess_on_a_logarithmic_scale_stays_near_the_results(lab):
    rows = lab_tables.settings("p3ht")
    rows = rows.iloc[np.random.default_rng(10).permutation(len(rows))]
    found = predicted(ppcnb.plan(rows[:40], "y", seed=10), rows[40:])
    assert found.upper_95.max() > 50 * rows.y.max() and found.prediction.max() < 2 * rows.y.max()
    assert found.prediction.between(found.lower_95, found.upper_95).all()


@pytest.mark.parametrize(("noise", "a", "slack"), [(0.02, 1.5, 0.1), (0.1, 2, 0.5)])
def test_exponential_growth_is_followed_far_beyond_the_results(noise, a, slack):
    made = ppcnb.plan(table(lambda a, b: 5 * a + b, 30, noise).eval("y = exp(y)"), "y")
    found = made.predict(pd.DataFrame({"a": [a, *np.linspace(1, 8, 50)], "b": 0.5}))
    assert_allclose(found.prediction[0], np.exp(5 * a + 0.5), rtol=slack)
    assert found.prediction.between(found.lower_95, found.upper_95).all()


def test_a_linear_law_in_many_inputs_is_learnt_as_well_as_by_ridge():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(250, 30))
    truth = X @ rng.normal(size=30)
    y = truth[:50] + 0.5 * rng.normal(size=50)
    ours, ridge = BGP().fit(X[:50], y).predict(X[50:]).mean, BayesianRidge().fit(X[:50], y).predict(X[50:])
    assert np.std(ours - truth[50:]) < 1.2 * np.std(ridge - truth[50:])


def found_with_a_limit(seed, model="bgp"):
    rows = table(lambda a, b: 3 * a + b, 340, noise=0.15, seed=seed)
    told = rows[:40].assign(y=rows.y.where(rows.y > 1.5, "<1.5"))
    return predicted(ppcnb.plan(told, "y", model=model), rows[40:]).assign(
        is_below=rows.eval("3 * a + b < 1.5")
    )


def test_intervals_hold_on_both_sides_of_a_limit():
    found = pd.concat(map(found_with_a_limit, range(8)), ignore_index=True)
    assert held(found).groupby(found.is_below).mean().min() > 0.88


def test_another_model_gets_censored_results_filled_in():
    below = found_with_a_limit(0, "gp").query("is_below")
    assert (below.prediction - below.y).abs().mean() < 0.5 * (1.5 - below.y).abs().mean()


def test_sides_are_checked():
    with pytest.raises(ValueError, match="sides must hold -1, 0 or 1 for each of the 8 rows"):
        BGP().fit(range(8), range(8), sides=[1, 0])


@pytest.mark.parametrize("kind", [float, bool])
def test_a_wide_table_gets_axes_only_for_the_inputs_that_matter(kind):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(1200, 300))
    X = X if kind is float else X > 0.5
    truth, rows = 3 * X[:, 5] * X[:, 9] + 2 * X[:, 200], pd.DataFrame(X)
    model = BGP(budget="quick").fit(rows[:100], truth[:100] + 0.1 * rng.normal(size=100))
    major = set(range(300)) - set(model.diagnostics["minor_inputs"])
    assert {5, 9, 200} <= major and len(major) < 6
    assert np.std(model.predict(rows[100:]).mean - truth[100:]) < 0.1
    assert np.std(model.functions(50)(rows[100:200]).mean(axis=0) - truth[100:200]) < 0.1


def test_intervals_hold_when_one_mode_stands_for_many_hyperparameters():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(1700, 36))
    y = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 10 * X[:, 2] + rng.normal(size=1700)
    low, high = BGP(budget="quick", fit_rows=300).fit(X[:700], y[:700]).predict(X[700:]).interval()
    assert np.mean((low < y[700:]) & (y[700:] < high)) > 0.91
