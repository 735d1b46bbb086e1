"""Forward search for a subset of features, under any criterion."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from .._typing import Array
from ._column_statistics import (
    MAX_CELLS,
    MAX_RESIDUAL,
    SHORTLIST,
    TOLERANCE,
    ColumnStatistics,
)
from ._data import SelectionData, ZScores

# How often noise may pass a test, over all the candidates together.
LEVEL = 0.05


class Proposal(NamedTuple):
    """The moves that a criterion has scored. A move adds one feature or a pair."""

    moves: list[list[int]]
    gains: Array  # (moves,): the rise of the criterion, for each feature added
    priorities: Array  # (moves,): by which they are ranked; steadier than the gains


class Criterion(Protocol):
    """A score of the features that have been added so far.

    A feature's `novelty` is sqrt(1 - r^2), where r is its largest correlation with a
    chosen column. So it is 0 for chosen features and their copies, which may not enter.
    """

    name: str
    needs_sample: bool  # whether it works on a dense subsample of the rows
    columns: Array  # those that have been added

    def __init__(self, statistics: ColumnStatistics, n_jobs: int | None) -> None: ...

    @property
    def score(self) -> float:
        """Its value."""

    def add(self, feature: int) -> None:
        """Put a feature into the subset."""

    def propose(self, novelty: Array, max_size: int) -> Proposal:
        """Score the promising moves of at most `max_size` features."""

    def beats_chance(
        self, proposal: Proposal, evidence_weights: Array, level: float
    ) -> Array:
        """Mark the moves whose gain is significant at `level`.

        `evidence_weights` (features,) say how much of the evidence of each counts.
        The `proposal` must be the last that `propose` gave.
        """

    def predict_proba(self, centred: Array) -> Array:
        """Classify other rows of `columns`, with equal priors: (rows, classes)."""


def shortlist(scores: Array, novelty: Array, count: int) -> Array:
    """Return, in order of position, the `count` features of the best scores.

    A positive score is multiplied by the feature's novelty, and none of 0 is taken.
    """
    candidates = np.flatnonzero(novelty)
    if len(candidates) <= count:
        return candidates
    values = np.where(scores > 0, scores * novelty, scores)[candidates]
    close = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return np.sort(candidates[close[np.argsort(-values[close], kind="stable")[:count]]])


class ForwardSearch:
    """One search. Iterating over it yields each feature once it has entered.

    It selects `count` features or, if that is None, stops when no gain is significant.
    With a mask of the features that are `allowed`, it may select fewer. Its public
    members number the features as `SelectionData` does, and the rest as `ZScores` does.
    """

    def __init__(
        self,
        data: SelectionData,
        criterion: type[Criterion],
        count: int | None,
        sample_size: int,
        rng: np.random.RandomState,
        allowed: Array | None = None,
    ) -> None:
        self._data, self._count = data, count
        self._allowed = np.ones(data.n_features, bool) if allowed is None else allowed
        size = sample_size if criterion.needs_sample else len(data.rows.codes)
        z = ZScores.learn(data, size, rng)
        self.unscreened = self.statistics = ColumnStatistics(z)
        is_searched = self._allowed[z.owners]
        if criterion.needs_sample and is_searched.sum() * len(z.codes) > MAX_CELLS:
            is_searched &= np.isin(z.owners, self._screen(is_searched))
        if not is_searched.all():
            self.statistics = ColumnStatistics(z.take(np.flatnonzero(is_searched)))
        self._z = self.statistics.z
        self.criterion = criterion(self.statistics, data.rows.n_jobs)
        self._is_free = np.ones(len(self._z.widths), dtype=bool)
        self._redundancy = np.zeros(len(self._z.owners))  # largest r^2 with the chosen
        self.selected: list[int] = []
        self.steps: list[int] = []  # of each selected feature: a pair shares one
        self.found_nothing = False  # whether not even a first gain was significant
        self.took_constants = False  # to fill the count

    def __iter__(self) -> Iterator[int]:
        for step, move in enumerate(self._moves(), start=1):
            for feature_id in move:
                for feature in np.flatnonzero(self._z.feature_ids == feature_id):
                    self._add(int(feature))
                self.selected.append(feature_id)
                self.steps.append(step)
                yield feature_id

    def similarities(self, feature_id: int) -> Array:
        """Return every feature's r^2 with one, as a mean over its columns."""
        z, found = self._z, np.zeros(self._data.n_features)
        largest: Array = np.zeros(len(z.owners))
        for column in np.flatnonzero(z.owners == feature_id).tolist():
            largest = np.maximum(largest, self.statistics.squared_correlations(column))
        found[z.feature_ids] = z.by_feature(np.add, largest) / z.widths
        return found

    def _screen(self, is_allowed: Array) -> Array:
        """Return the features that a dense matrix has room for, from a mask of columns.

        The kept ones come first, and then those whose classes differ most in centre or
        in spread.
        """
        statistics, z = self.unscreened, self.unscreened.z
        priority = statistics.between + statistics.between_spreads()
        priority[np.isin(z.owners, self._data.kept)] = np.inf
        owners = z.owners[is_allowed][np.argsort(-priority[is_allowed], kind="stable")]
        ranked = owners[np.sort(np.unique(owners, return_index=True)[1])]
        cells = np.cumsum(np.bincount(owners)[ranked]) * len(z.codes)
        least = max(self._count or len(self._data.kept), SHORTLIST)
        return ranked[: max(np.count_nonzero(cells <= MAX_CELLS), least)]

    def _moves(self) -> Iterator[list[int]]:
        """Yield the kept features, then those found, then any that fill the count."""
        data, ids, count = self._data, self._z.feature_ids, self._count
        yield from ([feature_id] for feature_id in data.kept)
        if count is None:
            while move := self._significant_move():
                yield ids[move].tolist()
            self.found_nothing, count = not self.selected, 1
        while len(self.selected) < count and self._is_free.any():
            yield ids[self._best_move(count - len(self.selected))].tolist()
        # The rest gave no column: categories of noise, constants, and those set aside.
        rest = np.setdiff1d(np.flatnonzero(self._allowed), self.selected)
        is_constant = ~np.isin(rest, data.feature_of[list(data.table.levels)])
        order = np.lexsort([is_constant, data.is_aside[rest]])
        for i in order[: max(count - len(self.selected), 0)]:
            self.took_constants |= bool(is_constant[i])
            yield [int(rest[i])]

    def _add(self, feature: int) -> None:
        self.criterion.add(feature)
        self._is_free[feature] = False
        for column in range(*self._z.bounds[feature : feature + 2]):
            r2 = self.statistics.squared_correlations(column)
            self._redundancy = np.maximum(self._redundancy, r2)

    def _novelty(self) -> Array:
        """Return what `Criterion` calls so, with r^2 averaged over a feature."""
        left = 1 - self._z.by_feature(np.add, self._redundancy) / self._z.widths
        return np.sqrt(np.where(self._is_free & (left > TOLERANCE), left, 0))

    def _best_move(self, max_size: int) -> list[int]:
        """Return the best move, or the first copy if only those are left."""
        novelty = self._novelty()
        if not novelty.any():
            return [int(self._is_free.argmax())]
        proposal = self.criterion.propose(novelty, max_size)
        return proposal.moves[_first_best(proposal.priorities)]

    def _significant_move(self) -> list[int]:
        """Return the best move that gains more than the best of noise would, if any."""
        novelty = self._novelty()
        if not novelty.any():
            return []
        # Bonferroni's correction also counts the features that were not allowed in.
        level = LEVEL / (np.count_nonzero(novelty) + np.count_nonzero(~self._allowed))
        proposal = self.criterion.propose(novelty, max_size=2)
        # A near copy seems to gain, as it narrows a kernel or undoes shrinkage. What it
        # truly adds is a contrast, which has a test of its own.
        evidence_weights = np.minimum(novelty**2 / MAX_RESIDUAL, 1)
        passed = self.criterion.beats_chance(proposal, evidence_weights, level)
        if passed.any():
            priorities = np.where(passed, proposal.priorities, -np.inf)
            return proposal.moves[_first_best(priorities)]
        return self._linear_move(novelty, level / 5)  # a second try, so stricter

    def _linear_move(self, novelty: Array, level: float) -> list[int]:
        """Return a move that the criterion's own test may lack the power to see.

        That is a first feature whose class means differ, or else a contrast.
        """
        statistics, z = self.statistics, self._z
        if not self.selected:
            features = shortlist(statistics.relevance, novelty, SHORTLIST)
            pvalues = statistics.pvalues(features)
            if pvalues.min() < level:
                return [int(features[pvalues.argmin()])]
        is_number = z.encoder.kinds_[z.outputs] == "number"
        candidates = np.flatnonzero(is_number & (np.repeat(novelty, z.widths) > 0))
        if self.criterion.name == "did" or not len(candidates):  # DID cannot use one
            return []
        columns = statistics.contrast(self.criterion.columns, candidates, level)
        return np.unique(np.searchsorted(z.feature_ids, z.owners[columns])).tolist()


def _first_best(priorities: Array) -> int:
    """Return the position of the largest priority. Ties go to the first."""
    return int(np.argmax(priorities >= priorities.max() - TOLERANCE))
