"""The pairwise importances, and frames with categories, gaps and identifiers."""

import pickle
from itertools import combinations

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.feature_selection import f_classif

from sklearn_discern import CanonicalDisplay, StructureMatrixImportance

from . import literal


def customers(n_rows=300, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(n_rows) % 3
    homes = np.where(rng.random(n_rows) < 0.6, y, rng.integers(3, size=n_rows))
    columns = {
        "age": rng.normal(size=n_rows) + y,
        "home": np.array(["own", "rent", "share"])[homes],
        "income": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows)),
        "tint": rng.choice(["blue", "red"], n_rows),
    }
    return pd.DataFrame(columns), y


@pytest.mark.parametrize("shrinkage", [0.0, 0.3])
def test_importance_is_the_damped_squared_loading_on_each_pairs_function(shrinkage):
    X, y = load_wine(return_X_y=True)
    S, means = literal.pooled_covariance(X, y), literal.class_means(X, y)
    S += shrinkage * (np.diag(np.diag(S)) - S)
    found = []
    for first, second in combinations(means, 2):
        function = np.linalg.solve(S, first - second)
        squared_distance = function @ S @ function
        loadings = S @ function / np.sqrt(np.diag(S) * squared_distance)
        found.append(loadings**2 * squared_distance / (squared_distance + 1))
    report = StructureMatrixImportance(shrinkage=shrinkage).fit(X, y)
    assert_allclose(report.feature_importances_, np.mean(found, axis=0))


@pytest.mark.parametrize("threshold", [None, 0.7])
def test_two_classes_are_ranked_as_by_the_f_test(threshold):
    X, y = load_breast_cancer(return_X_y=True)
    report = StructureMatrixImportance(variance_threshold=threshold).fit(X, y)
    assert_array_equal(np.argsort(report.ranking_), np.argsort(-f_classif(X, y)[0]))


def test_the_markers_of_one_distant_class_do_not_take_every_place():
    y = np.arange(400) % 4
    X = np.random.default_rng(0).normal(size=(400, 8))
    X[:, :5] += 6 * (y == 0)[:, None]
    X[:, 5:7] += 2.5 * (y[:, None] == [1, 2])
    assert StructureMatrixImportance().fit(X, y).ranking_[5:7].max() == 2
    paper = StructureMatrixImportance(variance_threshold=0.7).fit(X, y)
    assert paper.ranking_[:5].max() == 5


@pytest.mark.parametrize("library", [pd, pl])
def test_the_report_is_that_of_the_dummies_of_the_complete_rows(library):
    X, y = customers()
    X.loc[:9, "tint"] = None
    complete = X.notna().all(axis=1).to_numpy()
    dummies = pd.get_dummies(X[complete], prefix_sep=" = ", dtype=float)
    cells = X.astype(object).where(X.notna(), None).to_dict("list")
    raw = library.DataFrame(cells)
    report = StructureMatrixImportance().fit(raw, y)
    names = ["age", "home = own", "home = rent", "home = share", "income", "tint = red"]
    assert list(report.report_names_) == names
    assert list(report.importance_names_) == list(X)
    expected = StructureMatrixImportance().fit(dummies[names], y[complete])
    for name in "structure_matrix_", "raw_coefficients_", "chi2_", "box_m_":
        assert_allclose(getattr(report, name), getattr(expected, name), err_msg=name)
    summary = report.summary()
    assert f"{complete.sum()} complete rows of 300" in " ".join(summary.notes)
    assert sorted(summary.index) == sorted(X)
    for title in "Structure matrix", "Tests of removal", "Group means":
        assert sorted(summary.sections[title].index) == names

    scores = pickle.loads(pickle.dumps(report)).canonical_scores(raw)
    assert np.isnan(scores[~complete]).all()
    assert_allclose(scores[complete], expected.canonical_scores(dummies[names]))
    for options in {}, {"leave_one_out": True}:
        table = report.classification_table(raw, y, **options)
        same = expected.classification_table(dummies[names], y[complete], **options)
        assert table.columns == same.columns
        assert f"{np.sum(~complete)} of the rows" in repr(table)
        assert report.casewise(raw, y, **options).index == list(X.index[complete])


def test_the_plot_counts_the_rows_that_it_cannot_show():
    import matplotlib.pyplot as plt

    X, y = customers()
    display = CanonicalDisplay.from_estimator(
        StructureMatrixImportance().fit(X, y), X, y
    )
    plt.close(display.figure_)
    n_gaps = X["income"].isna().sum()
    assert f"{n_gaps} of 300 rows have a gap" in display.note
    assert sum(len(points.get_offsets()) for points in display.rows_) == 300 - n_gaps


def test_a_category_loads_by_its_multiple_correlation():
    X, y = customers()
    X = X.drop(columns="income")
    report = StructureMatrixImportance(variance_threshold=0).fit(X, y)
    homes = literal.residuals(pd.get_dummies(X["home"]).to_numpy(float), y)
    scores = literal.residuals(report.canonical_scores(X)[:, 0], y)
    explained = homes @ np.linalg.lstsq(homes, scores, rcond=1e-9)[0]
    assert report.feature_importances_[1] == pytest.approx(
        explained.std() / scores.std()
    )


def test_many_levels_do_not_raise_noise():
    rng, y = np.random.default_rng(0), np.arange(600) % 3
    X = pd.DataFrame(np.c_[rng.normal(size=(600, 30)), rng.integers(8, size=(600, 30))])
    report = StructureMatrixImportance(categorical_features=list(range(30, 60)))
    numbers, categories = report.fit(X, y).feature_importances_.reshape(2, 30)
    assert 0 < categories.mean() < 3 * numbers.mean()  # a plain sum gives 7 times


def test_one_gap_in_a_rare_class_changes_no_leading_place():
    y = (np.arange(2000) < 15).astype(int)
    X = np.random.default_rng(0).normal(size=(2000, 8)) + np.outer(y, [2, 1] + [0] * 6)
    before = StructureMatrixImportance().fit(X, y).ranking_
    X[0, 7] = np.nan
    assert_array_equal(StructureMatrixImportance().fit(X, y).ranking_[:2], before[:2])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_gaps_that_tell_the_class_count(container):
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    X = rng.normal(size=(400, 3)) + np.outer(y, [0.5, 0, 0])
    X[rng.random(400) < 0.1 + 0.6 * y, 2] = np.nan
    report = StructureMatrixImportance().fit(container(X), y)
    assert report.ranking_.tolist() == [2, 3, 1]
    assert report.group_sizes_.sum() == np.isfinite(X[:, 2]).sum()


def test_without_complete_rows_in_a_class_there_are_importances_but_no_report():
    X, y = customers()
    report = StructureMatrixImportance().fit(X, y)
    X["income"] = X["age"].mask(y == 0) ** 2
    with pytest.warns(UserWarning, match="'income' is missing.*leak"):
        report.fit(X, y)
    assert report.ranking_[2] == 1
    assert not hasattr(report, "structure_matrix_")
    assert "There is no report" in repr(report.summary())
    for use in report.casewise, report.canonical_scores:
        with pytest.raises(ValueError, match="too few of its rows were complete"):
            use(X)


def test_an_empty_column_changes_nothing():
    X, y = customers()
    report = StructureMatrixImportance().fit(padded := X.assign(empty=np.nan), y)
    plain = StructureMatrixImportance().fit(X, y)
    assert_allclose(report.feature_importances_, [*plain.feature_importances_, 0])
    assert_allclose(report.canonical_scores(padded), plain.canonical_scores(X))


def test_many_levels_are_one_feature_and_the_report_pools_the_rarest():
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    shops = 2 * rng.integers(25, size=300) + (y ^ (rng.random(300) < 0.2))
    X = pd.DataFrame({"age": rng.normal(size=300), "shop": [f"s{x}" for x in shops]})
    report = StructureMatrixImportance().fit(X, y)
    assert report.ranking_.tolist() == [2, 1]
    assert len(report.report_names_) == 33
    assert f"shop = {X['shop'].mode()[0]}" in report.report_names_
    assert np.mean(report.casewise(X, y, leave_one_out=True).columns["correct"]) > 0.6


def test_noise_of_many_levels_stays_noise_in_the_report():
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    report = StructureMatrixImportance(categorical_features=[0, 1, 2])
    tables = rng.integers(40, size=(60, 300, 3))
    pvalues = [report.fit(X, y).chi2_pvalues_[0] for X in tables]
    assert np.mean(np.less(pvalues, 0.05)) <= 0.135
    assert 0.39 < np.mean(pvalues) < 0.61


def test_an_identifier_has_no_group_statistics_also_on_dask():
    X, y = load_wine(return_X_y=True, as_frame=True)
    expected = StructureMatrixImportance().fit(X, y)
    X["row"] = np.arange(len(X))
    for frame in X, dd.from_pandas(X, 2):
        with pytest.warns(UserWarning, match="'row'"):
            report = StructureMatrixImportance().fit(frame, y)
        assert_allclose(
            report.feature_importances_, [*expected.feature_importances_, 0]
        )
        assert np.isnan(report.group_means_[:, -1]).all()
        assert "Constant" not in repr(report.summary())
        assert_allclose(
            report.canonical_scores(frame), expected.canonical_scores(X.iloc[:, :-1])
        )


def test_categories_on_dask_are_refused_by_name():
    X, y = customers()
    with pytest.raises(ValueError, match="'home', 'tint'.*X.compute"):
        StructureMatrixImportance().fit(dd.from_pandas(X, 2), y)


@pytest.mark.parametrize("code", [999999, -999])
@pytest.mark.parametrize(
    "container",
    [
        np.asarray,
        sparse.csr_array,
        lambda X: dd.from_pandas(pd.DataFrame(X).add_prefix("x"), npartitions=3),
        lambda X: pd.DataFrame(X).add_prefix("x").assign(tint=["a", "b", "c"] * 100),
    ],
    ids=["dense", "sparse", "dask", "with text"],
)
def test_a_sentinel_hides_no_column_from_the_importances(container, code):
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    X = rng.normal(size=(300, 4)) + np.outer(y, [0, 0.7, 2, 0])
    X[[7, 250], 2] = code
    fitted = StructureMatrixImportance().fit(container(X), y)
    assert fitted.ranking_[:4].argsort()[:2].tolist() == [2, 1]
    assert "Extreme values dominate 'x2'" in str(fitted.summary())
    # The report is still that of SPSS, and the paper's rule still reads it.
    assert_allclose(fitted.univariate_f_[:4], f_classif(X, y)[0])
    papers = StructureMatrixImportance(variance_threshold=0.7).fit(container(X), y)
    assert papers.ranking_[1] == 1
