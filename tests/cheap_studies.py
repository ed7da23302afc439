"""Lets the real studies run in seconds: in this process, with a few steps for each model."""

import os
import shutil
from concurrent.futures import Future
from contextlib import contextmanager
from unittest import mock

import pytest

from ppcnb.experiments import protocol
from ppcnb.runner import queue as runner
from ppcnb.runner.tasks import execute

FEW_STEPS = {"steps": 8}


class InThisProcess:
    def count(self):
        return 1

    def submit(self, task, inputs):
        future = Future()
        with mock.patch.dict(os.environ):
            future.set_result(execute(task, inputs))
        return future

    def close(self):
        pass


def in_this_process():
    return mock.patch.object(runner, "start_workers", lambda *arguments: InThisProcess())


@contextmanager
def cheap_studies():
    def settings(model, *arguments):
        return {} if model == "blind" else FEW_STEPS

    with in_this_process(), mock.patch.object(protocol, "budget_settings", settings):
        yield


@pytest.fixture(scope="module")
def cheap():
    with cheap_studies():
        yield


@pytest.fixture
def results(tmp_path, monkeypatch):
    """An empty folder in place of the package's results."""
    shutil.copytree(protocol.RESULTS / "paper", tmp_path / "results" / "paper")
    monkeypatch.setattr(protocol, "RESULTS", tmp_path / "results")
    return protocol.RESULTS
