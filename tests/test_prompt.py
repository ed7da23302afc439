"""The tour and the README's examples, typed line by line at Python's prompt, give what the pages show."""

import os
import re
import sys

import nbformat
import pexpect
import pytest
from notebooks import ROOT, notebook_named
from pexpect.replwrap import REPLWrapper
from staleness import arithmetic, is_stale, shown

# A matplotlib backend that says when a window would open.
BACKEND = """
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg as FigureCanvas

def show(block=None):
    print("figure " * len(pyplot.get_fignums()))
    pyplot.close("all")
"""


@pytest.fixture
def typed(tmp_path):
    """Types a block at a new prompt, and returns what Python printed. An unfinished block raises."""
    (tmp_path / "window.py").write_text(BACKEND)
    settings = {"MPLBACKEND": "module://window", "PPCNB_PROGRESS": "0", "PYTHON_BASIC_REPL": "1"}
    environment = os.environ | settings | {"TERM": "dumb", "HOME": str(tmp_path), "COLUMNS": "120"}
    options = {"cwd": tmp_path, "env": environment, "echo": False, "encoding": "utf-8"}
    with pexpect.spawn(sys.executable, ["-q"], **options) as python:
        python.delaybeforesend = None
        prompt = REPLWrapper(python, ">>> ", "import sys; sys.ps1={0!r}; sys.ps2={1!r}")
        yield lambda block: prompt.run_command(block, timeout=600)
        python.sendeof()  # a signal would allow only a moment to exit, which is too little on a busy machine
        python.expect(pexpect.EOF, timeout=60)
        python.wait()


def blocks_of(notebook):
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    return [cell for cell in code if not re.search(r"^#\| (hide|echo: false)", cell.source, re.MULTILINE)]


@pytest.mark.parametrize("name", ["index", "tour"])
def test_the_prompt_gives_what_the_page_shows(typed, name):
    notebook = nbformat.read(notebook_named(name), as_version=4)
    blocks, exact = blocks_of(notebook), notebook.metadata["arithmetic"] == arithmetic()
    assert len(blocks) >= 2
    for cell in blocks:
        assert name != "index" or f"```python\n{cell.source}\n```" in (ROOT / "README.md").read_text()
        # A script would not show the value of a last expression.
        assert "execute_result" not in [output.output_type for output in cell.outputs]
        printed = re.sub(r"^<.* at 0x\w+>", "", typed(cell.source), flags=re.MULTILINE)  # the prompt's echoes
        assert not re.search("Error|Warning", printed), printed
        assert not is_stale({"outputs": [{"text": f"{printed} "}]}, cell, exact), (printed, shown(cell))


def test_a_block_that_only_runs_as_a_script_is_noticed(typed):
    assert "SyntaxError" in typed("for k in range(2):\n    pass\nprint(k)")
