"""The test of picks: its rows, its scores, and the benchmark's measure tal."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1
from sklearn.linear_model import BayesianRidge

import ppcnb
from ppcnb.data.datasets import PAPER_DATASETS, Dataset
from ppcnb.experiments import benchmark, entry, load_results, predictors, report
from ppcnb.experiments.picks_study import by_chance, gains, shared_predictors, trial_of
from ppcnb.experiments.tracks import GivenSplits
from ppcnb.models import make_model
from studies.picks import FIELD, METHODS, half_scores

X, Y = make_friedman1(150, n_features=5, noise=0.5, random_state=0)
OWN = {"datasets": {"own": (X, Y)}, "seeds": [1], "measures": ["tal"], "progress": False}


@pytest.fixture
def small(monkeypatch):
    """One baseline, and one cheap predictor."""
    monkeypatch.setattr(entry, "FITTED_BASELINES", ("blind",))
    monkeypatch.delitem(predictors.PREDICTORS, "gp")
    monkeypatch.delitem(predictors.PREDICTORS, "forest")
    monkeypatch.setattr(predictors, "STEPS", 30)


@given(st.integers(0, 2**20), st.integers(30, 1500), st.integers(1, 3))
def test_a_trial_keeps_its_three_parts_apart(seed, n_settings, copies):
    inputs = np.random.default_rng(seed).normal(size=(n_settings, 2)).repeat(copies, axis=0)
    trial = trial_of(Dataset("made up", inputs, np.arange(len(inputs), dtype=float), ""), seed)
    assert np.array_equal(trial.X, inputs[trial.y.astype(int)]) and len(set(trial.y)) == len(trial.y)
    parts = [set(trial.y[rows] // copies) for rows in (slice(trial.n), *trial.halves)]
    assert len(set.union(*parts)) == sum(map(len, parts))
    assert abs(trial.n - min(len(inputs) // 5, 250)) < copies and max(map(len, trial.halves)) <= 500
    for case in trial.cases:
        assert set(case.targets) <= set(trial.halves[1 - case.half])


def test_a_given_split_keeps_its_parts():
    split = ppcnb.split_at(X, Y, range(30), range(30, 100), range(100, 140))
    trial = trial_of(GivenSplits("own", X, Y, "", splits=(split,)), 1)
    found = [sorted(trial.y[rows]) for rows in (slice(trial.n), *trial.halves)]
    assert found == [sorted(part.y) for part in (split.train, split.pool, split.test)]


@pytest.mark.parametrize("name", ["gp", "network", "forest"])
def test_a_gain_has_no_units(name):
    def found(inputs, responses):
        trial = trial_of(Dataset("own", inputs, responses, ""), 1)
        refit = shared_predictors(trial)[name]
        picks = np.array([[trial.halves[case.half][: trial.q] for case in trial.cases]])
        return pd.DataFrame(gains(refit, trial, picks, by_chance(refit, trial, 1))[0])[["gain", "ll_gain"]]

    assert_allclose(found(X, Y), found(X * [1024, 1, 1, 0.125, 1], Y * 2**20), atol=1e-4)


def test_the_studys_scores_are_those_of_compare():
    fits = {name: make_model(name, "quick").fit(X[:40], Y[:40]).predict(X[40:]) for name in ("gp", "blind")}
    # A reference forms batches of 20 around a fifth of the rows, so five copies of it cover them all.
    found = half_scores(fits, [p for p in fits.values() for _ in range(5)], Y[40:])
    direct, larger = (ppcnb.compare(fits, Y[40:], size).table.loc[found.index] for size in (5, 20))
    assert_allclose(found.free_gain_5, direct.free_gain, atol=1e-9)
    assert_allclose(found[["xll", "log_likelihood", "rmse"]], direct[["xll", "log_likelihood", "rmse"]])
    assert_allclose(found.free_gain_20, larger.free_gain, atol=1e-9)


def test_the_shipped_study_is_whole():
    keys = ["dataset", "seed", "setting", "selector", "predictor"]
    seeds = range(1, load_results("picks").seed.max() + 1)
    levels = PAPER_DATASETS, seeds, ["known", "region"], METHODS, ["gp", "network", "forest"]
    for name in ("picks", "picks_batchmig"):
        rows = load_results(name).set_index(keys)
        assert sorted(rows.index) == sorted(pd.MultiIndex.from_product(levels))
        assert np.isfinite(rows).all(axis=None)
    scored = load_results("picks_scores").set_index(["dataset", "seed", "selector"])
    assert sorted(scored.index) == sorted(pd.MultiIndex.from_product([PAPER_DATASETS, seeds, FIELD]))


def test_a_baseline_entered_again_gets_its_shipped_gain(uci):
    found = benchmark("blind", ["yacht"], [1], measures=["xll", "tal"], name="again")
    board = found.leaderboard
    # A third of the gain is the network's, whose training magnifies a processor's rounding.
    assert_allclose(board.tal_gain["again"], board.tal_gain["blind"], atol=0.02)
    assert list(board.tal_own_gain.dropna().index) == ["again"] and "linearised" in board.index
    assert "Seeds for tal: yacht [1]" in found.protocol and len(found.plot().axes) == 4
    assert "tal gain" in found.to_latex() and "tal_own_gain" in repr(found)


def test_an_entry_is_fitted_thirteen_times_and_never_sees_a_target(small):
    seen = []

    class Spy:
        def fit(self, X, y, validation=None):
            seen.append((set(y), validation))
            self.fitted = BayesianRidge().fit(X, y)

        def predict(self, X):
            return ppcnb.adapt(self.fitted, X)

    found = benchmark({"spy": lambda dataset, seed: Spy(), "again": "blind"}, **OWN)
    trial = trial_of(Dataset("own", X, Y, ""), 1)
    first, *later = (labels for labels, _ in seen)
    assert first == set(trial.y[:30]) and len(later) == 12 and not any(validation for _, validation in seen)
    for labels in later:
        assert len(labels - first) == 10 and any(
            labels - first <= set(trial.y[half]) for half in trial.halves
        )
    assert found.difference("again", "blind", "tal_gain")[0] == 0


def test_a_folder_of_the_earlier_measure_opens_and_keeps_its_rows(small, tmp_path):
    cases = Path(__file__).parent / "cases" / "bd74981"
    out = shutil.copytree(cases / "benchmark", tmp_path / "out")
    for path in (cases / "tal" / "tasks").glob("*.json"):  # that measure ran these same tasks
        shutil.copy(path, out / "tasks")
    description = (out / "study.json").read_text()
    (out / "study.json").write_text(description.replace('"baselines": "xll"', '"baselines": null'))
    assert f"{len(list(out.glob('tasks/*.json')))} tasks done" in report(out)

    found = benchmark(BayesianRidge(), out=out, budget="quick", force=True, **OWN)
    assert set(found.leaderboard.index) == {"yours", "blind"} and "fall in log RMSE" in report(out)
    released = pd.read_csv(cases / "tal" / "tal.csv")
    pd.testing.assert_frame_equal(pd.read_csv(out / "tal.csv")[released.columns], released)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"track": "shift"}, "no shift track"),
        ({"datasets": {"own": [ppcnb.split_at(X, Y, range(60), [], range(60, 150))]}}, "0 pool"),
        (
            {"datasets": {"own": [ppcnb.split_at(X, Y, range(90), range(90, 120), range(120, 150))]}},
            "two thirds",
        ),
    ],
)
def test_what_cannot_be_tested_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        benchmark(BayesianRidge(), **OWN | arguments)


def test_a_seed_without_baselines_is_refused(uci):
    with pytest.raises(ValueError, match="cover the seeds"):
        benchmark(BayesianRidge(), ["yacht"], [99], measures=["tal"])
