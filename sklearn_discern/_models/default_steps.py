"""The steps in front of the default models. Pickles name these classes."""

from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from .._base import Estimator
from .._engine.blocks import dense
from .._engine.moments import column_ends
from .._input.features import check_features, compact_csr
from .._input.labels import check_weights
from .._input.table import read_like
from .._typing import Array, Matrix


class RangeScaler(OneToOneFeatureMixin, TransformerMixin, Estimator):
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
        low, high = column_ends(X, check_weights(sample_weight, X.shape[0]))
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
        return compact_csr(scaled)

    def inverse_transform(self, X: Matrix) -> Matrix:
        """Map dense, rescaled rows back to the units of X."""
        check_is_fitted(self)
        return np.asarray(X) * self.range_ + self.offset_


class _StoredStep(TransformerMixin, Estimator):
    """A step that exists only fitted, in the pickles of releases before 0.4."""

    def fit(self, X: Matrix, y: Matrix = None, sample_weight: Matrix = None) -> Self:
        """Refuse. scikit-learn takes nothing for fitted that lacks this method."""
        raise TypeError(
            f"A {type(self).__name__} comes from an earlier release, and cannot be "
            "fitted again. Fit the inspector that holds it instead."
        )


class VaryingColumns(SelectorMixin, _StoredStep):
    """Drop the constant columns."""

    def transform(self, X: Matrix) -> Matrix:
        """Return the columns that vary."""
        X = check_features(X, estimator=self, reset=False, allow_nan=True)
        return X[:, self.columns_]

    def _get_support_mask(self) -> Array:
        return np.isin(np.arange(self.n_features_in_), self.columns_)


class CategoryCodes(OneToOneFeatureMixin, _StoredStep):
    """Turn a raw frame into floats, with each category as a number from 0."""

    def transform(self, X: Matrix) -> Array:
        """Return dense numbers and codes, with NaN for a missing or unseen category."""
        table = read_like(
            X, self.levels_, aside=self.aside_, estimator=self, unseen=np.nan
        )
        return dense(table.values)
