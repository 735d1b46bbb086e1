"""C4.5 against the trees and the probabilities of Weka's J48."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import datasets

from sklearn_discern import C45Classifier

pytestmark = pytest.mark.filterwarnings("ignore:No leaf predicts")


def messy_rows(seed):
    """Draw a small frame of numbers, levels and gaps, its labels, and five new rows."""
    rng = np.random.RandomState(seed)
    n_rows, n_classes = rng.choice([12, 25, 50, 100]) + 5, rng.randint(2, 5)
    scores, columns = rng.gumbel(size=(n_rows, n_classes)) * 0.7, {}
    missing = rng.choice([0, 0.1, 0.3])
    for j in range(rng.randint(1, 6)):
        n_levels, is_text = rng.choice([2, 3, 5, 9]), rng.rand() < 0.5
        codes = rng.randint(n_levels if is_text else 5 * n_levels, size=n_rows)
        scores += rng.randn(n_levels, n_classes)[codes if is_text else codes // 5]
        column = pd.Series(codes.astype(str) if is_text else codes / 10)
        columns[f"x{j}"] = column.mask(rng.rand(n_rows) < missing)
    X = pd.DataFrame(columns)
    return X[:-5], scores.argmax(axis=1)[:-5], X[-5:]


def options(flags):
    words = flags.split()
    return {
        "confidence": None if "-U" in words else float(words[words.index("-C") + 1]),
        "min_samples_leaf": int(words[words.index("-M") + 1]),
        "subtree_raising": "-S" not in words,
    }


def lines(model):
    """Write a tree as the reference does, with levels and classes by position."""
    model.categories_ = {j: range(len(x)) for j, x in model.categories_.items()}
    model.classes_ = np.arange(len(model.classes_))
    return model.export_text().replace("|   ", "|").splitlines()


J48 = json.loads((Path(__file__).parents[1] / "data" / "c45_j48.json").read_text())


@pytest.mark.parametrize("case", J48["bundled"], ids=lambda c: c["set"] + c["flags"])
def test_bundled_data_give_the_trees_of_j48(case):
    X, y = getattr(datasets, f"load_{case['set']}")(return_X_y=True)
    assert lines(C45Classifier(**options(case["flags"])).fit(X, y)) == case["tree"]


@pytest.mark.parametrize("case", J48["messy"], ids=lambda c: str(c["seed"]))
def test_messy_frames_give_the_trees_and_probabilities_of_j48(case):
    X, y, new = messy_rows(case["seed"])
    model = C45Classifier(**options(case["flags"])).fit(X, y)
    assert_allclose(model.predict_proba(new), case["proba"], atol=1e-6)
    assert lines(model) == case["tree"]
