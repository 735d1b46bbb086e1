"""What the estimators that inspect a model share."""

from contextlib import suppress
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.validation import has_fit_parameter

from .._base import ImportanceSelector
from .._input.containers import column_names, input_names, refuse_dask
from .._input.features import match_columns
from .._input.messages import listed, warn
from .._input.options import resolve_count
from .._typing import Array, Matrix
from .model import (
    Columns,
    is_fitted,
    is_search,
    shielded,
    take_apart,
    takes_nan,
    takes_sparse,
)


class ModelInspector(ImportanceSelector):
    """An importance selector around a model, which it fits unless it is frozen."""

    estimator: Any

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Matrix = None,
        y: Matrix = None,
        *,
        sample_weight: Matrix = None,
        **params: Any,
    ) -> Self:
        """Inspect a fitted model, without refitting or changing it.

        Parameters
        ----------
        estimator : estimator
            The fitted model, or a fitted pipeline or search that ends in it.
        X : array-like of shape (n_samples, n_features), default=None
            Rows as the model takes them. Only trees can do without.
        y : array-like of shape (n_samples,), default=None
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.
        **params : dict
            Parameters of this class.

        Returns
        -------
        inspector : object
            A fitted instance, whose `estimator` is the frozen model.
        """
        if not isinstance(estimator, FrozenEstimator):
            estimator = FrozenEstimator(estimator)
        return cls(estimator, **params).fit(X, y, sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.estimator is None
        if self.estimator is not None:
            # Tags are read before `fit`, which is where a bad model is refused.
            with suppress(AttributeError, TypeError, ValueError):
                parts = take_apart(self.estimator)
                tags.input_tags.allow_nan = takes_nan(parts)
                tags.input_tags.sparse = takes_sparse(parts)
        return tags

    def _check_shared_parameters(self) -> None:
        """Refuse, before a long fit, what would fail after it."""
        resolve_count(self.n_features_to_select, "n_features_to_select", 1)
        if self.estimator is not None and not hasattr(self.estimator, "fit"):
            raise TypeError(
                f"estimator must be a model or None; got {self.estimator!r}."
            )

    @property
    def _is_frozen(self) -> bool:
        return isinstance(self.estimator, FrozenEstimator)

    def _fit_model(
        self, model: Any, X: Matrix, y: Matrix, weights: Array | None
    ) -> Any:
        """Return a frozen model unwrapped, or any other cloned and fitted.

        Either way, store the width and column names of X: or of the model, if it
        is frozen and X is None.
        """
        if isinstance(model, FrozenEstimator):
            self._match_frozen(model.estimator, X)
            return model.estimator
        refuse_dask(X)
        if is_fitted(model):
            warn(
                f"The {type(model).__name__} is already fitted, but will be cloned "
                "and refitted. To inspect it as it is, use "
                f"{type(self).__name__}.from_estimator(model, X, y)."
            )
        params = {} if weights is None else {_weight_parameter(model): weights}
        fitted = clone(model).fit(shielded(X, model), y, **params)
        match_columns(self, X, reset=True)
        return fitted

    def _match_frozen(self, model: Any, X: Matrix) -> None:
        if not is_fitted(model):
            raise NotFittedError(
                f"The {type(model).__name__} is not fitted. Fit it first, or let "
                f"{type(self).__name__}(model).fit(X, y) do so."
            )
        parts = take_apart(model)
        width = getattr(parts.first, "n_features_in_", None)
        names = getattr(parts.first, "feature_names_in_", None)
        self.__dict__.pop("feature_names_in_", None)
        if X is None:
            self.n_features_in_ = width or parts.final.n_features_in_
        else:
            match_columns(self, X, reset=True)
            _compare_columns(X, getattr(self, "n_features_in_", None), width, names)
        if X is None and names is not None:
            self.feature_names_in_ = np.array(names, dtype=object)

    def _set_model_importances(self, importances: Array, columns: Columns) -> None:
        """Store importances that are already placed on `columns.names`."""
        if columns.sources is None and self.n_features_to_select is not None:
            raise ValueError(_NOT_ONE_TO_ONE)
        self._one_to_one = columns.sources is not None
        self._set_importances(importances, columns.names)

    def _user_names(self, model: Any) -> Array:
        """Name the user's columns: as the model knows them, if X had no names."""
        if not hasattr(self, "n_features_in_"):  # a list of texts has no columns
            return np.array([], dtype=object)
        first = take_apart(model).first
        return input_names(first if hasattr(first, "feature_names_in_") else self)

    def _get_support_mask(self) -> Array:
        mask = super()._get_support_mask()
        if not self._one_to_one:
            raise ValueError(_NOT_ONE_TO_ONE)
        return mask


_NOT_ONE_TO_ONE = (
    "This inspector cannot select columns of X: its pipeline does not map them one "
    "to one onto the model's inputs, so the results refer to the transformed columns "
    "(importance_names_). To select those, put the inspector after the transformers. "
    "A FunctionTransformer hides the map unless feature_names_out='one-to-one'."
)


def _compare_columns(
    X: Matrix, width: int | None, model_width: int | None, model_names: Array | None
) -> None:
    if model_width is not None and width != model_width:
        raise ValueError(
            f"X has {width} features, but the frozen model was fitted on "
            f"{model_width}. A frozen model cannot follow a changing set of columns, "
            "as in RFE: pass an unfitted model there."
        )
    names = column_names(X)
    if names is not None and model_names is not None and names != list(model_names):
        raise ValueError(
            "The feature names should match those that the model was fitted on, in "
            f"the same order: expected {listed(model_names)}; got {listed(names)}."
        )


def _weight_parameter(model: Any) -> str:
    """Name the argument of `fit` that takes weights to the final model."""
    if isinstance(model, Pipeline):
        name, final = model.steps[-1]
        parameter = _weight_parameter(final)
        return (
            parameter
            if get_config()["enable_metadata_routing"]
            else f"{name}__{parameter}"
        )
    if is_search(model):
        return _weight_parameter(model.estimator)
    if not has_fit_parameter(model, "sample_weight"):
        raise ValueError(
            f"{type(model).__name__}.fit takes no sample_weight. Leave the weights "
            "out, or use a model that takes them."
        )
    return "sample_weight"
