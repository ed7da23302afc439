"""The rendered site in a real browser: `make test-site`. $PPCNB_SCREENSHOTS names a folder for pictures."""

import os
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from notebooks import ROOT, all_notebooks, execute

SITE = ROOT / "_docs"
PAGES = [path.relative_to(ROOT / "nbs").with_suffix(".html").as_posix() for path in all_notebooks()]

FACTS = """() => {
    const prose = document.querySelector('main').cloneNode(true);
    prose.querySelectorAll('pre, code, math, .cell-output').forEach(node => node.remove());
    return {
        links: [...document.querySelectorAll('a[href]')].map(a => a.href),
        ids: [...document.querySelectorAll('[id]')].map(node => node.id),
        images: document.images.length,
        brokenImages: [...document.images].filter(image => !image.naturalWidth).map(image => image.src),
        undescribed: [...document.querySelectorAll('main img')].filter(image => !image.alt).length,
        clipped: [...document.querySelectorAll('main table')]
            .filter(table => [table, table.closest('.cell-output') ?? table]
                .some(box => box.scrollWidth > box.clientWidth + 1))
            .map(table => table.rows[0].innerText),
        equations: [...document.querySelectorAll('math')].map(math => math.getBoundingClientRect().height),
        prose: prose.textContent,
    };
}"""


@pytest.fixture(scope="module")
def visits(tab, address):
    (page, errors), found = tab, {}
    for name in PAGES:
        errors.clear()
        page.set_viewport_size({"width": 1280, "height": 900})
        page.goto(address + name)
        found[name] = page.evaluate(FACTS)
        if folder := os.environ.get("PPCNB_SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{Path(name).stem}.png", full_page=True)
        page.set_viewport_size({"width": 375, "height": 700})
        found[name] |= {
            "width": page.evaluate("document.documentElement.scrollWidth"),
            "errors": errors.copy(),
        }
    return found


@pytest.mark.parametrize("name", PAGES)
def test_page(visits, address, name):
    facts = visits[name]
    assert facts["errors"] == []
    assert facts["brokenImages"] == [] and facts["undescribed"] == 0
    assert facts["clipped"] == []
    assert all(facts["equations"]) and "$" not in facts["prose"], "an equation was not typeset"
    assert facts["width"] <= 375
    for link in facts["links"]:
        if link.startswith(address):
            target, anchor = (
                unquote(urlsplit(link).path[1:]) or "index.html",
                unquote(urlsplit(link).fragment),
            )
            assert (SITE / target).is_file(), link
            assert not anchor or anchor in visits[target]["ids"], link


def test_there_are_figures_and_equations(visits):
    assert sum(facts["images"] for facts in visits.values()) > 30
    assert sum(len(facts["equations"]) for facts in visits.values()) > 300


def test_a_clipped_table_is_noticed(opened):
    page = opened("506")
    page.add_style_tag(content="main td { min-width: 300px; }")
    assert page.evaluate(FACTS)["clipped"]


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        ("definition of XLL", "303_xll"),
        ("installation", "index"),
        ("theorem XLL", "304_theorem"),
        ("score my own model", "601_own_model"),
        ("BatchMIG", "4_tal"),
        ("experiments spreadsheet", "603_campaign"),
        ("leaderboard", "513_leaderboard"),
        ("decimal comma", "604_command_line"),
        ("Thompson sampling", "4_tal"),
        ("error bars of a difference", "307_standard_errors"),
        ("several responses trade-off", "603_campaign"),
        ("getting started", "000_tour"),
    ],
)
def test_search(opened, words, wanted):
    page = opened("605")
    page.locator("#quarto-sidebar pagefind-modal-trigger button").click()
    page.locator("pagefind-modal input").fill(words)
    links = page.locator(".pf-result-title a")
    links.first.wait_for(timeout=10_000)
    count = min(3, page.locator("pagefind-results > ul > li").count())
    first = [links.nth(k).get_attribute("href") for k in range(count)]
    assert any(wanted in link for link in first), first
    previews = " ".join(page.locator(".pf-result-excerpt").all_inner_texts())
    assert previews and not re.search(r"\bimport \w+ as|from \S+ import|\\[a-z]{2,}", previews)


def test_a_downloaded_notebook_runs_outside_the_clone(opened, tmp_path):
    page = opened("605")
    with page.expect_download() as download:
        page.get_by_text("Download this notebook").click()
    download.value.save_as(path := tmp_path / download.value.suggested_filename)
    assert any(cell.get("outputs") for cell in execute(path).cells)
