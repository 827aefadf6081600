"""scikit-learn's checks for the estimators on the shared solver, without a target and with one."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks
from targets import SuppliesShiftedTarget

import covshift_nb as cs

pytestmark = pytest.mark.filterwarnings(
    "ignore::covshift_nb.NoTargetWarning", "ignore::covshift_nb.OverlapWarning"
)


class Integrated(SuppliesShiftedTarget, cs.IntegratedClassifier):
    pass


class TwoStage(SuppliesShiftedTarget, cs.TwoStageClassifier):
    pass


class Logistic(SuppliesShiftedTarget, cs.LogisticRatio):
    pass


class KMM(SuppliesShiftedTarget, cs.KMM):
    pass


class KLIEP(SuppliesShiftedTarget, cs.KLIEP):
    pass


class ULSIF(SuppliesShiftedTarget, cs.ULSIF):
    pass


class KDE(SuppliesShiftedTarget, cs.KDERatio):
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
