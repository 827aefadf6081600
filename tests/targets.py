"""scikit-learn's checks pass no target, so they would never reach the code that adapts.

Each mixin here supplies one: put it before the estimator in a subclass's bases.
"""

import numpy as np
import pandas as pd
from scipy import sparse


class SuppliesTarget:
    """Fit with the training rows as their own target."""

    def target_for(self, X):
        return X

    def fit(self, X, y=None, sample_weight=None):
        return super().fit(X, y, X_target=self.target_for(X), sample_weight=sample_weight)


class SuppliesShiftedTarget(SuppliesTarget):
    """Fit with a target that has the form of the training rows, and owes nothing to their values.

    Checks that compare repeated rows with weighted ones need the same target for both.
    """

    def target_for(self, X):
        shape = X.shape if hasattr(X, "shape") else np.asarray(X).shape
        target = np.random.default_rng(0).normal(0.2, size=(60, *shape[1:]))
        if sparse.issparse(X):
            return sparse.csr_array(target)
        return pd.DataFrame(target, columns=X.columns) if hasattr(X, "columns") else target
