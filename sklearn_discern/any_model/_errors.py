"""Standard errors of the separation and of its shares, which count cases.

They are cluster-robust, with corrections for few cases and for a rare class. A unit is
the rows of one case and one class: the cluster, within the stratum of its class.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, stats

from .._engine.arithmetic import adder, divide
from .._engine.blocks import batches
from .._typing import Array, Matrix

# A few cases that a model gets right seem to agree, although the next might go wrong.
# So each class is credited with an unseen case that loses this part of the estimate.
# The coverage of a large share of few cases, in tests/any_model, sets it.
_UNSEEN_LOSS = 0.3


class StandardErrors(NamedTuple):
    """Standard errors, and their degrees of freedom."""

    sizes: Array
    degrees: Array

    def test(self, estimates: Array) -> tuple[Array, Array]:
        """Return 95% intervals, and one-sided p-values for estimates above zero."""
        pvalues = stats.t.sf(divide(estimates, self.sizes, -np.inf), self.degrees)
        margins = self.sizes * stats.t.ppf(0.975, self.degrees)
        ends = np.column_stack([estimates - margins, estimates + margins])
        return ends, np.where(estimates == 0, 1.0, pvalues)


def separation_error(
    scores: Array, weights: Array, classes: Array, cases: Array, inflation: float
) -> StandardErrors:
    """Return the error of the sum of the classes' mean scores, as by Welch's test.

    The arrays have the shape (n_rows,), and the weights of each class add up to 1.
    The variance is multiplied by `inflation`.
    """
    units = _Units.of(cases, classes, weights)
    means, sizes = np.bincount(classes, scores * weights), units.sizes[:, None]
    by_unit = np.bincount(units.of_row, weights * (scores - means[classes]))[:, None]
    squares = adder(units.classes, units.corrections) @ by_unit**2
    parts = _raise_to_pooled(squares * sizes, sizes) / sizes
    by_case = adder(units.cases) @ by_unit
    parts = units.with_covariance(parts, np.sum(by_case**2) - np.sum(by_unit**2))
    parts += units.unseen_variance(means.sum(), sizes)
    return StandardErrors(np.sqrt(inflation * parts.sum(axis=0)), units.degrees(parts))


def share_errors(
    gains: Matrix, is_used: Array, classes: Array, cases: Array, inflation: float
) -> tuple[StandardErrors, Array]:
    """Return the errors of the shares, and those by class (n_classes, n_features).

    A share is the mean of a column of `gains` (n_ends, n_features), which has a line
    for each end of a walk: first the rows, and then the donors. `classes` and `cases`
    are those of the ends. The variances are multiplied by `inflation`.
    """
    n_ends, n_classes = len(classes), classes.max() + 1
    units, strata = _Units.of(cases, classes, np.ones(n_ends)), _strata(classes)
    means = [_MeanOfEnds(units, np.arange(n_ends))]
    means += [
        _MeanOfEnds(units, np.flatnonzero(classes == k)) for k in range(n_classes)
    ]
    variances = np.zeros((len(means), len(is_used)))
    degrees, features = np.ones(len(is_used)), np.flatnonzero(is_used)
    for batch in batches(len(features), n_ends):
        values = gains[:, features[batch]].toarray("C")
        residuals = _residuals(values, strata)
        parts = [mean.variance_by_class(values, residuals) for mean in means]
        variances[:, features[batch]] = [part.sum(axis=0) for part in parts]
        degrees[features[batch]] = units.degrees(parts[0])
    errors = np.sqrt(inflation * variances)
    return StandardErrors(errors[0], degrees), errors[1:]


class _Units(NamedTuple):
    """Some weighted rows, gathered into units: the rows of one case and one class."""

    of_row: Array  # the unit of each row
    classes: Array  # of each unit
    cases: Array  # of each unit
    corrections: Array  # of each unit, for its leverage on its class's mean (HC2)
    sizes: Array  # Kish's effective number of units in each class
    n_cases: int

    @classmethod
    def of(cls, cases: Array, classes: Array, weights: Array) -> "_Units":
        n_classes = classes.max() + 1
        distinct, cases = np.unique(cases, return_inverse=True)
        keys, units = np.unique(cases * n_classes + classes, return_inverse=True)
        cases, classes = np.divmod(keys, n_classes)
        mass = np.bincount(units, weights)
        mass /= np.bincount(classes, mass)[classes]
        sizes = np.maximum(1 / np.bincount(classes, mass**2), 2)
        corrections = 1 / (1 - np.minimum(mass, 0.5))
        return cls(units, classes, cases, corrections, sizes, max(len(distinct), 2))

    def with_covariance(self, parts: Array, covariance: Array) -> Array:
        """Add the covariance from cases that have several classes to their variances.

        `parts` (n_classes, n_estimates) are all scaled by one factor for each estimate.
        """
        total = parts.sum(axis=0) * (1 - 1 / self.n_cases)
        return parts * np.maximum(1 + divide(covariance, total), 0)

    def unseen_variance(self, estimates: Array | float, sizes: Array) -> Array:
        """Return each class's variance from a case that fails in all its classes."""
        return (_UNSEEN_LOSS * estimates / sizes) ** 2 * len(self.cases) / self.n_cases

    def degrees(self, parts: Array) -> Array:
        """Return Satterthwaite's degrees of freedom for sums of classes' variances."""
        total = parts.sum(axis=0)
        fractions = divide(parts, total, 1.0)
        degrees = 1 / np.sum(fractions**2 / (self.sizes[:, None] - 1), axis=0)
        return np.minimum(degrees, self.n_cases - 1)


class _MeanOfEnds:
    """The variance of a mean over some ends of walks, which is a U-statistic.

    Walks that share a unit are correlated. So the variance is the sum of squares over
    distinct pairs of units, plus for each class the variance of a unit's main effect
    times the weight of the pairs of walks that share one. Each `to_` attribute is a
    sparse matrix that adds up: ends into the mean or into pairs of units, pairs into
    their two units, and units into classes.
    """

    def __init__(self, units: _Units, ends: Array) -> None:
        n_ends, n_units = len(units.of_row), len(units.classes)
        both = np.sort(units.of_row.reshape(2, -1)[:, ends % (n_ends // 2)], axis=0)
        keys, pairs = np.unique(both[0] * n_units + both[1], return_inverse=True)
        members = np.concatenate(np.divmod(keys, n_units))
        self.pair_cases = np.sort(units.cases[members].reshape(2, -1), axis=0)
        present, members = np.unique(members, return_inverse=True)
        classes, of_unit = np.unique(units.classes[present], return_inverse=True)
        chosen = sparse.eye_array(n_ends, format="csr")[ends] / len(ends)
        self.to_mean = adder(np.zeros_like(ends)) @ chosen
        self.to_pairs = adder(pairs) @ chosen
        self.to_units = adder(members) @ adder(np.tile(np.arange(len(keys)), 2)).T
        self.to_classes = adder(of_unit)
        self.units, self.corrections = units, units.corrections[present, None]
        self.sizes = units.sizes[classes, None]
        # Whole numbers, so that a class whose units are never shared gets exactly 0.
        counts = np.bincount(pairs)[:, None]
        shared = (self.to_units @ counts) ** 2 - self.to_units @ counts**2
        self.shared = self.to_classes @ shared / len(ends) ** 2

    def variance_by_class(self, values: Array, residuals: Array) -> Array:
        """Return what each class adds to the variance: (n_classes, n_features).

        `values` and their `_residuals` have the shape (n_ends, n_features).
        """
        by_pair = self.to_pairs @ residuals
        by_unit = self.to_units @ by_pair
        of_pairs = self.to_classes @ (self.to_units @ by_pair**2)
        of_units = self.to_classes @ (self.corrections * by_unit**2)
        main_effects = divide(np.maximum(of_units - of_pairs, 0), self.shared)
        parts = self.shared * _raise_to_pooled(main_effects, self.sizes)
        if len(self.units.cases) > self.units.n_cases:  # some have several classes
            apart = np.sum(by_unit**2, axis=0) - np.sum(by_pair**2, axis=0)
            together = _dyadic_variance(by_pair, *self.pair_cases)
            parts = self.units.with_covariance(parts, together - apart)
        unseen = self.units.unseen_variance(self.to_mean @ values, self.sizes)
        return of_pairs / 2 + parts + unseen


def _dyadic_variance(by_pair: Array, low: Array, high: Array) -> Array:
    """Add up the products of all the pairs of units that share a case.

    `by_pair` (n_pairs, n_features) holds their residuals, and `low` and `high` the
    smaller and the larger of each pair's two cases.
    """
    n_pairs, two = len(by_pair), np.flatnonzero(low != high)
    cases, pairs = np.r_[low, high[two]], np.r_[:n_pairs, two]
    by_case = adder(cases) @ by_pair[pairs]
    keys = low[two] * (high.max() + 1) + high[two]
    counted_twice = adder(np.unique(keys, return_inverse=True)[1]) @ by_pair[two]
    return np.sum(by_case**2, axis=0) - np.sum(counted_twice**2, axis=0)


def _raise_to_pooled(variances: Array, sizes: Array) -> Array:
    """Raise a class's variance towards the pooled one, as far as the class is rare.

    The few rows of a rare class may all lack a rare value, and then seem to agree. If
    the feature is noise, they vary as the rows of the other classes do.
    """
    pooled = np.sum(sizes * variances, axis=0) / sizes.sum()
    return variances + (1 - sizes / sizes.max()) * np.maximum(pooled - variances, 0)


def _strata(classes: Array) -> Array:
    """Number the ends by their pair of classes or, if those were drawn, by class."""
    n_classes = classes.max() + 1
    others = np.roll(classes, len(classes) // 2)
    _, pairs, counts = np.unique(
        classes * n_classes + others, return_inverse=True, return_counts=True
    )
    is_even = len(counts) == n_classes * (n_classes - 1) and np.ptp(counts) == 0
    return pairs if is_even and counts[0] > 1 else classes


def _residuals(values: Array, strata: Array) -> Array:
    """Centre values (n_ends, n_features) in their strata, with Bessel's correction."""
    counts = np.bincount(strata)[:, None]
    means = adder(strata) @ values / counts
    return (values - means[strata]) * np.sqrt(counts / (counts - 1))[strata]
