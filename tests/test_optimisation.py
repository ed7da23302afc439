"""Picks for the best point, and for the best front."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from ppcnb import Predictive
from ppcnb.core.predictive import rescaled
from ppcnb.tal.batch import Batch
from ppcnb.tal.hypervolume import Front, expected_gains, merits_of, non_dominated
from ppcnb.tal.improvement import Aim, thompson, without_correlations
from ppcnb.tal.learning import information_gains
from ppcnb.tal.selection import select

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


def hypervolume(merits, corner):
    """By inclusion and exclusion."""
    sides = np.maximum(merits - corner, 0)
    subsets = (some for size in range(len(sides)) for some in combinations(sides, size + 1))
    return sum(-((-1) ** len(some)) * np.min(some, axis=0).prod() for some in subsets)


AIMS = [Aim(), Aim(sign=-1), Aim(window=(2.5, 2.8)), Aim(ceiling=3)]


@given(seeds, st.integers(1, 4))
def test_a_certain_result_gains_its_exact_hypervolume(seed, count):
    rng = np.random.default_rng(seed)
    aims = [AIMS[k] for k in rng.permutation(4)[:count]]
    results = rng.integers(-4, 5, (6, count)) / 2  # with ties
    results[0], could_win = -2.5, rng.random(6) < 0.8
    merits, new = merits_of(aims, results), rng.uniform(-3, 4, (1, count))
    corner = merits.min(axis=0) - 0.1 * np.ptp(results, axis=0)
    before = merits[could_win]
    gain = hypervolume(np.vstack([before, merits_of(aims, new)]), corner) - hypervolume(before, corner)
    assert_allclose(Front.of(aims, results, could_win).gain(new.T, 0 * new.T), gain, atol=1e-9)
    beaten = [((merits >= row).all(axis=1) & (merits > row).any(axis=1)).any() for row in merits]
    assert_array_equal(~non_dominated(merits), beaten)


def test_a_doubtful_result_gains_the_mean_over_its_outcomes():
    front = Front.of(AIMS[1:], np.random.default_rng(0).normal(size=(8, 3)))
    means, stds = np.array([[-0.5], [2], [2.5]]), np.array([[0.5], [1], [0.8]])
    quantiles = norm.ppf((np.arange(40) + 0.5) / 40)
    outcomes = means + stds * np.reshape(np.meshgrid(*[quantiles] * 3), (3, -1))
    assert_allclose(front.gain(means, stds), front.gain(outcomes, 0 * outcomes).mean(), rtol=0.01)


def picks_of(ps, aims, results, chance=1.0, **options):
    batch = Batch(len(ps[0]), **options)
    return batch.fill(expected_gains(ps, batch, Front.of(aims, results), chance, 1.5), chance)


@given(seeds, st.sampled_from([1e6, -1e-6]))
def test_units_and_signs_change_no_pick(seed, scale):
    ps, results = [belief(seed + k) for k in range(3)], np.random.default_rng(seed).normal(size=(5, 3))
    picks = picks_of(ps, [Aim(), Aim(), Aim(window=(0, 0.5))], results, q=4, pending=[0])
    ps[1:] = [rescaled(p, scale, 7 * scale) for p in ps[1:]]
    results[:, 1:] = scale * (results[:, 1:] + 7)
    aims = [Aim(), Aim(np.sign(scale)), Aim(window=tuple(sorted([7 * scale, 7.5 * scale])))]
    assert_array_equal(picks_of(ps, aims, results, q=4, pending=[0]), picks)


def test_pending_runs_count_as_picks_do():
    ps, results = [belief(1), belief(2)], np.random.default_rng(0).normal(size=(5, 2))
    picks = picks_of(ps, AIMS[:2], results, q=5)
    assert_array_equal(picks_of(ps, AIMS[:2], results, q=3, pending=picks[:2]), picks[2:])


def test_a_pending_run_that_will_not_count_sets_no_bar():
    p = Predictive.from_moments([10, 2, 0], np.diag([0.01, 0.01, 1]), noise_var=0.1)
    results = np.array([[0.0], [1]])
    assert picks_of([p], [Aim()], results, np.array([0.01, 1, 1]), pending=[0]) == [1]
    assert picks_of([p], [Aim()], results, pending=[0]) == [2]


@pytest.mark.parametrize("aim", [Aim(window=(0.5, 2)), Aim(ceiling=0.5)])
def test_once_the_aim_is_met_picks_are_likely_hits_and_apart(aim):
    x = np.linspace(0, 10, 1001)
    p = Predictive.from_moments(np.sin(x), 0.04 * np.exp(-0.5 * (x[:, None] - x) ** 2), noise_var=0.04)
    picks = x[picks_of([p], [aim], np.array([[-1], [0.5]]), q=4)]
    assert (np.sin(picks) > 0.5).all() and np.diff(np.sort(picks)).min() > 0.3


@given(seeds)
def test_learning_one_response_is_select(seed):
    p, targets, costs = belief(seed), np.arange(4, 10), np.random.default_rng(seed).uniform(1, 3, 12)
    batch = Batch(12, q=4, pending=[1], costs=costs)
    picks = batch.fill(information_gains([p], batch, targets))
    assert_array_equal(picks, select(p, None, targets, 4, pending=[1], costs=costs).indices)
