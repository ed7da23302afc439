"""The benchmark's two tracks and its frozen judges, on our data and on a user's."""

import shutil

import numpy as np
import pandas as pd
import pytest
from cheap_studies import FEW_STEPS
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from sklearn.datasets import make_friedman1
from sklearn.linear_model import BayesianRidge

import ppcnb
from ppcnb.cli.app import app
from ppcnb.data.datasets import PAPER_DATASETS
from ppcnb.experiments import Benchmark, benchmark, leaderboard, load_results, protocol, report, run_study
from ppcnb.experiments.entry import load_baselines
from ppcnb.experiments.tracks import TRACKS, on_track, shift_split
from ppcnb.models import make_model
from studies.common.shipping import merge

X, Y = make_friedman1(150, n_features=5, noise=0.5, random_state=0)
QUICK = {"budget": "quick", "progress": False}

pytestmark = pytest.mark.usefixtures("cheap")


@pytest.fixture(scope="module")
def shift_run(cheap, tmp_path_factory):
    out = tmp_path_factory.mktemp("shift")
    models = [*protocol.PAPER_MODELS, "forest", "fixed_kernel"]
    run = run_study("xll", out, datasets="diabetes", seeds=[1, 2], models=models, track="shift", **QUICK)
    assert not run.failures
    return run


class Truth:
    """Friedman's function itself, with no correlations."""

    def fit(self, X, y):
        return self

    def predict(self, X):
        mean = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + X[:, 3:] @ [10, 5]
        return ppcnb.Predictive.from_moments(mean, 1e-3 * np.eye(len(X)), noise_var=0.25)


@given(st.integers(0, 2**20), st.integers(25, 90), st.integers(1, 4), st.integers(1, 3))
def test_a_plane_parts_the_shifted_test_rows_from_the_rest(seed, n, dim, copies):
    inputs = np.random.default_rng(seed).normal(size=(n, dim)).repeat(copies, axis=0)
    split = shift_split(inputs, np.arange(len(inputs), dtype=float), seed, len(inputs) // 5)
    assert sorted(np.r_[split.train.rows, split.pool.rows, split.test.rows]) == list(range(len(inputs)))
    assert all(0 <= len(part) - len(inputs) // 5 < copies for part in (split.train, split.test))
    side = np.where(np.isin(np.arange(len(inputs)), split.test.rows), -1, 1)[:, None]
    plane = linprog(
        np.zeros(dim + 1),
        side * np.c_[inputs, np.ones(len(inputs))],
        -np.ones(len(inputs)),
        bounds=(None, None),
    )
    assert plane.success


@pytest.mark.parametrize("name", PAPER_DATASETS)
def test_the_board_has_each_row_once(uci, name):
    paper = ppcnb.load_dataset(name)
    distinct = np.unique(np.c_[paper.X, paper.y], axis=0)
    for track in TRACKS:
        split = on_track(paper, track).split(1)
        rows = np.vstack([np.c_[part.X, part.y] for part in (split.train, split.pool, split.test)])
        assert len(rows) == len(distinct) and np.array_equal(np.unique(rows, axis=0), distinct)


def test_a_runs_judged_rows_are_what_compare_gives(shift_run):
    y = on_track(ppcnb.load_dataset("diabetes"), "shift").split(2).test.y
    paths = shift_run.folder.glob("arrays/*-2.test.npz")
    direct = ppcnb.compare({path.name.split("-")[2]: ppcnb.Predictive.load(path) for path in paths}, y)
    rows = shift_run.tables["judged"].query("seed == 2").set_index("model").loc[direct.table.index]
    assert len(rows) == 9 and set(rows.judge) == {direct.judge}
    assert_allclose(rows.free_gain, direct.table.free_gain, atol=1e-4)
    assert "on the shift track" in report(shift_run.folder) and "under the judge" in report(shift_run.folder)


def test_a_shipped_track_scores_a_refit_as_its_baseline(shift_run, results):
    merge("leaderboard", shift_run.folder, results)
    assert set(load_results("leaderboard").track) == {"shift"}
    again = {
        "again": lambda dataset, seed: make_model("ensemble", "quick", seed, **FEW_STEPS),
        "forest": "forest",
    }
    found = benchmark(again, track="shift")
    for score in ("free_gain", "xll_gain", "joint_log_likelihood"):
        assert_allclose(found.difference("again", "ensemble", score), 0, atol=1e-5)
        assert_allclose(found.difference("forest_entry", "forest", score), 0, atol=1e-5)
    assert found.table.n_seeds.tolist() == [2, 2] and not found.notes
    assert leaderboard("shift").leaderboard.kind[["fixed_kernel", "forest"]].tolist() == [
        "control",
        "baseline",
    ]


def test_a_judge_is_never_replaced(shift_run, results, tmp_path):
    merge("leaderboard", shift_run.folder, results)
    merge("leaderboard", shift_run.folder, results)
    frozen = {path: path.read_bytes() for path in results.rglob("*.*")}
    other = shutil.copytree(shift_run.folder, tmp_path / "other")
    run_study("xll", other, datasets="diabetes", seeds=[1, 2], models="blind", track="shift", **QUICK)
    with pytest.raises(ValueError, match="has a judge on the shift track"):
        merge("leaderboard", other, results)
    assert {path: path.read_bytes() for path in results.rglob("*.*")} == frozen


def test_baselines_of_another_track_are_refused(shift_run):
    with pytest.raises(ValueError, match="Give track='shift'"):
        benchmark(BayesianRidge(), baselines=shift_run.folder)
    found = benchmark({"again": "gp"}, baselines=shift_run.folder, track="shift", budget="quick")
    assert_allclose(found.difference("again", "gp"), 0, atol=1e-5)


def test_on_a_users_data_an_entry_moves_no_other_score_and_is_told_if_it_beats_the_judge(tmp_path):
    options = {"datasets": {"own": (X, Y)}, "seeds": [1], "track": "shift", "out": tmp_path, **QUICK}
    alone = benchmark({"ridge": BayesianRidge()}, **options).leaderboard.free_gain
    with pytest.warns(ppcnb.PPCWarning, match="truth has a better .* than the judge on 1 of 1"):
        crowd = benchmark({"ridge": BayesianRidge(), "truth": Truth(), "twin": BayesianRidge()}, **options)
    assert_allclose(crowd.leaderboard.free_gain[alone.index], alone)
    truth = crowd.splits.set_index("model").loc["truth"]
    assert truth.judge != "truth" and abs(truth.free_gain) < 1e-9 and truth.means_worth > 0.1
    assert f"worth {truth.means_worth:.3f}" in crowd.protocol and "The shift track" in crowd.protocol


def test_a_users_own_splits_are_the_ones_fitted():
    seen = []

    class Spy(Truth):
        def fit(self, X, y, validation=None):
            seen.append((y.tolist(), validation and len(validation[1])))
            return self

    splits = [
        ppcnb.split_at(X, Y, range(40), range(40, 60), range(60, 100)),
        ppcnb.split_at(X, Y, range(90, 150), [], range(30)),
    ]
    with pytest.warns(ppcnb.PPCWarning):
        found = benchmark({"spy": lambda dataset, seed: Spy()}, {"own": splits}, **QUICK)
    assert seen == [(Y[:40].tolist(), 20), (Y[90:].tolist(), None)] and not found.failures
    assert "track" not in found.protocol and "own [1, 2]" in found.protocol

    header, *lines = [line.split(" & ") for line in found.to_latex(by="dataset").splitlines() if "&" in line]
    own = found.splits.query("model == 'gp'").free_gain
    assert header[1:] == ["own", r"overall \\"] and len(lines) == len(found.leaderboard)
    assert {line[0]: line[1] for line in lines}["gp"] == f"${own.mean():.3f}$ ({own.sem():.3f})"


SPLIT = ppcnb.split_at(X, Y, range(40), range(40, 60), range(60, 100))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"track": "far"}, "track must be"),
        ({"datasets": (X, Y)}, r"as in \{'own': \(X, y\)\}"),
        ({"datasets": {"own": [SPLIT]}, "track": "shift"}, "makes its own splits"),
        ({"datasets": {"own": [SPLIT]}, "seeds": [2]}, "no split 2"),
        ({"datasets": {"own": [ppcnb.split_at(X, Y, range(40), [], range(40, 43))]}}, "3 test rows"),
        ({"datasets": {"own": (np.ones_like(X), Y)}, "track": "shift"}, "more varied inputs"),
        ({"datasets": ["naval"], "track": "shift"}, "no baselines for naval"),
    ],
)
def test_bad_tracks_and_splits_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        benchmark(BayesianRidge(), **arguments)


def test_the_command_line_takes_a_track_and_keeps_it_apart(tmp_path):
    line = f"run xll --datasets diabetes --seeds 1 --models forest,fixed_kernel --out {tmp_path}".split()
    assert CliRunner().invoke(app, [*line, "--track", "shift"]).exit_code == 0
    assert pd.read_csv(tmp_path / "judged.csv").model.tolist() == ["fixed_kernel", "forest"]
    other = CliRunner().invoke(app, [*line, "--track", "random"])
    assert other.exit_code == 2 and "track is 'shift' there" in other.stderr


def test_data_sets_with_like_names_keep_their_own_fits(tmp_path):
    options = {"seeds": 1, "models": ["gp"], **QUICK}
    datasets = {"mix": (X, Y), "mix-2": (X[:100], Y[:100])}
    first = run_study("xll", tmp_path, datasets=datasets, **options)
    again = run_study("xll", tmp_path, datasets=datasets, **options)
    assert again.n_done == 0 and again.tables["xll"].equals(first.tables["xll"])
    with pytest.raises(ValueError, match="Two tasks would be stored as fit-mix-2-gp-1"):
        run_study("xll", tmp_path, datasets=datasets, **options | {"models": {"gp": "gp", "2-gp": "gp"}})


def test_a_study_takes_the_options_that_its_messages_advise(tmp_path):
    table = pd.DataFrame(X).add_prefix("x").assign(y=Y.round(2))
    table.drop(3).to_csv(tmp_path / "clean.csv", index=False)
    table.assign(y=table.y.mask(table.index == 3, -999)).to_csv(tmp_path / "coded.csv", index=False)
    line = f"run xll --y y --seeds 1 --models fixed_kernel --out {tmp_path / 'out'} --datasets".split()
    line.append(f"{tmp_path / 'clean.csv'},{tmp_path / 'coded.csv'}")
    assert "--missing" in CliRunner().invoke(app, line).stderr
    assert CliRunner().invoke(app, [*line, "--missing", "-999"]).exit_code == 0
    clean, coded = pd.read_csv(tmp_path / "out" / "xll.csv").xll
    assert clean == coded


def test_an_entry_with_next_to_no_noise_is_scored_on_a_users_data():
    class Exact(Truth):
        def predict(self, X):
            return ppcnb.Predictive.from_moments(0 * X[:, 0], X[:, :3] @ X[:, :3].T, noise_var=1e-8)

    found = benchmark(Exact(), {"own": (X, Y)}, [1], **QUICK)
    assert not found.failures and np.isfinite(found.leaderboard.free_gain["yours"])


def test_better_means_are_noted_whatever_the_error_bars():
    class Sure(Truth):
        def predict(self, X):
            p = super().predict(X)
            return ppcnb.Predictive.from_moments(p.mean, 0.01 * p.cov(), noise_var=1e-4)

    with pytest.warns(ppcnb.PPCWarning, match="sure has a better"):
        found = benchmark({"truth": Truth(), "sure": Sure()}, {"own": (X, Y)}, [1, 2], **QUICK)
    rows = found.splits.set_index(["model", "seed"])
    assert (rows.log_likelihood["sure"] < rows.judge_log_likelihood["sure"]).all()
    assert_allclose(rows.means_worth["sure"], rows.means_worth["truth"])
    board = found.leaderboard  # two splits of one data set: Student's t has one degree of freedom
    assert_allclose(board.margin, 12.706 * board.gap_se, rtol=1e-4)
    assert board.margin_across.isna().all() and "margin_across" in found.protocol


def test_the_protocol_gives_each_measures_own_budget():
    scores = load_baselines(None, ["xll", "tal"], "random").scores
    alone = Benchmark(scores["xll"].reset_index(drop=True)).protocol
    both = Benchmark(pd.concat(scores.values(), ignore_index=True)).protocol
    assert "standard budget" in alone and "quick" not in alone and "picks" not in alone
    assert "standard budget" in both and "own models have the quick budget" in both
