"""The LDA whose errors the comparative study reports."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import Pipeline, make_pipeline

from .._engine.blocks import dense
from .._engine.moments import profile
from .._input.features import match_columns
from .._input.rows import check_rows
from .._models.default_steps import RangeScaler
from .._typing import Array, Matrix
from ._canonical import PERFECT_DEVIATION


class _ForLDA(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Make X dense and, for the fit alone, give perfect separators a little spread.

    scikit-learn's LDA ignores a column that is constant within each class, such as
    a leaked label.
    """

    def fit(self, X: Matrix, y: Matrix) -> Self:
        match_columns(self, X, reset=True)
        return self

    def fit_transform(self, X: Matrix, y: Matrix) -> Array:
        values = self.fit(X, y).transform(X)
        classes = profile(check_rows(values, y, min_rows=1)[0])
        flat = (classes.low == classes.high).all(axis=0) & (classes.spans > 0)
        noise = np.random.default_rng(0).normal(size=(len(values), flat.sum()))
        values[:, flat] += PERFECT_DEVIATION * noise
        return values

    def transform(self, X: Matrix) -> Array:
        return dense(X)


def default_lda() -> Pipeline:
    """Return an LDA that takes columns in any units, dense or sparse."""
    steps = make_pipeline(RangeScaler(), _ForLDA()).set_output(transform="default")
    return make_pipeline(steps, LinearDiscriminantAnalysis())
