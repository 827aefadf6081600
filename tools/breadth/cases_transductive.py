"""Learning from the target's rows, beside scikit-learn's semi-supervised estimators."""

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

import covshift_nb as cs
from tools.breadth.contest import Contest, register


@register("learners", "TransductiveClassifier.fit", {f"{n:,} documents": (n,) for n in (700, 5000)})
def transductive(n_rows):
    X, y = cs.datasets.make_corpus(n_rows // 2, random_state=11)
    X_target, y_target = cs.datasets.make_corpus(n_rows // 2, [0.7, 0.3], 1, random_state=12)
    X, X_target, learner = normalize(X), normalize(X_target), LogisticRegression(C=30)
    pooled = sparse.vstack([X, X_target], format="csr"), np.append(y, np.full(len(y_target), -1))
    return Contest(
        lambda: cs.TransductiveClassifier(learner).fit(X, y, X_target=X_target),
        {
            "scikit-learn SelfTrainingClassifier": lambda: SelfTrainingClassifier(learner).fit(
                *pooled
            ),
            "scikit-learn LabelSpreading": lambda: LabelSpreading("knn").fit(*pooled),
        },
        lambda model: 1 - roc_auc_score(y_target, model.predict_proba(X_target)[:, 1]),
        "1 − AUC on the target",
        tie=0.001,
    )


@register("datasets", "make_corpus", {"400 documents": (400,), "50,000 documents": (50_000,)})
def make_corpus(n_rows):
    generator = np.random.default_rng(0)
    return Contest(
        lambda: cs.datasets.make_corpus(n_rows),
        {"as many Poisson draws": lambda: generator.poisson(0.02, (n_rows, 560))},
        goal=None,
    )
