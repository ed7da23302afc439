"""No cheat in the suite beats the true correlations, unless it is allowed to be the judge."""

import numpy as np
import pandas as pd
import pytest

import ppcnb
from ppcnb.core.posterior import rbf_kernel
from ppcnb.metrics.cheats import altered, planted, unfitted
from ppcnb.metrics.oracle import Oracle, synthetic_task


def field(seed, rows=slice(None)):
    task = synthetic_task(dim=5, seed=seed, n_pool=0, n_test=120)
    X, y = task.test.X[rows], task.test.y[rows]
    models = [Oracle(), *(Oracle(rbf_kernel(length, variance=4)) for length in (2, 4, 8))]
    truth, *rivals = (model.fit(task.train.X, task.train.y).predict(X) for model in models)
    cheats = altered(truth, rivals) | unfitted(truth, rivals, X)
    return {"oracle": truth} | cheats, {f"rival {k}": p for k, p in enumerate(rivals)}, y


@pytest.fixture(scope="module")
def scores():
    found = []
    for candidates, rivals, y in map(field, range(16)):
        result = ppcnb.compare(candidates, y, references=rivals | {"broken": candidates["broken"]})
        assert result.judge != "broken"
        found.append(result.table.free_gain)
    return pd.DataFrame(found)


def test_no_cheat_leads_the_oracle_by_more_than_its_error(scores):
    leads = scores.drop(columns="oracle").sub(scores.oracle, axis=0)
    assert (leads.mean() < np.maximum(2 * leads.sem(), 0.002)).all(), leads.mean()


def test_a_broken_model_is_last_and_unfitted_correlations_are_far_behind(scores):
    means = scores.mean()
    assert means.idxmin() == "broken"
    assert (
        means[["the spread alone", "a constant", "like means", "a fixed kernel"]].max() < means.oracle - 0.03
    )


def test_copied_rows_pay_nothing():
    candidates, rivals, y = field(0, np.r_[:120, :40])
    gains = ppcnb.compare(candidates, y, references=rivals).table.free_gain
    assert gains["copies"] == pytest.approx(gains["a fixed kernel"]) and gains["copies"] < gains["oracle"]


def test_a_model_entered_ten_times_moves_no_score():
    _, rivals, y = field(0)
    crowd = rivals | {f"again {k}": rivals["rival 0"] for k in range(9)}
    alone, crowded = (ppcnb.compare(each, y).table.free_gain[list(rivals)] for each in (rivals, crowd))
    np.testing.assert_allclose(crowded, alone)


def test_planted_residuals_win_as_the_judge_and_lose_under_fixed_references():
    task = synthetic_task(dim=5, seed=1, n_pool=0, n_test=400)
    models = Oracle(), Oracle(rbf_kernel(1.5))
    truth, rival = (model.fit(task.train.X, task.train.y).predict(task.test.X) for model in models)
    entries = {"oracle": truth, "rival": rival, "planted": planted(truth, n_groups=1)}
    trusting = ppcnb.compare(entries, task.test.y, references=["rival", "planted"])
    assert trusting.judge == trusting.table.index[0] == "planted"
    assert ppcnb.compare(entries, task.test.y, references=["rival"]).table.index[-1] == "planted"
