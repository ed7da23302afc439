"""Writes README.md from nbs/index.ipynb and its stored outputs. Needs no Quarto."""

import base64
import configparser
import os
import re
from pathlib import Path

import nbformat
from nbformat import NotebookNode

ROOT = Path(__file__).resolve().parents[1]
FIGURES = "nbs/index_files"


def repository() -> str:
    """The repository's address, or nothing: from $PPCNB_REPOSITORY, or else settings.ini."""
    (settings := configparser.ConfigParser()).read(ROOT / "settings.ini")
    return (os.environ.get("PPCNB_REPOSITORY") or settings["site"]["repository"]).rstrip("/")


def with_install_line(markdown: str) -> str:
    """Adds the command that installs without a clone, if the repository's address is known."""
    line = f"pip install git+{repository()}    # without one\n" if repository() else ""
    return re.sub(r"^pip install \. .*\n", lambda found: found[0] + line, markdown, flags=re.MULTILINE)


def from_root(markdown: str) -> str:
    """Links in the notebook are relative to nbs/."""
    return re.sub(r"\]\((?!\w+:|#)(\.\./)?", lambda link: "](" if link[1] else "](nbs/", markdown)


def output_text(output: NotebookNode, caption: str, files: dict[str, bytes]) -> str:
    data = output.get("data", {})
    if "image/png" in data:
        name = f"{FIGURES}/figure-{len(files) + 1}.png"
        files[name] = base64.b64decode(data["image/png"])
        return f"![{caption}]({name})"
    if "text/markdown" in data:
        return from_root(data["text/markdown"].strip())
    return f"```text\n{(output.get('text') or data['text/plain']).rstrip()}\n```"


def readme_files() -> dict[str, bytes]:
    """The README and its figures, by their paths from the root."""
    files: dict[str, bytes] = {}
    parts = ["<!-- Made from nbs/index.ipynb by `make export`. Edit that. -->"]
    for cell in nbformat.read(ROOT / "nbs" / "index.ipynb", as_version=4).cells:
        directives = dict(re.findall(r"^#\| *([\w-]+):? *(.*)$", cell.source, flags=re.MULTILINE))
        if cell.cell_type == "markdown":
            parts.append(from_root(with_install_line(cell.source)))
        elif "hide" not in directives:
            if directives.get("echo") != "false":
                code = re.sub(r"^#\|.*\n", "", cell.source, flags=re.MULTILINE)
                parts.append(f"```python\n{code}\n```")
            parts += [output_text(output, directives.get("fig-alt", ""), files) for output in cell.outputs]
    return files | {"README.md": ("\n\n".join(parts) + "\n").encode()}


if __name__ == "__main__":
    for name, contents in readme_files().items():
        (ROOT / name).parent.mkdir(exist_ok=True)
        (ROOT / name).write_bytes(contents)
