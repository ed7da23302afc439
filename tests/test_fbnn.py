"""The functional BNN, against the GP that is its prior."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from torch.distributions import MultivariateNormal, Normal, kl_divergence

import ppcnb
from ppcnb.core.posterior import kernel_predictive
from ppcnb.models import FBNN, GP, FitError
from ppcnb.models.evidence import RBFPrior, exact_posterior
from ppcnb.models.fbnn import JITTER_SHARE, FourierNetwork, NaturalStep, functional_loss, moved_points
from ppcnb.models.regressor import Rows


def problem(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, np.sin(X[:, 0] + X[:, 1]) + 0.5 * X[:, 2] ** 2 + 0.1 * rng.normal(size=n)


def marginal_score(p, y):
    variance = p.var + p.noise_var
    return -0.5 * np.mean((y - p.mean) ** 2 / variance + np.log(2 * np.pi * variance))


@given(n=st.integers(2, 12), width=st.integers(1, 10), n_extra=st.integers(0, 4))
def test_loss_and_all_its_gradients_match_the_plain_definition(n, width, n_extra):
    data, generator = Rows(*map(torch.tensor, problem(n))), torch.Generator().manual_seed(0)
    prior = RBFPrior(data.X, None)
    network = FourierNetwork(prior, width, generator)
    network.regress(data, 0.7)
    extra = moved_points(data.X, n_extra, prior.lengthscales, generator)
    ours = functional_loss(network, prior, data, extra)

    X = torch.cat([data.X, extra])
    weights, spread = network.mean.clone().requires_grad_(), network.precision.inverse().requires_grad_()
    features, noise = network.features(X), prior.noise()
    mean, cov = features @ weights, features @ spread @ features.T
    jitter = JITTER_SHARE * noise.item() * torch.eye(len(X), dtype=X.dtype)
    wanted = MultivariateNormal(0 * mean, prior.kernel(X).to_dense() + jitter)
    expected = Normal(mean[:n], noise.sqrt()).log_prob(data.y) - cov.diagonal()[:n] / (2 * noise)
    plain = -expected.mean() + kl_divergence(MultivariateNormal(mean, cov + jitter), wanted) / n

    assert_allclose(ours.item(), plain.item())
    learnt = [network.frequencies, *prior.parameters()]
    *gradients, by_weights, by_spread = torch.autograd.grad(plain, [*learnt, weights, spread])
    for a, b in zip(torch.autograd.grad(ours, learnt), gradients):
        assert_allclose(a, b, rtol=1e-6, atol=1e-8)
    assert_allclose(network.mean.grad, n * by_weights, atol=1e-7)
    assert_allclose(network.precision.grad, -2 * n * by_spread, atol=1e-7)


def test_the_kl_pulls_a_network_to_the_posterior_of_its_prior():
    """The features start from the wrong kernel, so a KL in weight space would stay wrong."""
    data, generator = Rows(*map(torch.tensor, problem(20))), torch.Generator().manual_seed(0)
    prior, new = RBFPrior(data.X, 0.01).requires_grad_(False), torch.tensor(problem(30, seed=1)[0])
    network = FourierNetwork(RBFPrior(data.X, 0.01, reach=0.4), 80, generator).requires_grad_(False)
    network.regress(data, 0.01)
    exact = kernel_predictive(exact_posterior(prior.kernel, 0.01, data), new, 0.01)

    def errors():
        mean, factor = network.moments(network.features(new))
        return np.abs(mean.numpy() - exact.mean).max(), np.abs(
            (factor @ factor.T).numpy() - exact.cov()
        ).max()

    assert min(errors()) > 0.2
    optimiser = NaturalStep(network, 0.5)
    for _ in range(40):
        functional_loss(network, prior, data, new)
        optimiser.step()
    assert max(errors()) < 0.01


def test_correlations_approach_the_gps_with_width_and_training():
    (X, y), (new, _) = problem(40), problem(80, seed=1)
    exact = GP().fit(X, y).predict(new)
    narrow, untrained, trained = (
        ppcnb.metacorrelation(FBNN(width=width, steps=steps).fit(X, y).predict(new), exact)
        for width, steps in ((8, 60), (200, 1), (200, 60))
    )
    assert narrow < untrained < trained
    assert trained > 0.98


def test_points_move_by_half_the_squared_lengthscale():
    X, lengths = torch.tensor([[1.0, 1.0, 0.0]]).double(), torch.tensor([0.5, 4.0, 1.0]).double()
    moved = moved_points(X, 20_000, lengths, torch.Generator().manual_seed(0))
    assert_allclose(moved.var(dim=0), [0.125, 8, 0], rtol=0.05)


def test_the_prior_and_the_frequencies_are_learnt():
    X, y = problem(40)
    early, late = (FBNN(width=10, steps=steps, learning_rate=0.01).fit(X, y) for steps in (1, 100))
    assert late.diagnostics["noise_var"] > 1.1 * early.diagnostics["noise_var"]  # ten are too few
    assert not np.allclose(late.diagnostics["lengthscales"], early.diagnostics["lengthscales"], rtol=0.05)
    assert (late._network.frequencies - early._network.frequencies).abs().max() > 0.1


def test_minibatches_and_a_warm_start_follow_new_rows():
    (X, y), (new, y_new) = problem(200), problem(200, seed=1)
    model = FBNN(width=60, steps=60, batch_size=80, extra_points=20, warm_start=True)
    first = marginal_score(model.fit(X[:40], y[:40]).predict(new), y_new)
    assert marginal_score(model.fit(X, y).predict(new), y_new) > first + 0.1
    assert model.diagnostics["steps"] == 20


def test_validation_cannot_keep_the_untrained_start():
    model = FBNN(width=30, steps=30).fit(*problem(30), validation=problem(30, seed=1))
    assert model.diagnostics["best_step"] >= 10


def test_divergence_is_a_fit_error():
    with pytest.raises(FitError, match="learning_rate"):
        FBNN(width=10, steps=20, learning_rate=1e4).fit(*problem(30))


@pytest.mark.parametrize("name", ["concrete", "energy", "yacht"])
def test_is_close_to_the_gp_on_held_out_data(uci, name):
    split = ppcnb.load_dataset(name).split(seed=1)
    fbnn, gp = (
        marginal_score(model.fit(split.train.X, split.train.y).predict(split.pool.X), split.pool.y)
        for model in (FBNN(steps=15), GP())
    )
    assert fbnn > gp - 0.3
