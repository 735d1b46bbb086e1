"""The sample of a Dask collection."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import KFold, PredefinedSplit

from sklearn_discern._input import sampling
from sklearn_discern._input.sampling import sample_if_lazy
from sklearn_discern._input.table import read_like, read_table

N_ROWS, SIZE = 20_000, 2000
ROWS = np.arange(N_ROWS)
NOISE = np.random.default_rng(0).normal(size=(N_ROWS, 3))
SORTED = (ROWS >= 0.7 * N_ROWS) * 1  # so that most partitions hold one class


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", SIZE)
    with dask.config.set(scheduler="sync"):
        yield


def frame_of(rows=ROWS):
    frame = pd.DataFrame(NOISE, columns=["a", "b", "c"]).assign(
        c=np.where(ROWS % 7, NOISE[:, 2], np.nan),
        text=np.where(ROWS % 5, np.char.add("level ", (ROWS % 11).astype(str)), None),
    )
    return frame.iloc[rows].reset_index(drop=True)


def draw(X, y=SORTED, *args, n_parts=5, seed=0, **options):
    if isinstance(X, pd.DataFrame):
        X = dd.from_pandas(X, npartitions=n_parts)
    elif isinstance(X, np.ndarray):
        X = da.from_array(X, (len(X) // n_parts, 2))
    return sample_if_lazy(X, y, *args, random_state=seed, **options)


def test_data_in_memory_pass_through():
    rng, weights = np.random.RandomState(0), [1] * N_ROWS
    sample = sample_if_lazy(NOISE, SORTED, weights, ROWS, random_state=rng)
    assert all(
        a is b for a, b in zip(sample, [NOISE, SORTED, weights, ROWS], strict=False)
    )
    assert not sample.notes
    assert rng.rand() == np.random.RandomState(0).rand()


def test_rows_keep_their_labels_weights_and_groups():
    table = frame_of().assign(y=np.where(SORTED, "yes", "no"), w=ROWS + 1.0)
    table = dd.from_pandas(table.assign(g=(ROWS // 4).astype(str)), npartitions=5)
    sample = draw(table[["a", "text"]], table.y, table.w, table.g)
    rows = np.flatnonzero(sample.kept)
    assert_array_equal(sample.X["a"], NOISE[rows, 0])
    assert_array_equal(sample.X["text"].isna(), rows % 5 == 0)
    assert_array_equal(sample.y == "yes", SORTED[rows])
    assert_array_equal(sample.weights, rows + 1)
    assert_array_equal(np.asarray(sample.groups).astype(int), rows // 4)
    assert set(np.bincount(rows // 4)) == {0, 4}
    assert f"{len(rows):,} of the 20,000 rows" in sample.notes[0]


def test_sorted_classes_keep_their_shares_however_x_is_cut():
    sample = draw(frame_of())
    assert_array_equal(np.bincount(sample.y), [1400, 600])
    assert_array_equal(draw(NOISE, n_parts=8).X, NOISE[sample.kept])
    assert (draw(NOISE, seed=1).kept != sample.kept).any()


@pytest.mark.parametrize(("n_rare", "n_kept"), [(3, 3), (60, 20), (400, 40)])
def test_a_rare_class_stays_in_the_sample_and_is_counted_in_full(n_rare, n_kept):
    y = np.where(n_rare > ROWS, 2, SORTED)
    sample = draw(NOISE, y)
    assert len(sample.y) == pytest.approx(SIZE, abs=20)
    assert np.count_nonzero(sample.y == 2) == n_kept
    assert_array_equal(sample.class_sizes(sample.y), np.bincount(y))


def test_a_rare_class_inside_mixed_groups_does_not_swell_the_sample():
    y = ROWS % 2000 == 0
    sample = draw(NOISE, y, groups=ROWS // 10)
    assert sample.y.sum() == 10
    assert len(sample.y) == pytest.approx(SIZE, rel=0.2)


def test_parts_are_joined_in_their_own_container():
    table = dd.from_pandas(frame_of(), npartitions=7).astype({"text": "category"})
    assert draw(table).X["text"].cat.categories.size == 11
    sample = draw(da.from_array(NOISE, (3000, -1)).map_blocks(sparse.csr_matrix))
    assert_array_equal(sample.X.toarray(), NOISE[sample.kept])


def test_a_few_huge_groups_are_all_represented():
    sites = ROWS % 4
    sample = draw(NOISE, groups=sites)
    assert_allclose(np.bincount(sample.groups), SIZE / 4, rtol=0.15)


def test_a_row_is_as_likely_whatever_the_size_of_its_group():
    groups = np.repeat(np.arange(2040), [400] * 40 + [2] * 2000)
    X, y = da.from_array(NOISE), ROWS % 2
    masks = [draw(X, y, groups=groups, size=400, seed=i).kept for i in range(50)]
    kept = np.mean(masks, axis=0)
    assert_allclose([kept[:16_000].mean(), kept[16_000:].mean()], 0.02, rtol=0.1)


def test_rows_of_zero_weight_are_not_drawn():
    sample = draw(NOISE, SORTED, ROWS % 2)
    assert len(sample.y) == SIZE
    assert sample.weights.all()


def test_wide_rows_make_a_smaller_sample(monkeypatch):
    monkeypatch.setattr(sampling, "_SAMPLE_BYTES", 500 * NOISE[0].nbytes)
    assert len(draw(NOISE).y) == 500


def test_each_of_very_many_classes_is_kept():
    y = np.minimum(ROWS // 20, 500)
    assert np.bincount(draw(NOISE, y, size=100).y, minlength=501).min() >= 10


def test_a_small_collection_is_used_whole():
    masked = da.ma.masked_greater(da.from_array(NOISE[:90], 40), 1)
    sample = draw(masked, ROWS[:90] % 2)
    assert_array_equal(sample.X.mask, NOISE[:90] > 1)
    assert sample.notes == ("All 90 rows of the Dask collection were used.",)


def test_a_frame_and_its_own_columns_are_read_twice():
    reads, table = [], frame_of().assign(y=SORTED, w=1.0, g=ROWS // 2)

    def read(part):
        reads.append(part)
        return table[part * 5000 : (part + 1) * 5000]

    source = dd.from_map(read, range(4), meta=table[:0])
    draw(source[["a", "text"]], source.y, source.w, source.g)
    assert sorted(reads) == [0, 0, 1, 1, 2, 2, 3, 3]


def test_empty_partitions_and_unknown_sizes_are_taken():
    table = dd.from_pandas(frame_of().assign(y=ROWS % 2, row=ROWS), npartitions=4)
    table = table[table.row >= 6000]
    for X in table[["row", "text"]], table[["row", "a"]].values:
        sample = draw(X, table.y)
        assert_array_equal(np.asarray(sample.X)[:, 0] % 2, sample.y)


def test_positions_in_folds_and_parameters_follow_the_sample():
    sample = draw(NOISE)
    rows, splitter = np.flatnonzero(sample.kept), KFold(2)
    assert sample.folds(splitter) is splitter
    for cv in splitter.split(ROWS), PredefinedSplit(ROWS // 10_000):
        folds = sample.folds(cv)
        train, test = next(iter(folds.split() if hasattr(folds, "split") else folds))
        assert_array_equal(rows[test], rows[rows < 10_000])
        assert_array_equal(rows[train], rows[rows >= 10_000])
    params = sample.params({"offset": da.from_array(ROWS), "sets": [(NOISE, ROWS)]})
    assert_array_equal(params["offset"], rows)
    assert params["sets"][0][0] is NOISE


def test_bad_input_is_refused():
    rng = np.random.default_rng(0)
    unstable = da.from_array(NOISE, (5000, -1)).map_blocks(rng.permutation, dtype=float)
    with pytest.raises(ValueError, match="another order.*persist"):
        draw(unstable)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        draw(NOISE, SORTED[1:])
    with pytest.raises(ValueError, match="groups"):
        draw(NOISE, groups=ROWS[1:])
    with pytest.raises(ValueError, match="groups"):
        draw(NOISE, groups=np.where(ROWS, ROWS, None))
    with pytest.raises(ValueError, match="missing labels"):
        draw(NOISE, np.where(ROWS, SORTED, np.nan))


@pytest.mark.parametrize("listed", ["from_dtype", [1, 3, 4]])
@pytest.mark.parametrize("kind", ["text", "categories", "array"])
def test_a_lazy_table_has_the_levels_and_values_of_one_in_memory(kind, listed):
    frame = frame_of(ROWS[:300]).assign(b=ROWS[:300] // 100)
    frame["late"] = [None] * 150 + ["x", "y"] * 75  # which the first part never sees
    if kind == "array":
        frame = frame.to_numpy(dtype=object)
        X = da.from_array(frame, (70, 3))
    else:
        X = dd.from_pandas(frame, npartitions=4)
        X = X.astype({"text": "category"}) if kind == "categories" else X
    expected, table = read_table(frame, listed), read_table(X, listed, scan=False)
    assert table.levels == expected.levels
    assert_array_equal(table.values.compute(), expected.values)
    fewer = table.levels | {3: table.levels[3][2:]}
    further = read_like(X, fewer, scan=False).values.compute()
    assert_array_equal(further, read_like(frame, fewer).values)


def test_a_lazy_table_refuses_too_many_levels():
    names = pd.DataFrame({"name": np.arange(100_001).astype(str)})
    with pytest.raises(ValueError, match="column 'name'.*limit of 100,000"):
        read_table(dd.from_pandas(names, npartitions=2), ["name"], scan=False)


@pytest.mark.parametrize("n_parts", [1, 13])
def test_a_lazy_table_sets_aside_what_one_in_memory_does(n_parts):
    frame = frame_of(ROWS[:300]).assign(
        patient=ROWS[:300] + 1000,
        day=pd.date_range("2020", periods=300),
        comment=[f"note on case {i}" for i in range(300)],
        twice=[f"ward {i % 150}" for i in range(300)],
    )
    expected = read_table(frame, quiet=True)
    with pytest.warns(UserWarning, match="'patient'.*'day'.*'comment'"):
        table = read_table(dd.from_pandas(frame, npartitions=n_parts), scan=False)
    assert (table.aside, table.levels) == (expected.aside, expected.levels)
    assert_array_equal(table.values.compute(), expected.values)


def test_only_some_parts_are_searched_for_an_identifier():
    reads = []

    def read(part):
        reads.append(part)
        return pd.DataFrame({"id": np.arange(30_000) + 30_000 * part, "a": 1.0})

    source = dd.from_map(read, range(20), meta={"id": int, "a": float})
    assert read_table(source, scan=False, quiet=True).aside == {0: "identifier"}
    assert sorted(reads) == [0, 5, 10, 15]
