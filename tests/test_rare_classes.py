"""A class counts by the evidence that it holds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.feature_selection import f_classif
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer

import covshift_nb as cs

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
SCORES = [cs.t_score, cs.s2n_score, cs.relief_score, cs.relieff_score]


def mail(n_strays):
    """Ten telling words among many rare ones; the first rows get labels of their own."""
    rng = np.random.default_rng(0)
    y = rng.choice(["ham", "spam"], 600).astype(object)
    telling = rng.random((600, 10)) < np.where(y == "spam", 0.6, 0.1)[:, None]
    X = np.hstack([telling, rng.random((600, 300)) < 0.005, np.eye(600)[:, :2].repeat(10, axis=1)])
    y[:n_strays] = ["Spam", "zpam"][:n_strays]
    return sparse.csr_array(X), y


@pytest.mark.parametrize("n_strays", [1, 2])
@pytest.mark.parametrize("score", [*SCORES, cs.positive_count_score])
def test_stray_labels_leave_the_scores_as_they_were(score, n_strays):
    X, y = mail(n_strays)
    found, without = score(X, y), score(X[n_strays:], y[n_strays:])
    assert_allclose(found[:10], without[:10], rtol=0.05)
    assert found[-20:].max() < found[:10].min()  # the words that only the stray rows have


@pytest.mark.parametrize("name", ["t", "s2n", "tp", "relieff"])
def test_stray_labels_leave_the_selection_as_it_was(name):
    X, y = mail(2)
    found, without = (cs.FilterSelector(name).fit(X[k:], y[k:]).get_support() for k in (0, 2))
    assert found[:10].sum() == without[:10].sum() and found[10:].sum() <= 2


@pytest.mark.parametrize("n_rare", [4, 15, 60])
@pytest.mark.parametrize("name", ["t", "s2n", "relieff"])
def test_a_small_class_neither_hides_the_others_nor_goes_unseen(name, n_rare):
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(800, 20)), np.where(np.arange(800) < n_rare, 2, np.arange(800) % 2)
    X[:, :3] += 0.8 * (y == 1)[:, None]
    X[:, 3] += 5 * (y == 2)
    scores = cs.FilterSelector(name, k=4).fit(X, y).scores_
    assert scores[: 3 if n_rare < 15 else 4].min() > scores[4:].max()


@pytest.mark.parametrize("name", ["t", "s2n"])
def test_the_false_discovery_rate_holds_with_rare_classes(name):
    rng, y = np.random.default_rng(2), np.repeat([0, 1, 2, 3], [60, 35, 4, 1])
    tables = (rng.lognormal(size=(100, 30)) for _ in range(1000))
    assert np.mean([cs.FilterSelector(name).fit(X, y).get_support().any() for X in tables]) < 0.09


def test_classes_of_ordinary_size_count_in_full():
    rng, y = np.random.default_rng(3), np.repeat([0, 1, 2], [200, 90, 50])
    X = rng.normal(size=(340, 5)) + y[:, None]
    means, spreads = (np.array([f(X[y == k], axis=0) for k in range(3)]) for f in (np.mean, np.std))
    assert_allclose(cs.t_score(X, y) ** 2, f_classif(X, y)[0])
    assert_allclose(cs.s2n_score(X, y), 2 * means.std(axis=0) / spreads.mean(axis=0))


@pytest.mark.parametrize("score", [cs.t_score, cs.s2n_score, cs.positive_count_score])
def test_dask_counts_rare_classes_alike(score):
    arrays = pytest.importorskip("dask.array")
    X, y = mail(2)
    X, y, weights = X.toarray(), np.unique(y, return_inverse=True)[1], np.arange(1, 601) % 3 * 1.0
    lazy = (arrays.from_array(values, chunks=250) for values in (X, y, weights))
    assert_allclose(score(*lazy), score(X, y, weights), atol=1e-9)


def shifted():
    rng = np.random.default_rng(4)
    X, target = rng.normal(size=(2, 700, 3)) + np.array([[[0, 0, 0]], [[0.5, 0, 0]]])
    y, truth = (2 * (Z[:, 0] + Z[:, 1] + rng.normal(size=700) > 0) for Z in (X, target))
    return X, y, np.append(1, y[1:]), target, truth


def test_a_stray_label_leaves_estimated_scores_as_they_were():
    X, y, stray, target, _ = shifted()
    names = ["balanced_accuracy", "f1_macro", "precision_macro", "f1", "roc_auc", "log_loss"]
    clean, found = (
        cs.estimate_scores(LogisticRegression(), X, labels, X_target=target, scoring=names)
        for labels in (y, stray)
    )
    for name in names:
        ends = ([each[name].low, each[name].value, each[name].high] for each in (clean, found))
        assert_allclose(*ends, atol=0.025, err_msg=name)
    assert found["f1"].stray_labels == (1,) and "labels [1]" in repr(found["f1"])
    with pytest.raises(ValueError, match="too few rows"):
        cs.estimate_score(LogisticRegression(), X, stray, X_target=target, pos_label=1)


@pytest.mark.parametrize("scoring", ["f1_macro", "balanced_accuracy", "neg_log_loss", "roc_auc"])
def test_a_stray_label_leaves_a_search_as_it_was(scoring):
    X, y, stray, target, _ = shifted()
    search = cs.ShiftSearchCV(
        LogisticRegression(), {"fit_intercept": [False, True]}, scoring=scoring
    )
    clean, found = (search.fit(X, labels, X_target=target).best_score_ for labels in (y, stray))
    assert found == pytest.approx(clean, abs=0.02) and list(search.classes_) == [0, 1, 2]


def test_a_stray_label_leaves_adapted_and_conformal_classifiers_sound():
    X, y, stray, target, truth = shifted()
    adapted = cs.AdaptedClassifier(LogisticRegression(), scoring="f1_macro")
    clean, found = (
        get_scorer("accuracy")(adapted.fit(X, labels, X_target=target), target, truth)
        for labels in (y, stray)
    )
    assert found == pytest.approx(clean, abs=0.01) and len(adapted.evidence_)
    conformal = cs.ConformalClassifier(LogisticRegression()).fit(X, stray, X_target=target)
    sets = conformal.predict_set(target)
    assert sets[np.arange(700), truth].mean() > 0.85 and not sets[:, 1].any()
