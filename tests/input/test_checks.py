"""Each check of data, labels and weights, once."""

from datetime import date
from decimal import Decimal
from enum import Enum

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import sklearn_discern as sd
from sklearn_discern._input.features import check_features
from sklearn_discern._input.labels import check_labels, check_weights, model_labels
from sklearn_discern._input.table import read_table

X = np.arange(18.0).reshape(6, 3)
HOLED = np.where(X == 4, np.nan, X)
y = np.arange(60) % 3
WORDS = np.array(["ant", "bee", "cat"])[y]


def columns(values):
    return dict(zip("abc", values.T, strict=True))


def with_cell(value):
    return np.where(X == 4, np.array(value, dtype=object), X.astype(object))


@pytest.mark.parametrize(
    "data",
    [
        X.astype(np.uint8),
        X.astype(np.float16),
        X.astype(object),
        X.tolist(),
        np.asfortranarray(X),
        X.repeat(2, axis=1)[:, ::2],
        pd.DataFrame(X).astype({0: "Int64", 1: "category", 2: pd.SparseDtype(float)}),
        pd.DataFrame(X, columns=["a", "a", "b"]),
        pl.DataFrame(columns(X)).cast({"a": pl.Int128, "b": pl.Decimal(9, 2)}),
        pa.table(columns(X)),
        pa.table(columns(X) | {"a": pa.array(X[:, 0]).dictionary_encode()}),
    ],
)
def test_numbers_are_read_from_any_container(data):
    assert_array_equal(check_features(data), X)


@pytest.mark.parametrize(
    "data",
    [
        np.ma.masked_equal(X, 4),
        np.ma.masked_equal(X.astype(int), 4),
        with_cell(None),
        with_cell(pd.NA),
        with_cell(pd.NA).tolist(),
        pd.DataFrame(with_cell(pd.NA)),
        pd.DataFrame(HOLED).astype("Int64"),
        pl.DataFrame(columns(HOLED), nan_to_null=True).cast(pl.Int8),
        pa.table({k: pa.array(v, from_pandas=True) for k, v in columns(HOLED).items()}),
    ],
)
def test_every_spelling_of_a_gap_is_nan(data):
    assert_array_equal(check_features(data, allow_nan=True), HOLED)
    with pytest.raises(ValueError, match="NaN in column (1|'b').*imputer"):
        check_features(data)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("value", ["x", "12", date(2020, 1, 1), [1, 2]], ids=str)
def test_what_is_no_number_is_refused_by_column(library, value):
    with pytest.raises(ValueError, match="Column 'b' of X.*OneHotEncoder"):
        check_features(library({"a": X[:, 0], "b": [value] * 6}))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame({"b": pd.cut(X[:, 0], 3)}), "'b'.*OneHotEncoder"),
        (X[:0], "0 sample"),
        (X[:, 0], "2D"),
        (np.where(X == 4, np.inf, X), "infinity in column 1"),
        (sparse.csr_array(np.where(X == 4, -np.inf, X)), "infinity in column 1"),
        (X * [1, 1, 1e300], r"beyond 1e\+290 in column 2"),
        (pl.LazyFrame(columns(X)), r"LazyFrame.*collect\(\)"),
    ],
)
def test_unusable_rows_are_refused_by_their_cause(data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        check_features(data)


@pytest.mark.parametrize(
    "make",
    [
        lambda x: pd.DataFrame({"shop": pd.array(x, "Int64")}),
        lambda x: pd.DataFrame({"shop": pd.array(x, "uint64[pyarrow]")}),
        lambda x: pd.DataFrame(
            {"shop": pd.Series(x, dtype="Int64").astype("category")}
        ),
        lambda x: pl.DataFrame({"shop": x}),
        lambda x: pl.DataFrame({"shop": x}).cast(pl.Int128),
        lambda x: pa.table({"shop": x}),
    ],
)
def test_huge_integers_with_a_gap_stay_apart_as_categories(make):
    shops = [2**60, 2**60 + 1, 2**60 + 2]
    table = read_table(make([*shops, None] * 2), ["shop"])
    assert table.levels == {0: [*shops, None]}
    assert_array_equal(table.values.T, [[0, 1, 2, np.nan] * 2])


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["cat", "bee", "ant"])])
def test_an_arrow_table_from_polars_keeps_its_categories(dtype):
    frame = pl.DataFrame({"word": [None, *WORDS[1:]], "x": y / 2}).cast({"word": dtype})
    table, expected = read_table(pa.table(frame)), read_table(frame)
    assert table.levels == expected.levels
    assert_array_equal(table.take(y).values, expected.values[y])


def test_duplicate_names_are_refused_by_name():
    frame = pd.DataFrame(np.tile(X, (10, 1)), columns=["a", "a", "b"])
    with pytest.raises(ValueError, match="duplicate column names: 'a'"):
        sd.compare_importances(frame, y)


@pytest.mark.parametrize(
    "labels",
    [
        WORDS,
        WORDS.tolist(),
        y + 1,
        y - 1.0,
        y[:, None],
        y.astype(object),
        np.ma.masked_array(y),
        pd.Series(y, dtype="Int64"),
        pd.Categorical(WORDS, ["zebra", "cat", "bee", "ant"]),
        pd.cut(y * 5 + 4, [0, 5, 10, 15]),
        pl.Series(WORDS),
        pa.array(WORDS),
        [Decimal(5 * int(k)) for k in y],
        WORDS.astype(getattr(np.dtypes, "StringDType", str)),
    ],
)
def test_every_spelling_of_the_labels_gives_one_coding(labels):
    classes, codes, _ = check_labels(labels, 60)
    assert_array_equal(codes, y)
    learnt = model_labels(classes[codes])
    assert learnt.dtype != object or isinstance(learnt[0], str)
    assert_array_equal(np.unique(learnt, return_inverse=True)[1], y)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (y + 0.5, "continuous"),
        (np.where(y == 0, np.nan, y), "missing labels"),
        (np.ma.masked_equal(y - 1, -1), "missing labels, in row 0, 3"),
        ([None, *WORDS[1:]], "missing labels"),
        (np.array([*WORDS[1:], np.nan], dtype=object), "missing labels"),
        (pd.Series([pd.NA, *y[1:]], dtype="Int64"), "missing labels"),
        (["a", *y[1:].tolist()], "mixes labels"),
        (np.array(list(Enum("Kind", "a b c")))[y], "cannot be sorted"),
        (np.zeros(60), "1 class"),
        (None, "y is None"),
        (y[1:], "inconsistent numbers of samples"),
        (np.eye(3)[y], "argmax"),
        (np.arange(60), "identifier"),
        ([0] * 59 + [7], "Class 7 of y has.*at least two"),
    ],
)
def test_unusable_labels_are_refused_by_their_cause(labels, message):
    with pytest.raises(ValueError, match=message):
        check_labels(labels, 60)


def test_too_many_classes_are_refused():
    with pytest.raises(ValueError, match="limit of 5000.*identifier"):
        check_labels(np.arange(10_002) // 2, 10_002)


@pytest.mark.parametrize(
    "weights",
    [
        [-1, 1],
        [np.nan, 1],
        [np.inf, 1],
        [0, 0],
        [1],
        "ab",
        np.ma.masked_equal([1, 2], 2),
    ],
)
def test_unusable_weights_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        check_weights(weights, 2)


@pytest.mark.parametrize("heavy", [2, 7, 0.3, 1e5])
@pytest.mark.parametrize("score", [sd.adjusted_did_classif, sd.adjusted_did_score])
@pytest.mark.filterwarnings("ignore:Too many values are missing")
def test_a_class_that_a_gap_leaves_with_one_row_has_no_radius_when_sparse(score, heavy):
    data = np.array([[0, 1, 2, 0, 1, 2, 0, np.nan]]).T
    options = {
        "y": [0, 0, 0, 1, 1, 1, 2, 2],
        "sample_weight": [3, 1, 1, 3, 1, 1, 1, heavy],
    }

    if score is sd.adjusted_did_score:
        options["metric"] = "euclidean"
    expected = score(data, **options)
    assert score is sd.adjusted_did_classif or expected == pytest.approx(-0.2)
    assert_allclose(score(sparse.csr_array(data), **options), expected)
