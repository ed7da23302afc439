"""`ppcnb compare` and `ppcnb score` as a user meets them: streams, exit statuses and files."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from command_line import cli, strict_json
from notebooks import ROOT
from numpy.testing import assert_allclose

import ppcnb
from ppcnb.models.registry import PAPER_MODELS, make_model
from ppcnb.reports.rankings import TERMS
from ppcnb.support.checks import FitError

pytestmark = pytest.mark.usefixtures("tables")

COMPARE = "compare measured.csv --y y --id id"


def test_score_reproduces_what_compare_saved():
    table = strict_json(cli("compare --models gp,laplace --out new/dir --json").stdout)
    again = cli("score new/dir/laplace.npz new/dir/gp.npz --observed new/dir/observed.npy --json")
    assert {"model", "xll", "xllr", "xll_gain", "log_likelihood", "rmse"} <= set(table[0])
    pd.testing.assert_frame_equal(pd.DataFrame(strict_json(again.stdout)), pd.DataFrame(table))
    pd.testing.assert_frame_equal(pd.read_csv("new/dir/table.csv"), pd.DataFrame(table))
    assert_allclose(np.load("new/dir/observed.npy"), ppcnb.load_dataset("diabetes").split(1).test.y)
    assert Path("new/dir/comparison.png").read_bytes().startswith(b"\x89PNG")
    page = Path("new/dir/report.html").read_text(encoding="utf-8")
    assert "has the highest free_gain" in page and "<h2>1. Whose correlations are best?</h2>" in page
    assert "<dt>gp</dt><dd>an exact Gaussian process</dd>" in page
    assert [link[:11] for link in re.findall(r'(?:src|href)="([^"]*)"', page)] == ["data:image/"] * 2
    over = cli("score new/dir/gp.npz --observed new/dir/observed.npy --out new/dir", status=2)
    assert "holds the results of ppcnb compare" in over.stderr
    assert Path("new/dir/report.html").read_text(encoding="utf-8") == page


def test_compare_defaults(made):
    result = cli("compare")
    assert {request["name"] for request in made} == {*PAPER_MODELS, "bgp", "blind"}
    assert {request["budget"] for request in made} == {"quick"}
    assert re.findall(r"^(\d)\. [\w ]+\?", result.stdout, re.MULTILINE) == ["1", "2", "3"]
    assert "Fitting" in result.stderr and "Fitting" not in result.stdout


@pytest.mark.parametrize("budget", ["quick", "standard"])
def test_paper_settings_apply_above_the_quick_budget(made, uci, budget):
    cli(f"compare yacht --models bbb --budget {budget} --device cpu:0")
    settings = {} if budget == "quick" else ppcnb.experiments.paper_settings("bbb", "yacht")
    assert made[-1] == {"name": "bbb", "budget": budget, "seed": 1, "device": "cpu:0", **settings}
    assert ("width" in made[-1]) == (budget == "standard")


def test_the_report_explains_every_column():
    rng = np.random.default_rng(0)
    p = ppcnb.Predictive.from_samples(rng.normal(size=(50, 20)).cumsum(1), noise_var=1)
    columns = ppcnb.compare({"walk": p}, rng.normal(size=20)).table.columns
    assert set(columns) == set(", ".join(TERMS).split(", "))


def test_hmc_is_as_narrow_as_in_the_studies(made, uci):
    cli("compare kin8nm --models hmc --budget standard")
    assert made[-1]["width"] == 50 < ppcnb.experiments.paper_settings("hmc", "kin8nm")["width"]


def test_repeats_pool_the_splits(made):
    line = f"{COMPARE} --models gp,bbb"
    each = [
        {r["model"]: r["xll"] for r in json.loads(cli(f"{line} --seed {s} --repeats 1 --json").stdout)}
        for s in (4, 5)
    ]
    cli(f"{line} --seed 4 --repeats 2 --out out")
    assert "splits share rows" in Path("out/report.html").read_text(encoding="utf-8")
    assert_allclose(pd.read_csv("out/table.csv", index_col=0).xll["gp"], np.mean([x["gp"] for x in each]))
    second = cli("score out/seed-5/gp.npz out/seed-5/bbb.npz --observed out/seed-5/observed.npy --json")
    assert {row["model"]: row["xll"] for row in json.loads(second.stdout)} == pytest.approx(each[1])


def test_the_papers_seven_have_a_name(made):
    assert {row["model"] for row in json.loads(cli("compare --models paper --json").stdout)} == set(
        PAPER_MODELS
    )


def test_the_demo_shows_correlations_that_help():
    line = re.search(r"ppcnb (compare .*) --out", (ROOT / "Makefile").read_text())[1]
    said = " ".join(cli(f"{line} --models bgp,blind").stdout.split())
    assert "Do the correlations help? Yes." in said


def test_a_fit_that_did_not_converge_is_marked_and_never_recommended(monkeypatch):
    def make(name, budget, seed, **settings):
        model = make_model("bgp" if name == "hmc" else name, budget, seed)
        return SimpleNamespace(fit=model.fit, predict=model.predict, diagnostics={"mixed": name != "hmc"})

    monkeypatch.setattr("ppcnb.models.factories.make_model", make)
    fitted = cli("compare ishigami --train 60 --models hmc,blind --out out").stdout
    caution, answers = fitted.split("\n\n", 3)[2:]
    assert fitted.index("hmc (not converged)") < fitted.index("\nblind")
    assert "hmc did not converge" in caution and "hmc" not in answers
    assert pd.read_csv("out/table.csv").converged.tolist() == [False, True]
    assert ">hmc (not converged)</td>" in Path("out/report.html").read_text(encoding="utf-8")
    scored = strict_json(cli("score out/hmc.npz out/blind.npz --observed out/observed.npy --json").stdout)
    assert [row["converged"] for row in scored] == [False, True]


def test_short_chains_report_that_they_did_not_mix(tables):
    with pytest.warns(ppcnb.PPCWarning, match="mixed poorly"):
        model = make_model("hmc", "quick", steps=16, leapfrog=1).fit(tables[["a", "b"]], tables.y)
    assert model.diagnostics["mixed"] is False


@pytest.mark.parametrize(("step", "count"), [("unlink", 1), ("replace", 1), ("replace", 6)])
def test_an_interrupted_save_never_mixes_two_runs(made, monkeypatch, step, count):
    line = f"{COMPARE} --models gp,bbb --repeats 1"
    runs = []
    for folder, seed in (("new", 2), ("out", 1)):
        cli(f"{line} --seed {seed} --out {folder}")
        runs.append({path.name: path.read_bytes() for path in Path(folder).glob("[!.]*")})
    real, calls = getattr(Path, step), []

    def interrupted(path, *target, **options):
        real(path, *target, **options)
        if not Path(*target or [path]).name.startswith("."):
            calls.append(path)
            if len(calls) == count:
                raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Path, step, interrupted)
        cli(f"{line} --seed 2 --out out", status=130)
    left = {path.name: path.read_bytes() for path in Path("out").glob("[!.]*") if path.suffix != ".npz"}
    assert any(left.items() <= run.items() for run in runs)
    cli("score out/gp.npz --observed out/observed.npy", status=2)
    cli(f"{line} --seed 2 --out out")


def test_both_commands_rank_by_the_papers_score_when_asked(made):
    fitted = strict_json(
        cli(f"{COMPARE} --repeats 1 --models gp,hmc --scale reference --json --out out").stdout
    )
    assert_allclose(fitted[1]["gap"], fitted[0]["xll"] - fitted[1]["xll"])
    scored = cli("score out/gp.npz out/hmc.npz --observed out/observed.npy --scale reference --json")
    pd.testing.assert_frame_equal(pd.DataFrame(strict_json(scored.stdout)), pd.DataFrame(fitted))
    assert 'xll</th><th scope="col">gap<' in Path("out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("error", [FitError("Diverged."), RuntimeError("Diverged.\nMore")])
def test_one_failing_model_loses_no_other(made, error):
    made.broken = {"bbb": error}
    result = cli(f"{COMPARE} --models gp,bbb,nng --json --out out", status=1)
    assert {row["model"] for row in json.loads(result.stdout)} == {"gp", "nng"}
    assert re.search("Warning: bbb failed.*Diverged.\n", result.stderr)
    assert {path.stem for path in Path("out").glob("*.npz")} == {"gp", "nng"}
    assert list(json.loads(Path("out/run.json").read_text())["failures"]) == ["bbb"]
    assert "bbb failed" in Path("out/report.html").read_text(encoding="utf-8")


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
        (f"{COMPARE} --split last --repeats 2", "always tests the same rows"),
        (f"{COMPARE} --split shift --folds 2", "not both"),
        (f"{COMPARE} --train 12", "fewer than 5 to test"),
        (f"{COMPARE} --group lot", "no column 'lot'"),
        (f"{COMPARE} --group y", "is the response"),
        ("compare --split last", "for table files"),
        ("compare diabetes measured.csv", "for table files"),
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
    ],
)
def test_bad_input_is_refused_before_fitting(line, message):
    result = cli(line, status=2)
    assert result.stdout == "" and "Fitting" not in result.stderr
    assert re.search(f"Error: .*{message}", result.stderr)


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


def test_an_input_in_the_output_folder_is_safe():
    Path("measured.csv").rename("table.csv")
    for line in ("compare table.csv --y y --id id --out .", "score a.npz --observed table.csv --y y --out ."):
        assert "would overwrite the input" in cli(line, status=2).stderr


@pytest.mark.parametrize("line", ["--help", "score a.npz é.npz --observed measured.csv --y y"])
def test_light_commands_load_neither_torch_nor_matplotlib(line):
    save_beliefs(["a.npz", "é.npz"])
    ascii_terminal = os.environ | {"PYTHONIOENCODING": "ascii"}
    command = [sys.executable, "-X", "importtime", "-m", "ppcnb", *line.split()]
    result = subprocess.run(command, capture_output=True, env=ascii_terminal, check=True)
    imported = set(re.findall(r"\| +(\w+)", result.stderr.decode()))
    assert "click" in imported and not imported & {"torch", "matplotlib"} and result.stdout
    assert ("pandas" in imported) == (line != "--help")
