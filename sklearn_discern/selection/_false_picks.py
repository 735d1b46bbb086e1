"""How many noise columns would look as related to the class as each column does.

Every column gets a chi-squared statistic of its class means, on one normal scale, for
the true labels and for shuffled ones. The shuffled ones are pooled over the columns.
The count is valid whatever that scale is: a good scale only gives it power.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse, special
from sklearn.utils.extmath import safe_sparse_dot

from .._engine.arithmetic import adder, divide
from .._engine.blocks import batches
from .._input.cases import plan_shuffles
from .._input.encoding import TableEncoder
from .._input.table import Table
from .._typing import Array, Matrix
from ._column_statistics import ColumnStatistics, central_moments, skew_damped_chi2
from ._data import LARGE_SAMPLE_SIZE, SAMPLE_SIZE, SelectionData, subsample

# The labels are taken in this many orders, of which one is the true one.
_ORDERS, _MAX_ORDERS = 200, 2000

# Statistics are counted in this many bins, so that the shuffled ones need not be kept.
_BINS = 2**16

_FEW_CLASSES = 4  # for which a dense product is the faster


def expected_false(data: SelectionData, bound: float | None = None) -> Array:
    """Give each column of X the number of noise columns expected to reach it.

    Where a `bound` decides what may enter, more rows and shuffles are used. A number
    and the marker of its gaps are two tests, of which the better counts.
    """
    n_orders = int(np.clip(10 / (bound or 1), _ORDERS, _MAX_ORDERS))
    size = SAMPLE_SIZE if bound is None else LARGE_SAMPLE_SIZE * _ORDERS // n_orders
    observed = np.zeros(len(data.feature_of), dtype=np.intp)
    null_counts = np.zeros(_BINS + 1)
    for sources, scores in _PermutationTest(data, size, n_orders).scores():
        bins = (special.expit(scores) * _BINS).astype(np.intp)
        np.maximum.at(observed, sources, bins[0])
        null_counts += np.bincount(bins[1:].ravel(), minlength=len(null_counts))
    reached = np.cumsum(null_counts[::-1])[::-1]
    return np.where(observed > 0, (1 + reached[observed]) / n_orders, len(observed))


def approximate_expected_false(statistics: ColumnStatistics, width: int) -> Array:
    """Do the same for independent rows, by the chi-squared law and with no shuffles.

    The law's far tail is not to be trusted, so no value is below what shuffles give.
    """
    z = statistics.z
    chi2 = statistics.chi2 / statistics.column_design_effects
    sources = z.encoder.sources_[z.outputs]
    pvalues = special.chdtrc(z.n_classes - 1, chi2) * np.bincount(sources)[sources]
    false = np.full(width, float(width))
    np.minimum.at(false, sources, pvalues * len(np.unique(sources)))
    return np.maximum(false, 1 / _ORDERS)


def admitted(data: SelectionData, false: Array, bound: float) -> Array:
    """Mark the features that are kept, or have a column within the bound."""
    features = [*data.feature_of[false <= bound], *data.kept]
    return np.isin(np.arange(data.n_features), features)


def _normal_score(chi2: Array, degrees: float) -> Array:
    """Turn a chi-squared statistic into a normal one, as Wilson and Hilferty did."""
    variance = 2 / (9 * degrees)
    return (np.cbrt(chi2 / degrees) - 1 + variance) / np.sqrt(variance)


class _PermutationTest:
    """A subsample of the rows, and their labels in many orders, the true one first."""

    def __init__(self, data: SelectionData, size: int, n_orders: int) -> None:
        rows, rng = data.merge_copies(), np.random.RandomState(0)
        origins, cases = data.cases.unfold()
        weights = np.maximum(rows.row_weights / np.bincount(origins), 1e-100)[origins]
        rows = replace(rows, codes=rows.codes[origins], weights=weights)
        sample = subsample(rows, size, rng)[0]
        plan = plan_shuffles(cases.take(sample), rows.codes[sample], rng)
        sample = sample[plan.rows]
        self._X, self._levels = rows.X[origins[sample]], data.table.levels
        self._codes = codes = np.unique(rows.codes[sample], return_inverse=True)[1]
        # A weight stays with its row, as it may go with the columns. Only the factor
        # that its whole class shares, the geometric mean, belongs to the label.
        logs = np.log(weights[sample])
        logs -= (np.bincount(codes, logs) / np.bincount(codes))[codes]
        self._has_design_effects = data.has_groups or not np.allclose(logs, 0)
        generator = np.random.default_rng(0)
        labels = [codes, *(codes[plan.draw(generator)] for _ in range(1, n_orders))]
        self._averager, self._sizes = _class_averagers(labels, np.exp(logs))

    def scores(self) -> Iterator[tuple[Array, Array]]:
        """Yield some tests' columns of X, and their normal scores (orders, tests)."""
        degrees = self._sizes.shape[1] - 1
        if not degrees:
            return
        numbers = np.delete(np.arange(self._X.shape[1]), list(self._levels))
        if len(numbers):
            encoder = TableEncoder()
            table = Table(self._X[:, numbers], {}, np.ones(len(numbers), dtype=bool))
            values = encoder.learn(table, self._codes)
            for cut, chi2 in self._chi2(values) if encoder.scales_.any() else ():
                if self._has_design_effects:
                    chi2 /= np.maximum(chi2.mean(axis=0) / degrees, 1)
                yield numbers[encoder.sources_[cut]], _normal_score(chi2, degrees)
        # Class shares depend on the labels, so a category gets Pearson's statistic.
        for j in self._levels:
            level = np.unique(np.fmax(self._X[:, j], -1), return_inverse=True)[1]
            if total := degrees * int(level.max()):
                rest = 1 - np.bincount(level) / len(level)
                pearson = sum(x @ rest[cut] for cut, x in self._chi2(adder(level).T))
                pearson = total * divide(pearson, np.mean(pearson, keepdims=True))
                yield np.array([j]), _normal_score(pearson, total)[:, None]

    def _chi2(self, values: Matrix) -> Iterator[tuple[slice, Array]]:
        """Yield a few columns at a time, and their statistics (orders, columns)."""
        n_rows, width = values.shape
        moments = central_moments(values, np.full(n_rows, 1 / n_rows))
        _, variances, third = np.array(moments, dtype=np.float32)
        values = values.tocsc() if sparse.issparse(values) else values
        sizes = self._sizes[:, None]
        priors = sizes / sizes.sum(axis=2, keepdims=True)
        for cut in batches(width, 16 * self._sizes.size):
            part = values[:, cut].astype(np.float32)
            means = safe_sparse_dot(self._averager, part, dense_output=True)
            means = means.reshape(*self._sizes.shape, -1)
            terms = skew_damped_chi2(means - priors @ means, variances[cut], third[cut])
            yield cut, (sizes @ terms)[:, 0]


def _class_averagers(labels: list[Array], weights: Array) -> tuple[Matrix, Array]:
    """Return what averages each class in each order of the labels, and Kish's sizes.

    Their shapes are (orders x classes, rows) and (orders, classes).
    """
    n_classes, rows = labels[0].max() + 1, np.arange(len(weights))
    shares = [(weights / np.bincount(x, weights)[x]).astype(np.float32) for x in labels]
    orders = list(zip(labels, shares, strict=True))
    sizes = np.array([1 / np.bincount(x, s**2) for x, s in orders], dtype=np.float32)
    if n_classes > _FEW_CLASSES:
        return sparse.vstack([adder(x, s) for x, s in orders], "csr"), sizes
    averager = np.zeros((len(rows), len(labels), n_classes), dtype=np.float32)
    for k, (codes, share) in enumerate(orders):
        averager[rows, k, codes] = share
    return averager.reshape(len(rows), -1).T, sizes  # which a sparse product won't copy
