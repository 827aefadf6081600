"""The linear solver: `LogisticRatio` with a fixed penalty, and the paper's two classifiers.

Sizes count the rows of both samples together. A rival's rows are stacked before its clock starts,
and it runs at the loosest tolerance that ends within `GAP` of the minimum, found beforehand.
"""

from functools import partial

import numpy as np
from scipy import optimize, sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import ThreadpoolController

import covshift_nb as cs
from tools.breadth.contest import Contest, register
from tools.breadth.samples import draw, exact, named

GAP = 1e-6
BY_GAP = {"measure": "relative gap to the minimum", "tie": GAP}


def logistic_objective(rows, positive, C, model):
    coefficients = np.ravel(model.coef_).astype(np.float64)
    margins = np.where(positive, 1, -1) * (rows @ coefficients + model.intercept_)
    return np.logaddexp(0, -margins).sum() + coefficients @ coefficients / (2 * C)


def loosest(fit, gap):
    """`fit` at the loosest tolerance that is accurate enough, or else at the tightest."""
    for tol in (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7):
        if gap(fit(tol)) <= GAP:
            break
    return partial(fit, tol)


def logistic_solvers(rows, positive, C):
    """Functions from a tolerance to a fitted logistic regression, for the solvers that suit."""
    from glum import GeneralizedLinearRegressor

    def by_scikit_learn(solver, tol):
        # liblinear penalises the intercept, which a large scaling makes negligible.
        options = {"solver": solver, "tol": tol, "max_iter": 1000, "intercept_scaling": 10}
        return LogisticRegression(C=C, **options).fit(rows, positive)

    def by_glum(tol):
        options = {"alpha": 1 / (C * len(positive)), "l1_ratio": 0, "gradient_tol": tol}
        return GeneralizedLinearRegressor(family="binomial", **options).fit(rows, positive)

    tall = not sparse.issparse(rows) and rows.shape[1] <= 500
    names = ["lbfgs", "newton-cg", "newton-cholesky" if tall else "liblinear"]
    solvers = {f"scikit-learn {name}": partial(by_scikit_learn, name) for name in names}
    return solvers | ({"glum": by_glum} if tall else {})


@register(
    "weights",
    "LogisticRatio(C=1).fit",
    named(
        (360, 8, "frame"),
        (1800, 10, ""),
        (1800, 100, ""),
        (270, 5000, ""),
        (18_000, 300, ""),
        (27_000, 60, "correlated frame"),
        (180_000, 100, "float32"),
        (540_000, 15, "correlated float32 frame"),
        (5400, 100_000, "text"),
    ),
)
def fixed_logistic_ratio(n_rows, n_columns, form):
    X, _, X_target, stacked = draw(n_rows, n_columns, form)
    is_train = np.arange(n_rows) < X.shape[0]

    def ours(**options):
        return cs.LogisticRatio(1.0, standardize=False, **options).fit(X, X_target=X_target)

    objective = partial(logistic_objective, exact(stacked), is_train, 1.0)
    minimum = objective(ours(tol=1e-12))

    def gap(model):
        return objective(model) / minimum - 1

    solvers = logistic_solvers(stacked, is_train, 1.0)
    return Contest(ours, {name: loosest(fit, gap) for name, fit in solvers.items()}, gap, **BY_GAP)


def integrated_objective(flat, X, y, X_target, loss, C):
    """The integrated model's objective and gradient, as a careful user would write them."""
    v, w = flat.reshape(2, -1)
    f, f_target, z = X @ v[:-1] + v[-1], X_target @ v[:-1] + v[-1], y * (X @ w[:-1] + w[-1])
    losses = np.exp(-z) if loss == "exponential" else np.logaddexp(0, -z)
    slopes = -losses if loss == "exponential" else -expit(-z)
    omega = len(f) / len(f_target) * np.exp(-f)
    value = omega @ losses + np.logaddexp(0, -f).sum() + np.logaddexp(0, f_target).sum()
    by_f, by_target, by_z = -omega * losses - expit(-f), expit(f_target), omega * slopes * y
    by_v, by_w = by_f @ X + by_target @ X_target + v[:-1], by_z @ X + w[:-1] / C
    value += v[:-1] @ v[:-1] / 2 + w[:-1] @ w[:-1] / (2 * C)
    return value, np.concatenate([by_v, [by_f.sum() + by_target.sum()], by_w, [by_z.sum()]])


@register(
    "learners",
    "IntegratedClassifier.fit",
    named(
        (360, 8, "correlated", "exponential"),
        (1800, 10, "", "exponential"),
        (2700, 30, "correlated, log loss", "log_loss"),
        (18_000, 100, "", "exponential"),
        (18_000, 100, "frame, log loss", "log_loss"),
        (36_000, 50, "correlated float32 frame", "exponential"),
        (360_000, 30, "", "exponential"),
        (3600, 100_000, "text, C=30", "exponential", 30.0),
    ),
)
def integrated(n_rows, n_columns, form, loss, C=1.0):
    """No library has this model. The baseline stops at `GAP`, which takes knowing the minimum."""
    X, y, X_target, _ = draw(n_rows, n_columns, form)
    used = np.union1d(X.indices, X_target.indices) if sparse.issparse(X) else slice(None)
    problem = exact(X)[:, used], 2.0 * y - 1, exact(X_target)[:, used], loss, C
    threads = ThreadpoolController()

    def ours(**options):
        model = cs.IntegratedClassifier(loss, C=C, standardize=False, **options, C_shift=1.0)
        return model.fit(X, y, X_target=X_target)

    def stop_when_close(intermediate_result):
        if intermediate_result.fun < minimum * (1 + GAP):
            raise StopIteration

    def theirs(limit):
        start = np.zeros(2 * problem[0].shape[1] + 2)
        options = {"callback": stop_when_close, "options": {"ftol": 0, "gtol": 0}}
        with threads.limit(limits=limit):
            return optimize.minimize(
                integrated_objective, start, problem, "L-BFGS-B", jac=True, **options
            ).x

    def gap(fit):
        if isinstance(fit, cs.IntegratedClassifier):
            shift = np.r_[fit.shift_coef_[0, used], fit.shift_intercept_]
            fit = np.r_[shift, fit.coef_[0, used], fit.intercept_]
        return integrated_objective(fit, *problem)[0] / minimum - 1

    minimum = ours(tol=1e-12).objective_
    others = {
        "SciPy L-BFGS-B": partial(theirs, None),
        "SciPy L-BFGS-B, one thread": partial(theirs, 1),
    }
    return Contest(ours, others, gap, **BY_GAP, goal=None)


@register(
    "learners",
    "IntegratedClassifier.fit, beside not adapting",
    named((3600, 100_000, "text", "linear"), (900, 9, "RBF", "rbf"), (18_000, 9, "RBF", "rbf")),
)
def price_of_adapting(n_rows, n_columns, form, kernel):
    from sklearn.svm import SVC

    X, y, X_target, _ = draw(n_rows, n_columns, form)
    plain = SVC() if kernel == "rbf" else LogisticRegression(solver="liblinear")
    return Contest(
        lambda: cs.IntegratedClassifier(kernel=kernel, C=1.0, C_shift=1.0).fit(
            X, y, X_target=X_target
        ),
        {f"scikit-learn {type(plain).__name__}, unweighted": lambda: plain.fit(X, y)},
        goal=None,
    )


def scaled(model):
    return make_pipeline(StandardScaler(), model)


@register(
    "learners",
    "TwoStageClassifier.fit",
    named((540, 12, "frame"), (18_000, 40, "correlated"), (180_000, 20, "float32")),
)
def two_stage(n_rows, n_columns, form):
    """Both sides tune the discriminator's penalty, and are scored on target rows' labels."""
    X, y, _, _ = draw(2 * n_rows, n_columns, form)
    first = exact(X)[:, 0]
    in_target = np.random.default_rng(0).random(n_rows) < expit(first)
    X, y, X_target, y_target = X[~in_target], y[~in_target], X[in_target], y[in_target]
    stacked, sides = np.r_[X, X_target], np.sort(in_target)

    def theirs(solver):
        search = LogisticRegressionCV(scoring="neg_log_loss", solver=solver)
        odds = np.exp(scaled(search).fit(stacked, sides).decision_function(stacked[: len(y)]))
        model = scaled(LogisticRegression(solver=solver))
        return model.fit(X, y, logisticregression__sample_weight=odds / odds.mean())

    return Contest(
        lambda: cs.TwoStageClassifier("log_loss", C=1.0).fit(X, y, X_target=X_target),
        {f"scikit-learn {name}": partial(theirs, name) for name in ("lbfgs", "newton-cholesky")},
        lambda model: log_loss(y_target, model.predict_proba(X_target)),
        "log loss on the target",
        tie=0.005,
    )


PREDICTIONS = {
    "predict": named((360, 8, "frame", 2), (360_000, 30, "float32", 2)),
    "predict_proba": named(
        (360, 8, "", 2),
        (36_000, 100, "frame, 5 classes", 5),
        (360_000, 30, "", 2),
        (18_000, 100_000, "text", 2),
    ),
}


def prediction(method, n_rows, n_columns, form, n_classes):
    """Both classifiers predict by the same code. The rows predicted are the target's half."""
    X, y, X_target, _ = draw(n_rows, n_columns, form, n_classes)
    ours = cs.IntegratedClassifier(C=1.0, C_shift=1.0).fit(
        X[:2000], y[:2000], X_target=X_target[:2000]
    )
    theirs = LogisticRegression().fit(X[:2000], y[:2000])
    return Contest(
        partial(getattr(ours, method), X_target),
        {"scikit-learn LogisticRegression": partial(getattr(theirs, method), X_target)},
    )


for method, inputs in PREDICTIONS.items():
    register("learners", f"IntegratedClassifier.{method}", inputs)(partial(prediction, method))


@register("learners", "check_convexity", {"a loss given as a function": ()})
def check_convexity():
    margins = np.linspace(-20, 20, 4001)
    return Contest(
        lambda: cs.check_convexity(lambda z: np.cosh(1 - z)),
        {"the loss at each margin": lambda: [np.cosh(1 - z) for z in margins]},
        goal=None,
    )
