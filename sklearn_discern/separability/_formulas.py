"""The formulas of the Distance-based Index of Discernibility.

The first axes of every array are classes. Any further axis is columns that are
scored one by one. An entry [a, b] is a mean over the rows of class a. A pair that
cannot be scored is NaN.
"""

import numpy as np

from .._engine.arithmetic import divide
from .._typing import Array

# Scores or distances this close are equal but for rounding, as on a grid.
TIE = 1e-9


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


def flag_pairs(shares: Array, sizes: Array) -> Array:
    """Return the adjusted index of 0/1 columns, from each class's share of ones.

    `shares` has the shape (n_classes, n_columns), and `sizes` (n_classes, 1).
    """
    factors, ones = leave_one_out(sizes), shares[:, None]
    radii = shared_radii(2 * shares * (1 - shares) * factors)

    def mean_ratio(centres: Array, factors: Array | float) -> Array:
        at_one = ratios(factors * (1 - centres), radii)
        return ones * at_one + (1 - ones) * ratios(factors * centres, radii)

    other, own = mean_ratio(shares[None], 1.0), mean_ratio(ones, factors[:, None])
    return adjusted_pairs(other, own)


def with_gaps(pairs: Array, present: Array, totals: Array, sizes: Array) -> Array:
    """Add what a column's gaps tell to the adjusted index of its present values.

    The gaps score as a flag. Of what they leave, the values get their own index times
    the share of the pair's rows that have one, since a few rows score well by chance.
    `present`, of shape (n_classes, n_columns), is part of the weights in `totals`.
    """
    gaps = np.round(1 - present / totals, 12)  # exactly 0 for a complete column
    by_gaps = np.maximum(flag_pairs(gaps, sizes), 0)
    missing = _both_ways((gaps * totals)[:, None]) / _both_ways(totals[:, None])
    return by_gaps + (1 - by_gaps) * (1 - missing) * np.nan_to_num(pairs)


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
