"""Targets and weights on their way through pipelines and scorers."""

import pickle
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import pipeline as stock
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import covshift_nb as cs
from covshift_nb.tables.pipeline import resample_rows

generator = np.random.default_rng(0)
X, X_TARGET = generator.normal(50, 10, size=(2, 60, 3))
Y = np.abs(X[:, 0] - 50)
WEIGHTS = generator.exponential(size=60)


@pytest.fixture(params=[False, True], ids=["routing off", "routing on"])
def routing(request):
    with sklearn.config_context(enable_metadata_routing=request.param):
        before = sklearn.get_config()
        yield request.param
        assert sklearn.get_config() == before


class Spy(TransformerMixin, BaseEstimator):
    __metadata_request__fit: ClassVar = {"X_target": True}

    def fit(self, X, y=None, X_target=None, sample_weight=None):
        self.target_, self.weights_ = X_target, sample_weight
        return self

    def transform(self, X):
        return X + 1

    def score(self, X, y=None, sample_weight=None):
        return len(self.target_)


@pytest.mark.parametrize("method", ["fit", "fit_transform"])
def test_every_step_gets_the_target_as_transformed_so_far(routing, method):
    inner = stock.make_pipeline(Spy(), MinMaxScaler())
    model = cs.make_pipeline(StandardScaler(), inner, "passthrough", Spy())
    getattr(model, method)(X, Y, X_target=X_TARGET)
    assert_allclose(model[1][0].target_, (X_TARGET - X.mean(axis=0)) / X.std(axis=0))
    assert_allclose(model[-1].target_, (X_TARGET - X.min(axis=0)) / np.ptp(X, axis=0))
    assert_allclose(pickle.loads(pickle.dumps(model)).transform(X), model.transform(X))
    assert type(clone(model)) is cs.Pipeline


def test_named_fit_parameters_reach_their_step(routing):
    model = cs.make_pipeline(StandardScaler(), Spy())
    model.fit(X, Y, X_target=X_TARGET, spy__sample_weight=WEIGHTS)
    assert model[-1].weights_ is WEIGHTS
    with pytest.raises(ValueError, match="names no step"):
        model.fit(X, Y, X_target=X_TARGET, spi__sample_weight=WEIGHTS)


def test_requested_parameters_are_routed():
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        model = cs.make_pipeline(scaler, Spy().set_fit_request(sample_weight=True))
        model.fit(X, Y, X_target=X_TARGET, sample_weight=WEIGHTS)
    assert model[-1].weights_ is WEIGHTS
    assert_allclose(scaler.mean_, X.mean(axis=0))


def test_grid_search_leaves_a_wrapped_target_whole(routing):
    grid = {"standardscaler__with_std": [True, False]}
    search = GridSearchCV(cs.make_pipeline(StandardScaler(), Spy()), grid)
    search.fit(X, Y, X_target=cs.Target(X_TARGET))
    assert_array_equal(search.cv_results_["mean_test_score"], 60)


def test_target_frames_are_matched_by_name(tmp_path):
    train, target = (pd.DataFrame(rows, columns=list("abc")) for rows in (X, X_TARGET))
    model = cs.make_pipeline(StandardScaler(), Spy(), memory=str(tmp_path))
    for _ in range(2):
        model.fit(train, Y, X_target=target[list("cab")])
        assert_allclose(model[-1].target_, StandardScaler().fit(X).transform(X_TARGET))
    with pytest.raises(ValueError, match="'b'"):
        model.fit(train, Y, X_target=target[list("ca")])


def test_a_target_that_no_step_takes_warns():
    with pytest.warns(cs.NoTargetWarning, match="No step"):
        cs.make_pipeline(StandardScaler(), Ridge()).fit(X, Y, X_target=X_TARGET)


@pytest.mark.parametrize(
    "model",
    [
        stock.make_pipeline("passthrough", stock.make_pipeline(Ridge())),
        cs.make_pipeline(Ridge()),
        TransformedTargetRegressor(stock.make_pipeline(Ridge())),
        GridSearchCV(Ridge(), {"alpha": [1.0]}),
        VotingRegressor([("only", Ridge())]),
    ],
    ids=["nested", "ours", "transformed", "search", "voting"],
)
def test_weights_reach_the_learner(routing, model):
    expected = Ridge().fit(X, Y, sample_weight=WEIGHTS).predict(X_TARGET)
    assert_allclose(cs.fit_weighted(model, X, Y, WEIGHTS).predict(X_TARGET), expected)


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame, sparse.coo_array, np.ndarray.tolist])
def test_a_resample_leaves_out_rows_of_weight_zero(convert):
    counts = np.tile([0, 1, 1], 20)
    model = cs.fit_weighted(KNeighborsRegressor(3), convert(X), Y, counts)
    expected = KNeighborsRegressor(3).fit(X[counts > 0], Y[counts > 0])
    assert_allclose(model.predict(X_TARGET), expected.predict(X_TARGET))


def test_resampling_is_unbiased_and_keeps_every_class():
    counts = [np.bincount(resample_rows(WEIGHTS, None, seed), minlength=60) for seed in range(400)]
    assert_allclose(np.mean(counts, axis=0), WEIGHTS / WEIGHTS.mean(), atol=0.1)
    labels = np.where(np.arange(60) < 2, "rare", "common")
    model = cs.fit_weighted(KNeighborsClassifier(), X, labels, np.where(labels == "rare", 1e-9, 1))
    assert list(model.classes_) == ["common", "rare"]


def test_a_precomputed_matrix_is_not_resampled():
    with pytest.raises(ValueError, match="KNeighborsRegressor takes no sample_weight"):
        cs.fit_weighted(KNeighborsRegressor(metric="precomputed"), X @ X.T, Y, WEIGHTS)


@pytest.mark.parametrize("name", ["accuracy", "roc_auc", "f1", "neg_log_loss", "balanced_accuracy"])
def test_a_weighted_score_is_the_score_of_repeated_rows(routing, name):
    labels, counts = Y > 6, np.random.default_rng(1).integers(0, 4, 60)
    model = stock.make_pipeline(StandardScaler(), LogisticRegression()).fit(X, labels)
    expected = get_scorer(name)(model, X.repeat(counts, axis=0), labels.repeat(counts))
    assert_allclose(cs.weighted_score(model, X, labels, counts, name), expected)
    if name == "accuracy":
        assert_allclose(cs.weighted_score(model, X, labels, counts), expected)
