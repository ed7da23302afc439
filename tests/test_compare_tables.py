"""How `ppcnb compare` splits a table, and sizes its models."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import cli, with_column
from hypothesis import given
from hypothesis import strategies as st

import ppcnb
from ppcnb.data.splits import dealt, default_splits, shift_heights, user_split
from ppcnb.models import factories

pytestmark = pytest.mark.usefixtures("tables")

SELECT = "select measured.csv --y y --pool pool.csv --id id --budget quick --model gp"
COMPARE = "compare measured.csv --y y --id id"


@pytest.mark.parametrize("option", ["", "--repeats 1"])
def test_repeated_readings_do_not_flatter_a_model(option):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 3)).repeat(5, axis=0), rng.normal(size=30).repeat(5) + rng.normal(0, 0.2, 150)
    pd.DataFrame(X, columns=list("abc")).assign(y=y).to_csv("readings.csv", index=False)
    said = " ".join(cli(f"compare readings.csv --y y --models gp {option}").stdout.split())
    error, guess = map(
        float, re.search(r"is ([\d.]+), where guessing the mean gives ([\d.]+)\.", said).groups()
    )
    assert error > 0.85 * guess and "do not show that gp beats that guess" in said


def test_most_rows_train_and_svgp_takes_over(made, monkeypatch):
    monkeypatch.setattr(factories, "EXACT_GP_ROWS", 9)
    result = cli(f"{COMPARE} --models gp --repeats 1 --json")
    assert "10 training, 0 validation and 5 test rows" in result.stderr
    assert json.loads(result.stdout)[0]["model"] == "svgp"
    assert "with the svgp model" in cli(SELECT).stderr


def test_a_constant_response_cannot_be_modelled():
    with_column("measured.csv", y="3")
    assert "constant (3 in all 15 rows)" in cli(COMPARE, status=2).stderr
    assert "first design" in " ".join(cli(SELECT).stderr.split())


def said(line):
    result = cli(line)
    return " ".join((result.stderr + result.stdout).split())


def lots(n_lots=30, size=8):
    """The response is an effect of the lot, which the lot's purity does not predict."""
    rng, lot = np.random.default_rng(0), np.repeat(np.arange(n_lots), size)
    table = pd.DataFrame({"lot": [f"L{k}" for k in lot], "purity": rng.uniform(90, 99, n_lots)[lot]})
    table["heat"] = rng.uniform(20, 80, len(lot))
    table["y"] = rng.normal(size=n_lots)[lot] + 0.1 * rng.normal(size=len(lot))
    table.to_csv("lots.csv", index=False)
    return pd.read_csv("lots.csv")


@pytest.mark.parametrize(
    "options",
    ["--group lot", "--id lot", "--id lot --split shift", "--group lot --split last", "--id lot --train 60"],
)
def test_a_lot_is_never_parted(made, monkeypatch, options):
    table, tested = lots(), []
    monkeypatch.setattr(
        factories, "fit_in_place", lambda model, X, y, held=None: tested.append(y) or model.fit(X, y)
    )
    assert "Predicting y from purity, heat." in said(f"compare lots.csv --y y --models gp {options}")
    assert tested
    for y in tested:
        assert set(table.lot[table.y.isin(y)].value_counts()) == {8}


def test_the_last_rows_are_tested(made):
    table = lots(10, 5)
    cli("compare lots.csv --y y --ignore lot --models gp --split last --out out")
    assert np.load("out/observed.npy").tolist() == table.y[-10:].tolist()


def test_a_small_table_is_tested_in_folds_and_saved_whole(made):
    table = lots(10, 5)
    verdict = said("compare lots.csv --y y --ignore lot --log heat --models gp,hmc --out out")
    assert "50 rows are each tested once, in 5 folds" in verdict and "heat (logarithm)" in verdict
    assert np.load("out/observed.npy").tolist() == table.y.tolist()
    best = re.search(r"(\w+)'s typical error", verdict)[1]
    errors = table.y - ppcnb.Predictive.load(f"out/{best}.npz").mean
    assert f"(RMSE) is {np.sqrt(np.mean(errors**2)):#.3g}," in verdict
    folds = np.concatenate([np.load(path) for path in Path("out").glob("fold-*/observed.npy")])
    assert sorted(folds) == sorted(table.y)


def test_a_logged_response_is_scored_in_logarithms(made):
    table = lots(10, 5).assign(y=lambda t: np.exp(t.y))
    table.to_csv("lots.csv", index=False)
    assert "in the logarithm" in said("compare lots.csv --y y --ignore lot --log y --models gp --out out")
    np.testing.assert_allclose(np.load("out/observed.npy"), np.log(table.y))


@given(
    sizes=st.lists(st.sampled_from([1, 1, 2, 5, 8, 30, 100]), min_size=1, max_size=30),
    seed=st.integers(0, 99),
)
def test_units_stay_whole_and_most_rows_train(sizes, seed):
    units = np.repeat(np.arange(20 + len(sizes)), [*sizes, *[2] * 20])
    rng, n = np.random.default_rng(seed), len(units)
    X, y = rng.normal(size=(n, 2)), rng.normal(size=n)
    parts = dealt(units, [n // 5], seed)
    assert sorted(np.concatenate(parts)) == list(range(n)) and len(parts[1]) >= n / 2
    random = [user_split(X, y, seed, units), *default_splits(X, y, seed, units).values()]
    for split in [*random, user_split(X, y, seed, units, shift_heights(X, seed))]:
        train, pool, test = (set(units[part.rows]) for part in (split.train, split.pool, split.test))
        assert not (train & test or train & pool or pool & test) and split.n_rows == n
    assert min(len(split.train) for split in random) >= 0.35 * n


@pytest.mark.parametrize("options", ["", "--repeats 1", "--split last"])
def test_one_setting_does_not_take_the_test_rows(made, options):
    changes = np.r_[np.repeat(np.arange(2, 12), 5), np.ones(100)]
    pd.DataFrame({"changes": changes, "y": changes + np.sin(np.arange(150))}).to_csv("few.csv", index=False)
    for seed in (1, 2, 3):
        sizes = re.search(
            r"(\d+) training", said(f"compare few.csv --y y --models gp --seed {seed} {options}")
        )
        assert int(sizes[1]) >= 100


@pytest.mark.parametrize("options", ["", "--folds 2", "--split shift", "--split last", "--train 20"])
def test_two_settings_are_refused_with_the_cause(options):
    pd.DataFrame({"heat": [20, 60] * 30, "y": np.sin(np.arange(60))}).to_csv("two.csv", index=False)
    assert "only 2 different settings" in cli(f"compare two.csv --y y {options}", status=2).stderr


@pytest.mark.parametrize("command", ["compare", "predict --rows pool.csv"])
def test_no_message_names_an_option_that_the_command_lacks(command):
    Path("empty.csv").write_text("a,b,y\n")
    message = cli(f"{command} empty.csv --y y", status=2).stderr
    assert "has no runs" in message and "--" not in message


@pytest.mark.parametrize("y", ["y", "cost"])
def test_saved_picks_are_read_with_their_other_result_set_aside(made, tables, y):
    tables.assign(cost=3 * tables.y + tables.a).to_csv("measured.csv", index=False)
    cli(f"{SELECT} --y cost -q 6 --out picks.csv")
    with_column("picks.csv", y=np.linspace(-3, 0, 6), cost=np.linspace(-2, -8, 6))
    Path("copy.csv").write_bytes(Path("picks.csv").read_bytes())
    verdict = said(f"compare measured.csv picks.csv copy.csv --y {y} --id id --models gp")
    assert f"Predicting {y} from a, b." in verdict and "21 rows are each tested once" in verdict


def test_testing_the_same_few_rows_again_does_not_make_them_enough(made):
    assert "test rows are too few to compare models" in said(f"{COMPARE} --models gp,hmc --repeats 6")


def test_a_limit_is_not_scored_as_a_result(tables):
    with_column("measured.csv", y=["<-20", *tables.y[1:]])
    assert "'<-20'" in cli(COMPARE, status=2).stderr


def test_a_wild_reading_is_not_given_the_number_of_another_row():
    x = np.arange(60.0)
    y = np.sin(x / 9) + np.random.default_rng(0).normal(0, 0.05, 60) + 3 * (x == 31)
    pd.DataFrame({"x": x, "y": y}).to_csv("runs.csv", index=False)
    said = cli("compare runs.csv --y y --models bgp").stderr
    assert said.count("wild readings among its training rows.") == 1 and "trusted" not in said


def test_two_responses_at_once_are_refused(tables):
    tables.assign(cost=tables.y + tables.a).to_csv("measured.csv", index=False)
    assert "one response at a time" in cli("compare measured.csv --y y,cost --id id", status=2).stderr


def test_one_held_out_lot_is_said_to_be_too_few(made):
    table = lots(3, 20).drop(columns="purity")
    table.assign(y=table.heat / 20 + table.y / 100).to_csv("lots.csv", index=False)
    text = said("compare lots.csv --y y --group lot --split last --models gp")
    assert "The settings or groups that come last" in text and "too few groups or settings (1)" in text


def test_counts_that_are_mostly_zero_are_not_taken_for_labels(made):
    table = lots(10, 6)
    table.assign(y=np.r_[np.zeros(48), np.ones(6), 2:8]).to_csv("lots.csv", index=False)
    for seed in range(1, 5):
        said(f"compare lots.csv --y y --ignore lot --models gp --seed {seed}")
    table.assign(y=np.arange(60) % 2).to_csv("lots.csv", index=False)
    refusal = cli("compare lots.csv --y y --ignore lot", status=2).stderr
    assert "is binary" in refusal and "Fitting" not in refusal


@pytest.mark.parametrize(
    ("option", "remedy"),
    [("--repeats 1", "--folds 5"), ("--split shift", "--repeats 5"), ("--split last", "")],
)
def test_too_few_test_rows_come_with_a_remedy_that_works(made, option, remedy):
    lots(10, 5)
    line = f"compare lots.csv --y y --ignore lot --models gp {option}"
    assert re.findall(r"of the rows, give (.*?)\.", said(line)) == [remedy] * bool(remedy)
    assert ("too few to compare models" in said(f"{line} {remedy}")) == (not remedy)
