"""Chooses labels for one plain network, by our selectors and by those of bmdal_reg.

It reads the sets from $PPCNB_REGRESSION. The methods whose names start with lcmd or bait need
`pip install --no-deps bmdal_reg==3.0.2 dill`. Our defaults were chosen on seeds from 100.
"""

import contextlib
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

import ppcnb
from ppcnb.experiments import findings
from ppcnb.runner.tasks import Result, Task
from studies.common.development_sets import DEVELOPMENT_SETS, development_set
from studies.common.plain_network import Labelled, squared_error, standardised, trained, untrained
from studies.common.study import Study


class Sizes(NamedTuple):
    first: int
    batch: int
    rounds: int
    validation: int
    pool: int
    steps: int


SIZES = {"small": Sizes(128, 96, 2, 256, 2500, 400), "large": Sizes(256, 256, 3, 1024, 10_000, 1000)}
SETTINGS = ("known", "region", "unseen")
MOST_ROWS, KNOWN_TARGETS, MOST_TEST_ROWS, REGION_SHARE, MEMBERS = 40_000, 600, 2100, 7, 5


@dataclass(frozen=True)
class Problem:
    """One split of one data set. `first`, `pool` and each setting's `test` are row numbers."""

    dataset: str
    seed: int
    sizes: Sizes
    X: Tensor = field(compare=False)
    y: Tensor = field(compare=False)
    validation: Labelled = field(compare=False)
    first: np.ndarray = field(compare=False)
    pool: np.ndarray = field(compare=False)
    test: dict[str, np.ndarray] = field(compare=False)


def split(dataset: str, seed: int, sizes: Sizes, X: Tensor, y: Tensor) -> Problem:
    spare = len(y) - sizes.first - sizes.validation
    n_test = int(np.clip(spare - sizes.pool, min(KNOWN_TARGETS, spare // 3), MOST_TEST_ROWS))
    cuts = np.cumsum([sizes.first, sizes.validation, n_test, sizes.pool])
    first, validation, test, pool, _ = np.split(np.random.default_rng(seed).permutation(len(y)), cuts)
    region = test[(X[test] - X[test[0]]).norm(dim=1).argsort(stable=True)[: n_test // REGION_SHARE]]
    scored = {"known": test[:KNOWN_TARGETS], "region": region, "unseen": test}
    return Problem(dataset, seed, sizes, X, y, (X[validation], y[validation]), first, pool, scored)


@lru_cache(32)
def network_of(problem: Problem, labelled: tuple[int, ...], member: int) -> nn.Module:
    """Every selector's network starts from the same weights, so they all share the first network."""
    X, y = problem.X[list(labelled)], problem.y[list(labelled)]
    return trained(X, y, problem.validation, 1000 * member + problem.seed, problem.sizes.steps)


class Round(NamedTuple):
    """What a selector may know. It returns positions in `pool`. Unseen `targets` are None."""

    network: Callable[
        [int], nn.Module
    ]  # trains that member of an ensemble; member 0 is the one that is scored
    train: Labelled
    validation: Labelled
    pool: Tensor
    targets: Tensor | None
    q: int
    seed: int


def at_random(now: Round, draw: int) -> np.ndarray:
    return np.random.default_rng([now.seed, draw, len(now.pool)]).permutation(len(now.pool))[: now.q]


def one_network(now: Round, X: Tensor) -> ppcnb.Predictive:
    return ppcnb.adapt(now.network(0), X, train=now.train)


def before_training(now: Round, X: Tensor) -> ppcnb.Predictive:
    return ppcnb.adapt(untrained(X.shape[1], now.seed), X, train=now.train)


def gaussian_process(now: Round, X: Tensor) -> ppcnb.Predictive:
    return ppcnb.models.make_model("gp", "quick", now.seed).fit(*now.train).predict(X)


def ensemble_draws(now: Round, X: Tensor) -> ppcnb.Predictive:
    members = [now.network(member) for member in range(MEMBERS)]
    noise_var = np.mean([squared_error(each, *now.validation) for each in members])
    return ppcnb.adapters.from_networks(members, X, noise_var=noise_var)


def ensemble_linearised(now: Round, X: Tensor) -> ppcnb.Predictive:
    members = [now.network(member) for member in range(MEMBERS)]
    return ppcnb.adapters.from_networks(members, X, train=now.train)


def ours(
    now: Round, predict: Callable[..., ppcnb.Predictive], method: str = "variance", **options: Any
) -> np.ndarray:
    if now.targets is None:
        return ppcnb.select(predict(now, now.pool), q=now.q, method=method, **options).indices
    p, n = predict(now, torch.cat([now.pool, now.targets])), len(now.pool)
    return ppcnb.select(p, slice(n), slice(n, None), now.q, method, **options).indices


# The configurations that bmdal_reg's paper recommends for each method.
THEIR_OPTIONS: dict[str, dict[str, Any]] = {
    "lcmd": {"kernel_transforms": [("rp", [512])]},
    "bait": {
        "kernel_transforms": [("rp", [512]), ("train", [1e-3, None])],
        "bait_sigma": 1e-3,
        "overselection_factor": 1,
    },
}


def theirs(now: Round, method: str) -> np.ndarray:
    vars(np).setdefault("Inf", np.inf)  # bmdal_reg predates NumPy 2
    from bmdal_reg.bmdal.algorithms import select_batch
    from bmdal_reg.bmdal.feature_data import TensorFeatureData

    network, (X, y) = now.network(0), now.train
    data = {"train": TensorFeatureData(X), "pool": TensorFeatureData(now.pool)}
    options = {"base_kernel": "grad", "selection_method": method, "allow_float64": True}
    torch.manual_seed(now.seed)
    with contextlib.redirect_stdout(io.StringIO()):
        return select_batch(now.q, [network], data, y[:, None], **options, **THEIR_OPTIONS[method])[0].numpy()


def nearest_any(distances: Tensor, q: int) -> Tensor:
    """The seventh of the pool that is nearest to any target. `distances` is (pool, targets)."""
    return distances.amin(1).argsort(stable=True)[: max(len(distances) // REGION_SHARE, 2 * q)]


def nearest_each(distances: Tensor, q: int) -> Tensor:
    """Each target's k nearest rows, for the least k that gives twice as many rows as a batch has."""
    order = distances.argsort(dim=0, stable=True)
    return next(rows for k in range(1, len(order) + 1) if len(rows := order[:k].unique()) >= 2 * q)


def lcmd_among(now: Round, nearest: Callable[[Tensor, int], Tensor]) -> np.ndarray:
    assert now.targets is not None
    among = nearest(torch.cdist(now.pool, now.targets), now.q).numpy()
    return among[theirs(now._replace(pool=now.pool[among]), "lcmd")]


# Each selector, and the settings in which it is run. None stands for one run that is scored in all three.
SELECTORS: dict[str, tuple[Callable[[Round], np.ndarray], Sequence[str | None]]] = {
    **{f"random-{draw}": (partial(at_random, draw=draw), [None]) for draw in (1, 2, 3)},
    "lcmd": (partial(theirs, method="lcmd"), [None]),
    "bait": (partial(theirs, method="bait"), [None]),
    "lcmd-nearest-any": (partial(lcmd_among, nearest=nearest_any), ["known", "region"]),
    "lcmd-nearest-each": (partial(lcmd_among, nearest=nearest_each), ["known", "region"]),
    "variance": (partial(ours, predict=one_network), SETTINGS),
    "batchmig": (partial(ours, predict=one_network, method="batchmig"), ["known"]),
    "untrained": (partial(ours, predict=before_training), ["known"]),
    "gp": (partial(ours, predict=gaussian_process), ["known"]),
    "ensemble-draws": (partial(ours, predict=ensemble_draws), ["known"]),
    "ensemble-trusted": (partial(ours, predict=ensemble_draws, trust_draws=True), ["known"]),
    "ensemble-linearised": (partial(ours, predict=ensemble_linearised), ["known"]),
}


@contextlib.contextmanager
def without_denormals() -> Iterator[None]:
    """Adam's moments of dead units become so small that they would slow each step down."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@without_denormals()
def replay(
    seed: int, part: str, dataset: str, selector: str, setting: str | None, X: Tensor, y: Tensor
) -> Result:
    """The network's error in each round. The column `variant` holds the setting."""
    problem, rows = split(dataset, seed, SIZES[part], X, y), []
    labelled, pool, sizes = problem.first, problem.pool, problem.sizes
    targets = None if setting in (None, "unseen") else X[problem.test[str(setting)]]
    for done in range(sizes.rounds + 1):
        network = partial(network_of, problem, tuple(labelled))
        where = {"part": part, "dataset": dataset, "seed": seed, "selector": selector, "round": done}
        for name in [setting] if setting else SETTINGS:
            error = squared_error(network(0), X[problem.test[name]], y[problem.test[name]])
            rows.append(where | {"variant": name, "n_labelled": len(labelled), "log_rmse": np.log(error) / 2})
        if done < sizes.rounds:
            train = X[labelled], y[labelled]
            now = Round(network, train, problem.validation, X[pool], targets, sizes.batch, seed)
            picks = SELECTORS[selector][0](now)
            labelled, pool = np.append(labelled, pool[picks]), np.delete(pool, picks)
    return Result({"network": rows})


def tasks(
    part: str = "small",
    seeds: Sequence[int] = range(1, 9),
    datasets: Sequence[str] = DEVELOPMENT_SETS[1:],
    methods: Sequence[str] = tuple(SELECTORS),
) -> list[Task]:
    """The part "large" has the batches of bmdal_reg's paper, and needs pol, elevators or kin40k."""
    data = {name: dict(zip("Xy", standardised(*development_set(name, MOST_ROWS)))) for name in datasets}
    found = []
    for seed, name, method in product(seeds, datasets, methods):
        for setting in SELECTORS[method][1]:
            settings = {"part": part, "dataset": name, "selector": method, "setting": setting}
            found.append(Task(f"{name}-{method}-{setting or 'all'}", seed, replay, settings, data[name]))
    return found


STUDY = Study(tasks, ("network",), findings.network, {"part": tuple(SIZES)}, digits=5)
