"""Benefits in the user's columns, through the encoders of a pipeline."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    PolynomialFeatures,
    SplineTransformer,
    StandardScaler,
    TargetEncoder,
)
from sklearn.tree import DecisionTreeClassifier

from sklearn_discern import TreeBenefitImportance
from sklearn_discern._models.lineage import trace_columns, trace_sources
from sklearn_discern._models.model import read_model

inspect = TreeBenefitImportance.from_estimator
rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "a": rng.choice(["b", "b_c", "d", "e"], 90, p=[0.4, 0.4, 0.1, 0.1]),
        "a_b": rng.choice(["c", "z"], 90),
        "n": rng.normal(size=90),
        "n_sp": rng.normal(size=90),
        "gaps": np.where(rng.random(90) < 0.2, np.nan, 1.0),
        "text": rng.choice(["gaps here", "all fine"], 90),
    }
)
y = X["a"].map({"b": 0, "b_c": 1, "d": 2, "e": 0}).to_numpy()
TEXT, NUMBERS = ["a", "a_b"], ["n", "n_sp"]
by_column = make_column_transformer


class KeepsItsOwnNames(TransformerMixin, BaseEstimator):
    """Reverses the columns, and ignores the names that it is offered."""

    def fit(self, X, y=None):
        self.feature_names_in_ = X.columns.to_numpy()
        return self

    def transform(self, X):
        return X.iloc[:, ::-1]

    def get_feature_names_out(self, input_features=None):
        return self.feature_names_in_[::-1]


def fitted(*steps):
    return make_pipeline(*steps, DecisionTreeClassifier(random_state=0)).fit(X, y)


CASES = {
    "one-hot": ([by_column((OneHotEncoder(), TEXT))], [0, 0, 0, 0, 1, 1]),
    "dropped and infrequent levels": (
        [by_column((OneHotEncoder(drop="first", max_categories=3), TEXT[::-1]))],
        [1, 0, 0],
    ),
    "indicators": (
        [by_column((SimpleImputer(add_indicator=True), ["gaps", "n"]))],
        [4, 2, 4],
    ),
    "splines": (
        [by_column((SplineTransformer(2, 1), make_column_selector("^n")))],
        [2, 2, 3, 3],
    ),
    "bins": (
        [by_column((KBinsDiscretizer(2, strategy="uniform"), slice("n", "n_sp")))],
        [2, 2, 3, 3],
    ),
    "target": ([by_column((TargetEncoder(), [0, 1]))], [0, 0, 0, 1, 1, 1]),
    "words, reduced": (
        [by_column((make_pipeline(TfidfVectorizer(), PCA(2)), "text"))],
        [5, 5],
    ),
    "a nameless step on one column": (
        [by_column((FunctionTransformer(np.abs), ["n"]), ("passthrough", ["n_sp"]))],
        [2, 3],
    ),
    "a remainder, then a selector": (
        [
            by_column(("drop", [*TEXT, "text"]), remainder=SimpleImputer()),
            VarianceThreshold(),
        ],
        [2, 3],
    ),
    "a union": (
        [
            by_column(("passthrough", ["n", "gaps"])),
            make_union(
                make_pipeline(SimpleImputer(), StandardScaler()), MissingIndicator()
            ),
        ],
        [2, 4, 4],
    ),
    "a mixture that is dropped": (
        [
            by_column((PCA(1), NUMBERS), (OneHotEncoder(), ["a_b"])),
            by_column(("passthrough", [1, 2])),
        ],
        [1, 1],
    ),
    "its own names": ([by_column((KeepsItsOwnNames(), NUMBERS))], [3, 2]),
    "components": ([by_column((PCA(), NUMBERS))], None),
    "products": ([by_column((PolynomialFeatures(include_bias=False), NUMBERS))], None),
    "a nameless step": ([by_column((FunctionTransformer(np.fliplr), NUMBERS))], None),
}


@pytest.mark.parametrize(("steps", "expected"), CASES.values(), ids=CASES)
def test_each_encoded_column_is_traced_to_its_source(steps, expected):
    assert_array_equal(trace_sources(read_model(fitted(*steps)), 6), expected)


def test_an_encoded_name_is_not_taken_for_another_column():
    encoder = OneHotEncoder(categories=[["b"]], handle_unknown="ignore")
    model = read_model(fitted(by_column((encoder, ["a"]))))
    assert trace_columns(model, X.columns.to_numpy()).sources is None
    assert trace_sources(model, 6) == [0]


@pytest.mark.parametrize("measure", ["errors", "separation"])
def test_input_columns_get_the_sum_of_their_encodings(measure):
    model = fitted(*CASES["one-hot"][0])
    options = {"measure": measure, "attribution": "split"}
    encoded = inspect(model, X, y, columns="encoded", **options)
    summed = inspect(model, X, y, columns="input", n_features_to_select=1, **options)
    assert_allclose(summed.class_benefits_[:, 0], encoded.class_benefits_[:, :4].sum(1))
    assert list(summed.get_feature_names_out()) == ["a"]
    automatic = inspect(model, X, y, **options).importance_names_
    expected = summed if measure == "separation" else encoded
    assert_array_equal(automatic, expected.importance_names_)


def test_nested_levels_of_one_column_head_one_subtree():
    result = inspect(fitted(*CASES["one-hot"][0]), columns="input")
    assert result.benefits_[0] == len(y) - np.bincount(y).max()


def test_mixed_columns_stay_encoded_or_are_refused():
    model = fitted(*CASES["components"][0])
    assert (
        inspect(model, X, y, measure="separation").importance_names_[0] == "pca__pca0"
    )
    with pytest.raises(ValueError, match="mixes columns.*columns='encoded'"):
        inspect(model, X, y, columns="input")
