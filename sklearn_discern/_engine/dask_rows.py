"""The block routines over the chunks of a Dask array. Importing this loads Dask."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, reduce
from operator import call
from typing import Any, Self

import dask
import dask.array as da
import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from .._typing import Array
from .blocks import Chunk, Partial, RowKernel, Rows, dense, map_chunk


class DaskRows(Rows):
    """Rows whose X is a Dask array, in chunks of whole rows, none of them empty.

    Only labels, weights and partial results reach this process.
    """

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(da.utils.meta_from_array(self.X))

    def take(self, mask: Array) -> Rows:
        marked = replace(self, codes=np.where(mask, 0, -1))
        pieces = marked.per_chunk(lambda chunk: chunk.X[chunk.codes == 0])
        X = sparse.vstack(pieces, format="csr") if self.is_sparse else np.vstack(pieces)
        weights = None if self.weights is None else self.weights[mask]
        return Rows(
            X, self.codes[mask], self.n_classes, weights, self.unit, self.has_nan
        )

    def project(self, kernel: RowKernel, width: int, *, dense: bool = False) -> Self:
        tasks = self._tasks(partial(map_chunk, kernel, self._block_rows(dense)))
        pieces = [
            da.from_delayed(task, (height, width), float)
            for task, height in zip(tasks, self.X.chunks[0], strict=True)
        ]
        return replace(self, X=da.concatenate(pieces))

    def recoded(self, encode: Callable[..., Any], *beside: Array) -> Self:
        heights, row = self.X.chunks[0], np.zeros((1, self.X.shape[1]))
        row = sparse.csr_array(row) if self.is_sparse else row
        example = encode(row, *(np.zeros((1, x.shape[1]), x.dtype) for x in beside))
        lazy = [
            x
            if isinstance(x, da.Array)
            else da.from_array(x, (heights, -1), name=False)
            for x in beside
        ]
        chunks = heights, example.shape[1:]
        X = da.map_blocks(encode, self.X, *lazy, chunks=chunks, meta=example[:0])
        return replace(self, X=X)

    def sum_over_columns(self, work: Callable[[Array, slice], Array]) -> Array:
        width = max(1, np.prod(self.X.chunksize) // self.X.shape[0])
        values = self.X.map_blocks(dense, meta=np.empty((0, 0)))
        strips = values.rechunk((-1, width)).to_delayed().ravel()
        shared, cuts = dask.delayed(work), gen_batches(self.X.shape[1], int(width))
        tasks = [
            dask.delayed(call)(shared, strip, cut)
            for strip, cut in zip(strips, cuts, strict=True)
        ]
        return compute_merged(tasks, np.add)

    def _strip_width(self, most: int) -> int:
        """Every strip costs passes over X, so take as few as memory allows."""
        return 8 * most

    def _map(self, task: Callable[[Chunk], Any], min_rows: int = 0) -> Iterable[Any]:
        return dask.compute(*self._tasks(task))

    def _reduce(
        self,
        task: Callable[[Chunk], Partial],
        combine: Callable[[Partial, Partial], Partial],
        min_rows: int = 0,
    ) -> Partial:
        return compute_merged(self._tasks(task), combine)

    def _run(self, work: Callable[[slice], Any], cuts: list[slice]) -> Iterable[Any]:
        return map(work, cuts)

    def _tasks(self, task: Callable[[Chunk], Any]) -> list[Any]:
        # Wrapped once, the kernel and its arrays enter the graph once.
        shared, ends = dask.delayed(task), np.cumsum(self.X.chunks[0]).tolist()
        pieces = zip(self.X.to_delayed().ravel(), [0, *ends], ends, strict=False)
        return [
            dask.delayed(call)(shared, self._chunk(X, slice(start, end)))
            for X, start, end in pieces
        ]


def compute_merged(tasks: list[Any], combine: Callable[[Any, Any], Any]) -> Any:
    """Merge results on the workers, in pairs, whose order fixes the rounding."""
    while len(tasks) > 1:
        groups = gen_batches(len(tasks), 2)
        tasks = [dask.delayed(reduce)(combine, tasks[group]) for group in groups]
    return tasks[0].compute()
