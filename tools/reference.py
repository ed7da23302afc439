"""Completes the reference pages from the code: calls, docstrings, and where each name is defined."""

import inspect
import re
from importlib import import_module

import nbformat
from nbformat import NotebookNode
from notebooks import ROOT

from ppcnb.models.regressor import Regressor

SHARED_BY_MODELS = (Regressor.fit, Regressor.predict, Regressor.with_settings)  # their page says these once


def home_of(thing: object) -> str:
    """A link to the section that defines a function or a class."""
    path = re.search(
        r"File to edit: \S*nbs/(\S+)\.$", inspect.getsource(inspect.getmodule(thing)), re.MULTILINE
    )[1]
    cells, section = nbformat.read(ROOT / "nbs" / path, as_version=4).cells, ""
    for cell in cells:
        if cell.cell_type == "markdown":
            section = ([section] + re.findall(r"^## (.+)", cell.source, re.MULTILINE))[-1]
        elif re.search(rf"^(def|class) {thing.__name__}\b", cell.source, re.MULTILINE):
            break
    anchor = re.sub(r"[^\w .-]", "", section.lower()).replace(" ", "-")
    title = cells[0].source.splitlines()[0].removeprefix("# ")
    return f"[{title}](../{path}{f'#{anchor}' if anchor else ''})"


def parameters_of(thing: object) -> list[inspect.Parameter]:
    if getattr(thing, "_is_protocol", False) or (isinstance(thing, type) and issubclass(thing, Exception)):
        return []
    listed = inspect.signature(thing).parameters.values()
    return [p.replace(annotation=p.empty) for p in listed if p.name != "self" and not p.name.startswith("_")]


def call_text(name: str, thing: object) -> str:
    """How it is called, and the type of its result."""
    if isinstance(thing, type) and not parameters_of(thing):
        return f"class {name}({thing.__base__.__name__})"
    text = name + str(inspect.Signature(parameters_of(thing))).replace("Ellipsis", "<by budget>")
    if not isinstance(thing, type):
        result = inspect.formatannotation(inspect.signature(thing).return_annotation)
        text += " -> " + re.sub(r"\b(\w+\.)+|'|(?<=ndarray)\[.*?64\]\]", "", result)
    text = re.sub(r"<function (\w+) at \w+>", r"\1", text)
    return "\n    ".join(line.strip() for line in re.findall(r".{1,85}(?:, |$)", text))


def methods_of(thing: type) -> list[str]:
    lines = []
    for key, member in inspect.getmembers(thing, lambda m: inspect.isroutine(m) or hasattr(m, "__get__")):
        if not key.startswith("_") and member.__doc__ and member not in SHARED_BY_MODELS:
            call = " ".join(call_text(key, member).split()) if callable(member) else key
            lines.append(f"- `{call}`: " + " ".join(inspect.getdoc(member).split()))
    return lines


def completed(notebook: NotebookNode) -> NotebookNode:
    """A namespace's notebook, with each section that is named after a public name filled in."""
    source = "\n".join(cell.source for cell in notebook.cells)
    if not (found := re.search(r"^#\| default_exp (\S*)__init__", source, re.MULTILINE)):
        return notebook
    module, shared = import_module(f"ppcnb.{found[1]}".rstrip(".")), notebook.cells[1].source
    for cell in notebook.cells:
        if heading := re.match(r"## `(\w+)`", cell.source):
            thing, own = getattr(module, heading[1]), cell.source[heading.end() :]
            text = [inspect.getdoc(thing), own.strip()]
            above = [f"`{p.name}`" for p in parameters_of(thing)]
            above = [name for name in above if name in shared and name not in "".join(text)]
            full_name = f"[`{module.__name__}.{heading[1]}`]{{data-pagefind-weight=10}}"  # for the search
            parts = [
                heading[0],
                f"```python\n{call_text(heading[1], thing)}\n```",
                *text,
                f"See the top of this page for {', '.join(above)}." if above else "",
                "\n".join(methods_of(thing))
                if isinstance(thing, type) and parameters_of(thing) or heading[1] == "Model"
                else "",
                f"{full_name} is defined in {home_of(thing)}.",
            ]
            cell.source = "\n\n".join(filter(None, parts))
    return notebook
