"""Columns that are joined because their ranks correlate."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

from sklearn_discern import SeparationImportance, explain_rows

from .test_shares import inspect

RNG = np.random.default_rng(0)
A, B, NOISE = RNG.normal(size=(3, 400))
FRAME = pd.DataFrame(
    {
        "a": A,
        "b": B,
        "falling": np.where(RNG.random(400) < 0.05, np.nan, np.exp(-3 * A)),
        "near b": B + 0.7 * NOISE,
        "same": 0.1,
        "empty": np.nan,
        "sign": np.where(A > 0, "plus", "minus"),
    }
)
Y = A + RNG.normal(size=400) > 0
NAMES = ["a + falling", "b", "near b", "same", "empty", "sign"]


def model(X):
    return expit(np.asarray(X["a"]) + np.asarray(X["b"]))


@pytest.mark.parametrize("frame", [FRAME, pl.from_pandas(FRAME)], ids=["pd", "pl"])
def test_auto_is_the_listed_group_of_columns_whose_ranks_correlate(frame):
    results = [
        (
            inspect(model, frame, Y, feature_groups=groups, n_draws=200),
            explain_rows(
                model, frame[:2], frame, feature_groups=groups, random_state=0
            ),
        )
        for groups in ("auto", [["a", "falling"]])
    ]
    (found, why), (listed, listed_why) = results
    assert found.importance_names_.tolist() == why.feature_names.tolist() == NAMES
    assert found.feature_indices_.tolist() == [0, 1, 0, 2, 3, 4, 5]
    assert_allclose(found.shares_, listed.shares_)
    assert_allclose(why.contributions, listed_why.contributions)


def test_the_default_model_joins_no_identifier():
    rows = np.argsort(A)
    frame = FRAME.iloc[rows].assign(number=np.arange(400))
    found = SeparationImportance(feature_groups="auto", n_draws=200, random_state=0)
    with pytest.warns(UserWarning, match="'number'"):
        found.fit(frame, Y[rows])
    assert found.importance_names_.tolist() == [*NAMES, "number"]


def test_few_rows_and_rare_words_are_not_joined_by_chance():
    why = explain_rows(model, FRAME[:1], FRAME[1:2], feature_groups="auto")
    assert why.feature_names.tolist() == list(FRAME)
    words = np.zeros((400, 4))
    words[0, :2] = words[:50, 2:] = 1
    found = inspect(
        lambda X: np.full(X.shape[0], 0.5),
        sparse.csr_array(words),
        Y,
        feature_groups="auto",
    )
    assert found.importance_names_.tolist() == ["x0", "x1", "x2 + x3"]
