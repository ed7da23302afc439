"""Fits the models that `ranking.py` scores, and keeps their predictions. It resumes where it stopped.

python benchmarks/ranking_fits.py FOLDER OUT [--seeds 3] [--tasks synthetic,development]
"""

from pathlib import Path

import numpy as np
from studying import DEVELOPMENT_SETS, development_set, options

from ppcnb.data.datasets import Split, paper_split
from ppcnb.experiments.toy_study import EFFORTS, fit_family, toy_keywords
from ppcnb.models.registry import PAPER_MODELS, budget_settings, make_model

DIMS, DRAWS = (3, 5, 7, 9), range(1, 31)
MOST_ROWS, VALIDATION_ROWS = 2500, 500
DESIGN_SEED, TRIAL_SEED = 1, 11  # choices were made on the splits from the first, and tried from the second
# The committee's HMC takes two thirds of the usual steps.
FITS = {name: (name, {}) for name in (*PAPER_MODELS, "bgp", "blind")}
FITS["short_hmc"] = ("hmc", {"steps": 2 * budget_settings("hmc", "quick")["steps"] // 3})


def development_split(folder: Path, name: str, seed: int) -> Split:
    return paper_split(*development_set(folder, name, MOST_ROWS), seed)


def fit_synthetic(out: Path, dim: int, seed: int) -> None:
    """The variants of the validation study, as draws at the test points."""
    path, draws = out / f"synthetic-{dim}-{seed}.npz", {}
    if path.exists():
        return
    for model in PAPER_MODELS:
        fits = {name: toy_keywords(model, effort, "standard") for name, effort in EFFORTS.items()}
        for effort, found in fit_family(seed, dim, model, fits).arrays["draws"].items():
            draws[f"{model} {effort}"] = found
    np.savez(path, **draws)


def fit_development(out: Path, split: Split, name: str, seed: int) -> None:
    """Each model's predictions of the validation rows and of the test rows."""
    validation = split.pool.X[:VALIDATION_ROWS], split.pool.y[:VALIDATION_ROWS]
    for label, (model, settings) in FITS.items():
        path = out / f"{name}-{seed}-{label}-test.npz"
        if not path.exists():
            fitted = make_model(model, "quick", seed, **settings)
            fitted.fit(split.train.X, split.train.y, validation=validation)
            fitted.predict(validation[0]).save(out / f"{name}-{seed}-{label}-validation.npz")
            fitted.predict(split.test.X).save(path)


if __name__ == "__main__":
    given = options(__doc__, 3, tasks=("synthetic", "development"))
    given.out.mkdir(parents=True, exist_ok=True)
    if "development" in given.tasks:
        for seed in (first + k for first in (DESIGN_SEED, TRIAL_SEED) for k in range(given.seeds)):
            for name in DEVELOPMENT_SETS:
                fit_development(given.out, development_split(given.folder, name, seed), name, seed)
    if "synthetic" in given.tasks:
        for seed in DRAWS:
            for dim in DIMS:
                fit_synthetic(given.out, dim, seed)
