"""What a paper needs of a panel: directions, effect sizes, recalls and a figure."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from sklearn_discern import (
    DiscernibilitySelector,
    DiscernibilitySelectorCV,
    SelectionPathDisplay,
)


def linear_cv(**options):
    return DiscernibilitySelectorCV(criterion="discriminant", **options)


def recalls(selector):
    return selector.summary().to_frame("Held-out recall")


def test_each_kind_of_column_has_a_direction_and_its_auc(rng):
    ill, weights = np.arange(300) < 100, rng.uniform(1, 2, 300)
    X = pd.DataFrame(
        {
            "up": np.where(rng.random(300) < 0.1, np.nan, rng.normal(ill).round(1)),
            "down": rng.normal(-1.0 * ill),
            "skipped": np.where(rng.random(300) < 0.1 + 0.5 * ill, np.nan, 1),
            "ward": np.where(
                rng.random(300) < 0.6 * ill, "east", rng.choice([*"abc"], 300)
            ),
            "fixed": 1.0,
        }
    )
    selector = DiscernibilitySelector(5, keep=range(5))
    table = selector.fit(X, np.where(ill, "sick", "fit"), weights).summary().to_frame()
    assert table["direction"].tolist() == [
        "higher in sick",
        "lower in sick",
        "more often missing in sick",
        "more often east in sick",
        "unclear",
    ]
    expected = [
        roc_auc_score(ill[x.notna()], x.dropna(), sample_weight=weights[x.notna()])
        for x in (X.up, -X.down, X.skipped.isna(), X.ward == "east", X.fixed)
    ]
    assert_allclose(table["effect size"], expected)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_of_several_classes_the_one_that_stands_out_is_named(rng, container):
    y = np.arange(300) % 3
    X = rng.normal(np.c_[2.0 * (y == 1), -2.0 * (y == 0)])
    table = linear_cv(keep=[0, 1]).fit(container(X), y).summary().to_frame()
    assert table["direction"].tolist() == ["higher in 1", "lower in 0"]
    assert table["effect size"].iloc[0] == pytest.approx(roc_auc_score(y == 1, X[:, 0]))


@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_with_nothing_to_choose_the_recalls_are_the_held_out_ones(rng, scoring):
    y = np.arange(200) < 60
    X, cv = rng.normal(1.5 * y)[:, None], StratifiedKFold(shuffle=True, random_state=0)
    table = recalls(
        linear_cv(estimator=LogisticRegression(), scoring=scoring).fit(X, y)
    )
    predicted = cross_val_predict(LogisticRegression(), X, y, cv=cv)
    assert_allclose(table["recall"], recall_score(y, predicted, average=None))
    assert table["known as"].to_dict() == {False: "specificity", True: "sensitivity"}
    widths = table["95% to"] - table["95% from"]
    assert widths[True] > 1.5 * widths[False]


def test_the_recalls_average_to_the_corrected_score_and_cover_the_truth(rng):
    y, covered = np.arange(90) < 30, []
    for _ in range(10):
        X = rng.normal(size=(90, 30))
        X[:, 0] += 2 * y
        selector = linear_cv(max_features=5).fit(X, y)
        table, truth = recalls(selector), stats.norm.cdf(1)
        assert table["recall"].mean() == pytest.approx(selector.corrected_score_)
        covered.extend((table["95% from"] < truth) & (truth < table["95% to"]))
    assert sum(covered) >= 17


def test_copies_do_not_narrow_the_recalls(rng):
    y = np.arange(90) % 3
    X = rng.normal(2.0 * y[:, None], size=(90, 2))
    once, copied = (
        recalls(linear_cv().fit(X.repeat(n, axis=0), y.repeat(n))) for n in (1, 4)
    )
    assert_allclose(copied, once)


def test_many_long_names_leave_the_plot_legible():
    display = SelectionPathDisplay(
        np.linspace(0.6, 0.9, 30),
        [f"CONCENTRATION_OF_MARKER_{i}_IN_PLASMA" for i in range(24)],
        chance=0.5,
        counts=np.arange(1, 31),
        spreads=np.full(30, 0.03),
        chosen=24,
        frequencies=np.resize([1, 0.8, 0.4, 0], 24),
        expected_false=np.geomspace(0.005, 300, 24),
        corrected=(0.8, 0.7, 0.9),
    ).plot()
    figure = display.figure_
    figure.draw_without_rendering()
    artists = [x for ax in figure.axes for x in (ax.get_legend(), *ax.texts)]
    boxes = [x.get_window_extent() for x in artists]
    plt.close(figure)
    for i, box in enumerate(boxes):
        assert box.x0 >= 0 and box.x1 <= figure.bbox.x1 and box.y1 <= figure.bbox.y1
        assert not box.count_overlaps(boxes[:i])
