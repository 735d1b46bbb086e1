"""The first step of the default models that releases 0.2 and 0.3 have pickled."""

from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base import Estimator
from .._engine.blocks import dense
from .._input.features import match_columns
from .._input.table import read_like, read_table
from .._typing import Array, Matrix

# Histogram boosting takes no more levels than this in a column.
_MOST_LEVELS = 255


class CategoryCodes(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Turn a raw frame into dense floats, with each category as a number from 0.

    A missing or unseen category is NaN, as is any beyond a column's 255 commonest.
    """

    def __init__(self, categorical_features: Any = "from_dtype") -> None:
        self.categorical_features = categorical_features

    def fit(self, X: Matrix, y: Matrix = None) -> Self:
        """Find the levels of each categorical column."""
        table = read_table(X, self.categorical_features)
        match_columns(self, table.X, reset=True)
        self.levels_, self.aside_ = {}, table.aside
        for j, levels in table.levels.items():
            codes = np.nan_to_num(table.values[:, j], nan=-1).astype(np.intp)
            counts = np.bincount(codes + 1)[1:]
            kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
            self.levels_[j] = [levels[k] for k in kept]
        return self

    def transform(self, X: Matrix) -> Array:
        """Return the numbers and the codes."""
        check_is_fitted(self)
        table = read_like(
            X, self.levels_, aside=self.aside_, estimator=self, unseen=np.nan
        )
        return dense(table.values)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags
