"""The paper's experiments: the shortcuts, and `covshift reproduce` on small made-up data."""

import warnings
from itertools import count

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse
from scipy.io import savemat
from sklearn.preprocessing import normalize

import covshift_nb as cs
from covshift_nb.cli.main import main
from covshift_nb.experiments import spam
from covshift_nb.experiments.methods import METHODS, Grid, fit_settings, make_estimator
from covshift_nb.experiments.trials import Trial
from covshift_nb.io import outputs

KINDS = ["gains", "claims", "settings", "runs"]


def word_counts(generator, n_rows, n_words=60):
    y = generator.permutation(n_rows) % 2
    rates = generator.gamma(2, 0.1, n_words) * (1 + 0.6 * np.outer(y, np.arange(n_words) % 2))
    return sparse.csr_matrix(generator.poisson(rates).astype(float)), y


@pytest.fixture(autouse=True)
def _made_up_data(tmp_path, monkeypatch):
    """Landmine and Cora files in the real formats, and mail in the loader's."""
    generator = np.random.default_rng(0)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COVSHIFT_DATA", str(tmp_path))
    for folder in ("landmine", "cora"):
        (tmp_path / folder).mkdir()
    cells = {name: np.empty((1, 7), object) for name in ("feature", "label")}
    for field in range(7):
        X = cells["feature"][0, field] = generator.normal(field / 10, size=(90, 9))
        cells["label"][0, field] = (X[:, :1] + generator.normal(size=(90, 1)) > 1) * 1
    savemat("landmine/LandmineData.mat", cells)
    X, y = word_counts(generator, 400)
    text = [" ".join(f"word{word}" for word in row.indices) for row in X]
    year = generator.integers(1993, 1998, 400)
    papers = pd.DataFrame({"title": "", "abstract": text, "y": y, "year": year, "year_source": ""})
    papers.to_csv("cora/cora_ml_vs_networking.csv")

    def load_spam(task):
        names = ["u00", "u01", "u02" if task == "a" else "public"]
        return {name: word_counts(generator, 80) for name in names}

    monkeypatch.setattr(spam, "load_spam", load_spam)


def reproduce(name, *options, out="out", jobs=1):
    return main(["reproduce", name, "--quick", "--out", out, "--jobs", str(jobs), *options])


def runs(out):
    return pd.read_csv(f"{out}/landmine_runs.csv")


def test_shortcuts_equal_the_public_estimators_on_text():
    generator = np.random.default_rng(0)
    (X, y), (X_target, _) = word_counts(generator, 120, 300), word_counts(generator, 50, 300)
    X, X_target = normalize(X), normalize(X_target)
    settings = Grid(C=(1, 100), C_shift=(1,), bound=(2,)).settings()
    for setting, fit in zip(settings, fit_settings(X, y, X_target, settings, None), strict=True):
        target = None if METHODS[setting.method].weights == "none" else X_target
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cs.NoTargetWarning)
            warnings.simplefilter("ignore", cs.OverlapWarning)
            public = make_estimator(setting).fit(X, y, X_target=target)
        assert_allclose(fit.scorer(X_target)[0], public.decision_function(X_target), atol=0.01)
        assert_allclose(fit.weights, public.weights_, atol=0.01)


@pytest.mark.parametrize(
    ("name", "options"), [("spam", []), ("text", ["--full"]), ("landmine", [])]
)
def test_writes_tables_and_figure_and_nothing_else(name, options, tmp_path, capsys):
    assert reproduce(name, *options) == 0
    tables = {f"{name}_{kind}.csv" for kind in KINDS + ["variations"] * len(options)}
    assert {path.name for path in tmp_path.glob("out/[!.]*")} == tables | {
        f"{name}.png",
        f"{name}.txt",
    }
    assert "mean nothing" in capsys.readouterr().out

    gains, fits = (pd.read_csv(f"out/{name}_{kind}.csv") for kind in ("gains", "runs"))
    assert set(fits["method"]) == set(METHODS)
    row = gains.query("method == 'KDE' and size == 32").iloc[0]
    auc = fits.query("task == @row.task and size == 32").groupby("method")["auc"].mean()
    unit = 1 if name == "landmine" else 1 - auc["unweighted"]
    assert row["gain"] == pytest.approx((auc["KDE"] - auc["unweighted"]) / unit, abs=1e-4)


def test_resumes_after_an_interruption(tmp_path, monkeypatch):
    calls, run_trial = count(), Trial.__call__

    def interrupted_once(trial):
        if next(calls) == 5:
            raise KeyboardInterrupt
        return run_trial(trial)

    monkeypatch.setattr(Trial, "__call__", interrupted_once)
    assert reproduce("landmine") == 130
    assert [path.suffix for path in tmp_path.glob("out/*")] == [".sqlite"]
    assert reproduce("landmine") == 0
    assert next(calls) == 2 + 8 + 1  # tuning, testing, and the one trial that was cut short
    assert reproduce("landmine", out="parallel", jobs=2) == 0
    assert_frame_equal(runs("out"), runs("parallel"))


def test_a_cluster_gives_the_same_runs(cluster, monkeypatch):
    assert reproduce("landmine") == 0
    monkeypatch.setattr(Trial, "__call__", lambda _: pytest.fail("A trial ran in the client."))
    assert reproduce("landmine", "--scheduler", cluster.scheduler_address, out="spread") == 0
    assert_frame_equal(runs("out"), runs("spread"))


def test_a_failed_write_keeps_the_progress_but_not_for_another_seed(monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(outputs, "write_outputs", full_disk)
        assert reproduce("landmine") == 1
        patch.setattr(Trial, "__call__", None)
        assert reproduce("landmine") == 1  # as far as the disk again, without a single trial
    assert reproduce("landmine", "--seed", "1") == 0
    assert reproduce("landmine", "--seed", "1", out="fresh") == 0
    assert_frame_equal(runs("out"), runs("fresh"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["spam", "--only", "c"], "Unknown data set 'c'"), (["text"], "COVSHIFT_DATA")],
)
def test_names_what_is_wrong(arguments, cause, tmp_path, capsys):
    (tmp_path / "cora/cora_ml_vs_networking.csv").unlink()
    assert reproduce(*arguments) == 1
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
