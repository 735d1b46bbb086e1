"""Which rows and classes each model learns from, and which it is measured on."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._input.cases import Cases, find_cases
from .._input.folds import Split, make_folds
from .._input.labels import (
    Labels,
    keep_classes,
    locate_labels,
    match_classes,
    scale_weights,
)
from .._input.messages import listed, warn
from .._input.table import Table, find_aside
from .._typing import Array, Matrix
from ._walks import Pool, gather_pool


class Observations(NamedTuple):
    """The rows of a table, each as often as it occurs if the table is one of counts."""

    origins: Array  # where each stands in the table
    cases: Cases
    given: Cases  # of the table's own rows

    @classmethod
    def of(cls, table: Table, labels: Labels, groups: Matrix) -> Self:
        """Find the cases of a table."""
        given = find_cases(
            comparable_values(table), labels.codes, groups, labels.weights
        )
        return cls(*given.unfold(), given)

    def spread(self, weights: Array) -> Array:
        """Return for each row of the table the weight of one of its observations."""
        return weights / np.bincount(self.origins)

    def split(
        self, cv: Any, X: Matrix, y: Array, labels: Labels, seed: int
    ) -> tuple[Labels, list[Split]]:
        """Return the classes that can be measured, and folds of the observations."""
        origins = self.origins
        if isinstance(cv, int):
            firsts = np.unique(self.cases.contents, return_index=True)[1]
            labels = _keep_classes(
                labels,
                np.bincount(labels.codes[origins[firsts]] + 1)[1:] >= cv,
                f"has fewer than {cv} rows that are not copies of another",
                "Lower cv, add rows or merge classes.",
            )
            codes = labels.codes[origins]
            folds = make_folds(cv, None, codes, codes, self.cases, seed)
            # Rows that are not measured are learnt in every fold, as by the last model.
            others = np.flatnonzero(codes < 0)
            folds = [(np.sort(np.append(train, others)), test) for train, test in folds]
        else:
            folds = make_folds(cv, X, y, np.maximum(labels.codes, 0), self.given, seed)
            if len(origins) > len(y):
                folds = [(self._among(a), self._among(b)) for a, b in folds]
        every, codes = np.arange(len(labels.classes)), labels.codes[origins]
        labels = _keep_classes(
            labels,
            np.all([np.isin(every, codes[test]) for _, test in folds], axis=0),
            "is missing from the held-out rows of a fold",
            "Use fewer folds, or stratified ones such as StratifiedGroupKFold.",
        )
        return labels, folds

    def pool(
        self,
        labels: Labels,
        held_out: list[Array],
        n_draws: int,
        rng: np.random.RandomState,
    ) -> tuple[Pool, Array]:
        """Gather the rows of the table to measure, and number their cases."""
        codes = labels.codes[self.origins]
        weights = self.spread(unit_weights(labels))[self.origins]
        held_out = [rows[codes[rows] >= 0] for rows in held_out]
        pool = gather_pool(codes, weights, held_out, n_draws, rng)
        return pool, self.cases.ids[pool.rows]

    def _among(self, rows: Array) -> Array:
        return np.flatnonzero(np.isin(self.origins, rows))


def comparable_values(table: Table) -> Matrix:
    """Return the values in which to look for copies: those of no identifier or date.

    A table that was read for the user's own model still holds such columns.
    """
    aside = table.aside or find_aside(table.X)
    if not aside:
        return table.values
    return np.where(np.isin(np.arange(table.X.shape[1]), list(aside)), 0, table.values)


def unit_weights(labels: Labels) -> Array:
    """Return a weight of at most 1 for each row."""
    weights = scale_weights(labels.weights)[0]
    return np.ones(len(labels.codes)) if weights is None else weights


def thin_rows(
    labels: Labels, n_draws: int, rng: np.random.RandomState
) -> tuple[Array, Labels]:
    """Choose the rows on which a fitted model is measured, so that no more are read."""
    rows = np.flatnonzero(labels.codes >= 0)
    pool = gather_pool(labels.codes, unit_weights(labels), [rows], n_draws, rng)
    if len(pool.rows) < len(rows):
        rows, weights = pool.rows, scale_weights(pool.weights)[0]
    else:
        weights = None if labels.weights is None else labels.weights[rows]
    return rows, Labels(labels.classes, labels.codes[rows], weights)


def known_classes(labels: Labels, known: Array) -> Labels:
    """Leave out the classes that a fitted model lacks, and say which ones y lacks."""
    labels = labels.only(match_classes(labels.classes, known, needed=2) >= 0)
    if len(absent := known[locate_labels(known, labels.classes) < 0]):
        warn(
            f"Class {listed(absent)} of the model has too few rows in y to be "
            "measured. The results refer to the other classes, in classes_."
        )
    return labels


def _keep_classes(labels: Labels, kept: Array, problem: str, remedy: str) -> Labels:
    """Leave out the other classes with a warning, or refuse if too few remain."""
    if kept.all():
        return labels
    return labels.only(keep_classes(labels.classes, kept, problem, remedy))
