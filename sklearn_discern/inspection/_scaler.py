"""The rescaling in front of the default models."""

from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._input.features import check_features
from .._input.labels import check_weights
from .._typing import Matrix


class RangeScaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Map each column to [0, 1], in float64, as ``(x - offset_) / range_``.

    Unlike ``MinMaxScaler`` it takes sparse input, ignores rows of zero weight and
    has no absolute threshold for a constant column. NaN passes through.

    With `keep_zeros`, a column whose range holds zero is scaled but not shifted,
    so that sparse input never gains entries.
    """

    def __init__(self, *, keep_zeros: bool = False) -> None:
        self.keep_zeros = keep_zeros

    def fit(self, X: Matrix, y: Matrix = None, sample_weight: Matrix = None) -> Self:
        """Find the range of each column."""
        X = check_features(X, estimator=self, allow_nan=True)
        weights = check_weights(sample_weight, X.shape[0])
        if weights is not None and not weights.all():
            X = X[weights > 0]
        if sparse.issparse(X):
            ends = [end.toarray().ravel() for end in (X.nanmin(0), X.nanmax(0))]
        else:
            ends = [np.fmin.reduce(X), np.fmax.reduce(X)]
        low, high = np.nan_to_num(np.array(ends, dtype=float))
        self.offset_ = np.clip(0, low, high) if self.keep_zeros else low
        self.range_ = np.where(high > low, high - low, 1.0)
        return self

    def transform(self, X: Matrix) -> Matrix:
        """Rescale X."""
        check_is_fitted(self)
        X = check_features(X, estimator=self, reset=False, allow_nan=True)
        if not sparse.issparse(X):
            scaled = np.subtract(X, self.offset_, dtype=float)
            return np.divide(scaled, self.range_, out=scaled)
        ones = sparse.csr_array(np.ones((X.shape[0], 1)))
        scaled = X.astype(float) - ones @ sparse.csr_array(self.offset_[None])
        scaled.data /= self.range_[scaled.indices]
        # Trees take only 32-bit indices, which the matrix class picks when it can.
        return sparse.csr_matrix(
            (scaled.data, scaled.indices, scaled.indptr), shape=scaled.shape
        )

    def inverse_transform(self, X: Matrix) -> Matrix:
        """Map dense, rescaled rows back to the units of X."""
        check_is_fitted(self)
        return np.asarray(X) * self.range_ + self.offset_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags
