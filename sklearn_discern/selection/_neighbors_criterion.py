"""Row-level discernibility with a soft sphere: the "neighbors" criterion.

Rows are compared only within small stratified blocks, so that time is linear in
their number. A step screens all the features with one matrix product a block, and
then scores the most promising ones exactly.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._engine.threads import run_in_threads
from .._typing import Array
from ._column_statistics import CLIP, ColumnStatistics
from ._search import LEVEL, SHADOWS, Proposal, discount, shadow_threshold
from ._table import Table

BLOCK_ROWS = 500
FLOOR = 0.05
_MIN_CLASS_ROWS = 25  # a class is not spread over the blocks more thinly than this
_SHORTLIST = 12
_SHORTLISTED_PAIRS = 6
_PRIOR = 8.0

# Below this exponent a weight is negligible, and float32 would be slow with it.
_MIN_EXPONENT = -50.0


def sharpness(n_features: int) -> float:
    """Return b of the kernel exp(-b d^2). The sphere grows as features enter."""
    return float(2 / max(n_features, 1) ** 0.7)


def discernibility(same_class_share: Array, weights: Array) -> float:
    """Return the weighted sum of log(0.05 + each row's share of its own class)."""
    return float(weights @ np.log(FLOOR + same_class_share, dtype=float))


def deal_rows(codes: Array) -> list[Array]:
    """Deal the rows into blocks of about `BLOCK_ROWS`, each class evenly."""
    n_blocks = -(-len(codes) // BLOCK_ROWS)
    shuffled = np.random.RandomState(0).permutation(len(codes))
    shuffled = shuffled[np.argsort(codes[shuffled], kind="stable")]
    blocks, sizes = np.empty_like(codes), np.zeros(n_blocks, dtype=int)
    classes = np.split(shuffled, np.cumsum(np.bincount(codes))[:-1])
    for members in sorted(classes, key=lambda rows: rows[0]):  # not by their names
        parts = np.clip(len(members) // _MIN_CLASS_ROWS, 1, n_blocks)
        emptiest = np.argsort(sizes, kind="stable")[:parts]
        blocks[members] = np.resize(emptiest, len(members))
        sizes += np.bincount(blocks[members], minlength=n_blocks)
    return [np.flatnonzero(blocks == block) for block in np.flatnonzero(sizes)]


class _Neighborhood:
    """Rows that are each other's possible neighbours."""

    def __init__(self, table: Table, rows: Array, scales: Array) -> None:
        values = np.clip(table.values[rows], -CLIP, CLIP).T.astype(np.float32, "C")
        self.known = ~np.isnan(values)
        values[~self.known] = 0
        self.values, self.scales = values, scales.astype(np.float32)
        self.codes, self.seed = table.codes[rows], int(rows[0])
        self.importance = table.shares[rows] / table.n_classes
        weights = table.weights[rows]
        self.log_weights = np.log(weights).astype(np.float32)
        self.log_own = np.log(np.maximum(weights - table.left_out[rows], 1e-300))
        self.waves = [self._centred(wave(values)) for wave in (np.cos, np.sin)]

    def scores(
        self, base: Array, extras: list[Array], sharp: float, shuffle: bool
    ) -> Array:
        """Score the columns `base` together with each set of `extras` in turn.

        With `shuffle`, the rows of each set of extras are put in a random order.
        """
        exponents, same = self._exponents(base, sharp), self._same()
        scores = np.empty(len(extras))
        rng = np.random.default_rng(self.seed)
        for i, extra in enumerate(extras):
            order = rng.permutation(len(same)) if shuffle else slice(None)
            kernel = self._distances(extra, -sharp, order)
            kernel += exponents
            kernel = _exponentiate(kernel)
            share = np.einsum("ab,ab->a", kernel, same) / np.einsum("ab->a", kernel)
            scores[i] = discernibility(share, self.importance)
        return scores

    def slopes(self, base: Array, sharp: float) -> Array:
        """Return the slope of the criterion as each column begins to count.

        The squared difference of two rows is taken as 2 - 2 cos(a - b), which has
        rank 2 and, unlike (a - b)^2, also reveals classes that differ in spread.
        """
        kernel = _exponentiate(self._exponents(base, sharp))
        kernel /= kernel.sum(axis=1, keepdims=True)
        same = self._same()
        share = np.einsum("ab,ab->a", kernel, same)[:, None]
        kernel *= same - share
        kernel *= self.importance[:, None] / (FLOOR + share)
        pulls = sum(np.einsum("cr,cr->c", wave @ kernel, wave) for wave in self.waves)
        return pulls * self.scales.astype(float)

    def _same(self) -> Array:
        return (self.codes[:, None] == self.codes).astype(np.float32)

    def _centred(self, wave: Array) -> Array:
        """Centre each column, and give its missing cells the mean."""
        wave *= self.known
        wave -= (wave.sum(axis=1) / np.maximum(self.known.sum(axis=1), 1))[:, None]
        wave *= self.known
        return wave

    def _exponents(self, columns: Array, sharp: float) -> Array:
        exponents = self._distances(columns, -sharp)
        np.fill_diagonal(exponents, exponents.diagonal() + self.log_own)
        off_diagonal = ~np.eye(len(exponents), dtype=bool)
        return np.add(exponents, self.log_weights, out=exponents, where=off_diagonal)

    def _distances(
        self, columns: Array, factor: float, order: Array | slice = slice(None)
    ) -> Array:
        """Return `factor` x squared distances, with the mean 2 for a missing term."""
        z, known = self.values[columns][:, order], self.known[columns][:, order]
        scales = factor * self.scales[columns, None]
        ones = np.ones((1, z.shape[1]), dtype=np.float32)
        if known.all():
            squares = np.sum(scales * z * z, axis=0, keepdims=True)
            left, right = [squares, ones, -2 * scales * z], [ones, squares, z]
        else:
            left = [scales * (z * z - 2 * known), scales * known, -2 * scales * z]
            right = [known, z * z, z, ones]
            left.append(2 * scales.sum() * ones)
        return np.vstack(left).T @ np.vstack(right)


def _exponentiate(exponents: Array) -> Array:
    """Return kernel weights, scaled so that each row's largest is 1, in place."""
    exponents -= exponents.max(axis=1, keepdims=True)
    np.maximum(exponents, _MIN_EXPONENT, out=exponents)
    return np.exp(exponents, out=exponents)


def _relative(values: Array) -> Array:
    """Scale so that the greatest value is 1, or -1 if it is negative."""
    return values / max(abs(values.max()), 1e-12)


class NeighborsCriterion:
    """The criterion of a growing subset, and the moves that might raise it."""

    def __init__(self, statistics: ColumnStatistics, n_jobs: int | None) -> None:
        self._table = table = statistics.table
        self._n_jobs, self._relevance = n_jobs, statistics.relevance
        self._pairs = statistics.interacting_pairs(LEVEL)
        self._n_rows = table.effective_rows(table.shares)
        self._prior = _PRIOR / np.sqrt(statistics.n_rows)
        scales = self._column_scales()
        self._blocks = [
            _Neighborhood(table, rows, scales) for rows in deal_rows(table.codes)
        ]
        self._chosen: list[int] = []
        self._candidates = np.arange(len(table.features))
        self.score = float(self._scores([[]], sharpness(0))[0])

    def add(self, feature: int) -> None:
        """Put a feature into the subset."""
        self._chosen.append(feature)
        self.score = float(self._scores([[]], sharpness(len(self._chosen)))[0])

    def propose(self, novelty: Array, room: int) -> Proposal:
        """Score the most promising features and pairs among those of any novelty.

        Gains are noisy when rows are few, so merit also counts what a feature shows
        alone, with a weight that fades as the rows grow.
        """
        sharp = sharpness(len(self._chosen) + 1)
        self._candidates = np.flatnonzero(novelty)
        prior = self._prior * _relative(self._relevance * novelty)
        moves = [[int(i)] for i in self._screen(novelty, prior, sharp)]
        pairs = self._pairs[novelty[self._pairs].all(axis=1)].tolist()
        joint = [sorted(set(pair)) for pair in pairs]
        fitting = [move for move in joint if len(move) <= room and move not in moves]
        moves += fitting[:_SHORTLISTED_PAIRS]
        base, *scores = self._scores([[], *moves], sharp)
        sizes = np.array([len(move) for move in moves])
        gains = (np.array(scores) - base) / sizes
        merits = _relative(discount(gains, [novelty[move].min() for move in moves]))
        merits += [prior[move].mean() for move in moves]
        # Undoing the harm of a wider sphere is no gain.
        return Proposal(moves, gains - max(self.score - base, 0) / sizes, merits)

    def beats_chance(self, gains: Array, level: float, *, thorough: bool) -> Array:
        """Mark the gains that noise reaches with probability below `level`.

        The criterion is nearly a mean log-likelihood of left-out rows, and a
        likelihood ratio exceeds 1 / level with at most that probability. The bound
        grows loose as features enter, so shadows then decide what it leaves open.
        """
        clear = gains > -np.log(level) / self._n_rows
        worthwhile = gains > 1 / self._n_rows  # one unit of log-likelihood in all
        if clear.any() or not (thorough and self._chosen and worthwhile.any()):
            return clear
        shadows = np.random.RandomState(0).choice(self._candidates, SHADOWS)
        moves: list[list[int]] = [[], *shadows[:, None].tolist()]
        scores = self._scores(moves, sharpness(len(self._chosen) + 1), shuffle=True)
        chance = shadow_threshold(scores[1:] - max(scores[0], self.score), level)
        return worthwhile & (gains > chance)

    def _screen(self, novelty: Array, prior: Array, sharp: float) -> Array:
        candidates = self._candidates
        if len(candidates) <= _SHORTLIST:
            return candidates
        base = self._table.columns(self._chosen)
        by_column = self._total(partial(_Neighborhood.slopes, base=base, sharp=sharp))
        slopes = discount(self._table.by_feature(np.add, by_column), novelty)
        promise = _relative(slopes[candidates]) + prior[candidates]
        return np.sort(candidates[np.argsort(-promise, kind="stable")[:_SHORTLIST]])

    def _scores(
        self, moves: list[list[int]], sharp: float, shuffle: bool = False
    ) -> Array:
        base = self._table.columns(self._chosen)
        extras = [self._table.columns(move) for move in moves]
        return self._total(lambda block: block.scores(base, extras, sharp, shuffle))

    def _total(self, work: Callable[[_Neighborhood], Array]) -> Array:
        return np.sum(list(run_in_threads(work, self._blocks, self._n_jobs)), axis=0)

    def _column_scales(self) -> Array:
        """Let a group of columns weigh no more in a distance than one column."""
        table, widths = self._table, np.diff(self._table.bounds)
        scales = np.ones(table.bounds[-1])
        for feature in np.flatnonzero(widths > 1).tolist():
            columns = table.columns([feature])
            clipped = np.nan_to_num(np.clip(table.values[:, columns], -CLIP, CLIP))
            variance = np.average((clipped**2).sum(axis=1), weights=table.weights)
            scales[columns] = 1 / max(variance, 1)
        return scales
