"""The categories of a Dask collection, read lazily. Importing this loads Dask."""

from functools import partial
from typing import Any

import dask
import numpy as np

from .._engine.dask_rows import compute_merged
from .._typing import Array, Matrix
from .columns import Column, dtype_kinds, odd_columns, read_column
from .containers import column_names, is_dask_frame
from .dask_arrays import count_columns, in_whole_rows, join_parts, partitions
from .non_features import Aside
from .options import check_size
from .table import Levels, Table, encode_rows

# The levels are gathered into one process, which an identifier would flood. As many
# rows are searched for columns that are no features, from this many parts at a time.
_MOST_LEVELS, _HEAD_PARTS = 100_000, 4


def first_rows(X: Matrix) -> Matrix:
    """Gather the first rows of some evenly spaced parts, or all of a small X.

    Return None if X has no rows, or if its dtypes leave no column to set aside.
    """
    count_columns(X)
    if not (odd_columns(X) or (is_dask_frame(X) and "i" in dtype_kinds(X))):
        return None
    parts, heads = partitions(X), []
    step = -(-len(parts) // _HEAD_PARTS)
    for start in range(step):
        heads += dask.compute(*map(dask.delayed(_head), parts[start::step]))
        if sum(map(len, heads)) >= _MOST_LEVELS:
            break
    return join_parts(heads) if any(map(len, heads)) else None


def distinct_values(X: Matrix, listed: list[int], aside: Aside) -> dict[int, Column]:
    """Read the `listed` columns and those that are no numbers, in one pass.

    The `values` of each hold only a -1, if it has gaps.
    """
    if not (columns := sorted({*odd_columns(X), *listed} - aside.keys())):
        return {}
    tasks = [dask.delayed(_distinct)(part, columns) for part in partitions(X)]
    names = column_names(X) or range(count_columns(X))
    return compute_merged(tasks, partial(_unite, names))


def lazy_table(X: Matrix, levels: Levels, aside: Aside, unseen: float) -> Table:
    """Return a table whose values are a Dask collection of numbers, of X's own kind."""
    is_ordered = ~np.isin(np.arange(count_columns(X)), list(levels))
    # Bound like this, the levels are not searched for tasks.
    encode = partial(_encode, levels, aside, unseen)
    if not (levels or aside):
        values = X
    elif is_dask_frame(X):
        values = X.map_partitions(encode, meta=dict.fromkeys(X.columns, float))
    else:
        values = in_whole_rows(X).map_blocks(encode, meta=np.empty((0, 0)))
    return Table(values, levels, is_ordered, X, column_names(X), aside=aside)


def _head(part: Matrix) -> Matrix:
    return getattr(part, "iloc", part)[: _MOST_LEVELS // _HEAD_PARTS].copy()


def _encode(levels: Levels, aside: Aside, unseen: float, part: Matrix) -> Matrix:
    values: Array = np.empty(part.shape)
    if len(part):
        values = encode_rows(part, levels, aside, unseen)
    if isinstance(part, np.ndarray):
        return values
    return type(part)(values, index=part.index, columns=part.columns, copy=False)


def _distinct(part: Matrix, columns: list[int]) -> dict[int, Column]:
    read = {j: read_column(part, j).coded() for j in columns}
    return {j: x._replace(values=x.values[x.values < 0][:1]) for j, x in read.items()}


def _unite(
    names: Any, first: dict[int, Column], second: dict[int, Column]
) -> dict[int, Column]:
    """Join the distinct values that two sets of rows have in each column."""
    united = {}
    for j, one in first.items():
        other = second[j]
        column = one if one.kind == "V" or not other.distinct else other
        if column.kind != "V":  # lists and the like, which are refused
            distinct = dict.fromkeys([*(one.distinct or []), *(other.distinct or [])])
            check_size(
                len(distinct),
                _MOST_LEVELS,
                f"levels or more for column {names[j]!r} of a Dask collection",
                "Drop it if it is an identifier, or convert it to numbers.",
            )
            gaps = np.union1d(one.values, other.values)
            column = column._replace(values=gaps, distinct=list(distinct))
        united[j] = column
    return united
