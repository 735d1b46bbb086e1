"""What a tree model takes as input, and the column filter of the default tree."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from .._input.containers import column_names, input_names, refuse_dask
from .._input.features import check_features
from .._typing import Array, Matrix
from ._models import Parts
from ._trees import tree_option


class VaryingColumns(TransformerMixin, BaseEstimator):
    """Drop the constant columns, but keep at least one.

    A tree breaks ties between splits by a random order of the columns, so even a
    column that it can never use would change the others' results.
    """

    def fit(self, X: Matrix, y: Matrix = None, sample_weight: Matrix = None) -> Self:
        """Find the columns that vary among the rows of positive weight."""
        X = check_features(X, estimator=self, allow_nan=True)
        if sample_weight is not None and not np.all(sample_weight):
            X = X[np.asarray(sample_weight) > 0]
        if sparse.issparse(X):
            varies = (X.min(axis=0).toarray() != X.max(axis=0).toarray()).ravel()
        else:
            # NaN differs from everything: a column that is partly missing varies.
            varies = (X.min(axis=0) != X.max(axis=0)) & ~np.isnan(np.fmax.reduce(X))
        self.columns_ = np.flatnonzero(varies) if varies.any() else np.array([0])
        return self

    def transform(self, X: Matrix) -> Matrix:
        """Return the columns that vary."""
        check_is_fitted(self)
        X = check_features(X, estimator=self, reset=False, allow_nan=True)
        return X if len(self.columns_) == X.shape[1] else X[:, self.columns_]

    def get_feature_names_out(self, input_features: Matrix = None) -> Array:
        """Name the columns that vary."""
        names = input_names(self) if input_features is None else input_features
        return np.asarray(names, dtype=object)[self.columns_]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


def check_model_input(X: Matrix, parts: Parts | None) -> Matrix:
    """Check X for a model (None: the default one), unless it encodes X itself."""
    refuse_dask(X)
    if parts is not None and (parts.steps or _encodes_columns(parts.final, X)):
        return X if hasattr(X, "shape") or hasattr(X, "__len__") else np.asarray(X)
    # Trees take missing values only in dense input.
    values = check_features(X, allow_nan=not sparse.issparse(X))
    if sparse.issparse(values):
        # Trees take only 32-bit indices, which the matrix class picks when it can.
        arrays = values.data, values.indices, values.indptr
        return sparse.csr_matrix(arrays, shape=values.shape)
    return values if column_names(X) is None else X


def number_of_rows(X: Matrix) -> int:
    """Count the rows of anything that a pipeline may take, such as a list of texts."""
    shape = X.shape if hasattr(X, "shape") else (len(X),)
    if not shape or not shape[0]:
        raise ValueError(f"X has no rows (shape={shape}); at least two are needed.")
    return shape[0]


def _encodes_columns(model: Any, X: Matrix) -> bool:
    """Tell whether the trees read some columns of X as categories."""
    option = tree_option(model, "categorical_features")
    if not isinstance(option, str):
        return option is not None
    dtypes = X.dtypes if column_names(X) is not None else ()
    return any(str(dtype).lower().startswith(("categor", "enum")) for dtype in dtypes)


def takes_nan(parts: Parts) -> bool:
    """Tell whether NaN gets through every step, or as far as one that may fill it."""
    for step in (*parts.steps, parts.final):
        # An imputer, or a ColumnTransformer, whose tags do not speak for its parts.
        if hasattr(step, "add_indicator") or hasattr(step, "transformers"):
            return True
        if not get_tags(step).input_tags.allow_nan:
            return False
    return True


def takes_sparse(parts: Parts) -> bool:
    """Tell whether every step takes sparse input."""
    return all(get_tags(step).input_tags.sparse for step in (*parts.steps, parts.final))
