from datetime import date, timedelta

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from sklearn_discern._input.table import find_aside, read_like, read_table

RNG = np.random.default_rng(0)
COLUMNS = {
    "pid": (RNG.permutation(200) + 2**60).tolist(),
    "size": RNG.normal(size=200).tolist(),
    "day": [date(2020, 1, 1) + timedelta(days=i % 9) for i in range(200)],
    "comment": [f"note {i}" for i in range(200)],
    "age": RNG.integers(18, 80, 200).tolist(),
    "price": [f"{i},5 kr" for i in range(200)],
    "home": ["own", "rent"] * 100,
    "tags": [[1], [2, 3]] * 100,
}
ASIDE = {0: "identifier", 2: "date", 3: "text", 5: "numbers as text", 7: "objects"}


def lazy(columns):
    frame = pd.DataFrame(columns).drop(columns="tags")
    return dd.from_pandas(frame.astype({"day": "datetime64[ns]"}), npartitions=3)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, lazy])
def test_one_warning_names_every_column_that_is_set_aside(make):
    with pytest.warns(UserWarning, match="'pid'.*floats.*'day'.*'comment'") as caught:
        table = read_table(X := make(COLUMNS), scan=False)
    assert len(caught) == 1
    assert table.aside == {j: x for j, x in ASIDE.items() if j < X.shape[1]}
    assert list(table.levels) == [6]
    values = np.asarray(table.values)
    assert not values[:, list(table.aside)].any()
    assert_array_equal(values[:, 4], COLUMNS["age"])
    later = read_like(X, table.levels, aside=table.aside, scan=False)
    assert_array_equal(np.asarray(later.values), values)
    assert make is lazy or find_aside(X) == ASIDE


@pytest.mark.parametrize("day", ["2020-01-31", "31.1.2020", "1/31/20 0:00:00"])
def test_dates_that_were_never_parsed_are_dates(day):
    frame = pd.DataFrame({"day": [day, None], "version": ["1.2.10", day]})
    assert find_aside(frame) == {0: "date"}


def test_the_remedies_keep_a_column():
    frame = pd.DataFrame(COLUMNS)[["size", "comment"]].assign(n=np.arange(200.0))
    assert not read_table(frame, ["comment"]).aside
    assert not read_table(np.arange(400).reshape(200, 2)).aside


def test_a_frame_of_numbers_is_not_changed():
    frame = pd.DataFrame({"n": np.arange(50), "k": np.arange(50) % 3})
    assert read_table(frame, quiet=True).aside == {0: "identifier"}
    assert_array_equal(frame["n"], np.arange(50))


def test_a_frame_with_nothing_left_is_refused():
    with pytest.raises(ValueError, match="no column left.*'pid'.*'day'"):
        read_table(pd.DataFrame(COLUMNS)[["pid", "day"]])


@pytest.mark.parametrize("n", [30, 100, 1000, 20_000])
def test_independent_integers_are_features(n):
    rng = np.random.default_rng(n)
    for width in n // 4, n, 4 * n, 30 * n, 1000 * n:
        frame = pd.DataFrame(rng.integers(width, size=(n, 20)))
        assert not find_aside(frame)
        assert not find_aside(frame[[0]])


def test_a_column_with_gaps_is_no_identifier():
    assert not find_aside(pd.DataFrame({"n": pd.array([*range(99), None]), "k": 1}))


def test_rows_that_were_numbered_and_copied_and_numbered_again():
    rows = np.r_[:200, RNG.integers(40, size=120)]
    frame = pd.DataFrame(COLUMNS)[["pid", "size", "age"]].iloc[rows]
    assert find_aside(frame) == {0: "identifier"}
    assert list(find_aside(frame.assign(row=np.arange(320)))) == [0, 3]


@pytest.mark.parametrize("step", [2, 7])
def test_every_nth_row_keeps_its_identifier(step):
    X = pd.DataFrame({"id": np.arange(700), "age": np.arange(700) % 9})
    assert find_aside(X[::step]) == {0: "identifier"}
