"""The rendered site in a real browser: `make test-site`. $PPCNB_SCREENSHOTS names a folder for pictures."""

import os
import re
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

import pytest
from notebooks import ROOT, address_of, all_notebooks, execute, name_of
from pages import released_addresses

SITE = ROOT / "_docs"
PAGES = [address_of(path) for path in all_notebooks()]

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
    page = opened("xll_results")
    page.add_style_tag(content="main td { min-width: 300px; }")
    assert page.evaluate(FACTS)["clipped"]


# What a stranger might type, and the names of the pages that answer it.
SEARCHES = {
    "XLL's theorem": "theorem",
    "which model to use": "which_model",
    "HMC": "hmc",
    "free_gain": "judge",
    "ppcnb.compare": "api",
    "install": "index",
    "tutorial": "tour",
    "active learning neural network": "choose_labels",
    "pytorch": "choose_labels own_model",
    "scikit-learn": "scikit_learn own_model",
    "what is a nat": "glossary information",
    "Gaussian process": "gp gp_posterior",
    "MC dropout": "dropout",
    "deep ensemble": "ensemble",
    "Bayesian optimization": "optimisation",
    "Excel": "campaign command_line",
    "GPU": "speed",
    "how to cite": "index benchmark",
    "reproduce the paper": "claims protocol",
    "command line options": "command_line",
    "definition of XLL": "xll",
    "installation": "index",
    "theorem XLL": "theorem",
    "score my own model": "own_model",
    "BatchMIG": "information select",
    "experiments spreadsheet": "campaign",
    "leaderboard": "leaderboard",
    "decimal comma": "command_line",
    "Thompson sampling": "optimisation",
    "error bars of a difference": "standard_errors",
    "several responses trade-off": "campaign",
    "getting started": "tour",
    "active learning for my neural network": "choose_labels",
    "how to install": "index",
    "which model is best": "which_model",
    "what is free_gain": "judge",
    "how fast is it": "speed",
    "run on a gpu": "speed",
    "outliers": "row_noise",
    "detection limit": "limits",
    "read an excel file": "grids command_line campaign",
    "design experiments from a spreadsheet": "campaign",
    "use a gpytorch model": "gpytorch gpytorch_parts own_model adapters",
    "random forest uncertainty": "scikit_learn",
    "mixture constraint sum to 100": "constraints region spaces campaign",
    "multi objective optimisation": "hypervolume",
    "was the paper reproduced": "claims",
    "comparison with lcmd": "network_results",
    "neural tangent kernel": "tangent_kernel",
    "how many posterior samples do I need": "enough_draws",
}


def searched(page, words):
    """The names of the first three pages that the search box finds."""
    page.locator("#quarto-sidebar pagefind-modal-trigger button").click()
    page.locator("pagefind-modal input").fill(words)
    page.locator("pagefind-summary", has_text=re.compile("results? for")).wait_for(timeout=10_000)
    results = page.locator("pagefind-results > ul > li")
    links = [results.nth(k).locator(".pf-result-title a") for k in range(min(3, results.count()))]
    return [name_of(Path(link.get_attribute("href"))) for link in links]


@pytest.mark.parametrize("words", SEARCHES)
def test_search(opened, words):
    first = searched(page := opened("glossary"), words)
    assert set(first) & set(SEARCHES[words].split()), first
    previews = " ".join(page.locator(".pf-result-excerpt").all_inner_texts())
    assert previews and not re.search(r"\bimport \w+ as|from \S+ import|\\[a-z]{2,}", previews)


@pytest.mark.parametrize("words", ["xqzzyv", "asdfghjkl", "banana", "model qwertyuiop"])
def test_nonsense_finds_nothing(opened, words):
    assert searched(opened("glossary"), words) == []


def test_next_leads_from_idea_to_idea(opened):
    page, read = opened("index"), []
    while (link := page.locator("a[rel=next]")).count() and "leaderboard" not in read:
        page.goto(link.evaluate("link => link.href"))
        read.append(name_of(Path(page.url)))
    ideas = ["tour", "correlations", "gp", "xll", "select", "choose_labels", "leaderboard"]
    assert [name for name in read if name in ideas] == ideas
    assert read.index("gp") < 5 and not {"covariance", "splits", "registry", "greedy"} & set(read)
    assert opened("correlations").locator(".reading-order a[href$='_covariance.html']").count() == 1


def test_earlier_addresses_forward(tab, address):
    """Each is a page, or names the present one. A browser follows a few, and keeps the anchor."""
    pages = {old: address_of(path) for old, path in released_addresses().items()}
    moved = [(old, new) for old, new in pages.items() if old != new]
    assert len(moved) > 100
    for old, new in moved:
        target = re.search(r'"":"(.*?)"', (SITE / old).read_text())[1]
        assert urljoin(address + old, target) == address + new
    for old, new in moved[::30]:
        tab[0].goto(f"{address}{old}#source", wait_until="commit")
        tab[0].wait_for_url(f"{address}{new}#source", wait_until="commit", timeout=10_000)


def test_a_downloaded_notebook_runs_outside_the_clone(opened, tmp_path):
    page = opened("speed")
    with page.expect_download() as download:
        page.get_by_text("Download this notebook").click()
    download.value.save_as(path := tmp_path / download.value.suggested_filename)
    assert any(cell.get("outputs") for cell in execute(path).cells)
