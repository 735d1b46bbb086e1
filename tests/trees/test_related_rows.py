"""Out of bag, a copy of a row or another row of its group does not vouch for it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.ensemble import RandomForestClassifier

from sklearn_discern import TreeBenefitImportance

rng = np.random.default_rng(0)
X, y = rng.normal(size=(400, 4)), np.arange(400) % 2
X[:, 0] += 1.5 * y


def out_of_bag(X, y, measure="separation", **arguments):
    forest = RandomForestClassifier(60, random_state=0)
    inspector = TreeBenefitImportance(forest, measure=measure, evaluation="oob")
    return inspector.fit(X, y, **arguments)


@pytest.mark.parametrize("kind", ["copies", "oversampled", "groups"])
def test_noise_gains_nothing_from_related_rows(kind):
    rows = np.arange(400).repeat(np.where(y, 3, 1) if kind == "oversampled" else 2)
    values, groups = X[rows], None
    if kind == "groups":
        values, groups = values + 1e-6 * rng.normal(size=values.shape), rows
        assert out_of_bag(values, y[rows]).benefits_[1:].min() > 0.05
    found = out_of_bag(values, y[rows], groups=groups)
    assert found.benefits_[0] > 0.25
    assert np.abs(found.benefits_[1:]).max() < 0.03
    assert "kept together" in repr(found.summary())


def test_errors_stay_in_rows_when_copies_are_kept_together():
    once = out_of_bag(X, y, "errors").benefits_
    twice = out_of_bag(X.repeat(2, axis=0), y.repeat(2), "errors").benefits_
    assert twice[0] == pytest.approx(2 * once[0], rel=0.2)


def test_groups_too_large_to_be_out_of_bag_draw_a_warning():
    with pytest.warns(UserWarning, match="noise can show a benefit"):
        found = out_of_bag(X, y, groups=np.arange(400) // 10)
    assert "held-out cases" in repr(found.summary())
    assert_array_equal(found.benefits_, out_of_bag(X, y).benefits_)


def test_copies_that_were_numbered_apart_are_still_kept_together():
    frame = pd.DataFrame(X.repeat(2, axis=0)).add_prefix("x").assign(row=np.arange(800))
    assert "400 of the 800 rows" in repr(out_of_bag(frame, y.repeat(2)).summary())
