import itertools

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

from sklearn_discern._input.cases import Cases, find_cases, plan_shuffles
from sklearn_discern._input.copies import first_equal_rows, row_hashes
from sklearn_discern._input.encoding import ClassShares
from sklearn_discern._input.folds import check_cv, deal, make_folds
from sklearn_discern._input.labels import check_labels

TABLES = {
    "normal": lambda rng, n: rng.normal(size=(n, 8)),
    "two columns": lambda rng, n: rng.normal(size=(n, 2)),
    "twelve flags": lambda rng, n: rng.integers(2, size=(n, 12)),
    "wide": lambda rng, n: rng.random((n, 200)) < 0.05,
}


def dummies(rng, n):
    return np.hstack([np.eye(5)[rng.integers(5, size=n)] for _ in range(3)])


def is_whole(folds, cases):
    return not any(np.isin(cases.ids[b], cases.ids[a]).any() for a, b in folds)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("copied", ["one class", "bootstrap"])
def test_planted_copies_are_found(kind, copied, container):
    rng = np.random.default_rng(0)
    n = 90 if kind == "two columns" else 300
    X, y = TABLES[kind](rng, n), (np.arange(n) < n // 6).astype(int)
    more = rng.integers(n // 6, size=2 * n // 3)
    rows = np.r_[:n, more] if copied == "one class" else rng.integers(n, size=n)
    cases = find_cases(container(X[rows]), y[rows])
    together = cases.ids == cases.ids[np.argmax(rows[:, None] == rows, axis=1)]
    assert together.mean() > 0.85
    assert cases.n_cases > 0.9 * len(set(rows))


@pytest.mark.parametrize("signal", [0, 0.4, 0.8])
@pytest.mark.parametrize("n", [60, 2000])
@pytest.mark.parametrize(
    "make",
    [
        lambda rng, n: rng.integers([2, 2, 4], size=(n, 3)),
        lambda rng, n: rng.integers(2, size=(n, 7)),
        lambda rng, n: rng.integers(20, size=(n, 1)),
        lambda rng, n: np.c_[rng.integers(2, size=n), rng.integers(18, 80, size=n)],
        dummies,
    ],
)
def test_rows_that_agree_by_chance_stay_apart(make, n, signal):
    rng = np.random.default_rng(1)
    X = make(rng, n)
    y = np.where(rng.random(n) < signal, X[:, 0] % 2, rng.integers(2, size=n))
    assert find_cases(X, y.astype(int)).n_copies <= 0.02 * n


def test_whole_weights_follow_the_rule_for_repeated_rows():
    rng = np.random.default_rng(0)
    counts = np.array(list(itertools.product(range(2), range(4), range(2))))
    weights, y = rng.integers(1, 40, size=16).astype(float), counts[:, 2]
    table = find_cases(counts[:, :2], y, None, weights)
    assert_array_equal(table.repeats, weights)
    assert_array_equal(table.class_counts(y, 2), np.bincount(y, weights))
    rows, unfolded = table.unfold()
    assert_array_equal(np.bincount(rows), weights)
    assert unfolded.are_rows
    fine = find_cases(rng.normal(size=(16, 4)), y, None, weights)
    assert_array_equal(fine.class_counts(y, 2), [8, 8])


def test_a_factor_that_a_class_shares_is_no_evidence():
    X, y = np.random.default_rng(0).integers(2, size=(300, 8)), (np.r_[:300] < 30) * 1
    weighted = find_cases(X, y, None, 3.0 + 24 * y)
    rows = np.r_[:300].repeat(1 + 8 * y)
    assert_array_equal(weighted.class_counts(y, 2), [270, 30])
    assert_array_equal(find_cases(X[rows], y[rows]).class_counts(y[rows], 2), [270, 30])


def test_columns_that_only_spell_out_the_classes_make_no_copies():
    y = np.arange(60) % 3
    assert find_cases(np.outer(y, np.arange(1, 9)), y).are_rows


@pytest.mark.parametrize("width", [4, 6, 8, 10])
def test_an_exclusive_or_of_flags_makes_no_copies(width):
    X = np.random.default_rng(0).integers(2, size=(400, width))
    assert find_cases(X, X[:, 0] ^ X[:, 1]).are_rows


def test_an_oversampled_class_is_found_among_a_few_hundred_possible_rows():
    rng = np.random.default_rng(0)
    X, y = rng.integers([12, 7, 3], size=(500, 3)), (np.arange(500) < 50) * 1
    rows = np.r_[:500, rng.integers(50, size=300)]
    # A few of the copies are of default rows, such as that of zeros.
    assert 280 <= find_cases(X[rows], y[rows]).n_copies < 315


@pytest.mark.parametrize("groups", [None, np.arange(80)])
@pytest.mark.parametrize("width", [2, 5])
def test_rare_twins_are_one_case_whatever_their_labels(width, groups):
    X = np.tile(np.random.default_rng(0).normal(size=(40, width)), (2, 1))
    cases = find_cases(X, np.repeat([0, 1], 40), groups)
    assert_array_equal(cases.ids, np.tile(np.arange(40), 2))
    assert cases.n_copies == 0  # so their weights are never merged


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("default", [[0, 0, 0, 0], [np.nan] * 4, [0, np.nan, 0, 7]])
def test_each_default_row_is_evidence_and_hides_no_copy(default, container):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(500, 3)), rng.choice([7, 7, 7, 8, 9], 500)]
    X[:150], X[490:] = default, X[480:490]
    y = (np.arange(500) < 190) * 1
    cases = find_cases(container(X), y)
    assert cases.n_copies == 10
    weights = np.r_[150.0, np.ones(350)]
    weighted = find_cases(container(X[149:]), y[149:], None, weights)
    assert_array_equal(weighted.class_counts(y[149:], 2), cases.class_counts(y, 2))


@pytest.mark.parametrize("by_weight", [False, True])
def test_the_default_rows_of_an_oversampled_class_are_copied_like_the_rest(by_weight):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 4)), (np.arange(200) < 50) * 1
    X[::5] = 0
    times = 1 + 5 * y
    rows = np.arange(200) if by_weight else np.arange(200).repeat(times)
    cases = find_cases(X[rows], y[rows], None, 1.0 * times if by_weight else None)
    assert cases.class_counts(y[rows], 2).tolist() == [150, 50]


def test_a_frequent_row_of_a_skewed_join_is_one_case():
    rng = np.random.default_rng(0)
    rows = np.r_[:200, np.zeros(300, int)]
    assert find_cases(rng.normal(size=(200, 5))[rows], rows % 2).n_cases == 200


@pytest.mark.parametrize("share", [0.15, 0.85])
def test_an_oversampled_class_of_lopsided_flags_is_found(share):
    rng, found, false = np.random.default_rng(0), [], []
    for _ in range(30):
        X, y = rng.random((200, 12)) < share, (np.arange(200) < 25) * 1
        rows = np.r_[:200, rng.integers(25, size=150)]
        found.append(find_cases(X[rows], y[rows]).class_counts(y[rows], 2)[1] < 90)
        false.append(find_cases(X, y).n_copies > 4)
    assert np.mean(found) > 0.85
    assert np.mean(false) < 0.1


@pytest.mark.parametrize("pair", [(7, "7"), ("benign", "Benign "), (7.0, "7")])
def test_two_spellings_of_one_label_or_group_are_refused(pair):
    names, both = (
        [*pair, "other"] * 4,
        f"{pair[0]!r}.*{pair[1]!r}|{pair[1]!r}.*{pair[0]!r}",
    )
    with pytest.raises(ValueError, match=both):
        check_labels(names, 12)
    with pytest.raises(ValueError, match=both):
        find_cases(None, np.zeros(12, int), names)
    assert len(check_labels(["a", "A", "1.1", "1.10"] * 3, 12).classes) == 4


def test_nulls_in_an_arrow_dictionary_are_missing():
    names = pa.chunked_array([pa.array(["a", None, "b", "b", "a"]).dictionary_encode()])
    with pytest.raises(ValueError, match="missing labels, in row 1"):
        check_labels(names, 5)
    with pytest.raises(ValueError, match="does not in row 1"):
        find_cases(None, np.zeros(5, int), names)


def test_equal_rows_are_those_of_a_literal_search():
    rng = np.random.default_rng(0)
    X = rng.choice([0.0, -0.0, 1, np.nan], size=(6, 130))[rng.integers(6, size=40)]
    X[::7, 129], X[::5, 3] = 2, -np.nan
    same = [[np.array_equal(a, b, equal_nan=True) for a in X] for b in X]
    for values in X, np.asfortranarray(X, np.float32), sparse.csr_array(X):
        assert_array_equal(first_equal_rows(values), np.argmax(same, axis=1))
        assert_array_equal(row_hashes(values)[:, None] == row_hashes(X), same)


def test_copies_join_their_groups_unless_that_leaves_too_few():
    rng = np.random.default_rng(0)
    X, y, groups = rng.normal(size=(200, 4)), np.zeros(200, int), np.arange(200) // 5
    X[199] = X[0]
    assert find_cases(X, y, groups).n_cases == 39
    X[5::5] = X[4:-1:5]
    with pytest.warns(UserWarning, match="copies of rows in other groups"):
        assert find_cases(X, y, groups).n_cases == 40


@pytest.mark.parametrize(
    "groups",
    [["a", None, "b"], ["a", np.nan, "b"], [1, np.nan, 2], pd.array([1, None, 2]), [1]],
)
def test_bad_groups_are_refused(groups):
    with pytest.raises(ValueError, match="groups must name the group of each"):
        find_cases(None, np.zeros(3, int), groups)


@pytest.mark.parametrize("seed", [None, 0])
def test_independent_rows_get_scikit_learns_folds(seed):
    y = np.random.default_rng(0).integers(3, size=50)
    ours = make_folds(check_cv(None), y, y, y, Cases.independent(50), seed)
    theirs = StratifiedKFold(shuffle=seed is not None, random_state=seed).split(y, y)
    for a, b in zip(ours, theirs, strict=True):
        assert_array_equal(np.concatenate(a), np.concatenate(b))


@pytest.mark.parametrize("seed", [None, 0])
@pytest.mark.parametrize("n_groups", [None, 40, 1100])
def test_folds_keep_cases_whole_and_classes_even(n_groups, seed):
    rng = np.random.default_rng(0)
    rows = rng.integers(3000, size=3000)
    groups = n_groups and rows % n_groups
    X, y = rng.normal(size=(3000, 3))[rows], (rows % 5 == 0).astype(int)
    y[rows % 1100 == 1] = -1
    cases = find_cases(X, y, groups)
    numbers = deal(y, cases, 4, np.random.RandomState(0))
    dealt = [(np.isin(numbers, np.r_[:k, k + 1 : 4]), numbers == k) for k in range(4)]
    for folds in make_folds(4, X, y, y, cases, seed), dealt:
        assert is_whole(folds, cases)
        held = np.concatenate([np.arange(3000)[test] for _, test in folds])
        assert_array_equal(np.sort(held), np.flatnonzero(y >= 0))
        assert_allclose([y[test].mean() for _, test in folds], 0.2, atol=0.06)


def test_dealt_folds_share_out_a_class_that_is_rare_within_its_groups():
    y = np.isin(np.arange(200), [4, 54, 104, 154]) * 1
    cases = find_cases(None, y, np.arange(200) // 5)
    for seed in range(5):
        assert set(deal(y, cases, 4, np.random.RandomState(seed))[y == 1]) == {
            0,
            1,
            2,
            3,
        }


def test_a_users_folds_are_kept_with_a_warning_if_they_split_cases():
    X, y = (
        np.tile(np.random.default_rng(0).normal(size=(30, 4)), (2, 1)),
        np.r_[:60] % 2,
    )
    with pytest.warns(UserWarning, match="100% of the held-out rows have a copy"):
        folds = make_folds(KFold(2), X, y, y, find_cases(X, y), 0)
    assert_array_equal(folds[0][1], np.arange(30))
    cases = find_cases(X, y, ["a", 1, "c"] * 20)
    assert is_whole(make_folds(GroupKFold(3), X, y, y, cases, 0), cases)


@pytest.mark.parametrize("design", ["by class", "mixed", "drifting", "alike"])
def test_shuffled_labels_flag_noise_at_the_nominal_rate(design):
    rng, flagged, found = np.random.default_rng(0), [], []
    for _ in range(5):
        sizes = rng.integers(2, 12, 120)
        sizes = np.where(np.arange(120) < 20, 1, 6) if "class" in design else sizes
        groups = np.arange(120).repeat(3 if design == "alike" else sizes)
        visit = np.arange(len(groups)) - np.searchsorted(groups, groups)
        y = rng.random(len(groups)) < rng.beta(1, 1, 120)[groups]
        y = visit >= rng.integers(8, size=120)[groups] if design == "drifting" else y
        y = visit % 2 if design == "alike" else y
        y = (groups < 20 if "class" in design else y).astype(int)
        X = rng.normal(size=(120, 200))[groups]
        if design == "drifting":
            X = X + rng.normal(size=(120, 200))[groups] * (visit[:, None] - 3) / 3
        X[:, 0] = y + rng.normal(size=len(y))
        plan = plan_shuffles(find_cases(X, y, groups), y, np.random.RandomState(0))
        X, y = X[plan.rows], y[plan.rows]
        labels = np.array([y, *(y[plan.draw(rng)] for _ in range(99))])
        gaps = np.abs((labels - y.mean()) @ X)
        pvalues = (gaps >= gaps[0]).mean(axis=0)
        flagged.append(np.mean(pvalues[1:] <= 0.05))
        found.append(pvalues[0] <= 0.05)
    # Where all groups are labelled alike, what is constant in them ties with its null.
    assert 0.02 * (design != "alike") < np.mean(flagged) < 0.07
    assert all(found)


def test_class_shares_match_a_literal_count_of_the_other_folds():
    rng = np.random.default_rng(0)
    level = rng.integers(40, size=600).astype(float)
    y = np.where(rng.random(600) < 0.7, level % 3, rng.integers(3, size=600)).astype(
        int
    )
    y[:50] = -1
    plan = ClassShares.plan(y, 3, Cases.independent(600))
    shares, table = plan.learn(level)
    for i in range(0, 600, 13):
        others = (y >= 0) & (plan.folds != plan.folds[i])
        prior = np.bincount(y[others]) / others.sum()
        counts = np.bincount(y[others & (level == level[i])], minlength=3)
        assert_allclose(shares[i], (counts + 10 * prior) / (counts.sum() + 10) - prior)
    assert_allclose(ClassShares.apply(level[:50], table), shares[:50])
    assert not ClassShares.apply(np.array([-1, 99, np.nan]), table).any()


def test_copies_and_groups_do_not_describe_themselves():
    rng, kept = np.random.default_rng(0), []
    for _ in range(40):
        X = np.c_[rng.integers(100, size=400), rng.normal(size=(400, 2))].repeat(3, 0)
        y = rng.integers(2, size=400).repeat(3)
        plan = ClassShares.plan(y, 2, find_cases(X, y))
        kept.append(plan.learn(X[:, 0])[0].any())
    assert np.mean(kept) <= 0.075
