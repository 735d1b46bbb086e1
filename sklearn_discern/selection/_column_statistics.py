"""What a subset search knows of columns alone and in pairs."""

from functools import cached_property

import numpy as np
from scipy import sparse, special
from sklearn.utils import gen_batches

from .._engine.blocks import dense
from .._engine.moments import divide
from .._typing import Array, Matrix
from ._scaling import CLIP, split_missing
from ._table import Table

# Pairs are sought among this many columns, and fewer if the classes are many.
MAX_PAIRED_COLUMNS = 2048
_MAX_PAIR_CELLS = 2**25
_MAX_PAIRS = 64
_STRIP = 64


def skew_damping(u: Array) -> Array:
    """Return the Poisson deviance of a relative excess u, over its Gaussian one."""
    u = np.maximum(u, 1e-4)
    return 2 * ((1 + u) * np.log1p(u) - u) / u**2


class ColumnStatistics:
    """Moments of the clipped columns of a table, dense or sparse.

    A missing value is taken as its column's mean. A class weighs as much as the
    evidence that it holds, so class weights change nothing here.
    """

    def __init__(self, table: Table) -> None:
        self.table = table
        self.n_rows = float(table.class_sizes.sum())
        self.priors = table.class_sizes / self.n_rows
        self._weights = table.shares * self.priors[table.codes]
        values, self._missing = split_missing(_clipped(table))
        self._coverage = 1 - self._weights @ self._missing
        self.centre = divide(self._weights @ values, self._coverage)
        if table.has_nan:
            values = values + self._missing * self.centre
        self.values = values.tocsc() if sparse.issparse(values) else values
        self.class_means = dense(table.members @ values) - self.centre
        variances = self._moment(2) - self.centre**2
        self.variances = variances * (variances > 1e-12)
        self._precisions = divide(1.0, self.variances)
        self._between = self.priors @ self.class_means**2
        self.within = np.maximum(self.variances - self._between, 0)
        self._last: tuple[int, Array] = -1, self.variances

    def centred(self, columns: Array | list[int]) -> Array:
        """Return some columns, dense and less their means."""
        return dense(self.values[:, columns]) - self.centre[columns]

    def covariances(self, column: int) -> Array:
        """Return the covariance of every column with one of them."""
        if self._last[0] != column:
            weighted = self._weights * self.centred([column])[:, 0]
            self._last = column, weighted @ self.values
        return self._last[1]

    def within_covariances(self, column: int) -> Array:
        """Return the same within the classes."""
        between = (self.priors * self.class_means[:, column]) @ self.class_means
        return self.covariances(column) - between

    def within_block(self, columns: Array) -> Array:
        """Return the covariance matrix of some columns within the classes."""
        values = self.values[:, columns]
        means = self.class_means[:, columns] + self.centre[columns]
        products = dense(values.T @ (values * self._weights[:, None]))
        return products - (self.priors * means.T) @ means

    def explained_by(self, column: int) -> Array:
        """Return each column's squared correlation with one, in rows that have both."""
        precisions = self._precisions * self._precisions[column]
        squares = self.covariances(column) ** 2 * precisions
        if not self.table.has_nan:
            return squares
        own, theirs = self._coverage[column], self._coverage
        gaps = self._weights * dense(self._missing[:, [column]])[:, 0]
        both = own + theirs - 1 + gaps @ self._missing
        # A small overlap says too little to make a column a copy.
        both = np.maximum(both, np.minimum(own, theirs) / 2)
        return squares * divide(own * theirs, both**2)

    @cached_property
    def relevance(self) -> Array:
        """The variance of each feature's class means, in its best column."""
        return self.table.by_feature(np.maximum, self._between)

    @cached_property
    def chi2(self) -> Array:
        """Each column's statistic for equal class means, in the rows that have it.

        A few rows of a small class can share a rare value by chance, far more often
        than a Gaussian tail allows. So a gap on the side of the skew is damped.
        """
        present = 1 - dense(self.table.members @ self._missing)
        present *= present > 1e-9
        gaps = divide(self.class_means, present)
        variances = divide(self.variances, self._coverage)
        third = self._moment(3) - 3 * self.centre * self.variances - self.centre**3
        excess = gaps * divide(third, self.variances * variances)
        terms = present * divide(gaps**2, variances) * skew_damping(excess)
        return self.table.class_sizes @ terms

    @cached_property
    def damping(self) -> Array:
        """What skew and gaps leave of each feature's plain statistic."""
        plain = self.n_rows * divide(self._between, self.variances)
        damped, plain = (self.table.by_feature(np.add, x) for x in (self.chi2, plain))
        return np.minimum(divide(damped, plain), 1)

    @cached_property
    def pvalues(self) -> Array:
        """How often noise has class means as far apart as each feature."""
        table = self.table
        best = table.by_feature(np.maximum, self.chi2)
        return table.widths * special.chdtrc(table.n_classes - 1, best)

    def interacting_pairs(self, level: float) -> Array:
        """Return pairs of features whose covariance differs between the classes.

        The strongest come first. Noise yields a pair with probability `level`. A
        group whose own columns interact is paired with itself.
        """
        table = self.table
        if table.bounds[-1] < 2:
            return np.empty((0, 2), dtype=np.intp)
        most = min(MAX_PAIRED_COLUMNS, int(np.sqrt(_MAX_PAIR_CELLS / table.n_classes)))
        columns = np.sort(np.argsort(-self._between, kind="stable")[:most])
        unit = self.centred(columns) * np.sqrt(self._weights)[:, None]
        unit = (unit * divide(1.0, np.sqrt(self.variances[columns]))).astype(np.float32)
        classes = [unit[table.codes == label] for label in range(table.n_classes)]
        n_pairs = len(columns) * (len(columns) - 1) // 2
        chance = special.chdtri(table.n_classes - 1, level / n_pairs)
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
        keys = ranked @ [len(table.features), 1]
        return ranked[np.sort(np.unique(keys, return_index=True)[1])[:_MAX_PAIRS]]

    def _covariance_chi2(self, classes: list[Array], strip: slice) -> Array:
        """Test whether the covariances of a strip of columns differ by class."""
        pooled = between = np.zeros(1, dtype=np.float32)
        for part, share in zip(classes, self.priors.tolist(), strict=True):
            products = part[:, strip].T @ part[:, strip.start :]
            pooled, between = pooled + products, between + products**2 / share
        r2 = pooled**2
        # The products of correlated columns vary more, and are worth less.
        return self.n_rows * (between - r2) * (1 - r2) / (1 + r2)

    def _moment(self, order: int) -> Array:
        if sparse.issparse(self.values):
            return self._weights @ self.values.power(order)
        factors = [self.values] * order
        return np.einsum("r" + ",rc" * order + "->c", self._weights, *factors)


def _clipped(table: Table) -> Matrix:
    """Clip a table that is not clipped yet. A sparse one always is."""
    low, high, centre, scale = table.scaling
    reach = np.maximum(centre - low, high - centre)
    if sparse.issparse(table.values) or np.all(reach <= (CLIP + 1e-3) * scale):
        return table.values
    return np.clip(table.values, -CLIP, CLIP)
