"""Each network model against an answer that is known, and the fused kernel against autograd."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import BayesianRidge
from torch import nn

from ppcnb import PPCWarning
from ppcnb.kernels import network as kernel
from ppcnb.models import BBB, HMC, NNG, Dropout, Ensemble, Laplace
from ppcnb.models.hmc import NOISE_PRIOR, PRIOR_VAR_PRIOR, Chains, transition
from ppcnb.models.network import Architecture, FusedStack, TorchStack, forward, make_stack
from ppcnb.models.nng import kronecker_factors
from ppcnb.support.checks import noting_warnings

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
NOISE = 0.5


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def linear_problem(n_rows):
    """Standardised, strongly correlated inputs, and the features that a scaled linear layer sees."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n_rows, 1)) + 0.4 * rng.normal(size=(n_rows, 3))
    X, y = (X - X.mean(0)) / X.std(0), X[:, 0] + rng.normal(size=n_rows)
    return X, (y - y.mean()) / y.std(), np.column_stack([X, np.ones(n_rows)]) / 2


PROBES = np.random.default_rng(2).normal(size=(12, 3))
PROBE_FEATURES = np.column_stack([PROBES, np.ones(12)]) / 2


def assert_weight_covariance(model, covariance, tolerance):
    expected = PROBE_FEATURES @ covariance @ PROBE_FEATURES.T
    scales = np.outer(np.diag(expected), np.diag(expected)) ** 0.5
    assert_allclose(model.predict(PROBES).cov() / scales, expected / scales, atol=tolerance)


@given(
    st.integers(1, 250),
    st.integers(1, 20),
    st.integers(1, 40),
    st.integers(1, 2),
    st.booleans(),
    st.sampled_from([None, (1, 7), (3, 112), (3, 113)]),
)
def test_fused_kernel_equals_autograd(n_rows, n_inputs, width, heads, scaled, batch):
    generator, architecture = seeded(n_rows), Architecture(n_inputs, width, 1, heads, scaled)
    X, y = torch.randn(n_rows, n_inputs, generator=generator), torch.randn(n_rows, generator=generator)
    weights = architecture.random_weights(3, generator)
    rows = batch and torch.randint(n_rows, batch, generator=generator)
    fused, plain = make_stack(architecture, X, y), TorchStack(architecture, X.double(), y.double())
    assert isinstance(fused, FusedStack)
    assert_allclose(fused.outputs(weights, X), plain.outputs(weights.double(), X.double()), atol=1e-5)
    for ours, exact in zip(fused.gradients(weights, rows), plain.gradients(weights.double(), rows)):
        assert_allclose(ours, exact, atol=2e-5 * (1 + exact.abs().max()))


def test_threads_change_neither_the_answer_nor_torchs_setting():
    code = """
import os, numpy as np, torch
from ppcnb.models import HMC, Ensemble
X = np.random.default_rng(0).normal(size=(1500, 2))
torch.set_num_threads(1)
means = []
for _ in range(2):
    model = Ensemble(steps=10, members=20, batch_size=1400, noise_var=1.0)
    sampler = HMC(steps=12, width=20, leapfrog=5)
    means.append(np.array([each.fit(X, X[:, 0]).predict(X).mean for each in (model, sampler)]))
    assert torch.get_num_threads() == 1
    os.environ["OMP_NUM_THREADS"] = "1"
assert (means[0] == means[1]).all()
"""
    subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | {"NUMBA_NUM_THREADS": "2", "OMP_NUM_THREADS": "2"},
        check=True,
    )


def test_an_ensemble_member_trains_as_a_torch_module_does():
    X, y, _ = linear_problem(30)
    model = Ensemble(members=2, width=6, steps=40, noise_var=NOISE, seed=3).fit(X, y)
    architecture = Architecture(3, 6, scaled=False)
    module = nn.Sequential(nn.Linear(3, 6), nn.ReLU(), nn.Linear(6, 1))
    for linear, layer in zip(module[::2], architecture.layers(architecture.random_weights(2, seeded(3))[1])):
        linear.weight.data, linear.bias.data = layer[:, :-1].clone(), layer[:, -1].clone()
    optimiser, inputs = torch.optim.Adam(module.parameters()), torch.tensor(X).float()
    for step in range(40):
        optimiser.param_groups[0]["lr"] = 0.01 * min(1, (40 - step) / 16)
        optimiser.zero_grad()
        (module(inputs)[:, 0] - torch.tensor(y)).square().sum().backward()
        optimiser.step()
    assert_allclose(forward(architecture, model._draws[1], inputs), module(inputs).detach(), atol=1e-4)


@pytest.mark.parametrize("heteroscedastic", [True, False])
def test_an_ensemble_learns_the_noise_without_validation_data(heteroscedastic):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 1000)
    y = x + np.where(x > 0, 0.6, 0.2) * rng.normal(size=1000)
    model = Ensemble(members=5, steps=600, heteroscedastic=heteroscedastic).fit(x, y)
    expected = [0.2, 0.6] if heteroscedastic else [0.2**0.5] * 2
    assert_allclose(model.predict([-0.6, 0.6]).noise_var ** 0.5, expected, rtol=0.2)


def test_linear_dropout_is_ridge_regression():
    X, y, _ = linear_problem(100)
    theta = np.linalg.solve(X.T @ X + 0.25 * 100 * np.eye(3), X.T @ y)
    settings = {"dropout_rate": 0.2, "noise_share": NOISE, "steps": 2000, "n_draws": 20_000}
    model = Dropout(depth=0, **settings).fit(X, y)
    assert_allclose(model.predict(PROBES).mean, PROBES @ theta, atol=0.02)
    assert_weight_covariance(model, np.diag(np.append(0.25 * (2 * theta) ** 2, 0)), 0.06)


@pytest.mark.parametrize("device", DEVICES)
def test_bbb_reaches_the_mean_field_optimum(device):
    X, y, features = linear_problem(200)  # two batches a pass, so the likelihood's weight matters
    precision = features.T @ features / NOISE + np.eye(4) / 0.1
    model = BBB(depth=0, noise_var=NOISE, prior_var=0.1, steps=3000, n_draws=20_000, device=device).fit(X, y)
    mean = np.linalg.solve(precision, features.T @ y / NOISE)
    assert_allclose(model.predict(PROBES).mean, PROBE_FEATURES @ mean, atol=0.02)
    assert_weight_covariance(model, np.diag(1 / np.diag(precision)), 0.08)


@pytest.mark.parametrize("device", DEVICES)
def test_nng_reaches_its_fixed_point_which_nears_the_posterior(device):
    errors = []
    for n_rows in (100, 100_000):
        X, y, features = linear_problem(n_rows)
        A, root_gamma = features.T @ features / n_rows, n_rows**-0.5
        pi = np.sqrt(np.trace(A) / 4 * NOISE)
        fixed = np.linalg.inv(n_rows * (1 / NOISE + root_gamma / pi) * (A + pi * root_gamma * np.eye(4)))
        model = NNG(depth=0, noise_var=NOISE, steps=800, batch_size=500, n_draws=20_000, device=device)
        assert_weight_covariance(model.fit(X, y), fixed, 0.05)
        precision = n_rows * A / NOISE + np.eye(4)
        mean = np.linalg.solve(precision, features.T @ y / NOISE)
        if n_rows <= model.batch_size:  # otherwise the mean keeps some of the minibatches' noise
            assert_allclose(model.predict(PROBES).mean, PROBE_FEATURES @ mean, atol=0.02)
        exact = PROBE_FEATURES @ np.linalg.solve(precision, PROBE_FEATURES.T)
        errors.append(np.linalg.norm(model.predict(PROBES).cov() - exact) / np.linalg.norm(exact))
    assert errors[1] < 0.08 < errors[0]


def test_kronecker_factors_are_the_fisher_blocks_of_one_row():
    architecture = Architecture(3, 4, depth=2)
    weights, x = architecture.random_weights(1, seeded(1)), torch.randn(1, 3, generator=seeded())
    slopes = torch.autograd.functional.jacobian(lambda w: forward(architecture, w, x).sum(), weights[0])
    factors = kronecker_factors(architecture, weights, x, NOISE)
    for S, A, layer in zip(factors[::2], factors[1::2], architecture.layers(slopes)):
        assert layer.abs().sum() > 0
        assert_allclose(torch.kron(S, A), torch.outer(layer.flatten(), layer.flatten()) / NOISE, atol=1e-6)


def test_nng_draws_a_hidden_layer_from_its_kronecker_product():
    X, y, _ = linear_problem(60)
    model = NNG(width=3, steps=300, n_draws=50_000).fit(X, y)
    S, A = (factor.numpy() for factor in model._factors[:2])
    pi, root_gamma = np.sqrt(np.diag(A).mean() / np.diag(S).mean()), 60**-0.5
    expected = np.linalg.inv(60 * np.kron(S + root_gamma / pi * np.eye(3), A + pi * root_gamma * np.eye(4)))
    assert_allclose(np.cov(model._draws[:, :12].T), expected, atol=0.03 * expected.max())


def test_linear_laplace_is_bayesian_ridge():
    X, y, features = linear_problem(60)
    ridge = BayesianRidge(fit_intercept=False, tol=1e-9).fit(features, y)
    model = Laplace(depth=0, steps=1500, learning_rate=0.03).fit(X, y)
    assert_allclose(model.predict(PROBES).mean, ridge.predict(PROBE_FEATURES), atol=0.005)
    assert_weight_covariance(model, ridge.sigma_, 0.005)


def test_laplace_is_the_gp_with_the_networks_tangent_kernel():
    X, y, _ = linear_problem(30)
    model = Laplace(width=5, steps=200, prior_var=2.0, noise_var=NOISE).fit(X, y)
    inputs, architecture = torch.tensor(np.vstack([X, PROBES])), Architecture(3, 5)
    J = torch.autograd.functional.jacobian(
        lambda w: forward(architecture, w, inputs)[:, 0], model._weights.double()
    )
    K = 2.0 * (J @ J.T).numpy()
    expected = K[30:, 30:] - K[30:, :30] @ np.linalg.solve(K[:30, :30] + NOISE * np.eye(30), K[:30, 30:])
    assert_allclose(model.predict(PROBES).cov(), expected, atol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
def test_hmc_matches_the_exact_linear_posterior(device):
    X, y, features = linear_problem(30)
    covariance = np.linalg.inv(features.T @ features / NOISE + np.eye(4))
    model = HMC(depth=0, noise_var=NOISE, prior_var=1.0, chains=100, steps=160, n_draws=8000, device=device)
    error = model.fit(X, y).diagnostics["ess_min"] ** -0.5
    assert error < 0.025 and model.diagnostics["r_hat_max"] < 1.05
    assert_weight_covariance(model, covariance, 5 * error)
    mean = PROBE_FEATURES @ covariance @ features.T @ y / NOISE
    p = model.predict(PROBES)
    assert (np.abs(p.mean - mean) < 4 * error * np.sqrt(p.var)).all()


def test_hmcs_gibbs_steps_match_quadrature_over_both_variances():
    X, y, features = linear_problem(12)
    eta, noise = (grid.ravel() for grid in np.meshgrid(*[np.geomspace(0.01, 100, 90)] * 2))
    eigenvalues, directions = np.linalg.eigh(features @ features.T)
    spreads = np.sqrt(eta[:, None] * eigenvalues.clip(0) + noise[:, None])
    weight = np.exp(stats.norm.logpdf(directions.T @ y, scale=spreads).sum(1)) * eta * noise
    for values, (shape, scale) in ((eta, PRIOR_VAR_PRIOR), (noise, NOISE_PRIOR)):
        weight *= stats.invgamma.pdf(values, shape, scale=scale)
    means = np.linalg.solve(
        features.T @ features + (noise / eta)[:, None, None] * np.eye(4), (features.T @ y)[:, None]
    )
    p = HMC(depth=0, chains=100, steps=300, n_draws=15_000).fit(X, y).predict(PROBES)
    assert_allclose(p.noise_var, np.average(noise, weights=weight), rtol=0.04)
    assert_allclose(p.mean, PROBE_FEATURES @ np.average(means[..., 0], 0, weight), atol=0.04)


def test_hmc_rejects_a_path_that_overflows():
    X, y, _ = (torch.tensor(part).float() for part in linear_problem(30))
    stack, ones = make_stack(Architecture(3, 5), X, y), torch.ones(2, 1)
    weights = stack.architecture.random_weights(2, seeded())
    loss, slope = stack.gradients(weights)
    state = Chains(weights, loss[:, None], slope, ones, ones)
    moved, chance = transition(state, torch.tensor([[1e4], [1e-3]]), 30, stack, seeded())
    assert chance[0] == 0 and torch.equal(moved.weights[0], weights[0])
    assert chance[1] > 0.9 and not torch.equal(moved.weights[1], weights[1])


def test_hmc_warns_of_poor_mixing_and_counts_its_gradients(monkeypatch):
    calls, gradients = [], TorchStack.gradients
    monkeypatch.setattr(TorchStack, "gradients", lambda self, w: calls.append(len(w)) or gradients(self, w))
    X, y, _ = linear_problem(40)
    with pytest.warns(PPCWarning, match="mixed poorly"):
        model = HMC(depth=2, steps=40, leapfrog=2, noise_var=1e-3).fit(X, y)
    assert model.diagnostics["gradient_evaluations"] == sum(calls)


def test_threads_take_whole_trajectories_side_by_side(monkeypatch):
    """Each trajectory waits for one in another thread, so a single thread would break the barrier."""
    both, trajectory = threading.Barrier(2, timeout=60), kernel._one_trajectory

    def together(*arguments):
        both.wait()
        return trajectory(*arguments)

    monkeypatch.setattr(kernel, "_one_trajectory", together)
    monkeypatch.setattr("ppcnb.support.threads.cores", lambda: 2)
    X, y, _ = linear_problem(40)
    with noting_warnings(quiet=True):
        assert HMC(steps=12, chains=4, leapfrog=5).fit(X, y).diagnostics["acceptance"] > 0
