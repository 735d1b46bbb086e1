"""Read and measure the boosted trees of scikit-learn, LightGBM and XGBoost.

The libraries disagree on what an inner node stores, so only the leaves are read. A
reading is trusted once it has reproduced the model's margins and probabilities.
"""

import json
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.utils import check_array

from .._engine.blocks import Rows, batches
from .._input.labels import locate_labels
from .._input.slicing import take_rows
from .._models.boosters import booster_of, xgboost_rounds, xgboost_rows
from .._models.model import Model, read_model
from .._models.predictor import check_classifier, probabilities
from .._progress import run_tasks
from .._typing import Array, Matrix
from ._benefit import (
    MAX_POINTS,
    Benefits,
    Plan,
    attribute,
    contrasts,
    mean_over_classes,
    separation_added,
    sigmoid_slopes,
    softmax_slopes,
)
from ._nodes import (
    Trees,
    depth_sums,
    lay_out_binary,
    leaf_means,
    mean_depths,
    subtree_sums,
)

# XGBoost adds up its trees in float32.
_TOLERANCE = 1e-4

# About this many rows check that a model has been read rightly.
_CHECKED_ROWS = 128

# Every block of rows walks all the trees, so beyond this width it gets no shorter.
_WIDEST_ROW = 1024


class Booster(NamedTuple):
    """Trees that add up to margins, which a sigmoid or softmax makes probabilities."""

    margins: list[Trees]  # the trees of each margin; two classes may share one margin
    base: Array  # the margins of a row that stops at every root
    is_softmax: bool
    route: Callable[[Matrix], Array]  # from rows to their leaves, as rows x trees


class _Tree(NamedTuple):
    """What one tree adds to one margin."""

    number: int  # its place among the model's trees
    margin: int
    left: Array  # -1 at a leaf
    right: Array
    features: Array
    values: Array  # these and the weights count only at the leaves
    weights: Array


class _Reading(NamedTuple):
    """What a library's reader finds."""

    trees: list[_Tree]
    route: Callable[[Matrix], Array]
    own_margins: Callable[[Matrix], Array]
    scale: float = 1.0  # from the model's margins to log-odds
    one_against_rest: bool = False


def is_booster(model: Any) -> bool:
    """Tell whether a model, fitted or not, is of a kind that can be read here."""
    return _reader(model) is not None


def measure_booster(
    model: Model, rows: Rows, plan: Plan, n_jobs: int | None
) -> Benefits:
    """Add up, over all the trees, the separation that their splits give some rows.

    The blocks of rows, and so the sums, do not depend on the number of jobs.
    """
    booster = _read_booster(model, spread_sample(rows))
    margins = [replace(x, features=plan.columns[x.features]) for x in booster.margins]
    codes, weights = np.maximum(rows.codes, 0), rows.row_weights * (rows.codes >= 0)
    sizes = np.bincount(codes, weights, rows.n_classes)
    n_trees = sum(len(trees.numbers) for trees in margins)
    per_row = n_trees + (MAX_POINTS * rows.n_classes if booster.is_softmax else 0)
    task = partial(
        _measure_block, booster._replace(margins=margins), plan, sizes, rows.X
    )
    tasks = [
        partial(task, block, codes[block], weights[block])
        for block in batches(len(codes), min(per_row, _WIDEST_ROW))
    ]
    by_class = np.zeros((rows.n_classes, plan.width))
    by_node = [np.zeros(len(trees.features)) for trees in margins]
    for table, at_nodes in run_tasks(tasks, n_jobs):
        by_class += table
        by_node = list(map(np.add, by_node, at_nodes))
    unknown = np.full(plan.width, np.nan)
    return Benefits(
        benefits=mean_over_classes(by_class, sizes > 0),
        spread=unknown,
        class_benefits=by_class,
        gains=unknown.copy(),
        min_depths=mean_depths([depth_sums(x, plan.width) for x in margins], n_trees),
        node_benefits=_by_tree(margins, by_node),
        leaf_maps=[],
    )


def _measure_block(
    booster: Booster,
    plan: Plan,
    sizes: Array,
    X: Matrix,
    block: slice,
    codes: Array,
    weights: Array,
) -> tuple[Array, list[Array]]:
    """Return a block's part of the benefits: by class and feature, and by node."""
    reached = _reached(booster, take_rows(X, np.arange(block.start, block.stop)))
    margins = booster.base + _leaf_sums(booster, reached)
    row_contrasts = contrasts(
        weights[:, None] * (codes[:, None] == range(len(sizes))), sizes
    )

    table, by_node = np.zeros((plan.width, len(sizes))), []
    all_rates = _rates(booster, margins, row_contrasts)
    for trees, leaves, rates in zip(booster.margins, reached, all_rates, strict=True):
        rates = subtree_sums(trees.nodes, leaves.T @ rates)
        own = separation_added(trees.nodes, rates, trees.values)
        own, at = attribute(trees.nodes, trees.features, own, plan.attribution)
        np.add.at(table, trees.features[at], own[at])
        by_node.append(own.sum(axis=1) / min(own.shape[1], np.count_nonzero(sizes)))
    return table.T, by_node


def _reached(booster: Booster, X: Matrix) -> list[Matrix]:
    """Mark the leaves that the rows reach: sparse, rows x nodes, for each margin."""
    leaves, marks = booster.route(X).astype(np.int32, copy=False), []
    for trees in booster.margins:
        is_all = len(trees.numbers) == leaves.shape[1]
        ends = leaves if is_all else leaves[:, trees.numbers]
        ends = np.add(ends, trees.nodes.roots.astype(np.int32), order="C")
        starts = np.arange(0, ends.size + 1, ends.shape[1], dtype=np.int32)
        arrays = np.ones(ends.size), ends.ravel(), starts
        marks.append(sparse.csr_array(arrays, (len(ends), len(trees.features))))
    return marks


def _leaf_sums(booster: Booster, reached: list[Matrix]) -> Array:
    """Add up the values of each row's leaves, in the shape (n_rows, n_margins)."""
    pairs = zip(booster.margins, reached, strict=True)
    return np.hstack([leaves @ trees.values for trees, leaves in pairs])


def _rates(booster: Booster, margins: Array, row_contrasts: Array) -> Iterator[Array]:
    """Yield, for each margin, the separation that a unit of it is worth in each row.

    Each is rows x classes, or one column if two classes share the margin: their
    separations are then equal.
    """
    if booster.is_softmax:
        return (
            row_contrasts * slopes for slopes in softmax_slopes(booster.base, margins)
        )
    width = margins.shape[1]
    rates = row_contrasts[:, -width:] * sigmoid_slopes(booster.base, margins)
    return (rates * (np.arange(width) == j) for j in range(width))


def _by_tree(margins: list[Trees], by_node: list[Array]) -> list[Array]:
    """Put the trees back in the model's order. One tree may serve every margin."""
    found: dict[int, Array] = {}
    for trees, values in zip(margins, by_node, strict=True):
        pieces = np.split(values, trees.nodes.roots[1:])
        for number, piece in zip(trees.numbers, pieces, strict=True):
            found[number] = found.get(number, 0) + piece
    return [found[number] for number in sorted(found)]


def _read_booster(whole: Model, X: Matrix) -> Booster:
    """Read a fitted booster, and check the reading on a few of its own rows."""
    check_classifier(whole, fitted=True)
    model = whole.final
    # Bad rows get the model's own error.
    own_probabilities = probabilities(read_model(model, whole.labels), X)
    try:
        reading = _reader(model)(model)
        booster = _assemble(reading)
        sums = _leaf_sums(booster, _reached(booster, X))
    except (AttributeError, LookupError) as error:
        raise unreadable(model, "it stores its trees in an unknown form") from error
    own_margins = reading.scale * reading.own_margins(X).reshape(len(sums), -1)
    # Whatever the model starts from must be the same for every row.
    base = np.median(own_margins - sums, axis=0)
    if not agree(base + sums, own_margins):
        raise unreadable(model, "its trees do not add up to its own margins")
    if not agree(_probabilities(base + sums, booster.is_softmax), own_probabilities):
        raise unreadable(model, "its margins do not give its own probabilities")
    return booster._replace(base=base)


def spread_sample(rows: Rows) -> Matrix:
    """Return a few rows, from all through X."""
    n_rows = len(rows.codes)
    return take_rows(rows.X, np.arange(0, n_rows, max(1, n_rows // _CHECKED_ROWS)))


def agree(rebuilt: Array, own: Array) -> bool:
    """Tell whether what was rebuilt from the trees is what the model gives."""
    if rebuilt.shape != own.shape:
        return False
    return bool(np.abs(rebuilt - own).max() <= _TOLERANCE * max(1, np.abs(own).max()))


def unreadable(model: Any, cause: str) -> ValueError:
    """Word the refusal of a model that is of a known kind, but cannot be read."""
    return ValueError(
        f"Tree benefit cannot read this {type(model).__name__}: {cause}. It has an "
        "option, or is from a version, that is not supported. Use "
        "SeparationImportance, which works with any classifier."
    )


def _assemble(reading: _Reading) -> Booster:
    """Group the trees by margin. The base is left at zero."""
    groups: dict[int, list[_Tree]] = {}
    for tree in reading.trees:
        groups.setdefault(tree.margin, []).append(tree)
    margins = [_join(groups[j], reading.scale) for j in range(len(groups))]
    is_softmax = len(margins) > 1 and not reading.one_against_rest
    return Booster(margins, np.zeros(len(margins)), is_softmax, reading.route)


def _join(trees: list[_Tree], scale: float) -> Trees:
    """Lay out the trees of one margin, and give each split its leaves' mean value.

    Values are measured from that of the root.
    """
    numbers, _, lefts, rights, *others = zip(*trees, strict=True)
    nodes = lay_out_binary(lefts, rights)
    features, values, weights = map(np.concatenate, others)
    values = leaf_means(nodes, scale * values, weights.astype(float))
    values -= values[nodes.roots][nodes.owners]
    features[nodes.is_leaf] = 0
    return Trees(np.array(numbers), nodes, features, values[:, None])


def _probabilities(margins: Array, is_softmax: bool) -> Array:
    """Turn margins into probabilities, of shape (n_rows, n_classes)."""
    if is_softmax:
        return softmax(margins, axis=1)
    return expit(np.hstack([-margins, margins]) if margins.shape[1] == 1 else margins)


def _from_sklearn(number: int, margin: int, tree: Any, values: Array) -> _Tree:
    shape = tree.children_left, tree.children_right, tree.feature
    return _Tree(number, margin, *shape, values, tree.weighted_n_node_samples)


def _route_sklearn(members: list[Any], checks: bool, X: Matrix) -> Array:
    """Return each row's leaf in each tree, of shape (n_rows, n_trees)."""
    X = check_array(X, accept_sparse="csr", dtype=np.float32, ensure_all_finite=False)
    return np.array([tree.apply(X, check_input=checks) for tree in members]).T


def _read_gradient_boosting(model: Any) -> _Reading:
    """Each iteration has a regression tree for each margin."""
    members, width = list(model.estimators_.ravel()), model.estimators_.shape[1]
    trees = [
        _from_sklearn(t, t % width, tree, model.learning_rate * tree.value[:, 0, 0])
        for t, tree in enumerate(member.tree_ for member in members)
    ]
    route = partial(_route_sklearn, members, False)
    scale = 2 if model.loss == "exponential" else 1
    return _Reading(trees, route, model.decision_function, scale)


def _read_adaboost(model: Any) -> _Reading:
    """Each tree votes for the class of its leaf, and against the others."""
    n_classes, trees = len(model.classes_), []
    says = model.estimator_weights_ / model.estimator_weights_.sum()
    for t, member in enumerate(model.estimators_):
        labels = member.classes_[member.tree_.value[:, 0].argmax(axis=1)]
        chosen = locate_labels(labels, model.classes_) == np.arange(n_classes)[:, None]
        votes = says[t] * np.where(chosen, 1, -1 / (n_classes - 1))
        margins = [votes[1] - votes[0]] if n_classes == 2 else votes
        trees += [_from_sklearn(t, j, member.tree_, v) for j, v in enumerate(margins)]
    route = partial(_route_sklearn, model.estimators_, True)
    return _Reading(trees, route, model.decision_function, 1 / (n_classes - 1))


def _read_histogram(model: Any) -> _Reading:
    """This model has no public view of its trees, and no `apply`."""
    columns = np.arange(model.n_features_in_)
    if model.is_categorical_ is not None:  # it moves the categorical columns first
        columns = np.argsort(~model.is_categorical_, kind="stable")
    trees: list[_Tree] = []
    finders = []
    for iteration in model._predictors:
        for margin, predictor in enumerate(iteration):
            nodes = predictor.nodes
            left = np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.intp))
            shape = left, nodes["right"], columns[nodes["feature_idx"]]
            trees.append(
                _Tree(len(trees), margin, *shape, nodes["value"], nodes["count"])
            )
            # A copy whose values are its nodes' numbers predicts a row's leaf.
            finders.append(finder := copy(predictor))
            finder.nodes = nodes.copy()
            finder.nodes["value"] = np.arange(len(nodes))
    route = partial(_route_histogram, model, finders)
    return _Reading(trees, route, model.decision_function)


def _route_histogram(model: Any, finders: list[Any], X: Matrix) -> Array:
    X = model._preprocess_X(X, reset=False)
    bitsets, places = model._bin_mapper.make_known_categories_bitsets()
    options = {"known_cat_bitsets": bitsets, "f_idx_map": places, "n_threads": 1}
    leaves = np.empty((len(finders), len(X)), dtype=np.int32)
    for t, finder in enumerate(finders):
        leaves[t] = finder.predict(X, **options)
    return leaves.T


def _read_lightgbm(model: Any) -> _Reading:
    """Read the model's text form, which is flat, exact and quick to make."""
    text = booster_of(model).model_to_string().partition("\nend of trees")[0]
    header, *blocks = (
        dict(line.partition("=")[::2] for line in block.split("\n"))
        for block in text.split("\nTree=")
    )
    if any(block.get("is_linear") == "1" for block in blocks):
        raise unreadable(model, "with linear_tree, a leaf has no single value")
    width = int(header["num_tree_per_iteration"])
    trees = [_lightgbm_tree(t, t % width, block) for t, block in enumerate(blocks)]
    objective, *settings = header.get("objective", "custom").split()
    scale = float(dict(x.partition(":")[::2] for x in settings).get("sigmoid", 1))
    if "average_output" in header:
        scale *= width / len(trees)
    n_splits = np.array([len(tree.left) // 2 for tree in trees], dtype=np.int32)
    return _Reading(
        trees,
        partial(_route_lightgbm, model, n_splits),
        partial(model.predict, raw_score=True),
        scale,
        one_against_rest=objective == "multiclassova",
    )


def _lightgbm_tree(number: int, margin: int, block: dict[str, str]) -> _Tree:
    """Number the splits first and then the leaves, which LightGBM numbers apart."""

    def read(name: str, kind: type = int) -> Array:
        return np.array(block[name].split(), dtype=kind)

    values = read("leaf_value", float)
    at_splits, at_leaves = np.zeros(len(values) - 1), np.full(len(values), -1)
    left, right = (
        np.concatenate([np.where(x < 0, len(at_splits) + ~x, x), at_leaves])
        for x in (read("left_child"), read("right_child"))
    )
    weights = read("leaf_count") if len(at_splits) else np.ones(1)
    return _Tree(
        number,
        margin,
        left,
        right,
        np.concatenate([read("split_feature"), at_leaves]),
        np.concatenate([at_splits, values]),
        np.concatenate([at_splits, weights]),
    )


def _route_lightgbm(model: Any, n_splits: Array, X: Matrix) -> Array:
    return model.predict(X, pred_leaf=True).reshape(-1, len(n_splits)) + n_splits


def _read_xgboost(model: Any) -> _Reading:
    """Read the model's JSON form, up to its best iteration."""
    booster = booster_of(model)
    stored = json.loads(booster.save_raw("json"))
    version = stored["version"][:2]
    stored = stored["learner"]["gradient_booster"]
    if stored["name"] == "gblinear":
        raise unreadable(model, "with booster='gblinear' it has no trees")
    forest = stored.get("gbtree", stored)["model"]
    stop = forest["iteration_indptr"][xgboost_rounds(booster)[1] or -1]
    dropout = stored.get("weight_drop") or forest.get("weight_drop") or [1] * stop
    trees = []
    for t, tree in enumerate(forest["trees"][:stop]):
        width = int(tree["tree_param"]["size_leaf_vector"])
        if width > 1 and version < [3, 2]:
            raise unreadable(model, "multi_output_tree needs XGBoost 3.2 or later")
        names = "left_children", "right_children", "split_indices", "sum_hessian"
        left, right, features, weights = (np.array(tree[name]) for name in names)
        values = np.array([tree["split_conditions"]], dtype=float)
        if width > 1:
            places = np.where(left < 0, right, 0)
            values = np.reshape(tree["leaf_weights"], (-1, width))[places].T
        values = np.where(left < 0, values, 0) * dropout[t]
        for j, added in enumerate(values, forest["tree_info"][t]):
            trees.append(_Tree(t, j, left, right, features, added, weights))
    route = partial(_ask_xgboost, model, "pred_leaf")
    return _Reading(trees, route, partial(_ask_xgboost, model, "output_margin"))


def _ask_xgboost(model: Any, option: str, X: Matrix) -> Array:
    """Predict leaves or margins, as `option` says, with a line for each row."""
    booster, rows = booster_of(model), xgboost_rows(model, X)
    found = booster.predict(
        rows,
        iteration_range=xgboost_rounds(booster),
        validate_features=False,
        **{option: True},
    )
    return found.reshape(rows.num_row(), -1)


# By package and class, since LightGBM and XGBoost are never imported.
_READERS = {
    ("sklearn", "GradientBoostingClassifier"): _read_gradient_boosting,
    ("sklearn", "HistGradientBoostingClassifier"): _read_histogram,
    ("sklearn", "AdaBoostClassifier"): _read_adaboost,
    ("lightgbm", "LGBMClassifier"): _read_lightgbm,
    ("lightgbm", "Booster"): _read_lightgbm,
    ("xgboost", "XGBClassifier"): _read_xgboost,
    ("xgboost", "Booster"): _read_xgboost,
}


def _reader(model: Any) -> Any:
    """Find the reader of the model's class or of a base class, or None."""
    kinds = ((x.__module__.split(".")[0], x.__name__) for x in type(model).__mro__)
    return next((_READERS[kind] for kind in kinds if kind in _READERS), None)
