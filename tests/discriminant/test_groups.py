"""Group statistics, tests of equal means and Box's M."""

import json
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import datasets

from sklearn_discern import StructureMatrixImportance
from sklearn_discern.discriminant import _canonical

from . import literal

DATA = Path(__file__).parents[1] / "data"
REFERENCE = json.loads((DATA / "lda_classification.json").read_text())
WINE = datasets.load_wine(return_X_y=True)
ATTRIBUTES = """group_sizes_ group_means_ group_stds_ univariate_wilks_lambda_
univariate_f_ univariate_pvalues_ log_determinants_ box_m_ box_m_f_ box_m_df_
box_m_pvalue_ priors_ classification_coefficients_ classification_constants_"""


def box(report):
    return [report.box_m_, report.box_m_f_, *report.box_m_df_, report.box_m_pvalue_]


def box_note(report):
    return report.summary().sections["Box's M"].notes[0]


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer"])
def test_the_figures_match_r_and_statsmodels(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    report, figures = StructureMatrixImportance().fit(X, y), REFERENCE[name]
    assert_allclose(report.univariate_f_, figures["univariate_f"], rtol=1e-6)
    assert_allclose(report.log_determinants_[:-1], figures["log_determinants"], 1e-6)
    assert_allclose(box(report), figures["box"], rtol=1e-6)


@pytest.mark.parametrize("step", [1, 18], ids=["tall", "wide"])
def test_group_statistics_are_the_literal_ones(step):
    X, y = WINE[0][::step], WINE[1][::step]
    report, parts = StructureMatrixImportance().fit(X, y), [X[y == k] for k in range(3)]
    assert_allclose(report.group_sizes_, np.bincount(y))
    assert_allclose(report.group_means_, literal.class_means(X, y))
    assert_allclose(report.group_stds_, [part.std(axis=0, ddof=1) for part in parts])
    tests = report.univariate_f_, report.univariate_pvalues_
    assert_allclose(tests, stats.f_oneway(*parts))
    alone = [literal.wilks(column[:, None], y) for column in X.T]
    assert_allclose(report.univariate_wilks_lambda_, alone)


def test_on_one_column_boxs_m_is_bartletts_test():
    X, y = WINE[0][::3, :1], WINE[1][::3]
    report, degrees = StructureMatrixImportance().fit(X, y), np.bincount(y) - 1
    bartlett = stats.bartlett(*(X[y == k, 0] for k in range(3)))
    correction = 1 + (np.sum(1 / degrees) - 1 / degrees.sum()) / 6
    assert report.box_m_ == pytest.approx(bartlett.statistic * correction)
    assert report.box_m_pvalue_ == pytest.approx(bartlett.pvalue, rel=0.01)


def test_weights_and_sparse_blocks_equal_repeated_dense_rows():
    X, y = np.tile(WINE[0], (400, 1)), np.tile(WINE[1], 400)  # several batches a class
    weights = np.arange(len(y)) % 4
    expected = StructureMatrixImportance().fit(X.repeat(weights, 0), y.repeat(weights))
    report = StructureMatrixImportance().fit(sparse.csr_array(X), y, weights)
    for name in ATTRIBUTES.split():
        assert_allclose(getattr(report, name), getattr(expected, name), err_msg=name)


@pytest.mark.parametrize(("scale", "shift"), [(1e-13, 0), (1e150, 0), (1, 1e7)])
def test_units_and_a_constant_column_change_no_test(scale, shift):
    X, y = WINE
    clean = StructureMatrixImportance().fit(X, y)
    changed = np.column_stack([X * scale + shift, np.full(len(y), 0.1)])
    report = StructureMatrixImportance().fit(changed, y)
    assert_allclose(box(report), box(clean), rtol=1e-5)
    assert_allclose(report.univariate_f_, [*clean.univariate_f_, 0], rtol=1e-5)
    assert report.univariate_pvalues_[-1] == 1
    assert not report.classification_coefficients_[:, -1].any()


@pytest.mark.parametrize(
    ("change", "singular"),
    [
        (lambda X, y: (np.c_[X, X[:, 0] ** 2 * (y != 1)], y), 1),
        (lambda X, y: (np.c_[X, X[:, 0] ** (1 + (y < 2))], y), 2),
        (lambda X, y: (X[:143], y[:143]), 2),
        (lambda X, y: (X[:131], y[:131]), 2),
    ],
)
def test_a_singular_class_leaves_the_test_of_the_others(change, singular):
    X, y = change(*WINE)
    report = StructureMatrixImportance().fit(X, y)
    others = StructureMatrixImportance(tol=0).fit(X[y != singular], y[y != singular])
    assert_allclose(box(report), box(others))
    assert np.flatnonzero(np.isnan(report.log_determinants_)).tolist() == [singular]
    assert f"class {singular} is singular" in box_note(report)
    assert f"{others.log_determinants_[-1]:.4f}" in box_note(report)


def test_small_classes_get_the_second_of_boxs_two_formulas():
    X = [[9, 3], [6, 2], [9, 7], [3, 8], [1, 9], [2, 7]]
    report = StructureMatrixImportance().fit(X, [0, 0, 0, 1, 1, 1])
    assert report.box_m_f_ == pytest.approx(0.467535, abs=1e-6)
    (df1, df2), c1 = report.box_m_df_, 13 / 24
    first = report.box_m_ * (1 - c1 - df1 / df2) / df1
    assert first == pytest.approx(0.465540, abs=1e-6)  # as SPSS's GLM prints


@pytest.mark.parametrize(
    ("change", "note"),
    [
        (lambda X, y: (X[:72], y[:72]), "class 1 is singular.*over 13 rows"),
        (lambda X, y: (np.c_[X, X[:, 0] + y], y), "pooled"),
        (lambda X, y: (np.c_[X, y], y), "pooled"),
        (lambda X, y: (X[::20], y[::20]), "pooled"),
        (lambda X, y: (X * 0, y), "pooled"),
    ],
)
def test_a_singular_matrix_gives_nan_and_a_note(change, note):
    report = StructureMatrixImportance().fit(*change(*WINE))
    assert np.isnan(box(report)).all()
    assert re.search(note, box_note(report))
    assert np.isfinite(report.univariate_f_).all()
    assert np.isfinite(report.classification_coefficients_).all()


def test_covariances_that_are_too_large_cost_only_boxs_m(monkeypatch):
    whole = StructureMatrixImportance().fit(*WINE)
    monkeypatch.setattr(_canonical, "MAX_COVARIANCE_CELLS", 3 * 13**2 - 1)
    report = StructureMatrixImportance().fit(*WINE)
    assert np.isnan(report.box_m_)
    assert box_note(report).startswith("Not computed")
    assert_allclose(report.group_stds_, whole.group_stds_)
    assert_allclose(report.structure_matrix_, whole.structure_matrix_)


def test_the_tables_read_a_memory_map_in_blocks(tmp_path):
    values = np.random.default_rng(0).random((150_000, 60), dtype=np.float32)
    np.save(tmp_path / "X.npy", values)
    X, y = np.load(tmp_path / "X.npy", mmap_mode="r"), values[:, 0] > 0.5
    tracemalloc.start()
    report = StructureMatrixImportance().fit(X, y)
    table = report.classification_table(X, y, leave_one_out=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert min(table.columns["share correct"]) > 0.98
    assert peak < 0.6 * values.nbytes


def test_the_summary_has_the_order_of_a_statistics_package():
    summary = StructureMatrixImportance().fit(*WINE).summary()
    assert_array_equal(
        list(summary.sections),
        [
            "Group sizes",
            "Group means",
            "Group standard deviations",
            "Tests of equal means",
            "Log determinants",
            "Box's M",
            "Eigenvalues",
            "Wilks' lambda",
            "Standardized coefficients",
            "Structure matrix",
            "Total structure matrix",
            "Raw coefficients",
            "Group centroids",
            "Prior probabilities",
            "Classification functions",
        ],
    )
    X, y = WINE
    means = summary.to_frame("Group means").loc["x12"]
    assert_allclose(means, [*literal.class_means(X, y)[:, 12], X[:, 12].mean()])
    deviations = summary.to_frame("Group standard deviations")["(total)"]
    assert_allclose(deviations["x12"], X[:, 12].std(ddof=1))
    assert summary.sections["Group sizes"].columns == {"N": [59, 71, 48, 178]}
