"""bgp, the committee and the control, and how all models treat small and awkward tables."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.utils.estimator_checks import check_estimator

import ppcnb
from ppcnb.metrics.cross_normalised import marginal_log_likelihood
from ppcnb.models import FitError, as_sklearn, bgp, explanations, make_model

LETTERS = np.array(list("abcdefgh"))


def held(p, y):
    lower, upper = p.interval()
    return np.mean((lower <= y) & (y <= upper))


def reaction(rng, n):
    """Two categories and an amount, with effects drawn afresh."""
    base, ligand, heat = rng.integers(4, size=n), rng.integers(8, size=n), rng.uniform(0, 3, n)
    y = rng.normal(size=4)[base] + rng.normal(size=8)[ligand] + np.sin(heat) + 0.3 * rng.normal(size=n)
    return pd.DataFrame({"base": LETTERS[base], "ligand": LETTERS[ligand], "heat": heat}), y


def test_bgp_is_honest_on_fifteen_rows_and_predicts_better_than_gp():
    found = {"bgp": [], "gp": []}
    for seed in range(15):
        X, y = reaction(np.random.default_rng(seed), 115)
        for name, scores in found.items():
            p = make_model(name, seed=seed).fit(X[:15], y[:15]).predict(X[15:])
            scores.append([held(p, y[15:]), marginal_log_likelihood(p, y[15:])])
    (coverage, likelihood), (_, gp_likelihood) = (np.mean(each, axis=0) for each in found.values())
    assert 0.9 < coverage < 0.99 and likelihood > gp_likelihood


def test_a_few_pairs_that_agree_do_not_make_bgp_sure_of_a_law_with_many_levels():
    X = pd.DataFrame({"ligand": [*"aabbccddefgh"], "base": [*"pqpqrsprsqrt"], "solvent": [*"wxyzzzzyxzzy"]})
    y = np.array([80.2, 80.0, 76.5, 76.9, 84.1, 83.3, 82.6, 82.4, 12.0, 71.0, 66.0, 45.0])
    untried = pd.DataFrame({"ligand": ["a"], "base": ["t"], "solvent": ["y"]})
    lower, upper = make_model("bgp").fit(X, y).predict(untried).interval()
    assert upper - lower > y.std()


@settings(max_examples=5)
@given(st.permutations("abcdefgh"))
def test_the_names_of_levels_mean_nothing_to_bgp(names):
    X, y = reaction(np.random.default_rng(0), 30)
    renamed = X.assign(ligand=X.ligand.map(dict(zip("abcdefgh", names))))
    p, q = (make_model("bgp", "quick").fit(each[:20], y[:20]).predict(each[20:]) for each in (X, renamed))
    assert_allclose(p.mean, q.mean, atol=1e-6)
    assert_allclose(p.cov(), q.cov(), atol=1e-6)


@pytest.mark.parametrize("name", ["bgp", "gp"])
def test_a_row_with_a_large_known_error_counts_for_little(name):
    X = np.linspace(0, 1, 21)[:, None]
    y, sd = X[:, 0].copy(), np.full(21, 0.01)
    y[10], sd[10] = 3, 10
    assert abs(make_model(name).fit(X, y, noise_var=sd**2).predict(X[10:11]).mean[0] - 0.5) < 0.02


def test_bgps_cheaper_methods_agree_with_sampling(monkeypatch):
    X, y = reaction(np.random.default_rng(0), 250)
    found = {}
    for limits in [{}, {"SAMPLED_ROWS": 100}, {"EXACT_ROWS": 120, "INDUCING_POINTS": 110}]:
        for name, limit in limits.items():
            monkeypatch.setattr(explanations if name == "SAMPLED_ROWS" else bgp, name, limit)
        model = make_model("bgp").fit(X[:150], y[:150])
        found[model.diagnostics["method"]] = marginal_log_likelihood(model.predict(X[150:]), y[150:])
    assert_allclose([found["peak"], found["sparse"]], found["sampled"], atol=0.06)


@pytest.mark.parametrize("name", ["bgp", "gp"])
def test_four_readings_of_a_sample_are_as_good_as_their_average(name):
    readings = ppcnb.read_table(Path(__file__).parent / "cases" / "faults" / "four_readings.csv")
    others = ppcnb.read_table(Path(__file__).parent / "cases" / "faults" / "pool.csv").drop(columns="id")
    averages = readings.groupby(list(others), as_index=False)["yield"].mean()
    long_chain = {"steps": 1000, "n_draws": 50} if name == "bgp" else {}  # two short ones differ by chance
    p, q = (
        make_model(name, **long_chain).fit(rows[list(others)], rows["yield"]).predict(others)
        for rows in (readings, averages)
    )
    widths = [np.sqrt(each.var + each.noise_var).mean() for each in (p, q)]
    assert_allclose(*widths, rtol=0.15)
    assert np.abs(p.mean - q.mean).mean() < 0.2 * widths[1]


def test_gp_finds_a_fast_wave():
    x = np.arange(120.0)[:, None]
    wave = 2 * np.sin(2 * np.pi * x[:, 0] / 12)
    p = make_model("gp").fit(x, wave + np.random.default_rng(0).normal(0, 0.3, 120)).predict(x)
    assert np.sqrt(np.mean((p.mean - wave) ** 2)) < 0.2


def test_laplace_survives_an_outlier_or_says_so():
    X = np.random.default_rng(0).uniform(-2, 2, (60, 2))
    y = np.sin(X[:, 0]) + X[:, 1]
    y[0] = 40
    with pytest.raises(FitError, match="collapsed.*outlier"):
        make_model("laplace", "quick").fit(X[:30], y[:30])
    y[0] = 10
    p = make_model("laplace", "quick").fit(X[:30], y[:30]).predict(X[30:])
    assert np.corrcoef(p.mean, y[30:])[0, 1] > 0.8 and held(p, y[30:]) > 0.85
    assert ppcnb.select(p, q=3).indices.tolist() != [0, 1, 2] and (p.var / p.noise_var).max() > 0.01


@pytest.mark.parametrize(("name", "copies"), [("gp", 1), ("hmc", 6), ("ensemble", 6), ("dropout", 6)])
def test_too_few_rows_or_exact_copies_raise_a_warning(name, copies):
    X = np.linspace(0, 1, 2 if copies == 1 else 8).repeat(copies)[:, None]
    with pytest.warns(ppcnb.PPCWarning, match="intervals"):
        make_model(name, "quick", steps=12).fit(X, np.sin(5 * X[:, 0]))


class Line:
    """Sure of a slope, whatever the data say."""

    def __init__(self, slope):
        self.slope = slope

    def fit(self, X, y):
        self.n_rows = len(y)
        return self

    def predict(self, X):
        return ppcnb.Predictive.from_moments(self.slope * X[:, 0], 1e-6 * np.eye(len(X)), noise_var=0.01)


def test_a_committees_disagreement_is_its_covariance():
    X = np.linspace(1, 2, 6)[:, None]  # too few rows to weigh by
    p = make_model("committee", members=[Line(1), Line(3)]).fit(X, 2 * X[:, 0]).predict(X)
    assert_allclose(p.mean, 2 * X[:, 0])
    assert_allclose(p.cov(), X @ X.T, atol=1e-5)


@pytest.mark.parametrize("validated", [False, True])
def test_a_committee_trusts_the_member_that_is_right_and_trains_it_on_every_row(validated):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 1))
    y, members = X[:, 0] + 0.1 * rng.normal(size=400), {"right": Line(1), "wrong": Line(3)}
    model = make_model("committee", members=members).fit(
        X[:200], y[:200], (X[200:], y[200:]) if validated else None
    )
    assert model.diagnostics["weights"]["right"] > 0.9
    assert model._members["right"].n_rows == 200 and not hasattr(members["right"], "n_rows")


def test_copies_among_the_held_out_rows_do_not_shrink_a_committees_noise():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=160), "kind": rng.choice(LETTERS[:2], 160)})
    y = np.sin(X.x.to_numpy()) + 0.5 * rng.normal(size=160)
    once, twice = (
        make_model("committee", "quick", members=["gp", "blind"])
        .fit(X[:60], y[:60], (X.iloc[rows], y[rows]))
        .diagnostics["factors"]
        for rows in (np.arange(60, 160), np.arange(60, 160).repeat(2))
    )
    assert twice == pytest.approx(once, rel=0.02)


def test_a_committee_does_not_reward_a_member_for_memorising():
    class Memory(Line):
        def fit(self, X, y):
            self.seen = dict(zip(X[:, 0], y))
            return self

        def predict(self, X):
            means = [self.seen.get(x, 5.0) for x in X[:, 0]]
            return ppcnb.Predictive.from_moments(means, 1e-6 * np.eye(len(X)), noise_var=0.01)

    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1))
    model = make_model("committee", members={"line": Line(1), "memory": Memory(0)})
    assert model.fit(X, X[:, 0] + 0.1 * rng.normal(size=200)).diagnostics["weights"]["line"] > 0.9


def test_scikit_learns_checks():
    results = check_estimator(as_sklearn(make_model("bgp", "quick", steps=4, n_draws=2)), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40
