"""Each diagnostic names a planted fault, stays quiet on the true model, and agrees with another route."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import scoringrules
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import ppcnb.metrics
from ppcnb import PPCWarning, Predictive, xll
from ppcnb.core.predictive import rescaled
from ppcnb.metrics import correlation_reliability, decompose, finite_draws_loss, joint_scores
from ppcnb.metrics.cross_normalised import Reference
from ppcnb.teaching.display import planted_faults

MODELS, y = planted_faults(500, seed=1)
TRUE = MODELS["true"]
FINDINGS = {
    "true": ([], "fine"),
    "shifted mean": (["means"], "fine"),
    "shrunk variance": (["variances"], "fine"),
    "inflated correlations": (["correlations"], "too strong"),
    "deflated correlations": (["correlations"], "too weak"),
    "shuffled correlations": (["correlations"], "wrong pattern"),
}


def random_belief(rng, n=12):
    draws = rng.normal(size=(15, n)) * rng.uniform(0.5, 2, n) + rng.normal(size=n)
    return Predictive.from_samples(draws, noise_var=rng.uniform(0.1, 1, n))


def with_signs(p, signs):
    """The same correlations, with the sign of some points reversed."""
    return Predictive.from_moments(p.mean, p.cov() * np.outer(signs, signs), noise_var=p.noise_var)


def test_every_public_name_resolves():
    assert all(callable(getattr(ppcnb.metrics, name)) for name in ppcnb.metrics.__all__)


@pytest.mark.parametrize("reference", [None, TRUE], ids=["alone", "with a reference"])
@pytest.mark.parametrize("name", FINDINGS)
def test_planted_faults(name, reference):
    faults, verdict = FINDINGS[name]
    assert decompose(MODELS[name], y, reference, n_simulations=119).faults == faults
    assert correlation_reliability(MODELS[name], y, reference, n_simulations=300).verdict == verdict


def test_two_faults_are_both_named():
    p = MODELS["inflated correlations"]
    shifted = Predictive.from_moments(p.mean + 1, p.cov(), noise_var=p.noise_var)
    assert set(decompose(shifted, y, n_simulations=119).faults) == {"means", "correlations"}


@settings(max_examples=15)
@given(seed=st.integers(0, 10**6), size=st.integers(1, 4))
def test_parts_are_the_stated_differences(seed, size):
    rng = np.random.default_rng(seed)
    p, reference, response = random_belief(rng), random_belief(rng), rng.normal(size=12)
    batches = Reference.of(reference, size).batches

    def loss(means, scales, correlations):
        sd = np.sqrt(scales.var + scales.noise_var)
        cov = correlations.corr(noisy=True) * np.outer(sd, sd)
        each = [multivariate_normal.logpdf(response[b], means.mean[b], cov[np.ix_(b, b)]) for b in batches]
        return -np.mean(each) / size

    r, result = reference, decompose(p, response, reference, size, n_simulations=59)
    alone = np.array([loss(p, r, r), loss(r, p, r), loss(r, r, p)]) - loss(r, r, r)
    assert_allclose(result.parts[["means", "variances", "correlations"]], alone, atol=1e-10)
    assert_allclose([result.parts.sum(), result.total], loss(p, p, p))
    own = decompose(p, response, batch_size=size, n_simulations=59)
    assert_allclose(own.parts.sum(), -xll(p, p, response, size))
    assert own.parts["correlations"] >= 0


def test_false_alarms_are_as_rare_as_stated():
    p = planted_faults(80)[0]["true"]
    responses = list(enumerate(p.sample(100, noisy=True)))
    verdicts = [correlation_reliability(p, r, n_simulations=200, seed=i).verdict for i, r in responses]
    assert 1 <= 100 - verdicts.count("fine") <= 12
    assert sum(bool(decompose(p, r, n_simulations=59, seed=i).faults) for i, r in responses[:50]) <= 7


def test_units_change_nothing():
    p, response = MODELS["inflated correlations"][:150], y[:150]
    other = rescaled(p, 1e6, 1e9), 1e6 * response + 1e9
    first, second = (decompose(*case, n_simulations=59).parts for case in [(p, response), other])
    assert_allclose(second - first, [0, 0, 0, 0, np.log(1e6)], atol=1e-8)
    first, second = (correlation_reliability(*c, n_simulations=100).table for c in [(p, response), other])
    assert_allclose(first.observed, second.observed, atol=1e-8)


def test_negative_correlations():
    signs = np.random.default_rng(0).choice([-1, 1], 500)
    response = TRUE.mean + signs * (y - TRUE.mean)
    for name in ("inflated correlations", "deflated correlations"):
        result = correlation_reliability(with_signs(MODELS[name], signs), response, n_simulations=200)
        assert result.verdict == FINDINGS[name][1]
        assert (np.sign(result.table.predicted) == np.sign(result.table.observed)).mean() > 0.7
    assert correlation_reliability(TRUE, response, n_simulations=200).verdict == "wrong pattern"


def test_a_reference_reveals_correlations_that_were_missed():
    blind = Predictive.from_moments(TRUE.mean, np.diag(TRUE.var), noise_var=TRUE.noise_var)
    assert correlation_reliability(blind, y, TRUE, n_simulations=200).verdict == "too weak"
    with pytest.warns(PPCWarning, match="reference"):
        assert len(correlation_reliability(blind, y, n_simulations=200).table) == 1


def test_faint_correlations_that_are_absent_are_not_called_too_weak():
    features = np.eye(100)[np.arange(2000) % 100]
    faint = Predictive.from_moments(np.zeros(2000), 0.045 * features @ features.T, noise_var=1)
    independent = np.random.default_rng(0).normal(size=2000)
    result = correlation_reliability(faint, independent, batch_size=20, n_simulations=100)
    assert result.verdict in ("too strong", "wrong pattern")


def test_an_outlier_does_not_decide_the_verdict():
    spoilt = y + 1e2 * (np.arange(500) == 7)
    assert correlation_reliability(TRUE, spoilt, n_simulations=200).verdict == "fine"


def test_finite_draws_loss_against_the_real_loss():
    p = planted_faults(200)[0]["true"]
    base, real, estimated = Reference.of(p), [], []
    for index, (draws, response) in enumerate(zip(np.split(p.sample(400 * 25), 400), p.sample(400, 1, True))):
        sampled = Predictive.from_samples(draws, noise_var=p.noise_var)
        real.append(base.score(p, response) - base.score(sampled, response))
        if index < 25:
            estimated.append(finite_draws_loss(sampled, p, response))
    assert_allclose(np.mean(estimated), np.mean(real), rtol=0.2)


def test_finite_draws_loss_counts_repeated_draws_once_and_vanishes_with_many():
    def loss(draws):
        return finite_draws_loss(Predictive.from_samples(draws, noise_var=TRUE.noise_var), TRUE, y)

    draws = TRUE.sample(2000)
    assert_allclose(loss(np.repeat(draws[:30], 10, axis=0)), loss(draws[:30]), rtol=0.2)
    assert abs(loss(draws)) < 0.0003 < 0.003 < loss(draws[:30])


def test_finite_draws_loss_of_a_part_in_other_units():
    draws = TRUE.sample(20)
    part = rescaled(Predictive.from_samples(draws, noise_var=0.4), 1e3, 5)[100:200]
    direct = Predictive.from_samples(draws[:, 100:200], noise_var=0.4)
    scaled = finite_draws_loss(part, rescaled(TRUE[100:200], 1e3, 5), 1e3 * y[100:200] + 5)
    assert_allclose(scaled, finite_draws_loss(direct, TRUE[100:200], y[100:200]))


def test_joint_scores_against_scoringrules_and_scipy():
    rng = np.random.default_rng(0)
    p, reference, response = random_belief(rng), random_belief(rng), rng.normal(size=12)
    ours = joint_scores({"p": p}, response, reference, batch_size=3, n_draws=20_000).loc["p"]
    batches, ensemble = Reference.of(reference, 3).batches, p.sample(20_000, noisy=True)
    forecasts, observed = ensemble[:, batches].transpose(1, 0, 2), response[batches]
    energy = scoringrules.es_ensemble(observed, forecasts, estimator="akr", backend="numpy")
    variogram = scoringrules.vs_ensemble(observed, forecasts, p=0.5, backend="numpy")
    density = [multivariate_normal.logpdf(response[b], p.mean[b], p.cov(b, b, noisy=True)) for b in batches]
    assert_allclose([ours.energy, ours.variogram], [energy.mean(), variogram.mean()], rtol=0.02)
    weights = 1 / np.bincount(batches.ravel())[batches].max(axis=1)
    left = 1 - np.bincount(batches.ravel(), weights.repeat(3))
    alone = [multivariate_normal.logpdf(*each) for each in zip(response, p.mean, p.var + p.noise_var)]
    assert_allclose(ours.joint_log_likelihood, (weights @ density + left @ alone) / 12)


def test_energy_of_single_points_is_the_crps():
    ours = joint_scores({"p": TRUE}, y, batch_size=1, n_draws=1000).energy["p"]
    crps = scoringrules.crps_normal(y, TRUE.mean, np.sqrt(TRUE.var + TRUE.noise_var), backend="numpy")
    assert_allclose(ours, crps.mean(), rtol=0.01)


def test_joint_scores_average_over_references_and_prefer_the_truth():
    two = {name: MODELS[name] for name in ("shrunk variance", "true")}
    table = joint_scores(two, y, n_draws=20)
    assert_allclose(table, sum(joint_scores(two, y, each, n_draws=20) for each in two.values()) / 2)
    assert list(table.index) == list(two)
    assert table.joint_log_likelihood.idxmax() == table.energy.idxmin() == table.variogram.idxmin() == "true"


def test_plots_show_the_tables():
    p, response = MODELS["shrunk variance"][:100], y[:100]
    parts, diagram = decompose(p, response, n_simulations=59), correlation_reliability(p, response)
    assert_allclose([bar.get_width() for bar in parts.plot().axes[0].patches], parts.parts.iloc[3::-1])
    assert_allclose(
        diagram.plot().axes[0].collections[-1].get_offsets(), diagram.table[["predicted", "observed"]]
    )
    assert parts.verdict in repr(parts) and diagram.verdict in repr(diagram)


def test_plots_show_themselves_or_go_into_given_axes():
    p, response, open_figures = TRUE[:50], y[:50], plt.get_fignums()
    for result in (decompose(p, response, n_simulations=59), correlation_reliability(p, response)):
        assert result.plot()._repr_png_().startswith(b"\x89PNG")
        figure = Figure()
        left, right = figure.subplots(1, 2)
        assert result.plot(right) is figure and right.has_data() and not left.has_data()
        with pytest.raises(ValueError, match="ax must be one"):
            result.plot(figure)
    assert plt.get_fignums() == open_figures


@pytest.mark.filterwarnings("ignore::ppcnb.PPCWarning")
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: decompose(TRUE, y[:-1]), "499"),
        (lambda: decompose(TRUE[:8], y[:8]), "too few"),
        (lambda: decompose(TRUE, y, "gp"), "reference must be a Predictive"),
        (lambda: decompose(TRUE, y, n_simulations=3), "n_simulations"),
        (lambda: correlation_reliability(TRUE, y, level=95), "level"),
        (lambda: correlation_reliability(TRUE, y, level=0.9999), "n_simulations"),
        (lambda: correlation_reliability(TRUE, y, batch_size=1), "batch_size"),
        (lambda: correlation_reliability(TRUE, y * np.nan), "NaN"),
        (lambda: finite_draws_loss(TRUE, TRUE, y), "from_samples"),
        (
            lambda: finite_draws_loss(Predictive.from_samples(TRUE.sample(6), noise_var=0), TRUE, y),
            "singular",
        ),
        (lambda: joint_scores([TRUE], y), "dict"),
        (lambda: joint_scores({"p": TRUE}, y, TRUE[:9]), "reference has 9"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_model_as_good_as_its_reference_is_seldom_accused():
    truth = planted_faults(80)[0]["true"]
    p, reference = (
        Predictive.from_moments(truth.mean + shift, truth.cov(), noise_var=truth.noise_var)
        for shift in (0.5, -0.5)
    )
    responses = enumerate(truth.sample(50, noisy=True))
    assert sum(bool(decompose(p, r, reference, n_simulations=59, seed=i).faults) for i, r in responses) <= 7
