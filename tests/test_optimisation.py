"""Picks for the best point."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ppcnb import Predictive
from ppcnb.predictive import rescaled
from ppcnb.tal.batch import Batch
from ppcnb.tal.thompson import thompson, without_correlations

seeds = st.integers(0, 10_000)


def belief(seed):
    """Twelve points, among them repeats and one that is certain."""
    rng = np.random.default_rng(seed)
    draws = rng.normal(size=(6, 8))[:, rng.integers(8, size=12)]
    draws[:, 5] = 0.2
    return Predictive.from_samples(draws, noise_var=rng.uniform(0.01, 1, 12))


@given(seeds)
def test_thompson_keeps_the_rules_in_any_units(seed):
    p, pool, costs = belief(seed), np.arange(2, 12), np.random.default_rng(seed).uniform(1, 3, 10)
    options = {"pool": pool, "pending": [0, 4], "costs": costs, "max_cost": 9}
    picks = thompson(p.sample(9, seed), Batch(12, **options))
    assert len(set(picks)) == len(picks) and set(picks) <= set(pool) - {4}
    assert 0 <= 9 - costs[picks - 2].sum() < np.delete(costs, [2, *(picks - 2)]).min()
    assert_array_equal(thompson(rescaled(p, 1e6, 1e9).sample(9, seed), Batch(12, **options)), picks)
    assert sorted(thompson(p.sample(12, seed), Batch(12, q=12))) == list(range(12))


@pytest.mark.parametrize(("best", "pending", "pick"), [(0, [], 1), (3, [], 0), (0, [3], 0), (20, [], 0)])
def test_thompson_weighs_improvement_against_cost(best, pending, pick):
    batch = Batch(4, [0, 1, 2], pending=pending, costs=[5, 1, 1])
    assert thompson(np.array([[10.0, 4, 1, 5]]), batch, best) == [pick]


def test_erasing_keeps_the_marginals_only():
    p = belief(0)
    erased = without_correlations(p)
    assert_array_equal(erased.mean, p.mean)
    assert_allclose(erased.cov(noisy=True), np.diag(p.var + p.noise_var))
    assert_allclose(np.cov(erased.sample(20_000).T), np.diag(p.var), atol=0.06)
