"""The order in which the site's pages lead to each other."""

import os
from functools import cache
from html import escape
from pathlib import Path

import nbformat
from notebooks import all_notebooks, notebook_named

# From idea to idea. The pages between these hold the details, and are offered on the side.
MAIN_PATH = [
    *["index", "tour", "correlations", "contract", "gp_posterior", "gp", "side_by_side"],
    *["oracle", "metacorrelation"],
    *["why_xll", "batches", "xll", "theorem", "misleading", "scale_free", "judge"],
    *["information", "batch", "select", "tangent_kernel", "choose_labels"],
    *["network_results", "claims", "leaderboard", "which_model"],
]


@cache
def orders() -> tuple[list[Path], list[Path]]:
    """The main path, and all the pages by number, after the home page."""
    main = [notebook_named(name) for name in MAIN_PATH]
    return main, sorted(all_notebooks(), key=lambda path: path != main[0])


@cache
def title_of(path: Path) -> str:
    heading = nbformat.read(path, as_version=4).cells[0].source.splitlines()[0]
    return heading.removeprefix("# ").replace("`", "")


def neighbours(path: Path) -> dict[str, Path]:
    """The pages that this one leads to, by the words that introduce each."""
    main, book = orders()
    order = main if path in main else book
    found = {"Previous": dict(zip(order[1:], order)).get(path), "Next": dict(zip(order, order[1:])).get(path)}
    later = book[book.index(path) + 1 :]
    if path in main:
        found["In more depth"] = next((page for page in later[:1] if page not in main), None)
    elif path.parent.name < "6":
        furthest = max(main.index(page) for page in main if page not in later)
        found["Back to the main path"] = next(page for page in later if page in main[furthest:])
    pages = list(found.values())
    return {words: page for k, (words, page) in enumerate(found.items()) if page and page not in pages[:k]}


def navigation(path: Path) -> str:
    """The links at the foot of a page, as HTML."""
    links = []
    for words, page in neighbours(path).items():
        address = Path(os.path.relpath(page.with_suffix(".html"), path.parent)).as_posix()
        relation = {"Previous": ' rel="prev"', "Next": ' rel="next"'}.get(words, "")
        links.append(f'<a href="{address}"{relation}><small>{words}</small> {escape(title_of(page))}</a>')
    return f'<nav class="reading-order" aria-label="Reading order">{"".join(links)}</nav>'
