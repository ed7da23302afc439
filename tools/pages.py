"""Turns a notebook into the one that Quarto renders."""

import ast
import json
import re
from functools import cache
from pathlib import Path
from urllib.parse import quote

import nbformat
import yaml
from nbformat import NotebookNode, v4
from notebooks import ROOT, address_of, notebook_named
from readme import repository, with_install_line
from reference import completed
from transcripts import as_html

NOT_REQUIRED = ("botorch", "scoringrules")  # a few pages check against them


@cache
def released_addresses() -> dict[str, Path]:
    """Each address that a release has had, and the notebook that now stands for it."""
    earlier = yaml.safe_load((ROOT / "nbs" / "_aliases.yml").read_text())
    pages = {name: notebook_named(name) for name in earlier}
    return {f"{address}.html": pages[name] for name in earlier for address in earlier[name]}


def aliases(path: Path) -> list[str]:
    """The earlier addresses of a notebook's page."""
    return [
        f"/{old}" for old, page in released_addresses().items() if page == path and old != address_of(path)
    ]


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
        name, address = magic.split()[1], "data:text/plain;charset=utf-8," + quote(f"{text}\n")
        link = as_raw_block(f'<p class="offer"><a href="{address}" download="{name}">Download {name}</a></p>')
        language = "python" if name.endswith(".py") else "default"
        return [v4.new_markdown_cell(f'```{{.{language} filename="{name}"}}\n{text}\n```\n\n{link}')]
    cell.source = "#| echo: false\npass"
    return [v4.new_markdown_cell(f"```sh\n{text}\n```"), cell]


def as_shown(output: NotebookNode) -> NotebookNode:
    """An output that is HTML or plain text, as a block that Quarto passes through."""
    data = output.get("data", {"text/plain": output.get("text")})
    if "text/html" in data:
        block = data["text/html"]
    elif list(data) == ["text/plain"]:
        block = as_html(data["text/plain"])
    else:
        return output
    return v4.new_output("display_data", {"text/markdown": as_raw_block(block)})


def as_page(path: Path) -> NotebookNode:
    """The notebook with a title block, less nbdev's directives. Exported code stays: it is the text."""
    notebook = completed(nbformat.read(path, as_version=4))
    opening = re.match(r"# (.+)\n+((?:> .*\n?)*)", notebook.cells[0].source)
    title = {"title": opening[1], "description": " ".join(opening[2].replace("> ", "").split())}
    title["aliases"] = aliases(path)
    cells = [v4.new_raw_cell(f"---\n{json.dumps(title, ensure_ascii=False)}\n---")]
    notebook.cells[0].source = offer(path, notebook) + notebook.cells[0].source[opening.end() :]
    # The reader of a study's results wants its tables, and not the code that lays them out.
    is_results_page = path.parent.name == "5_experiments" and "#| export" not in path.read_text("utf-8")
    for place, cell in enumerate(notebook.cells):
        if cell.cell_type == "markdown":
            cell.source = with_install_line(cell.source)
        if cell.cell_type == "code":
            if re.match(r"#\| (default_exp|hide)", cell.source):
                continue
            is_prose = any("text/markdown" in output.get("data", {}) for output in cell.outputs)
            cell.outputs = [as_shown(output) for output in cell.outputs]
            if cell.source.startswith("%%"):
                cells += as_typed(cell)
                continue
            if only_imports(cell.source):
                summary = "Imports of the module" if "#| export" in cell.source else "Imports"
                cell.source = f"#| code-fold: true\n#| code-summary: {summary}\n{cell.source}"
            elif is_results_page and "#| code-fold" not in cell.source:
                cell.source = f"#| code-fold: true\n{cell.source}"
            cell.source = re.sub(r"^#\| export$", "#| classes: exported", cell.source, flags=re.MULTILINE)
            if is_prose:  # sentences with computed figures look like the rest of the text
                cell.source = f"#| classes: prose\n{cell.source}"
            kinds = [kind for output in cell.outputs for kind in output.get("data", {})]
            if "fig-alt" not in cell.source and any(kind.startswith("image/") for kind in kinds):
                cell.source = f'#| fig-alt: "{alt_text(opening[1], notebook.cells, place)}"\n{cell.source}'
        cells.append(cell)
    notebook.cells = cells
    return notebook
