"""`covshift select`, `covshift reproduce`, and the poster's figures."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file

import covshift_nb as cs
from covshift_nb.cli.main import main
from covshift_nb.datasets import nips2003 as loader
from covshift_nb.experiments import nips2003


def needs(name):
    return pytest.mark.skipif(not cs.datasets.is_available(name), reason=f"needs the {name} data")


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_frame(mean=0.0, n_rows=400):
    rng = np.random.default_rng(round(10 * abs(mean)))
    frame = pd.DataFrame(rng.normal(size=(n_rows, 5)), columns=list("abcde"))
    frame["c"] += mean
    return frame.assign(
        y=np.where(np.where(frame["c"] < 0, frame["a"], frame["b"]) > 0, "yes", "no")
    )


def run_select(frame, *options):
    frame.to_csv("train.csv", index=False)
    assert main(["select", "train.csv", "--label", "y", "--out", "out", *options]) == 0
    return pd.read_csv("out/ranking.csv")


@pytest.mark.parametrize("score", ["t", "s2n", "tp", "relief", "relieff"])
def test_select_gives_the_selectors_result(score):
    frame = make_frame(n_rows=150)
    ranking = run_select(frame, "--score", score)
    expected = cs.FilterSelector(score).fit(frame.drop(columns="y"), frame["y"]).to_frame()
    assert list(ranking["feature"]) == list(expected.index)
    assert_allclose(ranking[list(expected)].astype(float), expected.astype(float))


def test_select_samples_rows_for_relief(capsys):
    frame = make_frame()
    ranking = run_select(frame, "--score", "relieff", "--sample-size", "100", "--seed", "3")
    score = partial(cs.relieff_score, sample_size=100, random_state=3)
    assert_allclose(ranking["score"], np.sort(score(frame.drop(columns="y"), frame["y"]))[::-1])
    assert set(ranking["feature"][:2]) == {"a", "b"}
    assert "100 of the 400 rows" in capsys.readouterr().out


def test_select_ranks_for_the_target():
    make_frame(0.8).drop(columns="y").iloc[:, ::-1].to_csv("target.csv", index=False)
    assert run_select(make_frame(-0.7), "--k", "1")["feature"][0] == "a"
    assert run_select(make_frame(-0.7), "--k", "1", "--target", "target.csv")["feature"][0] == "b"


def test_select_takes_a_quantity_and_odd_columns(capsys):
    frame = make_frame().assign(y=lambda frame: frame["d"] ** 2, name=[f"n{i}" for i in range(400)])
    ranking = run_select(
        frame.rename(columns={"d": r"=$\bad{$"}).assign(same=1), "--score", "relieff"
    )
    assert (ranking["feature"][0], ranking["feature"].iloc[-1]) == (r"'=$\bad{$", "same")
    assert "Left out name" in capsys.readouterr().out


def test_select_sees_a_category_behind_a_quantity():
    frame = make_frame().assign(site=np.tile(["coast", "inland"], 200))
    frame["y"] = frame["d"] + 2 * (frame["site"] == "coast")
    assert set(run_select(frame)["column"][:3]) == {"site", "d"}


def test_select_puts_a_leak_first():
    ranking = run_select(make_frame().assign(leak=lambda frame: 1 * (frame["y"] == "yes")))
    assert list(ranking.loc[0, ["feature", "score", "selected"]]) == ["leak", np.inf, True]


def test_select_names_svmlight_features_by_their_numbers():
    frame = make_frame(-3.0)
    dump_svmlight_file(frame[list("edcba")], frame["y"] == "yes", "train.svm", zero_based=False)
    assert main(["select", "train.svm", "--out", "out"]) == 0
    ranking = pd.read_csv("out/ranking.csv")
    assert (ranking["feature"][0], sorted(ranking["feature"])) == (5, [1, 2, 3, 4, 5])


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=needs(name)) for name in nips2003.COUNTS]
)
def test_posters_figures_to_four_decimals(name):
    errors = nips2003.as_in_poster(name, cs.datasets.load_nips2003(name))
    assert [round(error, 4) for error in errors.values()] == list(nips2003.POSTER.loc[name])[:2]


@needs("dorothea")
def test_dorothea_stays_sparse():
    X, y, _, _ = cs.datasets.load_nips2003("dorothea")
    chain = cs.nips2003_pipeline("dorothea").fit(X[:100], y[:100])
    tracemalloc.start()
    chain.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6  # dense, the table takes 640 MB, and its 15,000 best columns 96 MB


def test_reproduce_runs_gisette_from_its_files(tmp_path, monkeypatch):
    rng, folder = np.random.default_rng(0), tmp_path / "data" / "nips2003" / "gisette"
    folder.mkdir(parents=True)
    for part, n_rows in [("train", 80), ("valid", 20)]:
        y = 2 * (np.arange(n_rows) % 2) - 1
        X = rng.integers(9, size=(n_rows, 5000)) + 9 * np.outer(y > 0, np.arange(5000) < 500)
        np.savetxt(folder / f"gisette_{part}.data", X, fmt="%d", newline=" \n")
        np.savetxt(folder / f"gisette_{part}.labels", y, fmt="%d")
    monkeypatch.setenv("COVSHIFT_DATA", str(tmp_path / "data"))
    assert main(["reproduce", "nips2003", "--only", "gisette", "--offline", "--out", "out"]) == 0
    row = pd.read_csv("out/nips2003.csv").iloc[0]
    assert list(row[["set", "poster_test", "held_out"]]) == ["gisette", 0.0103, 0]


def test_reproduce_names_data_that_it_cannot_get(tmp_path, monkeypatch, capsys):
    def unreachable(name):
        raise OSError("no network")

    monkeypatch.setattr(nips2003, "load_nips2003", unreachable)
    assert main(["reproduce", "nips2003", "--out", "out"]) == 1
    assert "madelon: no network" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_fours_and_nines_come_from_openml_without_the_extract(monkeypatch):
    digits = np.arange(70_000) % 10
    monkeypatch.setattr(loader, "is_available", lambda name: False)
    monkeypatch.setattr(loader, "fetch_openml", lambda **_: (digits[:, None], digits.astype(str)))
    X, y, X_valid, y_valid = loader.load_nips2003("mnist49")
    assert (len(y), len(y_valid)) == (6000, 2000)
    assert (set(X[y == 1, 0]), set(X_valid[y_valid == -1, 0])) == ({4}, {9})
