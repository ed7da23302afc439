"""The site on a narrow screen, from a keyboard, and in a second browser engine."""

import json
import shutil
import subprocess

import pytest
from notebooks import ROOT, address_of, notebook_named

PHONE = 390

# Swipes every table to its end. Then each row's own label must be in view, and leave room for the numbers.
LOST_LABELS = """async (document) => {
    await document.fonts.ready;
    await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    const wide = [...document.querySelectorAll('main table')].filter(t => t.scrollWidth > t.clientWidth + 1);
    const lost = wide.flatMap(table => {
        const labels = table.querySelectorAll('tbody th:last-of-type, tbody tr:not(:has(th)) > :first-child');
        table.scrollLeft = table.scrollWidth;
        const frame = table.getBoundingClientRect();
        return [...labels].filter(label => {
            const box = label.getBoundingClientRect();
            return box.left < frame.left - 1 || box.right > frame.right - frame.width / 3;
        });
    });
    return {swiped: wide.length, lost: lost.map(label => label.innerText)};
}"""


def lost_labels(page):
    return page.evaluate(f"({LOST_LABELS})(document)")


@pytest.mark.parametrize(
    "name", ["predictive", "standard_errors", "toy_results", "xll_results", "tal_results", "leaderboard"]
)
def test_swiped_tables_keep_their_row_labels(opened, name):
    assert lost_labels(opened(name, PHONE))["lost"] == []


def test_lost_labels_are_noticed(opened):
    page = opened("xll_results", PHONE)
    page.add_style_tag(content="main table .row-label { position: static; }")
    assert lost_labels(page)["lost"]


@pytest.mark.parametrize("name", ["index", "claims", "which_model"])
def test_tables_of_sentences_need_no_swiping(opened, name):
    page = opened(name, PHONE)
    assert page.locator("main table").count() and lost_labels(page)["swiped"] == 0


def test_no_title_in_the_sidebar_is_cut(opened):
    page = opened("index", PHONE)
    page.locator("button.quarto-btn-toggle").click()
    page.locator("#quarto-sidebar.show").wait_for()
    page.add_style_tag(content="#quarto-sidebar .collapse { display: block !important; }")
    edges = page.locator("#quarto-sidebar .menu-text").evaluate_all(
        "titles => titles.map(title => title.getBoundingClientRect().right)"
    )
    sidebar = page.locator("#quarto-sidebar").bounding_box()
    assert len(edges) > 100 and min(edges) > 0 and max(edges) <= sidebar["x"] + sidebar["width"] <= PHONE


@pytest.mark.parametrize("name", ["index", "campaign", "command_line"])
def test_verdicts_and_help_wrap(opened, name):
    page = opened(name, PHONE)
    too_wide = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth + 1).map(box => box.innerText)"
    assert page.locator("pre.sentences, .help").evaluate_all(too_wide) == []
    columns = "\n".join(page.locator("pre.columns").all_inner_texts())
    assert [line for line in columns.splitlines() if line.endswith(".") and len(line.split()) > 8] == []


def test_the_copy_button_shows_and_covers_no_code(opened):
    block = opened("campaign", PHONE).locator(".code-copy-outer-scaffold:has(pre.sh)").first
    code, button = block.locator("div.sourceCode"), block.locator(".code-copy-button")
    assert (
        button.locator("i").evaluate("icon => getComputedStyle(icon, '::before').backgroundImage") != "none"
    )
    assert button.bounding_box()["x"] >= code.bounding_box()["x"] + code.bounding_box()["width"] - 1


def test_the_sidebar_opens_from_the_keyboard_and_fits(opened):
    page = opened("index", 320)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.locator("#quarto-sidebar.show").wait_for()
    for _ in range(10):
        page.keyboard.press("Tab")
        if "Models" in page.evaluate("document.activeElement.innerText"):
            break
    page.keyboard.press("Enter")
    page.locator("#quarto-sidebar-section-2.show").wait_for(timeout=5000)
    box = page.locator("#quarto-sidebar").bounding_box()
    assert box["x"] >= 0 and box["x"] + box["width"] <= 320


FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
FIREFOX_PAGES = {name: address_of(notebook_named(name)) for name in ["index", "xll", "xll_results"]}
# Playwright drives only its own build of Firefox, so this page visits the others and posts what it finds.
PROBE = f"""<!DOCTYPE html><iframe width="{PHONE}" height="800"></iframe><script type="module">
const frame = document.querySelector("iframe"), found = {{}};
for (const [name, src] of Object.entries({json.dumps(FIREFOX_PAGES)})) {{
    await new Promise(loaded => Object.assign(frame, {{onload: loaded, src}}));
    const page = frame.contentDocument;
    found[name] = {{
        ...await ({LOST_LABELS})(page),
        width: page.documentElement.scrollWidth,
        equations: [...page.querySelectorAll("math")].map(math => math.getBoundingClientRect().height),
        searchButtons: page.querySelectorAll("pagefind-modal-trigger button").length,
    }};
}}
fetch("found", {{method: "POST", body: JSON.stringify(found)}});
</script>"""


@pytest.mark.skipif(not FIREFOX, reason="Firefox is not installed")
def test_firefox(server, address, tmp_path):
    probe = ROOT / "_docs" / "probe.html"
    probe.write_text(PROBE)
    (tmp_path / "user.js").write_text('user_pref("network.dns.disabled", true);')  # it reaches only the site
    command = [FIREFOX, "--headless", "--no-remote", "--profile", tmp_path, address + probe.name]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as firefox:
        try:
            found = json.loads(server.posts.get(timeout=120))
        finally:
            firefox.terminate()
            probe.unlink()
    for name, facts in found.items():
        assert facts["width"] <= PHONE and facts["lost"] == [], name
        assert all(facts["equations"]) and facts["searchButtons"], name
    assert found["xll"]["equations"] and found["xll_results"]["swiped"]
