"""The selector and the poster's classifiers."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import config_context
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.feature_selection import f_classif
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks
from targets import SuppliesTarget

import covshift_nb as cs
from covshift_nb.filters import svm

NAMES = ["t", "s2n", "tp", "relief", "relieff"]


class SelectorWithTarget(SuppliesTarget, cs.FilterSelector):
    pass


@pytest.mark.filterwarnings("ignore:No column beat")
@parametrize_with_checks(
    [
        cs.FilterSelector(),
        cs.FilterSelector("t", k=2, order="rank"),
        SelectorWithTarget(k=2),
        cs.ShrinkageSVC(),
        cs.PooledNaiveBayes(),
        cs.BalancedThreshold(cs.PooledNaiveBayes()),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def make_signal(seed=0, n_rows=120, n_columns=30, shift=2.0):
    rng = np.random.default_rng(seed)
    y = rng.random(n_rows) < 0.5
    X = rng.normal(size=(n_rows, n_columns))
    X[:, :3] += shift * y[:, None]
    return X, y


@pytest.mark.parametrize("name", NAMES)
def test_selector_finds_the_signal_in_dense_and_sparse_tables(name):
    X, y = make_signal()
    X = np.maximum(X, 0)
    X[:, -1] = 1
    dense, thin = (cs.FilterSelector(name).fit(table, y) for table in (X, sparse.csr_array(X)))
    if name != "tp":  # the count cannot tell useful columns from the probe of a constant one
        assert dense.get_support()[:3].all()
    assert dense.get_support()[3:].sum() <= 1
    assert set(np.flatnonzero(dense.ranking_ <= 3)) == {0, 1, 2}
    assert (dense.ranking_[-1], dense.pvalues_[-1]) == (30, 1)
    assert_array_equal(dense.pvalues_, thin.pvalues_)


def test_pure_noise_is_rarely_selected():
    runs = [cs.FilterSelector().fit(*make_signal(seed, 20, 10_000, 0)) for seed in range(20)]
    assert sum(run.get_support().any() for run in runs) <= 3  # one is expected


def test_relief_does_not_keep_noise_beside_a_strong_signal():
    runs = [cs.FilterSelector("relief").fit(*make_signal(seed, 100, 10, 3)) for seed in range(10)]
    assert all(run.get_support()[:3].all() for run in runs)
    assert sum(run.get_support()[3:].sum() for run in runs) <= 6  # of 70


@pytest.mark.parametrize("tied_to", ["labels", "rows"])
def test_weights_do_not_make_noise_look_useful(tied_to):
    kept = 0
    for seed in range(60):
        X, y = make_signal(seed, 200, 4, 0)
        uneven = np.exp(1.5 * np.random.default_rng(seed + 100).normal(size=200))
        weights = np.where(y, uneven / 30, 1) if tied_to == "labels" else np.exp(1.5 * X[:, 0])
        kept += cs.FilterSelector().fit(X, y, weights).get_support().any()
    assert kept <= 7  # at most three are expected


def test_count_rate_and_probes_combine():
    X, y = make_signal()
    assert cs.FilterSelector(k=10).fit(X, y).pvalues_ is None
    assert len(cs.FilterSelector(k=99).fit(X, y).selected_) == 30
    assert len(cs.FilterSelector(k=2, fdr=0.05).fit(X, y).selected_) == 2
    assert len(cs.FilterSelector(k=10, fdr=0.01).fit(X, y).selected_) == 3
    probed = cs.FilterSelector(k=10, n_probes=100).fit(X, y)
    assert (len(probed.selected_), probed.pvalues_.min()) == (10, 1 / 121)


def test_rank_order_names_and_inverse():
    X, y = load_wine(return_X_y=True, as_frame=True)
    selector = cs.FilterSelector(f_classif, k=4, order="rank").fit(X, y)
    best = X.columns[np.argsort(-f_classif(X, y)[0])[:4]]
    assert list(selector.get_feature_names_out()) == list(best)
    assert_array_equal(selector.transform(X.iloc[:, ::-1]), X[best])
    assert_array_equal(selector.inverse_transform(X[best]), X * X.columns.isin(best))
    with pytest.raises(ValueError, match="alcohol"):
        selector.transform(X.drop(columns="alcohol"))


def test_scores_equal_but_for_rounding_go_to_the_lower_column():
    column, y = make_signal()[0][:, :1], make_signal()[1]
    assert_array_equal(
        cs.FilterSelector(k=3).fit(column * np.arange(1, 20), y).selected_, [0, 1, 2]
    )


def test_relieff_selects_for_a_quantity_with_gaps_and_for_many_classes():
    X, _ = make_signal(n_columns=5, shift=0)
    amount, X[::7, 1] = X[:, 4] ** 2, np.nan
    selector = cs.FilterSelector("relieff", k=1)
    assert_array_equal(selector.fit_transform(X, amount), X[:, 4:])
    twelve = pd.qcut(amount, 12, labels=False)
    with pytest.raises(ValueError, match="regression="):
        selector.fit(X, twelve)
    expected = cs.FilterSelector(partial(cs.relieff_score, regression=False), k=1).fit(X, twelve)
    assert_array_equal(selector.fit(X, pd.Categorical(twelve)).scores_, expected.scores_)


@pytest.mark.parametrize("routing", [False, True])
def test_target_weights_reach_the_scores(routing):
    X, y = make_signal(n_rows=300, n_columns=4)
    target = X + np.array([0, 0, 0, 1])
    with config_context(enable_metadata_routing=routing):
        model = cs.make_pipeline(cs.FilterSelector(k=2), LogisticRegression())
        search = GridSearchCV(model, {"filterselector__k": [2]}, cv=2)
        selector = search.fit(X, y, X_target=cs.Target(target)).best_estimator_[0]
    weights = cs.importance_weights(X, X_target=target)
    assert weights.std() > 0.3
    assert_allclose(selector.scores_, cs.s2n_score(X, y, weights))


def test_distant_target_warns():
    X, y = make_signal(n_columns=4)
    with pytest.warns(cs.OverlapWarning):
        cs.FilterSelector(k=1).fit(X, y, X_target=X + 20)


def test_selector_leaves_the_global_generator_alone():
    X, y = make_signal()
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    assert_array_equal(*(cs.FilterSelector().fit(X, y).pvalues_ for _ in range(2)))
    assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


@pytest.mark.parametrize(
    "setting", [{"k": 0}, {"fdr": 5}, {"fdr": np.nan}, {"order": "best"}, {"score_func": "f"}]
)
def test_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        cs.FilterSelector(**setting).fit(*make_signal())


@pytest.mark.parametrize("settings", [{}, {"degree": 3, "shrinkage": 0.01}, {"gamma": 0.01}])
def test_svm_meets_its_optimality_conditions(settings):
    X, y = load_breast_cancer(return_X_y=True)
    X = X if not settings else StandardScaler().fit_transform(X)  # raw units are the hard case
    weights = np.random.default_rng(0).exponential(size=len(y))
    model = cs.ShrinkageSVC(**settings).fit(X, y, weights)
    signs = 2 * y - 1
    expected = signs * weights * np.maximum(1 - signs * model.decision_function(X), 0)
    assert_allclose(model.dual_coef_[0] * model.shrinkage, expected[expected != 0], atol=1e-4)
    assert model.dual_coef_.sum() == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize("settings", [{}, {"degree": 0, "gamma": 0.1}])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_svm_on_many_rows_matches_the_exact_fit(settings, form, monkeypatch):
    X, y = load_wine(return_X_y=True)
    X = form(StandardScaler().fit_transform(X))
    exact = cs.ShrinkageSVC(**settings).fit(X, y).decision_function(X)
    monkeypatch.setattr(svm, "MAX_EXACT_ROWS", 100)
    assert_allclose(cs.ShrinkageSVC(**settings).fit(X, y).decision_function(X), exact, atol=5e-3)


@pytest.mark.parametrize("shape", [(1200, 3000), (150, 3000), (1200, 40)])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_linear_svm_on_sparse_rows_equals_the_toolboxs_recipe(shape, n_classes):
    rng = np.random.default_rng(0)
    X = sparse.random_array(shape, density=0.02, format="csr", rng=rng)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    y = rng.choice(n_classes, shape[0], p=[0.2, 0.8] if n_classes == 2 else None)
    kernel = (X @ X.T).toarray()
    hard = SVC(kernel="precomputed", C=1e9, tol=1e-8).fit(kernel + np.eye(len(y)), y == y.max())
    scores = cs.ShrinkageSVC().fit(X, y).decision_function(X).reshape(len(y), -1)
    assert_allclose(scores[:, -1], hard.decision_function(kernel), atol=1e-4)


def test_svm_refuses_a_kernel_on_too_many_rows_before_taking_memory():
    X, y = make_signal(n_rows=250_001, n_columns=3)
    tracemalloc.start()
    with pytest.raises(ValueError, match="at most 250,000 rows"):
        cs.ShrinkageSVC(gamma=1).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * X.nbytes
    assert cs.ShrinkageSVC().fit(X, y).score(X, y) > 0.95  # the best possible is 0.958


@pytest.mark.parametrize(
    "model", [cs.ShrinkageSVC(), cs.ShrinkageSVC(degree=0, gamma=0.1), cs.PooledNaiveBayes()]
)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_classifiers_refuse_a_gap_in_a_column_that_they_ignore(model, bad):
    X, y = make_signal(n_columns=4)
    X[:, 3] = 0
    model.fit(X, y)
    X[5, 3] = bad
    with pytest.raises(ValueError, match=r"NaN|infinity"):
        model.predict(X)


def test_gaussian_svm_ignores_a_far_origin():
    X, y = make_signal(n_rows=200, n_columns=4)
    model = cs.ShrinkageSVC(degree=0, gamma=0.3)
    near, far = (model.fit(rows, y).decision_function(rows) for rows in (X, X + 1e9))
    assert_allclose(far, near, atol=1e-4)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_naive_bayes_follows_a_separator_in_any_unit(unit):
    X, y = make_signal(shift=0)
    X[:, 0], X[:, 1] = unit * y, unit
    assert cs.PooledNaiveBayes().fit(X, y).score(X, y) == 1


def test_a_quantity_in_whole_numbers_draws_a_warning():
    X, y = load_diabetes(return_X_y=True)
    with pytest.warns(UserWarning, match="214 classes in 442 rows"):
        cs.FilterSelector(k=3).fit(X, y)


def test_a_refit_ranks_anew():
    X, y = make_signal(n_columns=8)
    selector = cs.FilterSelector(k=2)
    first = selector.fit(X, y).ranking_
    assert_array_equal(first, stats.rankdata(-cs.s2n_score(X, y)))
    assert_array_equal(selector.fit(X[:, ::-1], y).ranking_, first[::-1])


def test_svm_names_a_kernel_that_swamps_the_shrinkage():
    X, y = make_signal(n_columns=3)
    with pytest.raises(ValueError, match="Standardise"):
        cs.ShrinkageSVC(degree=3).fit(1e6 * X, y)


@pytest.mark.parametrize("seed", range(5))
def test_threshold_has_the_least_balanced_error(seed):
    X, y = make_signal(seed, 40, 3, 0.7)
    X, labels = np.round(X), np.where(y, "yes", "no")
    weights = np.random.default_rng(seed).exponential(size=40)
    model = cs.BalancedThreshold(LogisticRegression()).fit(X, labels, weights)
    scores = model.estimator_.decision_function(X)
    least = min(cs.balanced_error_rate(y, scores > cut, sample_weight=weights) for cut in scores)
    error = cs.balanced_error_rate(labels, model.predict(X), sample_weight=weights)
    assert error == pytest.approx(least)


@pytest.mark.parametrize("name", ["s2n", "relief"])
def test_oversampling_does_not_make_noise_look_useful(name):
    X, y = make_signal(n_rows=60, n_columns=200, shift=0)
    rows = np.repeat(np.arange(60), np.where(y, 5, 1))
    assert cs.FilterSelector(name).fit(X[rows], y[rows]).get_support().sum() <= 1
