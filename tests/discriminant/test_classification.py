"""Classification tables, casewise statistics and Fisher's functions."""

import json
import pickle
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special, stats
from sklearn import datasets
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.exceptions import NotFittedError

from sklearn_discern import CanonicalDisplay, StructureMatrixImportance
from sklearn_discern.discriminant import _classify, _report

from . import literal

DATA = Path(__file__).parents[1] / "data"
REFERENCE = json.loads((DATA / "lda_classification.json").read_text())
IRIS = datasets.load_iris(return_X_y=True)


def blobs(n_rows=24, width=4):
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % 4 % 3  # the first class is twice as large
    return rng.normal(size=(n_rows, width)) + rng.normal(size=(3, width))[y], y


def counts(table):
    return np.transpose(list(table.columns.values())[:-1])


def section(table, title):
    return np.transpose(list(table.sections[title].columns.values()))


def left_out(report, X, y, **options):
    table = report.casewise(X, y, leave_one_out=True, **options)
    return section(table, "Squared distances")


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer"])
@pytest.mark.parametrize("priors", [None, "equal"])
def test_tables_and_posteriors_match_mass(name, priors):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    report = StructureMatrixImportance(priors=priors).fit(X, y)
    figures, key = REFERENCE[name], priors or "shares"
    for prefix, leave_one_out in (f"{key}.", False), (f"{key}.loo_", True):
        table = report.classification_table(X, y, leave_one_out=leave_one_out)
        assert counts(table).ravel().tolist() == figures[f"{prefix}table"]
        cases = report.casewise(X, y, leave_one_out=leave_one_out)
        found = section(cases, "Posterior probabilities")[figures[f"{key}.rows"]]
        assert_allclose(found.ravel(), figures[f"{prefix}posteriors"], rtol=1e-6)
        assert sum(cases.columns["correct"]) == np.trace(counts(table))


@pytest.mark.parametrize(("width", "shrinkage"), [(4, 0.0), (4, 0.3), (40, 0.3)])
def test_fishers_functions_are_the_formula_and_give_the_posteriors(width, shrinkage):
    (X, y), priors = blobs(width=width), [0.2, 0.7, 0.1]
    report = StructureMatrixImportance(shrinkage=shrinkage, priors=priors).fit(X, y)
    S, means = literal.pooled_covariance(X, y), literal.class_means(X, y)
    slopes = means @ np.linalg.inv(S + shrinkage * (np.diag(np.diag(S)) - S))
    constants = np.log(priors) - np.sum(slopes * means, axis=1) / 2
    assert_allclose(report.classification_coefficients_, slopes)
    assert_allclose(report.classification_constants_, constants)
    expected = special.softmax(X @ slopes.T + constants, axis=1)
    assert_allclose(section(report.casewise(X), "Posterior probabilities"), expected)


def test_casewise_lists_the_two_likeliest_classes():
    X, y = blobs(width=2)  # so the functions span all the features
    names = np.array(["a", "b", "c"])
    report = StructureMatrixImportance(priors="equal").fit(X, names[y])
    table = report.casewise(X, names[y]).to_frame()
    distances = np.array([literal.mahalanobis(X, y, row) for row in X])
    assert_array_equal(table["actual"], names[y])
    assert_array_equal(
        table[["predicted", "second"]], names[distances.argsort()[:, :2]]
    )
    assert_allclose(table["squared distance"], distances.min(axis=1))
    assert_allclose(table["typicality"], stats.chi2.sf(distances.min(axis=1), 2))
    assert_allclose(table[["LD1", "LD2"]], report.canonical_scores(X))
    assert "actual" not in report.casewise(X).columns


@pytest.mark.parametrize("leave_one_out", [False, True])
@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(48, 0, -2)),
        pd.date_range("2020", periods=24, name="day"),
        pd.MultiIndex.from_product([["a", "b"], range(12)]),
    ],
)
def test_casewise_keeps_the_index_of_a_frame(index, leave_one_out):
    (X, y), weights = blobs(), np.arange(24) > 1
    frame = pd.DataFrame(X, index).assign(y=y)
    report = StructureMatrixImportance().fit(X, y, weights)
    options = {"leave_one_out": leave_one_out, "sample_weight": weights}
    cases = report.casewise(frame.drop(columns="y"), y, **options)
    for title in None, *cases.sections:
        assert cases.to_frame(title).index.tolist() == index[2:].tolist()
    assert_array_equal(cases.to_frame().join(frame)["y"], cases.columns["actual"])
    assert report.casewise(X, y, **options).index == list(range(2, 24))


def test_totals_stand_apart_from_the_counts():
    report = StructureMatrixImportance().fit(*IRIS)
    table = report.classification_table(*IRIS)
    assert list(table.columns) == [*table.index, "share correct"]
    assert table.sections["Totals"].columns == {
        "actual": [50, 50, 50, 150],
        "predicted": [50, 49, 51, 150],
        "correct": [50, 48, 49, 147],
    }


@pytest.mark.parametrize("shrinkage", [0.02, 1e-4, 1.0])
def test_leave_one_out_is_exact_for_the_rows_of_a_rare_level(shrinkage):
    X, y = blobs(200, 2)
    X = np.column_stack([X, np.eye(3)[np.r_[2, 2, 2, np.arange(197) // 7 % 2]]])
    report = StructureMatrixImportance(shrinkage=shrinkage).fit(X, y)
    expected = literal.left_out_distances(X, y, report.shrinkage_)
    assert_allclose(left_out(report, X, y), expected, rtol=1e-9)


def awkward(kind):
    X, y = blobs(width=30 if kind == "wide" else 4)
    extra = {
        "constant": np.full(len(y), 0.1),
        "copy": X[:, 0] - X[:, 1],
        "copy but for the class": X[:, 0] + y,
        "held by one row": np.arange(len(y)) == 5,
        "outlier": np.where(np.arange(len(y)) == 5, 1e7, X[::-1, 0]),
    }
    if kind == "class of one row":
        y[0] = 3
    return np.column_stack([X, extra[kind]]) if kind in extra else X, y


@pytest.mark.parametrize("shrinkage", [None, 0.4])
@pytest.mark.parametrize(
    "kind",
    [
        "plain",
        "constant",
        "copy",
        "copy but for the class",
        "held by one row",
        "outlier",
        "class of one row",
        "wide",
    ],
)
def test_leave_one_out_equals_refitting(kind, shrinkage):
    X, y = awkward(kind)
    report = StructureMatrixImportance(shrinkage=shrinkage).fit(X, y)
    expected = literal.left_out_distances(X, y, shrinkage or 0)
    assert_allclose(left_out(report, X, y), expected, rtol=1e-6)
    predicted = np.argmax(np.log(report.priors_) - expected / 2, axis=1)
    table = counts(report.classification_table(X, y, leave_one_out=True))
    assert_array_equal(
        table, stats.contingency.crosstab(y, predicted, levels=[np.unique(y)] * 2).count
    )


@pytest.mark.parametrize("shrinkage", [None, 0.4])
def test_leave_one_out_refits_nothing_on_ordinary_data(shrinkage, monkeypatch):
    monkeypatch.delattr(_classify, "_refitted")
    report = StructureMatrixImportance(shrinkage=shrinkage).fit(*IRIS)
    assert counts(report.classification_table(*IRIS, leave_one_out=True)).sum() == 150


def test_leave_one_out_finds_nothing_in_wide_noise():
    X, y = np.random.default_rng(0).normal(size=(30, 2000)), np.arange(30) % 2
    report = StructureMatrixImportance().fit(X, y)
    assert np.trace(counts(report.classification_table(X, y))) == 30
    assert np.trace(counts(report.classification_table(X, y, leave_one_out=True))) < 20


@pytest.mark.parametrize(("width", "shrinkage"), [(4, None), (4, 0.4), (30, 0.4)])
def test_whole_weights_are_repeated_rows(width, shrinkage):
    X, y = blobs(12, width)
    weights = np.arange(12) % 5
    repeated = X.repeat(weights, axis=0), y.repeat(weights)
    report = StructureMatrixImportance(shrinkage=shrinkage).fit(X, y, weights)
    found = left_out(report, X, y, sample_weight=weights)
    expected = literal.left_out_distances(*repeated, shrinkage or 0)
    assert_allclose(found.repeat(weights[weights > 0], axis=0), expected)
    weighted = report.classification_table(X, y, sample_weight=weights)
    assert repr(weighted) == repr(report.classification_table(*repeated))


@pytest.mark.parametrize("scale", [0.1, 7.1])
@pytest.mark.parametrize("heaviest", [0.5, 200.5])
@pytest.mark.parametrize(("width", "shrinkage"), [(4, None), (4, 0.4), (30, 0.4)])
def test_other_weights_leave_with_their_whole_row(scale, heaviest, width, shrinkage):
    X, y = blobs(width=width)
    weights = scale * np.r_[heaviest, np.where(y == 0, 0.5, 1.5)[1:]]
    report = StructureMatrixImportance(shrinkage=shrinkage).fit(X, y, weights)
    found = left_out(report, X, y, sample_weight=weights)
    scaled = literal.at_kish_size(weights, y)
    for i in range(3):
        others = scaled * (np.arange(len(y)) != i)
        expected = literal.mahalanobis(X, y, X[i], shrinkage or 0, others)
        assert_allclose(found[i], expected)
    table = report.classification_table(X, y, sample_weight=weights)
    assert_allclose(counts(table).sum(axis=1), np.bincount(y, weights))


@pytest.mark.parametrize(
    "change",
    [
        sparse.csc_array,
        lambda X: da.from_array(X, chunks=(20, -1)),
        lambda X: np.asfortranarray(X, dtype=np.float32),
        lambda X: X + 1.7e9,
        lambda X: X * 1e-13,
        lambda X: X * 1e150,
    ],
)
def test_containers_and_units_change_no_classification(change):
    X, y = awkward("held by one row")
    clean = StructureMatrixImportance().fit(X, y)
    report = StructureMatrixImportance().fit(change(X), y)
    for options in {}, {"leave_one_out": True}:
        found = section(report.casewise(change(X), y, **options), "Squared distances")
        expected = section(clean.casewise(X, y, **options), "Squared distances")
        assert_allclose(found, expected, rtol=1e-4, atol=1e-4)
    table = report.classification_table(change(X), y)
    assert repr(table) == repr(clean.classification_table(X, y))


def test_a_perfect_separator_classifies_every_row():
    X, y = blobs()
    X = np.column_stack([X, 0.1 * y])
    report = StructureMatrixImportance().fit(X, y)
    for leave_one_out in False, True:
        table = report.classification_table(X, y, leave_one_out=leave_one_out)
        assert table.columns["share correct"] == [1, 1, 1]


def test_without_a_function_the_priors_decide():
    X, y = np.array([[0, 0], [1, 1], [0, 1], [1, 0]] * 3), [0, 0, 1, 1] * 3
    report = StructureMatrixImportance(priors=[0.3, 0.7]).fit(X, y)
    assert_allclose(report.casewise(X, y).columns["posterior"], 0.7)
    assert_array_equal(counts(report.classification_table(X, y)), [[0, 6], [0, 6]])


def test_priors_change_only_the_classification():
    X, y = blobs()
    plain = StructureMatrixImportance().fit(X, y)
    assert_allclose(plain.priors_, [0.5, 0.25, 0.25])
    report = StructureMatrixImportance(priors=[0, 0.5, 0.5]).fit(X, y)
    assert_array_equal(report.structure_matrix_, plain.structure_matrix_)
    assert not counts(report.classification_table(X, y))[:, 0].any()
    model = LDA(priors=[0.1, 0.1, 0.8])
    assert_allclose(StructureMatrixImportance(model).fit(X, y).priors_, model.priors)
    report = StructureMatrixImportance(model, priors="equal").fit(X, y)
    assert_allclose(report.priors_, 1 / 3)


@pytest.mark.parametrize(
    "priors", ["same", [0.5, 0.5], [1, 1, 1], [2, -1, 0], [np.nan] * 3, {0: 1}, 1]
)
def test_bad_priors_are_refused(priors):
    with pytest.raises(ValueError, match="priors must be"):
        StructureMatrixImportance(priors=priors).fit(*IRIS)


def test_a_missed_rare_class_is_pointed_out():
    y = (np.arange(1000) < 20).astype(int)
    X = np.random.default_rng(0).normal(size=(1000, 2)) + y[:, None]
    table = StructureMatrixImportance().fit(X, y).classification_table(X, y)
    assert "largest class would get 98.0%" in repr(table)
    assert "priors='equal' treats all alike" in repr(table)
    report = StructureMatrixImportance(priors="equal").fit(X, y)
    assert min(report.classification_table(X, y).columns["share correct"]) > 0.6


def test_new_rows_may_lack_classes():
    X, y = IRIS
    table = StructureMatrixImportance().fit(X, y).classification_table(X[:1], y[:1])
    assert_array_equal(counts(table), [[1, 0, 0], [0, 0, 0], [0, 0, 0]])
    assert_array_equal(table.columns["share correct"], [1, np.nan, np.nan])


def test_misuse_is_named(monkeypatch):
    X, y = IRIS
    with pytest.raises(NotFittedError):
        StructureMatrixImportance().casewise(X, y)
    report, holed = StructureMatrixImportance().fit(X, y), np.where(X > 7, np.nan, X)
    for arguments, message in [
        ((X, y + 1), "Class 3 of y is not among"),
        ((X, None), "requires y"),
        ((X, y[1:]), "inconsistent"),
        ((X[:, :2], y), "expecting 4"),
        ((X * np.nan, y), "imputer"),
        ((da.from_array(holed), y), "imputer"),
    ]:
        with pytest.raises(ValueError, match=message):
            report.classification_table(*arguments)
    for rows in slice(100), slice(0, None, 2):
        with pytest.raises(ValueError, match="held out already"):
            report.classification_table(X[rows], y[rows], leave_one_out=True)
    few = X[[0, 1, 50]], y[[0, 1, 50]]
    with pytest.raises(ValueError, match="two more rows"):
        left_out(StructureMatrixImportance().fit(*few), *few)
    shrunk = StructureMatrixImportance(LDA(solver="lsqr", shrinkage=0.1)).fit(X, y)
    with pytest.raises(ValueError, match="cross_val_predict"):
        left_out(shrunk, X, y)

    monkeypatch.setattr(_classify, "MAX_LEAVE_OUT_WORK", 100)
    for data in IRIS, awkward("wide"):
        with pytest.raises(ValueError, match="above the limit of 100"):
            left_out(StructureMatrixImportance(shrinkage=0.1).fit(*data), *data)
    monkeypatch.setattr(_report, "MAX_CASEWISE_CELLS", 170)
    with pytest.raises(ValueError, match="limit of 170"):
        report.casewise(X)


# What a fitted report held in version 0.1.0, beside its other parameters.
RELEASED = """n_features_in_ classes_ estimator_ shrinkage_ eigenvalues_
explained_variance_ratio_ canonical_correlations_ structure_matrix_ xbar_ constants_
total_structure_matrix_ standardized_coefficients_ raw_coefficients_ group_centroids_
wilks_lambda_ chi2_ chi2_df_ chi2_pvalues_ f_to_remove_ f_to_remove_df_ tolerance_
wilks_if_removed_ _sources _one_to_one feature_importances_ importance_names_ ranking_
support_ estimator variance_threshold"""


def as_released(report):
    old = object.__new__(StructureMatrixImportance)
    vars(old).update({name: getattr(report, name) for name in RELEASED.split()})
    return pickle.loads(pickle.dumps(old))


def test_a_pickle_of_the_first_release_is_tabulated_and_drawn_but_must_be_refitted():
    import matplotlib.pyplot as plt

    X, y = blobs(width=1)
    old = as_released(StructureMatrixImportance(variance_threshold=0.7).fit(X, y))
    assert len(old.summary().sections) == 7
    with pytest.raises(ValueError, match="Refit it"):
        old.classification_table(X, y)
    display = CanonicalDisplay.from_estimator(old, X, y)
    plt.close(display.figure_)
    assert (len(display.rows_), display.territories_) == (3, [])
