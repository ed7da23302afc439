"""BatchMIG beside BoTorch's qNegIntegratedPosteriorVariance: the time to pick, and the test error after.

Both pick greedily from one discrete pool with the same fitted GP, and that GP is then conditioned on the
picks. They aim at different things: BoTorch lowers the targets' mean variance, which is the expected squared
error, and BatchMIG the mean of its logarithm. `--small` runs a smaller size; `--save` stores the results.
"""

import sys
import time

import numpy as np
import pandas as pd
import torch
from botorch.acquisition.active_learning import qNegIntegratedPosteriorVariance
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.models.transforms import Normalize
from botorch.optim import optimize_acqf_discrete
from gpytorch.mlls import ExactMarginalLogLikelihood
from measuring import record

import ppcnb
from ppcnb.metrics.oracle import synthetic_task


def by_botorch(model, pool, targets, q):
    acquisition = qNegIntegratedPosteriorVariance(model, mc_points=targets)
    chosen, _ = optimize_acqf_discrete(acquisition, q=q, choices=pool, max_batch_size=128)
    return torch.cdist(chosen, pool).argmin(dim=1).numpy()


def by_batchmig(model, pool, targets, q):
    p = ppcnb.adapt(model, torch.cat([pool, targets]))
    return ppcnb.select(p, slice(len(pool)), slice(len(pool), None), q, progress=False).indices


def at_random(model, pool, targets, q):
    return torch.randperm(len(pool))[:q].numpy()


PICKERS = {"batchmig": by_batchmig, "botorch qNIPV": by_botorch, "random": at_random}


def one_task(seed: int, n_pool: int, n_test: int, q: int) -> list[dict[str, object]]:
    torch.manual_seed(seed)
    split = synthetic_task(dim=5, seed=seed, n_train=50, n_pool=n_pool, n_test=n_test)
    (X, y), (pool, pool_y), (test, test_y) = (
        (torch.tensor(part.X), torch.tensor(part.y)[:, None])
        for part in (split.train, split.pool, split.test)
    )
    model = SingleTaskGP(X, y, input_transform=Normalize(5))
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    model.posterior(test)  # conditioning needs the caches that a prediction leaves
    rows = []
    for name, picker in PICKERS.items():
        start = time.perf_counter()
        picks = picker(model, pool, test, q)
        seconds = time.perf_counter() - start
        with torch.no_grad():
            mean = model.condition_on_observations(pool[picks], pool_y[picks]).posterior(test).mean
        rmse = float((mean - test_y).square().mean().sqrt())
        rows.append({"seed": seed, "method": name, "seconds": seconds, "rmse": rmse})
    return rows


if __name__ == "__main__":
    n_seeds, n_pool, n_test, q = (3, 100, 50, 3) if "--small" in sys.argv else (20, 500, 200, 10)
    one_task(0, 20, 10, 2)  # imports and compilation are not timed
    runs = pd.DataFrame([row for seed in range(n_seeds) for row in one_task(seed, n_pool, n_test, q)])
    seconds, rmse = (runs.pivot(index="seed", columns="method", values=c) for c in ("seconds", "rmse"))
    rows = [
        {
            "method": name,
            "pool x targets x picks": f"{n_pool} x {n_test} x {q}",
            "tasks": n_seeds,
            "median time (s)": np.median(seconds[name]),
            "time / batchmig": np.median(seconds[name] / seconds.batchmig),
            "test RMSE": rmse[name].mean(),
            "gap to batchmig": (rmse[name] - rmse.batchmig).mean(),
            "paired error": (rmse[name] - rmse.batchmig).sem(),
        }
        for name in PICKERS
    ]
    record("selection_botorch", rows)
