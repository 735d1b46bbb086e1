"""Measure fitted models on a pool of held-out rows: plan, predict and add up."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import Bunch, gen_batches

from .._input.slicing import take_rows
from .._input.table import Table
from .._progress import run_tasks
from .._typing import Array, Matrix
from ._effects import EffectTally
from ._errors import CROSS_FITTED_SPREAD, Errors, separation_error, share_errors
from ._shares import ShareTally, add_rows, close_gap, row_separations
from ._walks import Pool, order_steps, plan_walks, split_by, walk_tasks

# Draws times features. Their steps take about 1 GB to track at this limit.
MAX_STEPS = 20_000_000

# The same times columns. Mixing the rows takes minutes here, whatever the model.
MAX_MIXED_CELLS = 100_000_000_000

# A table of classes by classes by features takes 400 MB at this limit.
MAX_PAIR_CELLS = 50_000_000

_CALL_ROWS = 2**12


class Separation(NamedTuple):
    """What the models do on the pool."""

    means: Array  # [a, k]: the mean probability of class k over the rows of class a
    changes: Array  # [a, k, j]: feature j's part in that
    error: Errors  # of the separation
    errors: Errors  # of the shares
    class_errors: Array
    movements: Array
    doubt: float  # the mean of p (1 - p) over the rows, or its like for more classes
    directions: Array
    effects: Bunch
    n_wrong: int  # the rows whose own class is not the likeliest


def check_work(X: Matrix, n_features: int, n_classes: int, n_draws: int) -> None:
    """Refuse, before any model is asked, work or memory that would explode."""
    if n_classes**2 * n_features > MAX_PAIR_CELLS:
        raise ValueError(
            f"With {n_classes} classes in y the limit is "
            f"{MAX_PAIR_CELLS // n_classes**2} features, but X has {n_features}. If y "
            "is an identifier, pass the class labels instead; else merge classes, or "
            "join columns with feature_groups."
        )
    width = max(1, 2 * X.nnz // X.shape[0]) if sparse.issparse(X) else X.shape[1]
    length = min(n_features, width)
    most = min(MAX_STEPS // length, MAX_MIXED_CELLS // (length * width))
    if n_draws > most:
        fewer = f"Pass n_draws={most} or less, or join" if most > 1 else "Join"
        raise ValueError(
            f"n_draws={n_draws} draws x {length} features is above the limit of "
            f"{MAX_STEPS:,}, or of {MAX_MIXED_CELLS:.0e} for that x columns. {fewer} "
            "columns with feature_groups, or fit the model on fewer columns, chosen "
            "for example by DIDScorer."
        )


def measure(
    models: list[Callable[[Matrix], Array]],
    table: Table,
    shown: Table,
    pool: Pool,
    cases: Array,
    groups: Array,
    names: Array,
    *,
    n_draws: int,
    rng: np.random.RandomState,
    n_jobs: int | None,
    verbose: int,
) -> Separation:
    """Measure each fold's model on its rows of a table, which holds those of the pool.

    `cases` numbers the independent rows, and `groups` the feature of each column.
    """
    X, weights = table.X, _class_weights(pool)
    means, scores, eps, doubt, n_wrong = _predict(models, X, pool, weights, n_jobs)
    walks = plan_walks(pool, n_draws, rng)
    steps = order_steps(table.values, groups, walks, rng)
    shares = ShareTally(pool, walks, steps, groups.max() + 1)
    effects = EffectTally(shown, groups, names, pool, steps)
    tasks, done = walk_tasks(models, X, groups, pool, walks, steps), 0
    for changes in run_tasks(tasks, n_jobs, verbose, "Mixing rows", "batch"):
        batch = slice(done, done := done + len(changes))
        shares.add(batch, changes := changes.astype(float, copy=False))
        effects.add(batch, changes)
    used = shares.used(eps)
    ends = np.concatenate([walks.rows, walks.donors])
    errors, class_errors = share_errors(
        shares.gains_by_end(), used, pool.codes[ends], cases[ends]
    )
    error = separation_error(scores, weights, pool.codes, cases)
    spread = CROSS_FITTED_SPREAD if len(models) > 1 else 1.0
    levels = effects.effects(used)
    return Separation(
        means,
        close_gap(shares.mean_changes(used), means, class_errors),
        error._replace(sizes=spread * error.sizes),
        errors._replace(sizes=spread * errors.sizes),
        spread * class_errors,
        shares.movements(used),
        doubt,
        effects.directions(used, levels),
        levels,
        n_wrong,
    )


def _class_weights(pool: Pool) -> Array:
    """Return weights that add up to 1 in each class, with all folds alike."""
    strata = pool.folds * (pool.codes.max() + 1) + pool.codes
    weights = pool.weights / np.bincount(strata, pool.weights)[strata]
    return weights / (pool.folds.max() + 1)


def _predict(
    models: list[Callable[[Matrix], Array]],
    X: Matrix,
    pool: Pool,
    weights: Array,
    n_jobs: int | None,
) -> tuple[Array, Array, float, float, int]:
    """Return the means, the rows' scores, and the precision, doubt and errors."""
    n_classes = pool.codes.max() + 1
    calls = [
        (model, rows[batch])
        for model, rows in zip(models, split_by(pool.folds), strict=True)
        for batch in gen_batches(len(rows), _CALL_ROWS)
    ]
    tasks = [partial(model, take_rows(X, rows)) for model, rows in calls]
    means, scores = np.zeros((n_classes, n_classes)), np.empty(len(weights))
    eps, doubt, n_wrong = 0.0, 0.0, 0
    for (_, rows), table in zip(calls, run_tasks(tasks, n_jobs), strict=True):
        codes = pool.codes[rows]
        add_rows(means, codes, table * weights[rows, None])
        scores[rows] = row_separations(table, codes)
        eps = max(eps, float(np.finfo(table.dtype).eps))
        doubt += weights[rows] @ np.sum(table * (1 - table), axis=1) / (2 * n_classes)
        n_wrong += int(np.sum(table.argmax(axis=1) != codes))
    return means, scores, eps, float(doubt), n_wrong
