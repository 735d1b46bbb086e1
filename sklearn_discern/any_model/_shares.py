"""Separation, its Shapley shares, and their standard errors."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from .._typing import Array
from ._walks import Pool, Steps, Walks

# A feature is unused if its largest change is below this part of the largest of all,
# or within this many units of the last place: a matrix product may round a row
# differently according to where the row stands.
_NEGLIGIBLE, _ROUNDING = 1e-5, 16

_BLOCK_CELLS = 2**20


def class_separations(means: Array) -> Array:
    """Apply the formula of separation to `means[a, k]`: class k's, over class a."""
    own = np.einsum("kk...->k...", means)
    return own - (means.sum(axis=0) - own) / (len(means) - 1)


def pair_separations(means: Array) -> Array:
    """Return the separation of each pair of classes."""
    gaps = np.einsum("kk...->k...", means) - means
    return (gaps + gaps.swapaxes(0, 1)) / 2


def add_rows(total: Array, places: Array, values: Array) -> None:
    """Do ``np.add.at(total, places, values)`` in the flat form, which is far faster."""
    width = total.shape[1]
    flat = (places * width + np.arange(width)[:, None]).ravel()
    np.add.at(total.reshape(-1), flat, values.T.ravel())


class Errors(NamedTuple):
    """The standard errors of the shares."""

    overall: Array
    degrees: Array  # their degrees of freedom
    by_class: Array


class ShareTally:
    """Adds up the changes of the steps, as the model gives them, into shares."""

    def __init__(self, pool: Pool, walks: Walks, steps: Steps, n_features: int) -> None:
        self.pool, self.walks, self.steps = pool, walks, steps
        self.n_classes, self.n_features = pool.codes.max() + 1, n_features
        self.sums = np.zeros((self.n_classes * n_features, self.n_classes))
        self.largest = np.zeros(n_features)
        # What a step gains for the class of its row, and taken back, of its donor.
        self.gains = np.empty((2, len(steps.features)))

    def add(self, batch: slice, changes: Array) -> None:
        """Record the change in each class's probability at some steps."""
        features, every = self.steps.features[batch], np.arange(len(changes))
        np.maximum.at(self.largest, features, np.abs(changes.T, order="C").max(axis=0))
        ends = (self.steps.rows, changes), (self.steps.donors, -changes)
        for gains, (rows, signed) in zip(self.gains, ends, strict=True):
            classes = self.pool.codes[rows[batch]]
            add_rows(self.sums, classes * self.n_features + features, signed)
            gains[batch] = signed[every, classes]

    def used(self, eps: float) -> Array:
        """Tell the features that change a probability by more than rounding."""
        return self.largest > max(_NEGLIGIBLE * self.largest.max(), _ROUNDING * eps)

    def mean_changes(self, used: Array) -> Array:
        """Return each feature's mean change to class k's probability, by class a.

        The mean is over donors from all classes alike. Those of class a itself add
        nothing to it, but count.
        """
        n_classes = self.n_classes
        n_visits = 2 * len(self.walks.rows) / n_classes
        sums = self.sums.reshape(n_classes, -1, n_classes).swapaxes(1, 2)
        return np.where(used, sums, 0) * ((n_classes - 1) / n_classes / n_visits)

    def errors(self, used: Array, units: Array) -> Errors:
        """Return standard errors, taking rows of different `units` as independent."""
        ends = np.concatenate([self.walks.rows, self.walks.donors])
        classes = self.pool.codes[ends]
        sample = _Sample.of(units[ends], classes)
        n_ends = len(ends)
        designs = [_Design(sample, np.arange(n_ends))]
        designs += [
            _Design(sample, np.flatnonzero(classes == k)) for k in range(self.n_classes)
        ]
        strata = _strata(classes)
        shape, layout = (n_ends // 2, self.n_features), self.steps[1::-1]
        by_end = [sparse.csr_array((gains, *layout), shape) for gains in self.gains]
        gains = sparse.vstack(by_end, format="csr").tocsc()
        variances = np.zeros((len(designs), self.n_features))
        degrees, columns = np.ones(self.n_features), np.flatnonzero(used)
        width = max(1, _BLOCK_CELLS // n_ends)
        for batch in gen_batches(len(columns), width) if len(columns) else ():
            residuals = _residuals(gains[:, columns[batch]].toarray("C"), strata)
            parts = [design.variance_by_class(residuals) for design in designs]
            variances[:, columns[batch]] = [part.sum(axis=0) for part in parts]
            degrees[columns[batch]] = _satterthwaite(parts[0], sample.sizes)
        return Errors(np.sqrt(variances[0]), degrees, np.sqrt(variances[1:]))


def close_gap(changes: Array, means: Array, errors: Array) -> Array:
    """Make the features' changes add up to the mean probabilities.

    They miss by a little where the walks use some rows more often than others. As in
    any least-squares adjustment, each takes of the gap in proportion to its variance.
    """
    gap = means - means.mean(axis=0) - changes.sum(axis=2)
    shares = class_separations(changes)
    # The second term counts only where a class's changes do not vary at all.
    parts = errors**2 + 1e-12 * np.mean(errors**2 + shares**2, axis=0)
    if not parts.any():
        return changes
    return changes + gap[..., None] * (parts / parts.sum(axis=1, keepdims=True))


class _Sample(NamedTuple):
    """The independent units, rows or groups of rows, at the ends of the walks."""

    units: Array  # at each end: first those of the rows, then those of the donors
    classes: Array  # of each unit
    sizes: Array  # the number of units in each class: fewer, if some weigh more

    @classmethod
    def of(cls, units: Array, classes: Array) -> "_Sample":
        n_classes = classes.max() + 1
        keys, units, visits = np.unique(
            units * n_classes + classes, return_inverse=True, return_counts=True
        )
        classes = keys % n_classes
        sizes = np.bincount(classes, visits) ** 2 / np.bincount(classes, visits**2)
        return cls(units, classes, np.maximum(sizes, 2))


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
        units, members = np.unique(members, return_inverse=True)
        classes, of_unit = np.unique(sample.classes[units], return_inverse=True)
        self.to_pairs = _adder(pairs, ends, n_ends) / len(ends)
        self.to_units = _adder(members, np.tile(np.arange(len(keys)), 2), len(keys))
        self.to_classes = _adder(of_unit, np.arange(len(units)), len(units))
        self.sizes = sample.sizes[classes, None]
        # Whole numbers, so that a class whose units are never shared gets exactly 0.
        by_unit, by_pair = self._squares(np.bincount(pairs)[:, None])
        self.shared = (by_unit - by_pair) / len(ends) ** 2

    def variance_by_class(self, residuals: Array) -> Array:
        """Return what each class adds to the variance of each column's mean."""
        by_unit, by_pair = self._squares(self.to_pairs @ residuals)
        excess = np.maximum(by_unit * self.sizes / (self.sizes - 1) - by_pair, 0)
        own = excess / np.where(self.shared > 0, self.shared, np.inf)
        return by_pair / 2 + self.shared * _floored(own, self.sizes)

    def _squares(self, by_pair: Array) -> tuple[Array, Array]:
        by_unit = self.to_units @ by_pair
        return self.to_classes @ by_unit**2, self.to_classes @ (
            self.to_units @ by_pair**2
        )


def _floored(variances: Array, sizes: Array) -> Array:
    """Raise a class's variance towards the pooled one, as far as the class is rare.

    The few rows of a rare class may all lack a rare value, and then seem to agree. If
    the feature is noise, they vary as the rows of the other classes do.
    """
    pooled = np.sum(sizes * variances, axis=0) / sizes.sum()
    return variances + (1 - sizes / sizes.max()) * np.maximum(pooled - variances, 0)


def _satterthwaite(parts: Array, sizes: Array) -> Array:
    """Return the degrees of freedom of sums of variances, one from each class."""
    total = parts.sum(axis=0)
    fractions = np.where(total > 0, parts / np.where(total > 0, total, 1), 1)
    return 1 / np.sum(fractions**2 / (sizes[:, None] - 1), axis=0)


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
    means = _adder(strata, np.arange(len(strata)), len(strata)) @ values / counts
    return (values - means[strata]) * np.sqrt(counts / (counts - 1))[strata]


def _adder(targets: Array, sources: Array, n_sources: int) -> sparse.csr_array:
    """Return the matrix that adds each source row into its target row."""
    shape = targets.max() + 1, n_sources
    return sparse.csr_array((np.ones(len(targets)), (targets, sources)), shape=shape)
