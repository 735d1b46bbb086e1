"""The default forest: any table as it comes, measured out of bag by whole cases."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from sklearn_discern import C45Classifier, TreeBenefitImportance

rng = np.random.default_rng(0)
y = np.arange(400) % 2
X = rng.normal(size=(400, 4))
X[:, 0] += 1.5 * y

# Noise has a benefit with a standard deviation of 0.01 on these rows.
NOISE = 0.03


def fit(X, y, sample_weight=None, groups=None, **options):
    inspector = TreeBenefitImportance(**{"random_state": 0} | options)
    return inspector.fit(X, y, sample_weight, groups=groups)


@pytest.fixture(scope="module")
def loans():
    """A frame in which a category and the gaps of a number tell the class."""
    rng = np.random.default_rng(1)
    home = rng.choice(["own", "rent", "family"], 300)
    income = np.where(rng.random(300) < 0.3, np.nan, rng.random(300))
    frame = pd.DataFrame(
        {
            "branch": rng.choice([f"b{i}" for i in range(40)], 300),
            "home": home,
            "age": rng.normal(size=300),
            "income": income,
        }
    )
    return frame, np.where((home == "rent") | np.isnan(income), "bad", "good")


def test_a_raw_frame_is_answered_in_its_own_columns(loans):
    frame, status = loans
    raw = frame.assign(row=np.arange(300), day=pd.date_range("2020", periods=300))
    with pytest.warns(UserWarning, match="'row'.*'day'") as caught:
        found = fit(raw, status, n_features_to_select=2)
    assert len(caught) == 1
    pd.testing.assert_frame_equal(found.transform(raw), raw[["home", "income"]])
    assert_array_equal(found.ranking_[4:], [5, 6])
    assert "no feature: 'row', 'day'" in repr(found.summary())
    assert found.estimator_.score(raw, status) > 0.95
    in_polars = pl.DataFrame({name: frame[name].tolist() for name in frame})
    assert_array_equal(fit(in_polars, status).benefits_, found.benefits_[:4])


def test_encoded_columns_add_up_to_their_sources(loans):
    encoded = fit(*loans, columns="encoded")
    is_home = [name.startswith("home = ") for name in encoded.importance_names_]
    assert sum(is_home) == 3
    assert encoded.benefits_[is_home].sum() == pytest.approx(fit(*loans).benefits_[1])


def test_codes_can_be_named_as_categories():
    codes = np.random.default_rng(0).integers(4, size=(200, 1))
    found = fit(codes, codes[:, 0] == 2, categorical_features=[0], columns="encoded")
    assert found.summary().index[0] == "x0 = 2"


def test_it_is_tuned_in_a_pipeline_on_a_raw_frame(loans):
    steps = [
        ("select", TreeBenefitImportance(random_state=0)),
        ("tree", C45Classifier()),
    ]
    grid = {"select__n_features_to_select": [1, 2]}
    search = GridSearchCV(Pipeline(steps), grid, cv=2, error_score="raise").fit(*loans)
    kept = search.best_estimator_[0].get_feature_names_out()
    assert kept.tolist() == ["home", "income"]


def test_the_seed_decides_the_result():
    assert_array_equal(fit(X, y).benefits_, fit(X, y).benefits_)
    assert np.all(fit(X, y, random_state=1).benefits_ != fit(X, y).benefits_)


def test_one_blank_cell_hardly_moves_the_benefits():
    blanked = X.copy()
    blanked[0, 3] = np.nan
    found = fit(blanked, y)
    assert found.estimator_[-1].n_features_in_ == 4
    assert_allclose(found.benefits_, fit(X, y).benefits_, atol=NOISE / 10)


def test_benefits_add_up_to_the_separation_of_the_forest_that_is_kept():
    found = fit(X, y, evaluation="data")
    p = found.estimator_.predict_proba(X)[:, 1]
    assert found.benefits_.sum() == pytest.approx(p[y == 1].mean() - p[y == 0].mean())
    assert_allclose(found.estimator_.predict_proba(sparse.csr_array(X))[:, 1], p)


@pytest.mark.parametrize("kind", ["plain", "copies", "oversampled", "groups"])
def test_noise_gains_nothing_from_related_rows(kind):
    repeats = {"plain": 1, "oversampled": np.where(y, 5, 1)}.get(kind, 10)
    rows = np.arange(400).repeat(repeats)
    values, groups = X[rows], None
    if kind == "groups":
        values, groups = values + 1e-3 * np.sin(np.arange(4000))[:, None], rows
        assert fit(values, y[rows]).benefits_[1:].min() > NOISE
    found = fit(values, y[rows], groups=groups)
    assert found.benefits_[0] > 0.3
    assert np.abs(found.benefits_[1:]).max() < NOISE
    assert ("kept together" in repr(found.summary())) == (kind != "plain")


def test_a_table_of_counts_stands_for_its_rows():
    cells = np.array([[a, b, c] for a in (0, 1) for b in (0, 1) for c in (0, 1)])
    counts = np.where(cells[:, 0] == cells[:, 2], 80, 20)
    assert_allclose(
        fit(cells[:, :2], cells[:, 2], counts).benefits_, [0.36, 0], atol=NOISE
    )


def test_rows_of_zero_weight_take_no_part():
    weights = np.repeat([1, 0], [400, 50])
    more = np.vstack([X, X[:50] + 0.5]), np.append(y, [2] * 50)
    found = fit(*more, weights)
    assert found.classes_.tolist() == [0, 1]
    assert_allclose(found.benefits_, fit(X, y).benefits_, atol=NOISE)


def test_trees_learn_from_a_bounded_number_of_rows_but_keep_a_rare_class():
    labels = np.arange(6000) < 60
    values = np.random.default_rng(0).normal(size=(6000, 3))
    values[:, 1] += 2 * labels
    found = fit(values, labels)
    roots = {tree.tree_.n_node_samples[0] for tree in found.estimator_[-1]}
    assert roots == {1000}
    assert found.feature_importances_[1] > 0.9


def test_every_pick_of_a_wide_table_has_a_benefit():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(60, 500))
    values[:, -20:] += 1.5 * y[:60, None]
    found = fit(values, y[:60], n_features_to_select=10)
    assert found.benefits_[found.support_].min() > 0
    assert found.support_[-20:].sum() >= 9
    kept = found.transform(values)
    assert LogisticRegression().fit(kept, y[:60]).score(kept, y[:60]) > 0.9


@pytest.mark.parametrize("extreme", [-999, 1e11, 1e200])
def test_extreme_values_do_not_blind_the_trees(extreme):
    values = X + 1.7e9
    values[:40, 0] = extreme
    assert fit(values, y).benefits_[0] > 0.25


def test_with_one_group_a_class_nothing_is_out_of_bag():
    found = fit(X, y, groups=y)
    assert found.evaluation_ == "train"
    assert "overfitting" in repr(found.summary())
