"""BatchMIG against bare passes over its block, and against NumPy that refactorises at each pick.

The size is that of a round on kin8nm. `--small` runs a smaller one; `--save` stores the results.
"""

import sys
import time

import numba
import numpy as np
from measuring import best_time, record
from scipy.linalg import solve_triangular

from ppcnb import Predictive, select
from ppcnb.models import make_model


def from_draws(n_points: int, n_draws: int = 200) -> Predictive:
    """Draws of a smooth random function of eight inputs."""
    rng = np.random.default_rng(0)
    angles = rng.normal(size=(n_points, 8)) @ rng.normal(scale=0.4, size=(8, 100))
    features = np.cos(angles + rng.uniform(0, 2 * np.pi, 100)) / np.sqrt(50)
    return Predictive.from_samples(rng.normal(size=(n_draws, 100)) @ features.T, noise_var=0.05)


def from_gp(n_points: int, n_train: int) -> Predictive:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_train + n_points, 8))
    y = np.sin(X[:n_train] @ rng.normal(scale=0.5, size=(8, 4))).sum(axis=1) + 0.2 * rng.normal(size=n_train)
    return make_model("gp", budget="quick", steps=10).fit(X[:n_train], y).predict(X[n_train:])


@numba.njit(parallel=True, fastmath=True)
def bare_pass(block, a, b):
    """Reads and writes each entry once, on all threads, and scores nothing."""
    for x in numba.prange(block.shape[0]):
        for u in range(block.shape[1]):
            block[x, u] -= a[x] * b[u]


def bare_seconds(n_pool: int, n_targets: int, q: int) -> float:
    block, a, b = np.ones((n_pool, n_targets)), np.full(n_pool, 1e-3), np.full(n_targets, 1e-3)
    return best_time(lambda: [bare_pass(block, a, b) for _ in range(q)])


def refactorising(p: Predictive, pool: np.ndarray, targets: np.ndarray, q: int) -> list[int]:
    """Greedy BatchMIG in whole-array NumPy, conditioning on the batch afresh at each pick."""
    cross, columns, picks = p.cov(pool, targets), np.empty((q, len(pool))), []
    for k in range(q):
        root = np.linalg.cholesky(columns[:k, picks] + np.diag(p.noise_var[pool[picks]]))
        at_pool, at_targets = (solve_triangular(root, c, lower=True) for c in (columns[:k], cross[picks]))
        noisy_var = (p.var + p.noise_var)[pool] - (at_pool**2).sum(axis=0)
        target_var = p.var[targets] - (at_targets**2).sum(axis=0)
        shares = (cross - at_pool.T @ at_targets) ** 2 / np.outer(noisy_var, target_var)
        gains = -0.5 * np.log1p(-shares).mean(axis=1)
        gains[picks] = -np.inf
        picks.append(int(gains.argmax()))
        columns[k] = p.cov(pool, pool[picks[-1:]])[:, 0]
    return list(pool[picks])


def measure(source: str, p: Predictive, n_pool: int, q: int) -> dict[str, object]:
    pool, targets = np.arange(n_pool), np.arange(n_pool, len(p))
    ours = best_time(lambda: select(p, pool, targets, q, progress=False))
    weights = np.random.default_rng(0).uniform(0.5, 2, len(targets))
    weighted = best_time(lambda: select(p, pool, targets, q, weights=weights, progress=False))
    start = time.perf_counter()
    picks = refactorising(p, pool, targets, q)
    numpy = time.perf_counter() - start
    bare = bare_seconds(n_pool, len(targets), q)
    return {
        "prediction": source,
        "select (s)": ours,
        "select / bare": ours / bare,
        "unequal weights / equal": weighted / ours,
        "NumPy / select": numpy / ours,
        "same picks": picks == list(select(p, pool, targets, q, progress=False).indices),
    }


def joint_draws(n_points: int) -> dict[str, object]:
    p = from_gp(n_points, 200)
    drawing = best_time(lambda: p.sample(10))
    covariance = p.cov(noisy=True)
    building, factorising = best_time(p.cov), best_time(lambda: np.linalg.cholesky(covariance))
    ratios = {
        "/ Cholesky": drawing / factorising,
        "/ covariance and Cholesky": drawing / (building + factorising),
    }
    return {"points": n_points, "ten draws (s)": drawing} | ratios


if __name__ == "__main__":
    n_pool, n_targets, q = (1000, 400, 20) if "--small" in sys.argv else (4916, 1638, 81)
    rows = [
        measure("200 draws", from_draws(n_pool + n_targets), n_pool, q),
        measure(f"GP on {n_targets} rows", from_gp(n_pool + n_targets, n_targets), n_pool, q),
    ]
    record("selection", rows)
    record("draws", [joint_draws(n_points) for n_points in (2000, 4000)])
