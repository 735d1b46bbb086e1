"""Passes over labelled rows, a small block at a time.

The rows are cut into chunks, one for each task, and a chunk into blocks that fit
the processor's cache and hold a single class. A kernel turns a block into a partial
result, and partial results merge. The cuts depend only on the shape of the data, so
no result depends on the number of jobs.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from .._typing import Array, Matrix
from .threads import run_in_threads, serial_blas

# The cells of a block, and of a batch that is worked on outside `Rows`.
BLOCK_CELLS, _BATCH_CELLS = 2**19, 2**18
# The cells that are laid end to end in a block: see `fold_height`.
_RUN_CELLS = 2**13
# A chunk, which is one task, holds at most this many cells and this many rows.
_CHUNK_CELLS, _CHUNK_ROWS = 2**22, 2**17
# The stored entries of a sparse X that fit the cache.
_BATCH_ENTRIES = 2**16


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


class Entries(NamedTuple):
    """Some stored entries of a sparse X, of rows that take part, and none of NaN."""

    keys: Array  # flat positions in a table of shape (classes, columns)
    columns: Array
    values: Array  # float64, and not to be overwritten
    weights: Array | float  # 1.0 if the rows have none

    def weighted(self, terms: Array) -> Array:
        """Multiply a term for each entry by its weight."""
        return terms * self.weights if isinstance(self.weights, np.ndarray) else terms

    def take(self, mask: Array) -> "Entries":
        """Keep the entries in `mask`."""
        kept, weights = np.flatnonzero(mask), self.weights
        weights = weights[kept] if isinstance(weights, np.ndarray) else weights
        return Entries(self.keys[kept], self.columns[kept], self.values[kept], weights)


EntryKernel: TypeAlias = Callable[[Entries], Sequence[Array | float]]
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
    # The tables of `moments.profile`, if a pass has found them. `replace` drops them.
    profiled: list[Array] = field(default_factory=list, init=False, repr=False)

    @property
    def row_weights(self) -> Array:
        """The weights, or ones."""
        return np.ones(len(self.codes)) if self.weights is None else self.weights

    @property
    def given_weights(self) -> Array | None:
        """The weights as the user gave them, if any."""
        return None if self.weights is None else self.weights / self.unit

    @property
    def class_totals(self) -> Array:
        """The total weight of each class: (n_classes,)."""
        return np.bincount(self.codes + 1, self.weights)[1:]

    @property
    def is_sparse(self) -> bool:
        """Whether the chunks of X are sparse."""
        return sparse.issparse(self.X)

    def only(self, mask: Array) -> Self:
        """Let only the rows in `mask` take part."""
        return replace(self, codes=np.where(mask, self.codes, -1))

    def take(self, mask: Array) -> "Rows":
        """Return the rows in `mask`, in memory. That copies X, unless they are all."""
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
        strip = replace(self, X=self.X[:, index])
        strip.profiled.extend(table[:, index] for table in self.profiled)
        return strip

    def by_class(
        self, kernel: Kernel, merges: Sequence[np.ufunc], *, class_rows: int = 0
    ) -> list[Array]:
        """Merge each output of `kernel` by its ufunc, and stack the classes.

        A kernel that gains by long blocks asks for `class_rows`. Chunks in memory
        then hold as many rows for each class, and blocks are not trimmed to fold.
        """
        cut = partial(_blocks, size=self._block_rows(), folds=not class_rows)
        task = partial(_reduce_chunk, kernel, merges, cut, False)
        with serial_blas():
            merged = self._reduce(
                task, partial(merge, merges), class_rows * self.n_classes
            )
        return [
            np.array([merged[label][output] for label in range(self.n_classes)])
            for output in range(len(merges))
        ]

    def by_entry(self, kernel: EntryKernel, merges: Sequence[np.ufunc]) -> list[Array]:
        """Merge what `kernel` gives each stored entry, by class and column.

        The tables have shape (classes, columns), and leave out the implicit zeros.
        """
        shape = self.n_classes, self.X.shape[1]
        task = partial(_reduce_entries, kernel, merges, shape, self.has_nan)
        return list(self._reduce(task, partial(merge, merges))[0])

    def total(self, kernel: RowKernel, *, min_rows: int = 1) -> Array:
        """Sum the output of `kernel` over all blocks, of at least `min_rows` rows."""
        size = max(min_rows, self._block_rows(dense=True))
        cut = partial(_blocks, size=size)
        task = partial(_reduce_chunk, lambda b: [kernel(b)], [np.add], cut, True)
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

    def recoded(self, encode: Callable[..., Matrix], *beside: Array) -> Self:
        """Replace X by `encode(X, *beside)`, which must treat each row by itself."""
        return replace(self, X=encode(self.X, *beside))

    def map_strips(self, work: Callable[[Self], Any], width: int) -> list[Any]:
        """Do `work` on each strip of at most `width` columns."""
        return self.map_cuts(lambda rows, cut: work(rows.columns(cut)), width)

    def map_cuts(self, work: Callable[[Self, slice], Any], width: int) -> list[Any]:
        """Call `work(rows, cut)` for each slice of at most `width` columns.

        Where the slices share the threads, `rows` starts none of its own.
        """
        cuts = list(gen_batches(self.X.shape[1], self._strip_width(width)))
        if len(cuts) == 1:
            return [work(self, cuts[0])]
        serial = replace(self, n_jobs=1)
        serial.profiled.extend(self.profiled)
        with serial_blas():
            return list(self._run(partial(work, serial), cuts))

    def sum_over_columns(self, work: Callable[[Array, slice], Array]) -> Array:
        """Sum `work(values, columns)` over dense strips that span all the rows."""
        n_rows, n_columns = self.X.shape
        strips = gen_batches(n_columns, max(256, BLOCK_CELLS // n_rows))
        return reduce(np.add, (work(dense(self.X[:, cut]), cut) for cut in strips))

    def _strip_width(self, most: int) -> int:
        """Keep a few rows of a dense strip within the cache."""
        return most if self.is_sparse else min(most, BLOCK_CELLS // 128)

    def _block_rows(self, dense: bool = False) -> int:
        if self.is_sparse and not dense:
            return _CHUNK_CELLS // (4 * self.n_classes)
        return max(1, BLOCK_CELLS // max(self.X.shape[1], self.n_classes))

    def _chunk(self, X: Matrix, rows: slice) -> Chunk:
        weights = None if self.weights is None else self.weights[rows]
        return Chunk(X, self.codes[rows], weights, rows.start)

    def _map(self, task: Callable[[Chunk], Any], min_rows: int = 0) -> Iterable[Any]:
        n_rows = self.X.shape[0]
        # The size of a sparse array is the number of its stored entries.
        size = _CHUNK_CELLS * n_rows // max(self.X.size, 1)
        size = min(max(size, min_rows, 1), _CHUNK_ROWS)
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
        min_rows: int = 0,
    ) -> Partial:
        return reduce(combine, self._map(task, min_rows))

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


def entries_of(chunk: Chunk, has_nan: bool, *, tabled: bool) -> Iterator[Entries]:
    """Yield the stored entries of a CSR chunk, few enough at a time for the cache.

    Say `tabled` if they all go into a table by their keys. One that is too large for
    the cache is then filled a class at a time.
    """
    n_keys = (int(chunk.codes.max()) + 1) * chunk.X.shape[1]
    for rows, part in _row_batches(chunk, tabled and n_keys > _BATCH_ENTRIES):
        lengths, columns = np.diff(part.indptr), part.indices.astype(np.intp)
        keys = np.repeat(chunk.codes[rows].astype(np.intp) * part.shape[1], lengths)
        keys += columns
        weights = 1.0 if chunk.weights is None else chunk.weights[rows].repeat(lengths)
        entries = Entries(keys, columns, part.data.astype(float, copy=False), weights)
        yield entries.take(~np.isnan(entries.values)) if has_nan else entries


def _row_batches(
    chunk: Chunk, by_class: bool
) -> Iterator[tuple[slice | Array, Matrix]]:
    X, codes = chunk.X, chunk.codes
    size = max(1, _BATCH_ENTRIES * len(codes) // max(X.nnz, 1))
    if codes.min() >= 0 and not by_class:
        return ((cut, _slice(X, cut)) for cut in gen_batches(len(codes), size))
    order = np.argsort(codes, kind="stable")[np.count_nonzero(codes < 0) :]
    return ((rows, X[rows]) for rows in _cut(order, size, 1))


def _slice(X: Matrix, rows: slice) -> Matrix:
    """Return X[rows], without the search and the copy that SciPy makes."""
    if not (sparse.issparse(X) and X.format == "csr"):
        return X[rows]
    ends = X.indptr[rows.start : rows.stop + 1]
    stored = slice(ends[0], ends[-1])
    part = sparse.csr_array((len(ends) - 1, X.shape[1]), dtype=X.dtype)
    part.data, part.indices = X.data[stored], X.indices[stored]
    part.indptr = ends - ends[0]
    return part


def _reduce_chunk(
    kernel: Kernel,
    merges: Sequence[np.ufunc],
    cut: Callable[[Chunk], Iterator[Block]],
    pooled: bool,
    chunk: Chunk,
) -> Partial:
    result: Partial = {}
    for block in cut(chunk):
        key = 0 if pooled else block.label
        before = {key: result[key]} if key in result else {}
        result.update(merge(merges, before, {key: kernel(block)}))
    return result


def _reduce_entries(
    kernel: EntryKernel,
    merges: Sequence[np.ufunc],
    shape: tuple[int, int],
    has_nan: bool,
    chunk: Chunk,
) -> Partial:
    starts = {"add": 0.0, "minimum": np.inf, "maximum": -np.inf}
    tables = [np.full(shape, starts[ufunc.__name__]) for ufunc in merges]
    for entries in entries_of(chunk, has_nan, tabled=True):
        for ufunc, table, terms in zip(merges, tables, kernel(entries), strict=True):
            ufunc.at(table.ravel(), entries.keys, terms)
    return {0: tables}


def _blocks(
    chunk: Chunk, size: int, first_label: int = 0, folds: bool = True
) -> Iterator[Block]:
    X, groups = chunk.X, list(_by_label(chunk.codes, first_label))
    size = min(size, max((len(members) for _, members in groups), default=0))
    # Fresh memory for every block would cost more than the arithmetic on it.
    buffers = [] if sparse.issparse(X) else _buffers(size, X.shape[1])
    fold = fold_height(X.shape[1]) if buffers and folds else 1
    for label, members in groups:
        for rows in _cut(members, size, fold):
            if buffers:
                values, spare = (buffer[: len(rows)] for buffer in buffers)
                _gather(X, rows, values, spare)
            else:
                values, spare = X[rows].astype(float, copy=False), None
            weights = (
                np.ones(len(rows)) if chunk.weights is None else chunk.weights[rows]
            )
            yield Block(label, values, weights, rows + chunk.start, spare)


def _by_label(codes: Array, first: int) -> Iterator[tuple[int, Array]]:
    """Yield each label from `first` up, with the positions of its rows."""
    labels = range(first, int(codes.max()) + 1)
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


def _gather(X: Array, rows: Array, out: Array, spare: Array) -> None:
    if not X.flags.c_contiguous:  # `take` would copy X
        out[...] = X[rows]
    elif X.dtype == out.dtype:
        X.take(rows, axis=0, out=out, mode="clip")
    else:
        stored = np.ndarray(out.shape, X.dtype, spare)
        out[...] = X.take(rows, axis=0, out=stored, mode="clip")


def _buffers(height: int, width: int) -> list[Array]:
    """Return two empty arrays that start on cache lines, where loads are fastest."""
    size = height * width
    stride = size + -size % 8
    memory = np.empty(2 * stride + 8)
    first = -memory.ctypes.data % 64 // 8
    return [
        memory[i : i + size].reshape(height, width) for i in (first, first + stride)
    ]
