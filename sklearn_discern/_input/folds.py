"""Folds that keep each case whole. Nothing else splits rows."""

from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from sklearn import model_selection
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from .._typing import Array, Matrix
from .cases import Cases
from .options import check_number, warn
from .sampling import shuffled_ranks, stratified_sample

# The positions of the rows to learn from, and of those held out.
Split: TypeAlias = tuple[Array, Array]

# scikit-learn places groups one at a time, so more than this many go in bundles.
_BUNDLES = 1000

# A user's folds may leave a relative in training for this share of the held-out rows.
_TOLERATED_LEAK = 0.02


def check_cv(cv: Any, default: int = 5) -> Any:
    """Return a number of folds, a splitter or the splits. None means the default."""
    if cv is None:
        return default
    if isinstance(cv, Integral):
        check_number(cv, "cv", 2, integer=True)
        return int(cv)
    if isinstance(cv, str | type) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise TypeError(
            f"cv must be a number of folds, a splitter or a list of splits; got {cv!r}."
        )
    return cv


def make_folds(
    cv: Any, X: Matrix, y: Array, codes: Array, cases: Cases, seed: int | None
) -> list[Split]:
    """Split the rows that take part: those whose code is not -1.

    `cv` comes from `check_cv`. A number gives stratified folds of whole cases, which
    follow the row order if `seed` is None. Other folds are used as the user gave them,
    and only they see X and y. A fold that holds out nothing is dropped.
    """
    if isinstance(cv, int):
        numbers = _stratified(cv, codes, cases, seed)
        splits = [(numbers != k, numbers == k) for k in range(cv)]
    else:
        splits = model_selection.check_cv(cv).split(X, y, cases.groups)
    places = np.where(codes >= 0, np.arange(len(codes)), -1)
    pairs = ((places[train], places[test]) for train, test in splits)
    folds = [(a[a >= 0], b[b >= 0]) for a, b in pairs if np.any(b >= 0)]
    if not folds:
        raise ValueError(
            "cv gives no fold with held-out rows. A generator of splits can be used "
            "only once: make a list of it."
        )
    if not (isinstance(cv, int) or cases.are_rows):
        _warn_of_split_cases(folds, cases)
    return folds


def deal(
    codes: Array,
    cases: Cases,
    n_folds: int,
    rng: np.random.RandomState,
    keys: Array | None = None,
) -> Array:
    """Deal whole cases into stratified folds, for a method's own use. It never fails.

    Return each row's fold, or -1 if it takes no part. A fold may lack a class, or be
    empty. With `keys`, such as hashes of the rows, their order does not matter.
    """
    rows = _leaders(codes, cases, keys)
    counts = np.bincount(codes[rows])
    turns = shuffled_ranks(codes[rows], rng) + (np.cumsum(counts) - counts)[codes[rows]]
    folds = np.full(cases.n_cases, -1)
    folds[cases.ids[rows]] = turns % n_folds
    return np.where(codes >= 0, folds[cases.ids], -1)


def hold_out(
    codes: Array, cases: Cases, fraction: float, rng: np.random.RandomState
) -> Array:
    """Mask a fraction, rounded down, of the whole cases of each class."""
    rows = _leaders(codes, cases, None)
    quotas = np.floor(fraction * np.bincount(codes[rows]))
    held = rows[stratified_sample(codes[rows], quotas, rng)]
    return np.isin(cases.ids, cases.ids[held])


def _leaders(codes: Array, cases: Cases, keys: Array | None) -> Array:
    """List a row of each case that takes part: one of the rarest class that it has."""
    rows = np.flatnonzero(codes >= 0)
    if keys is not None:
        rows = rows[np.lexsort([codes[rows], keys[rows]])]
    if cases.are_rows:
        return rows
    order = np.argsort(np.bincount(codes[rows])[codes[rows]], kind="stable")
    return rows[np.sort(order[np.unique(cases.ids[rows[order]], return_index=True)[1]])]


def _stratified(count: int, codes: Array, cases: Cases, seed: int | None) -> Array:
    """Number the fold of each row that takes part."""
    rows = np.flatnonzero(codes >= 0)
    cases, classes = cases.take(rows), codes[rows]
    firsts = np.unique(cases.ids, return_index=True)[1]
    if cases.groups is None:
        if cases.n_copies and np.bincount(classes[firsts]).max() < count:
            raise ValueError(
                f"X has only {cases.n_cases} rows that are not copies of another, too "
                f"few for cv={count} folds. Lower cv, or add rows."
            )
        splitter = StratifiedKFold(count, shuffle=seed is not None, random_state=seed)
        splits, units = splitter.split(firsts, classes[firsts]), cases.ids
    else:
        if cases.n_cases < count:
            raise ValueError(
                f"groups has {cases.n_cases} distinct values, too few for cv={count} "
                "folds. Lower cv, or use finer groups."
            )
        order = np.arange(len(firsts))
        if seed is not None:  # its own shuffle loses the stratification in 1.6
            order = np.random.RandomState(seed).permutation(order)
        if len(order) > _BUNDLES:
            order = order[np.argsort(classes[firsts[order]], kind="stable")]
        bundles = np.argsort(order)[cases.ids] % _BUNDLES
        splits = StratifiedGroupKFold(count).split(rows, classes, bundles)
        units = np.arange(len(rows))
    of_unit, numbers = np.empty(len(rows), dtype=np.intp), np.full(len(codes), -1)
    for fold, (_, test) in enumerate(splits):
        of_unit[test] = fold
    numbers[rows] = of_unit[units]
    return numbers


def _warn_of_split_cases(folds: list[Split], cases: Cases) -> None:
    leaks = [np.isin(cases.ids[test], cases.ids[train]) for train, test in folds]
    if (share := np.concatenate(leaks).mean()) > _TOLERATED_LEAK:
        relative = (
            "a copy" if cases.groups is None else "a copy or a row of their group"
        )
        warn(
            f"cv splits cases: {share:.0%} of the held-out rows have {relative} among "
            "the training rows, so noise may pass for signal. Pass a number as cv, "
            "which keeps copies and groups together."
        )
