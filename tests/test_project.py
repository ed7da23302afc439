"""The package and the README are what the notebooks export, and imports point one way."""

import ast
import inspect
import re
import shutil
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path

import nbformat
import pytest
from notebooks import ROOT, all_notebooks
from pages import released_addresses
from reading import orders
from readme import readme_files
from reference import completed, parameters_of

NAMESPACES = ["ppcnb", *(f"ppcnb.{name}" for name in ("models", "metrics", "tal", "adapters", "experiments"))]

# A module may import from its own part and from lower layers.
LAYERS = [
    {"support"},
    {"core"},
    {"data", "tables", "kernels", "plots"},
    {"metrics"},
    {"models"},
    {"tal", "adapters"},
    {"planning", "runner"},
    {"experiments", "reports"},
    {"cli"},
    {"teaching", "__main__"},
]
LAYER_OF = {part: number for number, parts in enumerate(LAYERS) for part in parts}


def sources(root):
    return {path.relative_to(root).as_posix(): path.read_text() for path in root.glob("ppcnb/**/*.py")}


def test_the_package_is_what_the_notebooks_export(tmp_path):
    shutil.copytree(ROOT / "nbs", tmp_path / "nbs")
    for name in ("pyproject.toml", "settings.ini"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "ppcnb").mkdir()
    shutil.copy(ROOT / "ppcnb/__main__.py", tmp_path / "ppcnb")  # the one module that is kept by hand
    subprocess.run([Path(sys.executable).with_name("nbdev-export")], cwd=tmp_path, check=True)
    exported, kept = sources(tmp_path), sources(ROOT)
    assert sorted(exported) == sorted(kept)
    assert [name for name in kept if kept[name] != exported[name]] == [], "run make export"


def test_the_readme_is_what_its_notebook_exports():
    for name, contents in readme_files().items():
        assert (ROOT / name).read_bytes() == contents, "run make export"


MODULES = {
    ".".join(path.relative_to(ROOT / "ppcnb").with_suffix("").parts): path
    for path in ROOT.glob("ppcnb/**/*.py")
    if path.stem not in ("__init__", "_modidx")  # the namespaces only list names
}


def imports_of(module):
    """Each module of ppcnb that this one imports, at its top or within a function."""
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.ImportFrom):
            source = resolve_name(
                "." * node.level + (node.module or ""), f"ppcnb.{module}".rpartition(".")[0]
            )
            for name in (f"{source}.{alias.name}" for alias in node.names if source.startswith("ppcnb")):
                name = name.removeprefix("ppcnb.")
                yield name if name in MODULES else name.rpartition(".")[0]


def test_imports_point_down():
    wrong = set()
    for module in MODULES:
        for other in imports_of(module):
            own, part = module.split(".")[0], other.split(".")[0]
            if not (other in MODULES and (part == own or LAYER_OF[part] < LAYER_OF[own])):
                wrong.add(f"{module} imports {other}")
    assert wrong == set()


def test_imports_make_no_circle():
    graph = {module: set(imports_of(module)) for module in MODULES}
    assert set(TopologicalSorter(graph).static_order()) == set(MODULES)


def test_each_notebook_has_a_number_of_its_own_chapter():
    pages = [path for path in all_notebooks() if path.stem != "index"]
    assert all(re.match(rf"{path.parent.name[0]}\d\d_", path.stem) for path in pages)
    assert len({path.stem[:3] for path in pages}) == len(pages)


def test_the_site_names_only_pages_that_exist():
    assert {*released_addresses().values(), *orders()[0]} <= set(all_notebooks())


@pytest.mark.parametrize("namespace", NAMESPACES)
def test_each_public_name_has_its_arguments_explained_and_an_example(namespace):
    module = import_module(namespace)
    page = re.search(r"nbs/\S+ipynb", inspect.getsource(module))[0]
    cells = completed(nbformat.read(ROOT / page, as_version=4)).cells
    sections = {
        cell.source.split("`")[1]: k for k, cell in enumerate(cells) if cell.source.startswith("## `")
    }
    subpackages = {name.removeprefix("ppcnb.") for name in NAMESPACES}
    elsewhere = subpackages if namespace == "ppcnb" else set(import_module("ppcnb").__all__)
    assert module.__all__ and set(sections) == set(module.__all__) - elsewhere <= set(dir(module))
    for name, place in sections.items():
        prose = cells[place].source.split("```")[2]
        assert [
            p.name for p in parameters_of(getattr(module, name)) if not re.search(f"`{p.name}[`=]", prose)
        ] == [], name
        assert cells[place + 1].outputs, name


def test_scoring_loads_neither_torch_nor_matplotlib():
    code = """
import sys, numpy as np, ppcnb
draws = np.random.default_rng(0).normal(size=(50, 20)).cumsum(1)
p = ppcnb.Predictive.from_samples(draws, noise_var=1)
ppcnb.compare({"a": p, "b": p}, draws[0]).table
assert not {"torch", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
