"""The mixing of rows, where a stored zero is not an absent entry."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from sklearn_discern import SeparationImportance

RNG = np.random.RandomState(0)
VALUES = RNG.randint(2, size=(400, 3)).astype(float)
IS_STORED = RNG.rand(400, 3) < 0.6
STORED = sparse.csr_matrix((VALUES[IS_STORED], IS_STORED.nonzero()))
Y = IS_STORED[:, 0] ^ (RNG.rand(400) < 0.1)


def shares(model, X):
    found = SeparationImportance.from_estimator(
        model, X, Y, n_draws=400, random_state=0
    )
    return found.shares_


def test_xgboost_tells_a_stored_zero_from_an_absent_entry():
    xgboost = pytest.importorskip("xgboost")
    model = xgboost.XGBClassifier(n_estimators=10, max_depth=2).fit(STORED, Y)
    with_gaps = np.where(IS_STORED, VALUES, np.nan)
    assert_allclose(shares(model, STORED), shares(model, with_gaps), atol=0.01)


def test_stored_zeros_change_nothing_for_other_models():
    model = LogisticRegression().fit(STORED, Y)
    assert_allclose(shares(model, STORED), shares(model, STORED.toarray()), atol=1e-12)


def test_walks_of_one_step_need_no_mixed_row():
    for X in IS_STORED[:, :1] * 1.0, sparse.csr_array(IS_STORED[:, :1] * 1.0):
        model = LogisticRegression().fit(X, Y)
        chances = model.predict_proba(X)[:, 1]
        assert_allclose(shares(model, X), chances[Y].mean() - chances[~Y].mean())
