"""Forward search for a subset of features, under any criterion."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from .._typing import Array
from ._column_statistics import ColumnStatistics

# How often noise may pass for a gain, over all the candidates of one step.
LEVEL = 0.05

# The shares of variance that one chosen column explains of a near copy and a copy.
NEAR_COPY = 0.9
_COPY = 1 - 1e-6

# How many shadows measure chance, and how many of them form the tail.
SHADOWS = 200
_TAIL = 20

# Merits this close are tied, and the lower column wins.
_TIE = 1e-6


class Proposal(NamedTuple):
    """Moves, each of one or two features, in the order of their columns."""

    moves: list[list[int]]
    gains: Array  # in the criterion, for each feature that the move adds
    merits: Array  # by which the moves are ranked


class Criterion(Protocol):
    """A score of the subset that has been added so far."""

    score: float

    def add(self, feature: int) -> None:
        """Put a feature into the subset."""

    def propose(self, novelty: Array, room: int) -> Proposal:
        """Score moves of at most `room` features, none of them of zero novelty."""

    def beats_chance(self, gains: Array, level: float, *, thorough: bool) -> Array:
        """Mark the proposed gains that noise reaches with probability below `level`.

        Unless `thorough`, a quick and conservative answer will do.
        """


def shadow_threshold(shadow_gains: Array, level: float) -> float:
    """Return the gain, at least 0, that a shadow exceeds with probability `level`.

    Shadows are candidates with shuffled rows. An exponential tail extends their
    largest gains.
    """
    edge, *tail = np.sort(shadow_gains)[-_TAIL - 1 :]
    rarity = np.log(_TAIL / len(shadow_gains) / level)
    return max(float(edge + (np.mean(tail) - edge) * rarity), _TIE)


def discount(gains: Array, novelty: Array | Sequence[float]) -> Array:
    """Shrink the gains, but not the losses, of features that repeat chosen ones."""
    return np.where(gains > 0, gains * novelty, gains)


class ForwardSearch:
    """Adds features to a criterion. Each method yields them as they enter."""

    def __init__(self, criterion: Criterion, statistics: ColumnStatistics) -> None:
        self._criterion, self._statistics = criterion, statistics
        self._table = statistics.table
        self._free = np.ones(len(self._table.features), dtype=bool)
        self._explained = np.zeros(self._table.bounds[-1])

    def enter(self, features: Sequence[int]) -> Iterator[int]:
        """Add these features, whatever they gain."""
        for feature in features:
            self._criterion.add(feature)
            self._free[feature] = False
            for column in self._table.columns([feature]):
                explained = self._statistics.explained_by(column)
                self._explained = np.maximum(self._explained, explained)
            yield feature

    def while_gaining(self) -> Iterator[int]:
        """Add features until no gain exceeds what the best of noise would reach."""
        while (novelty := self._novelty()).any():
            proposal = self._criterion.propose(novelty, room=2)
            level = LEVEL / np.count_nonzero(novelty)
            passed = self._criterion.beats_chance(proposal.gains, level, thorough=True)
            if not passed.any():
                return
            yield from self.enter(_best(proposal, passed))

    def add_best(self, count: int) -> Iterator[int]:
        """Add `count` more features, or as many as there are."""
        while count > 0 and self._free.any():
            move = self._next_move(room=count)
            count -= len(move)
            yield from self.enter(move)

    def _next_move(self, room: int) -> list[int]:
        """Prefer new evidence to a near copy, that to noise, and noise to a copy."""
        novelty = self._novelty()
        near_copies = self._free & (novelty == 0) & (self._redundancy() < _COPY)
        if novelty.any():
            proposal = self._criterion.propose(novelty, room)
            if not near_copies.any() or self._has_evidence(proposal, novelty):
                return _best(proposal)
        if near_copies.any():
            return _best(self._criterion.propose(near_copies * 1.0, room=1))
        return [int(self._free.argmax())]

    def _has_evidence(self, proposal: Proposal, novelty: Array) -> bool:
        """Tell whether some candidate is clearly, or the best likely, not noise."""
        typical = 1 / (np.count_nonzero(novelty) + 1)
        best, pvalues = _best(proposal), self._statistics.pvalues
        gain = proposal.gains[[proposal.moves.index(best)]]
        return bool(
            pvalues[novelty > 0].min() < LEVEL * typical
            or pvalues[best].max() < typical
            or self._criterion.beats_chance(gain, typical, thorough=False)[0]
        )

    def _redundancy(self) -> Array:
        """Return the mean, over a feature's columns, of the largest r^2 so far."""
        totals = self._table.by_feature(np.add, self._explained)
        return totals / np.diff(self._table.bounds)

    def _novelty(self) -> Array:
        """Return sqrt(1 - r^2), or 0 for chosen features and their near copies."""
        redundancy = self._redundancy()
        is_new = self._free & (redundancy < NEAR_COPY)
        return np.sqrt(np.where(is_new, 1 - redundancy, 0))


def _best(proposal: Proposal, allowed: Array | bool = True) -> list[int]:
    merits = np.where(allowed, proposal.merits, -np.inf)
    return proposal.moves[np.argmax(merits >= merits.max() - _TIE)]
