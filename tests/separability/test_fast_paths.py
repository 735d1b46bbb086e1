"""Each fast way to score columns, against the literal formulas and the plain sweep."""

import tracemalloc
from functools import cache, partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sklearn_discern import adjusted_did_classif, did_classif, did_score
from sklearn_discern._engine import blocks
from sklearn_discern._engine.moments import profile
from sklearn_discern._input.rows import check_rows
from sklearn_discern.separability import _capped_sums, _column_scores

from .. import literal

adjusted = partial(adjusted_did_classif, ranks=False)
LITERAL = {did_classif: literal.did, adjusted: literal.adjusted_column}
each_index = pytest.mark.parametrize("score", LITERAL)


def awkward(seed=0, missing=0.0, n_classes=4):
    """Columns that strain a prefix sum or a pool, in classes of unequal size."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(range(n_classes), rng.integers(12, 40, n_classes)))
    noise, draws = rng.normal(size=len(y)), rng.random(len(y))
    rare = rng.random(len(y)) < 0.08
    columns = [
        noise + y,
        np.round(noise + y),
        np.full(len(y), 0.1),
        np.zeros(len(y)),
        y / 3,
        rare,
        rare * draws,
        rare * noise,
        -1.0 * rare * draws,
        (y > 0) * (draws < 0.3) * rng.integers(1, 4, len(y)),
        np.where(y == 0, 1e-14 * noise, np.where(draws < 0.5, 1e-14 * draws, noise)),
        np.where(y == 0, 0, np.where(draws < 0.5, 1e-30, 1 + y)),
        np.where(np.arange(len(y)) == 5, -1e15, noise),
    ]
    X = np.column_stack(columns)
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


@cache
def expected(score, seed, missing):
    return literal.by_column(LITERAL[score], *awkward(seed, missing))


@pytest.fixture(params=["sorted", "pooled"])
def fast(request, monkeypatch):
    """Return a function that scores dense X by one of the fast paths."""

    def call(score, X, y, **options):
        with monkeypatch.context() as patch:
            for cost in "_SORT_COST", "_WEIGHTED_SORT_COST", "_LOOK_UP_COST":
                patch.setattr(_capped_sums, cost, 0)
            patch.setattr(_column_scores, "_COPY_COST", -1e9)
            patch.delattr(_capped_sums, "SweptSums")
            X = sparse.csr_array(X) if request.param == "pooled" else X
            return score(X, y, **options)

    return call


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(blocks, "_CHUNK_CELLS", 150)
    monkeypatch.setattr(blocks, "_BATCH_ENTRIES", 20)
    monkeypatch.setattr(blocks, "_BATCH_CELLS", 200)
    monkeypatch.setattr(_column_scores, "_TABLE_CELLS", 64)
    monkeypatch.setattr(_column_scores, "_THIN", 1)
    monkeypatch.setattr(_column_scores, "_STRIP_ENTRIES", 500)


@each_index
@pytest.mark.parametrize(("seed", "missing"), [(0, 0), (1, 0), (2, 0.3)])
def test_scores_equal_the_literal_ones(fast, score, seed, missing):
    scores = fast(score, *awkward(seed, missing))
    assert_allclose(scores, expected(score, seed, missing), rtol=0, atol=1e-12)
    assert missing or not scores[2:4].any()


@each_index
@pytest.mark.usefixtures("small_pieces")
def test_pieces_and_threads_change_nothing(fast, score):
    X, y = awkward(2, 0.3)
    scores = fast(score, X, y)
    assert_allclose(scores, expected(score, 2, 0.3), rtol=0, atol=1e-12)
    assert_array_equal(fast(score, X, y, n_jobs=2), scores)


@each_index
@pytest.mark.parametrize("missing", [0, 0.3])
def test_integer_weights_equal_repeated_rows(fast, score, missing):
    X, y = awkward(3, missing)
    weights = np.random.default_rng(0).integers(4, size=len(y))
    repeated = score(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(fast(score, X, y, sample_weight=weights), repeated, atol=1e-12)


@each_index
@pytest.mark.filterwarnings("ignore:Whether column 0 is missing")
@pytest.mark.parametrize(
    ("weights", "sample_size", "missing"),
    [
        ("none", 12, 0),
        ("equal in a class", None, 0.6),
        ("fractions", None, 0),
        ("fractions", 12, 0.6),
    ],
)
def test_samples_and_weights_equal_the_sweep(
    fast, score, weights, sample_size, missing
):
    X, y = awkward(4, missing)
    X[y == 1, 0] = np.nan if missing else 0
    fractions = np.random.default_rng(0).lognormal(size=len(y))
    options = {"sample_size": sample_size, "random_state": 0}
    options["sample_weight"] = {"none": None, "fractions": fractions}.get(
        weights, y + 1
    )
    scores = fast(score, X, y, **options)
    assert_allclose(scores, score(X, y, **options), atol=1e-12)
    assert missing or not scores[2:4].any()


@each_index
@pytest.mark.parametrize(
    ("scale", "offset"), [(1e-200, 0), (1e270, 0), (1, 2.0**40), (1, -1.7e9)]
)
def test_scales_and_offsets_equal_the_sweep(fast, score, scale, offset):
    X, y = awkward()
    # Whole values have exact sums, so both ways round the centres alike.
    X = np.round(8 * X) + offset if offset else X * scale
    assert_allclose(fast(score, X, y), score(X, y), atol=1e-12)


@each_index
@pytest.mark.parametrize("dtype", [np.float32, np.uint8, bool])
def test_every_dtype_is_computed_in_float64(fast, score, dtype):
    X, y = awkward()
    X = (30 * np.abs(X[:, :10])).astype(dtype)
    assert_array_equal(fast(score, X, y), fast(score, X.astype(float), y))
    assert_array_equal(score(X, y), score(X.astype(float), y))


@each_index
def test_classes_that_lie_wholly_apart_score_exactly_one(fast, score):
    rng = np.random.default_rng(0)
    y, weights = np.arange(90) % 3, rng.random(90)
    X = rng.random((90, 20)) + 9 * y[:, None]
    assert_array_equal(fast(score, X, y, sample_weight=weights), 1)
    assert_array_equal(score(X, y, sample_weight=weights), 1)


@each_index
def test_a_matrix_with_no_entries_scores_zero(score):
    assert_array_equal(score(sparse.csr_array((6, 3)), [0, 1] * 3), 0)


@each_index
@pytest.mark.usefixtures("small_pieces")
def test_copies_of_a_sparse_column_tie(score, monkeypatch):
    monkeypatch.setattr(_column_scores, "_COPY_COST", -1e9)
    X, y = awkward()
    assert np.ptp(score(sparse.csr_array(X[:, [0] * 4]), y)) == 0


@each_index
def test_many_classes_are_sorted_from_a_read_only_map(score, monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    y = rng.permutation(20_000) % 40
    np.save(
        tmp_path / "X.npy", np.asfortranarray(rng.random((len(y), 3)) + y[:, None] / 9)
    )
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    with monkeypatch.context() as patch:
        patch.delattr(_capped_sums, "SweptSums")
        scores = score(X, y)
    monkeypatch.setattr(_capped_sums, "_SORT_COST", np.inf)
    assert_allclose(scores, score(X, y), atol=1e-13)


@pytest.mark.parametrize(
    ("score", "values"),
    [(adjusted, "signed"), (did_classif, "ones"), (did_classif, "signed")],
)
def test_most_entries_of_rare_columns_are_pooled(score, values, monkeypatch):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(3000, 20))
    X = noise if values == "signed" else 1.0
    X = sparse.csr_array(X * (rng.random(noise.shape) < 0.02))
    left, kind = [], _capped_sums._Rest
    monkeypatch.setattr(
        _capped_sums, "_Rest", lambda *x: left.append(len(x[0])) or kind(*x)
    )
    score(X, np.arange(3000) % 3)
    assert left[0] < 0.2 * X.nnz


@each_index
def test_full_columns_of_a_sparse_matrix_are_swept(score, monkeypatch):
    monkeypatch.delattr(_column_scores, "pool_entries")
    y = np.arange(90) % 3
    X = np.random.default_rng(0).normal(size=(90, 5)) + y[:, None]
    assert_allclose(score(sparse.csr_array(X), y), score(X, y))


def test_a_sweep_needs_two_blocks_of_memory():
    X = np.broadcast_to(np.arange(500.0), (4000, 500)).astype(np.float32, order="C")
    tracemalloc.start()
    _column_scores.map_adjusted_pairs(blocks.Rows(X, np.arange(4000) % 3, 3), None, len)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.3 * 8 * blocks.BLOCK_CELLS


def test_the_tables_of_many_classes_take_little_memory():
    # Every row is a view of one, so this X of 400 MB takes no time to make.
    X = np.broadcast_to(np.arange(500.0), (100_000, 500))
    codes = np.arange(len(X)) % 50
    codes[500:] = -1
    tracemalloc.start()
    _column_scores.map_adjusted_pairs(blocks.Rows(X, codes, 50), None, len)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * X.nbytes


def tall():
    return np.random.default_rng(0).normal(size=(3000, 3)), np.arange(3000) % 2


def test_the_profile_from_the_check_serves_only_the_same_rows():
    X, y = tall()
    rows, _ = check_rows(X, y)
    assert rows.profiled
    profile(rows).means[:] = 7
    assert_allclose(profile(rows.columns([2])).means[0], X[::2, 2].mean())
    assert_allclose(profile(rows.pooled()).means[0], X.mean(axis=0))
    assert_allclose(profile(rows.only(np.arange(3000) < 4)).means[1], X[1:4:2].mean(0))


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("weight", [0, 1])
@pytest.mark.parametrize(("value", "words"), [(np.inf, "infinity"), (1e308, "beyond")])
def test_the_profile_lets_no_bad_value_through(value, words, weight):
    X, y = tall()
    bad, weights = [1, 3, 5, 7, 2001], np.ones(len(y))
    X[bad, 1], weights[bad] = value * np.array([1, 1, 1, -1, -1]), weight
    with pytest.raises(ValueError, match=f"{words}.* in column 1"):
        did_score(X, y, sample_weight=weights, n_jobs=2)


def test_the_profile_notices_one_nan():
    X, y = tall()
    X[1, 0] = np.nan
    alone = did_classif(np.delete(X, 1, axis=0)[:, :1], np.delete(y, 1))
    assert did_classif(X, y)[0] == pytest.approx(alone[0])
