import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import pearsonr, spearmanr

from ppcnb import Predictive, metacorrelation
from ppcnb.metrics.oracle_agreement import variance_metacorrelation

PEERS = {"pearson": pearsonr, "spearman": spearmanr}
methods = pytest.mark.parametrize("method", PEERS)


def pair(seed=0, n_points=12):
    rng = np.random.default_rng(seed)
    draws = rng.normal(size=(15, n_points))
    return [Predictive.from_samples(d, noise_var=0.3) for d in (draws + rng.normal(size=draws.shape), draws)]


positions = st.lists(st.integers(0, 11), min_size=3, max_size=15).filter(lambda rows: len(set(rows)) > 2)


@given(st.integers(0, 1000), positions, positions, st.sampled_from(list(PEERS)))
def test_agrees_with_scipy_without_a_points_pair_with_itself(seed, rows, cols, method):
    models = pair(seed)
    pairs = np.array([(min(i, j), max(i, j)) for i in rows for j in cols if i != j]).T
    expected = PEERS[method](*(p.corr()[tuple(pairs)] for p in models))[0]
    assert_allclose(metacorrelation(*models, rows, cols, method), expected, atol=1e-12)


@methods
def test_strips_give_the_same_answer_as_the_whole(method, monkeypatch):
    models = pair(n_points=100)
    monkeypatch.setattr("ppcnb.core.covariance.SLICE_ENTRIES", 1)
    expected = PEERS[method](*(p.corr()[np.triu_indices(100, 1)] for p in models))[0]
    assert_allclose(metacorrelation(*models, method=method), expected)


@methods
def test_only_latent_correlations_count(method):
    oracle, stretch = pair()[1], np.geomspace(1e-3, 1e3, 12)
    other = Predictive.from_moments(stretch, oracle.cov() * np.outer(stretch, stretch), noise_var=50)
    assert_allclose(metacorrelation(other, oracle, method=method), 1)


@methods
def test_the_variance_version_agrees_with_scipy(method):
    candidate, oracle = pair()
    expected = PEERS[method](candidate.var[:8], oracle.var[:8])[0]
    assert_allclose(variance_metacorrelation(candidate, oracle, slice(8), method), expected)


@methods
def test_a_point_with_no_variance_counts_as_uncorrelated(method):
    oracle = pair()[1]
    draws = oracle.sample(50)
    draws[:, 3] = 1
    assert 0.5 < metacorrelation(Predictive.from_samples(draws, noise_var=0), oracle, method=method) < 1


@methods
@pytest.mark.parametrize("shared", [0, 0.3])
def test_correlations_equal_up_to_rounding_are_refused(method, shared):
    stretch = np.linspace(1, 2, 12)
    flat = Predictive.from_moments(stretch, (np.eye(12) + shared) * np.outer(stretch, stretch), noise_var=0)
    with pytest.raises(ValueError, match="candidate's correlations are all equal"):
        metacorrelation(flat, pair()[1], method=method)


@methods
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": "kendall"}, "pearson, spearman"),
        ({"rows": []}, "rows is empty"),
        ({"cols": [12]}, "cols holds position 12"),
        ({"rows": [1], "cols": [1]}, "at least 2"),
        ({"oracle": np.eye(12)}, "oracle must be a Predictive"),
        ({"oracle": pair(n_points=9)[0]}, "12 points, but oracle has 9"),
        ({"oracle": pair(n_points=15)[0]}, "transpose"),
    ],
)
def test_bad_arguments_are_refused(method, change, message):
    with pytest.raises(ValueError, match=message):
        metacorrelation(**{**dict(zip(("candidate", "oracle"), pair())), "method": method, **change})
