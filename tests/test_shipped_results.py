"""The shipped studies on real data are whole and agree with each other, and a refitted GP repeats them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ppcnb
from ppcnb.data.datasets import PAPER_DATASETS, load_dataset
from ppcnb.experiments import benchmark, load_results
from ppcnb.experiments.board import CONTROLS
from ppcnb.experiments.protocol import RESULTS, judge_references, read_references, reference_path
from ppcnb.experiments.summaries import among
from ppcnb.experiments.tal_study import ACQUISITIONS, CURVE_PREDICTORS, PREDICTORS
from ppcnb.experiments.tracks import TRACKS, on_track
from ppcnb.models import make_model
from ppcnb.models.registry import PAPER_MODELS
from studies.batches import SMALL_DATASETS

SEEDS = range(1, 11)
XLL_SPLITS = [(dataset, seed) for dataset in PAPER_DATASETS for seed in SEEDS]
TAL_SPLITS = [
    (dataset, seed) for dataset, seed in XLL_SPLITS if seed <= (5 if dataset in SMALL_DATASETS else 2)
]
BOARD_SPLITS = [
    (track, dataset, seed)
    for track, (small, large) in {"random": (10, 3), "shift": (5, 0)}.items()
    for dataset, seed in XLL_SPLITS
    if seed <= (small if dataset in SMALL_DATASETS else large)
]
PAIR = ["dataset", "seed", "reference", "model"]


def scores(rows):
    return among(rows, PAPER_MODELS).set_index(PAIR).xll.sort_index()


def is_finite(rows):
    return np.isfinite(rows.select_dtypes("number")).all(axis=None)


def test_the_xll_study_has_every_pair_on_every_split():
    rows = load_results("xll")
    pairs = [(reference, model) for reference in PAPER_MODELS for model in PAPER_MODELS]
    assert list(scores(rows).index) == sorted((*split, *pair) for split in XLL_SPLITS for pair in pairs)
    assert is_finite(rows) and set(rows.budget) == {"standard"}


def test_the_tal_studies_have_every_curve_and_ranking():
    rows = load_results("tal")
    lines = [("acquisitions", name, "oracle", "oracle") for name in ACQUISITIONS]
    lines += [("selectors", "batchmig", name, predictor) for name in PAPER_MODELS for predictor in PREDICTORS]
    expected = {
        (*split, *line): list(range(11)) if line[-1] in CURVE_PREDICTORS else [10]
        for split in TAL_SPLITS
        for line in lines
    }
    keys = ["dataset", "seed", "part", "acquisition", "selector", "predictor"]
    assert rows.groupby(keys)["round"].agg(sorted).to_dict() == expected
    assert is_finite(rows)
    assert set(zip(rows.part, rows.budget)) == {("acquisitions", "standard"), ("selectors", "quick")}


def test_every_model_on_the_leaderboard_has_every_split():
    rows = load_results("leaderboard")
    found = {model: sorted(zip(own.track, own.dataset, own.seed)) for model, own in rows.groupby("model")}
    models = [*PAPER_MODELS, "laplace", "bgp", "committee", "forest", *CONTROLS]
    assert found == dict.fromkeys(models, sorted(BOARD_SPLITS)) and is_finite(rows)


@pytest.mark.parametrize("track", TRACKS)
def test_a_model_entered_again_gets_its_row_of_the_leaderboard(uci, track):
    names = ["gp", "blind", "fixed_kernel", "forest"]
    rows = benchmark(names, ["yacht", "concrete"], [1, 2], track=track).splits.set_index(PAIR[:2])
    for name in names:
        again, shipped = (
            rows[rows.model == each][["xll", "free_gain"]].sort_index() for each in (f"{name}_entry", name)
        )
        assert len(again) == 4
        assert_allclose(again, shipped, atol=0.001)


@pytest.mark.parametrize("dataset", PAPER_DATASETS)
def test_each_judge_is_the_baseline_with_the_best_log_likelihood(uci, dataset):
    data, rows = load_dataset(dataset), load_results("leaderboard").query("dataset == @dataset")
    for (track, seed), own in rows.groupby(["track", "seed"]):
        tracked = on_track(data, track)
        y, references = tracked.split(seed).test.y, judge_references(tracked, seed, track)
        fits = pd.Series({name: reference.log_likelihood(y) for name, reference in references.items()})
        same = fits.drop(["bgp", "committee"])  # these have been entered again since the judges were frozen
        assert_allclose(same, own.set_index("model").log_likelihood[same.index], rtol=1e-4, atol=1e-4)
        assert set(own.judge) == {fits.idxmax()}


def test_a_split_with_no_judge_still_gives_the_papers_xll(uci):
    with pytest.warns(ppcnb.PPCWarning, match=r"count in table alone: power \[4\]"):
        found = benchmark({"mine": "blind"}, ["power"], [1, 4])
    assert found.table.n_seeds.tolist() == [2] and "power [1]" in found.protocol


def test_the_references_are_small():
    files = list((RESULTS / "references").iterdir())
    assert len(files) == len(XLL_SPLITS) and sum(path.stat().st_size for path in files) < 10e6


@pytest.mark.parametrize("dataset", PAPER_DATASETS)
def test_the_references_belong_to_the_shipped_rows(uci, dataset):
    data = load_dataset(dataset)
    shipped = load_results("xll").groupby(["dataset", "seed", "reference"]).identity_xll.first()
    for seed in SEEDS:
        y = data.split(seed).test.y
        references = read_references(reference_path(RESULTS, dataset, seed), y)
        found = [references[name].identity_score(y) for name in PAPER_MODELS]
        assert_allclose(found, shipped[dataset, seed][list(PAPER_MODELS)], atol=1e-5)


# The samplers repeat only on one kind of processor, so this refits a Gaussian process.
def test_a_refitted_baseline_gets_its_shipped_scores(uci):
    entry = benchmark(lambda dataset, seed: make_model("gp", "standard", seed), datasets="concrete")
    found = entry.results.pivot(index=["seed", "reference"], columns="model", values="xll")
    assert len(found) == len(SEEDS) * len(PAPER_MODELS)
    assert_allclose(found.yours, found.gp, atol=1e-4)
