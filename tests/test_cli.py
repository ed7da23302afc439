"""The commands as a user meets them: streams, exit statuses and files."""

import csv
import io
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import ppcnb
from ppcnb.cli.app import app
from ppcnb.contract import FitError
from ppcnb.models.registry import PAPER_MODELS
from ppcnb.planning import contest, entrants
from ppcnb.planning import picks as planning
from ppcnb.planning.rehearsals import backtest
from ppcnb.planning.surrogates import Response
from ppcnb.tal.information import batch_information

SELECT = "select measured.csv --y y --pool pool.csv --id id --budget quick --model gp"
COMPARE = "compare measured.csv --y y --id id"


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


@pytest.fixture(autouse=True)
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

    monkeypatch.setattr(entrants, "make_model", make)
    return record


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


def test_score_reproduces_what_compare_saved():
    table = strict_json(cli("compare --models gp,laplace --out new/dir --json").stdout)
    again = cli("score new/dir/laplace.npz new/dir/gp.npz --observed new/dir/observed.npy --json")
    assert {"model", "xll", "xllr", "xll_gain", "log_likelihood", "rmse"} <= set(table[0])
    pd.testing.assert_frame_equal(pd.DataFrame(strict_json(again.stdout)), pd.DataFrame(table))
    pd.testing.assert_frame_equal(pd.read_csv("new/dir/table.csv"), pd.DataFrame(table))
    assert_allclose(np.load("new/dir/observed.npy"), ppcnb.load_dataset("diabetes").split(1).test.y)
    assert Path("new/dir/comparison.png").read_bytes().startswith(b"\x89PNG")
    page = Path("new/dir/report.html").read_text(encoding="utf-8")
    assert "has the highest XLL" in page
    assert [link[:11] for link in re.findall(r'(?:src|href)="([^"]*)"', page)] == ["data:image/"]


def test_compare_defaults(made):
    result = cli("compare")
    assert {request["name"] for request in made} == set(PAPER_MODELS)
    assert {request["budget"] for request in made} == {"quick"}
    assert "Higher xll" in result.stdout and "Fitting" in result.stderr and "Fitting" not in result.stdout


@pytest.mark.parametrize("budget", ["quick", "standard"])
def test_paper_settings_apply_above_the_quick_budget(made, uci, budget):
    cli(f"compare yacht --models bbb --budget {budget} --device cpu:0")
    settings = {} if budget == "quick" else ppcnb.experiments.paper_settings("bbb", "yacht")
    assert made[-1] == {"name": "bbb", "budget": budget, "seed": 1, "device": "cpu:0", **settings}
    assert ("width" in made[-1]) == (budget == "standard")


def test_hmc_is_as_narrow_as_in_the_studies(made, uci):
    cli("compare kin8nm --models hmc --budget standard")
    assert made[-1]["width"] == 50 < ppcnb.experiments.paper_settings("hmc", "kin8nm")["width"]


def test_repeats_pool_the_splits(made):
    line = f"{COMPARE} --models gp,bbb"
    each = [
        {r["model"]: r["xll"] for r in json.loads(cli(f"{line} --seed {s} --json").stdout)} for s in (4, 5)
    ]
    assert "splits share rows" in " ".join(cli(f"{line} --seed 4 --repeats 2 --out out").stdout.split())
    assert_allclose(pd.read_csv("out/table.csv", index_col=0).xll["gp"], np.mean([x["gp"] for x in each]))
    second = cli("score out/seed-5/gp.npz out/seed-5/bbb.npz --observed out/seed-5/observed.npy --json")
    assert {row["model"]: row["xll"] for row in json.loads(second.stdout)} == pytest.approx(each[1])


def test_folds_test_every_row_once_and_the_verdict_starts_with_accuracy(made, tables):
    said = " ".join(cli(f"{COMPARE} --models gp,hmc --folds 3 --out out").stdout.split())
    observed = np.concatenate([np.load(f"out/fold-{k}/observed.npy") for k in (1, 2, 3)])
    assert sorted(observed) == sorted(tables.y)
    saved = [ppcnb.Predictive.load(f"out/fold-{k}/gp.npz") for k in (1, 2, 3)]
    errors = observed - np.concatenate([p.mean for p in saved])
    held = np.abs(errors) < 1.96 * np.sqrt(np.concatenate([p.var + p.noise_var for p in saved]))
    assert f"gp predicts best: its typical error (pooled RMSE) is {np.sqrt(np.mean(errors**2)):.3g}," in said
    assert f"held for {held.mean():.0%} of 15 test" in said
    assert said.index("predicts best") < said.index("highest XLL")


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


def test_both_commands_rank_by_the_scale_free_score(made):
    fitted = strict_json(cli(f"{COMPARE} --models gp,hmc --scale free --json --out out").stdout)
    assert all(row["xll"] == row["free_gain"] for row in fitted)
    scored = cli("score out/gp.npz out/hmc.npz --observed out/observed.npy --scale free --json")
    pd.testing.assert_frame_equal(pd.DataFrame(strict_json(scored.stdout)), pd.DataFrame(fitted))
    assert "highest scale-free XLL" in Path("out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("error", [FitError("Diverged."), RuntimeError("Diverged.\nMore")])
def test_one_failing_model_loses_no_other(made, error):
    made.broken = {"bbb": error}
    result = cli(f"{COMPARE} --models gp,bbb,nng --json --out out", status=1)
    assert {row["model"] for row in json.loads(result.stdout)} == {"gp", "nng"}
    assert re.search("Warning: bbb failed.*Diverged.\n", result.stderr)
    assert {path.stem for path in Path("out").glob("*.npz")} == {"gp", "nng"}
    assert list(json.loads(Path("out/run.json").read_text())["failures"]) == ["bbb"]
    assert "bbb failed" in Path("out/report.html").read_text(encoding="utf-8")


def test_failures_and_interruptions_have_their_own_status(made):
    made.broken = {"gp": FitError("Diverged."), "bbb": KeyboardInterrupt()}
    assert "No model could be fitted" in cli(f"{COMPARE} --models gp", status=1).stderr
    assert "Diverged" in cli(SELECT, status=1).stderr
    cli(f"{COMPARE} --models bbb", status=130)


def test_most_rows_train_and_svgp_takes_over(made, monkeypatch):
    monkeypatch.setattr(contest, "EXACT_GP_ROWS", 9)
    result = cli(f"{COMPARE} --models gp --json")
    assert "10 training, 0 validation and 5 test rows" in result.stderr
    assert json.loads(result.stdout)[0]["model"] == "svgp"
    assert "with the svgp model" in cli(SELECT).stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare concret", "neither a file nor a data set"),
        ("compare --models gp,forest", "'forest' is not a model"),
        ("compare --models ,", "is not a model"),
        ("compare --repeats 0", "--repeats"),
        ("compare --folds 3", "for table files"),
        (f"{COMPARE} --folds 4", "at most 3 folds"),
        (f"{COMPARE} --folds 2 --repeats 2", "not both"),
        ("compare --seed -1", "--seed"),
        ("compare --y y", "for table files"),
        ("compare --device abacus", "abacus"),
        ("compare --out pool.csv", "not a folder"),
        ("compare measured.csv", "--y"),
        ("compare measured.csv --y yy", "Did you mean 'y'"),
        ("compare . --y y", "Cannot read"),
        ("score pool.csv --observed measured.csv --y y", "not an .npz"),
        ("score a.npz a.npz --observed measured.csv --y y", "Give each file once"),
        ("score a.npz --observed measured.csv", "--y"),
        ("score a.npz --observed absent.npy", "absent.npy"),
        ("score a.npz --observed y.npz", "an .npy file or a table"),
        ("select measured.csv --y y", "--pool"),
        (f"{SELECT} -q 26", "only 25 rows"),
        (f"{SELECT} --max-cost 5", "needs --cost"),
        (f"{SELECT} --cost a --max-cost nan", "above 0"),
        (f"{SELECT} --cost a", "row 2, column 'a'.*not above 0"),
        (f"{SELECT} --cost price", "no column 'price'"),
        (f"{SELECT} --ignore y", "is the response"),
        (f"{SELECT} --ignore a --ignore b", "no column that varies"),
        (f"{SELECT} --targets absent.csv", "absent.csv"),
        (f"{SELECT} --pending pool.csv", "pending already"),
        (f"{SELECT} --out picks.html", "ends in .csv"),
        (f"{SELECT} --device abacus", "abacus"),
        (f"{SELECT} --encoding nonsense", "not the name of an encoding"),
    ],
)
def test_bad_input_is_refused_before_fitting(line, message):
    result = cli(line, status=2)
    assert result.stdout == "" and "Fitting" not in result.stderr
    assert re.search(f"Error: .*{message}", result.stderr)


def test_a_constant_response_cannot_be_modelled():
    with_column("measured.csv", y="3")
    assert "constant (3 in all 15 rows)" in cli(COMPARE, status=2).stderr
    assert "first design" in " ".join(cli(SELECT).stderr.split())


@pytest.mark.parametrize(
    "out", ["pool.csv", "./new/../pool.csv", "soft.csv", "hard.csv", "here/measured.csv", "page.csv"]
)
def test_an_input_is_never_overwritten(out):
    Path("soft.csv").symlink_to("pool.csv")
    Path("hard.csv").hardlink_to("pool.csv")
    Path("page.html").hardlink_to("measured.csv")
    Path("here").symlink_to(".")
    before = Path("pool.csv").read_bytes(), Path("measured.csv").read_bytes()
    assert "would overwrite the input" in cli(f"{SELECT} --out {out}", status=2).stderr
    assert (Path("pool.csv").read_bytes(), Path("measured.csv").read_bytes()) == before


def test_an_input_in_the_output_folder_is_safe():
    Path("measured.csv").rename("table.csv")
    for line in ("compare table.csv --y y --id id --out .", "score a.npz --observed table.csv --y y --out ."):
        assert "would overwrite the input" in cli(line, status=2).stderr


def test_select_returns_rows_as_typed():
    result = cli(f"{SELECT} -q 4")
    header, *rows = csv.reader(io.StringIO(result.stdout))
    assert header == ["id", "a", "b", "pick", "prediction", "lower_95", "upper_95", "information_gain"]
    assert {",".join(row[:3]) for row in rows} < set(Path("pool.csv").read_text().splitlines())
    assert [row[3] for row in rows] == ["1", "2", "3", "4"]
    for _, a, b, _, _, lower, upper, gain in rows:
        assert float(lower) < -((float(a) - 1) ** 2) - (float(b) - 1) ** 2 < float(upper) and float(gain) > 0
    assert "targets default to the pool: all 25 rows" in result.stderr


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


def test_a_large_pool_is_sampled_for_targets(made, monkeypatch):
    monkeypatch.setattr(planning, "SAMPLED_TARGETS", 10)
    assert "a sample of 10 (seed 3) from the 25 rows" in cli(f"{SELECT} --seed 3").stderr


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


def test_a_batch_that_lost_its_leading_zeros_is_still_pending(made):
    pd.read_csv("pool.csv")[:24].to_csv("pending.csv", index=False)
    assert list(picks(f"{SELECT} --pending pending.csv").id) == ["024"]


def test_nothing_need_be_pending(made):
    Path("pending.csv").write_text("id,a,b\n")
    result = cli(f"{SELECT} --pending pending.csv")
    assert result.stdout == cli(SELECT).stdout and "nothing is pending" in result.stderr


def test_the_real_svgp_takes_over(monkeypatch):
    exact = picks(f"{SELECT} -q 25").set_index("id").prediction
    monkeypatch.setattr(contest, "EXACT_GP_ROWS", 9)
    sparse = picks(f"{SELECT} -q 25").set_index("id").prediction
    assert exact.corr(sparse) > 0.95
    assert "with the svgp model" in cli(f"{SELECT} -q 1").stderr
    assert json.loads(cli(f"{COMPARE} --models gp --json").stdout)[0]["model"] == "svgp"


def test_one_sheet_can_be_both_files(made, tables):
    pd.concat([tables, pd.read_csv("pool.csv", dtype=str)]).to_csv("all.csv", index=False)
    chosen = picks("select all.csv --y y --pool all.csv --id id -q 25")
    assert sorted(chosen.id) == [f"{i:03d}" for i in range(25)]
    assert "repeat measurements" in cli("select measured.csv --y y --pool measured.csv --id id").stderr


def test_text_stays_text_in_workbooks_and_pages(made):
    ids = ["007", "=A1", "<script>alert(1)</script>", "惑 é"]
    pd.read_csv("pool.csv")[:4].assign(id=ids).to_csv("pool.csv", index=False)
    pd.read_csv("measured.csv").rename(columns={"y": "<i>$^$"}).to_csv("measured.csv", index=False)
    line = SELECT.replace("--y y", "--y '<i>$^$' -q 4")
    assert sorted(picks(line).id) == sorted(ids)
    assert "--out picks.xlsx" in cli(f"{line} --out out/picks.csv").stderr
    assert sorted(ppcnb.read_table("out/picks.csv").id) == sorted(ids)
    assert "Warning" not in cli(f"{line} --out out/picks.xlsx").stderr
    _, *rows = openpyxl.load_workbook("out/picks.xlsx").active.rows
    assert sorted(row[0].value for row in rows) == sorted(ids)
    assert {tuple(cell.data_type for cell in row[:4]) for row in rows} == {("s", "n", "n", "n")}
    page = Path("out/picks.html").read_text(encoding="utf-8")
    assert "<script" not in page and "<i>" not in page and "<td>007</td>" in page


def test_auto_passes_over_poor_and_failing_models(made):
    made.broken = dict.fromkeys(["bbb", "nng", "fbnn", "dropout", "ensemble"], FitError("Diverged."))
    result = cli(f"{SELECT} --model auto", status=1)
    assert {request["name"] for request in made} == set(PAPER_MODELS)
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

    X = np.random.default_rng(0).uniform(-2, 2, (100, 2))
    y = X.sum(axis=1)
    assert "did better than" in backtest(X, Response(y), "max", Kernel, seed=0).verdict
    assert "did better than" in backtest(X, Response(y), "min", Kernel, seed=0).verdict
    assert backtest(X, Response(y), "max", Contrary, seed=0, strategy="thompson").table.advantage.iloc[-1] < 0


def test_gains_in_order_sum_to_batchmig():
    p = ppcnb.Predictive.from_samples(np.random.default_rng(0).normal(size=(9, 12)), noise_var=0.3)
    batch, targets = np.array([4, 0, 7]), np.arange(5, 12)
    totals = [batch_information(p, batch[:k], targets) for k in (1, 2, 3)]
    assert_allclose(planning.gains_in_order(p, batch, targets).cumsum(), totals)


def save_beliefs(names):
    rng = np.random.default_rng(0)
    for name in names:
        Path(name).parent.mkdir(exist_ok=True)
        ppcnb.Predictive.from_samples(rng.normal(size=(30, 15)), noise_var=0.5).save(name)


def test_score_reads_tables_and_names_models_by_file(tables):
    save_beliefs(["old/gp.npz", "new/gp.npz"])
    np.save("y.npy", tables[["y"]].to_numpy())
    np.savetxt("bare.txt", tables.y)
    sources = ("y.npy", "measured.csv --y y", "bare.txt")
    (answer,) = {cli(f"score old/gp.npz new/gp.npz --json --observed {source}").stdout for source in sources}
    assert {row["model"] for row in json.loads(answer)} == {"old/gp", "new/gp"}
    np.save("y.npy", np.arange(9))
    assert "15 points, but y has 9" in cli("score old/gp.npz --observed y.npy", status=2).stderr


def test_score_page_keeps_odd_names_as_text():
    save_beliefs(["<b>.npz", "$^$.npz"])
    cli("score '<b>.npz' '$^$.npz' --observed measured.csv --y y --out out")
    assert "<b>" not in Path("out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("line", ["--help", "score a.npz é.npz --observed measured.csv --y y"])
def test_light_commands_load_neither_torch_nor_matplotlib(line):
    save_beliefs(["a.npz", "é.npz"])
    ascii_terminal = os.environ | {"PYTHONIOENCODING": "ascii"}
    command = [sys.executable, "-X", "importtime", "-m", "ppcnb", *line.split()]
    result = subprocess.run(command, capture_output=True, env=ascii_terminal, check=True)
    imported = set(re.findall(r"\| +(\w+)", result.stderr.decode()))
    assert "click" in imported and not imported & {"torch", "matplotlib"} and result.stdout


def test_console_script_refuses_without_a_traceback():
    script = Path(sys.executable).with_name("ppcnb")
    result = subprocess.run([script, "score", "a.npz", "--observed", "y.npy"], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr == "Error: Cannot read y.npy: No such file or directory.\n"


def test_two_batches_can_be_pending(made):
    whole = picks(f"{SELECT} -q 6")
    cli(f"{SELECT} -q 2 --out one.csv")
    cli(f"{SELECT} -q 2 --pending one.csv --out two.csv")
    assert list(picks(f"{SELECT} -q 2 --pending one.csv --pending two.csv").id) == list(whole.id[4:])


def test_pending_rows_whose_results_are_in_count_once(made, tables):
    cli(f"{SELECT} -q 2 --out one.csv")
    results = pd.read_csv("one.csv", dtype=str)[["id", "a", "b"]].assign(y=-3)
    pd.concat([tables, results]).to_csv("measured.csv", index=False)
    result = cli(f"{SELECT} --pending one.csv")
    assert result.stdout == cli(SELECT).stdout and "no longer pending" in result.stderr


def test_results_typed_into_a_batch_are_not_overwritten(made):
    cli(f"{SELECT} -q 2 --out one.csv")
    with_column("one.csv", y=["3.5", ""])
    before = Path("one.csv").read_bytes()
    assert "would be lost" in cli(f"{SELECT} --out one.csv", status=2).stderr
    assert Path("one.csv").read_bytes() == before


def test_a_setting_that_differs_between_the_files_is_pointed_out(made):
    with_column("measured.csv", pressure="1")
    with_column("pool.csv", pressure="1.0")
    assert "pressure" not in cli(SELECT).stderr
    with_column("pool.csv", pressure="5")
    assert "'pressure' has other values here" in cli(SELECT).stderr


def test_a_failed_run_is_not_picked_again(made):
    with_column("pool.csv", y=["failed"] * 24 + [""])
    assert list(picks(SELECT).id) == ["024"]


def test_a_measured_id_with_other_inputs_is_pointed_out(made):
    with_column("pool.csv", id=["m3", *(f"p{i}" for i in range(24))])
    assert "row 2: the ID is a measured row's" in cli(SELECT).stderr


def test_a_response_in_percent_is_explained(made):
    with_column("measured.csv", y=[f"{40 + i * 7 % 15}%" for i in range(15)])
    assert "Predicting y (62% is 0.62)" in cli(SELECT).stderr


def test_amounts_that_are_carried_along_stay_numbers_in_a_workbook(made):
    with_column("pool.csv", price="12.5")
    cli(f"{SELECT} --ignore price --out picks.xlsx")
    header, first, *_ = openpyxl.load_workbook("picks.xlsx").active.values
    assert first[header.index("price")] == 12.5 and isinstance(first[0], str)
