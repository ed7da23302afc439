"""HMC against Pyro's jitted HMC, and an ensemble step against a loop over modules. Needs the UCI files."""

import time
import warnings

import pyro
import torch
from measuring import best_time, record
from pyro.infer import mcmc
from torch import nn

import ppcnb
from ppcnb.models import HMC, Ensemble
from ppcnb.models.network import Architecture, TorchStack, losses, make_stack


def standardised(name: str) -> tuple[torch.Tensor, torch.Tensor]:
    train = ppcnb.load_dataset(name).split(seed=1).train
    X, y = ((part - part.mean(0)) / part.std(0) for part in (train.X, train.y))
    return torch.tensor(X).float(), torch.tensor(y).float()


def pyro_seconds_per_gradient(X: torch.Tensor, y: torch.Tensor) -> float:
    """A whole run of Pyro's HMC on the same network. Both variances are fixed, which spares it some work."""
    from ppcnb.models.nuts import bayesian_network

    def run(iterations: int) -> None:
        kernel = mcmc.HMC(
            bayesian_network,
            step_size=1e-3,
            num_steps=100,
            adapt_step_size=False,
            adapt_mass_matrix=False,
            jit_compile=True,
            ignore_jit_warnings=True,
        )
        sampler = mcmc.MCMC(kernel, iterations, warmup_steps=0, disable_progbar=True)
        with pyro.validation_enabled(False):
            sampler.run(Architecture(X.shape[1], 50), X, y, 1.0, 0.1)

    run(2)
    return best_time(lambda: run(50), repeats=2) / (50 * 100)


def hmc_row(name: str) -> dict[str, object]:
    X, y = standardised(name)
    HMC(steps=10).fit(X, y)  # compiles the kernel
    start = time.perf_counter()
    model = HMC(width=50).fit(X, y)
    ours = (time.perf_counter() - start) / model.diagnostics["gradient_evaluations"]
    theirs = pyro_seconds_per_gradient(X, y)
    return {
        "data": name,
        "ppcnb, µs a gradient": ours * 1e6,
        "Pyro, µs a gradient": theirs * 1e6,
        "ratio": theirs / ours,
    }


def kernel_row(name: str, copies: int = 1) -> dict[str, object]:
    X, y = (torch.cat([part] * copies) for part in standardised(name))
    architecture = Architecture(X.shape[1], 50)
    weights = architecture.random_weights(10, torch.Generator().manual_seed(0))
    fused, plain = (
        best_time(lambda stack=stack: [stack.gradients(weights) for _ in range(50)]) / 500
        for stack in (make_stack(architecture, X, y), TorchStack(architecture, X, y))
    )
    return {
        "data": name,
        "rows": len(y),
        "fused, µs a gradient": fused * 1e6,
        "batched autograd, µs a gradient": plain * 1e6,
        "ratio": plain / fused,
    }


def module_loop(X: torch.Tensor, y: torch.Tensor, steps: int) -> float:
    """Seconds a step for 100 separate modules, each with its own optimiser and batches."""
    modules = [nn.Sequential(nn.Linear(X.shape[1], 50), nn.ReLU(), nn.Linear(50, 2)) for _ in range(100)]
    optimisers = [torch.optim.Adam(module.parameters(), 0.01) for module in modules]

    def step() -> None:
        for module, optimiser in zip(modules, optimisers):
            rows = torch.randperm(len(y))[:100]
            optimiser.zero_grad()
            losses(module(X[rows]), y[rows]).backward()
            optimiser.step()

    return best_time(lambda: [step() for _ in range(steps)]) / steps


def ensemble_row(name: str, steps: int = 2000) -> dict[str, object]:
    X, y = standardised(name)
    model = Ensemble(members=100, width=50, steps=steps)
    # Validating on the training rows keeps the fit from stopping early or rehearsing.
    ours = best_time(lambda: model.fit(X, y, validation=(X, y)), repeats=2) / model.diagnostics["steps"]
    theirs = module_loop(X, y, steps=10)
    return {
        "data": name,
        "ppcnb, ms a step": ours * 1e3,
        "modules, ms a step": theirs * 1e3,
        "ratio": theirs / ours,
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    record("hmc", [hmc_row("concrete"), hmc_row("kin8nm")])
    record("kernel", [kernel_row("concrete"), kernel_row("kin8nm"), kernel_row("kin8nm", copies=10)])
    record("ensemble", [ensemble_row("concrete")])
