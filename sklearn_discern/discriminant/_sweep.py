"""Stepwise selection by Wilks' lambda, through rank-one updates."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._engine.arithmetic import divide
from .._engine.blocks import Block, Rows
from .._engine.moments import profile, relative_variances
from .._typing import Array
from ._canonical import (
    PERFECT_DEVIATION,
    RANK_TOLERANCE,
    residuals,
    sample_size,
    within_scatter,
)

# Of wider data no square matrix is formed. They are read again every few steps, for
# the covariances of at most this many columns that are likely to enter next.
_MAX_SQUARE_WIDTH = 4096
_MAX_PREFETCHED = 64

# Partial lambdas this close are tied, and the lower index enters.
_TIE = 1e-12


class Step(NamedTuple):
    """A column's entry or removal."""

    entered: bool
    column: int
    f: float
    df: tuple[float, float]
    wilks_lambda: float  # of the columns that are in after the step
    is_flat: bool = False  # whether it enters with no spread within the classes


class _Sweep:
    """A covariance matrix, with every column regressed on those that are in.

    Sweeping a column in or out subtracts a matrix of rank one. These are kept as
    vectors, and applied only to the diagonal and to the column that is swept next.
    """

    def __init__(self, diagonal: Array) -> None:
        self.original = diagonal
        # Outside, the residual variances; inside, minus the diagonal of the inverse.
        self.diagonal = diagonal.copy()
        self.is_fresh = np.ones(len(diagonal), dtype=bool)  # never yet swept
        self.vectors, self.pivots = np.empty((0, len(diagonal))), np.empty(0)

    def sweep(self, j: int, covariances: Array | float, *, enter: bool) -> None:
        """Take column j in or out. Its `covariances` count only the first time."""
        count, sign = len(self.pivots), -1 if enter else 1
        if count == len(self.vectors):
            self.vectors = np.pad(self.vectors, [(0, 4 + count // 4), (0, 0)])
        past = self.vectors[:count]
        column = covariances * (self.is_fresh & self.is_fresh[j])
        column -= (past[:, j] / self.pivots) @ past
        pivot, column[j] = column[j], sign
        # The new vector holds the whole of row and column j.
        past[:, j], self.diagonal[j], self.is_fresh[j] = 0, 0, False
        self.diagonal -= column * (column / pivot)
        self.vectors[count], self.pivots = column, np.append(self.pivots, pivot)

    def tolerances(self) -> Array:
        """The share of each column's variance that those inside do not explain."""
        return divide(self.diagonal, self.original)


class _Covariances:
    """The within and total matrices, in units of the spans, a column at a time."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.classes = rows, profile(rows)
        weights, means = self.classes.weights[:, 0], self.classes.means
        shares, self.spans = weights / weights.sum(), self.classes.spans
        offsets = divide(means - means[0], self.spans)
        self.between = (offsets - shares @ offsets) * np.sqrt(shares)[:, None]
        self.known: dict[int, Array] = {}
        if rows.X.shape[1] <= _MAX_SQUARE_WIDTH:
            matrix = within_scatter(rows, self.classes)
            variances, self.known = np.diag(matrix), dict(enumerate(matrix))
        else:
            variances = shares @ relative_variances(rows, self.classes)
        self.is_flat = (variances == 0) & (self.spans > 0)  # the perfect separators
        self.within = np.where(self.is_flat, PERFECT_DEVIATION**2, variances)
        self.total = self.within + np.sum(self.between**2, axis=0)

    def columns(self, j: int, lambdas: Array, ahead: int) -> tuple[Array, Array]:
        """Return column j of both. A pass also reads `ahead` likely next ones."""
        if j not in self.known:
            wanted = np.union1d(j, np.argsort(lambdas)[:ahead])
            self.known = dict(zip(wanted.tolist(), self._read(wanted), strict=True))
        within = self.known[j].copy()
        within[j] = self.within[j]
        return within, within + self.between[:, j] @ self.between

    def _read(self, wanted: Array) -> Array:
        """Compute some rows of the within matrix, (n_wanted, n_columns), in a pass."""
        means, scale = self.classes.means, divide(1.0, self.spans)

        def kernel(block: Block) -> Array:
            offsets = residuals(block, means, scale)
            return (block.weights * offsets[:, wanted].T) @ offsets

        return self.rows.total(kernel) / self.classes.weights[:, 0].sum()


def stepwise(
    rows: Rows, f_to_enter: float, f_to_remove: float, tol: float, most: int
) -> Iterator[Step]:
    """Remove the weakest column if it is too weak, else enter the strongest."""
    source = _Covariances(rows)
    within, total = _Sweep(source.within), _Sweep(source.total)
    between_df, within_df = rows.n_classes - 1, sample_size(rows) - rows.n_classes
    inside: list[int] = []
    wilks, visited = 1.0, set()

    def f_of(partial_lambda: float, n_others: int) -> tuple[float, tuple[float, float]]:
        """Turn a partial Wilks' lambda into an F and its degrees of freedom."""
        df = between_df, within_df - n_others
        return max(0.0, 1 / partial_lambda - 1) * df[1] / df[0], df

    while True:
        k = len(inside)
        if k > 1:
            lambdas = total.diagonal[inside] / within.diagonal[inside]
            weakest, partial_lambda = inside[lambdas.argmax()], lambdas.max()
            f, df = f_of(partial_lambda, k - 1)
            if f < f_to_remove:
                inside.remove(weakest)
                within.sweep(weakest, 0.0, enter=False)
                total.sweep(weakest, 0.0, enter=False)
                wilks /= partial_lambda
                yield Step(False, weakest, f, df, wilks)
                continue
        # Rounding at a threshold could otherwise enter and remove a column forever.
        if (
            k == most
            or within_df - k < 1
            or (state := tuple(sorted(inside))) in visited
        ):
            return
        visited.add(state)
        tolerances = np.where(source.is_flat, total.tolerances(), within.tolerances())
        eligible = tolerances >= max(tol, RANK_TOLERANCE)
        lambdas = divide(within.diagonal, total.diagonal * eligible, np.inf)
        partial_lambda = lambdas.min()
        best = int(np.argmax(lambdas <= partial_lambda * (1 + _TIE)))
        f, df = f_of(partial_lambda, k)
        if partial_lambda == np.inf or f < f_to_enter:
            return
        columns = source.columns(best, lambdas, min(k, _MAX_PREFETCHED))
        inside.append(best)
        within.sweep(best, columns[0], enter=True)
        total.sweep(best, columns[1], enter=True)
        wilks *= partial_lambda
        yield Step(True, best, f, df, wilks, source.is_flat[best])
