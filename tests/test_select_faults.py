"""Sheets of a campaign under way: failed runs, pasted columns, repeats. The data are made up."""

import io

import numpy as np
import pandas as pd
import pytest
from command_line import FAULTS, cli

import ppcnb

pytestmark = pytest.mark.usefixtures("faulty_tables")

OPTIONS = "--y yield --id id --pool pool.csv --goal max --budget quick"
SELECT = f"select measured.csv {OPTIONS}"


def table(source):
    return pd.read_csv(source, dtype=str, keep_default_na=False)


def picks(result):
    return table(io.StringIO(result.stdout))


def warnings_in(result):
    return [line for line in result.stderr.splitlines() if line.startswith("Warning")]


DAYS = [f"2024-03-{day:02}" for day in range(1, 29)]


def test_a_column_with_each_level_once_is_an_input_if_the_pool_repeats_them():
    result = cli("select screen.csv --y yield --id id --pool screen_pool.csv --goal max")
    assert "looks like an ID" not in result.stderr
    assert not set(picks(result).ligand) & {"LB", "LF", "LK"} and "LH" in set(picks(result).ligand)


@pytest.mark.parametrize("word", ["failed", "Aborted"])
def test_a_failed_run_is_named_left_out_and_never_picked_again(word):
    runs = table("status_word.csv").replace("failed", word)
    runs.to_csv("runs.csv", index=False)
    pd.concat([table("pool.csv"), runs.drop(columns="yield")[9:10]]).to_csv("pool.csv", index=False)
    result = cli(f"select runs.csv {OPTIONS} -q 60")
    assert "row 11" in " ".join(warnings_in(result)) and "to 29 rows" in result.stderr
    assert sorted(picks(result).id) == sorted(table(FAULTS / "pool.csv").id)


def test_a_run_marked_pending_counts_as_pending():
    table("pool.csv")[:3].to_csv("pending.csv", index=False)
    assert cli(f"select pending_word.csv {OPTIONS}").stdout == cli(f"{SELECT} --pending pending.csv").stdout


def test_our_own_columns_may_be_pasted_back():
    table("pasted_back.csv").iloc[:, :6].to_csv("bare.csv", index=False)
    assert cli(f"select pasted_back.csv {OPTIONS}").stdout == cli(f"select bare.csv {OPTIONS}").stdout


def test_a_full_grid_gives_new_settings_until_none_is_left():
    grid = pd.DataFrame(np.indices([4, 3]).reshape(2, -1).T, columns=["a", "b"])
    grid.to_csv("grid.csv", index=False)
    grid[3:].assign(y=lambda rows: rows.a + 0.3 * rows.b).to_csv("runs.csv", index=False)
    line = "select runs.csv --y y --pool grid.csv --goal max"
    assert sorted(picks(cli(line)).b) == ["0", "1", "2"] and set(picks(cli(line)).a) == {"0"}
    more = cli(f"{line} -q 5")
    assert picks(more)["repeat"].str.lower().tolist() == ["false"] * 3 + ["true"] * 2
    assert "repeat measurements" in more.stderr
    again = cli(f"{line} -q 5 --replicates")
    assert "3" in set(picks(again).a) and "repeat measurements" not in again.stderr


def test_a_dose_over_seven_decades_is_best_taken_by_its_logarithm():
    doses = pd.DataFrame({"dose": np.logspace(-4, 3, 141)})
    doses.to_csv("doses.csv", index=False)
    runs = doses[4::15].assign(y=lambda rows: np.exp(-(np.log10(rows.dose / 0.03) ** 2)).round(3))
    runs.to_csv("runs.csv", index=False)
    line = "select runs.csv --y y --pool doses.csv --goal max -q 1"
    chosen, told = cli(line), cli(f"{line} --log dose")
    assert "logarithmic scale for 'dose'" in chosen.stderr and "logarithmic" not in told.stderr
    assert all(0.015 < float(picks(each).dose[0]) < 0.06 for each in (chosen, told))


def test_columns_that_the_pool_lacks_are_named_and_set_aside():
    extra = {
        "date": np.resize(DAYS, 30),
        "operator": ["A", "B"] * 15,
        "notes": ["fine", "fine", "foamed"] * 10,
    }
    clean = cli(SELECT).stdout
    table("measured.csv").assign(**extra).to_csv("measured.csv", index=False)
    result = cli(SELECT)
    assert result.stdout == clean and all(f"'{name}' is not in the pool" in result.stderr for name in extra)


def test_one_sheet_as_both_files_raises_no_warning():
    pd.concat([table("measured.csv"), table("pool.csv")]).to_csv("all.csv", index=False)
    result = cli("select all.csv --y yield --id id --pool all.csv --goal max --budget quick")
    assert warnings_in(result) == [] and list(picks(result).id) == list(picks(cli(SELECT)).id)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_odd_text_comes_back_as_typed(suffix):
    ids = ["=1+1", "+a", "-b", "@c", "two\r\nlines" if suffix == ".xlsx" else "two\nlines", "_x0041_", "'=d"]
    pool = pd.read_csv("pool.csv", keep_default_na=False)[:7].assign(id=ids)
    ppcnb.plan("measured.csv", "yield", id="id", pool=pool, q=7, budget="quick", out=f"picks{suffix}")
    if suffix == ".csv":
        assert not table("picks.csv").id.str.match("[=+@-]").any()
    line = f"predict measured.csv --y yield --id id --rows picks{suffix} --budget quick"
    assert sorted(each.replace("\r", "") for each in picks(cli(line)).id) == sorted(
        each.replace("\r", "") for each in ids
    )
