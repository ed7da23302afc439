"""Whatever is edited, fails or is killed at whatever step, no byte that a user wrote is lost."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from command_line import cli
from hypothesis import given, settings
from hypothesis import strategies as st

from ppcnb.support.guard import Guard

pytestmark = pytest.mark.filterwarnings("ignore::ppcnb.PPCWarning")
NAMES = ("picks.csv", "picks.html")


class Killed(BaseException):
    pass


STEPS = st.tuples(
    st.sampled_from([None, *NAMES]),  # what the user edits beforehand
    st.sampled_from([None, *NAMES]),  # and during the work
    st.sampled_from([None, OSError, Killed]),
    st.integers(0, 12),  # how many renames succeed before that
)


@settings(max_examples=150)
@given(st.lists(STEPS, min_size=1, max_size=5))
def test_no_byte_of_the_users_is_lost_and_a_retry_works(steps):
    def edit(name, text):
        if name:
            (folder / name).write_bytes(text)
            theirs[name] = text

    def rename(source, target):
        if fault and next(left, None) is None:
            raise fault
        return replace(source, target)

    replace, theirs = os.replace, {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number, (before, during, fault, lasts) in enumerate(steps):
            edit(before, b"before %d" % number)
            try:
                guard = Guard([folder / each for each in NAMES])
            except ValueError:
                assert theirs, "our own files were refused"
                continue
            assert not theirs
            edit(during, b"during %d" % number)
            left, ours = iter(range(lasts)), {folder / each: b"ours %d" % number for each in NAMES}
            try:
                with mock.patch.object(os, "replace", rename):
                    saved = guard.save(ours)
                assert all(path.read_bytes() == ours[wanted] for wanted, path in saved.items())
            except (OSError, Killed):
                assert fault
            assert all((folder / each).read_bytes() == text for each, text in theirs.items())


def test_a_run_refuses_to_replace_its_input_or_a_file_of_the_users(tables):
    Path("tasks.csv").write_bytes(
        before := Path("measured.csv").read_bytes()
        + b"".join(b"x%d,%d,1,%d\n" % (k, k, k % 3) for k in range(15))
    )
    line = "run xll --y y --ignore id --models blind --budget quick --workers 1 --seeds 1 --out . --datasets"
    assert "would overwrite the input" in cli(f"{line} tasks.csv --force", status=2).stderr
    Path("tasks.csv").rename("data.csv")
    Path("study.json").write_text('{"my": "protocol"}')
    cli(f"{line} data.csv", status=2)
    assert Path("data.csv").read_bytes() == before and "protocol" in Path("study.json").read_text()


@pytest.mark.parametrize("command", ["select --pool pool.csv --goal max", "predict --rows pool.csv"])
def test_a_plan_starts_without_the_heavy_libraries(tables, command):
    name, *options = command.split()
    code = f"""
import sys
from ppcnb.cli.app import app
app([{name!r}, "measured.csv", "--y", "y", "--id", "id", *{options}], standalone_mode=False)
assert not {{"torch", "gpytorch", "pyro", "numba", "sklearn", "matplotlib", "scipy.stats"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
