"""What the benchmarks share: timing, peak memory, and the file that the speed page reads."""

import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

RESULTS = Path(__file__).resolve().parents[1] / "ppcnb" / "results" / "speed"


def best_time(job: Callable[[], object], repeats: int = 3) -> float:
    """The least wall time of `job`, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_memory(code: str) -> float:
    """The peak resident memory, in MB, of a fresh Python process that runs `code`."""
    if sys.platform == "linux":  # there ru_maxrss would start from the parent's peak
        report = "print(int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) * 1024)"
    else:
        report = "import resource; print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
    output = subprocess.check_output([sys.executable, "-c", f"{code}\n{report}"], text=True)
    return int(output.split()[-1]) / 1e6


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.machine()}, {os.cpu_count()} cores, {platform.system()}"


def record(name: str, rows: list[dict[str, object]]) -> None:
    """Prints a table of results. With `--save` on the command line, also stores it for the speed page."""
    import pandas as pd

    print(f"{name}\n{pd.DataFrame(rows).to_string(index=False, float_format='{:.4g}'.format)}\n")
    if "--save" in sys.argv:
        RESULTS.mkdir(exist_ok=True)
        command = f"python benchmarks/{Path(sys.argv[0]).name}"
        stored = {"format_version": 1, "command": command, "hardware": hardware(), "rows": rows}
        (RESULTS / f"{name}.json").write_text(json.dumps(stored, indent=1) + "\n")
