import tracemalloc
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn import config_context
from sklearn.datasets import load_iris
from sklearn.metrics.pairwise import pairwise_kernels

from sklearn_discern import (
    afdr_classif,
    hid_classif,
    hid_samples,
    hid_score,
    kernel_separability_score,
    sid_classif,
    sid_samples,
    sid_score,
)
from sklearn_discern.datasets import make_overlapping_features

IRIS = load_iris(return_X_y=True)


def others(X, y):
    """For each row, the distances to the other rows, and which share its class."""
    for i, distances in enumerate(cdist(X, X)):
        yield np.delete(distances, i), np.delete(y == y[i], i)


def literal_sid(X, y):
    return np.array(
        [same[d <= d[same].mean() + 1e-12].mean() for d, same in others(X, y)]
    )


def literal_hid(X, y):
    values = []
    for d, same in others(X, y):
        a, b = (1 / np.mean(1 / np.maximum(d[mask], 1e-100)) for mask in (same, ~same))
        values.append(b / (a + b))
    return np.array(values)


def literal_afdr(x, y):
    ratios = []
    for a, b in combinations([x[y == k] for k in np.unique(y)], 2):
        between = cdist(a, b).mean()
        ratios.append(1 - (pdist(a).mean() + pdist(b).mean()) / 2 / between)
    return np.mean(ratios)


@pytest.fixture(params=["continuous", "grid"])
def problem(request):
    X, y = make_overlapping_features(40, separations=[0, 1, 2], random_state=0)
    return (X.round() if request.param == "grid" else X), y


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("literal", "samples", "score", "classif"),
    [
        (literal_sid, sid_samples, sid_score, sid_classif),
        (literal_hid, hid_samples, hid_score, hid_classif),
    ],
)
def test_indices_equal_the_literal_ones(
    problem, container, literal, samples, score, classif
):
    X, y = problem
    expected = literal(X, y)
    with config_context(working_memory=0.05):
        assert_allclose(samples(container(X), y, n_jobs=2), expected, atol=1e-12)
        assert score(container(X), y) == np.mean(expected > 0.5 + 1e-12)
        columns = [np.mean(literal(x[:, None], y) > 0.5 + 1e-12) for x in X.T]
        assert_array_equal(classif(container(X), y), columns)


def test_sparse_rows_that_share_a_huge_value_keep_their_distances(problem):
    X, y = problem
    X = np.column_stack([np.maximum(X, 0), 1e9 * (np.arange(len(y)) % 2)])
    assert_allclose(hid_samples(sparse.csr_array(X), y), literal_hid(X, y), atol=1e-9)


def test_afdr_equals_the_literal_one(problem):
    X, y = problem
    assert_allclose(afdr_classif(X, y), [literal_afdr(x[:, None], y) for x in X.T])


def test_afdr_sees_a_difference_of_spread():
    X, y = make_overlapping_features(separations=[0, 0], n_classes=2, random_state=0)
    X[y == 1, 1] *= 4
    noise, spread = afdr_classif(X, y)
    assert abs(noise) < 0.005
    assert spread > 0.1


def test_the_linear_kernel_gives_the_trace_ratio_of_iris():
    score = kernel_separability_score(*IRIS, kernel="linear")
    assert score / (1 - score) == pytest.approx(6.630352, abs=1e-6)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("gamma", ["scale", 0.3])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_kernel_scores_equal_the_gram_matrix(problem, kernel, gamma, container):
    X, y = problem
    value = 1 / X.var(axis=0).sum() if gamma == "scale" else gamma
    K = pairwise_kernels(X, metric=kernel, filter_params=True, gamma=value)
    grand = K.sum() / len(y)
    between = sum(K[y == k][:, y == k].sum() / np.sum(y == k) for k in range(3)) - grand
    with config_context(working_memory=0.05):
        score = kernel_separability_score(container(X), y, kernel=kernel, gamma=gamma)
    assert score == pytest.approx(between / (np.trace(K) - grand))


def test_an_overflowing_kernel_is_refused():
    with pytest.raises(ValueError, match="poly kernel overflows"):
        kernel_separability_score(IRIS[0] * 1e150, IRIS[1], kernel="poly", gamma=1)
    with pytest.raises(ValueError, match="loses its digits"):
        kernel_separability_score(IRIS[0] + 1e9, IRIS[1], kernel="poly")


@pytest.mark.parametrize(
    "function",
    [
        sid_score,
        hid_score,
        sid_samples,
        hid_samples,
        hid_classif,
        kernel_separability_score,
    ],
)
def test_quadratic_work_is_refused_until_sampled(function):
    X, y = make_overlapping_features(50_001, separations=[20], random_state=0)
    with pytest.raises(ValueError, match=r"sample_size=(50000|49999) or less"):
        function(X, y)
    assert np.min(function(X, y, sample_size=60, random_state=0)) > 0.5


def test_sorted_scores_take_any_number_of_rows():
    X, y = make_overlapping_features(60_000, separations=[20], random_state=0)
    assert sid_classif(X, y) == 1
    assert afdr_classif(X, y) > 0.9


def test_distances_stay_within_the_working_memory():
    X, y = make_overlapping_features(1500, separations=[1, 1], random_state=0)
    tracemalloc.start()
    with config_context(working_memory=8):
        hid_score(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2**20


def test_a_sample_estimates_the_whole():
    X, y = make_overlapping_features(1200, separations=[1, 2], random_state=0)
    sampled = sid_score(X, y, sample_size=0.5, random_state=0)
    assert 0 < abs(sampled - sid_score(X, y)) < 0.05


@pytest.mark.parametrize("samples", [hid_samples, sid_samples])
def test_wrong_labels_are_found_beside_a_scattered_small_class(samples):
    X, truth = np.random.default_rng(0).normal(size=(600, 10)), np.arange(600) < 30
    X[truth] = 3 * X[truth] + 1
    plain = samples(X, truth)
    medians = np.where(truth, np.median(plain[truth]), np.median(plain[~truth]))
    assert_allclose(samples(X, truth, within_class=True), plain - medians)
    y = truth & (np.arange(600) >= 8)
    suspects = np.argsort(samples(X, y, within_class=True))[:20]
    assert np.sum(suspects < 8) >= 6


@pytest.mark.parametrize("y", [np.arange(800) % 8, np.arange(800) < 80])
def test_the_spherical_index_needs_a_local_majority(y):
    X = np.random.default_rng(0).normal(size=(800, 3))
    X[:, 1] += 1.2 * (y % 2)
    assert np.ptp(sid_classif(X, y)) < 0.02
