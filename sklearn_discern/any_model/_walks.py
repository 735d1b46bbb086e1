"""Walks from a donor to a row, one feature at a time, and the model's response.

This is the permutation sampling of Shapley values (Strumbelj and Kononenko,
"Explaining prediction models and individual predictions with feature contributions").
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches, gen_even_slices

from .._engine.blocks import batches
from .._input.features import compact_csr
from .._input.options import check_size
from .._input.slicing import cells, repeat_down, take_rows
from .._progress import run_tasks
from .._typing import Array, Matrix

# From rows, which it may write to, to their responses (n_rows, n_outputs).
Respond: TypeAlias = Callable[[Matrix], Array]

# The usual limits on the rows, and on the cells, in one call of the model.
CALL_ROWS, _CALL_CELLS = 10_000, 2**22

# Mixing rows of this many cells in all takes minutes, whatever the model.
_MAX_MIXED_CELLS = 100_000_000_000

# An array that is held whole takes 400 MB at this limit.
MAX_HELD_VALUES = 50_000_000

# A result below this part of the whole is rounding: a matrix product may round a row
# differently according to where the row stands.
NEGLIGIBLE = 1e-6


class Steps(NamedTuple):
    """The steps of some walks, sorted by walk. The last axis of each is (n_steps,).

    A walk has a step for each feature in which its two ends differ.
    """

    walks: Array  # the number of the walk
    rows: Array  # the row at which it ends
    donors: Array  # the row at which it starts
    features: Array
    positions: Array  # (n_orders, n_steps): when the step comes in each order, from 1

    def take(self, batch: slice) -> "Steps":
        """Keep a range of steps, which holds whole walks."""
        return Steps(*(field[..., batch] for field in self))

    def with_reverses(self) -> "Steps":
        """Follow the orders by their reverses, which are antithetic draws."""
        reverses = np.bincount(self.walks)[self.walks] + 1 - self.positions
        return self._replace(positions=np.vstack([self.positions, reverses]))


def plan_steps(
    values: Matrix,
    column_features: Array,
    ends: tuple[Array, Array],
    n_orders: int,
    rng: np.random.Generator,
) -> Steps:
    """Draw `n_orders` random orders for each walk, from the `values` of a `Table`.

    `ends` holds the rows and then the donors, each of shape (n_walks,). The steps that
    only a stored zero calls for use another stream, so that they move no other step.
    """
    walks, features, n_unequal = differing_features(values, column_features, ends)
    keys = rng.random((n_unequal, n_orders))
    keys = np.vstack([keys, rng.spawn(1)[0].random((len(walks) - n_unequal, n_orders))])
    by_walk = np.argsort(walks, kind="stable")
    walks, features, keys = walks[by_walk], features[by_walk], keys[by_walk]
    orders = np.argsort(walks + keys.T / 2, axis=1)
    counts = np.arange(len(walks)) - np.searchsorted(walks, walks) + 1
    positions = np.empty_like(orders)
    np.put_along_axis(positions, orders, counts[None], axis=1)
    return Steps(walks, ends[0][walks], ends[1][walks], features, positions)


class Walker(NamedTuple):
    """Takes walks between the rows of X, each with the model of its rows' fold."""

    models: Sequence[Respond]
    folds: Array  # (n_rows,), sorted: the index of each row's model
    X: Matrix  # as the models take it
    column_features: Array
    responses: Array  # (n_rows, n_outputs), from `predict_rows`

    def changes(
        self, steps: Steps, n_jobs: int | None, verbose: int = 0
    ) -> Iterator[tuple[slice, Array]]:
        """Yield ranges of the steps, and the change in the response at each of them.

        The changes have the shape (n_orders, n_steps in the range, n_outputs). A range
        takes about one call of one model, and does not depend on `n_jobs`.
        """
        n_orders, folds = len(steps.positions), self.folds[steps.rows]
        call_size = rows_per_call(self.X, self.responses.shape[1])
        calls = np.searchsorted(steps.walks, steps.walks) * n_orders // call_size
        cuts = np.flatnonzero(np.diff(calls + folds, prepend=-1))
        ranges = [slice(*ends) for ends in pairwise([*cuts, len(folds)])]
        tasks = [self._task(steps.take(x), call_size) for x in ranges]
        results = run_tasks(tasks, n_jobs, verbose, "Mixing rows", "batch")
        return zip(ranges, results, strict=True)

    def _task(self, steps: Steps, call_size: int) -> Callable[[], Array]:
        """Bind `_step_changes` to the few rows that it needs, to send to a worker."""
        firsts = np.unique(steps.walks, return_index=True)[1]
        ends = np.column_stack([steps.donors[firsts], steps.rows[firsts]]).ravel()
        return partial(
            _step_changes,
            self.models[self.folds[ends[0]]],
            take_rows(self.X, np.tile(ends, len(steps.positions))),
            self.responses[ends],
            steps,
            self.column_features,
            call_size,
        )


def predict_rows(
    models: Sequence[Respond],
    folds: Array,
    X: Matrix,
    n_outputs: int,
    n_jobs: int | None,
) -> Array:
    """Return the responses (n_rows, n_outputs) of X, whose `folds` are sorted."""
    tasks = [
        partial(model, take_rows(X, rows[batch]))
        for model, rows in zip(models, positions_by_label(folds), strict=True)
        for batch in gen_batches(len(rows), rows_per_call(X, n_outputs))
    ]
    return np.concatenate(list(run_tasks(tasks, n_jobs)))


def differing_features(
    values: Matrix, column_features: Array, ends: tuple[Array, Array]
) -> tuple[Array, Array, int]:
    """List, as a walk and a feature each, where the two `ends` of some walks differ.

    Also count those in which the values are unequal. They come first, and the others
    pair a stored zero with an absent entry, which XGBoost takes for missing.
    """
    n_features = column_features.max() + 1

    def find(table: Matrix) -> Array:
        found = []
        for batch in batches(len(ends[0]), stored_per_row(table)):
            walks, columns = _unequal_cells(*(table[rows[batch]] for rows in ends))
            keys = np.sort(
                (walks + batch.start) * n_features + column_features[columns]
            )
            found.append(keys[np.diff(keys, prepend=-1) > 0])
        return np.concatenate(found)

    keys = unequal = find(values)
    if sparse.issparse(values) and not values.data.all():
        layout = values.data == 0, values.indices, values.indptr
        zeros = find(sparse.csr_array(layout, values.shape))
        keys = np.append(unequal, np.setdiff1d(zeros, unequal, assume_unique=True))
    return keys // n_features, keys % n_features, len(unequal)


def mix_rows(
    ends: Matrix,
    switches: Matrix,
    counts: Array,
    column_features: Array,
    call_size: int,
) -> Iterator[Matrix]:
    """Yield, in batches, `counts[w]` rows of each walk w, in the container of `ends`.

    `ends` holds the donor and then the row of each walk. `switches` is CSR of shape
    (n_walks, n_features): feature j has the donor's value in the first
    `switches[w, j]` mixed rows of walk w, and the row's value in the rest.
    """
    firsts = np.append(0, np.cumsum(counts))
    n_calls = max(1, round(firsts[-1] / call_size))
    calls = list(gen_even_slices(int(firsts[-1]), n_calls)) if firsts[-1] else []
    mix = _mix_sparse if sparse.issparse(ends) else _mix_dense
    return mix(ends, switches, firsts, column_features, calls)


def check_mixing(X: Matrix, n_mixed_rows: int, remedy: str) -> None:
    """Refuse to mix too many rows as wide as those of X."""
    check_size(
        n_mixed_rows * stored_per_row(X),
        _MAX_MIXED_CELLS,
        "cells of mixed rows",
        remedy,
    )


def rows_per_call(X: Matrix, n_outputs: int) -> int:
    """Return how many rows like those of X a model is given at once."""
    return max(1, min(CALL_ROWS, _CALL_CELLS // max(n_outputs, stored_per_row(X))))


def stored_per_row(X: Matrix) -> int:
    """Estimate the most values that a mix of two rows of X holds."""
    return 1 + 2 * X.nnz // X.shape[0] if sparse.issparse(X) else X.shape[1]


def walk_length(X: Matrix, column_features: Array) -> int:
    """Estimate the most features in which two rows of X differ."""
    return min(int(column_features.max()) + 1, stored_per_row(X))


def positions_by_label(labels: Array) -> list[Array]:
    """Return the positions of the 0s, of the 1s, and so on."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.cumsum(np.bincount(labels))[:-1])


def add_rows(total: Array, places: Array, values: Array) -> None:
    """Do ``np.add.at(total, places, values)`` in the flat form, which is far faster."""
    width = total.shape[1]
    flat = (places * width + np.arange(width)[:, None]).ravel()
    np.add.at(total.reshape(-1), flat, values.T.ravel())


def _unequal_cells(first: Matrix, second: Matrix) -> tuple[Array, Array]:
    """Return the rows and columns in which two tables differ. NaN equals NaN."""
    i, j = (first != second).nonzero()
    differs = ~np.isnan(cells(first, i, j))
    differs[~differs] = ~np.isnan(cells(second, i[~differs], j[~differs]))
    return i[differs].astype(np.int64), j[differs]


def _step_changes(
    model: Respond,
    ends: Matrix,
    end_responses: Array,
    steps: Steps,
    column_features: Array,
    call_size: int,
) -> Array:
    """Return the response after each step less that before it.

    The result has the shape (n_orders, n_steps, n_outputs). `end_responses` are those
    of the donor and then the row of each walk, so only the rows between them are
    predicted. `ends` holds those donors and rows once for each order.
    """
    positions, n_orders = steps.positions, len(steps.positions)
    _, walk, lengths = np.unique(steps.walks, return_inverse=True, return_counts=True)
    n_between = np.tile(lengths - 1, n_orders)
    starts = np.append(0, np.cumsum(n_between + 1))
    layout = (positions - 1).ravel(), np.tile(steps.features, n_orders), starts
    shape = len(n_between), column_features.max() + 1
    switches = sparse.csr_array(layout, shape=shape)
    mixed = mix_rows(ends, switches, n_between, column_features, call_size)
    responses = np.concatenate([end_responses, *map(model, mixed)], dtype=float)

    # Where the response after each step, and that before it, stand in `responses`.
    firsts = len(end_responses) + np.cumsum(n_between) - n_between
    places = firsts.reshape(n_orders, -1)[:, walk] + positions - 1
    after = np.where(positions == lengths[walk], 2 * walk + 1, places)
    before = np.where(positions == 1, 2 * walk, places - 1)
    return responses.take(after, axis=0) - responses.take(before, axis=0)


def _mix_dense(
    ends: Matrix,
    switches: Matrix,
    firsts: Array,
    column_features: Array,
    calls: list[slice],
) -> Iterator[Matrix]:
    """Do `mix_rows` for an array or a frame. Walk w starts at mixed row `firsts[w]`.

    Down a column, a walk is a run of its donor's value and then one of its row's.
    """
    edges = np.empty((len(column_features), 2 * len(firsts) - 1), dtype=np.intp)
    edges[:, ::2] = firsts
    edges[:, 1::2] = firsts[:-1] + switches.toarray().T[column_features]
    for call in calls:
        yield repeat_down(ends, np.diff(edges.clip(call.start, call.stop)))


def _mix_sparse(
    ends: Matrix,
    switches: Matrix,
    firsts: Array,
    column_features: Array,
    calls: list[slice],
) -> Iterator[Matrix]:
    """Do `mix_rows` for CSR, by choosing among the numbers of the stored entries."""
    base = ends.nnz + 1
    entries = sparse.csr_array(
        (np.arange(1, base), ends.indices, ends.indptr), ends.shape
    )
    # Each cell that either end stores holds two digits in that base: the number of the
    # row's entry, and that of the donor's. 0 means none.
    union = entries[1::2] * base + entries[::2]
    union.sort_indices()
    of_row, of_donor = np.divmod(union.data, base)
    features = column_features[union.indices]
    switch = cells(switches.sorted_indices(), union.tocoo().row, features)
    union.data = np.arange(union.nnz)
    for call in calls:
        rows = np.arange(call.start, call.stop)
        walk = np.searchsorted(firsts, rows, "right") - 1
        mixed = union[walk]
        cell, place = mixed.data, np.repeat(rows - firsts[walk], np.diff(mixed.indptr))
        mixed.data = np.where(switch[cell] <= place, of_row[cell], of_donor[cell])
        mixed.eliminate_zeros()
        mixed.data = ends.data[mixed.data - 1]
        yield type(ends)(compact_csr(mixed))
