"""Standard errors of the separation and of its shares, which count cases."""

from typing import NamedTuple

import numpy as np
from scipy import sparse, stats
from sklearn.utils import gen_batches

from .._engine.moments import adder
from .._typing import Array, Matrix

# A few cases that a model gets right seem to agree, although the next might go wrong.
# So each class is credited with an unseen case that loses this part of the estimate.
_UNSEEN_LOSS = 0.3

# Each fold's rows train the other folds' models, so a chance pattern counts twice.
CROSS_FITTED_SPREAD = np.sqrt(2)

_BLOCK_CELLS = 2**20


class Errors(NamedTuple):
    """Standard errors, and their degrees of freedom."""

    sizes: Array
    degrees: Array

    def test(self, estimates: Array) -> tuple[Array, Array]:
        """Return 95% intervals, and one-sided p-values for estimates above zero."""
        certain = np.where(estimates > 0, np.inf, -np.inf)
        scores = np.divide(estimates, self.sizes, out=certain, where=self.sizes > 0)
        margins = self.sizes * stats.t.ppf(0.975, self.degrees)
        ends = np.column_stack([estimates - margins, estimates + margins])
        return ends, np.where(estimates == 0, 1.0, stats.t.sf(scores, self.degrees))


def separation_error(
    scores: Array, weights: Array, classes: Array, cases: Array
) -> Errors:
    """Return the error of the sum of the classes' mean scores.

    The weights of each class add up to 1.
    """
    sample, means = (
        _Sample.of(cases, classes, weights),
        np.bincount(classes, scores * weights),
    )
    by_unit = np.bincount(sample.units, weights * (scores - means[classes]))[:, None]
    sizes = sample.sizes[:, None]
    squares = adder(sample.classes, sample.inflation) @ by_unit**2
    parts = _floored(squares * sizes, sizes) / sizes
    by_case = adder(sample.cases) @ by_unit
    parts = sample.with_covariance(parts, np.sum(by_case**2) - np.sum(by_unit**2))
    parts += sample.unseen(means.sum(), sizes)
    return Errors(np.sqrt(parts.sum(axis=0)), sample.degrees(parts))


def share_errors(
    gains: Matrix, used: Array, classes: Array, cases: Array
) -> tuple[Errors, Array]:
    """Return the errors of the shares, and their standard errors by class.

    `gains` has a line for each end of a walk: first the rows, and then the donors.
    """
    n_ends, n_classes = len(classes), classes.max() + 1
    sample, strata = _Sample.of(cases, classes, np.ones(n_ends)), _strata(classes)
    designs = [_Design(sample, np.arange(n_ends))]
    designs += [_Design(sample, np.flatnonzero(classes == k)) for k in range(n_classes)]
    variances = np.zeros((len(designs), len(used)))
    degrees, columns = np.ones(len(used)), np.flatnonzero(used)
    width = max(1, _BLOCK_CELLS // n_ends)
    for batch in gen_batches(len(columns), width) if len(columns) else ():
        values = gains[:, columns[batch]].toarray("C")
        residuals = _residuals(values, strata)
        parts = [design.variance_by_class(values, residuals) for design in designs]
        variances[:, columns[batch]] = [part.sum(axis=0) for part in parts]
        degrees[columns[batch]] = sample.degrees(parts[0])
    return Errors(np.sqrt(variances[0]), degrees), np.sqrt(variances[1:])


class _Sample(NamedTuple):
    """Some weighted rows, gathered into units: the rows of one case and one class."""

    units: Array  # of each row
    classes: Array  # of each unit
    cases: Array  # of each unit
    inflation: Array  # makes up for a unit's pull on the mean of its class
    sizes: Array  # the number of units in each class: fewer, if some weigh more
    n_cases: int

    @classmethod
    def of(cls, cases: Array, classes: Array, weights: Array) -> "_Sample":
        n_classes = classes.max() + 1
        distinct, cases = np.unique(cases, return_inverse=True)
        keys, units = np.unique(cases * n_classes + classes, return_inverse=True)
        cases, classes = np.divmod(keys, n_classes)
        mass = np.bincount(units, weights)
        mass /= np.bincount(classes, mass)[classes]
        sizes = np.maximum(1 / np.bincount(classes, mass**2), 2)
        inflation = 1 / (1 - np.minimum(mass, 0.5))
        return cls(units, classes, cases, inflation, sizes, max(len(distinct), 2))

    def with_covariance(self, parts: Array, covariance: Array) -> Array:
        """Add to the classes' variances that of cases which have several classes."""
        total = parts.sum(axis=0) * (1 - 1 / self.n_cases)
        return parts * np.maximum(
            1 + covariance / np.where(total > 0, total, np.inf), 0
        )

    def unseen(self, estimates: Array | float, sizes: Array) -> Array:
        """Return each class's variance from a case that fails in all its classes."""
        return (_UNSEEN_LOSS * estimates / sizes) ** 2 * len(self.cases) / self.n_cases

    def degrees(self, parts: Array) -> Array:
        """Return Satterthwaite's degrees of freedom for sums of classes' variances."""
        total = parts.sum(axis=0)
        fractions = np.where(total > 0, parts / np.where(total > 0, total, 1), 1)
        degrees = 1 / np.sum(fractions**2 / (self.sizes[:, None] - 1), axis=0)
        return np.minimum(degrees, self.n_cases - 1)


class _Design:
    """Which units stand behind a mean over some ends of walks.

    Walks that share a unit are correlated. So the variance of the mean is the sum of
    squares over distinct pairs of units, plus for each class the variance of a unit's
    own part times the weight of the walks that share one.
    """

    def __init__(self, sample: _Sample, ends: Array) -> None:
        n_ends, n_units = len(sample.units), len(sample.classes)
        both = np.sort(sample.units.reshape(2, -1)[:, ends % (n_ends // 2)], axis=0)
        keys, pairs = np.unique(both[0] * n_units + both[1], return_inverse=True)
        members = np.concatenate(np.divmod(keys, n_units))
        self.by_case = _CasePairs(
            *np.sort(sample.cases[members].reshape(2, -1), axis=0)
        )
        units, members = np.unique(members, return_inverse=True)
        classes, of_unit = np.unique(sample.classes[units], return_inverse=True)
        chosen = sparse.eye_array(n_ends, format="csr")[ends] / len(ends)
        self.to_mean = adder(np.zeros_like(ends)) @ chosen
        self.to_pairs = adder(pairs) @ chosen
        self.to_units = adder(members) @ adder(np.tile(np.arange(len(keys)), 2)).T
        self.to_classes = adder(of_unit)
        self.sample, self.inflation = sample, sample.inflation[units, None]
        self.sizes = sample.sizes[classes, None]
        # Whole numbers, so that a class whose units are never shared gets exactly 0.
        counts = np.bincount(pairs)[:, None]
        shared = (self.to_units @ counts) ** 2 - self.to_units @ counts**2
        self.shared = self.to_classes @ shared / len(ends) ** 2

    def variance_by_class(self, values: Array, residuals: Array) -> Array:
        """Return what each class adds to the variance of each column's mean."""
        by_pair = self.to_pairs @ residuals
        by_unit = self.to_units @ by_pair
        of_pairs = self.to_classes @ (self.to_units @ by_pair**2)
        of_units = self.to_classes @ (self.inflation * by_unit**2)
        own = np.maximum(of_units - of_pairs, 0)
        own /= np.where(self.shared > 0, self.shared, np.inf)
        parts = self.shared * _floored(own, self.sizes)
        if len(self.sample.cases) > self.sample.n_cases:  # some have several classes
            apart = np.sum(by_unit**2, axis=0) - np.sum(by_pair**2, axis=0)
            together = self.by_case.variance(by_pair)
            parts = self.sample.with_covariance(parts, together - apart)
        unseen = self.sample.unseen(self.to_mean @ values, self.sizes)
        return of_pairs / 2 + parts + unseen


class _CasePairs(NamedTuple):
    """The lower and the higher case of each of some pairs of units."""

    low: Array
    high: Array

    def variance(self, by_pair: Array) -> Array:
        """Add up the products of all the pairs that share a case."""
        n_pairs, two = len(by_pair), np.flatnonzero(self.low != self.high)
        cases, pairs = np.r_[self.low, self.high[two]], np.r_[:n_pairs, two]
        by_case = adder(cases) @ by_pair[pairs]
        keys = self.low[two] * (self.high.max() + 1) + self.high[two]
        twice = adder(np.unique(keys, return_inverse=True)[1]) @ by_pair[two]
        return np.sum(by_case**2, axis=0) - np.sum(twice**2, axis=0)


def _floored(variances: Array, sizes: Array) -> Array:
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
    """Centre values in their strata, and make up for the variance that this takes."""
    counts = np.bincount(strata)[:, None]
    means = adder(strata) @ values / counts
    return (values - means[strata]) * np.sqrt(counts / (counts - 1))[strata]
