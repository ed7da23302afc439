"""scikit-learn's models through `adapt`: against the library, and against closed forms."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import BaggingRegressor, ExtraTreesRegressor, RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.linear_model import ARDRegression, BayesianRidge, LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    PowerTransformer,
    StandardScaler,
)

import ppcnb
from ppcnb import adapt
from ppcnb.core import posterior as conditioned

rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(40, 3)), rng.normal(size=(15, 3))
y = 50 + 7 * (np.sin(X[:, 0]) + X[:, 1] + 0.2 * rng.normal(size=40))


def rbf(a, b):
    return np.exp(-0.5 * ((a[:, None] - b) ** 2).sum(axis=2))


def gp(kernel=None, **settings):
    kernel = RBF() + WhiteKernel(0.1) if kernel is None else kernel
    return GaussianProcessRegressor(kernel, optimizer=None, **settings)


@given(white=st.floats(0.01, 1), alpha=st.floats(1e-10, 1), normalize=st.booleans(), column=st.booleans())
def test_gp_separates_white_noise_and_alpha_from_the_latent(white, alpha, normalize, column):
    kernel = ConstantKernel(2.0) * (RBF() + WhiteKernel(white))
    model = gp(kernel, alpha=alpha, normalize_y=normalize).fit(X, y[:, None] if column else y)
    p, unit = adapt(model, NEW), y.var() if normalize else 1
    noise = 2 * white + alpha
    gain = np.linalg.solve(2 * rbf(X, X) + noise * np.eye(40), 2 * rbf(X, NEW)).T
    assert_allclose(p.cov(), unit * (2 * rbf(NEW, NEW) - gain @ (2 * rbf(X, NEW))), atol=1e-9)
    assert_allclose(p.noise_var, unit * noise)
    mean, cov = model.predict(NEW, return_cov=True)
    assert_allclose(p.mean, mean, atol=1e-9)
    assert_allclose(p.cov(noisy=True), cov + unit * alpha * np.eye(15), atol=1e-9)


def test_gp_asks_for_noise_that_it_cannot_know():
    model = gp(RBF(), alpha=np.linspace(0.1, 1, 40), normalize_y=True).fit(X, y)
    with pytest.raises(ValueError, match="noise_var is needed"):
        adapt(model, X)
    assert_allclose(adapt(model, NEW, noise_var=np.arange(15)).noise_var, np.arange(15))
    with pytest.warns(ppcnb.PPCWarning, match="exact"):
        adapt(gp(RBF()).fit(X, y), NEW)


def test_repeated_rows_share_the_function_but_not_the_white_noise():
    p = adapt(gp().fit(X, y), NEW[[0, 0]])
    assert_allclose(p.corr(), 1)
    assert p.corr(noisy=True)[0, 1] < 0.99


@pytest.mark.parametrize("kind", [BayesianRidge, ARDRegression])
def test_linear_models(kind):
    model = kind().fit(X + 5, y)
    p = adapt(model, NEW + 5)
    kept = np.broadcast_to(model.lambda_ < getattr(model, "threshold_lambda", np.inf), 3)
    train, new = (X - X.mean(0))[:, kept], (NEW - X.mean(0))[:, kept]
    precision = model.alpha_ * train.T @ train + np.diag(np.broadcast_to(model.lambda_, 3)[kept])
    assert_allclose(p.cov(), new @ np.linalg.solve(precision, new.T), atol=1e-10)
    mean, spread = model.predict(NEW + 5, return_std=True)
    assert_allclose(p.mean, mean)
    assert_allclose(p.var + p.noise_var, spread**2)


def test_ard_with_every_input_pruned():
    p = adapt(ARDRegression(threshold_lambda=1e-12).fit(X, y), NEW)
    assert_array_equal(p.cov(), 0)
    assert_allclose(p.mean, y.mean())


@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor, BaggingRegressor])
def test_members_are_draws(kind):
    model = kind(n_estimators=12, max_features=2, random_state=0).fit(X, y)
    p = adapt(model, NEW, noise_var=2)
    columns = getattr(model, "estimators_features_", [slice(None)] * 12)
    draws = [tree.predict(NEW[:, some]) for tree, some in zip(model.estimators_, columns)]
    assert_allclose(p.mean, model.predict(NEW))
    assert_allclose(p.cov(), np.cov(np.transpose(draws)), atol=1e-10)
    assert p.n_draws == 12
    with pytest.raises(ValueError, match="noise_var is needed"):
        adapt(model, NEW)


def test_forest_takes_missing_values_and_tables():
    table = pd.DataFrame(X, columns=list("abc")).mask(X > 1.5)
    model = RandomForestRegressor(5, random_state=0).fit(table, y)
    assert_allclose(adapt(model, table[list("cab")], noise_var=1).mean, model.predict(table))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sparse_threshold", [0, 1])
def test_pipeline_with_text_columns_in_another_order(sparse_threshold):
    table = pd.DataFrame(X, columns=list("abc")).assign(kind=list("pqrs") * 10)
    steps = [("text", OneHotEncoder(), ["kind"]), ("numbers", StandardScaler(), list("abc"))]
    last = RandomForestRegressor(5, random_state=0) if sparse_threshold else gp()
    prepare = ColumnTransformer(steps, sparse_threshold=sparse_threshold)
    model = make_pipeline(prepare, "passthrough", make_pipeline(last)).fit(table, y)
    p = adapt(model, table.iloc[:, ::-1].assign(note="unused"), noise_var=1)
    assert_allclose(p.mean, model.predict(table))
    with pytest.raises(ValueError, match=r"lacks the columns \['b'\]"):
        adapt(model, table.drop(columns="b"))


def test_a_transformer_that_works_in_place_does_not_reach_the_callers_array():
    model, new = make_pipeline(StandardScaler(copy=False), gp()).fit(X.copy(), y), NEW.copy()
    adapt(model, new)
    assert_array_equal(new, NEW)


def test_search_stands_for_its_best_model():
    search = GridSearchCV(gp(), {"alpha": [0.1, 1.0]}, cv=2).fit(X, y)
    assert_array_equal(adapt(search, NEW).cov(), adapt(search.best_estimator_, NEW).cov())


def test_linear_transform_of_the_response_is_undone():
    large = 1e6 * y + 1e9
    wrapped = TransformedTargetRegressor(gp(), transformer=StandardScaler()).fit(X, large)
    p, q = adapt(wrapped, NEW), adapt(gp(normalize_y=True).fit(X, large), NEW)
    assert_allclose(p.mean, wrapped.predict(NEW))
    assert_allclose(p.cov(noisy=True), q.cov(noisy=True), rtol=1e-6)
    ranged = TransformedTargetRegressor(gp(), transformer=MinMaxScaler()).fit(X, y)
    assert_allclose(adapt(ranged, NEW).noise_var, 0.1 * np.ptp(y) ** 2)
    assert_allclose(adapt(ranged, NEW, noise_var=3).noise_var, 3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (gp, "not fitted"),
        (lambda: make_pipeline(StandardScaler(), gp()), "not fitted"),
        (lambda: LinearRegression().fit(X, y), "from_samples"),
        (lambda: "a model", "from_samples"),
        (lambda: gp().fit(X, np.c_[y, y]), "several outputs"),
        (lambda: RandomForestRegressor(3).fit(X, np.c_[y, y]), "several outputs"),
        (lambda: RandomForestRegressor(1).fit(X, y), "one member"),
        (lambda: gp().fit(X[:, :2], y), "3 columns.* 2"),
        (lambda: TransformedTargetRegressor(gp(), transformer=PowerTransformer()).fit(X, y), "linear"),
        (
            lambda: TransformedTargetRegressor(
                gp(), transformer=FunctionTransformer(inverse_func=np.exp), check_inverse=False
            ).fit(X, y),
            "linear",
        ),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ValueError, match=message):
        adapt(make(), NEW, noise_var=1)


def test_bad_arguments_are_named():
    model = gp().fit(X, y)
    with pytest.raises(ValueError, match="X has NaN at row 1"):
        adapt(model, [[0, 0, 0], [0, np.nan, 0]])
    with pytest.raises(ValueError, match="noise_var has 2 values"):
        adapt(model, NEW, noise_var=[1, 2])
    with pytest.raises(ValueError, match="likelihood"):
        adapt(model, NEW, likelihood=object())
    with pytest.raises(ValueError, match="from_samples"):
        adapt(model.kernel_, NEW)


@pytest.mark.parametrize("kept", [0, 10**6])
def test_model_and_prediction_are_independent(kept, monkeypatch):
    monkeypatch.setattr(conditioned, "MAX_KEPT_ENTRIES", kept)
    model, new = gp().fit(X, y), NEW.copy()
    before = pickle.dumps(model)
    p = adapt(model, new)
    assert pickle.dumps(model) == before
    cov = p.cov()
    model.kernel_.theta += 1
    for array in (model.L_, model.X_train_, new):
        array *= 2
    assert_array_equal(p.cov(), cov)


def test_selects_among_100_000_candidates_in_blocks(monkeypatch):
    monkeypatch.setattr(conditioned, "MAX_KEPT_ENTRIES", 0)
    model, many = gp().fit(X, y), np.random.default_rng(1).normal(size=(100_000, 3))
    tracemalloc.start()
    p = adapt(model, many)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    picks = ppcnb.select(p, targets=range(10), q=3)
    few = np.r_[:10, picks.indices]
    mean, cov = model.predict(many[few], return_cov=True)
    dense = ppcnb.Predictive.from_moments(mean, cov - 0.1 * np.eye(13), noise_var=0.1)
    assert_allclose(picks.gains, ppcnb.select(dense, [10, 11, 12], range(10), q=3).gains, rtol=1e-6)


def test_needs_no_torch():
    script = """
import sys, ppcnb
from sklearn.linear_model import BayesianRidge
ppcnb.adapt(BayesianRidge().fit([[0], [1], [3]], [0, 1, 2]), [[2]])
assert not {"torch", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
