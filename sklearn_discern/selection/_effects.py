"""The direction and the effect size of a selected column, taken by itself."""

import numpy as np

from .._engine.arithmetic import adder, divide
from .._engine.blocks import dense
from .._typing import Array
from ._data import SelectionData


def describe_effect(data: SelectionData, column: int) -> tuple[str, float]:
    """Return a column's clearest difference of one class from the rest, and its AUC.

    That is a difference in a number, in how often it is missing, or in how common a
    level is. Of two classes, the second is described. The AUC is at least 0.5.
    """
    rows = np.flatnonzero(data.rows.codes >= 0)
    values = dense(data.rows.X[:, [column]])[rows, 0]
    codes, weights = data.rows.codes[rows], data.rows.row_weights[rows]
    is_gap, levels = np.isnan(values), data.table.levels.get(column)
    if levels is None:
        present = values[~is_gap], codes[~is_gap], weights[~is_gap]
        number = _number_aucs(*present, len(data.classes))
        aucs = np.vstack([number, _level_aucs(is_gap * 1, codes, weights)[1:]])
        phrases = [("higher", "lower"), ("more often missing", "less often missing")]
    else:
        level = np.where(is_gap, len(levels) - 1, values).astype(np.intp)
        aucs = _level_aucs(level, codes, weights)
        names = ["missing" if x is None else x for x in levels]
        phrases = [(f"more often {x}", f"less often {x}") for x in names]
    first = int(len(data.classes) == 2)
    # Shape (2, phrases, classes). Of equal effects, the one that rises is named.
    both_ways = np.array([aucs, 1 - aucs])[..., first:].round(9)
    way, phrase, k = np.unravel_index(both_ways.argmax(), both_ways.shape)
    return f"{phrases[phrase][way]} in {data.classes[first + k]}", both_ways.max()


def _number_aucs(values: Array, codes: Array, weights: Array, n_classes: int) -> Array:
    """Return each class's AUC against the rest, from Mann and Whitney's rank sums."""
    ties = np.unique(values, return_inverse=True)[1]
    totals = np.bincount(ties, weights)
    midranks = (np.cumsum(totals) - totals / 2)[ties]
    sizes = np.bincount(codes, weights, n_classes)
    u = np.bincount(codes, weights * midranks, n_classes) - sizes**2 / 2
    return divide(u, sizes * (sizes.sum() - sizes), 0.5)


def _level_aucs(level: Array, codes: Array, weights: Array) -> Array:
    """Return the same for the indicator of each level: (levels, classes)."""
    counts = dense(adder(level, weights) @ adder(codes).T)
    others = counts.sum(axis=1, keepdims=True) - counts
    differences = counts / counts.sum(axis=0) - divide(others, others.sum(axis=0))
    return (1 + differences) / 2
