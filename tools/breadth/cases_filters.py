"""Feature scores and selection, the poster's classifiers, and the generators of data."""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.datasets import make_blobs
from sklearn.feature_selection import SelectFdr, SelectKBest, f_classif
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics import balanced_accuracy_score
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.model_selection import TunedThresholdClassifierCV, train_test_split
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.svm import SVC, LinearSVC

import covshift_nb as cs
from tools.breadth.contest import Contest, register

N_USEFUL = 8


def make_table(n_rows, n_columns, form="", seed=0):
    """Two classes that differ in the first few columns, in the form that the words describe."""
    generator = np.random.default_rng([seed, n_rows, n_columns])
    y = generator.integers(2, size=n_rows)
    useful = generator.normal(size=(n_rows, N_USEFUL)) + y[:, None] - 0.5
    if "sparse" in form:
        shape = n_rows, n_columns - N_USEFUL
        rest = sparse.random_array(shape, density=min(300 / n_columns, 0.004), rng=generator)
        X = sparse.hstack([sparse.csr_array(np.maximum(useful, 0)), rest], format="csr")
        return (X.sign() if "binary" in form else X), y
    X = generator.standard_normal((n_rows, n_columns), np.float32 if "float32" in form else float)
    X[:, :N_USEFUL] = useful
    if "discrete" in form or "binary" in form:
        X[:] = np.digitize(X, [0] if "binary" in form else [-0.5, 0.5])
    return (pd.DataFrame(X).add_prefix("x") if "frame" in form else X), y


def tables(*names):
    """Inputs for `register`, from names such as "270 × 40 float32 frame"."""
    parts = {name: [*name.replace(",", "").split(maxsplit=3), ""] for name in names}
    return {name: (int(part[0]), int(part[2]), part[3]) for name, part in parts.items()}


def largest_difference(truth, tie):
    return {
        "error": lambda result: np.abs(np.nan_to_num(result) - truth).max(),
        "measure": "largest difference",
        "tie": tie,
    }


def missed(scores):
    """The share of the useful columns that are not among as many best."""
    return np.mean(np.argsort(-np.nan_to_num(scores))[:N_USEFUL] >= N_USEFUL)


RANKING = {"error": missed, "measure": "useful columns missed", "tie": 0.13}


@register(
    "filters",
    "t_score",
    tables("270 × 40", "4,500 × 2,000 float32", "135,000 × 30 frame", "27,000 × 50,000 sparse"),
)
def t_score(*table):
    X, y = make_table(*table)
    return Contest(
        lambda: cs.t_score(X, y),
        {"scikit-learn f_classif": lambda: np.sqrt(np.abs(f_classif(X, y)[0]))},
        **largest_difference(np.nan_to_num(np.sqrt(f_classif(X.astype(float), y)[0])), 0.01),
    )


@register(
    "filters",
    "s2n_score",
    tables("360 × 25 float32 frame", "108 × 40,000", "720 × 150,000 sparse"),
)
def s2n_score(*table):
    X, y = make_table(*table)
    others = {"scikit-learn f_classif": lambda: f_classif(X, y)[0]}
    return Contest(lambda: cs.s2n_score(X, y), others, **RANKING)


@register(
    "filters",
    "positive_count_score",
    tables("450 × 60 binary", "18,000 × 400 binary float32", "3,600 × 90,000 binary sparse"),
)
def positive_count_score(*table):
    X, y = make_table(*table)
    return Contest(
        lambda: cs.positive_count_score(X, y),
        {"scikit-learn BernoulliNB": lambda: BernoulliNB().fit(X, y).feature_count_[1]},
        **largest_difference(X[y == 1].sum(axis=0), 0),
    )


def fast_select_score(X, y, n_neighbors):
    from fast_select import ReliefF

    return ReliefF(n_neighbors=n_neighbors, backend="cpu").fit(X, y).feature_importances_


@cache
def compile_relief():
    """The harness would take a long first call for the only one."""
    X, y = make_table(140, 70)
    fast_select_score(X, y, 1)
    for table in (X, sparse.csr_array(X)):
        cs.relief_score(table, y)
        cs.relieff_score(table, y)


def relief_rivals(X, y, n_neighbors):
    """No other library has Relief's ratio form, so ReliefF stands in. None takes sparse rows."""
    from skrebate import ReliefF

    dense = X.toarray() if sparse.issparse(X) else X
    compile_relief()
    rivals = {"fast-select": partial(fast_select_score, dense, y, n_neighbors)}
    if dense.size < 10_000:
        rivals["skrebate"] = lambda: ReliefF(n_neighbors=n_neighbors).fit(X, y).feature_importances_
    return rivals


@register(
    "filters",
    "relief_score",
    tables("225 × 120", "2,700 × 400 float32 frame", "10,800 × 20", "450 × 2,500 sparse"),
)
def relief_score(*table):
    X, y = make_table(*table)
    return Contest(lambda: cs.relief_score(X, y), relief_rivals(X, y, 4), **RANKING)


@register(
    "filters",
    "relieff_score",
    tables(
        "180 × 30",
        "315 × 250 frame",
        "99 × 9,000",
        "810 × 25 float32",
        "1,800 × 300 discrete",
        "2,250 × 1,500 float32",
        "9,900 × 40",
        "450 × 2,500 sparse",
    ),
)
def relieff_score(*table):
    X, y = make_table(*table)
    return Contest(lambda: cs.relieff_score(X, y), relief_rivals(X, y, 10), **RANKING)


def selection_error(selector):
    kept = selector.get_support()
    return (np.sum(~kept[:N_USEFUL]) + np.sum(kept[N_USEFUL:])) / N_USEFUL


SELECTION = {"error": selection_error, "measure": "wrong columns per useful one", "tie": 0.26}


@register(
    "filters",
    "FilterSelector(k).fit",
    tables("270 × 50 frame", "2,250 × 900 frame", "72,000 × 60 float32", "810 × 250,000 sparse"),
)
def select_count(*table):
    X, y = make_table(*table)
    return Contest(
        lambda: cs.FilterSelector(k=N_USEFUL).fit(X, y),
        {"scikit-learn SelectKBest": lambda: SelectKBest(k=N_USEFUL).fit(X, y)},
        **SELECTION,
    )


@register(
    "filters",
    "FilterSelector(fdr).fit",
    tables("315 × 60", "216 × 12,000 float32", "27,000 × 240 frame", "6,300 × 35,000 sparse"),
)
def select_rate(*table):
    X, y = make_table(*table)
    return Contest(
        lambda: cs.FilterSelector(fdr=0.05).fit(X, y),
        {"scikit-learn SelectFdr": lambda: SelectFdr(alpha=0.05).fit(X, y)},
        **SELECTION,
    )


@register(
    "filters",
    "FilterSelector.transform",
    tables("270 × 50", "2,250 × 900 frame", "72,000 × 60 float32", "7,200 × 30,000 sparse"),
)
def select_transform(*table):
    X, y = make_table(*table)
    count = X.shape[1] // 5
    ours, theirs = cs.FilterSelector("t", k=count).fit(X, y), SelectKBest(k=count).fit(X, y)
    return Contest(
        lambda: ours.transform(X), {"scikit-learn SelectKBest": lambda: theirs.transform(X)}
    )


class ShrunkSVC(BaseEstimator):
    """The toolbox's recipe in scikit-learn: a hard margin on the kernel plus a diagonal."""

    def __init__(self, kernel, shrinkage=1.0):
        self.kernel, self.shrinkage = kernel, shrinkage

    def fit(self, X, y):
        matrix = self.kernel(X)
        matrix[np.diag_indices_from(matrix)] += self.shrinkage
        self.svc_ = SVC(kernel="precomputed", C=1e6).fit(matrix, y)
        self.vectors_ = (np.asarray(X) if hasattr(X, "columns") else X)[self.svc_.support_]
        return self

    def predict(self, X):
        scores = self.kernel(X, self.vectors_) @ self.svc_.dual_coef_[0] + self.svc_.intercept_
        return (scores > 0).astype(int)


def machines(n_rows, n_columns, form):
    """Our SVM with the kernel that the words name, and scikit-learn's routes to the same model."""
    gamma = 1 / n_columns
    linear = LinearSVC(C=0.5, intercept_scaling=10)
    if "Gaussian" in form:
        ours, kernel = cs.ShrinkageSVC(degree=0, gamma=gamma), partial(rbf_kernel, gamma=gamma)
        on_columns = make_pipeline(Nystroem(gamma=gamma, n_components=1000, random_state=0), linear)
        others = {"scikit-learn Nystroem, LinearSVC": on_columns} if n_rows > 10_000 else {}
    else:
        degree = 3 if "cubic" in form else 1
        ours, kernel = (
            cs.ShrinkageSVC(degree=degree),
            partial(polynomial_kernel, degree=degree, gamma=1),
        )
        others = {"scikit-learn LinearSVC": linear} if degree == 1 else {}
    if n_rows <= 10_000:
        others["scikit-learn SVC"] = ShrunkSVC(kernel)
    return ours, others


def split_table(n_rows, n_columns, form):
    """Training rows, and 2,000 more to score on; of about unit length unless for a Gaussian."""
    X, y = make_table(n_rows + 2000, n_columns, form)
    X = X / n_columns**0.5 if "cubic" in form else X
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


def fit_contest(ours, others, X, y, X_new, y_new):
    return Contest(
        partial(ours.fit, X, y),
        {name: partial(model.fit, X, y) for name, model in others.items()},
        error=lambda model: 1 - balanced_accuracy_score(y_new, model.predict(X_new)),
        measure="held-out balanced error",
        tie=0.01,
    )


def predict_contest(ours, others, X, y, *_):
    return Contest(
        partial(ours.fit(X, y).predict, X),
        {name: partial(model.fit(X, y).predict, X) for name, model in others.items()},
    )


@register(
    "filters",
    "ShrinkageSVC.fit",
    tables(
        "270 × 20 Gaussian",
        "135 × 3,000 cubic",
        "1,350 × 50 cubic float32",
        "3,600 × 30 Gaussian frame",
        "10,800 × 20 Gaussian",
        "360 × 30 linear",
        "54,000 × 80 linear",
        "2,700 × 40,000 linear sparse",
    ),
)
def svm_fit(*table):
    return fit_contest(*machines(*table), *split_table(*table))


@register(
    "filters",
    "ShrinkageSVC.predict",
    tables("270 × 20 Gaussian", "3,600 × 30 Gaussian", "54,000 × 80 linear"),
)
def svm_predict(*table):
    return predict_contest(*machines(*table), *split_table(*table))


def bayes(form):
    rival = BernoulliNB() if "binary" in form else GaussianNB()
    return cs.PooledNaiveBayes(), {f"scikit-learn {type(rival).__name__}": rival}


BAYES_TABLES = tables("360 × 30", "45,000 × 100 float32 frame", "5,400 × 50,000 binary sparse")


@register("filters", "PooledNaiveBayes.fit", BAYES_TABLES | tables("2,700 × 700 binary"))
def bayes_fit(*table):
    return fit_contest(*bayes(table[2]), *split_table(*table))


@register("filters", "PooledNaiveBayes.predict", BAYES_TABLES)
def bayes_predict(*table):
    return predict_contest(*bayes(table[2]), *split_table(*table))


def thresholds(cv):
    """Both around the same classifier, so that only the choice of the threshold differs."""
    model = cs.PooledNaiveBayes()
    rival = TunedThresholdClassifierCV(model, cv=cv or [(slice(None), slice(None))], refit=bool(cv))
    return cs.BalancedThreshold(model, cv), {"scikit-learn TunedThresholdClassifierCV": rival}


@register("filters", "BalancedThreshold.fit", tables("360 × 30", "18,000 × 40 frame five folds"))
def threshold_fit(*table):
    return fit_contest(*thresholds(5 if "folds" in table[2] else None), *split_table(*table))


@register("filters", "BalancedThreshold.predict", tables("360 × 30", "18,000 × 40 frame"))
def threshold_predict(*table):
    return predict_contest(*thresholds(None), *split_table(*table))


@register(
    "filters",
    "balanced_error_rate",
    {
        "20,000 strings": (20_000, ["elm", "oak", "yew"]),
        "500,000 labels": (500_000, [-1, 1]),
    },
)
def balanced_error_rate(n_rows, classes):
    truth, guess = np.random.default_rng(0).choice(classes, (2, n_rows))
    return Contest(
        lambda: cs.balanced_error_rate(truth, guess),
        {"scikit-learn balanced_accuracy_score": lambda: 1 - balanced_accuracy_score(truth, guess)},
        **largest_difference(1 - balanced_accuracy_score(truth, guess), 1e-12),
        goal=None,  # ours is that very function, subtracted from 1
    )


@register(
    "filters",
    "nips2003_pipeline.fit",
    {
        "360 × 25,000 sparse, DEXTER's chain": ("dexter", 360, 25_000, "sparse"),
        "1,350 × 400, MADELON's chain": ("madelon", 1350, 400, ""),
    },
)
def chain_fit(name, *table):
    ours = cs.nips2003_pipeline(name)
    if name == "dexter":
        steps = SelectKBest(k=4500), Normalizer(), LinearSVC(C=1, intercept_scaling=10)
    else:
        compile_relief()
        select = SelectKBest(partial(fast_select_score, n_neighbors=4), k=15)
        steps = select, clone(ours["scale"]), ShrunkSVC(partial(rbf_kernel, gamma=1))
    rival = "scikit-learn" if name == "dexter" else "fast-select, scikit-learn"
    return fit_contest(ours, {rival: make_pipeline(*steps)}, *split_table(*table))


@register("datasets", "make_shift", {"270 × 5": (270, 5), "180,000 × 20": (180_000, 20)})
def make_shift(n_rows, n_columns):
    baseline = partial(make_blobs, 2 * n_rows, n_columns, random_state=0)
    return Contest(
        lambda: cs.datasets.make_shift("clusters", n_rows, n_columns=n_columns),
        {"scikit-learn make_blobs, with no weights": baseline},
        goal=None,
    )


@register("datasets", "make_selection_bias", tables("360 × 10 frame", "45,000 × 12 frame"))
def make_selection_bias(*table):
    X, y = make_table(*table)
    return Contest(
        lambda: cs.datasets.make_selection_bias(X, y),
        {"scikit-learn train_test_split, with no bias": lambda: train_test_split(X, y)},
        goal=None,
    )
