"""The neural kernel network, and what pretraining freezes."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from gpytorch.kernels import RBFKernel, RQKernel
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

from ppcnb.models import GP, NKN
from ppcnb.models.nkn import NeuralKernel, typical_distances


def problem(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, size=(n, 2))
    return X, X[:, 0] ** 2 + 0.5 * np.sin(4 * X[:, 1]) + 0.1 * rng.normal(size=n)


NEW, Y_NEW = problem(200, seed=9)


@pytest.fixture(scope="module")
def pretrained():
    return NKN(steps=60).pretrain(*problem(200))


@pytest.fixture
def oracle(pretrained):
    return copy.deepcopy(pretrained)


@given(seed=st.integers(0, 1000), d=st.integers(1, 4))
def test_the_kernel_is_the_network_of_gpytorchs_primitives(seed, d):
    generator = torch.Generator().manual_seed(seed)
    X = torch.randn(12, d, generator=generator, dtype=torch.float64)
    kernel = NeuralKernel(X, generator).requires_grad_(False)
    for parameter in kernel.parameters():
        parameter += torch.randn(parameter.shape, generator=generator)

    scaled = X / kernel.log_lengths.exp()[:, None]
    stationary = [RBFKernel(), RBFKernel(), RQKernel(), RQKernel()]
    for primitive in stationary:
        primitive.double().requires_grad_(False).lengthscale = torch.ones(1).double()
    stationary[2].alpha, stationary[3].alpha = kernel.log_alphas.exp()
    units = [a @ a.T for a in scaled[:2]] + [k(a).to_dense() for k, a in zip(stationary, scaled[2:])]
    for weights, biases in zip(kernel.log_weights, kernel.log_biases):
        sums = [b.exp() + sum(w * u for w, u in zip(row.exp(), units)) for row, b in zip(weights, biases)]
        units = [a * b for a, b in zip(sums, sums[len(sums) // 2 :])]

    matrix = kernel(X).to_dense()
    assert_allclose(matrix, sums[0], rtol=1e-6, atol=1e-9)
    assert_allclose(kernel(X, diag=True), matrix.diagonal(), rtol=1e-6)
    assert_allclose(kernel(torch.stack([X, X.flip(0)])).to_dense()[1], matrix.flip(0, 1), rtol=1e-6)
    assert torch.linalg.eigvalsh(matrix)[0] > -1e-10 * matrix.max()


def test_lengthscales_start_from_median_distances():
    X = np.column_stack([problem(30)[0][:, 0], np.arange(30) == 0])
    expected = np.sqrt(2) * np.array([np.median(pdist(X[:, :1])), 1])
    assert_allclose(typical_distances(torch.tensor(X)), expected)


def test_pretraining_finds_the_noise_and_beats_a_gp_on_few_rows(oracle):
    assert 0.006 < oracle.diagnostics["noise_var"] < 0.014
    few = problem(30, seed=1)
    ours, plain = (np.std(model.fit(*few).predict(NEW).mean - Y_NEW) for model in (oracle, GP()))
    assert ours < 0.8 * plain


def test_later_fits_only_condition(oracle):
    X, y = problem(30, seed=1)
    before, p = oracle.pretrained_state(), oracle.fit(X, y).predict(NEW)
    other = oracle.fit(X, np.full(30, 1e3)).predict(NEW)
    assert_array_equal(other.cov(noisy=True), p.cov(noisy=True))
    np.testing.assert_equal(oracle.pretrained_state(), before)
    # One more row is a rank-one update, which holds only if nothing else has moved.
    more = oracle.fit(np.vstack([X, NEW[:1]]), np.append(y, 0.0)).predict(NEW)
    gain = p.cov()[0] / (p.var[0] + p.noise_var[0])
    assert_allclose(more.cov(), p.cov() - np.outer(gain, p.cov()[0]), atol=1e-8)
    assert_allclose(more.mean, p.mean - gain * p.mean[0], atol=1e-8)


def test_it_survives_pickling_and_plain_arrays(oracle, tmp_path):
    np.savez(tmp_path / "oracle.npz", **oracle.pretrained_state())
    with np.load(tmp_path / "oracle.npz", allow_pickle=False) as arrays:
        loaded = NKN(seed=5).load_pretrained(arrays)
    few = problem(30, seed=1)
    expected = oracle.fit(*few).predict(NEW).cov(noisy=True)
    for twin in (loaded, pickle.loads(pickle.dumps(oracle))):
        assert twin.pretrained
        assert_array_equal(twin.fit(*few).predict(NEW).cov(noisy=True), expected)


def test_sparse_conditioning_is_close_to_exact(oracle):
    many = problem(400, seed=1)
    model = NKN(max_exact_rows=100, n_inducing=150).load_pretrained(oracle.pretrained_state())
    sparse, exact = model.fit(*many).predict(NEW), oracle.fit(*many).predict(NEW)
    assert oracle.diagnostics["exact"] and not model.diagnostics["exact"]
    assert np.std(sparse.mean - exact.mean) < 0.02
    assert np.abs(sparse.corr() - exact.corr()).mean() < 0.02


def test_batches_learn_the_noise_too():
    model = NKN(batch_size=100, steps=150).fit(*problem(600))
    assert "converged" not in model.diagnostics
    assert 0.007 < model.diagnostics["noise_var"] < 0.014
    assert np.std(model.predict(NEW).mean - Y_NEW) < 0.125


def test_columns_are_matched_to_the_pretraining_by_name():
    X, y = problem(30)
    table = pd.DataFrame(X, columns=["a", "b"])
    model = NKN(steps=5).pretrain(table, y)
    expected = model.fit(X, y).predict(X).mean
    assert_array_equal(model.fit(table[["b", "a"]], y).predict(table[["b", "a"]]).mean, expected)
    with pytest.raises(ValueError, match="fitted on"):
        model.fit(table.rename(columns={"b": "c"}), y)


def test_refusals_lose_nothing(oracle):
    X, y = problem(30)
    state = oracle.pretrained_state()
    with pytest.raises(ValueError, match="not fitted"):
        oracle.predict(X)
    with pytest.raises(ValueError, match="not pretrained"):
        NKN().pretrained_state()
    with pytest.raises(ValueError, match="fitted on 2"):
        oracle.fit(X[:, :1], y)
    with pytest.raises(ValueError, match="constant"):
        oracle.pretrain(X, 0 * y)
    with pytest.raises(ValueError, match="version"):
        oracle.load_pretrained(state | {"version": 99})
    with pytest.raises(ValueError, match="damaged"):
        oracle.load_pretrained(state | {"kernel.log_lengths": np.zeros((6, 5))})
    np.testing.assert_equal(oracle.pretrained_state(), state)
