"""On a large table, cross-validation makes bgp forget each fold in place of fitting it again."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ppcnb
from ppcnb.core.predictive import batch_covariances
from ppcnb.models import make_model
from ppcnb.planning import surrogates

pytestmark = pytest.mark.filterwarnings("ignore::ppcnb.PPCWarning")


def test_the_forgotten_readings_given_back_restore_the_prediction():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 2))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.2 * rng.normal(size=50)
    model, gone = make_model("bgp", "quick", adapt=False).fit(X, y), [3, 11, 40]
    model._members, model._noises, model._weights = model._members[:1], model._noises[:1], np.ones(1)
    whole, part = model.predict(X), model.without(gone).predict(X)
    gain = np.linalg.solve(part.cov(gone, gone, noisy=True), part.cov(gone)).T
    assert (part.var[gone] > whole.var[gone]).all()
    assert_allclose(part.mean + gain @ (y - part.mean)[gone], whole.mean, atol=1e-6)
    assert_allclose(model.predict(X).mean, whole.mean)


def test_a_large_plans_page_fits_nothing_again_and_says_so(tmp_path, monkeypatch):
    rng, found = np.random.default_rng(0), []
    runs = pd.DataFrame(np.tile(rng.uniform(size=(320, 2)), (2, 1)), columns=["a", "b"])
    runs["y"] = np.sin(6 * runs.a) + runs.b + 0.1 * rng.normal(size=640)

    def spy(make, fitted, seed):
        found.append(surrogates.cross_validate(pytest.fail, fitted, seed))
        return found[-1]

    monkeypatch.setattr("ppcnb.planning.report.cross_validate", spy)
    page = tmp_path / "page.html"
    ppcnb.plan(runs, "y", space={"a": (0, 1), "b": (0, 1)}, q=0, budget="quick", out=page)
    (rows,) = found
    assert len(rows) == 640 and 0.09 < (rows.prediction - rows.measured).std() < 0.12
    assert "tuned on all the rows" in page.read_text(encoding="utf-8")


def test_batches_agree_with_blocks_on_every_kind_of_factor():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=40), **{name: rng.choice([*"abcd"], 40) for name in "uv"}})
    described = {"u": pd.DataFrame(rng.normal(size=(4, 2)), [*"abcd"])}
    model = make_model("bgp", "quick", descriptors=described, domain=X)
    p = model.fit(X[:25], np.sin(X.x[:25]) + (X.u[:25] == "a") + (X.v[:25] == "b")).predict(X)
    members = np.arange(40).reshape(-1, 5)
    assert_allclose(batch_covariances(p, members), [p[each].cov() for each in members], atol=1e-9)
