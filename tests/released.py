"""What the tests of each release's stored files share."""

import hashlib
import shutil

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from ppcnb.models import NKN


def work_in_a_copy(release, tmp_path, monkeypatch):
    shutil.copytree(release, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def contents(paths):
    return {path: path.read_bytes() for path in paths if path.is_file()}


def checksums(folder, pattern):
    return {
        path.relative_to(folder).as_posix(): hashlib.sha256(content).hexdigest()
        for path, content in contents(folder.glob(pattern)).items()
    }


def listed_checksums(path):
    """The hashes in the output of sha256sum, by file."""
    return dict(line.split()[::-1] for line in path.read_text().splitlines())


def assert_as_released(found, released, atol=1e-8):
    """`found` has the rows and columns of the stored `DataFrame.to_dict()`, and may have more."""
    released = pd.DataFrame(released)
    found = found.set_axis(found.index.astype(str)).loc[released.index, released.columns]
    numbers = found.select_dtypes("number").columns
    assert_allclose(found[numbers], released[numbers].astype(float), atol=atol)
    assert found.drop(columns=numbers).to_dict() == released.drop(columns=numbers).to_dict()


def assert_same_posterior(path, released, atol):
    """The NKN with the state in `path` is fitted on the first rows of X, and predicts the rest."""
    X, y, mean, cov = map(np.array, released.values())
    with np.load(path) as state:
        p = NKN().load_pretrained(state).fit(X[: len(y)], y).predict(X[len(y) :])
    assert_allclose(p.mean, mean, atol=atol)
    assert_allclose(p.cov(), cov, atol=atol)
