"""`select` against known picks, brute force and awkward input."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_diabetes

import ppcnb
from ppcnb import PPCWarning, Predictive
from ppcnb.tal.information import batch_information

select = partial(ppcnb.select, trust_draws=True)  # these beliefs are exactly their few draws
METHODS = ["batchmig", "mig", "tig", "random"]
each_method = pytest.mark.parametrize("method", METHODS)
seeds = st.integers(0, 10_000)


def rbf(A, B, lengthscale=1.0):
    return np.exp(-0.5 * cdist(A, B, "sqeuclidean") / lengthscale**2)


def belief(seed, n=14):
    rng = np.random.default_rng(seed)
    draws = rng.normal(size=(rng.integers(3, 20), n)) * rng.uniform(0.2, 3, n)
    return Predictive.from_samples(draws, noise_var=10 ** rng.uniform(-3, 1, n))


def information(p, batch, targets, weights=None):
    """BatchMIG from determinants: H(y) - H(y | f(u))."""
    if not len(batch):
        return 0.0
    noisy = p.cov(batch, batch) + np.diag(p.noise_var[batch])
    given_target = [noisy - p.cov(batch, [u]) @ p.cov([u], batch) / p.var[u] for u in targets]
    return 0.5 * np.average(np.linalg.slogdet(noisy)[1] - np.linalg.slogdet(given_target)[1], weights=weights)


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | environment, text=True, timeout=300)


@pytest.mark.parametrize("method", ["tig", "mig", "batchmig"])
def test_matches_the_picks_of_the_authors_code(method):
    expected = json.loads((Path(__file__).parent / "cases" / "diabetes.json").read_text())["picks"][method]
    X = load_diabetes().data
    K = rbf(*[(X - X.mean(axis=0)) / X.std(axis=0)] * 2, lengthscale=5)
    cov = K[88:, 88:] - K[88:, :88] @ np.linalg.solve(K[:88, :88] + 0.5 * np.eye(88), K[:88, 88:])
    p = Predictive.from_moments(np.zeros(354), cov, noise_var=0.5)
    assert list(select(p, pool=range(266), targets=range(266, 354), q=8, method=method).indices) == expected


@given(seeds, st.sampled_from(["none", "few", "all differ"]), st.booleans(), st.integers(0, 3))
def test_greedy_is_brute_force_greedy(seed, weighting, priced, n_pending):
    p, rng = belief(seed), np.random.default_rng(seed)
    pool, targets, pending = rng.permutation(14)[:9], rng.choice(14, 5), list(rng.choice(14, n_pending))
    weights = {"none": None, "few": [2, 0, 1, 2, 1], "all differ": rng.uniform(size=5)}[weighting]
    costs = rng.uniform(1, 4, 9) if priced else np.ones(9)
    picks = select(p, pool, targets, 4, pending=pending, weights=weights, costs=costs if priced else None)
    batch = list(pending)
    for index, gain in zip(picks.indices, picks.gains, strict=True):
        before = information(p, batch, targets, weights)
        added = np.array([information(p, [*batch, i], targets, weights) - before for i in pool])
        best = np.where(np.isin(pool, batch), -np.inf, added / costs).argmax()
        assert index == pool[best]
        assert_allclose(gain, added[best], rtol=1e-6, atol=1e-9)
        batch.append(index)


@given(seeds, st.sampled_from(["batchmig", "random"]))
def test_gains_sum_to_the_closed_form(seed, method):
    p, targets = belief(seed), np.arange(6, 14)
    picks = select(p, np.arange(10), targets, 7, method, seed=seed)
    assert_allclose(picks.gains.sum(), information(p, picks.indices, targets), rtol=1e-7)
    assert_allclose(picks.gains.sum(), batch_information(p, picks.indices, targets), rtol=1e-7)


@given(seeds, st.sampled_from([[], [1, 12]]))
def test_mig_and_tig_take_the_top_given_what_is_pending(seed, pending):
    p, pool, targets = belief(seed), np.setdiff1d(np.arange(10), pending), np.arange(8, 14)
    mig = [information(p, [*pending, i], targets) - information(p, pending, targets) for i in pool]
    cross = p.cov(pending, pool)
    explained = (cross * np.linalg.solve(p.cov(pending, pending, noisy=True), cross)).sum(axis=0)
    tig = 0.5 * np.log1p((p.var[pool] - explained) / p.noise_var[pool])
    for method, gains in [("mig", np.array(mig)), ("tig", tig)]:
        picks, top = select(p, np.arange(10), targets, 4, method, pending=pending), np.argsort(-gains)[:4]
        assert_array_equal(picks.indices, pool[top])
        assert_allclose(picks.gains, gains[top], rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("method", ["batchmig", "mig"])
def test_a_pool_of_several_bands_and_a_small_part_of_the_points(method):
    p = Predictive.from_samples(np.random.default_rng(0).normal(size=(6, 90_000)), noise_var=0.5)
    pool, targets, pending = np.arange(20_000)[::-1] * 4, np.array([5, 8, 89_999]), [7]
    whitened = p.cov(pending) / np.sqrt(p.var[7] + 0.5)
    var, cross = p.var - whitened[0] ** 2, p.cov(pool, targets) - whitened[:, pool].T @ whitened[:, targets]
    mig = -0.5 * np.log1p(-(cross**2) / np.outer(var[pool] + 0.5, var[targets])).mean(axis=1)
    picks = select(p, pool, targets, 5, method, pending=pending)
    assert picks.indices[0] == pool[mig.argmax()]
    if method == "mig":
        assert_allclose(picks.gains, np.sort(mig)[::-1][:5])
    else:
        total = information(p, [7, *picks.indices], targets) - information(p, pending, targets)
        assert_allclose(picks.gains.sum(), total)


@pytest.mark.parametrize("noise", [1e-8, 1e20])
@pytest.mark.parametrize("weights", [None, np.arange(1, 601)], ids=["equal", "all differ"])
def test_products_neither_underflow_nor_round_to_one(noise, weights):
    p = Predictive.from_moments(np.zeros(600), np.ones((600, 600)), noise_var=noise)
    assert_allclose(select(p, [0], q=1, weights=weights).gains, 0.5 * np.log1p(1 / noise), rtol=1e-7)


@pytest.mark.parametrize("n_values", [3, 10**9])
def test_many_weighted_targets_in_long_runs_or_singly(n_values):
    p, pool, targets = belief(0, n=500), np.arange(300), np.arange(250, 500)
    weights = 1 + np.random.default_rng(0).integers(n_values, size=250)
    picks = select(p, pool, targets, 3, weights=weights)
    assert_allclose(picks.gains.sum(), information(p, picks.indices, targets, weights))
    shares = p.cov(pool, targets) ** 2 / np.outer((p.var + p.noise_var)[pool], p.var[targets])
    every = select(p, pool, targets, 300, "mig", weights=weights)
    assert_allclose(every.gains, -0.5 * np.average(np.log1p(-shares), axis=1, weights=weights)[every.indices])


@each_method
@given(seed=seeds, max_cost=st.floats(4, 30))
def test_a_budget_is_kept_and_used(method, seed, max_cost):
    costs = np.random.default_rng(seed).uniform(1, 4, 14)
    picks = select(belief(seed), method=method, costs=costs, max_cost=max_cost, pending=[3])
    left = max_cost - costs[picks.indices].sum()
    assert left >= -1e-9 and 3 not in picks.indices and len(picks.gains) == len(picks)
    assert (np.delete(costs, [3, *picks.indices]) > left).all()


def test_q_and_max_cost_both_bind():
    assert len(select(belief(0), q=2, costs=np.ones(14), max_cost=9)) == 2
    assert len(select(belief(0), q=9, costs=np.full(14, 0.1), max_cost=0.3)) == 3


def test_random_picks_follow_the_seed_and_are_uniform():
    p = belief(0, n=4)
    first = [select(p, method="random", costs=[1, 1, 1, 50], seed=seed).indices[0] for seed in range(400)]
    assert_allclose(np.bincount(first), 100, atol=30)
    assert first[:20] == [select(p, method="random", seed=seed).indices[0] for seed in range(20)]


@each_method
@pytest.mark.parametrize(("scale", "shift"), [(1e6, 1e9), (1, 1e9), (1e-9, 0), (3.7, -2), (1e60, 0)])
def test_units_change_no_pick_even_among_repeated_rows(method, scale, shift):
    rng = np.random.default_rng(1)
    draws = rng.normal(size=(40, 25))[:, rng.integers(25, size=103)]
    here, there = (
        select(Predictive.from_samples(a * draws + b, noise_var=0.1 * a**2), q=30, method=method)
        for a, b in [(1, 0), (scale, shift)]
    )
    assert_array_equal(here.indices, there.indices)
    assert_allclose(here.gains, there.gains, rtol=1e-5)


@each_method
@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:noise_var is below")
@pytest.mark.parametrize("noise", [1e-2, 1e-10, 1e-16, 1e-300])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_repeats_tiny_noise_and_certain_points(method, noise, dtype):
    x = np.repeat(np.linspace(0, 3, 20), 3)[:, None]
    certain = np.arange(60) % 7 == 0
    cov = (rbf(x, x) * np.outer(~certain, ~certain)).astype(dtype)
    picks = select(Predictive.from_moments(np.zeros(60), cov, noise_var=noise), q=60, method=method)
    assert sorted(picks.indices) == list(range(60))
    assert np.isfinite(picks.gains).all() and (picks.gains >= 0).all()
    assert_array_equal(picks.gains[certain[picks.indices]], 0)


def test_tiny_noise_still_gives_the_right_gains():
    # Three independent values, each measurable twice.
    p = Predictive.from_moments(np.zeros(6), np.kron(np.eye(3), np.ones((2, 2))), noise_var=1e-10)
    picks = select(p, q=6)
    assert_array_equal(picks.indices[:3], [0, 2, 4])
    assert_allclose(picks.gains, np.repeat([np.log(1e10), np.log(2)], 3) / 6, rtol=1e-4)


def test_noise_too_small_to_resolve_is_reported():
    with pytest.warns(PPCWarning, match="too little to resolve"):
        select(Predictive.from_moments([0, 0], np.eye(2), noise_var=1e-20))


def test_any_kind_of_array_serves_and_none_is_changed():
    p, weights, costs = belief(0), np.arange(1.0, 5), np.arange(1.0, 11)
    state, cov = np.random.get_state()[1].copy(), p.cov()  # noqa: NPY002
    plain = select(p, np.arange(10), np.arange(10, 14), 3, weights=weights, costs=costs)
    other = select(p, np.arange(14) < 10, slice(-4, None), 3, weights=pd.Series(weights), costs=list(costs))
    assert_array_equal(plain.indices, other.indices)
    assert_array_equal(weights, np.arange(1, 5))
    assert_array_equal(costs, np.arange(1, 11))
    assert_array_equal(p.cov(), cov)
    assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"q": 15}, "q is 15.*only 14"),
        ({"q": 14, "pending": [0]}, "13 points that are not pending"),
        ({"q": 0}, "q must be"),
        ({"q": 2.5}, "q must be"),
        ({"method": "best"}, "method must be one of batchmig"),
        ({"pool": []}, "pool has only 0"),
        ({"pool": [1, 1]}, "pool lists position 1"),
        ({"pool": [14]}, "pool holds position 14"),
        ({"targets": []}, "targets is empty"),
        ({"targets": [0.5]}, "targets must be"),
        ({"pending": [99]}, "pending holds"),
        ({"weights": [1, 2]}, "weights has 2 values for 14"),
        ({"weights": np.zeros(14)}, "weights are all 0"),
        ({"weights": -np.ones(14)}, "weights is negative"),
        ({"costs": np.arange(14)}, "costs is 0 at row 0"),
        ({"costs": np.full(14, np.nan)}, "costs has NaN"),
        ({"max_cost": 3}, "max_cost needs costs"),
        ({"costs": np.full(14, 5), "max_cost": 3}, "cheapest point costs 5"),
        ({"seed": -1}, "seed must be"),
        ({"p": np.eye(3)}, "p must be a Predictive"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        select(**{"p": belief(0), **arguments})


@each_method
def test_no_noise_is_refused(method):
    with pytest.raises(ValueError, match="noise_var is 0"):
        select(Predictive.from_moments([0, 0], np.eye(2), noise_var=0), method=method)


def test_a_job_too_large_is_refused_with_its_size():
    p = Predictive.from_samples(np.random.default_rng(0).normal(size=(2, 200_000)), noise_var=1)
    with pytest.raises(ValueError, match=r"200,000 targets needs 320\.\d+ GB"):
        select(p, q=5)
    assert len(select(p, q=5, method="tig")) == len(select(p, q=5, method="random")) == 5


@pytest.mark.parametrize(
    "prediction",
    [
        "ppcnb.Predictive.from_samples(rng.normal(size=(200, 100_500)), noise_var=0.1)",
        "ppcnb.models.GP(steps=3).fit(X[:320], np.sin(X[:320]).sum(axis=1)).predict(X)",
    ],
    ids=["draws", "gp"],
)
def test_100_000_candidates_take_under_2_gb(prediction):
    code = f"""
import resource, sys, numpy as np, ppcnb
rng = np.random.default_rng(0)
X = rng.normal(size=(100_500, 4))
p = {prediction}
assert getattr(p._covariance, "kept", None) is None
assert len(set(ppcnb.select(p, slice(100_000), slice(100_000, None), q=2).indices)) == 2
if sys.platform == "linux":  # there ru_maxrss would start from the parent's peak
    print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024)
else:
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
    assert int(run_python(code)) < 2e9


def test_threads_change_nothing_load_no_torch_and_allow_a_fork():
    code = """
import os, sys, threading, numpy as np, ppcnb
p = ppcnb.Predictive.from_samples(np.random.default_rng(0).normal(size=(20, 1300)), noise_var=0.1)
picks = ppcnb.select(p, q=4, progress=False)
assert not {"torch", "matplotlib"} & set(sys.modules)
assert not [thread for thread in threading.enumerate() if "ThreadPool" in thread.name]
if hasattr(os, "fork"):
    if os.fork() == 0:
        os._exit(int((ppcnb.select(p, q=4).indices != picks.indices).any()))
    assert os.wait()[1] == 0
print(picks.indices.tolist(), picks.gains.tolist())
"""
    assert run_python(code, NUMBA_NUM_THREADS="3", OMP_NUM_THREADS="3") == run_python(
        code, NUMBA_NUM_THREADS="1"
    )


def test_picks_without_information_are_pointed_out():
    p = Predictive.from_moments(np.zeros(6), np.eye(6), noise_var=0.1)
    with pytest.warns(PPCWarning, match="no pool point brings any information"):
        picks = select(p, range(4), [4, 5], q=2)
    assert "<td>0.0000</td>" in picks._repr_html_()
