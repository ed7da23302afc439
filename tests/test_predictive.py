import io
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ppcnb import Predictive

CASES = Path(__file__).with_name("cases")


def draws_of(seed=0, n_draws=20, n_points=6):
    return np.random.default_rng(seed).normal(size=(n_draws, n_points)).cumsum(axis=1)


def both_kinds(draws, noise_var):
    cov = np.atleast_2d(np.cov(draws.T))
    return (
        Predictive.from_samples(draws, noise_var=noise_var),
        Predictive.from_moments(draws.mean(0), cov, noise_var=noise_var),
    )


@given(st.integers(0, 999), st.integers(2, 12), st.integers(2, 9), st.data())
def test_blocks_are_slices_of_numpys_covariance(seed, n_draws, n_points, data):
    draws, noise = draws_of(seed, n_draws, n_points), np.linspace(0.1, 1, n_points)
    rows, cols = (data.draw(st.lists(st.integers(-n_points, n_points - 1), max_size=6)) for _ in "rc")
    noisy = np.cov(draws.T) + np.diag(noise)
    scales = np.sqrt(np.diag(noisy))
    for p in both_kinds(draws, noise):
        assert_allclose(p.mean, draws.mean(0), atol=1e-12)
        assert_allclose(p.cov(rows, cols), np.cov(draws.T)[rows][:, cols], atol=1e-12)
        assert_allclose(p.cov(rows, cols, noisy=True), noisy[rows][:, cols], atol=1e-12)
        assert_allclose(p.corr(rows, cols), np.corrcoef(draws.T)[rows][:, cols], atol=1e-9)
        assert_allclose(p.corr(rows, noisy=True), (noisy / np.outer(scales, scales))[rows], atol=1e-12)
        assert_allclose(p[::-1][rows].cov(), np.cov(draws.T)[::-1, ::-1][rows][:, rows], atol=1e-12)


@pytest.mark.parametrize(
    "convert", [np.ndarray.tolist, pd.DataFrame, lambda a: torch.tensor(a, requires_grad=True)]
)
def test_any_array_gives_float64(convert):
    p = Predictive.from_samples(convert(draws_of()), noise_var=torch.tensor(0.5))
    assert_allclose(p.cov(), np.cov(draws_of().T))
    assert p.mean.dtype == p.var.dtype == p.noise_var.dtype == np.float64


def test_shares_no_memory_with_its_arguments_or_results():
    mean, cov = np.zeros(2), np.eye(2)
    p = Predictive.from_moments(mean, cov, noise_var=0.1)
    mean[:], cov[:] = 5, 5
    p.cov()[:] = 7
    assert_array_equal(p.cov(), np.eye(2))
    assert_array_equal(p.mean, 0)
    with pytest.raises(ValueError, match="read-only"):
        p.mean[0] = 1


def test_samples_have_the_moments_and_follow_the_seed():
    for p in both_kinds(draws_of(n_draws=4), 0.3):  # singular: four draws of six points
        assert_allclose(np.cov(p.sample(50_000).T), p.cov(), atol=0.04 * p.var.max())
        assert_allclose(np.cov(p.sample(50_000, noisy=True).T), p.cov(noisy=True), atol=0.04 * p.var.max())
        assert_array_equal(p.sample(3, seed=1), p.sample(3, seed=1))
        assert not np.allclose(p.sample(3, seed=1), p.sample(3, seed=2))


def test_samples_are_sound_when_the_draws_came_from_the_same_seed():
    p = Predictive.from_samples(np.random.default_rng(0).normal(size=(2000, 1)), noise_var=0)
    assert np.abs(p.sample(100, seed=0)).max() < 5


def test_a_point_without_variance_is_uncorrelated():
    draws = draws_of()
    draws[:, 2] = 0.1
    p = Predictive.from_samples(draws, noise_var=0)
    assert p.var[2] == 0
    assert_array_equal(p.corr([2])[0], [0, 0, 1, 0, 0, 0])


def test_a_large_offset_keeps_the_covariance():
    p = Predictive.from_samples(1e6 * draws_of() + 1e9, noise_var=0)
    assert_allclose(p.cov(), 1e12 * np.cov(draws_of().T), rtol=1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_errors_are_accepted(dtype):
    x = np.sort(np.random.default_rng(0).uniform(0, 1, 300)).astype(dtype)
    kernel = np.exp(-((x[:, None] - x) ** 2) / 2)
    seen = slice(None, None, 30)
    gain = np.linalg.solve(kernel[seen, seen] + np.eye(10, dtype=dtype) / 10, kernel[seen])
    cov = kernel - kernel[:, seen] @ gain
    assert cov.dtype == dtype and np.linalg.eigvalsh(cov.astype(float))[0] < 0
    p = Predictive.from_moments(x, cov, noise_var=0.1)
    assert_allclose(p.sample(20_000).var(0), p.var, rtol=0.1)


@pytest.mark.parametrize(
    ("cov", "message"),
    [
        ([[1, 2], [2, 1]], "not positive semi-definite"),
        (np.linalg.cholesky([[1, 0.5], [0.5, 1]]), "Cholesky"),
        ([[1, 0.2], [0.7, 1]], "not symmetric"),
        ([[1, 0], [0, -0.1]], "negative variance.*row 1"),
        ([[2500, 0], [0, -2]], "negative variance.*row 1"),
        ([[2500, 100], [100, 3]], "not positive semi-definite"),
        ([[1, np.nan], [0, 1]], "NaN at row 0, column 1"),
        ([1, 1], "a row and a column"),
        ([["a", "b"], ["c", "d"]], "real numbers"),
    ],
)
def test_bad_covariances_are_refused(cov, message):
    with pytest.raises(ValueError, match=message):
        Predictive.from_moments([0, 0], cov, noise_var=0.1)


@pytest.mark.parametrize(
    ("draws", "noise_var", "message"),
    [
        (np.ones((1, 5)), 0.1, "at least 2 draws"),
        (np.ones(5), 0.1, "n_draws, n_points"),
        (draws_of(), -1, "noise_var is negative"),
        (draws_of(), None, "noise_var"),
        (draws_of(), np.ones(3), "3 values for 6 points"),
        (draws_of().T, np.ones(6), "transpose"),
        ([[1, np.inf], [0, 0]], 0.1, "infinite"),
    ],
)
def test_bad_draws_are_refused(draws, noise_var, message):
    with pytest.raises(ValueError, match=message):
        Predictive.from_samples(draws, noise_var=noise_var)


@pytest.mark.parametrize("rows", [[6], [0.5], [True, False], [[0, 1]]])
def test_bad_positions_are_refused(rows):
    with pytest.raises(ValueError, match="rows"):
        Predictive.from_samples(draws_of(), noise_var=0.1).cov(rows)


def test_files_round_trip(tmp_path):
    for p in both_kinds(draws_of(), np.linspace(0, 1, 6)):
        part = p[[4, 0, 1]]
        part.save(tmp_path / "p.npz")
        again = Predictive.load(tmp_path / "p.npz")
        assert again.n_draws == p.n_draws
        assert_array_equal(again.mean, part.mean)
        assert_allclose(again.cov(noisy=True), part.cov(noisy=True), rtol=1e-14)


@pytest.mark.parametrize(("name", "n_draws"), [("draws", 3), ("moments", None)])
def test_stored_files_of_version_1_open(name, n_draws):
    p = Predictive.load(CASES / f"04f273c/predictive_v1_{name}.npz")
    assert p.n_draws == n_draws
    assert_allclose(p.mean, [1, 3])
    assert_allclose(p.cov(), [[1, 3.5], [3.5, 13]])
    assert_allclose(p.noise_var, [0.5, 0.25])


def test_a_file_of_mean_and_cov_includes_its_noise(tmp_path):
    np.savez(tmp_path / "p.npz", mean=np.zeros((2, 1), np.float32), cov=np.eye(2, dtype=np.float32))
    p = Predictive.load(tmp_path / "p.npz")
    assert_array_equal(p.noise_var, 0)
    assert_array_equal(p.cov(noisy=True), np.eye(2))


class TouchesWhenLoaded:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_pickles_are_never_loaded(tmp_path):
    np.savez(tmp_path / "p.npz", mean=np.array([TouchesWhenLoaded(tmp_path / "ran")]), cov=np.eye(1))
    with pytest.raises(ValueError, match="pickled"):
        Predictive.load(tmp_path / "p.npz")
    assert not (tmp_path / "ran").exists()


def test_an_oversized_array_is_refused_from_its_header(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**11,)})
    with zipfile.ZipFile(tmp_path / "p.npz", "w") as archive:
        archive.writestr("mean.npy", header.getvalue())
        archive.writestr("cov.npy", header.getvalue())
    with pytest.raises(ValueError, match="over the limit"):
        Predictive.load(tmp_path / "p.npz")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"format_version": 3}, "version is 3.*upgrade"),
        ({"draws": np.ones((3, 2))}, "holds draws, but needs"),
        ({"format_version": 1, "mean": [0.0], "cov": [[1.0]]}, "noise_var"),
        ({"mean": [0, 0], "cov": [[1, 2], [2, 1]]}, "p.npz: cov is not positive"),
        ({"mean": [0, 0], "deviations": np.ones((3, 4)), "noise_var": 1}, "deviations has shape"),
    ],
)
def test_bad_files_are_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "p.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        Predictive.load(tmp_path / "p.npz")


def test_a_file_cut_short_is_refused(tmp_path):
    whole = (CASES / "04f273c/predictive_v1_draws.npz").read_bytes()
    for length in range(0, len(whole), 37):
        (tmp_path / "p.npz").write_bytes(whole[:length])
        with pytest.raises(ValueError, match="damaged"):
            Predictive.load(tmp_path / "p.npz")


@pytest.mark.parametrize(("n_seen", "noise"), [(100, 0.01), (30, 0.001)])
def test_a_float32_posterior_far_narrower_than_its_prior_is_accepted(n_seen, noise):
    x = np.sort(np.random.default_rng(0).uniform(0, 1, 300)).astype(np.float32)
    kernel, seen = np.exp(-((x[:, None] - x) ** 2) / 2), slice(None, None, 300 // n_seen)
    gain = np.linalg.solve(kernel[seen, seen] + noise * np.eye(n_seen, dtype=np.float32), kernel[seen])
    cov = kernel - kernel[:, seen] @ gain
    assert np.linalg.eigvalsh(cov.astype(float))[0] < -1e-3 * cov.max()
    assert np.linalg.eigvalsh(Predictive.from_moments(x, cov, noise_var=noise).cov(noisy=True))[0] > 0
