"""Copies, groups and weights: what the classical tests count, and what they say."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.pipeline import make_pipeline

from sklearn_discern import (
    StepwiseWilksSelector,
    StructureMatrixImportance,
)

IRIS = load_iris(return_X_y=True)
KINDS = [StructureMatrixImportance, StepwiseWilksSelector]


def shifted(n_rows):
    y = np.arange(n_rows) % 2
    return np.random.default_rng(0).normal(size=(n_rows, 4)) + y[:, None], y


def notes(fitted):
    return " ".join(fitted.summary().notes)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_rows", [200, 100_000])
def test_copies_get_a_note_and_so_do_weights_that_stand_for_them(
    kind, container, n_rows
):
    X, y = shifted(n_rows)
    counts = 1 + (np.arange(n_rows) % 5 == 0)
    assert "copies" not in notes(kind().fit(container(X), y))
    copied = container(X.repeat(counts, axis=0)), y.repeat(counts)
    assert "copies" in notes(kind().fit(*copied))
    assert "copies" in notes(kind().fit(container(X), y, counts))


@pytest.mark.parametrize("kind", KINDS)
def test_rows_that_agree_by_chance_get_no_note(kind):
    X, y = shifted(5000)
    X = (X > 0.5).astype(float)
    table, counts = np.unique(np.c_[X, y], axis=0, return_counts=True)
    for data in IRIS, (X, y), (table[:, :-1], table[:, -1], counts):
        assert len(kind().fit(*data).summary().notes) == len(
            kind().fit(X[:40] + shifted(40)[0], y[:40]).summary().notes
        )


def test_leave_one_out_says_that_copies_vouch_for_each_other():
    X, y = (x.repeat(2, axis=0) for x in shifted(50))
    report = StructureMatrixImportance().fit(X, y)
    for table in report.classification_table, report.casewise:
        assert "copies" in repr(table(X, y, leave_one_out=True))
        assert "copies" not in repr(table(X, y))


@pytest.mark.parametrize("model", [None, LDA()])
def test_groups_change_no_test_and_get_a_note(model):
    plain = StructureMatrixImportance(model).fit(*IRIS)
    report = StructureMatrixImportance(model).fit(*IRIS, groups=np.arange(150) // 5)
    assert_allclose(report.chi2_, plain.chi2_)
    assert "come in groups" in notes(report)
    assert "groups" not in notes(plain)


def test_a_misspelt_keyword_is_named():
    with pytest.warns(UserWarning, match="'sample_weights'"):
        StructureMatrixImportance().fit(*IRIS, sample_weights=np.ones(150))


def survey(seed, n_rows=150):
    rng = np.random.default_rng(seed)
    weights = rng.uniform(0.25, 1.75, n_rows)
    return rng.normal(size=(n_rows, 4)), np.arange(n_rows) % 3, weights / weights.mean()


@pytest.mark.parametrize("scale", [1e-200, 1, 2.5])
def test_other_weights_give_each_class_its_kish_size(scale):
    X, y, weights = survey(0)
    X[:, 0] += y
    weights *= 1 + 9 * (y == 0)
    sizes = np.bincount(y, weights) ** 2 / np.bincount(y, weights**2)
    report = StructureMatrixImportance().fit(X, y, scale * weights)
    assert_allclose(report.group_sizes_, sizes)
    assert_allclose(report.chi2_, -(sizes.sum() - 4.5) * np.log(report.wilks_lambda_))
    assert_allclose(report.priors_, np.bincount(y, weights) / weights.sum())
    total = report.summary().to_frame("Group means").loc["x0", "(total)"]
    assert total == pytest.approx(np.average(X[:, 0], weights=weights))
    selector = StepwiseWilksSelector(max_features=1).fit(X, y, scale * weights)
    assert selector.steps_[0]["wilks_df"] == pytest.approx((2, sizes.sum() - 3))
    assert selector.steps_[0]["f"] == pytest.approx(report.univariate_f_[0])
    for fitted in report, selector:
        assert f"{sizes.sum():.1f} rows in all" in notes(fitted)


@pytest.mark.parametrize("class_factor", [1, 20])
def test_weighted_noise_stays_noise(class_factor):
    rng, y, found = np.random.default_rng(0), np.arange(150) % 3, []
    for X in rng.normal(size=(200, 150, 4)):
        weights = rng.lognormal(0, 0.7, 150) * np.where(y, 1, class_factor)
        found.append(StructureMatrixImportance().fit(X, y, weights).chi2_pvalues_[0])
    assert np.mean(np.less(found, 0.05)) <= 0.096
    assert 0.44 < np.mean(found) < 0.62


def test_weights_that_leave_too_few_rows_give_no_test():
    X, y, _ = survey(0)
    report = StructureMatrixImportance().fit(
        X, y, np.where(np.arange(150) < 3, 1, 3e-3)
    )
    assert np.isnan(report.chi2_pvalues_).all()
    assert np.isfinite(report.feature_importances_).all()
    with pytest.raises(ValueError, match="only one row that counts"):
        report.fit(X, y, np.where(np.arange(150) < 3, 1, 1e-30))


@pytest.mark.parametrize("weights", [None, np.full(150, 1 / 150), np.ones(150)])
def test_equal_weights_need_no_effective_size(weights):
    assert "Kish" not in notes(StructureMatrixImportance().fit(*IRIS, weights))


def test_whole_weights_get_a_note_in_which_noise_stays_noise():
    found = []
    for seed in range(100):
        X, y, weights = survey(seed)
        report = StructureMatrixImportance().fit(X, y, np.rint(1000 * weights))
        found.append(float(re.search(r"p = (\S+)\.$", notes(report))[1]))
    assert np.mean(np.less(found, 0.05)) <= 0.08
    assert 0.4 < np.mean(found) < 0.6


def test_weights_for_an_lda_are_refused():
    report = StructureMatrixImportance(make_pipeline(StepwiseWilksSelector(), LDA()))
    with pytest.raises(ValueError, match="takes no sample_weight"):
        report.fit(*survey(0))


def test_a_weighted_report_says_when_its_table_is_not():
    X, y, weights = survey(0)
    table = StructureMatrixImportance().fit(X, y, weights).classification_table
    assert "unweighted" in repr(table(X, y))
    assert "unweighted" not in repr(table(X, y, sample_weight=weights))


def test_labelled_priors_are_matched_by_label():
    X, y = IRIS[0], np.array(list("abc"))[IRIS[1]]

    def fitted(priors):
        return StructureMatrixImportance(priors=priors).fit(X, y).priors_

    given, expected = {"c": 0.5, "a": 0.2, "b": 0.3}, [0.2, 0.3, 0.5]
    for priors in given, pd.Series(given | {"unused": 0}), pd.Series(expected):
        assert_allclose(fitted(priors), expected)
    for priors in (
        {"a": 0.5, "b": 0.5},
        pd.Series(expected, list("abz")),
        pd.Series(expected, list("xyz")),
    ):
        with pytest.raises(ValueError, match="by label"):
            fitted(priors)


def test_the_numbers_of_a_large_survey_can_be_published():
    X, y = IRIS
    weights = np.rint(1e6 * survey(0)[2])
    summary = StructureMatrixImportance().fit(1e5 * X, y, weights).summary()
    assert "e+" not in " ".join([*summary.notes, repr(summary.sections["Box's M"])])
    assert "<1e-300" in repr(summary.sections["Wilks' lambda"])
    assert re.search(r"\d\.\d{4}e-06", repr(summary.sections["Raw coefficients"]))
    X, y = shifted(20_000)
    X[:, 0] += (y := np.arange(20_000) % 4)
    steps = StepwiseWilksSelector(f_to_enter=0, f_to_remove=0).fit(X, y, 2 + 0 * y)
    assert "p < 0.0001." in notes(steps)
    assert " 39996 " in repr(steps.summary().sections["Wilks' lambda"])
