"""TransductiveClassifier with other learners, inputs and numbers of classes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, normalize
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import covshift_nb as cs

LEARNER = LogisticRegression(C=30, solver="newton-cg")


def corpus(n_rows, shares, domain):
    """Word counts. Each class has 8 words in both domains, and 40 in each domain alone."""
    generator = np.random.default_rng(domain)
    y, rates = generator.choice(len(shares), n_rows, p=shares), np.full((len(shares), 300), 0.02)
    for code in range(len(shares)):
        rates[code, 8 * code : 8 * code + 8] = 0.17
        rates[code, 40 + 120 * domain + 40 * code :][:40] = 0.17
    rates[:, 160 - 120 * domain :][:, :120] = 0
    return generator.poisson(rates[y]) * 1.0, y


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
    [LinearSVC(), MultinomialNB(), KNeighborsClassifier(15), RandomForestClassifier(8)],
    ids=lambda learner: type(learner).__name__,
)
def test_other_learners_are_not_harmed(learner):
    (X, y), (target, truth) = corpus(300, [0.5, 0.5], 0), corpus(300, [0.8, 0.2], 1)
    X, target = normalize(X), normalize(target)
    model = cs.TransductiveClassifier(learner).fit(X, y, X_target=target)
    with pytest.warns(cs.NoTargetWarning):
        first = cs.TransductiveClassifier(learner).fit(X, y)
    assert model.score(target, truth) >= first.score(target, truth) - 0.02


def test_a_pipeline_on_raw_documents():
    (X, y), (target, truth) = corpus(200, [0.5, 0.5], 0), corpus(200, [0.5, 0.5], 1)
    X, target = ([" ".join(f"w{j}" for j in row.nonzero()[0]) for row in t] for t in (X, target))
    learner = make_pipeline(TfidfVectorizer(), LEARNER)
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


@pytest.mark.filterwarnings("ignore::covshift_nb.NoTargetWarning")
@parametrize_with_checks([cs.TransductiveClassifier(LogisticRegression(tol=1e-10))])
def test_scikit_learn_checks(estimator, check):
    check(estimator)
