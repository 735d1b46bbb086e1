"""The adjusted DID of a growing subset: the "did" criterion."""

import numpy as np
from scipy import special

from .._engine.blocks import batches
from .._engine.threads import run_in_threads
from .._typing import Array
from ..separability import _formulas as did
from ._column_statistics import MAX_CELLS, TOLERANCE, ColumnStatistics
from ._search import Proposal, shortlist

# Once a few features are in, most others lower the index, and a near copy or a rare
# flag lowers it least. So the priority is the index times this power of the new
# variance that a feature brings. It is set by the accuracy in benchmarks/selection.py.
_NEW_VARIANCE_POWER = 0.1


class DIDCriterion:
    """A `Criterion` that keeps each row's squared distance to each class centre.

    Squared distances have the shape (rows, classes, candidates).
    """

    name = "did"
    needs_sample = True

    def __init__(self, statistics: ColumnStatistics, n_jobs: int | None) -> None:
        self._statistics, self._z, self._n_jobs = statistics, statistics.z, n_jobs
        self._sizes = self._z.class_sizes[:, None]
        self._squares = np.zeros((len(self._z.codes), self._z.n_classes, 1))
        self.columns = np.empty(0, dtype=np.intp)
        self.score = 0.0

    def add(self, feature: int) -> None:
        self._squares = self._squares_with(np.array([feature]))
        self.columns = np.append(self.columns, self._z.columns([feature]))
        self.score = float(self._adjusted_did(self._squares.copy())[0])

    def propose(self, novelty: Array, max_size: int) -> Proposal:
        """Score every feature, or the most relevant ones if that would be slow."""
        count = 1 + MAX_CELLS // self._squares.size
        features = shortlist(self._statistics.relevance, novelty, count)
        cells = self._squares.size * self._z.widths[features].max()
        scores = run_in_threads(
            lambda cut: self._adjusted_did(self._squares_with(features[cut])),
            list(batches(len(features), cells)),
            self._n_jobs,
        )
        indices = np.concatenate(list(scores))
        variances = self._z.by_feature(np.add, self._statistics.variances)
        new_variances = (novelty**2 * np.minimum(variances, 1))[features]
        priorities = indices * new_variances**_NEW_VARIANCE_POWER
        return Proposal(features[:, None].tolist(), indices - self.score, priorities)

    def beats_chance(
        self, proposal: Proposal, evidence_weights: Array, level: float
    ) -> Array:
        """Mark the gains of features whose class centres differ significantly."""
        features = np.ravel(proposal.moves)
        pvalues = self._statistics.pvalues(features, evidence_weights[features])
        return (proposal.gains > TOLERANCE) & (pvalues < level)

    def predict_proba(self, centred: Array) -> Array:
        """Classify by the nearest class centre."""
        centres = self._statistics.class_means[:, self.columns]
        logits = centred @ centres.T - np.sum(centres**2, axis=1) / 2
        return special.softmax(logits, axis=1)

    def _squares_with(self, features: Array) -> Array:
        """Return the squared distances of the subset with each feature in turn."""
        columns, widths = self._z.columns(features), self._z.widths[features]
        values = np.ascontiguousarray(self._statistics.centred(columns))
        squares = np.empty((len(values), self._z.n_classes, len(columns)))
        np.subtract(values[:, None], self._statistics.class_means[:, columns], squares)
        squares *= squares
        if len(columns) > len(features):
            squares = np.add.reduceat(squares, np.cumsum(widths) - widths, axis=-1)
        squares += self._squares
        return squares

    def _adjusted_did(self, squares: Array) -> Array:
        """Return the index of each candidate. This overwrites `squares`."""
        codes = self._z.codes
        distances = np.sqrt(squares, out=squares)
        own = distances[np.arange(len(codes)), codes]
        own *= did.leave_one_out(self._sizes)[codes]
        # The values are z-scores, so a smaller radius is the rounding of a mean.
        radii = np.maximum(did.shared_radii(self._class_means(own)), TOLERANCE**2)
        # A ratio is min(distance, radius) / radius, and a class shares its radii.
        row_radii = radii[codes]
        other = self._class_means(np.minimum(distances, row_radii, out=distances))
        own = self._class_means(np.minimum(own[:, None], row_radii, out=row_radii))
        pairs = did.adjusted_pairs(other / radii, own / radii)
        return did.mean_over_pairs(did.drop_classes(pairs, self._sizes > 1 + TOLERANCE))

    def _class_means(self, values: Array) -> Array:
        """Average the first axis within each class."""
        means = self._z.class_averager @ values.reshape(len(values), -1)
        return means.reshape(-1, *values.shape[1:])
