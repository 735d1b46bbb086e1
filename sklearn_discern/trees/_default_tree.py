"""The tree that is inspected when the user gives no model."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

from .._models.default_steps import fit_default_steps
from .._typing import Array, Matrix, Seed

# A tree works in float32, and takes values within 1e-7 of each other for one. A
# column is squeezed if a quarter of its distinct values lie in this share of its range.
_SQUEEZED = 1e-4

# Values that agree to this share of their size differ only by rounding.
_ROUNDING = 1e-14

# Sums of larger values could overflow float32.
_LARGEST = 1e30


def fit_default_tree(
    X: Matrix, y: Array, weights: Array | None, random_state: Seed
) -> Pipeline:
    """Fit an entropy tree on the columns that vary, rescaled so as to lose nothing."""
    steps, scaled = fit_default_steps(X, weights, keep_zeros=True)
    (_, varying), (_, scaler) = steps
    values = varying.transform(X)
    if _widen(scaler, values if weights is None else values[weights > 0]):
        scaled = scaler.transform(values)
        stored = scaled.data if sparse.issparse(scaled) else scaled
        if np.any(np.abs(stored) > _LARGEST):
            shrink = FunctionTransformer(np.arcsinh, feature_names_out="one-to-one")
            steps.append(("shrink", shrink.set_output(transform="default")))
            scaled = shrink.fit_transform(scaled)
    tree = DecisionTreeClassifier(
        criterion="entropy", min_samples_leaf=2, random_state=random_state
    )
    return Pipeline([*steps, ("model", tree.fit(scaled, y, sample_weight=weights))])


def _widen(scaler: Any, X: Matrix) -> bool:
    """Scale each squeezed column by its densest part, and tell if there was one."""
    found = False
    for j, values in enumerate(_distinct_values(X)):
        step = max(1, len(values) // 4)
        starts, widths = values[:-step], values[step:] - values[:-step]
        is_narrow = widths < _SQUEEZED * scaler.range_[j]
        is_narrow &= widths > _ROUNDING * np.abs(starts)
        if is_narrow.any():
            best = np.where(is_narrow, widths, np.inf).argmin()
            # Shifting a sparse column fills it, so shift only to save precision.
            is_far = widths[best] < _SQUEEZED * abs(starts[best])
            scaler.offset_[j] = starts[best] if is_far else 0
            scaler.range_[j] = max(widths[best], scaler.range_[j] * 1e-300)
            found = True
    return found


def _distinct_values(X: Matrix) -> Iterator[Array]:
    if sparse.issparse(X):
        X = X.tocsc()
        columns = (
            np.append(X.data[a:b], [0] * (b - a < X.shape[0]))
            for a, b in pairwise(X.indptr.tolist())
        )
    else:
        columns = (column for column in X.T)
    for column in columns:
        values = np.unique(column.astype(float))
        yield values[~np.isnan(values)]
