"""The paper's rules on worked examples, and C4.5's pruning on published figures."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_discern.trees._benefit import attribute, errors_avoided, information_gains
from sklearn_discern.trees._nodes import cut, lay_out_binary, subtree_sums
from sklearn_discern.trees.c45._pruning import collapsed_nodes, predicted_errors

WEKA = json.loads((Path(__file__).parents[1] / "data" / "c45.json").read_text())
A, B, C = range(3)


def split(feature, left, right):
    return {"feature": feature, "left": left, "right": right}


def flatten(tree):
    """Number a nested tree breadth first: a left child is not next to its parent."""
    queue, left, features = [tree], [], []
    for node in queue:
        is_split = isinstance(node, dict)
        left.append(len(queue) if is_split else -1)
        features.append(node["feature"] if is_split else 0)
        queue += [node["left"], node["right"]] if is_split else []
    left = np.array(left)
    nodes = lay_out_binary([left], [left + 1])
    width = len(queue[-1])
    own = [[0] * width if isinstance(node, dict) else node for node in queue]
    return nodes, np.array(features), subtree_sums(nodes, np.array(own, dtype=float))


def nest(nodes, features, counts, node=0):
    children = [c for parents, below in nodes.branches for c in below[parents == node]]
    if not children:
        return counts[node].tolist()
    return split(features[node], *(nest(nodes, features, counts, c) for c in children))


def class_benefits(tree, attribution, evaluated=None):
    nodes, features, counts = flatten(tree)
    labels = counts.argmax(axis=1)
    counts = counts if evaluated is None else flatten(evaluated)[2]
    own = errors_avoided(nodes, counts, labels)
    by_node, credited = attribute(nodes, features, own, attribution)
    return np.array(
        [by_node[credited[features[credited] == j]].sum(axis=0) for j in (A, B, C)]
    ).T


WORKED = {
    # As a leaf, [10, 8] makes 8 errors; the split leaves 1 + 2.
    "beta less gamma": (split(A, [8, 1], [2, 7]), [5, 0, 0], [5, 0, 0]),
    "no label changes": (split(A, [8, 1], [3, 2]), [0, 0, 0], [0, 0, 0]),
    # Errors: 12 as a leaf, 5 + 3 after A, 1 + 3 after B.
    "a parent adds its children": (
        split(A, split(B, [10, 1], [0, 4]), [3, 7]),
        [8, 4, 0],
        [4, 4, 0],
    ),
    # Errors: 15, then 9, 3 and 0. The lower A is already inside the upper one.
    "repeated down a path": (
        split(A, [0, 6], split(B, [0, 6], split(A, [20, 0], [0, 3]))),
        [15, 9, 0],
        [9, 6, 0],
    ),
    # Errors: 12, then 2 + 3; the two Bs remove 2 and 3.
    "repeated across branches": (
        split(A, split(B, [9, 0], [0, 2]), split(B, [3, 0], [0, 10])),
        [12, 5, 0],
        [7, 5, 0],
    ),
    # Errors: 14, then 3 + 4. Left, B removes 2 and the B under it 1; right, C
    # removes 3 and the B under it 1.
    "repeated both ways": (
        split(
            A,
            split(B, [0, 2], split(B, [10, 0], [0, 1])),
            split(C, [3, 0], split(B, [1, 0], [0, 12])),
        ),
        [14, 4, 4],
        [7, 4, 3],
    ),
    # A removes no error by itself, but nothing works without it.
    "exclusive or": (
        split(A, split(B, [5, 0], [0, 5]), split(B, [0, 5], [5, 0])),
        [10, 10, 0],
        [0, 10, 0],
    ),
    "no split": ([3, 4], [0, 0, 0], [0, 0, 0]),
}


@pytest.mark.parametrize(
    ("tree", "by_subtree", "by_split"), WORKED.values(), ids=WORKED
)
def test_worked_example(tree, by_subtree, by_split):
    assert_array_equal(class_benefits(tree, "subtree").sum(axis=0), by_subtree)
    assert_array_equal(class_benefits(tree, "split").sum(axis=0), by_split)


def test_a_split_trades_rows_of_one_class_for_rows_of_another():
    assert_array_equal(class_benefits(split(A, [8, 1], [2, 7]), "split")[:, A], [-2, 7])


def test_unseen_rows_keep_the_training_labels_and_can_show_harm():
    table = class_benefits(split(A, [8, 1], [2, 7]), "split", split(A, [0, 9], [5, 1]))
    assert_array_equal(table[:, A], [-5, 1])


def test_information_gain_of_quinlans_windy_test():
    nodes, _, counts = flatten(split(A, [3, 3], [6, 2]))
    assert information_gains(nodes, counts) / 14 == pytest.approx([0.048], abs=5e-4)


@pytest.mark.parametrize(
    ("errors", "size", "bound"),
    [(0, 6, 0.206), (0, 9, 0.143), (0, 1, 0.750), (1, 16, 0.157)],
)
def test_quinlans_bounds(errors, size, bound):
    cost = predicted_errors(np.array([errors]), np.array([size]), 0.25)
    assert cost / size == pytest.approx([bound], abs=5e-4)


def test_bounds_are_wekas_given_its_deviate():
    sizes, errors, added = np.array(WEKA["add_errs"]).T
    # Where E + 0.5 >= N, Weka adds all of N - E and C4.5 adds 0.67 of it.
    same = (errors + 0.5 < sizes) | (errors < 1) | (errors == sizes)
    assert same.sum() > 20
    costs = predicted_errors(errors, sizes, 0.25, deviate=0.6744897502)
    assert_allclose((costs - errors)[same], added[same], atol=1e-6)


def test_bound_of_a_leaf_that_is_nearly_all_errors():
    cost = predicted_errors(np.array([2.8]), np.array([3.0]), 0.25)
    assert cost == pytest.approx([2.8 + 0.67 * 0.2])


@pytest.mark.parametrize("name", WEKA["trees"])
def test_pruning_gives_wekas_trees(name):
    nodes, features, counts = flatten(WEKA["trees"][name]["unpruned"])
    collapsed = collapsed_nodes(nodes, counts, counts.argmax(axis=1), 0.25)
    pruned = nest(cut(nodes, collapsed)[0], features, counts)
    assert pruned == WEKA["trees"][name]["no_subtree_raising"]


def test_the_highest_collapsed_node_stands_in_for_all_below():
    nodes, _, _ = flatten(split(A, [1], split(B, [1], split(C, [1], [1]))))
    collapsed = np.isin(np.arange(7), [2, 4])
    assert_array_equal(cut(nodes, collapsed)[1], [0, 1, 2, 2, 2, 2, 2])
