"""The categories of a Dask collection, read lazily. Importing this loads Dask."""

from typing import NamedTuple

import dask
import numpy as np

from .._engine.dask_rows import compute_merged
from .._typing import Array, Matrix
from .columns import Column, odd_columns, read_column
from .containers import column_names, is_dask_frame
from .dask_arrays import in_whole_rows, join_parts, partitions
from .non_features import Aside
from .table import Levels, Table, encode_rows

# The levels are gathered into one process, which an identifier would flood.
_MOST_LEVELS = 100_000


class _Seen(NamedTuple):
    """What some of the rows show of a column."""

    name: object
    column: Column  # with no values
    n_present: int
    n_gaps: int


def first_rows(X: Matrix) -> Matrix:
    """Gather the first rows of each part, unless all the columns must be features."""
    has_integers = is_dask_frame(X) and any(x.kind in "iu" for x in X.dtypes)
    if not (_odd_columns(X) or has_integers):
        return None
    parts = partitions(X)
    height = max(1, _MOST_LEVELS // len(parts))
    head = join_parts(dask.compute(*(dask.delayed(_head)(x, height) for x in parts)))
    return head if len(head) else None


def _head(part: Matrix, height: int) -> Matrix:
    return getattr(part, "iloc", part)[:height].copy()


def distinct_values(X: Matrix, listed: list[int], aside: Aside) -> dict[int, Column]:
    """Read the `listed` columns and those that are no numbers, in one pass.

    The `values` of each only count its gaps, as -1, and its other cells, as 0.
    """
    columns = sorted({*_odd_columns(X), *listed} - aside.keys())
    if not columns:
        return {}
    tasks = [dask.delayed(_look)(part, columns) for part in partitions(X)]
    return {
        j: seen.column._replace(
            values=np.array([0, -1], np.int8).repeat([seen.n_present, seen.n_gaps])
        )
        for j, seen in zip(columns, compute_merged(tasks, _merge), strict=True)
    }


def lazy_table(X: Matrix, levels: Levels, aside: Aside, unseen: float) -> Table:
    """Return a table whose values are a Dask collection of numbers, of X's own kind."""
    values = X
    if levels or aside or _odd_columns(X):
        if is_dask_frame(X):
            meta: Matrix = dict.fromkeys(X.columns, float)
            values = X.map_partitions(_Coder(levels, aside, unseen), meta=meta)
        else:
            meta = np.empty((0, 0))
            values = in_whole_rows(X).map_blocks(
                _Coder(levels, aside, unseen), meta=meta
            )
    is_ordered = ~np.isin(np.arange(_width(X)), list(levels))
    return Table(values, levels, is_ordered, X, column_names(X), aside=aside)


class _Coder:
    """Turns a part into numbers. Dask would search a plain list of levels for tasks."""

    def __init__(self, levels: Levels, aside: Aside, unseen: float) -> None:
        self.levels, self.aside, self.unseen = levels, aside, unseen

    def __call__(self, part: Matrix) -> Matrix:
        values: Array = np.empty(part.shape)
        if len(part):
            values = encode_rows(part, self.levels, self.aside, self.unseen)
        if isinstance(part, np.ndarray):
            return values
        return type(part)(values, index=part.index, columns=part.columns, copy=False)


def _odd_columns(X: Matrix) -> list[int]:
    width = _width(X)
    return odd_columns(X if is_dask_frame(X) else np.empty((0, width), X.dtype))


def _width(X: Matrix) -> int:
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D X, with one row a sample; got {X.ndim}D.")
    return (X if is_dask_frame(X) else in_whole_rows(X)).shape[1]


def _look(part: Matrix, columns: list[int]) -> list[_Seen]:
    names, found = column_names(part) or range(part.shape[1]), []
    for j in columns:
        column = read_column(part, j).coded()
        n_gaps = int(np.count_nonzero(column.values < 0))
        bare = column._replace(values=np.empty(0))
        found.append(_bounded(_Seen(names[j], bare, len(part) - n_gaps, n_gaps)))
    return found


def _merge(first: list[_Seen], second: list[_Seen]) -> list[_Seen]:
    merged = []
    for a, b in zip(first, second, strict=True):
        column = a.column if a.column.kind == "V" or not b.n_present else b.column
        if column.kind != "V":  # lists and the like, which are refused
            both = [*(a.column.distinct or []), *(b.column.distinct or [])]
            column = column._replace(distinct=list(dict.fromkeys(both)))
        seen = _Seen(a.name, column, a.n_present + b.n_present, a.n_gaps + b.n_gaps)
        merged.append(_bounded(seen))
    return merged


def _bounded(seen: _Seen) -> _Seen:
    if len(seen.column.distinct or []) > _MOST_LEVELS:
        raise ValueError(
            f"Column {seen.name!r} of X has more than {_MOST_LEVELS:,} distinct "
            "values, the limit for a category in a Dask collection. Drop it if it is "
            "an identifier, or convert it to numbers."
        )
    return seen
