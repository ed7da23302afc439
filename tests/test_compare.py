import pickle
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal, norm, rankdata
from tqdm import tqdm

from ppcnb import Predictive, compare, xll
from ppcnb.metrics import joint_scores
from ppcnb.metrics.comparison import mean_ranks, pool_comparisons
from ppcnb.metrics.cross_normalised import Reference
from ppcnb.plots.figures import COLOURS, plot_leaderboard
from ppcnb.teaching.display import random_curve

x = np.random.default_rng(0).uniform(0, 30, 150)
MODELS = {
    "rough": random_curve(x, 0.1),
    "true": random_curve(x, 1),
    "near": Predictive.from_samples(random_curve(x, 1).sample(3000, seed=1), noise_var=0.1),
}
RESPONSES = MODELS["true"].sample(4, noisy=True)
y = RESPONSES[0]


@pytest.fixture(scope="module")
def result():
    return compare(MODELS, y)


def test_the_matrix_keeps_the_order_given_and_the_table_ranks(result):
    assert list(result.matrix.index) == list(result.matrix.columns) == list(MODELS)
    assert result.matrix.loc["near", "rough"] == xll(MODELS["rough"], MODELS["near"], y)
    assert result.table.free_gain.is_monotonic_decreasing
    assert result.table.index[-1] == "rough"


def test_each_column_means_what_it_says(result):
    identity = Predictive.from_moments(0 * x, np.eye(150), noise_var=0)
    baseline = np.mean([xll(identity, reference, y) for reference in MODELS.values()])
    for name, p in MODELS.items():
        row, score = result.table.loc[name], result.matrix[name].mean()
        assert_allclose([row.xll, row.xll_gain], [score, score - baseline])
        assert_allclose([row.gap, row.gap_se], result.difference(result.table.index[0], name))
        assert_allclose(row.log_likelihood, norm(p.mean, np.sqrt(p.var + p.noise_var)).logpdf(y).mean())
        assert_allclose(row.rmse, np.linalg.norm(y - p.mean) / np.sqrt(150))


def test_the_joint_log_likelihood_counts_each_point_once(result):
    batches = np.vstack(np.unique([Reference.of(p).batches for p in MODELS.values()], axis=0))
    p, counts = MODELS["near"], np.bincount(batches.ravel())
    total, left = 0, np.ones(150)
    for B in batches:
        total += multivariate_normal(p.mean[B], p.cov(B, B, noisy=True)).logpdf(y[B]) / counts[B].max()
        left[B] -= 1 / counts[B].max()
    total += left @ norm(p.mean, np.sqrt(p.var + p.noise_var)).logpdf(y)
    assert left.min() > -1e-12
    assert_allclose(result.table.joint_log_likelihood["near"], total / 150)


def test_without_correlations_the_joint_log_likelihood_is_the_marginal_one():
    field = MODELS | {"alone": Predictive.from_moments(np.sin(x), np.diag(1 + x), noise_var=0.1)}
    row = compare(field, y, references=list(MODELS)).table.loc["alone"]
    assert_allclose(row.joint_log_likelihood, row.log_likelihood)
    assert_allclose(joint_scores(field, y, MODELS["true"]).joint_log_likelihood["alone"], row.log_likelihood)


def test_a_difference_is_antisymmetric(result):
    estimate, error = result.difference("true", "rough")
    assert estimate > 2 * error > 0
    assert result.difference("rough", "true") == (-estimate, error)
    assert result.difference("true", "true") == (0, 0)
    with pytest.raises(ValueError, match="'gp'.*rough, true and near"):
        result.difference("true", "gp")


@given(st.lists(st.lists(st.integers(-2, 2), min_size=4, max_size=4), min_size=1, max_size=5))
def test_ranks_are_scipys_with_rounding_ignored(scores):
    blurred = np.array(scores) + 1e-13 * np.random.default_rng(0).normal(size=np.shape(scores))
    assert_allclose(mean_ranks(pd.DataFrame(blurred)), rankdata(-np.array(scores), axis=1).mean(axis=0) - 1)


def test_models_with_the_same_correlations_tie():
    p = MODELS["true"]
    twin = Predictive.from_moments(p.mean + 1, 7 * p.cov(), noise_var=7 * p.noise_var)
    tied = compare({"twin": twin, "true": p, "rough": MODELS["rough"]}, y)
    assert list(tied.table.index) == ["twin", "true", "rough"]
    assert tied.table.xllr.tolist() == [0.5, 0.5, 2]
    assert_allclose(tied.difference("twin", "true"), 0, atol=1e-7)
    assert "cannot tell twin from true." in tied.verdict


@pytest.mark.parametrize("scale", ["free", "reference"])
def test_units_and_order_change_no_rank_gap_or_error(scale):
    result = compare(MODELS, y, scale=scale)
    order = np.random.default_rng(0).permutation(150)
    converted = {
        name: Predictive.from_moments(1e6 * p.mean + 1e9, 1e12 * p.cov(), noise_var=1e12 * p.noise_var)[order]
        for name, p in reversed(MODELS.items())
    }
    table = compare(converted, 1e6 * y[order] + 1e9, scale=scale).table
    same = ["free_gain", "gap", "gap_se", "xllr", "xll_gain"]
    pd.testing.assert_frame_equal(table[same], result.table[same], rtol=1e-6)
    assert_allclose(table.xll, result.table.xll - np.log(1e6))


def test_fixed_references_keep_scores_still():
    two = {name: MODELS[name] for name in ("rough", "near")}
    expected = compare(MODELS, y, references=["true"]).matrix
    assert expected.shape == (1, 3)
    for reference in (MODELS["true"], Reference.of(MODELS["true"])):
        pd.testing.assert_frame_equal(
            compare(two, y, references={"true": reference}).matrix, expected[list(two)]
        )
    pd.testing.assert_frame_equal(compare(MODELS, y, references="true").matrix, expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"predictions": {}}, "at least one"),
        ({"predictions": list(MODELS.values())}, "dict"),
        ({"predictions": {"mine": np.eye(3)}}, "mine must be a Predictive"),
        ({"predictions": {**MODELS, "short": MODELS["true"][:9]}}, "short has 9 points"),
        ({"predictions": {("gp", 1): MODELS["true"]}}, "with a string"),
        ({"references": []}, "empty"),
        ({"references": ["gp"]}, "'gp'"),
        ({"references": ["true", "true"]}, "twice"),
        ({"references": MODELS["true"]}, "list of model names"),
        ({"references": [MODELS["true"]]}, "pass a dict"),
        ({"references": {"other": None}}, "reference other must be a Predictive"),
        ({"references": {"other": MODELS["true"][:9]}}, "other has 9 points"),
        ({"references": {"other": Reference.of(MODELS["true"][:9])}}, "9 points"),
        ({"references": {"other": Reference.of(MODELS["true"], 3)}}, "batches of 3"),
    ],
)
def test_bad_arguments_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        compare(**{"predictions": MODELS, "y": y, **change})


def test_the_notes_name_the_judge_and_harmful_correlations(result):
    assert f"The judge was {result.judge}:" in " ".join(result.notes) and "judge" not in result.verdict
    assert "xll_gain" in repr(result) and "clearly ahead of rough" in " ".join(repr(result).split())
    alone = compare({"smooth": random_curve(x, 5)}, np.random.default_rng(0).normal(size=150))
    assert "only model" in alone.verdict and "would score higher than smooth" in " ".join(alone.notes)


def test_a_note_explains_a_larger_gap_that_is_uncertain(result):
    def notes(errors):
        table = result.table.set_axis(list("abc")).assign(free_gain=[0.3, 0.2, 0.1])
        pairs = pd.DataFrame([errors] * 3, table.index, table.index)
        return " ".join(replace(result, table=table, standard_errors=pairs, gain_errors=pairs.a).notes)

    assert "lead of a over c is larger than over b, but less certain" in notes([0, 0.01, 1])
    for errors in ([0, 1, 0.01], [0, 1, 1], [0, 0.01, 0.01]):
        assert "less certain" not in notes(errors)


@pytest.mark.parametrize(("scale", "named"), [(0.1, True), (1, False), (100, False)])
def test_the_verdict_names_a_reference_that_decides_the_scores(scale, named):
    p = MODELS["true"]
    odd = Predictive.from_moments(p.mean, scale**2 * p.cov(), noise_var=scale**2 * p.noise_var)
    verdict = compare({**MODELS, "odd": odd}, y, scale="reference").verdict
    assert ("As a reference, odd" in verdict) == ("prefer XLLR" in verdict) == named


def test_odd_names_stay_text_in_html_and_in_the_figure(tmp_path):
    odd = compare({"<b>bold</b>": MODELS["true"], r"$\nosuch$": MODELS["rough"], 7: MODELS["near"]}, y)
    assert "<b>" not in odd._repr_html_() and odd._repr_html_().count("&lt;b&gt;bold") >= 2
    assert odd.difference(7, r"$\nosuch$")[0] > 0
    assert odd.plot()._repr_png_().startswith(b"\x89PNG")


def test_latex_has_the_tables_order_and_keeps_names_as_text():
    names = {r"50% \input{x}_y": "rough", "[a] & $b$ #1 <|>": "true", 7: "near"}
    found = compare({name: MODELS[model] for name, model in names.items()}, y)
    header, *rows = (line for line in found.to_latex().splitlines() if line.endswith(r"\\"))
    assert header.startswith(r" & free\_gain & gap & gap\_se & xll")
    assert rows[-1].startswith(r"50\% \textbackslash input\{x\}\_y & ")
    assert any(row.startswith(r"{}[a] \& \$b\$ \#1 \textless{}\textbar{}\textgreater{} & ") for row in rows)
    cells = [row.removesuffix(r"\\").split(" & ")[1:] for row in rows]
    assert_allclose(np.array(cells, float), found.table, atol=5e-5)


@pytest.mark.parametrize("labels", [(0, 1), (-1, 1), (1, 2)])
def test_class_labels_are_refused(labels):
    with pytest.raises(ValueError, match="binary.*regression"):
        compare(MODELS, np.where(y > 0, *labels))


def test_a_few_ratings_that_take_two_values_are_scored():
    few = {"true": MODELS["true"][np.argsort(x)[:8]]}
    assert np.isfinite(compare(few, [5, 6, 5, 5, 6, 6, 5, 6]).table).all(axis=None)


@pytest.mark.parametrize(("count", "step", "blur"), [(3, 1, 0), (19, -1, 0), (99, 1, 0.01)])
def test_quantiles_passed_as_draws_are_refused(count, step, blur):
    quantiles = np.quantile(MODELS["true"].sample(2000), np.linspace(0.05, 0.95, count), axis=0)[::step]
    quantiles += blur * np.random.default_rng(0).normal(size=quantiles.shape)
    with pytest.raises(ValueError, match="draws of mine are sorted.*quantiles"):
        compare({**MODELS, "mine": Predictive.from_samples(quantiles, noise_var=0.1)}, y)


def test_draws_that_really_move_together_are_scored():
    offsets = np.random.default_rng(0).normal(size=(50, 1)) + 0 * x
    assert "rigid" in compare({"rigid": Predictive.from_samples(offsets, noise_var=1)}, y).table.index


def test_the_figure_draws_the_tables_intervals(result):
    figure = result.plot()
    assert isinstance(figure, Figure)
    ends = np.array([bar.lines[2][0].get_segments()[0][:, 0] for bar in figure.axes[0].containers])
    assert_allclose(ends.mean(axis=1), result.table.gap, atol=1e-12)
    assert_allclose(np.ptp(ends, axis=1), 2 * norm.ppf(0.975) * result.table.gap_se)
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == list(result.table.index)
    (band,), best = figure.axes[0].patches, result.table.index[0]
    assert_allclose(band.get_width(), 2 * norm.ppf(0.975) * result.gain_errors[best])
    assert_allclose(band.get_x() + band.get_width() / 2, result.table.free_gain[best])


def test_arguments_and_global_random_state_are_left_alone():
    def state():
        return pickle.dumps((MODELS, y, np.random.get_state()))  # noqa: NPY002

    before = state()
    first, second = (compare(MODELS, y, batches="random", seed=1) for _ in range(2))
    assert state() == before
    assert_array_equal(first.table, second.table)


def test_scoring_loads_neither_torch_nor_matplotlib():
    code = """
import sys, numpy as np, ppcnb
draws = np.random.default_rng(0).normal(size=(2, 30, 20))
a, b = (ppcnb.Predictive.from_samples(d, noise_var=0.1) for d in draws)
repr(ppcnb.compare({"a": a, "b": b}, draws[0, 0])), ppcnb.metacorrelation(a, b, method="spearman")
print({"torch", "matplotlib"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_no_matrix_of_all_the_points_is_formed():
    n, rng = 6000, np.random.default_rng(0)
    models = {name: Predictive.from_samples(rng.normal(size=(20, n)), noise_var=0.1) for name in "ab"}
    tracemalloc.start()
    try:
        compare(models, rng.normal(size=n), references=["a"])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * n**2 / 2


def test_pooling_averages_and_takes_the_larger_variance(result):
    reordered = dict(reversed(MODELS.items()))
    results = [result, *(compare(reordered, other) for other in RESPONSES[1:])]
    pooled = pool_comparisons(results)
    estimates, errors = np.transpose([each.difference("true", "rough") for each in results])
    variance = max(estimates.var(ddof=1), np.mean(errors**2))
    assert_allclose(pooled.difference("true", "rough"), [estimates.mean(), np.sqrt(variance / 4)])
    assert_allclose(pooled.matrix.mean()[pooled.table.index], pooled.table.xll)
    assert list(pooled.table.columns) == list(result.table.columns)
    assert "4 splits" in pooled.notes[-1] and "share rows" in pooled.notes[-1]
    assert_allclose(pooled.table.rmse["true"], np.sqrt(np.mean((RESPONSES - MODELS["true"].mean) ** 2)))
    assert pooled.table.free_gain.is_monotonic_decreasing
    mixed = pool_comparisons(replace(result, judges=(name,)) for name in ("near", "true", "true"))
    assert mixed.judge == "true" and "true (2 of 3 splits) and near (1 of 3 splits)" in " ".join(mixed.notes)


def test_pooled_errors_notice_splits_that_disagree_and_distrust_those_that_agree(result):
    swapped = compare({**MODELS, "true": MODELS["rough"], "rough": MODELS["true"]}, y)
    estimate, error = result.difference("true", "rough")
    assert_allclose(
        pool_comparisons([result, swapped]).difference("true", "rough"), [0, estimate], atol=1e-12
    )
    assert_allclose(
        pool_comparisons([result, result]).difference("true", "rough"), [estimate, error / 2**0.5]
    )


def test_pooling_refuses_what_does_not_match(result):
    assert pool_comparisons(iter([result])) is result
    for results in (
        [],
        result,
        [result.table],
        [result, compare({"true": MODELS["true"]}, y)],
        [pool_comparisons([result, result])],
    ):
        with pytest.raises(ValueError, match="results"):
            pool_comparisons(results)


def test_a_large_comparison_shows_its_progress(monkeypatch, capsys):
    monkeypatch.setattr("ppcnb.metrics.batches.SCREENED_FROM", 100)
    monkeypatch.setattr("ppcnb.support.showing.is_watched", lambda: True)
    monkeypatch.setattr(
        "ppcnb.support.showing.Bar.__init__", lambda bar, **given: tqdm.__init__(bar, **given | {"delay": 0})
    )
    compare(MODELS, y)
    shown = capsys.readouterr()
    assert "Choosing batches" in shown.err and "Simulating errors" in shown.err and not shown.out


def test_the_benchmarks_figure_sets_an_entry_apart_and_explains_itself():
    kinds = {"gp": "baseline", "mine": "entry", "blind": "control"}
    board = pd.DataFrame({"free_gain": pd.Series([0.3, 0.2, 0.1], kinds), "kind": kinds})
    figure = plot_leaderboard(board, board[["free_gain"]] / 10)
    (ax,), (key,) = figure.axes, figure.legends
    assert ax.containers[1].lines[0].get_color() not in COLOURS.values()
    assert ax.get_xlim()[0] <= 0 and [0, 0] in [list(line.get_xdata()) for line in ax.lines]
    assert any("95% interval" in text.get_text() for text in key.get_texts())
