"""What every model promises, whatever its method."""

import copy
import random
from functools import cache

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from ppcnb import Predictive, models
from ppcnb.metrics.cross_normalised import marginal_log_likelihood
from ppcnb.models import FitError, make_model
from ppcnb.models.registry import BUDGET_NAMES, MODEL_CLASSES, budget_steps

pytestmark = pytest.mark.filterwarnings("ignore::ppcnb.PPCWarning")

SMALL = {
    "gp": {"steps": 10},
    "svgp": {"steps": 40, "n_inducing": 15},
    "nkn": {"steps": 15},
    "fbnn": {"steps": 20, "width": 20},
    "bbb": {"steps": 200, "width": 10, "n_draws": 50, "learning_rate": 0.05},
    "nng": {"steps": 100, "width": 10, "n_draws": 50},
    "dropout": {"steps": 150, "width": 20, "n_draws": 50, "learning_rate": 0.03},
    "ensemble": {"steps": 150, "width": 10, "members": 12, "learning_rate": 0.03},
    "laplace": {"steps": 200, "width": 10, "learning_rate": 0.05},
    "hmc": {"steps": 30, "width": 10, "leapfrog": 10},
    "nuts": {"steps": 24, "width": 4, "tree_depth": 4, "chains": 1},
    "bgp": {"steps": 12, "n_draws": 4},
    "blind": {},
    "committee": {"members": ["bgp", "blind"], "budget": "quick"},
}
NETWORKS = ["bbb", "nng", "dropout", "ensemble", "laplace", "hmc", "nuts"]
each_model = pytest.mark.parametrize("name", MODEL_CLASSES)


def problem(seed, n_rows=40, n_inputs=2):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_inputs))
    return X, 50 + 10 * X[:, 0] + 3 * np.sin(2 * X[:, 1]) + rng.normal(size=n_rows)


X, y = problem(0)
X_new, y_new = problem(1, n_rows=25)


def small(name, **settings):
    return make_model(name, **SMALL[name] | settings)


@cache
def fitted(name):
    return small(name).fit(X, y)


def assert_same(p, q, tolerance=0.0):
    assert_allclose(p.mean, q.mean, rtol=0, atol=tolerance * y.std())
    assert_allclose(
        p.cov(noisy=True), q.cov(noisy=True), rtol=0, atol=tolerance * (q.var + q.noise_var).max()
    )


def assert_useful(p, truth=y_new):
    assert np.sqrt(np.mean((p.mean - truth) ** 2)) < 0.6 * truth.std()
    assert (p.noise_var > 0).all() and np.isfinite(p.corr()).all() and p.var.max() > 0


@each_model
def test_shapes_and_a_valid_covariance(name):
    model = fitted(name)
    p = model.predict(X_new)
    assert isinstance(p, Predictive) and isinstance(model, getattr(models, MODEL_CLASSES[name]))
    assert model.diagnostics
    for values in (p.mean, p.var, p.noise_var):
        assert values.shape == (25,) and values.dtype == np.float64
    assert_allclose(p.cov(), p.cov().T, atol=1e-9)
    assert np.linalg.eigvalsh(p.cov())[0] > -1e-8 * p.var.max()
    assert np.abs(p.corr()[np.triu_indices(25, 1)]).max() > 0.5
    assert_useful(p)


@pytest.mark.parametrize("name", [name for name in MODEL_CLASSES if name not in ("blind", "committee")])
def test_every_budget_is_defined(name):
    efforts = [make_model(name, b).steps or budget_steps(name, b, 300, 100) for b in BUDGET_NAMES]
    assert efforts == sorted(set(efforts))


@each_model
def test_units_of_the_response_and_inputs(name):
    # Powers of two scale exactly, so even a chaotic sampler must take the same path.
    p = small(name).fit(X * [1024, 0.125], 2.0**20 * y).predict(X_new * [1024, 0.125])
    base = fitted(name).predict(X_new)
    assert_allclose(p.mean, 2.0**20 * base.mean, rtol=1e-12)
    assert_allclose(p.cov(noisy=True), 2.0**40 * base.cov(noisy=True), rtol=1e-9)
    assert_useful(small(name).fit(X, 1e6 * y + 1e9).predict(X_new), 1e6 * y_new + 1e9)


@each_model
def test_a_seed_repeats_and_global_state_is_left_alone(name):
    def global_state():
        generators = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()  # noqa: NPY002
        store = list(pyro.get_param_store())
        return generators, random.getstate(), torch.get_default_dtype(), torch.get_num_threads(), store

    expected = fitted(name).predict(X_new)
    torch.rand(3)
    torch.set_default_dtype(torch.float64)
    try:
        before, inputs, response = global_state(), pd.DataFrame(X), y[:, None].copy()
        with torch.no_grad():
            p = small(name).fit(inputs, response).predict(torch.tensor(X_new))
        assert global_state() == before
    finally:
        torch.set_default_dtype(torch.float32)
    assert_same(p, expected, 1e-4)
    assert_array_equal(inputs, X)
    assert_array_equal(response[:, 0], y)


@pytest.mark.parametrize("name", NETWORKS)
def test_another_seed_differs(name):
    assert not np.allclose(small(name, seed=1).fit(X, y).predict(X_new).var, fitted(name).predict(X_new).var)


@each_model
def test_the_same_functions_across_calls(name):
    model = fitted(name)
    whole = model.predict(X_new)
    assert_same(model.predict(X_new), whole)
    assert_same(model.predict(X_new[[20, 3, 7]]), whole[[20, 3, 7]], 1e-5)
    assert_same(model.predict(X_new[:1]), whole[[0]], 1e-5)
    assert_allclose(model.predict(X_new[[4, 4]]).corr(), 1, atol=1e-3)
    assert_same(model.predict(np.vstack([X_new, [999_999_999, 0]]))[:25], whole, 1e-5)


@each_model
def test_a_refit_forgets_and_leaves_old_predictions_alone(name):
    model, (other_X, other_y) = small(name), problem(2, n_rows=15, n_inputs=3)
    old = model.fit(other_X, other_y).predict(other_X)
    old_cov = old.cov()
    assert model.fit(X, y) is model
    assert_same(model.predict(X_new), fitted(name).predict(X_new))
    assert_array_equal(old.cov(), old_cov)


@each_model
def test_a_warm_refit_uses_the_old_fit_and_the_new_rows(name):
    model = copy.deepcopy(fitted(name))
    model.warm_start = True
    far_X, far_y = np.full((8, 2), 3.0), np.full(8, 65.0)  # the old trend would give about 80 here
    before = model.predict(far_X[:1])
    model.fit(np.vstack([X, far_X]), np.append(y, far_y))
    assert abs(model.predict(far_X[:1]).mean[0] - 65) < abs(before.mean[0] - 65)
    assert_useful(model.predict(X_new))
    assert_same(before, fitted(name).predict(far_X[:1]))
    cold = small(name).fit(np.vstack([X, far_X]), np.append(y, far_y))
    assert np.array_equal(model.predict(X_new).mean, cold.predict(X_new).mean) == (name == "blind")


def test_a_warm_refit_keeps_the_noise_in_the_units_of_the_response():
    model = small("ensemble", heteroscedastic=False, warm_start=True).fit(X, y)
    before = model.predict(X_new).noise_var
    model.fit(np.vstack([X, 4 * X]), np.append(y, 50 + 40 * X[:, 0]))
    assert_allclose(model.predict(X_new).noise_var, before, rtol=1e-6)


@pytest.mark.parametrize("name", ["bbb", "nng", "ensemble"])
def test_the_best_checkpoint_is_restored(name):
    # Held-out responses that contradict the training set favour an early state.
    held_X, held_y = problem(3)[0], y.mean() - 0.3 * (problem(3)[1] - y.mean())
    model = small(name, noise_var=y.var()).fit(X, y, validation=(held_X, held_y))
    assert model.diagnostics["best_step"] < model.diagnostics["steps"]
    score = marginal_log_likelihood(model.predict(held_X), held_y) + np.log(y.std())
    assert score == pytest.approx(model.diagnostics["validation_score"], abs=0.03)


def test_predictions_that_overflow_are_an_error():
    with pytest.raises(FitError, match="overflow"):
        fitted("bbb").predict(np.full((1, 2), 1e300))


@each_model
def test_awkward_inputs_with_validation_and_known_noise(name):
    def with_constant(inputs):
        return np.column_stack([inputs, np.full(len(inputs), 0.1)])

    twice = with_constant(np.vstack([X, X[:10]])), np.append(y, y[:10])
    held_X, held_y = problem(3)
    model = small(name, noise_var=2.0).fit(*twice, validation=(with_constant(held_X), held_y))
    p = model.predict(with_constant(X_new))
    assert_useful(p)
    assert_allclose(p.noise_var, 2.0, rtol=1e-5)


@pytest.mark.parametrize("name", NETWORKS)
def test_deeper_networks(name):
    model = small(name, depth=2, width=8).fit(X, y)
    assert model._stack.architecture.shapes[1] == (8, 9)
    assert_useful(model.predict(X_new))


@each_model
def test_bad_input_is_refused(name):
    holed = X.copy()
    holed[7, 1] = np.nan
    for message, call in {
        "NaN at row 7": lambda: small(name).fit(holed, y),
        "infinite value at row 0": lambda: small(name).fit(X, np.append(np.inf, y[1:])),
        "constant": lambda: small(name).fit(X, np.ones(40)),
        "40 rows but y has 39": lambda: small(name).fit(X, y[1:]),
        "validation X has 1 columns": lambda: small(name).fit(X, y, validation=(X[:, :1], y)),
        "not fitted": lambda: small(name).predict(X),
        "fitted on 2": lambda: fitted(name).predict(np.ones((3, 5))),
        "no setting 'colour'": lambda: small(name, colour=1),
        "steps": lambda: small(name, steps=0),
        "noise_var": lambda: small(name, noise_var=-1),
        "warm_start must be True or False": lambda: small(name, warm_start="no"),
        "seed must be at most": lambda: small(name, seed=2**64),
        "device": lambda: small(name, device="abacus"),
        "budget": lambda: make_model(name, budget="huge"),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("name", ["bbb", "nng", "dropout", "ensemble", "laplace", "svgp"])
def test_divergence_is_an_error(name):
    model = small(name, learning_rate=1e30)
    with pytest.raises(FitError, match="diverged"):
        model.fit(X, y)
    with pytest.raises(ValueError, match="not fitted"):
        model.predict(X)


@pytest.mark.parametrize("name", [name for name in MODEL_CLASSES if name not in ("blind", "committee")])
def test_progress_goes_to_stderr(name, capsys):
    small(name, progress=True).fit(X[:12], y[:12])
    shown = capsys.readouterr()
    assert name in shown.err and shown.out == ""


@pytest.mark.gpu
@each_model
def test_on_a_gpu(name):
    before = torch.cuda.get_rng_state()
    model = small(name, device="cuda", warm_start=True).fit(X, y, validation=problem(3))
    p = model.predict(X_new)
    assert torch.equal(torch.cuda.get_rng_state(), before)
    assert_useful(p)
    assert_same(small(name, device="cuda").fit(X, y, validation=problem(3)).predict(X_new), p, 1e-6)
    assert_useful(model.fit(X, y).predict(X_new))
    assert_useful(small(name, device="cuda").fit(X, y).predict(X_new))
