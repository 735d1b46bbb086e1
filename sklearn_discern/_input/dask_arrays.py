"""Checks of Dask collections, which stay lazy. Importing this loads Dask."""

import dask.array as da
import numpy as np
from scipy import sparse

from .._typing import Matrix
from .containers import is_dask_frame
from .features import (
    canonical_csr,
    refuse_text,
)


def as_row_chunks(X: Matrix) -> Matrix:
    """Return X as a numeric Dask array in non-empty chunks of whole rows."""
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D X, with one row a sample; got {X.ndim}D.")
    refuse_text(X)
    if is_dask_frame(X):
        X = X.astype(float).to_dask_array(lengths=True)
    elif X.dtype.kind not in "biuf":
        raise ValueError(f"X must hold real numbers, not {X.dtype}. Encode it first.")
    if np.isnan(X.shape).any():
        X = X.copy().compute_chunk_sizes()  # which works in place
    if 0 in X.shape:
        raise ValueError(f"X has shape {X.shape}: it needs rows and columns.")
    if X.numblocks[1] > 1:
        # No new chunk is larger than the largest given, so X is not gathered.
        X = X.rechunk((max(1, int(np.prod(X.chunksize)) // X.shape[1]), -1))
    if 0 in X.chunks[0]:
        X = X.blocks[np.flatnonzero(X.chunks[0]).tolist()]
    if sparse.issparse(meta := da.utils.meta_from_array(X)):
        X = X.map_blocks(canonical_csr, meta=canonical_csr(meta))
    return X
