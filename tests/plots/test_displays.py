import sys
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError

import sklearn_discern as sd

X, y = load_wine(return_X_y=True, as_frame=True)
X = X.rename(columns={"flavanoids": r"cost $\nope$", "proline": "<b>x</b>" * 20})
y = y.map({0: r"$\a$", 1: "b", 2: "_c"})
PAIRS = [
    (sd.DiscernibilityDisplay, sd.DIDScorer()),
    (sd.ImportanceDisplay, sd.DIDScorer()),
    (sd.ImportanceDisplay, sd.StructureMatrixImportance()),
    (sd.SensitivityDisplay, sd.PositionalSensitivity(random_state=0)),
    (sd.SensitivityDisplay, sd.TreeBenefitImportance(random_state=0)),
    (sd.SelectionPathDisplay, sd.StepwiseWilksSelector()),
    (sd.SelectionPathDisplay, sd.DiscernibilitySelector(4, random_state=0)),
]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def texts(labels):
    return [label.get_text() for label in labels]


@pytest.mark.parametrize(("kind", "estimator"), PAIRS)
def test_a_display_draws_awkward_names_where_it_is_told(kind, estimator):
    with pytest.raises(NotFittedError):
        kind.from_estimator(estimator)
    with pytest.raises(TypeError, match="got RandomForestClassifier"):
        kind.from_estimator(RandomForestClassifier())
    figure, ax = plt.subplots()
    display = kind.from_estimator(clone(estimator).fit(X, y), ax=ax)
    figure.canvas.draw()  # which would fail on these names as mathtext
    assert (display.ax_, display.figure_) == (ax, figure)
    assert max(map(len, texts(ax.get_xticklabels() + ax.get_yticklabels()))) <= 32
    assert display.plot().figure_ is not figure


def test_pairs_are_drawn_as_scored():
    scorer = sd.DIDScorer().fit(X, y)
    display = sd.DiscernibilityDisplay.from_estimator(scorer, adjusted=False)
    assert_allclose(display.im_.get_array().filled(0), scorer.pairwise_did_)
    assert display.text_[0, 1].get_text() == f"{scorer.pairwise_did_[0, 1]:.2f}"


def test_a_forests_bars_carry_their_spread():
    forest = RandomForestClassifier(10, random_state=0)
    fitted = sd.TreeBenefitImportance(forest).fit(X, y)
    display = sd.ImportanceDisplay.from_estimator(fitted, top_n=3)
    best = np.argsort(fitted.ranking_)[:3]
    assert_allclose([bar.get_width() for bar in display.bars_], fitted.benefits_[best])
    ends = np.array(display.bars_.errorbar.lines[2][0].get_segments())[..., 0]
    assert_allclose(np.ptp(ends, axis=1), 2 * fitted.benefits_std_[best])
    assert display.ax_.get_ylabel() == "3 of 13 features"


def test_signed_values_are_centred_on_zero():
    display = sd.SensitivityDisplay([[1, -8], [2, 0]], "ab", ["u", "v"]).plot()
    assert display.im_.get_clim() == (-8, 8)
    assert texts(display.ax_.get_xticklabels()) == ["v", "u"]


def test_a_path_shows_removals():
    selector = sd.StepwiseWilksSelector().fit(X, y)
    selector.steps_[-1]["action"] = "remove"
    display = sd.SelectionPathDisplay.from_estimator(selector)
    assert_array_equal(
        display.line_.get_ydata(), pd.DataFrame(selector.steps_)["wilks_lambda"]
    )
    assert texts(display.ax_.get_xticklabels())[-1].startswith("- ")


@pytest.mark.parametrize(("n_classes", "width"), [(2, 4), (26, 5000), (1000, 30)])
def test_row_labels_never_overlap(n_classes, width):
    rng = np.random.default_rng(0)
    classes, names = (
        np.arange(n_classes),
        [f"a long name {j} " * 4 for j in range(width)],
    )
    for display in (
        sd.SensitivityDisplay(rng.normal(size=(n_classes, width)), classes, names),
        sd.DiscernibilityDisplay(rng.random((n_classes, n_classes)), classes),
        sd.ImportanceDisplay(rng.random(width), names),
    ):
        display.plot().figure_.canvas.draw()
        boxes = [label.get_window_extent() for label in display.ax_.get_yticklabels()]
        assert not any(a.overlaps(b) for a, b in pairwise(boxes))


@pytest.mark.parametrize("inspectors", [None, {r"$\x$": sd.DIDScorer()}])
def test_a_study_is_drawn_in_one_axes_or_four(inspectors):
    study = sd.compare_importances(X, y, inspectors=inspectors, cv=2, random_state=0)
    display = sd.ComparisonDisplay.from_result(study, top_n=5)
    display.figure_.canvas.draw()
    leaders = np.argsort(study.consensus, kind="stable")[:5]
    assert_array_equal(display.ranks_.get_array(), study.ranks[:, leaders].T)
    assert (display.by_class_ is None) == (inspectors is not None)
    figure, axes = plt.subplots(2, 2)
    assert list(display.plot(axes).axes_) == list(axes.flat)
    assert display.plot(axes[0, 0]).figure_ is figure
    assert display.plot(figure.add_axes([0.5, 0, 0.5, 1])).ax_.get_position().x0 >= 0.5


def test_without_matplotlib_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="'plot' extra"):
        sd.ImportanceDisplay([1], ["a"]).plot()


def test_matplotlib_options_override_the_defaults():
    norm = plt.Normalize(0, 2)
    display = sd.DiscernibilityDisplay(np.eye(2), ["a", "b"]).plot(aspect=1, norm=norm)
    assert display.im_.get_clim() == (0, 2)
    assert sd.SelectionPathDisplay([1], ["a"]).plot(c="r").line_.get_color() == "r"


def test_long_names_stay_distinct():
    names = [f"sensor_reading_mean_window_{n}_before_the_event_start" for n in (17, 30)]
    first, second = texts(
        sd.ImportanceDisplay([2, 1], names).plot().ax_.get_yticklabels()
    )
    assert "window_17" in first
    assert "window_30" in second
