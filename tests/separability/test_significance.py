"""adjusted_did_test: calibration, resolution and reproducibility."""

from functools import partial

import dask.array as da
import joblib
import numpy as np
import pytest
from distributed import Client
from scipy import sparse, stats
from sklearn.datasets import load_iris
from sklearn.feature_selection import SelectFdr

from sklearn_discern import adjusted_did_classif, adjusted_did_test
from sklearn_discern.separability import _significance

did_test = partial(adjusted_did_test, random_state=0)


@pytest.fixture
def data():
    y = np.arange(60) % 3
    X = np.random.default_rng(0).poisson(1, size=(60, 12)).astype(float)
    X[:, 0] += 2 * y
    return X, y


@pytest.mark.parametrize("kind", ["normal", "lognormal", "binary"])
def test_noise_is_calibrated_with_unequal_classes(kind):
    X = np.random.default_rng(0).normal(size=(60, 1500))
    X = {"normal": X, "lognormal": np.exp(2 * X), "binary": X > 1}[kind]
    pvalues = did_test(X, np.arange(60) < 10, n_permutations=99)[1]
    for level in 0.001, 0.01, 0.05, 0.2:
        low, high = stats.binom.interval(0.999, 1500, level)
        # Ties make a test of a binary column conservative.
        assert (
            low // (10 if kind == "binary" else 1) <= np.sum(pvalues <= level) <= high
        )


def test_a_binary_column_agrees_with_the_hypergeometric_law():
    y = np.arange(40) < 20
    x = np.isin(np.arange(40), [*range(13), *range(20, 27)])
    exact = stats.fisher_exact([[13, 7], [7, 13]])[1]
    pvalue = did_test(x[:, None], y, n_permutations=300)[1][0]
    assert pvalue == pytest.approx(exact, abs=0.05)


def test_select_fdr_finds_a_few_among_thousands():
    y = np.arange(50) % 2
    X = np.random.default_rng(0).normal(size=(50, 3000))
    X[:, :5] += 3 * y[:, None]
    fitted = SelectFdr(did_test).fit(X, y)
    assert fitted.get_support()[:5].all()
    assert fitted.get_support().sum() <= 6
    assert 1 / 201 / 3001 <= fitted.pvalues_.min() < 0.05 / 3000


def test_scores_are_the_adjusted_did():
    X, y = load_iris(return_X_y=True)
    scores, pvalues = did_test(X, y)
    np.testing.assert_array_equal(scores, adjusted_did_classif(X, y))
    assert (pvalues < 0.005).all()


def test_a_constant_column_has_p_one_and_changes_no_other(data):
    (X, y), test = data, partial(did_test, n_permutations=40)
    scores, pvalues = test(np.column_stack([X, np.full(60, 1 / 3)]), y)
    assert (scores[-1], pvalues[-1]) == (0, 1)
    np.testing.assert_array_equal(pvalues[:-1], test(X, y)[1])


@pytest.mark.parametrize(
    "change", [sparse.csc_array, np.uint8, lambda X: X * 1e150, lambda X: X / 8 + 1.7e9]
)
def test_units_and_containers_change_nothing(data, change):
    X, y = data
    np.testing.assert_allclose(
        did_test(change(X), y, n_permutations=12),
        did_test(X, y, n_permutations=12),
        atol=1e-6,
    )


def test_nan_and_a_class_of_one_row(data):
    X, y = data
    X[::5, :6] = np.nan
    with pytest.warns(UserWarning, match="only one row"):
        result = did_test(np.vstack([X, X[1]]), np.append(y, 7), n_permutations=50)
    np.testing.assert_allclose(result, did_test(X, y, n_permutations=50))
    assert result[1].argmin() == 0


def test_one_permutation_gives_valid_pvalues(data):
    assert set(did_test(*data, n_permutations=1)[1]) == {0.5, 1}


def test_results_do_not_depend_on_jobs_backend_or_strips(data, monkeypatch):
    run = partial(did_test, *data, n_permutations=30)
    expected = run()
    np.testing.assert_array_equal(run(n_jobs=2), expected)
    cluster = {
        "processes": False,
        "protocol": "inproc://",
        "dashboard_address": "127.0.0.1:0",
    }
    with Client(n_workers=1, **cluster), joblib.parallel_config(backend="dask"):
        np.testing.assert_array_equal(run(n_jobs=2), expected)
    monkeypatch.setattr(_significance, "BLOCK_CELLS", 20)
    np.testing.assert_allclose(run(), expected)


def test_bad_input_is_refused(data):
    X, y = data
    with pytest.raises(ValueError, match="n_permutations"):
        did_test(X, y, n_permutations=0)
    with pytest.raises(TypeError, match="Dask"):
        did_test(da.from_array(X), y)
    with pytest.raises(ValueError, match="1 class"):
        did_test(X, np.zeros(60))
