import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn.datasets import load_diabetes

from ppcnb import PPCWarning, Predictive, compare, xll
from ppcnb.core.posterior import condition, kernel_predictive, rbf_kernel
from ppcnb.core.predictive import rescaled
from ppcnb.metrics.batches import BATCH_RULES, by_strips, choose_batches, most_correlated, rough_tiles
from ppcnb.metrics.cross_normalised import Reference
from ppcnb.metrics.oracle import Oracle

seeds = st.integers(0, 2**31)


def sampled(rng, n_points=30, n_draws=25):
    draws = rng.normal(size=(n_draws, 4)) @ rng.normal(size=(4, n_points)) + rng.normal(
        size=(n_draws, n_points)
    )
    return Predictive.from_samples(draws, noise_var=rng.uniform(0.1, 1, n_points))


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    return sampled(rng), sampled(rng), rng.normal(size=30)


@pytest.mark.parametrize("size", [2, 5])
def test_the_known_case_is_matched(size):
    case = json.loads((Path(__file__).parent / "cases" / "diabetes.json").read_text())
    X, y = ((a - a.mean(axis=0)) / a.std(axis=0) for a in load_diabetes(return_X_y=True))
    models = {str(s): Oracle(rbf_kernel(s), 0.5).fit(X[:88], y[:88]).predict(X[354:]) for s in (2, 5, 12)}
    expected = case["xll"][f"batch_size_{size}"]
    singly = [[xll(p, reference, y[354:], size) for p in models.values()] for reference in models.values()]
    assert_allclose(singly, expected, rtol=0, atol=1e-8)
    result = compare(models, y[354:], batch_size=size)
    assert_allclose(result.matrix, expected, rtol=0, atol=1e-8)
    if size == 5:
        assert_allclose(result.table.xllr[list(models)], case["xllr_batch_size_5"], rtol=0, atol=1e-8)


@given(seeds, st.integers(1, 12), st.sampled_from(["top_abs", "top"]))
def test_agrees_with_scipy_on_batches_found_by_sorting(seed, size, rule):
    rng = np.random.default_rng(seed)
    candidate, reference, y = sampled(rng, 12), sampled(rng, 12), rng.normal(size=12)
    strength = reference.corr(noisy=True)
    batches = np.argsort(-np.abs(strength) if rule == "top_abs" else -strength, axis=1)[:, :size]
    scale = np.sqrt(np.diag(reference.cov(noisy=True)))
    cov = candidate.corr(noisy=True) * np.outer(scale, scale)
    densities = [multivariate_normal(reference.mean[B], cov[np.ix_(B, B)]).logpdf(y[B]) for B in batches]
    assert_allclose(xll(candidate, reference, y, size, rule), np.mean(densities) / size)


@given(seeds)
def test_ignores_the_candidates_marginals_and_the_order_of_points(seed):
    rng = np.random.default_rng(seed)
    p, reference, y = sampled(rng), sampled(rng), rng.normal(size=30)
    stretch, order = 10 ** rng.uniform(-3, 3, 30), rng.permutation(30)
    cov = p.cov() * np.outer(stretch, stretch)
    other = Predictive.from_moments(1e4 * rng.normal(size=30), cov, noise_var=p.noise_var * stretch**2)
    noise_included = Predictive.from_moments(p.mean, p.cov(noisy=True), noise_var=0)
    scores = [
        xll(other, reference, y),
        xll(noise_included, reference, y),
        xll(p[order], reference[order], y[order]),
    ]
    assert_allclose(scores, xll(p, reference, y), rtol=1e-10)


@given(seeds, st.sampled_from([(1e6, 1e9), (1e-6, 0), (-3.7, 11)]), st.integers(1, 4))
def test_other_units_move_the_score_by_the_log_factor_even_with_repeated_rows(seed, units, copies):
    rng, (factor, shift) = np.random.default_rng(seed), units
    draws, y = np.tile(rng.normal(size=(2, 20, 10)), copies), rng.normal(size=10 * copies)
    before = xll(*(Predictive.from_samples(d, noise_var=0.1) for d in draws), y)
    converted = (Predictive.from_samples(factor * d + shift, noise_var=0.1 * factor**2) for d in draws)
    assert_allclose(xll(*converted, factor * y + shift), before - np.log(abs(factor)), atol=1e-8)


def test_rounding_errors_do_not_decide_ties():
    rng = np.random.default_rng(0)
    draws = np.tile(rng.normal(size=(20, 10)), 4)
    exact, rounded = (
        choose_batches(Predictive.from_samples(draws + size * rng.normal(size=draws.shape), noise_var=0.1))
        for size in (0, 1e-12)
    )
    assert_array_equal(exact, rounded)


@pytest.mark.parametrize("rule", BATCH_RULES)
def test_ties_follow_the_seed_and_favour_no_position(rule, monkeypatch):
    p = Predictive.from_moments(np.zeros(300), np.eye(300), noise_var=0.1)
    members = choose_batches(p, rule=rule, seed=3)
    assert_array_equal(members[:, 0], np.arange(300))
    assert all(len(set(row)) == 5 for row in members)
    assert np.bincount(members.ravel()).max() < 18
    assert (members != choose_batches(p, rule=rule, seed=4)).any()
    monkeypatch.setattr("ppcnb.core.covariance.SLICE_ENTRIES", 1)
    assert_array_equal(choose_batches(p, rule=rule, seed=3), members)


def test_a_stored_reference_gives_the_same_score(problem, tmp_path):
    candidate, p, y = problem
    made = Reference.of(p)
    np.savez(tmp_path / "r.npz", mean=made.mean, scale=made.scale, batches=made.batches.astype(np.uint16))
    with np.load(tmp_path / "r.npz") as stored:
        assert Reference(**stored).score(candidate, y) == xll(candidate, p, y)


@pytest.mark.parametrize(
    ("scale", "batches", "message"),
    [
        ([1, 0], [[0, 1], [1, 0]], "scale"),
        ([1], [[0, 1], [1, 0]], "scale"),
        ([1, 1], [[0.0, 1.0], [1.0, 0.0]], "whole numbers"),
        ([1, 1], [[0, 1]], "a row for each"),
        ([1, 1], [[0, 2], [1, 0]], "from 0 to 1"),
        ([1, 1], [[0, 1], [0, 1]], "start with"),
        ([1, 1], [[0, 0], [1, 0]], "twice"),
    ],
)
def test_a_damaged_reference_is_refused(scale, batches, message):
    with pytest.raises(ValueError, match=message):
        Reference([0, 0], scale, batches)


def test_y_may_be_a_column_a_list_or_pandas(problem):
    *models, y = problem
    for form in (y[:, None], list(y), pd.Series(y, index=range(30, 0, -1)), pd.DataFrame({"y": y})):
        assert xll(*models, form) == xll(*models, y)


def test_float32_with_nearly_repeated_points_is_scored():
    x = np.repeat(np.linspace(0, 3, 10), 3) + 1e-4 * np.random.default_rng(0).normal(size=30)
    cov, y = np.exp(-0.5 * (x[:, None] - x) ** 2), np.sin(x)
    single, double = (
        Predictive.from_moments(0 * x, c, noise_var=0.01) for c in (cov.astype(np.float32), cov)
    )
    assert np.linalg.eigvalsh(single.cov())[0] < 0
    assert_allclose(xll(single, double, y), xll(double, double, y), atol=1e-4)


def test_a_point_with_no_latent_variance_is_scored_without_a_warning():
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(30, 12))
    draws[:, 4] = 2
    p = Predictive.from_samples(draws, noise_var=0.1)
    with warnings.catch_warnings(action="error"):
        result = compare({"a": p, "b": sampled(rng, 12)}, rng.normal(size=12))
    assert np.isfinite(result.table).all(axis=None)


def test_five_members_are_scored_with_a_warning(problem):
    _, reference, y = problem
    with pytest.warns(PPCWarning, match="5 draws"):
        assert np.isfinite(xll(Predictive.from_samples(reference.sample(5), noise_var=0.1), reference, y))


def test_an_uncorrelated_reference_is_scored_with_a_warning(problem):
    candidate, _, y = problem
    flat = Predictive.from_moments(np.zeros(30), np.eye(30) + 1e-4, noise_var=0.1)
    with pytest.warns(PPCWarning, match="arbitrary"):
        assert np.isfinite(xll(candidate, flat, y))
    with warnings.catch_warnings(action="error"):
        xll(candidate, flat, y, batches="random")
        xll(flat, candidate, y)


@pytest.mark.filterwarnings("ignore::ppcnb.PPCWarning")
@pytest.mark.parametrize("fault", ["five draws", "repeated point", "no variance"])
def test_a_singular_batch_is_refused_by_name(problem, fault):
    good, _, y = problem
    draws = good.sample(5 if fault == "five draws" else 50)
    if fault != "five draws":
        draws[:, 1] = draws[:, 0] if fault == "repeated point" else 0
    with pytest.raises(ValueError, match=r"(?s)mine.*noise_var"):
        compare({"good": good, "mine": Predictive.from_samples(draws, noise_var=0)}, y)


def test_transposed_draws_get_a_hint(problem):
    candidate, reference, y = problem
    with pytest.raises(ValueError, match="transpose"):
        xll(Predictive.from_samples(candidate.sample(100).T, noise_var=0.1), reference, y)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.where(np.arange(30) == 7, np.nan, np.arange(30))}, "y has NaN at row 7"),
        ({"y": np.where(np.arange(30) == 9, np.inf, np.arange(30))}, "infinite value at row 9"),
        ({"y": np.ones(30)}, "constant"),
        ({"y": np.arange(29)}, "30 points, but y has 29"),
        ({"y": np.eye(30)}, "shape"),
        ({"batch_size": 31}, "31, but there are only 30"),
        ({"batch_size": 0}, "batch_size"),
        ({"batch_size": 2.5}, "batch_size"),
        ({"batches": "best"}, "top_abs"),
        ({"seed": -1}, "seed"),
        ({"candidate": np.eye(30)}, "candidate must be a Predictive"),
        ({"reference": None}, "reference must be a Predictive"),
    ],
)
def test_bad_arguments_are_refused(problem, change, message):
    with pytest.raises(ValueError, match=message):
        xll(**{**dict(zip(("candidate", "reference", "y"), problem)), **change})


@pytest.mark.parametrize("noise_var", [0.3, 1e-3, 1e-8])
def test_screening_a_gp_chooses_the_batches_that_strips_do(noise_var):
    rng = np.random.default_rng(0)
    seen, X = rng.normal(size=(300, 3)), rng.normal(size=(2100, 3))
    X[:100] = X[100:200] + 1e-5 * rng.normal(size=(100, 3))  # near ties, which rounding could reorder
    learnt = condition(rbf_kernel(1.0), seen, rng.normal(size=300), noise_var)
    p, anchors = rescaled(kernel_predictive(learnt, X, noise_var), 30.0, 1.0)[::-1], np.arange(2100)
    tile_at, error = rough_tiles(p)
    gaps = np.abs(tile_at(slice(500), slice(500, None)) - p.corr(slice(500), slice(500, None), noisy=True))
    assert (gaps.max(axis=1) <= error[:500]).all()
    assert (most_correlated(p, anchors, 4, seed=0) == by_strips(p, anchors, 4, seed=0)).all()
