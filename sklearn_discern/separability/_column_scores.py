"""DID, adjusted DID and Fisher's ratio of each column.

Both indices are means of min(1, distance / radius), from the rows of each class to
the centre of each other. `_capped_sums` finds them a block of rows at a time, or
from the pooled entries of a sparse matrix that is held in memory.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from .._engine.arithmetic import divide
from .._engine.blocks import Block, Rows
from .._engine.moments import (
    Profile,
    class_sizes,
    mean_deviations,
    profile,
    relative_variances,
)
from .._typing import Array
from . import _formulas as did
from ._capped_sums import (
    FarPool,
    InnerPool,
    PooledEntries,
    Pools,
    capped_sums,
    pool_entries,
    rows_to_sort,
    unpooled_share,
)

# The ratio of a pair of classes that are constant and differ.
FISHER_CAP = 1e12

# About the most numbers in one table of shape (classes, classes, columns).
_TABLE_CELLS = 2**17
_THIN = 32  # columns

# Entries that join no pool are copied, so a large sparse X is taken in some strips.
_STRIP_ENTRIES, _MOST_STRIPS = 2**23, 8

# An entry outside the pools costs as much as the sweeps for this many classes, to be
# copied, and then half as much again as a sweep for each class.
_COPY_COST = 8

# From rows and a slice of their columns, to the score of each pair in each column.
_Pairs: TypeAlias = Callable[[Rows, slice], Array]


def column_did(rows: Rows, sample: Array | None) -> Array:
    """Return the paper's index, summed over the rows in the mask `sample`."""
    prepare = partial(_did_pairs, sample=sample)
    return np.concatenate(_map_pairs(rows, prepare, did.mean_over_pairs))


def column_fisher_ratio(rows: Rows) -> Array:
    """Return the mean of Fisher's ratio over the pairs of classes."""
    return np.concatenate(_map_pairs(rows, _fisher_pairs, did.mean_over_pairs))


def map_adjusted_pairs(
    rows: Rows, sample: Array | None, condense: Callable[[Array], Any]
) -> list[Any]:
    """Condense, for each strip of columns in turn, the adjusted index of every pair.

    `condense` gets an array of shape (classes, classes, columns of the strip), with
    NaN for a pair that cannot be scored, and nothing of meaning on its diagonal. Gaps
    that tell the class count too.
    """
    prepare = partial(_adjusted_pairs, sample=sample)
    return _map_pairs(rows, prepare, condense, count_gaps=rows.has_nan)


def _map_pairs(
    rows: Rows,
    prepare: Callable[[Rows, Profile], _Pairs],
    condense: Callable[[Array], Any],
    *,
    count_gaps: bool = False,
) -> list[Any]:
    """Describe the classes in wide strips, and score their pairs in narrow slices."""
    wide, narrow = _widths(rows)
    if count_gaps:
        totals = rows.class_totals[:, None]
        sizes = class_sizes(rows.codes, rows.given_weights, rows.n_classes)[:, None]

    def score(strip: Rows) -> list[Any]:
        classes = profile(strip)
        pairs, scorable = prepare(strip, classes), classes.sizes > 1

        def condensed(rows: Rows, cut: slice) -> Any:
            scores = did.drop_classes(pairs(rows, cut), scorable[:, cut])
            if count_gaps:
                scores = did.with_gaps(scores, classes.weights[:, cut], totals, sizes)
            return condense(scores)

        return strip.map_cuts(condensed, narrow)

    return [part for parts in rows.map_strips(score, wide) for part in parts]


def _widths(rows: Rows) -> tuple[int, int]:
    """Return the most columns in a strip, and in a slice of it."""
    X, n_classes = rows.X, rows.n_classes
    if isinstance(X, np.ndarray):
        wide, cells = _TABLE_CELLS // (2 * n_classes), _TABLE_CELLS
    elif sparse.issparse(X):  # a strip reads all of X, but a slice reads none
        n_strips = min(_MOST_STRIPS, 1 + X.nnz // _STRIP_ENTRIES)
        wide = min(4 * _TABLE_CELLS // n_classes, X.shape[1] // n_strips + 1)
        cells = _TABLE_CELLS // 2
    else:  # Dask reads all of X for either
        wide, cells = 4 * _TABLE_CELLS // n_classes, 8 * _TABLE_CELLS
    # Each slice has a cost for every class, so a thin one may take a larger table.
    cells = max(cells, min(_THIN * n_classes**2, 8 * _TABLE_CELLS))
    return max(1, wide), max(1, cells // n_classes**2)


def _fisher_pairs(rows: Rows, classes: Profile) -> _Pairs:
    """Prepare Fisher's ratio of each pair, from the classes' means and variances."""
    variances = relative_variances(rows, classes)
    means = divide(classes.means - classes.low.min(axis=0), classes.spans)
    means[classes.weights == 0] = 0

    def pairs(_: Rows, cut: slice) -> Array:
        shifts = (means[:, None, cut] - means[None, :, cut]) ** 2
        spreads = variances[:, None, cut] + variances[None, :, cut]
        capped = shifts > FISHER_CAP * spreads
        return np.where(capped, FISHER_CAP, divide(shifts * ~capped, spreads))

    return pairs


def _did_pairs(strip: Rows, classes: Profile, sample: Array | None) -> _Pairs:
    """Prepare the paper's index of each pair, by blocks or by pooled entries."""
    farthest = np.maximum(classes.high - classes.means, classes.means - classes.low)
    all_radii = _positive(farthest, classes.spans)

    def by_blocks(rows: Rows, cut: slice) -> Array:
        has_nan, centres, radii = rows.has_nan, classes.means[:, cut], all_radii[:, cut]

        def kernel(block: Block) -> list[Array]:
            sums = capped_sums(block, has_nan, centres)
            return [sums.present, sums.to_others(radii) / radii]

        (ratios,) = _class_means(_summed(rows, sample).columns(cut), kernel, 1)
        return did.paper_pairs(ratios, classes.weights[:, cut])

    if not sparse.issparse(strip.X):
        return by_blocks
    signs = (1, -1) if (classes.low < 0).any() else (1,)
    pools = [InnerPool.beside(classes.means, all_radii, sign) for sign in signs]
    if not _pays(strip, pools):
        return by_blocks
    entries = _pooled(strip, classes, sample, pools)

    def by_pools(_: Rows, cut: slice) -> Array:
        centres, radii = classes.means[None, :, cut], all_radii[None, :, cut]
        ratios = entries.mean_ratios(cut, centres, radii)
        return did.paper_pairs(ratios, classes.weights[:, cut])

    return by_pools


def _adjusted_pairs(strip: Rows, classes: Profile, sample: Array | None) -> _Pairs:
    """Prepare the adjusted index of each pair, by blocks or by pooled entries."""
    factors = did.leave_one_out(classes.sizes)
    spreads = _positive(factors * mean_deviations(strip, classes), classes.spans)

    def pair_radii(cut: slice) -> tuple[Array, Array]:
        """Return each pair's radius about the other's centre, and about its own.

        A row that is left out of its own centre lies farther by a factor, which is
        the same as a radius smaller by that factor.
        """
        radii = did.shared_radii(spreads[:, cut])
        return radii, radii / factors[:, None, cut].clip(1)

    def by_blocks(rows: Rows, cut: slice) -> Array:
        has_nan, centres = rows.has_nan, classes.means[:, cut]
        radii, caps = pair_radii(cut)

        def kernel(block: Block) -> list[Array]:
            sums, a = capped_sums(block, has_nan, centres), block.label
            other = sums.to_others(radii[a]) / radii[a]
            return [sums.present, other, sums.to_own(caps[a]) / caps[a]]

        summed = _summed(rows, sample).columns(cut)
        return did.adjusted_pairs(*_class_means(summed, kernel, 2))

    if not sparse.issparse(strip.X):
        return by_blocks
    pools = [FarPool(np.abs(classes.means).max(axis=0) + 2 * spreads.max(axis=0))]
    if not _pays(strip, pools):
        return by_blocks
    entries = _pooled(strip, classes, sample, pools)

    def by_pools(_: Rows, cut: slice) -> Array:
        radii, caps = pair_radii(cut)
        other = entries.mean_ratios(cut, classes.means[None, :, cut], radii)
        own = entries.mean_ratios(cut, classes.means[:, None, cut], caps)
        return did.adjusted_pairs(other, own)

    return by_pools


def _pays(strip: Rows, pools: Pools) -> bool:
    """Tell whether to pool. Without pools, each slice would read the whole strip."""
    if strip.X.shape[1] > _widths(strip)[1]:
        return True
    outside = unpooled_share(strip.X, pools)
    return outside * (_COPY_COST + 1.5 * strip.n_classes) < strip.n_classes


def _class_means(
    rows: Rows, kernel: Callable[[Block], list[Array]], n_tables: int
) -> list[Array]:
    """Total a kernel's weights and tables for each class, and divide by the weights."""
    merges, class_rows = [np.add] * (1 + n_tables), rows_to_sort(rows)
    weights, *sums = rows.by_class(kernel, merges, class_rows=class_rows)
    return [divide(table, weights[:, None], np.nan) for table in sums]


def _summed(rows: Rows, sample: Array | None) -> Rows:
    return rows if sample is None else rows.only(sample)


def _pooled(
    rows: Rows, classes: Profile, sample: Array | None, pools: Pools
) -> PooledEntries:
    """Pool the entries of the rows that are summed over."""
    summed = _summed(rows, sample)
    return pool_entries(summed, classes if sample is None else profile(summed), pools)


def _positive(radii: Array, spans: Array) -> Array:
    """Replace a zero radius by a power of two far below any distance but zero."""
    least = np.minimum(spans, np.where(radii > 0, radii, np.inf).min(axis=0))
    exponents = np.maximum(np.frexp(least)[1] - 200, -1000)
    return np.where(radii > 0, radii, np.ldexp(1.0, exponents))
