"""Thompson sampling, the knowledge gradient, spending a budget, and summaries."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import norm
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge

from ppcnb import Predictive, select
from ppcnb.models.oracle import Oracle
from ppcnb.predictive import rescaled
from ppcnb.tal.optimisation import knowledge_gradient, maximise, thompson, without_correlations
from ppcnb.tal.spending import spend
from ppcnb.tal.summaries import sparse_mean, summarise

seeds = st.integers(0, 10_000)


def rbf(A, B):
    return np.exp(-0.5 * cdist(A, B, "sqeuclidean"))


def belief(seed):
    """Twelve points, among them repeats and one that is certain."""
    rng = np.random.default_rng(seed)
    draws = rng.normal(size=(6, 8))[:, rng.integers(8, size=12)]
    draws[:, 5] = 0.2
    return Predictive.from_samples(draws, noise_var=rng.uniform(0.01, 1, 12))


@pytest.mark.parametrize(("goal", "sign"), [("max", 1), ("min", -1)])
def test_thompson_picks_a_point_as_often_as_it_is_best(goal, sign):
    mean, cov = [0.4, 0, -0.3], [[1, 0.9, 0], [0.9, 1, 0], [0, 0, 0.5]]
    p = Predictive.from_moments(mean, cov, noise_var=5)
    truth = (sign * np.random.default_rng(0).multivariate_normal(mean, cov, 50_000)).argmax(axis=1)
    picks = [thompson(p, goal=goal, seed=seed)[0] for seed in range(600)]
    assert_allclose(np.bincount(picks) / 600, np.bincount(truth) / 50_000, atol=0.06)


@given(seeds, st.sampled_from(["max", "min"]))
def test_thompson_keeps_the_rules_in_any_units(seed, goal):
    p, pool, costs = belief(seed), np.arange(2, 12), np.random.default_rng(seed).uniform(1, 3, 10)
    options = {"goal": goal, "pending": [0, 4], "costs": costs, "max_cost": 9, "seed": seed}
    picks = thompson(p, pool, **options)
    assert len(set(picks)) == len(picks) and set(picks) <= set(pool) - {4}
    assert 0 <= 9 - costs[picks - 2].sum() < np.delete(costs, [2, *(picks - 2)]).min()
    assert_array_equal(thompson(rescaled(p, 1e6, 1e9), pool, **options), picks)
    assert sorted(thompson(p, q=12, goal=goal, seed=seed)) == list(range(12))


def test_thompson_weighs_improvement_against_cost():
    p = Predictive.from_moments([10, 4, 1, 5], np.zeros((4, 4)), noise_var=1)
    pool, costs = [0, 1, 2], [5, 1, 1]
    assert thompson(p, pool, costs=costs, best=0)[0] == 1
    assert thompson(p, pool, costs=costs, best=3)[0] == 0
    assert thompson(p, pool, costs=costs, best=0, pending=[3])[0] == 0
    assert thompson(p, pool, costs=costs, best=20)[0] == 0
    assert thompson(p, pool, goal="min", costs=[1, 1, 5], best=6)[0] == 1
    with pytest.raises(ValueError, match="goal must be"):
        thompson(p, goal="learn")


def test_erasing_keeps_the_marginals_only():
    p = belief(0)
    erased = without_correlations(p)
    assert_array_equal(erased.mean, p.mean)
    assert_allclose(erased.cov(noisy=True), np.diag(p.var + p.noise_var))
    assert_allclose(np.cov(erased.sample(20_000).T), np.diag(p.var), atol=0.06)


@given(seeds, st.booleans())
def test_knowledge_gradient_matches_quadrature(seed, erased):
    p = without_correlations(belief(seed)) if erased else belief(seed)
    z, pool = np.linspace(-8, 8, 4001), [0, 5, 9]
    lines = p.mean + z[:, None, None] * p.cov(pool) / np.sqrt(p.var + p.noise_var)[pool, None]
    expected = np.trapezoid(lines.max(axis=2) * norm.pdf(z)[:, None], z, axis=0) - p.mean.max()
    assert_allclose(knowledge_gradient(p, pool), expected, atol=2e-5)


@pytest.mark.parametrize("policy", ["thompson", "knowledge_gradient"])
def test_a_search_finds_the_peak(policy):
    x, asked = np.linspace(-4, 4, 41), []
    f = 2 * np.exp(-0.5 * (x - 2) ** 2) + np.exp(-0.5 * (x + 2) ** 2)
    found = maximise(Oracle(rbf, 1e-4), x, lambda row: asked.append(row) or f[row], [10], 15, policy)
    assert len(found) == len(asked) == 16
    assert found[0] == 10 and found[-1] == f.argmax()


def test_spending_with_a_fixed_kernel_is_one_batch():
    rng = np.random.default_rng(0)
    X, y, costs = rng.uniform(0, 4, (30, 2)), rng.normal(size=30), rng.uniform(1, 5, 30)
    model, targets = Oracle(rbf, 0.1), np.arange(20, 30)
    rows, p = spend(model, X, y.item, [0], targets, costs, max_cost=12)
    before = Oracle(rbf, 0.1).fit(X[:1], y[:1]).predict(X)
    assert_array_equal(rows, select(before, np.arange(1, 30), targets, costs=costs[1:], max_cost=12).indices)
    assert_allclose(p.mean, Oracle(rbf, 0.1).fit(X[[0, *rows]], y[[0, *rows]]).predict(X).mean)
    blind = spend(model, X, y.item, [0], targets, costs, max_cost=12, cost_aware=False).rows
    assert blind[0] == select(before, np.arange(1, 30), targets).indices[0] and costs[blind].sum() <= 12


def test_a_summary_takes_one_point_from_each_cluster_largest_first():
    cluster = np.repeat([0, 1, 2], [35, 60, 45])
    X = 10 * np.eye(3)[cluster] + 0.05 * np.random.default_rng(0).normal(size=(140, 3))
    assert_array_equal(cluster[summarise(X, 3, lengthscale=1)], [1, 2, 0])


def test_the_sparse_mean_is_ridge_regression_on_nystroem_features():
    rng = np.random.default_rng(0)
    X, y, new = rng.normal(size=(50, 3)), rng.normal(size=(50, 2)), rng.normal(size=(7, 3))
    features = Nystroem(gamma=0.5 / 2**2, n_components=8, random_state=0).fit(X[:8]).transform
    expected = Ridge(alpha=0.1, fit_intercept=False).fit(features(X), y).predict(features(new))
    assert_allclose(sparse_mean(X, y, X[[*range(8), 0]], new, lengthscale=2), expected, atol=1e-7)
