"""Work that is shared among processes or threads gives the answers of work done in one."""

import logging
import os
import pickle
import subprocess
import sys
import time
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ppcnb.core import covariance, posterior
from ppcnb.core.predictive import Predictive, batch_covariances
from ppcnb.data.splits import user_split
from ppcnb.metrics import correlation_reliability, decompose
from ppcnb.models import field, make_model
from ppcnb.support import helpers, threads
from ppcnb.support.checks import noting_warnings
from ppcnb.support.helpers import Agenda, Job, forking, helped

pytestmark = pytest.mark.filterwarnings("ignore::ppcnb.PPCWarning")
X = np.random.default_rng(0).normal(size=(60, 2))
y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.1 * np.cos(50 * X[:, 1])


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(threads, "_allowed_cores", lambda: 2)


def wait_for(path):
    deadline = time.monotonic() + 120
    while not path.exists():
        assert time.monotonic() < deadline, "no helper took a job"
        time.sleep(0.01)


def leave_mark(path, caller, dies):
    path.touch()
    if dies and os.getpid() != caller:
        os._exit(1)
    return os.getpid()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("way", [nullcontext, *[forking] * (sys.platform == "linux")])
@pytest.mark.parametrize("dies", [False, True])
def test_a_helper_takes_a_job_and_the_caller_repeats_it_if_the_helper_dies(two_cores, tmp_path, dies, way):
    mark = tmp_path / "mark"
    jobs = [
        Job("b", 1, partial(leave_mark, mark, os.getpid(), dies)),
        Job("a", 2, partial(wait_for, mark), False),
    ]
    with way(), helped(1, os.getpid) as share:
        worker, _ = share(jobs)
    assert (worker == os.getpid()) == dies
    assert threads.cores() == 2


def test_the_caller_never_waits_for_a_helper_to_start(two_cores):
    with helped(1, partial(time.sleep, 3600)) as share:
        assert share([Job("a", 1, os.getpid), Job("b", 1, threads.cores)]) == [os.getpid(), 1]


def test_an_inner_block_takes_over_a_helper_that_had_a_head_start(two_cores, tmp_path):
    def helper(share, mark):
        there = Job("b", 1, partial(leave_mark, mark, os.getpid(), False))
        return share([there, Job("a", 2, partial(wait_for, mark), False)])[0]

    with helped(1, os.getpid) as outer:
        first = helper(outer, tmp_path / "first")
        with helped(1, os.getpid) as inner:
            assert helper(inner, tmp_path / "second") == first != os.getpid()


def test_fits_by_a_helper_are_those_of_the_caller(two_cores, monkeypatch, tmp_path):
    settings = {"gp": {"steps": 5}, "hmc": {"steps": 6}, "dropout": {"steps": 20}, "bgp": {}}
    splits, done, mark = {3: user_split(X, y, 3)}, [], tmp_path / "done"

    def fitted():
        def make(name, seed):
            return make_model(name, "quick", seed, **settings[name])

        with noting_warnings() as warnings:
            found = field.predict_splits(splits, list(settings), make)
        return (
            [(p.mean, p.cov(noisy=True)) for p in found.predictions[3].values()],
            found.unconverged,
            warnings,
        )

    class Idle(Agenda):
        """The caller takes nothing."""

        def take(self, portable_only=False):
            return super().take(True) if portable_only else wait_for(mark)

        def finish(self, k):
            done.append(k)
            if len(done) == len(settings):
                mark.touch()

    monkeypatch.setattr(field, "SECONDS_A_HELPER", 1e9)
    here = fitted()
    monkeypatch.setattr(field, "SECONDS_A_HELPER", 1e-9)
    monkeypatch.setattr(helpers, "Agenda", Idle)
    there = fitted()
    np.testing.assert_equal(there, here)
    assert here[1] == {3: ("hmc",)} and "too few to judge" in here[2][0]


def test_the_command_gives_the_same_table_on_one_core_and_with_helpers():
    line = "-m ppcnb compare ishigami --train 40 --repeats 2 --models gp,bgp,hmc,dropout,nng --json"

    def table(cores):
        variables = os.environ | {"OMP_NUM_THREADS": cores}
        return subprocess.check_output([sys.executable, *line.split()], env=variables)

    assert table("1") == table("3") != b""


@pytest.mark.parametrize("name", ["svgp", "nkn", "fbnn", "blind", "laplace"])
def test_models_and_their_predictions_can_travel(name):
    model = pickle.loads(pickle.dumps(make_model(name, "quick", **({} if name == "blind" else {"steps": 2}))))
    p = model.fit(X, y).predict(X[:5] + 1)
    assert_array_equal(pickle.loads(pickle.dumps(p)).cov(), p.cov())


def test_the_time_left_follows_how_long_jobs_really_take(monkeypatch, caplog):
    now = [0.0]
    monkeypatch.setattr(helpers.time, "monotonic", lambda: now[0])
    agenda = Agenda([Job(name, seconds, print) for name, seconds in zip("abc", (10, 19, 6))], lanes=1)
    with caplog.at_level(logging.INFO, "ppcnb"):
        first = agenda.take()
        now[0] = 39
        agenda.finish(first)
        agenda.take()
    assert caplog.messages == ["[1/3] b; about 35 s left", "[2/3] a; about 32 s left"]


@given(st.integers(0, 10**6), st.integers(1, 9), st.sampled_from([0, 10**6]), st.booleans(), st.booleans())
def test_batches_of_a_gp_are_entries_of_its_covariance(seed, size, kept, sparse, paired):
    rng, rbf = np.random.default_rng(seed), posterior.rbf_kernel(0.8)

    def kernel(A, B):
        return rbf(A, B)

    if paired:
        kernel.paired = lambda A, B: np.diagonal(rbf(A, B))
    learnt = posterior.condition(kernel, X[:20], y[:20], 0.1)
    if sparse:
        learnt = posterior.condition_through(kernel, X[:8], X[:20], y[:20], 0.1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(posterior, "MAX_KEPT_ENTRIES", kept)
        p = posterior.kernel_predictive(learnt, X, 0.1)[rng.permutation(60)]
    members = np.array([rng.choice(60, size, replace=False) for _ in range(20)])
    assert_allclose(batch_covariances(p, members), p.cov()[members[:, :, None], members[:, None]], atol=1e-10)


@pytest.mark.parametrize("name", ["gp", "blind", "bgp"])
def test_our_kernels_agree_with_themselves_pair_by_pair(name):
    p, members = make_model(name, "quick").fit(X, y).predict(2 * X), np.arange(60).reshape(-1, 5)
    assert_allclose(batch_covariances(p, members), [p[each].cov() for each in members], atol=1e-9)


@given(st.integers(0, 10**6), st.integers(2, 40), st.integers(1, 45))
def test_strips_of_any_width_make_the_cholesky_factor(seed, n, width):
    factor = np.random.default_rng(seed).normal(size=(n, 2 * n))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(covariance, "STRIP", width)
        patch.setattr(covariance, "FEW_POINTS", 0)
        draws = covariance.DenseCovariance(factor @ factor.T).draw(np.arange(n), 3, np.random.default_rng(1))
    white = np.random.default_rng(1).standard_normal((3, n))
    assert_allclose(draws, white @ np.linalg.cholesky(factor @ factor.T).T, atol=1e-6)


def test_draws_and_diagnostics_do_not_depend_on_the_cores(monkeypatch):
    x = np.linspace(0, 30, 900)
    p = Predictive.from_moments(0 * x, np.exp(-np.abs(x[:, None] - x)), noise_var=0.3)

    def found(cores):
        monkeypatch.setattr(threads, "_allowed_cores", lambda: cores)
        response = p.sample(1, noisy=True)[0]
        tables = decompose(p, response).table, correlation_reliability(p, response, n_simulations=100).table
        return [response, *(table.to_numpy() for table in tables)]

    with threads.own_threads():
        np.testing.assert_equal(found(1), found(3))
