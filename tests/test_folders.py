"""The commands on folders of Parquet files: on threads, and on two worker processes."""

import json
import os
import signal
import socket
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from covshift_nb.cli.main import main
from covshift_nb.io import every_row, folders
from covshift_nb.io.outputs import write_outputs
from covshift_nb.tables.cells import ReadOptions

dask = pytest.importorskip("dask")

RUN = "--label churn --id key --model linear"


def customers(n_rows, centre, seed):
    generator = np.random.default_rng(seed)
    usage = generator.normal(centre, 1, n_rows)
    return pd.DataFrame(
        {
            "key": 2**60 + seed * 10**6 + np.arange(n_rows),
            "usage": usage,
            "joined": pd.Timestamp("2020")
            + pd.to_timedelta(generator.integers(900, size=n_rows), "D"),
            "grade": generator.choice(["1", "2", "3+", None], n_rows),
            "churn": usage + generator.normal(0, 0.3, n_rows),
        }
    )


TRAIN, TARGET = customers(3000, 0, seed=0), customers(2400, 0.6, seed=1)
TRAIN.loc[:299, "churn"] = np.nan  # which leaves the first file without a label
TARGET.loc[:199, "grade"] = "1"  # and this one with grades that look like numbers
TARGET.loc[::20, "usage"] += 30


def save(name, table, n_files=12):
    Path(name).mkdir(exist_ok=True)
    for number, rows in enumerate(np.array_split(np.arange(len(table)), n_files)):
        table.iloc[rows].to_parquet(f"{name}/part.{number}.parquet", row_group_size=100)


def classed(table):
    return table.assign(churn=table["churn"].gt(0.3).map(str).mask(table["churn"].isna()))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(folders, "PART_CELLS", 1000)
    # The pictures are most of a small run's time, and have tests of their own.
    monkeypatch.setattr("covshift_nb.io.results.render_report", lambda *_, **__: "")
    save("train", TRAIN)
    save("target", TARGET)
    Path("train/_SUCCESS").touch()
    return tmp_path


def succeed(command, out="out"):
    assert main([*command.split(), "--out", out]) == 0
    read = {".csv": pd.read_csv, ".parquet": pd.read_parquet}
    tables = {
        path.stem: read[path.suffix](path) for path in Path(out).iterdir() if path.suffix in read
    }
    return json.loads(Path(out, "summary.json").read_bytes()), tables


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@pytest.mark.parametrize("command", [f"run {RUN}", "diagnose --id key"])
def test_folders_that_fit_in_the_sample_give_what_files_give(command):
    TRAIN.to_parquet("train.parquet")
    TARGET.to_parquet("target.parquet")
    expected, expected_tables = succeed(f"{command} train.parquet target.parquet", "files")
    summary, tables = succeed(f"{command} train target")
    assert (summary.pop("train_rows"), summary.pop("target_rows")) == (3000, 2400)
    assert sorted(summary.pop("notes")) == sorted(expected.pop("notes"))
    assert summary == expected and tables.keys() == expected_tables.keys()
    for name in tables.keys() - {"columns"}:  # A folder's rows have no numbers.
        wanted = expected_tables[name].drop(columns="target_row", errors="ignore")
        assert_frame_equal(tables[name], wanted)


def test_a_sample_is_fitted_and_every_row_gets_its_results(capsys):
    summary, tables = succeed(f"run train target {RUN} --max-rows 900")
    assert "a random 900 of its 2,700 labelled rows" in capsys.readouterr().out
    assert (summary["n_train"], summary["n_unlabelled"]) == (900, 300)
    assert (summary["shifted_columns"][0], summary["id_columns"]) == ("usage", ["key"])

    weights, predictions = tables["weights"], tables["predictions"]
    assert weights["key"].equals(TRAIN["key"]) and predictions["key"].equals(TARGET["key"])
    assert np.flatnonzero(weights["weight"] == 0).tolist() == list(range(300))
    assert (weights["applied_weight"] > 0).sum() == 900
    assert np.corrcoef(weights["weight"][300:], np.exp(0.6 * TRAIN["usage"][300:]))[0, 1] > 0.8
    near = TARGET["usage"] < 10
    assert not predictions["covered"][~near].any()
    assert 1 - predictions["covered"].mean() == pytest.approx(summary["uncovered"], abs=0.015)
    assert_allclose(predictions["prediction"][near], TARGET["usage"][near], atol=0.2)
    held = TARGET["churn"].between(predictions["lower"], predictions["upper"])
    assert 0.85 < held[near].mean() < 0.96


def test_a_file_and_a_partitioned_folder_whose_results_replace_earlier_ones():
    classed(TRAIN).drop(columns="key").to_csv("train.csv", index=False)
    succeed(f"run train.csv target {RUN}")
    # A row number that is thinned by sampling must not pass for a shift.
    target = TARGET.dropna().rename(columns=str.upper).assign(row=lambda rows: range(len(rows)))
    target.to_parquet("by_grade", partition_cols=["GRADE"])
    train = pd.read_csv("train.csv").dropna()
    train.assign(row=range(len(train))).to_csv("train.csv", index=False)
    summary, tables = succeed(f"run train.csv by_grade {RUN} --max-rows 100")
    assert sorted(os.listdir("out")) == [
        ".covshift.json",
        "predictions.parquet",
        "report.html",
        "summary.json",
        "to_label.csv",
        "weights.csv",
    ]
    both = tables["predictions"].merge(target, on="KEY", validate="1:1")
    assert len(both) == len(tables["predictions"]) == len(target)
    assert summary["id_columns"] == ["KEY", "row"]
    assert ((both["prediction"] == "True") == (both["USAGE"] > 0.3)).mean() > 0.95


def test_types_that_differ_between_files_are_read_alike():
    Path("mixed").mkdir()
    for number, (count, town) in enumerate([(7, " Oslo"), (None, "Oslo")]):
        table = pd.DataFrame({"count": [3, count], "price": Decimal("1.250"), "text": "2,5"})
        table.assign(town=pd.Categorical([town, "Lima"])).to_parquet(f"mixed/{number}.parquet")
    X = folders.read_any(Path("mixed")).X
    assert X.iloc[0].tolist() == X.iloc[2].tolist() == [3, 1.25, 2.5, "Oslo"]
    assert X["count"].isna().tolist() == [False, False, False, True]


def test_select_ranks_a_sample(capsys):
    assert main(["select", "train", "--label", "churn", "--max-rows", "500", "--out", "out"]) == 0
    assert pd.read_csv("out/ranking.csv")["feature"][0] == "usage"
    assert "a random 500 of its 2,700" in capsys.readouterr().out


def rewrite(name, **columns):
    pd.read_parquet(name).assign(**columns).to_parquet(name)


def spoil_a_row_outside_the_sample():
    drawn = folders.read_any(Path("train"), Path("target"), max_rows=100).folders[1].drawn[-1]
    row = np.setdiff1d(range(200), drawn)[0]
    rewrite("target/part.11.parquet", usage=np.where(np.arange(200) == row, np.inf, 0))


FAULTS = {
    "notes.txt": lambda: Path("target/notes.txt").write_text("Exported on Monday"),
    "part.3.parquet": lambda: os.truncate("target/part.3.parquet", 500),
    "has column 'extra'": lambda: rewrite("target/part.5.parquet", extra=1),
    "Field usage has incompatible types": lambda: rewrite("target/part.5.parquet", usage="a"),
    "no Parquet file with any rows": lambda: save("target", TARGET[:0]),
    "Delta or Iceberg": lambda: Path("train/_delta_log").mkdir(),
    "label column 'churn' is empty": lambda: save("train", TRAIN.assign(churn=np.nan)),
    "of part.1.parquet": lambda: rewrite("train/part.1.parquet", churn=np.inf),
    "part.11.parquet: Column 'usage' contains infinity": spoil_a_row_outside_the_sample,
    "which covshift did not write": lambda: Path("out/weights.parquet/mine.txt").touch(),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_named_and_earlier_results_stay(cause, folder, capsys):
    write_outputs(Path("out"), {"weights.parquet": Path.mkdir, "summary.json": "earlier"})
    FAULTS[cause]()
    before = contents(folder)
    assert main(f"run train target {RUN} --max-rows 100 --out out".split()) == 1
    printed = capsys.readouterr()
    assert cause in printed.err and printed.err.count("\n") == 1
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train target --out target/results", "lie in the input target"),
        ("train out/coverage.parquet --out out", "replace the input"),
        ("a.csv b.csv --out out --max-rows 500", "--max-rows is for folders"),
    ],
)
def test_unsuitable_arguments_are_refused(arguments, cause, capsys):
    Path("out/coverage.parquet").mkdir(parents=True)
    assert main(["diagnose", *arguments.split()]) == 1
    assert cause in capsys.readouterr().err


def test_a_sample_past_the_size_limit_is_refused(monkeypatch, capsys):
    monkeypatch.setattr(folders, "MAX_BYTES", 50_000)
    assert main(["diagnose", "train", "target", "--out", "out"]) == 1
    assert "smaller --max-rows" in capsys.readouterr().err


def test_a_silent_scheduler_is_named(capsys):
    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert main(f"diagnose train target --out out --scheduler {address}".split()) == 1
    assert f"Error: No Dask scheduler answers at {address}" in capsys.readouterr().err


def test_a_cluster_does_the_reading_and_may_lose_a_worker(cluster, monkeypatch, capsys):
    save("train", classed(TRAIN))
    command = f"run train target {RUN} --max-rows 500"
    expected, expected_tables = succeed(command, "threads")
    with cluster.get_client() as client:
        victim = min(client.run(os.getpid).values())
    gather, passes = every_row.gather, []

    def kill_and_gather(*tasks):
        if not passes:
            os.kill(victim, signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
        passes.append(len(tasks))
        return gather(*tasks)

    monkeypatch.setattr(every_row, "gather", kill_and_gather)
    monkeypatch.setattr(folders.Part, "read", lambda *_: pytest.fail("The client read a part."))
    command += f" --scheduler {cluster.scheduler_address}"
    summary, tables = succeed(command)
    assert summary == expected and len(passes) == 2 and passes[0] > 12  # some files were cut
    for name, table in expected_tables.items():
        assert_frame_equal(tables[name], table)

    rewrite("train/part.1.parquet", usage=np.inf)
    assert main([*command.split(), "--out", "spoilt"]) == 1
    assert "contains infinity" in capsys.readouterr().err and not Path("spoilt").exists()


def test_a_cluster_with_another_version_is_refused(cluster, monkeypatch, capsys):
    monkeypatch.setattr("covshift_nb.cli.app.__version__", "99")
    command = f"diagnose train target --out out --scheduler {cluster.scheduler_address}"
    assert main(command.split()) == 1
    assert "every worker must have covshift_nb 99" in capsys.readouterr().err


@pytest.mark.parametrize("files_hold_the_key", [True, False])  # as polars and pandas write them
def test_a_partitions_name_is_the_code_that_a_file_has(files_hold_the_key):
    for month in (1, 2, 10):
        Path(f"months/month={month:02}").mkdir(parents=True)
        part = TARGET[["usage"]][:5].assign(**{"month": month} if files_hold_the_key else {})
        part.to_parquet(f"months/month={month:02}/0.parquet")
    pd.DataFrame({"usage": 0, "month": [1, 2, 10, None]}).to_csv("train.csv", index=False)
    options = ReadOptions(categorical=("month",))
    inputs = folders.read_any(Path("train.csv"), Path("months"), options=options)
    assert inputs.X_target["month"][::5].tolist() == inputs.X["month"][:3].tolist()


def test_rows_of_missing_values_keep_their_places_in_every_part():
    empty = (TARGET.index < 200) | (TARGET.index % 7 == 0)  # the whole first file, and others
    target = TARGET.assign(
        **{name: TARGET[name].mask(empty) for name in ("usage", "joined", "grade")}
    )
    save("target", target.assign(spare=np.nan))
    save("train", TRAIN.assign(churn=TRAIN["churn"].gt(0.3) * 1, spare=np.nan))
    summary, tables = succeed(f"run train target {RUN} --max-rows 500")
    predictions = tables["predictions"]
    assert predictions["key"].equals(TARGET["key"]) and summary["n_target"] < 450
    assert predictions["prediction"].isna().tolist() == empty.tolist()
    assert not predictions["covered"][empty].any()
    assert (predictions["prediction"] == (TARGET["usage"] > 0.3))[~empty].mean() > 0.9
