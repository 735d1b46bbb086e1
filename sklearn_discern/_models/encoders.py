"""The steps that let a default model take a raw frame. Pickles name these classes."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._engine.blocks import dense
from .._input.categories import as_codes, find_levels
from .._input.features import check_features, match_columns
from .._typing import Array, Matrix

# Histogram boosting takes no more levels than this in a column.
_MOST_LEVELS = 255


class CategoryCodes(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Turn a raw frame into dense floats, with each category as a number from 0.

    A missing or unseen category is NaN, as is any beyond a column's 255 commonest.
    """

    def __init__(self, categorical_features: Any = "from_dtype") -> None:
        self.categorical_features = categorical_features

    def fit(self, X: Matrix, y: Matrix = None) -> Self:
        """Find the levels of each categorical column."""
        self.levels_ = find_levels(X, self.categorical_features)
        codes = self._codes(X)
        match_columns(self, X, reset=True)
        for j, levels in self.levels_.items():
            counts = np.bincount(codes[codes[:, j] >= 0, j].astype(np.intp))
            commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
            self.levels_[j] = [levels[k] for k in np.sort(commonest)]
        return self

    def transform(self, X: Matrix) -> Array:
        """Return the numbers and the codes."""
        check_is_fitted(self)
        match_columns(self, X, reset=False)
        return self._codes(X)

    def _codes(self, X: Matrix) -> Array:
        if self.levels_:
            return as_codes(X, self.levels_, unseen=np.nan)
        return dense(check_features(X, allow_nan=True))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags
