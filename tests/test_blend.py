"""`blend`: the weights it learns, and the Predictive it makes."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ppcnb import PPCWarning, Predictive, select, xll
from ppcnb.core.predictive import batch_covariances, rescaled
from ppcnb.metrics import Blend, blend
from ppcnb.metrics.cross_normalised import Reference
from ppcnb.teaching.display import planted_faults

PLANTED, y = planted_faults(300)
MODELS = {name.split()[0]: PLANTED[name] for name in ("inflated correlations", "shuffled correlations")}


def random_models(seed, n=8):
    rng = np.random.default_rng(seed)
    draws = rng.normal(size=(3, 4, n)) * 10 ** rng.uniform(-2, 2, (3, 1, n))
    draws[0, :, 0] = 1  # a point with no latent variance
    return {
        name: Predictive.from_samples(d, noise_var=rng.uniform(0.01, 5, n)) for name, d in zip("abc", draws)
    }


@given(seed=st.integers(0, 10**6), shares=st.lists(st.integers(0, 5), min_size=4, max_size=4).filter(any))
def test_any_blend_is_a_valid_prediction_with_the_mixed_correlations(seed, shares):
    models, weights = random_models(seed), np.array(shares) / sum(shares)
    p = Blend(pd.Series(weights, [*"abc", "identity"]), "b").apply(models)
    mixed = weights[3] * np.eye(8) + sum(w * m.corr(noisy=True) for w, m in zip(weights, models.values()))
    assert_allclose(p.corr(noisy=True), mixed, atol=1e-12)
    assert_allclose(
        [p.mean, p.var + p.noise_var], [models["b"].mean, models["b"].var + models["b"].noise_var]
    )
    assert np.linalg.eigvalsh(p.corr()).min() > -1e-10 and p.noise_var.min() > 0
    twice = p[[5, 2, 5, 0]]
    assert_allclose(batch_covariances(twice, np.array([[0, 1, 2, 3]]), True)[0], twice.cov(noisy=True))


def test_draws_have_the_blends_covariance():
    p = Blend({"a": 0.3, "c": 0.5, "identity": 0.2}, "b").apply(random_models(0))[[6, 1, 1, 3]]
    for noisy in (False, True):
        z = (p.sample(40_000, noisy=noisy) - p.mean) / np.sqrt(p.var + noisy * p.noise_var)
        assert_allclose(z.T @ z / len(z), p.corr(noisy=noisy), atol=0.03)


def test_weights_beat_every_point_of_a_grid():
    references = [Reference.of(p) for p in MODELS.values()]

    def score(recipe):
        return np.mean([reference.score(recipe.apply(MODELS), y) for reference in references])

    learnt = blend(MODELS, y, scale="reference")
    grid = [np.array(w) / 5 for w in itertools.product(range(6), repeat=3) if sum(w) == 5]
    nearby = [0.98 * learnt.weights.to_numpy() + 0.02 * w for w in np.eye(3)]
    rivals = [score(Blend(pd.Series(w, learnt.weights.index), "inflated")) for w in grid + nearby]
    assert score(learnt) >= max(rivals) - 1e-9
    assert list(learnt.weights.index) == ["inflated", "shuffled", "identity"]


def test_one_model_is_recalibrated_and_gains_on_fresh_data():
    inflated, true = MODELS["inflated"], PLANTED["true"]
    recipe = blend({"m": inflated}, y)
    assert_allclose(recipe.weights["m"], 0.6 / 0.9, atol=0.15)
    fresh = true.sample(1, seed=5, noisy=True)[0]
    assert xll(recipe.apply({"m": inflated}), true, fresh) > xll(inflated, true, fresh) + 0.1
    assert blend({"m": PLANTED["deflated correlations"]}, y).weights["m"] == 1


def test_marginals_come_from_the_best_model_even_if_it_has_no_weight():
    models = {"shifted": PLANTED["shifted mean"], "shuffled": MODELS["shuffled"]}
    recipe = blend(models, y, references="shifted")
    assert recipe.marginals == "shuffled" and recipe.weights["shuffled"] < 0.2
    assert_allclose(recipe.apply(models).mean, MODELS["shuffled"].mean)


def test_units_order_and_the_form_of_references_change_nothing():
    weights = blend(MODELS, y).weights
    scaled = {name: rescaled(MODELS[name], 1e6, 1e9) for name in reversed(MODELS)}
    stored = {name: Reference.of(p) for name, p in MODELS.items()}
    for other in (blend(scaled, 1e6 * y[:, None] + 1e9), blend(MODELS, y, references=stored)):
        assert_allclose(other.weights[weights.index], weights, atol=1e-4)
    assert_allclose(blend(MODELS, y, max_batches=150).weights, weights, atol=0.1)


def test_select_and_save_treat_it_as_any_prediction(tmp_path):
    p = blend(MODELS, y).apply(MODELS)
    p.save(tmp_path / "blend.npz")
    lazy, dense = (
        select(q, range(200), range(200, 300), q=5) for q in (p, Predictive.load(tmp_path / "blend.npz"))
    )
    assert list(lazy.indices) == list(dense.indices)
    assert_allclose(lazy.gains, dense.gains)


def test_100_000_points_stay_in_blocks():
    p = Blend({"a": 0.5, "b": 0.5}, "a").apply(random_models(0, n=100_000))
    assert len(set(select(p, targets=range(10), q=3).indices)) == 3
    assert p.sample(2).shape == (2, 100_000)


def test_noise_that_is_already_in_is_pointed_out():
    whole = Predictive.from_moments(y, PLANTED["true"].cov(noisy=True), noise_var=0)
    with pytest.warns(PPCWarning, match="noise_var=0"):
        Blend({"whole": 0.5, "identity": 0.5}, "whole").apply({"whole": whole})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: blend({}, y), "at least one"),
        (lambda: blend({"identity": MODELS["inflated"]}, y), "Rename"),
        (lambda: blend(MODELS, y[:-1]), "299"),
        (lambda: blend(MODELS, y, 301), "only 300"),
        (lambda: blend(MODELS, y, 1), "batch_size"),
        (lambda: blend(MODELS, y, references=["gp"]), "references holds 'gp'"),
        (lambda: blend(MODELS, y, references=PLANTED["true"]), "list of model names"),
        (lambda: blend(MODELS, y, references=["inflated", "inflated"]), "twice"),
        (lambda: blend(MODELS, y, references=[]), "empty"),
        (lambda: blend(MODELS, y, 3, references={"r": Reference.of(PLANTED["true"])}), "batches of 5"),
        (lambda: Blend({"a": 0.5}, "a"), "sum to 1"),
        (lambda: Blend({"a": 2, "b": -1}, "a"), "negative"),
        (lambda: Blend({"inflated": 1}, "gp").apply(MODELS), r"lacks \['gp'\]"),
        (lambda: Blend({"a": 1}, "b").apply({"a": PLANTED["true"], "b": PLANTED["true"][:5]}), "same points"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
