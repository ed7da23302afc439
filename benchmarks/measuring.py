"""The wall time, processor time and peak memory of one job."""

import contextlib
import ctypes
import gc
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

Job = Callable[[], object]
LINUX = sys.platform == "linux"


class Steps(int):
    """A job may return how many steps it took. Its times are then those of one step."""


class Peak(float):
    """A job that runs another process returns that process's peak memory, in MB."""


class Cost(NamedTuple):
    """`mb` is what the job adds to the peak memory. `others` is how many cores other programs kept busy."""

    seconds: float
    cpu_seconds: float
    mb: float | None = None
    others: float | None = None


def _status(field: str) -> float:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e6


def _processor_time() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _machine_time() -> float:
    """The processor time of all programs so far."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")


def _times(job: Job) -> tuple[object, float, float]:
    started, cpu_started = time.perf_counter(), _processor_time()
    result = job()
    return result, time.perf_counter() - started, _processor_time() - cpu_started


def _once(job: Job) -> Cost:
    if LINUX:
        with contextlib.suppress(AttributeError):  # memory that glibc has kept would hide the job's own
            ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        memory, machine = _status("VmRSS"), _machine_time()
    result, seconds, cpu_seconds = _times(job)
    steps = result if isinstance(result, Steps) else 1
    cost = Cost(seconds / steps, cpu_seconds / steps)
    if not LINUX:
        return cost
    mb = float(result) if isinstance(result, Peak) else _status("VmHWM") - memory
    return cost._replace(mb=mb, others=max(0, _machine_time() - machine - cpu_seconds) / seconds)


def measure(job: Job, repeats: int) -> Cost:
    """The fastest of `repeats` runs, or of up to five that fit in a quarter of a second."""
    gc.collect()
    costs, started = [], time.perf_counter()
    while len(costs) < repeats or (len(costs) < 5 and time.perf_counter() - started < 0.25):
        costs.append(_once(job))
    return min(costs)


# A child's peak starts from its parent's, so a small process stands between us and the command.
_LAUNCHER = """
import os, subprocess, sys
if sys.argv[1] == "True" and hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
subprocess.run(sys.argv[2:], stdout=sys.stderr, check=True)
import resource
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
"""


def python(arguments: str, one_core: bool = False) -> Job:
    """The job of running a fresh Python, which finds the same ppcnb as this one."""
    import ppcnb

    variables = {"PYTHONPATH": str(Path(ppcnb.__file__).parents[1])}
    variables |= {"OMP_NUM_THREADS": "1"} if one_core else {}
    line = [sys.executable, "-S", "-c", _LAUNCHER, str(one_core), sys.executable, *shlex.split(arguments)]

    def job() -> Peak:
        done = subprocess.run(line, env=os.environ | variables, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"python {arguments} failed:\n{done.stderr}")
        return Peak(done.stdout)

    return job
