"""Real processes, killed midway. Everything listens on loopback only."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import dask
import psutil
import pytest

from ppcnb.experiments import run_study
from ppcnb.runner.folder import RunFolder

STUDY = [
    "run",
    "xll",
    "--datasets",
    "diabetes",
    "--seeds",
    "1-3",
    "--models",
    "gp,dropout",
    "--budget",
    "quick",
]
PPCNB = [sys.executable, "-m", "ppcnb"]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
SMALL_STUDY = """
import sys, pathlib, small_study
from ppcnb.runner.queue import run_tasks
out = pathlib.Path(sys.argv[1])
run_tasks("small", small_study.tasks(out.parent), out, {}, scheduler=sys.argv[2])
"""


def until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.05)


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def start(tmp_path):
    """Starts a process in a group of its own, as a shell does, and ends it after the test."""
    started = []

    def start(*command, **options):
        log = tmp_path / f"{len(started)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                list(map(str, command)),
                stdout=file,
                stderr=file,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # background jobs ignore it
                **options,
            )
        process.log = log
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    out = tmp_path_factory.mktemp("plain")
    models = ["dropout", "gp"]
    run_study("xll", out, datasets="diabetes", seeds=[3, 2, 1], models=models, budget="quick", workers=1)
    return out


def same_rows(one, other):
    return all(
        (one / name).read_bytes() == (other / name).read_bytes()
        for name in ("xll.csv", "xll_differences.csv")
    )


def test_a_run_stopped_then_killed_then_resumed_gives_the_plain_rows(start, plain, tmp_path):
    folder = RunFolder(tmp_path / "out")
    command = [*PPCNB, *STUDY, "--out", folder.path, "--workers", 1]

    def interrupted_after(task, interrupt):
        run = start(*command)
        until(lambda: task in folder.finished() or run.poll() is not None)
        workers = psutil.Process(run.pid).children(recursive=True)
        interrupt(run.pid)
        run.wait(60)
        assert workers
        until(lambda: all(map(gone, workers)), 60)
        return run

    stopped = interrupted_after("score-diabetes-1", lambda pid: os.killpg(pid, signal.SIGINT))
    assert stopped.returncode == 130
    assert "Stopped" in stopped.log.read_text() and "Traceback" not in stopped.log.read_text()
    assert len((folder.path / "xll.csv").read_text().splitlines()) == 1 + 4

    interrupted_after("score-diabetes-2", lambda pid: os.kill(pid, signal.SIGKILL))
    before = folder.records()
    assert 6 <= len(before) < 9
    assert start(*command).wait(240) == 0
    assert same_rows(folder.path, plain)
    assert before.items() <= folder.records().items()


def start_cluster(start, tmp_path, n_workers, **environment):
    file = tmp_path / "scheduler.json"
    scheduler = start(
        sys.executable,
        "-m",
        "dask",
        "scheduler",
        *LOOPBACK,
        "--port",
        0,
        "--scheduler-file",
        file,
        env=os.environ | environment,
    )
    until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
    address, workers = json.loads(file.read_text())["address"], []
    for number in range(n_workers):
        home = tmp_path / f"machine{number}"
        home.mkdir()
        command = [sys.executable, "-m", "dask", "worker", address, *LOOPBACK, "--nthreads", 1, "--no-nanny"]
        workers.append(start(*command, cwd=home, env=os.environ | {"TMPDIR": str(home)} | environment))
    until(lambda: all("Registered to" in worker.log.read_text() for worker in workers))
    return scheduler, address, workers


def test_dask_gives_the_plain_rows_though_a_worker_is_killed(start, plain, tmp_path):
    _, address, workers = start_cluster(start, tmp_path, 2, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="2")
    # The output path is relative, so a worker that used it would miss.
    run, folder = (
        start(*PPCNB, *STUDY, "--out", "out", "--scheduler", address, cwd=tmp_path),
        RunFolder(tmp_path / "out"),
    )
    until(lambda: folder.finished() or run.poll() is not None)
    workers[0].kill()
    assert len(folder.finished()) < 9
    assert run.wait(240) == 0, run.log.read_text()
    assert same_rows(folder.path, plain)
    assert workers[1].poll() is None
    assert not list(tmp_path.glob("machine*/out"))


def test_losing_the_scheduler_stops_the_run_and_keeps_what_was_done(start, tmp_path):
    environment = {
        "PYTHONPATH": str(Path(__file__).parent),
        "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "3s",
    }
    scheduler, address, _ = start_cluster(start, tmp_path, 1, **environment)
    (tmp_path / "a-2").write_text("hang")
    run = start(sys.executable, "-c", SMALL_STUDY, tmp_path / "out", address, env=os.environ | environment)
    until(lambda: (tmp_path / "hanging").exists() or run.poll() is not None)
    scheduler.kill()
    assert run.wait(120) != 0
    assert f"scheduler at {address} was lost" in run.log.read_text()
    assert RunFolder(tmp_path / "out").finished() == {"a-1", "b-1", "mean-1"}


def test_an_unreachable_scheduler_is_named(tmp_path):
    with socket.socket() as unheard, dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}):
        unheard.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(ValueError, match=f"Cannot reach a Dask scheduler at '{address}'"):
            run_study("toy", tmp_path / "out", scheduler=address)
        with pytest.raises(ValueError, match="not both"):
            run_study("toy", tmp_path / "out", scheduler=address, workers=2)
    assert not (tmp_path / "out").exists()
