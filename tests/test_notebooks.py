"""Every notebook runs, and what it stores is fit to publish."""

import base64
import io
import json
import re

import nbformat
import numpy as np
import pytest
from notebooks import ROOT, all_notebooks, code_digest, compact, execute
from PIL import Image
from staleness import arithmetic, is_stale

from ppcnb.experiments import load_results
from ppcnb.plots.figures import plot_study_curves
from ppcnb.tal import learning_curves

each_notebook = pytest.mark.parametrize("path", all_notebooks(), ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def complaints(notebook):
    return [o for o in outputs(notebook) if o.output_type == "error" or o.get("name") == "stderr"]


def test_notebooks_are_found():
    assert ROOT / "nbs" / "index.ipynb" in all_notebooks()


@pytest.mark.parametrize(
    ("now", "exact", "stale"),
    [
        ("gp leads by 0.21", False, False),
        ("gp leads by 0.21", True, True),
        ("gp leads by -0.20", True, True),
        ("gp leads by 0.90", False, True),
        ("gp leads by -0.20", False, True),
        ("gp leads by 0.20 3.1 s", True, False),
        ("no model could be fitted", False, True),
        ("", False, True),
    ],
)
def test_stale_outputs_are_told_from_rounding(now, exact, stale):
    fresh, kept = ({"outputs": [{"text": text}] * bool(text)} for text in (now, "gp leads by 0.20"))
    assert is_stale(fresh, kept, exact) == stale


@pytest.mark.parametrize(("number", "stale"), [("0.00", False), ("0.001", True), ("0.01", True)])
def test_only_the_sign_of_a_zero_may_change(number, stale):
    fresh, kept = ({"outputs": [{"text": f"kl {sign}{number}"}]} for sign in ("", "-"))
    assert is_stale(fresh, kept, exact=True) == stale


@pytest.mark.parametrize(("call", "stale"), [("warned()", True), ("warned(required=False)", False)])
def test_only_a_required_warning_is_missed(call, stale):
    warning, figure = {"text": "Warning: nuts diverged.\n"}, {"data": {"image/png": ""}}
    fresh, kept = ({"source": f"with {call}:", "outputs": each} for each in ([figure], [warning, figure]))
    assert is_stale(fresh, kept) == stale


@each_notebook
def test_runs_top_to_bottom(path):
    notebook, stored = execute(path), nbformat.read(path, as_version=4)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    assert stored.metadata.get("outputs_of") == code_digest(stored), "its code has changed; run make refresh"
    only_reads_tables = path.name[0] in "56" and bool(
        re.search("results|claims|leaderboard|speed", path.stem)
    )
    exact = only_reads_tables or stored.metadata.get("arithmetic") == arithmetic()
    for fresh, kept in zip(notebook.cells, stored.cells):
        assert not is_stale(fresh, kept, exact), f"stale outputs; run make refresh:\n{kept.source}"


@each_notebook
def test_stored_outputs_are_clean(path):
    notebook = nbformat.read(path, as_version=4)
    assert complaints(notebook) == []
    for output in outputs(notebook):
        if figure := output.get("data", {}).pop("image/png", None):
            assert base64.b64decode(figure).startswith(b"\x89PNG"), "Quarto would stop at this figure"
    assert not re.search(r"(?<![\w.~])/(home|root|Users|work|tmp)/", json.dumps(outputs(notebook)))
    assert path.stat().st_size < 400_000


def test_a_large_figure_is_stored_smaller_and_looks_the_same():
    figure = plot_study_curves(
        load_results("tal").query("part == 'acquisitions'").groupby("dataset").apply(learning_curves)
    )
    drawn = base64.b64encode(figure._repr_png_()).decode()
    stored = compact(drawn)
    before, after = (
        np.asarray(Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB"), int)
        for png in (drawn, stored)
    )
    assert len(stored) < len(drawn) / 2
    assert np.abs(after - before).max() < 32
