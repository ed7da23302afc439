"""What was written against release 04f273c, or stored by it, still works. It made the case files."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cheap_studies import in_this_process
from click.testing import CliRunner
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from released import assert_same_posterior, checksums, listed_checksums, work_in_a_copy

import ppcnb
from ppcnb.cli.app import app
from ppcnb.experiments import report, run_study
from ppcnb.experiments.protocol import RESULTS
from ppcnb.teaching.display import planted_faults

RELEASE = Path(__file__).parent / "cases" / "04f273c"
FOUND = json.loads((RELEASE / "results.json").read_text())
SELECT = "select measured.csv --y strength --pool candidates.csv --id id --model gp"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Works in a copy of the release's files."""
    work_in_a_copy(RELEASE, tmp_path, monkeypatch)


def command(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_the_references_are_unchanged():
    assert checksums(RESULTS / "references", "*") == listed_checksums(RELEASE / "references.sha256")


def test_scores_weights_and_picks_are_unchanged():
    models, y = planted_faults(700, seed=3)[0], np.array(FOUND["y"])
    del models["shifted mean"]
    walks = np.random.default_rng(1).normal(size=(40, 700)).cumsum(axis=1) / 20
    models["draws"] = ppcnb.Predictive.from_samples(walks, noise_var=1)
    table = pd.DataFrame(FOUND["compare"]).rename_axis("model")
    assert_frame_equal(
        ppcnb.compare(models, y, scale="reference").table.iloc[:, : table.shape[1]], table, rtol=0, atol=1e-8
    )
    weights = ppcnb.blend(models, y, scale="reference").weights
    assert_allclose(weights, list(FOUND["blend"].values()), atol=1e-4)
    for method, picks in FOUND["picks"].items():
        assert ppcnb.select(models["true"], range(500), range(500, 700), 8, method).indices.tolist() == picks


def test_an_unfinished_run_is_read_and_finished(stored):
    assert "3 tasks done" in report("run")
    fits = {path: path.read_bytes() for path in Path("run").glob("*/fit-*")}
    with in_this_process():
        run = run_study("xll", "run", datasets="diabetes", seeds=[1, 2], models="gp", budget="quick")
    assert not run.failures and len(fits) == 6
    assert all(path.read_bytes() == contents for path, contents in fits.items())
    assert_allclose(run.tables["xll"].xll, FOUND["run_xll"], atol=1e-8)
    assert run.tables["xll"].xll_free.notna().all()


def test_scores_whose_predictions_were_deleted_are_kept(stored):
    shutil.rmtree("run/arrays")
    with in_this_process():
        run = run_study("xll", "run", datasets="diabetes", seeds=1, models="gp", budget="quick")
    assert not run.failures and run.tables["xll"].xll.tolist() == FOUND["run_xll"][:1]


def test_a_compare_folder_is_scored_again_and_can_be_rewritten(stored):
    saved = pd.read_csv("compare/table.csv")
    scored = command(
        "score compare/gp.npz compare/laplace.npz --observed compare/observed.npy --scale reference --json"
    )
    assert_frame_equal(pd.DataFrame(json.loads(scored))[saved.columns], saved, atol=1e-8)
    line = "compare measured.csv --y strength --id id --ignore cost --models gp --repeats 1"
    command(f"{line} --out compare --force")
    assert [path.name for path in Path("compare").glob("*.npz")] == ["gp.npz"]
    refitted = pd.read_csv("compare/table.csv", index_col="model").log_likelihood["gp"]
    assert_allclose(refitted, saved.set_index("model").log_likelihood["gp"], atol=1e-4)


def test_a_pretrained_state_gives_the_same_posterior():
    assert_same_posterior(RELEASE / "nkn_state.npz", FOUND["nkn"], atol=1e-8)


def test_a_picks_workbook_is_read(stored):
    picks = ppcnb.read_table("picks.xlsx")
    assert picks.pick.tolist() == [1, 2, 3, 4, 5] and picks.cost.sum() == pytest.approx(78.8)
    assert set(picks.id) <= set(ppcnb.read_table("candidates.csv").id)


@pytest.mark.parametrize(
    ("options", "saved"),
    [
        ("--ignore cost -q 4", "picks.csv"),
        ("--cost cost --pending picks.xlsx -q 3", "after_pending.csv"),
    ],
)
def test_command_lines_pick_the_same_rows(stored, options, saved):
    found = pd.read_csv(io.StringIO(command(f"{SELECT} {options}")), dtype={"id": str})
    assert_frame_equal(found, pd.read_csv(saved, dtype={"id": str}), rtol=1e-3)


def test_thompson_sampling_gives_the_same_columns(stored):
    options = "--ignore cost --goal max --strategy thompson --replicates -q 3"
    found = pd.read_csv(io.StringIO(command(f"{SELECT} {options}"))).drop(columns="repeat")
    assert list(found) == list(pd.read_csv("thompson.csv")) and len(found) == 3


@pytest.mark.parametrize("name", ["picks.xlsx", "picks.csv"])
def test_saved_picks_can_be_replaced_by_force(stored, name):
    command(f"{SELECT} --ignore cost -q 2 --out {name} --force")
    assert len(ppcnb.read_table(name)) == 2
