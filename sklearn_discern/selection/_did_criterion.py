"""The adjusted DID of a growing subset: the "did" criterion."""

import numpy as np
from scipy import sparse

from .._engine.blocks import BLOCK_CELLS
from .._engine.moments import divide
from .._engine.threads import run_in_threads
from .._typing import Array
from ..separability import _formulas as did
from ._search import SHADOWS, Proposal, discount, shadow_threshold
from ._table import Table


class DIDCriterion:
    """Keeps each row's squared distance to each centre from step to step.

    Arrays have the shape (rows, classes, candidates).
    """

    def __init__(
        self, table: Table, n_jobs: int | None, rng: np.random.RandomState
    ) -> None:
        self._table, self._n_jobs, self._rng = table, n_jobs, rng
        self._rows = np.arange(len(table.codes))
        self._members = sparse.csr_array((table.shares, (table.codes, self._rows)))
        self._sizes = np.bincount(table.codes, table.counts)[:, None]
        # A gain counts only for the rows in which the feature is present.
        present = (self._members @ ~np.isnan(table.values)).mean(axis=0)
        self._coverage = table.by_feature(np.maximum, present)
        self._squares = np.zeros((len(self._rows), table.n_classes, 1))
        self._shared: Array | int = 0  # the columns behind each squared distance
        self._width = 0
        self._candidates = np.arange(len(table.features))
        self.score = 0.0

    def add(self, feature: int) -> None:
        """Put a feature into the subset."""
        sums = self._extended(np.array([feature]), self._rows)
        self._squares, self._shared, self._width = sums[0], sums[1], int(sums[2][0])
        self.score = float(self._adjusted_did(*sums)[0])

    def propose(self, novelty: Array, room: int) -> Proposal:
        """Score every feature of any novelty."""
        self._candidates = candidates = np.flatnonzero(novelty)
        gains = self._gains([(part, self._rows) for part in self._parts(candidates)])
        moves = [[int(feature)] for feature in candidates]
        return Proposal(moves, gains, discount(gains, novelty[candidates]))

    def beats_chance(self, gains: Array, level: float, *, thorough: bool) -> Array:
        """Mark the gains that shadows reach with probability below `level`."""
        if gains.max() <= 0:
            return gains > 0
        shadows = self._rng.permutation(self._candidates)[:SHADOWS]
        parts = self._parts(shadows) * -(-SHADOWS // len(shadows))
        tasks = [(part, self._rng.permutation(self._rows)) for part in parts]
        return gains > shadow_threshold(self._gains(tasks), level)

    def _parts(self, features: Array) -> list[Array]:
        """Cut the features into runs whose arrays fit the cache."""
        ends = np.cumsum(np.diff(self._table.bounds)[features])
        runs = ends // max(1, BLOCK_CELLS // self._squares.size)
        return np.split(features, np.flatnonzero(np.diff(runs)) + 1)

    def _gains(self, tasks: list[tuple[Array, Array]]) -> Array:
        scores = run_in_threads(
            lambda task: self._adjusted_did(*self._extended(*task)), tasks, self._n_jobs
        )
        features = np.concatenate([part for part, _ in tasks])
        gains = np.concatenate(list(scores)) - self.score
        return discount(gains, self._coverage[features])

    def _extended(self, features: Array, order: Array) -> tuple[Array, Array, Array]:
        """Add each feature in turn, its rows in `order`, to the kept sums."""
        values = self._table.values[:, self._table.columns(features)][order]
        widths = np.diff(self._table.bounds)[features]
        squares = (values[:, None, :] - self._class_means(values)) ** 2
        shared = widths
        if self._table.has_nan:
            shared = _sum_runs(1 - np.isnan(squares), widths)
            squares = np.nan_to_num(squares, copy=False)
        squares = self._squares + _sum_runs(squares, widths)
        return squares, self._shared + shared, self._width + widths

    def _adjusted_did(self, squares: Array, shared: Array, width: Array) -> Array:
        codes, sizes = self._table.codes, self._sizes
        if self._table.has_nan:
            squares = divide(squares * width, shared, np.nan)
        distances = np.sqrt(squares)
        own = distances[self._rows, codes]
        if self._table.has_nan:
            sizes = sizes * (self._members @ ~np.isnan(own))
        own *= did.leave_one_out(sizes)[codes]
        spreads = self._class_means(own)
        # The values are z-scores, so a smaller radius is the rounding of a mean.
        radii = np.maximum(did.shared_radii(spreads), 1e-12)[codes]
        pairs = did.adjusted_pairs(
            self._class_means(did.ratios(distances, radii)),
            self._class_means(did.ratios(own[:, None], radii)),
        )
        return did.mean_over_pairs(did.drop_classes(pairs, sizes > 1 + 1e-9))

    def _class_means(self, values: Array) -> Array:
        """Average the first axis within each class, over the values present."""
        flat = values.reshape(len(values), -1)
        if self._table.has_nan:
            present = self._members @ ~np.isnan(flat)
            means = divide(self._members @ np.nan_to_num(flat), present, np.nan)
        else:
            means = self._members @ flat
        return means.reshape(-1, *values.shape[1:])


def _sum_runs(values: Array, widths: Array) -> Array:
    """Sum the last axis in runs of the given widths."""
    if len(widths) == values.shape[-1]:
        return values
    return np.add.reduceat(values, np.cumsum(widths) - widths, axis=-1)
