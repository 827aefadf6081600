"""The adapted estimators and the two ways of tuning."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from targets import SuppliesShiftedTarget

import covshift_nb as cs
from covshift_nb.learners.strength import Evidence, decide


class TiltRatio(BaseEstimator):
    """The exact ratio when the first column's mean moves from 0 to `shift`."""

    def __init__(self, shift=0.8):
        self.shift = shift

    def fit(self, X, y=None, X_target=None, sample_weight=None):
        first = X[:, [0]].toarray() if sparse.issparse(X) else np.asarray(X)[:, 0]
        self.weights_ = cs.normalize_weights(np.exp(self.shift * first.astype(float).ravel()))
        return self


def draw(seed=0, n_rows=400, bend=0.7):
    generator = np.random.default_rng(seed)
    X, X_target = generator.normal(size=(2, n_rows, 2))
    X_target[:, 0] += 0.8
    y, y_target = (
        rows[:, 1] + bend * rows[:, 0] ** 2 + generator.normal(0, 0.3, n_rows)
        for rows in (X, X_target)
    )
    return X, y, X_target, y_target


X, Y, X_TARGET, Y_TARGET = draw()
EXACT = TiltRatio().fit(X).weights_


def adapt(estimator, **options):
    kind = cs.AdaptedClassifier if sklearn.base.is_classifier(estimator) else cs.AdaptedRegressor
    return kind(estimator, **{"ratio": TiltRatio()} | options)


class ClassifierWithTarget(SuppliesShiftedTarget, cs.AdaptedClassifier):
    pass


class RegressorWithTarget(SuppliesShiftedTarget, cs.AdaptedRegressor):
    pass


class SearchWithTarget(SuppliesShiftedTarget, cs.ShiftSearchCV):
    pass


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        cs.AdaptedClassifier(LogisticRegression()),
        cs.AdaptedRegressor(Ridge()),
        cs.ShiftSearchCV(Ridge(), {"alpha": [1.0]}, cv=2),
        ClassifierWithTarget(LogisticRegression(), ratio=cs.LogisticRatio(C=1.0)),
        RegressorWithTarget(Ridge(), ratio=cs.LogisticRatio(C=1.0), strength=1.0),
        SearchWithTarget(
            LogisticRegression(), {"tol": [1e-4]}, ratio=cs.LogisticRatio(C=1.0), cv=2
        ),
    ],
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_stiff_model_is_weighted_and_gains():
    model = cs.AdaptedRegressor(Ridge()).fit(X, Y, X_target=X_TARGET)
    plain = Ridge().fit(X, Y).score(X_TARGET, Y_TARGET)
    assert model.strength_ >= 0.5 and model.reason_.startswith("Weighted")
    assert 1 - model.score(X_TARGET, Y_TARGET) < 0.7 * (1 - plain)
    assert_allclose(model.weights_, cs.normalize_weights(model.ratio_.weights_**model.strength_))


def test_a_well_specified_model_is_left_exactly_as_it_was():
    draws = [draw(seed, n_rows=200, bend=0)[:3] for seed in range(30)]
    fits = [
        (adapt(Ridge()).fit(rows, y, X_target=target), rows, y, target) for rows, y, target in draws
    ]
    unweighted = [fit for fit in fits if fit[0].strength_ == 0]
    assert len(unweighted) >= 28  # the rule errs in one or two draws of a hundred
    for model, rows, y, target in unweighted:
        assert model.reason_.startswith("Left unweighted")
        assert_array_equal(model.weights_, 1)
        assert_array_equal(model.predict(target), Ridge().fit(rows, y).predict(target))


def test_distant_domains_warn_and_are_not_weighted():
    with pytest.warns(cs.OverlapWarning):
        model = cs.AdaptedRegressor(Ridge()).fit(X, Y, X_target=X_TARGET + 20)
    assert model.strength_ == 0


def test_the_foreseen_gain_is_required_on_small_tables_only():
    unforeseen = [Evidence(0.5, 0.04, 0.01, -0.01, 0.0), Evidence(1.0, 0.03, 0.02, -0.05, 0.0)]
    assert decide(iter(unforeseen), n_effective=100).strength == 0
    assert decide(iter(unforeseen), n_effective=2000).strength == 0.5


def test_one_row_of_a_class_is_no_evidence():
    assert (
        adapt(LogisticRegression()).fit(X, np.arange(len(X)) == 3, X_target=X_TARGET).strength_ == 0
    )


def test_transformers_are_fitted_within_each_fold():
    def whole(model, X, y, sample_weight=None):
        return len(model)

    model = make_pipeline(StandardScaler(), Ridge(alpha=50))
    shared, refitted = (adapt(model, scoring=s).fit(X, Y, X_target=X_TARGET) for s in (None, whole))
    assert_allclose(shared.evidence_, refitted.evidence_)


def test_copies_of_rows_are_no_further_evidence():
    def error(copies, seed):
        model = adapt(Ridge()).set_params(random_state=seed)
        model.fit(X.repeat(copies, axis=0), Y.repeat(copies), X_target=X_TARGET)
        return model.evidence_.standard_error[0]

    once, copied = (np.mean([error(copies, seed) for seed in range(5)]) for copies in (1, 4))
    assert_allclose(copied, once, rtol=0.3)  # Counted as rows, the copies would halve it.


def test_no_target_warns():
    with pytest.warns(cs.NoTargetWarning):
        model = cs.AdaptedRegressor(Ridge(), strength=1.0).fit(X, Y, sample_weight=EXACT)
    assert model.strength_ == 0
    assert_allclose(model.estimator_.coef_, Ridge().fit(X, Y, EXACT).coef_)


@pytest.mark.parametrize("routing", [False, True])
def test_a_nested_pipeline_equals_a_manual_weighted_fit(routing):
    counts = np.arange(len(X)) % 3
    with sklearn.config_context(enable_metadata_routing=routing):
        model = adapt(make_pipeline(StandardScaler(), make_pipeline(Ridge())), scoring="r2")
        model.fit(X, Y, X_target=X_TARGET, sample_weight=counts)
    weights = counts * EXACT**model.strength_
    manual = Ridge().fit(
        StandardScaler().fit_transform(X), Y, weights * counts.sum() / sum(weights)
    )
    assert model.strength_ > 0
    assert_allclose(model.estimator_[-1][-1].coef_, manual.coef_)


def test_a_learner_without_weights_is_resampled():
    model = adapt(KNeighborsRegressor(len(X)), strength=1.0).fit(X, Y, X_target=X_TARGET)
    assert_allclose(model.predict(X[:1]), np.average(Y, weights=EXACT), rtol=0.04)


@pytest.mark.parametrize("learner", [LogisticRegression(), RidgeClassifier()])
@pytest.mark.parametrize("names", [[-1, 0, 1], [-1, 1, 1], ["a", "c", "b"], [False, True, True]])
def test_labels_come_back_as_given(learner, names):
    labels = np.array(names)[np.digitize(Y, [0.5, 1.5])]
    model = adapt(learner).fit(X, labels, X_target=X_TARGET)
    assert len(model.evidence_) > 0
    assert set(model.predict(X_TARGET)) <= set(names) == set(model.classes_)
    assert hasattr(model, "predict_proba") == hasattr(learner, "predict_proba")


def test_the_decision_does_not_depend_on_the_form_or_units_of_the_data():
    expected = adapt(Ridge()).fit(X, Y, X_target=X_TARGET).evidence_
    frame = pd.DataFrame(X, index=np.arange(len(X))[::-1])
    for rows, y, target in [
        (X, Y * 1e-9, X_TARGET),
        (X.tolist(), Y.tolist(), X_TARGET.tolist()),
        (frame, pd.Series(Y, frame.index), cs.Target(pd.DataFrame(X_TARGET)[[1, 0]])),
    ]:
        found = adapt(Ridge()).fit(rows, y, X_target=target).evidence_
        assert_allclose(found, expected, atol=0.02)


def test_sparse_rows_and_several_outputs():
    rows, target = sparse.coo_array(X), sparse.csc_matrix(X_TARGET)
    model = adapt(Ridge()).fit(rows, np.c_[Y, -Y], X_target=target)
    assert model.strength_ > 0 and model.predict(target).shape == (len(X), 2)


def test_documents_are_compared_through_the_pipeline():
    generator = np.random.default_rng(0)
    words = ["good", "bad", "film", "book", "long"]
    texts, target = (
        [" ".join(generator.choice(words, 6, p=shares)) for _ in range(300)]
        for shares in ([0.2, 0.2, 0.3, 0.1, 0.2], [0.2, 0.2, 0.15, 0.25, 0.2])
    )
    labels = [text.count("good") > text.count("bad") for text in texts]
    model = cs.AdaptedClassifier(make_pipeline(TfidfVectorizer(), LogisticRegression()), strength=1)
    model.fit(texts, labels, X_target=target)
    assert np.corrcoef(model.weights_, [text.count("book") for text in texts])[0, 1] > 0.6
    assert model.score(texts, labels) > 0.9


def test_a_fold_that_fails_does_not_fail_the_fit():
    train = pd.DataFrame(X, columns=["a", "b"]).assign(kind=["once"] + ["usual"] * (len(X) - 1))
    target = pd.DataFrame(X_TARGET, columns=["a", "b"]).assign(kind="usual")
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    assert adapt(make_pipeline(encoder, Ridge())).fit(train, Y, X_target=target).strength_ > 0
    with pytest.warns(FitFailedWarning, match="n_neighbors"):
        assert adapt(KNeighborsRegressor(390)).fit(X, Y, X_target=X_TARGET).strength_ == 0


def test_the_users_score_can_veto():
    def prefers_flat(model, X, y, sample_weight=None):
        return -model.coef_[0]

    model = adapt(Ridge(), scoring=prefers_flat).fit(X, Y, X_target=X_TARGET)
    assert model.strength_ == 0 and "lowered" in model.reason_


def test_splitters_and_groups():
    groups = np.arange(len(X)) // 4
    assert (
        adapt(Ridge(), cv=GroupKFold(3)).fit(X, Y, X_target=X_TARGET, groups=groups).strength_ > 0
    )
    assert (
        adapt(Ridge(), cv=TimeSeriesSplit(3), n_jobs=1).fit(X, Y, X_target=X_TARGET).strength_ > 0
    )
    assert adapt(Ridge()).fit(X, Y, X_target=X_TARGET, groups=groups).strength_ > 0
    with pytest.raises(ValueError, match="at most once"):
        adapt(Ridge(), cv=ShuffleSplit(random_state=0)).fit(X, Y, X_target=X_TARGET)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"ratio": LogisticRegression()}, {}, "ClassifierRatio"),
        ({"strength": 2}, {}, "strength"),
        ({"scoring": "neg_max_error"}, {}, "takes no sample_weight"),
        ({"estimator": LogisticRegression()}, {}, "AdaptedClassifier"),
        ({}, {"sample_weight": -EXACT}, "negative"),
        ({}, {"sample_weight": EXACT[1:]}, "length"),
        ({}, {"y": np.r_[np.nan, Y[1:]]}, "NaN"),
        ({}, {"X_target": X_TARGET[:, :1]}, "columns"),
        ({}, {"X_target": X_TARGET[:0]}, "no rows"),
    ],
)
def test_bad_input_is_named(options, arguments, message):
    model = cs.AdaptedRegressor(Ridge(), ratio=cs.LogisticRatio()).set_params(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": Y, "X_target": X_TARGET} | arguments)


@pytest.mark.parametrize("routing", [False, True])
def test_inner_settings_are_searched_and_replaced(routing):
    search = GridSearchCV(adapt(Ridge(), strength=0.5), {"estimator__alpha": [1e6, 0.1]}, cv=2)
    with sklearn.config_context(enable_metadata_routing=routing):
        model = search.fit(X, Y, X_target=cs.Target(X_TARGET)).best_estimator_
    assert model.estimator_.alpha == 0.1 and model.strength_ == 0.5
    model.set_params(estimator=DummyRegressor()).fit(X, Y, X_target=X_TARGET)
    assert isinstance(pickle.loads(pickle.dumps(model)).estimator_, DummyRegressor)


@pytest.mark.parametrize(
    "model",
    [
        cs.AdaptedRegressor(ExtraTreesRegressor(3, max_depth=2), cv=2),
        cs.ShiftSearchCV(ExtraTreesRegressor(3), {"max_depth": [2, 3]}, cv=2),
    ],
)
def test_the_global_generator_plays_no_part(model):
    results = []
    for seed in (1, 2):
        np.random.seed(seed)  # noqa: NPY002
        results.append(clone(model).fit(X, Y, X_target=X_TARGET).predict(X_TARGET))
        assert np.random.random() == np.random.RandomState(seed).random()  # noqa: NPY002
    assert_array_equal(*results)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_the_search_picks_the_candidate_that_is_best_weighted(n_jobs, capsys):
    y, folds, constants = X[:, 0], KFold(4), [0.0, 0.8]
    search = cs.ShiftSearchCV(
        DummyRegressor(strategy="constant"),
        {"constant": constants},
        ratio=TiltRatio(),
        scoring="neg_mean_squared_error",
        cv=folds,
        n_jobs=n_jobs,
        progress=True,
    )
    with joblib.parallel_config("threading"):
        table = pd.DataFrame(search.fit(X, y, X_target=X_TARGET).cv_results_)
    assert "8/8" in capsys.readouterr().err
    assert search.best_params_ == {"constant": 0.8} and list(table.rank_test_score) == [2, 1]
    assert list(table.param_constant) == constants
    for number, (_, test) in enumerate(folds.split(X)):
        expected = [-np.average((y[test] - c) ** 2, weights=EXACT[test]) for c in constants]
        assert_allclose(table[f"split{number}_test_score"], expected)
    with pytest.warns(cs.NoTargetWarning):
        assert search.set_params(n_jobs=1).fit(X, y).best_params_ == {"constant": 0.0}


def test_the_search_can_weight_its_fits():
    search = cs.ShiftSearchCV(Ridge(), {"alpha": [1.0]}, ratio=TiltRatio(), strength=1.0)
    weighted = search.fit(X, Y, X_target=X_TARGET).best_score_
    assert_allclose(search.best_estimator_.coef_, Ridge().fit(X, Y, EXACT).coef_)
    assert (
        search.set_params(strength=0, refit=False).fit(X, Y, X_target=X_TARGET).best_score_
        < weighted
    )
    with pytest.raises(NotFittedError):
        search.predict(X)


def test_candidates_that_take_a_target_get_all_of_it():
    def target_seen(model, X, y, sample_weight=None):
        return model[-1].strength_

    model = cs.make_pipeline(StandardScaler(), adapt(Ridge()))
    grid = {"adaptedregressor__strength": [0.25, 0.5]}
    search = cs.ShiftSearchCV(model, grid, ratio=TiltRatio(), scoring=target_seen, cv=2)
    tuning = cs.tune_on_domains(model, grid, [draw(1), draw(2)], scoring=target_seen)
    for found in (search.fit(X, Y, X_target=X_TARGET), tuning):
        assert_array_equal(found.cv_results_["mean_test_score"], [0.25, 0.5])


def test_failing_candidates_rank_last_and_a_hopeless_search_raises():
    search = cs.ShiftSearchCV(Ridge(), {"alpha": [-1.0, 1.0]}, ratio=TiltRatio())
    with pytest.warns(FitFailedWarning, match="5 of 10"):
        assert search.fit(X, Y, X_target=X_TARGET).best_index_ == 1
    for change in [{"error_score": "raise"}, {"param_grid": {"alpha": [-1.0]}}]:
        with pytest.raises(ValueError, match="alpha"):
            clone(search).set_params(**change).fit(X, Y, X_target=X_TARGET)
    with pytest.warns(UserWarning, match="effective rows"):
        search.set_params(param_grid={}, ratio__shift=5).fit(X, Y, X_target=X_TARGET)


@pytest.mark.parametrize("n_pairs", [1, 3])
def test_time_splits_never_look_ahead(n_pairs):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(len(X)) * 7 % 50, unit="D")
    frame = pd.DataFrame({"day": days}, index=np.arange(len(X))[::-1])
    pairs = cs.split_by_time(frame, Y, frame["day"], n_pairs=n_pairs)
    assert len(pairs) == n_pairs and sum(len(pair[3]) for pair in pairs) == 120
    assert all(old["day"].max() < new["day"].min() for old, _, new, _ in pairs)
