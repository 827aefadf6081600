"""The pairs and models that the benchmarks on real shifts share, and their rivals.

NannyML and ppi-python pin other versions of our dependencies. They run in an environment of their
own, whose interpreter `RIVALS_PYTHON` names, and are left out without one.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import make_pipeline

import covshift_nb as cs
from covshift_nb.assess.means import plain_model
from covshift_nb.datasets.natural import NaturalShift
from covshift_nb.tables.pipeline import logistic_regression


def other_shifts():
    """Pairs from the housing, heart, landmine, spam and Amazon data."""
    X, y = cs.datasets.load_housing()
    X = X.sample(6000, random_state=0)
    y, north = np.asarray(y[X.index]), X["latitude"].to_numpy() > 36
    X = X.drop(columns=["latitude", "longitude"])
    hospitals = ["cleveland", "hungarian", "switzerland", "va"]
    tables = {
        "housing": {"north": (X[north], y[north]), "south": (X[~north], y[~north])},
        "heart": {name: cs.datasets.load_heart_disease(name) for name in hospitals},
        "landmine": dict(enumerate(cs.datasets.load_landmine())),
        "spam": cs.datasets.load_spam("a"),
        "amazon": cs.datasets.load_amazon(),
    }
    pairs = {
        "housing": [("north", "south"), ("south", "north")],
        "heart": [("cleveland", name) for name in hospitals[1:]] + [("hungarian", "cleveland")],
        "landmine": [(0, 5), (3, 20), (18, 25), (22, 8)],
        "spam": [("u00", "u01"), ("u00", "u02")],
        "amazon": [("books", "kitchen"), ("dvd", "books"), ("electronics", "kitchen")],
    }
    for table, names in pairs.items():
        for first, second in names:
            (X, y), (X_target, y_target) = tables[table][first][:2], tables[table][second][:2]
            name, rows = f"{table}, {first} to {second}", (X, np.asarray(y), X_target)
            yield NaturalShift(table, name, table != "housing", *rows, np.asarray(y_target))


def models(shift):
    """A linear and a boosted model; for words, the linear one alone."""
    if sparse.issparse(shift.X):
        words = TfidfTransformer(sublinear_tf=True)
        return {"linear": make_pipeline(words, logistic_regression(30))}
    boosting = HistGradientBoostingClassifier if shift.classify else HistGradientBoostingRegressor
    boosted = make_pipeline(cs.FrameEncoder(), boosting(max_iter=60, max_depth=4))
    return {"linear": plain_model(shift.X, shift.classify), "boosted": boosted}


def some_labels(y_target, generator, count=100):
    """`y_target` with all but some random labels hidden, and the mask of the hidden rows."""
    hidden = generator.permutation(len(y_target)) >= count
    return np.where(hidden, None, y_target), hidden


def run_rival(script, cases):
    """What the function `answer` of a script returns for each case, a dict of arrays; or None."""
    if not (python := os.environ.get("RIVALS_PYTHON")):
        return None
    loop = (
        "\nimport sys, numpy\n"
        "numpy.save(sys.argv[1], [answer(**numpy.load(path)) for path in sys.argv[2:]])"
    )
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.npz") for number in range(len(cases))]
        for path, case in zip(paths, cases, strict=True):
            np.savez(path, **case)
        command = [python, "-W", "ignore", "-c", script + loop, out := Path(folder, "out.npy")]
        quiet = os.environ | {"NML_DISABLE_USAGE_LOGGING": "1", "PYTHONPATH": ""}
        subprocess.run([*command, *paths], check=True, env=quiet, cwd=folder, capture_output=True)
        return np.load(out)
