"""The columns in which a model is inspected, and the user's features behind them.

The columns are those of X or, behind an encoder, the encoded ones. A feature then has
several columns, such as the indicators of a category, or a number and its gap marker.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._engine.arithmetic import divide
from .._engine.blocks import Rows
from .._engine.moments import class_means, counted_rows, profile, standard_deviations
from .._input.columns import text_columns
from .._input.containers import Container, column_names, frame_like
from .._input.encoding import TableEncoder
from .._input.features import as_numeric, check_features
from .._input.labels import scale_weights
from .._input.options import listed
from .._models.lineage import trace_columns, trace_sources
from .._models.model import Model
from .._typing import Array, Matrix
from ._probe import Ends, is_linear


class FeatureColumns(NamedTuple):
    """The features that results refer to."""

    names: Array  # (n_features,)
    sources: Array  # (n_columns,): the feature behind each inspected column
    # The columns whose slope is not that of their feature: levels and gap markers.
    unsigned: Array

    def signed(self, values: Array, fill: float = 0) -> Array:
        """Move a last axis from the columns to the features.

        A category gets NaN, and a feature that the model never sees gets `fill`.
        """
        if not len(self.unsigned) and np.array_equal(
            self.sources, np.arange(len(self.names))
        ):
            return values
        numbers = np.delete(np.arange(len(self.sources)), self.unsigned)
        placed = np.full((*values.shape[:-1], len(self.names)), fill, dtype=float)
        placed[..., self.sources[self.unsigned]] = np.nan
        placed[..., self.sources[numbers]] = values[..., numbers]
        return placed

    def class_tables(
        self, positions: Rows, slopes: Array, X: Matrix, weights: Array | None
    ) -> tuple[Array, Array]:
        """Average slopes of shape (n_positions, n_columns) within each class.

        Return their signed means by column, and their mean magnitudes by feature. A
        class with no position gets zeros. X and its `weights` relate the columns.
        """
        measured = replace(positions, X=slopes)
        magnitudes = np.zeros((positions.n_classes, len(self.names)))
        magnitudes[:, self.sources] = class_means(measured, absolute=True)
        for feature in np.flatnonzero(np.bincount(self.sources) > 1):
            columns = np.flatnonzero(self.sources == feature)
            joint = _joint_magnitudes(slopes[:, columns], X[:, columns], weights)
            magnitudes[:, [feature]] = class_means(replace(positions, X=joint[:, None]))
        return np.nan_to_num(class_means(measured)), np.nan_to_num(magnitudes)


def _joint_magnitudes(slopes: Array, X: Matrix, weights: Array | None) -> Array:
    """Return ``sqrt(g @ R @ g)`` for each row g of slopes; R correlates X's columns.

    For slopes per standard deviation, that is the standard deviation of the columns'
    whole linear effect. Sparse moments keep the work linear in the number of levels.
    """
    shares = np.ones(X.shape[0]) if weights is None else weights / weights.max()
    shares /= shares.sum()
    X = X.astype(float)
    np.nan_to_num(X.data if sparse.issparse(X) else X, copy=False)
    means, products = shares @ X, X.T @ (sparse.diags_array(shares) @ X)
    g = divide(slopes, np.sqrt(np.maximum(products.diagonal() - means**2, 0)))
    variances = (g @ products * g).sum(axis=1) - (g @ means) ** 2
    return np.sqrt(np.maximum(variances, 0))


def own_encoder(model: Model) -> TableEncoder | None:
    """Return the shared encoder, if it is a model's one step, as in the default one."""
    is_default = [type(step) for step in model.steps] == [TableEncoder]
    return model.steps[0] if is_default else None


def needs_encoding(model: Model, X: Matrix) -> bool:
    """Tell whether a fitted pipeline turns text or categories of X into numbers."""
    if own_encoder(model) or any(hasattr(x, "categories_") for x in model.leaves):
        return True
    try:
        as_numeric(X)
    except (TypeError, ValueError):
        return bool(model.steps)
    return False


def trace_features(
    model: Model, X: Matrix, names: Array, categories: Array
) -> tuple[FeatureColumns, bool]:
    """Follow encoded columns back to the columns of X, and tell whether that worked.

    If it did not, the features are the encoded columns. So are the words of a text.
    `categories` are columns of X that the user has declared as such.
    """
    if encoder := own_encoder(model):
        unsigned = np.flatnonzero(encoder.kinds_ != "number")
        return FeatureColumns(names, encoder.sources_, unsigned), True
    encoded_names, sources = trace_columns(model, names)
    is_marker = np.zeros(model.width, dtype=bool)
    has_words = any(hasattr(step, "vocabulary_") for step in model.leaves)
    if sources is None and len(names) and not has_words:
        sources = trace_sources(model, len(names))
        is_marker = np.array(["missingindicator_" in str(x) for x in encoded_names])
    if sources is None:
        columns = np.arange(model.width)
        return FeatureColumns(encoded_names, columns, columns[:0]), False
    is_split = np.bincount(sources, ~is_marker)[sources] > 1
    is_category = np.isin(sources, [*text_columns(X), *categories])
    unsigned = np.flatnonzero(is_marker | is_split | is_category)
    return FeatureColumns(names, sources, unsigned), True


def check_columns(model: Model, X: Matrix) -> Matrix:
    """Check the inspected rows, leaving NaN to any part that might deal with it."""
    is_series = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    if is_series and isinstance(next(iter(X), None), str | dict):
        raise ValueError(
            "X holds texts or dicts, which have no slope. Put their vectorizer in the "
            "outermost pipeline, ahead of any wrapper, or pass its output as X."
        )
    if text := text_columns(X):
        names = column_names(X) or range(max(text) + 1)
        raise ValueError(
            f"Column {listed(names[j] for j in text)} of X holds text or other values "
            "that are not numbers, and so has no slope. SeparationImportance measures "
            "a model in such columns as they are. PositionalSensitivity needs them "
            "encoded in the outermost pipeline, for example with "
            "sklearn.preprocessing.OneHotEncoder in a ColumnTransformer."
        )
    return check_features(X, allow_nan=_may_take_nan(model))


def _may_take_nan(model: Model) -> bool:
    unknown = not all(map(is_linear, model.leaves)) or not model.is_settled
    return model.takes_nan or unknown or any(map(_may_take_nan, model.members))


def find_container(model: Model, X: Matrix) -> Container:
    """Describe the container that a model was fitted on, given its user's X."""
    first, labels = model.first, column_names(X)
    if hasattr(first, "feature_names_in_"):
        labels = labels or list(first.feature_names_in_)
    elif labels is None:
        return "sparse" if sparse.issparse(X) else "array", None
    elif hasattr(first, "n_features_in_") and isinstance(labels[0], str):
        return "array", None  # it would have kept the names, had it seen any
    return frame_like(X, labels)


def column_spreads(X: Matrix, weights: Array | None) -> tuple[Ends, Array]:
    """Return each column's ends, and its standard deviation as a share of its range."""
    rows = replace(counted_rows(X, weights), weights=scale_weights(weights)[0])
    found = profile(rows)
    low, high = found.ends
    return (low, high), divide(standard_deviations(rows, found), high - low)
