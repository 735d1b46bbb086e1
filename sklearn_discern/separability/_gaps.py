"""What a score of the present values can miss, or make up."""

import numpy as np

from .._typing import Array

# Gaps tell a class if its share of them differs by this much from the others'.
_TELLING = 0.25


def telling_gaps(codes: Array, weights: Array | None, present: Array) -> Array:
    """Mark the columns whose gaps tell the class, from each class's weight present."""
    totals = np.bincount(codes + 1, weights)[1:, None]
    others = (present.sum(axis=0) - present) / np.maximum(totals.sum() - totals, 1e-300)
    differences = np.abs(present / totals - others)
    sizes = np.bincount(codes + 1)[1:, None]
    # This is at least four standard errors, whatever the share of gaps.
    chance = 2 * np.sqrt(1 / sizes + 1 / (sizes.sum() - sizes))
    return np.any(differences > np.maximum(chance, _TELLING), axis=0)
