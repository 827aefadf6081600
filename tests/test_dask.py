"""Dask input gives the in-memory results, on threads and on a real cluster that loses a worker."""

import os
import pickle
import signal

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge

import covshift_nb as cs
from covshift_nb.core.cluster import ClusterBlocks
from covshift_nb.core.lazy import is_lazy

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

X, X_TARGET, _ = cs.datasets.make_shift("mean", 5000, 4500, n_columns=3, random_state=0)
X, X_TARGET = X + np.array([0, 1e9, 0]), X_TARGET + np.array([0, 1e9, 0])
NOISE = np.random.default_rng(0).normal(size=len(X))
Y = np.array(["low", "middle", "high"])[np.digitize(X[:, 0] + NOISE, [-0.5, 0.5])]
COUNTS = np.random.default_rng(1).integers(0, 3, len(X)).astype(float)


def lazy(values, rows=1700):
    return da.from_array(values, chunks=rows)


@pytest.mark.parametrize(
    "ratio",
    [
        cs.LogisticRatio(),
        cs.LogisticRatio(1.0, max_weight=3),
        cs.KMM(n_components=30),
        cs.KLIEP(0.1, n_components=30),
        cs.ULSIF(0.1, n_components=30),
    ],
    ids=str,
)
@pytest.mark.parametrize("weighted", [False, True])
def test_ratios_equal_the_in_memory_ones(ratio, weighted):
    expected = clone(ratio).fit(X, X_target=X_TARGET, sample_weight=COUNTS if weighted else None)
    counts = lazy(COUNTS, 999) if weighted else None
    ratio = clone(ratio).fit(lazy(X), X_target=lazy(X_TARGET), sample_weight=counts)
    new = ratio.predict_weights(lazy(X_TARGET))
    assert is_lazy(ratio.weights_) and is_lazy(new)
    assert_allclose(ratio.weights_.compute(), expected.weights_, atol=1e-5)
    assert_allclose(new.compute(), expected.predict_weights(X_TARGET), rtol=1e-5, atol=1e-5)
    assert_allclose(ratio.predict_weights(X[:5]), expected.weights_[:5], atol=1e-5)


@pytest.mark.parametrize(
    "learner",
    [
        cs.IntegratedClassifier(C=1.0, C_shift=1.0),
        cs.IntegratedClassifier("log_loss", "rbf", n_components=30, C=1.0, C_shift=1.0),
        cs.TwoStageClassifier(ratio=cs.LogisticRatio(1.0), C=1.0),
    ],
    ids=str,
)
def test_classifiers_on_frames_equal_the_in_memory_ones(learner):
    train = pd.DataFrame(X, columns=list("abc")).assign(label=Y, count=COUNTS)
    target = pd.DataFrame(X_TARGET, columns=list("abc"))
    expected = clone(learner).fit(
        train[2000:][list("abc")], Y[2000:], X_target=target, sample_weight=COUNTS[2000:]
    )
    rows, lazy_target = dd.from_pandas(train.assign(row=train.index), 4), dd.from_pandas(target, 2)
    rows = rows[rows["row"] >= 2000]  # which leaves the first partition empty
    learner = clone(learner).fit(
        rows[list("abc")],
        rows["label"],
        X_target=lazy_target[list("cab")],
        sample_weight=rows["count"],
    )
    assert_array_equal(learner.feature_names_in_, list("abc"))
    assert_array_equal(learner.predict(lazy_target).compute(), expected.predict(target))
    assert_allclose(
        learner.predict_proba(lazy_target).compute(), expected.predict_proba(target), atol=1e-5
    )
    assert_allclose(learner.weights_.compute(), expected.weights_, atol=1e-5)
    assert learner.score(rows[list("abc")], rows["label"]) == expected.score(
        train[2000:][list("abc")], Y[2000:]
    )
    assert_array_equal(
        pickle.loads(pickle.dumps(learner)).predict(target), expected.predict(target)
    )


@pytest.mark.parametrize(("train", "target"), [(X, lazy(X_TARGET)), (lazy(X), X_TARGET)])
def test_one_sample_may_be_in_memory(train, target):
    expected = cs.IntegratedClassifier(C=1.0, C_shift=1.0).fit(X, Y, X_target=X_TARGET)
    model = cs.IntegratedClassifier(C=1.0, C_shift=1.0).fit(train, Y, X_target=target)
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    assert is_lazy(model.weights_) == is_lazy(train)


def test_bad_input_is_named():
    model, broken = cs.IntegratedClassifier(C=1.0, C_shift=1.0), X_TARGET.copy()
    broken[4001, 0] = np.nan
    with pytest.raises(ValueError, match="X_target contains NaN"):
        model.fit(lazy(X), Y, X_target=lazy(broken))
    with pytest.raises(ValueError, match="continuous"):
        model.fit(lazy(X), lazy(NOISE), X_target=X_TARGET)
    with pytest.raises(ValueError, match="negative"):
        model.fit(lazy(X), Y, X_target=X_TARGET, sample_weight=lazy(NOISE))
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X, Y, X_target=X_TARGET).predict(lazy(broken)).compute()
    with pytest.warns(cs.OverlapWarning):
        cs.LogisticRatio(1.0).fit(lazy(X), X_target=lazy(X_TARGET + 20))


def test_a_cluster_that_loses_a_worker_gives_the_same_result(cluster, monkeypatch):
    expected = cs.IntegratedClassifier(C=1.0, C_shift=1.0).fit(X, Y, X_target=X_TARGET)
    with cluster.get_client() as client:
        train, target = (lazy(rows, 1200).persist() for rows in (X, X_TARGET))
        calm = cs.IntegratedClassifier(C=1.0, C_shift=1.0).fit(train, Y, X_target=target)
        victim, take_sum, passes = min(client.run(os.getpid).values()), ClusterBlocks.sum, []

        def sum_and_kill(blocks, *arguments):
            passes.append(blocks)
            if len(passes) == 4:
                os.kill(victim, signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
            return take_sum(blocks, *arguments)

        monkeypatch.setattr(ClusterBlocks, "sum", sum_and_kill)
        shaken = cs.IntegratedClassifier(C=1.0, C_shift=1.0).fit(train, Y, X_target=target)
        assert len(passes) > 4 and victim not in client.run(os.getpid).values()
    assert_allclose(calm.coef_, expected.coef_, atol=1e-6)
    assert_array_equal(shaken.coef_, calm.coef_)


def test_searches_spread_through_joblib(cluster):
    rows, y, target = X[:600, ::2], X[:600, 0] ** 2 + NOISE[:600], X_TARGET[:600, ::2]
    grid, pairs = {"alpha": [1, 1000]}, [(rows[:300], y[:300], rows[300:], y[300:])]
    jobs = [
        lambda: (
            cs.ShiftSearchCV(Ridge(), grid, n_jobs=2).fit(rows, y, X_target=target).predict(rows)
        ),
        lambda: cs.AdaptedRegressor(Ridge(), n_jobs=2).fit(rows, y, X_target=target).predict(rows),
        lambda: cs.estimate_score(Ridge(), rows, y, X_target=target, n_jobs=2).value,
        lambda: cs.tune_on_domains(Ridge(), grid, pairs, n_jobs=2).best_score_,
    ]
    with cluster.get_client():
        for job in jobs:
            with joblib.parallel_config("sequential"):
                expected = job()
            before = cluster.scheduler.n_tasks
            with joblib.parallel_config("dask"):
                assert_allclose(job(), expected, atol=1e-6)
            assert cluster.scheduler.n_tasks > before


@pytest.mark.parametrize("score", [cs.t_score, cs.s2n_score, cs.positive_count_score])
def test_filter_scores_equal_the_in_memory_ones(score):
    # The class that is left out by its weights must not count as one.
    for y, weights in [(Y == "high", None), (Y, COUNTS * (Y != "low"))]:
        counts = None if weights is None else lazy(weights, 999)
        assert_allclose(score(lazy(X), lazy(y, 2100), counts), score(X, y, weights), rtol=1e-9)


def test_the_selector_takes_k_columns():
    selector = cs.FilterSelector(k=1).fit(lazy(X), lazy(Y), X_target=lazy(X_TARGET))
    assert_array_equal(selector.transform(lazy(X)).compute(), X[:, :1])


@pytest.fixture
def raw_frames(tmp_path):
    frames = []
    for start, rows, share in [(0, X, 0.2), (10**6, X_TARGET, 0.5)]:
        city = np.where(np.random.default_rng(start).random(len(rows)) < share, "Oslo", "Lima")
        frame = pd.DataFrame({"n": start + np.arange(len(rows)), "x": rows[:, 2], "city": city})
        dd.from_pandas(frame, 3).to_parquet(tmp_path / str(start))
        frames.append((frame, dd.read_parquet(tmp_path / str(start))))
    return zip(*frames, strict=True)


def test_auto_ratio_fits_on_a_sample_and_weighs_all_rows(raw_frames):
    (train, target), (lazy_train, lazy_target) = raw_frames
    expected = cs.importance_weights(train, X_target=target)
    ratio = cs.AutoRatio(max_samples=2000, max_weight=8).fit(lazy_train, X_target=lazy_target)
    weights = ratio.weights_.compute()
    assert ratio.encoder_.id_columns_ == ["n"]
    assert weights.mean() == pytest.approx(1) and np.corrcoef(weights, expected)[0, 1] > 0.95
    assert_allclose(ratio.predict_weights(lazy_target).compute(), ratio.predict_weights(target))


def test_diagnose_finds_the_same_columns(raw_frames):
    (train, target), (lazy_train, lazy_target) = raw_frames
    found, expected = (
        cs.diagnose(lazy_train, X_target=lazy_target),
        cs.diagnose(train, X_target=target),
    )
    assert found.columns["shifted"].to_dict() == expected.columns["shifted"].to_dict()
    assert found.verdict == expected.verdict and "city" in found.to_html()
    assert np.corrcoef(found.weights.compute(), expected.weights)[0, 1] > 0.98


@pytest.mark.parametrize("ratio", [cs.LogisticRatio(1.0), cs.KLIEP(0.1, n_components=30)], ids=str)
def test_rows_in_memory_get_their_weights_in_memory(ratio):
    weights = clone(ratio).fit(X, X_target=lazy(X_TARGET)).weights_
    assert isinstance(weights, np.ndarray)
    assert_allclose(weights, clone(ratio).fit(X, X_target=X_TARGET).weights_, atol=1e-5)
