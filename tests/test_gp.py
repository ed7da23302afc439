"""The exact GP, against closed forms and against GPyTorch's own inference."""

import copy
import pickle
import subprocess
import sys

import gpytorch
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import ppcnb
from ppcnb.core.predictive import batch_covariances
from ppcnb.models import GP, FitError
from ppcnb.models.evidence import RBFPrior, log_evidence, maximise_evidence
from ppcnb.models.regressor import Rows


def problem(n, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, np.sin(2 * X[:, 0]) + 0.5 * X[:, 1] + noise * rng.normal(size=n)


def assert_closed_form(n):
    (X, y), (new, _) = problem(n), problem(60, seed=1)
    model = GP(steps=5).fit(X, y)
    p, learnt = model.predict(new), model.diagnostics
    lengths = X.std(axis=0) * learnt["lengthscales"]

    def k(a, b):
        return learnt["signal_var"] * np.exp(-0.5 * cdist(a / lengths, b / lengths, "sqeuclidean"))

    gain = np.linalg.solve(k(X, X) + learnt["noise_var"] * np.eye(n), k(X, new)).T
    cov = k(new, new) - gain @ k(X, new)
    assert_allclose(p.mean, y.mean() + gain @ (y - y.mean()), atol=1e-8)
    assert_allclose(p.cov(), cov, atol=1e-9)
    assert_allclose(p.corr(), cov / np.sqrt(np.outer(cov.diagonal(), cov.diagonal())), atol=1e-6)


def in_a_fresh_process(call):
    code = f"import runpy, sys; globals().update(runpy.run_path({__file__!r})); {call}"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def test_matches_the_closed_form():
    assert_closed_form(50)


def test_matches_the_closed_form_at_801_rows_without_botorch():
    in_a_fresh_process("assert_closed_form(801); assert 'botorch' not in sys.modules")


@given(n=st.integers(2, 400), reach=st.floats(0.2, 5))
def test_evidence_and_its_gradient_are_gpytorchs(n, reach):
    data = Rows(*map(torch.tensor, problem(n)))
    prior = RBFPrior(data.X, None, reach)
    covariance = prior.kernel(data.X).add_diagonal(prior.noise())
    with gpytorch.settings.fast_computations(False, False, False):
        theirs = gpytorch.distributions.MultivariateNormal(0 * data.y, covariance).log_prob(data.y)
    ours = log_evidence(prior, data)
    assert_allclose(ours.item(), theirs.item(), rtol=1e-9)
    for a, b in zip(*(torch.autograd.grad(value, list(prior.parameters())) for value in (ours, theirs))):
        assert_allclose(a, b, rtol=1e-6, atol=1e-8)


@pytest.fixture(scope="module")
def held_and_streamed():
    model, new = GP().fit(*problem(40)), problem(70, seed=1)[0]
    held = model.predict(new)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ppcnb.core.posterior.MAX_KEPT_ENTRIES", 0)
        return held, model.predict(new)


positions = st.lists(st.integers(0, 69), max_size=90)


@given(rows=positions, cols=positions)
def test_any_block_is_part_of_the_whole(held_and_streamed, rows, cols):
    whole = held_and_streamed[0].cov()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ppcnb.core.posterior.MAX_KEPT_ENTRIES", 0)  # the smallest slices
        patch.setattr("ppcnb.core.covariance.SLICE_ENTRIES", 0)
        for p in held_and_streamed:
            assert_allclose(p.cov(rows, cols), whole[np.ix_(rows, cols)], atol=1e-10)


def test_batches_and_draws_have_the_covariance(held_and_streamed):
    members = np.random.default_rng(0).permutation(70).reshape(14, 5)
    for p in held_and_streamed:
        assert_allclose(batch_covariances(p, members), [p.cov(b, b) for b in members], atol=1e-10)
        assert_allclose(np.corrcoef(p.sample(20_000).T), p.corr(), atol=0.04)


def test_finds_the_noise_and_the_idle_input():
    learnt = GP().fit(*problem(200)).diagnostics
    assert 0.007 < learnt["noise_var"] < 0.014
    assert np.argsort(learnt["lengthscales"]).tolist() == [0, 1, 2]
    assert learnt["converged"]


def test_noise_can_fall_far_below_gpytorchs_floor():
    X, y = problem(200, noise=0.002)
    assert GP().fit(X, y).diagnostics["noise_var"] < 2e-5 * y.var()


def test_fifteen_rows_of_noise_are_not_memorised():
    rng = np.random.default_rng(0)
    for _ in range(5):
        p = GP().fit(rng.normal(size=(15, 8)), rng.normal(size=15)).predict(rng.normal(size=(200, 8)))
        assert np.median(p.var + p.noise_var) > 0.2


def test_copied_rows_do_not_erase_the_noise():
    X, y = problem(60, noise=0.5)
    once, twice = GP().fit(X, y), GP().fit(np.tile(X, (2, 1)), np.tile(y, 2))
    assert_allclose(twice.diagnostics["noise_var"], once.diagnostics["noise_var"], rtol=1e-3)


def test_tiny_known_noise_on_repeated_rows_reports_its_jitter():
    X, y = problem(30, noise=0)
    model = GP(noise_var=1e-14).fit(np.tile(X, (2, 1)), np.tile(y, 2))
    p = model.predict(X)
    assert_allclose(p.mean, y, atol=1e-4)
    assert_allclose(p.noise_var, 1e-14)
    assert 0 < model.diagnostics["jitter"] <= 1e-8 * y.var()


def test_picks_ignore_the_order_and_units_of_columns():
    (X, y), (new, _) = problem(40), problem(200, seed=1)

    def picks(change, y):
        p = GP().fit(change(X), y).predict(change(new))
        return ppcnb.select(p, pool=slice(150), targets=slice(150, None), q=10).indices

    assert_array_equal(
        picks(lambda a: a, y), picks(lambda a: a[:, ::-1] * [1e4, 1e-3, -7] + 5, 1e6 * y + 1e9)
    )


def test_a_warm_refit_is_shorter_and_leaves_old_predictions_alone():
    (X, y), (new, _) = problem(105), problem(20, seed=1)
    model = GP(warm_start=True).fit(X[:100], y[:100])
    old = model.predict(new)
    before = old.cov()
    warm, cold = copy.deepcopy(model).fit(X, y), GP().fit(X, y)
    assert warm.diagnostics["steps"] < cold.diagnostics["steps"]
    assert_allclose(warm.predict(new).corr(), cold.predict(new).corr(), atol=1e-2)
    model.fit(X[:30], -(y[:30] ** 2))
    assert_array_equal(old.cov(), before)
    assert_array_equal(pickle.loads(pickle.dumps(old)).cov(), before)


def test_too_many_rows_are_sent_to_svgp():
    with pytest.raises(ValueError, match=r"10,001 rows.*svgp"):
        GP().fit(*problem(10_001))


def test_a_covariance_that_cannot_be_factorised_is_a_fit_error():
    data = Rows(*map(torch.tensor, problem(300)))
    prior = RBFPrior(data.X, known_noise=1e-12, reach=1e3)
    torch.nn.init.constant_(prior.kernel.raw_outputscale, 12)
    prior.noise = lambda: 0 * prior.log_noise
    with pytest.raises(FitError, match="noise_var"):
        maximise_evidence(prior, data, 10, "gp")
