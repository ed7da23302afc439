"""How `ppcnb compare` splits a table, and sizes its models."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from command_line import cli, with_column

from ppcnb.models import factories

pytestmark = pytest.mark.usefixtures("tables")

SELECT = "select measured.csv --y y --pool pool.csv --id id --budget quick --model gp"
COMPARE = "compare measured.csv --y y --id id"


@pytest.mark.parametrize("option", ["", "--folds 5"])
def test_repeated_readings_do_not_flatter_a_model(option):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 3)).repeat(5, axis=0), rng.normal(size=30).repeat(5) + rng.normal(0, 0.2, 150)
    pd.DataFrame(X, columns=list("abc")).assign(y=y).to_csv("readings.csv", index=False)
    said = " ".join(cli(f"compare readings.csv --y y --models gp {option}").stdout.split())
    error, guess = map(
        float, re.search(r"is ([\d.]+), where guessing the mean gives ([\d.]+),", said).groups()
    )
    assert error > 0.85 * guess and "do not show that it beats that guess" in said


def test_most_rows_train_and_svgp_takes_over(made, monkeypatch):
    monkeypatch.setattr(factories, "EXACT_GP_ROWS", 9)
    result = cli(f"{COMPARE} --models gp --json")
    assert "10 training, 0 validation and 5 test rows" in result.stderr
    assert json.loads(result.stdout)[0]["model"] == "svgp"
    assert "with the svgp model" in cli(SELECT).stderr


def test_a_constant_response_cannot_be_modelled():
    with_column("measured.csv", y="3")
    assert "constant (3 in all 15 rows)" in cli(COMPARE, status=2).stderr
    assert "first design" in " ".join(cli(SELECT).stderr.split())
