"""A significance test of each column, for ``SelectFdr`` and its kin."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._engine.blocks import BLOCK_CELLS
from .._input.cases import Shuffles, find_cases, plan_shuffles
from .._input.containers import refuse_lazy
from .._input.gaps import warn_of_leaking_gaps
from .._input.options import check_number
from .._input.table import read_table
from .._progress import run_tasks
from .._typing import Array, Matrix, Seed
from ._did import read_rows
from ._features import Features, Strip, gather_columns
from ._formulas import TIE

# The permutations are shared among this many tasks.
_TASKS = 20

# This share of a column's permuted scores measures the length of its tail. A rare flag
# has almost none, which would make its every record immense, so that has a floor.
_TAIL_SHARE, _SHORTEST_TAIL = 0.05, 0.05


def adjusted_did_test(
    X: Matrix,
    y: Matrix,
    *,
    groups: Matrix = None,
    ranks: bool | str = "auto",
    categorical_features: Any = "from_dtype",
    n_permutations: int = 200,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> tuple[Array, Array]:
    """Test each column's adjusted DID against shuffled labels.

    Down to ``1 / (1 + n_permutations)``, a p-value is that of an exact permutation
    test of the column, whatever its distribution and the sizes of the classes. A
    column that beats all its permutations is then ranked among the best permuted
    scores of all the columns, so p-values grow finer as the columns grow in number,
    as ``SelectFdr`` and ``SelectFwe`` need. See :ref:`did_test`.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows. NaN marks a missing value. A data frame may hold text, and its
        identifiers and dates are set aside.
    y : array-like of shape (n_samples,)
        Their classes. A class of one row is left out, with a warning.
    groups : array-like of shape (n_samples,), default=None
        The subject of each row, if rows are :ref:`related <related_rows>`. A group,
        like a row with its copies, counts as one case in the p-values.
    ranks : "auto" or bool, default="auto"
        Whether to score the ranks of a column, which extreme values cannot hide.
        "auto" ranks the columns that such values dominate. True ranks every number,
        which copies X.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns that hold categories: by default those of text or of string
        categories, or else their names, their positions or a mask.
    n_permutations : int, default=200
        How often the labels are shuffled. Each costs one call of
        :func:`adjusted_did_classif`.
    n_jobs : int, default=None
        The number of joblib workers: threads, unless another backend is configured.
        It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the permutations.

    Returns
    -------
    scores : ndarray of shape (n_features,)
        The adjusted DID of each column, on all the rows.
    pvalues : ndarray of shape (n_features,)
        At least ``1 / ((1 + n_permutations) * (1 + n_features))``. A constant
        column has the p-value 1.

    Examples
    --------
    >>> from functools import partial
    >>> import numpy as np
    >>> from sklearn.feature_selection import SelectFdr
    >>> from sklearn_discern import adjusted_did_test
    >>> y = np.arange(100) % 2
    >>> X = np.random.default_rng(0).normal(size=(100, 500))
    >>> X[:, :3] += 2 * y[:, None]
    >>> test = partial(adjusted_did_test, random_state=0)
    >>> SelectFdr(test, alpha=0.01).fit(X, y).get_support(indices=True)
    array([0, 1, 2])
    """
    check_number(n_permutations, "n_permutations", 1, integer=True)
    rng = check_random_state(random_state)
    refuse_lazy(X)
    table = read_table(X, categorical_features, scan=False)
    rows, _ = read_rows(table, y, None, n_jobs)
    features = Features.split(rows, table.levels, ranks, None)
    warn_of_leaking_gaps(np.flatnonzero(features.gaps()[1]), table.names)
    seeds = rng.randint(np.iinfo(np.int32).max, size=n_permutations)
    plan = plan_shuffles(find_cases(rows.X, rows.codes, groups), rows.codes, rng)
    width = 8 * BLOCK_CELLS // n_permutations  # bounds the table of permuted scores
    strips = [x for whole in features.given + features.ranked for x in whole.cut(width)]
    test = partial(_test_strip, plan=plan, seeds=seeds, n_jobs=n_jobs)
    reached, heights, records = gather_columns(strips, test)
    return features.adjusted(), _pvalues(reached, heights, records, n_permutations)


def _test_strip(
    strip: Strip, plan: Shuffles, seeds: Array, n_jobs: int | None
) -> Array:
    """Compare some columns' scores with their permuted ones, on the rows of `plan`."""
    rows = strip.rows
    X = rows.X if len(plan.rows) == len(rows.codes) else rows.X[plan.rows]
    kept, codes = np.unique(rows.codes[plan.rows], return_inverse=True)
    rows = replace(rows, X=X, codes=codes, n_classes=len(kept), n_jobs=1)
    strip = strip._replace(rows=rows)
    task = partial(_permuted_scores, strip, plan)
    tasks = [partial(task, x) for x in np.array_split(seeds, min(_TASKS, len(seeds)))]
    null = np.vstack(list(run_tasks(tasks, n_jobs)))
    return _compare_with_null(strip.adjusted(), null)


def _permuted_scores(strip: Strip, plan: Shuffles, seeds: Array) -> Array:
    """Return scores of shape (n_seeds, n_columns), with the labels shuffled by each."""
    scores = np.empty((len(seeds), len(strip.columns)))
    for i, seed in enumerate(seeds):
        codes = strip.rows.codes[plan.draw(np.random.default_rng(seed))]
        scores[i] = strip._replace(rows=replace(strip.rows, codes=codes)).adjusted()
    return scores


def _compare_with_null(scores: Array, null: Array) -> Array:
    """Condense permuted scores of shape (permutations, columns) to three rows.

    They are the number that reach the observed score, the height of that score, and
    the height of the column's record: its best permuted score. A column that no
    permutation changes has a record of NaN.
    """
    null = np.sort(null, axis=0)
    reached = np.count_nonzero(null >= scores - TIE, axis=0)
    records = _height(null[-1], null[:-1]) if len(null) > 1 else np.inf
    varies = np.maximum(null[-1], scores) - np.minimum(null[0], scores) > TIE
    return np.array([reached, _height(scores, null), np.where(varies, records, np.nan)])


def _pvalues(
    reached: Array, heights: Array, records: Array, n_permutations: int
) -> Array:
    """Return (1 + reached) / (1 + permutations), refined where none reached.

    A score that beats all its own permutations is a record, which noise sets once in
    1 + permutations times. The records of all the columns tell how rare its height is.
    """
    records = np.sort(records[~np.isnan(records)])
    higher = len(records) - np.searchsorted(records, heights * (1 - TIE))
    rarity = np.where(reached == 0, (1 + higher) / (1 + len(records)), 1)
    return rarity * (1 + reached) / (1 + n_permutations)


def _height(top: Array, others: Array) -> Array:
    """Measure `top` from the median of the sorted `others`, in tail lengths."""
    median = _stretched(others[len(others) // 2])
    tail = _stretched(others[-int(np.ceil(_TAIL_SHARE * len(others))) :]).mean(axis=0)
    rise = np.where(top > others[-1] + TIE, _stretched(top) - median, 0)
    return rise / np.maximum(tail - median, _SHORTEST_TAIL)


def _stretched(scores: Array) -> Array:
    """Lift the ceiling of 1, which leaves no room above the tail of few rows."""
    return -np.log1p(-np.minimum(scores, 1 - TIE))
