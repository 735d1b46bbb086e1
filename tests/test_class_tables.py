"""The tables that several summaries share."""

import numpy as np

from sklearn_discern._summary import class_table, pair_table


def test_a_class_table_has_a_row_for_each_feature_in_the_given_order():
    values = np.array([[0.1, 0.2], [0.3, 0.4]])
    names, order = np.array(["a", "b"]), np.array([1, 0])
    table = class_table(
        "T", names, order, np.array([5, 7]), values, after={"sum": values.sum(axis=0)}
    )
    assert table.index == ["b", "a"]
    assert table.columns == {5: [0.2, 0.1], 7: [0.4, 0.3], "sum": [0.2 + 0.4, 0.4]}


def test_a_pair_table_lists_the_worst_pairs_first_and_says_if_it_is_cut():
    def table(n_classes):
        scores = -np.add.outer(np.arange(n_classes), np.arange(n_classes))
        classes = np.arange(n_classes)
        return pair_table(classes, scores, lambda at: {"s": scores[at]}, "lose")

    assert table(3).index == ["1 / 2", "0 / 2", "0 / 1"]
    assert table(3).columns == {"s": [-3, -2, -1]}
    assert table(3).notes == []
    assert table(50).notes == ["The 1000 of 1225 pairs that lose."]
