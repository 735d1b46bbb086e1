"""Movement, the warnings that rest on it, and what the tables and plots claim."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import sklearn_discern as sd
from sklearn_discern.any_model._effects import name_levels

from .test_shares import Formula, inspect

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(2000, 30))).add_prefix("c")
SLOPES = np.r_[1.5, 1, 0.2, np.zeros(27)]
y = (X.to_numpy() @ SLOPES + rng.logistic(size=2000) > 0).astype(int)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def leaning(slope):
    """Inspect the true model, with a further slope on the last column."""
    slopes = np.r_[SLOPES[:-1], slope]
    return inspect(lambda X: expit(X.to_numpy() @ slopes), X, y, n_draws=1500)


def test_movement_is_the_mean_absolute_change_between_classes():
    values = np.column_stack([rng.random(300), rng.random(300) < 0.1, np.ones(300)])
    labels = np.digitize(values[:, 0], [0.2, 0.6])

    def chances(X):
        first, second = X[:, 0] / 2, X[:, 1] / 4
        return np.column_stack([first, second, 1 - first - second])

    found = inspect(Formula(chances, 3), values, labels, n_draws=30_000)
    gaps = [
        np.abs(values[labels == a, None] - values[labels == b]).mean(axis=(0, 1))
        for a, b in [(0, 1), (0, 2), (1, 2)]
    ]
    assert_allclose(found.movements_, np.mean(gaps, axis=0) / [2, 4, 1], atol=0.002)


def test_only_a_column_that_moves_in_vain_is_named():
    assert "overfitting" not in repr(leaning(0).summary())
    found = leaning(0.8)
    assert "overfitting: 'c29'. " in repr(found.summary())
    assert np.flatnonzero(found.is_overfitted_).tolist() == [29]
    display = sd.ImportanceDisplay.from_estimator(found, top_n=5)
    names = [label.get_text() for label in display.ax_.get_yticklabels()]
    assert len(names) == 5
    assert list(display.remarks_) == [names.index("c29")]
    dots = display.movement_ax_.lines[0].get_xdata()
    assert_allclose(dots, [100 * found.movements_[int(name[1:])] for name in names])
    display.figure_.draw_without_rendering()
    panel, bars = display.movement_ax_.bbox, display.ax_.bbox
    assert (
        bars.x1
        < panel.x0
        < panel.x1
        < display.remarks_.popitem()[1].get_window_extent().x0
    )


def test_a_leak_is_named_only_among_many_columns():
    leaky = X.assign(c5=y + 0.2 * X["c5"])

    def model(X):
        return expit(8 * X["c5"] - 4 + X["c0"]).to_numpy()

    found = inspect(model, leaky, y, n_draws=400)
    assert "'c5' holds nearly all of the separation" in repr(found.summary())
    assert "leak" in sd.ImportanceDisplay.from_estimator(found).remarks_[0].get_text()
    assert "leak" not in repr(inspect(model, leaky[["c0", "c5"]], y).summary())
    assert "leak" not in repr(leaning(0).summary())


def test_the_default_model_calls_no_column_overfitted():
    found = sd.SeparationImportance(n_draws=600, random_state=0)
    found.fit(X.iloc[:600, :5], y[:600])
    assert found.movements_[3:].min() > 0.08
    assert not found.is_overfitted_.any()


@pytest.mark.parametrize("ceiling", [1, 0.3])
@pytest.mark.parametrize("n_leaking", [2, 3, 12])
def test_a_leak_over_several_columns_is_named(n_leaking, ceiling):
    def model(X):
        return ceiling * expit(9 * X.to_numpy()[:, :n_leaking].sum(axis=1))

    found = inspect(model, X, model(X) > ceiling / 2, n_draws=1000)
    names = found.importance_names_[found.is_leaking_]
    assert 0.75 * n_leaking <= len(names)
    assert set(names) <= set(X.columns[:n_leaking])
    notes = [note for note in found.summary().notes if "possible leak" in note]
    assert len(notes) == (n_leaking < 12)
    assert all(repr(name) in note for name in names for note in notes)


def test_one_column_that_separates_a_little_is_no_leak():
    found = inspect(lambda X: expit(X["c1"].to_numpy()), X, y, n_draws=400)
    assert found.shares_[1] == pytest.approx(found.separation_)
    assert found.pvalues_[1] < 0.001
    assert "leak" not in repr(found.summary())


def test_summary_and_plot_print_points_while_the_columns_keep_their_unit():
    found = leaning(0)
    summary, display = found.summary(), sd.ImportanceDisplay.from_estimator(found)
    assert summary.columns["share"][0] == found.shares_[0]
    assert list(summary.to_frame())[:3] == ["rank", "share", "std error"]
    line = repr(summary).splitlines()[3]
    printed = float(line.split()[2])
    assert printed == pytest.approx(float(display.text_[0].get_text()), abs=0.06)
    assert f"{100 * found.separation_:.1f} points" in summary.notes[0]
    effect = found.effect(0)
    assert f" {100 * effect.columns[1][0]:.2f}\n" in repr(effect)


def test_no_direction_is_claimed_against_the_effect():
    def model(X):
        return expit(X["c1"] - X["c0"] + 5 * (X["c0"] - 1).clip(0)).to_numpy()

    labels = (np.random.default_rng(1).random(2000) < model(X)).astype(int)
    found = inspect(model, X.iloc[:, :2], labels)
    assert found.effect("c0").columns[1][-1] > 0
    assert_allclose(found.directions_[1], [0, 1])
    marks = sd.ImportanceDisplay.from_estimator(found).marks_
    assert "both ways" in marks[found.ranking_[0] - 1].get_text()


def moments(*texts):
    return list(map(pd.Timestamp, texts))


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (["", " ", "a", "a "], ["''", "' '", "a", "'a '"]),
        ([1, "1", "(missing)", None], ["1", "'1'", "'(missing)'", "(missing)"]),
        ([19.99, 1234.5, 1 / 3], ["19.99", "1234.5", "0.333"]),
        ([float(np.float32(19.99))], ["19.99"]),
        ([[1 / 3, 1 / 3 + 1e-4]], ["0.333333 to 0.333433"]),
        (
            [moments("2013-01-01 11:00", "2013-02-02 09:30")],
            ["2013-01-01 to 2013-02-02"],
        ),
        (
            [moments("2013-01-01 11:00", "2013-01-01 12:30")],
            ["2013-01-01 11:00 to 2013-01-01 12:30"],
        ),
        (
            moments("2013-01-01", "2013-01-01 08:15"),
            ["2013-01-01", "2013-01-01 08:15:00"],
        ),
    ],
)
def test_levels_can_be_told_apart(labels, names):
    assert name_levels(labels) == names


def test_thousands_of_levels_are_drawn_on_an_honest_scale():
    keys = X[["c0"]].assign(key=rng.integers(2000, size=2000).astype(str))
    found = inspect(lambda X: expit(X["c0"] + X["key"].str.len() / 99), keys, y)
    display = sd.EffectDisplay.from_estimator(found, "key")
    assert "n/a" not in [text.get_text() for text in display.text_]
    assert "100 have too few rows" in display.ax_.get_ylabel()
    assert display.ax_.get_xlim()[1] >= 1
    total = keys["key"].nunique()
    count = f"0 of {total} levels,\nand {total - 100} as (other)"
    assert count in display.ax_.get_ylabel()
