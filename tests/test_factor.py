"""Predictions that are factors: their files, picks from them, and picks from too few draws."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ppcnb import PPCWarning, Predictive, select
from ppcnb.core.predictive import rescaled


def twins(n, k, noise_var, seed=0):
    """One belief as a factor and as a matrix. Some points are repeated, and one is known exactly."""
    rng = np.random.default_rng(seed)
    factor = np.cos(rng.normal(size=(n, 3)) @ rng.normal(size=(3, k)) + rng.uniform(0, 6, k))
    factor[:5], factor[5] = factor[-5:], 0
    mean, noise = np.zeros(n), noise_var * rng.uniform(1, 3, n)
    return (
        Predictive.from_factor(mean, factor, noise_var=noise),
        Predictive.from_moments(mean, factor @ factor.T, noise_var=noise),
    )


@given(st.integers(0, 999), st.integers(1, 12), st.sampled_from([1.0, 1e-2, 1e-4]), st.booleans())
def test_picks_from_a_factor_are_those_from_the_matrix(seed, k, noise_var, priced):
    rng = np.random.default_rng(seed)
    pool, pending = rng.permutation(120)[: rng.integers(25, 120)], rng.integers(120, size=rng.integers(4))
    options = {"pool": pool, "targets": range(100, 120), "q": 20, "method": "variance", "pending": pending}
    options |= {"weights": rng.uniform(size=20)}
    options |= {"costs": rng.uniform(1, 4, len(pool)), "max_cost": 25} if priced else {}
    factor, matrix = twins(120, k, noise_var, seed)
    ours, theirs = select(rescaled(factor, 1e3, 5), **options), select(matrix, **options)
    assert_array_equal(ours.indices, theirs.indices)
    assert_allclose(ours.gains, theirs.gains, atol=1e-7)


def test_picks_outside_the_shortlist_are_found():
    factor, matrix = twins(2500, 30, 0.01)
    ours, theirs = (select(p, None, slice(100), 80, "variance").indices for p in (factor, matrix))
    assert_array_equal(ours, theirs)


def test_a_factor_needs_no_block():
    p = Predictive.from_factor(
        np.zeros(50_000), np.random.default_rng(0).normal(size=(50_000, 4)), noise_var=1
    )
    picks = select(p, q=5, method="variance", max_gb=0.01)
    assert len(set(picks.indices)) == 5 and (picks.gains > 0).all()


def test_next_to_no_noise_still_gives_distinct_picks():
    with pytest.warns(PPCWarning, match="too little to resolve"):
        picks = select(twins(200, 6, 1e-30)[0], q=40, method="variance")
    assert len(set(picks.indices)) == 40 and np.isfinite(picks.gains).all()


def test_a_factor_is_saved_as_a_factor(tmp_path):
    p = twins(300, 4, 0.1)[0]
    p[::2].save(tmp_path / "p.npz")
    with np.load(tmp_path / "p.npz") as stored:
        assert stored["format_version"] == 2 and stored["factor"].shape == (150, 4)
    again = Predictive.load(tmp_path / "p.npz")
    assert again.n_draws is None
    assert_array_equal(again.sample(3, noisy=True), p[::2].sample(3, noisy=True))


@pytest.mark.parametrize("factor", [np.ones((2, 5)), np.ones(5), np.ones((5, 0)), np.full((5, 2), np.nan)])
def test_a_bad_factor_is_refused(factor):
    with pytest.raises(ValueError, match="factor"):
        Predictive.from_factor(np.zeros(5), factor, noise_var=1)


@pytest.mark.parametrize("method", ["batchmig", "variance", "mig"])
def test_few_draws_teach_as_much_as_random_picks(method):
    x = np.random.default_rng(0).normal(size=(400, 2))
    truth = Predictive.from_moments(np.zeros(400), np.exp(-np.square(x[:, None] - x).sum(2)), noise_var=0.01)

    def left(picks):
        cross = truth.cov(picks)
        return np.mean(truth.var - (cross * np.linalg.solve(truth[picks].cov(noisy=True), cross)).sum(0))

    found = []
    for seed in range(10):
        p = Predictive.from_samples(truth.sample(5, seed), noise_var=0.01)
        with pytest.warns(PPCWarning, match="can inform only 4"):
            guarded = select(p, q=60, method=method, seed=seed)
        trusting, random = (
            select(p, q=60, method=method, trust_draws=True),
            select(p, q=60, method="random", seed=seed),
        )
        found.append([left(each.indices) for each in (guarded, random, trusting)])
    guarded, random, trusting = np.mean(found, axis=0)
    assert guarded < 1.1 * random and trusting > 1.5 * random


def test_pending_points_use_up_the_draws():
    p = Predictive.from_samples(np.random.default_rng(0).normal(size=(4, 50)), noise_var=0.1)
    with pytest.warns(PPCWarning, match="can inform only 0"):
        picks = select(p, q=5, pending=[0, 1, 2])
    assert_array_equal(picks.indices, select(p, q=5, pending=[0, 1, 2], method="random").indices)
