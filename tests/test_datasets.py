import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pooch
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import ppcnb
from ppcnb.data import datasets
from ppcnb.data.datasets import paper_rows, paper_split

TABLE = b"1 2 3\n\n4\t5  6\n"


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """Stands in for the real address in every test, with an empty cache."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            self.send_response(server.status)
            self.send_header("Content-Length", str(len(TABLE)))
            self.end_headers()
            self.wfile.write(server.body)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.body = [], 200, TABLE
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(datasets, "SOURCE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache" / name)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


@pytest.fixture
def cached(monkeypatch, tmp_path):
    """Makes TABLE the true contents of wine, and gives its place in the cache."""
    source = replace(datasets.SOURCES["wine"], sha256=hashlib.sha256(TABLE).hexdigest())
    monkeypatch.setitem(datasets.SOURCES, "wine", source)
    monkeypatch.delenv("PPCNB_DATA", raising=False)
    return tmp_path / "cache" / "ppcnb" / "wine.txt"


def test_a_file_is_downloaded_once(server, cached):
    for _ in range(2):
        wine = ppcnb.load_dataset("wine")
        assert (wine.X.tolist(), wine.y.tolist()) == ([[1, 2], [4, 5]], [3, 6])
    assert server.requests == ["/wine-quality-red/data/data.txt"]
    assert cached.read_bytes() == TABLE


def test_the_chosen_folder_gets_downloads_and_the_cache_still_counts(server, cached, monkeypatch, tmp_path):
    monkeypatch.setenv("PPCNB_DATA", str(tmp_path / "mine"))
    ppcnb.load_dataset("wine")
    assert not cached.exists()
    cached.parent.mkdir(parents=True)
    (tmp_path / "mine" / "wine.txt").rename(cached)
    ppcnb.load_dataset("wine")
    assert len(server.requests) == 1


@pytest.mark.parametrize("fault", ["missing", "cut short", "altered", "offline"])
def test_a_failed_download_says_what_to_put_where(server, cached, fault):
    server.status = 404 if fault == "missing" else 200
    server.body = {"cut short": TABLE[:5], "altered": TABLE.replace(b"6", b"7")}.get(fault, TABLE)
    if fault == "offline":
        server.shutdown()
        server.server_close()
    with pytest.raises(ValueError, match="could not be downloaded") as error:
        ppcnb.load_dataset("wine")
    assert all(part in str(error.value) for part in (datasets.SOURCES["wine"].url, str(cached), "PPCNB_DATA"))
    assert ("checksum" in str(error.value)) == (fault == "altered")
    assert not list(cached.parent.iterdir())


def test_a_different_file_is_refused_and_left_alone(server, cached):
    cached.parent.mkdir(parents=True)
    cached.write_text("7 8 9\n")
    with pytest.raises(ValueError, match="checksum differs"):
        ppcnb.load_dataset("wine")
    assert cached.read_text() == "7 8 9\n" and not server.requests


def test_diabetes_needs_no_download(server):
    assert ppcnb.load_dataset("diabetes").X.shape == (442, 10) and not server.requests


@pytest.mark.parametrize("name", datasets.PAPER_DATASETS)
def test_the_benchmark_files_are_as_described(uci, name):
    data, source = ppcnb.load_dataset(name), datasets.SOURCES[name]
    assert data.X.shape == (source.n_rows, source.n_inputs) and data.y.shape == (source.n_rows,)
    repeats = len(data) - len(np.unique(data.X, axis=0))
    assert repeats == {"wine": 240, "power": 41, "concrete": 38}.get(name, 0)
    assert np.flatnonzero(np.ptp(data.X, axis=0) == 0).tolist() == ([8, 11] if name == "naval" else [])


def test_concrete_splits_as_in_the_paper(uci):
    data = ppcnb.load_dataset("concrete")
    split = data.split(seed=1)
    assert (len(split.train), len(split.pool), len(split.test)) == (206, 618, 206)
    assert_array_equal(split.train.X[:5], data.X[[123, 882, 766, 499, 261]])
    assert_array_equal(split.test.y[:5], data.y[[1, 124, 171, 146, 732]])


@given(st.integers(10, 3000), st.integers(0, 2**32 - 1))
def test_a_split_uses_every_row_once(n_rows, seed):
    train, pool, test = paper_rows(n_rows, seed)
    assert_array_equal(np.sort(np.concatenate([train, pool, test])), np.arange(n_rows))
    assert len(train) == n_rows // 5 and abs(len(test) - n_rows / 5) <= 1


def test_splitting_leaves_the_data_and_global_state_alone():
    data, state = ppcnb.load_dataset("diabetes"), np.random.get_state()[1].copy()  # noqa: NPY002
    data.split(1).train.y[:] = 0
    assert data.y.min() > 0
    assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


@pytest.mark.parametrize(
    ("rows", "responses", "seed", "message"),
    [
        (9, 9, 1, "at least 10"),
        (20, 19, 1, "20 rows but y has 19"),
        (20, 20, -1, "seed"),
        (20, 20, 2**32, "seed"),
    ],
)
def test_impossible_splits_are_refused(rows, responses, seed, message):
    with pytest.raises(ValueError, match=message):
        paper_split(np.arange(rows), np.arange(responses), seed)
