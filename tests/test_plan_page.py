"""A plan's page tells a colleague everything that they need, and agrees with the plan."""

import base64
import html
import re
import warnings
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import ppcnb
from ppcnb.planning.report import mixtures_in
from ppcnb.planning.summary import recommendation_section, targets_section
from ppcnb.planning.surrogates import effects
from ppcnb.tables.inputs import Input

pytestmark = [
    pytest.mark.usefixtures("tables", "made"),
    pytest.mark.filterwarnings("ignore::ppcnb.PPCWarning"),
]
SPACE = {"a": (-2, 2), "b": (-2, 2, 0.5)}


def text_of(path):
    body = Path(path).read_text(encoding="utf-8").partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", body)).split())


def test_a_closing_page_has_the_question_and_the_runs_left_out(tables):
    runs = tables.assign(cost=np.exp(tables.a).round(2))
    runs.loc[15] = ["blank", 0.0, 0.0, None, None]
    runs.loc[16] = ["stray", 2.0, 2.0, 4.5, 1.0]
    rules = ["0.5 <= cost < 2.5", "a + 2 * b <= 3.5"]
    made = ppcnb.plan(
        runs, "y", space=SPACE, goal="max", require=rules, log="cost", bounds=(None, 5), q=0, out="p.html"
    )
    page = text_of("p.html")
    assert not made.failures and "find the largest y, with cost at least 0.5 and below 2.5." in page
    assert "at most 5" in page and "logarithmic" in page and "must keep a + 2 * b <= 3.5" in page
    assert "b -2 to 2, in steps of 0.5" in page and "left out 1 row 15 it has no result" in page
    assert re.search("cannot be the best .* stray it breaks .*a 2, b 2 4.5 1", page)


@pytest.mark.parametrize(("limit", "is_close"), [(0.001, True), (50, False)])
def test_the_best_run_has_its_chance_and_a_caution_if_it_is_near_a_limit(tables, limit, is_close):
    runs, best = tables.assign(cost=tables.a + tables.b), tables.y.idxmax()
    limit += runs.cost[best]
    made = ppcnb.plan(runs, "y", space=SPACE, goal="max", require=f"cost <= {limit:.3f}", q=0)
    (section,) = recommendation_section(made.sheet, made.fitted, made.goal, made.seed)
    cells = {label: rest for label, *rest in section.rows}
    assert cells[""] == ["recommended", f"best run {runs.id[best]}"]
    assert (
        f"setting is a {cells['a'][0]}, b {cells['b'][0]}, at y {cells['y, predicted'][0]} " in made.verdict
    )
    assert (f"{runs.id[best]} may miss a limit" in section.verdict) == is_close

    for label, noisy in [("chance within the limits", False), ("chance for one more run", True)]:
        found = made.predict(runs.loc[[best], ["a", "b"]], noisy=noisy).iloc[0]
        chance = norm.cdf(limit, found.cost_prediction, (found.cost_upper_95 - found.cost_prediction) / 1.96)
        assert float(cells[label][1].split()[-1].rstrip("%")) == pytest.approx(100 * chance, abs=1.5)


@pytest.mark.parametrize("count", [4, 70])
def test_the_targets_are_named_and_agree_with_the_predictions(tables, count):
    targets = pd.DataFrame(np.random.default_rng(0).uniform(-2, 2, (count, 2)).round(2), columns=["a", "b"])
    targets = targets.assign(name=[f"t{k}" for k in range(count)], client="Secret")
    made = ppcnb.plan(tables, "y", space=SPACE, targets=targets, tolerance=1.5, q=0)
    (section,) = targets_section(made.sheet, made.fitted, made.goal)
    shown = pd.DataFrame(section.rows[1:], columns=section.rows[0]).set_index("name")
    true = made.predict(targets, noisy=False).set_index("name")
    reach = true.upper_95 - true.prediction
    assert set(shown.index) == set(reach.nlargest(50).index) and "client" not in shown
    np.testing.assert_allclose(shown["y, predicted"].astype(float), true.prediction[shown.index], atol=0.01)
    assert (shown.iloc[:, -1] == "yes").equals(reach[shown.index] <= 1.5)


def recipes(count, seed):
    """A temperature, a mixture of three parts that is rounded to a tenth, and one of two."""
    rng = np.random.default_rng(seed)
    parts = [
        rng.uniform(20, 90, count),
        (100 * rng.dirichlet([9, 4, 1], count)).round(1),
        rng.dirichlet([1, 1], count),
    ]
    return np.column_stack(parts)


@pytest.mark.parametrize("seed", range(20))
def test_mixtures_are_found_and_none_is_invented(seed):
    inputs = [*map(Input, "abcdef")]
    assert mixtures_in(recipes(30, seed), inputs) == [[1, 2, 3], [4, 5]]
    assert mixtures_in(1000 + np.random.default_rng(seed).random((12, 6)), inputs) == []


def test_effects_keep_each_mixtures_total(monkeypatch):
    runs = pd.DataFrame(recipes(30, 0), columns=list("abcdef")).assign(y=lambda runs: runs.b + runs.e)
    made = ppcnb.plan(runs, "y", q=0)
    model, asked = made.fitted.surrogates["y"], []
    monkeypatch.setattr(
        model, "intervals", lambda X: asked.append(X) or pd.DataFrame({"prediction": X[:, 1]})
    )
    curves = effects(model, made.sheet.inputs, [[1, 2, 3], [4, 5]])
    X = np.vstack(asked)
    np.testing.assert_allclose(X[:, 1:4].sum(axis=1), 100, atol=0.25)
    np.testing.assert_allclose(X[:, 4:].sum(axis=1), 1)
    np.testing.assert_allclose(X, X.clip(model.X.min(axis=0), model.X.max(axis=0)))
    assert curves[2].is_monotonic_decreasing and np.ptp(curves[0]) < 1e-9


def test_a_figures_labels_are_text_in_any_script(tables):
    runs = tables.rename(columns={"a": "温度", "b": "<b>\x07 & $x$"})
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        assert not ppcnb.plan(runs, "y", q=0, out="p.html").failures
    figures = re.findall(
        r'svg\+xml;base64,([^"]+)', html.unescape(Path("p.html").read_text(encoding="utf-8"))
    )
    labels = {text for each in figures for text in ElementTree.fromstring(base64.b64decode(each)).itertext()}
    assert {"温度", "<b> & $x$"} <= labels


def test_whatever_is_too_wide_for_a_phone_scrolls_and_shows_that_it_does(tables):
    ppcnb.plan(tables, "y", pool="pool.csv", goal="max", out="p.csv")
    page = Path("p.html").read_text(encoding="utf-8")
    wide = re.findall(r"(<[^<>]*>)\s*<(?:table|img)\b", page)
    assert len(wide) > 5 and all('class="scroll"' in parent for parent in wide)
    assert re.search(r"\.scroll {[^}]*overflow-x: auto[^}]*gradient", page) and "width=device-width" in page
