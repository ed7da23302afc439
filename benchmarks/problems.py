"""The data, predictions and networks that are timed. Making them is not part of any timing."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn

import ppcnb
from ppcnb.models import make_model


def data(n: int, d: int) -> tuple[np.ndarray, np.ndarray]:
    """A noisy sum of four waves, each in a direction of its own."""
    rng = np.random.default_rng(0)
    directions, X = rng.normal(scale=(2 / d) ** 0.5, size=(d, 4)), rng.normal(size=(n, d))
    return X, np.sin(X @ directions).sum(axis=1) + 0.2 * rng.normal(size=n)


def table(n: int, d: int) -> pd.DataFrame:
    X, y = data(n, d)
    return pd.DataFrame(X).add_prefix("x").assign(y=y).round(3)


def write_campaign(n_runs: int, n_pool: int, d: int) -> None:
    """Writes runs.csv and pool.csv."""
    rows = table(n_runs + n_pool, d)
    rows[:n_runs].to_csv("runs.csv", index=False)
    rows[n_runs:].drop(columns="y").to_csv("pool.csv", index=False)
    Path("space.csv").write_text("factor,low,high\n" + "".join(f"x{j},-4,4\n" for j in range(d)))


@lru_cache(4)
def gps(n: int, d: int, n_train: int = 200, count: int = 3) -> tuple[dict[str, ppcnb.Predictive], np.ndarray]:
    """Predictions of n points by GPs that had different training rows, and the responses there."""
    X, y = data(count * n_train + n, d)
    parts = np.arange(count * n_train).reshape(count, -1)
    models = [make_model("gp", "quick", steps=4).fit(X[part], y[part]) for part in parts]
    return {f"gp {k}": model.predict(X[-n:]) for k, model in enumerate(models)}, y[-n:]


def one_gp(n: int, d: int) -> ppcnb.Predictive:
    return gps.__wrapped__(n, d, count=1)[0]["gp 0"]


def draws(n: int, d: int) -> tuple[dict[str, ppcnb.Predictive], np.ndarray]:
    """Three predictions of 100 draws each, made of random waves, and responses drawn from the second."""
    rng, models = np.random.default_rng(0), {}
    X = rng.normal(size=(n, d))
    for lengthscale in (0.5, 1, 2):
        features = np.cos(X @ rng.normal(size=(d, 100)) / lengthscale + rng.uniform(0, 2 * np.pi, 100))
        values = rng.normal(size=(100, 100)) @ features.T / np.sqrt(50)
        models[f"lengthscale {lengthscale}"] = ppcnb.Predictive.from_samples(values, noise_var=0.1)
    return models, models["lengthscale 1"].sample(1, noisy=True)[0]


TRAINED_ROWS = 256


def network(n: int, d: int, width: int = 192) -> tuple[nn.Module, torch.Tensor, tuple]:
    """A trained network with two hidden layers, n new rows, and its training rows."""
    torch.manual_seed(0)
    X = torch.randn(TRAINED_ROWS + n, d)
    seen = X[:TRAINED_ROWS]
    y = seen[:, 0].sin() + seen[:, 1] * seen[:, 2] + 0.1 * torch.randn(TRAINED_ROWS)
    hidden = nn.Linear(d, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
    model = nn.Sequential(*hidden, nn.Linear(width, 1))
    optimiser = torch.optim.Adam(model.parameters(), lr=0.003)
    for _ in range(100):
        optimiser.zero_grad()
        (model(seen)[:, 0] - y).square().mean().backward()
        optimiser.step()
    return model, X[TRAINED_ROWS:], (seen, y)


def concrete() -> tuple[torch.Tensor, torch.Tensor]:
    """The standardised training rows of the first split."""
    train = ppcnb.load_dataset("concrete").split(seed=1).train
    X, y = ((part - part.mean(0)) / part.std(0) for part in (train.X, train.y))
    return torch.tensor(X).float(), torch.tensor(y).float()
