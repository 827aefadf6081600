"""`estimate_score` against the score that the target's labels give."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import get_scorer, make_scorer
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    TimeSeriesSplit,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import covshift_nb as cs

pytestmark = pytest.mark.filterwarnings("error")
FOR_CLASSES = ["accuracy", "balanced_accuracy", "f1", "roc_auc", "neg_log_loss", "neg_brier_score"]
FOR_CLASSES += ["precision", "recall", "f1_macro"]
FOR_NUMBERS = ["r2", "neg_mean_squared_error", "neg_mean_absolute_error"]
FOR_NUMBERS += ["neg_root_mean_squared_error"]


def draw(n_rows, centre, n_classes=2, seed=0):
    """Rows whose labels grow noisier as the first column grows."""
    generator = np.random.default_rng([seed, n_rows, int(10 * centre)])
    X = generator.normal([centre, 0], 1, (n_rows, 2))
    noise = 0.2 + 1.5 * (X[:, 0] > 0.7)
    if n_classes is None:
        return X, 2 * X[:, 1] + noise * generator.normal(size=n_rows)
    chances = softmax(np.outer(X[:, 1] / noise, np.arange(n_classes)), axis=1)
    return X, generator.multinomial(1, chances).argmax(axis=1)


@pytest.mark.parametrize("n_classes", [2, 3, None])
def test_every_metric_follows_the_target(n_classes):
    (X, y), target = draw(3000, 0, n_classes), draw(4000, 0.8, n_classes)
    model = (LogisticRegression() if n_classes else LinearRegression()).fit(X, y)
    names = FOR_CLASSES if n_classes else FOR_NUMBERS
    options = {"scoring": names, "confidence": 0.99, "cv": 5}
    estimates = cs.estimate_scores(model, X, y, X_target=target[0], **options)
    renamed = {name: f"{name}_macro" for name in ["f1", "precision", "recall"]}
    renamed = renamed | {"roc_auc": "roc_auc_ovr"} if n_classes == 3 else {}
    for name, estimate in estimates.items():
        truth = get_scorer(renamed.get(name, name))(model, *target)
        assert estimate.low < truth < estimate.high, name
        assert abs(estimate.value - truth) < 0.4 * abs(estimate.source - truth), name


def test_source_is_plain_cross_validation_and_losses_have_both_signs():
    (X, y), folds = draw(300, 0, None), KFold(3)
    names = ["mse", "neg_mean_squared_error"]
    loss, negated = cs.estimate_scores(
        LinearRegression(), X, y, X_target=X + 0.3, scoring=names, cv=folds
    ).values()
    expected = cross_val_score(LinearRegression(), X, y, scoring=names[1], cv=folds).mean()
    assert negated.source == pytest.approx(expected)
    assert (loss.value, loss.low, loss.high) == (-negated.value, -negated.high, -negated.low)


@pytest.mark.parametrize("copies", [1, 4])
@pytest.mark.parametrize("target_is_train", [False, True])
def test_a_model_that_memorises_is_not_believed(copies, target_is_train):
    X = draw(200, 0)[0].repeat(copies, axis=0)
    y = np.random.default_rng(1).integers(2, size=200).repeat(copies)
    tree = DecisionTreeClassifier().fit(X, y)
    X_target = X if target_is_train else draw(300, 0)[0]
    assert cs.estimate_score(tree, X, y, X_target=X_target, cv=5).value < 0.62
    for frozen in [FrozenEstimator(tree), make_pipeline(FrozenEstimator(tree))]:
        with pytest.raises(ValueError, match="prefit"):
            cs.estimate_score(frozen, X, y, X_target=X_target)


def test_a_table_of_categories_has_an_exact_answer():
    generator = np.random.default_rng(0)
    cities = [generator.choice(["Lima", "Oslo"], 2000, p=[p, 1 - p]) for p in (0.8, 0.2)]
    y = np.where(generator.random(2000) < np.where(cities[0] == "Lima", 0.95, 0.4), "yes", "no")
    X, X_target = (pd.DataFrame({"city": city, "id": range(2000)}) for city in cities)
    model = make_pipeline(make_column_transformer((OneHotEncoder(), ["city"])), RidgeClassifier())
    with config_context(enable_metadata_routing=True):
        estimate = cs.estimate_score(model, X, y, X_target=X_target.iloc[:, ::-1])
    assert estimate.value == pytest.approx(0.2 * 0.95 + 0.8 * 0.6, abs=0.04)


def test_prefit_scores_the_model_as_it_is():
    (X, y), target = draw(1000, 0), draw(1000, 0.5)
    backwards = LogisticRegression().fit(X, 1 - y)
    estimate = cs.estimate_score(backwards, X, y, X_target=target[0], cv="prefit")
    assert estimate.source == pytest.approx(backwards.score(X, y))
    assert estimate.value == pytest.approx(backwards.score(*target), abs=0.04)


@pytest.mark.parametrize("scoring", FOR_CLASSES[:4] + FOR_NUMBERS)
def test_no_confident_score_for_a_distant_target(scoring):
    X, y = draw(150, 0, 2 if scoring in FOR_CLASSES else None)
    model = LogisticRegression() if scoring in FOR_CLASSES else LinearRegression()
    with pytest.warns(cs.OverlapWarning):
        estimate = cs.estimate_score(model, X, y, X_target=X + np.array([20, 0]), scoring=scoring)
    assert estimate.uncovered == 1 and estimate.low <= estimate.value <= estimate.high
    assert estimate.high - estimate.low > 0.9


def test_documents_and_sparse_rows():
    generator, words = np.random.default_rng(0), ["good", "bad", "film", "book", "long", "short"]
    documents = [" ".join(generator.choice(words, 12)) for _ in range(600)]
    y = np.array([text.count("good") + generator.normal() > 2 for text in documents])
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(documents[:300], y[:300])
    estimate = cs.estimate_score(model, documents[:300], y[:300], X_target=documents[300:], cv=5)
    assert estimate.value == pytest.approx(model.score(documents[300:], y[300:]), abs=0.07)
    counts = sparse.coo_array(model[0].transform(documents))
    X, X_target = counts.tocsr()[:300].tocoo(), counts.tocsr()[300:].tocsc()
    assert cs.estimate_score(model[1], X, y[:300], X_target=X_target, cv=5) == estimate


def test_a_diagnosis_is_reused_and_the_global_seed_is_not():
    (X, y), X_target = draw(200, 0), draw(200, 0.5)[0]
    forest, state = RandomForestClassifier(5), np.random.get_state()[1].copy()  # noqa: NPY002
    first = cs.estimate_score(forest, X, y, X_target=X_target)
    found = cs.diagnose(X, X_target=X_target)
    assert cs.estimate_score(forest, X, y, X_target=X_target, diagnosis=found) == first
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002
    with pytest.raises(ValueError, match="other rows"):
        cs.estimate_score(forest, X, y, X_target=X_target[:50], diagnosis=found)


def test_groups_a_rare_class_and_a_learner_that_takes_the_target():
    X, y = draw(200, 0)
    y[:3] = 2  # one group, and too many rows for a stray label
    options = {"cv": GroupKFold(4), "groups": np.arange(200) // 5, "scoring": "balanced_accuracy"}
    estimate = cs.estimate_score(cs.TwoStageClassifier(), X, y, X_target=X + 0.3, **options)
    assert 0.4 < estimate.value < 0.7 and estimate.low < estimate.high


def test_any_class_can_be_the_positive_one():
    (X, y), target = draw(300, 0), draw(300, 0.5)[0]
    options = {"X_target": target, "scoring": "recall", "cv": "prefit"}
    model = LogisticRegression().fit(X, y)
    found = cs.estimate_score(model, X, y, pos_label=0, **options)
    assert found.source == pytest.approx(np.mean(model.predict(X)[y == 0] == 0))


def test_sample_weight_reaches_the_fits_the_ratio_and_the_source_score():
    (X, y), target, folds = draw(1500, 0, None), draw(3000, 0.5, None), KFold(3)
    # These weights make the training rows a sample of the target already.
    counts = np.exp(X[:, 0] / 2) * (np.arange(1500) % 10 > 0)
    y[counts == 0] = 1e6
    options = {"X_target": target[0], "sample_weight": counts}
    found = cs.estimate_score(LinearRegression(), X, y, scoring="mae", cv=folds, **options)
    held = cross_val_predict(LinearRegression(), X, y, cv=folds, params={"sample_weight": counts})
    assert found.source == pytest.approx(np.average(np.abs(held - y), weights=counts))
    assert found.ess == pytest.approx(cs.effective_sample_size(counts), rel=0.05)
    truth = np.abs(LinearRegression().fit(X, y, counts).predict(target[0]) - target[1]).mean()
    assert found.low < truth < found.high < 1.3 * truth
    options["diagnosis"] = cs.diagnose(X, **options)
    assert cs.estimate_score(LinearRegression(), X, y, scoring="mae", cv=folds, **options) == found
    with pytest.raises(ValueError, match="another sample_weight"):
        cs.estimate_score(LinearRegression(), X, y, **options | {"sample_weight": None})


def test_labels_that_never_vary():
    X = draw(50, 0)[0]
    estimate = cs.estimate_score(LinearRegression(), X, np.ones(50), X_target=X, scoring="mae")
    assert estimate.high == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"pos_label": "yes"}, "pos_label"),
        ({"sample_weight": np.ones(3)}, "length"),
        ({"scoring": "jaccard"}, "not supported.*roc_auc"),
        ({"scoring": make_scorer(lambda y, predicted: 0)}, "not supported"),
        ({"scoring": "r2"}, "regressor"),
        ({"scoring": "neg_log_loss"}, "predict_proba"),
        ({"confidence": 90}, "confidence"),
        ({"cv": TimeSeriesSplit()}, "exactly once"),
        ({"cv": 1}, "two folds"),
        ({"cv": "prefit"}, "not fitted"),
        ({"X_target": None}, "X_target is required"),
    ],
)
def test_bad_requests_are_named(options, cause):
    X, y = draw(50, 0)
    with pytest.raises(ValueError, match=cause):
        cs.estimate_score(RidgeClassifier(), X, y, **{"X_target": X} | options)


@pytest.mark.parametrize("n_target", [3, 100])
def test_the_interval_of_r2_stays_on_a_human_scale(n_target):
    generator = np.random.default_rng(0)
    X, X_target = generator.normal(size=(100, 1)), generator.normal(6, 1, (n_target, 1))
    y = X[:, 0] + generator.normal(0, 0.5, 100)
    with pytest.warns(cs.OverlapWarning):
        estimate = cs.estimate_score(LinearRegression(), X, y, X_target=X_target)
    # The worst labels are the ends of the training range. Their variance must not count as zero.
    predicted = LinearRegression().fit(X, y).predict(X_target)
    worst = np.mean(np.maximum(predicted - y.min(), y.max() - predicted) ** 2) / y.var()
    assert worst < 1 - estimate.low < 3 * worst
    assert estimate.low < estimate.value < estimate.high <= 1


@pytest.mark.parametrize("tail", ["lognormal", "weibull", "normal"])
def test_intervals_allow_for_errors_larger_than_any_seen(tail):
    noise = {
        "lognormal": lambda rng, n: rng.lognormal(0, 1.2, n),
        "weibull": lambda rng, n: rng.weibull(0.6, n),
        "normal": lambda rng, n: rng.normal(size=n),
    }[tail]
    covered, widths = [], []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X, X_target = rng.normal(size=(2, 500, 2))
        y, truth = (rows[:, 0] + noise(rng, 500) for rows in (X, X_target))
        options = {"X_target": X_target, "scoring": "mse", "ratio": np.ones(500)}
        found = cs.estimate_score(LinearRegression(), X, y, **options)
        error = np.mean((LinearRegression().fit(X, y).predict(X_target) - truth) ** 2)
        covered.append(found.low <= error <= found.high)
        widths.append(found.high - found.low)
    assert np.mean(covered) >= 0.8
    if tail == "normal":  # two means of 500 squares, each of variance 2
        assert np.mean(widths) < 1.15 * 2 * 1.645 * np.sqrt(2 * 2 / 500)
