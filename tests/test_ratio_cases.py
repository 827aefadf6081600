"""Inputs that break other libraries, against every single-model ratio."""

import pickle
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline as stock_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits

import covshift_nb as cs
from covshift_nb.core import design

RATIOS = {
    "logistic": cs.LogisticRatio(),
    "kernel logistic": cs.LogisticRatio(kernel="rbf"),
    "kmm": cs.KMM(),
    "kliep": cs.KLIEP(),
    "ulsif": cs.ULSIF(),
    "kde": cs.KDERatio(),
}
FIXED = {"fixed logistic": cs.LogisticRatio(1.0), "plain kmm": cs.KMM(smooth=False)}
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=RATIOS)
def ratio(request):
    return clone(RATIOS[request.param])


@pytest.fixture(params=RATIOS | FIXED)
def any_ratio(request):
    return clone((RATIOS | FIXED)[request.param])


def shifted(n_train=300, n_target=300, n_columns=3, shift=0.5, seed=0):
    generator = np.random.default_rng(seed)
    train = generator.normal(size=(n_train, n_columns))
    return train, generator.normal(shift, size=(n_target, n_columns))


@pytest.mark.parametrize("seed", range(3))
def test_weights_follow_the_analytic_ratio(ratio, seed):
    train, target = shifted(2000, 2000, 1, shift=1, seed=seed)
    weights, truth = ratio.fit(train, X_target=target).weights_, np.exp(train[:, 0] - 0.5)
    assert np.mean((weights - truth) ** 2) < 0.4 * np.mean((1 - truth) ** 2)
    grid = np.array([[-1.0], [0.0], [1.0], [1.5]])
    assert_allclose(ratio.predict_weights(grid), np.exp(grid[:, 0] - 0.5), rtol=0.25, atol=0.15)


@pytest.mark.parametrize("sizes", [(200, 2000), (2000, 200)])
@pytest.mark.parametrize("n_columns", [2, 20])
def test_no_shift_keeps_the_sample(ratio, sizes, n_columns):
    train, target = shifted(*sizes, n_columns, shift=0)
    weights = ratio.fit(train, X_target=target).weights_
    assert weights.mean() == pytest.approx(1)
    assert cs.effective_sample_size(weights) > 0.95 * len(train)


@pytest.mark.parametrize("units", [1e-6, 1e6, [1, 1000, 1]])
def test_units_and_offsets_do_not_matter(ratio, units):
    train, target = shifted()
    expected = clone(ratio).fit(train, X_target=target).weights_
    assert expected.std() > 0.2
    ratio.fit((train + 1e6) * units, X_target=(target + 1e6) * units)
    assert_allclose(ratio.weights_, expected, rtol=1e-5, atol=1e-5)


def test_equal_rows_get_equal_weights(any_ratio):
    train, target = shifted(50, 200)
    weights = any_ratio.fit(train.repeat(4, axis=0), X_target=target).weights_.reshape(50, 4)
    assert_allclose(weights, weights[:, :1].repeat(4, axis=1), atol=1e-6)


def test_copies_do_not_fake_a_shift(ratio):
    train, target = shifted(100, 100, 10, shift=0)
    weights = ratio.fit(train.repeat(4, axis=0), X_target=target.repeat(4, axis=0)).weights_
    assert cs.effective_sample_size(weights) > 0.95 * 400


def test_a_table_of_two_distinct_rows(ratio):
    train, target = np.repeat([[0.0], [1.0]], [800, 200], 0), np.repeat([[0.0], [1.0]], 500, 0)
    ratio.fit(train, X_target=target)
    assert_allclose(ratio.weights_[[0, -1]], [0.625, 2.5], rtol=0.15)
    ratio.fit([[0.0], [1.0]], X_target=target, sample_weight=[800, 200])
    assert_allclose(ratio.weights_, [0.625, 2.5], rtol=0.15)


def test_sample_weight_counts_rows(any_ratio):
    train, target = shifted(40, 40, shift=0.8)
    counts = np.random.default_rng(0).integers(1, 3, 40)
    any_ratio.set_params(**({"calibrate": False} if isinstance(any_ratio, cs.KDERatio) else {}))
    with warnings.catch_warnings(action="ignore", category=cs.OverlapWarning):
        repeated = clone(any_ratio).fit(train.repeat(counts, axis=0), X_target=target).weights_
        weighted = any_ratio.fit(train, X_target=target, sample_weight=counts).weights_
    assert_allclose(weighted.repeat(counts), repeated, atol=1e-3)


@pytest.mark.parametrize("n_rows", [20, 300])
def test_distant_domains_warn(any_ratio, n_rows):
    train, target = shifted(n_rows, n_rows, shift=20)
    with pytest.warns(cs.OverlapWarning, match="make_pipeline"):
        weights = any_ratio.fit(train, X_target=target).weights_
    assert np.isfinite(weights).all() and weights.mean() == pytest.approx(1)


def test_a_target_that_skipped_the_scaler_is_named(any_ratio):
    train, target = shifted()
    pipeline = stock_pipeline(StandardScaler(), any_ratio)
    with pytest.warns(cs.OverlapWarning, match="make_pipeline"):
        pipeline.fit(50 + train, **{f"{pipeline.steps[-1][0]}__X_target": 50 + target})


def test_new_rows_are_weighed_alone_and_after_pickling(ratio):
    train, target = shifted()
    ratio.fit(train, X_target=target)
    new = np.vstack([target[:6], np.full(3, 1e6)])
    together = pickle.loads(pickle.dumps(ratio)).predict_weights(new)
    assert np.isfinite(together).all()
    assert_allclose(ratio.predict_weights(new[3:4]), together[3], rtol=1e-8)


def test_frames_are_matched_by_name(ratio):
    train, target = (pd.DataFrame(rows, columns=list("abc")) for rows in shifted(shift=[1, 0, 0]))
    expected = clone(ratio).fit(train.to_numpy(), X_target=target.to_numpy())
    ratio.fit(train, X_target=cs.Target(target[["c", "a", "b"]]))
    assert_allclose(ratio.weights_, expected.weights_, atol=1e-6)
    assert_allclose(ratio.predict_weights(target[["b", "c", "a"]]), ratio.predict_weights(target))
    with pytest.raises(ValueError, match="'b'"):
        ratio.fit(train, X_target=target[["a", "c"]])


def test_sparse_text_stays_sparse_and_untouched(any_ratio):
    words = sparse.random_array((400, 200_000), density=3e-4, format="csr", rng=0)
    # Vectorizers leave indices unsorted, and SciPy likes to sort them in place.
    words = words[:, np.random.default_rng(0).permutation(200_000)]
    train, target = words[:200], words[200:]
    before = [array.copy() for array in (train.data, train.indices)]
    tracemalloc.start()
    weights = any_ratio.fit(train, X_target=target).weights_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert weights.mean() == pytest.approx(1)
    assert peak < 0.1 * 400 * 200_000 * 8
    assert_array_equal(before, [train.data, train.indices])


@pytest.mark.parametrize(
    ("bad", "cause"), [(np.nan, "NaN"), (-1, "negative"), ("zeros", "zeros"), ("short", "length")]
)
def test_bad_sample_weight(any_ratio, bad, cause):
    train, target = shifted(20, 20)
    special = {"zeros": np.zeros(20), "short": np.ones(19)}
    weights = special[bad] if bad in special else np.append(np.ones(19), bad)
    with pytest.raises(ValueError, match=cause):
        any_ratio.fit(train, X_target=target, sample_weight=weights)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("row", [0, 7])
def test_non_finite_input_is_named(any_ratio, bad, row):
    train, target = shifted(100, 100)
    target[row, 1] = bad
    with pytest.raises(ValueError, match="X_target contains"):
        any_ratio.fit(train, X_target=target)
    with pytest.raises(ValueError, match="X contains"):
        any_ratio.fit(target, X_target=train)


def test_max_weight_holds(any_ratio):
    train, target = shifted(shift=0.6)
    # So strong a shift leaves about a tenth of the target beyond 300 training rows.
    warnings.simplefilter("ignore", cs.OverlapWarning)
    assert any_ratio.fit(train, X_target=target).weights_.max() > 3
    weights = any_ratio.set_params(max_weight=3).fit(train, X_target=target).weights_
    assert weights.max() <= 3 and weights.mean() == pytest.approx(1)


def test_the_global_generator_is_neither_read_nor_moved(any_ratio):
    train, target = shifted()
    results = []
    for seed in (1, 2):
        np.random.seed(seed)  # noqa: NPY002
        results.append(any_ratio.fit(train, X_target=target).weights_)
        assert np.random.random() == np.random.RandomState(seed).random()  # noqa: NPY002
    assert_array_equal(*results)


@pytest.mark.parametrize("sizes", [(1, 1), (1, 30), (30, 1), (3, 2)])
def test_tiny_samples(any_ratio, sizes):
    train, target = shifted(*sizes)
    assert any_ratio.fit(train, X_target=target).weights_.mean() == pytest.approx(1)


def test_constant_columns(any_ratio):
    assert_allclose(any_ratio.fit(np.ones((30, 2)), X_target=np.ones((20, 2))).weights_, 1)
    train, target = shifted()
    expected = any_ratio.fit(train, X_target=target).weights_
    train, target = (np.column_stack([rows, np.full(300, 0.1)]) for rows in (train, target))
    weights = any_ratio.fit(train, X_target=target).weights_
    assert np.corrcoef(weights, expected)[0, 1] > 0.95


def test_kmm_memory_is_linear():
    train, target = shifted(50_000, 50_000)
    tracemalloc.start()
    weights = cs.KMM().fit(train, X_target=target).weights_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300e6
    assert np.corrcoef(weights, np.exp(0.5 * train.sum(axis=1)))[0, 1] > 0.8


def test_overlapping_fits_restore_the_thread_limits():
    train, target = shifted(30_000, 30_000)
    with threadpool_limits(2), ThreadPoolExecutor(3) as pool:
        before = threadpool_info()
        fits = [pool.submit(cs.LogisticRatio(1.0).fit, train, X_target=target) for _ in range(6)]
        assert_array_equal(*(fits[index].result().weights_ for index in (0, 5)))
        pool.shutdown()
        assert threadpool_info() == before


@pytest.mark.parametrize("seed", range(2))
def test_skewed_columns_do_not_make_weights_worse_than_none(ratio, seed):
    train, target, truth = cs.datasets.make_shift("skewed", 2000, random_state=seed)
    weights = ratio.fit(train, X_target=target).weights_
    assert np.mean((weights - truth) ** 2) < np.mean((1 - truth) ** 2)


@pytest.mark.parametrize("seed", [502, 503])
def test_one_outlier_does_not_take_a_small_samples_weight(seed):
    train, target, _ = cs.datasets.make_shift("skewed", 300, random_state=seed)
    assert cs.LogisticRatio().fit(train, X_target=target).weights_.max() < 30


@pytest.mark.parametrize("method", [cs.KMM, cs.KLIEP, cs.ULSIF])
def test_recomputed_features_give_the_weights_of_stored_ones(method, monkeypatch):
    train, target = shifted(5000, 5000)
    stored = method().fit(train, X_target=target).weights_
    monkeypatch.setattr(design, "STORED_FEATURES", 0)
    assert_allclose(method().fit(train, X_target=target).weights_, stored, atol=1e-4)


@pytest.mark.parametrize("bad", [{"tol": -1}, {"max_iter": 0}, {"coef0": "1"}])
@pytest.mark.parametrize("smooth", [True, False])
def test_bad_solver_settings_are_named(smooth, bad):
    train, target = shifted(20, 20)
    with pytest.raises(ValueError, match=next(iter(bad))):
        cs.KMM(smooth=smooth, **bad).fit(train, X_target=target)


@pytest.mark.parametrize("seed", [0, 11, 77])
def test_a_large_normal_shift_keeps_its_highest_weights(seed):
    X, X_target, truth = cs.datasets.make_shift("mean", 90_000, n_columns=20, random_state=seed)
    weights = cs.LogisticRatio().fit(X, X_target=X_target).weights_
    assert np.mean((weights - truth / truth.mean()) ** 2) < 0.005 * truth.var()
