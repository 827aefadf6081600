"""A model inside another gives what it gives alone, and a fitted one is never guessed about."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import BaggingRegressor, StackingRegressor, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, TargetEncoder

import covshift_nb as cs

RNG = np.random.default_rng(0)
X, TARGET = RNG.normal(size=(2, 400, 3)) + np.array([[[0, 0, 0]], [[0.6, 0, 0]]])
Y, WEIGHTS = X[:, 0] ** 2 + X[:, 1] + RNG.normal(size=400), np.exp(0.6 * X[:, 0])
ALPHAS = [0.001, 0.1, 0.3, 1]


def behind_identity(model):
    return Pipeline([("same", FunctionTransformer()), ("last", model)])


WRAPPERS = {
    "grid": lambda m, at: GridSearchCV(m, {f"{at}alpha": ALPHAS}, n_jobs=2),
    "random": lambda m, at: RandomizedSearchCV(
        m, {f"{at}alpha": ALPHAS}, n_iter=3, scoring="neg_mean_absolute_error", random_state=0
    ),
    "search in a pipeline": lambda m, at: behind_identity(GridSearchCV(m, {f"{at}alpha": ALPHAS})),
    "search over a wrapper": lambda m, at: GridSearchCV(
        TransformedTargetRegressor(m), {f"regressor__{at}alpha": ALPHAS}
    ),
    "search in a vote": lambda m, at: VotingRegressor(
        [("a", GridSearchCV(m, {f"{at}alpha": ALPHAS})), ("b", Ridge())]
    ),
    "stack": lambda m, _: StackingRegressor([("a", m), ("b", Ridge())], Ridge()),
    "bag": lambda m, _: BaggingRegressor(m, random_state=0),
}


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("name", WRAPPERS)
def test_a_pipeline_inside_a_wrapper_is_weighted_as_its_learner_would_be(name, routing):
    key = "last__sample_weight" if name == "search in a pipeline" else "sample_weight"
    plain = WRAPPERS[name](Lasso(0.1), "").fit(X, Y, **{key: WEIGHTS})
    with config_context(enable_metadata_routing=routing):
        nested = WRAPPERS[name](behind_identity(Lasso(0.1)), "last__")
        nested = cs.fit_weighted(nested, X, Y, WEIGHTS)
    assert_allclose(nested.predict(TARGET), plain.predict(TARGET))
    assert_allclose(getattr(nested, "best_score_", 0), getattr(plain, "best_score_", 0))
    assert b"covshift_nb" not in pickle.dumps(nested)


def test_a_calibrated_pipeline_is_weighted_as_its_learner_would_be():
    plain = CalibratedClassifierCV(LogisticRegression()).fit(X, Y > 1, sample_weight=WEIGHTS)
    nested = CalibratedClassifierCV(behind_identity(LogisticRegression()))
    nested = cs.fit_weighted(nested, X, Y > 1, WEIGHTS)
    assert_allclose(nested.predict_proba(TARGET), plain.predict_proba(TARGET))


def test_a_search_splits_before_it_resamples():
    search = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [1, 50]})
    fitted, by_hand = cs.fit_weighted(search, X, Y, WEIGHTS), []
    for train, test in KFold().split(X):
        model = cs.fit_weighted(KNeighborsRegressor(1), X[train], Y[train], WEIGHTS[train])
        by_hand.append(model.score(X[test], Y[test], WEIGHTS[test]))
    assert fitted.cv_results_["mean_test_score"][0] == pytest.approx(np.mean(by_hand))


def test_the_target_is_scaled_inside_a_search_over_a_stock_pipeline():
    model = make_pipeline(StandardScaler(), cs.TwoStageClassifier())
    rows, target = 50 + 10 * X, 50 + 10 * TARGET
    search = GridSearchCV(model, {"twostageclassifier__C": [1.0]})
    found = cs.fit_weighted(search, rows, Y > 1, None, X_target=target).best_estimator_
    plain = cs.Pipeline(model.steps).fit(rows, Y > 1, X_target=target)
    assert_allclose(found[-1].weights_, plain[-1].weights_)


def shops():
    rng = np.random.default_rng(2)
    rows, target = (pd.DataFrame({"shop": rng.integers(6, size=900).astype(str)}) for _ in "ab")
    return rows, rows.shop.astype(int) + 2 * rng.normal(size=900) > 2.5, target


LEARNERS = {
    "ratio": (cs.ClassifierRatio(), lambda last: last.weights_),
    "adapted": (cs.AdaptedClassifier(LogisticRegression()), lambda last: last.ratio_.weights_),
    "two stage": (cs.TwoStageClassifier(ratio=cs.AutoRatio()), lambda last: last.weights_),
    "selector": (cs.FilterSelector(k=1), lambda last: last.weights_),
    "conformal": (cs.ConformalClassifier(LogisticRegression()), lambda last: last.weights_),
    "search": (
        cs.ShiftSearchCV(LogisticRegression(), {"max_iter": [100]}),
        lambda last: last.weights_,
    ),
    "stock search": (
        GridSearchCV(cs.AdaptedClassifier(LogisticRegression()), {"strength": [1]}, cv=2),
        lambda last: last.best_estimator_.weights_,
    ),
    "two deep": (
        cs.AdaptedClassifier(cs.TwoStageClassifier(ratio=cs.AutoRatio()), strength=0),
        lambda last: last.estimator_.weights_,
    ),
}


@pytest.mark.parametrize("name", LEARNERS)
def test_cross_fitted_codes_are_no_shift(name):
    (rows, y, target), (last, weights_of) = shops(), LEARNERS[name]
    steps = make_column_transformer((TargetEncoder(), ["shop"])), StandardScaler(), last
    with warnings.catch_warnings(action="error", category=cs.OverlapWarning):
        weights = weights_of(cs.make_pipeline(*steps).fit(rows, y, X_target=target)[-1])
    assert cs.effective_sample_size(weights) > 0.95 * len(weights)


def test_a_learner_behind_a_target_encoder_still_learns_from_cross_fitted_codes():
    rng = np.random.default_rng(3)
    (rows, target), noise = rng.integers(150, size=(2, 600, 1)), rng.normal(size=600)
    model = cs.make_pipeline(TargetEncoder(), cs.AdaptedRegressor(Ridge(), strength=0))
    assert abs(model.fit(rows, noise, X_target=target)[-1].estimator_.coef_[0]) < 0.3  # else 1


def test_shared_steps_of_a_search_keep_both_tables_alike():
    rows, y, target = shops()
    model = make_pipeline(TargetEncoder(), cs.TwoStageClassifier(ratio=cs.AutoRatio()))

    def evenness(fitted, X, y, sample_weight=None):
        return cs.effective_sample_size(fitted[-1].weights_) / len(fitted[-1].weights_)

    grid = {"twostageclassifier__C": [1.0]}
    shared, alone = (
        cs.ShiftSearchCV(model, grid, scoring=scoring).fit(rows, y, X_target=target).best_score_
        for scoring in ("neg_log_loss", evenness)
    )
    plain = make_pipeline(TargetEncoder(), cs.TwoStageClassifier(ratio=lambda r: np.ones(len(r))))
    plain = cs.ShiftSearchCV(plain, grid, scoring="neg_log_loss").fit(rows, y, X_target=target)
    assert alone > 0.95 and shared == pytest.approx(plain.best_score_, abs=0.01)


BY_NAME = [
    (cs.AdaptedClassifier(LogisticRegression()), "predict_proba"),
    (cs.ConformalClassifier(LogisticRegression()), "predict_set"),
    (cs.ShiftSearchCV(LogisticRegression(), {"max_iter": [100]}), "predict"),
    (cs.TransductiveClassifier(LogisticRegression()), "decision_function"),
    (cs.IntegratedClassifier(), "decision_function"),
    (cs.FilterSelector(k=1), "transform"),
    (cs.KLIEP(), "predict_weights"),
    (cs.AutoRatio(), "predict_weights"),
    (cs.ClassifierRatio(make_pipeline(LogisticRegression())), "predict_weights"),
    (cs.make_pipeline(StandardScaler(), cs.TwoStageClassifier()), "predict_proba"),
    (cs.make_pipeline(StandardScaler(), cs.LogisticRatio()), "predict_weights"),
]


@pytest.mark.parametrize("names", [[2021, 2022, 2023], [("a", 1), ("a", 2), ("b", 1)]])
@pytest.mark.parametrize(("model", "method"), BY_NAME)
def test_names_that_are_not_strings_are_matched(model, method, names):
    rows, target = (pd.DataFrame(table, columns=names) for table in (X, TARGET))
    answer = getattr(model.fit(rows, Y > 1, X_target=target.iloc[:, ::-1]), method)
    assert_allclose(answer(target.iloc[:, ::-1]), answer(target))
    with pytest.raises(ValueError, match="lacks columns"):
        answer(target.iloc[:, 1:])


def test_a_fitted_model_needs_a_word_on_what_to_do_with_it():
    fitted = make_pipeline(StandardScaler(), Ridge()).fit(X[:50], -Y[:50])
    for model in (fitted, FrozenEstimator(fitted), behind_identity(FrozenEstimator(fitted))):
        with pytest.raises(ValueError, match=r"cv='prefit'.*cv=5"):
            cs.estimate_scores(model, X, Y, X_target=TARGET, scoring=["r2"])
        with pytest.raises(ValueError, match=r"prefit=True.*prefit=False"):
            cs.ConformalRegressor(model).fit(X, Y, X_target=TARGET)
    kept, refitted = (cs.estimate_score(fitted, X, Y, X_target=TARGET, cv=c) for c in ("prefit", 5))
    assert kept.source == pytest.approx(fitted.score(X, Y)) and refitted.source > 0
    for prefit in (True, False):
        conformal = cs.ConformalRegressor(fitted, prefit=prefit).fit(X, Y, X_target=TARGET)
        assert (conformal.estimator_ is fitted) == prefit


def test_a_frozen_transformer_is_part_of_the_recipe_but_a_frozen_learner_cannot_adapt():
    recipe = make_pipeline(FrozenEstimator(StandardScaler().fit(X)), Ridge())
    assert cs.estimate_score(recipe, X, Y, X_target=TARGET).source > 0
    frozen = FrozenEstimator(LogisticRegression().fit(X, Y > 1))
    for kind in (cs.AdaptedClassifier, cs.TransductiveClassifier):
        with pytest.raises(ValueError, match="frozen"):
            kind(frozen).fit(X, Y > 1, X_target=TARGET)


@pytest.mark.parametrize(
    "model",
    [
        cs.AdaptedClassifier(LogisticRegression()),
        cs.ConformalClassifier(LogisticRegression()),
        cs.ShiftSearchCV(LogisticRegression(), {"max_iter": [100]}),
        cs.TransductiveClassifier(LogisticRegression(), strength=0.5),
        cs.FilterSelector(),
    ],
)
def test_fitted_models_hold_no_rows_and_no_names_of_groups(model):
    names = np.array([f"patient-{number // 2}" for number in range(800)])
    related = {"groups": names[:400], "groups_target": names[400:]}
    target = TARGET + np.outer(np.arange(400) < 30, [0, 0, 0.5])
    held = pickle.dumps(model.fit(X, Y > 1, X_target=target, **related))
    assert b"patient-" not in held and "patient-".encode("utf-32-le") not in held
    assert not any(row.tobytes() in held for row in np.vstack([X, target]))
    assert np.mean([value.tobytes() in held for value in X[:, 1]]) < 0.1
