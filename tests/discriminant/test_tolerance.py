"""Columns that others determine, and columns without spread."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.pipeline import make_pipeline

from sklearn_discern import StepwiseWilksSelector, StructureMatrixImportance

from . import literal

X, y = load_iris(return_X_y=True)
TOTAL = np.c_[X, X.sum(axis=1)]
WOBBLE = np.random.default_rng(0).normal(size=150)
WHOLE = """eigenvalues_ wilks_lambda_ chi2_ chi2_df_ chi2_pvalues_ f_to_remove_df_
box_m_ box_m_f_ box_m_df_ log_determinants_ constants_ group_centroids_
classification_constants_"""
BY_FEATURE = """structure_matrix_ total_structure_matrix_ raw_coefficients_ tolerance_
f_to_remove_ wilks_if_removed_ feature_importances_ xbar_"""


def notes(fitted):
    return " ".join(fitted.summary().notes)


def correlations(first, second):
    return np.corrcoef(first.T, second.T)[: first.shape[1], first.shape[1] :]


@pytest.mark.parametrize(
    ("values", "failing"),
    [
        (TOTAL, [4]),
        (TOTAL[:, ::-1], [4]),
        (np.c_[X, TOTAL[:, 4] + 0.01 * WOBBLE], [4]),
        (np.c_[X[:, 0], -2 * X[:, 0] + 7, TOTAL[:, 1:]], [1, 5]),
        (np.c_[np.eye(3)[np.digitize(WOBBLE, [-1, 1])], X], [2]),
    ],
    ids=["total", "total first", "rounded total", "copy and total", "dummies"],
)
@pytest.mark.parametrize("model", [None, LDA(solver="lsqr", priors=[0.5, 0.3, 0.2])])
def test_the_analysis_is_that_of_the_other_columns(values, failing, model):
    report = StructureMatrixImportance(model).fit(values, y)
    used = report.in_analysis_
    rest = StructureMatrixImportance(model).fit(values[:, used], y)
    assert np.flatnonzero(~used).tolist() == failing
    assert report.shrinkage_ == 0
    for name in WHOLE.split():
        assert_allclose(getattr(report, name), getattr(rest, name), err_msg=name)
    for name in BY_FEATURE.split():
        assert_allclose(getattr(report, name)[used], getattr(rest, name), err_msg=name)
    assert not report.raw_coefficients_[failing].any()
    assert not report.classification_coefficients_[:, failing].any()
    assert notes(report).endswith(", ".join(f"'x{j}'" for j in failing) + ".")


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, da.from_array])
def test_a_total_keeps_its_loadings_statistics_and_importance(container):
    report = StructureMatrixImportance(variance_threshold=0.7).fit(container(TOTAL), y)
    assert report.eigenvalues_[0] == pytest.approx(32.19, abs=0.005)
    scores = report.canonical_scores(TOTAL)
    within = correlations(literal.residuals(TOTAL, y), literal.residuals(scores, y))
    assert_allclose(report.structure_matrix_, within)
    assert_allclose(report.total_structure_matrix_, correlations(TOTAL, scores))
    assert_allclose(report.feature_importances_, np.abs(within[:, 0]))
    alone = StructureMatrixImportance().fit(TOTAL[:, 4:], y)
    assert_allclose(report.univariate_f_[4:], alone.univariate_f_)
    assert_allclose(report.group_stds_[:, 4:], alone.group_stds_)


def test_leave_one_out_leaves_the_same_columns_out():
    rest = np.c_[
        X, np.where(np.arange(150) == 5, 1e4, WOBBLE)
    ]  # a row that is refitted
    values = np.c_[rest, TOTAL[:, 4] + 0.01 * WOBBLE[::-1]]
    tables = [
        StructureMatrixImportance().fit(x, y).casewise(x, y, leave_one_out=True)
        for x in (values, rest)
    ]
    for label in "squared distance", "typicality":
        assert_allclose(*(table.columns[label] for table in tables), rtol=1e-6)


def test_tol_decides_on_a_column_that_is_nearly_a_combination():
    values = np.c_[X, TOTAL[:, 4] + 0.01 * WOBBLE]
    report = StructureMatrixImportance(tol=0)
    assert report.fit(values, y).in_analysis_.all()
    assert report.fit(TOTAL, y).in_analysis_.tolist() == [True] * 4 + [False]
    with pytest.raises(ValueError, match="tol"):
        StructureMatrixImportance(tol=1).fit(X, y)


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("width", [28, 30, 50])
def test_too_few_rows_are_shrunk_however_often_they_are_repeated(width, copies):
    values = np.random.default_rng(0).normal(size=(30, width)).repeat(copies, axis=0)
    report = StructureMatrixImportance().fit(values, (np.arange(30) % 3).repeat(copies))
    assert report.in_analysis_.all()
    assert report.shrinkage_ > 0


@pytest.mark.parametrize(
    "options", [{"shrinkage": 0.2}, {"estimator": LDA(solver="lsqr", shrinkage=0.2)}]
)
def test_a_shrunk_analysis_keeps_every_column(options):
    report = StructureMatrixImportance(**options).fit(TOTAL, y)
    assert report.in_analysis_.all()
    assert report.raw_coefficients_.all()


def test_a_combination_that_gives_the_class_away_is_kept_and_named():
    report = StructureMatrixImportance().fit(np.c_[X, TOTAL[:, 4] + y], y)
    assert report.in_analysis_.all()
    assert "'x4' is a combination of earlier columns, but" in notes(report)


@pytest.mark.parametrize("kind", [StructureMatrixImportance, StepwiseWilksSelector])
def test_a_column_without_spread_is_named(kind):
    assert "No spread within the classes: 'x4'." in notes(kind().fit(np.c_[X, y], y))
    assert "No spread" not in notes(kind().fit(X, y))


def test_a_pipeline_names_each_kind_of_column_as_the_user_does():
    frame = pd.DataFrame(TOTAL, columns=[*"abcd", "sum"]).assign(text="t", one=1.0)
    keep = make_column_transformer(("passthrough", ["one", "sum", *"dcba"]))
    report = StructureMatrixImportance(make_pipeline(keep, LDA())).fit(frame, y)
    assert_array_equal(frame.columns[~report.in_analysis_], ["a", "text"])
    assert report.feature_importances_[0] == pytest.approx(
        StructureMatrixImportance().fit(X, y).feature_importances_[0]
    )
    for text in "earlier columns: 'a'.", "pipeline: 'text'.", "no effect: 'one'.":
        assert text in notes(report)
