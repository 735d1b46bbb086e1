"""DiscernibilitySelector: what it finds, and its criteria against literal ones."""

import sys
import tracemalloc
from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_iris, load_wine

from sklearn_discern import DiscernibilitySelector, adjusted_did_score
from sklearn_discern._input.extremes import find_fences
from sklearn_discern._input.sampling import capped_quotas, stratified_sample
from sklearn_discern.selection import _search
from sklearn_discern.selection._neighbors_criterion import BLOCK_ROWS, deal_rows

each_criterion = pytest.mark.parametrize(
    "criterion", ["neighbors", "discriminant", "did"]
)


def shifted(n_rows, n_columns, shifts, seed=0):
    """Gaussian columns, of which the first differ between two classes by `shifts`."""
    y = np.arange(n_rows) % 2
    X = np.random.default_rng(seed).normal(size=(n_rows, n_columns))
    X[:, : len(shifts)] += np.outer(y, shifts)
    return X, y


def selected(X, y, *args, **options):
    selector = DiscernibilitySelector(*args, random_state=0, **options)
    return selector.fit(X, y).indices_.tolist()


def scale(X):
    """Z-scores of the values within the fences. No column spans more than ten."""
    X = np.clip(X, *find_fences(X))
    return (X - X.mean(axis=0)) / np.maximum(X.std(axis=0), np.ptp(X, axis=0) / 10)


def literal_neighbors(X, y):
    Z = np.clip(scale(X), -2, 2)
    logs = np.empty(len(Z))
    for a, row in enumerate(Z):
        squares = ((Z - row) ** 2).sum(axis=1)
        kernel = np.exp(-2 / Z.shape[1] ** 0.7 * squares)
        kernel[a] = 0
        logs[a] = np.log(0.05 + kernel[y == y[a]].sum() / kernel.sum())
    return np.mean([logs[y == label].mean() for label in np.unique(y)])


def literal_discriminant(X, y, width=13):
    Z = scale(X)
    means = np.array([Z[y == label].mean(axis=0) for label in np.unique(y)])
    within = (Z - means[y]).T @ (Z - means[y]) / len(Z)
    root = np.sqrt(len(Z) - len(means))
    fade = min(1, np.sqrt(width) / root)
    shrunk = within * (1 - fade * min(0.7, 4 / root))
    np.fill_diagonal(shrunk, within.diagonal() + fade * 0.1 * min(1, 10 / root))
    gaps = [a - b for a, b in combinations(means, 2)]
    return 1 - np.mean([np.exp(-d @ np.linalg.solve(shrunk, d) / 8) for d in gaps])


def standardized_did(X, y):
    return adjusted_did_score(scale(X), y, metric="euclidean")


@pytest.mark.parametrize(
    ("criterion", "literal"),
    [
        ("neighbors", literal_neighbors),
        ("discriminant", literal_discriminant),
        ("did", standardized_did),
    ],
)
def test_scores_are_the_criterion_of_each_prefix(criterion, literal):
    X, y = load_wine(return_X_y=True)
    fitted = DiscernibilitySelector(6, criterion=criterion).fit(X, y)
    expected = [literal(X[:, fitted.indices_[:k]], y) for k in range(1, 7)]
    np.testing.assert_allclose(fitted.scores_, expected, atol=1e-6)
    assert sorted(fitted.indices_) == fitted.get_support(indices=True).tolist()


def test_coinciding_rows_of_discrete_columns_are_neighbours():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(200, 3))
    y = X[:, 0] ^ X[:, 2]
    fitted = DiscernibilitySelector().fit(X, y)
    assert fitted.indices_.tolist() == [0, 2]
    assert fitted.scores_[1] == pytest.approx(literal_neighbors(X[:, [0, 2]], y), 1e-4)


def test_did_is_a_greedy_search_on_independent_columns():
    X, y = shifted(400, 8, [1.0, 1.6, 1.3])
    chosen = []
    for _ in range(3):
        rest = sorted(set(range(8)) - set(chosen))
        chosen.append(max(rest, key=lambda j: standardized_did(X[:, [*chosen, j]], y)))
    assert selected(X, y, 3, criterion="did") == chosen


@pytest.mark.parametrize("groups", [[], [[0, 5, 6], [9, 10]]])
def test_discriminant_goes_to_the_pair_that_is_still_confused(groups):
    y = np.arange(300) % 3
    X = np.random.default_rng(0).normal(size=(300, 12))
    X[:, :2] += np.outer(y == 0, [9, 8])
    X[:, 2] += 1.5 * (y == 1) - 1.5 * (y == 0)
    fitted = DiscernibilitySelector(2, criterion="discriminant", feature_groups=groups)
    chosen = set(fitted.fit(X, y).indices_)
    assert 2 in chosen
    assert len(chosen & {0, 1}) == 1
    expected = literal_discriminant(X[:, fitted.support_], y, 12)
    assert fitted.scores_[-1] == pytest.approx(expected)


def test_discriminant_takes_a_column_that_only_cancels_noise():
    X, y = shifted(1000, 30, [1])
    X[:, 0] += 1.5 * X[:, 17]
    assert selected(X, y, criterion="discriminant") == [0, 17]


def test_discriminant_reads_every_row_of_a_sparse_matrix_and_keeps_it_sparse():
    n_rows, width, rng = 10_000, 20_000, np.random.default_rng(0)
    y = np.arange(n_rows) % 2
    words = rng.integers(1, width, size=(n_rows, 5))
    words[(y == 1) & (rng.random(n_rows) < 0.2), 0] = 0
    X = sparse.csr_array(
        (np.ones(words.size), words.ravel(), 5 * np.arange(n_rows + 1))
    )
    tracemalloc.start()
    fitted = DiscernibilitySelector(2, criterion="discriminant", sample_size=50).fit(
        X, y
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n_rows * width / 10
    assert fitted.indices_[0] == 0
    expected = literal_discriminant(
        X[:, fitted.indices_].toarray(), y, len(np.unique(words))
    )
    assert fitted.scores_[-1] == pytest.approx(expected)


@pytest.mark.parametrize(("count", "seed"), [("auto", 0), (2, 1)])
def test_finds_an_exclusive_or_among_noise(count, seed):
    X, _ = shifted(400, 60, [], seed)
    assert selected(X, (X[:, 7] > 0) ^ (X[:, 41] > 0), count) == [7, 41]


def test_finds_an_exclusive_or_beside_a_main_effect():
    X, _ = shifted(500, 60, [])
    y = (X[:, 7] > 0) ^ (X[:, 41] > 0)
    X[:, 20] += 1.5 * y
    fitted = DiscernibilitySelector().fit(X, y)
    assert fitted.indices_.tolist() == [20, 7, 41]
    assert fitted.entry_steps_.tolist() == [1, 2, 2]
    assert fitted.chance_score_ == pytest.approx(np.log(0.55), abs=0.01)
    assert fitted.chance_score_ < fitted.scores_[0] < fitted.scores_[2]
    assert "'x7', 'x41' entered together" in repr(fitted.summary())
    assert "No further feature gains" in repr(fitted.summary())
    assert len(selected(X, y, 2)) == 2


def test_finds_a_difference_of_spread():
    X, y = shifted(400, 60, [])
    X[:, 30] *= 1 + 2 * y
    assert selected(X, y) == [30]


def test_finds_the_column_of_a_rare_class():
    X, _ = shifted(6000, 20, [])
    y = np.arange(6000) < 15
    X[:, 11] += 3 * y
    assert selected(X, y, sample_size=400) == [11]


@each_criterion
@pytest.mark.parametrize("jitter", [0, 0.3])
def test_near_copies_lose_to_a_weaker_independent_column(criterion, jitter):
    X, y = shifted(300, 12, [2.5, 0.7])
    X[:, 2:6] = -3 * (X[:, [0]] + jitter * X[:, 2:6])
    first, second = selected(X, y, 2, criterion=criterion)
    assert first in (0, 2, 3, 4, 5)
    assert second == 1
    assert len({0, 2, 3, 4, 5} & set(selected(X, y, criterion=criterion))) == 1


@each_criterion
def test_copies_and_then_constants_come_last(criterion):
    X, y = load_iris(return_X_y=True)
    X = np.column_stack([np.full(150, 0.1), X, X])
    order = selected(X, y, 9, criterion=criterion)
    assert sorted(order[:4]) == [1, 2, 3, 4]
    assert order[4:] == [5, 6, 7, 8, 0]


@each_criterion
def test_auto_takes_the_signal_and_stops(criterion):
    X, y = shifted(300, 100, [1.5, 1.5, 1.5])
    fitted = DiscernibilitySelector(criterion=criterion, random_state=0).fit(X, y)
    assert sorted(fitted.indices_) == [0, 1, 2]
    assert (np.diff(fitted.scores_) > 0).all()


def test_auto_takes_a_small_gain_that_shuffled_columns_do_not_reach():
    X, y = shifted(100, 100, [4, 4])
    fitted = DiscernibilitySelector().fit(X, y)
    assert sorted(fitted.indices_) == [0, 1]
    assert np.diff(fitted.scores_)[0] < np.log(99 / 0.05) / 100


@each_criterion
@pytest.mark.parametrize("shape", [(60, 1000), (300, 30)])
def test_noise_gives_one_column_and_a_warning(criterion, shape):
    X, y = shifted(*shape, [])
    with pytest.warns(UserWarning, match="better than chance"):
        assert len(selected(X, y, criterion=criterion)) == 1


@each_criterion
def test_a_group_enters_whole_and_counts_once(criterion):
    X, y = shifted(400, 10, [0.8])
    level = (
        3 * y + np.random.default_rng(1).choice(4, 400, p=[0.3, 0.3, 0.3, 0.1])
    ) % 6
    X[:, 4:] = np.eye(6)[level]
    fitted = DiscernibilitySelector(
        2, criterion=criterion, feature_groups=[range(4, 10)]
    ).fit(X, y)
    assert sorted(fitted.indices_) == [0, 4, 5, 6, 7, 8, 9]
    assert len(set(fitted.scores_[fitted.indices_ > 0])) == 1
    if criterion == "did":
        expected = standardized_did(X[:, fitted.support_], y)
        assert fitted.scores_[-1] == pytest.approx(expected)


@each_criterion
def test_kept_columns_enter_first_and_count(criterion):
    X, y = shifted(300, 8, [2.0])
    X[:, 3] = 1
    assert selected(X, y, 3, criterion=criterion, keep=[5, 3]) == [5, 3, 0]
    assert selected(X, y, criterion=criterion, keep=0) == [0]
    options = {"keep": [6], "feature_groups": [[6, 2]]}
    assert selected(X, y, 2, criterion=criterion, **options) == [2, 6, 0]


@each_criterion
def test_results_do_not_depend_on_n_jobs(criterion):
    X, y = shifted(520, 300, [1, 1, 1])
    serial, parallel = (
        DiscernibilitySelector(2, criterion=criterion, n_jobs=n).fit(X, y)
        for n in (1, 2)
    )
    np.testing.assert_array_equal(serial.indices_, parallel.indices_)
    np.testing.assert_array_equal(serial.scores_, parallel.scores_)


def test_blocks_are_bounded_and_keep_class_mates_together():
    codes = np.repeat(np.arange(303), [2000, 900, 30] + [2] * 300)
    blocks = deal_rows(codes)
    assert sorted(np.concatenate(blocks)) == list(range(len(codes)))
    assert max(map(len, blocks)) < 1.1 * BLOCK_ROWS
    assert all(1 not in np.bincount(codes[block]) for block in blocks)


def test_the_sample_thins_only_the_largest_classes():
    codes = np.repeat([-1, 0, 1, 2], [50, 5000, 10, 700])
    sample = stratified_sample(
        codes, capped_quotas(codes, 410, 5), np.random.RandomState(0)
    )
    assert np.bincount(codes[sample]).tolist() == [200, 10, 200]


def test_a_table_that_is_too_wide_holds_the_best_and_the_kept(monkeypatch):
    monkeypatch.setattr(_search, "MAX_CELLS", 1000)
    X, y = shifted(100, 1000, [3, 3])
    X = X[:, ::-1]
    X[:, 5] = np.arange(100) // 2
    X[:, 9] *= 1 + 30 * y
    assert 9 in selected(X[:, :900], y, 1)
    X[:, 9] = 0
    order = selected(X, y, 3, keep=[5])
    assert order[0] == 5
    assert sorted(order[1:]) == [998, 999]


def test_memory_stays_below_that_of_tall_data():
    X, y = shifted(30_000, 100, [1])
    X = X.astype(np.float32)
    tracemalloc.start()
    assert selected(X, y, 1, sample_size=300) == [0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes


def test_verbose_draws_a_bar_and_the_default_is_silent(capsys):
    X, y = load_iris(return_X_y=True)
    selected(X, y, 2)
    assert capsys.readouterr() == ("", "")
    selected(X, y, 2, verbose=1)
    assert "2/2" in capsys.readouterr().err


def test_verbose_without_tqdm_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    with pytest.raises(ImportError, match="'progress' extra"):
        selected(*load_iris(return_X_y=True), verbose=True)
