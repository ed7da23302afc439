"""What the tests of the commands share. conftest.py makes the fixtures known to every test."""

import io
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import ppcnb
from ppcnb.cli.app import app

FAULTS = Path(__file__).parent / "cases" / "faults"


class Kernel:
    """A GP with a fixed lengthscale: a model that costs nothing to fit."""

    def __init__(self, length=1.0, fails=None):
        self.length, self.fails = length, fails

    def kernel(self, A, B):
        return np.exp(-0.5 * ((A[:, None] - B) ** 2).sum(axis=-1) / self.length**2)

    def fit(self, X, y, validation=None):
        if self.fails:
            raise self.fails
        self.X, self.y = X, y
        return self

    def predict(self, X):
        cross = self.kernel(X, self.X)
        weights = np.linalg.solve(self.kernel(self.X, self.X) + 0.01 * np.eye(len(self.X)), cross.T).T
        cov = self.kernel(X, X) - weights @ cross.T
        return ppcnb.Predictive.from_moments(weights @ self.y, (cov + cov.T) / 2, noise_var=0.01)


@pytest.fixture
def tables(tmp_path, monkeypatch):
    """Fifteen measurements of a hill whose top is at (1, 1), and a grid of candidates."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    measured = pd.DataFrame(rng.uniform(-2, 2, (15, 2)).round(2), columns=["a", "b"])
    measured["y"] = (-((measured.a - 1) ** 2) - (measured.b - 1) ** 2 + 0.1 * rng.normal(size=15)).round(2)
    measured.insert(0, "id", [f"m{i}" for i in range(15)])
    measured.to_csv("measured.csv", index=False)
    rows = [f"{i:03d},{i // 5 - 2}.00,{i % 5 - 2}" for i in range(25)]
    Path("pool.csv").write_text("\n".join(["id,a,b", *rows]) + "\n")
    return measured


@pytest.fixture
def made(monkeypatch):
    """Swaps the models for cheap ones, and records each request for one. Names in `broken` fail."""

    class Record(list):
        broken = {}

    record = Record()

    def make(name, budget, seed, **settings):
        record.append({"name": name, "budget": budget, "seed": seed, **settings})
        return Kernel({"gp": 1.5, "bgp": 1.5, "hmc": 0.2}.get(name, 1.0), record.broken.get(name))

    monkeypatch.setattr("ppcnb.models.factories.make_model", make)
    return record


@pytest.fixture
def faulty_tables(tmp_path, monkeypatch):
    """Works in a copy of the tables with a slip in them."""
    monkeypatch.chdir(shutil.copytree(FAULTS, tmp_path / "files"))


def cli(line, status=0):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def picks(line):
    return pd.read_csv(io.StringIO(cli(line).stdout), dtype={"id": str}, keep_default_na=False)


def with_column(path, **columns):
    pd.read_csv(path, dtype=str).assign(**columns).to_csv(path, index=False)


def strict_json(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))
