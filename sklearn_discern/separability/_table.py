"""Rows whose columns may be categories, and the numbers that stand for them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._engine.blocks import Block, Rows, dense, has_nan
from .._engine.moments import divide, profile, standard_deviations
from .._engine.sampling import shuffled_ranks
from .._input.categories import (
    Levels,
    as_codes,
    as_indicators,
    find_levels,
    has_many_levels,
)
from .._input.containers import is_dask
from .._input.features import match_columns
from .._input.rows import check_rows
from .._typing import Array, Matrix

_RATE_FOLDS = 5
_PRIOR_ROWS = 5  # of the overall class shares, added to each level


@dataclass(frozen=True)
class Table:
    """The numeric columns of X, and a sparse 0/1 matrix for each of the others."""

    numbers: Rows
    indicators: dict[int, Matrix]  # by the column's position in X

    @property
    def width(self) -> int:
        """The number of columns of X."""
        return self.numbers.X.shape[1] + len(self.indicators)

    @property
    def numeric(self) -> Array:
        """The positions of the numeric columns in X."""
        return np.delete(np.arange(self.width), list(self.indicators))

    def category(self, j: int) -> Rows:
        """Return the indicators of one column, as labelled rows."""
        return replace(self.numbers, X=self.indicators[j], has_nan=False)

    def select(self, mask: Array) -> Self:
        """Keep only some columns."""
        if mask.all():
            return self
        places = np.cumsum(mask) - 1
        return type(self)(
            self.numbers.columns(np.flatnonzero(mask[self.numeric])),
            {int(places[j]): x for j, x in self.indicators.items() if mask[j]},
        )


def read_table(
    X: Matrix,
    y: Matrix,
    weights: Matrix,
    levels: Levels,
    *,
    estimator: Any = None,
    reset: bool = True,
    **options: Any,
) -> tuple[Table, Array]:
    """Check the input as `check_rows` does, taking NaN and these categories."""
    if not levels:
        rows, classes = check_rows(
            X, y, weights, estimator=estimator, reset=reset, allow_nan=True, **options
        )
        return Table(rows, {}), classes
    if estimator is not None:
        match_columns(estimator, X, reset=reset)
    if is_dask(X) or sparse.issparse(X):
        find_levels(X, list(levels))  # which refuses them
    codes = as_codes(X, levels)
    rows, classes = check_rows(codes, y, weights, allow_nan=True, **options)
    numbers = np.delete(codes, list(levels), axis=1)
    indicators = {j: as_indicators(codes[:, [j]], {0: levels[j]})[0] for j in levels}
    return Table(
        replace(rows, X=numbers, has_nan=has_nan(numbers)), indicators
    ), classes


def joined(table: Table) -> Rows:
    """Set the indicators beside the numbers."""
    return _beside(table.numbers, list(table.indicators.values()))


def standardized(table: Table) -> Rows:
    """Give variance 1 to each number, and to a category's indicators together."""
    rows = table.numbers
    if rows.X.shape[1]:
        rows = replace(rows, X=rows.X * divide(1.0, _deviations(rows)))
    blocks = [
        x * divide(1.0, np.linalg.norm(_deviations(table.category(j)), axis=0)).item()
        for j, x in table.indicators.items()
    ]
    return _beside(rows, blocks)


def completed(table: Table, rng: np.random.RandomState) -> Rows:
    """Return rows that a linear model can learn from: no NaN, and few columns."""
    everyone = np.ones(len(table.numbers.codes), dtype=bool)
    return _beside(_filled(table.numbers), model_columns(table, everyone, rng))


def model_width(table: Table) -> int:
    """Count the numeric columns and the `model_columns`."""
    n_classes = table.numbers.n_classes
    return table.numbers.X.shape[1] + sum(
        n_classes if has_many_levels(x.shape[1], n_classes) else x.shape[1]
        for x in table.indicators.values()
    )


def model_columns(
    table: Table, wanted: Array, rng: np.random.RandomState
) -> list[Matrix]:
    """Encode each category for the rows in the mask `wanted`."""
    return [
        _class_rates(table.category(j), wanted, rng)
        if has_many_levels(x.shape[1], table.numbers.n_classes)
        else x[wanted]
        for j, x in table.indicators.items()
    ]


def _class_rates(category: Rows, wanted: Array, rng: np.random.RandomState) -> Array:
    """Give each row the class shares of its level, as the other folds show them."""
    codes, weights = category.codes, category.row_weights * (category.codes >= 0)
    members = sparse.csr_array(
        (weights, np.maximum(codes, 0), np.arange(len(codes) + 1)),
        shape=(len(codes), category.n_classes),
    )
    prior = _PRIOR_ROWS * members.sum(axis=0) / np.count_nonzero(weights)
    folds = shuffled_ranks(codes, rng) % _RATE_FOLDS
    rates = np.empty((np.count_nonzero(wanted), category.n_classes))
    for fold in range(_RATE_FOLDS):
        held_out = folds == fold
        by_level = category.X[~held_out].T @ members[~held_out]
        counts = dense(category.X[held_out & wanted] @ by_level) + prior
        rates[held_out[wanted]] = counts / counts.sum(axis=1, keepdims=True)
    return rates


def _filled(rows: Rows) -> Rows:
    """Put a column's mean in its gaps, and add a 0/1 column that marks them."""
    if not (rows.has_nan and rows.X.shape[1]):
        return replace(rows, has_nan=False)
    everyone = profile(rows.pooled())
    means, total = everyone.means[0], rows.row_weights[rows.codes >= 0].sum()
    gappy = np.flatnonzero(everyone.weights[0] < total * (1 - 1e-9))
    if sparse.issparse(rows.X):
        values, gaps = rows.X.astype(float), rows.X.astype(float)
        gaps.data = np.isnan(values.data) * 1.0
        values.data = np.where(gaps.data, means[values.indices], values.data)
        return _beside(replace(rows, X=values, has_nan=False), [gaps[:, gappy]])

    def kernel(block: Block) -> Array:
        values = dense(block.values)
        gaps = np.isnan(values)
        return np.hstack([np.where(gaps, means, values), gaps[:, gappy]])

    width = len(means) + len(gappy)
    return replace(rows.project(kernel, width, dense=True), has_nan=False)


def _deviations(rows: Rows) -> Array:
    return standard_deviations(rows, profile(rows))


def _beside(rows: Rows, blocks: list[Matrix]) -> Rows:
    if not blocks:
        return rows
    parts = [sparse.csr_array(x) for x in (rows.X, *blocks)]
    return replace(rows, X=sparse.csr_array(sparse.hstack(parts, format="csr")))
