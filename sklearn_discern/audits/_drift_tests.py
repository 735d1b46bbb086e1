"""Permutation tests of single columns, which swap runs of rows between two tables."""

from collections.abc import Sequence

import numpy as np
from scipy import fft
from scipy.special import comb, gammaincc
from scipy.stats import rankdata

from .._engine.arithmetic import divide
from .._typing import Array
from ._cells import cross_table
from ._changes import ColumnChange

# Where rows are independent, the smaller table is cut into this many runs.
_RUNS = 100

# A run is at least this many times the design effect, less one.
_RUN_FACTOR = 7

# What the tail chances of a number's chi-square, most changed value and mean rank are
# multiplied by. A shift is the commonest drift, so it gets two thirds of the level.
_NUMBER_FACTORS = np.array([[2], [2], [0.5]])

_PERMUTATIONS, _LEAST_ARRANGEMENTS, LEAST_ROWS = 999, 50, 10

# More units than this in one table add nothing to a test but its cost.
_MOST_UNITS = 2000


def design_effect(column: Array) -> float:
    """Estimate how many consecutive rows of a column are worth one independent row.

    This is the integrated autocorrelation time of its ranks, summed up to the first lag
    at which the autocorrelation is no longer positive.
    """
    ranks = rankdata(np.nan_to_num(column, nan=-np.inf))
    power = np.abs(fft.rfft(ranks - ranks.mean(), 2 * len(ranks))) ** 2
    covariances = fft.irfft(power)[: len(ranks)]
    correlations = divide(covariances[1:], covariances[:1])
    return 1 + 2 * float(correlations @ np.cumprod(correlations > 0))


def cut_into_runs(is_new: Array, effect: float) -> Array:
    """Number each row's run of consecutive rows. The reference's rows come first."""
    sizes = np.bincount(is_new)
    length = max(1, int(sizes.min()) // _RUNS, int(np.ceil(_RUN_FACTOR * (effect - 1))))
    counts = sizes // min(length, int(sizes.min()))
    before, after = (np.arange(n) * k // n for n, k in zip(sizes, counts, strict=True))
    return np.r_[before, counts[0] + after]


def count_units(units: Array, is_new: Array) -> Array:
    """Count the runs or groups of each table. Each of them lies in one."""
    return np.bincount(np.bincount(units, is_new) > 0)


def can_be_tested(units: Array, is_new: Array) -> bool:
    """Tell whether the units can be dealt to the tables in enough ways for a test."""
    counts = count_units(units, is_new)
    has_rows = np.bincount(is_new).min() >= LEAST_ROWS
    return bool(has_rows and comb(counts.sum(), counts[1]) >= _LEAST_ARRANGEMENTS)


def adjusted_pvalues(
    columns: Sequence[ColumnChange],
    units: Array,
    is_new: Array,
    rng: np.random.RandomState,
) -> Array:
    """Test each column, allowing for their number by Westfall and Young's minP.

    `units` numbers each row's run or group. The statistics are chi-square and the
    largest residual of the fine cells, and for numbers the difference in mean rank.
    """
    unit_is_new = np.bincount(units, is_new) > 0
    sides = (np.flatnonzero(unit_is_new == side) for side in (False, True))
    used = np.concatenate([rng.permutation(side)[:_MOST_UNITS] for side in sides])
    # The first line marks the units of the new table, and the others are permutations.
    chosen = np.tile(unit_is_new[used].astype(float), (1 + _PERMUTATIONS, 1))
    generator = np.random.default_rng(rng.randint(2**31 - 1))
    chosen[1:] = generator.permuted(chosen[1:], axis=1)
    sizes = np.bincount(units)[used]
    fractions = (chosen @ sizes / sizes.sum())[:, None]

    def squared_residuals(by_unit: Array) -> Array:
        """From (n_units, n_sums) to (n_permutations, n_sums), scaled for counts."""
        residuals = chosen @ by_unit - fractions * by_unit.sum(axis=0)
        return divide(
            residuals**2, fractions * (1 - fractions) * abs(by_unit).sum(axis=0)
        )

    least = np.ones((len(columns), len(chosen)))
    for j, column in enumerate(columns):
        coarse = squared_residuals(cross_table(units, column.cells)[used])
        fine = squared_residuals(cross_table(units, column.fine_cells)[used])
        statistics = [coarse.sum(axis=1), fine.max(axis=1)]
        if column.levels is None:
            ranks = rankdata(column.values, nan_policy="omit")
            centred = np.nan_to_num(ranks - (np.count_nonzero(ranks > 0) + 1) / 2)
            statistics += [
                *squared_residuals(np.bincount(units, centred)[used, None]).T
            ]
        else:
            statistics.append(fine.sum(axis=1))
        factors = _NUMBER_FACTORS if column.levels is None else 1
        least[j] = np.min(factors * np.array([*map(_tail_chances, statistics)]), axis=0)
    return np.mean(least.min(axis=0) <= least[:, :1] * (1 + 1e-9), axis=1)


def _tail_chances(statistics: Array) -> Array:
    """Put a statistic's permutations on a common scale, by a gamma of their moments."""
    mean, variance = statistics.mean(), statistics.var()
    if variance <= 1e-12 * mean**2 + 1e-18:  # every permutation gives the same
        return np.ones(len(statistics))
    return gammaincc(mean**2 / variance, statistics * mean / variance)
