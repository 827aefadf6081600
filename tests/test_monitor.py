"""A log of scored rows, in Python and on the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import metrics

import covshift_nb as cs
from covshift_nb.cli.main import main
from covshift_nb.tables import periods


def scored(month, seed, n_rows=1500, spread=1.0, rule=2.0):
    generator = np.random.default_rng(seed)
    x = generator.normal(0, spread, n_rows).round(4)
    return pd.DataFrame(
        {
            "at": pd.Timestamp(2024, month, 1) + pd.to_timedelta(np.arange(n_rows), "min"),
            "x": x,
            "town": generator.choice(["Lima", "Oslo"], n_rows),
            "p": expit(2 * x).round(4),
            "y": np.where(generator.random(n_rows) < expit(rule * x), "churn", "stay"),
        }
    )


REFERENCE = scored(1, 0, 3000)
LOG = pd.concat([scored(2, 1), scored(4, 2, 9), scored(5, 3, spread=0.4)], ignore_index=True)
NAMES = {"label": "y", "probability": "p"}


def accuracy(rows):
    return np.mean((rows["p"] > 0.5) == (rows["y"] == "churn"))


@pytest.mark.parametrize("features", [["x", "town"], []])
def test_periods_get_scores_alerts_or_notes(features):
    columns = ["at", "p", "y", *features]
    found = cs.monitor(REFERENCE[columns], LOG[columns].drop(columns="y"), by="at", **NAMES)
    table = found.table.rename(index=str)
    assert table["rows"].to_dict() == {"2024-02": 1500, "2024-03": 0, "2024-04": 9, "2024-05": 1500}
    assert table["alert"].tolist() == [False, False, False, True] and found.latest_alert
    assert [note[:7] for note in table["note"]] == ["", "No rows", "Too few", ""]
    assert table["accuracy"].iloc[-1] == pytest.approx(accuracy(LOG[-1500:]), abs=0.03)
    assert table["moved_by"].iloc[-1][:1] == "x" * bool(features)
    assert found.reference["accuracy"] == pytest.approx(accuracy(REFERENCE))


def test_realised_scores_are_scikit_learns_and_do_not_touch_the_estimate():
    rows, scoring = scored(2, 1, rule=0.7), ["roc_auc", "recall", "neg_log_loss"]
    line, blind = (
        cs.monitor(REFERENCE, log, scoring=scoring, **NAMES).table.iloc[0]
        for log in (rows, rows.drop(columns="y"))
    )
    churned = rows["y"] == "churn"
    assert line[[f"{name}_realised" for name in scoring]].tolist() == pytest.approx(
        [
            metrics.roc_auc_score(churned, rows["p"]),
            metrics.recall_score(churned, rows["p"] > 0.5),
            -metrics.log_loss(churned, rows["p"]),
        ]
    )
    assert line["roc_auc"] == blind["roc_auc"]
    assert line["reason"].startswith("By the labels") and not blind["alert"]


def test_labels_of_one_outcome_are_not_taken_for_a_sample():
    rows = scored(2, 1)
    line = cs.monitor(REFERENCE, rows.assign(y=rows["y"].where(rows["y"] == "churn")), **NAMES)
    line = line.table.iloc[0]
    assert np.isnan(line["accuracy_realised"]) and not line["alert"]
    assert "unlike a random sample" in line["note"]


def test_a_class_that_is_absent():
    rows = scored(2, 1).query("y == 'stay'")
    line = cs.monitor(REFERENCE, rows, **NAMES).table.iloc[0]
    assert line["accuracy_realised"] == pytest.approx(accuracy(rows))
    assert np.isnan(line["roc_auc_realised"]) and "class is absent" in line["note"]


@pytest.mark.parametrize(
    ("broken", "words"),
    [
        ({"x": 0.0, "p": 0.5}, "x is 0 in every row"),
        ({"p": 0.0}, "output is"),
        ({"p": np.nan}, "missing or invalid"),
        ({"p": lambda rows: 100 * rows["p"]}, "missing or invalid"),
    ],
)
def test_broken_data_raise_an_alert(broken, words):
    line = cs.monitor(REFERENCE, scored(2, 1).assign(**broken), **NAMES).table.iloc[0]
    assert line["alert"] and words in line["faults"]


def test_the_tolerance_is_the_users():
    rows = LOG[-1500:].drop(columns="y")
    assert not cs.monitor(REFERENCE, rows, tolerance=0.3, **NAMES).alert


def test_three_classes_with_new_shares():
    def draw(shares, seed):
        generator = np.random.default_rng(seed)
        y = generator.choice(3, 2000, p=shares)
        chances = softmax(1.5 * (1.5 * np.eye(3)[y] + generator.normal(size=(2000, 3))), axis=1)
        return pd.DataFrame(chances, columns=list("abc")).assign(y=y)

    log = draw([0.7, 0.2, 0.1], 1).drop(columns="y")
    found = cs.monitor(draw(None, 0), log, label="y", probability={2: "c", 0: "a", 1: "b"})
    assert found.table.filter(like="share_").iloc[0].tolist() == pytest.approx(
        [0.7, 0.2, 0.1], abs=0.05
    )


def test_a_regression_by_segment():
    def draw(centre, seed):
        generator = np.random.default_rng(seed)
        x = generator.normal(centre, 1, 2000)
        return pd.DataFrame(
            {"x": x, "said": x, "y": x + np.exp(x / 2) * generator.normal(size=2000)}
        )

    log = pd.concat([draw(0.8, 1).assign(shop="west"), draw(0, 2).assign(shop="east")])
    table = cs.monitor(draw(0, 0), log, label="y", prediction="said", by="shop").table
    assert table["alert"].to_dict() == {"west": True, "east": False}
    estimate, realised = table["mean_absolute_error"], table["mean_absolute_error_realised"]
    assert estimate.tolist() == pytest.approx(realised.tolist(), rel=0.1)


def test_predicted_classes_alone():
    reference, log = (
        t.assign(said=np.where(t["p"] > 0.8, "CHURN", "Stay")) for t in (REFERENCE, LOG)
    )
    found = cs.monitor(reference.drop(columns="p"), log, label="y", prediction="said")
    assert found.table.loc["all", "accuracy_realised"] == pytest.approx(
        np.mean(log["said"].str.lower() == log["y"])
    )


def test_a_month_ends_in_its_own_time_zone():
    rows = scored(2, 1, 100).assign(at=pd.Timestamp("2024-02-29 23:00", tz="America/Lima"))
    own, moved = (cs.monitor(REFERENCE, rows, by="at", timezone=z, **NAMES) for z in (None, "UTC"))
    assert (str(own.table.index[0]), str(moved.table.index[0])) == ("2024-02", "2024-03")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"probability": None}, "probability or prediction"),
        ({"probability": "q"}, "no column 'q'"),
        ({"probability": "x"}, "probabilities from 0 to 1"),
        ({"probability": None, "prediction": "p"}, "named as probability"),
        ({"by": "x"}, "over 1,000 periods"),
        ({"by": "town", "every": "week"}, "for dates"),
        ({"by": "at", "timezone": "Mars"}, "no time zone"),
        ({"scoring": "mae"}, "for a regressor"),
        ({"pos_label": "gone"}, "not among"),
        ({"tolerance": {"f1": 0.1}}, "tolerance"),
    ],
)
def test_bad_requests_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        cs.monitor(REFERENCE, LOG, **NAMES | options)


def test_a_model_that_is_no_estimator_is_sent_here():
    booster = type("Booster", (), {"predict": len})()
    with pytest.raises(TypeError, match=r"Booster is not a scikit-learn estimator.*monitor"):
        cs.estimate_score(booster, LOG[["x"]], LOG["y"], X_target=LOG[["x"]])


COMMAND = "monitor reference.csv {} --label y --probability p --by at --out out --fail-on-alert"


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    REFERENCE.drop(columns="at").to_csv("reference.csv", index=False)


@pytest.mark.usefixtures("files")
def test_the_command_reads_any_dialect_and_sets_its_status():
    LOG.to_csv("log.csv", index=False)
    assert main(COMMAND.format("log.csv").split()) == 3
    plain = Path("out/monitor.csv").read_text()
    other = LOG.assign(y=LOG["y"].str.upper()).rename(columns=str.upper).iloc[:, ::-1]
    other.to_csv("log.csv", index=False, sep=";", decimal=",")
    assert main(COMMAND.format("log.csv").split()) == 3
    assert Path("out/monitor.csv").read_text() == plain
    LOG[:1500].assign(y=None).to_csv("log.csv", index=False)
    assert main(COMMAND.format("log.csv").split()) == 0
    assert json.loads(Path("out/monitor.json").read_text())["periods"][0]["labels"] == 0


@pytest.mark.usefixtures("files")
def test_a_folder_is_counted_whole_and_sampled_by_period(monkeypatch):
    pytest.importorskip("dask")
    monkeypatch.setattr(periods, "PERIOD_ROWS", 700)
    LOG.assign(month=LOG["at"].dt.month).to_parquet("log", partition_cols=["month"])
    assert main(COMMAND.format("log").split()) == 3
    table = pd.read_csv("out/monitor.csv")
    assert table["rows"].tolist() == [1500, 0, 9, 1500] and "a random" in table["note"][0]
    assert table["accuracy_realised"][3] == pytest.approx(accuracy(LOG[-1500:]), abs=0.04)


def test_columns_may_be_numbered():
    reference, log = (table.rename(columns={"x": 0, "town": 1}) for table in (REFERENCE, LOG))
    assert cs.monitor(reference, log, by="at", **NAMES).table["moved_by"].iloc[-1].startswith("0")


def test_a_steady_history_narrows_a_regressions_interval_and_it_still_holds():
    generator = np.random.default_rng(0)

    def month(number, centre):
        x = generator.normal(centre, 1, 800)
        return pd.DataFrame({"month": number, "said": x, "y": x + generator.normal(size=800)})

    reference = month(0, 0).drop(columns="month")
    log = pd.concat([month(number, 0.5) for number in range(10)])
    names = {"label": "y", "prediction": "said", "by": "month", "scoring": "mae"}
    taught, blind = (
        cs.monitor(reference, rows, **names).table for rows in (log, log.drop(columns="y"))
    )
    ratios = (taught["mae_high"] - taught["mae_low"]) / (blind["mae_high"] - blind["mae_low"])
    assert ratios.iloc[0] == 1 and ratios.iloc[-1] < 0.65
    assert taught["mae_realised"].between(taught["mae_low"], taught["mae_high"]).mean() >= 0.8
