"""Checks a linearised network's error bars, and scores its correlations beside the paper's seven models.

It reads the sets from $PPCNB_REGRESSION. Our defaults were chosen on seeds from 100.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.stats import norm
from torch import Tensor

import ppcnb
from ppcnb.experiments import findings
from ppcnb.models.registry import PAPER_MODELS, make_model
from ppcnb.runner.tasks import Result, Task
from studies.common.development_sets import DEVELOPMENT_SETS, development_set
from studies.common.plain_network import Labelled, squared_error, standardised, trained
from studies.common.study import Study

MOST_ROWS, VALIDATION_ROWS, MOST_TEST_ROWS, SCORED_SIZE = 5000, 100, 1000, 160
STEPS, OVERTRAINED_STEPS = 400, 1500


def split(X: Tensor, y: Tensor, size: int, seed: int) -> list[Labelled]:
    """The training, validation and test rows."""
    cuts = np.cumsum([size, VALIDATION_ROWS, MOST_TEST_ROWS])
    return [
        (X[rows], y[rows]) for rows in np.split(np.random.default_rng(seed).permutation(len(y)), cuts)[:3]
    ]


def intervals(seed: int, dataset: str, size: int, X: Tensor, y: Tensor) -> Result:
    """The column `variant` says which rows set the error bars."""
    train, validation, (X_test, y_test) = split(X, y, size, seed)
    networks = {
        "stopped early": trained(*train, validation, seed, STEPS),
        "overtrained": trained(*train, None, seed, OVERTRAINED_STEPS),
    }
    rows = []
    for model, (variant, held_out) in product(networks, {"training": None, "validation": validation}.items()):
        p = ppcnb.adapt(networks[model], X_test, train=train, validation=held_out)
        errors, sd = y_test.numpy() - p.mean, np.sqrt(p.var + p.noise_var)
        scores = {
            "coverage": np.mean(np.abs(errors) < norm.ppf(0.975) * sd),
            "log_likelihood": norm.logpdf(errors, scale=sd).mean(),
            "sd": np.mean(sd**2) ** 0.5,
            "rmse": np.mean(errors**2) ** 0.5,
            "train_rmse": squared_error(networks[model], *train) ** 0.5,
        }
        rows.append(
            {"dataset": dataset, "seed": seed, "size": size, "model": model, "variant": variant} | scores
        )
    return Result({"linearised_intervals": rows})


def correlations(seed: int, dataset: str, X: Tensor, y: Tensor) -> Result:
    """The seven are the references. The network and the control `blind` are only scored."""
    train, validation, (X_test, y_test) = split(X, y, SCORED_SIZE, seed)
    field = {
        name: make_model(name, "quick", seed).fit(*train, validation=validation).predict(X_test)
        for name in [*PAPER_MODELS, "blind"]
    }
    network = trained(*train, validation, seed, STEPS)
    field["linearised"] = ppcnb.adapt(network, X_test, train=train, validation=validation)
    scores = ppcnb.compare(field, y_test, references=list(PAPER_MODELS)).table[["free_gain"]]
    rows = scores.rename_axis("model").reset_index().assign(dataset=dataset, seed=seed)
    return Result({"linearised_scores": rows.to_dict("records")})


def tasks(
    parts: Sequence[str] = ("intervals", "scores"),
    seeds: Sequence[int] = (1, 2, 3),
    datasets: Sequence[str] = DEVELOPMENT_SETS,
    sizes: Sequence[int] = (40, 160, 1000),
) -> list[Task]:
    """`sizes` are the numbers of training rows for the intervals. A small set skips the larger ones."""
    data = {name: dict(zip("Xy", standardised(*development_set(name, MOST_ROWS)))) for name in datasets}
    found = []
    for seed, name in product(seeds, datasets):
        for size in sizes if "intervals" in parts else []:
            if size + 2 * VALIDATION_ROWS <= len(data[name]["y"]):
                settings = {"dataset": name, "size": size}
                found.append(Task(f"intervals-{name}-{size}", seed, intervals, settings, data[name]))
        if "scores" in parts:
            found.append(Task(f"scores-{name}", seed, correlations, {"dataset": name}, data[name]))
    return found


STUDY = Study(
    tasks, ("linearised_intervals", "linearised_scores"), findings.linearised, method="model", digits=5
)
