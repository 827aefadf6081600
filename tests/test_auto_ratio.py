"""AutoRatio, ClassifierRatio and propensity_weights against ratios that are known exactly."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks
from targets import SuppliesShiftedTarget

import covshift_nb as cs
from covshift_nb.datasets import make_shift

pytestmark = pytest.mark.filterwarnings("error")
both = pytest.mark.parametrize("ratio", [cs.AutoRatio, cs.ClassifierRatio])


def error(weights, truth):
    truth = truth / truth.mean()
    return np.mean((weights - truth) ** 2) / truth.var()


class Checked(SuppliesShiftedTarget):
    """A ratio with a shifted target, whose weights go by a name that the checks look at."""

    def decision_function(self, X):
        return self.predict_weights(X)


class AutoWithTarget(Checked, cs.AutoRatio):
    pass


class ClassifierWithTarget(Checked, cs.ClassifierRatio):
    pass


def weights_are_no_counts(estimator):
    reason = "columns are scaled, and classifiers regularised, by rows and not by their weights"
    return {
        f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")
    }


@pytest.mark.filterwarnings("default")
@parametrize_with_checks(
    [AutoWithTarget(), ClassifierWithTarget(LogisticRegression(), n_folds=2)],
    expected_failed_checks=weights_are_no_counts,
)
def test_estimator_checks(estimator, check):
    warnings.simplefilter("ignore", cs.OverlapWarning)
    check(estimator)


@pytest.mark.parametrize("ratio", [AutoWithTarget(), ClassifierWithTarget(LogisticRegression())])
def test_the_checks_see_weights_that_vary(ratio):
    warnings.simplefilter("ignore", cs.OverlapWarning)
    rows = 3 * np.random.default_rng(0).uniform(size=(20, 3))  # as in the checks of invariance
    assert np.ptp(ratio.fit(rows).decision_function(rows)) > 0.5


@pytest.mark.parametrize("kind", ["mean", "spread", "clusters", "interaction", "sparse", "skewed"])
def test_weights_follow_the_true_ratio(kind):
    # A few rows with large true weights decide each error, so one draw says little.
    draws = (make_shift(kind, random_state=seed) for seed in (5, 6, 7))
    assert np.mean([error(cs.importance_weights(X, X_target=T), w) for X, T, w in draws]) < 0.1


@both
@pytest.mark.parametrize("sizes", [(200, 2000), (2000, 200), (1, 1), (1, 30), (3, 2)])
def test_no_shift_gives_uniform_weights(ratio, sizes):
    X, X_target, _ = make_shift("none", *sizes)
    fitted = ratio().fit(X, X_target=X_target)
    assert_array_equal(fitted.weights_, 1)
    assert_array_equal(fitted.predict_weights(X_target), 1)


def test_false_alarms_are_rare_and_cheap():
    tables = (make_shift("none", 100, 400, random_state=seed) for seed in range(60))
    weights = [cs.importance_weights(X, X_target=X_target) for X, X_target, _ in tables]
    assert sum(np.ptp(w) > 0 for w in weights) <= 4
    assert np.mean([1 / np.mean(w**2) for w in weights]) > 0.99


@both
def test_units_do_not_matter(ratio):
    X, X_target, _ = make_shift("mean", 400, n_columns=3)
    weights = ratio().fit(X, X_target=X_target).weights_
    for units in [1e-6, 1e6, np.array([1000, 1, 1])]:
        assert_allclose(ratio().fit(X * units, X_target=X_target * units).weights_, weights, 1e-4)


@both
def test_copies_are_not_evidence_and_get_equal_weights(ratio):
    X, X_target, _ = make_shift("none", 50, 200, n_columns=2)
    assert_array_equal(ratio().fit(np.repeat(X, 4, axis=0), X_target=X_target).weights_, 1)
    weights = ratio().fit(np.repeat(X, 4, axis=0), X_target=X_target * 0.4).weights_
    assert np.ptp(weights) > 0
    assert_array_equal(np.ptp(weights.reshape(50, 4), axis=1), 0)


@both
def test_distant_domains_warn(ratio):
    X, X_target, _ = make_shift("none", 300)
    with pytest.warns(cs.OverlapWarning):
        weights = ratio().fit(X, X_target=X_target + 20).weights_
    assert np.isfinite(weights).all()


@both
def test_fit_is_repeatable_picklable_and_capped(ratio):
    X, X_target, _ = make_shift("mean", 400, n_columns=2)
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    fitted = ratio(max_weight=2).fit(X, X_target=cs.Target(X_target))
    assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002
    with config_context(transform_output="pandas", enable_metadata_routing=True):
        assert_array_equal(clone(fitted).fit(X, X_target=X_target).weights_, fitted.weights_)
    assert_allclose([fitted.weights_.max(), fitted.weights_.mean()], [2, 1])
    restored = pickle.loads(pickle.dumps(fitted))
    assert_allclose(
        restored.predict_weights(X_target[3:4]), fitted.predict_weights(X_target[:7])[3]
    )


@both
def test_sample_weight_changes_the_training_distribution(ratio):
    X, X_target, truth = make_shift("mean", 1500, n_columns=1, strength=0.6)
    for scale in [1e-3, 1e3]:
        assert_array_equal(
            ratio().fit(X, X_target=X_target, sample_weight=scale * truth).weights_, 1
        )
    kept = np.arange(1500) % 3 > 0
    spoiled = np.where(kept[:, None], X, X + 1)
    weights = ratio().fit(spoiled, X_target=X_target, sample_weight=kept).weights_
    assert error(weights[kept], truth[kept]) < 0.3


def cities(seed, shares, first=0, n_rows=2000):
    generator = np.random.default_rng(seed)
    city = generator.choice(len(shares), n_rows, p=shares)
    names = [f"row {row}" for row in range(first, first + n_rows)]
    return pd.DataFrame({"city": [f"c{c}" for c in city], "name": names}), city


@both
def test_identifiers_neither_hide_nor_fake_a_shift(ratio):
    shares = np.array([0.6, 0.3, 0.1])
    X, city = cities(0, shares)
    for target_shares in [shares, shares[::-1]]:
        X_target = cities(1, target_shares, 2000)[0].reset_index(names="line")
        fitted = ratio().fit(X.assign(line=X.index + 5000), X_target=X_target)
        assert_allclose(fitted.weights_, (target_shares / shares)[city], rtol=0.25)


def test_shift_among_many_levels():
    tilt = np.random.default_rng(2).lognormal(0, 0.7, 150)
    X, city = cities(0, np.full(150, 1 / 150), n_rows=8000)
    fitted = cs.AutoRatio().fit(X, X_target=cities(1, tilt / tilt.sum(), 8000, 8000)[0])
    assert error(fitted.weights_, tilt[city]) < 0.2
    assert error(fitted.predict_weights(X), tilt[city]) < 0.2
    assert 0.3 < fitted.predict_weights(X[:2].assign(city=["new", None])).min() < 3


def test_level_only_in_the_target_warns():
    with pytest.warns(cs.OverlapWarning, match="About (29|30|31)%"):
        cs.importance_weights(cities(0, [0.5, 0.5])[0], X_target=cities(1, [0.35, 0.35, 0.3])[0])


def test_rows_outside_the_sample_are_weighted_alike():
    X, X_target, truth = make_shift("spread", 6000)
    fitted = cs.AutoRatio(max_samples=1500).fit(X, X_target=X_target)
    assert error(fitted.weights_, truth) < 0.05
    # On one scale, the ratio averages 1 over the training rows.
    assert_allclose(np.exp(fitted.log_ratios_).mean(), 1, rtol=0.05)
    assert (
        np.corrcoef(fitted.target_log_ratios_, np.log(fitted.predict_weights(X_target)))[0, 1]
        > 0.99
    )


def documents(seed, share, n_rows=800, n_words=100_000):
    """Texts on two topics, of which the second has the given share."""
    generator = np.random.default_rng(seed)
    topic = generator.random(n_rows) < share
    # A power law by hand, since the draws of `zipf` differ between versions of NumPy.
    words = (generator.random((n_rows, 40)) ** (-1 / 0.3) % (n_words // 2)).astype(int)
    words[:, :20] += topic[:, None] * (n_words // 2)
    cells = (np.ones(words.size), (np.repeat(np.arange(n_rows), 40), words.ravel()))
    return sparse.csr_matrix(cells, shape=(n_rows, n_words)), topic


@both
def test_sparse_text(ratio):
    X, topic = documents(0, 0.3)
    assert_array_equal(ratio().fit(X, X_target=documents(1, 0.3)[0]).weights_, 1)
    tracemalloc.start()
    weights = ratio().fit(X, X_target=documents(1, 0.7)[0]).weights_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert error(weights, np.where(topic, 7 / 3, 3 / 7)) < 0.1
    assert peak < 60e6  # dense, the two tables would take 1.3 GB


def test_wide_and_constant_tables():
    X, X_target, truth = make_shift("sparse", 600, n_columns=400, strength=1.2)
    assert error(cs.importance_weights(X, X_target=X_target), truth) < 0.2
    for constant in [np.ones((50, 2)), sparse.csr_array((50, 2)), np.full((50, 2), np.nan)]:
        assert_array_equal(cs.importance_weights(constant, X_target=constant), 1)


@pytest.mark.parametrize(
    "classifier",
    [LinearSVC(), KNeighborsClassifier(40), ExtraTreesClassifier(10, min_samples_leaf=20)],
)
def test_any_classifier_serves(classifier):
    X, X_target, truth = make_shift("mean", 1500, n_columns=1, strength=0.7)
    fitted = cs.ClassifierRatio(classifier).fit(X, X_target=X_target)
    assert error(fitted.weights_, truth) < 0.4
    assert_array_equal(clone(fitted).fit(X, X_target=X_target).weights_, fitted.weights_)


def test_pipeline_gets_the_raw_frame():
    shares = np.array([0.6, 0.3, 0.1])
    (X, city), X_target = cities(0, shares), cities(1, shares[::-1])[0][["name", "city"]]
    pipeline = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["city"])), LogisticRegression()
    )
    fitted = cs.ClassifierRatio(pipeline).fit(X, X_target=X_target)
    for weights in [fitted.weights_, fitted.predict_weights(X[["name", "city"]])]:
        assert_allclose(weights, (shares[::-1] / shares)[city], rtol=0.25)


@pytest.mark.parametrize(
    ("ratio", "cause"),
    [
        (cs.ClassifierRatio(LinearRegression()), "must be a classifier"),
        (cs.ClassifierRatio(n_folds=1), "n_folds"),
        (cs.AutoRatio(max_samples=0), "max_samples"),
        (cs.AutoRatio(max_weight=0.5), "max_weight"),
    ],
)
def test_bad_settings_are_named(ratio, cause):
    with pytest.raises(ValueError, match=cause):
        ratio.fit(np.eye(3), X_target=np.eye(3))


@pytest.mark.parametrize("ratio", [None, cs.LogisticRatio()])
def test_propensity_weights_invert_the_probability(ratio):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(6000, 3))
    probability = expit(0.8 * X[:, 0] - 0.5)
    selected = generator.random(6000) < probability
    weights = cs.propensity_weights(X, selected.astype(int), ratio=ratio)
    assert error(weights, 1 / probability[selected]) < 0.1
    assert weights.min() >= selected.mean()
    assert_allclose(cs.propensity_weights(X, selected, ratio=ratio, max_weight=2).max(), 2)


def test_propensity_edge_cases():
    X = np.random.default_rng(0).normal(size=(40, 2))
    for selected in [np.ones(40, bool), np.arange(40) > 0]:
        assert_allclose(cs.propensity_weights(X.tolist(), selected), np.ones(selected.sum()))
    for selected, cause in [([0] * 40, "No row"), ([0.5] * 40, "only True"), ([1], "40 rows")]:
        with pytest.raises(ValueError, match=cause):
            cs.propensity_weights(X, selected)


def test_a_few_stray_rows_do_not_hide_an_uncovered_target():
    generator = np.random.default_rng(0)
    train, target = generator.normal(size=(2, 1500, 3))
    target[:, 0] += 8
    train[:6, 0] += 9
    with pytest.warns(cs.OverlapWarning):
        cs.importance_weights(train, X_target=target)


@pytest.mark.parametrize("function", [cs.importance_weights, cs.diagnose])
def test_raw_documents_are_named(function):
    with pytest.raises(ValueError, match="list of texts"):
        function(["one mail", "another"] * 20, X_target=["a third"] * 20)
