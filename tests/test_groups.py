"""Related rows: every test, fold, interval and effective size counts groups."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_selection import f_classif
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneGroupOut
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import StandardScaler

import covshift_nb as cs
from covshift_nb.assess.columns import CountedPair, compare_columns
from covshift_nb.assess.shift_test import shift_test
from covshift_nb.cli.main import main
from covshift_nb.tables.pair import make_pair

pytestmark = pytest.mark.filterwarnings("error")
RATIOS = [cs.AutoRatio(), cs.LogisticRatio(), cs.KMM(), cs.KLIEP(), cs.ULSIF(), cs.KDERatio()]
RATIOS += [cs.ClassifierRatio()]


def patients(seed, n_groups=100, visits=8, first=0, moved=0.0):
    """Three traits of the patient and one of the visit, and a label that is the patient's own."""
    generator = np.random.default_rng(seed)
    who = np.arange(n_groups).repeat(visits)
    traits = generator.normal(size=(n_groups, 4))[who]
    X = np.c_[
        traits[:, :3] + generator.normal(0, 0.02, (len(who), 3)),
        generator.normal(moved, 1, len(who)),
    ]
    return X, traits[:, 0] + 1.5 * traits[:, 3] + generator.normal(0, 0.2, len(who)), who + first


(X, Y, GROUPS), (X_TARGET, Y_TARGET, GROUPS_TARGET) = patients(0), patients(1, first=100)
RELATED = {"X_target": X_TARGET, "groups": GROUPS, "groups_target": GROUPS_TARGET}


def p_value(*arguments, **keywords):
    tables = CountedPair(make_pair(*arguments, **keywords))
    return shift_test(tables, compare_columns(tables)).p_value


def mixed(rows):
    return (
        pd.DataFrame(rows)
        .assign(
            town=np.array(list("abcdefgh"))[(rows[:, 0] * 3).round().astype(int) % 8],
            flag=rows[:, 1] > 1.5,
            score=np.where(rows[:, 2] > 1, np.nan, rows[:, 3]),
        )
        .rename(columns=str)
    )


@pytest.mark.parametrize(
    "form", [np.asarray, mixed, lambda rows: sparse.csr_array(rows * (rows > 0.5))]
)
@pytest.mark.parametrize(
    "sizes", [((60, 10), (60, 10)), ((40, 20), (300, 1)), ((200, 2), (12, 30))]
)
def test_the_shift_test_holds_its_level(form, sizes):
    alarms = 0
    for seed in range(20):
        (rows, _, groups), (target, _, others) = (patients([seed, k], *sizes[k]) for k in (0, 1))
        # Both tables number their patients from 0, as two studies would.
        alarms += p_value(form(rows), form(target), None, groups, others) <= 0.05
    assert alarms <= 3


@pytest.mark.parametrize("copies", [2, 5, 30])
def test_copies_are_groups_unasked(copies):
    rows, target = np.random.default_rng(0).normal(size=(2, 150, 3))
    found = cs.diagnose(rows.repeat(copies, axis=0), X_target=target.repeat(copies, axis=0))
    once = cs.diagnose(rows, X_target=target)
    assert found.verdict == "no shift" and found.ess == pytest.approx(150)
    assert_allclose(
        found.columns["p_value"].sort_index(), once.columns["p_value"].sort_index(), atol=0.02
    )


def test_a_shift_within_few_large_groups_is_still_found():
    (rows, _, groups), (target, _, others) = (
        patients(0, 12, 100),
        patients(1, 12, 100, 12, moved=0.5),
    )
    found = cs.diagnose(rows, X_target=target, groups=groups, groups_target=others)
    assert found.shifted and list(found.columns.index[found.columns["shifted"]]) == [3]


def test_a_distant_target_of_few_groups_is_not_covered():
    (rows, _, groups), (target, _, others) = patients(0, 4, 50), patients(1, 3, 50, 4)
    with pytest.warns(cs.OverlapWarning):
        assert (
            cs.diagnose(rows, X_target=target + 30, groups=groups, groups_target=others).uncovered
            == 1
        )


def test_new_patients_are_no_shift():
    found = cs.diagnose(X, **RELATED)
    assert (found.verdict, round(found.ess)) == ("no shift", 100) and found.uncovered < 0.05
    assert "100 in training and 100 in the target" in str(found)
    with warnings.catch_warnings(action="ignore"):
        assert cs.diagnose(X, X_target=X_TARGET).verdict != "no shift"


@pytest.mark.parametrize("ratio", RATIOS, ids=repr)
def test_ratios_do_not_learn_the_patients(ratio):
    assert cs.effective_sample_size(clone(ratio).fit(X, **RELATED).weights_) > 0.95 * len(X)


@pytest.mark.parametrize("ratio", RATIOS[:5], ids=repr)
def test_ratios_still_learn_a_shift(ratio):
    rows, _, groups = patients(0, 300, 4)
    target, _, others = patients(1, 300, 4, 300, moved=0.8)
    weights = clone(ratio).fit(rows, X_target=target, groups=groups, groups_target=others).weights_
    assert np.corrcoef(weights, np.exp(0.8 * rows[:, 3]))[0, 1] > 0.75


def test_groups_reach_a_ratio_wherever_it_stands():
    pipeline = cs.make_pipeline(StandardScaler(), cs.TwoStageClassifier(ratio=cs.AutoRatio()))
    found = [
        pipeline.fit(X, Y > 0, **RELATED).weights_,
        cs.fit_weighted(pipeline, X, Y > 0, None, **RELATED).weights_,
        cs.importance_weights(X, **RELATED),
        cs.FilterSelector(k=1).fit(X, Y > 0, **RELATED).weights_,
        cs.AdaptedRegressor(Ridge(), strength=1).fit(X, Y, **RELATED).weights_,
        cs.propensity_weights(
            np.r_[X, X_TARGET], np.arange(1600) < 800, groups=np.r_[GROUPS, GROUPS_TARGET]
        ),
    ]
    assert_allclose(found, 1)


@pytest.mark.parametrize("target_groups", [GROUPS_TARGET, None])
def test_a_model_that_memorises_patients_is_not_believed(target_groups):
    model = KNeighborsClassifier(1).fit(X[:, :3], Y > 0)
    options = {"X_target": X_TARGET[:, :3], "groups": GROUPS, "groups_target": target_groups}
    with warnings.catch_warnings(action="ignore", category=cs.OverlapWarning):
        estimate = cs.estimate_score(clone(model), X[:, :3], Y > 0, **options)
    assert estimate.low < model.score(X_TARGET[:, :3], Y_TARGET > 0) < estimate.high < 0.85
    assert estimate.ess <= 100 and estimate.source < 0.75


def test_the_interval_allows_for_later_visits_of_the_same_patients():
    early, later = np.arange(800) % 8 < 5, np.arange(800) % 8 >= 5
    rows, y, model = X[:, :3], Y > 0, KNeighborsClassifier(1)
    related = {"X_target": rows[later], "groups": GROUPS[early], "groups_target": GROUPS[later]}
    estimate = cs.estimate_score(model, rows[early], y[early], **related)
    truth = model.fit(rows[early], y[early]).score(rows[later], y[later])
    assert estimate.known_groups == 1 and estimate.value < 0.75 < truth < estimate.high


def test_groups_alone_pick_a_grouped_split():
    model, grid, rows = KNeighborsRegressor(), {"n_neighbors": [1, 100]}, X[:, :3]
    related = RELATED | {"X_target": X_TARGET[:, :3]}
    assert cs.ShiftSearchCV(model, grid).fit(rows, Y, **related).best_params_ == {
        "n_neighbors": 100
    }
    search = GridSearchCV(model, grid, cv=GroupKFold())
    assert cs.AdaptedRegressor(search).fit(rows, Y, **related).estimator_.best_index_ == 1
    each_alone = [cs.BalancedThreshold(LogisticRegression(), cv) for cv in (20, LeaveOneGroupOut())]
    dealt, expected = (
        model.fit(rows, Y > 0, groups=GROUPS // 5).threshold_ for model in each_alone
    )
    assert dealt == pytest.approx(expected)


def test_conformal_intervals_hold_for_new_patients():
    rates = []
    for seed in range(12):
        (rows, y, groups), (target, truth, others) = (
            patients([seed, 0]),
            patients([seed, 1], first=100),
        )
        model = cs.ConformalRegressor(KNeighborsRegressor(1), ratio=cs.LogisticRatio())
        model.fit(rows[:, :3], y, X_target=target[:, :3], groups=groups, groups_target=others)
        low, high = model.predict_interval(target[:, :3]).T
        rates.append(np.mean((low <= truth) & (truth <= high)))
    assert 0.87 < np.mean(rates) < 0.96


@pytest.mark.parametrize("score", ["s2n", "relief", f_classif])
def test_the_filter_keeps_its_rate(score):
    false_shares = []
    for seed in range(15):
        generator = np.random.default_rng(seed)
        who = np.arange(50).repeat(generator.integers(2, 9, 50))
        y = (np.arange(50) % 2)[who]
        rows = generator.normal(size=(50, 20))[who] + generator.normal(0, 0.3, (len(who), 20))
        rows[:, 0] += 3 * y
        kept = cs.FilterSelector(score).fit(rows, y, groups=who).get_support()
        assert kept[0]
        false_shares.append(kept[1:].sum() / kept.sum())
    assert np.mean(false_shares) <= 0.12


def test_any_names_will_do_and_a_wrong_length_is_named():
    expected = cs.diagnose(X, **RELATED).p_value
    for names in (
        pd.Series(GROUPS, index=GROUPS[::-1]),
        [f"P{n}" for n in GROUPS],
        pd.Categorical(GROUPS),
    ):
        assert cs.diagnose(X, **RELATED | {"groups": names}).p_value == pytest.approx(expected)
    assert cs.effective_sample_size([1, 1, 1, 1], ["a", "a", None, None]) == pytest.approx(16 / 6)
    for call in (cs.diagnose, cs.importance_weights, cs.KMM().fit):
        with pytest.raises(ValueError, match="groups_target needs one value for each of 800"):
            call(X, **RELATED | {"groups_target": GROUPS[:5]})


@pytest.mark.parametrize("option", ["--id", "--group"])
def test_the_command_line_counts_groups(option, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    noise = np.random.default_rng(0).normal(size=(100, 5))[GROUPS]
    pd.DataFrame(X).add_prefix("x").assign(Who=GROUPS, y=Y > 0).to_csv("train.csv", index=False)
    pd.DataFrame(X_TARGET).add_prefix("x").assign(who=GROUPS_TARGET).to_csv("new.csv", index=False)
    assert (
        main(
            [
                "run",
                "train.csv",
                "new.csv",
                "--label",
                "y",
                option,
                "who",
                "--confidence",
                "0.99",
                "--out",
                "out",
            ]
        )
        == 0
    )
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    truth, score = (
        np.mean(pd.read_csv("out/predictions.csv")["prediction"] == (Y_TARGET > 0)),
        summary["scores"]["accuracy"],
    )
    assert summary["verdict"] == "no shift" and score["low"] < truth < score["high"]

    pd.DataFrame(noise).add_prefix("x").assign(who=GROUPS, y=Y > 0).to_csv("noise.csv", index=False)
    assert main(["select", "noise.csv", "--label", "y", option, "who", "--out", "kept"]) == 0
    assert not pd.read_csv("kept/ranking.csv")["selected"].any()
    assert main(["diagnose", "train.csv", "new.csv", "--group", "nobody", "--out", "none"]) == 1


@pytest.mark.filterwarnings("ignore::covshift_nb.OverlapWarning")
def test_the_interval_of_analyse_holds_for_new_patients():
    def holds(seed):
        (rows, y, _), (target, y_target, _) = patients(seed), patients(seed + 1, first=100)
        analysis = cs.analyse(rows, y > 0, model="linear", **RELATED | {"X_target": target})
        truth = np.mean(analysis.predictions["prediction"] == (y_target > 0))
        return analysis.scores["accuracy"].low < truth < analysis.scores["accuracy"].high

    # A 90% interval falls short of this in one run of eighty.
    assert sum(holds(seed) for seed in range(0, 20, 2)) >= 7


def test_analyse_is_the_whole_job_in_python():
    analysis = cs.analyse(X, np.where(Y > 0, "ill", "well"), model="linear", **RELATED)
    by_hand = LogisticRegression().fit(X, Y > 0).predict(X_TARGET)
    assert np.mean((analysis.predictions["prediction"] == "ill") == by_hand) > 0.9
    assert_array_equal(
        analysis.predictor(X_TARGET[:3])["prediction"], analysis.predictions["prediction"][:3]
    )
