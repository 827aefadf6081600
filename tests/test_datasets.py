"""The generators' weights, the registry, and downloads from a server on this machine."""

import hashlib
import os
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from covshift_nb import datasets
from covshift_nb.datasets import files

CONTENT = b"a,b\n1,2\n"


@pytest.mark.parametrize("kind", datasets.SHIFT_KINDS)
def test_no_strength_is_no_shift(kind):
    X, X_target, weights = datasets.make_shift(kind, 30, 20, n_columns=4, strength=0)
    assert (X.shape, X_target.shape) == ((30, 4), (20, 4))
    np.testing.assert_allclose(weights, 1)


def test_skewed_weights_are_those_a_discriminator_finds_on_the_log_scale():
    X, X_target, weights = datasets.make_shift("skewed", 20_000, n_columns=2)
    rows = np.log(np.vstack([X, X_target]))
    model = LogisticRegression(solver="newton-cholesky").fit(rows, np.repeat([0, 1], 20_000))
    assert np.abs(model.decision_function(np.log(X)) - np.log(weights)).mean() < 0.03


def test_selection_takes_raw_frames_and_keeps_rows_with_their_labels():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"size": generator.lognormal(size=500), "town": "Oslo"}, index=range(7, 507))
    X.loc[::9, "size"] = np.nan
    sample = datasets.make_selection_bias(X, X.index.to_numpy())
    np.testing.assert_array_equal(sample.X.index, sample.y)
    np.testing.assert_array_equal(sample.X_target.index, sample.y_target)
    product = sample.weights * datasets.selection_probability(X)[sample.y - 7]
    np.testing.assert_allclose(product, product[0])


def test_selection_takes_sparse_rows_with_a_number_for_each():
    X, y = sparse.eye_array(400, format="csr"), np.arange(400)
    sample = datasets.make_selection_bias(X, y, by=y)
    np.testing.assert_array_equal(sample.X.argmax(axis=1), sample.y)
    assert sample.y.mean() > sample.y_target.mean() + 40
    with pytest.raises(ValueError, match="one number per row"):
        datasets.make_selection_bias(X, y)
    with pytest.raises(ValueError, match="too few"):
        datasets.make_selection_bias(X[:2], y[:2], by=y[:2], target_share=0.9)


@pytest.mark.parametrize("name", sorted({entry.dataset for entry in files.registry().values()}))
def test_local_files_have_the_registered_sums(name):
    if not datasets.is_available(name):
        pytest.skip(f"the {name} data is not on this machine")
    for entry in files.registry().values():
        if entry.dataset == name:
            assert hashlib.sha256(datasets.read_file(entry.file).read()).hexdigest() == entry.sha256


@pytest.fixture
def published(tmp_path, monkeypatch):
    """The one file of a registry that points at a loopback server, with an empty cache."""
    path = tmp_path / "table.csv"
    path.write_bytes(CONTENT)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/table.csv"
    entry = files.DataFile("toy", "toy/table.csv", hashlib.sha256(CONTENT).hexdigest(), url)
    monkeypatch.setattr(files, "registry", lambda: {entry.file: entry})
    monkeypatch.setattr(files.pooch, "os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("COVSHIFT_DATA", raising=False)
    yield path
    server.shutdown()
    server.server_close()


def test_a_file_is_downloaded_once(published):
    assert not datasets.is_available("toy")
    assert datasets.fetch("toy/table.csv").read_bytes() == CONTENT
    published.unlink()
    assert datasets.is_available("toy")
    assert datasets.read_file("toy/table.csv").read() == CONTENT


def test_a_damaged_cache_is_mended(published):
    datasets.fetch("toy/table.csv").write_bytes(b"a,")
    assert datasets.fetch("toy/table.csv").read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("damage", "cause"), [(os.remove, "404"), (lambda path: path.write_bytes(b"other"), "SHA256")]
)
def test_a_failed_download_names_the_cause_and_leaves_nothing(published, damage, cause):
    damage(published)
    with pytest.raises(OSError, match=f"{cause}.*COVSHIFT_DATA"):
        datasets.fetch("toy/table.csv")
    assert not [path for path in published.parent.glob("cache/**/*") if path.is_file()]


def test_the_local_folder_comes_before_the_cache(published, tmp_path, monkeypatch):
    datasets.fetch("toy/table.csv")
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/table.csv").write_bytes(b"mine")
    monkeypatch.setenv("COVSHIFT_DATA", str(tmp_path))
    assert datasets.read_file("toy/table.csv").read() == b"mine"
