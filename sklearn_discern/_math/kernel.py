"""Wang's trace ratio: between-class over total scatter in a kernel's feature space."""

from collections.abc import Callable

import numpy as np

from .._typing import Array
from .blocks import Rows, dense
from .distances import products, squared_norms
from .moments import divide, profile, relative_variances, standard_deviations
from .pairwise import distance_source, in_batches

KERNELS = ("rbf", "linear", "poly")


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
    return _from_gaps(rows, _polynomial_gaps(rows.columns(deviations > 0), length))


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


def _polynomial_gaps(rows: Rows, length: float) -> Callable[[slice], Array]:
    """Under the kernel (1 + x . x' / length^2)^3. NaN if rounding swamps the gaps."""
    with np.errstate(all="ignore"):
        X = rows.X.astype(float, copy=False) / length
        norms = (1 + squared_norms(X)) ** 3

    def gaps(batch: slice) -> Array:
        with np.errstate(all="ignore"):
            terms = norms[batch, None] + norms
            squares = terms - 2 * (1 + products(dense(X[batch]), X)) ** 3
            return squares if squares.max() > 1e-8 * terms.max() else squares * np.nan

    return gaps
