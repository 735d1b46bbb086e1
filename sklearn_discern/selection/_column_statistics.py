"""Moments of the z-scores, and tests of single columns and of pairs."""

from functools import cached_property

import numpy as np
from scipy import linalg, sparse, special

from .._engine.arithmetic import adder, divide
from .._engine.blocks import batches, dense
from .._typing import Array, Matrix
from ._data import ZScores

# Where work grows with the columns, only the most promising are taken: as many as give
# an array of this many numbers, or else a shortlist of this length.
MAX_CELLS, SHORTLIST = 2**23, 128

# A smaller variance of z-scores, or difference of two scores, is rounding.
TOLERANCE = 1e-6

# A contrast keeps at most this share of its column's variance, and the classes explain
# at least this share of it for each degree of freedom.
MAX_RESIDUAL, _MIN_EXPLAINED = 0.5, 0.03


def skew_damped_chi2(offsets: Array, variances: Array, third: Array) -> Array:
    """Return a class's term of the chi-squared test of equal means, for each row of it.

    `offsets` (..., columns) are class means less the overall mean, and `third` is the
    third central moment. A few rows of a small class share a rare value far more often
    than a Gaussian tail allows. So an offset on the side of the skew is damped, by the
    ratio of the Poisson deviance to the Gaussian one at its relative excess u.
    """
    precisions = divide(1.0, variances).astype(offsets.dtype)
    u = np.maximum(offsets * (third * precisions**2), 0.01)
    return offsets**2 * precisions * 2 * ((1 + u) * np.log1p(u) - u) / u**2


def central_moments(values: Matrix, weights: Array) -> tuple[Array, Array, Array]:
    """Return each column's mean, variance and third moment. `weights` sum to 1."""
    mean = weights @ values
    variances = _power_sums(values, weights, 2) - mean**2
    third = _power_sums(values, weights, 3) - 3 * mean * variances - mean**3
    return mean, variances * (variances > TOLERANCE**2), third


def cluster_design_effects(values: Array, weights: Array, z: ZScores) -> Array:
    """Return the factor by which cases inflate the variance of the class differences.

    `values` (rows, columns) are centred, and `weights` sum to 1. The factor is the
    larger of two estimates. Moulton's takes the rows of a case to be equally
    correlated, which is steady among few cases. The sandwich estimate also sees what
    drifts within a case.
    """
    codes, cases = z.codes, np.unique(np.asarray(z.cases), return_inverse=True)[1]
    priors = np.bincount(codes, weights)
    kinds, cells = np.unique(cases * len(priors) + codes, return_inverse=True)
    by_case, by_cell = adder(cases, weights), adder(cells, weights)
    alone = weights**2 / z.repeats

    def sandwich(x: Array) -> Array:
        between = (1 / priors[kinds % len(priors)]) @ (by_cell @ x) ** 2
        between -= np.sum((by_case @ x) ** 2, axis=0)
        return divide(between, (alone * (1 / priors[codes] - 1)) @ x**2)

    products = np.sum((by_case @ values) ** 2, axis=0) - alone @ values**2
    pairs = np.sum(np.bincount(cases, weights) ** 2) - alone.sum()
    correlations = np.clip(divide(products, pairs * (weights @ values**2)), 0, 1)
    moulton = 1 + correlations * (sandwich(np.ones((len(codes), 1))) - 1)
    means = adder(codes, weights / priors[codes]) @ values
    return np.maximum(np.maximum(moulton, sandwich(values - means[codes])), 1)


def _power_sums(values: Matrix, weights: Array, power: int) -> Array:
    """Return ``weights @ values**power``, without a dense copy of the values."""
    if sparse.issparse(values):
        return weights @ values.power(power)
    return np.einsum("r" + ",rc" * power + "->c", weights, *[values] * power)


class ColumnStatistics:
    """The moments of `ZScores`, and the tests that follow from them.

    Each class weighs as much as its effective number of rows, so class weights change
    nothing here. `class_means` (classes, columns) are less the overall mean.
    """

    def __init__(self, z: ZScores) -> None:
        self.z = z
        self.n_rows = float(z.class_sizes.sum())
        self.priors = z.class_sizes / self.n_rows
        self.weights = z.shares * self.priors[z.codes]
        self.mean, self.variances, self._third = central_moments(z.values, self.weights)
        self.class_means = np.empty((z.n_classes, len(self.mean)))
        # A product with all the columns at once would copy them.
        for cut in batches(len(self.mean), z.values.size // max(len(self.mean), 1)):
            self.class_means[:, cut] = dense(z.class_averager @ z.values[:, cut])
        self.class_means -= self.mean
        self.between = self.priors @ self.class_means**2
        self.within = np.maximum(self.variances - self.between, 0)
        self._cluster_effects = np.full(len(z.owners), np.nan)  # found when needed
        self._covariances: dict[int, Array] = {}

    def centred(self, columns: Array | slice, values: Matrix = None) -> Array:
        """Return some columns, dense and less their means: of other `values` if any."""
        values = self.z.values if values is None else values
        return dense(values[:, columns]) - self.mean[columns]

    def covariances(self, column: int) -> Array:
        """Return the covariance of every column with one. The latest is cached."""
        if column not in self._covariances:
            weighted = self.centred(np.array([column]))[:, 0] * self.weights
            self._covariances = {column: weighted @ self.z.values}
        return self._covariances[column]

    def covariance_matrix(self, columns: Array) -> Array:
        """Return the (columns, columns) covariance matrix of some columns."""
        values = self.z.values[:, columns]
        products = values.T @ (sparse.diags_array(self.weights) @ values)
        return dense(products) - np.outer(self.mean[columns], self.mean[columns])

    def between_matrix(self, columns: Array) -> Array:
        """Return the part of that matrix which lies between the classes."""
        means = self.class_means[:, columns]
        return (self.priors * means.T) @ means

    def squared_correlations(self, column: int) -> Array:
        """Return every column's squared correlation with one."""
        products = self.variances * self.variances[column]
        return divide(self.covariances(column) ** 2, products)

    def between_spreads(self) -> Array:
        """Return the variance, over the classes, of each column's mean |z|."""
        magnitudes = [
            self.z.class_averager @ np.abs(self.centred(cut))
            for cut in batches(len(self.mean), len(self.weights))
        ]
        means = np.hstack(magnitudes)
        return self.priors @ (means - self.priors @ means) ** 2

    @cached_property
    def relevance(self) -> Array:
        """The between-class variance of each feature's best column."""
        return self.z.by_feature(np.maximum, self.between)

    @cached_property
    def chi2(self) -> Array:
        """Each column's statistic for equal class means."""
        terms = skew_damped_chi2(self.class_means, self.variances, self._third)
        return self.z.class_sizes @ terms

    @cached_property
    def skew_damping(self) -> Array:
        """The ratio of each feature's damped statistic to the plain one."""
        plain = self.n_rows * divide(self.between, self.variances)
        damped, plain = (self.z.by_feature(np.add, x) for x in (self.chi2, plain))
        return np.minimum(divide(damped, plain), 1)

    @cached_property
    def column_design_effects(self) -> Array:
        """The factor by which each column's `chi2` is too large, in independent rows.

        Kish's sizes assume that heavy rows vary as much as light ones, so the variance
        is measured again with squared weights. Class shares count twice, as two rows
        of one level each describe the other.
        """
        z = self.z
        effects = np.where(z.encoder.kinds_[z.outputs] == "share", 2.0, 1.0)
        if np.allclose(self.weights * self.n_rows, z.repeats):
            return effects
        squares = self.weights**2 / z.repeats
        mean, variances, _ = central_moments(z.values, squares / squares.sum())
        ratios = divide(variances + (mean - self.mean) ** 2, self.variances)
        return effects * np.maximum(ratios, 1)

    def design_effects(self, features: Array) -> Array:
        """Return the same factor for some features, allowing also for the cases."""
        z, effects = self.z, self.column_design_effects
        if z.cases is not None:
            columns = z.columns(features)
            new = columns[np.isnan(self._cluster_effects[columns])]
            for cut in batches(len(new), len(z.codes)):
                found = cluster_design_effects(self.centred(new[cut]), self.weights, z)
                self._cluster_effects[new[cut]] = found
            effects = effects * self._cluster_effects
        return z.by_feature(np.add, effects)[features] / z.widths[features]

    def pvalues(self, features: Array, share: Array | float = 1.0) -> Array:
        """Test for equal class means in each feature's best column, by Bonferroni.

        Only a `share` of each statistic is counted.
        """
        best = self.z.by_feature(np.maximum, self.chi2)[features]
        best *= share / self.design_effects(features)
        return self.z.widths[features] * special.chdtrc(self.z.n_classes - 1, best)

    def interacting_pairs(self, level: float) -> Array:
        """Return the (pairs, 2) features whose covariance differs between the classes.

        The strongest come first. Noise yields any pair with probability `level`. A
        feature whose own columns interact is paired with itself.
        """
        z = self.z
        if len(self.between) < 2:
            return np.empty((0, 2), dtype=np.intp)
        most = int(np.sqrt(MAX_CELLS / z.n_classes))
        columns = np.sort(np.argsort(-self.between, kind="stable")[:most])
        unit = self.centred(columns) * np.sqrt(self.weights)[:, None]
        unit = (unit * divide(1.0, np.sqrt(self.variances[columns]))).astype(np.float32)
        classes = [unit[z.codes == label] for label in range(z.n_classes)]
        n_pairs = len(columns) * (len(columns) - 1) // 2
        critical = special.chdtri(z.n_classes - 1, level / n_pairs)
        owners = np.searchsorted(z.feature_ids, z.owners[columns])
        pairs, strengths = [], []
        for cut in batches(len(columns), len(columns)):
            chi2 = self._covariance_chi2(classes, cut)
            i, j = np.nonzero(np.triu(chi2 > critical, 1))
            pairs.append(owners[cut.start + np.column_stack([i, j])])
            strengths.append(chi2[i, j])
        order = np.argsort(-np.concatenate(strengths), kind="stable")
        ranked = np.vstack(pairs)[order]
        firsts = np.unique(ranked @ [len(z.widths), 1], return_index=True)[1]
        return ranked[np.sort(firsts)[:SHORTLIST]]

    def contrast(self, chosen: Array, candidates: Array, level: float) -> Array:
        """Return one or two `candidates` that give a significant contrast, or none.

        A crab's width and length each say little about its species, and their
        difference says nearly all. Such a contrast is the small residual of a column,
        once the `chosen` columns and perhaps one partner are regressed out. It is too
        thin for a kernel to see, and shrinkage blurs it.
        """
        order = np.argsort(-self.between[candidates], kind="stable")
        candidates, chosen = np.sort(candidates[order[:SHORTLIST]]), chosen[:SHORTLIST]
        columns = np.concatenate([chosen, candidates])
        covariances, n = self.covariance_matrix(columns), len(chosen)
        # Each column of `residuals` combines `columns` into one candidate's residual.
        residuals = np.eye(len(columns))[:, n:]
        if n:
            residuals[:n] = -linalg.pinvh(covariances[:n, :n]) @ covariances[:n, n:]
        total = residuals.T @ covariances @ residuals
        between = residuals.T @ self.between_matrix(columns) @ residuals
        # Entry (i, j) is for candidate j with partner i, and (j, j) for j alone.
        slopes = divide(total, total.diagonal()[:, None])
        np.fill_diagonal(slopes, 0)
        left = total.diagonal() - slopes * total
        own = between.diagonal()
        explained = divide(own - 2 * slopes * between + slopes**2 * own[:, None], left)
        whole = np.tile(total.diagonal(), (len(total), 1))
        np.fill_diagonal(whole, self.variances[candidates])
        explained *= (left > TOLERANCE) & (left < MAX_RESIDUAL * whole)
        for shares, n_tests in (
            (np.diag(explained.diagonal()), 1),
            (explained, len(candidates)),
        ):
            i, j = np.unravel_index(shares.argmax(), shares.shape)
            combination = residuals[:, j] - slopes[i, j] * residuals[:, i]
            if shares[i, j] and self._pvalue_of(columns, combination) < level / n_tests:
                return np.unique(candidates[[i, j]])
        return candidates[:0]

    def _pvalue_of(self, columns: Array, coefficients: Array) -> float:
        """Test the class means of a combination of columns. Give 1 if it is slight."""
        z, degrees = self.z, self.z.n_classes - 1
        values = z.values[:, columns] @ coefficients[:, None]
        values -= self.weights @ values
        _, variance, third = central_moments(values, self.weights)
        terms = skew_damped_chi2(z.class_averager @ values, variance, third)
        chi2 = z.class_sizes @ terms[:, 0]
        if chi2 < _MIN_EXPLAINED * degrees * self.n_rows:
            return 1.0
        if z.cases is not None:
            chi2 /= cluster_design_effects(values, self.weights, z)[0]
        return special.chdtrc(degrees, chi2 / self.column_design_effects[columns].max())

    def _covariance_chi2(self, classes: list[Array], cut: slice) -> Array:
        """Test for equal class covariances, of a run of columns with all from there on.

        `classes` holds each class's rows, scaled so that products sum to correlations.
        """
        pooled = between = np.zeros(1, dtype=np.float32)
        for part, share in zip(classes, self.priors.tolist(), strict=True):
            products = part[:, cut].T @ part[:, cut.start :]
            pooled, between = pooled + products, between + products**2 / share
        r2 = pooled**2
        # The products of correlated columns vary more, and are worth less.
        return self.n_rows * (between - r2) * (1 - r2) / (1 + r2)
