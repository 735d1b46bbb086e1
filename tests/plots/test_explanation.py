"""What the waterfall and the swarm show."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from sklearn_discern import ExplanationDisplay, explain_rows

RNG = np.random.RandomState(0)
X = pd.DataFrame(
    {
        "cost $\\a$": np.where(np.arange(40) % 5, RNG.rand(40).round(2), np.nan),
        "shop": [f"s{k % 8}" for k in range(40)],
        "when": pd.date_range("2020-01-01", periods=40),
        "flag": np.arange(40) % 2 == 0,
    }
)


def model(X):
    own = 3 * X["cost $\\a$"].fillna(2) + 2 * (X["shop"] == "s7") + 0.1 * X["flag"]
    return expit(own + X["when"].dt.day / 50 - 5)


WHY = explain_rows(model, X, X[:16], n_draws=8, classes=["ok", "$\\b$"], random_state=0)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def labels(display):
    display.figure_.canvas.draw()  # which fails if a name is read as mathematics
    return [label.get_text() for label in display.ax_.get_yticklabels()]


def test_a_waterfall_leads_from_the_base_to_the_prediction():
    display = ExplanationDisplay.from_result(WHY, row=15, top_n=2)
    assert labels(display) == [
        "Start: the mean prediction for the\n16 reference rows",
        "cost $\\a$ = (missing)",
        "shop = s7",
        "2 other features together",
        "End: row 15",
    ]
    starts, widths = np.transpose([(x.get_x(), x.get_width()) for x in display.bars_])
    assert_allclose(widths[:2], 100 * WHY.contributions[15, 1, :2])
    assert_allclose(starts, 100 * WHY.base[1] + np.cumsum(widths) - widths)
    assert_allclose(starts[-1] + widths[-1], 100 * WHY.predictions[15, 1])
    assert "$\\b$" in display.ax_.get_title()
    assert display.text_[-1].get_text() == f"{WHY.predictions[15, 1]:.1%}"


def test_a_swarm_gives_levels_and_gaps_their_own_lines():
    display = ExplanationDisplay.from_result(WHY, target="ok")
    lines = dict(zip(labels(display), display.scatter_, strict=True))
    assert {"shop: 3 other levels", "flag = True", "when"} < set(lines)
    assert sum(len(x.get_offsets()) for x in lines.values()) == X.size
    for label, rows, j in ("cost $\\a$ = (missing)", 0, 0), ("shop = s7", 7, 1):
        expected = WHY.contributions[rows :: 8 if j else 5, 0, j]
        assert_allclose(lines[label].get_offsets()[:, 0], 100 * expected)
    assert_allclose(lines["when"].get_array(), np.linspace(0, 1, 40))


def test_one_row_of_many_classes_is_a_waterfall_of_its_predicted_class():
    rows = np.eye(5) * 3
    why = explain_rows(
        lambda x: softmax(x, axis=1), rows[3:4], rows[:1], response="log-odds"
    )
    display = ExplanationDisplay.from_result(why, display_labels=list("abcde"))
    assert "log-odds of “d”" in display.ax_.get_title()
    assert labels(display)[0] == "Start: the prediction for the\nreference row"
    widths = [bar.get_width() for bar in display.bars_]
    assert_allclose(sum(widths), why.predictions[0, 3] - why.base[3])


def test_what_cannot_be_drawn_is_refused():
    with pytest.raises(ValueError, match="row 40 is out of range"):
        ExplanationDisplay.from_result(WHY, row=40)
    with pytest.raises(TypeError, match="RowExplanation"):
        ExplanationDisplay.from_result(WHY.contributions)


def test_a_waterfall_names_its_row_by_the_index():
    why = explain_rows(model, X[:2].set_axis(["$\\a$", "b"]), X[:3], n_draws=4)
    assert labels(ExplanationDisplay.from_result(why, row=0))[-1] == "End: row $\\a$"
