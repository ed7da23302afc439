"""Renders the site into _docs/."""

import argparse
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import yaml
from notebooks import ROOT, all_notebooks, name_of
from pages import as_page
from reading import navigation

BOOK, WORK, SITE = ROOT / "nbs", ROOT / "_proc", ROOT / "_docs"
RENDERED = WORK / "_site"

# What a search neither finds nor previews: code, outputs, LaTeX and the furniture of a page.
NOT_PROSE = "pre, details, .cell-output, annotation, math[display=block], .offer, .code-with-filename, nav"
# The chapters for maintainers come last in a search, and the guides first.
SEARCH_WEIGHTS = {"6_guides": 1.5, "7_planner": 0.5, "8_inputs": 0.5, "9_internals": 0.5}
HEADING_WEIGHTS = {"h1": 6, "h2": 3}
SCRIPTS = """<link rel="stylesheet" href="{root}pagefind/pagefind-component-ui.css">
<script src="{root}pagefind/pagefind-component-ui.js" defer></script>
<script src="{root}site.js" defer></script>
"""


def settings() -> dict[str, object]:
    """The site's settings with each chapter's pages listed, since Quarto would sort them by title."""
    config = yaml.safe_load((ROOT / "_quarto.yml").read_text())
    for section in config["website"]["sidebar"]["contents"]:
        if isinstance(section, dict):
            pages = sorted(BOOK.glob(f"{section['contents']}/*.ipynb"))
            section["contents"] = [page.relative_to(BOOK).as_posix() for page in pages]
    return config


def polished(html: str) -> str:
    """Quarto points a download at the page. Chromium runs "log det" together, and breaks a flag at --."""
    html = html.replace('.html" download=""', '.ipynb" download=""')
    html = re.sub(r"<mo>\u2061</mo>(?!(?:</?mrow>)*<mo)", '<mo rspace="0.17em">\u2061</mo>', html)
    return re.sub(r"(?<!<pre>)<code>(?=--?[a-z][\w -]{0,24}</code>)", '<code class="flag">', html)


def searchable(html: str, page: Path) -> str:
    """The page with our scripts, and its body marked for the index. `page` is its path within the site."""
    weight = SEARCH_WEIGHTS.get(page.parts[0], 1)
    html = html.replace("<main ", f'<main data-pagefind-body data-pagefind-weight="{weight}" ', 1)
    for tag, extra in HEADING_WEIGHTS.items():  # the body's weight would replace Pagefind's own for these
        html = html.replace(f"<{tag} ", f'<{tag} data-pagefind-weight="{weight * extra}" ')
    html = html.replace(
        '<div class="description"', '<div data-pagefind-meta="description" class="description"'
    )
    name = f'<meta data-pagefind-meta="name[content]" content="{name_of(page).replace("_", " ")}">'
    return html.replace("</head>", name + SCRIPTS.format(root="../" * (len(page.parts) - 1)) + "</head>", 1)


def render(quarto: list[str], chosen: list[Path]) -> None:
    """Quarto's pages, in WORK: all of them afresh, or only the chosen ones again."""
    if not chosen:
        shutil.rmtree(WORK, ignore_errors=True)
    elif not RENDERED.is_dir():
        sys.exit("Render the whole site first, with `make docs`.")
    not_pages = shutil.ignore_patterns("*.ipynb", ".*", "__pycache__")
    shutil.copytree(BOOK, WORK, ignore=not_pages, dirs_exist_ok=True)
    copies = {path: WORK / path.relative_to(BOOK) for path in chosen or all_notebooks()}
    for path, copy in copies.items():
        nbformat.write(as_page(path), copy)
    (WORK / "_quarto.yml").write_text(yaml.safe_dump(settings(), sort_keys=False))
    for source in copies.values() if chosen else [WORK]:
        subprocess.run([*quarto, "render", str(source), "--log-level", "warning"], check=True)


def finish() -> None:
    """The site: Quarto's pages with our links, downloads and search index."""
    shutil.rmtree(SITE, ignore_errors=True)
    shutil.copytree(RENDERED, SITE)
    for path in all_notebooks():
        page = path.relative_to(BOOK)
        rendered = (SITE / page).with_suffix(".html")
        html = rendered.read_text(encoding="utf-8").replace("</main>", navigation(path) + "</main>", 1)
        rendered.write_text(searchable(polished(html), page), encoding="utf-8")
        shutil.copy(path, SITE / page)
    index = ["--site", str(SITE), "--exclude-selectors", NOT_PROSE, "--keep-index-url", "--quiet"]
    subprocess.run([sys.executable, "-m", "pagefind", *index], check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, help="render only these again")
    parser.add_argument("--quarto", default="quarto", help="the command that runs Quarto")
    arguments = parser.parse_args()
    render(shlex.split(arguments.quarto), [path.resolve() for path in arguments.notebooks])
    finish()
