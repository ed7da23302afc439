import errno
import json
import os
import re
import shutil

import numpy as np
import pytest
import small_study

import ppcnb
from ppcnb.runner.folder import RunFolder, claimed
from ppcnb.runner.queue import run_tasks
from ppcnb.runner.tasks import Result, Task
from ppcnb.support.threads import cores


def run(out, settings=None, workers=1, progress=False, **options):
    tasks = small_study.tasks(out.parent, **options)
    return run_tasks("small", tasks, out, settings or {"budget": "quick"}, workers=workers, progress=progress)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    out = tmp_path_factory.mktemp("plain") / "out"
    run(out)
    return out


@pytest.fixture
def out(plain, tmp_path):
    """A finished run that a test may change."""
    return shutil.copytree(plain, tmp_path / "out")


def same_rows(one, other):
    return (one / "means.csv").read_bytes() == (other / "means.csv").read_bytes()


def test_a_record_says_how_it_was_made(plain):
    record = json.loads((plain / "tasks" / "b-2.json").read_text())
    assert (record["format_version"], record["version"], record["seed"]) == (1, ppcnb.__version__, 2)
    assert record["settings"] == {"model": "b", "count": 100}
    assert record["seconds"] > 0
    expected = np.random.default_rng([2, ord("b")]).normal(size=100).mean()
    assert RunFolder(plain).tables()["means"].query("seed == 2 and model == 'b'")["mean"].item() == expected


def test_tasks_end_seed_by_seed(plain):
    assert RunFolder(plain).task_table().sort_values("finished").seed.is_monotonic_increasing


def test_a_second_call_does_nothing(out, plain):
    again = run(out)
    assert (again.n_done, again.n_reused) == (0, 9)
    assert RunFolder(out).records() == RunFolder(plain).records()


def test_seeds_can_be_added_in_any_order_on_more_workers(tmp_path, plain, capsys):
    run(tmp_path / "out", seeds=[3])
    added = run(tmp_path / "out", seeds=[2, 1], workers=2, progress=True)
    assert added.n_done == 6 and same_rows(tmp_path / "out", plain)
    shown = capsys.readouterr()
    assert not shown.out and "[1/6]" in shown.err and re.search(r"about \d+ s left", shown.err)


def test_redoing_a_task_redoes_what_was_built_on_it(out, plain):
    (out / "tasks" / "a-2.json").unlink()
    assert run(out).n_done == 2 and same_rows(out, plain)


def test_other_settings_are_refused_and_nothing_changes(out, plain):
    with pytest.raises(ValueError, match="budget is 'quick' there and 'paper' here"):
        run(out, {"budget": "paper"})
    with pytest.raises(ValueError, match="a-1 made with other settings: count is 100 there and 5 here"):
        run(out, count=5)
    with pytest.raises(ValueError, match="study is 'small' there and 'toy' here"):
        run_tasks("toy", [], out, {"budget": "quick"})
    assert RunFolder(out).records() == RunFolder(plain).records()
    assert RunFolder(out).description() == RunFolder(plain).description()


def test_failures_lose_nothing_else_and_are_retried(tmp_path, plain):
    faults = {"a-1": "raise", "b-2": "crash", "a-3": "warn"}
    for name, kind in faults.items():
        (tmp_path / name).write_text(kind)
    first, folder = run(tmp_path / "out"), RunFolder(tmp_path / "out")
    assert first.failures == folder.failures() and list(first.failures) == ["a-1", "b-2"]
    assert first.failures["a-1"] == "FloatingPointError: it diverged"
    assert "Traceback" in (folder.path / "failures" / "a-1.txt").read_text()
    assert first.tables["means"].model.tolist() == ["b", "a", "a", "b"]
    assert folder.records()["a-3"]["warnings"] == ["a doubtful draw"]

    for name in faults:
        (tmp_path / name).unlink()
    assert run(folder.path).n_done == 4
    assert not folder.failures() and same_rows(folder.path, plain)


def test_a_task_is_not_run_without_what_it_needs(tmp_path):
    (tmp_path / "a-1").write_text("raise")
    assert "needs a-1" in run(tmp_path / "out", seeds=[1], tolerant=False).failures["mean-1"]


def test_a_full_disk_stops_the_run_and_keeps_what_was_done(tmp_path, plain, monkeypatch):
    def until_full(descriptor):
        if len(RunFolder(tmp_path / "out").finished()) == 4:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(ValueError, match="No space left.*are safe"):
        patch.setattr(os, "fsync", until_full)
        run(tmp_path / "out")
    assert not list(tmp_path.rglob("*.partial"))
    assert run(tmp_path / "out").n_reused == 4 and same_rows(tmp_path / "out", plain)


def test_a_truncated_description_is_named_with_its_cure(out, plain):
    (out / "study.json").write_text('{"format_version": 1, "st')
    with pytest.raises(ValueError, match="study.json. Its results are safe. Delete that file"):
        run(out)
    (out / "study.json").unlink()
    assert run(out).n_done == 0 and same_rows(out, plain)


@pytest.mark.parametrize("record", ['{"format_version": 1, "ki', '{"format_version": 1, "kind": "mean"}'])
def test_a_damaged_record_is_redone(out, plain, record):
    (out / "tasks" / "mean-1.json").write_text(record)
    (out / "arrays" / ".ppcnb-0123456789ab.partial").touch()
    with pytest.warns(ppcnb.PPCWarning, match="mean-1.json is damaged"):
        assert run(out).n_done == 1
    assert same_rows(out, plain) and not list(out.rglob("*.partial"))


def test_damaged_arrays_say_what_to_delete(out):
    (out / "tasks" / "mean-1.json").unlink()
    (out / "arrays" / "a-1.draws.npz").write_text("not an archive")
    assert "Delete tasks/a-1.json" in run(out).failures["mean-1"]


def test_other_versions_are_noticed(out):
    path = out / "tasks" / "mean-1.json"
    record = json.loads(path.read_text())
    path.write_text(json.dumps(record | {"version": "0.0.1"}))
    with pytest.warns(ppcnb.PPCWarning, match="from ppcnb 0.0.1"):
        run(out)
    path.write_text(json.dumps(record | {"format_version": 2}))
    with pytest.raises(ValueError, match="format version 2"):
        run(out)


def test_one_run_at_a_time(out):
    with (
        claimed(RunFolder(out), "small", {"budget": "quick"}),
        pytest.raises(ValueError, match="Another run"),
    ):
        run(out)


def test_a_file_is_no_output_folder(tmp_path):
    (tmp_path / "out").write_text("mine")
    with pytest.raises(ValueError, match="Cannot write to"):
        run(tmp_path / "out")
    assert (tmp_path / "out").read_text() == "mine"


def test_workers_have_one_thread_whatever_the_environment_says(tmp_path, monkeypatch):
    def count_threads(seed):
        import torch
        from threadpoolctl import threadpool_info

        pools = [pool["num_threads"] for pool in threadpool_info()]
        return Result({"t": [{"seed": seed, "most": max(torch.get_num_threads(), cores(), *pools)}]})

    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"):
        monkeypatch.setenv(variable, "4")
    tasks = [Task("threads", seed, count_threads) for seed in (1, 2)]
    assert run_tasks("t", tasks, tmp_path, {}, workers=1).tables["t"].most.tolist() == [1, 1]
    assert os.environ["OMP_NUM_THREADS"] == "4"


def test_workers_are_fresh_processes(tmp_path, monkeypatch):
    """A forked one would inherit this process's state, and die of any OpenMP threads that it had started."""

    def look(seed):
        import ppcnb

        return Result({"t": [{"seed": seed, "inherited": hasattr(ppcnb, "mark")}]})

    monkeypatch.setattr(ppcnb, "mark", True, raising=False)
    table = run_tasks("t", [Task("look", 1, look)], tmp_path, {}, workers=1).tables["t"]
    assert table.inherited.tolist() == [False]
