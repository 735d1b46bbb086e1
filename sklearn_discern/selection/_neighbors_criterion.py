"""The share of a row's own class in a Gaussian kernel around it: "neighbors".

Rows are compared only within small stratified blocks, so that time is linear in
their number. A step screens all the features with one matrix product a block, and
then scores the most promising ones exactly.
"""

from collections.abc import Callable

import numpy as np

from .._engine.blocks import batches
from .._engine.threads import run_in_threads
from .._input.sampling import shuffled_ranks
from .._typing import Array
from ._column_statistics import TOLERANCE, ColumnStatistics
from ._data import ZScores
from ._discriminant_criterion import FLOOR, DiscriminantCriterion
from ._search import LEVEL, Proposal, shortlist

BLOCK_ROWS = 500
_MIN_CLASS_ROWS = 25  # a class is not spread over the blocks more thinly than this
_MAX_COORDINATE = 2.0  # so that a row in a tail still has neighbours
_BINS_PER_UNIT = 16  # of a z-score, within which a candidate's values count as equal
_N_CANDIDATES = 6  # by each of the two slopes, and as many pairs

# What a gain in this criterion counts for, beside one in the discriminant's likelihood.
_KERNEL_WEIGHT = 0.4

# How many shuffled candidates give the null distribution, and how many form its tail.
_N_SHUFFLED, _N_TAIL = 200, 20

# Below this exponent a weight is negligible, and float32 would be slow with it.
_MIN_EXPONENT = -50.0


def kernel_gamma(n_features: int) -> float:
    """Return gamma of the kernel exp(-gamma d^2), which widens as features enter."""
    return float(2 / max(n_features, 1) ** 0.7)


def discernibility(same_class_share: Array, weights: Array) -> float:
    """Return the weighted sum of log(0.05 + each row's share of its own class)."""
    return float(weights @ np.log(FLOOR + same_class_share, dtype=float))


def _null_quantile(gains: Array, level: float) -> float:
    """Return the gain that a shuffled candidate exceeds with probability `level`.

    An exponential tail is fitted to the largest of their `gains`.
    """
    edge, *tail = np.sort(gains)[-_N_TAIL - 1 :]
    return edge + (np.mean(tail) - edge) * np.log(_N_TAIL / len(gains) / level)


def deal_rows(codes: Array) -> list[Array]:
    """Deal the rows into blocks of about `BLOCK_ROWS`, each class to the emptiest."""
    ranks = shuffled_ranks(codes, np.random.RandomState(0))
    blocks = np.empty_like(codes)
    sizes = np.zeros(-(-len(codes) // BLOCK_ROWS), dtype=int)
    for label in codes[ranks == 0]:  # in an order that their names do not set
        members = np.flatnonzero(codes == label)
        parts = np.clip(len(members) // _MIN_CLASS_ROWS, 1, len(sizes))
        blocks[members] = np.argsort(sizes, kind="stable")[ranks[members] % parts]
        sizes += np.bincount(blocks[members], minlength=len(sizes))
    return [np.flatnonzero(blocks == block) for block in np.flatnonzero(sizes)]


class _Block:
    """Rows that are each other's possible neighbours. A kernel is (rows, rows)."""

    def __init__(
        self, z: ZScores, rows: Array, coordinates: Array, scales: Array
    ) -> None:
        self.values, self.scales = coordinates.take(rows, axis=1), scales
        self.codes = z.codes[rows].astype(np.int16)
        self.balanced_weights = z.shares[rows] / z.n_classes
        weights = z.weights[rows]
        self.log_weights = np.log(weights).astype(np.float32)
        # A row is left out of its own kernel, but not the others that it stands for.
        self.log_own = np.log((weights - weights / z.repeats[rows]).clip(1e-300))
        self.cases = None if z.cases is None else z.cases[rows]
        waves = np.cos(self.values), np.sin(self.values)
        self.waves = [wave - wave.mean(axis=1, keepdims=True) for wave in waves]

    def scores(
        self, chosen: Array, candidates: list[Array], gamma: float, shuffle: bool
    ) -> Array:
        """Return this block's part of the criterion, with each set of further columns.

        With `shuffle`, the rows of each such set are put in a random order.
        """
        kernel = self._kernel(chosen, gamma)
        same = kernel * self._is_same_class()
        scores = np.empty(len(candidates))
        rng = np.random.default_rng(self.codes.astype(np.uint32))
        for i, columns in enumerate(candidates):
            order = rng.permutation(len(same)) if shuffle else slice(None)
            if len(columns):
                factors = self._candidate_kernel(columns, gamma, order)
                own, total = (
                    (x[:, None] @ factors[..., None]).ravel() for x in (same, kernel)
                )
            else:
                own, total = same.sum(axis=1), kernel.sum(axis=1)
            scores[i] = discernibility(own / total, self.balanced_weights)
        return scores

    def slopes(self, chosen: Array, gamma: float) -> Array:
        """Return the derivative of the criterion in each column's weight: (columns,).

        The squared difference of two rows is taken as 2 - 2 cos(a - b), which has
        rank 2 and, unlike (a - b)^2, also reveals classes that differ in spread.
        """
        kernel = self._kernel(chosen, gamma)
        kernel /= kernel.sum(axis=1, keepdims=True)
        same = self._is_same_class()
        share = np.einsum("ab,ab->a", kernel, same)[:, None]
        kernel *= same - share
        kernel *= (self.balanced_weights[:, None] / (FLOOR + share)).astype(np.float32)
        forms = sum(np.einsum("cr,cr->c", wave @ kernel, wave) for wave in self.waves)
        return forms * self.scales.astype(float)

    def _is_same_class(self) -> Array:
        return (self.codes[:, None] == self.codes).astype(np.float32)

    def _kernel(self, columns: Array, gamma: float) -> Array:
        """Return the kernel times each neighbour's weight: 0 in a row's own case."""
        values = self.values[columns]
        exponents = _squared_distances(values, values, -gamma * self.scales[columns])
        own = exponents.diagonal() + self.log_own
        exponents += self.log_weights
        np.fill_diagonal(exponents, own)
        if self.cases is not None:
            exponents[self.cases[:, None] == self.cases] = np.log(1e-300)
        return _exponentiate(exponents)

    def _candidate_kernel(
        self, columns: Array, gamma: float, order: Array | slice
    ) -> Array:
        """Return the kernel of a candidate's columns alone, with its rows in `order`.

        Rows of nearly the same values share one line of it, which saves most of the
        exponentials.
        """
        values = self.values[columns][:, order]
        bins = np.rint(values * _BINS_PER_UNIT)
        keys = np.sqrt(np.exp(1) + np.arange(len(columns))) @ bins
        _, firsts, lines = np.unique(keys, return_index=True, return_inverse=True)
        scales = -gamma * self.scales[columns]
        exponents = _squared_distances(values[:, firsts], values, scales)
        np.maximum(exponents, _MIN_EXPONENT / 2, out=exponents)
        return np.exp(exponents, out=exponents)[lines]


def _coordinates(centred: Array) -> Array:
    """Turn z-scores (rows, columns) into bounded float32 ones (columns, rows)."""
    return np.clip(centred, -_MAX_COORDINATE, _MAX_COORDINATE).T.astype(np.float32, "C")


def _squared_distances(a: Array, b: Array, scales: Array) -> Array:
    """Return sum_j scales[j] (a[j] - b[j])^2, of shape (rows of a, rows of b)."""
    left = np.vstack([scales @ (a * a), np.ones(a.shape[1], a.dtype), a])
    right = np.vstack([np.ones(b.shape[1], b.dtype), scales @ (b * b), b])
    left[2:] *= -2 * scales[:, None]
    return left.T @ right


def _exponentiate(exponents: Array) -> Array:
    """Return kernel weights, in place, with each row's largest not far from 1."""
    tops = exponents.max(axis=1, keepdims=True)
    if np.abs(tops).max() > -_MIN_EXPONENT / 4:
        exponents -= tops
    if exponents.min() < _MIN_EXPONENT:
        np.maximum(exponents, _MIN_EXPONENT, out=exponents)
    return np.exp(exponents, out=exponents)


class NeighborsCriterion:
    """A `Criterion` that sums the `discernibility` of blocks of rows."""

    name = "neighbors"
    needs_sample = True

    def __init__(self, statistics: ColumnStatistics, n_jobs: int | None) -> None:
        self._z = z = statistics.z
        self._statistics, self._n_jobs = statistics, n_jobs
        self._linear = DiscriminantCriterion(statistics, n_jobs)
        self._pairs = statistics.interacting_pairs(LEVEL)
        # A feature of several columns weighs no more in a distance than one column.
        variances = np.maximum(z.by_feature(np.add, statistics.variances), 1)
        self._scales = np.repeat(1 / variances, z.widths).astype(np.float32)
        centred = statistics.centred(slice(None))
        # Rows are dealt in the order of a random projection, and not in that of X.
        direction = np.random.default_rng(0).uniform(1, 2, len(z.owners))
        order = np.lexsort([z.codes, (centred @ direction).round(9)])
        coordinates = _coordinates(centred)
        self._blocks = [
            _Block(z, order[rows], coordinates, self._scales)
            for rows in deal_rows(z.codes[order])
        ]
        self._size = 0
        self.columns = np.empty(0, dtype=np.intp)
        self._score: float | None = None
        self._baseline = 0.0  # of the chosen features, in the next step's kernel

    @property
    def score(self) -> float:
        """The criterion, which a search for a given count seldom needs."""
        if self._score is None:
            self._score = float(self._scores([[]], self._size)[0])
        return self._score

    def add(self, feature: int) -> None:
        self._linear.add(feature)
        self._size += 1
        self.columns = np.append(self.columns, self._z.columns([feature]))
        self._score = None

    def propose(self, novelty: Array, max_size: int) -> Proposal:
        """Score the features of the steepest slopes, and pairs that interact.

        The kernel's gains are noisy, so the priority also counts the steadier gain of a
        linear discriminant.
        """
        moves = self._steepest(novelty)[:, None].tolist()
        pairs = self._pairs[novelty[self._pairs].all(axis=1)].tolist()
        joint = [sorted(set(pair)) for pair in pairs]
        new = [move for move in joint if len(move) <= max_size and move not in moves]
        moves += new[:_N_CANDIDATES]
        self._baseline, *scores = self._scores([[], *moves], self._size + 1)
        sizes = np.array([len(move) for move in moves])
        gains = (np.array(scores) - self._baseline) / sizes
        priorities = (
            self._linear.likelihood_gains(moves) / sizes + _KERNEL_WEIGHT * gains
        )
        return Proposal(moves, gains, priorities)

    def beats_chance(
        self, proposal: Proposal, evidence_weights: Array, level: float
    ) -> Array:
        """Test the gains by a bound, or else against shuffled candidates.

        The criterion is nearly a mean log-likelihood of left-out rows, and a
        likelihood ratio exceeds 1 / level with at most that probability. The bound
        grows loose as features enter, so shuffles then decide what it leaves open.
        """
        gains, n_rows = self._net_gains(proposal), self._z.balanced_size
        for i, move in enumerate(proposal.moves):
            effect = self._statistics.design_effects(np.array(move)).max()
            gains[i] *= evidence_weights[move].min() / effect
        is_clear = gains > -np.log(level) / n_rows
        is_worthwhile = gains > 1 / n_rows  # one unit of log-likelihood in all
        if is_clear.any() or not (self._size and is_worthwhile.any()):
            return is_clear
        drawn = np.random.RandomState(0).choice(
            np.flatnonzero(evidence_weights), _N_SHUFFLED
        )
        scores = self._scores(drawn[:, None].tolist(), self._size + 1, shuffle=True)
        null = scores - max(self._baseline, self.score)
        return is_worthwhile & (gains > max(_null_quantile(null, level), TOLERANCE))

    def predict_proba(self, centred: Array) -> Array:
        """Classify by each class's mean kernel value."""
        known = _coordinates(self._statistics.centred(self.columns))
        scales = -kernel_gamma(self._size) * self._scales[self.columns]
        averager = self._z.class_averager.toarray().astype(np.float32).T
        votes = np.empty((len(centred), self._z.n_classes))
        for cut in batches(len(centred), len(averager)):
            exponents = _squared_distances(_coordinates(centred[cut]), known, scales)
            votes[cut] = _exponentiate(exponents) @ averager
        return votes / votes.sum(axis=1, keepdims=True)

    def _net_gains(self, proposal: Proposal) -> Array:
        """Return the gains, less what only undoes the harm of a wider kernel.

        A pair is also held to its gain in the still wider one that it would bring.
        """
        sizes = np.array([len(move) for move in proposal.moves])
        gains = proposal.gains - max(self.score - self._baseline, 0) / sizes
        pairs = np.flatnonzero((gains > 0) & (sizes > 1))
        if len(pairs):
            scores = self._scores([proposal.moves[i] for i in pairs], self._size + 2)
            gains[pairs] = gains[pairs].clip(max=(scores - self.score) / 2)
        return gains

    def _steepest(self, novelty: Array) -> Array:
        """Return the features of the steepest slopes, here or in the discriminant."""
        if np.count_nonzero(novelty) <= 2 * _N_CANDIDATES:
            return np.flatnonzero(novelty)
        gamma = kernel_gamma(self._size + 1)
        by_column = self._sum_blocks(lambda block: block.slopes(self.columns, gamma))
        slopes = self._z.by_feature(np.add, by_column), self._linear.slopes()
        return np.union1d(*(shortlist(x, novelty, _N_CANDIDATES) for x in slopes))

    def _scores(
        self, moves: list[list[int]], n_features: int, shuffle: bool = False
    ) -> Array:
        """Return the criterion after each move, in the kernel of `n_features`."""
        candidates = [self._z.columns(move) for move in moves]
        gamma = kernel_gamma(n_features)
        return self._sum_blocks(
            lambda block: block.scores(self.columns, candidates, gamma, shuffle)
        )

    def _sum_blocks(self, work: Callable[[_Block], Array]) -> Array:
        return np.sum(list(run_in_threads(work, self._blocks, self._n_jobs)), axis=0)
