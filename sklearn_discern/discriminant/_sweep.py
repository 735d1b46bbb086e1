"""Stepwise selection by Wilks' lambda, through rank-one updates."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._engine.blocks import Block, Rows
from .._engine.moments import (
    Profile,
    count_all_rows,
    divide,
    profile,
    relative_variances,
)
from .._typing import Array
from ._canonical import PERFECT_DEVIATION
from ._correlation import residuals, within_scatter

# Wider data are read once for each step, and no square matrix is formed.
_MAX_SQUARE_WIDTH = 4096

# A smaller tolerance cannot be told from the rounding error of an exact copy.
_MIN_TOLERANCE = 1e-11

# Partial lambdas this close are tied, and the lower index enters.
_TIE = 1e-12


class Step(NamedTuple):
    """A column's entry or removal."""

    entered: bool
    column: int
    f: float
    df: tuple[float, float]
    wilks_lambda: float  # of the columns that are in after the step


class _Sweep:
    """A covariance matrix, with every column regressed on those that are in."""

    def __init__(self, diagonal: Array, column: Callable[[int], Array]) -> None:
        self.diagonal, self.column = diagonal, column
        self.residual = diagonal.copy()
        self.inside: list[int] = []
        self.slopes = np.empty((0, len(diagonal)))
        self.inverse = np.empty((0, 0))

    def enter(self, j: int) -> None:
        covariances = self.column(j)
        partial = covariances - covariances[self.inside] @ self.slopes
        slope, old = partial / partial[j], self.slopes[:, j].copy()
        self.residual -= partial * slope
        self.slopes = np.vstack([self.slopes - np.outer(old, slope), slope])
        border = np.append(-old, 1)
        self.inverse = (
            np.pad(self.inverse, (0, 1)) + np.outer(border, border) / partial[j]
        )
        self.inside.append(j)

    def remove(self, j: int) -> None:
        i = self.inside.index(j)
        slope, border = self.slopes[i], self.inverse[i]
        self.residual += slope**2 / border[i]
        self.slopes = np.delete(self.slopes - np.outer(border / border[i], slope), i, 0)
        inverse = self.inverse - np.outer(border, border) / border[i]
        self.inverse = np.delete(np.delete(inverse, i, 0), i, 1)
        self.inside.remove(j)

    def tolerances(self) -> Array:
        """The share of each column's variance that those inside do not explain."""
        return divide(self.residual, self.diagonal)


def stepwise(
    rows: Rows, f_to_enter: float, f_to_remove: float, tol: float, most: int
) -> Iterator[Step]:
    """Remove the weakest column if it is too weak, else enter the strongest."""
    within, total, flat = _sweeps(rows, profile(rows))
    between_df, within_df = rows.n_classes - 1, count_all_rows(rows) - rows.n_classes
    wilks, visited = 1.0, set()

    def f_of(partial_lambda: float, n_others: int) -> tuple[float, tuple[float, float]]:
        df = between_df, within_df - n_others
        return max(0.0, 1 / partial_lambda - 1) * df[1] / df[0], df

    while True:
        k = len(within.inside)
        if k > 1:
            lambdas = np.diag(total.inverse) / np.diag(within.inverse)
            weakest, partial_lambda = within.inside[lambdas.argmax()], lambdas.max()
            f, df = f_of(partial_lambda, k - 1)
            if f < f_to_remove:
                within.remove(weakest)
                total.remove(weakest)
                wilks /= partial_lambda
                yield Step(False, weakest, f, df, wilks)
                continue
        # Rounding at a threshold could otherwise enter and remove a column forever.
        if k == most or within_df - k < 1 or frozenset(within.inside) in visited:
            return
        visited.add(frozenset(within.inside))
        tolerances = np.where(flat, total.tolerances(), within.tolerances())
        eligible = tolerances >= max(tol, _MIN_TOLERANCE)
        lambdas = divide(within.residual, total.residual * eligible, np.inf)
        lambdas[within.inside] = np.inf
        partial_lambda = lambdas.min()
        best = int(np.argmax(lambdas <= partial_lambda * (1 + _TIE)))
        f, df = f_of(partial_lambda, k)
        if partial_lambda == np.inf or f < f_to_enter:
            return
        within.enter(best)
        total.enter(best)
        wilks *= partial_lambda
        yield Step(True, best, f, df, wilks)


def _sweeps(rows: Rows, classes: Profile) -> tuple[_Sweep, _Sweep, Array]:
    """Return the within and total matrices, and the perfect separators."""
    shares = classes.weights[:, 0] / classes.weights[:, 0].sum()
    offsets = divide(classes.means - classes.means[0], classes.spans)
    between = (offsets - shares @ offsets) * np.sqrt(shares)[:, None]
    variances, covariances = _within(rows, classes, shares)
    flat = (variances == 0) & (classes.spans > 0)
    diagonal = np.where(flat, PERFECT_DEVIATION**2, variances)

    @lru_cache(maxsize=1)
    def within(j: int) -> Array:
        return np.where(np.arange(len(flat)) == j, diagonal, covariances(j))

    def total(j: int) -> Array:
        return within(j) + between[:, j] @ between

    total_diagonal = diagonal + np.sum(between**2, axis=0)
    return _Sweep(diagonal, within), _Sweep(total_diagonal, total), flat


def _within(
    rows: Rows, classes: Profile, shares: Array
) -> tuple[Array, Callable[[int], Array]]:
    """Return the diagonal of the within matrix, and a source of its columns."""
    if rows.X.shape[1] <= _MAX_SQUARE_WIDTH:
        matrix = within_scatter(rows, classes)
        return np.diag(matrix), matrix.__getitem__
    means, scale = classes.means, divide(1.0, classes.spans)

    def column(j: int) -> Array:
        def kernel(block: Block) -> Array:
            offsets = residuals(block, means, scale)
            return (block.weights * offsets[:, j]) @ offsets

        return rows.total(kernel) / classes.weights[:, 0].sum()

    return shares @ relative_variances(rows, classes), column
