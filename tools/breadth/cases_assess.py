"""Diagnosis, score estimates, conformal prediction, adapting and tuning, and their plumbing."""

import os
import subprocess
import tempfile
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, stats
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score, cross_validate
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import ThreadpoolController

import covshift_nb as cs
from tools.breadth.contest import Contest, Measured, register

WORDS, NUMBERS = ["city", "shop"], [f"x{number}" for number in range(8)]


class Problem(NamedTuple):
    X: Any
    y: Any
    X_target: Any
    y_target: Any
    weights: Any  # the true ones, of mean 1


def _draw(form, n_rows, n_columns, moved):
    """Rows, a label that bends in the shifted direction, and the rows' true density ratios."""
    generator = np.random.default_rng([n_rows, moved])
    if form == "sparse":
        # Two topics, of which the target prefers the second; its words also flip the label's rule.
        topic = generator.random(n_rows) < (0.7 if moved else 0.25)
        words = (generator.random((n_rows, 40)) ** 3 * n_columns).astype(int)
        words[:, :6] = generator.integers(10, size=(n_rows, 6)) + 10 * topic[:, None]
        pointers = np.arange(n_rows + 1) * 40
        X = sparse.csr_matrix((np.ones(words.size), words.ravel(), pointers), (n_rows, n_columns))
        X.sum_duplicates()
        signal = X[:, 20:60] @ np.cos(np.arange(40)) * np.where(topic, -0.5, 1)
        signal += X[:, :20] @ np.cos(np.arange(20))
        return X, signal + generator.normal(0, 0.5, n_rows), np.where(topic, 0.7 / 0.25, 0.3 / 0.75)
    X = generator.normal(size=(n_rows, n_columns))
    X[:, :3] += 0.45 * moved
    along = X[:, :3].sum(axis=1)
    y = X[:, 3] + 0.25 * along**2 - 0.75 + generator.normal(0, 0.5, n_rows)
    if form != "frame":
        return X.astype(form), y, np.exp(0.45 * along)
    frame = pd.DataFrame(X, columns=NUMBERS).assign(
        x7=np.where(generator.random(n_rows) < 0.1, np.nan, np.exp(X[:, 7])),
        city=generator.choice(["Lima", "Oslo", "Pune", "Kobe"], n_rows),
        shop=np.char.add("shop ", generator.integers(25, size=n_rows).astype(str)),
    )
    return frame, y + 0.5 * (frame["city"] == "Oslo").to_numpy(), np.exp(0.45 * along)


def problem(form, n_rows, n_columns=8, classes=False):
    (X, y, ratio), (X_target, y_target, _) = (_draw(form, n_rows, n_columns, k) for k in (0, 1))
    if classes:
        y, y_target = (y > 0).astype(int), (y_target > 0).astype(int)
    return Problem(X, y, X_target, y_target, ratio / ratio.mean())


def described(*shapes):
    """Names for (form, rows, columns), with the arguments that they stand for."""

    def name(form, n_rows, n_columns):
        return f"{n_rows:,} × {n_columns + 2 * (form == 'frame'):,} {form.replace('fr', 'raw fr')}"

    return {name(*shape[:3]): shape for shape in shapes}


def stock_encoder():
    words = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_column_transformer((words, WORDS), (SimpleImputer(add_indicator=True), NUMBERS))


def linear(form, classes):
    learner = LogisticRegression() if classes else Ridge()
    return make_pipeline(stock_encoder(), StandardScaler(), learner) if form == "frame" else learner


def for_skada(call, data):
    """A call of `call(skada, X, y, domains)` on the pooled rows, with the routing skada needs."""
    with config_context():  # importing skada switches metadata routing on
        import skada.metrics
        import skada.model_selection

    X, masked = np.vstack([data.X, data.X_target]), -1 if data.y.dtype == int else np.nan
    y = np.append(data.y, np.full(len(data.X_target), masked))
    domains = np.repeat([1, -2], [len(data.X), len(data.X_target)])

    def routed():
        with config_context(enable_metadata_routing=True):
            return call(skada, X, y, domains)

    return routed


def requesting(learner):
    return clone(learner).set_fit_request(sample_weight=True).set_score_request(sample_weight=True)


def skada_folds(skada):
    folds = skada.model_selection.SourceTargetShuffleSplit(5, test_size=0.2, random_state=0)
    return {"cv": folds, "scoring": skada.metrics.ImportanceWeightedScorer()}


def on_one_thread(build):
    """Hold BLAS to one thread on both sides, for contests that are mostly logistic regressions.

    That is their best setting: with two, NumPy's and SciPy's threads get in each other's way, and
    a fit takes up to six times as long.
    """

    def limited(*shape):
        contest, limit = build(*shape), ThreadpoolController().wrap(limits=1, user_api="blas")
        others = {name: limit(call) for name, call in contest.others.items()}
        return replace(contest, ours=limit(contest.ours), others=others)

    return limited


def target_loss(data):
    """One minus the accuracy or the R² on the target, of a model or of its predictions."""

    def loss(result):
        predicted = result.predict(data.X_target) if hasattr(result, "predict") else result
        if data.y.dtype == int:
            return np.mean(predicted != data.y_target)
        return np.mean((predicted - data.y_target) ** 2) / data.y_target.var()

    return {"error": loss, "measure": "1 − score on the target", "tie": 0.01}


# Diagnosis

BALANCE = """
import re, time, numpy, pandas, balance
def resident(field):
    return int(re.findall(field + r":\\s+(\\d+)", open("/proc/self/status").read())[0]) / 1024
tables = [pandas.read_csv(f"{side}.csv") for side in (0, 1)]
before, started = resident("VmRSS"), time.perf_counter()
source, target = map(balance.Sample.from_frame, tables)
adjusted = source.set_target(target).adjust()
adjusted.summary()
print(time.perf_counter() - started, resident("VmHWM") - before)
numpy.save("weights.npy", adjusted.df["weight"].to_numpy(dtype=float))
"""


def _balance(data):
    with tempfile.TemporaryDirectory() as folder:
        for side, table in enumerate([data.X, data.X_target]):
            table.to_csv(Path(folder, f"{side}.csv"), index_label="id")
        command = [os.environ["BALANCE_PYTHON"], "-c", BALANCE]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
        return Measured(np.load(Path(folder, "weights.npy")), *map(float, done.stdout.split()[-2:]))


def _discriminate(data):
    """The usual check by hand: a test of each column, and a cross-validated discriminator."""
    X, X_target = data.X, data.X_target
    if isinstance(X, pd.DataFrame):
        X, X_target = map(stock_encoder().fit(X).transform, (X, X_target))
    sides = np.repeat([0, 1], [X.shape[0], X_target.shape[0]])
    if sparse.issparse(X):
        pooled, model = sparse.vstack([X, X_target]), LogisticRegression()
    else:
        stats.ks_2samp(X, X_target, method="asymp")
        pooled, model = np.vstack([X, X_target]), HistGradientBoostingClassifier()
    chances = cross_val_predict(model, pooled, sides, method="predict_proba")[sides == 0]
    return chances[:, 1] / np.maximum(chances[:, 0], 1e-3)


@register(
    "assess",
    "diagnose",
    described(
        ("frame", 270, 8),
        ("frame", 1800, 8),
        ("frame", 45_000, 8),
        ("float32", 450, 200),
        ("sparse", 4500, 20_000),
    ),
)
def diagnose(form, n_rows, n_columns):
    data = problem(form, n_rows, n_columns)
    rival = form == "frame" and n_rows <= 2000 and "BALANCE_PYTHON" in os.environ
    others = {"balance": lambda: _balance(data)}
    return Contest(
        lambda: cs.diagnose(data.X, X_target=data.X_target).weights,
        others if rival else {"column tests and a discriminator": lambda: _discriminate(data)},
        error=lambda found: (
            np.mean((found / found.mean() - data.weights) ** 2) / data.weights.var()
        ),
        measure="weight error",
        tie=0.05,
        goal=2.0 if rival else None,
    )


def _histograms(values, n_figures, n_axes, image_format):
    from matplotlib.figure import Figure

    for _ in range(n_figures):
        figure = Figure(layout="constrained")
        for ax in figure.subplots(1, n_axes, squeeze=False).flat:
            ax.hist(values, 30, label="training")
            ax.legend()
        figure.savefig(BytesIO(), format=image_format)


def _drawn(draw):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 6.5), layout="constrained")
    draw(figure)
    figure.savefig(BytesIO(), format="png")


@register("assess", "Diagnosis.to_html", described(("frame", 270, 8), ("float64", 27_000, 20)))
def to_html(*shape):
    data = problem(*shape)
    found = cs.diagnose(data.X, X_target=data.X_target)
    others = {"six Matplotlib histograms as SVG": lambda: _histograms(data.y, 6, 1, "svg")}
    return Contest(found.to_html, others, goal=None)


@register("assess", "Diagnosis.plot", described(("frame", 2700, 8)))
def plot(*shape):
    data = problem(*shape)
    found = cs.diagnose(data.X, X_target=data.X_target)
    others = {"six Matplotlib histograms": lambda: _histograms(data.y, 1, 6, "png")}
    return Contest(lambda: _drawn(found.plot), others, goal=None)


@register("assess", "plot_weights", {"300 weights": (300,), "1,000,000 weights": (1_000_000,)})
def plot_weights(n_rows):
    weights = np.random.default_rng(0).lognormal(size=n_rows)
    return Contest(
        lambda: _drawn(lambda figure: cs.plot_weights(weights, figure.add_subplot())),
        {"a Matplotlib histogram": lambda: _histograms(weights, 1, 1, "png")},
        goal=None,
    )


# The score on the target


@register(
    "assess",
    "estimate_score",
    described(
        ("float64", 405, 7, True),
        ("float32", 4050, 11, True),
        ("frame", 27_000, 8, False),
        ("sparse", 2700, 20_000, True),
    ),
)
def estimate_score(form, n_rows, n_columns, classes):
    data, model = problem(form, n_rows, n_columns, classes), linear(form, classes)
    truth = clone(model).fit(data.X, data.y).score(data.X_target, data.y_target)

    def weighted_folds(skada, X, y, domains):
        steps, params = skada.make_da_pipeline(requesting(model)), {"sample_domain": domains}
        return cross_validate(steps, X, y, params=params, **skada_folds(skada))["test_score"].mean()

    rival = form.startswith("float")
    if rival:
        others = {"skada ImportanceWeightedScorer": for_skada(weighted_folds, data)}
    else:
        others = {"cross_val_score": lambda: cross_val_score(model, data.X, data.y).mean()}
    return Contest(
        lambda: cs.estimate_score(model, data.X, data.y, X_target=data.X_target).value,
        others,
        error=lambda value: abs(value - truth),
        measure="distance from the true score",
        tie=0.01,
        goal=2.0 if rival else None,
    )


@register("assess", "estimate_scores", described(("frame", 900, 8), ("float64", 540, 300)))
def estimate_scores(form, n_rows, n_columns):
    data, model = problem(form, n_rows, n_columns, classes=True), linear(form, classes=True)
    names = ["accuracy", "f1", "roc_auc"]
    fitted = clone(model).fit(data.X, data.y)
    truth = [get_scorer(name)(fitted, data.X_target, data.y_target) for name in names]

    def ours():
        found = cs.estimate_scores(model, data.X, data.y, X_target=data.X_target, scoring=names)
        return [found[name].value for name in names]

    def plain():
        found = cross_validate(model, data.X, data.y, scoring=names)
        return [found[f"test_{name}"].mean() for name in names]

    return Contest(
        ours,
        {"cross_validate": plain},
        error=lambda values: np.abs(np.subtract(values, truth)).mean(),
        measure="distance from the true scores",
        tie=0.01,
        goal=None,
    )


@register("assess", "weighted_score", described(("float64", 270, 8), ("float32", 450_000, 20)))
def weighted_score(*shape):
    X, y, _, _, weights = problem(*shape)
    model, scorer = Ridge().fit(X, y), get_scorer("r2")
    return Contest(
        lambda: cs.weighted_score(model, X, y, weights, "r2"),
        {
            "the scikit-learn scorer that it calls": lambda: scorer(
                model, X, y, sample_weight=weights
            )
        },
        goal=None,
    )


# Conformal prediction


def _conformal(form, classes):
    return (cs.ConformalClassifier if classes else cs.ConformalRegressor)(linear(form, classes))


def _conformal_fit(form, n_rows, n_columns, classes):
    data = problem(form, n_rows, n_columns, classes)
    return Contest(
        lambda: _conformal(form, classes).fit(data.X, data.y, X_target=data.X_target),
        {"the plain fit": lambda: linear(form, classes).fit(data.X, data.y)},
        goal=None,
    )


def _conformal_answers(form, n_rows, n_columns, classes):
    data = problem(form, min(n_rows, 3000), n_columns, classes)
    model = _conformal(form, classes).fit(data.X, data.y, X_target=data.X_target)
    rows = _draw(form, n_rows, n_columns, 1)[0]
    answer = model.predict_set if classes else model.predict_interval
    others = {"the plain prediction": lambda: model.estimator_.predict(rows)}
    return Contest(lambda: answer(rows), others, goal=None)


for job, build, shapes in [
    ("Regressor.fit", _conformal_fit, [("frame", 360, 8, False), ("float64", 27_000, 20, False)]),
    ("Classifier.fit", _conformal_fit, [("sparse", 2700, 20_000, True)]),
    ("Regressor.predict_interval", _conformal_answers, [("float32", 270_000, 10, False)]),
    ("Classifier.predict_set", _conformal_answers, [("frame", 360, 8, True)]),
]:
    register("assess", f"Conformal{job}", described(*shapes))(build)


# Plumbing

FRAMES = described(("frame", 270, 8), ("frame", 18_000, 8), ("frame", 450_000, 8))


@register("frames", "FrameEncoder.fit_transform", FRAMES)
def encode(*shape):
    X = problem(*shape).X
    others = {"scikit-learn ColumnTransformer": lambda: stock_encoder().fit_transform(X)}
    return Contest(lambda: cs.FrameEncoder().fit_transform(X), others)


@register("frames", "FrameEncoder.transform", FRAMES)
def encode_more(*shape):
    data = problem(*shape)
    ours, theirs = cs.FrameEncoder().fit(data.X), stock_encoder().fit(data.X)
    others = {"scikit-learn ColumnTransformer": lambda: theirs.transform(data.X_target)}
    return Contest(lambda: ours.transform(data.X_target), others)


@register("frames", "make_pipeline", described(("float64", 270, 8), ("float32", 180_000, 20)))
def pipeline(*shape):
    X, y, X_target, _, _ = problem(*shape, classes=True)
    steps = StandardScaler(), cs.TwoStageClassifier(C=1.0)

    def by_hand():
        rows = steps[0].fit_transform(X)
        return steps[1].fit(rows, y, X_target=steps[0].transform(X_target))

    return Contest(
        lambda: cs.make_pipeline(*steps).fit(X, y, X_target=X_target),
        {"the same steps by hand": by_hand},
        goal=None,
    )


@register("frames", "fit_weighted", described(("frame", 270, 8), ("float64", 180_000, 8)))
def fit_weighted(form, n_rows, n_columns):
    X, y, _, _, weights = problem(form, n_rows, n_columns)
    model = linear(form, classes=False) if form == "frame" else KNeighborsRegressor()
    others = {"the plain fit": lambda: clone(model).fit(X, y)}
    return Contest(lambda: cs.fit_weighted(model, X, y, weights), others, goal=None)


# Adapting


def _adapter(model):
    return cs.AdaptedClassifier if is_classifier(model) else cs.AdaptedRegressor


def _reweighted(name, model, data):
    def call(skada, X, y, domains):
        fitted = getattr(skada, name)(requesting(model)).fit(X, y, sample_domain=domains)
        return fitted.predict(data.X_target)

    return for_skada(call, data)


def _adapt_if_it_helps(form, n_rows, n_columns, classes):
    """The default, which decides whether to weight. skada does that with a search."""
    data, model = problem(form, n_rows, n_columns, classes), linear(form, classes)

    def search(skada, X, y, domains):
        steps = skada.GaussianReweight(requesting(model))
        name, adapter = steps.steps[0]
        chosen = GridSearchCV(steps, {name: ["passthrough", adapter]}, **skada_folds(skada))
        return chosen.fit(X, y, sample_domain=domains).predict(data.X_target)

    rival = form.startswith("float") and n_rows <= 5000
    if rival:
        others = {"skada search, plain or reweighted": for_skada(search, data)}
    else:
        others = {"the plain fit": lambda: clone(model).fit(data.X, data.y)}
    return Contest(
        lambda: _adapter(model)(model).fit(data.X, data.y, X_target=data.X_target),
        others,
        goal=2.0 if rival else None,
        **target_loss(data),
    )


def _adapt_always(form, n_rows, n_columns, classes):
    """Always weighted, by an untuned linear discriminator, as in skada's reweighting pipelines."""
    data, model = problem(form, n_rows, n_columns, classes), linear(form, classes)
    ours = _adapter(model)(model, ratio=cs.LogisticRatio(C=1.0), strength=1)
    names = ["DiscriminatorReweight", "GaussianReweight"] + ["DensityReweight"] * (n_rows < 1000)
    return Contest(
        lambda: ours.fit(data.X, data.y, X_target=data.X_target).predict(data.X_target),
        {f"skada {name}": _reweighted(name, model, data) for name in names},
        **target_loss(data),
    )


def _adapted_predictions(form, n_rows, n_columns, classes):
    data, model = problem(form, n_rows, n_columns, classes), linear(form, classes)
    fitted = _adapter(model)(model, strength=1).fit(data.X, data.y, X_target=data.X_target)
    others = {"the model inside": lambda: fitted.estimator_.predict(data.X_target)}
    return Contest(lambda: fitted.predict(data.X_target), others, goal=None)


for job, build, shapes in [
    ("Classifier.fit", _adapt_if_it_helps, [("float64", 405, 7, 1), ("sparse", 2700, 20_000, 1)]),
    ("Classifier.fit", _adapt_if_it_helps, [("frame", 1800, 8, 1)]),
    ("Regressor.fit", _adapt_if_it_helps, [("float32", 4050, 11, 0), ("float64", 180_000, 10, 0)]),
    ("Classifier.fit, always weighted", _adapt_always, [("float64", 360, 6, 1)]),
    ("Regressor.fit, always weighted", _adapt_always, [("float32", 90_000, 20, 0)]),
    ("Classifier.predict", _adapted_predictions, [("frame", 270, 8, 1)]),
    ("Regressor.predict", _adapted_predictions, [("sparse", 2700, 20_000, 0)]),
]:
    logistic = job.startswith("Classifier.fit")
    register("adapting", f"Adapted{job}", described(*shapes))(
        on_one_thread(build) if logistic else build
    )


# Tuning

PENALTIES = np.logspace(-3, 2, 8)


def _grid(model):
    return {"logisticregression__C" if hasattr(model, "steps") else "C": PENALTIES}


@register(
    "adapting",
    "ShiftSearchCV.fit",
    described(
        ("float64", 495, 6), ("float32", 2700, 12), ("frame", 18_000, 8), ("sparse", 1800, 20_000)
    ),
)
@on_one_thread
def search(form, n_rows, n_columns):
    data, model = problem(form, n_rows, n_columns, classes=True), linear(form, classes=True)

    def with_skada(skada, X, y, domains):
        steps = skada.make_da_pipeline(requesting(model))
        found = GridSearchCV(steps, _grid(steps), **skada_folds(skada))
        return found.fit(X, y, sample_domain=domains).predict(data.X_target)

    rival = form.startswith("float")
    if rival:
        others = {"skada ImportanceWeightedScorer": for_skada(with_skada, data)}
    else:
        plain = GridSearchCV(model, _grid(model))
        others = {"GridSearchCV, unweighted": lambda: plain.fit(data.X, data.y)}
    return Contest(
        lambda: cs.ShiftSearchCV(model, _grid(model)).fit(data.X, data.y, X_target=data.X_target),
        others,
        goal=2.0 if rival else None,
        **target_loss(data),
    )


@register(
    "adapting",
    "tune_on_domains",
    described(("float64", 270, 8), ("frame", 2700, 8), ("float32", 45_000, 20)),
)
@on_one_thread
def tune(form, n_rows, n_columns):
    model = linear(form, classes=True)
    pairs = [problem(form, n_rows + extra, n_columns, classes=True)[:4] for extra in range(3)]
    tables, labels = ([pair[k + side] for pair in pairs for side in (0, 2)] for k in (0, 1))
    X = pd.concat(tables) if form == "frame" else np.vstack(tables)
    rows = np.split(np.arange(len(X)), np.cumsum([len(table) for table in tables])[:-1])
    folds = list(zip(rows[::2], rows[1::2], strict=True))
    theirs, y = GridSearchCV(model, _grid(model), cv=folds, refit=False), np.concatenate(labels)

    def cached():
        with tempfile.TemporaryDirectory() as folder:
            return clone(theirs).set_params(estimator__memory=folder).fit(X, y)

    others = {"scikit-learn GridSearchCV on given splits": lambda: theirs.fit(X, y)}
    return Contest(
        lambda: cs.tune_on_domains(model, _grid(model), pairs),
        others | ({"the same with a cached pipeline": cached} if form == "frame" else {}),
        error=lambda found: 1 - found.best_score_,
        measure="1 − best score",
        tie=1e-3,
    )


@register("adapting", "split_by_time", described(("frame", 270, 8), ("frame", 450_000, 8)))
def split_by_time(*shape):
    X, y, *_ = problem(*shape)
    days = np.random.default_rng(0).integers(2000, size=len(y))
    times = pd.Series(pd.Timestamp("2020") + pd.to_timedelta(days, "D"))

    def by_hand():
        old = (times < times.quantile(0.7)).to_numpy()
        return X[old], y[old], X[~old], y[~old]

    return Contest(lambda: cs.split_by_time(X, y, times), {"a pandas mask": by_hand}, goal=None)
