"""Each private name that the adapters rely on still does its job in the installed library."""

import gpytorch
import pyro
import pytest
import torch
from botorch.models.transforms import Log, Standardize
from pyro.infer import MCMC, RandomWalkKernel
from sklearn.gaussian_process import GaussianProcessRegressor

from ppcnb.adapters import dispatch, gpytorch_models, pyro_models
from ppcnb.models.scikit import response_units

X = torch.linspace(0, 1, 6)[:, None]


class Sparse(gpytorch.models.ExactGP):
    def __init__(self):
        super().__init__(X, X[:, 0], likelihood := gpytorch.likelihoods.GaussianLikelihood())
        self.kernel = gpytorch.kernels.InducingPointKernel(gpytorch.kernels.RBFKernel(), X[:3], likelihood)

    def forward(self, x):
        return gpytorch.distributions.MultivariateNormal(torch.zeros(len(x)), self.kernel(x))


class Variational(gpytorch.models.ApproximateGP):
    def __init__(self):
        belief = gpytorch.variational.CholeskyVariationalDistribution(3)
        super().__init__(gpytorch.variational.VariationalStrategy(self, X[:3], belief))

    def forward(self, x):
        return gpytorch.distributions.MultivariateNormal(torch.zeros(len(x)), torch.eye(len(x)))


def test_scikit_learns_units():
    model = GaussianProcessRegressor(normalize_y=True, optimizer=None).fit([[0], [1]], [1, 5])
    assert response_units(model) == (2, 3)


def test_torchs_wrapper_and_parameters():
    layer = torch.nn.Linear(1, 1)
    assert dispatch.uncompiled(torch.compile(layer, backend="eager")) is layer
    assert dispatch.own_parameters(layer)["weight"] is layer.weight


def test_every_cache_is_still_filled_under_its_name():
    models, layer = [Sparse().eval(), Variational().eval()], torch.nn.Linear(1, 1)
    for model in models:
        model(X + 0.05).variance.sum()
    layer.compile(backend="eager")
    filled = {name for model in (*models, layer) for part in model.modules() for name in vars(part)}
    assert filled >= dispatch.MODULE_CACHES


def test_gpytorchs_loss_terms_jitter_and_likelihoods():
    assert list(vars(Sparse().kernel)[dispatch.ADDED_LOSS_TERMS]) == ["inducing_point_loss_term"]
    assert gpytorch_models.has_jitter(Variational().variational_strategy)
    assert gpytorch_models.is_gaussian(gpytorch.likelihoods.FixedNoiseGaussianLikelihood(torch.ones(2)))
    assert not gpytorch_models.is_gaussian(gpytorch.likelihoods.StudentTLikelihood())


@pytest.mark.parametrize("step", gpytorch_models.PREDICTION_STEPS)
def test_gpytorch_still_predicts_by_each_step(step, monkeypatch):
    calls, original = [], getattr(gpytorch.models.ExactGP, step)
    monkeypatch.setattr(Sparse, step, lambda *a, **k: calls.append(step) or original(*a, **k))
    Sparse().eval()(X + 0.05)
    assert calls == [step]


def test_botorchs_linear_transforms():
    assert gpytorch_models.is_linear(Standardize(1)) and not gpytorch_models.is_linear(Log())


def test_pyros_samples_and_deterministic_sites():
    def model():
        pyro.deterministic("f", 2 * pyro.sample("w", pyro.distributions.Normal(0, 1)))

    with torch.random.fork_rng():
        sites = pyro.poutine.trace(model).get_trace().nodes
        mcmc = MCMC(RandomWalkKernel(model), 2, 0, disable_progbar=True)
        assert not pyro_models.has_run(mcmc)
        mcmc.run()
    assert pyro_models.has_run(mcmc)
    assert pyro_models.is_deterministic(sites["f"]) and not pyro_models.is_deterministic(sites["w"])
