"""A categorical column is one feature, and comes out as it went in."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_wine

from sklearn_discern import DiscernibilitySelector, DiscernibilitySelectorCV

CRITERIA = ["neighbors", "discriminant", "did"]
COLOURS = ["red", "green", "blue", "grey"]
rng = np.random.default_rng(0)
y = np.arange(240) % 2
colour = np.array(COLOURS, dtype=object)[
    (2 * y + rng.choice([0, 0, 0, 1, 1, 2], 240)) % 4
]
colour[::20] = None
FRAME = pd.DataFrame(
    {
        "noise": rng.normal(size=240),
        "colour": colour,
        "shop": rng.integers(50, size=240).astype(str),
        "size": np.where(rng.random(240) < 0.1, np.nan, rng.normal(size=240) + y),
    }
)
POLARS = pl.DataFrame(
    {name: FRAME[name].tolist() for name in FRAME if name != "colour"}
)
POLARS = POLARS.insert_column(1, pl.Series("colour", colour.tolist()))


@pytest.fixture(params=["neighbors", "cv"])
def selector(request):
    if request.param == "cv":
        return DiscernibilitySelectorCV(
            max_features=2, criterion="discriminant", cv=2, keep=3, tol=0
        )
    return DiscernibilitySelector(2, criterion=request.param)


def test_every_spelling_of_a_category_gives_one_result(selector):
    def result(X, **options):
        fitted = clone(selector).set_params(**options).fit(X, y)
        assert sorted(fitted.indices_) == [1, 3]
        return getattr(fitted, "cv_score_", None) or fitted.scores_

    expected = result(FRAME)
    for X in (
        FRAME.assign(colour=pd.Categorical(colour, ["unused", *COLOURS])),
        FRAME.to_numpy(),
        POLARS.cast({"colour": pl.Enum(COLOURS[::-1]), "shop": pl.Categorical}),
    ):
        assert_allclose(result(X), expected)
    numbered = FRAME.assign(colour=pd.Series(colour).map(COLOURS.index, "ignore"))
    named = ["colour", "shop"]
    assert_allclose(result(numbered, categorical_features=named), expected, 1e-5)


def test_transform_returns_the_column_unchanged_whatever_its_levels(selector):
    selector.fit(FRAME, y)
    assert selector.get_feature_names_out().tolist() == ["colour", "size"]
    assert sorted(selector.summary().index) == ["colour", "size"]
    new = FRAME.assign(colour=pd.Categorical(["mauve"] * 240))
    pd.testing.assert_frame_equal(selector.transform(new), new[["colour", "size"]])
    with pytest.raises(ValueError, match="same order"):
        selector.transform(FRAME.iloc[:, ::-1])
    selector.fit(POLARS, y).set_output(transform="polars")
    assert selector.transform(POLARS).equals(POLARS["colour", "size"])
    rows = FRAME.to_numpy().tolist()
    selector.set_output(transform="default").fit(rows, y)
    assert selector.transform(rows)[1].tolist() == [rows[1][1], rows[1][3]]


def test_a_few_levels_score_about_as_their_group_of_indicators():
    dummies = pd.get_dummies(FRAME["colour"], dummy_na=True).to_numpy()
    one = DiscernibilitySelector(1, criterion="discriminant")
    grouped = clone(one).set_params(feature_groups=[range(5)]).fit(dummies, y)
    assert_allclose(one.fit(FRAME[["colour"]], y).scores_, grouped.scores_[0], 0.15)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("n_levels", [30, 150])
def test_many_levels_of_noise_lose_to_a_weak_column(criterion, n_levels):
    rng = np.random.default_rng(0)
    labels = np.arange(400) < 100
    X = rng.integers(n_levels, size=(400, 5)).astype(float)
    X[rng.random(400) < 0.85, 1] = 0  # one common level, and many of one row
    X[:, 4] = rng.normal(size=400) + 0.6 * labels
    selector = DiscernibilitySelector(
        1, criterion=criterion, categorical_features=range(4)
    )
    assert selector.fit(X, labels).indices_.tolist() == [4]


@pytest.mark.parametrize("criterion", CRITERIA)
def test_many_levels_that_matter_are_found_without_dense_indicators(criterion):
    rng = np.random.default_rng(0)
    place = rng.integers(1000, size=8000)
    labels = rng.random(8000) < 0.1 + 0.8 * (place % 2)
    X = np.column_stack([rng.normal(size=8000) + 0.5 * labels, place])
    selector = DiscernibilitySelector(
        1, criterion=criterion, categorical_features=[1], sample_size=200
    )
    tracemalloc.start()
    selector.fit(X, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(selector.indices_, [1])
    assert peak < 8000 * 1000


def test_many_levels_of_noise_come_after_other_columns_and_before_constants():
    X = FRAME.assign(fixed=1).iloc[:, ::-1]
    selector = DiscernibilitySelector(4, criterion="discriminant").fit(X, y)
    assert X.columns[selector.indices_[2:]].tolist() == ["noise", "shop"]


def test_a_strong_category_is_not_passed_over_for_its_few_errors():
    X, labels = load_wine(return_X_y=True, as_frame=True)
    X["flavanoids"] = pd.qcut(X["flavanoids"], 3, labels=["low", "middle", "high"])
    assert DiscernibilitySelector(1).fit(X, labels).indices_.tolist() == [6]


def test_an_exclusive_or_of_two_categories_is_found():
    X = pd.DataFrame(np.random.default_rng(0).choice(COLOURS, (300, 6)))
    labels = X[1].isin(COLOURS[:2]) ^ X[4].isin(COLOURS[1:3])
    assert DiscernibilitySelector().fit(X, labels).indices_.tolist() == [1, 4]
