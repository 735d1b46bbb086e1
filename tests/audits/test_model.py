import itertools

import dask.dataframe as dd
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline

from sklearn_discern import audit_model
from sklearn_discern.audits._segments import _Search, draw_labels, recalibrate

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(2000, 4)), columns=list("abcd"))
X["shop"] = rng.integers(10, size=2000).astype(str)
X.loc[rng.random(2000) < 0.08, "d"] = np.nan


def truth(X):
    return expit(2.5 * np.asarray(X["a"]) - 1.5 * np.asarray(X["b"]) - 1)


y = (rng.random(2000) < truth(X)) * 1


def audit(model, X=X, labels=y, **options):
    return audit_model(model, X, labels, random_state=0, **options)


def test_the_truth_passes_every_check():
    report = audit(truth)
    assert set(report.columns["level"]) == {"passed"}
    assert report.to_frame().loc["separation", "columns"] == ["a", "b"]
    hard = report.to_frame("Weak segments")
    assert hard["p-value"].isna().all()
    assert (hard["expected error"] > 1.3 * np.mean(y != (truth(X) > 0.5))).all()


@pytest.mark.parametrize("related", ["independent", "copies", "groups"])
def test_noise_has_no_segment_and_no_leak(related):
    n_found = 0
    for seed in range(6):
        rows = np.arange(200).repeat(1 if related == "independent" else 4)
        labels = np.random.default_rng(seed).integers(2, size=200)[rows]
        frame = X.iloc[rows].assign(row=np.arange(len(rows)))
        frame["c"] += (related == "groups") * rng.normal(size=len(rows)) / 100
        groups = rows if related == "groups" else None
        levels = audit(truth, frame, labels, groups=groups).to_frame()["level"]
        assert levels["leaks"] == "passed"
        n_found += (levels["segments"] != "passed") + (levels["separation"] == "passed")
    assert n_found <= 2


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (X["shop"] == "3", "shop = 3"),
        (X["d"].isna(), "d is missing"),
        (X["c"] > X["c"].quantile(0.9), "c ≥ 1.2"),
        ((X["c"] < X["c"].quantile(0.35)) & (X["d"] > 0.4), "c ≤"),
    ],
)
def test_a_segment_of_wrong_labels_is_found_once(rows, words):
    labels = np.where(rows & (rng.random(2000) < 0.5), 1 - y, y)
    report = audit(truth, labels=labels)
    found = report.to_frame("Weak segments").dropna()
    assert report.to_frame().loc["segments", "level"] == "caution"
    assert list(found) == ["segment", "rows", "error", "expected error", "p-value"]
    assert len(found) == 1
    assert words in found["segment"].iloc[0]
    assert found["rows"].iloc[0] == pytest.approx(rows.sum(), rel=0.35)
    assert found["error"].iloc[0] > found["expected error"].iloc[0] + 0.15


def test_the_search_equals_a_literal_one():
    masks = (rng.random((12, 300)) < 0.5).astype(np.float32)
    values, variances = rng.normal(size=300), rng.uniform(0.5, 2, 300)

    def score(pair):
        rows = masks[list(pair)].all(axis=0)
        discount = 1 if pair[0] == pair[1] else 0.93
        return discount * values[rows].sum() / np.sqrt(variances[rows].sum())

    best = max(itertools.combinations_with_replacement(range(12), 2), key=score)
    found, conditions = _Search(masks, variances).best(values)
    assert found == pytest.approx(score(best), rel=1e-4)
    assert set(conditions) == set(best)


def test_recalibration_undoes_class_weights_and_timid_votes():
    logits = 2 * rng.normal(size=(6000, 3))
    codes = draw_labels(softmax(logits, axis=1), np.random.RandomState(0))
    fitted = recalibrate(softmax(logits / 2, axis=1), codes)
    assert np.abs(fitted - softmax(logits, axis=1)).mean() < 0.02
    weighted = softmax(logits + np.array([1, 0, 0]), axis=1)
    assert_allclose(recalibrate(weighted, codes).mean(axis=0), 1 / 3, atol=0.03)


@pytest.mark.parametrize(
    ("slope", "shift", "words"),
    [(1, 1.5, "class '1' are too high"), (1, -1.5, "too low"), (4, 0, "too sure")],
)
def test_miscalibration_is_a_caution_and_makes_no_segment(slope, shift, words):
    def model(X):
        return expit(slope * np.log(truth(X) / (1 - truth(X))) + shift)

    table = audit(model).to_frame()
    assert table.loc["calibration", "level"] == "caution"
    assert words in table.loc["calibration", "finding"]
    assert table.loc["segments", "level"] == "passed"


def test_reliance_on_an_identifier_is_a_problem():
    frame = X.assign(pid=np.argsort(np.argsort(y + 0.5 * rng.normal(size=2000))))
    report = audit(lambda X: expit((np.asarray(X["pid"]) - 1200) / 200), frame)
    assert not report.passed
    assert report.to_frame().loc["leaks", "columns"] == ["pid"]


def test_two_leaking_columns_of_a_saved_booster_are_named():
    due = rng.uniform(10, 20, 2000)
    frame = X.drop(columns="shop").assign(due=due, paid=due + 4 * y)
    options = {"objective": "binary", "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(options, lightgbm.Dataset(frame[:1000], y[:1000]), 60)
    found = audit(booster, frame[1000:], y[1000:]).to_frame().loc["leaks"]
    assert found["level"] == "caution"
    assert set(found["columns"]) == {"due", "paid"}


def test_an_overfitted_column_is_named():
    def model(X):
        return expit(2.5 * np.asarray(X["a"]) + 2 * np.sin(90 * np.asarray(X["c"])))

    assert audit(model).to_frame().loc["overfitting", "columns"] == ["c"]


def test_correlated_columns_are_one_feature():
    frame = X.assign(twin=X["a"] + 0.05 * rng.normal(size=2000))
    report = audit(truth, frame)
    assert report.to_frame("What the model relies on").index[0] == "a + twin"
    assert report.to_frame().loc["separation", "columns"] == ["a", "twin", "b"]


def test_several_classes_polars_and_dask():
    labels = np.array(list("vwxyz"))[np.digitize(X["a"] + X["b"], [-1, 0, 1, 2])]
    frame = X[["a", "b", "c"]]
    model = RandomForestClassifier(10, random_state=0).fit(frame[:1000], labels[:1000])
    expected = audit(model, frame[1000:], labels[1000:])
    assert expected.passed
    lazy = dd.from_pandas(frame[1000:], npartitions=2)
    assert (
        audit(model, lazy, labels[1000:]).columns["level"] == expected.columns["level"]
    )
    assert str(audit(truth, pl.from_pandas(X))) == str(audit(truth))


def test_checks_that_need_probabilities_or_columns_say_so():
    ridge = RidgeClassifier().fit(X[["a", "b"]], y)
    table = audit(ridge, X[["a", "b"]]).to_frame()
    assert list(table.index[table["level"] == "not checked"]) == [
        "calibration",
        "segments",
    ]
    assert "no probabilities" in table.loc["segments", "finding"]
    texts = [
        f"{['bad', 'good'][k]} thing{i % 97} w{i % 89}" for i, k in enumerate(y[:400])
    ]
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, y[:400])
    table = audit(model, texts, y[:400]).to_frame()
    assert table.loc["segments", "level"] == "not checked"
    assert table.loc["separation", "columns"][0] == "bad + good"


def test_a_model_that_cannot_predict_is_refused():
    with pytest.raises(ValueError, match="not fitted"):
        audit(LogisticRegression(), X[["a"]])


def test_few_groups_do_not_hide_a_model_that_is_far_too_sure():
    def too_sure(rows):
        return np.where(truth(rows) > 0.5, 0.99, 0.01)

    table = audit(too_sure, groups=np.arange(len(y)) % 16).to_frame()
    assert table.loc["calibration", "level"] == "caution"
    assert table.loc["segments", "level"] == "not checked"


def test_a_leak_that_misses_a_few_rows_is_named_alone():
    def leaking(rows):
        return np.where(rows["reviewed"], 0.99, 0.2 * truth(rows))

    reviewed = (y == 1) & (np.arange(len(y)) % 10 > 0)
    table = audit(leaking, X.assign(reviewed=reviewed)).to_frame()
    assert table.loc["leaks", "columns"] == ["reviewed"]
