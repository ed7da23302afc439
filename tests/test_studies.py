"""The three studies with a few training steps, run in this process, then reported, shipped and entered."""

import shutil
import threading

import numpy as np
import pandas as pd
import pytest
from cheap_studies import FEW_STEPS
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import ppcnb
from ppcnb.cli.app import app
from ppcnb.data.datasets import PAPER_DATASETS
from ppcnb.experiments import (
    benchmark,
    load_results,
    paper_settings,
    report,
    run_study,
)
from ppcnb.experiments.summaries import xllr_summary
from ppcnb.experiments.xll_study import validation_rows
from ppcnb.models import make_model
from ppcnb.models.registry import PAPER_MODELS
from ppcnb.runner.folder import RunFolder
from ppcnb.tal.loop import pretrain_oracle, run_tal
from studies.common.shipping import merge

TINY = {"datasets": "diabetes", "budget": "quick", "progress": False}

pytestmark = pytest.mark.usefixtures("cheap")


@pytest.fixture(scope="module")
def xll_run(cheap, tmp_path_factory):
    run = run_study("xll", tmp_path_factory.mktemp("xll"), seeds=[1, 2], keep_predictions=True, **TINY)
    assert not run.failures
    return run


@pytest.fixture(scope="module")
def tal_run(cheap, tmp_path_factory):
    out = tmp_path_factory.mktemp("tal")
    for part in ("acquisitions", "selectors"):
        run = run_study(
            "tal", out, seeds=1, models=["gp", "bbb"], predictors=["oracle", "dropout"], part=part, **TINY
        )
    assert not run.failures and run.n_reused == 1  # the oracle
    return run


def without(run, tmp_path, *patterns):
    """A copy of a run's folder that lacks some tasks."""
    copy = shutil.copytree(run.folder, tmp_path / "copy")
    for path in [path for pattern in patterns for path in copy.glob(f"tasks/{pattern}.json")]:
        path.unlink()
    return copy


@pytest.mark.parametrize("model", PAPER_MODELS)
def test_every_model_takes_the_papers_settings(model):
    for dataset in PAPER_DATASETS:
        settings = paper_settings(model, dataset)
        made = make_model(model, **settings)
        assert all(getattr(made, key) == value for key, value in settings.items())
        assert ("width" in settings) == (model != "gp")


def test_xll_rows_are_what_the_public_functions_give(xll_run):
    split = ppcnb.load_dataset("diabetes").split(2)
    predictions = {
        name: make_model(name, "quick", 2, **FEW_STEPS)
        .fit(split.train.X, split.train.y, (split.pool.X, split.pool.y))
        .predict(split.test.X)
        for name in ("gp", "ensemble")
    }
    direct, rows = ppcnb.compare(predictions, split.test.y), xll_run.tables["xll"]
    assert list(rows)[:5] == ["dataset", "seed", "reference", "model", "xll"] and len(rows) == 2 * 49
    matrix = rows[rows.seed == 2].pivot(index="reference", columns="model", values="xll")
    assert_allclose(matrix.loc[list(predictions), list(predictions)], direct.matrix, atol=1e-6)
    assert len(xll_run.tables["xll_differences"]) == 2 * 21


def test_kept_predictions_open_as_predictives(xll_run):
    split, folder = ppcnb.load_dataset("diabetes").split(1), RunFolder(xll_run.folder)
    for label, y in [("test", split.test.y), ("validation", split.pool.y[validation_rows(split, 1)])]:
        for model in ("gp", "hmc"):
            path = folder.arrays_path(f"fit-diabetes-{model}-1", label)
            assert len(ppcnb.Predictive.load(path)) == len(y)
            assert_array_equal(np.load(path)["y"], y)


def test_a_model_can_be_added_without_refitting_the_others(xll_run, tmp_path):
    out = without(xll_run, tmp_path, "fit-*-bbb-1")
    fewer = run_study("xll", out, seeds=1, models="gp", keep_predictions=True, **TINY)
    assert fewer.n_done == 1 and len(fewer.tables["xll"]) == 36 + 49
    assert "Left out until every model is there (dataset, seed): diabetes 1" in report(out)
    assert merge("xll", out, tmp_path / "results")["xll"].seed.unique().tolist() == [2]
    added = run_study("xll", out, seeds=1, models="bbb", keep_predictions=True, **TINY)
    assert added.n_done == 2
    assert_frame_equal(added.tables["xll"], xll_run.tables["xll"], check_exact=True)


def test_the_tal_study_is_run_tal(tal_run):
    rows, split = tal_run.tables["tal"], ppcnb.load_dataset("diabetes").split(1)
    assert list(rows)[:5] == ["dataset", "seed", "acquisition", "selector", "predictor"]
    assert rows.groupby(["part", "predictor"]).size().tolist() == [4 * 11, 2, 2 * 11]
    oracle = pretrain_oracle(split, "quick", 1, **FEW_STEPS)
    selector = make_model("bbb", "quick", 1, warm_start=True, **FEW_STEPS)
    for name, model, acquisition in [("oracle", oracle, "mig"), ("bbb", selector, "batchmig")]:
        direct = run_tal(split, model, oracle, acquisition, seed=1).table
        stored = rows[
            (rows.selector == name) & (rows.acquisition == acquisition) & (rows.predictor == "oracle")
        ]
        assert_allclose(
            stored[["round", "rmse", "log_likelihood"]], direct[["round", "rmse", "log_likelihood"]]
        )


def test_an_unfinished_tal_run_reports_and_ships_whole_rankings(tal_run, tmp_path, results, monkeypatch):
    out = without(tal_run, tmp_path, "*-replay-bbb-dropout-1", "*-acquire-tig-1")
    text = report(out)
    assert "dropout diabetes 1" in text and "Selectors' ranks by rmse" in text
    with pytest.raises(ValueError, match="no complete split"):  # it has two of the seven selectors
        merge("tal", out, results)
    monkeypatch.setattr("studies.tal.PAPER_MODELS", ("gp", "bbb"))
    rows = merge("tal", out, results)["tal"]
    assert set(zip(rows.part, rows.predictor)) == {("selectors", "oracle")}
    merge("tal", tal_run.folder, results)
    selectors = tal_run.tables["tal"].query("part == 'selectors'").reset_index(drop=True)
    assert_frame_equal(load_results("tal"), selectors, rtol=1e-8)


def test_the_toy_study_scores_every_variant(tmp_path, results):
    run = run_study("toy", tmp_path / "toy", seeds=1, dims=3, budget="quick", progress=False)
    rows, baselines = run.tables["toy"], run.tables["toy_baselines"].set_index("model")
    assert not run.failures and len(rows) == 45 and rows.notna().all(axis=None)
    assert_allclose(rows.xll, rows[[f"xll_under_{model}" for model in PAPER_MODELS]].mean(axis=1))
    assert_allclose(rows.xllr.mean(), 44 / 2)
    assert rows.set_index("variant").kl.idxmin() == "true" and rows.kl.min() > -1e-12
    assert baselines.xll_under_oracle["oracle"] > baselines.xll_under_oracle["identity"]
    by_variant = rows.groupby("variant").metacorrelation.mean()
    assert by_variant["long-3"] < by_variant["long-30"] < by_variant["long-200"]
    assert "d = 3" in report(run.folder)
    merge("toy", run.folder, results)
    assert {"dim", "seed", "model", "variant", "xllr", "tal_log_likelihood"} < set(load_results("toy"))


def test_later_seeds_add_to_what_is_shipped(xll_run, tmp_path, results):
    with pytest.raises(ValueError, match="ships no xll results"):
        load_results("xll")
    merge("xll", without(xll_run, tmp_path / "a", "*-1"), results)
    merge("xll", without(xll_run, tmp_path / "b", "*-2"), results)
    assert_frame_equal(load_results("xll"), xll_run.tables["xll"], rtol=1e-8, check_like=True)
    merge("xll", xll_run.folder, results)
    assert len(load_results("xll")) == 98 and len(load_results("xll_tasks")) == 16

    load_results("scores").assign(budget="paper").to_csv(results / "scores.csv", index=False)
    with pytest.raises(ValueError, match="another budget"):
        merge("xll", tmp_path / "a" / "copy", results)


def test_a_baseline_entered_again_ties_with_itself(xll_run):
    entry = benchmark(
        lambda dataset, seed: make_model("ensemble", "quick", seed, **FEW_STEPS), baselines=xll_run.folder
    )
    assert_allclose(entry.difference("yours", "ensemble"), 0, atol=1e-6)
    scores, standing = xll_run.tables["xll"].groupby("model").xll.mean(), entry.table.loc["diabetes"]
    assert_allclose(standing.xll, scores["ensemble"], atol=1e-6)
    assert_allclose(standing.lead, scores["ensemble"] - scores.max(), atol=1e-6)
    assert standing["rank"] == scores.rank(ascending=False)["ensemble"]
    assert set(entry.results.reference) == set(PAPER_MODELS) and "diabetes [1, 2]" in entry.protocol


class Uncorrelated:
    def fit(self, X, y):
        assert not hasattr(self, "y"), "a fitted model was reused"
        self.y = y
        return self

    def predict(self, X):
        return ppcnb.Predictive.from_moments(np.zeros(len(X)), np.eye(len(X)), noise_var=1.0)


def test_an_entry_needs_no_base_class_and_is_left_unfitted(xll_run):
    model = Uncorrelated()
    entry = benchmark(model, ["diabetes"], range(1, 3), baselines=xll_run.folder)
    assert_allclose(entry.table.xll, xll_run.tables["xll"].identity_xll.mean())
    assert not hasattr(model, "y")


class Peeking(Uncorrelated):
    def fit(self, X, y, validation=None):
        return super().fit(X, y)


def test_the_board_records_who_took_validation_labels(xll_run):
    field = {"plain": Uncorrelated(), "peeking": Peeking()}
    offered, withheld = (
        benchmark(field, baselines=xll_run.folder, validation=each) for each in (True, False)
    )
    assert offered.leaderboard.validation[list(field)].tolist() == [False, True]
    assert {"plain", "gp"} <= set(offered.only(validation=False).leaderboard.index)
    assert "peeking" not in offered.only(validation=False).leaderboard.index
    assert "peeking" in withheld.only(validation=False).leaderboard.index


@pytest.mark.parametrize(
    "stop", [RuntimeError("It diverged."), KeyboardInterrupt()], ids=["failure", "Ctrl-C"]
)
def test_a_benchmark_that_stops_loses_no_split_and_resumes(xll_run, tmp_path, stop):
    made, mended = [], tmp_path / "mended"

    def make(dataset, seed):
        if seed == 2 and not mended.exists():
            raise stop
        made.append(seed)
        return Uncorrelated()

    if isinstance(stop, KeyboardInterrupt):
        with pytest.raises(KeyboardInterrupt):
            benchmark(make, baselines=xll_run.folder, out=tmp_path)
    else:
        with pytest.warns(ppcnb.PPCWarning, match="judged-diabetes-yours-2 failed.*It diverged"):
            assert benchmark(make, baselines=xll_run.folder, out=tmp_path).table.n_seeds.tolist() == [1]
    mended.touch()
    assert benchmark(make, baselines=xll_run.folder, out=tmp_path).table.n_seeds.tolist() == [2]
    assert made == [1, 2]


def test_a_users_model_is_fitted_whatever_it_is_called(tmp_path):
    rows = run_study("xll", tmp_path, seeds=1, models={"gp": Uncorrelated()}, **TINY).tables["xll"]
    assert_allclose(rows.xll, rows.identity_xll)


def test_a_users_data_and_a_model_from_the_shell(tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 3)), columns=["a", "b", "y"])
    rows.to_csv(tmp_path / "own.csv", index=False)
    line = f"run benchmark --models sklearn.linear_model:BayesianRidge --datasets {tmp_path}/own.csv --y y"
    result = CliRunner().invoke(app, f"{line} --seeds 1 --budget quick --out {tmp_path}/out".split())
    assert result.exit_code == 0 and all(name in result.stdout for name in ("BayesianRidge", "blind", "hmc"))


def altered(**attributes):
    model = Uncorrelated()
    vars(model).update(attributes)
    return model


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seeds": range(1, 4)}, r"cover the seeds \[1, 2\], but not \[3\]"),
        ({"datasets": ["yacht"]}, "no baselines for yacht"),
        ({"name": "gp"}, "no baseline has"),
        ({"model": Uncorrelated}, "not a model"),
        ({"model": altered(lock=threading.Lock())}, "cannot be copied"),
        ({"model": altered(predict=np.asarray)}, "must be a Predictive"),
    ],
)
def test_bad_entries_are_refused(xll_run, arguments, message):
    with pytest.raises(ValueError, match=message):
        benchmark(**{"model": Uncorrelated(), "baselines": xll_run.folder} | arguments)


def test_a_function_of_the_wrong_arguments_is_no_entry(xll_run):
    with pytest.raises(ValueError, match=r"a function of \(dataset, seed\)"):
        benchmark(lambda: Uncorrelated(), baselines=xll_run.folder)


def test_the_report_puts_the_papers_rows_under_ours(xll_run):
    from ppcnb.experiments.reporting import xllr_beside_paper

    rows = pd.concat(
        [xll_run.tables["xll"].assign(dataset=name) for name in ("concrete", "energy", "diabetes")]
    )
    table = xllr_beside_paper(rows)
    assert table.loc[("concrete", "paper"), "ensemble"].strip() == "1.40 (0.21)+"
    assert table.loc[("mean", "paper"), "gp"].startswith("2.03")
    assert ("diabetes", "paper") not in table.index
    by_hand = xll_run.tables["xll"].assign(
        rank=lambda t: t.groupby(["seed", "reference"]).xll.rank(ascending=False) - 1
    )
    assert_allclose(xllr_summary(xll_run.tables["xll"]).xllr, by_hand.groupby("model")["rank"].mean())


def test_the_exit_status_shows_a_failed_model(tmp_path, monkeypatch):
    def diverge(*arguments, **keywords):
        raise FloatingPointError("it diverged")

    command = f"run xll --datasets diabetes --seeds 1 --models gp,bbb --budget quick --out {tmp_path}".split()
    with monkeypatch.context() as patch:
        patch.setattr(ppcnb.models.BBB, "fit", diverge)
        failed = CliRunner().invoke(app, command)
    assert failed.exit_code == 1 and "fit-diabetes-bbb-1: FloatingPointError: it diverged" in failed.stderr
    assert pd.read_csv(tmp_path / "xll.csv").model.tolist() == ["gp"]
    assert "fit-diabetes-bbb-1" in CliRunner().invoke(app, ["report", str(tmp_path)]).stdout
    assert CliRunner().invoke(app, command).exit_code == 0
    assert len(pd.read_csv(tmp_path / "xll.csv")) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run xll --seeds 3-1", "--seeds must be like"),
        ("run xll --seeds 1,,2", "--seeds must be like"),
        ("run xll --datasets cement", "not 'cement'"),
        ("run xll --datasets diabetes --models gp,trees", "'trees' is"),
        ("run xll --datasets ,", "datasets is empty"),
        ("run toy --datasets diabetes", "no use for datasets"),
        ("run xll --no-validation", "no use for --no-validation"),
        ("run benchmark", "Name the models"),
        ("run toy --dims 0", "dims"),
        ("run tal --datasets diabetes --keep-predictions", "no use for keep_predictions"),
        ("run tal --datasets diabetes --rounds 100", "pool"),
        ("report", "no readable study.json"),
    ],
)
def test_bad_commands_exit_2_before_any_work(tmp_path, arguments, message):
    where = [str(tmp_path)] if arguments == "report" else ["--out", str(tmp_path / "out")]
    result = CliRunner().invoke(app, arguments.split() + where)
    assert result.exit_code == 2 and message in result.stderr
    assert not list(tmp_path.iterdir())
