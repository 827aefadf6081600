"""A model that is saved, opened again, and given later files."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import sparse

import covshift_nb as cs
from covshift_nb.cli.main import main
from covshift_nb.workflow import saving

pytestmark = pytest.mark.filterwarnings("ignore::covshift_nb.OverlapWarning")
# Saved by the command of the fixture `saved`, when the format was new. Never save it again.
FORMAT_1 = Path(__file__).parent / "saved_models" / "format_1"
RUN = "run train.csv target.csv --label churn --id key --categorical shop --score f1 --out run"


def customers(n_rows, centre, seed):
    generator = np.random.default_rng(seed)
    usage, shop = generator.normal(centre, 1, n_rows), generator.choice(["01", "02", "10"], n_rows)
    spent = np.exp(usage / 2 + (shop == "02") + generator.normal(0, 0.2, n_rows))
    return pd.DataFrame(
        {
            "key": [f"c{seed}-{number}" for number in range(n_rows)],
            "usage": usage.round(2),
            "shop": shop,
            "joined": pd.Timestamp("2020")
            + pd.to_timedelta(generator.integers(300, size=n_rows), "D"),
            "churn": np.where(spent > 1.4, "yes", "no"),
            "spent": spent,
        }
    )


TRAIN, TARGET = customers(300, 0, 0), customers(150, 0.6, 1)
FEATURES = ["usage", "shop", "joined"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("saved"))
        for name, table in [("train", TRAIN), ("target", TARGET)]:
            table.drop(columns="spent").to_csv(f"{name}.csv", index=False, date_format="%d/%m/%Y")
        assert main(f"{RUN} --model linear --save model".split()) == 0
    return folder


def predict(saved, path, out):
    assert main(["predict", str(saved / "model"), str(path), "--out", str(out)]) == 0
    found = out / "predictions.csv"
    return pd.read_csv(found) if found.exists() else pd.read_parquet(found.with_suffix(".parquet"))


def test_predict_on_the_runs_own_target_gives_the_runs_results(saved, tmp_path):
    predict(saved, saved / "target.csv", tmp_path)
    assert (tmp_path / "predictions.csv").read_text() == (saved / "run/predictions.csv").read_text()
    now, then = (json.loads((f / "summary.json").read_text()) for f in (tmp_path, saved / "run"))
    assert now["scores"] == then["scores"] and list(now["scores"]) == ["f1"]


@pytest.mark.parametrize("dialect", ["european", "unclear dates", "folder"])
def test_a_later_file_is_read_the_same_way(saved, tmp_path, dialect):
    rows, path = TARGET.assign(shop=TARGET["shop"].astype(int)), tmp_path / "new.csv"
    if dialect == "european":
        rows.rename(columns=str.upper).iloc[:, ::-1].to_csv(path, sep=";", decimal=",", index=False)
    elif dialect == "unclear dates":
        rows = rows[rows["joined"].dt.day <= 12].drop(columns="key")
        rows.to_csv(path, index=False, date_format="%d/%m/%Y")
    else:
        pytest.importorskip("dask")
        (path := tmp_path / "new").mkdir()
        rows.to_parquet(path / "0.parquet")
    expected = pd.read_csv(saved / "run/predictions.csv")["probability_yes"][rows.index]
    found = predict(saved, path, tmp_path / "out")["probability_yes"]
    assert found.tolist() == pytest.approx(expected.tolist())


def test_a_missing_column_is_named(saved, tmp_path, capsys):
    TARGET.drop(columns="usage").to_csv(tmp_path / "new.csv", index=False)
    assert main(f"predict {saved}/model {tmp_path}/new.csv --out {tmp_path}/out".split()) == 1
    assert "no column 'usage'" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_the_first_format_still_opens():
    rows = pd.read_parquet(FORMAT_1 / "target.parquet").set_axis(FEATURES, axis=1)
    found, stored = cs.load_analysis(FORMAT_1).predict(rows), FORMAT_1 / "check.parquet"
    assert_frame_equal(found.filter(like="probability"), pd.read_parquet(stored), atol=1e-3)


@pytest.mark.parametrize("form", ["frame", "array", "sparse"])
@pytest.mark.parametrize(
    ("label", "model"), [("spent", "linear"), ("spent", "boosting"), ("churn", "integrated")]
)
@pytest.mark.filterwarnings("error:The model in")
def test_any_model_comes_back(tmp_path, form, label, model):
    tables = [table[FEATURES] for table in (TRAIN, TARGET)]
    if form != "frame":
        tables = [table[["usage", "shop"]].to_numpy(float) for table in tables]
    if form == "sparse":
        tables, model = list(map(sparse.csr_array, tables)), model.replace("boosting", "linear")
    known = TARGET[label].where(TARGET.index < 40)
    analysis = cs.analyse(
        tables[0],
        TRAIN[label],
        X_target=tables[1],
        y_target=known,
        model=model,
        groups=np.arange(300) // 2,
        random_state=None,
    )
    analysis.save(tmp_path / "model")
    assert_frame_equal(
        cs.load_analysis(tmp_path / "model").predict(tables[1]), analysis.predictions
    )
    assert label == "churn" or analysis.predictions["lower"].min() >= 0


@pytest.fixture(scope="module")
def analysis():
    return cs.analyse(TRAIN[FEATURES], TRAIN["churn"], X_target=TARGET[FEATURES], model="linear")


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.json", lambda text: text.replace(b'"format": 1', b'"format": 99'), "newer format"),
        ("model.json", lambda text: text[:50], "damaged"),
        ("model.json", lambda text: text.replace(b'"schema"', b'"other"'), "damaged"),
        ("train.parquet", lambda text: text[:-1], "train.parquet is missing or has been changed"),
    ],
)
def test_a_damaged_or_newer_folder(analysis, tmp_path, name, change, message):
    analysis.save(tmp_path)
    (tmp_path / name).write_bytes(change((tmp_path / name).read_bytes()))
    with pytest.raises(ValueError, match=message):
        cs.load_analysis(tmp_path)


def test_a_model_that_comes_back_different_is_reported(analysis, tmp_path):
    analysis.save(tmp_path)
    manifest = json.loads((tmp_path / "model.json").read_text())
    manifest["comparison"][0]["settings"]["C"] = 1e-4
    (tmp_path / "model.json").write_text(json.dumps(manifest))
    with pytest.warns(UserWarning, match="differ from the saved"):
        cs.load_analysis(tmp_path)


def test_saving_is_whole_and_replaces_only_a_model(analysis, tmp_path, monkeypatch):
    analysis.save(folder := tmp_path / "model")
    analysis.save(folder)
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match=r"notes\.txt"):
        analysis.save(folder)
    (folder / "notes.txt").unlink()
    monkeypatch.setattr(saving, "_checked_numbers", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        analysis.save(folder)
    assert os.listdir(tmp_path) == ["model"] and saving.read_manifest(folder)["format"] == 1
