"""Read scikit-learn's trees, forests and bagged trees as plain arrays."""

from typing import Any, NamedTuple

import numpy as np
import sklearn
from scipy import sparse
from sklearn.base import is_regressor
from sklearn.ensemble import (
    BaggingClassifier,
    ExtraTreesClassifier,
    RandomForestClassifier,
)
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_array

from .._engine.blocks import has_nan
from .._typing import Array, Matrix
from ._nodes import Nodes, lay_out

_FORESTS = (RandomForestClassifier, ExtraTreesClassifier)

# Trees are read in batches of about this many cells (nodes x classes, plus rows):
# enough to spread NumPy's cost per call, and few enough to stay in the cache.
_BATCH_CELLS = 2**18


class Batch(NamedTuple):
    """Consecutive trees of a model, their nodes laid end to end."""

    trees: slice
    nodes: Nodes
    owners: Array  # each node's tree, counted from the first of the batch
    features: Array  # the model's input column that each split tests
    labels: Array  # the class that each node would predict as a leaf
    counts: Array  # nodes x classes, as stored: wrong under monotonic constraints
    weights: Array  # the total weight of each node's training rows
    n_rows: Array  # the number of those rows
    impurities: Array


def check_supported(model: Any) -> None:
    """Refuse a model, fitted or not, that is not made of classification trees."""
    name = type(model).__name__
    if isinstance(model, BaggingClassifier) and model.estimator is not None:
        if isinstance(model.estimator, DecisionTreeClassifier):
            return
        name += f" of {type(model.estimator).__name__}"
    elif isinstance(model, (DecisionTreeClassifier, BaggingClassifier, *_FORESTS)):
        if getattr(model, "n_outputs_", 1) > 1:
            raise ValueError(
                f"The {name} is multi-output, but tree benefit counts the errors of "
                "one label. Fit a model for each column of y, and inspect each."
            )
        return
    raise TypeError(
        f"Tree benefit cannot inspect {name}: {_objection(model)}. Use a "
        "DecisionTreeClassifier, RandomForestClassifier, ExtraTreesClassifier or "
        "BaggingClassifier of trees; for any other model, use "
        "sklearn.inspection.permutation_importance."
    )


def _objection(model: Any) -> str:
    if hasattr(model, "__sklearn_tags__") and is_regressor(model):
        return "a regressor has no misclassified rows to count"
    if any(mark in type(model).__name__ for mark in ("Boost", "XGB", "LGBM")):
        return "boosted trees correct one another, and do not each classify the rows"
    return "it is not made of classification trees"


def trees_of(model: Any) -> list[Any]:
    """List the fitted trees of a model."""
    return [model] if isinstance(model, DecisionTreeClassifier) else model.estimators_


def tree_option(model: Any, name: str) -> Any:
    """Return a parameter of the model's trees, or None if they have no such one."""
    bagged = isinstance(model, BaggingClassifier)
    return getattr(model.estimator if bagged else model, name, None)


def is_constrained(model: Any) -> bool:
    """Tell whether monotonic constraints may have clipped the stored counts."""
    constraints = tree_option(model, "monotonic_cst")
    return constraints is not None and bool(np.any(constraints))


def draws_rows(model: Any) -> bool:
    """Tell whether each tree is fitted on its own draw of the rows."""
    return isinstance(model, BaggingClassifier) or getattr(model, "bootstrap", False)


def class_weights(model: Any, totals: Array) -> Array:
    """Apply the model's `class_weight` to classes whose rows weigh `totals`."""
    option = tree_option(model, "class_weight")
    if isinstance(option, str):
        even_share = totals.sum() / np.count_nonzero(totals)
        return even_share / np.where(totals > 0, totals, np.inf)
    # The trees of a BaggingClassifier know the classes by number.
    bagged = isinstance(model, BaggingClassifier)
    keys = range(len(totals)) if bagged else model.classes_.tolist()
    return np.array([(option or {}).get(key, 1) for key in keys], dtype=float)


def route(model: Any, X: Matrix) -> Array:
    """Return the leaf that each row reaches in each tree, as trees x rows."""
    if not isinstance(model, BaggingClassifier):
        return np.atleast_2d(model.apply(X).T)
    X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
    pairs = zip(model.estimators_, model.estimators_features_, strict=True)
    return np.array([tree.apply(X[:, columns]) for tree, columns in pairs])


def may_have_strayed(X: Matrix) -> bool:
    """Tell whether fitting may have put some rows in other leaves than `route` does.

    Before 1.8, scikit-learn could misplace a few rows at a split with missing values.
    """
    release = tuple(map(int, sklearn.__version__.split(".")[:2]))
    if release >= (1, 8) or sparse.issparse(X):
        return False
    return has_nan(check_array(X, ensure_all_finite=False))


def class_shares(model: Any, tree: Any) -> Array:
    """Return what each node of a tree predicts, as nodes x the model's classes."""
    stored = tree.tree_.value[:, 0]
    if stored.shape[1] == len(model.classes_):
        return stored
    shares = np.zeros((len(stored), len(model.classes_)))
    shares[:, tree.classes_.astype(int)] = stored
    return shares


def plan_batches(model: Any, n_rows: int) -> list[slice]:
    """Divide the trees into batches."""
    sizes = np.array([tree.tree_.node_count for tree in trees_of(model)])
    cells = sizes * len(model.classes_) + n_rows
    batch = (np.cumsum(cells) - cells) // _BATCH_CELLS
    starts = np.unique(batch, return_index=True)[1].tolist()
    return list(map(slice, starts, [*starts[1:], len(sizes)]))


def read_batch(model: Any, which: slice) -> Batch:
    """Copy some of the model's trees into one set of arrays."""
    trees = trees_of(model)[which]

    def joined(name: str) -> Array:
        return np.concatenate([getattr(tree.tree_, name) for tree in trees])

    sizes = np.array([tree.tree_.node_count for tree in trees])
    roots, owners = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(trees)), sizes)
    left, right = (
        np.where(children >= 0, children + roots[owners], -1)
        for children in map(joined, ("children_left", "children_right"))
    )
    features = np.maximum(joined("feature"), 0)
    if isinstance(model, BaggingClassifier):
        features = np.array(model.estimators_features_[which])[owners, features]
    shares = np.concatenate([class_shares(model, tree) for tree in trees])
    weights = joined("weighted_n_node_samples")
    return Batch(
        trees=which,
        nodes=lay_out(left, right, roots),
        owners=owners,
        features=features,
        labels=shares.argmax(axis=1),
        counts=_whole_where_close(shares * weights[:, None]),
        weights=weights,
        n_rows=joined("n_node_samples"),
        impurities=joined("impurity"),
    )


def _whole_where_close(counts: Array) -> Array:
    """Undo the rounding in a count that was stored as a fraction of its node."""
    whole = np.rint(counts)
    return np.where(np.abs(counts - whole) <= 1e-15 * whole, whole, counts)
