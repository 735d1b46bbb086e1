"""The levels of each feature: how they are cut and named, and the effect of each."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from sklearn.utils import Bunch

from .._engine.arithmetic import divide
from .._input.slicing import cells
from .._input.table import Table
from .._typing import Array
from ._walks import NEGLIGIBLE, Steps, add_rows, positions_by_label

_N_BINS, _MOST_LEVELS = 10, 100

# The effect of a level that fewer rows were drawn from tells of those rows alone.
FEWEST_ROWS = 10

NEARLY_ALL = 0.9

# The digits of numbers and the characters of timestamps, tried until all differ.
_PRECISIONS = (3, 10), (6, 16), (10, 19), (17, 26)


class EffectSums:
    """Adds up the changes of the steps by the levels that they swap.

    A level is a category, a value, a quantile bin or a gap. Those of all features are
    numbered in one sequence, in which feature j has `starts[j]` up to `starts[j + 1]`.
    `table` comes from `feature_columns`, and `weights` are those of its rows.
    """

    def __init__(
        self,
        table: Table,
        weights: Array,
        ends: tuple[Array, Array],
        steps: Steps,
        n_classes: int,
    ) -> None:
        self.features, self.is_ordered = steps.features, table.is_ordered
        n_features = len(table.is_ordered)
        # (2, n_steps): the value that each step brings in, and the one it replaces.
        values = np.array(
            [cells(table.values, x, steps.features) for x in (steps.rows, steps.donors)]
        )
        self.signs = (values[0] > values[1]).astype(np.int8) - (values[0] < values[1])
        self.levels: Array = np.empty(values.shape, dtype=np.intp)  # of those values
        self.starts = np.zeros(n_features + 1, dtype=np.intp)
        self.labels: list[Any] = []
        self.n_joined = np.zeros(n_features, dtype=np.intp)  # the levels in "(other)"

        is_drawn = np.isin(np.arange(len(weights)), ends)
        n_bins = int(np.clip(is_drawn.sum() // (2 * FEWEST_ROWS), 2, _N_BINS))
        # Narrow integers sort in linear time. The last feature may have no step.
        padded = np.append(steps.features, n_features)
        taken = positions_by_label(padded.astype(np.min_scalar_type(n_features)))
        amounts, totals = np.array([weights, is_drawn]), []
        for j, (distinct, sums) in enumerate(_distinct_values(table, amounts)):
            level, labels = _cut(
                distinct, sums[0], table.levels.get(j), table.is_ordered[j], n_bins
            )
            found = level[np.searchsorted(distinct, values[:, taken[j]])]
            self.levels[:, taken[j]] = self.starts[j] + found
            self.starts[j + 1] = self.starts[j] + len(labels)
            self.labels += labels
            self.n_joined[j] = np.sum(level[~np.isnan(distinct)] == _MOST_LEVELS)
            totals.append([np.bincount(level, x) for x in sums])
        masses, self.n_drawn = np.hstack(totals)
        self.frequencies = masses / weights.sum()
        self.sums = np.zeros((len(self.labels), n_classes))
        # The changes times the sign of the change of value, and their magnitudes.
        self.signed, self.unsigned = np.zeros((2, n_features, n_classes))

    def add(self, batch: slice, changes: Array) -> None:
        """Record the changes (n_steps, n_classes) at a range of the steps."""
        add_rows(self.sums, self.levels[0, batch], changes)
        add_rows(self.sums, self.levels[1, batch], -changes)
        signed = changes * self.signs[batch, None]
        add_rows(self.signed, self.features[batch], signed)
        add_rows(self.unsigned, self.features[batch], np.abs(signed))

    def effects(self, is_used: Array) -> Bunch:
        """Give each level the effect whose differences best match the steps' changes.

        That is least squares on the graph of levels that the steps link. A plain mean
        by level would compare each level with donors of its own, since a row's donors
        come from the other classes. Estimators pickle the result, whose `changes` are
        the effects (n_levels, n_classes), and in which `is_thin` marks too few rows.
        """
        n_levels, counts = len(self.labels), np.diff(self.starts)
        features = np.arange(len(counts)).repeat(counts)
        ones = np.ones(self.levels.shape[1])
        links = sparse.csr_array((ones, tuple(self.levels)), (n_levels, n_levels))
        links = links + links.T
        visits = np.asarray(links.sum(axis=0)).ravel()
        # Only differences are observed, so a ridge pins the mean until it is removed.
        laplacian = sparse.diags_array(visits + NEGLIGIBLE) - links
        effects = splu(laplacian.tocsc()).solve(self.sums)
        weights = np.where(visits > 0, self.frequencies, 0)[:, None]
        totals = np.add.reduceat(weights, self.starts[:-1])
        means = divide(np.add.reduceat(weights * effects, self.starts[:-1]), totals)
        effects -= means[features]
        effects[~is_used[features] | (visits == 0)] = 0
        return Bunch(
            starts=self.starts,
            labels=self.labels,
            n_joined=self.n_joined,
            frequencies=self.frequencies,
            changes=effects,
            is_thin=(counts > 1)[features] & (self.n_drawn < FEWEST_ROWS),
            is_ordered=self.is_ordered,
        )

    def directions(self, is_used: Array, effects: Bunch) -> Array:
        """Return the net part of each movement that follows the value, from -1 to 1.

        The shape is (n_classes, n_features), with NaN where no value moves anything.
        Most steps are short, and can outweigh a large effect the other way at one end.
        So unless nearly all agree, it is 0 if the effect at either end lies on the
        wrong side of the mean.
        """
        net = divide(self.signed, self.unsigned * is_used[:, None], np.nan)
        is_shown = ~effects.is_thin & [x is not None for x in self.labels]
        is_mixed = (np.abs(net) < NEARLY_ALL) & (net != 0)
        for j in np.flatnonzero(self.is_ordered & is_mixed.any(axis=1)):
            levels = self.starts[j] + np.flatnonzero(
                is_shown[self.starts[j] : self.starts[j + 1]]
            )
            if len(levels) > 1:
                curves = effects.changes[levels] * np.sign(net[j])
                means = np.average(curves, axis=0, weights=self.frequencies[levels])
                net[j, is_mixed[j] & ((curves[0] > means) | (curves[-1] < means))] = 0
        return np.where(self.is_ordered, net.T, np.nan)


def feature_columns(table: Table, column_features: Array, names: Array) -> Table:
    """Return a table of one column for each feature, in the user's own levels.

    Joined indicators become one category, whose levels are their `names`. Any other
    joined columns have no one value, and become a category with no levels.
    """
    table, members = table.for_display(), positions_by_label(column_features)
    if len(members) == len(column_features):
        return table
    levels = {column_features[j]: known for j, known in table.levels.items()}
    is_single = np.bincount(column_features) == 1
    factors = np.ones(len(column_features))
    for feature in np.flatnonzero(~is_single):
        columns = members[feature]
        is_category = _are_indicators(table, columns)
        factors[columns] = np.arange(1, len(columns) + 1) if is_category else 0
        levels[feature] = ["(none)", *names[columns]] if is_category else []
    merge = sparse.csr_array((factors, (np.arange(len(factors)), column_features)))
    merge.eliminate_zeros()
    is_ordered = table.is_ordered[[columns[0] for columns in members]] & is_single
    return Table(table.values @ merge, levels, is_ordered)


def name_levels(labels: list[Any]) -> list[str]:
    """Write levels, None for a missing one, and bins ``[lowest, highest]``."""
    ends = [label if isinstance(label, list) else [label] for label in labels]
    is_binned = any(len(pair) == 2 for pair in ends)
    for precision in _PRECISIONS:
        texts = [[_text(x, *precision, is_binned) for x in pair] for pair in ends]
        # A bin may seem to end where the next starts.
        starts = {pair[0] for pair in texts}
        if len(starts) == len(texts) and all(len(set(x)) == len(x) for x in texts):
            break
    names = [" to ".join(pair) for pair in texts]
    return [
        repr(label) if names.count(name) > 1 and isinstance(label, str) else name
        for label, name in zip(labels, names, strict=True)
    ]


def _are_indicators(table: Table, columns: Array) -> bool:
    """Tell whether columns hold only 0 and 1, and at most one 1 a row."""
    block = sparse.csr_array(table.values[:, columns])
    block.eliminate_zeros()
    spelled = [table.levels[j] for j in columns if j in table.levels]
    return (
        all(levels in ([0], [0, 1]) for levels in spelled)
        and bool(np.all(block.data == 1))
        and np.diff(block.indptr).max() <= 1
    )


def _distinct_values(table: Table, amounts: Array) -> Iterator[tuple[Array, Array]]:
    """Yield each column's sorted values, NaN last, and the sums of `amounts` by value.

    `amounts` has the shape (2, n_rows), and the sums (2, n_distinct).
    """
    is_sparse, totals = sparse.issparse(table.values), amounts.sum(axis=1)
    values = table.values.tocsc() if is_sparse else table.values
    for j in range(values.shape[1]):
        if is_sparse:
            entries = slice(*values.indptr[j : j + 2])
            column, own = values.data[entries], amounts[:, values.indices[entries]]
            if len(column) < values.shape[0]:  # one 0 stands for the absent entries
                rest = np.maximum(totals - own.sum(axis=1), 0)
                column, own = np.append(column, 0), np.column_stack([own, rest])
        else:
            column, own = values[:, j], amounts
        distinct, inverse = np.unique(column, return_inverse=True)
        yield distinct, np.array([np.bincount(inverse, x) for x in own])


def _cut(
    distinct: Array, mass: Array, known: list[Any] | None, is_ordered: bool, n_bins: int
) -> tuple[Array, list[Any]]:
    """Return the level of each of a column's `distinct` values, and each level's label.

    `mass` is the weight of each value, and `known` is what the values 0, 1, ... stand
    for, unless they are numbers. The labels are those that `name_levels` takes.
    """
    n_present = len(distinct) - np.isnan(distinct[-1])

    def spell(number: float) -> Any:
        return float(number) if known is None else known[int(number)]

    labels: list[Any]
    if known == []:
        level, labels = np.zeros(n_present, dtype=np.intp), [None] if n_present else []
    elif is_ordered and n_present > _N_BINS + 2:
        level = _quantile_bins(mass[:n_present], n_bins)
        lasts = np.cumsum(np.bincount(level)) - 1
        lows, highs = distinct[np.append(0, lasts[:-1] + 1)], distinct[lasts]
        labels = [
            spell(low) if low == high else [spell(low), spell(high)]
            for low, high in zip(lows, highs, strict=True)
        ]
    else:
        kept = np.sort(np.argsort(-mass[:n_present], kind="stable")[:_MOST_LEVELS])
        level = np.full(n_present, len(kept))
        level[kept] = np.arange(len(kept))
        labels = list(map(spell, distinct[kept]))
        labels += ["(other)"] if n_present > len(kept) else []
    if n_present < len(distinct):
        return np.append(level, len(labels)), [*labels, None]
    return level, labels


def _quantile_bins(mass: Array, n_bins: int) -> Array:
    """Number bins of about equal weight. A value that could fill one gets its own."""
    shares = mass / mass.sum()
    bins = np.floor(n_bins * (np.cumsum(shares) - shares / 2) + 1e-9)
    is_heavy = shares >= 1 / n_bins
    is_new = (np.diff(bins) > 0) | is_heavy[1:] | is_heavy[:-1]
    return np.append(0, np.cumsum(is_new))


def _text(value: Any, digits: int, letters: int, is_binned: bool) -> str:
    """Write one value, with a number of `digits` or a moment of some `letters`."""
    if value is None:
        return "(missing)"
    if isinstance(value, str):
        is_plain = value and value == value.strip() and value.isprintable()
        return value if is_plain else repr(value)
    if isinstance(value, datetime):
        text = value.replace(tzinfo=None).isoformat(" ")
        return text[:letters] if is_binned else text.removesuffix(" 00:00:00")
    if not isinstance(value, float):
        return str(value)
    if digits < 10 and (exact := _as_entered(value)):
        return exact
    is_large = 10**digits <= abs(value) + 0.5 < 1e15
    return f"{value:.0f}" if is_large else f"{value:z.{digits}g}"


def _as_entered(value: float) -> str:
    """Return in full a number that has few digits, such as a price; else nothing."""
    if float(text := f"{value:z.10g}") == value:
        return text
    text = f"{value:z.6g}"
    return text if abs(value) < 1e38 and float(np.float32(text)) == value else ""
