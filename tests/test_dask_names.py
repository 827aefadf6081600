"""Every public name either works on Dask input where it lies, or says that it cannot."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler

import covshift_nb as cs

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# More rows than any method's sample, so that gathering them all can be told from sampling.
N_ROWS, FEW = 30_000, 200
generator = np.random.default_rng(0)
TABLE = pd.DataFrame(generator.normal(size=(N_ROWS, 2)), columns=["a", "b"])
WHOLE = {
    "X": TABLE,
    "y": (TABLE["a"] + generator.normal(size=N_ROWS) > 0).astype(int),
    "X_target": TABLE[::-1].reset_index(drop=True) + 0.2,
    "sample_weight": pd.Series(generator.uniform(1, 2, N_ROWS)),
}
ALL, UNLABELLED, NO_TARGET = (
    tuple(WHOLE),
    ("X", "X_target", "sample_weight"),
    ("X", "y", "sample_weight"),
)
LINE, SMALL = LogisticRegression(), {"n_components": 10}

# Each name's estimator, the arguments that its fit takes, and whether it takes them from Dask.
ESTIMATORS = {
    "LogisticRatio": (cs.LogisticRatio(1.0), UNLABELLED, True),
    "KLIEP": (cs.KLIEP(0.1, **SMALL), UNLABELLED, True),
    "ULSIF": (cs.ULSIF(0.1, **SMALL), UNLABELLED, True),
    "KMM": (cs.KMM(**SMALL), UNLABELLED, True),
    "KMM plain": (cs.KMM(smooth=False), UNLABELLED, False),
    "AutoRatio": (cs.AutoRatio(max_samples=500), UNLABELLED, True),
    "KDERatio": (cs.KDERatio(), UNLABELLED, False),
    "ClassifierRatio": (cs.ClassifierRatio(LINE), UNLABELLED, False),
    "IntegratedClassifier": (cs.IntegratedClassifier(), ALL, True),
    "TwoStageClassifier": (cs.TwoStageClassifier(ratio=cs.LogisticRatio(1.0)), ALL, True),
    "AdaptedClassifier": (cs.AdaptedClassifier(LINE), ALL, False),
    "AdaptedRegressor": (cs.AdaptedRegressor(Ridge()), ALL, False),
    "TransductiveClassifier": (cs.TransductiveClassifier(LINE), ALL, False),
    "ShiftSearchCV": (cs.ShiftSearchCV(LINE, {"tol": [1e-4]}), ALL, False),
    "ConformalRegressor": (cs.ConformalRegressor(Ridge()), ALL, False),
    "ConformalClassifier": (cs.ConformalClassifier(LINE), ALL, False),
    "FilterSelector": (cs.FilterSelector(k=1), NO_TARGET, True),
    "FilterSelector with probes": (cs.FilterSelector(), NO_TARGET, False),
    "FrameEncoder": (cs.FrameEncoder(), ("X", "X_target"), False),
    "ShrinkageSVC": (cs.ShrinkageSVC(), NO_TARGET, False),
    "PooledNaiveBayes": (cs.PooledNaiveBayes(), NO_TARGET, False),
    "BalancedThreshold": (cs.BalancedThreshold(LINE), NO_TARGET, False),
    "Pipeline": (cs.Pipeline([("line", LINE)]), ("X", "y"), False),
    "make_pipeline": (
        cs.make_pipeline(StandardScaler(), cs.IntegratedClassifier()),
        ALL[:3],
        False,
    ),
    "nips2003_pipeline": (cs.nips2003_pipeline("arcene"), ("X", "y"), False),
}
FITTED = clone(LINE).fit(TABLE.to_numpy(), WHOLE["y"])


def on_weights(function):
    return (lambda sample_weight: function(sample_weight), ("sample_weight",), False)


def monitored(X_target):
    if not hasattr(X_target, "columns"):
        X_target = dd.from_array(X_target, columns=["a", "b"])
    return cs.monitor(TABLE[:FEW].assign(y=TABLE["a"] + 1), X_target, label="y", prediction="a")


FUNCTIONS = {
    "importance_weights": (cs.importance_weights, UNLABELLED, True),
    "diagnose": (cs.diagnose, ("X", "X_target"), True),
    **{
        name: (getattr(cs, name), NO_TARGET, True)
        for name in ("t_score", "s2n_score", "positive_count_score")
    },
    **{name: (getattr(cs, name), NO_TARGET, False) for name in ("relief_score", "relieff_score")},
    **{
        name: on_weights(getattr(cs, name))
        for name in ("effective_sample_size", "normalize_weights", "tail_index", "plot_weights")
    },
    "propensity_weights": (lambda X, y: cs.propensity_weights(X, y), ("X", "y"), False),
    "estimate_score": (lambda **rows: cs.estimate_score(LINE, **rows), ALL[:3], False),
    "estimate_scores": (
        lambda **rows: cs.estimate_scores(LINE, **rows, scoring=["f1"]),
        ALL[:3],
        False,
    ),
    "tune_on_domains": (
        lambda X, y, X_target: cs.tune_on_domains(LINE, {"C": [1]}, [(X, y, X_target, y)]),
        ALL[:3],
        False,
    ),
    "split_by_time": (
        lambda X, y, sample_weight: cs.split_by_time(X, y, sample_weight),
        NO_TARGET,
        False,
    ),
    "fit_weighted": (
        lambda X, y, sample_weight: cs.fit_weighted(LINE, X, y, sample_weight),
        NO_TARGET,
        False,
    ),
    "weighted_score": (
        lambda X, y, sample_weight: cs.weighted_score(FITTED, X, y, sample_weight),
        NO_TARGET,
        False,
    ),
    "estimate_mean": (
        lambda X, y, X_target: cs.estimate_mean(y, X, X_target=X_target),
        ALL[:3],
        False,
    ),
    "analyse": (cs.analyse, ALL[:3], False),
    "monitor": (monitored, ("X_target",), True),
    "balanced_error_rate": (lambda y: cs.balanced_error_rate(y, y), ("y",), False),
    "datasets": (lambda X, y: cs.datasets.make_selection_bias(X, y), ("X", "y"), False),
}
TAKE_NO_ROWS = {
    "check_convexity",
    "Analysis",
    "Monitor",
    "load_analysis",
    "upgrade_pickle",
    "Diagnosis",
    "ScoreEstimate",
    "Target",
    "NoTargetWarning",
    "OverlapWarning",
}
CALLS = FUNCTIONS | {
    name: (lambda model=model, **rows: clone(model).fit(**rows), *rest)
    for name, (model, *rest) in ESTIMATORS.items()
}
METHODS = "predict predict_proba decision_function transform score "
METHODS += "predict_weights predict_interval predict_set"


def as_frame(values):
    return dd.from_pandas(values, 3)


def as_array(values):
    return da.from_array(values.to_numpy(), chunks=N_ROWS // 3)


def rows_in(result):
    if isinstance(result, list | tuple):
        return sum(map(rows_in, result))
    return len(result) if getattr(result, "ndim", 0) else 0


class Gathered(BaseException):
    """Not an Exception, which the code under test might catch."""


def outcome(call, *arguments, **keywords):
    """Whether a call "works", "refuses" or "gathers", under a scheduler that counts rows."""

    def watch(graph, keys, **options):
        result = dask.get(graph, keys, **options)
        if rows_in(result) >= N_ROWS:
            raise Gathered
        return result

    try:
        with dask.config.set(scheduler=watch):
            call(*arguments, **keywords)
    except Gathered:
        return "gathers"
    except TypeError as error:
        if "Dask collection" not in str(error):
            raise
        return "refuses"
    return "works"


@pytest.fixture(autouse=True)
def _small_samples(monkeypatch):
    # Persisting keeps chunks on the workers, but the watch would take it for fetching them.
    monkeypatch.setattr(da.Array, "persist", lambda rows: rows)
    monkeypatch.setattr("covshift_nb.workflow.diagnosis.SAMPLED_ROWS", 500)
    monkeypatch.setattr("covshift_nb.ratios.penalized.LINEAR_SEARCH_ROWS", 500)
    monkeypatch.setattr("covshift_nb.tables.periods.PERIOD_ROWS", 500)
    monkeypatch.setitem(cs.AutoRatio.__init__.__kwdefaults__, "max_samples", 500)


def test_every_public_name_is_listed():
    assert {name.split()[0] for name in CALLS} | TAKE_NO_ROWS == set(cs.__all__)


def test_the_watch_sees_a_gathering():
    for lazy in (as_array(TABLE), as_frame(TABLE), as_frame(WHOLE["y"])):
        assert (outcome(np.asarray, lazy), outcome(lambda rows: rows.sum().compute(), lazy)) == (
            "gathers",
            "works",
        )


@pytest.mark.parametrize("make_lazy", [as_array, as_frame])
@pytest.mark.parametrize("name", CALLS)
def test_dask_input_is_taken_or_refused(name, make_lazy):
    call, arguments, supported = CALLS[name]
    found = outcome(call, **{key: make_lazy(WHOLE[key]) for key in arguments})
    assert found == ("works" if supported else "refuses")


@pytest.mark.parametrize(
    ("name", "lazy"), [(name, key) for name, (_, keys, _) in CALLS.items() for key in keys]
)
def test_one_lazy_argument_is_not_gathered(name, lazy):
    call, arguments, _ = CALLS[name]
    given = {key: WHOLE[key].to_numpy() for key in arguments} | {lazy: as_array(WHOLE[lazy])}
    assert outcome(call, **given) != "gathers"


# A fitted pipeline is scikit-learn's, and hands the rows to steps that need not be ours.
@pytest.mark.parametrize("name", [name for name in ESTIMATORS if "pipeline" not in name.lower()])
def test_a_fitted_estimator_does_not_gather_new_rows(name):
    model, arguments, supported = ESTIMATORS[name]
    model = clone(model).fit(**{key: WHOLE[key][:FEW] for key in arguments})
    weighs_new_rows = getattr(model, "smooth", True)
    for method in (m for m in METHODS.split() if hasattr(model, m) and weighs_new_rows):
        rows = [as_frame(WHOLE[key]) for key in ("X", "y")[: 1 + (method == "score")]]
        assert outcome(getattr(model, method), *rows) in (
            "works",
            "works" if supported else "refuses",
        ), method
