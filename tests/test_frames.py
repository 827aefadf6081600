"""FrameEncoder on tables as users really hold them."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

from covshift_nb import FrameEncoder, Target

NAN = np.nan


@parametrize_with_checks([FrameEncoder()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pd.array([1, None, 3], dtype="Int64"), [1, NAN, 3]),
        (pd.array([1.5, None], dtype="Float32"), [1.5, NAN]),
        (pd.array([True, None, False], dtype="boolean"), [1, NAN, 0]),
        ([True, None, False], [1, NAN, 0]),
        ([Decimal("1.5"), pd.NA, "2"], [1.5, NAN, 2]),
        ([*map(str, [0.5, *range(11)]), "?"], [0.5, *range(11), NAN]),
        ([dt.date(1970, 1, 3), None], [2, NAN]),
        (["1970-01-03", None], [2, NAN]),
        (np.array(["1970-01-03", "NaT"], dtype="M8[s]"), [2, NAN]),
        (np.array(["1970-01-03", "NaT"], dtype="M8[ns]"), [2, NAN]),
        (pd.to_datetime(["1970-01-03 02:00+02:00"]), [2]),
        (pd.period_range("1970-02", periods=1, freq="M"), [31]),
        (pd.to_timedelta(["36h", None]), [1.5, NAN]),
        (["b", "a", "b", None], [0, 1, 0, NAN]),
        (pd.Categorical([7, 5, 7], categories=[1, 5, 7]), [0, 1, 0]),
        ([None, None], [NAN, NAN]),
    ],
)
def test_every_dtype_is_read(values, expected):
    frame = pd.DataFrame({"x": values})
    encoder = FrameEncoder().fit(frame)
    np.testing.assert_array_equal(encoder.read(frame)[:, 0], expected)
    encoded = encoder.transform(frame)
    assert np.isfinite(encoded).all()
    assert encoded.shape[1] == len(encoder.get_feature_names_out()) == len(encoder.origin_)


def test_object_arrays_and_lists_match_the_frame():
    rows = [[1.5, "a"], [NAN, "b"], [2.5, "a"]]
    for table in [rows, np.array(rows, dtype=object), pd.DataFrame(rows)]:
        encoded = FrameEncoder().fit_transform(table)
        np.testing.assert_array_equal(encoded, [[1.5, 0, 1, 0], [2, 1, 0, 1], [2.5, 0, 1, 0]])


def test_encoding_is_bounded_and_blind_to_the_side():
    generator = np.random.default_rng(0)
    one, other = (pd.DataFrame({"x": generator.zipf(1.2, 3000)}).map("z{}".format) for _ in "ab")
    encoded = FrameEncoder(max_levels=100).fit(one, X_target=other).transform(one)
    swapped = FrameEncoder(max_levels=100).fit(other, X_target=Target(one)).transform(one)
    np.testing.assert_array_equal(encoded, swapped)
    assert encoded.shape[1] <= 101
    assert (encoded.sum(axis=1) == 1).all()


def test_new_level_and_new_gap_get_columns():
    train = pd.DataFrame({"city": ["a", "a"], "age": [1, 3]})
    target = pd.DataFrame({"age": [NAN], "label": [0], "city": ["b"]})
    encoder = FrameEncoder().fit(train, X_target=target)
    assert list(encoder.get_feature_names_out()) == ["city=a", "city=b", "age", "age is missing"]
    np.testing.assert_array_equal(encoder.transform(target), [[0, 1, 2, 1]])
    np.testing.assert_array_equal(FrameEncoder().fit(train).transform(target), [[0, 2]])


def test_identifiers_go_and_measurements_stay():
    generator = np.random.default_rng(0)

    def table(start):
        count = np.arange(start, start + 400)
        return pd.DataFrame(
            {
                "row": generator.permutation(count).astype(float),
                "name": [f"n{i}" for i in count],
                "orderID": count * 100_003,
                "user_id": [f"u{i // 5}" for i in count],
                "price": np.sort(generator.integers(0, 10**7, 400)) + start * 10**4,
                "store_id": generator.integers(0, 60, 400),
                "age": generator.integers(18, 90, 400),
            }
        )

    encoder = FrameEncoder().fit(table(0), X_target=table(400))
    assert encoder.id_columns_ == ["row", "name", "orderID", "user_id"]
    assert FrameEncoder().fit(np.arange(50)[:, None]).id_columns_ == []


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (pd.DataFrame({"other": [1]}), "lacks columns.*'age'"),
        (pd.DataFrame({"age": ["old"]}), "'age'.*'old'"),
        (pd.DataFrame({"age": pd.to_datetime(["2020"])}), "'age'"),
        (pd.DataFrame({"age": [np.inf]}), "'age' contains infinity"),
        (pd.DataFrame({"age": []}), "X_target is empty"),
        (np.ones((2, 3)), "X_target has 3"),
    ],
)
def test_bad_target_is_named(target, cause):
    with pytest.raises(ValueError, match=cause):
        FrameEncoder().fit(pd.DataFrame({"age": [1.0, 2.0]}), X_target=target)


def test_array_target_is_matched_by_position():
    train, target = pd.DataFrame({"a": [1.0], "b": [2.0]}), np.array([[3.0, 4.0]])
    with pytest.warns(UserWarning, match="feature names"):
        encoded = FrameEncoder().fit(train, X_target=target).transform(target)
    np.testing.assert_array_equal(encoded, target)


def test_sparse_input_passes_through():
    X = sparse.random(20, 5, density=0.3, format="csr", random_state=0)
    assert (FrameEncoder().fit(X, X_target=X).transform(X) != X).nnz == 0
