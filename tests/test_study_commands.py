"""`python -m studies`: a run resumes, and shipping it merges its rows and records what made them."""

import json
import shlex
import shutil
import subprocess

import pytest
from click.testing import CliRunner
from pandas.testing import assert_frame_equal

from ppcnb.experiments import load_results, protocol
from ppcnb.experiments.protocol import RESULTS, VIEWS
from ppcnb.runner.folder import RunFolder
from studies.__main__ import main
from studies.common import running
from studies.common.shipping import read_record
from studies.common.study import load_study, study_names

pytestmark = pytest.mark.usefixtures("cheap")
RANDOM = "--datasets suzuki_b1 --methods random"


def studies(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


@pytest.fixture(autouse=True)
def clone(tmp_path, monkeypatch):
    """A git repository of one commit in place of ours, and a copy of the results to ship into."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(running, "ROOT", tmp_path)
    who = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", *who, "commit", "-q", "--allow-empty", "-m", "first"], check=True)
    copy = shutil.copytree(RESULTS, tmp_path / "results", ignore=shutil.ignore_patterns("*.npz", "toy*"))
    monkeypatch.setattr(protocol, "RESULTS", copy)


def test_every_shipped_table_has_one_study_and_every_study_a_record():
    declared = [table for name in study_names() for table in load_study(name).tables]
    shipped = {*VIEWS, *(path.stem for path in RESULTS.glob("*.csv"))} - {"scores", "references"}
    assert sorted(declared) == sorted(shipped)
    assert sorted(path.stem for path in RESULTS.glob("*.json")) == study_names()
    for name in study_names():
        runs = read_record(name)["runs"]
        assert runs and all(run["command"] and ("commit" in run or "shipped_in" in run) for run in runs)


def test_shipping_adds_rows_and_records_the_commands_that_made_them(lab, tmp_path):
    before, earlier = load_results("fronts"), read_record("fronts")
    assert "1 tasks done" in studies(f"run fronts {tmp_path}/a {RANDOM} --seeds 21").stdout
    assert "0 tasks done" in studies(f"run fronts a {RANDOM} --seeds 21,21").stdout
    (tmp_path / "studies").mkdir()
    (tmp_path / "studies" / "new.py").touch()
    assert "2 tasks done, 1 already" in studies(f"run fronts a {RANDOM} --seeds 20-22").stdout
    studies("ship a")
    assert str(load_study("fronts").summary()) in studies("ship a").stdout

    after = load_results("fronts")
    assert len(after) == len(before) + 2 * 9
    kept = after[after.seed <= 20].reset_index(drop=True)
    assert_frame_equal(kept.drop(columns="seconds"), before.drop(columns="seconds"))
    record = read_record("fronts", protocol.RESULTS)
    *old, first, second = record["runs"]
    assert old == earlier["runs"] and record["notes"] == earlier["notes"]
    assert str(tmp_path) not in json.dumps(record)
    assert first["command"] == f"python -m studies run fronts DIR --seeds 21 {RANDOM}"
    assert (first["uncommitted_changes"], second["uncommitted_changes"]) == (False, True)
    assert subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).startswith(first["commit"])

    studies(second["command"].removeprefix("python -m studies"))
    again, original = (RunFolder(name).tables()["fronts"].drop(columns="seconds") for name in ("DIR", "a"))
    assert_frame_equal(again, original)


def test_rows_that_no_logged_command_made_are_not_shipped(lab, tmp_path):
    studies(f"run fronts a {RANDOM} --seeds 21")
    (tmp_path / "a" / running.LOG).unlink()
    refusal = studies("ship a")
    assert refusal.exit_code == 2 and "command and commit are unknown" in refusal.stderr
    assert (protocol.RESULTS / "fronts.csv").read_bytes() == (RESULTS / "fronts.csv").read_bytes()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run front a", "No such command"),
        ("run fronts a --methods best", "--methods"),
        ("run fronts a --seeds many", "--seeds"),
        ("run fronts a", "Set PPCNB_LAB"),
        ("run tal a --part both", "--part"),
        ("ship .", "no readable study.json"),
    ],
)
def test_bad_input_is_refused_by_its_cause(line, cause, tmp_path, monkeypatch):
    monkeypatch.delenv("PPCNB_LAB", raising=False)
    refusal = studies(line)
    assert refusal.exit_code == 2 and cause in refusal.stderr and not (tmp_path / "a").exists()
