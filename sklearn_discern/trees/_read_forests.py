"""Read the models whose trees each classify the rows: a tree, a forest, bagging.

A single tree is treated as a forest of one.
"""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import sklearn
from scipy import sparse
from sklearn.ensemble import (
    BaggingClassifier,
    ExtraTreesClassifier,
    RandomForestClassifier,
)
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_array

from .._engine.arithmetic import adder
from .._engine.blocks import batches, has_nan
from .._models.model import read_model
from .._typing import Array, Matrix
from ._nodes import Trees, lay_out_binary
from .c45._classifier import C45Classifier
from .c45._routing import as_nodes

SINGLE_TREES = DecisionTreeClassifier, C45Classifier
FORESTS = *SINGLE_TREES, RandomForestClassifier, ExtraTreesClassifier, BaggingClassifier


@dataclass(frozen=True)
class Batch(Trees):
    """Trees whose values are class shares, with what they stored of their training."""

    labels: Array  # the class that each node would predict as a leaf
    counts: Array  # nodes x classes, as stored: wrong under monotonic constraints
    weights: Array  # the total weight of each node's training rows
    n_rows: Array  # the number of those rows


class Routes(NamedTuple):
    """Where rows end. C4.5 divides a row that lacks a tested value into parts."""

    leaves: Array  # trees x parts
    rows: Array | slice = slice(None)  # the row that each part is of
    fractions: Array | float = 1.0


def bagged_tree(member: Any) -> Any:
    """See through the resampler, if any, that a member of a bag is fitted behind."""
    if isinstance(member, SINGLE_TREES):
        return member
    model = read_model(member)
    return member if model.steps else model.final


def trees_of(model: Any) -> list[Any]:
    """List the fitted trees of a model."""
    if isinstance(model, BaggingClassifier):
        return [bagged_tree(member) for member in model.estimators_]
    return [model] if isinstance(model, SINGLE_TREES) else model.estimators_


def tree_option(model: Any, name: str) -> Any:
    """Return a parameter of the model's trees, or None if they have no such one."""
    bagged = isinstance(model, BaggingClassifier)
    return getattr(bagged_tree(model.estimator) if bagged else model, name, None)


def is_constrained(model: Any) -> bool:
    """Tell whether monotonic constraints may have clipped the stored counts."""
    constraints = tree_option(model, "monotonic_cst")
    return constraints is not None and bool(np.any(constraints))


def draws_rows(model: Any) -> bool:
    """Tell whether each tree is fitted on its own draw of the rows."""
    return isinstance(model, BaggingClassifier) or getattr(model, "bootstrap", False)


def count_draws(model: Any, n_rows: int) -> Array | None:
    """Count how often each tree drew each row, in the shape (n_trees, n_rows).

    Return None if the model cannot say, or was fitted on another number of rows.
    """
    n_trees = len(trees_of(model))
    if not draws_rows(model):
        return np.broadcast_to(1, (n_trees, n_rows))
    draws = getattr(model, "estimators_samples_", ())
    # After a warm start, bagging knows only the draws of its newest trees. Rows that
    # are appended to the training rows are in no draw, so only their number shows them.
    if len(draws) != n_trees or model._n_samples != n_rows:
        return None
    return np.array([np.bincount(x, minlength=n_rows).astype(np.int32) for x in draws])


def _is_since(*release: int) -> bool:
    """Tell whether scikit-learn is of some release, or a later one."""
    return tuple(map(int, sklearn.__version__.split(".")[:2])) >= release


def weight_of_a_draw(model: Any) -> float:
    """Return the weight that each row stored in the trees stands for.

    Weights set the odds of a draw, in bagging from scikit-learn 1.8 and in forests
    from 1.9. Before that they went to the trees, whose counts then hold them.
    """
    is_bagging = isinstance(model, BaggingClassifier)
    if not (draws_rows(model) and _is_since(1, 8 if is_bagging else 9)):
        return 1.0
    odds = model._sample_weight
    # A fraction in `max_samples` is one of the total weight, not of the rows.
    is_fraction = not isinstance(model.max_samples, Integral | None)
    return 1.0 if odds is None or is_fraction else float(odds.mean())


def class_weights(model: Any, codes: Array, weights: Array) -> Array:
    """Apply the model's `class_weight` to some rows, and return it for each class."""
    option, n_classes = tree_option(model, "class_weight"), len(model.classes_)
    bagged = isinstance(model, BaggingClassifier)
    if isinstance(option, str):
        # Trees balance numbers of rows; only the forests that draw by weight do not.
        by_weight = not (bagged or isinstance(model, SINGLE_TREES)) and _is_since(1, 9)
        sizes = np.bincount(codes, weights if by_weight else None, n_classes)
        even_share = sizes.sum() / np.count_nonzero(sizes)
        return even_share / np.where(sizes > 0, sizes, np.inf)
    # The trees of a BaggingClassifier know the classes by number.
    keys = range(n_classes) if bagged else model.classes_.tolist()
    return np.array([(option or {}).get(key, 1) for key in keys], dtype=float)


def route(model: Any, X: Matrix) -> Routes:
    """Send rows, as the model takes them, down every tree."""
    if isinstance(model, C45Classifier):
        rows, leaves, fractions = model._route(X)
        return Routes(leaves[None], rows, fractions)
    if not isinstance(model, BaggingClassifier):
        return Routes(np.atleast_2d(model.apply(X).T))
    X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
    pairs = zip(trees_of(model), model.estimators_features_, strict=True)
    return Routes(np.array([tree.apply(X[:, columns]) for tree, columns in pairs]))


def may_misplace_rows(model: Any, X: Matrix) -> bool:
    """Tell whether fitting may have put some rows in other leaves than `route` does.

    Before 1.8, scikit-learn could misplace a few rows at a split with missing values.
    """
    if _is_since(1, 8) or sparse.issparse(X) or isinstance(model, C45Classifier):
        return False
    return has_nan(check_array(X, ensure_all_finite=False))


def vote(model: Any, X: Matrix, leaf_maps: list[Array]) -> Array:
    """Average the trees' class shares, through the leaf maps if they are pruned."""
    routes = route(model, X)
    votes = np.zeros((routes.leaves.shape[1], len(model.classes_)))
    for t, tree in enumerate(trees_of(model)):
        ends = leaf_maps[t][routes.leaves[t]] if leaf_maps else routes.leaves[t]
        votes += _class_shares(model, tree)[ends]
    if not isinstance(routes.rows, slice):
        votes = adder(routes.rows, np.asarray(routes.fractions)) @ votes
    return votes / len(routes.leaves)


def tree_batches(model: Any, n_rows: int) -> list[slice]:
    """Divide the trees into batches, by the cells of their counts and their rows."""
    trees = trees_of(model)
    n_nodes = max(len(tree.tree_.feature) for tree in trees)
    return list(batches(len(trees), n_nodes * len(model.classes_) + n_rows))


def read_batch(model: Any, which: slice) -> Batch:
    """Copy some of the model's trees into one set of arrays."""
    if isinstance(model, C45Classifier):
        return _read_c45(model.tree_)
    trees = trees_of(model)[which]

    def each(name: str) -> list[Array]:
        return [getattr(tree.tree_, name) for tree in trees]

    nodes = lay_out_binary(each("children_left"), each("children_right"))
    features = np.maximum(np.concatenate(each("feature")), 0)
    if isinstance(model, BaggingClassifier):
        columns = model.estimators_features_[which]
        starts = np.cumsum([0, *map(len, columns)])
        features = np.concatenate(columns)[starts[nodes.owners] + features]
    shares = np.concatenate([_class_shares(model, tree) for tree in trees])
    weights = np.concatenate(each("weighted_n_node_samples"))
    return Batch(
        numbers=np.arange(which.start, which.stop),
        nodes=nodes,
        features=features,
        values=shares,
        labels=shares.argmax(axis=1),
        counts=_whole_where_close(shares * weights[:, None]),
        weights=weights,
        n_rows=np.concatenate(each("n_node_samples")),
    )


def _read_c45(tree: Any) -> Batch:
    """Read the `tree_` of a C45Classifier as a batch of one."""
    weights = tree.counts.sum(axis=1)
    return Batch(
        numbers=np.arange(1),
        nodes=as_nodes(tree),
        features=np.maximum(tree.feature, 0),
        values=tree.proba,
        labels=tree.proba.argmax(axis=1),
        counts=tree.counts,
        weights=weights,
        n_rows=weights,  # to C4.5, a weight is a number of rows
    )


def _class_shares(model: Any, tree: Any) -> Array:
    """Return what each node of a tree predicts, as nodes x the model's classes."""
    is_c45 = isinstance(tree, C45Classifier)
    stored = tree.tree_.proba if is_c45 else tree.tree_.value[:, 0]
    if stored.shape[1] == len(model.classes_):
        return stored
    shares = np.zeros((len(stored), len(model.classes_)))
    shares[:, tree.classes_.astype(int)] = stored
    return shares


def _whole_where_close(counts: Array) -> Array:
    """Undo the rounding in a count that was stored as a fraction of its node."""
    whole = np.rint(counts)
    return np.where(np.abs(counts - whole) <= 1e-15 * whole, whole, counts)
