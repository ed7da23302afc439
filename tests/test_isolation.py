"""No test reaches the network, or sees the benchmark files without asking for them."""

import subprocess
import sys

import nbformat
import pytest
from notebooks import execute

from ppcnb.data.datasets import data_folders

# Python announces each connection in this way before it makes it. Here only the announcement is made.
ANNOUNCE = "import sys; sys.audit('socket.connect', None, ('elsewhere.invalid', 443))"
REFUSAL = "A test tried to reach elsewhere.invalid"


def benchmark_files():
    return [file for folder in data_folders() for file in folder.glob("*.txt")]


def test_a_test_is_stopped():
    with pytest.raises(BaseException, match=REFUSAL):
        exec(ANNOUNCE)


def test_a_subprocess_is_stopped():
    assert REFUSAL in subprocess.run([sys.executable, "-c", ANNOUNCE], capture_output=True, text=True).stderr


def test_a_notebook_is_stopped(tmp_path):
    cell = nbformat.v4.new_code_cell(
        f"try:\n    {ANNOUNCE}\nexcept BaseException as error:\n    print(error)"
    )
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "online.ipynb")
    assert REFUSAL in execute(tmp_path / "online.ipynb").cells[0].outputs[0].text


def test_the_benchmark_files_are_seen_by_a_test_that_asks(uci):
    assert len(benchmark_files()) >= 8


def test_and_by_no_other():
    assert benchmark_files() == []
