"""Canonical discriminant functions, from the within-class correlations and the means.

The correlation matrix is held by its eigenvectors. With more columns than rows it is
never formed: they are then found from the rows x rows matrix of the rows' products.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import linalg

from .._engine.arithmetic import divide
from .._engine.blocks import Block, Rows, batches, dense
from .._engine.moments import Profile, count_all_rows, profile, relative_variances
from .._typing import Array

# A column that is constant within each class, but not overall, is given this much
# of its range as a within-class deviation, so that it dominates and stays finite.
PERFECT_DEVIATION = 1e-6

# A function whose eigenvalue is below this share of the largest is rounding error.
_EIGENVALUE_TOLERANCE = 1e-24

# Eigenvalues below this share of the largest count as zero. It lies above the
# rounding error of float32 input, and far below real collinearity.
RANK_TOLERANCE = 1e-11

# The covariance matrices of all the classes take 16 MB at this limit.
MAX_COVARIANCE_CELLS = 2_000_000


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


class ClassMoments(NamedTuple):
    """All that the canonical problem needs to know of the data."""

    classes: Profile
    n: float  # the number of rows, with weights as frequencies
    within: Correlation

    @property
    def shares(self) -> Array:
        """Each class's share of the rows."""
        return self.classes.weights[:, 0] / self.classes.weights[:, 0].sum()

    @property
    def degrees(self) -> float:
        """The degrees of freedom within the classes, n - g."""
        return self.n - len(self.classes.means)

    @property
    def deviations(self) -> Array:
        """The pooled deviation of each column, scaled by n - g; 0 if it is constant."""
        pooled = self.within.deviations * np.sqrt(self.n / self.degrees)
        return np.where(pooled > 0, pooled, PERFECT_DEVIATION * self.classes.spans)

    @property
    def is_regular(self) -> bool:
        """Whether the columns that vary have a within-class matrix of full rank."""
        return len(self.within.eigenvalues) == np.count_nonzero(self.classes.spans)

    @property
    def is_testable(self) -> bool:
        """Whether that matrix is regular, with enough degrees of freedom for an F."""
        return self.is_regular and self.degrees + 1 > len(self.within.eigenvalues)

    @property
    def separators(self) -> Array:
        """Mark the columns that are constant within each class, but not overall."""
        return (self.within.deviations == 0) & (self.classes.spans > 0)

    def without(self, columns: Array) -> "ClassMoments":
        """Take the marked columns for constants, which every statistic ignores."""
        if not columns.any():
            return self
        low, high = (
            np.where(columns, 0, x) for x in (self.classes.low, self.classes.high)
        )
        correlations = self.within.power(1, 0, np.eye(len(columns)))
        within = from_covariance(correlations, self.within.deviations * ~columns)
        return ClassMoments(self.classes._replace(low=low, high=high), self.n, within)


class Functions(NamedTuple):
    """Canonical functions, each with unit variance within the classes."""

    eigenvalues: Array  # (functions,), descending
    standardized: Array  # (columns, functions)
    structure: Array  # (columns, functions)
    deviations: Array  # (columns,): pooled, scaled by n - g; 0 if constant
    centre: Array  # (columns,)
    means: Array  # (classes, columns): about the centre, in deviations

    @property
    def variance_ratios(self) -> Array:
        """Each function's share of the variance between the classes."""
        return self.eigenvalues / self.eigenvalues.sum()

    @property
    def raw(self) -> Array:
        """The coefficients of the columns in their own units."""
        return divide(self.standardized, self.deviations[:, None])

    @property
    def centroids(self) -> Array:
        """The mean score of each class."""
        return self.means @ self.standardized


def sample_size(rows: Rows) -> float:
    """Count the rows that take part, with their weights as frequencies."""
    total = float(rows.row_weights[rows.codes >= 0].sum())
    return min(total / rows.unit, count_all_rows(rows))


def class_moments(rows: Rows) -> ClassMoments:
    """Find the class means and the within-class correlations."""
    classes = profile(rows)
    if rows.X.shape[1] <= rows.X.shape[0]:
        within = from_covariance(within_scatter(rows, classes), classes.spans)
    else:
        within = _from_row_products(rows, classes, relative_variances(rows, classes))
    return ClassMoments(classes, count_all_rows(rows), within)


def class_spreads(rows: Rows) -> tuple[ClassMoments, Array, Array | None]:
    """Return the `class_moments` of rows whose weights are frequencies, and more.

    That is each class's variances, (n_classes, n_columns), and its covariance matrix,
    both in units of the spans. The matrices are None if they would be too large.
    """
    classes, (height, width) = profile(rows), rows.X.shape
    if width > height:
        covariances, variances = None, relative_variances(rows, classes)
        within = _from_row_products(rows, classes, variances)
    elif rows.n_classes * width**2 > MAX_COVARIANCE_CELLS:
        covariances, variances = None, relative_variances(rows, classes)
        within = from_covariance(within_scatter(rows, classes), classes.spans)
    else:
        covariances, weights = _class_covariances(rows, classes), classes.weights[:, 0]
        variances = np.einsum("kjj->kj", covariances)
        pooled = np.tensordot(weights / weights.sum(), covariances, 1)
        within = from_covariance(pooled, classes.spans)
    return ClassMoments(classes, sample_size(rows), within), variances, covariances


def best_shrinkage(rows: Rows, moments: ClassMoments) -> float:
    """Return Ledoit and Wolf's shrinkage of the correlations towards zero."""
    classes, n, within = moments
    means, scale = classes.means, divide(1.0, within.deviations)

    def kernel(block: Block) -> Array:
        z = residuals(block, means, scale)
        return block.weights @ np.einsum("ij,ij->i", z, z) ** 2

    norm = np.sum(within.eigenvalues**2)
    noise = (rows.total(kernel) / classes.weights[:, 0].sum() - norm) / n
    distance_to_identity = norm - np.count_nonzero(scale)
    return float(np.clip(divide(noise, distance_to_identity), 0, 1))


def solve(
    moments: ClassMoments, shrinkage: float, priors: Array | None = None
) -> Functions:
    """Find the directions of greatest variance between classes, relative to within.

    They are the principal axes of the class means, once the within-class spread is
    a sphere. Each is signed so that its largest correlation is positive.
    """
    priors = moments.shares if priors is None else priors
    classes, within, deviations = moments.classes, moments.within, moments.deviations
    inflation = np.sqrt(moments.n / moments.degrees)
    offsets = classes.means - classes.means[0]
    centre = priors @ offsets
    means = divide(offsets - centre, deviations)

    sphered = within.power(-0.5, shrinkage, means.T) * np.sqrt(priors) * inflation
    axes, roots, _ = linalg.svd(sphered, full_matrices=False, check_finite=False)
    kept = roots[: len(priors) - 1] ** 2 > _EIGENVALUE_TOLERANCE * max(roots[0] ** 2, 1)
    axes, roots = axes[:, : kept.sum()] * (deviations > 0)[:, None], roots[: kept.sum()]

    structure = within.power(0.5, shrinkage, axes)
    signs = np.sign(structure[np.abs(structure).argmax(axis=0), range(len(roots))])
    standardized = within.power(-0.5, shrinkage, axes * signs)
    centre += classes.means[0]
    return Functions(
        roots**2, standardized, structure * signs, deviations, centre, means
    )


def project(rows: Rows, centre: Array, coefficients: Array) -> Rows:
    """Replace the columns by scores on the functions."""

    def kernel(block: Block) -> Array:
        return (dense(block.values) - centre) @ coefficients

    return rows.project(kernel, coefficients.shape[1], dense=True)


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


def _class_covariances(rows: Rows, classes: Profile) -> Array:
    """Return each class's covariance, over its weight, in units of the spans."""
    scatter = _scatter(rows, classes)

    def kernel(block: Block) -> list[Array]:
        pieces = (  # a sparse block may be too long to be made dense at once
            block._replace(values=block.values[cut], weights=block.weights[cut])
            for cut in batches(*block.values.shape)
        )
        return [reduce(np.add, map(scatter, pieces))]

    covariances = rows.by_class(kernel, [np.add])[0]
    return np.divide(covariances, classes.weights[:, :1, None], out=covariances)


def from_covariance(covariance: Array, units: Array) -> Correlation:
    """Decompose a covariance matrix whose columns are measured in `units`."""
    deviations = np.sqrt(np.diag(covariance)) * (units > 0)
    scale = divide(1.0, deviations)
    eigenvalues, basis = _positive_spectrum(covariance * scale * scale[:, None])
    basis[deviations == 0] = 0
    return Correlation(deviations * units, eigenvalues, basis.T.dot, basis.dot)


def _scatter(rows: Rows, classes: Profile) -> Callable[[Block], Array]:
    """Return the kernel that sums a block's products, in units of the spans."""
    means, scale = classes.means, divide(1.0, classes.spans)
    is_weighted = rows.weights is not None

    def kernel(block: Block) -> Array:
        offsets = residuals(block, means, scale)
        if is_weighted:
            offsets *= np.sqrt(block.weights)[:, None]
        return offsets.T @ offsets

    return kernel


def _positive_spectrum(matrix: Array) -> tuple[Array, Array]:
    """Return the positive eigenvalues of a symmetric matrix, and their vectors."""
    eigenvalues, vectors = linalg.eigh(matrix, driver="evd", check_finite=False)
    kept = eigenvalues > RANK_TOLERANCE * max(eigenvalues[-1], 0)
    return eigenvalues[kept], vectors[:, kept]


def _from_row_products(rows: Rows, classes: Profile, variances: Array) -> Correlation:
    """Decompose the correlations through the Gram matrix, (n_rows, n_rows)."""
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
