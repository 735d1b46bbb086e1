"""Stratified samples of rows, in memory or of a Dask collection.

No draw depends on how the classes are named.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import PredefinedSplit
from sklearn.utils import check_random_state

from .._typing import Array, Matrix, Seed
from .cases import check_groups
from .containers import is_dask
from .labels import as_array, check_labels, check_target
from .slicing import take_parameters

# A sample has about this many rows, or as many as fit in this many bytes. A class
# keeps at least this many rows, if it has them.
SAMPLE_ROWS, _SAMPLE_BYTES, _CLASS_ROWS = 100_000, 200_000_000, 20

# Groups are thinned if, taken whole, fewer than this many would fill a class's quota.
_LEAST_GROUPS = 100


def stratified_sample(codes: Array, quotas: Array, rng: np.random.RandomState) -> Array:
    """Return a mask of at most `quotas[k]` rows of each class k."""
    return (shuffled_ranks(codes, rng) < quotas[codes]) & (codes >= 0)


def proportional_quotas(codes: Array, fraction: float, at_least: int = 1) -> Array:
    """Give each class the same fraction of its rows, and `at_least` of them."""
    return np.maximum(np.rint(fraction * np.bincount(codes + 1)[1:]), at_least)


def capped_quotas(codes: Array, size: int, at_least: int) -> Array:
    """Share out about `size` rows, thinning only the largest classes."""
    counts = np.sort(np.bincount(codes + 1)[1:])
    cap = np.max((size - np.cumsum(counts) + counts) // np.arange(len(counts), 0, -1))
    return np.full(len(counts), max(cap, at_least))


def shuffled_ranks(codes: Array, rng: np.random.RandomState) -> Array:
    """Number the rows of each class 0, 1, ... in a random order."""
    order = rng.permutation(len(codes))
    order = order[np.argsort(codes[order], kind="stable")]
    counts = np.bincount(codes + 1)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(codes)) - np.repeat(np.cumsum(counts) - counts, counts)
    return ranks


class Sample(NamedTuple):
    """Rows in memory. For data that were there already, these are the user's own."""

    X: Matrix
    y: Matrix
    weights: Matrix  # the user's, for these rows
    groups: Matrix
    notes: tuple[str, ...] = ()  # for the summary
    # Unless every row is here: a mask of all the rows, and the class of each.
    kept: Array | None = None
    all_codes: Array | None = None

    def class_sizes(self, codes: Array) -> Array:
        """Count each class among all the rows, from its codes in this sample."""
        sizes = np.bincount(codes + 1)
        if self.all_codes is not None:
            totals = np.bincount(self.all_codes + 1)
            sizes[codes + 1] = totals[self.all_codes[self.kept] + 1]
        return sizes[1:]

    def folds(self, cv: Any) -> Any:
        """Carry over a `cv` that lists positions among all the rows."""
        if self.kept is not None and isinstance(cv, PredefinedSplit):
            return PredefinedSplit(cv.test_fold[self.kept])
        if self.kept is None or isinstance(cv, str) or not isinstance(cv, Iterable):
            return cv
        places = np.where(self.kept, np.cumsum(self.kept) - 1, -1)
        pairs = ((places[train], places[test]) for train, test in cv)
        return [(train[train >= 0], test[test >= 0]) for train, test in pairs]

    def params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Cut the fit parameters that have a value for each row."""
        given = {k: as_array(x) if is_dask(x) else x for k, x in params.items()}
        if self.kept is None:
            return given
        return take_parameters(given, np.flatnonzero(self.kept), len(self.kept))


def in_step(X: Matrix, *beside: Matrix) -> Sequence[Matrix]:
    """Return y and the like in memory, in the row order of X, or refuse them.

    That takes a pass if X is a Dask collection.
    """
    if not is_dask(X):
        return beside
    from .dask_passes import first_pass

    return first_pass(X, *beside)[1]


def sample_if_lazy(
    X: Matrix,
    y: Matrix,
    sample_weight: Matrix = None,
    groups: Matrix = None,
    *,
    size: int | None = None,
    random_state: Seed = None,
) -> Sample:
    """Bring a stratified sample into memory, if X is a Dask collection.

    X is read twice. Anything else passes through, and draws no random number.
    """
    if not is_dask(X):
        return Sample(X, y, sample_weight, groups)
    from .dask_passes import fetch_rows, first_pass

    parts, (y, sample_weight, groups) = first_pass(X, y, sample_weight, groups)
    n_rows = sum(part.n_rows for part in parts)
    n_bytes = sum(part.n_bytes for part in parts)
    y = check_target(y, n_rows)
    _, codes, weights = check_labels(y, n_rows, sample_weight, min_rows=1)
    groups, group_codes = check_groups(groups, n_rows)
    size = min(size or SAMPLE_ROWS, _SAMPLE_BYTES * n_rows // n_bytes)
    if n_rows <= size:
        rows = fetch_rows(parts, np.ones(n_rows, dtype=bool))
        note = f"All {n_rows:,} rows of the Dask collection were used."
        return Sample(rows, y, weights, groups, (note,))
    rng = check_random_state(random_state)
    quotas = proportional_quotas(codes, size / np.sum(codes >= 0), _CLASS_ROWS)
    if group_codes is None:
        kept = stratified_sample(codes, quotas, rng)
    else:
        kept = _sample_groups(codes, group_codes, quotas, rng)
    note = (
        f"A stratified sample of {kept.sum():,} of the {n_rows:,} rows of the Dask "
        "collection was used."
    )
    y, weights, groups = (None if x is None else x[kept] for x in (y, weights, groups))
    return Sample(fetch_rows(parts, kept), y, weights, groups, (note,), kept, codes)


def thin_if_lazy(X: Matrix, y: Matrix = None) -> tuple[Matrix, Matrix]:
    """Bring rows at even steps into memory, in order, if X is a Dask collection."""
    if not is_dask(X):
        return X, y
    from .dask_passes import fetch_rows, first_pass

    parts, (y,) = first_pass(X, y)
    n_rows = sum(part.n_rows for part in parts)
    kept = np.arange(n_rows) % -(-n_rows // SAMPLE_ROWS) == 0
    return fetch_rows(parts, kept), None if y is None else check_target(y, n_rows)[kept]


def _sample_groups(
    codes: Array, groups: Array, quotas: Array, rng: np.random.RandomState
) -> Array:
    """Return a mask of about `quotas[k]` rows of each class k, all equally likely.

    This is two-stage cluster sampling. A group has one random number for all its rows,
    so it is taken or left whole. But a huge group is likelier to be taken and is then
    thinned, and a tiny class also comes from groups whose other rows are left.
    """
    kept = np.zeros(len(codes), dtype=bool)
    draws = rng.random_sample(groups.max() + 1)
    for k, quota in enumerate(quotas):
        rows = np.flatnonzero(codes == k)
        own, rate = groups[rows], min(quota / len(rows), 1)
        sizes = np.bincount(own)[own]
        chances = np.clip(sizes * _LEAST_GROUPS / len(rows), rate, 1)
        taken = draws[own] < chances
        kept[rows[taken]] = rng.random_sample(taken.sum()) < rate / chances[taken]
    return kept
