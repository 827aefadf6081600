"""TransductiveClassifier with other learners, inputs and numbers of classes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_moons
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, normalize
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks
from targets import SuppliesTarget

import covshift_nb as cs
from covshift_nb.learners import transductive
from covshift_nb.tables.pipeline import logistic_regression

LEARNER = logistic_regression(30, solver="newton-cg")


def corpus(n_rows, shares, domain):
    X, y = cs.datasets.make_corpus(n_rows, shares, domain, random_state=domain)
    return X.toarray(), y


def as_documents(counts):
    return [" ".join(f"w{j}" for j in row.nonzero()[0]) for row in counts]


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.85, 0.15], [0.2, 0.8], [0.6, 0.25, 0.15]])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_it_gains_whatever_the_targets_balance(shares, convert):
    (X, y), (target, truth) = (
        corpus(300, [1 / len(shares)] * len(shares), 0),
        corpus(400, shares, 1),
    )
    X, target, names = convert(normalize(X)), convert(normalize(target)), np.array(["a", "b", "c"])
    model = cs.TransductiveClassifier(LEARNER).fit(X, names[y], X_target=target)
    assert model.score(target, names[truth]) > LEARNER.fit(X, y).score(target, truth) + 0.02
    assert_allclose(model.class_shares_, shares, atol=0.2)
    assert_array_equal(model.classes_[model.predict_proba(target).argmax(1)], model.predict(target))


@pytest.mark.parametrize(
    "learner",
    [
        LinearSVC(),
        MultinomialNB(),
        KNeighborsClassifier(15),
        RandomForestClassifier(8),
        DecisionTreeClassifier(max_depth=3),
    ],
    ids=lambda learner: type(learner).__name__,
)
def test_other_learners_are_not_harmed(learner):
    (X, y), (target, truth) = corpus(300, [0.5, 0.5], 0), corpus(300, [0.8, 0.2], 1)
    X, target = normalize(X), normalize(target)
    model = cs.TransductiveClassifier(learner).fit(X, y, X_target=target)
    with pytest.warns(cs.NoTargetWarning):
        first = cs.TransductiveClassifier(learner).fit(X, y)
    assert model.score(target, truth) >= first.score(target, truth) - 0.02


@pytest.mark.parametrize("vectorizer", [TfidfVectorizer(), HashingVectorizer(n_features=2**14)])
def test_a_pipeline_on_raw_documents(vectorizer):
    (X, y), (target, truth) = corpus(200, [0.5, 0.5], 0), corpus(200, [0.5, 0.5], 1)
    X, target = as_documents(X), as_documents(target)
    learner = make_pipeline(vectorizer, LEARNER)
    model = cs.TransductiveClassifier(learner).fit(X, y, X_target=target)
    assert model.score(target, truth) > learner.fit(X, y).score(target, truth) + 0.02


def test_frames_are_matched_by_name_and_weights_are_used():
    generator = np.random.default_rng(0)
    y = np.arange(240) % 2
    frame = pd.DataFrame({"x": 4 * y + generator.normal(size=240), "kind": list("abc") * 80})
    frame["kind"] = frame["kind"].astype("category")
    encode = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = cs.TransductiveClassifier(make_pipeline(encode, LEARNER), strength=1.0)
    model.fit(frame[:120], y[:120], X_target=frame[120:][["kind", "x"]])
    assert model.self_trained_ and model.score(frame[120:][["kind", "x"]], y[120:]) > 0.9


def test_a_tiny_target_leaves_the_first_model():
    (X, y), (target, _) = corpus(100, [0.5, 0.5], 0), corpus(5, [0.5, 0.5], 1)
    model = cs.TransductiveClassifier(LEARNER).fit(X, y, X_target=target)
    assert not model.self_trained_ and "too few" in model.reason_
    assert_allclose(model.predict_proba(target), LEARNER.fit(X, y).predict_proba(target))


def test_storage_and_threads_do_not_change_the_result():
    (X, y), (target, _) = corpus(150, [0.5, 0.5], 0), corpus(150, [0.7, 0.3], 1)
    learner = LogisticRegression(solver="newton-cg", tol=1e-10)
    dense = cs.TransductiveClassifier(learner).fit(X, y, X_target=target)
    other = cs.TransductiveClassifier(learner, n_jobs=2)
    other.fit(sparse.csc_matrix(X), y, X_target=sparse.coo_array(target))
    assert_allclose(other.predict_proba(target), dense.predict_proba(target), atol=1e-3)


def test_a_class_that_is_rare_in_both_samples_stays_rare():
    (X, y), (target, truth) = corpus(800, [0.96, 0.04], 0), corpus(800, [0.96, 0.04], 1)
    X, target = (sparse.csr_array(normalize(rows)) for rows in (X, target))
    model, first = cs.TransductiveClassifier(LEARNER).fit(X, y, X_target=target), LEARNER.fit(X, y)
    after, before = (roc_auc_score(truth, fit.decision_function(target)) for fit in (model, first))
    assert after > before
    assert model.score(target, truth) >= first.score(target, truth) - 0.01


def test_tied_scores_are_cut_between_their_levels():
    y = np.arange(400) % 2
    X = (8 * y + np.random.default_rng(0).normal(size=400))[:, None]
    model = cs.TransductiveClassifier(DecisionTreeClassifier(max_depth=1))
    assert model.fit(X[:200], y[:200], X_target=X[200:]).self_trained_
    assert model.score(X[200:], y[200:]) > 0.98


def test_a_curved_boundary_is_left_alone_even_with_gaps():
    X, y = make_moons(600, noise=0.1, random_state=0)
    X[::50, 0] = np.nan
    learner = HistGradientBoostingClassifier(max_iter=20)
    model = cs.TransductiveClassifier(learner).fit(X[:300], y[:300], X_target=X[300:])
    assert "linear teacher" in model.reason_
    assert_array_equal(model.predict(X[300:]), learner.fit(X[:300], y[:300]).predict(X[300:]))


def test_samples_past_the_teachers_limit_are_drawn_from(monkeypatch):
    monkeypatch.setattr(transductive, "MAX_TEACHING_ROWS", 250)
    (X, y), (target, truth) = corpus(400, [0.5, 0.5], 0), corpus(600, [0.5, 0.5], 1)
    order = np.argsort(y)  # the first rows alone would hold one class
    model = cs.TransductiveClassifier(LEARNER).fit(X[order], y[order], X_target=target)
    assert model.score(target, truth) > LEARNER.fit(X, y).score(target, truth) + 0.1


def test_rows_without_weight_have_no_say():
    (X, y), (target, truth) = corpus(400, [0.5, 0.5], 0), corpus(300, [0.5, 0.5], 1)
    right = np.arange(400) < 180
    model = cs.TransductiveClassifier(LEARNER)
    model.fit(X, np.where(right, y, 1 - y), X_target=target, sample_weight=right)
    assert model.score(target, truth) > 0.85


@pytest.mark.parametrize("names", [[False, True], [-1, 1], [-1, 0, 1]])
def test_labels_come_back_as_given_and_fits_repeat(names):
    shares, names = [1 / len(names)] * len(names), np.array(names)
    (X, y), (target, truth) = corpus(240, shares, 0), corpus(240, shares, 1)
    model = cs.TransductiveClassifier(LEARNER)
    first = model.fit(X, names[y], X_target=cs.Target(target)).predict_proba(target)
    assert model.predict(target).dtype == names.dtype
    assert model.score(target, names[truth]) > 0.75
    assert_array_equal(model.fit(X, names[y], X_target=target).predict_proba(target), first)


def test_a_text_column_of_a_frame_in_a_nested_pipeline():
    (X, y), (target, truth) = corpus(200, [0.5, 0.5], 0), corpus(200, [0.5, 0.5], 1)
    X, target = (
        pd.DataFrame({"id": range(200), "text": as_documents(rows)}) for rows in (X, target)
    )
    encode = make_column_transformer((TfidfVectorizer(), "text"))
    learner = make_pipeline(encode, make_pipeline(LEARNER))
    with config_context(enable_metadata_routing=True):
        model = cs.TransductiveClassifier(learner).fit(X, y, X_target=target)
    assert model.score(target, truth) > learner.fit(X, y).score(target, truth) + 0.02
    with pytest.raises(ValueError, match="text"):
        model.fit(X, y, X_target=target[["id"]])


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_unit_of_a_column_does_not_matter(unit):
    generator, y = np.random.default_rng(0), np.arange(400) % 2
    X = generator.normal(size=(400, 4)) + 1.5 * y[:, None]
    model = cs.TransductiveClassifier(make_pipeline(StandardScaler(), LEARNER))
    fits = [
        model.fit(Z[:200], y[:200], X_target=Z[200:]).predict_proba(Z)
        for Z in (X, X * [unit, 1, 1, 1])
    ]
    assert model.self_trained_
    assert_allclose(*fits, atol=1e-3)


class Transductive(SuppliesTarget, cs.TransductiveClassifier):
    pass


@pytest.mark.filterwarnings("ignore::covshift_nb.NoTargetWarning")
@parametrize_with_checks(
    [kind(LogisticRegression(tol=1e-10)) for kind in (cs.TransductiveClassifier, Transductive)]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
