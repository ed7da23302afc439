"""The two studies of the blend, with a few training steps and in this process, and the rows that ship."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from blend_studies import (
    MODELS,
    SELECTORS,
    SMALL_DATASETS,
    Blended,
    pick_by_blend,
    run_blend_study,
    selection_tables,
    selection_tasks,
    ship_blend,
)
from cheap_studies import FEW_STEPS, cheap_studies
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.stats import multivariate_normal

from ppcnb import Predictive, load_dataset
from ppcnb.experiments import load_results, run_study
from ppcnb.experiments import protocol as shipped
from ppcnb.experiments.evidence import ranks_against_seven
from ppcnb.experiments.summaries import among, xllr_summary
from ppcnb.experiments.tal_study import pick_labels
from ppcnb.metrics.blending import Blend
from ppcnb.models import make_model
from ppcnb.models.registry import PAPER_MODELS
from ppcnb.runner import queue as runner
from ppcnb.runner.folder import RunFolder
from ppcnb.support.storage import write_arrays
from ppcnb.tal.loop import run_tal

TWO_MODELS = {name: {"budget": "quick", **FEW_STEPS} for name in ("gp", "laplace")}
KEYS = ["dataset", "seed", "reference", "model"]


@pytest.fixture(scope="module", autouse=True)
def cheap():
    with cheap_studies():
        yield


def fit_all(out):
    options = {"datasets": "diabetes", "seeds": [1, 2], "models": MODELS, "budget": "quick"}
    return run_study("xll", out, keep_predictions=True, progress=False, **options)


@pytest.fixture(scope="module")
def xll_run(tmp_path_factory):
    return fit_all(tmp_path_factory.mktemp("xll"))


@pytest.fixture(scope="module")
def blend_run(xll_run, tmp_path_factory):
    run = run_blend_study(xll_run.folder, tmp_path_factory.mktemp("blend"), progress=False)
    assert not run.failures
    return run


@pytest.fixture
def source(xll_run, tmp_path):
    """A copy of the XLL run, for a test to change."""
    return RunFolder(shutil.copytree(xll_run.folder, tmp_path / "xll"))


def test_the_seven_keep_their_xll_and_xllr_exactly(xll_run, blend_run):
    before, rows = among(xll_run.tables["xll"], PAPER_MODELS), blend_run.tables["blend"]
    assert set(rows.reference) == set(PAPER_MODELS) and len(rows) == 2 * 7 * 10
    assert_array_equal(among(rows, PAPER_MODELS)[[*KEYS, "xll"]], before[[*KEYS, "xll"]])
    ranks = ranks_against_seven(rows)
    assert_frame_equal(ranks[ranks.model.isin(PAPER_MODELS)], xllr_summary(before), check_exact=True)


def test_laplace_and_the_identity_score_as_in_the_xll_study(xll_run, blend_run):
    both = blend_run.tables["blend"].pivot(index=KEYS[:3], columns="model", values="xll")
    laplace = xll_run.tables["xll"].query("model == 'laplace'").set_index(KEYS[:3]).loc[both.index]
    assert_array_equal(both.laplace, laplace.xll)
    assert_allclose(both.identity, laplace.identity_xll, rtol=1e-12)


def test_the_blends_score_follows_from_its_weights_and_the_files(xll_run, blend_run):
    folder = RunFolder(xll_run.folder)
    weights = blend_run.tables["blend_weights"].query("seed == 1").set_index("model").weight
    y = load_dataset("diabetes").split(1).test.y
    mixed = weights["identity"] * np.eye(len(y))
    for model in MODELS:
        p = Predictive.load(folder.arrays_path(f"fit-diabetes-{model}-1", "test"))
        mixed += weights[model] * p.corr(noisy=True)
    reference = folder.arrays("fit-diabetes-gp-1", "reference")
    cov = mixed * np.outer(reference["scale"], reference["scale"])
    by_batch = [
        multivariate_normal(reference["mean"][b], cov[np.ix_(b, b)]).logpdf(y[b])
        for b in reference["batches"]
    ]
    stored = blend_run.tables["blend"].set_index(KEYS).xll["diabetes", 1, "gp", "blend"]
    assert_allclose(stored, np.mean(by_batch) / 5, atol=1e-6)


def test_differences_are_those_of_the_scores(blend_run):
    means = blend_run.tables["blend"].groupby(["seed", "model"]).xll.mean()
    differences = blend_run.tables["blend_differences"]
    assert len(differences) == 2 * (9 + 8 + 7) and (differences.standard_error >= 0).all()
    expected = [means[row.seed, row.model] - means[row.seed, row.other] for row in differences.itertuples()]
    assert_allclose(differences.difference, expected, atol=1e-12)


@pytest.mark.parametrize("label", ["test", "validation"])
def test_only_validation_labels_move_the_weights(label, blend_run, source, tmp_path):
    for model in MODELS:
        arrays = source.arrays(name := f"fit-diabetes-{model}-1", label)
        write_arrays(source.arrays_path(name, label), arrays | {"y": arrays["y"][::-1]})
    spoilt = run_blend_study(source.path, tmp_path / "blend", progress=False).tables
    assert not spoilt["blend"].equals(blend_run.tables["blend"])
    assert spoilt["blend_weights"].equals(blend_run.tables["blend_weights"]) == (label == "test")


def test_splits_are_scored_as_they_become_ready_and_again_if_refitted(blend_run, source, tmp_path):
    def again():
        return run_blend_study(source.path, tmp_path / "blend", progress=False)

    (source.path / "tasks" / "fit-diabetes-laplace-2.json").unlink()
    files = {path: path.stat().st_mtime_ns for path in source.path.rglob("*")}
    assert set(again().tables["blend"].seed) == {1}
    assert files == {path: path.stat().st_mtime_ns for path in source.path.rglob("*")}

    (source.path / "tasks" / "fit-diabetes-gp-1.json").unlink()
    with pytest.raises(ValueError, match="has all its fits yet"):
        again()
    fit_all(source.path)
    assert (run := again()).n_done == 2 and again().n_done == 0
    assert_frame_equal(run.tables["blend"], blend_run.tables["blend"], check_exact=True)


def test_shipping_merges_by_split_and_writes_only_its_own_files(blend_run, tmp_path, monkeypatch):
    monkeypatch.setattr(shipped, "RESULTS", tmp_path)
    with pytest.raises(ValueError, match="must be one of .* not 'blend'"):
        load_results("blend")
    tasks = RunFolder(blend_run.folder).task_table()
    for seed in (2, 1, 2):
        some = {name: table[table.seed == seed] for name, table in blend_run.tables.items()}
        ship_blend(some, tasks[tasks.seed == seed], tmp_path)
    for name, table in blend_run.tables.items():
        assert_frame_equal(load_results(name), table, rtol=1e-8, check_dtype=False)
    assert len(load_results("blend_tasks")) == 2
    assert all(path.name.startswith("blend") for path in tmp_path.iterdir())
    assert "--seeds 1,2 --budget quick" in (tmp_path / "blend.json").read_text()
    with pytest.raises(ValueError, match="another budget"):
        ship_blend({"blend": some["blend"].assign(budget="paper")}, tasks, tmp_path)


def test_the_blend_selects_without_any_label_that_it_has_not_picked():
    dataset = load_dataset("diabetes")
    split, honest = dataset.split(1), pick_by_blend(1, dataset, 2, TWO_MODELS)
    picks = honest.arrays["picks"]["positions"]
    y = np.random.default_rng(0).normal(1e4, 1e3, len(dataset))
    known = np.concatenate([split.train.rows, split.pool.rows[picks.ravel()]])
    y[known] = dataset.y[known]
    spoilt = pick_by_blend(1, replace(dataset, y=y), 2, TWO_MODELS)
    assert spoilt.tables == honest.tables
    assert_array_equal(spoilt.arrays["picks"]["positions"], picks)


def test_a_blend_of_one_model_picks_as_that_rival_does():
    dataset = load_dataset("diabetes")
    models = {name: make_model(name, seed=1, warm_start=True, **each) for name, each in TWO_MODELS.items()}
    selector = Blended(Blend(pd.Series({"gp": 0, "laplace": 1}), "laplace"), models)
    rival = pick_labels(1, dataset, "laplace", 2, TWO_MODELS["laplace"]).arrays["picks"]["positions"]
    assert_array_equal(run_tal(dataset.split(1), selector, selector, rounds=2, seed=1).picks, rival)


def test_every_selector_starts_level_and_buys_as_many_labels(tmp_path):
    tasks = selection_tasks(load_dataset("diabetes"), 1, rounds=1)
    run = runner.run_tasks("blend_tal", tasks, tmp_path, {}, progress=False)
    rows = selection_tables(run.tables)["blend_tal"]
    assert not run.failures and sorted(rows.selector) == sorted(2 * SELECTORS)
    assert (rows.groupby("round").n_labelled.nunique() == 1).all()
    assert rows.query("round == 0").log_likelihood.nunique() == 1
    assert selection_tables(run.tables | {"tal": run.tables["tal"].query("selector != 'hmc'")}) == {}


def test_the_shipped_scores_of_the_seven_are_the_xll_studys():
    ours = among(load_results("blend"), PAPER_MODELS)
    both = ours.merge(load_results("xll"), on=KEYS, suffixes=("", "_there"))
    assert len(both) == len(ours)
    assert_array_equal(both.xll, both.xll_there)


def test_the_shipped_selection_study_is_the_whole_design():
    last = load_results("blend_tal").query("round == 10")
    assert last.groupby(["dataset", "selector"]).seed.nunique().to_dict() == {
        (dataset, selector): 3 for dataset in SMALL_DATASETS for selector in SELECTORS
    }
    for name in ("blend_weights", "blend_tal_weights"):
        splits = load_results(name).groupby(["dataset", "seed"])
        assert_allclose(splits.weight.sum(), 1, atol=1e-7)
        assert (splits.marginals.sum() == 1).all()
