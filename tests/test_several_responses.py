"""Several responses, constraints on factors, and one sheet from round to round."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from command_line import cli
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import ppcnb

pytestmark = pytest.mark.filterwarnings("ignore::ppcnb.PPCWarning")
SPACE = {"heat": (20, 90, 5), "load": (1, 8, 1)}


def measure(rows):
    rows = rows[list(SPACE)].astype(float)
    return rows.assign(
        crop=80 - ((rows.heat - 60) / 8) ** 2 + 9 * np.log(rows.load), cost=rows.load + rows.heat / 50
    )


RUNS = measure(ppcnb.plan(None, "crop", space=SPACE, q=10).picks)


def both(runs=RUNS, goal=("max", "min"), **options):
    return ppcnb.plan(runs, ["crop", "cost"], space=SPACE, goal=goal, **options)


def test_the_front_is_the_unbeaten_runs_and_the_picks_extend_it():
    made = both()
    beaten = [((RUNS.crop > run.crop) & (RUNS.cost < run.cost)).any() for run in RUNS.itertuples()]
    pd.testing.assert_frame_equal(made.front, RUNS[~np.array(beaten)])
    assert {"crop_prediction", "crop_lower_95", "cost_upper_95"} < set(
        made.picks
    ) and "prediction" not in made.picks
    grown = both(pd.concat([RUNS, measure(made.picks).set_axis(range(10, 15))]), q=0).front
    assert (grown.index >= 10).sum() >= 4


def test_units_and_signs_change_no_pick():
    turned = RUNS.assign(crop=RUNS.crop * 1e6 + 1e9, cost=RUNS.cost / 1000)
    assert list(both(turned).positions) == list(both().positions)
    assert set(both(RUNS.assign(cost=-RUNS.cost), ["max", "max"]).positions) == set(both().positions)


def test_a_run_may_lack_a_result_and_options_name_their_response():
    runs = RUNS.assign(cost=[np.nan, *RUNS.cost[1:]], error=0.1)
    made = both(runs, log="cost", bounds={"crop": (0, 98)}, sd={"cost": "error"})
    assert [len(each.X) for each in made.fitted.surrogates.values()] == [10, 9]
    assert made.picks.crop_upper_95.max() <= 98
    with pytest.raises(ValueError, match="must name its response"):
        both(bounds=(0, 100))
    with pytest.raises(ValueError, match="for each of crop and cost"):
        both(goal="max")


def test_learning_serves_every_response():
    rows = pd.DataFrame({"x": np.arange(0, 10.1, 0.5)})
    runs = rows.assign(a=np.sin(rows.x).where(rows.x < 5), b=np.cos(rows.x).where(rows.x > 5))
    picks = ppcnb.plan(runs, ["a", "b"], space={"x": (0.25, 9.75, 0.5)}, q=2).picks.x
    assert picks.min() < 4 and picks.max() > 6


def test_a_range_as_the_goal():
    made = ppcnb.plan(RUNS, "cost", space=SPACE, goal=(4.2, 4.8), ignore="crop")
    assert measure(made.picks).cost.between(4.15, 4.85).all() and "between 4.2 and 4.8" in made.verdict


@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from([None, 0.5, 2]), st.integers(45, 80), st.booleans())
def test_no_pick_breaks_a_constraint_a_bound_a_step_or_a_total(seed, step, most, as_pool):
    part = {"low": 4, "high": 70, "step": step, "total": 100}
    space = {"a": part, "b": part, "c": part, "heat": (20, 90, 5), "solvent": ["oil", "wax", "toluene"]}
    rules = [f"a + b <= {most}", "2 * a - heat >= -20", "solvent != toluene"]
    source = (
        {"pool": ppcnb.plan(None, "y", space=space, q=150).picks[list(space)]}
        if as_pool
        else {"space": space}
    )
    runs = None
    for _ in range(2):
        picks = ppcnb.plan(
            runs, "y", require=rules, goal="max", seed=seed, q=4, budget="quick", **source
        ).picks
        assert (picks.a + picks.b <= most + 1e-9).all() and (2 * picks.a - picks.heat >= -20 - 1e-9).all()
        assert_allclose(picks.a + picks.b + picks.c, 100, rtol=1e-12)
        assert picks[["a", "b", "c"]].stack().between(4, 70).all() and "toluene" not in set(picks.solvent)
        assert (picks.heat % 5 == 0).all() and (
            step is None or (picks[["a", "b", "c"]] % step == 0).all(axis=None)
        )
        runs = picks[list(space)].assign(y=picks.a + picks.heat)


def type_results(path):
    """As a scientist would, with one setting corrected to what was really run."""
    rows = ppcnb.read_table(path)
    rows.loc[0, "heat"] += 1
    results = measure(rows).round(3)
    if path.suffix == ".csv":
        pd.read_csv(path, dtype=str).assign(**results).to_csv(path, index=False)
        return results
    book = openpyxl.load_workbook(path)
    for j, cell in enumerate(book.active[1], 1):
        for i, value in enumerate(results.get(cell.value, []), 2):
            book.active.cell(i, j, value)
    book.save(path)
    return results


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_three_rounds_by_typing_only_results(tmp_path, monkeypatch, suffix):
    monkeypatch.chdir(tmp_path)
    Path("space.csv").write_text("factor,low,high,step\nheat,20,90,5\nload,1,8,1\n")
    Path("start.csv").write_text("")
    options = "--y crop --goal max --y cost --goal min --space space.csv --require 'heat + 10 * load <= 130'"
    files, typed = [], []
    for number in (1, 2, 3):
        out = Path(f"round{number}{suffix}")
        cli(f"select {' '.join(files or ['start.csv'])} {options} -q 4 --budget quick --out {out}")
        batch = ppcnb.read_table(out)
        assert list(batch.id) == [f"R{number}-0{k}" for k in (1, 2, 3, 4)] and set(batch["round"]) == {number}
        assert batch[["crop", "cost"]].isna().all(axis=None)
        typed.append(type_results(out))
        files.append(str(out))
        cli(f"select start.csv {options} --out {out}", status=2)

    final = ppcnb.plan(files, ["crop", "cost"], space=SPACE, goal=["max", "min"], q=0)
    values = [response.values for response in final.sheet.responses.values()]
    assert_allclose(np.column_stack([final.sheet.runs.X, *values]), pd.concat(typed))
    assert "best predicted balance" in " ".join(
        cli(f"select {' '.join(files)} {options} -q 0 --out end.html").stdout.split()
    )
    page = Path("end.html").read_text(encoding="utf-8")
    assert (
        "Progress by round" in page
        and "best trade-offs" in page
        and all(name in page for name in final.front.id[:1])
    )


def test_a_saved_batch_with_no_results_yet_is_pending(tmp_path):
    whole, first = both(q=4), both(q=2, out=tmp_path / "first.csv")
    assert [*first.positions, *both([RUNS, tmp_path / "first.csv"], q=2).positions] == list(whole.positions)
