"""Spaces keep their bounds, steps, totals and constraints, by exact arithmetic on the digits shown."""

import operator
import os
from fractions import Fraction
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import kstest

import ppcnb
from ppcnb.planning.constraints import parse_requirement
from ppcnb.planning.factors import read_factors
from ppcnb.planning.spaces import make_space

COMPARE = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, "==": operator.eq, "!=": operator.ne}
NAMES = ["Pd-cat (mol%)", "flow [mL/min]", "a", "a b", "size <2 µm", "T"]
seeds = st.integers(0, 10_000)


def space_of(entries, *texts, log=()):
    factors = read_factors(entries)
    levels = {each.name: each.levels for each in factors if each.is_category}
    parsed = [each for text in texts for each in parse_requirement(text, list(entries), levels=levels)]
    return make_space(factors, log, parsed)


def exact(number):
    return Fraction(str(number))


def written(rule):
    weights, sign, constant = rule
    terms = " + ".join(f"{weight} * {name}" for name, weight in weights.items())
    return f"{terms} {sign} {float(constant)!r}"


def keeps(row, rule):
    weights, sign, constant = rule
    return COMPARE[sign](sum(exact(w) * exact(row[name]) for name, w in weights.items()), constant)


def random_problem(seed):
    """A space with a mixture, and rules that a hidden setting keeps."""
    rng, entries, hidden = np.random.default_rng(seed), {}, {}
    for name in NAMES:
        low, step = exact(rng.choice([0, 0.1, 5])), exact(rng.choice([0.05, 0.5, 2]))
        count = int(rng.choice([4, 10, 300]))
        entries[name] = {"low": float(low), "high": float(low + count * step)}
        entries[name] |= {"step": float(step)} if rng.random() < 0.5 else {}
        hidden[name] = low + int(rng.integers(count + 1)) * step
    parts = NAMES[: rng.integers(2, 5)]
    total = sum(hidden[name] for name in parts)
    for name in parts:
        entries[name]["total"] = float(total)
    rules = []
    for sign in rng.choice(["<=", ">=", "<", "=="], rng.integers(1, 4)):
        weights = {str(name): rng.choice([1, -1, 2, 0.5]) for name in rng.choice(NAMES, 2, replace=False)}
        margin = {"<=": 0.1, "<": 0.5, ">=": -0.1, "==": 0}[sign]
        rules.append((weights, sign, sum(exact(w) * hidden[n] for n, w in weights.items()) + exact(margin)))
    entries["solvent"] = ["water", "ethanol", "toluene"]
    return entries, rules, (dict.fromkeys(parts, 1), "==", total)


def tight_problem(seed):
    """A few factors of any kind, and rules that a hidden setting keeps with little or nothing to spare."""
    rng, entries, hidden = np.random.default_rng(seed), {}, {}
    for name in NAMES[: rng.integers(2, 6)]:
        low, step = exact(rng.choice([0, 0.1, 5, -2])), exact(rng.choice([0.001, 0.05, 0.25, 2, 30]))
        values = [low + k * step for k in range(rng.choice([2, 5, 11, 301]))]
        entry = {"low": float(low), "high": float(values[-1])}
        kind = rng.choice(["steps", "any", "levels"], p=[0.5, 0.35, 0.15])
        if kind == "levels":
            values = sorted({*rng.choice(values, 4), low, values[-1]})
            entry = {"levels": [*map(float, values)]}
        entries[name] = entry | ({"step": float(step)} if kind == "steps" else {})
        hidden[name] = rng.choice([values[0], values[-1], *rng.choice(values, 4)])
    rules = []
    for sign in rng.choice(list(COMPARE), rng.integers(1, 4), p=[0.3, 0.3, 0.1, 0.25, 0.05]):
        names = rng.choice(list(entries), rng.integers(1, len(entries) + 1), replace=False)
        weights = {str(name): rng.choice([1, 1, -1, 2, 0.5, 4.75]) for name in names}
        spare = exact(rng.choice([0.01, 0.5] if sign in ("<", "!=") else [0, 0.01, 0.5]))
        margin = {">=": -spare, "==": 0}.get(sign, spare)
        rules.append((weights, sign, sum(exact(w) * hidden[n] for n, w in weights.items()) + margin))
    return entries, rules


def assert_allowed(frame, entries, rules):
    assert len(frame) and set(frame.solvent) <= {"water", "ethanol"}
    for row in frame.to_dict("records"):
        for name in NAMES:
            entry = entries[name]
            assert entry["low"] <= row[name] <= entry["high"]
            assert "step" not in entry or (exact(row[name]) - exact(entry["low"])) % exact(entry["step"]) == 0
        assert all(keeps(row, rule) for rule in rules), row


@settings(max_examples=12)
@given(seeds)
def test_samples_and_neighbours_break_nothing(seed):
    entries, rules, mixture = random_problem(seed)
    space = space_of(entries, *map(written, rules), "solvent != toluene", log=["T", "a"])
    sample = space.sample(seed, size=200)
    assert_allowed(sample.head(50), entries, [*rules, mixture])
    assert space.contains(sample).all()
    around = space.neighbours(sample.head(2), 0.1, np.random.default_rng(seed))
    assert_allowed(around, entries, [*rules, mixture])


@pytest.mark.parametrize("seed", range(int(os.environ.get("PPCNB_SPACES", 25))))
def test_no_space_with_a_valid_setting_is_refused(seed):
    entries, rules, *_ = (random_problem if seed % 4 == 3 else tight_problem)(seed)
    row = space_of(entries, *map(written, rules)).sample(seed, size=2).to_dict("records")[0]
    for weights, sign, constant in rules:  # a limit may be met only by a fraction that has no end
        total = sum(exact(weight) * exact(row[name]) for name, weight in weights.items())
        assert COMPARE[sign](constant if abs(total - constant) < 1e-8 else total, constant)


@settings(max_examples=15)
@given(seeds)
def test_a_small_space_is_what_brute_force_finds(seed):
    rng = np.random.default_rng(seed)
    entries = {"a": (0, 0.5, 0.1), "b": (-1, 1, 0.25), "c": [0.1, 0.2, 0.7]}
    grid = product(np.arange(6) / 10, np.arange(-4, 5) / 4, entries["c"])
    rules = [
        (dict(zip("abc", rng.choice([1, -1, 3], 3))), sign, Fraction(int(rng.integers(-10, 20)), 10))
        for sign in rng.choice(list(COMPARE), 2)
    ]
    expected = {row for row in grid if all(keeps(dict(zip("abc", row)), rule) for rule in rules)}
    if expected:
        assert set(map(tuple, space_of(entries, *map(written, rules)).sample(0).to_numpy())) == expected
    else:
        with pytest.raises(ValueError, match="no setting keeps"):
            space_of(entries, *map(written, rules))


@pytest.mark.parametrize(
    ("texts", "uniform"),
    [
        (["a + b + c <= 0.18"], lambda s: ((s.a + s.b + s.c) / 0.18) ** 3),
        (["0.5 <= a <= 0.501"], lambda s: (s.a - 0.5) * 1000),
        (["a - b <= 0.0005", "b - a <= 0.0005"], lambda s: s.a),
        (["a + b <= 1", "a + b >= 1"], lambda s: s.a),
        (["0 <= a - b <= 0.0001", "0 <= b - c <= 0.0001"], lambda s: s.c),
    ],
)
def test_a_thin_region_is_covered_evenly(texts, uniform):
    sample = space_of(dict.fromkeys("abc", (0, 1)), *texts).sample(0, size=2000)
    assert len(sample) > 400 and kstest(uniform(sample), "uniform").statistic < 0.08


@pytest.mark.parametrize(
    ("texts", "named"),
    [
        (["a + b <= 3", "c >= 1", "a >= 2", "b >= 2"], "'a + b <= 3' and 'a >= 2' and 'b >= 2'."),
        (["c >= 1", "2 * a + 2 * b == 7"], "'2 * a + 2 * b == 7'."),
        (["a >= 1", "c > 10"], "'c > 10'."),
        (["s != x", "a >= 1", "s != y"], "'s != x' and 's != y'."),
    ],
)
def test_an_empty_space_names_only_what_clashes(texts, named):
    with pytest.raises(ValueError) as refusal:
        space_of({"a": (0, 10, 1), "b": (0, 10, 1), "c": (0, 10), "s": ["x", "y"]}, *texts)
    assert f"no setting keeps {named}" in str(refusal.value)


@pytest.mark.parametrize("entry", [(1e15, 1e20), (10**15, 10**20, 10**15), (1, 10**5, 1), (1e-14, 1e-9)])
def test_a_logarithmic_range_fills_its_decades(entry):
    values = space_of({"n": entry, "t": (0, 1)}, log=["n"]).sample(0).n
    shares = np.histogram(np.log10(values / entry[0]), 5, (0, 5))[0] / len(values)
    assert values.between(*entry[:2]).all() and shares.min() > 0.12


def test_an_equality_that_no_round_number_keeps():
    sample = space_of({"a": (0, 1), "b": (0, 1)}, "3 * a + 3 * b == 1").sample(0)
    assert len(sample) > 1000 and np.allclose(3 * sample.a + 3 * sample.b, 1, rtol=0, atol=1e-10)


def test_a_run_may_be_between_steps_but_not_outside():
    part = {"low": 0, "high": 60, "step": 10, "total": 100}
    space = space_of({"a": part, "b": part, "c": part, "dose": ["5 mg", "20 mg"], "s": ["x", "y"]})
    rows = [[33.3, 33.3, 33.3, 5, "x"], [40, 40, 30, 5, "x"], [70, 30, 0, 5, "x"], [50, 50, 0, 30, "x"]]
    runs = pd.DataFrame([*rows, [50, 50, 0, 5, "z"]], columns=["a", "b", "c", "dose", "s"])
    assert space.contains(runs).tolist() == [True, False, False, False, False]


@pytest.mark.parametrize(
    ("text", "weights", "sign", "constant"),
    [
        ("Pd-cat (mol%)+flow [mL/min]<=8", {NAMES[0]: 1, NAMES[1]: 1}, "<=", 8),
        ("size <2 µm < 1e-3", {"size <2 µm": 1}, "<", 0.001),
        ("a b - a = -2", {"a b": 1, "a": -1}, "==", -2),
        ("`a b` ≥ 2*(a-1)", {"a b": 1, "a": -2}, ">=", -2),
        ("80 >= t", {"T": 1}, "<=", 80),
        ("-a/4 <= 1 - 3", {"a": 1}, ">=", 8),
        ("a <= 1/4", {"a": 1}, "<=", 0.25),
        ("a + a*2 + 1 != 7", {"a": 1}, "!=", 2),
    ],
)
def test_requirements_as_people_write_them(text, weights, sign, constant):
    (parsed,) = parse_requirement(text, NAMES)
    assert (parsed.weights, parsed.sign, parsed.constant) == (weights, sign, constant)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a",
        "a <=",
        "1 < 2",
        "a - a < 1",
        "a * T < 1",
        "a / 0 < 1",
        "2a < T",
        "T < 2 a",
        "a(T) < 1",
        "a << 1",
    ]
    + [
        "a < 1 and T < 2",
        "a < nan",
        "a < 1e999",
        "1,5 * a < 2",
        "aa < 1",
        "a < ()",
        "a" + "+a" * 2000 + "<1",
    ],
    ids=lambda text: text[:20],
)
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match="cannot be read"):
        parse_requirement(text, NAMES)


def test_a_file_whose_factors_share_one_range_has_no_row_of_means(tmp_path):
    (path := tmp_path / "space.csv").write_text(
        "factor,low,high\n" + "".join(f"x{j},1,4\n" for j in range(8))
    )
    assert len(ppcnb.plan(None, "y", space=path, q=4).picks) == 4
