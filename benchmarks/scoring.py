"""What `compare` costs on three models of 100 draws, beside the three products F Fᵀ that it needs.

python benchmarks/scoring.py [--small] [--save]
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from measuring import best_time, peak_memory, record
from scipy.stats import multivariate_normal

import ppcnb


def problem(n_points):
    """Three beliefs made of random Fourier features, and responses drawn from the second."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_points, 4))
    models = {}
    for lengthscale in (0.5, 1, 2):
        features = np.cos(X @ rng.normal(size=(4, 100)) / lengthscale + rng.uniform(0, 2 * np.pi, 100))
        draws = rng.normal(size=(100, 100)) @ features.T / np.sqrt(50)
        models[f"lengthscale {lengthscale}"] = ppcnb.Predictive.from_samples(draws, noise_var=0.1)
    return models, models["lengthscale 1"].sample(1, noisy=True)[0]


def looped_xll(candidate, reference, y):
    """The definition: whole matrices, a full sort, and one density at a time."""
    scale = np.sqrt(reference.var + reference.noise_var)
    cov = candidate.corr(noisy=True) * np.outer(scale, scale)
    batches = np.argsort(-np.abs(reference.corr(noisy=True)), axis=1)[:, :5]
    return (
        np.mean([multivariate_normal(reference.mean[B], cov[np.ix_(B, B)]).logpdf(y[B]) for B in batches]) / 5
    )


def against_the_loop(n_points):
    models, y = problem(n_points)
    arguments = (*list(models.values())[:2], y)
    np.testing.assert_allclose(ppcnb.xll(*arguments), looped_xll(*arguments))
    loop, batched = (best_time(partial(score, *arguments)) for score in (looped_xll, ppcnb.xll))
    return [{"points": n_points, "loop_s": loop, "xll_s": batched, "ratio": loop / batched}]


def three_products(n_points):
    """F Fᵀ for each model, in float64, in tiles of the fastest of three sizes."""
    F = np.random.default_rng(0).normal(size=(n_points, 100))

    def product(side):
        tile = np.empty((side, side))
        for i, j in np.ndindex(n_points // side, n_points // side):
            np.matmul(F[i * side : (i + 1) * side], F[j * side : (j + 1) * side].T.copy(), out=tile)

    return 3 * min(best_time(partial(product, n_points // count), 1) for count in (10, 20, 40))


def against_products(n_points, scale, repeats):
    code = f"""
import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})
import ppcnb, scoring; ppcnb.compare(*scoring.problem({n_points}), scale={scale!r})"""
    seconds = best_time(partial(ppcnb.compare, *problem(n_points), scale=scale), repeats)
    products = three_products(min(n_points, 20_000)) * max(1, n_points / 20_000) ** 2
    row = {
        "points": n_points,
        "scale": scale,
        "compare (s)": seconds,
        "compare / products": seconds / products,
    }
    return row | {"peak memory (MB)": peak_memory(code)}


if __name__ == "__main__":
    usual = 2000 if "--small" in sys.argv else 20_000
    record("scoring_xll", against_the_loop(usual // 20))
    cases = [(usual, "reference", 2), (usual, "free", 2), (5 * usual, "reference", 1)]
    record("scoring", [against_products(*case) for case in cases])
