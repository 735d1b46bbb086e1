"""The error model, on probabilities whose truth is known."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.special import expit, softmax
from sklearn.naive_bayes import GaussianNB

from sklearn_discern import LabelAudit
from sklearn_discern.labels._error_model import (
    ErrorModel,
    _confident_counts,
    _match_class_shares,
)

from_predictions = LabelAudit.from_predictions


def simulate(transitions, distance=5.0, n_rows=3000, seed=0):
    """Return true and given labels, a perfect model of the given, and the posterior."""
    rng, transitions = np.random.default_rng(seed), np.array(transitions)
    n_classes, shift = len(transitions), distance / 2**0.5
    truth = rng.integers(n_classes, size=n_rows)
    X = rng.normal(size=(n_rows, n_classes)) + shift * np.eye(n_classes)[truth]
    given = (rng.random((n_rows, 1)) > transitions[truth].cumsum(axis=1)).sum(axis=1)
    true = softmax(shift * X, axis=1)
    joint = true * transitions[:, given].T
    errors = 1 - joint[np.arange(n_rows), given] / joint.sum(axis=1)
    return truth, given, true @ transitions, errors


RANDOM = 0.925 * np.eye(3) + 0.025
ONE_WAY = [[0.85, 0.15], [0, 1]]
TRUTH, GIVEN, P, _ = simulate(RANDOM, n_rows=600)


def test_the_gradient_is_that_of_the_loss():
    rng = np.random.default_rng(0)
    tables = np.array([P.T, rng.dirichlet([1, 1, 1], 600).T])
    model = ErrorModel(tables, GIVEN, rng.random(600))
    at = model.starts()[0] + 0.2 * rng.normal(size=15)
    expected = approx_fprime(at, lambda x: model.loss(x)[0], 1e-6)
    assert_allclose(model.loss(at)[1], expected, atol=1e-3)


def test_the_posterior_is_bayes_rule_row_by_row():
    matched = _match_class_shares(P.T, GIVEN, np.ones(600))
    truth, transitions = ErrorModel(matched[None], GIVEN, np.ones(600)).fit()
    assert_allclose(transitions, RANDOM, atol=0.025)
    errors = from_predictions(GIVEN, P).error_probabilities_
    for i, label in enumerate(GIVEN[:50]):
        joint = [truth[k, i] * transitions[k, label] for k in range(3)]
        assert errors[i] == pytest.approx(1 - joint[label] / sum(joint), abs=1e-6)


@pytest.mark.parametrize(
    "transitions",
    [RANDOM, ONE_WAY, np.kron(np.eye(4), ONE_WAY), np.eye(3)],
    ids=["random", "one way", "eight classes", "none"],
)
def test_errors_are_found_although_the_model_has_learnt_them(transitions):
    truth, given, probabilities, exact = simulate(transitions, distance=6)
    audit = from_predictions(given, probabilities)
    assert np.abs(audit.error_probabilities_ - exact).mean() < 0.01
    assert audit.n_errors_ == pytest.approx((truth != given).sum(), abs=20)
    assert np.mean(audit.suggested_labels_ == truth) > 0.99
    counts = pd.crosstab(truth, given).to_numpy()
    assert_allclose(audit.error_counts_, counts, atol=12)


def test_the_probabilities_of_a_fitted_model_are_calibrated():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=10_000)
    X = rng.normal(size=(10_000, 3)) + 2.5 * np.eye(3)[truth]
    given = (truth + rng.choice(3, 10_000, p=RANDOM[0])) % 3
    stated = LabelAudit(GaussianNB(), random_state=0).fit(X, given).error_probabilities_
    bins = np.digitize(stated, [0.05, 0.5, 0.95])
    observed = np.bincount(bins, truth != given) / np.bincount(bins)
    assert_allclose(np.bincount(bins, stated) / np.bincount(bins), observed, atol=0.1)


def test_hard_rows_are_no_suspects_and_the_count_is_called_uncertain():
    truth, _, probabilities, _ = simulate(np.eye(2), distance=1.5)
    audit = from_predictions(truth, probabilities)
    assert np.mean(probabilities.argmax(axis=1) != truth) > 0.2
    assert audit.is_suspect_.mean() < 0.005
    assert "count is uncertain" in str(audit.summary())
    assert "overlap alone puts rows there" in str(audit.summary())
    assert "uncertain" not in str(from_predictions(GIVEN, P).summary())


def test_errors_on_hard_rows_are_to_be_reviewed():
    rng = np.random.default_rng(0)
    score = rng.normal(scale=4, size=5000)
    given = rng.random(5000) < expit(score)
    wrong = given != (score > 0)
    audit = from_predictions(given, expit(score))
    assert audit.n_errors_ < 0.2 * wrong.sum()
    assert wrong[audit.to_review_].all()
    assert len(audit.to_review_) > 3 * audit.n_errors_
    assert "labels are wrong" not in str(audit.summary())


def test_the_confident_counts_are_those_of_a_loop():
    _, given, table, _ = simulate(RANDOM, distance=2, n_rows=300)
    thresholds = [table[given == k, k].mean() for k in range(3)]
    placed, elsewhere = np.zeros((2, 3))
    for row, label in zip(table, given, strict=True):
        if reached := [row[k] for k in range(3) if row[k] >= thresholds[k]]:
            placed[label] += 1
            elsewhere[label] += max(reached) > row[label]
    expected = elsewhere / placed * np.bincount(given)
    assert_allclose(_confident_counts(table.T, given), expected)
    assert len(from_predictions(given, table).to_review_) == pytest.approx(
        expected.sum(), rel=0.2
    )


def test_the_class_shares_that_a_model_saw_do_not_matter():
    rows = np.arange(50_000)
    truth, given = rows < 115, rows < 100
    log_ratios = 5 * (np.random.default_rng(0).normal(size=50_000) + 5 * truth) - 12.5
    balanced = from_predictions(given, expit(log_ratios))
    calibrated = from_predictions(given, expit(log_ratios - np.log(500)))
    assert balanced.is_suspect_[100:115].sum() >= 12
    assert_allclose(
        balanced.error_probabilities_, calibrated.error_probabilities_, atol=0.01
    )


@pytest.mark.parametrize("n_labelled", [0, 3])
def test_rows_put_in_a_class_that_y_hardly_holds_are_to_be_reviewed(n_labelled):
    _, given, table, _ = simulate(np.eye(2), distance=8, n_rows=500)
    table = np.c_[table, np.zeros(500)]
    table[: 10 + n_labelled] = 0.001, 0.004, 0.995
    given[10 : 10 + n_labelled] = 2
    names = np.array(["a", "b", "other"])
    with pytest.warns(match="fewer than 10") if n_labelled else nullcontext():
        audit = from_predictions(names[given], table, classes=names)
    assert sorted(audit.to_review_) == list(range(10))
    assert set(audit.summary().to_frame()["suggested"]) == {"other"}
    assert "10 of the rows in class 'other'" in str(audit.summary())


def test_a_class_is_judged_although_most_of_its_labels_are_wrong():
    transitions = 0.7 * np.eye(10)
    transitions[:, 0] += 0.3
    truth, given, table, _ = simulate(transitions, n_rows=500)
    audit = from_predictions(given, table)
    assert audit.is_judged_.all()
    assert np.isin(np.flatnonzero(given != truth), audit.to_review_).mean() > 0.8


def test_a_weak_model_of_clean_labels_cannot_tell():
    truth, _, table, _ = simulate(np.eye(2), distance=0.4, n_rows=5000)
    with pytest.warns(UserWarning, match="cannot tell"):
        assert len(from_predictions(truth, table).to_review_) == 0


def test_a_useless_model_beside_a_good_one_does_no_harm():
    noise = np.random.default_rng(0).dirichlet([1, 1, 1], 600)
    audit = from_predictions(GIVEN, [noise, P])
    assert np.mean(audit.is_suspect_ == (TRUTH != GIVEN)) > 0.985


@pytest.mark.parametrize("threshold", [0, 0.5, 0.9, 1])
def test_the_attributes_agree(threshold):
    audit = from_predictions(GIVEN, P, threshold=threshold)
    errors, counts = audit.error_probabilities_, audit.error_counts_
    assert_array_equal(audit.is_suspect_, errors > threshold)
    assert_array_equal(audit.suggested_labels_ != GIVEN, audit.is_suspect_)
    assert audit.n_errors_ == pytest.approx(errors.sum())
    assert audit.n_errors_ == pytest.approx(counts.sum() - counts.trace())
    assert_allclose(counts.sum(axis=0), np.bincount(GIVEN))
    table = audit.summary().to_frame()
    assert table.index.tolist() == audit.to_review_.tolist()
    assert table.index.is_unique
    assert table["suspect"].tolist() == audit.is_suspect_[table.index].tolist()
    assert table["suspect"].sum() == audit.is_suspect_.sum()
    assert (table["suggested"] != table["given"]).all()
    assert table["error probability"].tolist() == sorted(errors[table.index])[::-1]
    assert table["given"].tolist() == GIVEN[table.index].tolist()


def test_confusions_run_from_the_true_class_to_the_label():
    _, given, probabilities, _ = simulate(ONE_WAY)
    summary = from_predictions(np.array(["a", "b"])[given], probabilities).summary()
    first = summary.to_frame("Confusions").iloc[0]
    assert (first.name, first["given"]) == ("a", "b")
    assert first["% of the true class"] == pytest.approx(15, abs=2)
    assert summary.to_frame("By label")["suspects"].idxmax() == "b"


def test_every_form_of_the_probabilities_gives_one_result():
    _, given, table, _ = simulate(ONE_WAY, n_rows=300)
    y = np.array(["no", "yes"])[given]
    expected = from_predictions(y, table).error_probabilities_
    for probabilities, classes in [
        (table.tolist(), None),
        ([table], None),
        (table[None], None),
        (table[:, 1], None),
        ([table[:, 1]], None),
        (table[:, ::-1], ["yes", "no"]),
        (table[:, 0], ["yes", "no"]),
        (np.c_[0 * given, table], ["never", "no", "yes"]),
        (pd.DataFrame(table[:, ::-1], columns=["yes", "no"]), None),
    ]:
        audit = from_predictions(pd.Series(y), probabilities, classes=classes)
        assert_allclose(audit.error_probabilities_, expected, atol=1e-6)
        assert audit.classes_.tolist() == ["no", "yes"]


@pytest.mark.parametrize(
    ("probabilities", "options", "message"),
    [
        (np.log(P), {}, "below 0 or above 1.*softmax"),
        (P / 2, {}, "add up to 0.5"),
        (P * [1, 1, np.nan], {}, "probabilities contains NaN"),
        (P[1:], {}, "600 and 599"),
        ([P, P[1:]], {}, "600 and 599"),
        ([], {}, "0 sample"),
        (P[:, 0], {}, "has 2 classes.*Pass classes"),
        (P, {"classes": [0, 1, 1]}, "different label"),
        (P, {"classes": "abc"}, "Pass classes"),
        (P, {"classes": [0, 1, 5]}, "Class 2 of y is not among"),
        (P, {"threshold": 2}, "threshold"),
    ],
)
def test_bad_probabilities_are_refused(probabilities, options, message):
    with pytest.raises(ValueError, match=message):
        from_predictions(GIVEN, probabilities, **options)


@pytest.mark.parametrize("share", [0.5, 0.05])
def test_useless_probabilities_cannot_tell(share):
    rng = np.random.default_rng(0)
    y = rng.random(500) < share
    for probabilities in 0.9 - 0.8 * y, rng.random(500), np.full(500, 0.1):
        with pytest.warns(UserWarning, match="cannot tell.*hardly beat chance"):
            audit = from_predictions(y, probabilities, threshold=0)
        assert not audit.is_suspect_.any()
        assert audit.n_errors_ <= 0.03 * 500 + 1e-9
        assert len(audit.to_review_) == 0
        assert "can be told" not in str(audit.summary())


def test_bare_votes_cannot_tell_errors_from_hard_rows():
    truth, _, probabilities, _ = simulate(np.eye(2), distance=2)
    with pytest.warns(UserWarning, match="cannot tell.*only 0 and 1"):
        audit = from_predictions(truth, probabilities.round())
    assert not audit.is_suspect_.any()


@pytest.mark.parametrize(("n_rows", "n_classes"), [(60_000, 1000), (20_010, 2001)])
def test_work_that_would_explode_is_refused(n_rows, n_classes):
    with pytest.raises(ValueError, match="above the limit.*too many to audit"):
        from_predictions(np.arange(n_rows) % n_classes, P)


def test_classes_whose_columns_are_swapped_are_not_judged():
    with pytest.warns(UserWarning, match=r"class 0, 1, and flags.*classes=\[...\]"):
        audit = from_predictions(GIVEN, P[:, [1, 0, 2]])
    assert not audit.is_suspect_[GIVEN < 2].any()


def test_what_is_not_a_probability_gets_its_own_remedy():
    names = np.array(list("abcdefgh"))
    for y, given, remedy in [
        (GIVEN, np.log(P), "softmax"),
        (GIVEN, 100 * P, "divide each row by its sum"),
        (GIVEN, P.argmax(axis=1), "predicted labels"),
        (names[GIVEN], names[P.argmax(axis=1)], "predicted labels"),
        (names[GIVEN], pd.Series(names[P.argmax(axis=1)]), "predicted labels"),
    ]:
        with pytest.raises(ValueError, match=remedy):
            from_predictions(y, given)
