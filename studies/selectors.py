"""Sets our selectors beside those of bmdal_reg on the development sets. Its network predicts for all.

It reads the sets from $PPCNB_REGRESSION, and needs `pip install --no-deps bmdal_reg==3.0.2 dill`.
"""

import contextlib
import io
import time
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import torch

from ppcnb import select
from ppcnb.experiments import findings
from ppcnb.models import make_model
from ppcnb.runner.tasks import Result, Task
from studies.common.development_sets import DEVELOPMENT_SETS, development_set
from studies.common.study import Study

FIRST, BATCH, ROUNDS, VALIDATION, TARGETS, MOST_ROWS = 128, 64, 4, 256, 1000, 5000
NETWORK = {"lr": 0.375, "weight_gain": 0.2, "bias_gain": 0.2, "act": "relu"}  # as in its paper
THEIRS: dict[str, dict[str, Any]] = {
    "lcmd": {"kernel_transforms": [("rp", [512])]},
    "bait": {
        "kernel_transforms": [("rp", [512]), ("train", [1e-3, None])],
        "bait_sigma": 1e-3,
        "overselection_factor": 1,
    },
}
SELECTORS = ("random", "bmdal-lcmd", "gp-batchmig", "gp-variance", "bgp-batchmig", "committee-batchmig")
OTHER_SELECTORS = ("bmdal-bait", "gp-lcmd", "committee-variance")


def trained(X: torch.Tensor, y: torch.Tensor, train: np.ndarray, validation: np.ndarray, seed: int) -> Any:
    from bmdal_reg.data import DictDataset
    from bmdal_reg.models import create_tabular_model
    from bmdal_reg.train import fit_model

    vars(np).setdefault("Inf", np.inf)  # it predates NumPy 2
    torch.manual_seed(seed)
    network = create_tabular_model(1, X.shape[1], **NETWORK)
    rows = torch.tensor(train), torch.tensor(validation)
    fit_model(network, DictDataset({"X": X, "y": y}), 1, *rows, **NETWORK)
    return network.get_single_model(0)


def their_picks(
    method: str, network: Any, X: torch.Tensor, y: torch.Tensor, pool: torch.Tensor
) -> np.ndarray:
    from bmdal_reg.bmdal.algorithms import select_batch
    from bmdal_reg.bmdal.feature_data import TensorFeatureData

    data = {"train": TensorFeatureData(X), "pool": TensorFeatureData(pool)}
    settings = {"base_kernel": "grad", "selection_method": method, "allow_float64": True, **THEIRS[method]}
    return select_batch(BATCH, [network], data, y, **settings)[0].numpy()


def replay(seed: int, dataset: str, selector: str, X: np.ndarray, y: np.ndarray) -> Result:
    """Nobody sees the test inputs: our targets are a sample of the pool."""
    rng, (source, _, method) = np.random.default_rng(seed), selector.partition("-")
    cuts = np.cumsum([FIRST, VALIDATION, len(y) // 5])
    train, validation, test, pool = np.split(rng.permutation(len(y)), cuts)
    X = 5 * np.tanh((X - X.mean(axis=0)) / (X.std(axis=0) + 1e-12) / 5)  # its own preprocessing
    y = (y - y.mean()) / y.std()
    inputs, outputs, rows = torch.tensor(X).float(), torch.tensor(y[:, None]).float(), []
    with contextlib.redirect_stdout(io.StringIO()):
        network = trained(inputs, outputs, train, validation, seed) if source == "bmdal" else None
        for done in range(1, ROUNDS + 1):
            started, picks = time.process_time(), np.arange(BATCH)  # the pool is in a random order
            if source == "bmdal":
                picks = their_picks(method, network, inputs[train], outputs[train], inputs[pool])
            elif method:
                p = make_model(source, "quick", seed).fit(X[train], y[train]).predict(X[pool])
                picks = select(p, None, slice(-TARGETS, None), BATCH, method, progress=False).indices
            seconds, train, pool = (
                time.process_time() - started,
                np.append(train, pool[picks]),
                np.delete(pool, picks),
            )
            network = trained(inputs, outputs, train, validation, seed)
            error = (network(inputs[test]) - outputs[test]).square().mean().sqrt().item()
            labels = {"dataset": dataset, "seed": seed, "selector": selector, "round": done}
            rows.append(labels | {"log_rmse": np.log(error), "seconds": seconds})
    return Result({"selectors": rows})


def tasks(
    seeds: Sequence[int] = (1, 2),
    datasets: Sequence[str] = DEVELOPMENT_SETS[1:],
    methods: Sequence[str] = SELECTORS,
) -> list[Task]:
    data = {name: dict(zip("Xy", development_set(name, MOST_ROWS))) for name in datasets}
    return [
        Task(f"{name}-{method}", seed, replay, {"dataset": name, "selector": method}, data[name])
        for seed, name, method in product(seeds, datasets, methods)
    ]


STUDY = Study(tasks, ("selectors",), findings.selectors, {"methods": SELECTORS + OTHER_SELECTORS})
