"""ppcnb's jobs. Each function takes a size n and a number of inputs d, and returns what is to be timed."""

from collections.abc import Callable
from functools import partial
from itertools import count

import numpy as np
import torch
from torch import nn

import ppcnb
from ppcnb import adapters, experiments, tal
from ppcnb.models import make_model

from . import peers, problems
from .measuring import Job, Steps, python
from .peers import PICKS, PREDICTED, TARGETS

Maker = Callable[[int, int], Job]


def fit(name: str, budget: str = "quick", **settings: object) -> Maker:
    """A fit to n rows, and the covariance of some new ones."""

    def make(n: int, d: int) -> Job:
        X, y = problems.data(n + PREDICTED, d)
        return lambda: make_model(name, budget, **settings).fit(X[:n], y[:n]).predict(X[n:]).cov()

    return make


def hmc_gradient(n: int, d: int) -> Job:
    X, y = problems.concrete()
    return lambda: Steps(make_model("hmc", width=50).fit(X, y).diagnostics["gradient_evaluations"])


def ensemble_step(n: int, d: int) -> Job:
    X, y = problems.concrete()
    model = make_model("ensemble", members=100, width=50, steps=1000)
    # Validating on the training rows keeps the fit from stopping early or rehearsing.
    return lambda: Steps(model.fit(X, y, validation=(X, y)).diagnostics["steps"])


def scoring(call: Callable[..., object], problem: Callable = problems.gps) -> Maker:
    """`call` of three predictions by name, the first two of them, and the responses."""

    def make(n: int, d: int) -> Job:
        predictions, y = problem(n, d)
        return partial(call, predictions, *list(predictions.values())[:2], y)

    return make


def from_samples(n: int, d: int) -> Job:
    return partial(ppcnb.Predictive.from_samples, problems.data(100, n)[0], noise_var=0.1)


def from_moments(n: int, d: int) -> Job:
    p = problems.one_gp(n, d)
    return partial(ppcnb.Predictive.from_moments, p.mean, p.cov(), noise_var=0.1)


def picks(method: str, n_targets: int = 500, q: int = 10) -> Maker:
    def make(n: int, d: int) -> Job:
        return partial(ppcnb.select, problems.one_gp(n + n_targets, d), slice(n), slice(n, None), q, method)

    return make


def picks_from(name: str) -> Maker:
    """From the fitted model to 100 picks, for half as many targets as candidates."""

    def make(n: int, d: int) -> Job:
        X, y = problems.data(200 + n + n // 2, d)
        model = make_model(name).fit(X[:200], y[:200])
        return lambda: ppcnb.select(model.predict(X[200:]), slice(n), slice(n, None), 100)

    return make


def picks_from_botorch(n: int, d: int) -> Job:
    model, pool, targets = peers.botorch_problem(n, d)
    return lambda: ppcnb.select(ppcnb.adapt(model, torch.cat([pool, targets])), slice(n), slice(n, None), 10)


def picks_from_network(n: int, d: int, width: int) -> Job:
    model, X, train = problems.network(n + TARGETS, d, width)
    return lambda: ppcnb.select(
        ppcnb.adapt(model, X, train=train), slice(n), slice(n, None), PICKS, "variance"
    )


def on_split(call: Callable[..., object]) -> Maker:
    return lambda n, d: partial(call, ppcnb.paper_split(*problems.data(n, d), seed=1))


def replay(split: object) -> object:
    return tal.replay(split, np.arange(30).reshape(3, 10), "blind")


def on_network(call: Callable[..., object]) -> Maker:
    return lambda n, d: partial(call, *problems.network(n, d))


def from_networks(model: nn.Module, X: torch.Tensor, train: tuple) -> object:
    return adapters.from_networks([model] * 3, X, train=train)


def from_dropout(model: nn.Sequential, X: torch.Tensor, train: tuple) -> object:
    dropping = nn.Sequential(*model[:-1], nn.Dropout(0.1), model[-1])
    return adapters.from_dropout(dropping, X, noise_var=0.1, n_draws=100)


def from_features(n: int, d: int) -> Job:
    X, y = problems.data(n + 1000, d)
    return partial(adapters.from_features, X[:n], train=(X[n:], y[n:]))


def from_pyro(n: int, d: int) -> Job:
    import pyro
    from pyro.distributions import Normal

    def plane(X: torch.Tensor) -> None:
        weights = pyro.sample("weights", Normal(X.new_zeros(d), 1).to_event(1))
        with pyro.plate("rows", len(X)):
            pyro.sample("y", Normal(X @ weights, 0.3))

    X, weights = (torch.tensor(problems.data(rows, d)[0]) for rows in (n, 200))
    return partial(adapters.from_pyro, plane, X, samples={"weights": weights})


def adapt_fitted(fitted: Callable[[np.ndarray, np.ndarray], object]) -> Maker:
    def make(n: int, d: int) -> Job:
        X, y = problems.data(200 + n, d)
        return partial(ppcnb.adapt, fitted(X[:200], y[:200]), X[200:], noise_var=0.1)

    return make


def scikit_learn_gp(X: np.ndarray, y: np.ndarray) -> object:
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    return GaussianProcessRegressor(kernels.RBF(X.shape[1] ** 0.5), alpha=0.1, optimizer=None).fit(X, y)


def forest(X: np.ndarray, y: np.ndarray) -> object:
    from sklearn.ensemble import RandomForestRegressor

    return RandomForestRegressor(50, max_features="sqrt", random_state=0).fit(X, y)


def gpytorch_gp(X: np.ndarray, y: np.ndarray) -> object:
    return peers.gpytorch_model(torch.tensor(X), torch.tensor(y)).eval()


def read_table(n: int, d: int) -> Job:
    problems.table(n, d).to_csv("table.csv", index=False)
    return partial(ppcnb.read_table, "table.csv")


def plan(n_pool: int = 1000, **options: object) -> Maker:
    """A plan after n runs. With `n_pool=0` the candidates come from a space."""

    def make(n: int, d: int) -> Job:
        problems.write_campaign(n, n_pool, d)
        candidates = {"pool": "pool.csv"} if n_pool else {"space": "space.csv"}
        return partial(ppcnb.plan, "runs.csv", "y", q=5, **candidates, **options)

    return make


def benchmark(n: int, d: int) -> Job:
    return partial(experiments.benchmark, "blind", {"made up": problems.data(n, d)}, [1], budget="quick")


def run_study(n: int, d: int) -> Job:
    folders, datasets = (f"run {k}" for k in count()), {"made up": problems.data(n, d)}
    options = {"datasets": datasets, "seeds": [1, 2], "models": ["bgp", "blind"], "budget": "quick"}

    def job() -> str:
        run = experiments.run_study("xll", next(folders), **options)
        assert not run.failures, run.failures
        return experiments.report(run.folder)

    return job


def command(line: str, n_pool: int = 200, one_core: bool = False) -> Maker:
    """A whole command, with n rows in runs.csv."""

    def make(n: int, d: int) -> Job:
        problems.write_campaign(n, n_pool, d)
        return python(f"-m ppcnb {line}", one_core)

    return make


def select_from_file(n: int, d: int) -> Job:
    return command("select runs.csv --y y --pool pool.csv -q 10", n_pool=n)(200, d)


def score_files(n: int, d: int) -> Job:
    predictions, y = problems.draws(n, d)
    for name, p in zip("abc", predictions.values()):
        p.save(f"{name}.npz")
    np.save("y.npy", y)
    return python("-m ppcnb score a.npz b.npz c.npz --observed y.npy")


def imports_alone(n: int, d: int) -> Job:
    return python("-c 'import pandas, scipy.linalg'")
