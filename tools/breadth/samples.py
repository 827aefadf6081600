"""Training and target tables of a given shape and form, for the weights and the linear learners."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer


def in_form(rows, form):
    """An array as float32 and as a frame, if `form` has those words."""
    rows = rows.astype(np.float32) if "float32" in form else rows
    return pd.DataFrame(rows).add_prefix("x") if "frame" in form else rows


def exact(rows):
    """Any form of table as a float64 matrix, for judging a fit."""
    return rows if sparse.issparse(rows) else np.asarray(rows, dtype=np.float64)


class Samples(NamedTuple):
    """The training rows, their labels, the target rows, and both tables stacked."""

    X: Any
    y: np.ndarray
    X_target: Any
    stacked: Any


def _documents(generator, n_rows, n_words):
    # Word frequencies fall off as in text, and a little more slowly in the target.
    decay = np.where(np.arange(n_rows) < n_rows // 2, 1.0, 0.97)[:, None]
    words = (n_words ** (generator.random((n_rows, 150)) ** decay) - 1).astype(np.int32)
    at = np.arange(n_rows, dtype=np.int32).repeat(150), words.ravel()
    counts = sparse.csr_array((np.ones(words.size), at), (n_rows, n_words))
    return TfidfTransformer(sublinear_tf=True).fit_transform(counts)


def _measurements(generator, n_rows, n_columns, correlation):
    rows = generator.standard_normal((n_rows, n_columns))
    rows[n_rows // 2 :] += generator.normal(size=n_columns) / np.sqrt(n_columns)
    lags = np.abs(np.subtract.outer(range(n_columns), range(n_columns)))
    return rows @ np.linalg.cholesky(correlation**lags).T if correlation else rows


def draw(n_rows, n_columns, form="", n_classes=2):
    """`n_rows` in all, half of them the target's. `form` may also say "text" or "correlated".

    In a correlated table, neighbouring columns have a correlation of 0.9.
    """
    generator, half = np.random.default_rng(n_rows + n_columns), n_rows // 2
    if "text" in form:
        rows = _documents(generator, n_rows, n_columns)
    else:
        rows = _measurements(generator, n_rows, n_columns, 0.9 * ("correlated" in form))
    scores = rows[:half] @ generator.normal(size=(n_columns, n_classes))
    scores = 1.5 * (scores - scores.mean(axis=0)) / scores.std(axis=0)
    y = (scores + generator.gumbel(size=scores.shape)).argmax(axis=1)
    return Samples(in_form(rows[:half], form), y, in_form(rows[half:], form), in_form(rows, form))


def named(*inputs):
    """Inputs that begin with rows, columns and form, under names such as "400 × 8 frame"."""
    return {f"{n:,} × {d:,} {form}".strip(): (n, d, form, *more) for n, d, form, *more in inputs}
