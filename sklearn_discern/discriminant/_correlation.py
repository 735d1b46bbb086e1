"""The pooled within-class correlation matrix, held by its eigenvectors.

With more columns than rows the matrix itself is never formed: its eigenvectors are
combinations of the rows, found from the rows x rows matrix of their products.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import linalg
from sklearn.utils import gen_batches

from .._engine.blocks import BLOCK_CELLS, Block, Rows, dense
from .._engine.moments import Profile, divide, relative_variances
from .._typing import Array

# Eigenvalues below this share of the largest count as zero. It lies above the
# rounding error of float32 input, and far below real collinearity.
RANK_TOLERANCE = 1e-11


class Correlation(NamedTuple):
    """A correlation matrix R = V diag(eigenvalues) V', and the scale behind it.

    A column that is constant within every class has a zero row in V.
    """

    deviations: Array  # root mean square of each column within the classes
    eigenvalues: Array  # only the positive ones
    to_basis: Callable[[Array], Array]  # B -> V'B
    from_basis: Callable[[Array], Array]  # C -> VC

    def power(self, exponent: float, shrinkage: float, B: Array) -> Array:
        """Multiply B by a power of (1 - shrinkage) R + shrinkage I.

        Without shrinkage a negative power is that of the pseudo-inverse. A column
        with no spread counts as uncorrelated with the others.
        """
        is_singular = len(self.eigenvalues) < np.count_nonzero(self.deviations)
        floor = shrinkage**exponent if shrinkage and is_singular else 0.0
        powers = ((1 - shrinkage) * self.eigenvalues + shrinkage) ** exponent
        product = self.from_basis((powers - floor)[:, None] * self.to_basis(B))
        return np.where(self.deviations[:, None] > 0, product + floor * B, B)


def residuals(block: Block, means: Array, scale: Array) -> Array:
    """Return dense, scaled offsets from the class mean, overwriting the block."""
    values = dense(block.values)
    values -= means[block.label]
    values *= scale
    return values


def within_scatter(rows: Rows, classes: Profile) -> Array:
    """Return the pooled covariance, over the total weight, in units of the spans."""
    scatter = rows.total(_scatter(rows, classes), min_rows=min(rows.X.shape[1], 2048))
    return scatter / classes.weights[:, 0].sum()


def class_covariances(rows: Rows, classes: Profile) -> Array:
    """Return each class's covariance, over its weight, in units of the spans."""
    scatter, height = _scatter(rows, classes), BLOCK_CELLS // rows.X.shape[1]

    def kernel(block: Block) -> list[Array]:
        pieces = (  # a sparse block may be too long to be made dense at once
            block._replace(values=block.values[cut], weights=block.weights[cut])
            for cut in gen_batches(len(block.weights), height)
        )
        return [reduce(np.add, map(scatter, pieces))]

    covariances = rows.by_class(kernel, [np.add])[0]
    return np.divide(covariances, classes.weights[:, :1, None], out=covariances)


def within_correlation(
    rows: Rows, classes: Profile, variances: Array | None = None
) -> Correlation:
    """Decompose the smaller of the two matrices of products.

    `variances` are the `relative_variances`, if they are at hand.
    """
    if rows.X.shape[1] <= rows.X.shape[0]:
        return from_covariance(within_scatter(rows, classes), classes.spans)
    if variances is None:
        variances = relative_variances(rows, classes)
    return _from_row_products(rows, classes, variances)


def from_covariance(covariance: Array, units: Array) -> Correlation:
    """Decompose a covariance matrix whose columns are measured in `units`."""
    deviations = np.sqrt(np.diag(covariance)) * (units > 0)
    scale = divide(1.0, deviations)
    eigenvalues, basis = _positive_spectrum(covariance * scale * scale[:, None])
    basis[deviations == 0] = 0
    return Correlation(deviations * units, eigenvalues, basis.T.dot, basis.dot)


def ledoit_wolf(rows: Rows, classes: Profile, within: Correlation, n: float) -> float:
    """Return Ledoit and Wolf's shrinkage of the correlations towards zero."""
    means, scale = classes.means, divide(1.0, within.deviations)

    def kernel(block: Block) -> Array:
        z = residuals(block, means, scale)
        return block.weights @ np.einsum("ij,ij->i", z, z) ** 2

    norm = np.sum(within.eigenvalues**2)
    noise = (rows.total(kernel) / classes.weights[:, 0].sum() - norm) / n
    distance_to_identity = norm - np.count_nonzero(scale)
    return float(np.clip(divide(noise, distance_to_identity), 0, 1))


def _scatter(rows: Rows, classes: Profile) -> Callable[[Block], Array]:
    """Return the kernel that sums a block's products, in units of the spans."""
    means, scale = classes.means, divide(1.0, classes.spans)
    weighted = rows.weights is not None

    def kernel(block: Block) -> Array:
        offsets = residuals(block, means, scale)
        if weighted:
            offsets *= np.sqrt(block.weights)[:, None]
        return offsets.T @ offsets

    return kernel


def _positive_spectrum(matrix: Array) -> tuple[Array, Array]:
    eigenvalues, vectors = linalg.eigh(matrix, driver="evd", check_finite=False)
    kept = eigenvalues > RANK_TOLERANCE * max(eigenvalues[-1], 0)
    return eigenvalues[kept], vectors[:, kept]


def _from_row_products(rows: Rows, classes: Profile, variances: Array) -> Correlation:
    means, codes, class_weights = classes.means, rows.codes, classes.weights[:, 0]
    deviations = (
        np.sqrt(class_weights @ variances / class_weights.sum()) * classes.spans
    )
    scale = divide(1.0, deviations)
    weights = (codes >= 0) * rows.row_weights
    roots = np.sqrt(weights / class_weights.sum())[:, None]

    def products(values: Array, columns: slice) -> Array:
        z = (values - means[codes, columns]) * roots * scale[columns]
        return z @ z.T

    eigenvalues, vectors = _positive_spectrum(rows.sum_over_columns(products))
    mix = roots * vectors / np.sqrt(eigenvalues)  # V = residuals' @ mix

    def to_basis(B: Array) -> Array:
        def kernel(block: Block) -> Array:
            return mix[block.positions].T @ (residuals(block, means, scale) @ B)

        return rows.total(kernel)

    def from_basis(C: Array) -> Array:
        mixed = mix @ C
        return rows.total(lambda b: residuals(b, means, scale).T @ mixed[b.positions])

    return Correlation(deviations, eigenvalues, to_basis, from_basis)
