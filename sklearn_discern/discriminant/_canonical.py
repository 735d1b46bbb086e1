"""Canonical discriminant functions."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from .._engine.blocks import Block, Rows, dense
from .._engine.moments import Profile, count_all_rows, divide, profile
from .._typing import Array
from ._correlation import Correlation, from_covariance, ledoit_wolf, within_correlation

# A column that is constant within each class, but not overall, is given this much
# of its range as a within-class deviation, so that it dominates and stays finite.
PERFECT_DEVIATION = 1e-6

_EIGENVALUE_TOLERANCE = 1e-24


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
        """Take the marked columns for constants, which no statistic heeds."""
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
    def shares(self) -> Array:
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
    return ClassMoments(
        classes, count_all_rows(rows), within_correlation(rows, classes)
    )


def best_shrinkage(rows: Rows, moments: ClassMoments) -> float:
    """Return Ledoit and Wolf's shrinkage for these classes."""
    return ledoit_wolf(rows, moments.classes, moments.within, moments.n)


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


def with_loadings(
    functions: Functions, whole: ClassMoments, left_out: Array
) -> Functions:
    """Add the correlations and the means of the columns that were `left_out`."""
    means = divide(whole.classes.means - functions.centre, whole.deviations)
    structure = whole.within.power(1, 0, functions.standardized)
    return functions._replace(
        structure=np.where(left_out[:, None], structure, functions.structure),
        means=np.where(left_out, means, functions.means),
    )


def project(rows: Rows, centre: Array, coefficients: Array) -> Rows:
    """Replace the columns by scores on the functions."""

    def kernel(block: Block) -> Array:
        return (dense(block.values) - centre) @ coefficients

    return rows.project(kernel, coefficients.shape[1], dense=True)
