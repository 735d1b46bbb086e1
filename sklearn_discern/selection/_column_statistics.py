"""What a subset search knows of columns alone and in pairs."""

import numpy as np
from scipy import sparse, stats
from sklearn.utils import gen_batches

from .._engine.moments import divide
from .._typing import Array
from ._table import Table

# Z-scores are clipped here, so that outliers and rare flags do not rule distances.
CLIP = 2.0

# A clipped column of less spread than this owed its scale to a few outliers.
_SQUASHED = 0.5
_MAX_ROUNDS = 8

# Pairs are sought among this many columns, and fewer if the classes are many.
MAX_PAIRED_COLUMNS = 2048
_MAX_PAIR_CELLS = 2**25
_MAX_PAIRS = 64
_STRIP = 64


def restore_bulk(table: Table) -> None:
    """Clip and standardize again, in place, the columns that outliers squashed."""
    for cut in gen_batches(max(table.values.shape[1], 1), _STRIP):
        strip = table.values[:, cut]
        columns = np.arange(strip.shape[1])
        for _ in range(_MAX_ROUNDS):
            values = np.clip(strip[:, columns], -CLIP, CLIP)
            weights = table.weights[:, None] * ~np.isnan(values)
            weights = divide(weights, weights.sum(axis=0))
            values -= np.nansum(weights * values, axis=0)
            scales = np.sqrt(np.nansum(weights * values**2, axis=0))
            squashed = (scales > 1e-10) & (scales < _SQUASHED)
            if not len(columns := columns[squashed]):
                break
            strip[:, columns] = values[:, squashed] / scales[squashed]


class ColumnStatistics:
    """Relevance, redundancy and interaction of the clipped columns of a table."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.n_rows = table.effective_rows(table.weights)
        self._weights = table.weights / table.weights.sum()
        self._unit = self._unit_columns()
        self._ratios = self._correlation_ratios()
        self.relevance = table.by_feature(np.maximum, self._ratios)
        self.pvalues = stats.chi2.sf(self.n_rows * self.relevance, table.n_classes - 1)

    def explained_by(self, column: int) -> Array:
        """Return the share of each column's variance that `column` explains."""
        chosen = self._unit[:, column]
        squares = (chosen @ self._unit) ** 2
        if not self.table.has_nan:
            return squares
        known = ~np.isnan(self.table.values)
        # Both sums of squares run over the rows that have both columns.
        theirs = np.einsum("r,rc,rc->c", known[:, column], self._unit, self._unit)
        return divide(squares, np.einsum("r,rc->c", chosen**2, known) * theirs)

    def interacting_pairs(self, level: float) -> Array:
        """Return pairs of features whose covariance differs between the classes.

        The strongest come first. Noise yields a pair with probability `level`. A
        group whose own columns interact is paired with itself.
        """
        table = self.table
        if table.bounds[-1] < 2:
            return np.empty((0, 2), dtype=np.intp)
        most = min(MAX_PAIRED_COLUMNS, int(np.sqrt(_MAX_PAIR_CELLS / table.n_classes)))
        columns = np.sort(np.argsort(-self._ratios, kind="stable")[:most])
        unit = self._unit[:, columns].astype(np.float32)
        classes = [unit[table.codes == label] for label in range(table.n_classes)]
        n_pairs = len(columns) * (len(columns) - 1) // 2
        chance = stats.chi2.isf(level / n_pairs, table.n_classes - 1)
        owners = np.searchsorted(table.bounds, columns, side="right") - 1
        pairs, strengths = [], []
        for strip in gen_batches(len(columns), _STRIP):
            chi2 = self._covariance_chi2(classes, strip)
            first, second = owners[strip], owners[strip.start :]
            i, j = np.nonzero(np.triu(chi2 > chance, 1))
            pairs.append(np.column_stack([first[i], second[j]]))
            strengths.append(chi2[i, j])
        order = np.argsort(-np.concatenate(strengths), kind="stable")
        ranked = np.vstack(pairs)[order]
        firsts = np.sort(np.unique(ranked, axis=0, return_index=True)[1])
        return ranked[firsts[:_MAX_PAIRS]]

    def _unit_columns(self) -> Array:
        """Return columns whose dot products are weighted correlations."""
        values, weights = np.clip(self.table.values, -CLIP, CLIP), self._weights
        missing = np.isnan(values)
        values[missing] = 0
        values -= divide(weights @ values, np.einsum("r,rc->c", weights, ~missing))
        values[missing] = 0
        values *= np.sqrt(weights)[:, None]
        squares = np.einsum("rc,rc->c", values, values)
        values *= divide(1.0, np.sqrt(squares) * (squares > 1e-20))
        return values

    def _correlation_ratios(self) -> Array:
        """Return the share of each column's variance that lies between classes."""
        table = self.table
        entries = np.sqrt(table.shares), (table.codes, np.arange(len(table.codes)))
        return np.sum((sparse.csr_array(entries) @ self._unit) ** 2, axis=0)

    def _covariance_chi2(self, classes: list[Array], strip: slice) -> Array:
        """Test whether the covariances of a strip of columns differ by class."""
        shares = np.maximum(np.bincount(self.table.codes, self._weights), 1e-30)
        pooled = between = np.zeros(1, dtype=np.float32)
        for part, share in zip(classes, shares.tolist(), strict=True):
            products = part[:, strip].T @ part[:, strip.start :]
            pooled, between = pooled + products, between + products**2 / share
        r2 = pooled**2
        # The products of correlated columns vary more, and are worth less.
        return self.n_rows * (between - r2) * (1 - r2) / (1 + r2)
