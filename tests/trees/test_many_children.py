"""Benefit on C4.5's trees, with a branch for each level and fractional rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_discern import C45Classifier, TreeBenefitImportance

inspect = TreeBenefitImportance.from_estimator

# From Quinlan's "C4.5: Programs for Machine Learning".
GOLF = pd.DataFrame(
    {
        "outlook": ["sunny"] * 5 + ["overcast"] * 4 + ["rain"] * 5,
        "humidity": [70, 90, 85, 95, 70, 90, 78, 65, 75, 80, 70, 80, 80, 96],
        "windy": list("yynnnynynyynnn"),
    }
)
PLAY = np.array([1, 0, 0, 0, 1, 1, 1, 1, 1, 0, 0, 1, 1, 1])


def messy(seed, n=200):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "a": rng.choice([*"pqrst"], n, p=[0.3, 0.3, 0.2, 0.17, 0.03]),
            "b": rng.normal(size=n),
            "c": rng.choice([*"uvwx"], n, p=[0.5, 0.4, 0.05, 0.05]),
        }
    )
    y = frame["a"].isin(["p", "r"]) * 1 + (frame["b"] > 0.3) * (frame["c"] == "u")
    y = np.where(rng.random(n) < 0.2, rng.integers(3, size=n), y)
    return frame.mask(rng.random((n, 3)) < 0.15), y


def literal(model, X, y, attribution):
    """Follow the paper's steps, by recursion over the parts of the rows."""
    tree, table = model.tree_, np.zeros((3, 3))
    rows, leaves, fractions = model._route(X)

    def children(node):
        first = tree.first_child[node]
        return range(first, first + tree.n_children[node]) if first >= 0 else ()

    def counts(node):
        here = np.bincount(y[rows], fractions * (leaves == node), 3)
        return here + sum(map(counts, children(node)))

    def as_leaf(node):
        return counts(node) * (np.arange(3) == tree.proba[node].argmax())

    def as_subtree(node):
        return sum(map(as_subtree, children(node))) if children(node) else as_leaf(node)

    def visit(node, above):
        if children(node) and attribution == "split":
            table[:, tree.feature[node]] += sum(map(as_leaf, children(node))) - as_leaf(
                node
            )
        elif children(node) and tree.feature[node] not in above:
            table[:, tree.feature[node]] += as_subtree(node) - as_leaf(node)
        for child in children(node):
            visit(child, above | {tree.feature[node]})

    visit(0, set())
    return table


def test_quinlans_golf_tree():
    result = TreeBenefitImportance(C45Classifier()).fit(GOLF, PLAY)
    # A leaf makes 5 errors, and 2 in each of the sunny and the rainy branch.
    assert_array_equal(result.benefits_, [5, 2, 2])
    assert_array_equal(result.min_depths_, [0, 1, 1])
    assert result.gains_[0] == pytest.approx(0.247, abs=1e-3)
    result.set_params(attribution="split").fit(GOLF, PLAY)
    assert_array_equal(result.benefits_, [1, 2, 2])


@pytest.mark.parametrize("attribution", ["subtree", "split"])
@pytest.mark.parametrize("confidence", [None, 0.25])
def test_equals_the_literal_count(confidence, attribution):
    model = C45Classifier(confidence=confidence).fit(*messy(0))
    for seed, evaluation in enumerate(["train", "data"]):
        result = inspect(model, *messy(seed), measure="errors", attribution=attribution)
        assert result.evaluation_ == evaluation
        expected = literal(model, *messy(seed), attribution)
        assert_allclose(result.class_benefits_, expected, atol=1e-9)


def test_pruning_afterwards_equals_c45s_own():
    X, y = messy(0)
    grown = C45Classifier(confidence=None).fit(X, y)
    pruned = C45Classifier(subtree_raising=False).fit(X, y)
    assert (grown.tree_.counts.sum(axis=1) == 0).any()
    assert pruned.get_n_leaves() < grown.get_n_leaves()
    result = inspect(grown, confidence=0.25)
    assert_allclose(result.class_benefits_, inspect(pruned).class_benefits_, atol=1e-9)
    assert_array_equal(result._predict(messy(1)[0]), pruned.predict(messy(1)[0]))
