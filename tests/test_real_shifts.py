"""A rule that moves, class shares that move, and a few labels from the target."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge

import covshift_nb as cs

pytestmark = pytest.mark.filterwarnings("ignore::covshift_nb.OverlapWarning")
LINE = LogisticRegression()


def classes(share, seed, n_rows=2000):
    generator = np.random.default_rng(seed)
    y = generator.random(n_rows) < share
    return generator.normal(size=(n_rows, 4)) + np.outer(y, [1.2, 0.8, 0, 0]), y.astype(int)


def amounts(centre, offset, seed, n_rows=1500):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(n_rows, 3)) + np.array([centre, 0, 0])
    return X, 10 + X[:, 0] + offset + generator.normal(size=n_rows)


def first(y, count=100):
    return np.where(np.arange(len(y)) < count, y, None)


(X, y), (X_rare, y_rare) = classes(0.5, 0), classes(0.1, 1)
(X_old, y_old), (X_new, y_new) = amounts(0, 0, 0), amounts(0.4, 2, 1)


def test_label_shift_reaches_the_score():
    truth = metrics.precision_score(y_rare, LogisticRegression().fit(X, y).predict(X_rare))
    found = cs.estimate_score(LINE, X, y, X_target=X_rare, scoring="precision")
    blind = cs.estimate_score(
        LINE, X, y, X_target=X_rare, scoring="precision", assume="covariate_shift"
    )
    assert found.label_shift and found.low < truth < found.high < blind.low


def test_label_shift_reaches_the_diagnosis_the_probabilities_and_the_sets():
    found = cs.diagnose(X, X_target=X_rare, y=y)
    assert found.label_shift and "class shares explains" in found.notes[0]
    assert found.class_shares.loc[1, "low"] < y_rare.mean() < found.class_shares.loc[1, "high"]
    adapted = cs.AdaptedClassifier(LINE).fit(X, y, X_target=X_rare)
    assert adapted.predict_proba(X_rare)[:, 1].mean() == pytest.approx(0.1, abs=0.04)
    sets = cs.ConformalClassifier(LINE).fit(X, y, X_target=X_rare).predict_set(X_rare)
    assert sets[np.arange(len(sets)), y_rare].mean() == pytest.approx(0.9, abs=0.035)


def test_the_allowance_needs_a_shift():
    def widening(target):
        auto, narrow = (
            cs.estimate_score(Ridge(), X_old, y_old, X_target=target, scoring="mae", assume=each)
            for each in ("auto", "covariate_shift")
        )
        return (auto.high - auto.low) / (narrow.high - narrow.low)

    assert widening(amounts(0, 0, 2)[0]) < 1.2 and widening(X_new) > 2


def test_labels_find_a_moved_rule_and_its_size():
    truth = metrics.mean_absolute_error(y_new, Ridge().fit(X_old, y_old).predict(X_new))
    found = cs.estimate_score(
        Ridge(), X_old, y_old, X_target=X_new, y_target=first(y_new), scoring="mae"
    )
    assert found.value == pytest.approx(truth, abs=0.25) and found.rule_p_value < 1e-6
    assert found.column_change + found.rule_change == pytest.approx(found.value - found.source)
    assert abs(found.column_change) < 0.1 and found.n_labels == 100


@pytest.mark.parametrize("offset", [0, 2])
def test_labels_mend_a_model_and_its_intervals_only_if_need_be(offset):
    X_target, y_target = amounts(0.4, offset, 1)
    rows = {"X_target": X_target, "y_target": first(y_target)}
    errors = cs.AdaptedRegressor(Ridge()).fit(X_old, y_old, **rows).predict(X_target) - y_target
    assert np.mean(errors**2) < 1.1
    low, high = (
        cs.ConformalRegressor(Ridge()).fit(X_old, y_old, **rows).predict_interval(X_target).T
    )
    assert 0.85 < np.mean((low < y_target) & (y_target < high)) < 0.95


def test_the_column_that_moved_the_score_comes_before_one_that_moved_further():
    generator = np.random.default_rng(0)
    train = pd.DataFrame(generator.normal(size=(3000, 3)), columns=["signal", "noise", "idle"])
    target = pd.DataFrame(generator.normal([0, 0.4, 0.9], size=(3000, 3)), columns=train.columns)
    labels = train["signal"] + np.exp(train["noise"] / 2) * generator.normal(size=3000)
    effects = cs.estimate_score(Ridge(), train, labels, X_target=target, scoring="mae")
    assert next(iter(effects.column_effects)) == "noise" and effects.column_effects["noise"] > 0


def test_any_metric_agrees_with_its_value_on_held_out_rows():
    model, (X_held, y_held) = LogisticRegression().fit(X, y), classes(0.5, 2)
    costs, predicted = np.array([[0, 1], [5, 0]]), model.predict(X_held)
    scoring = {"costs": costs, "rows": lambda true, said: costs[true, said]}
    scoring["ranks"] = "average_precision"
    found = cs.estimate_scores(model, X_held, y_held, X_target=X, scoring=scoring, cv="prefit")
    assert found["costs"].source == pytest.approx(costs[y_held, predicted].mean())
    assert found["rows"].value == pytest.approx(found["costs"].value)
    expected = metrics.average_precision_score(y_held, model.decision_function(X_held))
    assert found["ranks"].source == pytest.approx(expected)


def test_a_survey_mean():
    generator = np.random.default_rng(0)
    people = generator.normal(size=(8000, 2))
    answers = people[:, 0] + generator.normal(size=8000)
    asked = generator.random(8000) < expit(people[:, 0] - 1)
    found = cs.estimate_mean(
        answers[asked], people[asked], X_target=people, assume="covariate_shift"
    )
    assert found.source > 0.5 and found.value == pytest.approx(answers.mean(), abs=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y_target": y_rare[:100]}, "one for each"),
        ({"y_target": first(y_rare, 3)}, "3 labels"),
        ({"y_target": first(y_rare + 5)}, "5|6"),
        ({"assume": "nothing"}, "assume must be"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(ValueError, match=message):
        cs.estimate_score(LINE, X, y, X_target=X_rare, **options)


@pytest.mark.parametrize("seed", range(4))
def test_a_moved_mean_in_a_small_table_is_not_taken_for_label_shift(seed):
    generator = np.random.default_rng(seed)
    rows, target = generator.normal(size=(2, 320, 9))
    target[:, 0] += 0.5
    labels = 2 * rows[:, 0] + rows[:, 1] ** 2 - 1 + generator.logistic(size=320) > 0
    assert not cs.diagnose(rows, X_target=target, y=labels).label_shift
