import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

from ppcnb.core.posterior import rbf_kernel
from ppcnb.metrics.oracle import Oracle, relu_kernel, synthetic_task


@pytest.mark.parametrize("dim", [1, 4])
def test_the_kernel_is_the_expected_product_of_two_relu_units(dim):
    X = 2 * np.random.default_rng(dim).normal(size=(2, dim))
    (a, shared), (_, b) = 2.5 + 1.414 * X @ X.T / dim
    rest = np.sqrt(b - shared**2 / a)

    def integrand(h):  # the second unit is integrated out in closed form
        mean = shared / a * h
        return h * norm.pdf(h, scale=a**0.5) * (mean * norm.cdf(mean / rest) + rest * norm.pdf(mean / rest))

    assert_allclose(relu_kernel(X, X)[0], 2.5 + 1.737 * np.array([a / 2, quad(integrand, 0, np.inf)[0]]))


@given(st.integers(0, 1000), st.integers(1, 9), st.sampled_from([1e-3, 1, 100]))
def test_the_kernel_is_a_covariance_even_at_repeated_points(seed, dim, size):
    X = size * np.repeat(np.random.default_rng(seed).normal(size=(8, dim)), 2, axis=0)
    K = relu_kernel(X, X)
    assert_allclose(K, K.T)
    assert np.linalg.eigvalsh(K)[0] > -1e-10 * K.max()


def test_a_task_has_the_stated_sizes_and_follows_its_seed():
    task = synthetic_task(9, seed=1)
    assert [part.X.shape for part in (task.train, task.pool, task.test)] == [(45, 9), (500, 9), (200, 9)]
    assert_array_equal(synthetic_task(9, seed=1).test.y, task.test.y)
    assert (synthetic_task(9, seed=2).test.y != task.test.y).all()


@pytest.mark.parametrize("bad", [{"dim": 0}, {"seed": -1}, {"n_train": 0}, {"n_pool": -1}, {"n_test": 2.5}])
def test_bad_sizes_are_refused(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        synthetic_task(**{"dim": 1, "seed": 0, **bad})


def test_the_oracle_is_calibrated_on_its_own_task():
    task = synthetic_task(5, seed=0, n_pool=0, n_test=800)
    p = Oracle().fit(task.train.X, task.train.y).predict(task.test.X)
    white = np.linalg.solve(np.linalg.cholesky(p.cov(noisy=True)), task.test.y - p.mean)
    assert abs(white.var() - 1) < 3 * np.sqrt(2 / 800)


def test_the_posterior_is_scikit_learns_and_outlives_a_refit():
    task = synthetic_task(2, seed=0, n_pool=20, n_test=150)
    oracle = Oracle(rbf_kernel(1.5), noise_var=0.2)
    p = oracle.fit(task.train.X, task.train.y).predict(task.test.X)
    refitted = oracle.fit(task.pool.X, task.pool.y).predict(task.test.X)
    for ours, part in [(p, task.train), (refitted, task.pool)]:
        peer = GaussianProcessRegressor(RBF(1.5), alpha=0.2, optimizer=None).fit(part.X, part.y)
        mean, cov = peer.predict(task.test.X, return_cov=True)
        assert_allclose(ours.mean, mean, atol=1e-10)
        assert_allclose(ours.cov(), cov, atol=1e-10)


def test_the_oracle_refuses_what_it_cannot_use():
    with pytest.raises(ValueError, match="not fitted"):
        Oracle().predict([[0.0]])
    with pytest.raises(ValueError, match="2 rows but y has 1"):
        Oracle().fit([[0.0], [1.0]], [1.0])
    with pytest.raises(ValueError, match="2 columns"):
        Oracle().fit([[0.0]], [1.0]).predict([[0.0, 1.0]])
    with pytest.raises(ValueError, match="noise_var"):
        Oracle(noise_var=0)
