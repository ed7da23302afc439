"""The two intervals cover what they claim to, and the board's tracks and filters keep their meanings."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ppcnb.experiments import leaderboard
from ppcnb.experiments.summaries import SPLIT, mean_over_datasets


def coverage(table, truth):
    return ((table["mean"] - truth).abs() < table.margin).mean()


def test_each_interval_covers_its_own_truth_95_times_in_100():
    rng, repeats = np.random.default_rng(0), 2000
    seeds, noise = [10, 10, 5, 3, 3], [0.1, 0.1, 0.2, 0.3, 0.5]
    splits = pd.MultiIndex.from_tuples([(i, j) for i, n in enumerate(seeds) for j in range(n)], names=SPLIT)
    effects = rng.normal(size=(len(seeds), repeats))
    luck = np.repeat(noise, seeds)[:, None] * rng.normal(size=(len(splits), repeats))
    values = pd.DataFrame(np.repeat(effects, seeds, axis=0) + luck, splits)

    fixed, across = mean_over_datasets(values, fixed=True), mean_over_datasets(values)
    assert_allclose([coverage(fixed, effects.mean(axis=0)), coverage(across, 0)], 0.95, atol=0.025)
    assert coverage(fixed, 0) < 0.6  # so it cannot support a claim about other data sets


def test_too_few_rows_give_no_interval():
    splits = pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)], names=SPLIT)
    values = pd.DataFrame({"lead": [1.0, 2.0, 4.0]}, splits)
    assert np.isnan(mean_over_datasets(values, fixed=True).margin.lead)
    assert np.isnan(mean_over_datasets(values.loc[["a"]]).margin.lead)


def test_a_track_is_random_or_shift_and_keeps_a_filter():
    board = leaderboard()
    assert board.track("random") is board
    pd.testing.assert_frame_equal(board.track("shift").leaderboard, leaderboard("shift").leaderboard)
    assert not board.only(validation=False).track("shift").leaderboard.validation.any()
    with pytest.raises(ValueError, match="shift"):
        board.track("validation")
