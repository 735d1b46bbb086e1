"""Long stepwise searches, and searches of raw frames."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn.datasets import load_iris

from sklearn_discern import StepwiseWilksSelector
from sklearn_discern.discriminant import _sweep
from sklearn_discern.discriminant._statistics import rao_test

from . import literal


def noise(n_rows, width):
    return np.random.default_rng(0).normal(size=(n_rows, width)), np.arange(n_rows) % 2


@pytest.mark.parametrize("square_width", [0, 1000])
def test_every_step_of_a_long_search_is_the_literal_one(square_width, monkeypatch):
    monkeypatch.setattr(_sweep, "_MAX_SQUARE_WIDTH", square_width)
    X, y = noise(60, 40)
    X += 2 * X[:, :3] @ np.random.default_rng(2).normal(size=(3, 40))
    selector = StepwiseWilksSelector(f_to_enter=1, f_to_remove=0.99)
    selector.fit(X, y)
    assert sum(step["action"] == "remove" for step in selector.steps_) >= 2
    inside = set()
    for step in selector.steps_:
        before = literal.wilks(X[:, sorted(inside)], y)
        pool = inside if step["action"] == "remove" else set(range(40)) - inside
        after = {j: literal.wilks(X[:, sorted(inside ^ {j})], y) for j in pool}
        assert step["index"] == min(after, key=after.get)
        assert step["wilks_lambda"] == pytest.approx(min(after.values()))
        low, high = sorted([before, step["wilks_lambda"]])
        df = 58 - len(inside - {step["index"]})
        assert step["f"] == pytest.approx((high / low - 1) * df)
        inside ^= {step["index"]}


def test_wide_noise_gets_an_answer_and_a_higher_threshold_keeps_it_out():
    X, y = noise(100, 5000)
    selector = StepwiseWilksSelector().fit(X, y)
    assert "ignore the search" in selector.summary().notes[-1]
    assert np.isfinite([step["f"] for step in selector.steps_]).all()
    X[:, 7] += 2 * y
    assert selector.set_params(f_to_enter=21.7).fit(X, y).indices_.tolist() == [7]


@pytest.mark.parametrize("library", [pd, pl])
def test_identifiers_dates_and_free_text_are_set_aside(library):
    X, y = load_iris(return_X_y=True)
    columns = {
        "row": np.arange(150),
        "day": (y * 10**15).astype("datetime64[ns]"),
        "comment": [f"seen by {i}" for i in range(150)],
    }
    frame = library.DataFrame(columns | dict(zip("abcd", X.T, strict=True)))
    with pytest.warns(UserWarning, match="'row'.*'day'.*'comment'") as caught:
        selector = StepwiseWilksSelector().fit(frame, y)
    assert len(caught) == 1
    assert list(selector.indices_ - 3) == list(
        StepwiseWilksSelector().fit(X, y).indices_
    )
    assert list(selector.transform(frame).columns) == list("abcd")
    assert "set aside" in repr(selector.summary())


def test_a_search_that_noise_would_keep_going_is_refused_at_once():
    X = sparse.eye(4000, 20_000, format="csr")
    with pytest.raises(ValueError, match="max_features to at most 1581"):
        StepwiseWilksSelector().fit(X, np.arange(4000) % 2)


def test_each_step_has_the_f_of_wilks_lambda_that_spss_prints():
    selector = StepwiseWilksSelector().fit(*load_iris(return_X_y=True))
    table = selector.summary().sections["Wilks' lambda"].columns
    assert np.round(table["F"], 1).tolist() == [1180.2, 307.1, 257.5, 199.1]
    assert table["F"] == [step["wilks_f"] for step in selector.steps_]
    assert (table["df1"], table["df2"]) == ([2, 4, 6, 8], [147, 292, 290, 288])


@pytest.mark.parametrize(
    ("n_classes", "width"), [(2, 1), (2, 2), (2, 5), (5, 1), (5, 4)]
)
def test_raos_f_has_its_distribution_on_noise(n_classes, width):
    rng, y = np.random.default_rng(0), np.arange(20) % n_classes
    lambdas = (literal.wilks(X, y) for X in rng.normal(size=(400, 20, width)))
    tests = (rao_test(wilks, width, n_classes, 20) for wilks in lambdas)
    assert (
        stats.kstest([stats.f.sf(f, *df) for f, df in tests], "uniform").pvalue > 0.01
    )
