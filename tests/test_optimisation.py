"""Picks for the best point."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ppcnb import Predictive
from ppcnb.predictive import rescaled
from ppcnb.tal.optimisation import thompson, without_correlations

seeds = st.integers(0, 10_000)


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
