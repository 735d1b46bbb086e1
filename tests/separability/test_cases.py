"""Copies and groups in the estimate of accuracy, the test and the held-out index."""

from functools import partial

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import config_context
from sklearn.model_selection import GridSearchCV, GroupKFold

from sklearn_discern import (
    DIDScorer,
    adjusted_did_classif,
    adjusted_did_score,
    adjusted_did_test,
    did_samples,
    estimate_accuracy,
)
from sklearn_discern.separability import _accuracy

estimate = partial(estimate_accuracy, random_state=0)
held_out = partial(adjusted_did_score, metric="discriminant", random_state=0)
Scorer = partial(DIDScorer, metric="discriminant", random_state=0)


def subjects(n_subjects=60, visits=5, width=30, seed=0):
    rng, groups = np.random.default_rng(seed), np.arange(n_subjects).repeat(visits)
    X = rng.normal(size=(n_subjects, width))[groups]
    return X + 0.1 * rng.normal(size=X.shape), groups % 2, groups


def copies():
    X, y, _ = subjects(visits=1)
    return X.repeat(5, axis=0), y.repeat(5)


@pytest.mark.parametrize("scoring", ["accuracy", "balanced_accuracy", "roc_auc"])
def test_groups_take_the_estimate_back_to_chance(scoring):
    X, y, groups = subjects()
    by_row = estimate(X, y, scoring=scoring)
    by_group = estimate(X, y, scoring=scoring, groups=groups)
    assert by_group.interval[0] < 0.5 < 0.8 < by_row.score
    assert np.ptp(by_group.interval) > 2 * np.ptp(by_row.interval)
    assert "count as 60 cases" in str(by_group)


def test_a_sample_of_large_groups_scores_every_group():
    X, y, groups = subjects(20, 1600, 3)
    result = estimate(X, y, groups=groups)
    assert result.interval[0] < 0.5
    assert result.n_samples == 30_000
    assert "30,000 of the 32,000 rows" in str(result)


def test_a_sample_keeps_two_groups_of_a_rare_class(monkeypatch):
    monkeypatch.setattr(_accuracy, "SAMPLE_ROWS", 300)
    y, groups = np.arange(9000) < 50, np.maximum(np.arange(9000), 48)
    X = np.random.default_rng(0).normal(size=(9000, 1))
    assert estimate(X, y, groups=groups).n_samples == 301


def test_copies_do_not_narrow_the_interval():
    X, y, _ = subjects(200, 1, 4)
    X[:, 0] += 2 * y
    once, often = estimate(X, y), estimate(X.repeat(6, axis=0), y.repeat(6))
    assert often.score == pytest.approx(once.score, abs=0.05)
    assert np.ptp(often.interval) > 0.9 * np.ptp(once.interval)


def test_a_category_of_many_levels_is_encoded_after_the_split():
    def is_flagged(seed):
        rng = np.random.default_rng(seed)
        X, y = rng.integers(100, size=(300, 1)), rng.permutation(300) % 2
        return estimate(X, y, categorical_features=[0]).interval[0] > 0.5

    assert sum(map(is_flagged, range(15))) <= 1


def test_a_category_that_is_constant_by_subject_is_noise():
    _, y, groups = subjects()
    X = pd.DataFrame({"id": groups.astype(str), "visit": np.arange(300) % 5})
    assert estimate(X, y).score > 0.8
    assert estimate(X, y, groups=groups).interval[0] < 0.5
    assert Scorer().fit(X, y, groups=groups).adjusted_did_ < 0.1


@pytest.mark.parametrize("score", [estimate, held_out])
def test_a_class_of_one_group_is_left_out_or_refused(score):
    X, y, groups = subjects(width=3)
    with pytest.warns(UserWarning, match="Class 7 .* too few independent cases"):
        score(X, np.where(groups == 0, 7, y), groups=groups)
    with pytest.raises(ValueError, match="too few independent cases.*finer groups"):
        score(X, y, groups=y)


@pytest.mark.parametrize("score", [lambda *x, **y: estimate(*x, **y).score, held_out])
def test_a_few_sites_that_hold_every_class_are_enough(score):
    y = np.arange(400) % 2
    X = np.random.default_rng(0).normal(size=(400, 3)) + 3 * y[:, None]
    assert score(X, y, groups=np.arange(400) // 200) > 0.9


def test_the_test_shuffles_cases_but_scores_every_row():
    X, y, groups = subjects(width=200)
    X[:, 0] += 2 * y
    test = partial(adjusted_did_test, X, y, n_permutations=59, random_state=0)
    scores, pvalues = test(groups=groups)
    assert_allclose(scores, adjusted_did_classif(X, y))
    assert np.mean(pvalues[1:] <= 0.05) < 0.08 < 0.2 < np.mean(test()[1] <= 0.05)
    assert pvalues[0] < 0.001


def test_the_test_finds_nothing_where_each_class_is_one_group():
    X, y, _ = subjects(width=3)
    pvalues = adjusted_did_test(X + y[:, None], y, groups=y, n_permutations=9)[1]
    assert_allclose(pvalues, 1)


def test_the_halves_keep_groups_and_copies_whole():
    X, y, groups = subjects()
    assert held_out(X, y, groups=groups) < 0.15 < held_out(X, y)
    assert held_out(*copies()) < 0.2  # three standard errors of 60 cases
    scorer = Scorer().fit(X, y, groups=groups)
    assert scorer.adjusted_did_ == scorer.score(X, y, groups=groups)
    assert scorer.adjusted_did_ == pytest.approx(held_out(X, y, groups=groups))
    assert "240 of the 300 rows" in repr(Scorer().fit(*copies()).summary())
    assert adjusted_did_score(X, y, groups=groups) == scorer.adjusted_did_


def test_a_search_routes_groups_to_the_scorer():
    X, y, groups = subjects()
    with config_context(enable_metadata_routing=True):
        search = GridSearchCV(Scorer(), {}, cv=GroupKFold(3), error_score="raise")
        search.fit(X, y, groups=groups)
    assert search.best_score_ < 0.15
    assert "count as 60 cases" in repr(search.best_estimator_.summary())


def test_grouped_noise_scores_zero_on_average():
    data = (subjects(24, 5, 4, seed) for seed in range(60))
    assert abs(np.mean([held_out(X, y, groups=g) for X, y, g in data])) < 0.04


def test_a_table_of_counts_is_halved_as_its_rows_are():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 2)
    y, counts = np.arange(8) // 4, np.array([701, 203, 152, 49, 53, 198, 247, 599])
    expected = held_out(X.repeat(counts, axis=0), y.repeat(counts))
    assert held_out(X, y, sample_weight=counts) == pytest.approx(expected, abs=0.03)
    values = did_samples(X, y, metric="discriminant", sample_weight=counts)
    assert 0 < values.min() < values.max() <= 1


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_copies_are_found_across_the_chunks_of_dask(container):
    X, y = copies()
    lazy = da.from_array(container(X), chunks=(153, -1), asarray=False)
    assert held_out(lazy, y) == pytest.approx(held_out(X, y))


@pytest.mark.parametrize("metric", ["auto", "standardized"])
@pytest.mark.parametrize("columns", [["x", "few", "many"], ["few", "many"]])
def test_text_on_dask_gives_the_result_in_memory(metric, columns):
    X, y, groups = subjects(100, 4, 2)
    frame = pd.DataFrame(
        {
            "x": np.where(X[:, 1] > 1, np.nan, X[:, 0] + y),
            "few": np.where(X[:, 0] > 1, None, np.where(X[:, 1] > y, "a", "b")),
            "many": (groups % 40).astype(str),
            "y": y,
            "group": groups,
        }
    )
    lazy = dd.from_pandas(frame, npartitions=2)
    ours, theirs = (
        Scorer(metric=metric).fit(x[columns], x["y"], groups=x["group"])
        for x in (frame, lazy)
    )
    for name in "feature_importances_", "pairwise_adjusted_did_", "centers_":
        assert_allclose(getattr(theirs, name), getattr(ours, name), atol=1e-9)


def test_default_rows_are_evidence():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 4)) + 2, rng.random(2000) < 0.1
    X[:600], y[:600] = 0, True
    assert estimate(X, y).score > 0.88
    assert adjusted_did_score(X, y) > 0.6
    assert adjusted_did_test(X, y, n_permutations=39, random_state=0)[1].max() < 0.05


def test_rows_outside_the_sample_are_held_out_with_their_group():
    X, y, groups = subjects(40, 150, 60)
    by_row = did_samples(X, y, metric="discriminant")
    by_group = did_samples(X, y, metric="discriminant", groups=groups)
    assert by_group.mean() < 0.7 < 0.99 < by_row.mean()
