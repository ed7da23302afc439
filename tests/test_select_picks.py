"""What `ppcnb select` picks, and its backtest."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import Kernel, cli, picks, with_column
from numpy.testing import assert_allclose

import ppcnb
from ppcnb.models import factories
from ppcnb.models.registry import PAPER_MODELS
from ppcnb.support.checks import FitError
from ppcnb.tal.information import batch_information, gains_in_order

pytestmark = pytest.mark.usefixtures("tables")

SELECT = "select measured.csv --y y --pool pool.csv --id id --budget quick --model gp"
COMPARE = "compare measured.csv --y y --id id"


@pytest.mark.parametrize("goal", ["learn", "max"])
def test_units_and_column_order_leave_the_picks_alone(goal):
    before = picks(f"{SELECT} -q 8 --goal {goal}")
    for path in ("measured.csv", "pool.csv"):
        frame = pd.read_csv(path, dtype={"id": str})
        frame = frame.assign(a=frame.a * 25.4e-6, b=frame.b * 1.8 + 32)
        if "y" in frame:
            frame["y"] = frame.y * 1e6 + 1e9
        frame.iloc[:, ::-1].to_csv(path, index=False, sep=";", decimal=",")
    after = picks(f"{SELECT} -q 8 --goal {goal}")
    assert list(after.id) == list(before.id)
    assert_allclose((after.prediction - 1e9) / 1e6, before.prediction, atol=0.01)


def test_goals():
    highest, lowest = (picks(f"{SELECT} --goal {goal} -q 3") for goal in ("max", "min"))
    assert [1, 1] in highest[["a", "b"]].to_numpy().tolist()
    assert [-2, -2] in lowest[["a", "b"]].to_numpy().tolist()


def test_targets_steer_the_picks(made):
    for a, b in [(-2, 2), (2, -2)]:
        Path("targets.csv").write_text(f"b,a\n{b},{a}\n")
        assert picks(f"{SELECT} --targets targets.csv -q 1").loc[0, ["a", "b"]].tolist() == [a, b]


def test_costs(made):
    free = picks(f"{SELECT} -q 3")
    with_column("measured.csv", cost=np.arange(15.0) ** 2)
    with_column("pool.csv", cost="2")
    assert list(picks(f"{SELECT} -q 3 --cost cost").id) == list(free.id)  # so the cost is no input
    with_column("pool.csv", cost=lambda pool: np.where(pool.id == free.id[0], 1000, 2))
    bought = picks(f"{SELECT} --cost cost --max-cost 15")
    assert len(bought) == 7 and free.id[0] not in set(bought.id)
    assert "ended the batch at 2 of the 5" in cli(f"{SELECT} --cost cost --max-cost 4 -q 5").stderr
    assert "cheapest candidate costs 2" in cli(f"{SELECT} --cost cost --max-cost 1", status=2).stderr


@pytest.mark.parametrize("batch", ["first.csv", "first.tsv", "first.xlsx"])
def test_pending_rows_continue_a_batch(made, batch):
    whole = picks(f"{SELECT} -q 5")
    cli(f"{SELECT} -q 2 --out {batch}")
    rest = picks(f"{SELECT} -q 3 --pending {batch}")
    assert list(rest.id) == list(whole.id[2:])
    assert_allclose(rest.information_gain, whole.information_gain[2:], rtol=1e-4)


def test_the_real_svgp_takes_over(monkeypatch):
    exact = picks(f"{SELECT} -q 25").set_index("id").prediction
    monkeypatch.setattr(factories, "EXACT_GP_ROWS", 9)
    sparse = picks(f"{SELECT} -q 25").set_index("id").prediction
    assert exact.corr(sparse) > 0.95
    assert "with the svgp model" in cli(f"{SELECT} -q 1").stderr
    assert json.loads(cli(f"{COMPARE} --models gp --json").stdout)[0]["model"] == "svgp"


def test_auto_passes_over_poor_and_failing_models(made):
    made.broken = dict.fromkeys(["bgp", "bbb", "nng", "fbnn", "dropout", "ensemble"], FitError("Diverged."))
    result = cli(SELECT.replace("--model gp", "--model auto"), status=1)
    assert {request["name"] for request in made} == {"bgp", *PAPER_MODELS}
    assert "Cross-validation chose gp" in result.stderr and len(result.stdout.splitlines()) == 6


@pytest.mark.parametrize("goal", ["learn", "max", "min"])
def test_backtest_from_fifteen_rows(made, goal):
    alone = cli(f"select measured.csv --y y --id id --backtest --goal {goal}")
    beside = cli(f"{SELECT} --backtest --goal {goal}")
    assert "random picks" in " ".join(alone.stdout.split()) and alone.stdout in beside.stderr
    assert beside.stdout == cli(f"{SELECT} --goal {goal}").stdout


def test_backtest_report(made):
    cli("select measured.csv --y y --id id --backtest --out test.csv")
    assert list(pd.read_csv("test.csv").rows_measured) == [5, 6, 7]
    assert "Would it have helped" in Path("test.html").read_text(encoding="utf-8")


def test_backtest_tells_help_from_harm():
    class Contrary(Kernel):
        def fit(self, X, y, validation=None):
            return super().fit(X, -y)

    def backtest(model, **options):
        return ppcnb.plan(runs, "y", model=model, backtest=True, **options).backtest

    runs = pd.DataFrame(np.random.default_rng(0).uniform(-2, 2, (100, 2)), columns=["a", "b"]).eval(
        "y = a + b"
    )
    assert all("did better than" in backtest(Kernel(), goal=goal).verdict for goal in ("max", "min"))
    assert backtest(Contrary(), goal="max", strategy="thompson").table.advantage.iloc[-1] < 0


def test_gains_in_order_sum_to_batchmig():
    p = ppcnb.Predictive.from_samples(np.random.default_rng(0).normal(size=(9, 12)), noise_var=0.3)
    batch, targets = np.array([4, 0, 7]), np.arange(5, 12)
    totals = [batch_information(p, batch[:k], targets) for k in (1, 2, 3)]
    assert_allclose(gains_in_order(p, batch, targets).cumsum(), totals)
