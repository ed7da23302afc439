"""Renders the site into _docs/. Arguments are the command that runs Quarto; the default is `quarto`."""

import ast
import inspect
import json
import re
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import nbformat
import yaml
from nbformat import NotebookNode, v4
from notebooks import ROOT, all_notebooks

from ppcnb.models.regressor import Regressor

WORK, SITE = ROOT / "_proc", ROOT / "_docs"


def chapter_of(thing: object) -> str:
    """The notebook, from nbs/, that defines a function or a class."""
    header = re.search(
        r"File to edit: \S*nbs/(\S+)\.$", inspect.getsource(inspect.getmodule(thing)), re.MULTILINE
    )
    return header[1]


def call_text(name: str, thing: object) -> str:
    """How it is called, without annotations."""
    if isinstance(thing, type) and issubclass(thing, Exception):
        return f"class {name}({thing.__base__.__name__})"
    parameters = [
        p.replace(annotation=p.empty)
        for p in inspect.signature(thing).parameters.values()
        if p.name != "self" and not p.name.startswith("_")
    ]
    text = name + str(inspect.Signature(parameters)).replace("Ellipsis", "<by budget>")
    return "\n    ".join(line.strip() for line in re.findall(r".{1,95}(?:, |$)", text))


def entry(name: str, thing: object) -> str:
    """The reference entry of a public name, with a class's public methods."""
    parts = [f"### `{name}`"]
    if not getattr(thing, "_is_protocol", False):
        parts.append(f"```python\n{call_text(name, thing)}\n```")
    parts.append(inspect.getdoc(thing) or "")
    if isinstance(thing, type) and not issubclass(thing, Exception):
        for key, member in inspect.getmembers(
            thing, lambda m: inspect.isroutine(m) or isinstance(m, property)
        ):
            if not key.startswith("_") and member not in (Regressor.fit, Regressor.predict):  # see `Model`
                call = key if isinstance(member, property) else " ".join(call_text(key, member).split())
                parts.append(f"- `{call}`: " + " ".join((inspect.getdoc(member) or "").split()))
    return "\n\n".join([*parts, f"[Explained here.](../{chapter_of(thing)})"])


def reference_cells(module_name: str) -> list[NotebookNode]:
    module = import_module(module_name)
    entries = [entry(name, getattr(module, name)) for name in sorted(module.__all__, key=str.lower)]
    return [v4.new_markdown_cell("\n\n".join(["## Names", *entries, "## Source"]))]


def as_raw_block(html: str) -> str:
    """HTML as Markdown. For an HTML output, Quarto would add scripts from the network to the page."""
    unstyled = re.sub(r"<style.*?</style>", "", html, flags=re.DOTALL)
    return f"```{{=html}}\n{unstyled.strip()}\n```\n"


def only_imports(source: str) -> bool:
    """Whether a cell does nothing but import, and set the style of figures and the seed."""
    try:
        statements = ast.parse(source).body
    except SyntaxError:  # a shell command or a magic
        return False
    setup = ("import ", "from ", "if TYPE_CHECKING", "notebook_style()", "rng = ")
    return all(ast.unparse(statement).startswith(setup) for statement in statements)


def as_page(path: Path) -> NotebookNode:
    """The notebook with a title block, less nbdev's directives. Exported code stays: it is the text."""
    notebook = nbformat.read(path, as_version=4)
    opening = re.match(r"# (.+)\n+((?:> .*\n?)*)", notebook.cells[0].source)
    title = {"title": opening[1], "description": " ".join(opening[2].replace("> ", "").split())}
    cells = [v4.new_raw_cell(f"---\n{json.dumps(title, ensure_ascii=False)}\n---")]
    notebook.cells[0].source = notebook.cells[0].source[opening.end() :]
    package = None
    for cell in notebook.cells:
        if cell.cell_type == "code":
            if exported := re.match(r"#\| default_exp (\S+)", cell.source):
                package = (
                    f"ppcnb.{exported[1]}".removesuffix(".__init__") if "__init__" in exported[1] else None
                )
            if exported or re.match(r"#\| hide", cell.source):
                continue
            if package:
                cells, package = cells + reference_cells(package), None
            if only_imports(cell.source):
                summary = "Imports of the module" if "#| export" in cell.source else "Imports"
                cell.source = f"#| code-fold: true\n#| code-summary: {summary}\n{cell.source}"
            cell.source = re.sub(r"^#\| export$", "#| classes: exported", cell.source, flags=re.MULTILINE)
            for output in cell.outputs:
                if "text/html" in output.get("data", {}):
                    output.data = {"text/markdown": as_raw_block(output.data["text/html"])}
        cells.append(cell)
    notebook.cells = cells
    return notebook


def settings() -> dict[str, object]:
    """The site's settings with each chapter's pages listed, since Quarto would sort them by title."""
    config = yaml.safe_load((ROOT / "_quarto.yml").read_text())
    for section in config["website"]["sidebar"]["contents"]:
        if isinstance(section, dict):
            pages = sorted((ROOT / "nbs").glob(f"{section['contents']}/*.ipynb"))
            section["contents"] = [page.relative_to(ROOT / "nbs").as_posix() for page in pages]
    return config


def polished(html: str) -> str:
    """Mends two habits of Chromium's: setting "log det" as one word, and breaking a flag after its dashes."""
    html = re.sub(r"<mo>\u2061</mo>(?!(?:</?mrow>)*<mo)", '<mo rspace="0.17em">\u2061</mo>', html)
    return re.sub(r"(?<!<pre>)<code>(?=--[\w -]{1,25}</code>)", '<code class="flag">', html)


def render(quarto: list[str]) -> None:
    for folder in (WORK, SITE):
        shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(ROOT / "nbs", WORK, ignore=shutil.ignore_patterns("*.ipynb", ".*", "__pycache__"))
    for path in all_notebooks():
        nbformat.write(as_page(path), WORK / path.relative_to(ROOT / "nbs"))
    (WORK / "_quarto.yml").write_text(yaml.safe_dump(settings(), sort_keys=False))
    subprocess.run([*quarto, "render", str(WORK), "--log-level", "warning"], check=True)
    for page in (WORK / "_site").rglob("*.html"):
        page.write_text(polished(page.read_text(encoding="utf-8")), encoding="utf-8")
    shutil.move(WORK / "_site", SITE)


if __name__ == "__main__":
    render(sys.argv[1:] or ["quarto"])
