"""The sdist and the wheel. Run by `make test-package`."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import zipfile
from email import message_from_bytes

import pytest
from notebooks import ROOT
from packaging.requirements import Requirement


def python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *arguments], check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


@pytest.fixture(scope="session")
def offline():
    """Overrides the one in conftest.py: installing needs the package index."""


@pytest.fixture(scope="module")
def wheel():
    shutil.rmtree(ROOT / "dist", ignore_errors=True)
    python("-m", "build", cwd=ROOT)  # builds the wheel from the sdist, and so tests both
    return next((ROOT / "dist").glob("*.whl"))


def test_twine_accepts_both(wheel):
    assert python("-m", "twine", "check", "--strict", *wheel.parent.iterdir()).count("PASSED") == 2


def test_the_wheel_carries_types_and_results_and_no_development_tools(wheel):
    results = {path.relative_to(ROOT).as_posix() for path in ROOT.glob("ppcnb/results/**/*.*")}
    with zipfile.ZipFile(wheel) as archive:
        assert results and results | {"ppcnb/py.typed", "ppcnb/__init__.pyi"} <= set(archive.namelist())
        metadata = message_from_bytes(
            archive.read(next(n for n in archive.namelist() if n.endswith("METADATA")))
        )
    required = {need.name for need in map(Requirement, metadata.get_all("Requires-Dist")) if not need.marker}
    assert "torch" in required
    assert not required & {
        "nbdev",
        "fastcore",
        "pytest",
        "jupyterlab",
        "ruff",
        "mypy",
        "botorch",
        "distributed",
    }


def links_in(description):
    return re.findall(r"\]\((.*?)\)", description)


def test_the_description_has_no_link_that_needs_a_clone(wheel):
    (path,) = (path / "METADATA" for path in zipfile.Path(wheel).iterdir() if path.name.endswith("dist-info"))
    description = message_from_bytes(path.read_bytes()).get_payload()
    assert "## Install" in description
    assert [link for link in links_in(description) if not link.startswith("https://")] == []


def test_with_a_repository_the_description_links_to_its_files(monkeypatch):
    monkeypatch.setattr("setuptools.setup", lambda **fields: None)
    describe, readme = runpy.run_path(ROOT / "setup.py")["description"], (ROOT / "README.md").read_text()
    links = links_in(describe(readme, "https://example.org/ppcnb/"))
    assert len(links) == len(links_in(readme)) > 10
    for link in links:
        route, path = re.fullmatch(r"https://example.org/ppcnb/(\w+)/main/([^#]+).*", link).groups()
        assert (ROOT / path).is_file() and route == ("raw" if path.endswith(".png") else "blob")


def install(source, fresh, *options):
    constraints = ROOT / "constraints.txt"
    python(
        "-m",
        "pip",
        "--python",
        fresh / "python",
        "install",
        "-q",
        "--no-compile",
        "-c",
        constraints,
        *options,
        source,
    )


@pytest.fixture(scope="module")
def fresh(wheel, tmp_path_factory):
    """The scripts of a new environment that holds the wheel and what it requires."""
    python("-m", "venv", "--without-pip", folder := tmp_path_factory.mktemp("venv"))
    install(wheel, folder / "bin")
    return folder / "bin"


def printed_by(*command, cwd):
    environment = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "PPCNB_DATA")}
    return subprocess.check_output(command, cwd=cwd, env=environment, text=True)


def test_the_main_job_runs_from_the_wheel(fresh, tmp_path):
    demo = "compare ishigami --train 50 --json --out out"
    table = json.loads(printed_by(fresh / "ppcnb", *demo.split(), cwd=tmp_path))
    assert len(table) == 9 and table[0]["free_gain"] > 0.03
    assert list((tmp_path / "out").glob("*.png"))
    code = "from ppcnb.experiments import leaderboard; print(leaderboard())"
    assert "committee" in printed_by(fresh / "python", "-c", code, cwd=tmp_path)


def test_the_main_job_runs_from_a_git_url(fresh, tmp_path):
    install(f"git+{ROOT.as_uri()}", fresh, "--no-deps", "--force-reinstall")
    printed = printed_by(fresh / "ppcnb", "compare", "--json", "--models", "gp,bgp", cwd=tmp_path)
    assert len(json.loads(printed)) == 2
