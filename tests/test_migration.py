"""Run folders from before 0.3.0 are migrated as they are opened. Reading one changes no file."""

from pathlib import Path

import pandas as pd
import pytest
from cheap_studies import in_this_process
from released import contents, work_in_a_copy
from sklearn.linear_model import BayesianRidge

import ppcnb
from ppcnb.experiments import benchmark, report, run_study
from ppcnb.runner.folder import RunFolder, claimed
from ppcnb.support.guard import is_ours

CASES = Path(__file__).parent / "cases"
pytestmark = pytest.mark.filterwarnings("ignore::ppcnb.PPCWarning")


def resume(**options):
    with in_this_process():
        return run_study("xll", "run", datasets="diabetes", seeds=1, models="gp", budget="quick", **options)


@pytest.fixture(params=["04f273c", "aec2401"])
def old(request, tmp_path, monkeypatch):
    work_in_a_copy(CASES / request.param, tmp_path, monkeypatch)


@pytest.mark.parametrize("path", ["04f273c/run", "aec2401/run", "bd74981/xll"])
def test_a_read_only_folder_is_reported_and_gives_baselines(path, tmp_path, monkeypatch):
    work_in_a_copy(CASES / path, tmp_path, monkeypatch)
    before = contents(tmp_path.rglob("*"))
    paths = [tmp_path, *tmp_path.rglob("*")]
    try:
        for each in paths:
            each.chmod(0o555)
        assert "3 tasks done" in report(".")
        released = pd.read_csv("xll.csv")
        pd.testing.assert_frame_equal(RunFolder(".").tables()["xll"], released)
        result = benchmark({"again": "gp"}, seeds=[1], baselines=".", budget="quick")
    finally:
        for each in paths:
            each.chmod(0o755)
    xll = result.results.pivot(index="reference", columns="model", values="xll")
    assert xll.again.tolist() == pytest.approx(xll.gp.tolist(), abs=1e-4)
    assert contents(tmp_path.rglob("*")) == before


def test_an_edited_table_is_kept_and_the_folder_is_then_guarded(old):
    table = Path("run/xll.csv")
    table.write_bytes(edited := table.read_bytes() + b"my note\n")
    assert not resume().failures
    assert Path("run/xll.csv.bak").read_bytes() == edited
    assert all(map(is_ours, [Path("run/study.json"), *Path("run").glob("*.csv")]))
    assert resume().n_done == 0

    table.write_bytes(edited)
    with pytest.raises(ValueError, match="is not as ppcnb wrote it"):
        resume()


def test_a_table_that_the_records_give_needs_no_backup(old):
    resume()
    assert not Path("run/xll_fits.csv.bak").exists()


def test_an_input_among_the_tables_is_refused_before_any_is_moved(old):
    folder, before = RunFolder("run"), contents(Path("run").glob("*.csv"))
    settings = folder.description()["settings"]
    with (
        pytest.raises(ValueError, match="would overwrite the input"),
        claimed(folder, "xll", settings, ["xll"], ["run/xll.csv"]),
    ):
        pass
    assert contents(Path("run").glob("*.csv")) == before


def test_the_first_releases_scores_gain_the_judge_and_the_controls(tmp_path, monkeypatch):
    work_in_a_copy(CASES / "04f273c", tmp_path, monkeypatch)
    run = resume()
    assert run.n_done == 1
    assert set(run.tables["judged"].model) == {"gp", "gp_diluted", "identity"}


def test_a_model_with_no_stored_fingerprint_is_warned_of(tmp_path, monkeypatch):
    work_in_a_copy(CASES / "aec2401", tmp_path, monkeypatch)
    with pytest.warns(ppcnb.PPCWarning, match="has no fingerprint of"):
        benchmark({"ridge": BayesianRidge()}, seeds=[1], baselines="run", budget="quick", out="benchmark")


def test_a_baseline_entered_again_gets_its_own_mean_xll(tmp_path, monkeypatch):
    work_in_a_copy(CASES / "bd74981/xll", tmp_path, monkeypatch)
    board = benchmark({"again": "gp"}, seeds=[1], baselines=".", budget="quick").leaderboard
    assert board.xll_gain["again"] == pytest.approx(board.xll_gain["gp"], abs=2e-3)
