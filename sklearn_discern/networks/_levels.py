"""Find, by a model's behaviour, the columns in which a small step would show nothing.

Trees, bins and encoders of categories are flat between the values that occur. So a
step in such a column goes on to the neighbouring ones of a few values, its levels.
"""

import numpy as np
from scipy import sparse

from .._engine.blocks import dense
from .._input.containers import retyped_columns
from .._input.messages import listed
from .._input.slicing import take_rows
from .._typing import Array, Matrix
from ._probe import Probe

_MAX_LEVELS = 256


def refuse_dtype_reader(
    probe: Probe, X: Matrix, values: Matrix, index: Array, names: Array
) -> None:
    """Refuse a model that treats some rows of X differently once they are floats."""
    if not (columns := retyped_columns(X, probe.container)):
        return
    try:
        expected = probe.ask(take_rows(X, index))
    except ValueError:  # it was fitted on other dtypes than these
        return
    try:
        change = float(np.abs(probe.scores(values[index]) - expected).mean())
    except ValueError:
        change = np.inf
    if change > 0.01 * expected.std(axis=0).mean() + 1e-9 * np.abs(expected).mean():
        raise ValueError(
            f"The model reads column {listed(names[columns])} by its dtype, as "
            "categories rather than as amounts, and categories have no slope. Use "
            "SeparationImportance, which measures a model in such columns as they are."
        )


def find_levels(
    probe: Probe, X: Matrix, sample: Matrix, dither: float, *, octiles: bool
) -> dict[int, Array]:
    """Return the sorted levels of each column in which a dither would show nothing.

    They are its values, if those are few or are codes. With `octiles`, any other flat
    column gets the octiles of its values, so that some step crosses each threshold.
    """
    # With no more levels than this, a dither does not get halfway to the next.
    few = min(_MAX_LEVELS, 1 + 0.5 / dither + 1e-9)
    X = X.tocsc() if sparse.issparse(X) else X
    discrete, coarse = {}, {}
    for j in range(X.shape[1]):
        column = dense(X[:, [j]])
        values = np.unique(column[~np.isnan(column)])
        if 1 < len(values) <= (few if (values % 1).any() else _MAX_LEVELS):
            discrete[j] = values
        if octiles and len(values) > few:
            coarse[j] = np.quantile(values, np.arange(9) / 8, method="nearest")
    rows = dense(sample[:: max(5, sample.shape[0] // 8)])
    found = _flat_columns(probe, rows, coarse, _MAX_LEVELS)
    return dict(sorted((found | _flat_columns(probe, rows, discrete, few)).items()))


def _flat_columns(
    probe: Probe, rows: Array, candidates: dict[int, Array], few: float
) -> dict[int, Array]:
    """Keep the columns where the model is flat between few levels, or knows no other.

    The model is tried at some rows, on the way from each cell's level to the next.
    """
    start, stop = np.zeros((2, *rows.shape))
    for column, levels in candidates.items():
        index = np.searchsorted(levels, rows[:, column]).clip(max=len(levels) - 2)
        start[:, column], stop[:, column] = levels[index], levels[index + 1]
    tables = [start * (1 - x) + stop * x for x in (0, 0.001, 0.002, 0.999, 1)]
    flat, unknown = np.zeros((2, *rows.shape), dtype=bool)
    try:
        for i, j, scores in probe.moved(rows, start < stop, *tables):
            first, near, nearby, far, last = scores
            flat[i, j] = _same(near, nearby)
            unknown[i, j] = _same(near, far) & ~_same(near, first) & ~_same(near, last)
    except ValueError:  # it takes nothing between the levels of some column: find which
        if len(candidates) == 1:
            return candidates
        alone = (_flat_columns(probe, rows, {j: x}, few) for j, x in candidates.items())
        return {j: levels for found in alone for j, levels in found.items()}
    return {
        j: levels
        for j, levels in candidates.items()
        if flat[:, j].mean() > 0.5 and (len(levels) <= few or unknown[:, j].any())
    }


def _same(first: Array, second: Array) -> Array:
    """Compare rows of scores, allowing for sums that threads take in any order."""
    return np.isclose(first, second, rtol=1e-12, atol=0).all(axis=1)
