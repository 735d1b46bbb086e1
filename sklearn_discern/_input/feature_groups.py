"""Options that refer to columns, and the groups of columns that act as one feature."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from scipy.stats import rankdata

from .._engine.arithmetic import divide
from .._engine.blocks import dense
from .._typing import Array, Matrix
from .options import check_size, listed, named

# "auto" joins columns whose ranks correlate more than this, on at most so many rows.
_CORRELATED, _RANKED_ROWS = 0.9, 2000

# Columns with fewer nonzero values than this among those rows may agree by chance.
_FEWEST_VALUES = 20

# The correlations of this many columns take 800 MB.
_MAX_CORRELATED_COLUMNS = 10_000


def resolve_columns(
    columns: Any, option: str, n_features: int, names: list[Any] | None
) -> Array:
    """Turn one column, several, or a boolean mask into distinct positions."""
    items = _as_list(columns)
    if len(items) == n_features and all(isinstance(x, bool | np.bool_) for x in items):
        return np.flatnonzero(items)
    positions = [_position(item, option, n_features, names) for item in items]
    return np.array(list(dict.fromkeys(positions)), dtype=np.intp)


def resolve_groups(
    feature_groups: Any, n_features: int, names: list[Any] | None
) -> Array:
    """Number the feature of each column, in the order of the features' first columns.

    A column that `feature_groups` does not list is a feature of its own.
    """
    is_named = isinstance(feature_groups, Mapping)
    leaders = np.arange(n_features)
    listings = np.zeros(n_features, dtype=int)
    for group in _as_list(feature_groups.values() if is_named else feature_groups):
        if not _is_collection(group):
            raise TypeError(
                "feature_groups must be a list of lists of columns, such as "
                f"[[0, 1], [4, 5, 6]], or a dict of such lists; it holds {group!r}."
            )
        columns = resolve_columns(group, "feature_groups", n_features, names)
        leaders[columns] = columns.min(initial=n_features)
        listings[columns] += 1
    if len(shared := np.flatnonzero(listings > 1)):
        labels = named(shared, names)
        raise ValueError(
            f"Column {listed(labels)} is in more "
            "than one of feature_groups. Merge those groups, or list it once."
        )
    return np.unique(leaders, return_inverse=True)[1]


def is_auto(feature_groups: Any) -> bool:
    """Tell whether the groups are to be found by `correlated_columns`."""
    return isinstance(feature_groups, str) and feature_groups == "auto"


def correlated_columns(values: Matrix, is_ordered: Array) -> list[Array]:
    """Group the ordered columns of a table by average linkage on |Spearman's rho|.

    A gap gets its column's mean rank. Return the positions of each group's columns.
    """
    if values.shape[0] > _RANKED_ROWS:
        rng = np.random.default_rng(0)
        values = values[rng.choice(values.shape[0], _RANKED_ROWS, replace=False)]
    n_values = np.asarray((values != 0).sum(axis=0)).ravel()
    columns = np.flatnonzero(is_ordered & (n_values >= _FEWEST_VALUES))
    if len(columns) < 2:
        return []
    remedy = "List the feature_groups yourself, or pass None."
    check_size(len(columns), _MAX_CORRELATED_COLUMNS, "columns to correlate", remedy)
    numbers = dense(values[:, columns])
    is_present = ~np.isnan(numbers)
    ranks = rankdata(np.where(is_present, numbers, np.inf), axis=0)
    centred = (ranks - (is_present.sum(axis=0) + 1) / 2) * is_present
    unit = divide(centred, np.linalg.norm(centred, axis=0))
    distances = 1 - np.abs(squareform(unit.T @ unit, checks=False))
    tree = linkage(distances.clip(0), method="average")
    clusters = fcluster(tree, 1 - _CORRELATED, criterion="distance")
    return [columns[clusters == k] for k in np.flatnonzero(np.bincount(clusters) > 1)]


def name_features(
    feature_groups: Any, column_features: Array, names: Array, known: list[Any] | None
) -> Array:
    """Name each feature by its key in a dict of groups, or else by its columns.

    `feature_groups` and `known` are what `resolve_groups` was passed, and
    `column_features` is what it returned. The columns' `names` are for display.
    """
    if feature_groups is None:
        return names
    members: list[list[str]] = [[] for _ in range(column_features.max() + 1)]
    for feature, name in zip(column_features, names, strict=True):
        members[feature].append(name)
    features = np.array([_joined(x) for x in members], dtype=object)
    if isinstance(feature_groups, Mapping):
        for name, columns in feature_groups.items():
            positions = resolve_columns(columns, "feature_groups", len(names), known)
            features[column_features[positions]] = str(name)
    return features


def _joined(names: list[str], most: int = 3) -> str:
    more = [f"{len(names) - most} more"] if len(names) > most else []
    return " + ".join([*names[:most], *more])


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if value is None:
        return []
    return list(value) if _is_collection(value) else [value]


def _position(
    column: Any, option: str, n_features: int, names: list[Any] | None
) -> int:
    if isinstance(column, str):
        if names is None:
            raise ValueError(
                f"{option} names the column {column!r}, but X has no column names. "
                "Pass a data frame (in a pipeline, call set_output), or use positions."
            )
        if column not in names:
            raise ValueError(
                f"{option} names the column {column!r}, which is not in X. Its "
                f"columns are {listed(names)}."
            )
        return names.index(column)
    if isinstance(column, bool) or not isinstance(column, Integral):
        raise TypeError(
            f"{option} must refer to columns by position or by name, or be a mask of "
            f"length {n_features}; got {column!r}."
        )
    if not -n_features <= int(column) < n_features:
        raise ValueError(
            f"{option} refers to column {column}, but X has {n_features} columns."
        )
    return int(column) % n_features
