"""The standardized table on which a subset search works.

A feature is a group of one or more columns that enter together.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from .._engine.blocks import Rows, batches, dense, has_nan
from .._engine.sampling import capped_quotas, stratified_sample
from .._typing import Array, Matrix
from ._scaling import (
    CLIP,
    Scaling,
    between_classes,
    class_members,
    split_missing,
    strips,
)

# A dense table of sampled rows takes at most 64 MB, unless more columns are asked for.
MAX_CELLS = 2**23
_MIN_FEATURES = 256

# Equal rows are taken for copies if chance gives a row a twin less often than this.
_TWIN_CHANCE = 0.5
_TWIN_COLUMNS = 256

# Rows coincide naturally if this share of their patterns occur in several classes.
_MIXED = 0.2

# The frequencies of this many patterns seldom share a factor by chance.
_MIN_PATTERNS = 5


@dataclass(frozen=True)
class Table:
    """Z-scores of the varying columns, with those of a feature side by side."""

    values: Matrix  # (rows, columns); NaN where missing
    codes: Array
    weights: Array
    left_out: Array  # the part of its weight that goes when a row is left out
    counts: Array  # each row's weight, in the unit weight of its class
    features: Array  # the number by which the caller knows each feature
    bounds: Array  # feature i has the columns bounds[i]:bounds[i + 1]
    sources: Array  # where each column came from
    scaling: Scaling  # and how

    @cached_property
    def shares(self) -> Array:
        """Each row's share of the weight of its class."""
        return self.weights / np.bincount(self.codes, self.weights)[self.codes]

    @cached_property
    def members(self) -> Matrix:
        """The matrix that averages the rows of each class."""
        return class_members(self.codes, self.shares)

    @cached_property
    def class_sizes(self) -> Array:
        """The number of equal rows whose mean is as precise as that of each class."""
        return 1 / (self.members @ (self.shares * self.left_out / self.weights))

    @cached_property
    def balanced_size(self) -> float:
        """The same for a mean over all rows that weighs the classes equally."""
        return float(self.n_classes**2 / np.sum(1 / self.class_sizes))

    @cached_property
    def n_classes(self) -> int:
        """The number of classes."""
        return int(self.codes.max()) + 1

    @cached_property
    def widths(self) -> Array:
        """The number of columns of each feature."""
        return np.diff(self.bounds)

    @cached_property
    def has_nan(self) -> bool:
        """Whether any value is missing."""
        return has_nan(self.values)

    def columns(self, features: Array | list[int]) -> Array:
        """Return the columns of some features."""
        widths = self.widths[features]
        firsts = self.bounds[features] - np.cumsum(widths) + widths
        return np.repeat(firsts, widths) + np.arange(widths.sum())

    def by_feature(self, ufunc: np.ufunc, by_column: Array) -> Array:
        """Reduce one value a column to one a feature."""
        if len(self.features) == len(by_column):
            return by_column
        return ufunc.reduceat(by_column, self.bounds[:-1])

    def read(self, X: Matrix, columns: Array) -> Array:
        """Return some of the table's columns for other rows."""
        values = X[:, self.sources[columns]]
        values = values if sparse.issparse(self.values) else dense(values)
        return dense(self.scaling.take(columns).apply(values))


def thin(rows: Rows, size: int, rng: np.random.RandomState) -> tuple[Array, Array]:
    """Draw about `size` rows. Return them, and weights by which they stand for all."""
    quotas = capped_quotas(rows.codes, size, at_least=5)
    sample = np.flatnonzero(stratified_sample(rows.codes, quotas, rng))
    codes, weights = rows.codes[sample], np.maximum(rows.row_weights, 1e-100)
    totals = np.bincount(rows.codes + 1, weights)[codes + 1]
    return sample, weights[sample] * totals / np.bincount(codes, weights[sample])[codes]


def fitting_columns(
    rows: Rows,
    sample: Array,
    scaling: Scaling,
    groups: Array,
    required: list[int],
    at_least: int,
) -> Array:
    """Return a mask of the varying columns that a dense table has room for.

    The `required` features come first, and then those whose classes differ most in
    centre or in spread: `at_least` in all.
    """
    varies, room = scaling.scale > 0, MAX_CELLS // len(sample)
    if varies.sum() <= room:
        return varies
    clipped, priority = scaling.clipped(CLIP), np.zeros(len(groups))
    for cut, strip in strips(rows.X, sample):
        for then in np.asarray, np.abs:
            values = clipped.take(cut).apply(strip, then)
            priority[cut] += between_classes(
                values, rows.codes[sample], rows.row_weights[sample]
            )
    priority[np.isin(groups, required)] = np.inf
    by_column = groups[varies][np.argsort(-priority[varies], kind="stable")]
    ranked = by_column[np.sort(np.unique(by_column, return_index=True)[1])]
    fitting = np.count_nonzero(np.cumsum(np.bincount(by_column)[ranked]) <= room)
    return varies & np.isin(groups, ranked[: max(fitting, at_least, _MIN_FEATURES)])


def build_table(
    rows: Rows,
    sample: Array,
    scaling: Scaling,
    groups: Array,
    wanted: Array,
    *,
    as_given: bool,
) -> Table:
    """Standardize the `wanted` columns of the rows in `sample`.

    `groups` gives each column's feature. Unless `as_given`, the table is dense, and
    its rows are ordered by content, so that their order in X decides nothing.
    """
    columns = np.flatnonzero(wanted)
    columns = columns[np.argsort(groups[columns], kind="stable")]
    scaling = scaling.take(columns)
    if as_given and sparse.issparse(rows.X):
        values = scaling.apply(rows.X[sample][:, columns])
    else:
        values = np.empty((len(sample), len(columns)))
        width = len(columns) if sparse.issparse(rows.X) else rows.X.shape[1]
        takes_all = np.array_equal(columns, np.arange(len(groups)))
        for cut in batches(len(sample), width):
            piece = rows.X[sample[cut]]
            values[cut] = scaling.apply(
                dense(piece if takes_all else piece[:, columns])
            )

    codes = np.unique(rows.codes[sample], return_inverse=True)[1]
    weights = np.maximum(rows.row_weights[sample], 1e-100)
    unit = max(rows.unit, 1e-100)
    units = np.full(rows.n_classes, unit)
    np.minimum.at(units, codes, weights)
    features, starts = np.unique(groups[columns], return_index=True)
    table = Table(
        values=values,
        codes=codes,
        weights=weights,
        left_out=weights / _frequencies(weights / unit),
        counts=weights / units[codes],
        features=features,
        bounds=np.append(starts, len(columns)),
        sources=columns,
        scaling=scaling,
    )
    return _merge_copies(table, always_order=not as_given)


def fingerprints(values: Matrix) -> Array:
    """Project each row on one fixed, irregular direction."""
    direction = np.random.default_rng(0).uniform(1, 2, values.shape[1])
    if has_nan(values):
        filled, missing = split_missing(values)
        return fingerprints(filled) + np.pi * (missing @ direction)
    if sparse.issparse(values):
        return values @ direction
    # Not a matrix product, whose rounding depends on where a row stands.
    cuts = batches(*values.shape)
    return np.concatenate([(values[cut] * direction).sum(axis=1) for cut in cuts])


def _frequencies(weights: Array) -> Array:
    """Say how many rows each row is: one, unless all the weights are whole numbers."""
    whole = np.rint(weights)
    are_counts = whole.sum() < 2**53 and np.allclose(weights, whole, 1e-9, 0)
    return whole if are_counts else np.ones(len(weights))


def _merge_copies(table: Table, *, always_order: bool) -> Table:
    """Order the rows by content, and make the copies of a row into one row.

    A row's own copy, or its own surplus weight, would vouch for it in any column,
    noise included. Where rows coincide naturally, as in a few discrete columns,
    they are evidence, and stay.
    """
    prints = fingerprints(table.values)
    order = np.lexsort([table.codes, prints])
    is_new = (np.diff(prints[order]) != 0) | (np.diff(table.codes[order]) != 0)
    starts = np.flatnonzero(np.append(True, is_new))
    repeats = np.add.reduceat(np.rint(table.weights / table.left_out)[order], starts)
    copies = _copies(table, prints, order[starts], repeats.astype(np.int64))
    if copies.max() == 1 and not always_order:
        return table
    sizes = np.diff(starts, append=len(order))
    merge = np.repeat(copies > 1, sizes)
    own_share = np.repeat(copies / repeats, sizes)
    starts = np.flatnonzero(np.append(True, is_new) | ~merge)
    distinct = order[starts]
    weights = np.add.reduceat(table.weights[order], starts)
    return replace(
        table,
        values=table.values[distinct],
        codes=table.codes[distinct],
        weights=weights,
        left_out=np.where(
            merge[starts], weights * own_share[starts], table.left_out[distinct]
        ),
        counts=np.add.reduceat(table.counts[order], starts),
    )


def _copies(table: Table, prints: Array, distinct: Array, repeats: Array) -> Array:
    """Say how many of each distinct row's repeats make one observation.

    That is all of them if the row is unusual. Otherwise it is the factor that all
    the rows of its class share, which is a class weight.
    """
    if repeats.max() == 1:
        return repeats
    codes = table.codes[distinct]
    factors = np.zeros(table.n_classes, dtype=np.int64)
    np.gcd.at(factors, codes, repeats)
    copies = np.where(np.bincount(codes) >= _MIN_PATTERNS, factors, 1)[codes]
    mixed = np.mean(np.unique(prints[distinct], return_counts=True)[1] > 1)
    if len(distinct) <= 2 * table.n_classes or mixed >= _MIXED:
        return copies
    unusual = _expected_twins(table.values[distinct]) < _TWIN_CHANCE
    return np.where(unusual, repeats, copies)


def _expected_twins(values: Matrix) -> Array:
    """Count the twins that independent columns like these would give each row."""
    n_rows = values.shape[0]
    variances = (values * values).mean(axis=0) - values.mean(axis=0) ** 2
    most_varied = np.argsort(-np.round(variances, 9), kind="stable")[:_TWIN_COLUMNS]
    values = values.tocsc() if sparse.issparse(values) else values
    twins = np.full(n_rows, float(n_rows))
    for j in most_varied:
        column = dense(values[:, [j]])[:, 0]
        _, kinds, counts = np.unique(column, return_inverse=True, return_counts=True)
        twins *= counts[kinds] / n_rows
        if twins.max() < _TWIN_CHANCE:
            break
    return twins
