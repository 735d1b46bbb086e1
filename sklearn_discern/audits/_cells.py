"""A column cut into cells: ranges, common values, levels and gaps."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._engine.blocks import dense
from .._typing import Array, Matrix

# A number that this share of the rows hold is a cell by itself.
_COMMON = 0.02

# A level is a cell by itself if this many rows hold it.
_LEAST_ROWS = 10


class Cells(NamedTuple):
    """The cell of each row, and what each cell is called. The last is for gaps."""

    of_row: Array
    labels: list[str]


def each_column(values: Matrix) -> Iterator[Array]:
    """Yield the columns of a table's values, as dense floats."""
    stored = sparse.csc_array(values) if sparse.issparse(values) else values
    for j in range(values.shape[1]):
        yield dense(stored[:, j : j + 1]).ravel()


def number_cells(column: Array, n_ranges: int, weights: Array | None = None) -> Cells:
    """Cut numbers at their (weighted) quantiles, and around each common value."""
    is_present = ~np.isnan(column)
    distinct, places = np.unique(column[is_present], return_inverse=True)
    masses = np.bincount(places, None if weights is None else weights[is_present])
    shares = masses / masses.sum()
    quantiles = np.floor((np.cumsum(shares) - shares / 2) * n_ranges)
    is_common = (shares >= _COMMON) & (np.bincount(places) > 2)
    is_first = np.diff(quantiles, prepend=-1) > 0
    is_first[1:] |= is_common[1:] | is_common[:-1]
    is_last = np.roll(is_first, -1)
    ends = spelled(np.c_[distinct[is_first], distinct[is_last]].ravel())
    pairs = zip(ends[::2], ends[1::2], strict=True)
    labels = [low if low == high else f"{low} to {high}" for low, high in pairs]
    of_row = np.full(len(column), len(labels))
    of_row[is_present] = (np.cumsum(is_first) - 1)[places]
    return Cells(of_row, [*labels, "(missing)"])


def level_cells(
    column: Array, levels: list[Any] | Array, most: int, least_rows: int = _LEAST_ROWS
) -> Cells:
    """Give each of the `most` commonest levels a cell, and pool the others in one."""
    codes = np.nan_to_num(column, nan=-1).astype(np.intp)
    counts = np.bincount(codes + 1, minlength=len(levels) + 1)[1:]
    kept = np.argsort(-counts, kind="stable")[:most]
    kept = kept[counts[kept] >= least_rows]
    of_code = np.full(len(levels) + 1, len(kept))
    of_code[kept], of_code[-1] = np.arange(len(kept)), len(kept) + 1
    labels = [str(levels[k]) for k in kept]
    return Cells(of_code[codes], [*labels, "(other levels)", "(missing)"])


def cross_table(owners: Array, cells: Cells) -> Array:
    """Count the rows of each owner, such as a class, in each cell."""
    shape = int(owners.max()) + 1, len(cells.labels)
    counts = np.bincount(
        owners * shape[1] + cells.of_row, minlength=shape[0] * shape[1]
    )
    return counts.reshape(shape).astype(float)


def spelled(numbers: Array) -> list[str]:
    """Write numbers with four digits, or as many more as tell them apart."""
    for digits in range(4, 18):
        texts = [
            f"{x:.0f}" if 10 ** (digits - 1) <= abs(x) < 1e15 else f"{x:.{digits}g}"
            for x in numbers
        ]
        if len(set(texts)) == len(set(numbers)):
            break
    return texts
