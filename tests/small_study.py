"""Tasks for the runner's tests. They import little, so that workers start quickly."""

import os
import time

import numpy as np

from ppcnb.runner.tasks import Result, Task
from ppcnb.support.checks import warn


def draw(seed, model, count, faults):
    """Draws numbers, unless a file in the folder `faults` says to go wrong."""
    fault = faults / f"{model}-{seed}"
    kind = fault.read_text() if fault.exists() else ""
    if kind == "raise":
        raise FloatingPointError("it diverged")
    if kind == "crash":
        os._exit(1)
    if kind == "warn":
        warn("a doubtful draw")
    if kind == "hang":
        (faults / "hanging").touch()
        time.sleep(120)
    return Result(arrays={"draws": {"values": np.random.default_rng([seed, ord(model)]).normal(size=count)}})


def average(seed, inputs):
    rows = [{"seed": seed, "model": model, "mean": part["values"].mean()} for model, part in inputs.items()]
    return Result({"means": rows})


def tasks(faults, seeds=(1, 2, 3), count=100, tolerant=True):
    listed = []
    for seed in seeds:
        draws = {m: Task(m, seed, draw, {"model": m, "count": count}, {"faults": faults}) for m in "ab"}
        needs = {model: (task.name, "draws") for model, task in draws.items()}
        listed += [*draws.values(), Task("mean", seed, average, needs=needs, tolerant=tolerant)]
    return listed
