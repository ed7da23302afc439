"""Renders the site into _docs/. Arguments are the command that runs Quarto; the default is `quarto`."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import yaml
from notebooks import ROOT, all_notebooks
from pages import as_page
from reading import navigation

WORK, SITE = ROOT / "_proc", ROOT / "_docs"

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
            pages = sorted((ROOT / "nbs").glob(f"{section['contents']}/*.ipynb"))
            section["contents"] = [page.relative_to(ROOT / "nbs").as_posix() for page in pages]
    return config


def polished(html: str) -> str:
    """Quarto points a download at the page. Chromium runs "log det" together, and breaks a flag at --."""
    html = html.replace('.html" download=""', '.ipynb" download=""')
    html = re.sub(r"<mo>\u2061</mo>(?!(?:</?mrow>)*<mo)", '<mo rspace="0.17em">\u2061</mo>', html)
    return re.sub(r"(?<!<pre>)<code>(?=--[\w -]{1,25}</code>)", '<code class="flag">', html)


def searchable(html: str, page: Path) -> str:
    """The page with our scripts, and its body marked for the index. `page` is its path within the site."""
    weight = SEARCH_WEIGHTS.get(page.parts[0], 1)
    html = html.replace("<main ", f'<main data-pagefind-body data-pagefind-weight="{weight}" ', 1)
    for tag, extra in HEADING_WEIGHTS.items():  # the body's weight would replace Pagefind's own for these
        html = html.replace(f"<{tag} ", f'<{tag} data-pagefind-weight="{weight * extra}" ')
    return html.replace("</head>", SCRIPTS.format(root="../" * (len(page.parts) - 1)) + "</head>", 1)


def render(quarto: list[str]) -> None:
    pages = [path.relative_to(ROOT / "nbs") for path in all_notebooks()]
    for folder in (WORK, SITE):
        shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(ROOT / "nbs", WORK, ignore=shutil.ignore_patterns("*.ipynb", ".*", "__pycache__"))
    for page in pages:
        nbformat.write(as_page(ROOT / "nbs" / page), WORK / page)
    (WORK / "_quarto.yml").write_text(yaml.safe_dump(settings(), sort_keys=False))
    subprocess.run([*quarto, "render", str(WORK), "--log-level", "warning"], check=True)
    shutil.move(WORK / "_site", SITE)
    for page in pages:
        rendered = (SITE / page).with_suffix(".html")
        html = rendered.read_text(encoding="utf-8")
        html = html.replace("</main>", navigation(ROOT / "nbs" / page) + "</main>", 1)
        rendered.write_text(searchable(polished(html), page), encoding="utf-8")
        shutil.copy(ROOT / "nbs" / page, SITE / page)
    index = ["--site", str(SITE), "--exclude-selectors", NOT_PROSE, "--keep-index-url", "--quiet"]
    subprocess.run([sys.executable, "-m", "pagefind", *index], check=True)


if __name__ == "__main__":
    render(sys.argv[1:] or ["quarto"])
