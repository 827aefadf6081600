"""One answer about overlap from every call, said once; and weights that are already known."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.preprocessing import StandardScaler

import covshift_nb as cs

QUICK = cs.LogisticRatio(C=1.0)
RATIOS = [cs.AutoRatio(), cs.LogisticRatio(), cs.KMM(), cs.KLIEP(), cs.ULSIF(), cs.KDERatio()]
RATIOS += [cs.ClassifierRatio(), QUICK]
ESTIMATORS = [
    *RATIOS,
    cs.IntegratedClassifier(),
    cs.TwoStageClassifier(),
    cs.FilterSelector(k=1),
    cs.AdaptedClassifier(cs.TwoStageClassifier(ratio=QUICK), ratio=QUICK),
    cs.ShiftSearchCV(cs.IntegratedClassifier(), {"C": [1, 2]}, ratio=QUICK),
    cs.ConformalClassifier(cs.TwoStageClassifier(), ratio=QUICK),
    cs.make_pipeline(cs.FilterSelector(k=2), StandardScaler(), cs.TwoStageClassifier()),
]
CALLS = {repr(model)[:30]: clone(model).fit for model in ESTIMATORS} | {
    "diagnose": lambda X, y, **rest: cs.diagnose(X, ratio=QUICK, **rest),
    "estimate": lambda X, y, **rest: cs.estimate_score(
        cs.IntegratedClassifier(), X, y, ratio=QUICK, **rest
    ),
}


def said(call, *arguments, **keywords):
    with warnings.catch_warnings(record=True, action="always") as caught:
        call(*arguments, **keywords)
    assert all(warning.filename == __file__ for warning in caught)
    return [warning.category for warning in caught]


def situation(name):
    generator = np.random.default_rng(0)
    X, X_target = generator.uniform(-1, 1, (2, 1200, 2))
    weights = None
    if name == "a hole in the middle":
        X = X[np.hypot(*X.T) > 0.7]
    elif name == "a skipped band":
        X = X[np.abs(X[:, 1]) > 0.3]
    elif name == "half without weight":
        weights = 2.0 * (X[:, 1] > 0)
    elif name == "a fifth far away":
        X_target[::5, 0] += 50
    else:
        X_target = X_target[generator.random(1200) < 0.6 + 0.35 * X_target[:, 0]]
    return (
        X,
        X[:, 0] + generator.normal(0, 0.3, len(X)) > 0,
        {"X_target": X_target, "sample_weight": weights},
    )


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    "name",
    ["a hole in the middle", "a skipped band", "half without weight", "a fifth far away", "a tilt"],
)
def test_every_call_gives_one_answer_once(call, name):
    X, y, rest = situation(name)
    if call.startswith("Pipeline") and (weights := rest.pop("sample_weight")) is not None:
        rest["filterselector__sample_weight"] = weights
    assert said(CALLS[call], X, y, **rest) == [cs.OverlapWarning] * (name != "a tilt")


def test_the_whole_job_warns_once():
    X, y, rest = situation("a fifth far away")
    assert said(cs.analyse, X, y + X[:, 1], X_target=rest["X_target"], model="linear") == [
        cs.OverlapWarning
    ]


def test_threads_each_get_their_warning_and_leave_the_filters_alone():
    X, y, rest = situation("a fifth far away")
    model = cs.AdaptedClassifier(LogisticRegression(), ratio=QUICK)

    def call(number):
        return clone(model).fit(X, y, **rest) if number % 2 else cs.diagnose(X, ratio=QUICK, **rest)

    with (
        warnings.catch_warnings(record=True, action="always") as caught,
        ThreadPoolExecutor(4) as pool,
    ):
        list(pool.map(call, range(12)))
        assert cs.OverlapWarning not in [category for _, _, category, *_ in warnings.filters]
    assert [warning.category for warning in caught] == [cs.OverlapWarning] * 12


def test_the_coverage_model_judges_new_rows_one_by_one():
    generator = np.random.default_rng(0)
    X, X_target, later = (
        pd.DataFrame(
            {"age": generator.normal(size=2000), "town": generator.choice(["a", "b"], 2000)}
        )
        for _ in range(3)
    )
    coverage = cs.diagnose(X, X_target=X_target).coverage
    later.loc[0, "town"], later.loc[1, "age"], later.loc[2, "age"] = "c", 100, np.nan
    assert_array_equal(np.flatnonzero(~coverage.covers(later)), [0, 1, 2])
    assert_array_equal(coverage.covers(later[["town", "age"]][2:4]), [False, True])


@pytest.mark.parametrize(
    "ratio", [cs.KMM(gamma=1e9), cs.KLIEP(gamma=1e9), cs.LogisticRatio(C=1e-9)]
)
def test_weights_that_leave_a_clear_shift_say_so(ratio):
    X, same, moved = np.random.default_rng(0).normal([[[0]], [[0]], [[0.6]]], size=(3, 800, 2))
    for model in (ratio, cs.AdaptedRegressor(Ridge(), ratio=ratio)):
        assert said(model.fit, X, X[:, 0], X_target=same) == []
        with pytest.warns(UserWarning, match="leaves the shift standing"):
            model.fit(X, X[:, 0], X_target=moved)


X, X_TARGET = np.random.default_rng(1).normal([[[0, 0]], [[0.6, 0]]], size=(2, 900, 2))
Y, Y_TARGET = (rows[:, 0] ** 2 + np.sin(40 * rows[:, 1]) for rows in (X, X_TARGET))


def tilt(rows):
    return 7 * np.exp(0.6 * rows[:, 0])


KNOWN = tilt(X) / tilt(X).mean()


@pytest.mark.parametrize(
    "ratio", [tilt, tilt(X), list(tilt(X)), pd.Series(tilt(X))[::-1].sort_index()]
)
def test_known_weights_are_taken_wherever_a_ratio_is(ratio):
    options = {"X_target": X_TARGET}
    adapted = cs.AdaptedRegressor(Ridge(), ratio=ratio, strength=1)
    assert_allclose(
        clone(adapted).fit(X, Y, **options).estimator_.coef_, Ridge().fit(X, Y, KNOWN).coef_
    )
    assert_allclose(cs.TwoStageClassifier(ratio=ratio).fit(X, Y > 1, **options).weights_, KNOWN)
    found = cs.diagnose(X, ratio=ratio, **options)
    assert_allclose(found.weights, KNOWN)
    assert found.verdict == "correctable" and "<img" in found.to_html()
    assert (
        cs.TransductiveClassifier(LogisticRegression(), ratio=ratio, strength=1)
        .fit(X, Y > 1, **options)
        .reason_
    )
    low, high = (
        cs.ConformalRegressor(Ridge(), ratio=ratio)
        .fit(X, Y, **options)
        .predict_interval(X_TARGET)
        .T
    )
    assert 0.87 < np.mean((low <= Y_TARGET) & (high >= Y_TARGET)) < 0.97

    # Inside our folds, known weights are cut with the rows.
    by_function = clone(adapted).set_params(ratio=tilt)
    ours, expected = (
        cs.estimate_score(m, X, Y, ratio=ratio, **options) for m in (adapted, by_function)
    )
    assert ours.value == pytest.approx(expected.value) and ours.ess == pytest.approx(found.ess)
    grid = {"estimator__alpha": [1, 100]}
    ours, expected = (
        cs.ShiftSearchCV(m, grid, ratio=ratio).fit(X, Y, **options) for m in (adapted, by_function)
    )
    assert ours.best_score_ == pytest.approx(expected.best_score_)


def test_known_weights_that_cannot_be_right_are_named():
    for ratio, cause in [
        (KNOWN[:5], "wrong length"),
        (-KNOWN, "negative"),
        (lambda rows: [1], "per row"),
    ]:
        with pytest.raises(ValueError, match=cause):
            cs.diagnose(X, X_target=X_TARGET, ratio=ratio)
    options = {"params": {"X_target": cs.Target(X_TARGET)}, "cv": KFold(3), "error_score": "raise"}
    assert len(cross_val_score(cs.AdaptedRegressor(Ridge(), ratio=tilt), X, Y, **options)) == 3
    with pytest.raises(ValueError, match="ratio has the wrong length"):
        cross_val_score(cs.AdaptedRegressor(Ridge(), ratio=KNOWN), X, Y, **options)
