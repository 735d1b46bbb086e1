"""The statistics that a discriminant report prints beside the functions."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from .._engine.moments import divide
from .._typing import Array
from ._canonical import ClassMoments, Functions


class FunctionTests(NamedTuple):
    """Bartlett's test that function k and those after it carry no signal."""

    wilks_lambda: Array
    chi2: Array
    df: Array
    pvalues: Array


class RemovalTests(NamedTuple):
    """What each column adds, given all the others."""

    f: Array
    df: tuple[float, float]
    wilks_lambda: Array
    tolerance: Array


def function_tests(groups: ClassMoments, eigenvalues: Array) -> FunctionTests:
    """Test the functions. NaN eigenvalues give NaN statistics."""
    p, g = np.count_nonzero(groups.classes.spans), len(groups.shares)
    minus_log_lambda = np.cumsum(np.log1p(eigenvalues)[::-1])[::-1]
    chi2 = (groups.n - 1 - (p + g) / 2) * minus_log_lambda
    k = np.arange(len(eigenvalues))
    df = (p - k) * (g - 1 - k)
    return FunctionTests(np.exp(-minus_log_lambda), chi2, df, stats.chi2.sf(chi2, df))


def removal_tests(groups: ClassMoments, plain: Functions | None) -> RemovalTests:
    """Test the columns, from the unshrunk functions, or None if there are none.

    A column's partial Wilks' lambda is the ratio of its diagonal entries in the
    inverses of the total and the within matrix. These differ by a matrix of low
    rank, which the functions span.
    """
    varying = groups.classes.spans > 0
    if plain is None:
        f, wilks, tolerance = (np.where(varying, np.nan, x) for x in (0, np.nan, 0))
        return RemovalTests(f, (len(groups.shares) - 1, np.nan), wilks, tolerance)
    df = len(groups.shares) - 1, float(groups.degrees - varying.sum() + 1)
    basis = groups.within.from_basis(np.diag(groups.within.eigenvalues**-0.5))
    tolerance = divide(1.0, np.sum(basis**2, axis=1))
    explained = plain.standardized**2 @ squared_correlations(plain) * tolerance
    partial_lambda = np.maximum(1 - explained, np.finfo(float).eps)
    wilks = np.exp(-np.log1p(plain.eigenvalues).sum())
    f = explained / partial_lambda * df[1] / df[0]
    return RemovalTests(f, df, wilks / partial_lambda, tolerance)


def squared_correlations(functions: Functions) -> Array:
    """Return the squared canonical correlations."""
    return functions.eigenvalues / (1 + functions.eigenvalues)


def total_structure(groups: ClassMoments, functions: Functions) -> Array:
    """Correlate columns and functions over all the rows, ignoring the classes."""
    means = functions.means - groups.shares @ functions.means
    centroids = means @ functions.standardized
    sizes = groups.shares * groups.n / groups.degrees
    covariances = functions.structure + (means.T * sizes) @ centroids
    return covariances / np.sqrt(
        np.outer(1 + sizes @ means**2, 1 + sizes @ centroids**2)
    )


def structure_importances(
    structure: Array, shares: Array, threshold: float, n_functions: int
) -> Array:
    """Apply Nejad and Gedeon's rule to a structure matrix."""
    if len(shares) and shares[0] > threshold:
        return np.abs(structure[:, 0])
    return np.abs(structure[:, :n_functions]) @ shares[:n_functions]
