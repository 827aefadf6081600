"""Feature scores and selection, and the poster's classifiers."""

import numpy as np
from sklearn.feature_selection import f_classif

import covshift_nb as cs
from tools.breadth.contest import Contest, register


@register("filters", "t_score", {"300 × 40": (300, 40), "5,000 × 2,000": (5000, 2000)})
def t_score(n_rows, n_columns):
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(n_rows, n_columns)), generator.integers(2, size=n_rows)
    truth = np.sqrt(f_classif(X, y)[0])
    return Contest(
        lambda: cs.t_score(X, y),
        {"scikit-learn f_classif": lambda: np.sqrt(f_classif(X, y)[0])},
        error=lambda scores: np.abs(scores - truth).max(),
        measure="largest difference",
        tie=1e-6,
    )
