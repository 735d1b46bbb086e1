"""The overlap of Gaussian classes with a shrunk covariance: "discriminant".

The covariance matrix is never formed. Each column that enters adds one column to its
Cholesky factor, which updates the residual of every other column.
"""

import numpy as np
from scipy import linalg, special
from scipy.spatial.distance import pdist

from .._typing import Array
from ._column_statistics import MAX_CELLS, SHORTLIST, ColumnStatistics
from ._search import Proposal, shortlist

# A wider feature is represented by this many of its columns.
_MAX_FEATURE_COLUMNS = 256

# The classifier shrinks the correlations by at most this many times the share of them
# that is sampling noise, and by at least this share of the usual amount.
_NOISE_MULTIPLE, _MIN_SHRINKAGE = 10, 0.01

# This is added to a probability before its logarithm, so that a few rows cannot rule.
FLOOR = 0.05


def one_minus_overlap(squared_distances: Array) -> float:
    """Return the criterion, from each class pair's squared Mahalanobis distance."""
    return float(1 - np.mean(np.exp(-squared_distances / 8)))


def shrinkage(degrees: float, n_columns: float) -> tuple[float, float]:
    """Return the factor for covariances, and the ridge that is added to variances.

    Both fade as the rows come to outnumber the columns that there are to choose from.
    """
    root = np.sqrt(max(degrees, 1))
    width = min(1, np.sqrt(max(n_columns, 1)) / root)
    return 1 - width * min(0.7, 4 / root), width * 0.1 * min(1, 10 / root)


def _noise_share(covariances: Array, n_rows: float) -> float:
    """Return the share of the squared correlations that sampling noise accounts for."""
    variances = np.maximum(covariances.diagonal(), 1e-12)
    squares = covariances**2 / np.outer(variances, variances)
    np.fill_diagonal(squares, 1)
    total = squares.sum() - len(squares)
    return np.sum((1 - squares) ** 2) / n_rows / total if total > 0 else 1.0


class DiscriminantCriterion:
    """A `Criterion` that is a linear discriminant. A *pair* is one of classes."""

    name = "discriminant"
    needs_sample = False

    def __init__(self, statistics: ColumnStatistics, n_jobs: int | None) -> None:
        self._statistics, self._z = statistics, statistics.z
        z = statistics.z
        self._n_varying = int(np.count_nonzero(z.encoder.scales_))
        self._shrink, self._ridge = shrinkage(
            statistics.n_rows - z.n_classes, self._n_varying
        )
        # The within-class variance (columns,) and the class means (classes, columns)
        # of each column's residual, once the chosen columns are regressed out.
        self._variances = statistics.within + self._ridge
        self._means = statistics.class_means.copy()
        self._cholesky = np.empty((0, len(z.owners)))  # (chosen, columns)
        self._centres = np.empty((z.n_classes, 0))  # (classes, chosen), whitened
        self._within = np.empty((0, 0))  # (chosen, chosen) covariances, not shrunk
        self._within_of_move: dict[tuple[int, ...], Array] = {}
        self._pairs = first, second = np.triu_indices(z.n_classes, 1)
        self._squared_distances = np.zeros(len(first))
        # A column of noise is expected to add this much to each of those.
        self._bias = 1 / z.class_sizes[first] + 1 / z.class_sizes[second]
        # Each feature's effective degrees of freedom, as in ridge regression.
        self._degrees = z.by_feature(np.add, statistics.within / self._variances)
        self.columns = np.empty(0, dtype=np.intp)
        self.score = 0.0

    def add(self, feature: int) -> None:
        statistics, means = self._statistics, self._statistics.class_means
        for column in self._columns_of(feature):
            between = (statistics.priors * means[:, column]) @ means
            covariances = statistics.covariances(column) - between
            self.columns = np.append(self.columns, column)
            self._within, before = np.empty((len(self.columns),) * 2), self._within
            self._within[:-1, :-1] = before
            self._within[-1] = self._within[:, -1] = covariances[self.columns]
            covariances *= self._shrink
            covariances -= self._cholesky[:, column] @ self._cholesky
            covariances[column] = self._variances[column]
            deviation = np.sqrt(self._variances[column])
            loadings = covariances / deviation
            centres = self._means[:, [column]] / deviation
            self._means -= centres * loadings
            self._variances = np.maximum(self._variances - loadings**2, self._ridge)
            self._cholesky = np.vstack([self._cholesky, loadings])
            self._centres = np.hstack([self._centres, centres])
            self._squared_distances += self._pair_differences(centres)[:, 0] ** 2
        self.score = one_minus_overlap(self._squared_distances)

    def propose(self, novelty: Array, max_size: int) -> Proposal:
        """Score the features of the steepest `slopes`."""
        count = min(1 + MAX_CELLS // len(self._bias), SHORTLIST)
        features = shortlist(self.slopes(), novelty > 0, count)
        columns = self._z.bounds[features]
        centres = self._means[:, columns] / np.sqrt(self._variances[columns])
        increments = self._pair_differences(centres) ** 2  # (pairs, features)
        for i in np.flatnonzero(self._z.widths[features] > 1):
            increments[:, i] = pdist(self._whitened([features[i]])[2], "sqeuclidean")
        # As in Akaike's criterion, noise gains its bias here, and loses it on new rows.
        increments -= 2 * np.outer(self._bias, self._extra_degrees(features))
        left = self._overlap_shares() @ np.exp(np.maximum(increments, 0) / -8)
        priorities = -np.log(left + 1e-300)
        gains = (1 - self.score) * (1 - left)
        return Proposal(features[:, None].tolist(), gains, priorities)

    def beats_chance(
        self, proposal: Proposal, evidence_weights: Array, level: float
    ) -> Array:
        """Test each move's partial Wilks' lambda, and that it gains over 1 / n_rows."""
        z, n_rows = self._z, self._statistics.n_rows
        # The chosen columns' class differences make the regression on them less sure.
        errors = np.diag(1 / z.class_sizes) + self._centres @ self._centres.T / n_rows
        precision = linalg.inv(errors)
        features = np.ravel(proposal.moves)
        chi2 = np.empty(len(features))
        for i, feature in enumerate(features.tolist()):
            centres = self._whitened([feature])[2]
            ratio = np.eye(centres.shape[1]) + centres.T @ precision @ centres / n_rows
            chi2[i] = n_rows * np.linalg.slogdet(ratio)[1]
        chi2 *= self._statistics.skew_damping[features] * evidence_weights[features]
        chi2 /= self._statistics.design_effects(features)
        pvalues = special.chdtrc((z.n_classes - 1) * z.widths[features], chi2)
        return (proposal.gains > 1 / n_rows) & (pvalues < level)

    def predict_proba(self, centred: Array) -> Array:
        """Classify by a shrunk linear discriminant.

        Shrinkage would blur a contrast, so less is used where the correlations are
        sure, unless the columns are so many that some look sure by chance.
        """
        n_rows, within = self._statistics.n_rows, self._within
        factor, ridge = shrinkage(n_rows - self._z.n_classes, np.inf)
        amount = _NOISE_MULTIPLE * _noise_share(within, n_rows) / (1 - factor)
        amount = 1 if self._n_varying > n_rows else np.clip(amount, _MIN_SHRINKAGE, 1)
        shrunk = within * (1 - amount * (1 - factor))
        np.fill_diagonal(shrunk, within.diagonal() + amount * ridge)
        means = self._statistics.class_means[:, self.columns]
        coefficients = np.linalg.solve(shrunk, means.T)
        intercepts = -np.sum(means * coefficients.T, axis=1) / 2
        return special.softmax(centred @ coefficients + intercepts, axis=1)

    def slopes(self) -> Array:
        """Return how fast each feature begins to reduce the overlap: (features,)."""
        overlaps = self._overlap_shares()
        weights = np.zeros((self._z.n_classes,) * 2)
        weights[self._pairs] = weights.T[self._pairs] = overlaps
        laplacian = np.diag(weights.sum(axis=1)) - weights
        squares = np.einsum("kc,kc->c", laplacian @ self._means, self._means)
        slopes = self._z.by_feature(np.add, squares / self._variances)
        return slopes - 2 * np.maximum(self._degrees - 1, 0) * (overlaps @ self._bias)

    def likelihood_gains(self, moves: list[list[int]]) -> Array:
        """Return what each move adds to `_log_likelihood`, less Akaike's penalty."""
        z, centred = self._z, self._statistics.centred
        triangle = np.triu(self._cholesky[:, self.columns])
        chosen = centred(self.columns) @ np.linalg.inv(triangle)  # whitened
        logits = _logits(chosen, self._centres)
        before, gains = self._log_likelihood(logits), np.empty(len(moves))
        for i, move in enumerate(moves):
            columns, whitener, centres = self._whitened(move)
            residuals = centred(columns) - chosen @ self._cholesky[:, columns]
            added = _logits(residuals @ whitener.T, centres)
            parameters = self._extra_degrees(np.array(move)).sum() * (z.n_classes - 1)
            penalty = parameters / z.balanced_size
            gains[i] = self._log_likelihood(logits + added) - before - penalty
        return gains

    def _extra_degrees(self, features: Array) -> Array:
        """Return each feature's degrees of freedom times its design effect, less 1.

        That is how much more it overfits than one column of independent rows does.
        """
        effects = self._statistics.design_effects(features)
        return np.maximum(self._degrees[features] * effects - 1, 0)

    def _log_likelihood(self, logits: Array) -> float:
        """Return the class-balanced mean of log(`FLOOR` + P(the true class)).

        The floor is needed as a Gaussian is too sure of flags and levels.
        """
        z = self._z
        odds = np.exp(logits - logits.max(axis=0))
        own = odds[z.codes, np.arange(len(z.codes))] / odds.sum(axis=0)
        return float(z.shares @ np.log(FLOOR + own)) / z.n_classes

    def _pair_differences(self, centres: Array) -> Array:
        """Turn centres (classes, columns) into differences (pairs, columns)."""
        return centres[self._pairs[0]] - centres[self._pairs[1]]

    def _overlap_shares(self) -> Array:
        """Return each pair's share of the overlap that is left."""
        return special.softmax(-self._squared_distances / 8)

    def _whitened(self, move: list[int]) -> tuple[Array, Array, Array]:
        """Return a move's columns, the whitener of their residuals, and their centres.

        The shapes are (columns,), (columns, columns) and (classes, columns).
        """
        columns = np.concatenate([self._columns_of(feature) for feature in move])
        if len(columns) == 1:
            whitener = self._variances[columns, None] ** -0.5
        else:
            if (key := tuple(move)) not in self._within_of_move:
                total = self._statistics.covariance_matrix(columns)
                between = self._statistics.between_matrix(columns)
                self._within_of_move[key] = total - between
            loadings = self._cholesky[:, columns]
            residual = self._shrink * self._within_of_move[key] - loadings.T @ loadings
            np.fill_diagonal(residual, self._variances[columns])
            whitener = np.linalg.inv(np.linalg.cholesky(residual))
        return columns, whitener, self._means[:, columns] @ whitener.T

    def _columns_of(self, feature: int) -> Array:
        """Return a feature's columns, or the most relevant if they are too many."""
        columns = np.arange(*self._z.bounds[feature : feature + 2])
        order = np.argsort(-self._statistics.between[columns], kind="stable")
        return np.sort(columns[order[:_MAX_FEATURE_COLUMNS]])


def _logits(whitened: Array, centres: Array) -> Array:
    """Return each class's log-density, up to a constant: (classes, rows)."""
    return centres @ whitened.T - np.sum(centres**2, axis=1, keepdims=True) / 2
