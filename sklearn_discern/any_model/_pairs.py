"""The variance of each pair's two-way term in the functional ANOVA of the log-odds."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from .._input.cases import Cases
from .._input.slicing import take_rows
from .._input.table import Table
from .._progress import run_tasks
from .._typing import Array, Matrix
from ._contributions import smallest_probability
from ._walks import Respond, Steps, Walker, differing_features, mix_rows, rows_per_call

# Where a model counts votes, a probability below this part of its class's mean rests on
# a few stray ones, and its logarithm is noise.
_STRAY_VOTES = 0.1

# Every pair gets this part of the draws, and only so many leaders get them all.
_SCREENING_SHARE, N_LEADERS = 1 / 8, 10


class Censoring(NamedTuple):
    """The bounds below which a model's probabilities do not tell their logarithms."""

    floors: (
        Array  # (n_classes,): a probability below this is only known to be that small
    )
    of_zero: float  # and an exact 0 may be as large as this

    @classmethod
    def of(cls, probabilities: Array) -> Self:
        """Estimate them from the probabilities (n_rows, n_classes) of real rows."""
        rounding = float(np.finfo(probabilities.dtype).eps) ** (2 / 3)
        least, floors = (
            smallest_probability(probabilities),
            np.zeros(probabilities.shape[1]),
        )
        if probabilities.min() <= 0 and least > rounding:
            floors = _STRAY_VOTES * probabilities.mean(axis=0, dtype=float)
        return cls(np.maximum(floors, rounding), least)

    def highest_logs(self, probabilities: Array) -> Array:
        """Return the most that each logarithm can be."""
        known = np.where(probabilities > 0, probabilities, self.of_zero)
        return np.log(np.maximum(known, self.floors))

    def centred_logs(self, probabilities: Array) -> Array:
        """Return the log-odds of two classes, or else each log less their mean."""
        return _centred(self.highest_logs(probabilities))


def _second_difference(corners: Array, censoring: Censoring) -> Array:
    """Return f(a, b) - f(a, b') - f(a', b) + f(a', b') for the centred logarithms.

    `corners` holds the probabilities at those four, as 4 x draws x classes. With one
    below its floor, the difference is only known to lie in a range. The least
    interaction that agrees with the range is taken.
    """
    high = censoring.highest_logs(corners)
    low = np.where(corners < censoring.floors, np.log(np.finfo(float).tiny), high)
    least = (low[0] - high[1]) - (high[2] - low[3])
    most = (high[0] - low[1]) - (low[2] - high[3])
    # A difference that is common to all classes is no interaction.
    common = (least.max(axis=1) + most.min(axis=1)) / 2
    return _centred(np.clip(common[:, None], least, most) - common[:, None])


def feature_sizes(
    walker: Walker, steps: Steps, n_jobs: int | None, verbose: int
) -> Array:
    """Score how far each feature's steps move the response: (n_features,).

    By the sum of squares, the noise that a model learns from continuous columns would
    crowd out dummies. By the mean, the rarest dummies would lead. This lies between.
    """
    sizes = np.zeros(walker.column_features.max() + 1)
    for batch, changes in walker.changes(steps, n_jobs, verbose):
        np.add.at(sizes, steps.features[batch], np.sum(changes**2, axis=(0, 2)))
    counts = np.bincount(steps.features, minlength=len(sizes))
    return sizes / np.sqrt(np.maximum(counts, 1))


def draw_rows(cases: Cases, n_draws: int, rng: np.random.RandomState) -> Array:
    """Draw three times two rows, as (6, n_draws). The two are of different cases."""
    order, sizes = np.argsort(cases.ids, kind="stable"), cases.sizes
    firsts = rng.randint(len(order), size=(3, n_draws))
    ends = np.cumsum(np.bincount(cases.ids))[cases.ids[firsts]]
    seconds = order[(ends + rng.randint(len(order) - sizes[firsts])) % len(order)]
    return np.stack([firsts, seconds], axis=1).reshape(6, -1)


@dataclass(frozen=True)
class PairDraws:
    """The rows that give two values to each feature of a pair, and the other values."""

    predict: Respond  # which gives probabilities
    table: Table
    column_features: Array
    rows: Array  # (6, n_draws): the sources of a, a', b, b', and of two backgrounds
    cases: Array  # of each row of the table
    censoring: Censoring

    def variances(
        self, pairs: Array, n_jobs: int | None, verbose: int
    ) -> tuple[Array, Array]:
        """Estimate the variance of each of some pairs (n_pairs, 2), and its error.

        Both have the shape (n_pairs, n_outputs). All pairs are screened with few draws,
        and those with the highest upper bounds are measured again with all of them.
        """

        def measure(pairs: Array, most: int) -> Array:
            batches = gen_batches(len(pairs), max(1, self._batch_size // most))
            tasks = [partial(self._estimates, pairs[x], most) for x in batches]
            found = run_tasks(tasks, n_jobs, verbose, "Examining pairs", "batch")
            return np.concatenate(list(found))

        n_draws = self.rows.shape[1]
        if len(pairs) <= N_LEADERS:
            found = measure(pairs, n_draws)
        else:
            found = measure(pairs, max(2, int(_SCREENING_SHARE * n_draws)))
            upper_bounds = np.max(found[:, 0] + 2 * found[:, 1], axis=1)
            leaders = np.argsort(-upper_bounds, kind="stable")[:N_LEADERS]
            found[leaders] = measure(pairs[leaders], n_draws)
        return found[:, 0], found[:, 1]

    def _estimates(self, pairs: Array, most: int) -> Array:
        """Return the variances and their errors, as (n_pairs, 2, n_outputs).

        A draw gives 0, at no cost, unless both features differ in their two values.
        Each pair takes the draws in order, until `most` of them have cost predictions.
        """
        (a_draws, a_features, _), (b_draws, b_features, _) = self._differences
        differing = [
            np.intersect1d(a_draws[a_features == a], b_draws[b_features == b])
            for a, b in pairs
        ]
        counts = [min(len(draws), most) for draws in differing]
        found = self._products(
            pairs.repeat(counts, axis=0), np.concatenate([x[:most] for x in differing])
        )
        by_pair, estimates = np.split(found, np.cumsum(counts)[:-1]), []
        for draws, own in zip(differing, by_pair, strict=True):
            n_used = draws[most] if len(draws) > most else self.rows.shape[1]
            products = np.zeros((n_used, found.shape[1]))
            products[draws[:most]] = own
            estimates.append([products.mean(axis=0), self._standard_error(products)])
        return np.array(estimates)

    def _products(self, pairs: Array, draws: Array) -> Array:
        """Return unbiased estimates (n, n_outputs), each from one pair and one draw.

        A pair's two-way term is the same on either background, and the other terms in
        its second difference are independent. So the mean product keeps that one alone.
        """
        n_classes = len(self.censoring.floors)
        products = np.empty((len(draws), 1 if n_classes == 2 else n_classes))
        for batch in gen_batches(len(draws), self._batch_size) if len(draws) else ():
            corners = self.predict(self._corners(pairs[batch], draws[batch]))
            corners = corners.reshape(4, -1, n_classes)
            one, other = np.split(_second_difference(corners, self.censoring), 2)
            products[batch] = one * other / 4
        return products

    def _corners(self, pairs: Array, draws: Array) -> Matrix:
        """Mix the 8 n rows of n draws, sorted by corner, by background and by draw.

        The corners are (a, b), (a, b'), (a', b) and (a', b').
        """
        a, b, others = self.rows[:, draws].reshape(3, 2, -1)
        n = len(draws)
        # The rows of b only pass through the first swap, to be at hand for the second.
        rows, donors = np.append([others] * 2, b), np.append(a.repeat(2, axis=0), b)
        halves = self._swapped(self.table.X, rows, donors, np.tile(pairs[:, 0], 6))
        rows = np.arange(4 * n).reshape(2, -1).repeat(2, axis=0).ravel()
        donors = np.arange(4 * n, 6 * n).reshape(2, -1)[[0, 0, 1, 1] * 2].ravel()
        return self._swapped(halves, rows, donors, np.tile(pairs[:, 1], 8))

    def _swapped(
        self, X: Matrix, rows: Array, donors: Array, features: Array
    ) -> Matrix:
        """Return some rows of X, each with one feature from its donor."""
        ones = np.ones(len(rows), dtype=np.intp)
        layout = ones, features, np.arange(len(rows) + 1)
        switches = sparse.csr_array(layout, (len(rows), self.column_features.max() + 1))
        ends = take_rows(X, np.column_stack([donors, rows]).ravel())
        return next(mix_rows(ends, switches, ones, self.column_features, len(rows)))

    def _standard_error(self, products: Array) -> Array:
        """Return the error of the mean of `products` (n_draws, n_outputs).

        To the draws' own variance it adds the covariance of those that share a case.
        """
        n_draws = len(products)
        residuals, members = products - products.mean(axis=0), self._members[:n_draws]
        own = np.sum(residuals**2, axis=0)
        by_case = np.sum((members.T @ residuals) ** 2, axis=0)
        # What independent draws would give, of which the centring takes some.
        centring = np.sum((members.sum(axis=0) / n_draws) ** 2)
        chance = (members.sum(axis=1) - centring) @ residuals**2
        shared = np.maximum(by_case - chance, 0)
        return np.sqrt((own + shared) / (n_draws * (n_draws - 1)))

    @property
    def _batch_size(self) -> int:
        return max(1, rows_per_call(self.table.X, len(self.censoring.floors)) // 8)

    @cached_property
    def _differences(self) -> list[tuple[Array, Array, int]]:
        """The `differing_features` of the sources of a and a', and of b and b'."""
        sides = (self.rows[0], self.rows[1]), (self.rows[2], self.rows[3])
        return [
            differing_features(self.table.values, self.column_features, x)
            for x in sides
        ]

    @cached_property
    def _members(self) -> Matrix:
        """Mark the cases that each draw has a row of, as draws x cases."""
        draws = np.broadcast_to(np.arange(self.rows.shape[1]), self.rows.shape)
        places = draws.ravel(), self.cases[self.rows].ravel()
        return sparse.csr_array((np.ones(self.rows.size), places)).sign()


def _centred(logs: Array) -> Array:
    """Turn logs (n, n_classes) into one column of log-odds, or centre each row."""
    if logs.shape[1] == 2:
        return logs[:, 1:] - logs[:, :1]
    return logs - logs.mean(axis=1, keepdims=True)
