"""What release bd74981 stored still opens, and its results stand. It made the case files.

Only the public names and the command line are used, so the modules beneath them may move.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cheap_studies import in_this_process
from command_line import Kernel, cli, picks
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from released import (
    assert_as_released,
    assert_same_posterior,
    checksums,
    contents,
    listed_checksums,
    work_in_a_copy,
)

import ppcnb
from ppcnb.experiments import benchmark, report, run_study
from ppcnb.models import Committee

RELEASE = Path(__file__).parent / "cases" / "bd74981"
FOUND = json.loads((RELEASE / "results.json").read_text())
REFUSAL = "is not as ppcnb wrote it"

# A folder from another version is resumed with a warning.
pytestmark = pytest.mark.filterwarnings("ignore:The folder has results from ppcnb")


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    """Works in a copy of the release's files."""
    work_in_a_copy(RELEASE, tmp_path, monkeypatch)


def edit(path):
    Path(path).write_bytes(edited := Path(path).read_bytes() + b"\n")
    return edited


def test_each_file_is_as_its_ledger_says():
    ledgers = list(Path().rglob(".ppcnb-ledger"))
    assert sorted(path.parent.as_posix() for path in ledgers) == FOUND["ledgers"]
    for ledger in ledgers:
        found = {name: [digest] for name, digest in checksums(ledger.parent, "[!.]*").items()}
        assert found and found.items() <= json.loads(ledger.read_text())["sha256"].items()


# Predictions, states and references


@pytest.mark.parametrize("kind", ["draws", "moments", "blend"])
def test_a_prediction(kind):
    p, released = ppcnb.Predictive.load(f"predictive/{kind}.npz"), FOUND["predictive"][kind]
    assert p.n_draws == released["n_draws"]
    for name, found in {"mean": p.mean, "cov": p.cov(), "noise_var": p.noise_var}.items():
        assert_allclose(found, released[name], atol=1e-10)


def test_a_pretrained_state():
    assert_same_posterior("nkn_state.npz", FOUND["nkn"], atol=1e-6)


@pytest.mark.parametrize("name", ["references", "judges"])
def test_the_references_and_the_frozen_judges_are_unchanged(name):
    shipped = Path(ppcnb.__file__).parent / "results" / name
    assert listed_checksums(Path(f"{name}.sha256")).items() <= checksums(shipped, "**/*.npz").items()


def on_yacht(track):
    return benchmark("fixed_kernel", ["yacht"], [1], track=track, name="entry").leaderboard.loc[["entry"]]


@pytest.mark.filterwarnings("ignore::ppcnb.PPCWarning")
@pytest.mark.parametrize("track", ["random", "shift"])
def test_they_give_an_entry_the_same_scores(uci, track):
    # The gap is to the best baseline, and baselines may be entered again.
    own = {column: values for column, values in FOUND["yacht"][track].items() if column != "gap"}
    assert_as_released(on_yacht(track), own, atol=1e-6)


# Run folders

OWN = {"datasets": "measured.csv", "y": "yield", "ignore": "id"}
RUNS = {
    "xll": ("xll", {"datasets": "diabetes", "models": ["gp", "blind"]}),
    "xll_shift": ("xll", {**OWN, "models": ["gp", "fixed_kernel"], "track": "shift"}),
    "tal": ("tal", {**OWN, "models": "gp", "predictors": "oracle", "rounds": 2}),
}


def resume(folder, **changes):
    study, options = RUNS[folder]
    with in_this_process():
        return run_study(study, folder, seeds=[1], budget="quick", **options | changes)


def enter():
    options = {"baselines": "xll", "measures": ["xll", "toy"], "budget": "quick"}
    return benchmark({"again": "gp"}, seeds=[1], out="benchmark", **options)


def assert_tables_as_released(run, folder, **tolerance):
    paths = [path for path in (RELEASE / folder).glob("*.csv") if path.stem != "tasks"]
    assert paths and not run.failures
    for path in paths:
        released = pd.read_csv(path)
        assert_frame_equal(run.tables[path.stem][released.columns], released, **tolerance)


@pytest.mark.parametrize("folder", RUNS)
def test_a_run_is_reported_and_resumed_without_a_fit(folder):
    n_tasks, before = len(pd.read_csv(f"{folder}/tasks.csv")), contents(Path(folder).glob("*/*"))
    assert f"{n_tasks} tasks done" in report(folder)
    run = resume(folder)
    assert (run.n_done, run.n_reused) == (0, n_tasks)
    assert contents(Path(folder).glob("*/*")) == before
    assert_tables_as_released(run, folder, rtol=1e-12)


@pytest.mark.parametrize(("folder", "task"), [("xll", "score"), ("xll_shift", "score"), ("tal", "replay")])
def test_a_lost_task_is_redone_from_the_stored_arrays(folder, task):
    (record,) = Path(folder).glob(f"tasks/*{task}-*.json")
    record.unlink()
    run = resume(folder)
    assert run.n_done == 1
    assert_tables_as_released(run, folder, rtol=1e-5, atol=1e-6)


def test_a_run_knows_its_track_and_its_data():
    with pytest.raises(ValueError, match="track is 'shift' there"):
        resume("xll_shift", track="random")
    pd.read_csv("measured.csv", dtype=str)[1:].to_csv("measured.csv", index=False)
    with pytest.raises(ValueError, match="have changed since"):
        resume("xll_shift")


def test_an_edited_table_of_a_run_is_replaced_only_by_force():
    edited = edit("xll/xll.csv")
    with pytest.raises(ValueError, match=REFUSAL):
        resume("xll")
    assert Path("xll/xll.csv").read_bytes() == edited
    assert resume("xll", force=True).n_done == 0 and Path("xll/xll.csv").read_bytes() != edited


@pytest.mark.filterwarnings("ignore::ppcnb.PPCWarning")
def test_a_benchmark_is_resumed_without_a_fit():
    before = contents(Path("benchmark/tasks").iterdir())
    assert_as_released(enter().leaderboard, FOUND["benchmark"])
    assert contents(Path("benchmark/tasks").iterdir()) == before
    assert "again" in report("benchmark")


# The folders of compare and score

COMPARE = "compare measured.csv --y yield --id id"
SCORE = "score compare/gp.npz compare/bgp.npz --observed compare/observed.npy"
REDEFINED = "joint_log_likelihood"  # it now counts each point once


@pytest.mark.parametrize("folder", ["compare", "folds/fold-1", "folds/fold-2"])
def test_a_compare_folder_is_scored_again(folder):
    scored = cli(f"score {folder}/gp.npz {folder}/bgp.npz --observed {folder}/observed.npy --json")
    released = pd.read_csv(f"{folder}/table.csv").drop(columns=REDEFINED)
    found = pd.DataFrame(json.loads(scored.stdout))[released.columns]
    assert_frame_equal(found.fillna(np.nan), released, atol=1e-8, check_dtype=False)


@pytest.mark.parametrize(
    ("folder", "options", "splits"),
    [("compare", "--repeats 1", ["."]), ("folds", "--folds 2", ["fold-1", "fold-2"])],
)
def test_a_compare_folder_is_replaced_without_force(folder, options, splits):
    cli(f"{COMPARE} --models gp {options} --out {folder}")
    assert set(Path(folder).rglob("*.npz")) == {Path(folder, split, "gp.npz") for split in splits}
    for split in splits:
        paths = Path(folder, split), RELEASE / folder / split
        assert_allclose(*(np.load(path / "observed.npy") for path in paths))
        tables = (pd.read_csv(path / "table.csv", index_col="model") for path in paths)
        assert_allclose(*(table.log_likelihood["gp"] for table in tables), atol=1e-3)


def test_a_score_folder_is_replaced_without_force():
    released = pd.read_csv("score/table.csv").drop(columns=REDEFINED)
    cli(f"{SCORE} --out score")
    assert_frame_equal(pd.read_csv("score/table.csv")[released.columns], released, atol=1e-8)


# Saved picks

SELECT = "select measured.csv --y yield --id id --goal max --model gp --budget quick"
SOURCES = {"pool": "--pool candidates.csv", "space": "--space space.csv"}
SAVED = [f"picks/{source}.{ending}" for source in SOURCES for ending in ("csv", "xlsx")]
INPUTS = ["solvent", "heat", "hours"]


def select_for(name):
    return f"{SELECT} {SOURCES[Path(name).stem]}"


@pytest.mark.parametrize("name", SAVED)
def test_saved_picks_are_read_and_can_be_pending(name):
    saved, released = ppcnb.read_table(name), FOUND["saved"][Path(name).stem]
    assert_as_released(saved, released["rows"])
    assert saved["yield"].isna().all()
    assert picks(f"{select_for(name)} -q 2 --pending {name}")[INPUTS].to_numpy().tolist() == released["next"]


@pytest.mark.parametrize("name", ["picks/pool.xlsx", "picks/space.csv"])
def test_saved_picks_are_replaced_without_force(name):
    cli(f"{select_for(name)} -q 2 --out {name}")
    assert_frame_equal(ppcnb.read_table(name)[INPUTS], ppcnb.read_table(RELEASE / name)[INPUTS][:2])


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (f"{COMPARE} --models gp --out compare", "compare/table.csv"),
        (f"{COMPARE} --models gp --folds 2 --out folds", "folds/fold-2/bgp.npz"),
        (f"{SCORE} --out score", "score/report.html"),
        *((f"{select_for(name)} --out {name}", name) for name in SAVED),
    ],
    ids=lambda value: value.split()[0],
)
def test_a_command_leaves_an_edited_file_alone(line, name):
    edit(name)
    before = contents(Path().rglob("*"))
    assert REFUSAL in " ".join(cli(line, status=2).output.split())
    assert contents(Path().rglob("*")) == before


# Results. Arithmetic on stored predictions is held to 1e-8, and what an optimiser finds more loosely.

SCALES = ["free", "reference"]
BATCHES = ["top_abs", "top", "random"]
METHODS = ["batchmig", "mig", "tig", "variance", "lcmd", "random"]


def field():
    models = {name: ppcnb.Predictive.load(f"field/{name}.npz") for name in ("short", "long", "draws")}
    return models, np.load("field/observed.npy")


@pytest.mark.parametrize("scale", SCALES)
def test_the_scores_of_compare(scale):
    table, released = ppcnb.compare(*field(), scale=scale).table, FOUND["compare"][scale]
    assert table.index.tolist() == list(released["xll"])
    assert_as_released(table, pd.DataFrame(released).drop(columns=REDEFINED))


@pytest.mark.parametrize("scale", SCALES)
def test_the_scores_of_xll(scale):
    models, y = field()
    found = {
        kind: ppcnb.xll(models["draws"], models["short"], y, 4, kind, seed=3, scale=scale) for kind in BATCHES
    }
    assert found == pytest.approx(FOUND["xll"][scale], abs=1e-8)


@pytest.mark.parametrize("scale", SCALES)
def test_the_weights_and_score_of_blend(scale):
    (models, y), released = field(), FOUND["blend"][scale]
    blend = ppcnb.blend(models, y, scale=scale)
    assert blend.marginals == released["marginals"]
    assert blend.weights.to_dict() == pytest.approx(released["weights"], abs=1e-3)
    score = ppcnb.xll(blend.apply(models), models["short"], y, scale=scale)
    assert score == pytest.approx(released["xll"], abs=1e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["short", "draws"])
def test_the_picks_of_select(name, method):
    found = ppcnb.select(field()[0][name], range(25), range(25, 40), 6, method, seed=3)
    assert found.indices.tolist() == FOUND["select"][name][method]["indices"]
    assert_allclose(found.gains, FOUND["select"][name][method]["gains"], atol=1e-8)


def committee(weighed_on):
    rows = pd.read_csv("field/rows.csv").to_numpy()
    X, y = rows[:, :2], rows[:, 2]
    model = Committee(members={"short": Kernel(0.6), "middle": Kernel(1.0), "long": Kernel(1.6)}, seed=3)
    validation = (X[40:65], y[40:65]) if weighed_on == "validation" else None
    p = model.fit(X[:40], y[:40], validation).predict(X[65:])
    return model.diagnostics, {"mean": p.mean, "cov": p.cov(), "noise_var": p.noise_var}


@pytest.mark.parametrize("weighed_on", ["validation", "held_out"])
def test_the_weights_and_predictions_of_the_committee(weighed_on):
    (diagnostics, prediction), released = committee(weighed_on), FOUND["committee"][weighed_on]
    for name in ("weights", "factors"):
        assert diagnostics[name] == pytest.approx(released[name], abs=1e-3)
    for name, found in prediction.items():
        assert_allclose(found, released[name], rtol=1e-3, atol=1e-4)


POOL, SPACE = {"pool": "candidates.csv"}, {"space": "space.csv"}
PLANS = {
    "learn": POOL | {"model": "gp"},
    "max": POOL | {"model": "gp", "goal": "max"},
    "thompson": POOL | {"model": "gp", "goal": "max", "strategy": "thompson"},
    "default_model": POOL | {"goal": "max"},
    "space": SPACE | {"model": "gp", "goal": 70, "require": "heat <= 70"},
    "first_design": SPACE | {"measured": None, "id": None},
}


def planned(name):
    options = {"measured": "measured.csv", "y": "yield", "id": "id", "q": 3, "budget": "quick", "seed": 3}
    return ppcnb.plan(**options | PLANS[name]).picks.reset_index(drop=True)


@pytest.mark.parametrize("name", ["learn", "max", "thompson", "space"])
def test_the_picks_of_plan(name):
    assert_as_released(planned(name), FOUND["plan"][name], atol=0.02)


def test_the_default_model_keeps_its_first_picks():
    """Since 0.4.0 its scales come from the runs alone, so its figures have moved a little."""
    assert_as_released(planned("default_model"), pd.DataFrame(FOUND["plan"]["default_model"])[:2], atol=0.25)


def test_a_first_design_keeps_its_columns():
    """Since 0.4.0 its ties are broken in another order, so it is another design of the same kind."""
    found, released = planned("first_design"), pd.DataFrame(FOUND["plan"]["first_design"])
    assert set(released) <= set(found) and found[list(released)].nunique().equals(released.nunique())
