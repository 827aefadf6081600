"""Every filter score against a direct reading of its definition."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from skrebate import ReliefF
from threadpoolctl import threadpool_limits

import covshift_nb as cs
from covshift_nb.filters.relief import sample_centres

SCORES = [cs.t_score, cs.s2n_score, cs.positive_count_score, cs.relief_score, cs.relieff_score]


def make_table(kind, n_rows=150, n_columns=7, seed=0):
    rng = np.random.default_rng(seed)
    shape = (n_rows, n_columns)
    normal, levels = rng.normal(size=shape), rng.integers(3, size=shape).astype(float)
    mixed = np.where(np.arange(n_columns) % 3 == 0, levels, normal)
    return {
        "normal": normal,
        "offset": 1e9 + np.round(20 * normal),
        "outlier": np.where(rng.random(shape) < 0.005, 1e7, normal),
        "discrete": levels,
        "repeated": normal[rng.integers(20, size=n_rows)],
        "thin": np.round(9 * normal) * (rng.random(shape) < 0.2),
        "mixed": mixed,
        "gaps": np.where(rng.random(shape) < 0.4, np.nan, mixed),
    }[kind]


def nearest(distances, members, count):
    """Ties, up to rounding, go to the lower row."""
    keys = [float(f"{distance:.11e}") for distance in distances[members]]
    return members[np.argsort(keys, kind="stable")[:count]]


def brute_relief(X, y, weights, count):
    sums = np.zeros((2, X.shape[1]))
    for row in range(len(X)):
        gaps, others = np.abs(X - X[row]), np.delete(np.arange(len(X)), row)
        for missed in (0, 1):
            members = others[(y[others] != y[row]) == missed]
            found = nearest((gaps**2).sum(axis=1), members, count)
            sums[missed] += weights[row] * gaps[found].sum(axis=0)
    return sums[1] / sums[0]


def mean_of_present(values):
    counts = (~np.isnan(values)).sum(axis=0)
    return np.nansum(values, axis=0) / np.where(counts, counts, np.nan)


def brute_relieff(X, y, weights, count):
    discrete = pd.DataFrame(X).nunique().to_numpy() <= 10
    ranges, deviations = np.nanmax(X, axis=0) - np.nanmin(X, axis=0), np.nanstd(X, axis=0)
    total = np.zeros(X.shape[1])
    for row in range(len(X)):
        gaps, others = np.abs(X - X[row]), np.delete(np.arange(len(X)), row)
        plain = np.where(discrete, np.sign(gaps), gaps / np.where(ranges, ranges, 1))
        scored = np.where(gaps > deviations, 1, plain) if discrete.any() else plain
        distances = np.nan_to_num(mean_of_present(plain.T), nan=np.inf)
        if y.dtype.kind == "f":
            hit = np.abs(y - y[row]) < y.std(ddof=1)
            groups, says = [hit, ~hit], np.ones(1)
        else:
            groups = [y == y[row], *(y == label for label in set(y) - {y[row]})]
            sizes = np.array([weights[g].sum() for g in groups]) / min(weights.mean(), 1)
            relative = sizes[1:] / sorted(sizes)[-2]
            says = np.minimum(relative * np.maximum(sizes[1:], 1), 1) * np.minimum(2 * relative, 1)
        found = [nearest(distances, others[group[others]], count) for group in groups]
        means = np.array([mean_of_present(scored[rows]) for rows in found])
        present = says @ ~np.isnan(means[1:])
        misses = says @ np.nan_to_num(means[1:]) / np.where(present, present, 1)
        total += weights[row] * (misses - np.nan_to_num(means[0]))
    return total / weights.sum()


def forms(X):
    return [X] if np.isnan(X).any() else [X, sparse.csr_array(X)]


KINDS = ["normal", "offset", "outlier", "discrete", "repeated", "thin", "mixed"]


@pytest.mark.parametrize("kind", KINDS)
def test_univariate_scores_equal_their_formulas_on_repeated_rows(kind):
    rng = np.random.default_rng(1)
    X, y, counts = make_table(kind), rng.integers(2, size=150), rng.integers(4, size=150)
    negative, positive = (np.repeat((X - X[0])[y == c], counts[y == c], axis=0) for c in (0, 1))
    gap, m, n = np.abs(positive.mean(0) - negative.mean(0)), len(positive), len(negative)
    pooled = (m * positive.var(0) + n * negative.var(0)) / (m + n - 2)
    for table in [*forms(X), pd.DataFrame(X), sparse.coo_matrix(X)]:
        assert_allclose(cs.t_score(table, y, counts), gap / np.sqrt(pooled * (1 / m + 1 / n)))
        assert_allclose(
            cs.s2n_score(table, y, counts), 2 * gap / (positive.std(0) + negative.std(0))
        )
        assert_array_equal(cs.positive_count_score(table, y, counts), (positive + X[0] > 0).sum(0))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n_columns", "count"), [(7, 4), (70, 1)])
def test_relief_equals_brute_force(kind, n_columns, count):
    rng = np.random.default_rng(1)
    X, y, weights = make_table(kind, 140, n_columns), rng.integers(3, size=140), rng.random(140)
    expected = brute_relief(X, y, weights, count)
    for table in forms(X):
        assert_allclose(cs.relief_score(table, y, weights, n_neighbors=count), expected)


def test_relief_equals_brute_force_on_a_very_wide_table():
    X, y = make_table("offset", 30, 3000), np.arange(30) % 2
    assert_allclose(cs.relief_score(X, y), brute_relief(X, y, np.ones(30), 4))


@pytest.mark.parametrize("kind", [*KINDS, "gaps"])
@pytest.mark.parametrize(
    ("labels", "n_columns"), [("two", 530), ("small class", 4), ("amount", 70)]
)
def test_relieff_equals_brute_force(kind, labels, n_columns):
    rng = np.random.default_rng(1)
    y = {
        "two": rng.random(140) < 0.3,
        "small class": rng.permutation(np.repeat(["oak", "elm", "yew"], [80, 57, 3])),
        "amount": rng.lognormal(size=140),
    }[labels]
    X, weights = make_table(kind, 140, n_columns), rng.random(140)
    expected = brute_relieff(X, y, weights, 5)
    for table in forms(X):
        assert_allclose(cs.relieff_score(table, y, weights, n_neighbors=5), expected, atol=1e-12)


@pytest.mark.parametrize("kind", ["normal", "mixed", "gaps"])
@pytest.mark.parametrize("labels", ["two", "three", "amount"])
def test_relieff_equals_skrebate(kind, labels):
    amount = np.random.default_rng(1).uniform(size=60)
    y = {"two": amount > 0.6, "three": (3 * amount).astype(int), "amount": amount}[labels]
    X = make_table(kind, 60, 30 if kind == "gaps" else 7)
    expected = ReliefF(n_neighbors=5).fit(X, y).feature_importances_
    assert_allclose(cs.relieff_score(X, y, n_neighbors=5, as_skrebate=True), expected, atol=1e-12)
    if kind == "normal" or (kind == "gaps" and labels != "three"):
        assert_allclose(cs.relieff_score(X, y, n_neighbors=5), expected, atol=1e-12)


@pytest.mark.parametrize("score", SCORES)
def test_form_of_the_input_changes_nothing(score):
    X, y = make_table("thin"), np.arange(150) % 2
    expected = score(X, y)
    halves = sparse.csr_array(X / 2)
    twice = (np.repeat(halves.data, 2), np.repeat(halves.indices, 2), 2 * halves.indptr)
    for table in (X.astype(object), X.astype(int).tolist(), sparse.csr_array(twice, X.shape)):
        assert_allclose(score(table, y), expected)
    for labels in (2 * y - 1, y == 1, pd.Series(y).map({0: "no", 1: "yes"}), list(y)):
        assert_allclose(score(X, labels), expected)
    kept = np.arange(150) % 5 > 0
    assert_allclose(score(X, y, kept), score(X[kept], y[kept]))


@pytest.mark.parametrize("score", [cs.t_score, cs.s2n_score, cs.relief_score, cs.relieff_score])
def test_units_change_nothing_and_a_separator_beats_a_constant(score):
    X, y = make_table("normal"), np.arange(150) % 2
    for unit in (1e-60, 1e-6, 1e6, 1e60):
        assert_allclose(score(unit * X, y), score(X, y))
    with np.errstate(all="raise"):
        for table in forms(np.column_stack([np.full(150, 0.1), 0.3 * y + 0.1])):
            constant, separator = score(table, y, np.linspace(0.5, 2, 150))
            assert constant == 0
            assert separator == pytest.approx(1 if score is cs.relieff_score else np.inf)
    assert not score(sparse.csr_array((150, 3)), y).any()


@pytest.mark.parametrize("score", SCORES)
def test_bad_input_is_named(score):
    X, y = make_table("normal", 20), np.arange(20) % 2
    cases = [
        ((pd.DataFrame(X).assign(city="Oslo"), y), "'city'"),
        ((X, np.ones(20, int)), "one class"),
        ((X, y, y), "one class"),
        ((X, y[:5]), "5 labels"),
        ((np.where(X > 1, np.inf, X), y), "infinity"),
        ((sparse.csr_array(np.where(X > 1, np.nan, X)), y), "NaN"),
        ((X, y, np.full(20, np.nan)), "NaN"),
        ((X, y, -np.ones(20)), "negative"),
        ((X, y, np.zeros(20)), "zeros"),
        ((X, y, np.ones(3)), "length"),
    ]
    if score is not cs.relieff_score:
        cases += [((X, X[:, 0]), "continuous"), ((np.where(X > 1, np.nan, X), y), "NaN")]
    for arguments, cause in cases:
        with pytest.raises(ValueError, match=cause):
            score(*arguments)


@pytest.mark.parametrize("score", [cs.relief_score, cs.relieff_score])
def test_threads_change_nothing(score):
    X, y = make_table("mixed", 1200, 100), np.arange(1200) % 2
    with threadpool_limits(1):
        alone = score(X, y)
    with threadpool_limits(2):
        assert_array_equal(score(X, y), alone)


def test_many_rows_take_bounded_memory_or_are_refused():
    X = make_table("normal", 50_000, 3)
    y = X[:, 0] * X[:, 1] > 0
    cs.relief_score(X[:50], y[:50])  # loads the compiled code
    with threadpool_limits(1):
        tracemalloc.start()
        scores = cs.relief_score(X, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 50e6  # the whole matrix would take 10 GB
    assert scores[:2].min() > 3 * scores[2]
    with pytest.raises(ValueError, match="at most 500,000"):
        cs.relieff_score(np.zeros((500_002, 1)), np.arange(500_002) % 2)


@pytest.mark.parametrize("kind", ["normal", "thin", "mixed", "gaps"])
def test_sampled_centres_find_their_neighbours_among_all_rows(kind):
    rng = np.random.default_rng(1)
    X, y, weights = make_table(kind, 300, 70), rng.integers(3, size=300), rng.exponential(size=300)
    drawn, sample = sample_centres(weights, 150, 7), {"sample_size": 150, "random_state": 7}
    relieff = brute_relieff(X, y, drawn, 10)
    for table in forms(X):
        assert_allclose(cs.relieff_score(table, y, weights, **sample), relieff, atol=1e-12)
        if kind != "gaps":
            relief = brute_relief(X, y, drawn, 4)
            assert_allclose(cs.relief_score(table, y, weights, **sample), relief)


@pytest.mark.parametrize("score", [cs.relief_score, cs.relieff_score])
def test_sample_lifts_the_limit_on_rows(score):
    X = make_table("normal", 600_000, 3)
    y = X[:, 0] * X[:, 1] > 0
    scores = score(X, y, sample_size=100)
    assert scores[:2].min() > 3 * abs(scores[2])
    assert_array_equal(score(X[:90], y[:90], sample_size=100), score(X[:90], y[:90]))
    with pytest.raises(ValueError, match="sample_size"):
        score(X, y, sample_size=0)
