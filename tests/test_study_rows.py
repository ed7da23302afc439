"""A cheap row of each study, made again by today's code, is the shipped one.

Long training magnifies a processor's rounding, so these rows come from Gaussian processes where they can.
"""

from dataclasses import replace
from fnmatch import fnmatch

import pytest
from numpy.testing import assert_allclose

from ppcnb.experiments import load_results
from ppcnb.runner.folder import KEY_COLUMNS, RunFolder
from ppcnb.runner.queue import run_tasks
from studies.common.study import load_study, study_names

pytestmark = pytest.mark.filterwarnings("ignore::ppcnb.PPCWarning")


@pytest.fixture
def rerun(tmp_path):
    """Runs the tasks of a study whose kinds match the patterns, and returns the folder."""

    def run(name, *patterns, stand_in=False, **options):
        tasks = load_study(name).tasks(**{"seeds": [1]} | options)
        tasks = [task for task in tasks if any(fnmatch(task.kind, each) for each in patterns or ["*"])]
        if stand_in:  # the one fit that is run takes the place of each that the last task needs
            fit, score = tasks
            tasks = [
                fit,
                replace(score, needs={key: (fit.name, label) for key, (_, label) in score.needs.items()}),
            ]
        assert not run_tasks(name, tasks, tmp_path, {}, here=True, progress=False).failures
        return RunFolder(tmp_path)

    return run


def assert_shipped(table, rows, columns, atol=1e-4, rtol=0):
    both = rows.merge(
        load_results(table), on=[key for key in KEY_COLUMNS if key in rows], suffixes=("", "_0")
    )
    assert len(both) == len(rows) > 0
    for column in columns:
        assert_allclose(both[column], both[f"{column}_0"], atol=atol, rtol=rtol, err_msg=column)


def test_every_study_is_tested_here():
    assert [name for name in study_names() if f"test_{name}" not in globals()] == []


def test_toy(rerun):
    rows = rerun("toy", "fit-*-gp", "score-*", dims=[3]).tables()["toy"]
    exact = rows[rows.variant.isin(["true", "diluted", "strengthened"])]  # the other variants are draws
    assert_shipped("toy", exact, ["kl", "tal_expected", "joint_log_likelihood", "xll_under_oracle"])


def test_xll(rerun, uci):
    rows = rerun("xll", "fit-*-gp", "score-*", datasets=["yacht"], seeds=[1, 10]).tables()["xll"]
    assert_shipped("xll", rows, ["xll", "log_likelihood", "rmse"])


def test_tal(rerun, uci):
    rows = rerun("tal", "*-pick-gp", "*-replay-gp-gp", part="selectors", datasets=["yacht"]).tables()["tal"]
    assert_shipped("tal", rows, ["n_labelled", "log_likelihood", "rmse"], atol=1e-3)


@pytest.mark.parametrize("track", ["random", "shift"])
def test_leaderboard(rerun, uci, track):
    folder = rerun("leaderboard", part="entries", track=track, datasets=["yacht"], methods=["gp", "blind"])
    rows = folder.tables()["judged"].assign(track=track)
    assert_shipped("leaderboard", rows, ["free_gain", "xll", "means_worth"], atol=1e-3)


def test_budgets(rerun, uci):
    rows = rerun("budgets", "fit-*-gp", "score-*", stand_in=True, datasets=["yacht"]).tables()["budgets"]
    assert_shipped(
        "budgets", rows[rows.model == "gp"], ["xll_standard_references", "log_likelihood"], atol=1e-3
    )


def test_cheats(rerun, uci):
    rows = rerun("cheats", "fit-*-gp", "score-*", stand_in=True, datasets=["yacht"]).tables()[
        "leaderboard_cheats"
    ]
    # These borrow only marginals from a fit, and the score does not depend on marginals.
    unfitted = rows[rows.model.isin(["a constant", "a fixed kernel", "copies"])]
    assert_shipped("leaderboard_cheats", unfitted, ["free_gain"])


def test_batches(rerun, uci):
    rows = rerun("batches", datasets=["yacht"], methods=["oracle-batchmig", "oracle-mig"]).tables()["batches"]
    # Every row needs a trained oracle. The code that shipped these is 1.3% off on another processor.
    assert_shipped("batches", rows, ["expected"], atol=0, rtol=0.05)


def test_picks(rerun, uci):
    tables = rerun("picks", parts=["picks"], datasets=["yacht"], methods=["blind"]).tables()
    for name in ("picks", "picks_batchmig"):
        rows = tables[name].query("predictor != 'network'")
        assert_shipped(name, rows, ["gain"], atol=2e-3)


def test_ranking(rerun):
    folder = rerun("ranking", "fit-*-gp", "score-*", stand_in=True, parts=["synthetic"], dims=[3], draws=[1])
    rows = folder.tables()["ranking_synthetic"]
    # Every other figure depends on the fits of all seven models, which take too long for a test.
    assert_shipped("ranking_synthetic", rows[rows.model == "oracle"], ["tal_expected"])


def test_campaigns(rerun, lab):
    rows = rerun("campaigns", datasets=["agnp"], methods=["ppcnb", "erased", "random"]).tables()["campaigns"]
    assert_shipped("campaigns", rows, ["best", "regret"])


def test_fronts(rerun, lab):
    rows = rerun("fronts", datasets=["suzuki_b1"], methods=["ppcnb", "random"]).tables()["fronts"]
    assert_shipped("fronts", rows, ["regret"])


def test_calibration(rerun):
    tables = rerun("calibration", datasets=["linear"]).tables()
    assert_shipped("calibration_intervals", tables["calibration_intervals"], ["coverage", "half_width"])
    assert_shipped(
        "calibration_faults", tables["calibration_faults"], ["width_ratio", "error_ratio"], rtol=0.01
    )
    assert_shipped("calibration_stops", tables["calibration_stops"], ["runs", "within"])


def test_forecasts(rerun):
    tables = rerun("forecasts", datasets=["line", "upright"]).tables()
    assert_shipped("forecasts_runs", tables["forecasts_runs"], ["said", "needed"])
    assert_shipped("forecasts_success", tables["forecasts_success"], ["said"], atol=1e-3)


def test_lab(rerun, lab):
    tables = rerun("lab", datasets=["agnp"]).tables()
    assert_shipped("lab_coverage", tables["lab_coverage"], ["coverage", "log_likelihood"], atol=1e-3)
    assert_shipped("lab_scales", tables["lab_scales"], ["coverage", "log_likelihood"], atol=1e-3)
    assert_shipped("lab_learning", tables["lab_learning"], ["rmse"], atol=1e-3)


def test_network(rerun, regression):
    """The rivals' rows need bmdal_reg, which we do not require."""
    rows = rerun("network", "*-region", datasets=["sml"], methods=["variance"]).tables()["network"]
    # Rounding changes the picks and the training. Random picks would be far further off than this.
    assert_shipped("network", rows, ["n_labelled", "log_rmse"], atol=0.2)


def test_linearised(rerun, regression):
    folder = rerun("linearised", parts=["intervals"], datasets=["autompg"], sizes=[160])
    rows = folder.tables()["linearised_intervals"]
    assert_shipped("linearised_intervals", rows, ["coverage", "sd", "rmse"], atol=0.03)
