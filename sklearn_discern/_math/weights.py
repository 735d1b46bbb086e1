"""Sample weights, read as frequencies."""

import numpy as np

from .._typing import Array


def unit_weight(weights: Array) -> float:
    """Return the weight that stands for one row: the smallest, but at most 1.

    So integer weights count as repeated rows, and weights of 1/n as no weights.
    """
    return float(weights.min(initial=1.0, where=weights > 0))


def class_sizes(codes: Array, weights: Array | None, n_classes: int) -> Array:
    """Count the rows of each class, in its own unit weight. Code -1 is no class."""
    totals = np.bincount(codes + 1, weights, n_classes + 1)[1:]
    if weights is None:
        return totals.astype(float)
    units = np.ones(n_classes + 1)
    np.minimum.at(units, codes, np.where(weights > 0, weights, 1.0))
    with np.errstate(over="ignore"):
        return totals / units[:-1]
