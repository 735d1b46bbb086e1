"""Copies and groups in a study."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from sklearn_discern import compare_importances

rng = np.random.default_rng(0)
y = np.arange(120) % 2
NOISE = rng.normal(size=(120, 4))
SIGNAL = NOISE + np.outer(y, [2, 0, 0, 0])
FOUR_TIMES = np.arange(120).repeat(4)


@pytest.mark.parametrize("related", ["copies", "groups"])
def test_related_rows_of_noise_show_nothing(related):
    X, groups = NOISE[FOUR_TIMES], None
    if related == "groups":
        X, groups = X + 0.01 * rng.normal(size=X.shape), FOUR_TIMES
    with pytest.warns(UserWarning, match="every model of the study"):
        study = compare_importances(
            X, y[FOUR_TIMES], groups=groups, measure="separation", cv=3, random_state=0
        )
    assert (study.test_error[1:] > 0.4).all()
    # Twelve intervals of 95% may well leave one share above zero.
    assert np.count_nonzero(study.importances[1:]) <= 1
    note = "360 of the 480 rows are copies" if groups is None else "count as 120 cases"
    assert note in " ".join(study.summary().notes)


def test_copies_and_repeated_folds_do_not_narrow_the_intervals():
    def run(rows, times):
        folds = [
            (np.flatnonzero(rows // 40 != k), np.flatnonzero(rows // 40 == k))
            for k in range(3)
        ]
        model = {"m": GaussianNB()}
        return compare_importances(
            SIGNAL[rows], y[rows], inspectors=model, cv=folds * times, random_state=0
        )

    plain = run(np.arange(120), 1)
    for other in run(FOUR_TIMES, 1), run(np.arange(120), 2):
        assert_allclose(other.balanced_error_margins, plain.balanced_error_margins)
        assert_allclose(other.share_margins[0, 0], plain.share_margins[0, 0], rtol=0.25)


def test_folds_that_split_copies_are_used_with_a_warning():
    cv, tree = KFold(3, shuffle=True, random_state=0), {"t": DecisionTreeClassifier()}
    with pytest.warns(UserWarning, match="cv splits cases"):
        study = compare_importances(
            NOISE[FOUR_TIMES], y[FOUR_TIMES], inspectors=tree, cv=cv, random_state=0
        )
    assert study.test_error < 0.1


def test_groups_reach_a_method_that_splits_by_them():
    search = GridSearchCV(GaussianNB(), {"priors": [None]}, cv=GroupKFold(2))
    study = compare_importances(
        SIGNAL, y, inspectors={"s": search}, groups=np.arange(120) // 4, cv=2
    )
    assert study.ranks[0, 0] == 1


def test_a_missing_group_is_refused():
    with pytest.raises(ValueError, match="groups must name the group of each row"):
        compare_importances(SIGNAL, y, groups=[None, *"ab" * 59, "c"])
