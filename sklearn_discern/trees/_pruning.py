"""Error-based pruning, after Quinlan's "C4.5: Programs for Machine Learning"."""

import numpy as np

from .._typing import Array
from ._nodes import Nodes

# C4.5 interpolates the normal deviate of a confidence level in this table.
_CONFIDENCES = (0, 0.001, 0.005, 0.01, 0.05, 0.1, 0.2, 0.4, 1)
_DEVIATES = (4, 3.09, 2.58, 2.33, 1.65, 1.28, 0.84, 0.25, 0)

# A leaf replaces a subtree even if it is predicted to make this many more errors.
_MARGIN = 0.1


def predicted_errors(
    errors: Array, sizes: Array, confidence: float, deviate: float | None = None
) -> Array:
    """Return N * U(E, N): the errors that C4.5 expects of leaves on new rows.

    `deviate` is the confidence level's normal deviate; by default, Quinlan's.
    """
    if deviate is None:
        deviate = float(np.interp(confidence, _CONFIDENCES, _DEVIATES))
    at_zero = sizes * (1 - confidence ** (1 / sizes))
    from_one = _upper_limit(np.maximum(errors, 1), sizes, deviate)
    return np.where(errors < 1, at_zero + errors * (from_one - at_zero), from_one)


def _upper_limit(errors: Array, n: Array, z: float) -> Array:
    """Return N * U(E, N) for one error or more, by the normal approximation."""
    a = np.minimum(errors + 0.5, n)
    rate = (a + z**2 / 2 + z * np.sqrt(a * (1 - a / n) + z**2 / 4)) / (n + z**2)
    return np.where(errors + 0.5 >= n, errors + 0.67 * (n - errors), n * rate)


def collapsed_nodes(
    nodes: Nodes, counts: Array, labels: Array, confidence: float
) -> Array:
    """Mark, from the bottom up, the splits that are better replaced by a leaf."""
    sizes = counts.sum(axis=1)
    errors = sizes - counts[np.arange(len(counts)), labels]
    as_leaf, as_subtree, filled = np.zeros_like(sizes), np.zeros_like(sizes), sizes > 0
    as_leaf[filled] = predicted_errors(errors[filled], sizes[filled], confidence)
    is_leaf = nodes.is_leaf
    as_subtree[is_leaf] = np.inf
    for parents, children in reversed(nodes.branches):
        leaf, subtree = as_leaf[children], as_subtree[children]
        as_subtree[parents] += np.where(leaf <= subtree + _MARGIN, leaf, subtree)
    return ~is_leaf & (as_leaf <= as_subtree + _MARGIN)
