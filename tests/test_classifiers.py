"""The integrated and two-stage classifiers, against independent solvers and awkward input."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

import covshift_nb as cs
from covshift_nb.core import design

pytestmark = pytest.mark.filterwarnings("error")
LOSSES = ["exponential", "log_loss"]


@pytest.fixture(params=[cs.IntegratedClassifier, cs.TwoStageClassifier])
def learner(request):
    return request.param()


def problem(n_rows=200, n_columns=4, n_classes=2, density=None, seed=0):
    generator = np.random.default_rng(seed)
    rows = generator.normal(size=(2 * n_rows, n_columns))
    rows[n_rows:] += 0.5 / np.sqrt(n_columns)
    if density:
        rows = sparse.csr_array(rows * (generator.random(rows.shape) < density))
    scores = rows @ generator.normal(size=(n_columns, n_classes)) / np.sqrt(n_columns)
    y = (scores + generator.gumbel(size=scores.shape)).argmax(axis=1)
    return rows[:n_rows], y[:n_rows], rows[n_rows + 20 :]


def reference(flat, X, y, X_target, loss, C, C_shift):
    """Problem 1 and its gradient, written without the package."""
    parameters = flat.reshape(-1, X.shape[1] + 1)
    (v, v0), (w, w0) = (parameters[0, :-1], parameters[0, -1]), np.split(parameters[1:], [-1], 1)
    signs = np.where(y[:, None] == ([1] if len(w) == 1 else np.arange(len(w))), 1, -1)
    f, f_target, z = X @ v + v0, X_target @ v + v0, signs * (X @ w.T + w0.T)
    losses, slopes = (
        (np.exp(-z), -np.exp(-z)) if loss == "exponential" else (np.logaddexp(0, -z), -expit(-z))
    )
    omega = X.shape[0] / X_target.shape[0] * np.exp(-f)
    value = omega @ losses.sum(1) + np.logaddexp(0, -f).sum() + np.logaddexp(0, f_target).sum()
    by_f, by_g = -omega * losses.sum(1) - expit(-f), omega[:, None] * slopes * signs
    by_v = X.T @ by_f + X_target.T @ expit(f_target) + v / C_shift
    gradient = [
        np.append(by_v, by_f.sum() + expit(f_target).sum()),
        np.column_stack([(X.T @ by_g).T + w / C, by_g.sum(0)]).ravel(),
    ]
    return value + (w**2).sum() / (2 * C) + v @ v / (2 * C_shift), np.concatenate(gradient)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"n_classes": 4},
        {"n_rows": 12_000, "n_columns": 40},
        {"n_rows": 60, "n_columns": 600},
        {"n_rows": 500, "n_columns": 400},
        {"n_columns": 10, "density": 0.5},
        {"n_rows": 1000, "n_columns": 3000, "density": 0.01},
        {"n_rows": 300, "n_columns": 500, "density": 0.05, "n_classes": 5},
    ],
    ids=str,
)
def test_the_objective_equals_an_independent_optimisers(loss, shape):
    X, y, X_target = problem(**shape)
    model = cs.IntegratedClassifier(loss, C=0.5, C_shift=0.1, standardize=False)
    model.fit(X, y, X_target=X_target)
    shift = np.append(model.shift_coef_, model.shift_intercept_)
    ours = np.append(shift, np.column_stack([model.coef_, model.intercept_]))
    arguments = X, y, X_target, loss, 0.5, 0.1
    options = {"ftol": 1e-14, "gtol": 1e-8, "maxiter": 5000}
    with np.errstate(over="ignore", invalid="ignore"):
        theirs = optimize.minimize(
            reference, 0 * ours, arguments, "L-BFGS-B", True, options=options
        )
    assert model.converged_
    assert reference(ours, *arguments)[0] == pytest.approx(theirs.fun, rel=1e-7)
    assert model.objective_ == pytest.approx(theirs.fun, rel=1e-6)
    omega = X.shape[0] / X_target.shape[0] * np.exp(-X @ shift[:-1] - shift[-1])
    assert_allclose(model.weights_, omega)


@pytest.mark.parametrize("seed", range(25))
def test_the_logistic_ratio_reaches_the_optimum_on_rough_tables(seed):
    generator = np.random.default_rng(seed)
    n_rows, n_columns = generator.choice([60, 3000, 20_000]), generator.choice([2, 12, 45])
    rows = generator.standard_t(generator.choice([2, 30]), size=(n_rows, n_columns))
    rows[n_rows // 3 :, 0] += generator.choice([0, 1, 6])
    rows[:, 0] = rows[:, 1] + generator.choice([1e-4, 1]) * rows[:, 0]
    rows = np.column_stack([rows, generator.random(n_rows) < 3 / n_rows])
    rows *= 10.0 ** generator.uniform(-1, 2, n_columns + 1)
    C, is_train = 10.0 ** generator.uniform(-3, 4), np.arange(n_rows) < n_rows // 3
    with warnings.catch_warnings(action="ignore", category=cs.OverlapWarning):
        ratio = cs.LogisticRatio(C, standardize=False).fit(rows[is_train], X_target=rows[~is_train])
    assert distance_to_minimum(ratio, rows, is_train) < 1e-6


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("shape", [{}, {"n_classes": 3}, {"n_columns": 300, "density": 0.05}])
def test_a_linear_kernel_equals_the_primal(learner, loss, shape):
    X, y, X_target = problem(**shape)
    if isinstance(learner, cs.TwoStageClassifier):
        learner.set_params(ratio=cs.LogisticRatio(0.1))
    primal = (
        learner.set_params(loss=loss, tol=1e-12)
        .fit(X, y, X_target=X_target)
        .decision_function(X_target)
    )
    learner.set_params(kernel="poly", degree=1, gamma=1.0, coef0=0.0).fit(X, y, X_target=X_target)
    assert_allclose(learner.decision_function(X_target), primal, atol=1e-5)
    assert not hasattr(learner, "coef_")


def test_low_rank_is_close_to_exact_whether_stored_or_recomputed(monkeypatch):
    X, y, X_target = problem(400, 2)
    model = cs.IntegratedClassifier(kernel="rbf", C=1, C_shift=1, tol=1e-12)  # the steps differ
    exact = model.fit(X, y, X_target=X_target).predict_proba(X_target)
    stored = model.set_params(n_components=150).fit(X, y, X_target=X_target).predict_proba(X_target)
    assert np.abs(stored - exact).mean() < 1e-3
    monkeypatch.setattr(design, "STORED_FEATURES", 0)
    assert_allclose(model.fit(X, y, X_target=X_target).predict_proba(X_target), stored, atol=1e-6)


@pytest.mark.parametrize("method", [cs.IntegratedClassifier, cs.TwoStageClassifier, cs.KMM])
def test_a_huge_exact_kernel_is_refused_at_once(method, monkeypatch):
    X, y, X_target = problem(10_000, 2)
    monkeypatch.delattr(design, "fit_feature_map")  # no kernel matrix may be formed first
    with pytest.raises(ValueError, match="limit is 15000"):
        method(kernel="rbf", n_components=10**6).fit(X, y, X_target=X_target)


@pytest.mark.parametrize(
    "labels", [[-1, 0, 1], [-1, 1], ["no", "yes"], [False, True], np.array([False, True], object)]
)
def test_labels_come_back_as_given(learner, labels):
    X, codes, X_target = problem(n_classes=len(labels))
    expected = clone(learner).fit(X, codes, X_target=X_target).predict(X_target)
    learner.fit(X, np.asarray(labels)[codes], X_target=X_target)
    assert_array_equal(learner.classes_, labels)
    assert_array_equal(learner.predict(X_target), np.asarray(labels)[expected])


def test_without_a_target_it_is_logistic_regression(learner):
    X, y, _ = problem()
    with pytest.warns(cs.NoTargetWarning) as caught:
        learner.set_params(loss="log_loss", C=1, standardize=False).fit(X, y)
    assert caught[0].filename == __file__
    assert_allclose(learner.coef_, LogisticRegression(tol=1e-10).fit(X, y).coef_, atol=1e-6)


def test_coefficients_are_in_the_inputs_units(learner):
    X, y, X_target = problem()
    expected, units = clone(learner).fit(X, y, X_target=X_target), np.array([1e-6, 1, 1e3, 1e6])
    learner.fit((X + 1e4) * units, y, X_target=(X_target + 1e4) * units)
    assert_allclose(learner.coef_ * units, expected.coef_, atol=1e-7)
    scores = (X + 1e4) * units @ learner.coef_[0] + learner.intercept_
    assert_allclose(scores, expected.decision_function(X), atol=1e-6)


def test_frames_and_single_precision(learner):
    X, y, X_target = problem()
    expected = clone(learner).fit(X, y, X_target=X_target).predict_proba(X_target)
    X, X_target = (
        pd.DataFrame(rows, columns=list("abcd"), dtype="float32") for rows in (X, X_target)
    )
    learner.fit(X, y, X_target=X_target[list("dcba")])
    assert_allclose(learner.predict_proba(X_target[list("badc")]), expected, atol=1e-5)
    with pytest.raises(ValueError, match="'d'"):
        learner.fit(X, y, X_target=X_target[list("abc")])


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("C", [1.0, 1e8])
def test_separable_classes_in_distant_domains_do_not_overflow(learner, loss, C):
    X, _, X_target = problem()
    learner.set_params(loss=loss, C=C, standardize=False)
    with pytest.warns(cs.OverlapWarning):
        learner.fit(100 * X, X[:, 0] > 0, X_target=100 * (X_target + 20))
    assert np.isfinite(learner.weights_).all()
    assert_allclose(learner.predict_proba(1e6 * X_target).sum(axis=1), 1)


@pytest.mark.parametrize("routing", [False, True])
def test_a_search_over_a_pipeline_sees_the_whole_scaled_target(learner, routing):
    X, y, X_target = problem()
    X, X_target = 50 + 10 * X[:180], 50 + 10 * X_target
    pipeline = cs.make_pipeline(StandardScaler(), learner.set_params(standardize=False))
    with sklearn.config_context(enable_metadata_routing=routing):
        search = GridSearchCV(pipeline, {f"{pipeline.steps[-1][0]}__C": [0.3]}, error_score="raise")
        search.fit(X, y[:180], X_target=cs.Target(X_target))
    scale = StandardScaler().fit(X).transform
    by_hand = clone(learner).set_params(C=0.3).fit(scale(X), y[:180], X_target=scale(X_target))
    assert_allclose(search.best_estimator_[-1].coef_, by_hand.coef_)


@pytest.mark.parametrize(
    "bad", [{"C": 0}, {"C": "best"}, {"loss": "hinge"}, {"kernel": "x"}, {"gamma": -1}, {"tol": -1}]
)
def test_bad_parameters_are_named(learner, bad):
    X, y, X_target = problem()
    with pytest.raises(ValueError, match=next(iter(bad))):
        learner.set_params(**bad).fit(X, y, X_target=X_target)


def distance_to_minimum(ratio, rows, is_train):
    """The exact Newton decrement of a logistic ratio's objective, relative to its value."""
    rows = np.column_stack([rows, np.ones(len(rows))])
    ridge = np.append(np.full(rows.shape[1] - 1, 1 / ratio.C), 0)
    parameters = np.append(ratio.coef_, ratio.intercept_)
    scores = rows @ parameters
    gradient = (expit(scores) - is_train) @ rows + ridge * parameters
    hessian = (rows.T * expit(scores) * expit(-scores)) @ rows + np.diag(ridge)
    value = np.logaddexp(0, np.where(is_train, -scores, scores)).sum() + ridge @ parameters**2 / 2
    return gradient @ np.linalg.solve(hessian, gradient) / 2 / value


@pytest.mark.parametrize("n_summed", [1, 30])
@pytest.mark.parametrize("gap", [1e-4, 0.05])
def test_a_shift_hidden_among_unrelated_columns_is_found(n_summed, gap):
    generator, is_train = np.random.default_rng(0), np.arange(12_000) < 6000
    rows = generator.normal(size=(12_000, 150))
    rows[:, 0] = rows[:, 1 : 1 + n_summed].sum(axis=1) + gap * (rows[:, 0] + is_train)
    ratio = cs.LogisticRatio(1e8, standardize=False).fit(rows[is_train], X_target=rows[~is_train])
    assert distance_to_minimum(ratio, rows, is_train) < 1e-7


@pytest.mark.parametrize("tol", [1e-7, 1e-12])
@pytest.mark.parametrize("order", "CF")
def test_large_single_precision_tables_reach_the_tolerance(order, tol):
    generator, is_train = np.random.default_rng(0), np.arange(40_000) < 20_000
    rows = 50 + generator.normal(size=(40_000, 30)).cumsum(axis=1) + 0.5 * is_train[:, None]
    rows = np.asarray(rows, dtype=np.float32, order=order)
    ratio = cs.LogisticRatio(1.0, standardize=False, tol=tol)
    ratio.fit(rows[:20_000], X_target=rows[20_000:])
    assert distance_to_minimum(ratio, rows, is_train) < tol
    assert_allclose(ratio.predict_weights(rows)[:20_000], ratio.weights_, rtol=1e-4)


@pytest.mark.parametrize("form", [np.asarray, np.float32, pd.DataFrame])
def test_a_large_table_is_not_copied(form):
    X, y, X_target = problem(40_000, 100)
    X, X_target, model = (
        form(X),
        form(X_target),
        cs.IntegratedClassifier(C=1, C_shift=1, standardize=False),
    )
    tracemalloc.start()
    model.fit(X, y, X_target=X_target).predict(X_target)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.75 * 2 * np.asarray(X).nbytes


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_non_finite_rows_get_no_prediction(kernel, form, bad):
    X, y, X_target = problem(50)
    X[:, 0] = X_target[:, 0] = 0  # so that its coefficient is zero
    model = cs.IntegratedClassifier(kernel=kernel).fit(form(X), y, X_target=form(X_target))
    ratio = cs.LogisticRatio(1.0, kernel=kernel).fit(form(X), X_target=form(X_target))
    for column in (0, 1):
        broken = X.copy()
        broken[7, column] = bad
        for predict in (model.predict, model.predict_proba, ratio.predict_weights):
            with pytest.raises(ValueError, match="X contains"):
                predict(form(broken))


def test_equal_rows_get_equal_weights(learner):
    X, y, X_target = problem(50)
    learner.fit(X.repeat(4, axis=0), y.repeat(4), X_target=X_target)
    assert learner.converged_
    assert_allclose(learner.weights_, learner.weights_[::4].repeat(4))


def test_the_global_generator_is_neither_read_nor_moved(learner):
    X, y, X_target = problem()
    results = []
    for seed in (1, 2):
        np.random.seed(seed)  # noqa: NPY002
        learner.set_params(kernel="rbf", n_components=20).fit(X, y, X_target=X_target)
        results.append(learner.decision_function(X_target))
        assert np.random.random() == np.random.RandomState(seed).random()  # noqa: NPY002
    assert_array_equal(*results)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [([np.nan] * 50, "NaN"), ([-1] * 50, "negative"), ([0] * 50, "zeros"), ([1] * 49, "length")],
)
def test_bad_sample_weight_is_named(learner, weights, cause):
    X, y, X_target = problem(50)
    with pytest.raises(ValueError, match=cause):
        learner.fit(X, y, X_target=X_target, sample_weight=weights)


def test_sparse_text_stays_sparse(learner):
    words = sparse.random_array((400, 200_000), density=3e-4, format="csr", rng=0)
    tracemalloc.start()
    learner.fit(words[:200], np.arange(200) % 2, X_target=words[200:]).predict(words)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.05 * 400 * 200_000 * 8


@pytest.mark.parametrize("n_classes", [2, 3])
def test_auto_is_the_papers_model_at_the_variances_that_it_reports(n_classes):
    X, y, X_target = problem(n_classes=n_classes)
    auto = cs.IntegratedClassifier().fit(X, y, X_target=X_target)
    fixed = cs.IntegratedClassifier(C=auto.C_, C_shift=auto.C_shift_).fit(X, y, X_target=X_target)
    assert_allclose(auto.coef_, fixed.coef_)


def test_auto_follows_the_scale_of_the_columns(learner):
    X, y, X_target = problem()
    learner.set_params(standardize=False)
    plain, tiny = (clone(learner).fit(X * k, y, X_target=X_target * k) for k in (1, 1e-3))
    assert pytest.approx(1e6 * plain.C_, rel=1e-2) == tiny.C_
    assert_allclose(tiny.predict_proba(X_target * 1e-3), plain.predict_proba(X_target), atol=1e-3)
