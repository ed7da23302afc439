"""What a guide shows is all that a reader needs: its blocks and downloads alone give what it shows."""

import html
import re
import subprocess
import sys
from urllib.request import urlopen

import nbformat
import pytest
from nbformat import v4
from notebooks import ROOT, execute, name_of
from staleness import is_stale

# The page in reading order: its blocks of code, the files that it offers, and its outputs.
BLOCKS = """() => [...document.querySelectorAll(
    'main :is(pre.python, pre.sh, .cell-output, a[href*="downloads/"], a[href^="data:"][download])'
)].filter(node => !node.closest('.code-with-filename')).map(node => ({
    kind: node.matches('a') ? 'file' : node.matches('.sh') ? 'shell'
        : node.matches('pre') ? 'python' : 'output',
    text: node.querySelector('img') ? 'figure' : node.matches('pre') ? node.textContent : node.innerText,
    address: node.href,
    name: node.download || node.href?.split('/').pop(),
}))"""
REFERENCE = [path for path in sorted(ROOT.glob("nbs/6_guides/*.ipynb")) if "default_exp" in path.read_text()]


def as_pasted(blocks):
    """A cell for each thing that a reader does, with the outputs that the page shows after it."""
    cells = []
    for block in blocks:
        if block["kind"] == "output":
            cells[-1].outputs.append(v4.new_output("stream", text=block["text"]))
        elif block["kind"] == "python":
            cells.append(v4.new_code_cell(block["text"]))
        elif block["kind"] == "shell":
            cells.append(v4.new_code_cell(f"%%sh -e\nexec 2>&1\n{block['text']}"))
        else:
            with urlopen(block["address"]) as download:
                contents = download.read()
            if not block["name"].endswith(".html"):  # a report is the guide's result, not its input
                save = f"with open({block['name']!r}, 'wb') as _file: _file.write({contents!r})"
                cells.append(v4.new_code_cell(save))
    return cells


def as_read(cell):
    """The cell with its HTML outputs as the text that a reader sees."""
    for output in cell.outputs:
        if markup := output.get("data", {}).get("text/html"):
            text = re.sub(r"<style.*?</style>|<[^>]+>", " ", markup, flags=re.DOTALL)
            output.data = {"text/plain": html.unescape(text)}
    return cell


@pytest.mark.parametrize(
    "name", ["tour", "own_model", "6_guides/benchmark", "campaign", "command_line", "choose_labels"]
)
def test_a_guide_runs_as_shown(opened, tmp_path, name):
    shown = as_pasted(opened(name).evaluate(BLOCKS))
    assert sum(bool(cell.outputs) for cell in shown) >= 3
    nbformat.write(v4.new_notebook(cells=shown), path := tmp_path / "pasted.ipynb")
    for got, expected in zip(execute(path).cells, shown, strict=True):
        assert not (expected.outputs and is_stale(as_read(got), expected)), f"{got.source}\n{got.outputs}"


def test_the_copy_button_gives_the_command(opened):
    page = opened("campaign")
    block = page.locator(".code-copy-outer-scaffold:has(pre.sh)").first
    block.locator(".code-copy-button").click()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.startswith("ppcnb select") and copied == block.locator("pre").text_content()


@pytest.mark.parametrize("path", REFERENCE, ids=lambda path: path.stem)
def test_each_reference_example_stands_alone(opened, tmp_path, path):
    """It uses no name but its own and those set up at the top of the page."""
    sections = opened(f"6_guides/{name_of(path)}").evaluate(
        """() => [...document.querySelectorAll('main .cell:not(.exported) pre.python')]
            .map(code => [code.closest('section.level2')?.id ?? '', code.textContent])"""
    )
    top = [code for section, code in sections if not section]
    for name in {section for section, _ in sections}:
        own = [code for section, code in sections if section and section == name]
        (tmp_path / f"example_{name}.py").write_text("\n".join(top + own))
    assert len(sections) > 2
    check = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F821", tmp_path]
    result = subprocess.run(check, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
