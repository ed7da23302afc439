"""Inputs on which a model once gave a wrong answer in silence, or a refusal that hid its cause."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse
from torch import nn

import ppcnb
from ppcnb.adapters import from_dropout
from ppcnb.models import make_model
from ppcnb.support.checks import varies

pytestmark = pytest.mark.filterwarnings("ignore::ppcnb.PPCWarning")


@pytest.mark.parametrize("rounded", [float(np.float32(0.39)), 0.38999999])
def test_an_input_that_is_constant_up_to_float32_is_constant(rounded):
    rng, asked = np.random.default_rng(0), pd.DataFrame({"a": [0.5], "energy": [0.4]})
    exact = pd.DataFrame({"a": rng.uniform(size=20), "energy": 0.39})
    mixed, y = exact.assign(energy=[rounded, 0.39] * 10), np.sin(3 * exact.a) + 0.05 * rng.normal(size=20)
    for predict in (
        lambda X: make_model("bgp").fit(X, y).predict(asked).mean,
        lambda X: ppcnb.plan(X.assign(y=y), "y").predict(asked).prediction,
    ):
        assert_allclose(predict(mixed), predict(exact))


def test_times_that_differ_in_their_last_digits_still_vary():
    assert varies(np.array([[1.7e9, 0.39], [1.7e9 + 60, 0.3900001]])).all()


def test_sparse_inputs_are_taken_if_they_fit_in_memory():
    rng = np.random.default_rng(0)
    bits = (rng.uniform(size=(20, 4)) < 0.3).astype(float)
    y = bits.sum(axis=1) + rng.normal(size=20)
    means = [make_model("bgp").fit(X, y).predict(X).mean for X in (bits, sparse.csr_array(bits))]
    assert_allclose(*means)
    with pytest.raises(ValueError, match="X is sparse, and would take 160 GB"):
        make_model("bgp").fit(sparse.csr_array((20, 10**9)), y)


def test_gp_finds_a_fast_cycle_along_one_input():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(0, 24 * 25, 300), rng.normal(size=(300, 2))])
    truth = np.sin(2 * np.pi * X[:, 0] / 24) + 0.5 * X[:, 1]
    model = make_model("gp", "quick").fit(X[:200], truth[:200] + 0.05 * rng.normal(size=200))
    assert np.std(model.predict(X[200:]).mean - truth[200:]) < 0.35  # the cycle alone has 0.71


def test_intervals_hold_with_more_inputs_than_rows():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(560, 100))
    y = 10 * X[:, 0] * X[:, 1] + 10 * X[:, 2] + 5 * X[:, 3] + rng.normal(size=560)
    low, high = make_model("svgp", "quick").fit(X[:60], y[:60]).predict(X[60:]).interval()
    assert np.mean((low < y[60:]) & (y[60:] < high)) > 0.9


class Guarded(nn.Sequential):
    def forward(self, x):
        return super().forward(nn.functional.dropout(x, 0.5) if self.training else x)


@pytest.mark.parametrize(
    ("network", "cause"),
    [
        (Guarded(nn.BatchNorm1d(4), nn.Dropout(0.1), nn.Linear(4, 1)), "only in training mode"),
        (nn.Sequential(nn.Dropout(0.1), nn.GRU(4, 1, 2, dropout=0.5)), "inside its GRU '1'"),
        (nn.TransformerEncoderLayer(4, 1, batch_first=True), "inside its MultiheadAttention"),
    ],
)
def test_dropout_that_would_stay_off_is_refused(network, cause):
    with pytest.raises(ValueError, match=cause):
        from_dropout(network, torch.ones(5, 4), noise_var=0.1)
