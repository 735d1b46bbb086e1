"""Passes over labelled rows, a small block at a time.

The rows are cut into chunks, one for each task, and a chunk into blocks that fit
the processor's cache and hold a single class. A kernel turns a block into a partial
result, and partial results merge. The cuts depend only on the shape of the data, so
no result depends on the number of jobs.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from .._typing import Array, Matrix
from .threads import run_in_threads, serial_blas

BLOCK_CELLS = 2**19
_MIN_BLOCK_ROWS = 8
_BATCH_CELLS = 2**18
_RUN_CELLS = 2**13
_CHUNK_CELLS = 2**22
_CHUNK_ROWS = 2**17
_FEW_CLASSES = 6  # for which a scan for each is faster than a sort


class Block(NamedTuple):
    """Some rows of one class."""

    label: int  # -1 for rows that take no part
    values: Matrix  # float64, dense or CSR: the kernel may overwrite, but not keep, it
    weights: Array
    positions: Array  # where the rows stand in X
    spare: Array | None  # scratch space of the shape of dense `values`


class Chunk(NamedTuple):
    """Consecutive rows, as they are stored."""

    X: Matrix
    codes: Array
    weights: Array | None
    start: int


Kernel: TypeAlias = Callable[[Block], Sequence[Any]]
RowKernel: TypeAlias = Callable[[Block], Array]
Partial: TypeAlias = dict[int, Sequence[Any]]


@dataclass(frozen=True)
class Rows:
    """Labelled, weighted rows in memory or in a memory map."""

    X: Matrix
    codes: Array  # each row's class, or -1 if it takes no part
    n_classes: int
    weights: Array | None = None  # at most 1, so that no sum overflows
    unit: float = 1.0  # what a user's weight of 1 has become
    has_nan: bool = False
    n_jobs: int | None = None

    @property
    def row_weights(self) -> Array:
        """The weights, or ones."""
        return np.ones(len(self.codes)) if self.weights is None else self.weights

    def only(self, mask: Array) -> Self:
        """Let only the rows in `mask` take part."""
        return replace(self, codes=np.where(mask, self.codes, -1))

    def take(self, mask: Array) -> Self:
        """Drop the rows outside `mask`, which copies X unless there are none."""
        if mask.all():
            return self
        weights = None if self.weights is None else self.weights[mask]
        return replace(self, X=self.X[mask], codes=self.codes[mask], weights=weights)

    def pooled(self) -> Self:
        """Put all the rows that take part in one class."""
        return replace(self, codes=np.minimum(self.codes, 0), n_classes=1)

    def columns(self, index: slice | Array) -> Self:
        """Keep only some columns."""
        if isinstance(index, slice) and index == slice(0, self.X.shape[1]):
            return self
        return replace(self, X=self.X[:, index])

    def by_class(self, kernel: Kernel, merges: Sequence[np.ufunc]) -> list[Array]:
        """Merge each output of `kernel` by its ufunc, and stack the classes."""
        task = partial(_reduce_chunk, kernel, merges, self._block_rows(), False)
        with serial_blas():
            merged = self._reduce(task, partial(merge, merges))
        return [
            np.array([merged[label][output] for label in range(self.n_classes)])
            for output in range(len(merges))
        ]

    def total(self, kernel: RowKernel, *, min_rows: int = 1) -> Array:
        """Sum the output of `kernel` over all blocks, of at least `min_rows` rows."""
        size = max(min_rows, self._block_rows(dense=True))
        task = partial(_reduce_chunk, lambda b: [kernel(b)], [np.add], size, True)
        return self._reduce(task, partial(merge, [np.add]))[0][0]

    def per_row(self, kernel: RowKernel, *, dense: bool = False) -> Array:
        """Collect the output of `kernel` for every row, taking part or not.

        Say `dense` if the kernel makes sparse blocks dense.
        """
        task = partial(map_chunk, kernel, self._block_rows(dense))
        return np.concatenate(self.per_chunk(task))

    def per_chunk(self, task: Callable[[Chunk], Any]) -> list[Any]:
        """Do `task` on each chunk."""
        with serial_blas():
            return list(self._map(task))

    def project(self, kernel: RowKernel, width: int, *, dense: bool = False) -> Self:
        """Replace each row by the `width` outputs of `kernel`."""
        return replace(self, X=self.per_row(kernel, dense=dense))

    def map_strips(self, work: Callable[[Self], Any], width: int) -> list[Any]:
        """Do `work` on each strip of at most `width` columns."""
        strips = list(gen_batches(self.X.shape[1], self._strip_width(width)))
        if len(strips) == 1:
            return [work(self)]
        serial = replace(self, n_jobs=1)
        with serial_blas():
            return list(self._run(lambda strip: work(serial.columns(strip)), strips))

    def sum_over_columns(self, work: Callable[[Array, slice], Array]) -> Array:
        """Sum `work(values, columns)` over dense strips that span all the rows."""
        n_rows, n_columns = self.X.shape
        strips = gen_batches(n_columns, max(256, BLOCK_CELLS // n_rows))
        return reduce(np.add, (work(dense(self.X[:, cut]), cut) for cut in strips))

    @property
    def _is_sparse(self) -> bool:
        return sparse.issparse(self.X)

    def _strip_width(self, most: int) -> int:
        """Keep a few rows of a dense strip within the cache."""
        return most if self._is_sparse else min(most, BLOCK_CELLS // 128)

    def _block_rows(self, dense: bool = False) -> int:
        if self._is_sparse and not dense:
            return _CHUNK_CELLS // (4 * self.n_classes)
        return max(_MIN_BLOCK_ROWS, BLOCK_CELLS // max(self.X.shape[1], self.n_classes))

    def _chunk(self, X: Matrix, rows: slice) -> Chunk:
        weights = None if self.weights is None else self.weights[rows]
        return Chunk(X, self.codes[rows], weights, rows.start)

    def _map(self, task: Callable[[Chunk], Any]) -> Iterable[Any]:
        n_rows = self.X.shape[0]
        # The size of a sparse array is the number of its stored entries.
        size = int(
            np.clip(_CHUNK_CELLS * n_rows // max(self.X.size, 1), 1, _CHUNK_ROWS)
        )
        if size >= n_rows:
            return [task(self._chunk(self.X, slice(0, n_rows)))]
        cuts = list(gen_batches(n_rows, size))
        return self._run(
            lambda rows: task(self._chunk(_slice(self.X, rows), rows)), cuts
        )

    def _reduce(
        self,
        task: Callable[[Chunk], Partial],
        combine: Callable[[Partial, Partial], Partial],
    ) -> Partial:
        return reduce(combine, self._map(task))

    def _run(self, work: Callable[[slice], Any], cuts: list[slice]) -> Iterable[Any]:
        return run_in_threads(work, cuts, self.n_jobs)


def fold_height(width: int) -> int:
    """Return how many rows, laid end to end, make a run that NumPy is fast along."""
    return 1 << (_RUN_CELLS // width).bit_length()


def dense(values: Matrix) -> Array:
    """Return a small piece of X as a dense float64 array."""
    values = values.toarray() if sparse.issparse(values) else values
    return values.astype(float, copy=False)


def has_nan(X: Matrix) -> bool:
    """Tell whether any value is NaN, without a mask the size of X."""
    return bool(np.isnan((X.data if sparse.issparse(X) else X).max(initial=0)))


def batches(n_rows: int, width: int) -> Iterable[slice]:
    """Cut rows of some width into batches of about 2 MB."""
    return gen_batches(n_rows, max(1, _BATCH_CELLS // max(1, width))) if n_rows else ()


def merge(merges: Sequence[np.ufunc], first: Partial, second: Partial) -> Partial:
    """Combine two partial results, changing neither."""
    merged = first | second
    for key in first.keys() & second.keys():
        parts = zip(merges, first[key], second[key], strict=True)
        merged[key] = [ufunc(a, b) for ufunc, a, b in parts]
    return merged


def map_chunk(kernel: RowKernel, size: int, chunk: Chunk) -> Array:
    """Apply `kernel` to every row of a chunk."""
    pieces = [(b.positions, kernel(b)) for b in _blocks(chunk, size, first_label=-1)]
    positions, values = map(np.concatenate, zip(*pieces, strict=True))
    order = np.empty_like(positions)
    order[positions - chunk.start] = np.arange(len(positions))
    return values.take(order, axis=0)


def _slice(X: Matrix, rows: slice) -> Matrix:
    """Return X[rows], without the search through the entries that SciPy makes."""
    if not (sparse.issparse(X) and X.format == "csr"):
        return X[rows]
    ends = X.indptr[rows.start : rows.stop + 1]
    stored = slice(ends[0], ends[-1])
    arrays = X.data[stored], X.indices[stored], ends - ends[0]
    return sparse.csr_array(arrays, shape=(len(ends) - 1, X.shape[1]))


def _reduce_chunk(
    kernel: Kernel, merges: Sequence[np.ufunc], size: int, pooled: bool, chunk: Chunk
) -> Partial:
    result: Partial = {}
    for block in _blocks(chunk, size, first_label=0):
        key = 0 if pooled else block.label
        before = {key: result[key]} if key in result else {}
        result.update(merge(merges, before, {key: kernel(block)}))
    return result


def _blocks(chunk: Chunk, size: int, first_label: int) -> Iterator[Block]:
    X = chunk.X
    # Fresh memory for every block would cost more than the arithmetic on it.
    shape = 2, min(size, X.shape[0]), X.shape[1]
    buffers = None if sparse.issparse(X) else np.empty(shape)
    for label, members in _by_label(chunk.codes, first_label):
        for rows in _cut(
            members, size, 1 if buffers is None else fold_height(shape[2])
        ):
            if buffers is None:
                values, spare = X[rows].astype(float, copy=False), None
            else:
                values, spare = buffers[:, : len(rows)]
                _gather(X, rows, values)
            weights = (
                np.ones(len(rows)) if chunk.weights is None else chunk.weights[rows]
            )
            yield Block(label, values, weights, rows + chunk.start, spare)


def _by_label(codes: Array, first: int) -> Iterator[tuple[int, Array]]:
    """Yield each label from `first` up, with the positions of its rows."""
    labels = range(first, int(codes.max()) + 1)
    if len(labels) <= _FEW_CLASSES:
        return ((label, np.flatnonzero(codes == label)) for label in labels)
    ends = np.cumsum(np.bincount(codes + 1))
    groups = np.split(np.argsort(codes, kind="stable"), ends[:-1])
    return zip(labels, groups[first + 1 :], strict=True)


def _cut(members: Array, size: int, fold: int) -> Iterator[Array]:
    """Yield at most `size` rows at a time: a multiple of `fold`, unless few."""
    while len(members):
        count = min(size, len(members))
        count -= count % fold if count > 2 * fold else 0
        yield members[:count]
        members = members[count:]


def _gather(X: Array, rows: Array, out: Array) -> None:
    if X.flags.c_contiguous and X.dtype == out.dtype:  # `take` would copy another X
        X.take(rows, axis=0, out=out, mode="clip")
    else:
        out[...] = X[rows]
