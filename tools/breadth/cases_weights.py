"""The density ratios with their defaults, and the checks on weights.

Sizes are rows a side. The weight error is the mean squared distance from the true ratio over that
of uniform weights, so 1 is no better than doing nothing. Rivals search a grid of bandwidths
wherever they can.
"""

import os
import tempfile
from functools import cache, partial
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import covshift_nb as cs
from tools.breadth.contest import Contest, Measured, register
from tools.breadth.samples import draw, exact, in_form, named

ADAPT_SCRIPT = """
import re, sys, time, numpy as np
from adapt import instance_based
def mib(field):
    return int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1024
for line in sys.stdin:
    name, path = line.rstrip().split(maxsplit=1)
    X, X_target, gammas, ridges = np.load(path).values()
    options = {
        "KMM": {"gamma": 1 / X.shape[1]},
        "KLIEP": {"gamma": list(gammas)},
        "ULSIF": {"gamma": list(gammas), "lambdas": list(ridges)},
    }
    method = getattr(instance_based, name)(verbose=0, random_state=0, **options[name])
    np.random.seed(0)
    open("/proc/self/clear_refs", "w").write("5")
    before, start = mib("VmRSS"), time.perf_counter()
    weights = method.fit_weights(X, X_target)
    np.savez(path, weights, time.perf_counter() - start, mib("VmHWM") - before)
    print("done", flush=True)
"""
RIDGES = [0.001, 0.01, 0.1, 1]


def gammas(X):
    return [factor / X.shape[1] for factor in (0.05, 0.15, 0.5, 1.5, 5)]


def stacked(X, X_target):
    raw = isinstance(X, pd.DataFrame) and "category" in X
    rows = pd.concat([X, X_target]) if raw else np.r_[X, X_target]
    return rows, np.repeat([1, -1], [len(X), len(X_target)])


def by_skada(name, X, X_target):
    import skada

    adapter = {
        "KMM": skada.KMMReweightAdapter(gamma=1 / X.shape[1]),
        "KLIEP": skada.KLIEPReweightAdapter(gammas(X), random_state=0),
        "KDERatio": skada.DensityReweightAdapter(),
    }[name]
    rows, domains = stacked(exact(X), exact(X_target))  # its KMM is slower in single precision
    adapter.fit(rows, sample_domain=domains)
    return adapter.compute_weights(rows, sample_domain=domains)[: len(X)]


def fit_densratio(name, X, X_target):
    """With the grid that the other libraries get, which is far quicker than densratio's own."""
    import densratio

    np.random.seed(0)  # noqa: NPY002 (densratio draws from the global generator)
    options = {"sigma": [(2 * gamma) ** -0.5 for gamma in gammas(X)]}
    if name == "ULSIF":
        name, options = "uLSIF", options | {"lambda_": RIDGES}
    return densratio.densratio(exact(X_target), exact(X), name, verbose=False, **options)


def by_densratio(name, X, X_target):
    return fit_densratio(name, X, X_target).compute_density_ratio(exact(X))


@cache
def adapt_process():
    """adapt runs in an environment of its own, and takes seconds to start. It ends when we do."""
    command = [os.environ["ADAPT_PYTHON"], "-c", ADAPT_SCRIPT]
    return Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, text=True)


def by_adapt(name, X, X_target):
    process = adapt_process()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.npz")
        np.savez(path, exact(X), exact(X_target), gammas(X), RIDGES)
        print(name, path, file=process.stdin, flush=True)
        if "done\n" not in process.stdout:  # reads up to that line
            raise RuntimeError(f"adapt's {name} failed in {os.environ['ADAPT_PYTHON']}.")
        weights, seconds, peak = np.load(path).values()
    return Measured(weights, float(seconds), float(peak))


def by_discriminator(classifier, X, X_target):
    rows, sides = stacked(X, X_target)
    probability = classifier.fit(rows, sides).predict_proba(rows[: len(X)])[:, 0]
    return probability / (1 - probability).clip(1e-3)


def boosting():
    booster = HistGradientBoostingClassifier(early_stopping=True, max_leaf_nodes=8, random_state=0)
    return CalibratedClassifierCV(booster)


def shift(n_rows, n_columns, form):
    """Tables of the kind of shift that `form` begins with, and their true weights."""
    kind = form.split()[0]
    X, X_target, truth = cs.datasets.make_shift(kind, n_rows, n_columns=n_columns, random_state=77)
    X, X_target = in_form(X, form), in_form(X_target, form)
    if "raw" in form:
        generator = np.random.default_rng(77)
        for table in (X, X_target):
            table["category"] = pd.Categorical(generator.integers(50, size=n_rows).astype(str))
            table["gaps"] = np.where(
                generator.random(n_rows) < 0.1, np.nan, generator.random(n_rows)
            )
    return X, X_target, truth


def by_weight_error(ours, others, truth, goal=2.0):
    def error(weights):
        weights, scaled = np.ravel(weights), truth / truth.mean()
        return np.mean((weights / weights.mean() - scaled) ** 2) / scaled.var()

    return Contest(ours, others, error, "weight error", tie=0.02, goal=goal)


def fitted_weights(ratio, X, X_target):
    return ratio.fit(X, X_target=X_target).weights_


KERNEL_RIVALS = {
    "KMM": {"skada": by_skada, "adapt": by_adapt},
    "KLIEP": {"skada": by_skada, "densratio": by_densratio, "adapt": by_adapt},
    "ULSIF": {"densratio": by_densratio, "adapt": by_adapt},
    "KDERatio": {"skada": by_skada},
}
SMALL, MEDIUM = (270, 4, "mean frame"), (1800, 8, "spread")
LARGE = (5400, 12, "clusters float32")
KERNEL_INPUTS = {
    "KMM": named(SMALL, MEDIUM, (4000, *LARGE[1:])),
    "KLIEP": named(SMALL, MEDIUM, LARGE),
    "ULSIF": named(SMALL, MEDIUM, LARGE),
    "KDERatio": named(SMALL, (5400, 3, "clusters float32")),
}


def kernel_ratio(name, n_rows, n_columns, form):
    X, X_target, truth = shift(n_rows, n_columns, form)
    others = {
        f"{library} {name}": partial(fit, name, X, X_target)
        for library, fit in KERNEL_RIVALS[name].items()
        if library != "adapt" or "ADAPT_PYTHON" in os.environ
    }
    ours = partial(fitted_weights, getattr(cs, name)(), X, X_target)
    return by_weight_error(ours, others, truth, goal=2.0 if name == "KDERatio" else 20.0)


for name, inputs in KERNEL_INPUTS.items():
    register("weights", f"{name}.fit", inputs)(partial(kernel_ratio, name))


@register("weights", "KMM(smooth=False).fit", named((*SMALL, 0.05), (3600, 5, "spread", 0.5)))
def plain_kmm(n_rows, n_columns, form, tol):
    """skada's program, judged on the exact kernel. `tol` is tight enough to pass its answer."""
    X, X_target, _ = shift(n_rows, n_columns, form)
    K, cross = rbf_kernel(X), rbf_kernel(X, X_target).mean(axis=1)
    constant = rbf_kernel(X_target).mean()

    def distance(weights):
        return weights @ K @ weights / n_rows**2 - 2 * weights @ cross / n_rows + constant

    ours = cs.KMM(smooth=False, gamma=1 / n_columns, standardize=False, max_weight=1000, tol=tol)
    return Contest(
        partial(fitted_weights, ours, X, X_target),
        {"skada KMM": partial(by_skada, "KMM", X, X_target)},
        lambda weights: distance(weights) / distance(np.ones(n_rows)),
        "share of the means' squared distance left",
        goal=20.0,
    )


@register(
    "weights", "LogisticRatio.fit", named(SMALL, (4500, 40, "mean"), (90_000, 20, "mean float32"))
)
def logistic_ratio(n_rows, n_columns, form):
    X, X_target, truth = shift(n_rows, n_columns, form)
    others = {}
    for solver in ("lbfgs", "newton-cholesky"):
        search = LogisticRegressionCV(scoring="neg_log_loss", solver=solver)
        model = make_pipeline(StandardScaler(), search)
        others[f"scikit-learn tuned {solver}"] = partial(by_discriminator, model, X, X_target)
    return by_weight_error(partial(fitted_weights, cs.LogisticRatio(), X, X_target), others, truth)


def blend(fit, n_rows, n_columns, form):
    X, X_target, truth = shift(n_rows, n_columns, form)
    others = {
        "scikit-learn calibrated boosting": partial(by_discriminator, boosting(), X, X_target)
    }
    return by_weight_error(partial(fit, X, X_target), others, truth)


register(
    "weights",
    "AutoRatio.fit, importance_weights",
    named(
        SMALL,
        (2700, 8, "interaction"),
        (1350, 300, "sparse"),
        (18_000, 10, "skewed float32 raw frame"),
        (90_000, 10, "spread"),
    ),
)(partial(blend, lambda X, X_target: cs.importance_weights(X, X_target=X_target)))
register("weights", "ClassifierRatio.fit", named(SMALL, (18_000, 10, "skewed float32")))(
    partial(blend, partial(fitted_weights, cs.ClassifierRatio()))
)


@register("weights", "AutoRatio.fit on text", named((2700, 100_000, "text")))
def text_ratio(n_rows, n_columns, form):
    X, _, X_target, rows = draw(2 * n_rows, n_columns, form)
    search = LogisticRegressionCV(Cs=5, scoring="neg_log_loss", solver="liblinear")
    return Contest(
        lambda: cs.AutoRatio().fit(X, X_target=X_target),
        {"scikit-learn tuned liblinear": lambda: search.fit(rows, np.arange(2 * n_rows) < n_rows)},
        goal=None,
    )


@register("weights", "propensity_weights", named((540, 4, "frame"), (36_000, 10, "float32")))
def propensity_weights(n_rows, n_columns, form):
    generator = np.random.default_rng(77)
    rows = generator.normal(size=(n_rows, n_columns))
    chance = 0.1 + 0.8 * expit(2 * rows[:, 0] - rows[:, 1])
    X, selected = in_form(rows, form), generator.random(n_rows) < chance

    def theirs():
        return 1 / boosting().fit(X, selected).predict_proba(X[selected])[:, 1]

    others = {"scikit-learn calibrated boosting": theirs}
    return by_weight_error(lambda: cs.propensity_weights(X, selected), others, 1 / chance[selected])


def new_rows(name, n_rows, n_columns, form):
    """Fitted on 500 rows a side, then asked about `n_rows`. The fits' errors are judged above."""
    X, X_target, _ = shift(max(n_rows, 500), n_columns, form)
    few, new = (X[:500], X_target[:500]), X[:n_rows]
    ours = partial(getattr(cs, name)().fit(few[0], X_target=few[1]).predict_weights, new)
    if name == "ULSIF":
        fit = fit_densratio(name, *few)
        others = {"densratio": lambda: fit.compute_density_ratio(exact(new))}
    else:
        model = (LogisticRegression() if name == "LogisticRatio" else boosting()).fit(
            *stacked(*few)
        )
        others = {"scikit-learn": lambda: 1 / model.predict_proba(new)[:, 1] - 1}
    return Contest(ours, others)


NEW_ROWS = named((180, 6, "mean frame"), (90_000, 20, "mean float32"))
for name in ("LogisticRatio", "ULSIF", "AutoRatio"):
    register("weights", f"{name}.predict_weights", NEW_ROWS)(partial(new_rows, name))

FORMULAS = {
    "effective_sample_size": ("the bare formula", lambda w: w.sum() ** 2 / (w @ w)),
    "normalize_weights": ("the bare formula", lambda w: w / w.mean()),
    "tail_index": (
        "SciPy genpareto.fit",
        lambda w: stats.genpareto.fit(np.sort(w)[-int(3 * np.sqrt(len(w))) :]),
    ),
}


def weight_check(name, n_rows):
    weights, (baseline, formula) = np.random.default_rng(77).lognormal(size=n_rows), FORMULAS[name]
    ours = partial(getattr(cs, name), weights)
    return Contest(ours, {baseline: partial(formula, weights)}, goal=None)


for name in FORMULAS:
    register("weights", name, {"500": (500,), "1,000,000": (10**6,)})(partial(weight_check, name))
