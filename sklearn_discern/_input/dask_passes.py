"""The passes that read a Dask collection. Importing this loads Dask.

Rows meet their labels by position, but Dask may compute a table in another order each
time. So the first pass reads X and the labels from the same tasks, and later passes
check that X has not changed.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4
from zlib import crc32

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.sizeof import sizeof
from dask.utils import key_split
from scipy import sparse

from .._engine.dask_rows import compute_merged
from .._typing import Array, Matrix
from .columns import Column, integer_columns, odd_columns, read_column
from .containers import column_names, is_dask, is_dask_frame
from .copies import row_hashes
from .features import Extremes, as_numeric, odd_extremes
from .options import check_size
from .slicing import as_container, take_rows

_FINGERPRINT_ROWS = 64

# The levels are gathered into one process, which an identifier would flood. As many
# rows are searched for columns that are no features, from this many parts at a time.
_MOST_LEVELS, _HEAD_PARTS = 100_000, 4

# The operations of Dask's data frames that move rows between partitions.
_SHUFFLES = "diskshuffle", "taskshuffle", "simpleshuffle", "p2pshuffle", "hashjoinp2p"

_PERSIST = (
    "Take X, y, sample_weight and groups from one Dask frame, as its own columns, and "
    "persist that whole frame first if it has been shuffled, sorted or merged."
)


class Part(NamedTuple):
    """Some whole rows of X, and what the first pass saw of them."""

    rows: Delayed
    n_rows: int
    n_bytes: int
    fingerprint: bytes
    result: Any  # of the task that the pass was given


def first_pass(
    X: Matrix, *beside: Matrix, task: Callable[[Matrix], Any] = np.shape
) -> tuple[list[Part], list[Matrix]]:
    """Read X once. Return its non-empty parts, and the values `beside` it in memory.

    Those have a value for each row, as y has, or are None. They may be lazy.
    """
    lazy = partitions(X)
    seen, pieces = dask.compute(
        [dask.delayed(_describe)(task, rows) for rows in lazy],
        [partitions(x) if is_dask(x) else None for x in beside],
        optimize_graph=False,
    )
    parts = [Part(rows, *x[1:]) for rows, x in zip(lazy, seen, strict=True) if x]
    if not parts:
        raise ValueError("X has 0 samples: it has no rows.")
    index = np.concatenate([x[0] for x in seen if x])
    gathered = [
        x if own is None else join_parts(own)
        for x, own in zip(beside, pieces, strict=True)
    ]
    for given, values in zip(beside, gathered, strict=True):
        _check_order(X, index, given, _index_hashes(values))
    return parts, gathered


def read_numbers(
    X: Matrix, *beside: Matrix
) -> tuple[Matrix, list[Extremes | None], list[Matrix]]:
    """Return X as a Dask array of numbers, in non-empty chunks of whole rows.

    Also return the `odd_extremes` of each chunk, and the values `beside` X in memory.
    """
    width = count_columns(X)
    parts, gathered = first_pass(X, *beside, task=_scan_numbers)
    metas, extremes = zip(*(part.result for part in parts), strict=True)
    name = f"numbers-{uuid4().hex}"
    tasks: dict[Any, Any] = {
        (name, i, 0): (partial(_reread, as_numeric, part.fingerprint), part.rows.key)
        for i, part in enumerate(parts)
    }
    # Every part carries the tasks of all of X.
    graph = HighLevelGraph.from_collections(name, tasks, [parts[0].rows])
    chunks = tuple(part.n_rows for part in parts), (width,)
    return da.Array(graph, name, chunks, meta=metas[0]), list(extremes), gathered


def fetch_rows(parts: list[Part], kept: Array) -> Matrix:
    """Read X again, and bring the rows in the mask `kept` into one container."""
    masks = np.split(kept, np.cumsum([part.n_rows for part in parts])[:-1])
    takers = [partial(take_rows, rows=np.flatnonzero(mask)) for mask in masks]
    tasks = [
        dask.delayed(_reread)(take, part.fingerprint, part.rows)
        for take, part in zip(takers, parts, strict=True)
    ]
    return join_parts(dask.compute(*tasks))


def first_rows(X: Matrix) -> Matrix:
    """Gather the first rows of some evenly spaced parts, or all of a small X.

    Return None if X has no rows, or if its dtypes leave no column to set aside.
    """
    count_columns(X)
    if not (odd_columns(X) or (is_dask_frame(X) and integer_columns(X))):
        return None
    parts, heads = partitions(X), []
    step = -(-len(parts) // _HEAD_PARTS)
    for start in range(step):
        heads += dask.compute(*map(dask.delayed(_head), parts[start::step]))
        if sum(map(len, heads)) >= _MOST_LEVELS:
            break
    return join_parts(heads) if any(map(len, heads)) else None


def distinct_values(
    X: Matrix, listed: list[int], aside: Collection[int]
) -> dict[int, Column]:
    """Read the `listed` columns and those that are no numbers, in one pass.

    The `values` of each hold only a -1, if it has gaps.
    """
    if not (columns := sorted({*odd_columns(X), *listed} - set(aside))):
        return {}
    tasks = [dask.delayed(_distinct)(part, columns) for part in partitions(X)]
    names = column_names(X) or range(count_columns(X))
    return compute_merged(tasks, partial(_unite, names))


def map_parts(X: Matrix, encode: Callable[[Matrix], Array]) -> Matrix:
    """Replace each part of X, lazily, by the table of floats that `encode` gives."""
    task = partial(_encode, encode)
    if is_dask_frame(X):
        return X.map_partitions(task, meta=dict.fromkeys(X.columns, float))
    return in_whole_rows(X).map_blocks(task, meta=np.empty((0, 0)))


def gather(values: Matrix) -> Matrix:
    """Bring labels or weights into memory, in the order that `first_pass` gives."""
    return join_parts(dask.compute(*partitions(values)))


def count_columns(X: Matrix) -> int:
    """Return the width of a collection, which must be a table."""
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D X, with one row a sample; got {X.ndim}D.")
    return len(X.columns) if is_dask_frame(X) else in_whole_rows(X).shape[1]


def in_whole_rows(X: Matrix) -> Matrix:
    """Join the chunks of an array that lie side by side."""
    if np.isnan(X.shape[1:]).any():
        raise ValueError(
            "X is a Dask array whose number of columns is unknown. Call "
            "X.compute_chunk_sizes() first."
        )
    if X.npartitions == X.numblocks[0]:
        return X
    if np.isnan(X.shape[0]):
        return X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
    # No new chunk is larger than the largest given, so X is not gathered.
    height = max(1, int(np.prod(X.chunksize) // np.prod(X.shape[1:])))
    return X.rechunk((height, *X.shape[1:]))


def partitions(values: Matrix) -> list[Delayed]:
    """Cut an array, a frame or a series into delayed parts of whole rows.

    All selections of one frame then share their tasks, which Dask's optimizer would
    plan apart. Of its shuffles, only "tasks" has a repeatable order.
    """
    if not is_dask_frame(values):
        return list(in_whole_rows(values).to_delayed(optimize_graph=False).ravel())
    with dask.config.set({"dataframe.shuffle.method": "tasks"}):
        parts = values.to_delayed(optimize_graph=False)
    # The aliases that a cut by `.loc` leaves do not survive the fusing of an array's
    # tasks. A bare key means the same, and does.
    graph = {
        key: task.target if type(task).__name__ == "Alias" else task
        for key, task in parts[0].dask.items()
    }
    return [Delayed(part.key, graph) for part in parts]


def join_parts(parts: Sequence[Matrix]) -> Matrix:
    """Put computed parts one below another, uniting their categories."""
    parts = [part for part in parts if part.shape[0]] or parts[:1]
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts, format="csr")
    if isinstance(parts[0], np.ndarray):
        is_masked = any(isinstance(part, np.ma.MaskedArray) for part in parts)
        return (np.ma if is_masked else np).concatenate(parts)
    from dask.dataframe.dispatch import concat

    return concat(parts)


def _describe(task: Callable[[Matrix], Any], rows: Matrix) -> tuple[Any, ...]:
    """Return the hashes of the index and the fields of a `Part`, unless it is empty."""
    if not (n_rows := rows.shape[0]):
        return ()
    return _index_hashes(rows), n_rows, sizeof(rows), _fingerprint(rows), task(rows)


def _scan_numbers(rows: Matrix) -> tuple[Matrix, Extremes | None]:
    values = as_numeric(rows)
    return values[:0].copy(), odd_extremes(values)


def _reread(task: Callable[[Matrix], Any], fingerprint: bytes, rows: Matrix) -> Any:
    """Do `task` on the rows of a part, if they are those of the first pass."""
    if not rows.shape[0] or _fingerprint(rows) != fingerprint:
        raise ValueError(
            "X gives other rows, or another order, each time that Dask computes it. "
            f"{_PERSIST}"
        )
    return task(rows)


def _fingerprint(rows: Matrix) -> bytes:
    """Hash a few evenly spaced rows, in their order."""
    places = np.linspace(0, rows.shape[0] - 1, _FINGERPRINT_ROWS).astype(np.intp)
    few = as_container(take_rows(rows, places))
    if isinstance(few, list):  # of texts
        few = np.fromiter(few, dtype=object)[:, None]
    if odd_columns(few):
        columns = (read_column(few, j) for j in range(few.shape[1]))
        few = np.column_stack([_checksums(column) for column in columns])
    # Single precision forgives the rounding that a threaded sum leaves to chance.
    with np.errstate(over="ignore"):
        return row_hashes(as_numeric(few).astype(np.float32)).tobytes()


def _checksums(column: Column) -> Array:
    """Return numbers as they are, text as checksums, and anything else as its codes."""
    if column.holds_text:
        return column.lookup([crc32(repr(x).encode()) for x in column.distinct or []])
    return column.numbers() if column.holds_numbers else column.values


def _index_hashes(values: Matrix) -> Array:
    """Hash each label of a pandas index. Other containers give an empty array."""
    if not hasattr(getattr(values, "index", None), "is_unique"):
        return np.empty(0, dtype=np.uint64)
    from pandas.util import hash_pandas_object

    return hash_pandas_object(values.index, index=False).to_numpy()


def _check_order(X: Matrix, index: Array, other: Matrix, other_index: Array) -> None:
    """Refuse values whose rows are not, or may not be, in the order of those of X.

    Indexes that hold the same labels decide. But an array has none, and a merge numbers
    each partition anew: then both must come from the same shuffles, if from any.
    """
    is_same = np.array_equal(index, other_index)
    if not is_same and np.array_equal(np.sort(index), np.sort(other_index)):
        raise ValueError(
            "y, sample_weight or groups has the index of X in another order, but rows "
            f"are matched by position (dd.from_pandas sorts by the index). {_PERSIST}"
        )
    if other is None or np.isscalar(other) or _shuffles(X) == _shuffles(other):
        return
    if not (is_same and 0 < len(np.unique(index)) == len(index)):
        raise ValueError(
            "X is shuffled, sorted or merged apart from y, sample_weight or groups, "
            f"and no index shows that their rows are in the same order. {_PERSIST}"
        )


def _shuffles(values: Matrix) -> set[Any]:
    """Return the keys of the tasks that shuffle a collection when it is computed."""
    keys = partitions(values)[0].dask if is_dask(values) else ()
    return {key for key in keys if any(word in key_split(key) for word in _SHUFFLES)}


def _head(part: Matrix) -> Matrix:
    rows: Matrix = getattr(part, "iloc", part)
    return rows[: _MOST_LEVELS // _HEAD_PARTS].copy()


def _encode(encode: Callable[[Matrix], Array], part: Matrix) -> Matrix:
    values = encode(part) if len(part) else np.empty(part.shape)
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
