"""The active-learning loop: its table, its replays, and which labels each model may see."""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.stats import norm, sem

from ppcnb import paper_split, select, split_at
from ppcnb.metrics.oracle import Oracle, synthetic_task
from ppcnb.models import make_model
from ppcnb.plots.figures import plot_learning_curves
from ppcnb.tal import learning_curves, pretrain_oracle, replay, run_tal

SPLIT = synthetic_task(dim=2, seed=0, n_train=20, n_pool=150, n_test=40)
each_acquisition = pytest.mark.parametrize("acquisition", ["batchmig", "mig", "tig", "random"])


class Impressionable:
    """A model whose covariance depends on every label that it is given, and which reports them."""

    def __init__(self, report=lambda y: None):
        self.report = report

    def fit(self, X, y, validation=None):
        assert validation is None and y.base is None
        self.report(y.copy())
        self.exact = Oracle(noise_var=10 ** (-2 + 2 * np.sin(100 * y.sum()))).fit(X, y)
        return self

    def predict(self, X):
        return self.exact.predict(X)


def test_rounds_follow_the_protocol():
    run = run_tal(SPLIT, Oracle(), Oracle(noise_var=0.1), rounds=3, seed=4, dataset="toy")
    assert run.picks.shape == (3, 2)  # 1% of 210 rows, rounded down
    assert list(run.table["round"]) == [0, 1, 2, 3] and list(run.table.n_labelled) == [20, 22, 24, 26]
    assert list(run.table.iloc[0, :5]) == ["toy", 4, "batchmig", "Oracle", "Oracle"]
    for done, row in run.table.iterrows():
        picked = run.picks[:done].ravel()
        X, y = np.vstack([SPLIT.train.X, SPLIT.pool.X[picked]]), np.r_[SPLIT.train.y, SPLIT.pool.y[picked]]
        p = Oracle(noise_var=0.1).fit(X, y).predict(SPLIT.test.X)
        assert_allclose(row.rmse, np.sqrt(np.mean((p.mean - SPLIT.test.y) ** 2)))
        assert_allclose(row.log_likelihood, norm.logpdf(SPLIT.test.y, p.mean, np.sqrt(p.var + 0.1)).mean())
        if done < 3:
            p = Oracle().fit(X, y).predict(np.vstack([SPLIT.pool.X, SPLIT.test.X]))
            left = np.setdiff1d(np.arange(150), picked)
            assert_array_equal(run.picks[done], select(p, left, slice(150, None), 2).indices)


@each_acquisition
def test_the_whole_pool_can_be_labelled_once(acquisition):
    run = run_tal(SPLIT, Oracle(), Oracle(), acquisition, rounds=3, q=50)
    assert sorted(run.picks.ravel()) == list(range(150))


def test_the_selector_is_given_only_picked_labels():
    seen = []
    run = run_tal(SPLIT, Impressionable(lambda y: seen.append(y)), Oracle(), rounds=3)
    assert len(seen) == 3
    for done, y in enumerate(seen):
        assert_array_equal(y, np.r_[SPLIT.train.y, SPLIT.pool.y[run.picks[:done].ravel()]])


@each_acquisition
def test_unpicked_and_test_labels_decide_nothing(acquisition):
    def run_on(**parts):
        return run_tal(replace(SPLIT, **parts), Impressionable(), Impressionable(), acquisition, rounds=4)

    honest = run_on()
    hidden = np.where(np.isin(np.arange(150), honest.picks), SPLIT.pool.y, np.nan)
    assert_frame_equal(run_on(pool=replace(SPLIT.pool, y=hidden)).table, honest.table)
    assert_array_equal(run_on(test=replace(SPLIT.test, y=SPLIT.test.y[::-1])).picks, honest.picks)
    if acquisition != "random":  # the labels that were picked do decide
        assert (run_on(pool=replace(SPLIT.pool, y=-SPLIT.pool.y)).picks != honest.picks).any()


def test_a_replay_is_a_run_without_the_selecting():
    fits = []
    selector, other = Impressionable(lambda y: fits.append(y)), Oracle(noise_var=0.2)
    run = run_tal(SPLIT, selector, Oracle(), rounds=3)
    every, last = run.replay(other), run.replay(other, last_only=True)
    assert len(fits) == 3
    assert_frame_equal(every, run_tal(SPLIT, selector, other, rounds=3).table)
    assert_frame_equal(last, every.tail(1).reset_index(drop=True))
    assert_array_equal(replay(SPLIT, run.picks.tolist(), other).rmse, every.rmse)


def test_no_fit_is_wasted():
    fits = []
    model = Impressionable(lambda y: fits.append(y))
    run_tal(SPLIT, model, Oracle(), "random", rounds=3)
    assert not fits
    run_tal(SPLIT, model, model, rounds=3)
    assert len(fits) == 4


def test_random_picks_depend_on_the_seed_alone():
    first, same, other = (
        run_tal(SPLIT, selector, Oracle(), "random", 2, seed).picks
        for selector, seed in [("hmc", 1), (Oracle(), 1), (Oracle(), 2)]
    )
    assert_array_equal(first, same)
    assert (first != other).any()


@pytest.mark.parametrize("warm_start", [False, True])
def test_a_name_is_its_model_and_the_model_is_not_changed(warm_start):
    model = make_model("gp", "quick", seed=3, warm_start=warm_start)
    by_name = run_tal(SPLIT, "gp", "gp", rounds=1, seed=3, budget="quick", warm_start=warm_start)
    assert_frame_equal(run_tal(SPLIT, model, model, rounds=1, seed=3).table, by_name.table)
    assert_frame_equal(by_name.replay("gp"), by_name.table)
    with pytest.raises(ValueError, match="not fitted"):
        model.predict(SPLIT.test.X)


def test_one_pretrained_oracle_serves_many_runs():
    oracle = pretrain_oracle(SPLIT, "quick")
    by_name = run_tal(SPLIT, "nkn", "oracle", rounds=2, budget="quick")
    assert set(by_name.table.selector) == set(by_name.table.predictor) == {"oracle"}
    run_tal(SPLIT, oracle, oracle, "tig", rounds=2)
    blind = replace(SPLIT, test=replace(SPLIT.test, y=0 * SPLIT.test.y))
    assert_frame_equal(run_tal(SPLIT, oracle, oracle, rounds=2).table, by_name.table)
    assert_array_equal(run_tal(blind, "oracle", "oracle", rounds=2, budget="quick").picks, by_name.picks)


class MeansOnly(Impressionable):
    def predict(self, X):
        return super().predict(X).mean


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rounds": 76}, "need 152 points, but the pool has 150"),
        ({"rounds": 0}, "rounds must be"),
        ({"acquisition": "best"}, "acquisition must be"),
        ({"selector": "forest"}, "selector must be one of oracle"),
        ({"predictor": Oracle}, "predictor must be an object with fit and predict"),
        ({"predictor": MeansOnly()}, "must return a Predictive"),
        ({"budget": "huge"}, "budget must be"),
        ({"split": (SPLIT.train.X, SPLIT.train.y)}, "split must be a Split"),
    ],
)
def test_bad_runs_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        run_tal(**{"split": SPLIT, "selector": Oracle(), "predictor": Oracle(), **arguments})


@pytest.mark.parametrize("picks", [[1, 2], [[1, 2], [2, 3]], [[150]], [[0.5]], [[1, 2], [3]]])
def test_bad_picks_are_refused(picks):
    with pytest.raises(ValueError, match="picks"):
        replay(SPLIT, picks, Oracle())


@pytest.fixture
def scores():
    values = np.random.default_rng(0).normal(size=(2, 5, 3))
    index = pd.MultiIndex.from_product([["mig", "random"], range(5), range(3)])
    table = pd.Series(values.ravel(), index, name="rmse").rename_axis(["acquisition", "seed", "round"])
    return values, table.reset_index().sample(frac=1, random_state=0)


def test_gaps_are_paired_by_seed_in_any_order_of_rows(scores):
    values, table = scores
    curve = learning_curves(table, "rmse", baseline="random").query("acquisition == 'mig'")
    assert_allclose(curve["mean"], (values[0] - values[1]).mean(axis=0))
    assert_allclose(curve.standard_error, sem(values[0] - values[1]))
    ax = plot_learning_curves(learning_curves(table, "rmse", baseline="random"), plt.gca(), "rmse", "random")
    lines = {line.get_label(): line for line in ax.lines}
    assert_allclose(lines["mig"].get_ydata(), curve["mean"])
    plt.close()


def test_tables_that_cannot_be_paired_are_refused(scores):
    _, table = scores
    for bad, message in [
        (table.query("acquisition == 'mig' or seed > 0"), "no score for seed 0"),
        (table.query("acquisition == 'mig'"), "baseline must be"),
        (table.assign(dataset=table.seed % 2), "Keep one dataset"),
        (pd.concat([table, table]), "one run for each"),
        (table.assign(rmse=np.nan), "NaN"),
        ([table], "must be a DataFrame"),
        (table.head(0), "no rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            learning_curves(bad, "rmse", baseline="random")


def test_a_run_plots_its_curve():
    run = run_tal(SPLIT, Oracle(), Oracle(), rounds=2)
    figure = run.plot("rmse")
    assert_allclose(figure.axes[0].lines[0].get_ydata(), run.table.rmse)
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_own_data_can_be_run_with_public_names_alone():
    X, y = SPLIT.pool.X, SPLIT.pool.y
    for split in (paper_split(X, y, seed=1), split_at(X, y, range(30), range(30, 120), range(120, 150))):
        assert run_tal(split, Oracle(), Oracle(), rounds=2).table.n_labelled.tolist() == [30, 31, 32]
