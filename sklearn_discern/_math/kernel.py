"""Wang's trace ratio: between-class over total scatter in a kernel's feature space."""

from collections.abc import Callable

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels

from .._typing import Array
from .blocks import Rows, dense
from .moments import divide, profile, relative_variances, standard_deviations
from .pairwise import distance_source, in_batches

KERNELS = ("rbf", "linear", "laplacian", "poly", "cosine")


def trace_ratio(rows: Rows, kernel: str, gamma: float | None) -> float:
    """Return the ratio. `gamma=None` is one over the total variance."""
    classes = profile(rows)
    deviations = standard_deviations(rows, classes)
    if not (unit := deviations.max()):
        return 0.0
    total = np.sum((deviations / unit) ** 2)
    if kernel == "linear":
        shares = classes.weights[:, 0] / classes.weights[:, 0].sum()
        within = (
            shares @ relative_variances(rows, classes) @ (classes.spans / unit) ** 2
        )
        return max(0.0, float(1 - within / total))
    length = unit * np.sqrt(total) if gamma is None else gamma**-0.5
    if kernel == "rbf":
        return _from_gaps(rows, _rbf_gaps(rows, length))
    return _from_gaps(rows, _kernel_gaps(rows, kernel, length**-2))


def _from_gaps(rows: Rows, gaps: Callable[[slice], Array]) -> float:
    """A scatter is the sum of squared gaps between pairs, over twice their rows."""
    sizes = np.bincount(rows.codes)

    def work(batch: slice) -> Array:
        squares, codes = gaps(batch), rows.codes[batch]
        within = np.sum(squares * (codes[:, None] == rows.codes), axis=1) / sizes[codes]
        return np.column_stack([within, squares.mean(axis=1)])

    within, total = in_batches(rows, len(rows.codes), work).sum(axis=0)
    return (
        float(np.maximum(divide(total - within, total), 0))
        if np.isfinite(total)
        else np.nan
    )


def _rbf_gaps(rows: Rows, length: float) -> Callable[[slice], Array]:
    space, distances_from = distance_source(rows)

    def gaps(batch: slice) -> Array:
        distances = distances_from(dense(rows.X[batch])) * (space.unit / length)
        return -np.expm1(-(np.minimum(distances, 30) ** 2))

    return gaps


def _kernel_gaps(rows: Rows, kernel: str, gamma: float) -> Callable[[slice], Array]:
    X = rows.X.astype(float, copy=False)

    def gram(first: slice, second: slice) -> Array:
        return pairwise_kernels(
            X[first], X[second], kernel, filter_params=True, gamma=gamma
        )

    with np.errstate(all="ignore"):
        norms = in_batches(rows, X.shape[0], lambda b: np.diag(gram(b, b)).copy())

    def gaps(batch: slice) -> Array:
        with np.errstate(all="ignore"):
            return norms[batch, None] + norms - 2 * gram(batch, slice(None))

    return gaps
