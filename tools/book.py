"""Renders the site into _docs/. Arguments are the command that runs Quarto; the default is `quarto`."""

import ast
import configparser
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import yaml
from nbformat import NotebookNode, v4
from notebooks import ROOT, all_notebooks
from reference import completed

WORK, SITE = ROOT / "_proc", ROOT / "_docs"
NOT_REQUIRED = ("botorch", "scoringrules")  # a few pages check against them


def repository() -> str:
    """The repository's address, or nothing: from $PPCNB_REPOSITORY, or else settings.ini."""
    (settings := configparser.ConfigParser()).read(ROOT / "settings.ini")
    return (os.environ.get("PPCNB_REPOSITORY") or settings["site"]["repository"]).rstrip("/")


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


def offer(path: Path, notebook: NotebookNode) -> str:
    """The line that offers the notebook."""
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    links = [f'<a href="{path.name}" download>Download this notebook</a>']
    if more := [name for name in NOT_REQUIRED if re.search(rf"^(from|import) {name}", code, re.MULTILINE)]:
        links.append(f"it also needs <code>pip install {' '.join(more)}</code>")
    if repository():
        links.append(f'<a href="{repository()}/blob/main/{path.relative_to(ROOT).as_posix()}">Source</a>')
    return as_raw_block(f'<p class="offer">{" · ".join(links)}</p>')


def alt_text(title: str, cells: list[NotebookNode], place: int) -> str:
    """A figure's section, and the start of the paragraph after it, which says what to see."""
    before, after = (
        [c.source for c in some if c.cell_type == "markdown"] for some in (cells[:place], cells[place:])
    )
    section = [title, *re.findall(r"^#+ (.+)", "\n".join(before), re.MULTILINE)][-1]
    remark = " ".join(after[0].split("\n\n")[0].split()) if after and not after[0].startswith("#") else ""
    text = f"Figure: {section}. {' '.join(re.split(r'(?<=[.?]) ', remark)[:2])}"
    return re.sub(r"\]\(.*?\)|[\[`*$\\\"]", "", text).strip()


def as_typed(cell: NotebookNode) -> list[NotebookNode]:
    """A cell of commands as plain shell, and a cell that writes a file as that file."""
    magic, _, text = cell.source.partition("\n")
    if magic.startswith("%%writefile"):
        return [v4.new_markdown_cell(f'```{{.default filename="{magic.split()[1]}"}}\n{text}\n```')]
    cell.source = "#| echo: false\npass"
    return [v4.new_markdown_cell(f"```sh\n{text}\n```"), cell]


def as_page(path: Path) -> NotebookNode:
    """The notebook with a title block, less nbdev's directives. Exported code stays: it is the text."""
    notebook = completed(nbformat.read(path, as_version=4))
    opening = re.match(r"# (.+)\n+((?:> .*\n?)*)", notebook.cells[0].source)
    title = {"title": opening[1], "description": " ".join(opening[2].replace("> ", "").split())}
    cells = [v4.new_raw_cell(f"---\n{json.dumps(title, ensure_ascii=False)}\n---")]
    notebook.cells[0].source = offer(path, notebook) + notebook.cells[0].source[opening.end() :]
    for place, cell in enumerate(notebook.cells):
        if cell.cell_type == "markdown" and repository():
            cell.source = cell.source.replace("<repository URL>", repository())
        if cell.cell_type == "code":
            if re.match(r"#\| (default_exp|hide)", cell.source):
                continue
            if cell.source.startswith("%%"):
                cells += as_typed(cell)
                continue
            if only_imports(cell.source):
                summary = "Imports of the module" if "#| export" in cell.source else "Imports"
                cell.source = f"#| code-fold: true\n#| code-summary: {summary}\n{cell.source}"
            cell.source = re.sub(r"^#\| export$", "#| classes: exported", cell.source, flags=re.MULTILINE)
            if "fig-alt" not in cell.source and any("image/png" in o.get("data", {}) for o in cell.outputs):
                cell.source = f'#| fig-alt: "{alt_text(opening[1], notebook.cells, place)}"\n{cell.source}'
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
    """Quarto points a download at the page. Chromium runs "log det" together, and breaks a flag at --."""
    html = html.replace('.html" download=""', '.ipynb" download=""')
    html = re.sub(r"<mo>\u2061</mo>(?!(?:</?mrow>)*<mo)", '<mo rspace="0.17em">\u2061</mo>', html)
    return re.sub(r"(?<!<pre>)<code>(?=--[\w -]{1,25}</code>)", '<code class="flag">', html)


def without_imports(index: Path) -> None:
    """Search shows the first lines that match, and those would be imports."""
    entries = json.loads(index.read_text(encoding="utf-8"))
    noise = (
        r"^(Download this notebook.*|Imports( of the module)?|import \S+.*|from \S+ import (\([^)]*\)|.*))$"
    )
    for entry in entries:
        entry["text"] = re.sub(noise, "", entry["text"], flags=re.MULTILINE).strip()
    index.write_text(json.dumps(entries), encoding="utf-8")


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
    without_imports(SITE / "search.json")
    for path in all_notebooks():
        shutil.copy(path, SITE / path.relative_to(ROOT / "nbs"))


if __name__ == "__main__":
    render(sys.argv[1:] or ["quarto"])
