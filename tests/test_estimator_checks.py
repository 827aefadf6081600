"""scikit-learn's checks for the estimators on the shared solver, without a target and with one."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

import covshift_nb as cs
from covshift_nb.core.inputs import as_matrix

pytestmark = pytest.mark.filterwarnings(
    "ignore::covshift_nb.NoTargetWarning", "ignore::covshift_nb.OverlapWarning"
)


class SuppliesTarget:
    """The checks pass no target, so they would never reach the code that adapts."""

    def fit(self, X, y=None, sample_weight=None):
        # The target must not depend on the rows: checks compare fits on repeated and weighted ones.
        rows = as_matrix(X)
        target = np.random.default_rng(0).normal(0.2, size=(60, rows.shape[1]))
        target = sparse.csr_array(target) if sparse.issparse(rows) else target
        return super().fit(X, y, X_target=target, sample_weight=sample_weight)


class Integrated(SuppliesTarget, cs.IntegratedClassifier):
    pass


class TwoStage(SuppliesTarget, cs.TwoStageClassifier):
    pass


class Logistic(SuppliesTarget, cs.LogisticRatio):
    pass


class KMM(SuppliesTarget, cs.KMM):
    pass


class KLIEP(SuppliesTarget, cs.KLIEP):
    pass


class ULSIF(SuppliesTarget, cs.ULSIF):
    pass


class KDE(SuppliesTarget, cs.KDERatio):
    pass


@parametrize_with_checks(
    [
        cs.IntegratedClassifier(),
        cs.TwoStageClassifier(loss="log_loss"),
        Integrated(),
        Integrated(loss="log_loss"),
        Integrated(kernel="rbf"),
        TwoStage(),
        Logistic(),
        KMM(),
        KMM(smooth=False),
        KLIEP(),
        ULSIF(alpha=0.1),
        KDE(),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
