"""The search for segments of rows on which a model errs more than it believes.

A segment is one or two conditions. A row's excess is its log-loss, less the mean that
the recalibrated probabilities imply, and a segment's score is its summed excess over
the root of the implied variance.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import SplineTransformer

from .._input.table import Table
from .._typing import Array
from ._cells import each_column, level_cells, spelled

LEAST_ROWS = 30

# No real model is calibrated everywhere, so a weak segment needs this excess a row.
_LEAST_EXCESS = 0.2

_QUANTILES = 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95

# This many single conditions are extended to pairs.
_BEAM = 20

# A pair is preferred to a single condition only if this part of its score is higher.
_PAIR_DISCOUNT = 0.93

# Null searches: the most, and how many that beat the best segment end the test.
_NULL_DRAWS, _ENOUGH_BETTER = 99, 6


class Conditions(NamedTuple):
    """Statements about one column each."""

    masks: Array  # (n_conditions, n_rows), as 0 or 1 in float32
    texts: list[str]
    columns: list[int]


class Segment(NamedTuple):
    """One or two conditions, by position, and the rows that meet them."""

    conditions: tuple[int, ...]
    rows: Array  # a mask
    pvalue: float


def recalibrate(proba: Array, codes: Array) -> Array:
    """Fit each class's chance to its log-odds, and to splines of their ranks.

    Then neither class weights nor a forest's timid votes show as a fault. `proba` and
    the result have the shape (n_rows, n_classes).
    """
    fitted = np.empty(proba.shape)
    splines = SplineTransformer(n_knots=5).set_output(transform="default")
    for k in range(1 if proba.shape[1] == 2 else 0, proba.shape[1]):
        odds = logit(proba[:, k].astype(float).clip(1e-4, 1 - 1e-4))
        design = np.c_[odds, splines.fit_transform(rankdata(odds)[:, None])]
        model = LogisticRegression(solver="newton-cholesky").fit(design, codes == k)
        fitted[:, k] = model.predict_proba(design)[:, 1]
    if proba.shape[1] == 2:
        fitted[:, 0] = 1 - fitted[:, 1]
    fitted = fitted.clip(1e-6)
    return fitted / fitted.sum(axis=1, keepdims=True)


def list_conditions(table: Table, names: Sequence[Any], used: set[int]) -> Conditions:
    """List the levels, gaps and tails of the `used` columns that enough rows have."""
    masks, texts, columns = [], [], []
    for j, column in enumerate(each_column(table.values)):
        if j not in used:
            continue
        for mask, text in _conditions_of(
            column, table.levels.get(j), table.is_ordered[j]
        ):
            if LEAST_ROWS <= np.count_nonzero(mask) <= len(mask) - LEAST_ROWS:
                masks.append(mask)
                texts.append(f"{names[j]} {text}")
                columns.append(j)
    if not masks:
        raise ValueError(f"Too few rows are independent for a segment of {LEAST_ROWS}.")
    return Conditions(np.array(masks, dtype=np.float32), texts, columns)


def _conditions_of(
    column: Array, levels: list[Any] | None, is_ordered: bool
) -> Iterator[tuple[Array, str]]:
    yield np.isnan(column), "is missing"
    if levels is not None and (not is_ordered or len(levels) <= 2):
        cells = level_cells(column, levels, most=40, least_rows=LEAST_ROWS)
        for k, label in enumerate(cells.labels[:-2]):
            yield cells.of_row == k, f"= {label}"
    elif len(present := column[~np.isnan(column)]):
        distinct = np.unique(present)
        places = np.searchsorted(
            distinct, np.quantile(present, _QUANTILES, method="lower")
        )
        for k in np.unique(np.minimum(places, len(distinct) - 2).clip(0)).tolist():
            below, above = distinct[k], distinct[min(k + 1, len(distinct) - 1)]
            ends = np.array([below, above])
            low, high = (
                spelled(ends) if levels is None else (levels[int(x)] for x in ends)
            )
            yield column <= below, f"= {low}" if k == 0 else f"≤ {low}"
            yield column >= above, f"= {high}" if above == distinct[-1] else f"≥ {high}"


class _Search:
    """Finds the segment with the highest sum of some values, for their variance."""

    def __init__(self, masks: Array, variances: Array) -> None:
        self.masks, self.variances = masks, variances.astype(np.float32)
        self.sizes, self.spreads = masks.sum(axis=1), np.sqrt(masks @ self.variances)
        self._pairs: dict[int, Array] = {}  # by first condition: sizes and variances

    def best(
        self, values: Array, least_mean: float = -np.inf
    ) -> tuple[float, tuple[int, ...]]:
        """Return the best score and its conditions, of those with the `least_mean`."""
        masks, values = self.masks, values.astype(np.float32)
        sums = masks @ values
        beam = np.argsort(-sums / self.spreads, kind="stable")[:_BEAM].tolist()
        if new := [i for i in beam if i not in self._pairs]:
            both = np.vstack([masks[new], masks[new] * self.variances]) @ masks.T
            by_condition = both.reshape(2, len(new), -1).swapaxes(0, 1)
            self._pairs |= dict(zip(new, by_condition, strict=True))
        sizes, variances = np.stack([self._pairs[i] for i in beam], axis=1)
        # The first line holds the single conditions, and the others extend the beam.
        sums = np.vstack([sums, masks[beam] * values @ masks.T])
        sizes = np.vstack([self.sizes, sizes])
        spreads = np.vstack([self.spreads, np.sqrt(variances) / _PAIR_DISCOUNT])
        is_valid = (sizes >= LEAST_ROWS) & (sums / np.maximum(sizes, 1) >= least_mean)
        scores = np.where(is_valid, sums / np.maximum(spreads, 1e-6), -np.inf)
        line, last = np.unravel_index(scores.argmax(), scores.shape)
        conditions = (beam[line - 1], int(last)) if line else (int(last),)
        return float(scores.max()), conditions

    def apart(
        self, values: Array, least_mean: float, count: int
    ) -> Iterator[tuple[float, tuple[int, ...], Array]]:
        """Yield the best segments with their rows. No row counts towards two."""
        values = values.copy()
        for _ in range(count):
            score, conditions = self.best(values, least_mean)
            if not score > 0:
                return
            rows = self.masks[list(conditions)].all(axis=0)
            yield score, conditions, rows
            values[rows] = np.minimum(values[rows].mean(), 0)


def weak_segments(
    masks: Array, proba: Array, codes: Array, rng: np.random.RandomState
) -> list[Segment]:
    """Find the segments whose excess is large, and significant at 5% after the search.

    `proba` are recalibrated. The p-values come from searching again with labels drawn
    from them, which stops early once the best segment cannot be significant.
    """
    losses, rows = -np.log(proba), np.arange(len(codes))
    excesses = losses - np.sum(proba * losses, axis=1, keepdims=True)
    search = _Search(masks, np.sum(proba * excesses**2, axis=1) + 1e-6)
    found = list(search.apart(excesses[rows, codes], _LEAST_EXCESS, count=5))
    if not found:
        return []
    nulls: list[float] = []
    while len(nulls) < _NULL_DRAWS:
        nulls.append(search.best(excesses[rows, draw_labels(proba, rng)])[0])
        if sum(null >= found[0][0] for null in nulls) == _ENOUGH_BETTER:
            return []
    segments = [
        Segment(
            conditions, mask, (1 + sum(x >= score for x in nulls)) / (1 + len(nulls))
        )
        for score, conditions, mask in found
    ]
    return [segment for segment in segments if segment.pvalue <= 0.05]


def hard_segments(masks: Array, expected_errors: Array) -> list[Segment]:
    """Find the segments where the model expects to err at least half again as often."""
    mean = expected_errors.mean()
    search = _Search(masks, np.ones(len(expected_errors)))
    found = search.apart(expected_errors - mean, mean / 2, count=3)
    return [Segment(conditions, rows, np.nan) for _, conditions, rows in found]


def draw_labels(proba: Array, rng: np.random.RandomState) -> Array:
    """Draw the index of a class for each row, with these probabilities."""
    return np.sum(
        rng.random_sample((len(proba), 1)) > proba.cumsum(axis=1)[:, :-1], axis=1
    )
