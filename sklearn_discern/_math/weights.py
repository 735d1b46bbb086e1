"""Sample weights, read as frequencies."""

import numpy as np

from .._typing import Array


def count_rows(weights: Array, lightest: Array, unit: float = 1.0) -> Array:
    """Turn total weights into numbers of rows, given the smallest positive weights.

    One row weighs the smallest weight, but at most `unit`. So integer weights count
    as repeated rows, and weights of 1/n as no weights.
    """
    with np.errstate(over="ignore"):
        return np.minimum(weights / np.minimum(lightest, unit), 1e300)


def class_sizes(codes: Array, weights: Array | None, n_classes: int) -> Array:
    """Count the rows of each class. Code -1 is no class."""
    totals = np.bincount(codes + 1, weights, n_classes + 1)[1:]
    lightest = np.ones(n_classes + 1)
    if weights is not None:
        np.minimum.at(lightest, codes, np.where(weights > 0, weights, 1.0))
    return count_rows(totals, lightest[:-1])
