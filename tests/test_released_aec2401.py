"""What release aec2401 stored still opens. It made the case files."""

import json
from pathlib import Path

import pandas as pd
import pytest
from cheap_studies import in_this_process
from command_line import cli
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from released import assert_as_released, assert_same_posterior, work_in_a_copy
from sklearn.linear_model import BayesianRidge

import ppcnb
from ppcnb.experiments import benchmark, leaderboard, load_results, report, run_study

RELEASE = Path(__file__).parent / "cases" / "aec2401"
FOUND = json.loads((RELEASE / "results.json").read_text())
STUDY = {"datasets": "diabetes", "models": ["gp", "blind"], "budget": "quick"}


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    """Works in a copy of the release's files."""
    work_in_a_copy(RELEASE, tmp_path, monkeypatch)


@pytest.mark.parametrize("name", ["draws.npz", "moments.npz"])
def test_a_prediction(name):
    p = ppcnb.Predictive.load(name)
    for found, released in zip((p.mean, p.cov(), p.noise_var), FOUND["predictive"].values(), strict=True):
        assert_allclose(found, released)


def test_a_pretrained_state():
    assert_same_posterior("nkn_state.npz", FOUND["nkn"], atol=1e-6)


@pytest.mark.parametrize("name", ["picks.csv", "workbook.xlsx"])
def test_saved_picks_are_read_and_can_be_pending(name):
    picks = ppcnb.read_table(name)
    assert picks.id.tolist() == ["076", "069", "070"] and picks.prediction.tolist() == [70.12, 76.557, 75.022]
    later = cli(f"select measured.csv --y yield --id id --pool candidates.csv --goal max --pending {name}")
    assert not {line.partition(",")[0] for line in later.stdout.splitlines()} & set(picks.id)


def test_saved_predictions_of_rows():
    predicted = ppcnb.read_table("predicted.csv")
    assert predicted.id.tolist() == ppcnb.read_table("candidates.csv").id.tolist()
    assert_allclose(predicted.prediction, pd.read_csv("predicted.csv").prediction)


def test_a_compare_folder_is_scored_again():
    files = "compare/fold-2/gp.npz compare/fold-2/bgp.npz --observed compare/fold-2/observed.npy"
    scored = pd.DataFrame(json.loads(cli(f"score {files} --scale reference --json").stdout))
    papers = ["model", "xll", "xllr", "xll_gain", "gap", "gap_se", "log_likelihood", "rmse"]
    assert_frame_equal(scored[papers], pd.read_csv("compare/fold-2/table.csv")[papers], atol=1e-8)


def test_a_run_is_reported_and_resumed():
    assert "3 tasks done" in report("run")
    released = pd.read_csv("run/xll.csv")
    with in_this_process():
        run = run_study("xll", "run", seeds=1, **STUDY)
    assert run.n_done == 0
    assert_frame_equal(run.tables["xll"], released)


@pytest.mark.filterwarnings("ignore::ppcnb.PPCWarning")
def test_a_benchmark_is_resumed_with_its_scores():
    records = {path: path.read_bytes() for path in Path("benchmark/tasks").iterdir()}
    models = {"ridge": BayesianRidge(), "again": "gp"}
    result = benchmark(
        models, seeds=[1], baselines="run", measures=["xll", "toy"], budget="quick", out="benchmark"
    )
    assert all(path.read_bytes() == contents for path, contents in records.items())
    released = pd.DataFrame(FOUND["benchmark"]).loc[["ridge", "again"]]
    for score in ("free_gain", "xll_gain", "log_likelihood", "metacorrelation", "tal_expected"):
        assert_allclose(result.leaderboard[score][released.index], released[score])
    assert_as_released(result.table.reset_index(), FOUND["standing"])
    assert "averaged over the references" in result.protocol
    assert "ridge" in report("benchmark") and "averaged over the references" in report("benchmark")


def test_the_shipped_leaderboard_has_the_released_rows_and_columns():
    board, released = leaderboard().leaderboard, pd.DataFrame(FOUND["leaderboard"])
    assert list(board.drop(columns=["margin", "margin_across"])) == list(released)
    assert set(released.index) - set(board.index) == {"committee_train_only"}


@pytest.mark.parametrize("name", ["xll", "references"])
def test_a_shipped_table_of_scores_is_whole(name):
    table, released = load_results(name), FOUND["shipped"][name]
    assert len(table) == released["rows"]
    assert table.select_dtypes("number").sum().to_dict() == pytest.approx(released["sums"])
