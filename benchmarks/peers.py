"""The same jobs, done by other libraries. Each function takes a size and a number of inputs.

CONTRIBUTING.md says how to install the libraries that ppcnb does not need.
"""

import contextlib
import io

import numpy as np
import torch
from torch import nn

from . import problems
from .measuring import Job, Steps

PREDICTED = 200  # rows at which a fitted model gives its means and covariance
TARGETS, PICKS = 1000, 256  # of the picks from a network


def scikit_learn_gp(n: int, d: int) -> Job:
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    X, y = problems.data(n + PREDICTED, d)
    kernel = kernels.ConstantKernel() * kernels.RBF(np.full(d, d**0.5)) + kernels.WhiteKernel(0.1)
    model = GaussianProcessRegressor(kernel, normalize_y=True)
    return lambda: model.fit(X[:n], y[:n]).predict(X[n:], return_cov=True)


def gpytorch_model(X: torch.Tensor, y: torch.Tensor) -> nn.Module:
    import gpytorch

    class Exact(gpytorch.models.ExactGP):
        def __init__(self) -> None:
            super().__init__(X, y, gpytorch.likelihoods.GaussianLikelihood())
            self.kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel(ard_num_dims=X.shape[1]))
            self.kernel.base_kernel.lengthscale = X.shape[1] ** 0.5

        def forward(self, x: torch.Tensor) -> object:
            return gpytorch.distributions.MultivariateNormal(x.new_zeros(len(x)), self.kernel(x))

    return Exact().double()


def gpytorch_gp(n: int, d: int) -> Job:
    """Fifty steps of Adam, as in GPyTorch's tutorial, with exact algebra."""
    import gpytorch

    X, y = map(torch.tensor, problems.data(n + PREDICTED, d))

    def job() -> object:
        model = gpytorch_model(X[:n], y[:n])
        evidence = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
        optimiser = torch.optim.Adam(model.parameters(), lr=0.1)
        with gpytorch.settings.fast_computations(False, False, False):
            for _ in range(50):
                optimiser.zero_grad()
                (-evidence(model(X[:n]), y[:n])).backward()
                optimiser.step()
            with torch.no_grad():
                return model.eval()(X[n:]).covariance_matrix

    return job


def _fitted_by_botorch(X: torch.Tensor, y: torch.Tensor) -> nn.Module:
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.models.transforms import Normalize
    from gpytorch.mlls import ExactMarginalLogLikelihood

    model = SingleTaskGP(X, y[:, None], input_transform=Normalize(X.shape[1]))
    return fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model)).model


def botorch_gp(n: int, d: int) -> Job:
    X, y = map(torch.tensor, problems.data(n + PREDICTED, d))
    _fitted_by_botorch(X[:10], y[:10])  # for its imports
    return lambda: _fitted_by_botorch(X[:n], y[:n]).posterior(X[n:]).distribution.covariance_matrix


def botorch_problem(n: int, d: int) -> tuple[nn.Module, torch.Tensor, torch.Tensor]:
    """A GP fitted to 50 rows, a pool of n, and 200 targets."""
    X, y = map(torch.tensor, problems.data(250 + n, d))
    return _fitted_by_botorch(X[:50], y[:50]), X[250:], X[50:250]


def botorch_picks(n: int, d: int) -> Job:
    from botorch.acquisition.active_learning import qNegIntegratedPosteriorVariance
    from botorch.optim import optimize_acqf_discrete

    model, pool, targets = botorch_problem(n, d)
    acquisition = qNegIntegratedPosteriorVariance(model, mc_points=targets)
    return lambda: optimize_acqf_discrete(acquisition, q=10, choices=pool, max_batch_size=128)


def pyro_gradient(n: int, d: int) -> Job:
    """Pyro's jitted HMC on our network. Both variances are fixed, which spares it some work."""
    import pyro
    from pyro.infer import mcmc

    from ppcnb.models.network import Architecture
    from ppcnb.models.nuts import bayesian_network

    X, y = problems.concrete()
    fixed = {"step_size": 1e-3, "num_steps": 100, "adapt_step_size": False, "adapt_mass_matrix": False}

    def job() -> Steps:
        kernel = mcmc.HMC(bayesian_network, jit_compile=True, ignore_jit_warnings=True, **fixed)
        with pyro.validation_enabled(False):
            sampler = mcmc.MCMC(kernel, 50, warmup_steps=0, disable_progbar=True)
            sampler.run(Architecture(X.shape[1], 50), X, y, 1.0, 0.1)
        return Steps(50 * 100)

    return job


def module_loop(n: int, d: int) -> Job:
    """Steps of 100 separate modules, each with its own optimiser and batches."""
    from ppcnb.models.network import losses

    X, y = problems.concrete()
    modules = [nn.Sequential(nn.Linear(X.shape[1], 50), nn.ReLU(), nn.Linear(50, 2)) for _ in range(100)]
    optimisers = [torch.optim.Adam(module.parameters(), 0.01) for module in modules]

    def job() -> Steps:
        for module, optimiser in 10 * list(zip(modules, optimisers)):
            rows = torch.randperm(len(y))[:100]
            optimiser.zero_grad()
            losses(module(X[rows]), y[rows]).backward()
            optimiser.step()
        return Steps(10)

    return job


def laplace_torch(n: int, d: int) -> Job:
    """Kronecker factors for all layers, a tuned prior, and each new row's variance."""
    from laplace import Laplace
    from torch.utils.data import DataLoader, TensorDataset

    model, X, (seen, y) = problems.network(n, d)

    def job() -> object:
        laplace = Laplace(model, "regression", subset_of_weights="all", hessian_structure="kron")
        laplace.fit(DataLoader(TensorDataset(seen, y[:, None]), batch_size=256))
        laplace.optimize_prior_precision(pred_type="glm")
        return [laplace(part) for part in X.split(250)]

    return job


def lcmd(n: int, d: int, width: int) -> Job:
    """bmdal_reg's LCMD, from the network to the rows."""
    vars(np).setdefault("Inf", np.inf)  # it predates NumPy 2
    from bmdal_reg.bmdal.algorithms import select_batch
    from bmdal_reg.bmdal.feature_data import TensorFeatureData

    model, X, (seen, y) = problems.network(n + TARGETS, d, width)
    settings = {"base_kernel": "grad", "selection_method": "lcmd", "kernel_transforms": [("rp", [512])]}

    def job() -> object:
        data = {"train": TensorFeatureData(seen), "pool": TensorFeatureData(X[:-TARGETS])}
        with contextlib.redirect_stdout(io.StringIO()):
            return select_batch(PICKS, [model], data, y[:, None], **settings)

    return job
