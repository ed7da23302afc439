from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ppcnb
from ppcnb import Predictive
from ppcnb.core.posterior import rbf_kernel
from ppcnb.metrics import standard_errors
from ppcnb.metrics.cross_normalised import Reference, batch_correlations
from ppcnb.metrics.oracle import Oracle
from ppcnb.metrics.standard_errors import PairedErrors, correlation_times

compare = partial(ppcnb.compare, scale="reference")


def posteriors(noise_var, rng, n_points=100):
    X, X_test = rng.normal(size=(15, 2)), rng.normal(size=(n_points, 2))
    y = np.linalg.cholesky(rbf_kernel(1)(X, X) + noise_var * np.eye(15)) @ rng.normal(size=15)
    lengthscales = {"true": 1, "short": 0.5, "long": 2}
    return {
        name: Oracle(rbf_kernel(s), noise_var).fit(X, y).predict(X_test) for name, s in lengthscales.items()
    }


def direct_differences(first, second, references, ys):
    """The part of the difference in XLL that depends on y, from the definition."""
    total = np.zeros(len(ys))
    for reference in references:
        z = ((ys - reference.mean) / reference.scale)[:, reference.batches]
        P, Q = (np.linalg.inv(batch_correlations(p, reference.batches)) for p in (first, second))
        total -= 0.5 * np.einsum("ski,kij,skj->s", z, P - Q, z, optimize=True) / reference.batches.size
    return total / len(references)


@pytest.mark.parametrize("case", ["gaussian", "student", "halved"])
@pytest.mark.parametrize("noise_var", [0.5, 0.01])
def test_intervals_hold_about_95_percent_of_the_time(noise_var, case):
    rng, hits = np.random.default_rng(1), []
    for seed in range(3):
        models = posteriors(noise_var, rng)
        truth, short = models["true"], models["short"]
        if case == "halved":
            models["long"] = Predictive.from_moments(
                models["long"].mean, models["long"].cov() / 4, noise_var=noise_var / 4
            )
        noise = (
            rng.standard_t(5, (1500, 100)) * 0.6**0.5 if case == "student" else rng.normal(size=(1500, 100))
        )
        ys = truth.sample(1500, seed) + noise_var**0.5 * noise
        references = [Reference.of(p) for p in models.values()]
        differences = direct_differences(truth, short, references, ys)
        errors = PairedErrors(models, references)
        hits += [
            abs(d - differences.mean()) < 1.96 * errors.given(y)[0, 1] for d, y in zip(differences, ys[:300])
        ]
    assert 0.90 <= np.mean(hits) <= 0.98


def test_errors_follow_the_residuals_when_every_model_is_overconfident():
    models = posteriors(0.1, np.random.default_rng(0))
    y = models["true"].sample(1, noisy=True)[0]
    shrunk = {
        name: Predictive.from_moments(p.mean, p.cov() / 9, noise_var=p.noise_var / 9)
        for name, p in models.items()
    }
    assert_allclose(compare(shrunk, y).standard_errors, 9 * compare(models, y).standard_errors)


def test_a_poor_newcomer_does_not_spoil_the_errors_of_others():
    rng = np.random.default_rng(0)
    models = posteriors(0.01, rng)
    y = models["true"].sample(1, noisy=True)[0]
    junk = Predictive.from_samples(5 + rng.normal(size=(20, 100)), noise_var=1e-3)
    widened = compare({"junk": junk, **models}, y, references=list(models))
    assert_allclose(widened.difference("true", "long"), compare(models, y).difference("true", "long"))


@pytest.mark.parametrize("noise_var", [2, 1e-4])
def test_the_estimated_trace_gives_nearly_the_exact_errors(noise_var, monkeypatch):
    models = posteriors(noise_var, np.random.default_rng(0), n_points=700)
    y = models["true"].sample(1, noisy=True)[0]
    estimated = compare(models, y).standard_errors
    monkeypatch.setattr(standard_errors, "EXACT_POINTS", 700)
    exact = compare(models, y).standard_errors
    assert not estimated.equals(exact)
    assert_allclose(estimated, exact, rtol=0.05)


def test_products_in_strips_equal_the_whole(monkeypatch):
    rng = np.random.default_rng(0)
    p, vectors = posteriors(0.1, rng)["true"], rng.normal(size=(100, 3))
    monkeypatch.setattr("ppcnb.core.covariance.SLICE_ENTRIES", 1)
    assert_allclose(correlation_times(p, vectors), p.corr(noisy=True) @ vectors)


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::ppcnb.PPCWarning")
@pytest.mark.parametrize(("n_points", "size"), [(2, 2), (5, 5), (20, 1)])
def test_the_smallest_problems_have_finite_errors(n_points, size):
    models = posteriors(0.1, np.random.default_rng(0), n_points)
    for y in (models["true"].sample(1, noisy=True)[0], models["true"].mean):
        for each in (compare, ppcnb.compare):
            assert np.isfinite(each(models, y, batch_size=size).standard_errors).all(axis=None)
