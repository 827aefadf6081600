"""Raw frames as users bring them, through everything that wraps a user's model."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import covshift_nb as cs


def orders(n_rows, centre, first):
    generator = np.random.default_rng(first)
    size = generator.normal(centre, 1, n_rows)
    table = pd.DataFrame(
        {
            "order": np.arange(first, first + n_rows),
            "size": size,
            "city": generator.choice(["Lima", "Oslo"], n_rows),
            "age": np.where(generator.random(n_rows) < 0.1, np.nan, generator.random(n_rows)),
            "born": pd.Timestamp("1980") + pd.to_timedelta(generator.random(n_rows) * 900, "D"),
            "version": 1,
        }
    )
    return table, size**2 + generator.normal(0, 0.3, n_rows)


(X, Y), (X_TARGET, Y_TARGET) = orders(300, 0, 0), orders(300, 0.6, 300)
COLUMNS = make_column_transformer((OneHotEncoder(), ["city"]), ("passthrough", ["size"]))
MODEL, RATIO = make_pipeline(COLUMNS, Ridge()), cs.LogisticRatio(C=1.0)


def fitted(estimator, X, y, target):
    return estimator.fit(X, y, X_target=target)


CALLS = {
    "adapted": lambda model, *data, ratio=RATIO: fitted(
        cs.AdaptedRegressor(model, ratio=ratio), *data
    ),
    "search": lambda model, *data, ratio=RATIO: fitted(
        cs.ShiftSearchCV(model, {}, ratio=ratio), *data
    ),
    "conformal": lambda model, *data, ratio=RATIO: fitted(
        cs.ConformalRegressor(model, ratio=ratio), *data
    ),
    "estimate": lambda model, X, y, target, ratio=RATIO: cs.estimate_score(
        model, X, y, X_target=target, ratio=ratio
    ),
    "tuning": lambda model, X, y, target: cs.tune_on_domains(model, {}, [(X, y, target, y)]),
    "pipeline": lambda model, *data: fitted(
        cs.make_pipeline(StandardScaler(), cs.AdaptedRegressor(model, ratio=RATIO)), *data
    ),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("column", "fault"), [("city", "text or dates"), ("born", "text or dates"), ("age", "gaps")]
)
def test_a_column_that_the_model_cannot_take_is_named(call, column, fault):
    kept = ["size", column]
    with pytest.raises(ValueError, match=f"{fault} in column '{column}'.*FrameEncoder"):
        CALLS[call](Ridge(), X[kept], Y, X_TARGET[kept])


def test_a_fault_that_only_the_target_has_is_named():
    model = CALLS["adapted"](MODEL, X, Y, X_TARGET)
    with pytest.raises(ValueError, match="did not see in column 'city'"):
        model.predict(X_TARGET.assign(city="Pune"))
    with pytest.raises(ValueError, match="gaps in columns 'size'"):
        model.predict(X_TARGET.assign(size=np.nan))


@pytest.mark.parametrize("call", ["adapted", "search", "conformal"])
@pytest.mark.parametrize("ratio", [cs.KMM(1.0), cs.ULSIF(1.0), cs.KDERatio(), RATIO], ids=str)
def test_every_ratio_takes_a_raw_frame_and_ignores_its_identifier(call, ratio):
    model = pickle.loads(pickle.dumps(CALLS[call](MODEL, X, Y, X_TARGET, ratio=ratio)))
    renumbered = X.assign(order=X["order"] + 1000)
    assert_array_equal(model.ratio_.predict_weights(renumbered), model.ratio_.predict_weights(X))
    assert np.average(X["size"], weights=model.ratio_.predict_weights(X)) > X["size"].mean() + 0.1
    assert_allclose(model.ratio_.weights_.mean(), 1)


def test_a_ratio_of_plain_numbers_stays_bare():
    assert CALLS["adapted"](Ridge(), X[["size"]], Y, X_TARGET[["size"]]).ratio_.coef_.size == 1


@pytest.mark.parametrize(
    ("call", "result"),
    [
        ("adapted", lambda found, rows: found.predict(rows)),
        ("search", lambda found, _: found.weights_),
        ("conformal", lambda found, rows: found.predict_interval(rows)),
        ("estimate", lambda found, _: [found.low, found.value, found.high]),
    ],
)
def test_a_time_stamp_that_the_model_does_not_read_is_left_out(call, result):
    train, target = X.assign(year=2023), X_TARGET.assign(year=2024)
    with pytest.warns(UserWarning, match="'year'.*does not read"):
        found = CALLS[call](MODEL, train, Y, target)
    assert_allclose(result(found, target), result(CALLS[call](MODEL, X, Y, X_TARGET), X_TARGET))


def test_a_time_stamp_that_the_model_reads_is_named():
    train, target = X[["size"]].assign(year=2023), X_TARGET[["size"]].assign(year=2024)
    with pytest.warns(cs.OverlapWarning):
        assert "year" in CALLS["adapted"](Ridge(), train, Y, target).reason_
    for call in ["estimate", "conformal"]:
        with pytest.warns(cs.OverlapWarning, match="most of them in year"):
            CALLS[call](Ridge(), train, Y, target)


@pytest.mark.parametrize("n_rare", [1, 2, 3])
def test_a_rare_class_does_not_stop_a_search_by_log_loss(n_rare):
    labels = np.where(np.arange(len(Y)) % 100 == 0, "rare", np.where(Y > 1, "high", "low"))
    labels[100 * n_rare :: 100] = "low"
    rows, target, folds = X[["size"]], X_TARGET[["size"]], KFold(5)
    search = cs.ShiftSearchCV(LogisticRegression(), {}, scoring="neg_log_loss", cv=folds)
    search.set_params(ratio=RATIO).fit(rows, labels, X_target=target)
    kept = np.flatnonzero((labels[:240] != "rare") | (n_rare > 2))  # stray labels are in no fold
    model = LogisticRegression().fit(rows.iloc[kept], labels[kept])
    expected = log_loss(
        labels[240:],
        model.predict_proba(rows[240:]),
        sample_weight=search.weights_[240:],
        labels=model.classes_,
    )
    assert_allclose(search.cv_results_["split4_test_score"], -expected)
    assert np.isfinite(search.best_score_)


@pytest.mark.parametrize(
    "grid",
    [
        {"ridge__alpha": [1, 300]},
        {"standardscaler__with_std": [True, False], "ridge__alpha": [300]},
        [{"standardscaler": ["passthrough"]}, {"ridge": [LinearRegression()]}],
    ],
)
def test_shared_steps_give_the_scores_of_whole_fits(grid):
    model = make_pipeline(COLUMNS, StandardScaler(), Ridge())
    with pytest.warns(cs.NoTargetWarning):
        ours = cs.ShiftSearchCV(model, grid, cv=KFold(3)).fit(X, Y).cv_results_
    expected = GridSearchCV(model, grid, cv=KFold(3)).fit(X, Y).cv_results_
    assert_allclose(ours["mean_test_score"], expected["mean_test_score"])


def test_a_learner_that_works_in_place_spoils_no_other_fit():
    rows, target = X[["size"]].to_numpy(copy=True) + 5, X_TARGET[["size"]].to_numpy() + 5
    search = cs.ShiftSearchCV(Ridge(), {"alpha": [1, 2]}, ratio=RATIO, strength=1)
    in_place = clone(search).set_params(estimator__copy_X=False).fit(rows, Y, X_target=target)
    assert_array_equal(rows[:, 0], X["size"] + 5)
    expected = search.fit(rows, Y, X_target=target).cv_results_["mean_test_score"]
    assert_allclose(in_place.cv_results_["mean_test_score"], expected)


def test_a_class_of_one_row_is_named_as_the_obstacle_to_an_estimate():
    rows, labels = X[["size"]], np.where(X["order"] == 3, "fraud", "fine")
    with pytest.raises(ValueError, match="only the class fine"):
        CALLS["estimate"](LogisticRegression(), rows, labels, rows)


@pytest.mark.filterwarnings("ignore::covshift_nb.OverlapWarning")
def test_copies_of_rows_are_pointed_out():
    rows, target = X[["size", "age"]][:60], X_TARGET[["size", "age"]][:60]
    copied, plain = (
        cs.diagnose(table, X_target=target + 0.2, ratio=RATIO).notes
        for table in (pd.concat([rows] * 4), X[["size", "age"]])
    )
    assert "copies" in str(copied) and "copies" not in str(plain)


def test_documents_in_a_nested_pipeline_get_sets():
    texts = (X["city"] + np.where(Y > 1, " large", " small")).tolist()
    model = make_pipeline(make_pipeline(CountVectorizer(), LogisticRegression()))
    sets = (
        cs.ConformalClassifier(model, ratio=RATIO)
        .fit(texts, Y > 1, X_target=texts)
        .predict_set(texts)
    )
    assert sets[np.arange(len(Y)), 1 * (Y > 1)].mean() > 0.85
