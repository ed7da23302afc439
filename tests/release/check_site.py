"""The rendered site in a real browser: `make test-site`. $PPCNB_SCREENSHOTS names a folder for pictures."""

import functools
import http.server
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from notebooks import ROOT, all_notebooks, execute
from playwright.sync_api import sync_playwright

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


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def address():
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(QuietHandler, directory=SITE)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def tab(address):
    """A page and its errors. A request to anywhere but the site is stopped, and counts as one."""
    with sync_playwright() as playwright:
        program = shutil.which("chromium-headless-shell") or shutil.which("chromium")  # the first is faster
        browser = playwright.chromium.launch(executable_path=program)
        page, errors = browser.new_page(permissions=["clipboard-read", "clipboard-write"]), []
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.route(
            lambda url: not url.startswith(address),
            lambda route: (errors.append(route.request.url), route.abort()),
        )
        yield page, errors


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


@pytest.fixture
def opened(tab, address):
    def open_page(name):
        tab[0].set_viewport_size({"width": 1280, "height": 900})
        tab[0].goto(address + name)
        return tab[0]

    return open_page


def test_a_clipped_table_is_noticed(opened):
    page = opened("5_experiments/506_xll_results.html")
    page.add_style_tag(content="main td { min-width: 300px; }")
    assert page.evaluate(FACTS)["clipped"]


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        ("XLL theorem", "304_theorem"),
        ("XLL definition", "303_xll"),
        ("score my model", "601_own_model"),
        ("BatchMIG", "4_tal"),
    ],
)
def test_search(opened, words, wanted):
    page = opened("index.html")
    page.locator("#quarto-search input").fill(words)
    results = page.locator(".search-result-doc")
    results.first.wait_for()
    first = results.all()[:3]
    assert any(
        wanted in result.locator("xpath=.//a | ancestor::a").first.get_attribute("href") for result in first
    )
    assert not any("import " in result.inner_text() for result in first)


def test_copied_commands_run_in_a_shell(opened, tmp_path):
    page = opened("6_guides/603_campaign.html")

    def copied(block):
        block.locator(".code-copy-button").dispatch_event("click")
        return page.evaluate("navigator.clipboard.readText()")

    for file in page.locator(".code-with-filename").all()[:2]:
        (tmp_path / file.locator("strong").inner_text()).write_text(copied(file))
    command = copied(page.locator(".code-copy-outer-scaffold:has(pre.sh)").first)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    printed = subprocess.check_output(["sh", "-ec", command], cwd=tmp_path, env=os.environ | {"PATH": path})
    assert command.startswith("ppcnb select") and b"toluene" in printed


def test_a_downloaded_notebook_runs_outside_the_clone(opened, tmp_path):
    page = opened("6_guides/605_speed.html")
    with page.expect_download() as download:
        page.get_by_text("Download this notebook").click()
    download.value.save_as(path := tmp_path / download.value.suggested_filename)
    assert any(cell.get("outputs") for cell in execute(path).cells)
