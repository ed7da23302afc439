"""The scale-free score is Tyler's density, ignores the references' scales, and has honest errors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ppcnb import Predictive, blend, compare, xll
from ppcnb.core.predictive import rescaled, with_strength
from ppcnb.metrics import correlation_reliability, pool_comparisons
from ppcnb.metrics.cross_normalised import Reference, batch_correlations
from ppcnb.teaching.display import random_curve

x = np.random.default_rng(0).uniform(0, 40, 200)
TRUTH, ROUGH = random_curve(x, 1), random_curve(x, 0.4)
y = TRUTH.sample(1, noisy=True)[0]


def narrowed(p, factor):
    return Predictive.from_moments(p.mean, factor**2 * p.cov(), noise_var=factor**2 * p.noise_var)


def random_case(seed, n=12):
    rng = np.random.default_rng(seed)
    candidate, reference = (
        Predictive.from_samples(rng.normal(size=(15, n)), noise_var=rng.uniform(0.1, 1, n)) for _ in range(2)
    )
    return candidate, reference, rng.normal(size=n)


@given(seed=st.integers(0, 10**6), size=st.integers(2, 6))
def test_it_is_the_formula(seed, size):
    candidate, reference, response = random_case(seed)
    base, scores = Reference.of(reference, size), []
    for batch in base.batches:
        C, z = candidate.corr(batch, batch, noisy=True), base.residuals(response)[batch]
        scores.append(
            -np.log(z @ np.linalg.solve(C, z) / (z @ z)) / 2 - np.log(np.linalg.det(C)) / (2 * size)
        )
    assert_allclose(xll(candidate, reference, response, size, scale="free"), np.mean(scores), atol=1e-12)


@given(seed=st.integers(0, 10**6), exponent=st.floats(-8, 8))
def test_no_factor_on_the_references_scales_moves_it(seed, exponent):
    candidate, reference, response = random_case(seed)
    moved = xll(candidate, narrowed(reference, 10**exponent), response, scale="free")
    assert_allclose(moved, xll(candidate, reference, response, scale="free"), atol=1e-10)


@given(row=st.integers(0, 199), wild=st.floats(-1e300, 1e300))
def test_one_wild_response_moves_it_by_no_more_than_the_bound(row, wild):
    base = Reference.of(TRUTH)
    values = np.linalg.eigvalsh(batch_correlations(TRUTH, base.batches))
    bound = np.log(values[:, -1] / values[:, 0]) @ (base.batches == row).any(axis=1) / 400
    spoilt = np.where(np.arange(200) == row, wild, y)
    assert abs(base.score(TRUTH, spoilt, scale="free") - base.score(TRUTH, y, scale="free")) <= bound < 0.1


def test_residuals_of_zero_score_zero():
    exact = Predictive.from_moments(y, TRUTH.cov(), noise_var=0.1)
    assert xll(ROUGH, exact, y, scale="free") == 0
    assert_allclose(blend({"exact": exact}, y, scale="free").weights, 0.5)


def test_the_scale_changes_the_order_and_no_score():
    models = {"true": narrowed(TRUTH, 0.5), "diluted": with_strength(narrowed(TRUTH, 0.5), 0.7)}
    paper, free = compare(models, y, scale="reference"), compare(models, y)
    assert list(paper.table.index) == ["diluted", "true"] == list(free.table.index[::-1])
    assert (paper.table.columns[0], free.table.columns[0]) == ("xll", "free_gain")
    scores = paper.table.drop(columns=["gap", "gap_se"])
    assert scores.equals(free.table.loc[scores.index, scores.columns]) and paper.matrix.equals(free.matrix)
    assert compare(models, y, batch_size=1).scale == "reference"
    with pytest.raises(ValueError, match="same models, references and scale"):
        pool_comparisons([paper, free])


def test_harm_is_claimed_only_beyond_its_error():
    few = TRUTH[np.argsort(x)[:8]]
    results = [compare({"p": few}, response) for response in few.sample(200, noisy=True)]
    assert sum(result.table.free_gain["p"] < 0 for result in results) >= 5
    assert sum("no correlations at all" in " ".join(result.notes) for result in results) <= 0.025 * len(
        results
    )


def test_errors_do_not_depend_on_units_or_on_how_a_prediction_is_held():
    sampled = Predictive.from_samples(TRUTH.sample(300, seed=1), noise_var=0.1)
    dense = rescaled(Predictive.from_moments(sampled.mean, sampled.cov(), noise_var=0.1), 1e3, 5)
    errors = compare({"a": sampled, "b": ROUGH}, y, scale="free").standard_errors
    other = compare({"a": dense, "b": rescaled(ROUGH, 1e3, 5)}, 1e3 * y + 5, scale="free").standard_errors
    assert_allclose(other, errors, rtol=1e-6)


@pytest.mark.parametrize("limit", [0, 2048], ids=["from draws", "by Cholesky"])
def test_errors_are_the_spread_over_fresh_responses(limit, monkeypatch):
    monkeypatch.setattr("ppcnb.metrics.judge.CHOLESKY_POINTS", limit)
    base, responses = Reference.of(TRUTH), TRUTH.sample(1000, seed=1, noisy=True)
    true, rough = (
        base.batch_scores(batch_correlations(p, base.batches), responses, "free").mean(axis=1)
        for p in (TRUTH, ROUGH)
    )
    result = compare({"true": TRUTH, "rough": ROUGH}, y, references=["true"], scale="free")
    assert_allclose(result.difference("true", "rough")[1], np.std(true - rough), rtol=0.15)
    assert_allclose(result.gain_errors, [true.std(), rough.std()], rtol=0.15)


def test_the_blend_maximises_the_score():
    models = {"rough": narrowed(ROUGH, 0.3), "smooth": random_curve(x, 3)}
    recipe = blend(models, y, scale="free")

    def score(weights):
        mixed = type(recipe)(weights, "rough").apply(models)
        return np.mean([xll(mixed, each, y, scale="free") for each in models.values()])

    for other in np.random.default_rng(0).dirichlet(np.ones(3), 8):
        assert score(0.9 * recipe.weights + 0.1 * other) < score(recipe.weights)


@pytest.mark.parametrize(("strength", "verdict"), [(0.4, "too weak"), (8, "too strong")])
def test_advice_raises_the_score_on_fresh_responses(strength, verdict):
    model = narrowed(with_strength(TRUTH, strength), 0.5)
    advice = correlation_reliability(model, y, n_simulations=200)
    fresh = TRUTH.sample(1, seed=1, noisy=True)[0]
    assert advice.verdict == verdict and advice.gain > 0
    assert xll(advice.apply(model), model, fresh, scale="free") > xll(model, model, fresh, scale="free")


@pytest.mark.parametrize("function", [xll, compare, blend])
@pytest.mark.parametrize(("size", "scale", "message"), [(1, "free", "at least 2"), (5, "fre", "scale must")])
def test_refusals(function, size, scale, message):
    arguments = (ROUGH, TRUTH) if function is xll else ({"a": TRUTH},)
    with pytest.raises(ValueError, match=message):
        function(*arguments, y, size, scale=scale)
