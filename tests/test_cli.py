"""The commands, as a user meets them: files in; files, words and an exit status out."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from covshift_nb.cli.main import DIAGNOSE_FILES, RUN_FILES, main
from covshift_nb.io.outputs import RECORD

RUN = "run train.csv target.csv --out out --label churn"


def customers(n_rows, centre, seed):
    generator = np.random.default_rng(seed)
    usage = generator.normal(centre, 1, n_rows)
    return pd.DataFrame(
        {
            "key": [f"{seed}{number:05}" for number in range(n_rows)],
            "usage": usage.round(3),
            "age": generator.choice([*range(20, 60), np.nan], n_rows),
            "town": generator.choice(["Lima", "Oslo"], n_rows),
            "churn": np.where(usage + generator.normal(0, 0.3, n_rows) > 0.3, "yes", "no"),
        }
    )


TRAIN, TARGET = customers(300, 0, seed=0), customers(200, 0.6, seed=1)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(TRAIN, TARGET)
    return tmp_path


def save(train, target):
    train.to_csv("train.csv", index=False)
    target.to_csv("target.csv", index=False)


def succeed(command):
    assert main(command.split()) == 0
    return json.loads(Path("out/summary.json").read_bytes(), parse_constant=pytest.fail)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def test_run_classifies_and_keeps_rows_in_order(capsys):
    save(TRAIN.assign(churn=TRAIN["churn"].mask(TRAIN.index.isin([0, 7]))), TARGET)
    summary = succeed(f"{RUN} --id key")
    assert sorted(os.listdir("out")) == sorted([*RUN_FILES, "to_label.csv", RECORD])
    assert (summary["verdict"], summary["shifted_columns"]) == ("correctable", ["usage"])
    assert {c["family"] for c in summary["candidates"]} == {"linear", "boosting", "integrated"}

    predictions = pd.read_csv("out/predictions.csv", dtype={"key": str})
    assert predictions["key"].tolist() == TARGET["key"].tolist()
    assert ((predictions["probability_yes"] > 0.5) == (predictions["prediction"] == "yes")).all()
    accuracy = (predictions["prediction"] == TARGET["churn"]).mean()
    assert accuracy > 0.85
    assert abs(summary["scores"]["accuracy"]["value"] - accuracy) < 0.07

    weights = pd.read_csv("out/weights.csv", dtype={"key": str})
    assert weights["key"].tolist() == TRAIN["key"].tolist()
    assert np.flatnonzero(weights["weight"] == 0).tolist() == [0, 7]
    assert np.corrcoef(weights["weight"], np.exp(0.6 * TRAIN["usage"]))[0, 1] > 0.8
    printed = capsys.readouterr()
    assert (summary["n_unlabelled"], printed.err) == (2, "")
    assert "without a label, left out: 2 of 300" in printed.out


def test_weighting_helps_a_line_on_a_curve_and_the_intervals_hold():
    train, target = (
        table.assign(churn=table["usage"] ** 2 + np.random.default_rng(2).normal(0, 0.2, 1500))
        for table in (customers(1500, 0, seed=0), customers(1500, 0.7, seed=1))
    )
    save(train, target)
    errors = {}
    for flag in ("--no-adapt", "--adapt"):
        summary = succeed(f"{RUN} --model linear {flag}")
        assert (summary["task"], summary["strength"] > 0) == ("regression", flag == "--adapt")
        predictions = pd.read_csv("out/predictions.csv")
        errors[flag] = np.mean((predictions["prediction"] - target["churn"]) ** 2)
    assert errors["--adapt"] < 0.7 * errors["--no-adapt"]
    assert 0.85 < target["churn"].between(predictions["lower"], predictions["upper"]).mean() < 0.96


def test_neither_the_targets_labels_nor_its_spelling_change_the_answer():
    def answer():
        scores = succeed(f"{RUN} --model integrated")["scores"]
        return scores, Path("out/predictions.csv").read_text(), Path("out/weights.csv").read_text()

    first = answer()
    other = TARGET.assign(churn="other").rename(columns=str.upper).iloc[:, ::-1]
    other.to_csv("target.csv", index=False, sep=";", decimal=",", encoding="utf-8-sig")
    assert answer() == first


def test_a_distant_target_gets_no_weights_and_no_confident_score(capsys):
    save(TRAIN, customers(200, 20, seed=1))
    summary = succeed(f"{RUN} --model linear")
    assert (summary["verdict"], summary["strength"]) == ("not covered", 0)
    assert not pd.read_csv("out/predictions.csv")["covered"].any()
    assert "cannot be estimated" in capsys.readouterr().out


def test_run_reads_svmlight():
    generator = np.random.default_rng(0)
    counts, y = generator.poisson(0.1, (300, 400)), np.arange(300) % 2 * 2 - 1
    counts[y > 0, :20] += generator.poisson(1, (150, 20))
    dump_svmlight_file(sparse.csr_matrix(counts[:200]), y[:200], "train.svm")
    dump_svmlight_file(sparse.csr_matrix(counts[200:, :390]), np.zeros(100), "target.svm")
    succeed("run train.svm target.svm --out out")
    assert (pd.read_csv("out/predictions.csv")["prediction"] == y[200:]).mean() > 0.95


def test_diagnose_needs_no_label_and_keeps_names_as_text(capsys):
    names = {"age": "=1+1", "town": "\x1b[2J<b>town"}
    train, target = (t.rename(columns=names) for t in (TRAIN, customers(200, 0, seed=1)))
    save(train.assign(**{"\x1b[31m": 1}), target.drop(columns="churn").assign(row="@row"))
    summary = succeed("diagnose train.csv target.csv --out out --id row")
    assert sorted(os.listdir("out")) == sorted(
        [*DIAGNOSE_FILES, RECORD, "columns.parquet", "coverage.parquet"]
    )
    assert (summary["verdict"], summary["id_columns"]) == ("no shift", ["row", "key"])
    assert "'=1+1" in set(pd.read_csv("out/columns.csv")["column"])
    assert pd.read_csv("out/coverage.csv")["row"].tolist() == ["'@row"] * 200
    printed = capsys.readouterr().out
    assert "not compared: churn" in printed and "\x1b" not in printed


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("run absent.csv target.csv --out out --label churn", "absent.csv: no such file"),
        ("run . target.csv --out out --label churn", "lie in the input"),
        ("run train.csv target.csv --out out", "--label"),
        ("run train.csv a.svm --out out --label churn", "svmlight"),
        (f"{RUN}n", "Did you mean 'churn'"),
        (f"{RUN} --ignore height", "no column 'height'"),
        (f"{RUN} --id height", "--id"),
        (f"{RUN} --text height", "no column 'height'"),
        (f"{RUN} --text town --categorical TOWN", "only one of"),
        (f"{RUN} --number town", "it holds numbers, but row 2 has"),
        (f"{RUN} --out .", "which covshift did not write"),
        (f"{RUN} --id churn", "both --label and --id"),
        (f"{RUN} --task regression", "needs numbers"),
        (f"{RUN} --confidence 90", "between 0 and 1"),
        (f"{RUN} --encoding klingon", "unknown encoding"),
        (f"{RUN} --missing yes", "nothing to learn"),
        (f"{RUN} --label key", "300 classes"),
        (f"{RUN} --label usage --model integrated", "is a classifier"),
        (f"{RUN} --out train.csv/out", "must name a folder"),
        ("run weights.csv target.csv --label churn --out .", "replace the input"),
        ("diagnose train.csv weights.csv --out link", "replace the input"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(folder, capsys, command, cause):
    TRAIN.to_csv("weights.csv", index=False)
    Path("link").symlink_to(folder)
    before = contents(folder)
    assert main(command.split()) == 1
    printed = capsys.readouterr()
    assert printed.err.startswith("Error: ") and printed.err.count("\n") == 1
    assert cause in printed.err
    assert (printed.out, contents(folder)) == ("", before)


def test_a_full_disk_leaves_earlier_results_whole(folder, monkeypatch, capsys):
    succeed(f"{RUN} --model linear")
    before, write = contents(folder), Path.write_bytes

    def fill_up(path, content):
        write(path, content[:10])
        if path.name == "weights.csv":
            raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    assert main(["diagnose", "train.csv", "target.csv", "--out", "out"]) == 1
    assert "No space" in capsys.readouterr().err
    assert contents(folder) == before


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "covshift_nb", "run", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Usage: covshift run" in result.stdout and "2 GiB" in " ".join(result.stdout.split())
    loaded = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "typer" in loaded and not {"numpy", "pandas", "sklearn", "matplotlib"} & loaded


@pytest.mark.filterwarnings("error::tqdm.TqdmWarning")
def test_a_terminal_gets_a_progress_bar(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    succeed("diagnose train.csv target.csv --out out")
    assert "Comparing the tables" in capsys.readouterr().err


DIAGNOSE = "diagnose train.csv target.csv --out out"
SELECT = "select train.csv --label churn --out out"


@pytest.fixture
def no_pictures(monkeypatch):
    page = '<!DOCTYPE html><meta http-equiv="Content-Security-Policy">'
    monkeypatch.setattr("covshift_nb.io.results.render_report", lambda *_, **__: page)


def test_a_target_of_one_row_gets_its_prediction():
    save(TRAIN, TARGET[:1].assign(usage=2))
    succeed(f"{RUN} --id key --model linear")
    assert pd.read_csv("out/predictions.csv")["prediction"].tolist() == ["yes"]


@pytest.mark.usefixtures("no_pictures")
def test_text_that_the_guard_changes_is_kept_exactly_in_parquet(capsys):
    keys = ["@anna", "-x", "NA", "007", "=A1", *TARGET["key"][5:]]
    save(TRAIN.replace({"yes": "+ve", "no": "null"}), TARGET.assign(key=keys))
    succeed(f"{RUN} --id key --categorical churn --model linear")
    exact = pd.read_parquet("out/predictions.parquet")
    assert exact["key"].tolist() == keys and set(exact["prediction"]) == {"+ve", "null"}
    guarded = pd.read_csv("out/predictions.csv", dtype=str, keep_default_na=False)
    assert guarded["key"][:5].tolist() == ["'@anna", "'-x", "NA", "007", "'=A1"]
    assert "exact table is predictions.parquet" in capsys.readouterr().out
    save(TRAIN, TARGET)
    succeed(f"{RUN} --id key --model linear")
    assert not Path("out/predictions.parquet").exists()


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize("has_record", [True, False])
def test_earlier_results_are_replaced_as_a_whole_and_others_stay(has_record):
    assert main(SELECT.split()) == 0
    succeed(DIAGNOSE)
    if not has_record:
        Path("out", RECORD).unlink()
    Path("out/notes.txt").write_text("mine")
    succeed(f"{RUN} --model linear")
    assert main(SELECT.split()) == 0
    others = {"to_label.csv", "notes.txt", "ranking.csv", "ranking.png"}
    assert set(os.listdir("out")) == {*RUN_FILES, RECORD, *others}


@pytest.mark.usefixtures("no_pictures")
def test_a_result_that_was_edited_is_the_users(capsys):
    succeed(DIAGNOSE)
    with open("out/coverage.csv", "a") as file:
        file.write("checked by hand\n")
    before = contents("out")
    assert main(DIAGNOSE.split()) == 1
    assert "coverage.csv" in capsys.readouterr().err and contents("out") == before
    succeed(f"{RUN} --model linear")
    assert Path("out/coverage.csv").exists() and not Path("out/columns.csv").exists()


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (DIAGNOSE, "summary.json"),
        (SELECT, "ranking.png"),
        ("reproduce landmine --offline --out out", "landmine.txt"),
        ("demo --out out", "demo-train.csv"),
    ],
)
def test_a_file_of_the_users_is_never_replaced(command, name, capsys):
    Path("out").mkdir()
    Path("out", name).write_text('{"version": "2"}')
    before = contents("out")
    assert main(command.split()) == 1
    assert name in capsys.readouterr().err and contents("out") == before


@pytest.mark.usefixtures("no_pictures")
def test_the_demo_runs_again_with_or_without_the_record():
    assert main(["demo"]) == main(["demo"]) == 0
    Path("covshift-demo", RECORD).unlink()
    assert main(["demo"]) == 0


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize("locked", ["weights.csv", "predictions.csv", "coverage.csv", RECORD])
def test_a_file_that_cannot_be_moved_leaves_earlier_results_whole(locked, monkeypatch):
    succeed(f"{RUN} --model linear")
    before, replace = contents("."), Path.replace

    def refuse(source, destination):
        if source.name == locked:
            raise PermissionError("The file is open in another program")
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", refuse)
    assert main(DIAGNOSE.split()) == 1
    assert contents(".") == before


TERMINATED = """
import pathlib, signal
from covshift_nb.io.outputs import write_outputs
write_outputs(pathlib.Path("out"), {"a": "", "b": lambda _: signal.raise_signal(signal.SIGTERM)})
"""


def test_a_request_to_terminate_leaves_nothing_behind():
    before = contents(".")
    assert subprocess.run([sys.executable, "-c", TERMINATED]).returncode == 128 + signal.SIGTERM
    assert contents(".") == before


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize("separator", [",", ";"])
def test_the_sample_goes_out_and_its_labels_come_back(separator):
    before = succeed(f"{RUN} --id key --model linear")["scores"]["accuracy"]
    sample = pd.read_csv("out/to_label.csv", dtype={"key": str})
    assert sample["key"].tolist() == TARGET["key"][sample["target_row"] - 1].tolist()
    reversed_rule = TARGET.set_index("key")["churn"].map({"yes": "NO", "no": "Yes"})
    sample["churn"] = sample["key"].map(reversed_rule)
    sample[::-1].to_csv("out/to_label.csv", index=False, sep=separator)
    filled = Path("out/to_label.csv").read_bytes()
    after = succeed(f"{RUN} --id key --model linear --target-labels out/to_label.csv")
    assert after["rule_p_value"] < 1e-6 and after["scores"]["accuracy"]["high"] < before["low"]
    assert Path("out/to_label.csv").read_bytes() == filled
