"""Related rows, the test of the whole separation, and the default model's shortcuts."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from sklearn_discern import SeparationImportance
from sklearn_discern.any_model import _default_model

from .test_shares import Formula, inspect

FEW = {"n_draws": 600, "random_state": 0}
TREE = DecisionTreeClassifier(random_state=0)


def shifted(n_rows, seed=0, shift=1.5):
    y = np.arange(n_rows) % 2
    X = np.random.default_rng(seed).normal(size=(n_rows, 3))
    return X + np.outer(y - 0.5, [shift, 0, 0]), y


def test_the_interval_of_the_separation_is_welchs():
    X, y = shifted(3000, shift=0.1)
    model = Formula(lambda X: expit(X[:, 0]))
    p, found = model.function(X), inspect(model, X, y, n_draws=600)
    welch = stats.ttest_ind(p[y == 1], p[y == 0], equal_var=False)
    assert_allclose(found.separation_interval_, welch.confidence_interval(), atol=1e-6)
    assert found.separation_pvalue_ == pytest.approx(welch.pvalue / 2, rel=0.01)


def test_pairs_of_rows_get_the_paired_test():
    X, y = shifted(400, shift=0.2)
    X[:, 0] += 3 * np.random.default_rng(1).normal(size=200).repeat(2)
    model = Formula(lambda X: expit(X[:, 0]))
    p, found = model.function(X), inspect(model, X, y, groups=np.arange(400) // 2)
    paired = stats.ttest_rel(p[1::2], p[::2]).confidence_interval()
    assert_allclose(found.separation_interval_, paired, rtol=0.01)
    assert_allclose(found.intervals_[0], paired, atol=0.01)


@pytest.mark.parametrize("design", ["one class", "both classes", "weights"])
def test_intervals_cover_a_large_share_of_few_cases(design):
    model = Formula(lambda X: expit(3 * X[:, 0]))
    truth = 2 * expit(3 * stats.norm.ppf(np.arange(0.5, 1e5) / 1e5, 2)).mean() - 1
    covered = []
    for seed in range(60):
        rng, (X, y) = np.random.default_rng(seed), shifted(200, seed, shift=0)
        groups = np.arange(200) % 20 if design == "one class" else np.arange(200) // 10
        options = {"sample_weight": rng.lognormal(0, 2, 200)}
        if design != "weights":
            X[:, 0] = 0.6 * X[:, 0] + 0.8 * rng.normal(size=20)[groups]
            options = {"groups": groups}
        X[:, 0] = (X[:, 0] + 2) * (2 * y - 1)
        found = inspect(model, X, y, n_draws=400, **options)
        ends = np.array([found.intervals_[0], found.separation_interval_])
        covered.append((ends[:, 0] < truth) & (truth < ends[:, 1]))
    assert np.mean(covered, axis=0).min() >= 0.9


def test_oversampled_noise_stays_noise():
    pvalues = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        rows = np.r_[:300, rng.integers(50, size=200)]
        X, y = rng.normal(size=(300, 8))[rows], rows < 50
        found = SeparationImportance(TREE, **FEW).fit(X, y)
        pvalues.append([found.separation_pvalue_, *found.pvalues_])
    assert np.mean(np.array(pvalues) < 0.05) <= 0.08
    assert "200 of the 500 rows are copies" in repr(found.summary())


@pytest.mark.parametrize("model", [None, LogisticRegression(), "fitted"])
def test_a_table_of_counts_has_the_evidence_of_its_rows(model):
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 2, dtype=float)
    y, counts = np.arange(8) // 4, np.array([151, 148, 103, 98, 97, 104, 149, 153])
    rows = X.repeat(counts, axis=0), y.repeat(counts)
    if model == "fitted":
        model = LogisticRegression().fit(*rows)
        table, listed = (
            inspect(model, X, y, sample_weight=counts),
            inspect(model, *rows),
        )
    else:
        table = SeparationImportance(model, **FEW).fit(X, y, counts)
        listed = SeparationImportance(model, **FEW).fit(*rows)
    assert_allclose(table.separation_interval_, listed.separation_interval_, atol=2e-3)
    assert table.pvalues_[0] < 0.001 < table.pvalues_[1]
    assert "copies" not in repr(table.summary()) + repr(listed.summary())


def test_a_class_of_copies_is_too_rare_for_the_folds():
    X, y = shifted(60)
    X, y = np.vstack([X, X[:2].repeat(9, axis=0) + 5]), np.r_[y, [2] * 18]
    with pytest.warns(UserWarning, match="Class 2 .* 3 rows that are not copies"):
        found = SeparationImportance(GaussianNB(), **FEW).fit(X, y)
    assert list(found.classes_) == [0, 1]


def test_folds_may_be_a_generator_or_none():
    X, y = shifted(90)

    def shares(cv):
        return SeparationImportance(GaussianNB(), cv=cv, **FEW).fit(X, y).shares_

    assert_array_equal(shares(KFold(3).split(X)), shares(KFold(3)))
    assert_array_equal(shares(None), shares(3))
    found = SeparationImportance(TREE, cv=StratifiedKFold(2), **FEW)
    with pytest.warns(UserWarning, match="cv splits cases"):
        found.fit(np.vstack([X, X]), np.r_[y, y])


def test_columns_with_no_value_or_one_get_no_share():
    X, y = shifted(90)
    once = np.where(np.arange(90) == 3, 1.0, np.nan)
    frame = pd.DataFrame({"x": X[:, 0], "none": np.nan, "once": once, "same": 0.1})
    frame = frame.assign(word=np.where(once > 0, "a", None), flag=X[:, 1] > 0)
    for table in frame, frame.drop(columns="word"):
        found = SeparationImportance(**FEW).fit(table, y)
        assert_array_equal(found.shares_[1:-1], 0)
        assert found.effect("flag").index == ["False", "True"]


def test_codes_can_be_named_as_categories():
    rng = np.random.default_rng(0)
    code = rng.integers(40, size=800)
    X, y = pd.DataFrame({"code": code, "other": rng.random(800)}), code % 2
    for model in None, TREE:
        found = SeparationImportance(model, categorical_features=["code"], **FEW)
        assert found.fit(X, y).shares_[0] > 0.9
        assert found.effect("code").index == list(map(str, range(40)))
        assert np.isnan(found.directions_[:, 0]).all()
        assert_array_equal(found.estimator_.predict(X), y)
    with pytest.warns(UserWarning, match="categorical_features"):
        SeparationImportance(**FEW).fit(X.astype({"code": "category"}), y)


@pytest.mark.skipif(not hasattr(pa, "string_view"), reason="needs pyarrow 16")
def test_string_views_are_text():
    y = np.arange(60) % 2
    words = pa.array(np.where(y, "yes", "no").tolist(), pa.string_view())
    table = pa.table({"word": words, "x": shifted(60)[0][:, 1]})
    assert SeparationImportance(**FEW).fit(table, y).shares_[0] > 0.9


def test_binned_values_fall_where_the_raw_ones_do():
    rng = np.random.default_rng(0)
    raw = rng.lognormal(size=(40_000, 1)) * (rng.random((40_000, 1)) < 0.01)
    y = raw[:, 0] > 0
    binned = _default_model._round_to_quantiles(raw[:, 0], np.ones(len(y)), 255)[
        :, None
    ]
    assert len(np.unique(binned)) <= 255
    booster = HistGradientBoostingClassifier(max_iter=3, early_stopping=False)
    booster.fit(binned, y)
    assert_array_equal(booster.predict_proba(raw), booster.predict_proba(binned))
    assert np.mean(binned[raw > 0] > 0) > 0.99


def test_the_default_says_when_it_learns_from_a_sample(monkeypatch):
    monkeypatch.setattr(_default_model, "MOST_BOOSTED_ROWS", 400)
    X, y = shifted(3000, shift=0)
    y = X[:, 0] > 2
    found = SeparationImportance(**FEW).fit(X, y)
    assert "sample of at most 400 of the 3,000 rows" in repr(found.summary())
    assert found.shares_[0] > 0.9


def test_the_default_finds_one_common_level_among_many():
    rng = np.random.default_rng(0)
    code = np.where(rng.random(2400) < 0.5, rng.integers(400, size=2400), 398)
    X, y = pd.DataFrame({"code": code.astype(str), "x": rng.random(2400)}), code == 398
    found = SeparationImportance(**FEW).fit(X, y)
    assert found.shares_[0] > 0.9
    assert_array_equal(found.estimator_.predict(X), y)


@pytest.mark.parametrize("tells", [False, True])
def test_the_default_model_gets_many_levels_only_if_they_tell_the_class(tells):
    X, y = shifted(1500, shift=1.5 * (not tells))
    shop = np.random.default_rng(0).integers(36, size=1500) + 10 * y * tells
    frame = pd.DataFrame(X).add_prefix("x").assign(shop=shop.astype(str))
    found = SeparationImportance(**FEW).fit(frame, y)
    assert found.pvalues_[3] < 0.01 if tells else found.movements_[3] == 0
