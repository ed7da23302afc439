"""The sparse GP, against the exact one and against the textbook formulas."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ppcnb.core.posterior import kernel_predictive
from ppcnb.models import GP, SVGP, FitError
from ppcnb.models.evidence import RBFPrior, log_evidence, maximise_evidence
from ppcnb.models.regressor import Rows
from ppcnb.models.svgp import VariationalGP, best_bound, inducing_points, learn_sparse, sparse_posterior
from ppcnb.models.training import Plan


def problem(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, size=(n, 2))
    return X, np.sin(2 * X[:, 0]) + 0.5 * X[:, 1] + 0.2 * rng.normal(size=n)


def test_inducing_points_at_the_data_give_the_exact_gp():
    (X, y), (new, _) = problem(80), problem(50, seed=1)
    sparse, exact = SVGP(n_inducing=80).fit(X, y).predict(new), GP().fit(X, y).predict(new)
    assert_allclose(sparse.mean, exact.mean, atol=1e-4)
    assert_allclose(sparse.var, exact.var, rtol=1e-3)
    assert_allclose(sparse.corr(), exact.corr(), atol=1e-3)


@given(m=st.integers(1, 12), noise=st.floats(0.01, 1), seed=st.integers(0, 100))
def test_posterior_and_bound_match_the_dense_formulas(m, noise, seed):
    data = Rows(*map(torch.tensor, problem(30, seed)))
    Z, new = torch.tensor(problem(m, seed + 1)[0]), torch.tensor(problem(9, seed + 2)[0])
    prior = RBFPrior(data.X, noise, reach=0.4).requires_grad_(False)
    k = prior.kernel.forward

    def through(a, b):
        return k(a, Z) @ torch.linalg.solve(k(Z, Z), k(Z, b))

    noisy = through(data.X, data.X) + noise * torch.eye(30, dtype=torch.float64)
    gain = torch.linalg.solve(noisy, through(data.X, new)).T
    p = kernel_predictive(sparse_posterior(prior.kernel, noise, Z, data), new, noise)
    assert_allclose(p.mean, gain @ data.y, atol=1e-4)
    assert_allclose(p.cov(), k(new, new) - gain @ through(data.X, new), atol=1e-4)

    missed = (k(data.X, data.X) - through(data.X, data.X)).trace() / (2 * noise)
    bound = (torch.distributions.MultivariateNormal(0 * data.y, noisy).log_prob(data.y) - missed).item()
    assert_allclose(best_bound(prior, Z, data), bound, rtol=1e-4)
    assert_allclose(VariationalGP(prior, Z, data).bound(data, 30).item(), bound, rtol=1e-4)
    assert bound <= log_evidence(prior, data).item()


def test_minibatches_find_the_exact_gps_noise_from_a_poor_start():
    data, generator = Rows(*map(torch.tensor, problem(400))), torch.Generator().manual_seed(0)
    exact, sparse = RBFPrior(data.X, None), RBFPrior(data.X, None, reach=2.0)
    maximise_evidence(exact, data, 50, "gp")
    start = inducing_points(data.X, 30, generator)
    plan = Plan(label="svgp", steps=300, n_rows=400, batch_size=100, generator=generator)
    ceiling, before = log_evidence(exact, data).item(), best_bound(sparse, start, data)
    points, _ = learn_sparse(sparse, start, data, None, plan, learning_rate=0.03)
    assert before < ceiling - 100 and best_bound(sparse, points, data) > ceiling - 10
    assert_allclose(sparse.noise_var, exact.noise_var, rtol=0.1)


def test_fits_more_rows_than_the_exact_gp_takes():
    new, y_new = problem(500, seed=1)
    model = SVGP(n_inducing=40, steps=40).fit(*problem(12_000), validation=problem(100, seed=2))
    p = model.predict(new)
    assert np.std(p.mean - y_new) < 0.22
    assert p.var.mean() < 1e-3
    assert model.diagnostics["n_inducing"] == 40 and "validation_score" in model.diagnostics


def test_training_that_does_harm_is_undone():
    X, y = problem(100)
    model = SVGP(n_inducing=30, steps=2, learning_rate=2.0).fit(X, y)
    assert model.diagnostics["kept_start"]
    assert np.std(model.predict(X).mean - y) < 0.22


def test_divergence_is_a_fit_error():
    with pytest.raises(FitError, match="learning_rate"):
        SVGP(n_inducing=10, steps=20, learning_rate=1e4).fit(*problem(60))
