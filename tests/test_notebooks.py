"""Every notebook runs, and what it stores is fit to publish."""

import base64
import io
import json
import re

import nbformat
import numpy as np
import pytest
from notebooks import ROOT, all_notebooks, compact, execute
from PIL import Image

from ppcnb.experiments import load_results
from ppcnb.plots.studies import plot_study_curves

each_notebook = pytest.mark.parametrize("path", all_notebooks(), ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def complaints(notebook):
    return [o for o in outputs(notebook) if o.output_type == "error" or o.get("name") == "stderr"]


def test_notebooks_are_found():
    assert ROOT / "nbs" / "index.ipynb" in all_notebooks()


@each_notebook
def test_runs_top_to_bottom(path):
    notebook = execute(path)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    stored = nbformat.read(path, as_version=4)
    for fresh, kept in zip(notebook.cells, stored.cells):
        shown = [o for o in fresh.get("outputs", []) if o.get("name") != "stderr"]
        assert bool(shown) == bool(kept.get("outputs")), f"stale outputs; run make refresh:\n{kept.source}"


@each_notebook
def test_stored_outputs_are_clean(path):
    notebook = nbformat.read(path, as_version=4)
    assert complaints(notebook) == []
    for output in outputs(notebook):
        output.get("data", {}).pop("image/png", None)
    assert not re.search(r"(?<![\w.~])/(home|root|Users|work|tmp)/", json.dumps(outputs(notebook)))
    assert path.stat().st_size < 400_000


def test_a_large_figure_is_stored_smaller_and_looks_the_same():
    figure = plot_study_curves(load_results("tal").query("part == 'acquisitions'"))
    drawn = base64.b64encode(figure._repr_png_()).decode()
    stored = compact(drawn)
    before, after = (
        np.asarray(Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB"), int)
        for png in (drawn, stored)
    )
    assert len(stored) < len(drawn) / 2
    assert np.abs(after - before).max() < 32
