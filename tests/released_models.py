"""Fit one model of every kind, and write each with its answers. Release 0.1.0 runs this file."""

import pickle
import sys
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import covshift_nb as cs

METHODS = "predict predict_proba decision_function transform "
METHODS += "predict_weights predict_interval predict_set"


def answers(model, rows):
    weighs_new_rows = getattr(model, "smooth", True)
    found = {
        m: getattr(model, m)(rows) for m in METHODS.split() if hasattr(model, m) and weighs_new_rows
    }
    found |= {
        name: getattr(model, name) for name in ("weights_", "classes_") if hasattr(model, name)
    }
    return {name: v.toarray() if sparse.issparse(v) else v for name, v in found.items()}


def customers(generator, n_rows, centre):
    size = generator.normal(centre, 1, n_rows)
    shops = generator.integers(0, 60 - int(20 * centre), n_rows)
    return pd.DataFrame(
        {
            "id": np.arange(n_rows) + 5000 * centre,
            "size": size,
            "income": np.where(generator.random(n_rows) < 0.1, np.nan, np.exp(size + 1)).round(2),
            "shop": [f"shop {number}" for number in shops],
            "rooms": pd.Categorical(generator.integers(1, 4, n_rows)),
            "joined": pd.Timestamp("2020")
            + pd.to_timedelta(generator.integers(0, 900, n_rows), "D"),
            "note": [f"call {number} back on line {n_rows - number}" for number in range(n_rows)],
        }
    )


def models():
    """A name, a fitted model, and rows to ask it about."""
    generator = np.random.default_rng(0)
    X, T, _ = cs.datasets.make_shift("skewed", 600, random_state=0)
    y = np.log(X[:, 0]) ** 2 + generator.normal(size=600) if (X[:, 0] > 0).all() else X[:, 0] ** 2
    labels = np.where(y > np.median(y), "high", "low")
    ratios = [cs.LogisticRatio(), cs.KMM(), cs.KMM(smooth=False), cs.KLIEP(), cs.ULSIF(alpha=0.1)]
    ratios += [cs.KDERatio(), cs.KDERatio(calibrate=False), cs.AutoRatio(), cs.ClassifierRatio()]
    ratios += [cs.ClassifierRatio(RandomForestClassifier(5)), cs.LogisticRatio(kernel="rbf")]
    classifiers = [
        cs.IntegratedClassifier(),
        cs.IntegratedClassifier(kernel="rbf", n_components=30),
    ]
    classifiers += [cs.TwoStageClassifier(), cs.AdaptedClassifier(LogisticRegression())]
    classifiers += [cs.ShiftSearchCV(RidgeClassifier(), {"alpha": [1, 9]}), cs.FilterSelector()]
    classifiers += [
        cs.ConformalClassifier(kind()) for kind in (LogisticRegression, RidgeClassifier)
    ]
    for number, model in enumerate(ratios + classifiers):
        yield f"{number} {type(model).__name__}", model.fit(X, labels, X_target=T), T
    poster = [cs.ShrinkageSVC(degree=2), cs.PooledNaiveBayes(), cs.nips2003_pipeline("dorothea")]
    poster += [cs.BalancedThreshold(RandomForestClassifier(5)), cs.ConformalClassifier(LinearSVC())]
    for model in poster:
        yield f"plain {type(model).__name__}", model.fit(np.tanh(X), labels), np.tanh(T)

    square, whole = generator.random((2, 3000, 2))
    square = square[(square < 0.5).any(axis=1)]
    cut = cs.ConformalRegressor(Ridge()).fit(square, square[:, 0] ** 2, X_target=whole)
    assert np.isinf(cut.predict_interval(whole)).any()
    yield "conformal with a hole", cut, whole

    raw, target = customers(generator, 800, 0), customers(generator, 600, 1)
    y, line = raw["size"] ** 2, cs.make_pipeline(cs.FrameEncoder(), Ridge())
    one_column = make_pipeline(make_column_transformer(("passthrough", ["size"])), Ridge())
    on_frames = {
        "encoder": cs.FrameEncoder(),
        "auto": cs.AutoRatio(),
        "classifier ratio": cs.ClassifierRatio(),
        "encoded ratio": cs.make_pipeline(cs.FrameEncoder(), cs.LogisticRatio()),
        "adapted": cs.AdaptedRegressor(line),
        "adapted with KMM": cs.AdaptedRegressor(one_column, ratio=cs.KMM()),
        "conformal": cs.ConformalRegressor(line),
    }
    for name, model in on_frames.items():
        yield f"frame {name}", model.fit(raw, y, X_target=target), target

    (words, y), (new, _) = (cs.datasets.make_corpus(200, domain=k, random_state=k) for k in (0, 1))
    yield "sparse auto", cs.AutoRatio().fit(words, X_target=new), new
    texts, later = (
        [" ".join(f"w{i}" for i in row.nonzero()[-1]) for row in m] for m in (words, new)
    )
    for kind in (LogisticRegression, LinearSVC):
        model = cs.TransductiveClassifier(make_pipeline(CountVectorizer(), kind()))
        yield f"transductive {kind.__name__}", model.fit(texts, y, X_target=later), later


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder, expected = Path(sys.argv[1]), {}
    for name, model, rows in models():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        expected[name] = rows, answers(model, rows)
    joblib.dump({"model": model}, folder / "compressed.joblib", compress=3)
    (folder / "expected").write_bytes(pickle.dumps(expected))
    (folder / "diagnosis").write_bytes(pickle.dumps(cs.diagnose(np.eye(9), X_target=np.eye(9))))
