"""The bounded sample of rows that `estimate_accuracy` tries its models on."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._engine.blocks import Rows, dense
from .._engine.sampling import stratified_sample
from .._input.cases import Cases, check_groups, find_cases
from .._input.copies import row_hashes
from .._input.encoding import ClassShares, TableEncoder, has_many_levels
from .._input.labels import Labels
from .._input.table import Levels, Table
from .._typing import Array, Matrix
from ._halves import enough_cases

POOL_ROWS, _POOL_CELLS, LEAST_ROWS = 30_000, 5_000_000, 300


class RowPool(NamedTuple):
    """Complete rows of numbers."""

    X: Array  # whose last columns are for the class shares of the `categories`
    categories: Array  # the columns of many levels
    codes: Array
    cases: Cases
    sizes: Array  # of each class, among all the rows
    # The part of each class to learn from. It is under 1 for a rare class that the
    # sample of a Dask collection has more than its share of.
    rates: Array

    def learn_from(self, train: Array) -> None:
        """Rewrite the class shares from the labels of the rows in a mask alone."""
        if self.categories.shape[1]:
            codes = np.where(train, self.codes, -1)
            plan = ClassShares.plan(codes, len(self.sizes), self.cases)
            shares = np.hstack([plan.learn(x)[0] for x in self.categories.T])
            self.X[:, -shares.shape[1] :] = shares


def draw_pool(
    rows: Rows,
    levels: Levels,
    classes: Array,
    sizes: Array,
    groups: Matrix,
    rng: np.random.RandomState,
) -> RowPool:
    """Draw a sample, with z-scores, and a 0/1 column for each level and each gap."""
    groups, n_classes = check_groups(groups, len(rows.codes))[1], len(classes)
    many = [j for j, x in levels.items() if has_many_levels(len(x), n_classes)]
    width = rows.X.shape[1] + sum(
        (n_classes if j in many else len(x)) - 1 for j, x in levels.items()
    )
    size = np.clip(_POOL_CELLS / width, LEAST_ROWS, POOL_ROWS)
    counts = np.bincount(rows.codes + 1)[1:]
    quotas = np.maximum(np.rint(size * counts / counts.sum()), 2)
    drawn = _sample(rows.codes, quotas, groups, rng)
    values, codes = rows.X[drawn], rows.codes[drawn]
    if sparse.issparse(values):
        values = values[:, np.union1d(values.indices, [0])]
    order = _order(values := dense(values), codes)
    values, codes = values[order], codes[order]
    cases = find_cases(values, codes, None if groups is None else groups[drawn[order]])
    kept = enough_cases(classes, cases.class_counts(codes, n_classes) > 1, "two")
    if not kept.all():
        codes = Labels(classes, codes, None).only(kept).codes
        values, cases, codes = (
            values[codes >= 0],
            cases.take(codes >= 0),
            codes[codes >= 0],
        )
    n_shares = len(many) * ClassShares.width(int(kept.sum()))
    X = np.hstack(
        [_encoded(values, levels, many, cases), np.zeros((len(codes), n_shares))]
    )
    rates = (sizes / counts)[kept]
    X, rates = np.ascontiguousarray(X), rates / rates.max()
    return RowPool(X, values[:, many], codes, cases, sizes[kept], rates)


def _sample(
    codes: Array, quotas: Array, groups: Array | None, rng: np.random.RandomState
) -> Array:
    """Draw rows, and more for a rare class whose few fell into a single group."""
    drawn = stratified_sample(codes, quotas, rng)
    if groups is None or drawn.all():
        return np.flatnonzero(drawn)
    for k in range(len(quotas)):
        if not np.ptp(found := groups[drawn & (codes == k)]):
            drawn[np.flatnonzero((codes == k) & (groups != found[0]))[:1]] = True
    return np.flatnonzero(drawn)


def _order(values: Array, codes: Array) -> Array | slice:
    """Sort rows that mostly repeat, where much hangs on which of them are drawn."""
    if 2 * len(np.unique(values[:, 0])) > len(codes):
        return slice(None)
    hashes = row_hashes(values)
    if 2 * len(np.unique(hashes)) > len(codes):
        return slice(None)
    return np.lexsort([codes, hashes])


def _encoded(values: Array, levels: Levels, many: list[int], cases: Cases) -> Array:
    """Encode the columns that need no labels for it, and keep those that vary."""
    columns = np.delete(np.arange(values.shape[1]), many)
    if not len(columns):
        return values[:, :0]
    few = {k: levels[j] for k, j in enumerate(columns.tolist()) if j in levels}
    table = Table(values[:, columns], few, np.ones(len(columns), dtype=bool))
    X = TableEncoder().learn(table, np.arange(len(values)) % 32, cases)
    return X[:, X.max(axis=0) > X.min(axis=0)]
