"""The formulas of the Distance-based Index of Discernibility.

The first axes of every array are classes. Any further axis is columns that are
scored one by one. An entry [a, b] is a mean over the rows of class a. A pair that
cannot be scored is NaN.
"""

import numpy as np

from .._engine.moments import divide
from .._typing import Array


def ratios(distances: Array, radii: Array, out: Array | None = None) -> Array:
    """Return min(1, distance / radius). A zero radius gives 0 at 0, and else 1."""
    return positive_ratios(distances, np.maximum(radii, np.finfo(float).tiny), out)


def positive_ratios(distances: Array, radii: Array, out: Array | None = None) -> Array:
    """Return min(1, distance / radius), where no radius is zero."""
    capped = np.minimum(distances, radii, out=out)
    capped /= radii
    return capped


def shared_radii(spreads: Array) -> Array:
    """Return each pair's radius in the adjusted index: the sum of its two spreads.

    A class's spread is the mean distance of its rows to its centre, each left out.
    """
    return spreads[:, None] + spreads[None, :]


def paper_pairs(means: Array, weights: Array) -> Array:
    """Return ICD from the mean capped ratio of each class to each other's radius."""
    sums = means * weights[:, None]
    pair_weights = weights[:, None] + weights[None, :]
    return _saturate(divide(_both_ways(sums), pair_weights, np.nan))


def adjusted_pairs(other: Array, own: Array) -> Array:
    """Return (I - E) / (1 - E) from the mean ratios to the other and own centre."""
    observed, expected = _both_ways(other), _both_ways(own)  # twice I, and twice E
    # Over all the rows E is at most 1/2. The bounds only reach a tiny sample.
    scores = (observed - expected) / np.maximum(2 - expected, 2 * np.finfo(float).eps)
    return _saturate(np.maximum(scores, -1, out=scores))


def leave_one_out(sizes: Array) -> Array:
    """Return the factor that takes a row out of its own centre: 0 if it is alone."""
    return divide(sizes, sizes - 1)


def mean_over_pairs(pairs: Array) -> Array:
    """Average the pairs that can be scored, or return 0 if none can."""
    distinct = pairs[np.triu_indices(len(pairs), k=1)]
    scored = ~np.isnan(distinct)
    if len(distinct) and scored.all():
        return np.asarray(distinct.mean(axis=0))
    return divide(np.nansum(distinct, axis=0), scored.sum(axis=0))


def drop_classes(pairs: Array, scorable: Array) -> Array:
    """Mark every pair with a class that is not `scorable`."""
    if scorable.all():
        return pairs
    return np.where(scorable[:, None] & scorable[None, :], pairs, np.nan)


def _saturate(scores: Array) -> Array:
    """Give exactly 1 to pairs that lie wholly apart, so that rounding breaks no tie."""
    scores[scores > 1 - 1e-12] = 1
    return scores


def _both_ways(means: Array) -> Array:
    return means + means.swapaxes(0, 1)
