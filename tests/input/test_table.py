from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from sklearn_discern._input.encoding import as_indicators
from sklearn_discern._input.slicing import as_container, take_columns, take_rows
from sklearn_discern._input.table import UNSEEN, read_anything, read_like, read_table

NUMBERS, WORDS = [1.5, 0.0, np.nan, 4.0], ["b", "a", None, "b"]
FRAME = pd.DataFrame({"n": NUMBERS, "w": WORDS})
POLARS = pl.DataFrame({"n": NUMBERS, "w": WORDS})
SPELLINGS = [
    FRAME,
    FRAME.astype({"w": object}),
    FRAME.convert_dtypes(),
    FRAME.convert_dtypes(dtype_backend="pyarrow"),
    FRAME.astype({"w": pd.CategoricalDtype(["z", "b", "a"])}),
    FRAME.to_numpy(),
    FRAME.to_numpy().tolist(),
    np.ma.masked_array(FRAME.fillna({"n": 9, "w": "z"}), FRAME.isna().to_numpy()),
    POLARS,
    POLARS.cast({"w": pl.Categorical}),
    POLARS.cast({"w": pl.Enum(["z", "b", "a"])}),
    pa.table({"n": NUMBERS, "w": WORDS}),
    pa.table({"n": NUMBERS, "w": pa.array(WORDS).dictionary_encode()}),
    pa.table({"n": NUMBERS, "w": pa.array(WORDS, pa.string_view())}),
]


@pytest.mark.parametrize("data", SPELLINGS)
def test_every_spelling_of_a_category_gives_one_coding(data):
    for table in read_table(data), read_anything(as_container(data)):
        assert table.levels == {1: ["a", "b", None]}
        assert_array_equal(table.values, np.c_[NUMBERS, [1, 0, np.nan, 1]])
        assert_array_equal(table.is_ordered, [True, False])
        rows = table.take(np.array([3, 1]))
        assert_array_equal(read_like(rows.X, table.levels).values, rows.values)


@pytest.mark.parametrize("data", SPELLINGS)
def test_rows_and_columns_are_cut_in_their_own_container(data):
    data = as_container(data)
    cut = take_columns(take_rows(data, np.array([1, 0])), np.array([1]))
    assert type(cut) is type(data)
    assert_array_equal(read_table(cut).values, [[0], [1]])


def test_indicators_keep_gaps_in_numbers_and_ignore_unseen_levels():
    levels = read_table(FRAME).levels
    codes = read_like(FRAME.assign(w=["new", "a", None, "b"]), levels).values
    assert codes[0, 1] == UNSEEN
    table, sources = as_indicators(codes, levels)
    assert sparse.issparse(table)
    assert_array_equal(sources, [0, 1, 1, 1])
    assert_array_equal(table.toarray(), np.c_[NUMBERS, np.eye(4)[:, [1, 3, 2]]])


@pytest.mark.parametrize("option", ["n", ["n"], [0], [-2], [True, False]])
def test_columns_are_chosen_by_name_position_or_mask(option):
    numbers = FRAME.assign(w=1)
    assert read_table(numbers, option).levels == {0: [0.0, 1.5, 4.0, None]}
    with pytest.raises(ValueError, match="Column 'w' of X holds text"):
        read_table(FRAME, option)


def test_what_was_read_as_numbers_still_is():
    frame = pd.DataFrame({"a": pd.Categorical([3, 1]), "b": [True, None]})
    assert read_table(frame).levels == read_table(sparse.eye(2)).levels == {}
    assert_array_equal(read_table(frame).values, [[3, 1], [1, np.nan]])


def test_an_array_of_numbers_is_not_copied():
    X = np.ones((4, 2), dtype=np.float32)
    assert np.shares_memory(read_table(X).values, X)
    assert np.shares_memory(read_anything(X).values, X)


def test_an_unordered_category_of_numbers_draws_a_warning():
    codes = [3, 1, 2]
    for frame in (
        pd.DataFrame({"a": pd.Categorical(codes)}),
        pa.table({"a": pa.array(codes).dictionary_encode()}),
    ):
        with pytest.warns(UserWarning, match="'a'.*categorical_features"):
            assert read_table(frame).levels == {}
        assert read_table(frame, ["a"]).levels == {0: [1, 2, 3]}
    assert not read_table(
        pd.DataFrame({"a": pd.Categorical(codes, ordered=True)})
    ).levels


@pytest.mark.parametrize(
    ("trained", "later", "codes"),
    [
        (["1", "2", "4+"], [2, 1, 3], [1, 0, UNSEEN]),
        (["1", "2", "4+"], [2.0, np.nan], [1, np.nan]),
        (["01", "02", "x"], [2, 1], [1, 0]),
        (["False", "True", "maybe"], [True, False], [1, 0]),
        ([1, 2], ["2", "4+"], [1, UNSEEN]),
        (["1", "x"], ["1.0"], [UNSEEN]),
    ],
)
def test_levels_are_matched_when_a_batch_changes_their_type(trained, later, codes):
    levels = read_table(pd.DataFrame({"a": trained}), ["a"]).levels
    assert_array_equal(
        read_like(pd.DataFrame({"a": later}), levels).values[:, 0], codes
    )


def test_a_number_that_could_be_two_levels_is_refused():
    with pytest.raises(ValueError, match="'a'.*'01', '1'.*as text"):
        read_like(pd.DataFrame({"a": [1]}), {0: ["01", "1"]})


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_whatever_a_model_takes_is_read_and_shown_in_its_own_terms(make):
    days = [date(2021, 1, 2), date(2020, 5, 1), None]
    times = [datetime(2021, 1, 2, 3), datetime(2020, 5, 1), datetime(2021, 1, 2, 3)]
    big = [2**60 + 1, 2**60, 2**60]
    columns = {"day": days, "time": times, "flag": [True, False, True], "big": big}
    columns |= {"price": [Decimal("1.5")] * 3, "tags": [[1], [2], [1, 2]]}
    table = read_anything(make(columns)).for_display()
    assert table.levels[0] == days[1::-1]
    assert table.levels[1] == times[1::-1]
    assert table.levels[2] == [False, True]
    assert table.levels[3] == big[1::-1]
    assert_array_equal(table.is_ordered, [True] * 5 + [False])
    expected = [[1, 0, np.nan], [1, 0, 1], [1, 0, 1], [1, 0, 0], [1.5] * 3, [0, 1, 2]]
    assert_array_equal(table.values.T, expected)


def test_levels_are_shown_in_their_declared_order():
    size = pd.Categorical(["S", "L", None], ["S", "M", "L"])
    frame = pd.DataFrame({"size": size, "code": pd.Categorical([7, 9, 7], [9, 7])})
    for table in read_table(frame), read_anything(frame):
        assert table.for_display().levels == {0: ["S", "L"], 1: [9, 7]}
        assert_array_equal(table.for_display().values, [[0, 1], [1, 0], [np.nan, 1]])
        assert_array_equal(table.values, [[1, 7], [0, 9], [np.nan, 7]])


@pytest.mark.parametrize(
    "words",
    [
        [*map(str, range(30)), "?"],
        [*map(str, range(30)), "n/a", "unknown", "ask"],
        *(
            [spell.format(i) for i in range(30)]
            for spell in ["1,2{}0", "{},5", "{} kg"]
        ),
        *(
            [spell.format(i) for i in range(30)]
            for spell in ["{}%", "${}.50", "1 0{}0"]
        ),
    ],
)
def test_numbers_stored_as_text_draw_a_warning(words):
    frame = pd.DataFrame({"age": words * 3})
    with pytest.warns(UserWarning, match=r"'age'.*numbers as text.*to_numeric"):
        read_table(frame)
    assert len(read_table(frame, ["age"]).levels[0]) == len(words)


@pytest.mark.parametrize("spell", ["{:02}", "C{}", "2020-01-{}", "{}-19"])
def test_codes_draw_no_warning(spell):
    frame = pd.DataFrame({"code": [spell.format(i) for i in range(30)] * 3})
    assert len(read_table(frame).levels[0]) == 30


@pytest.mark.parametrize(
    "later", [["A"], [" own", " rent"], [0, 1] * 3, ["x", "y"] * 3]
)
def test_a_later_column_that_was_spelled_anew_is_refused(later):
    levels = {0: ["own", "rent"]} if later != ["A"] else {0: ["A ", "B "]}
    with pytest.raises(ValueError, match="'home' of X holds none of the levels"):
        read_like(pd.DataFrame({"home": later}), levels)


@pytest.mark.parametrize("later", [["new"], ["site 9"] * 50, [None, None]])
def test_a_few_new_levels_are_no_error(later):
    values = read_like(pd.DataFrame({"home": later}), {0: ["own", "rent"]}).values
    assert not np.any(values >= 0)


@pytest.mark.parametrize("frame", [pd.DataFrame(index=range(5)), pl.DataFrame()])
def test_a_frame_without_columns_is_told_so(frame):
    with pytest.raises(ValueError, match="X has no columns"):
        read_table(frame)
