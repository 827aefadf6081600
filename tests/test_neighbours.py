"""Other libraries' models and frames, by small stand-ins and, where installed, by themselves."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import covshift_nb as cs

RNG = np.random.default_rng(0)
X, TARGET = RNG.normal(size=(2, 300, 3)) + np.array([[[0, 0, 0]], [[0.7, 0, 0]]])
Y = X[:, 0] + X[:, 1] + 0.5 * RNG.normal(size=300)
FRAME, FRAME_TARGET = (
    pd.DataFrame(table, columns=list("abc")).assign(city=RNG.choice(["Oslo", "Pune"], 300))
    for table in (X, TARGET)
)
LABELS = np.where(Y > 0, "yes", "no")


class CopiesItsSettings(LogisticRegression):
    """Like CatBoost, it reads the columns that it is told of, and `clone` refuses it."""

    def __init__(self, cat_features=None, max_iter=100):
        super().__init__(max_iter=max_iter)
        self.cat_features = cat_features

    def get_params(self, deep=True):
        return deepcopy(super().get_params(deep))

    def _numbers(self, X):
        return X.assign(**{name: X[name] == "Oslo" for name in self.cat_features})

    def fit(self, X, y, sample_weight=None):
        return super().fit(self._numbers(X), y, sample_weight)

    def decision_function(self, X):
        return super().decision_function(self._numbers(X))


def catboost():
    options = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    kind = pytest.importorskip("catboost").CatBoostClassifier
    return kind(iterations=15, cat_features=["city"], **options), {"depth": [2, 3]}


def stand_in():
    return CopiesItsSettings(["city"]), {"max_iter": [50, 100]}


@pytest.mark.parametrize("labels", [LABELS, Y > 0, np.digitize(Y, [-1, 1])], ids=["2", "bool", "3"])
@pytest.mark.parametrize("make", [stand_in, catboost])
def test_a_model_that_clone_refuses(make, labels):
    (model, grid), target = make(), {"X_target": FRAME_TARGET}
    with pytest.raises(RuntimeError):
        clone(model)
    for wrapper in [
        cs.AdaptedClassifier(model),
        cs.AdaptedClassifier(make_pipeline("passthrough", model), strength=1),
        cs.ConformalClassifier(model),
        cs.TransductiveClassifier(model),
        cs.ShiftSearchCV(model, grid, scoring="accuracy"),
    ]:
        assert wrapper.fit(FRAME, labels, **target).score(FRAME, labels) > 0.7
    assert cs.estimate_score(model, FRAME, labels, **target).value > 0.65
    assert np.corrcoef(cs.ClassifierRatio(model).fit(FRAME, **target).weights_, X[:, 0])[0, 1] > 0.5
    weights = np.exp(X[:, 0])
    weighted = cs.fit_weighted(model, FRAME, labels, weights)
    model.fit(FRAME, labels, sample_weight=weights)
    assert_allclose(weighted.predict_proba(FRAME), model.predict_proba(FRAME))
    prefit = cs.estimate_score(model, FRAME, labels, cv="prefit", **target)
    assert prefit.source == pytest.approx(np.mean(np.ravel(model.predict(FRAME)) == labels))
    conformal = cs.ConformalClassifier(model, prefit=True).fit(FRAME, labels, **target)
    assert conformal.predict_set(FRAME).any()
    with pytest.raises(ValueError, match="already fitted"):
        cs.estimate_score(model, FRAME, labels, **target)


class NeedsParameters(Ridge):
    """Fails unless it gets a whole `eval_set`, and a `margin` that lines up with its rows."""

    def fit(self, X, y, sample_weight=None, *, eval_set, margin, whole):
        assert len(eval_set[0][0]) == len(whole) == 300
        assert_allclose(margin, y)
        return super().fit(X, y, sample_weight)


@pytest.mark.filterwarnings("error::sklearn.exceptions.FitFailedWarning")
@pytest.mark.parametrize("form", ["bare", "pipeline", "search"])
def test_fit_parameters_reach_every_fit(form):
    model, at, grid = NeedsParameters(), "", {"alpha": [1, 2]}
    if form == "pipeline":
        model, at = Pipeline([("scale", StandardScaler()), ("last", model)]), "last__"
        grid = {"last__alpha": [1, 2]}
    elif form == "search":
        model, grid = GridSearchCV(model, grid, error_score="raise"), {"cv": [2]}
    params = {f"{at}eval_set": [(TARGET, Y)], f"{at}margin": Y, f"{at}whole": cs.Target(Y)}
    cs.fit_weighted(model, X, Y, np.exp(X[:, 0]), **params)
    adapted = cs.AdaptedRegressor(model).fit(X, Y, X_target=TARGET, **params)
    assert len(adapted.evidence_)
    cs.ConformalRegressor(model).fit(X, Y, X_target=TARGET, **params)
    search = cs.ShiftSearchCV(model, grid, scoring="r2", error_score="raise")
    search.fit(X, Y, X_target=TARGET, **params)
    cs.estimate_score(model, X, Y, X_target=TARGET, params=params)


def test_a_validation_set_is_transformed_where_the_pipeline_says_so():
    booster, rows = HistGradientBoostingRegressor(early_stopping=True, random_state=0), 100 + X
    model = Pipeline([("scale", StandardScaler()), ("last", booster)], transform_input=["X_val"])
    params = {"last__X_val": rows[200:], "last__y_val": Y[200:]}
    ours = cs.fit_weighted(model, rows[:200], Y[:200], None, **params)[-1]
    scaled = StandardScaler().fit(rows[:200]).transform(rows)
    booster.fit(scaled[:200], Y[:200], X_val=scaled[200:], y_val=Y[200:])
    assert_allclose(ours.validation_score_, booster.validation_score_)
    with pytest.raises(ValueError, match="plain sample_weight"):
        cs.fit_weighted(model, X, Y, np.ones(300), last__sample_weight=np.ones(300))


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_early_stopping_of_real_boosters(library):
    module = pytest.importorskip(library)
    kind = module.XGBRegressor if library == "xgboost" else module.LGBMRegressor
    model = kind(n_estimators=30, early_stopping_rounds=3, n_jobs=1, verbosity=0)
    given = {"X_target": TARGET, "eval_set": [(X[250:], Y[250:])]}
    for wrapper in [
        cs.AdaptedRegressor(model),
        cs.ConformalRegressor(model),
        cs.ShiftSearchCV(model, {"max_depth": [2, 3]}, error_score="raise"),
    ]:
        assert wrapper.fit(X[:250], Y[:250], **given).score(X, Y) > 0.6


class EveryOtherRow(BaseEstimator):
    def fit_resample(self, X, y):
        return X[::2], y[::2]

    fit = fit_resample


class SamplerPipeline(Pipeline):
    """Like imbalanced-learn's: its middle step changes the rows, and only during a fit."""

    def fit(self, X, y):
        self[-1].fit(*self[1].fit_resample(self[0].fit_transform(X), y))
        return self

    def _iter(self, *arguments, **keywords):
        steps = super()._iter(*arguments, **keywords)
        return (step for step in steps if not hasattr(step[-1], "fit_resample"))


def imbalanced_learn():
    sampler = pytest.importorskip("imblearn.over_sampling").SMOTE()
    steps = StandardScaler(), sampler, LogisticRegression()
    return pytest.importorskip("imblearn.pipeline").make_pipeline(*steps)


def sampler_stand_in():
    return SamplerPipeline(
        [("a", StandardScaler()), ("b", EveryOtherRow()), ("c", LogisticRegression())]
    )


@pytest.mark.parametrize("make", [sampler_stand_in, imbalanced_learn])
def test_pipelines_with_samplers(make):
    taught = cs.TransductiveClassifier(make()).fit(X, Y > 0.8, X_target=TARGET)
    assert taught.self_trained_ and taught.score(X, Y > 0.8) > 0.8
    for counts in (None, 1 + np.arange(300) % 2):
        ratio = cs.ClassifierRatio(make()).fit(X, X_target=TARGET[:200], sample_weight=counts)
        assert np.corrcoef(np.log(ratio.predict_weights(X)), X[:, 0])[0, 1] > 0.8
    assert cs.AdaptedClassifier(make()).fit(X, Y > 0.8, X_target=TARGET).score(X, Y > 0.8) > 0.8


def test_polars_frames_give_what_pandas_frames_give():
    polars = pytest.importorskip("polars")
    columns = make_column_transformer((OneHotEncoder(), ["city"]), ("passthrough", ["a", "b"]))
    model, answers = make_pipeline(columns, LogisticRegression()), []
    for form in (lambda frame: frame, lambda frame: polars.DataFrame(frame.to_dict("list"))):
        rows, target = form(FRAME), form(FRAME_TARGET.iloc[:, ::-1].astype({"c": int}))
        taught = cs.TransductiveClassifier(model).fit(rows, LABELS, X_target=target)
        ratios = [cs.ClassifierRatio(m).fit(rows, X_target=target) for m in (model, None)]
        assert taught.self_trained_
        answers.append(
            [taught.decision_function(target), *(r.predict_weights(target) for r in ratios)]
        )
    assert_allclose(*answers, rtol=1e-6)


def calls(rows, target):
    """One number or more from every public estimator and function that reads tables."""
    y, to = Y > 0, {"X_target": target}
    logistic, dense = LogisticRegression(), not sparse.issparse(rows)
    for kind in (cs.AutoRatio, cs.LogisticRatio, cs.KMM, cs.KLIEP, cs.ULSIF, cs.KDERatio):
        yield kind.__name__, lambda kind=kind: kind().fit(rows, **to).predict_weights(target)
    for model in [
        cs.IntegratedClassifier(),
        cs.TwoStageClassifier(kernel="rbf"),
        cs.AdaptedClassifier(make_pipeline(StandardScaler(), logistic) if dense else logistic),
        cs.AdaptedClassifier(logistic, ratio=cs.KLIEP()),
        cs.TransductiveClassifier(logistic),
        cs.ShiftSearchCV(logistic, {"fit_intercept": [False, True]}),
    ]:
        yield repr(model), lambda m=model: m.fit(rows, y, **to).decision_function(target)
    for model in (cs.ShrinkageSVC(), cs.PooledNaiveBayes(), cs.BalancedThreshold(logistic, cv=3)):
        yield repr(model), lambda m=model: m.fit(rows, y).predict(target)
    for score in ("t", "s2n", "tp", "relief", "relieff"):
        yield score, lambda s=score: cs.FilterSelector(s, k=2).fit(rows, y, **to).scores_
    yield from {
        "ClassifierRatio": lambda: cs.ClassifierRatio().fit(rows, **to).weights_,
        "propensity": lambda: cs.propensity_weights(rows, y),
        "diagnose": lambda: cs.diagnose(rows, **to).p_value,
        "estimate": lambda: cs.estimate_score(Ridge(), rows, Y, **to).low,
        "sets": lambda: cs.ConformalClassifier(logistic).fit(rows, y, **to).predict_set(target),
        "bands": lambda: cs.ConformalRegressor(Ridge()).fit(rows, Y, **to).predict_interval(target),
        "tune": lambda: cs.tune_on_domains(Ridge(), {}, [(rows, Y, target, Y)]).best_score_,
        "analyse": lambda: cs.analyse(rows, y, **to).scores["accuracy"].value,
    }.items()


def mixed_calls(rows, target):
    model = cs.make_pipeline(cs.FrameEncoder(), StandardScaler(), LogisticRegression())
    to, y = {"X_target": target}, Y > 0
    yield from {
        "weights": lambda: cs.importance_weights(rows, **to),
        "ClassifierRatio": lambda: cs.ClassifierRatio().fit(rows, **to).weights_,
        "adapted": lambda: cs.AdaptedClassifier(model, ratio=cs.KMM()).fit(rows, y, **to).weights_,
        "taught": lambda: cs.TransductiveClassifier(model).fit(rows, y, **to).predict_proba(target),
        "estimate": lambda: cs.estimate_score(model, rows, y, **to).low,
        "diagnose": lambda: cs.diagnose(rows, **to).p_value,
        "analyse": lambda: cs.analyse(rows, Y, **to).scores["r2"].value,
    }.items()


def padded(table):
    return sparse.hstack([table, sparse.random_array((300, 30), density=0.05, rng=0)], format="csr")


def worded(frame):
    words = np.random.default_rng(1).choice([f"word{k}" for k in range(60)], (300, 8))
    return frame.assign(note=[" ".join(row) for row in words])


CALLS = {
    f"{form}: {name}": call
    for form, listed in {
        "array": calls(X, TARGET),
        "sparse": calls(padded(X), padded(TARGET)),
        "frame": mixed_calls(FRAME, FRAME_TARGET),
    }.items()
    for name, call in listed
}
CALLS["text: weights"] = lambda: cs.importance_weights(worded(FRAME), X_target=worded(FRAME_TARGET))
CALLS["text: analyse"] = lambda: (
    cs.analyse(worded(FRAME), Y > 0, X_target=worded(FRAME_TARGET)).scores["accuracy"].value
)
WORDS = sparse.random_array((300, 80), density=0.2, format="csr", rng=0)
for dataset in ("arcene", "gisette", "dexter", "dorothea"):
    CALLS[dataset] = lambda name=dataset: (
        cs.nips2003_pipeline(name).fit(WORDS, Y > 0).predict(WORDS)
    )
CALLS["madelon"] = lambda: cs.nips2003_pipeline("madelon").fit(X, Y > 0).predict(X)


@pytest.mark.parametrize("name", CALLS)
def test_frames_as_the_output_of_transformers_change_nothing(name):
    expected = CALLS[name]()
    with config_context(transform_output="pandas"):
        assert_allclose(CALLS[name](), expected, rtol=1e-5, atol=1e-8)
