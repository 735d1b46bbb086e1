"""From the user's X, y and options to a search that is ready to run."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._engine.blocks import Rows
from .._engine.sampling import shuffled_ranks
from .._input.categories import (
    Levels,
    as_codes,
    as_indicators,
    find_levels,
    has_many_levels,
)
from .._input.containers import column_names
from .._input.feature_groups import resolve_columns, resolve_groups
from .._input.features import match_columns
from .._input.rows import check_rows
from .._typing import Array, Matrix
from ._column_statistics import ColumnStatistics
from ._did_criterion import DIDCriterion
from ._discriminant_criterion import DiscriminantCriterion
from ._neighbors_criterion import NeighborsCriterion
from ._scaling import CLIP, learn_scaling
from ._search import Criterion, ForwardSearch
from ._table import build_table, fingerprints, fitting_columns, thin

CRITERIA = "neighbors", "discriminant", "did"
SAMPLE_SIZE = 4000

_SHARE_FOLDS = 5
_PRIOR_ROWS = 10  # rows of average class shares that are added to every level
_CLEAR = 2.0  # standard errors by which those shares must predict the class


@dataclass(frozen=True)
class Task:
    """The checked rows, and the features that their columns form."""

    rows: Rows  # with each category as the index of its level
    classes: Array
    levels: Levels
    groups: Array  # each column's feature
    kept: list[int]  # the features that enter first

    @classmethod
    def read(cls, selector: Any, X: Matrix, y: Matrix, weights: Matrix) -> Self:
        """Check the input of a selector's `fit`, and store its width and names."""
        levels = find_levels(X, selector.categorical_features)
        if levels:
            match_columns(selector, X, reset=True)
        rows, classes = check_rows(
            as_codes(X, levels) if levels else X,
            y,
            weights,
            estimator=None if levels else selector,
            allow_nan=True,
            n_jobs=selector.n_jobs,
        )
        width, names = rows.X.shape[1], column_names(X)
        groups = resolve_groups(selector.feature_groups, width, names)
        forced = groups[resolve_columns(selector.keep, "keep", width, names)]
        return cls(rows, classes, levels, groups, list(dict.fromkeys(forced.tolist())))

    @property
    def n_features(self) -> int:
        """The number of features."""
        return int(self.groups.max()) + 1

    @property
    def many_leveled(self) -> list[int]:
        """The categorical columns that are read as the class shares of their levels."""
        return [
            j
            for j, known in self.levels.items()
            if has_many_levels(len(known), self.rows.n_classes)
        ]

    def columns(self, features: list[int]) -> Array:
        """Return the columns of X that some features have, in their order."""
        members = [np.flatnonzero(self.groups == i) for i in features]
        return np.concatenate([np.empty(0, dtype=np.intp), *members])

    def check_room(self, count: int, option: str) -> None:
        """Refuse a count that leaves no room for the kept features."""
        if count < len(self.kept):
            raise ValueError(
                f"keep forces {len(self.kept)} features in, but {option} allows "
                f"only {count}. It counts the kept features too: raise it."
            )


class Path:
    """One search, on the rows of a task that take part."""

    def __init__(
        self,
        task: Task,
        criterion: str,
        count: int | None,
        sample_size: int,
        rng: np.random.RandomState,
    ) -> None:
        """Prepare to select `count` features, or to stop at chance if that is None."""
        self._task, self._count = task, count
        self.rows, owners = _encode(task)
        rows, groups = self.rows, task.groups[owners]
        takes_all = criterion == "discriminant"
        sample, weights = thin(rows, len(rows.codes) if takes_all else sample_size, rng)
        scaling = learn_scaling(rows, sample, weights, np.isin(owners, [*task.levels]))
        wanted = scaling.scale > 0
        if not takes_all:
            at_least = count or len(task.kept)
            wanted = fitting_columns(rows, sample, scaling, groups, task.kept, at_least)
        scaling = scaling.clipped(1e6 if criterion == "did" else CLIP)
        self.table = build_table(
            rows, sample, scaling, groups, wanted, as_given=takes_all
        )
        statistics = ColumnStatistics(self.table)
        self.criterion = _criterion(criterion, statistics, rows.n_jobs)
        self._search = ForwardSearch(self.criterion, statistics)
        self.taken: list[int] = []
        self.steps: list[int] = []  # a pair of features enters in one step
        self.found_nothing = False
        self.has_constants = False  # among the features that filled the count

    def __iter__(self) -> Iterator[int]:
        """Yield each feature, once it has entered the criterion."""
        for step, move in enumerate(self._moves(), start=1):
            for feature in move:
                for position in np.flatnonzero(self.table.features == feature):
                    self._search.enter(int(position))
                self.taken.append(feature)
                self.steps.append(step)
                yield feature

    def similarities(self, feature: int) -> Array:
        """Return the share of each feature's variance that one of them explains."""
        found = np.zeros(self._task.n_features)
        for position in np.flatnonzero(self.table.features == feature):
            found[self.table.features] = self._search.similarities(int(position))
        return found

    def _moves(self) -> Iterator[list[int]]:
        """Yield the kept features, then those found, then any blank ones needed."""
        yield from ([feature] for feature in self._task.kept)
        features, count = self.table.features, self._count
        if count is None:
            while move := self._search.gaining_move():
                yield features[move].tolist()
            self.found_nothing, count = not self.taken, 1
        while (room := count - len(self.taken)) > 0 and (
            move := self._search.best_move(room)
        ):
            yield features[move].tolist()
        rest = np.setdiff1d(np.arange(self._task.n_features), self.taken)
        is_constant = ~np.isin(rest, self._task.groups[self._task.many_leveled])
        for i in np.argsort(is_constant, kind="stable")[: max(room, 0)]:
            self.has_constants |= bool(is_constant[i])
            yield [int(rest[i])]


def _criterion(
    name: str, statistics: ColumnStatistics, n_jobs: int | None
) -> Criterion:
    if name == "discriminant":
        return DiscriminantCriterion(statistics)
    return (DIDCriterion if name == "did" else NeighborsCriterion)(statistics, n_jobs)


def _encode(task: Task) -> tuple[Rows, Array]:
    """Turn categories into numbers. Also return the column behind each new one."""
    rows, levels, many = task.rows, task.levels, task.many_leveled
    if not levels:
        return rows, np.arange(rows.X.shape[1])
    codes, few, shares = rows.X.copy(), {}, {}
    for j, known in levels.items():
        codes[:, j] = np.nan_to_num(codes[:, j], nan=len(known) - 1)
        if j in many:
            shares[j] = _class_shares(codes[:, j].astype(np.intp), rows)
            codes[:, j] = 0
        elif len(known) > 2:  # two levels are one indicator already
            few[j] = known
    values, owners = as_indicators(codes, few)
    values = sparse.hstack([values, *map(sparse.csr_array, shares.values())], "csr")
    further = [np.full(block.shape[1], j) for j, block in shares.items()]
    return replace(rows, X=sparse.csr_array(values)), np.concatenate([owners, *further])


def _class_shares(level: Array, rows: Rows) -> Array:
    """Say how far the class shares of each row's level are from the overall ones.

    A row is described by the rows of other folds, so its own label tells nothing.
    Shares that do not predict the class are noise, and are left blank.
    """
    order = np.lexsort([rows.codes, fingerprints(rows.X)])
    order = order[rows.codes[order] >= 0]
    folds = np.full(len(level), _SHARE_FOLDS)  # rows that take no part learn from all
    ranks = shuffled_ranks(rows.codes[order], np.random.RandomState(0))
    folds[order] = ranks % _SHARE_FOLDS
    weights = rows.row_weights / rows.row_weights[order].mean()
    found = np.zeros((len(level), rows.n_classes))
    for fold in np.unique(folds):
        others = order[folds[order] != fold]
        counts = np.zeros((level.max() + 1, rows.n_classes))
        np.add.at(counts, (level[others], rows.codes[others]), weights[others])
        sizes = counts.sum(axis=1, keepdims=True)
        expected = sizes * counts.sum(axis=0) / max(sizes.sum(), 1e-300)
        gaps = (counts - expected) / (sizes + _PRIOR_ROWS)
        found[folds == fold] = gaps[level[folds == fold]]
    found *= _predicts(found[order], rows.codes[order], weights[order])
    return found[:, 1:] if rows.n_classes == 2 else found


def _predicts(shares: Array, codes: Array, weights: Array) -> bool:
    """Tell whether rows have clearly more than the average share of their own class."""
    priors = np.bincount(codes, weights, shares.shape[1]) / weights.sum()
    leads = weights * (shares[np.arange(len(codes)), codes] - shares @ priors)
    # Two rows of a level describe each other, which doubles the variance of the sum.
    return bool(leads.sum() > _CLEAR * np.sqrt(2 * leads @ leads))
