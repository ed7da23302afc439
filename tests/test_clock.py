"""Nothing runs for long in silence where somebody watches."""

import inspect
import io
import sys
import threading

import pytest

import ppcnb
from ppcnb.support import showing
from ppcnb.support.showing import progress_bar, say, with_clock

INSTANT = {
    *("paper_split", "split_at", "pool_comparisons", "variance_metacorrelation", "make_model", "as_sklearn"),
    *("leaderboard", "load_results", "paper_settings", "synthetic_task"),
}


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.written = threading.Condition()

    def isatty(self):
        return True

    def write(self, text):
        with self.written:
            super().write(text)
            self.written.notify_all()

    def wait_for(self, text, count=1, timeout=60):
        with self.written:
            return self.written.wait_for(lambda: self.getvalue().count(text) >= count, timeout)

    def screen(self):
        lines = []
        for typed in self.getvalue().split("\n"):
            line = ""
            for part in typed.split("\r"):
                line = part + line[len(part) :]
            lines.append(line.rstrip())
        return lines


@pytest.fixture
def watch(monkeypatch):
    def start():
        monkeypatch.setattr(sys, "stderr", Terminal())  # pytest sets its own after a fixture
        return sys.stderr

    monkeypatch.setattr(showing, "CLOCK_DELAY", 0.01)
    monkeypatch.setattr(showing, "CLOCK_TICK", 0.01)
    monkeypatch.delenv("PPCNB_PROGRESS", raising=False)
    return start


def test_every_public_function_that_can_be_slow_has_a_clock():
    spaces = [ppcnb, ppcnb.models, ppcnb.metrics, ppcnb.tal, ppcnb.adapters, ppcnb.experiments]
    public = {name: getattr(space, name) for space in spaces for name in space.__all__}
    slow = {name: each for name, each in public.items() if inspect.isfunction(each) and name not in INSTANT}
    slow |= {name: each.fit for name, each in public.items() if hasattr(each, "budget")}
    assert {"compare", "GP", "Committee"} < set(slow)
    assert [name for name, each in slow.items() if each.__code__ is not with_clock(print).__code__] == []


def test_a_long_call_shows_a_clock_and_leaves_only_its_messages(watch):
    terminal = watch()

    @with_clock
    def inner():
        assert terminal.wait_for("Working: 00:0")
        say("Hm.")
        assert terminal.wait_for("Working: 00:0", terminal.getvalue().count("Working") + 1)

    @with_clock
    def outer():
        inner()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        outer()
    assert terminal.screen() == ["Hm.", ""]


def test_a_bar_that_makes_no_step_is_still_redrawn(watch):
    terminal = watch()

    @with_clock
    def job():
        with progress_bar(5, "stuck") as bar:
            say("Early.")
            assert "stuck" not in terminal.getvalue()
            bar.delay = 0.01
            assert terminal.wait_for("stuck", 3)

    job()
    assert terminal.screen() == ["Early.", ""]


@pytest.mark.parametrize("how", ["keyword", "setting", "environment"])
def test_the_clock_can_be_turned_off(watch, monkeypatch, how):
    terminal = watch()
    monkeypatch.setenv("PPCNB_PROGRESS", "0" if how == "environment" else "1")
    model = ppcnb.models.Blind(progress=False if how == "setting" else None)
    inner = with_clock(lambda: terminal.wait_for(":", timeout=0.1))
    outer = with_clock(lambda model, **keywords: inner())
    assert not outer(model, **({"progress": False} if how == "keyword" else {}))
