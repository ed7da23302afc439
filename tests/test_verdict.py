"""Each claim in a verdict is true of the model that it names."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from ppcnb import compare
from ppcnb.core.predictive import rescaled, with_strength
from ppcnb.experiments.summaries import SPLIT, mean_over_datasets
from ppcnb.metrics import pool_comparisons
from ppcnb.teaching.display import random_curve

pytestmark = pytest.mark.filterwarnings("ignore:.*next to no correlations")
NAMES = ["gp", "hmc", "blind", "bbb"]


def field(seed, n_points, n_splits=1, span=20):
    """Four beliefs about a curve, some with means that know part of it."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, span, n_points)
    lengths, insights = rng.choice([0.1, 0.7, 1, 1, 4], 4), rng.choice([0, 0.5, 0.52], 4)
    results = []
    for y in random_curve(x, 1).sample(n_splits, seed, noisy=True):
        models = {
            name: rescaled(random_curve(x, a), 1, b * y) for name, a, b in zip(NAMES, lengths, insights)
        }
        results.append(compare(models, y))
    return pool_comparisons(results)


def named(pattern, text):
    found = re.search(pattern, text)
    return set(re.split(", | and ", found[1])) if found else set()


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    n_points=st.sampled_from([20, 60]),
    n_splits=st.sampled_from([1, 1, 3]),
    span=st.sampled_from([10, 400]),
    unconverged=st.sampled_from([(), ("hmc",)]),
)
def test_each_claim_is_true_of_the_model_that_it_names(seed, n_points, n_splits, span, unconverged):
    result = replace(field(seed, n_points, n_splits, span), unconverged=unconverged)
    first, second, third = result.verdict.splitlines()[-3:]
    table = result.table.drop(list(unconverged))
    multiple = stats.t.ppf(0.975, n_splits - 1) if n_splits > 1 else stats.norm.ppf(0.975)
    assert not re.search(r"\b(It|it|Its|They)\b", result.verdict)
    assert ("hmc" in first + second + third) <= (not unconverged)

    (best,) = named(r"(\w+) has the highest", first)
    leads = {name: result.difference(best, name) for name in table.index.drop(best)}
    behind = {name for name, (lead, error) in leads.items() if lead > multiple * error + 1e-9}
    assert all(lead > -1e-9 for lead, _ in leads.values())
    assert named(r"and is clearly ahead of (.*?)\.", first) == behind
    assert ("not clearly ahead of any other" in first) == (not behind)
    assert named(rf"cannot tell {best} from (.*?)\.", first) == (set(leads) - behind if behind else set())

    helpful = table.index[table.free_gain > multiple * result.gain_errors[table.index] + 1e-9]
    gain, margin = table.free_gain[best], multiple * result.gain_errors[best]
    stated = re.search(rf"{best} gains (\S+) .*interval (\S+) to (\S+)\)", second).groups()
    assert list(map(float, stated)) == pytest.approx([gain, gain - margin, gain + margin], abs=6e-4)
    assert bool(re.search(r"\? (Yes|A little)\.", second)) == (best in helpful)
    assert (f"{best} also clearly beats blind" in second) == (best in helpful and "blind" in behind)
    advised = named(r"use (\w+)", second)
    worthy = set(helpful) - behind - {"blind"} if best in helpful else set()
    assert bool(advised) == bool(worthy) and advised <= worthy
    assert ("not by its correlations" in second) == (not advised)
    assert ("no model beats blind" in second) == (best in helpful and best == "blind")
    if "better log_likelihood" in second:
        assert table.log_likelihood[advised.pop()] > table.log_likelihood[best]

    (accurate,) = named(r"(\w+)'s typical error", third)
    assert table.rmse[accurate] == pytest.approx(table.rmse.min())
    assert float(re.search(r"is ([\d.]+),", third)[1]) == pytest.approx(table.rmse.min(), rel=0.005)
    squares, y = result.points.errors**2, result.points.y
    beats_guess = (
        stats.ttest_rel((y - y.mean()) ** 2, squares[accurate], alternative="greater").pvalue < 0.025
    )
    assert named(r"use (\w+)", third) == ({accurate} if beats_guess else set())
    others = table.index.drop(accurate) if beats_guess else []
    chances = {
        name: stats.ttest_rel(squares[name], squares[accurate], alternative="greater") for name in others
    }
    level = {name for name, test in chances.items() if not test.pvalue < 0.025}
    assert named(r"\. ([\w, ]+) may be as accurate", third) == level


@pytest.mark.parametrize(("length", "advice"), [(0.95, "use gp, which is level with blind."), (0.1, None)])
def test_the_control_is_never_recommended_for_its_correlations(length, advice):
    x = np.random.default_rng(0).uniform(0, 40, 200)
    y = random_curve(x, 1).sample(1, noisy=True)[0]
    result = compare({"blind": random_curve(x, 1), "gp": random_curve(x, length)}, y)
    result.table.loc["blind", "free_gain"] = result.table.free_gain.max() + 1e-6
    table = result.table.sort_values("free_gain", ascending=False)
    second = replace(result, table=table).verdict.splitlines()[1]
    assert "no model beats blind" in second and second.endswith(advice or "not by its correlations.")


@pytest.mark.parametrize("n_points", [6, 19])
def test_a_few_test_rows_recommend_nothing(n_points):
    verdict = field(0, n_points).verdict
    assert f"{n_points} test rows are too few" in verdict and not any(name in verdict for name in NAMES)
    assert int(re.search(r"about ([\d,]+)", verdict)[1].replace(",", "")) >= 100


def test_the_rows_that_are_asked_for_are_about_enough():
    def curve(n_points):
        x = np.random.default_rng(0).uniform(0, n_points, n_points)
        return with_strength(random_curve(x, 1), 0.4)

    def verdicts(n_points, count):
        p = curve(n_points)
        return [compare({"p": p}, y).verdict for y in p.sample(count, noisy=True)]

    asked = [re.search(r"about ([\d,]+) would", verdict) for verdict in verdicts(25, 30)]
    counts = [int(found[1].replace(",", "")) for found in asked if found]
    assert len(counts) > 15
    assert np.mean(["Yes." in verdict for verdict in verdicts(int(np.median(counts)), 20)]) >= 0.7


def test_pooled_splits_have_the_margins_of_the_studies():
    x = np.random.default_rng(0).uniform(0, 20, 80)
    y = random_curve(x, 1).sample(1, noisy=True)[0]
    each = [compare({"a": random_curve(x, a), "b": random_curve(x, 0.3)}, y) for a in (0.01, 1, 10)]
    splits = pd.MultiIndex.from_product([["curve"], range(3)], names=SPLIT)
    leads = pd.DataFrame({"lead": [result.difference("a", "b")[0] for result in each]}, splits)
    margin = pool_comparisons(each).standings.margins.loc["a", "b"]
    assert margin == pytest.approx(mean_over_datasets(leads, fixed=True).margin["lead"])
