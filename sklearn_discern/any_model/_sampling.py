"""The rows behind the shares of separation: folds, held-out rows and pairs of them."""

from typing import Any, NamedTuple

import numpy as np

from .._input.cases import Cases, find_cases
from .._input.folds import Split, make_folds
from .._input.labels import Labels, keep_classes, scale_weights
from .._input.sampling import capped_quotas
from .._input.table import Table, comparable_values
from .._typing import Array, Matrix
from ._walks import positions_by_label

# The separation is measured on at most this many rows for each draw.
_ROWS_PER_DRAW = 5


class HeldOut(NamedTuple):
    """The rows on which models are measured, sorted by fold. All are (n_held_out,)."""

    rows: Array  # where they stand in X
    codes: Array  # their classes
    weights: Array  # which make up for the rows that were not sampled
    folds: Array  # which model has not seen them
    cases: Array


class Unfolded(NamedTuple):
    """The rows of X, each listed as often as it occurs if X is a table of counts.

    For any other table, `origins` is 0, 1, ... and the two sets of cases are the same.
    """

    origins: Array  # (n_unfolded,): the row of X
    cases: Cases  # of the unfolded rows
    row_cases: Cases  # of the rows of X

    def weights_each(self, weights: Array) -> Array:
        """Divide the weight of each row of X by the number of times it is listed."""
        return weights / np.bincount(self.origins)

    def split(
        self, cv: Any, X: Matrix, y: Array, labels: Labels, seed: int
    ) -> tuple[Labels, list[Split]]:
        """Return the classes that can be measured, and folds of the unfolded rows."""
        if isinstance(cv, int):
            firsts = np.unique(self.cases.contents, return_index=True)[1]
            kept = keep_classes(
                labels.classes,
                np.bincount(labels.codes[self.origins[firsts]] + 1)[1:] >= cv,
                f"has fewer than {cv} rows that are not copies of another",
                "Lower cv, add rows or merge classes.",
            )
            labels = labels.only(kept)
            codes = labels.codes[self.origins]
            folds = make_folds(cv, None, codes, codes, self.cases, seed)
            # Rows that are not measured are learnt in every fold, as by the last model.
            others = np.flatnonzero(codes < 0)
            folds = [(np.sort(np.append(train, others)), test) for train, test in folds]
        else:
            codes = np.maximum(labels.codes, 0)
            folds = make_folds(cv, X, y, codes, self.row_cases, seed)
            if len(self.origins) > len(y):
                folds = [(self._listings(a), self._listings(b)) for a, b in folds]
        every, codes = np.arange(len(labels.classes)), labels.codes[self.origins]
        kept = keep_classes(
            labels.classes,
            np.all([np.isin(every, codes[test]) for _, test in folds], axis=0),
            "is missing from the held-out rows of a fold",
            "Use fewer folds, or stratified ones such as StratifiedGroupKFold.",
        )
        return labels.only(kept), folds

    def hold_out(
        self,
        labels: Labels,
        tests: list[Array],
        n_draws: int,
        rng: np.random.RandomState,
    ) -> HeldOut:
        """Choose the rows to measure among `tests`: each fold's unfolded rows."""
        codes = labels.codes[self.origins].astype(np.intp)
        weights = self.weights_each(unit_weights(labels))[self.origins]
        rows, weights, folds = _thin_classes(codes, weights, tests, n_draws, rng)
        return HeldOut(
            self.origins[rows], codes[rows], weights, folds, self.cases.ids[rows]
        )

    def _listings(self, rows: Array) -> Array:
        """Return the unfolded rows that come from some rows of X."""
        return np.flatnonzero(np.isin(self.origins, rows))


def unfold_rows(table: Table, labels: Labels, groups: Matrix) -> Unfolded:
    """Find the cases of a table, and unfold it if its weights are counts."""
    cases = find_cases(comparable_values(table), labels.codes, groups, labels.weights)
    return Unfolded(*cases.unfold(), cases)


def unit_weights(labels: Labels) -> Array:
    """Return a weight of at most 1 for each row."""
    weights = scale_weights(labels.weights)[0]
    return np.ones(len(labels.codes)) if weights is None else weights


def rows_to_measure(
    labels: Labels, n_draws: int, rng: np.random.RandomState
) -> tuple[Array, Labels]:
    """Choose the rows on which a fitted model is measured, so that no more are read."""
    rows, weights = np.flatnonzero(labels.codes >= 0), unit_weights(labels)
    kept, weights, _ = _thin_classes(labels.codes, weights, [rows], n_draws, rng)
    if len(kept) == len(rows):  # the user's own weights may be counts
        given = None if labels.weights is None else labels.weights[rows]
        return rows, Labels(labels.classes, labels.codes[rows], given)
    return kept, Labels(labels.classes, labels.codes[kept], scale_weights(weights)[0])


def pair_rows(
    held_out: HeldOut, n_draws: int, rng: np.random.RandomState
) -> tuple[Array, Array]:
    """Pair rows of different classes within each fold, using all rows evenly.

    Return the rows and the donors of the walks, as positions in `held_out`. A walk is a
    draw of each of its ends, with the other as its donor. One within a class would add
    only noise: its mean is zero, as it is as likely to be taken one way as the other.
    """
    n_classes, folds = int(held_out.codes.max()) + 1, positions_by_label(held_out.folds)
    members = [[x[k] for k in positions_by_label(held_out.codes[x])] for x in folds]
    fewest = min(len(rows) for classes in members for rows in classes)
    walks = []
    for classes in members:
        codes = _class_pairs(n_classes, n_draws / 2 / len(folds), rng).ravel()
        ends = np.empty(len(codes), dtype=np.intp)
        for rows, places in zip(classes, positions_by_label(codes), strict=True):
            # The variance between rows shows only if each is in two walks. That of a
            # large class must be known, as it sets a floor for that of a rare one.
            n_uses = 2 if fewest < len(places) / 2 < len(rows) else 1
            n_picks = -(-len(places) // n_uses)
            picks = _systematic_sample(held_out.weights[rows], n_picks, rng)
            ends[places] = rows[rng.permutation(np.resize(picks, len(places)))]
        walks.append(ends)
    ends = np.concatenate(walks)
    return ends[::2], ends[1::2]


def _thin_classes(
    codes: Array,
    weights: Array,
    tests: list[Array],
    n_draws: int,
    rng: np.random.RandomState,
) -> tuple[Array, ...]:
    """Keep the rows of all `tests` if they are few, and else thin the largest classes.

    Return the rows, weights with which they stand for all, and the test of each.
    """
    tests = [rows[codes[rows] >= 0] for rows in tests]
    total, pieces = sum(map(len, tests)), []
    for fold, rows in enumerate(tests):
        size = -(-_ROWS_PER_DRAW * n_draws * len(rows) // total)
        quota = capped_quotas(codes[rows], size, at_least=2)[0]
        for members in positions_by_label(codes[rows]):
            kept, mass = rows[members], weights[rows[members]]
            if len(kept) > quota:
                drawn = kept[_systematic_sample(mass, quota, rng)]
                kept, counts = np.unique(drawn, return_counts=True)
                mass = counts * mass.sum() / quota
            pieces.append((kept, mass, np.full(len(kept), fold)))
    return tuple(map(np.concatenate, zip(*pieces, strict=True)))


def _systematic_sample(weights: Array, count: int, rng: np.random.RandomState) -> Array:
    """Draw `count` positions, each as often as its weight asks, give or take one."""
    order = rng.permutation(len(weights))
    ends = np.cumsum(weights[order])
    points = (rng.random_sample() + np.arange(count)) * (ends[-1] / count)
    return order[np.searchsorted(ends[:-1], points, "right")]


def _class_pairs(n_classes: int, count: float, rng: np.random.RandomState) -> Array:
    """List about `count` pairs of classes (n_pairs, 2), each class in equally many.

    If every pair cannot come twice, the pairs are neighbours in random cycles.
    """
    repeats = round(count / (n_classes * (n_classes - 1) / 2))
    if repeats >= 2:
        return np.tile(np.transpose(np.triu_indices(n_classes, k=1)), (repeats, 1))
    n_cycles = max(2, round(count / n_classes))
    cycles = np.array([rng.permutation(n_classes) for _ in range(n_cycles)])
    return np.column_stack([cycles.ravel(), np.roll(cycles, 1, axis=1).ravel()])
