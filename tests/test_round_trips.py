"""One random table, however it is stored, gives one answer; and each result stays with its row."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from covshift_nb.cli.main import main

N_ROWS = 150
FLOATS = ["level", "price", "share", "weight"]


def random_table(seed):
    generator = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "level": generator.normal(size=N_ROWS),
            "price": generator.choice([0.1, 4.35, 19.99, 1250.5], N_ROWS),
            "share": generator.integers(1, 6, N_ROWS) / 7,
            "weight": generator.uniform(1, 9, N_ROWS).round(3),
            "count": generator.poisson(4, N_ROWS),
            "code": generator.integers(1, 5, N_ROWS),
            "member": generator.random(N_ROWS) < 0.4,
            "town": generator.choice(["Oslo", "São Paulo", 'Rome, "old"; town'], N_ROWS),
            "day": pd.Timestamp("2023")
            + pd.to_timedelta(generator.integers(400, size=N_ROWS), "D"),
        }
    )
    signal = table["level"] + table["weight"] / 3 + table["code"] % 2 + table["member"]
    for name in ("price", "code", "town", "day"):
        table[name] = table[name].mask(generator.random(N_ROWS) < 0.05)
    return table.assign(y=signal + generator.normal(0, 0.3, N_ROWS))


DTYPES = {
    "numpy": lambda table: table,
    "nullable": lambda table: table.convert_dtypes(),
    "arrow": lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
    "category": lambda table: table.astype({"town": "category", "code": "category"}),
    "float32": lambda table: table.astype(dict.fromkeys(FLOATS, "float32")),
}
FORMATS = {
    "point.csv": lambda table, path: table.to_csv(path, index=False),
    "comma.csv": lambda table, path: table.to_csv(path, index=False, sep=";", decimal=","),
    "quoted.csv": lambda table, path: table.to_csv(path, index=False, decimal=","),
    "book.xlsx": lambda table, path: table.to_excel(path, index=False),
    "table.parquet": lambda table, path: table.to_parquet(path),
}


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("covshift_nb.io.results.render_report", lambda *_, **__: "")


def run(train, target, *options):
    command = f"run {train} {target} --label y --categorical code --model linear --out out"
    assert main([*command.split(), *options]) == 0
    return json.loads(Path("out/summary.json").read_bytes()), pd.read_csv("out/predictions.csv")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", FORMATS)
def test_a_table_does_not_differ_from_itself(name, dtype):
    table = random_table(seed=list(FORMATS).index(name) * len(DTYPES) + list(DTYPES).index(dtype))
    table.to_parquet("plain.parquet")
    FORMATS[name](DTYPES[dtype](table), name)
    _, expected = run("plain.parquet", "plain.parquet")
    for files in [("plain.parquet", name), (name, "plain.parquet")]:
        summary, predictions = run(*files)
        assert (summary["verdict"], summary["shifted_columns"]) == ("no shift", [])
        assert predictions["covered"].equals(expected["covered"])
        assert_allclose(predictions["prediction"], expected["prediction"], atol=1e-4)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", FORMATS)
def test_each_result_belongs_to_its_row(name, seed):
    generator = np.random.default_rng(seed)
    train, target = (
        random_table(10 * seed + side).assign(y=lambda t: t["level"]) for side in (1, 2)
    )
    unlabelled, void, empty = generator.random((3, N_ROWS)) < 0.1
    empty[[0, -1]] = True, False
    train = train.convert_dtypes().assign(y=train["y"].mask(unlabelled))
    train.loc[void & ~unlabelled, train.columns[:-1]] = None
    keys = pd.Series([f"{n:04}" for n in generator.permutation(N_ROWS)])
    written = target.convert_dtypes().assign(key=keys)
    written.loc[empty, written.columns[: -1 if seed else None]] = None
    FORMATS[name](train.assign(key=keys), f"train-{name}")
    FORMATS[name](written, name)

    summary, _ = run(f"train-{name}", name, "--id", "key")
    predictions, weights = (
        pd.read_csv(f"out/{result}.csv", dtype={"key": str})
        for result in ("predictions", "weights")
    )
    assert predictions["key"].fillna("").tolist() == written["key"].fillna("").tolist()
    assert_allclose(predictions["prediction"], target["level"].mask(empty), atol=0.1)
    assert weights["key"].tolist() == keys.tolist()
    assert (weights["weight"] == 0).tolist() == (unlabelled | void).tolist()
    assert (summary["n_train"], summary["n_target"]) == (sum(~(unlabelled | void)), sum(~empty))
