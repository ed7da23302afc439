"""Times picks from one network, from the network to the rows, beside bmdal_reg's LCMD.

It needs `pip install --no-deps bmdal_reg==3.0.2 dill`. `--save` stores the table for the speed page.
"""

import contextlib
import io
from pathlib import Path

import numpy as np
import torch
from measuring import best_time, peak_memory, record
from torch import nn

import ppcnb

TRAIN, TARGETS, PICKS = 256, 1000, 256
JOBS = [(50_000, 8, 192), (50_000, 100, 512), (5_000, 8, 192), (1_000_000, 8, 192)]  # pool, inputs, width


def problem(pool: int, inputs: int, width: int) -> tuple[nn.Module, torch.Tensor, tuple]:
    """A trained network, the pool followed by the targets, and the training rows."""
    torch.manual_seed(0)
    X = torch.randn(TRAIN + pool + TARGETS, inputs)
    y = X[:TRAIN, 0].sin() + X[:TRAIN, 1] * X[:TRAIN, 2] + 0.1 * torch.randn(TRAIN)
    hidden = nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
    network = nn.Sequential(*hidden, nn.Linear(width, 1))
    optimiser = torch.optim.Adam(network.parameters(), lr=0.003)
    for _ in range(100):
        optimiser.zero_grad()
        (network(X[:TRAIN])[:, 0] - y).square().mean().backward()
        optimiser.step()
    return network, X[TRAIN:], (X[:TRAIN], y)


def ours(network: nn.Module, X: torch.Tensor, train: tuple) -> np.ndarray:
    p = ppcnb.adapt(network, X, train=train)
    return ppcnb.select(p, slice(-TARGETS), slice(-TARGETS, None), PICKS, "variance", progress=False).indices


def lcmd(network: nn.Module, X: torch.Tensor, train: tuple) -> np.ndarray:
    vars(np).setdefault("Inf", np.inf)  # it predates NumPy 2
    from bmdal_reg.bmdal.algorithms import select_batch
    from bmdal_reg.bmdal.feature_data import TensorFeatureData

    data = {"train": TensorFeatureData(train[0]), "pool": TensorFeatureData(X[:-TARGETS])}
    settings = {"base_kernel": "grad", "selection_method": "lcmd", "kernel_transforms": [("rp", [512])]}
    with contextlib.redirect_stdout(io.StringIO()):
        return select_batch(PICKS, [network], data, train[1][:, None], **settings)[0].numpy()


def measured(pool: int, inputs: int, width: int) -> dict[str, object]:
    job, repeats = problem(pool, inputs, width), 3 if pool < 100_000 else 1
    seconds, theirs = (best_time(lambda picker=picker: picker(*job), repeats) for picker in (ours, lcmd))
    code = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r}); import selection_network as s"
    memory = peak_memory(f"{code}; s.ours(*s.problem({pool}, {inputs}, {width}))")
    sizes = {"pool": pool, "inputs": inputs, "width": width}
    return sizes | {"ppcnb (s)": seconds, "LCMD (s)": theirs, "ratio": seconds / theirs, "peak (MB)": memory}


if __name__ == "__main__":
    record("selection_network", [measured(*job) for job in JOBS])
