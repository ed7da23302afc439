"""The speed benchmark's bookkeeping. Nothing here depends on how long a job takes."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks import __main__ as command
from benchmarks.measuring import LINUX, Cost, measure


@pytest.fixture
def asked(monkeypatch):
    """The sizes that were timed. The first job of 100,000 points fails."""
    sizes = []

    def run(self, checkout, one_thread, index, contender, n, d):
        sizes.append(n)
        if sizes == [10_000, 100_000]:
            raise MemoryError
        return Cost(1.0, 1.0)

    monkeypatch.setattr(command.Workers, "run", run)
    monkeypatch.setattr(command, "commit", lambda checkout: "abcdef0")
    return sizes


def test_a_second_run_times_only_what_failed(asked, tmp_path):
    codes = [CliRunner().invoke(command.main, [str(tmp_path), "*from_samples"]).exit_code for _ in range(3)]
    rows = map(json.loads, (tmp_path / "timings.jsonl").read_text().splitlines())
    assert codes == [1, 0, 0] and asked == [10_000, 100_000, 100_000]
    assert [row["scale"] for row in rows] == [1, 10]


def test_part_of_the_table_is_not_saved(asked, tmp_path):
    result = CliRunner().invoke(command.main, [str(tmp_path), "xll", "--save"])
    assert result.exit_code == 1 and "timings are missing" in result.output


@pytest.mark.skipif(not LINUX, reason="memory is read from /proc")
def test_the_peak_is_the_jobs_own():
    np.ones(40_000_000)
    assert measure(lambda: np.ones(10_000_000).sum(), repeats=1).mb == pytest.approx(80, abs=15)
