"""Torch networks and Pyro models, which become a Predictive through draws."""

import random

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from pyro.infer import MCMC, NUTS, SVI, Trace_ELBO
from pyro.infer.autoguide import AutoLaplaceApproximation, AutoNormal
from pyro.nn import PyroModule, PyroSample
from torch import nn

from ppcnb import PPCWarning, adapt
from ppcnb.adapters import from_dropout, from_networks, from_pyro
from ppcnb.support.threads import seeded

rng = np.random.default_rng(0)
X = rng.normal(size=(9, 2))
INPUTS = torch.tensor(X, dtype=torch.float32)
RESPONSE = INPUTS @ torch.tensor([1.0, -1.0])


@pytest.fixture(autouse=True)
def own_store_and_seed():
    with pyro.get_param_store().scope(), seeded(0), torch.enable_grad():
        yield


def global_state():
    numpy_state = np.random.get_state()[1:3]  # noqa: NPY002
    stored = {name: (id(value), value.tolist()) for name, value in pyro.get_param_store().named_parameters()}
    return torch.get_rng_state().tolist(), numpy_state[0].tolist(), numpy_state[1], random.getstate(), stored


class Layer(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def network(*middle):
    return nn.Sequential(nn.Linear(2, 16), *middle, nn.Linear(16, 1))


def test_ensemble_against_its_weights():
    members = [nn.Linear(2, 2).to(dtype) for dtype in [torch.float32, torch.float64] * 3]
    p = from_networks(nn.ModuleList(members), X, decode=lambda out: (10 * out[:, 0], out[:, 1].exp()))
    outputs = np.stack([X @ m.weight.detach().numpy().T + m.bias.detach().numpy() for m in members])
    assert_allclose(p.mean, 10 * outputs[:, :, 0].mean(axis=0), atol=1e-5)
    assert_allclose(p.cov(), 100 * np.cov(outputs[:, :, 0].T), atol=1e-4)
    assert_allclose(p.noise_var, np.exp(outputs[:, :, 1]).mean(axis=0), rtol=1e-5)


def test_ensemble_runs_in_evaluation_mode_over_many_blocks():
    members = [network(nn.BatchNorm1d(16), nn.Dropout()) for _ in range(3)]
    many = torch.randn(9000, 2)
    p = from_networks(members, many, noise_var=1)
    assert all(member.training for member in members)
    assert_allclose(p.mean, torch.stack([m.eval()(many) for m in members]).mean(0).detach()[:, 0], atol=1e-6)


@pytest.mark.parametrize("rows", [1, 2])
def test_very_few_points(rows):
    model = network(nn.Dropout(), Layer(torch.tanh))
    few, all_of_them = (from_dropout(model, at, noise_var=1, n_draws=5) for at in (X[:rows], X))
    assert_allclose(few.cov(), all_of_them[:rows].cov(), atol=1e-6)


@pytest.mark.parametrize(
    "layer",
    [nn.Dropout(0.3), nn.Dropout(0.3, inplace=True), Layer(lambda x: nn.functional.dropout(x, 0.3))],
    ids=["layer", "in place", "functional"],
)
def test_dropout_against_the_closed_form(layer):
    model = network(nn.Tanh(), layer)
    p = from_dropout(model, X, noise_var=0.1, n_draws=800)
    terms = (model[:2](INPUTS) * model[3].weight).detach().numpy()
    exact = 0.3 / 0.7 * terms @ terms.T
    assert_allclose(p.cov(), exact, atol=0.15 * exact.max())


@pytest.mark.parametrize(
    "layers",
    [[nn.AlphaDropout(0.3)], [nn.Unflatten(1, (4, 4)), nn.Dropout1d(0.3), nn.Flatten()]],
    ids=["alpha", "channels"],
)
def test_dropout_has_the_marginals_of_training_mode(layers):
    model = network(*layers)
    p = from_dropout(model, X[[0, 0]], noise_var=0.1, n_draws=800)
    theirs = model(INPUTS[[0] * 20_000]).detach().numpy()
    assert_allclose(p.var, theirs.var(), rtol=0.2)
    assert_allclose(p.mean, theirs.mean(), atol=0.15 * theirs.std())
    assert_allclose(p.corr(), 1, atol=1e-6)


def test_dropout_draws_are_the_same_functions_in_every_call_and_block():
    model, many = nn.Sequential(nn.Dropout(0.2, inplace=True), network(nn.Dropout())), torch.randn(5000, 2)
    kept, rows = many.clone(), [0, 4095, 4096, 4999]
    whole, part = (from_dropout(model, at, noise_var=1, n_draws=12) for at in (many, many[rows]))
    assert_allclose(whole.cov(rows, rows), part.cov(), atol=1e-5)
    assert not np.allclose(from_dropout(model, many[rows], noise_var=1, n_draws=12, seed=1).mean, part.mean)
    assert torch.equal(many, kept)


def test_dropout_leaves_batch_norm_gradients_and_generators_alone():
    model = network(nn.BatchNorm1d(16), nn.Dropout(0.1))
    model(INPUTS).sum().backward()

    def state():
        grads = [parameter.grad.tolist() for parameter in model.parameters()]
        return [v.tolist() for v in model.state_dict().values()], grads, [m.training for m in model.modules()]

    before = state(), global_state()
    p = from_dropout(model, X + 5, noise_var=1, n_draws=200)
    assert (state(), global_state()) == before
    running = model.eval()(INPUTS + 5).detach().numpy()[:, 0]
    assert (np.abs(p.mean - running) < 4 * np.sqrt(p.var / 200)).all()


def test_integer_inputs_reach_an_embedding():
    members = [nn.Embedding(4, 1) for _ in range(3)]
    p = from_networks(members, torch.tensor([0, 3, 3]), noise_var=1)
    assert_allclose(p.mean, np.mean([m.weight.detach()[[0, 3, 3], 0] for m in members], axis=0), atol=1e-6)


@pytest.mark.parametrize(
    ("middle", "message"),
    [
        ([], "no dropout"),
        ([nn.Dropout(0.0)], "no dropout"),
        ([nn.Dropout(), nn.BatchNorm1d(16, track_running_stats=False)], "not one function"),
        ([nn.Dropout(), Layer(lambda x: x + torch.randn_like(x))], "not one function"),
        ([Layer(torch.t), nn.Dropout(), Layer(torch.t)], "first axis"),
        ([nn.Dropout(), nn.Linear(3, 16)], "cannot take X"),
        ([nn.Dropout(), Layer(lambda x: x * np.nan)], "NaN"),
    ],
)
def test_dropout_refusals(middle, message):
    with pytest.raises(ValueError, match=message):
        from_dropout(network(*middle), X, noise_var=1, n_draws=5)


def test_ensemble_refusals():
    for call, message in [
        (lambda: from_networks([network(), network()], X), "noise_var is needed"),
        (lambda: from_networks(network(), X, noise_var=1), "at least 2"),
        (lambda: from_networks([network(), "other"], X, noise_var=1), "torch.nn.Module"),
        (lambda: from_networks([nn.Linear(2, 2)] * 2, X, noise_var=1), "decode="),
        (lambda: from_networks([network()] * 2, X, decode=lambda out: (out, -out.exp())), "negative"),
        (lambda: adapt([network(), network()], X), "from_networks"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def linear(x, y=None):
    weights = pyro.sample("weights", dist.Normal(torch.zeros(2), 1).to_event(1))
    noise = pyro.sample("noise", dist.LogNormal(-1.0, 0.3))
    f = pyro.deterministic("f", x @ weights)
    with pyro.plate("rows", len(x)):
        pyro.sample("y", dist.Normal(f, noise), obs=y)


SAMPLES = {"weights": rng.normal(size=(20, 2)).astype("f4"), "noise": rng.uniform(1, 2, 20).astype("f4")}


def fitted_guide(model=linear):
    guide = AutoNormal(model)
    svi = SVI(model, guide, pyro.optim.Adam({"lr": 0.1}), Trace_ELBO())
    for _ in range(5):
        svi.step(INPUTS, RESPONSE)
    return guide


def test_samples_against_pyro_and_the_closed_form():
    p = from_pyro(linear, X, samples=SAMPLES)
    tensors = {name: torch.tensor(values) for name, values in SAMPLES.items()}
    theirs = pyro.infer.Predictive(linear, tensors)(INPUTS)["f"].reshape(20, 9)
    assert_allclose(p.cov(), np.cov(theirs.T), atol=1e-6)
    assert_allclose(p.cov(), X @ np.cov(SAMPLES["weights"].T) @ X.T, atol=1e-5)
    assert_allclose(p.noise_var, np.mean(SAMPLES["noise"] ** 2), rtol=1e-6)


@pytest.mark.parametrize("site", ["y", "f"])
def test_values_recorded_at_other_points_are_ignored(site):
    stale = {**SAMPLES, "f": np.zeros((20, 9)), "y": np.zeros((20, 9))}
    p = from_pyro(linear, X, samples=stale, site=site, noise_var=1)
    assert_array_equal(p.cov(), from_pyro(linear, X, samples=SAMPLES).cov())


def test_guide_against_its_own_parameters_and_leaves_no_trace():
    guide = fitted_guide()
    before = global_state()
    p = from_pyro(linear, X, guide=guide, n_draws=400)
    assert global_state() == before and guide.training
    exact = X * guide.scales.weights.detach().numpy() ** 2 @ X.T
    assert_allclose(p.cov(), exact, atol=0.25 * exact.max())
    assert_allclose(p.mean, X @ guide.locs.weights.detach().numpy(), atol=0.2 * np.sqrt(exact.max()))
    whole, part = (from_pyro(linear, at, guide=guide, n_draws=12) for at in (X, X[:3]))
    assert_allclose(whole[:3].cov(), part.cov(), atol=1e-6)


def test_a_guide_keeps_its_parameters_when_the_store_holds_anothers():
    first = fitted_guide()
    own = [id(parameter) for parameter in first.parameters()]
    expected = from_pyro(linear, X, guide=first, n_draws=12).mean
    pyro.clear_param_store()
    assert_array_equal(from_pyro(linear, X, guide=first, n_draws=12).mean, expected)
    assert not pyro.get_param_store().keys()
    fitted_guide()
    with pytest.raises(ValueError, match="For a later fit's"):
        from_pyro(linear, X, guide=first, n_draws=12)
    assert [id(parameter) for parameter in first.parameters()] == own
    with pyro.get_param_store().scope():
        assert_array_equal(from_pyro(linear, X, guide=first, n_draws=12).mean, expected)


def test_a_guide_takes_loaded_parameters_once_it_has_been_called():
    trained = fitted_guide()
    expected, saved = from_pyro(linear, X, guide=trained, n_draws=12), pyro.get_param_store().get_state()
    pyro.clear_param_store()
    guide = AutoNormal(linear)
    guide(INPUTS, RESPONSE)
    pyro.get_param_store().set_state(saved)
    with pytest.raises(ValueError, match="call the guide once"):
        from_pyro(linear, X, guide=guide, n_draws=12)
    guide(INPUTS, RESPONSE)
    assert_array_equal(from_pyro(linear, X, guide=guide, n_draws=12).mean, expected.mean)


def test_pyro_module_with_batch_norm_and_a_required_response():
    class Network(PyroModule):
        def __init__(self):
            super().__init__()
            self.norm, self.last = nn.BatchNorm1d(2), PyroModule[nn.Linear](2, 1)
            self.last.weight = PyroSample(dist.Normal(0.0, 1.0).expand([1, 2]).to_event(2))

        def forward(self, x, y):
            pyro.sample("y", dist.Normal(self.last(self.norm(x))[:, 0], 0.5).to_event(1), obs=y)

    model = Network()
    guide = fitted_guide(model)
    running = model.norm.running_mean.clone()
    p = from_pyro(model, X + 3, guide=guide, args=(None,), n_draws=12)
    assert torch.equal(model.norm.running_mean, running) and model.norm.training
    assert_allclose(p.noise_var, 0.25)


def test_a_poor_mcmc_run_is_reported():
    mcmc = MCMC(NUTS(linear, step_size=30.0, adapt_step_size=False), 8, warmup_steps=0, disable_progbar=True)
    with pytest.raises(ValueError, match="not been run"):
        from_pyro(linear, X, samples=mcmc)
    with pyro.validation_enabled(False):
        mcmc.run(INPUTS, RESPONSE)
    with pytest.warns(PPCWarning, match="[1-8] divergences"):
        p = from_pyro(linear, X, samples=mcmc)
    assert_allclose(p.mean, (mcmc.get_samples()["weights"] @ INPUTS.T).mean(0), atol=1e-5)


def test_pyro_refusals():
    def untrained(x):
        pyro.sample("weights", dist.Delta(pyro.param("centre", torch.zeros(2))).to_event(1))

    def heavy(x):
        pyro.sample("y", dist.StudentT(3, x[:, 0], 1))

    def subsampled(x):
        with pyro.plate("rows", len(x), subsample_size=3) as rows:
            pyro.sample("y", dist.Normal(x[rows, 0], 1))

    before, partial = global_state(), {"noise": SAMPLES["noise"]}
    for model, settings, message in [
        (linear, {}, "either guide= or samples="),
        (linear, {"samples": partial}, r"\['weights', 'y'\]"),
        (linear, {"samples": partial, "site": "y"}, "from the prior"),
        (linear, {"samples": SAMPLES, "site": "f"}, "noise_var is needed"),
        (linear, {"samples": SAMPLES, "site": "g"}, "sites are"),
        (linear, {"samples": {**SAMPLES, "noise": [1.0, 2.0]}}, "same number"),
        (linear, {"guide": AutoNormal(linear)}, "never been run"),
        (linear, {"guide": AutoLaplaceApproximation(linear)}, r"laplace_approximation\("),
        (linear, {"guide": untrained, "n_draws": 2}, "centre"),
        (heavy, {"samples": SAMPLES}, "StudentT"),
        (subsampled, {"samples": SAMPLES}, "subsamples"),
        (lambda x: pyro.sample("y", dist.Normal(x, 1)), {"samples": SAMPLES}, r"shape \(9, 2\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            from_pyro(model, X, **settings)
    assert global_state() == before
