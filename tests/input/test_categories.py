import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from sklearn_discern._input.categories import (
    UNSEEN,
    as_codes,
    as_indicators,
    find_levels,
)
from sklearn_discern._models.encoders import CategoryCodes

NUMBERS, WORDS = [1.5, 0.0, np.nan, 4.0], ["b", "a", None, "b"]
FRAME = pd.DataFrame({"n": NUMBERS, "w": WORDS})


@pytest.mark.parametrize(
    "data",
    [
        FRAME,
        FRAME.astype({"w": object}),
        FRAME.convert_dtypes(),
        FRAME.astype({"w": pd.CategoricalDtype(["z", "b", "a"])}),
        FRAME.to_numpy(),
        FRAME.to_numpy().tolist(),
        pl.DataFrame({"n": NUMBERS, "w": WORDS}),
        pl.DataFrame({"n": NUMBERS, "w": WORDS}).cast({"w": pl.Categorical}),
        pl.DataFrame({"n": NUMBERS, "w": WORDS}).cast({"w": pl.Enum(["z", "b", "a"])}),
        pa.table({"n": NUMBERS, "w": pa.array(WORDS).dictionary_encode()}),
    ],
)
def test_every_spelling_of_a_category_gives_one_coding(data):
    levels = find_levels(data)
    assert levels == {1: ["a", "b", None]}
    assert_array_equal(as_codes(data, levels), np.c_[NUMBERS, [1, 0, np.nan, 1]])


def test_indicators_keep_gaps_in_numbers_and_ignore_unseen_levels():
    levels = find_levels(FRAME)
    codes = as_codes(FRAME.assign(w=["new", "a", None, "b"]), levels)
    assert codes[0, 1] == UNSEEN
    table, sources = as_indicators(codes, levels)
    assert sparse.issparse(table)
    assert_array_equal(sources, [0, 1, 1, 1])
    assert_array_equal(table.toarray(), np.c_[NUMBERS, np.eye(4)[:, [1, 3, 2]]])


@pytest.mark.parametrize("option", ["n", ["n"], [0], [-2], [True, False]])
def test_columns_are_chosen_by_name_position_or_mask(option):
    assert find_levels(FRAME, option) == {0: [0.0, 1.5, 4.0, None]}
    with pytest.raises(ValueError, match="Column 'w' of X holds text"):
        as_codes(FRAME, find_levels(FRAME, option))


def test_what_was_read_as_numbers_still_is():
    frame = pd.DataFrame({"a": pd.Categorical([3, 1]), "b": [True, None]})
    assert find_levels(frame) == find_levels(sparse.eye(2)) == {}


@pytest.mark.parametrize("spell", ["id{}".format, "{}.5".format])
def test_a_nearly_distinct_column_is_refused_by_name(spell):
    frame = pd.DataFrame({"w": [spell(min(i, 90)) for i in range(100)]})
    with pytest.raises(ValueError, match="'w'.*identifier.*free text.*numbers stored"):
        find_levels(frame)


def test_dates_are_no_categories():
    frame = FRAME.assign(day=pd.Timestamp("2020-01-01"))
    with pytest.raises(ValueError, match="Column 'day'"):
        as_codes(frame, find_levels(frame))


def test_a_default_model_gets_the_commonest_levels():
    frame = pd.DataFrame({"w": [f"{k:03}" for k in [*range(300), *range(45, 300)]]})
    codes = CategoryCodes().fit_transform(frame)[:300, 0]
    assert_array_equal(codes, [np.nan] * 45 + list(range(255)))


def test_numbers_with_a_word_for_a_gap_draw_a_warning():
    frame = pd.DataFrame({"age": [*map(str, range(30)), "?"] * 3})
    with pytest.warns(UserWarning, match=r"'age'.*but for '\?'.*to_numeric"):
        find_levels(frame)
    assert len(find_levels(frame, ["age"])[0]) == 31
    assert len(find_levels(frame[:30].iloc[[*range(30)] * 3])[0]) == 30  # such as codes
