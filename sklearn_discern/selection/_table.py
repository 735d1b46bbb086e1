"""The bounded, standardized table on which a subset search works.

A feature is a group of one or more columns that enter together.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.utils import gen_batches

from .._engine.blocks import BLOCK_CELLS, Rows, dense, has_nan
from .._engine.moments import divide, profile, standard_deviations
from .._typing import Array

# The table takes at most 256 MB, unless more columns than fit are asked for.
MAX_CELLS = 2**25
_MIN_FEATURES = 256

# Equal rows are taken for copies if chance gives a row a twin less often than this.
_TWIN_CHANCE = 0.5

# Rows coincide naturally if this share of their patterns occur in several classes.
_MIXED = 0.2


@dataclass(frozen=True)
class Table:
    """Z-scores of the varying columns, with those of a feature side by side."""

    values: Array  # (rows, columns); NaN where missing
    codes: Array
    weights: Array
    left_out: Array  # the part of its weight that goes when a row is left out
    counts: Array  # each row's weight, in the unit weight of its class
    features: Array  # the number by which the caller knows each feature
    bounds: Array  # feature i has the columns bounds[i]:bounds[i + 1]

    @cached_property
    def shares(self) -> Array:
        """Each row's share of the weight of its class."""
        return self.weights / np.bincount(self.codes, self.weights)[self.codes]

    @cached_property
    def n_classes(self) -> int:
        """The number of classes."""
        return int(self.codes.max()) + 1

    @cached_property
    def has_nan(self) -> bool:
        """Whether any value is missing."""
        return has_nan(self.values)

    def columns(self, features: Array | list[int]) -> Array:
        """Return the columns of some features."""
        spans = [np.arange(self.bounds[i], self.bounds[i + 1]) for i in features]
        return np.concatenate([np.empty(0, dtype=np.intp), *spans])

    def by_feature(self, ufunc: np.ufunc, by_column: Array) -> Array:
        """Reduce one value a column to one a feature."""
        return ufunc.reduceat(by_column, self.bounds[:-1])

    def effective_rows(self, weights: Array) -> float:
        """Return the number of equal rows whose mean is as precise as this one."""
        shares = weights / weights.sum()
        return float(1 / np.sum(shares**2 * self.left_out / self.weights))


def build_table(
    rows: Rows, sample: Array, groups: Array, required: Array, at_least: int
) -> Table:
    """Standardize the rows in `sample`. `groups` gives each column's feature.

    If the features do not all fit, the table takes the `required` ones and then
    those whose class means differ most: `at_least` in all.
    """
    strips = rows.map_strips(_describe, max(1, 8 * BLOCK_CELLS // rows.n_classes))
    means, scales, ratios = np.hstack(strips)
    columns = np.flatnonzero(scales > 0)
    priority = np.where(np.isin(groups, required), np.inf, ratios)[columns]
    room = MAX_CELLS // len(sample)
    columns = columns[_shortlist(groups[columns], priority, room, at_least)]
    columns = columns[np.argsort(groups[columns], kind="stable")]

    values = np.empty((len(sample), len(columns)))
    for cut in gen_batches(len(sample), max(1, 8 * BLOCK_CELLS // rows.X.shape[1])):
        piece = dense(rows.X[sample[cut]][:, columns])
        values[cut] = (piece - means[columns]) / scales[columns]

    codes = rows.codes[sample].astype(np.intp)
    weights = np.maximum(rows.row_weights[sample], 1e-100)
    left_out = np.minimum(weights, max(rows.unit, 1e-100))
    units = np.full(rows.n_classes, np.inf)
    np.minimum.at(units, codes, left_out)
    features, starts = np.unique(groups[columns], return_index=True)
    bounds = np.append(starts, len(columns))
    counts = weights / units[codes]
    return _merge_copies(
        Table(values, codes, weights, left_out, counts, features, bounds)
    )


def _describe(strip: Rows) -> Array:
    """Return each column's mean, standard deviation and correlation ratio."""
    classes = profile(strip)
    shares = divide(classes.weights, classes.weights.sum(axis=0))
    means = (shares * classes.means).sum(axis=0)
    scales = standard_deviations(strip, classes)
    gaps = divide((classes.means - means) * (shares > 0), scales)
    return np.array([means, scales, (shares * gaps**2).sum(axis=0)])


def _shortlist(groups: Array, priority: Array, room: int, at_least: int) -> Array:
    """Return a mask of the columns of the first features that fit into `room`."""
    by_column = groups[np.argsort(-priority, kind="stable")]
    ranked = by_column[np.sort(np.unique(by_column, return_index=True)[1])]
    fitting = np.count_nonzero(np.cumsum(np.bincount(groups)[ranked]) <= room)
    return np.isin(groups, ranked[: max(fitting, at_least, _MIN_FEATURES)])


def _merge_copies(table: Table) -> Table:
    """Order the rows by content, and make the copies of a row into one row.

    A row's own copy, or its own surplus weight, would vouch for it in any column,
    noise included. Where rows coincide naturally, as in a few discrete columns,
    they are evidence, and stay.
    """
    prints = _fingerprints(table.values)
    order = np.lexsort([table.codes, prints])
    is_new = (np.diff(prints[order]) != 0) | (np.diff(table.codes[order]) != 0)
    starts = np.flatnonzero(np.append(True, is_new))
    distinct = order[starts]
    merge = np.zeros(len(order), dtype=bool)
    mixed = np.mean(np.unique(prints[distinct], return_counts=True)[1] > 1)
    if len(starts) > 2 * table.n_classes and mixed < _MIXED:
        unusual = _expected_twins(table.values, distinct) < _TWIN_CHANCE
        merge = np.repeat(unusual, np.diff(starts, append=len(order)))
    starts = np.flatnonzero(np.append(True, is_new) | ~merge)
    distinct = order[starts]
    weights = np.add.reduceat(table.weights[order], starts)
    return replace(
        table,
        values=table.values[distinct],
        codes=table.codes[distinct],
        weights=weights,
        left_out=np.where(merge[starts], weights, table.left_out[distinct]),
        counts=np.add.reduceat(table.counts[order], starts),
    )


def _fingerprints(values: Array) -> Array:
    """Project each row on one fixed, irregular direction."""
    direction = np.random.RandomState(0).uniform(1, 2, values.shape[1])
    cuts = gen_batches(len(values), max(1, BLOCK_CELLS // (values.shape[1] + 1)))
    filled = (np.where(np.isnan(values[cut]), np.pi, values[cut]) for cut in cuts)
    # Not a matrix product, whose rounding depends on where a row stands.
    return np.concatenate([(piece * direction).sum(axis=1) for piece in filled])


def _expected_twins(values: Array, distinct: Array) -> Array:
    """Count the twins that independent columns like these would give each row."""
    twins = np.full(len(distinct), float(len(distinct)))
    for column in values.T:
        _, kinds, counts = np.unique(
            column[distinct], return_inverse=True, return_counts=True
        )
        twins *= counts[kinds] / len(distinct)
        if twins.max() < _TWIN_CHANCE:
            break
    return twins
