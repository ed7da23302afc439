"""What every command shares: exit statuses, and how options are read and named."""

import subprocess
import sys
from pathlib import Path

import pytest
from command_line import cli

from ppcnb.support.checks import FitError

pytestmark = pytest.mark.usefixtures("tables")

SELECT = "select measured.csv --y y --pool pool.csv --id id --budget quick --model gp"
COMPARE = "compare measured.csv --y y --id id"


def test_failures_and_interruptions_have_their_own_status(made):
    made.broken = {"gp": FitError("Diverged."), "bbb": KeyboardInterrupt()}
    assert "No model could be fitted" in cli(f"{COMPARE} --models gp", status=1).stderr
    assert "Diverged" in cli(SELECT, status=1).stderr
    cli(f"{COMPARE} --models bbb", status=130)


def test_console_script_refuses_without_a_traceback():
    script = Path(sys.executable).with_name("ppcnb")
    result = subprocess.run([script, "score", "a.npz", "--observed", "y.npy"], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr == "Error: Cannot read y.npy: No such file or directory.\n"


@pytest.mark.parametrize(
    ("line", "flag"),
    [
        (f"{SELECT} --pool measured.csv", "--pool"),
        (f"{SELECT} --id=a", "--id"),
        (f"{SELECT} -q2 -q 3", "-q"),
        ("predict measured.csv --y y --rows pool.csv --rows measured.csv", "--rows"),
        (f"{COMPARE} --y a", "--y"),
        ("run xll --out a --out b", "--out"),
    ],
)
def test_an_option_that_takes_one_value_is_refused_twice(line, flag):
    assert f"{flag} takes one value, and was given 2 times" in cli(line, status=2).stderr


def test_flags_and_lists_may_be_repeated(made):
    cli(f"{COMPARE} --models gp --json --json --ignore a --ignore id")
