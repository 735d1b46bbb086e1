"""What "auto" stands for, and the unit in which the results are shown."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import (
    AdaBoostClassifier,
    ExtraTreesClassifier,
    RandomForestClassifier,
)
from sklearn.tree import DecisionTreeClassifier

from sklearn_discern import C45Classifier, TreeBenefitImportance
from sklearn_discern._base import findings

y = np.arange(60) % 2
FRAME = pd.DataFrame({"word": np.where(y, "yes", "no"), "size": np.arange(60.0) // 2})


TREE = DecisionTreeClassifier(random_state=0)
FOREST = RandomForestClassifier(5, random_state=0)


@pytest.mark.parametrize(
    ("model", "rows", "options", "expected"),
    [
        (None, "fit", {}, "separation oob split"),
        (None, "fit", {"measure": "errors"}, "errors train subtree"),
        (None, "fit", {"evaluation": "train"}, "separation train split"),
        (TREE, "fit", {}, "errors train subtree"),
        (TREE, "training", {}, "errors train subtree"),
        (TREE, "none", {}, "errors train subtree"),
        (TREE, "held out", {}, "separation data split"),
        (TREE, "held out", {"evaluation": "train"}, "errors train subtree"),
        (TREE, "held out", {"measure": "errors"}, "errors data split"),
        (FOREST, "fit", {}, "separation oob split"),
        (FOREST, "fit", {"measure": "errors"}, "errors train subtree"),
        (FOREST, "training", {}, "separation oob split"),
        (FOREST, "none", {}, "separation train split"),
        (FOREST, "held out", {}, "separation data split"),
        (ExtraTreesClassifier(2), "fit", {}, "separation train split"),
        (AdaBoostClassifier(n_estimators=2), "fit", {}, "separation train split"),
        (AdaBoostClassifier(n_estimators=2), "training", {}, "separation data split"),
    ],
)
def test_auto(model, rows, options, expected):
    X = np.random.default_rng(0).normal(size=(60, 2)) + y[:, None]
    found = TreeBenefitImportance(model, **options).fit(X, y)
    if rows != "fit":
        given = {"none": (), "training": (X, y), "held out": (X[:40] + 0.1, y[:40])}
        found = found.from_estimator(found.estimator_, *given[rows], **options)
    assert [found.measure_, found.evaluation_, found.attribution_] == expected.split()


@pytest.mark.parametrize("measure", ["errors", "separation"])
def test_a_frame_with_text_stays_a_frame(measure):
    selector = TreeBenefitImportance(
        C45Classifier(), measure=measure, n_features_to_select=1
    )
    pd.testing.assert_frame_equal(selector.fit_transform(FRAME, y), FRAME[["word"]])


def test_separation_is_printed_and_plotted_in_points():
    X = (y ^ (np.arange(60) < 6))[:, None]
    found = TreeBenefitImportance(DecisionTreeClassifier(), measure="separation")
    summary = found.fit(X, y).summary()
    assert_allclose(found.benefits_, [0.64])
    assert_allclose(summary.to_frame()[["importance", "benefit"]], [[1, 0.64]])
    assert_allclose(findings(found).values, [64])
    assert_allclose(findings(found).by_class, [[64], [64]])
    assert "64.0" in repr(summary)
    assert "0.64" not in repr(summary)
