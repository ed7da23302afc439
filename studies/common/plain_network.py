"""The ordinary network that the studies of linearised networks train."""

import numpy as np
import torch
from torch import Tensor, nn

WIDTH, MINIBATCH, RATE, WARM_UP, CHECK_EVERY, PATIENCE = 192, 64, 0.01, 20, 20, 200
Labelled = tuple[Tensor, Tensor]


def standardised(X: np.ndarray, y: np.ndarray) -> Labelled:
    """A whole table, with far inputs softly clipped as bmdal_reg's benchmark clips them."""
    X = 5 * np.tanh((X - X.mean(axis=0)) / (X.std(axis=0) + 1e-12) / 5)
    return torch.tensor(X).float(), torch.tensor((y - y.mean()) / y.std()).float()


def untrained(inputs: int, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    hidden = nn.Linear(inputs, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()
    return nn.Sequential(*hidden, nn.Linear(WIDTH, 1))


@torch.no_grad()
def squared_error(network: nn.Module, X: Tensor, y: Tensor) -> float:
    return (network(X)[:, 0] - y).square().mean().item()


def trained(X: Tensor, y: Tensor, validation: Labelled | None, seed: int, steps: int) -> nn.Module:
    """Adam, with a rate that falls linearly. With `validation`, it stops early at the best weights."""
    network = untrained(X.shape[1], seed)
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    order = torch.cat([torch.randperm(len(y)) for _ in range(steps * MINIBATCH // len(y) + 1)])
    best_error, best_step, best_weights = np.inf, 0, network.state_dict()
    for step, rows in enumerate(order.split(MINIBATCH)[:steps], 1):
        optimiser.param_groups[0]["lr"] = RATE * min(step / WARM_UP, 1 - step / (steps + 1))
        optimiser.zero_grad()
        nn.functional.mse_loss(network(X[rows])[:, 0], y[rows]).backward()
        optimiser.step()
        if validation is None or step % CHECK_EVERY:
            continue
        if (error := squared_error(network, *validation)) < best_error:
            best_error, best_step = error, step
            best_weights = {name: weights.clone() for name, weights in network.state_dict().items()}
        elif step - best_step >= PATIENCE:
            break
    network.load_state_dict(best_weights)
    return network
