"""Searches, adapting and score estimates spread over a cluster through joblib's Dask backend."""

import os

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import covshift_nb as cs

distributed = pytest.importorskip("distributed")

X, X_TARGET, _ = cs.datasets.make_shift("mean", 400, n_columns=2)
Y, Y_TARGET = (rows[:, 0] ** 2 + rows[:, 1] for rows in (X, X_TARGET))
GRID, RATIO = {"witness__alpha": [0.1, 10, 1000]}, cs.LogisticRatio(C=1.0)
JOBS = {
    "search": lambda model: (
        cs.ShiftSearchCV(model, GRID, ratio=RATIO)
        .fit(X, Y, X_target=X_TARGET)
        .cv_results_["mean_test_score"]
    ),
    "tuning": lambda model: cs.tune_on_domains(
        model, GRID, [(X[start:], Y[start:], X_TARGET, Y_TARGET) for start in range(3)]
    ).cv_results_["mean_test_score"],
    "adapted": lambda model: (
        cs.AdaptedRegressor(model, ratio=RATIO).fit(X, Y, X_target=X_TARGET).evidence_
    ),
    "estimate": lambda model: cs.estimate_score(model, X, Y, X_target=X_TARGET, ratio=RATIO).value,
}


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(dashboard_address=None, **options) as local,
        distributed.Client(local) as client,
    ):
        yield client


@pytest.mark.parametrize("job", JOBS)
def test_the_workers_do_the_fits_and_agree_with_one_process(job, client, tmp_path):
    class Witness(Ridge):  # defined here, so that it is sent by value
        def fit(self, X, y, sample_weight=None):
            with (tmp_path / "fits").open("a") as log:
                print(os.getpid(), file=log)
            return super().fit(X, y, sample_weight)

    model = make_pipeline(StandardScaler(), Witness())
    with joblib.parallel_config(backend="dask"):
        spread = JOBS[job](model)
    on_workers = np.isin(np.loadtxt(tmp_path / "fits"), list(client.run(os.getpid).values()))
    assert on_workers.sum() >= 5 and (~on_workers).sum() <= 1  # the final fit stays here
    assert_allclose(spread, JOBS[job](model))
