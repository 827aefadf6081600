"""What every public estimator and function has in common."""

import inspect
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression, Ridge

import covshift_nb as cs

PUBLIC = {name: getattr(cs, name) for name in cs.__all__ if callable(getattr(cs, name))}
PUBLIC |= {name: getattr(cs.datasets, name) for name in cs.datasets.__all__}
ESTIMATORS = {
    n: kind
    for n, kind in PUBLIC.items()
    if inspect.isclass(kind) and issubclass(kind, BaseEstimator)
}
X, X_TARGET, _ = cs.datasets.make_shift("mean", 300, strength=0.6)


def parameters(name):
    owner = PUBLIC[name]
    methods = (
        [getattr(owner, m, None) for m in ("fit", "fit_transform")] if name in ESTIMATORS else []
    )
    for function in filter(callable, [owner, *methods]):
        if not (inspect.isclass(function) and issubclass(function, Warning)):
            yield from inspect.signature(function).parameters.values()


@pytest.mark.parametrize("name", PUBLIC)
def test_the_target_is_a_keyword_and_the_default_seed_is_fixed(name):
    for parameter in parameters(name):
        if parameter.name == "X_target" and (
            name in ESTIMATORS or inspect.isfunction(PUBLIC[name])
        ):
            assert parameter.kind is parameter.KEYWORD_ONLY
        assert parameter.name != "random_state" or parameter.default == 0


def test_no_seed_means_the_global_generator():
    # The weights for a shift of the mean alone come from a linear fit, which draws nothing.
    rows, target, _ = cs.datasets.make_shift("spread", 300)

    def weights(seed):
        np.random.seed(seed)  # noqa: NPY002
        return cs.importance_weights(rows, X_target=target, random_state=None)

    assert_array_equal(weights(1), weights(1))
    assert not np.array_equal(weights(1), weights(2))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", sorted(ESTIMATORS.keys() - {"Pipeline"}))
def test_documented_attributes_exist(name):
    kind, taken = ESTIMATORS[name], inspect.signature(ESTIMATORS[name]).parameters
    inner = Ridge() if "Regressor" in name else LogisticRegression()
    given = {"estimator": inner, "param_grid": {}, "kernel": "linear"}
    model = kind(**{key: value for key, value in given.items() if key in taken})
    target = {"X_target": X_TARGET} if "X_target" in inspect.signature(kind.fit).parameters else {}
    model.fit(X, 1 * (X[:, 0] > 0), **target)
    shares_them = {"KLIEP": "LogisticRatio", "ULSIF": "LogisticRatio", "KMM": "LogisticRatio"}
    text = ESTIMATORS[
        shares_them.get(name, name.replace("ConformalClassifier", "ConformalRegressor"))
    ].__doc__
    headings = re.findall(
        r"^(\w[\w, ]*?)(?: :.*)?$", inspect.cleandoc(text).partition("Attributes\n")[2], re.M
    )
    attributes = [word for heading in headings for word in heading.split(", ")]
    assert attributes and [word for word in attributes if not hasattr(model, word)] == []
