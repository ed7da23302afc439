"""`free_gain` is the scale-free score under the judge, and copied rows count once in it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import norm

from ppcnb import Predictive, compare, xll
from ppcnb.metrics.cross_normalised import Reference
from ppcnb.teaching.display import random_curve

pytestmark = pytest.mark.filterwarnings("ignore::ppcnb.PPCWarning")


def random_models(seed, n=14):
    rng = np.random.default_rng(seed)
    draws = rng.normal(size=(3, 15, n)) + rng.normal(size=(3, 1, n))
    models = {name: Predictive.from_samples(own, noise_var=0.3) for name, own in zip("abc", draws)}
    return models, rng.normal(size=n)


def scale_of(p):
    return np.sqrt(p.var + p.noise_var)


@settings(max_examples=15)
@given(seed=st.integers(0, 10**6), size=st.integers(2, 6), names=st.sampled_from(["abc", "bc", "a"]))
def test_it_is_the_definition(seed, size, names):
    models, y = random_models(seed)
    judge = max(names, key=lambda name: norm(models[name].mean, scale_of(models[name])).logpdf(y).sum())
    residuals = (y - models[judge].mean) / scale_of(models[judge])
    batches = np.vstack([np.argsort(-np.abs(models[name].corr(noisy=True)))[:, :size] for name in names])

    def free(p, batch):
        C, z = p.corr(batch, batch, noisy=True), residuals[batch]
        return -np.log(z @ np.linalg.solve(C, z) / (z @ z)) / 2 - np.log(np.linalg.det(C)) / (2 * size)

    result = compare(models, y, size, references=list(names))
    assert result.judge == judge
    for name, p in models.items():
        assert_allclose(result.table.free_gain[name], np.mean([free(p, B) for B in batches]), atol=1e-12)


@settings(max_examples=15)
@given(seed=st.integers(0, 10**6), again=st.lists(st.integers(0, 13), min_size=1, max_size=20))
def test_copies_anywhere_change_no_gain_but_do_change_the_papers_score(seed, again):
    models, y = random_models(seed)
    rows = np.random.default_rng(seed).permutation([*range(14), *again])
    copied = {name: p[rows] for name, p in models.items()}
    plain, result = compare(models, y, references=["a"]), compare(copied, y[rows], references=["a"])
    columns = ["free_gain", "joint_log_likelihood"]
    assert_allclose(result.table[columns], plain.table[columns], atol=1e-10)
    assert result.n_copies == len(again) and f"leaves out {len(again)}." in " ".join(result.notes)
    assert result.matrix.loc["a", "b"] == xll(copied["b"], copied["a"], y[rows])


def test_replicates_and_rounded_responses_all_count():
    x = np.repeat(np.random.default_rng(0).uniform(0, 40, 100), 2)
    truth = random_curve(x, 1)
    y = truth.sample(1, noisy=True)[0]
    for p, responses in [(truth, y), (truth[::2], y[::2].round())]:
        result = compare({"truth": p}, responses)
        assert result.n_copies == 0
        assert_allclose(result.table.free_gain["truth"], xll(p, p, responses, scale="free"))


@pytest.mark.parametrize("stored", [False, True])
def test_ratings_are_no_copies_however_flat_the_models(stored):
    rng = np.random.default_rng(0)
    y = np.clip(np.round(3 + rng.normal(size=300)), 1, 5)
    models = {
        "constant": Predictive.from_moments(np.full(300, 3.0), np.full((300, 300), 0.01), noise_var=1),
        "nearly": Predictive.from_moments(3 + 1e-3 * rng.normal(size=300), 0.01 + np.eye(300), noise_var=0),
    }
    references = {name: Reference.of(p) for name, p in models.items()} if stored else None
    assert compare(models, y, references=references).n_copies == 0


@pytest.mark.parametrize("held_as", ["single precision", "noisy draws", "a stored reference"])
def test_copies_are_found_however_the_judge_is_held(held_as):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 40, 100)
    truth = Predictive.from_moments(3 * np.sin(x), random_curve(x, 1).cov(), noise_var=0.1)
    rows = np.append(np.arange(100), np.arange(30))
    p, y = truth[rows], truth.sample(1, noisy=True)[0][rows]
    rounding = 1 + 1e-7 * rng.normal(size=130)
    judge = {
        "single precision": Predictive.from_moments(rounding * p.mean, p.cov(), noise_var=0.1),
        "noisy draws": Predictive.from_samples(p.sample(1000, seed=1, noisy=True), noise_var=0),
        "a stored reference": Reference.of(p),
    }[held_as]
    cheat = Predictive.from_moments(0 * y, 1.0 * (rows[:, None] == rows), noise_var=1e-10)
    result = compare(
        {"truth": p, "cheat": cheat}, y, references={"judge": judge, "flat": random_curve(x, 1)[rows]}
    )
    assert result.judge == "judge" and result.n_copies == 30
    assert_allclose(result.table.free_gain["cheat"], 0, atol=1e-12)


def test_fewer_distinct_rows_than_a_batch_are_scored_in_smaller_batches():
    models, y = random_models(0, n=3)
    rows = [0, 1, 2, 0, 1, 2]
    copied = {name: p[rows] for name, p in models.items()}
    assert_allclose(compare(copied, y[rows]).table.free_gain, compare(models, y, 3).table.free_gain)
    with pytest.raises(ValueError, match="Remove the copied rows"):
        compare(copied, y[rows], references={"a": Reference.of(copied["a"])})


def test_a_tie_for_judge_widens_the_error_by_what_the_choice_would_change():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 30, 150)
    models = {"true": random_curve(x, 1), "rough": random_curve(x, 0.1)}
    base, y = Reference.of(models["true"]), models["true"].sample(1, noisy=True)[0]
    error = y - rng.choice([-1, 1], 150) * (y - 3)  # as good a fit as a mean of 3, by construction
    tied = {
        name: Reference(mean, base.scale, base.batches) for name, mean in [("a", 3 + 0 * x), ("b", error)]
    }
    (first, _), (second, _) = (
        compare(models, y, references={name: each}).difference("true", "rough") for name, each in tied.items()
    )
    assert abs(first - second) > 0.3
    assert_allclose(
        compare(models, y, references=tied).difference("true", "rough")[1], abs(first - second) / 2, rtol=0.2
    )
