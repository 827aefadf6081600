"""Conformal intervals and sets: their coverage, and their conduct as estimators."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks
from targets import SuppliesTarget

import covshift_nb as cs


class ExactRatio(BaseEstimator):
    """The ratio from N(0, 1) to N(1, 1), which notes the rows that it was fitted on."""

    def fit(self, X, y=None, X_target=None):
        self.rows_, self.weights_ = X, self.predict_weights(X)
        return self

    def predict_weights(self, X):
        return np.exp(X[:, 0] - 0.5)


def draw(n_rows, centre, seed=0):
    generator = np.random.default_rng([seed, centre])
    X = generator.normal(centre, 1, (n_rows, 1))
    return X, X[:, 0] + np.exp(X[:, 0] / 2) * generator.normal(size=n_rows)


def coverage(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


class RegressorWithTarget(SuppliesTarget, cs.ConformalRegressor):
    pass


class ClassifierWithTarget(SuppliesTarget, cs.ConformalClassifier):
    pass


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        cs.ConformalRegressor(Ridge()),
        cs.ConformalClassifier(LogisticRegression()),
        RegressorWithTarget(Ridge(), ratio=cs.LogisticRatio(C=1.0)),
        ClassifierWithTarget(LogisticRegression(), ratio=cs.LogisticRatio(C=1.0)),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_coverage_holds_on_average_even_for_a_model_that_memorises():
    rates = []
    for seed in range(25):
        (X, y), target = draw(600, 0, seed), draw(400, 1, seed)
        model = cs.ConformalRegressor(DecisionTreeRegressor(), 0.8, ratio=ExactRatio())
        rates.append(coverage(model.fit(X, y, X_target=target[0]), *target))
    assert np.mean(rates) == pytest.approx(0.81, abs=0.03)


@pytest.mark.filterwarnings("ignore:About")
def test_the_ratio_never_sees_the_calibration_rows():
    X, y = draw(200, 0)
    model = cs.ConformalRegressor(LinearRegression(), ratio=ExactRatio(), calibration_size=0.3)
    model.fit(X, y, X_target=draw(200, 1)[0])
    assert (len(model.scores_), len(model.ratio_.rows_)) == (60, 140)
    assert not np.isin(model.weights_, model.ratio_.weights_).any()


def test_prefit_without_a_target_is_the_textbook_quantile():
    X, y = np.arange(19.0)[:, None], np.arange(1.0, 20)
    zero = DummyRegressor(strategy="constant", constant=0).fit(X, y)
    with pytest.warns(cs.NoTargetWarning):
        model = cs.ConformalRegressor(zero, prefit=True).fit(X, y)
        assert model.predict_interval(X[:1]).tolist() == [[-18, 18]]
        assert np.isinf(model.set_params(confidence=0.96).fit(X, y).predict_interval(X)).all()


def test_rows_out_of_reach_get_no_finite_interval():
    (X, y), X_target = draw(3000, 0), draw(1000, 0, seed=1)[0]
    X_target[:200] += 20
    with pytest.warns(cs.OverlapWarning):
        model = cs.ConformalRegressor(LinearRegression()).fit(X, y, X_target=X_target)
    intervals = model.predict_interval(X_target)
    assert np.isinf(intervals[:200]).all() and np.isfinite(intervals[200:]).mean() > 0.98
    np.testing.assert_allclose(model.predict_interval(X_target[[500]]), intervals[[500]])


def test_a_new_category_gets_no_finite_interval():
    generator = np.random.default_rng(0)
    X = pd.DataFrame(
        {"city": generator.choice(["Lima", "Oslo"], 3000), "x": draw(3000, 0)[0][:, 0]}
    )
    y = X["x"] + generator.normal(size=3000)
    target = X[2000:].assign(city=["Kobe"] * 30 + list(X["city"][2030:]))
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["city"]), remainder="passthrough"
    )
    model = cs.ConformalRegressor(make_pipeline(encoder, Ridge()))
    intervals = model.fit(X[:2000], y[:2000], X_target=target).predict_interval(
        target[["x", "city"]]
    )
    assert np.isinf(intervals[:30]).all() and np.isfinite(intervals[30:]).all()


@pytest.mark.parametrize("learner", [LogisticRegression(), RidgeClassifier()])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_sets_cover_any_labels(learner, convert):
    (X, y), (X_target, y_target) = draw(4000, 0), draw(2000, 1)
    y, y_target = (np.array(["c", "a", "b"])[np.digitize(v, [-0.5, 1])] for v in (y, y_target))
    model = cs.ConformalClassifier(learner).fit(convert(X), y, X_target=convert(X_target))
    sets = model.predict_set(convert(X_target))
    assert sets.dtype == bool and sets.sum(axis=1).mean() < 2.8
    assert sets[y_target[:, None] == model.classes_].mean() == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize("seed", range(4))
def test_a_class_of_one_row_keeps_its_column(seed):
    X, y = draw(61, 0, seed)
    y = np.where(np.arange(61) == 0, -1, y > np.median(y) + seed / 4)
    model = cs.ConformalClassifier(LogisticRegression(), random_state=seed).fit(X, y, X_target=X)
    assert list(model.classes_) == [-1, 0, 1]
    assert model.predict_set(X).shape == model.predict_proba(X).shape == (61, 3)


def test_documents():
    generator, words = np.random.default_rng(0), ["good", "bad", "film", "book", "long", "short"]
    documents = [" ".join(generator.choice(words, 12)) for _ in range(800)]
    y = np.array([text.count("good") + generator.normal() for text in documents])
    model = cs.ConformalRegressor(make_pipeline(CountVectorizer(), Ridge()))
    model.fit(documents[:400], y[:400], X_target=documents[400:])
    assert coverage(model, documents[400:], y[400:]) == pytest.approx(0.9, abs=0.06)


def test_bad_input_is_named():
    X, y = draw(40, 0)
    with pytest.raises(ValueError, match="confidence"):
        cs.ConformalRegressor(Ridge(), confidence=90).fit(X, y, X_target=X)
    with pytest.raises(ValueError, match="negative"):
        cs.ConformalRegressor(Ridge()).fit(X, y, X_target=X, sample_weight=-np.ones(40))
    with pytest.raises(ValueError, match="regressor"):
        cs.ConformalRegressor(LogisticRegression()).fit(X, y > 0, X_target=X)
