"""What the estimators that inspect a model share."""

from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
)

from .._base import Findings, ImportanceSelector
from .._input.containers import input_names, number_of_rows, refuse_lazy
from .._input.features import match_columns
from .._input.labels import check_labels, check_target, model_labels
from .._input.options import resolve_count, warn
from .._typing import Array, Matrix
from .boosters import stored_columns
from .fitting import fit_model, ignore_keywords
from .lineage import Columns
from .model import Model, has_tags, is_fitted, read_model, with_input_tags
from .predictor import compare_columns, not_fitted, read_predictor


class ModelInspector(ImportanceSelector):
    """An importance selector around a model, which it fits unless it is frozen."""

    estimator: Any
    _labels: Array | None = None  # the classes, if the model has others or none
    __metadata_request__fit = {"groups": True}

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Matrix = None,
        y: Matrix = None,
        *,
        sample_weight: Matrix = None,
        groups: Matrix = None,
        **params: Any,
    ) -> Self:
        """Inspect a fitted model, without refitting or changing it.

        Parameters
        ----------
        estimator : estimator
            The fitted model, or a fitted pipeline or search that ends in it. See
            :ref:`models` for what is taken.
        X : array-like of shape (n_samples, n_features), default=None
            Rows as the model takes them. Only trees can do without.
        y : array-like of shape (n_samples,), default=None
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.
        groups : array-like of shape (n_samples,), default=None
            What each row belongs to, such as a patient: see `fit`.
        **params : dict
            Parameters of this class.

        Returns
        -------
        inspector : object
            A fitted instance, whose `estimator` is the frozen model.
        """
        if not isinstance(estimator, FrozenEstimator):
            estimator = FrozenEstimator(estimator)
        inspector = cls(estimator, **params)
        return inspector.fit(X, y, sample_weight=sample_weight, groups=groups)

    def get_metadata_routing(self) -> MetadataRequest | MetadataRouter:
        """Route to an unfrozen `estimator` the metadata that it requests.

        Returns
        -------
        routing : MetadataRequest or MetadataRouter
            The routing information.
        """
        own, inner = (
            super().get_metadata_routing(),
            get_routing_for_object(self.estimator),
        )
        is_plain = isinstance(inner, MetadataRequest)
        if self._is_frozen or (is_plain and not any(inner.fit.requests.values())):
            return own
        mapping = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner=type(self).__name__).add(
            estimator=self.estimator,
            method_mapping=mapping.add(caller="fit_transform", callee="fit"),
        )
        is_unset = own.fit.requests.get("sample_weight") is None
        if is_unset and inner.consumes("fit", ["sample_weight"]):
            own.fit.add_request(param="sample_weight", alias=True)  # as its model does
        return router.add_self_request(own)

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), self.estimator)

    def _check_shared_parameters(self) -> None:
        """Refuse, before a long fit, what would fail after it."""
        resolve_count(self.n_features_to_select, "n_features_to_select", 1)
        if self.estimator is not None and not hasattr(self.estimator, "fit"):
            raise TypeError(
                f"estimator must be a model or None; got {self.estimator!r}. To "
                "inspect one that cannot be fitted again, use from_estimator."
            )

    @property
    def _is_frozen(self) -> bool:
        return isinstance(self.estimator, FrozenEstimator)

    @property
    def _model(self) -> Model:
        """The fitted model, for the methods that are called after `fit`."""
        return read_model(self.estimator_, self._labels)

    def _classifier(self, X: Matrix, y: Array) -> Model | None:
        """Return the classifier that was inspected on these rows, if there is one."""
        model = self._model
        return (
            model if has_tags(model.final) and is_classifier(model.estimator) else None
        )

    def _fit_model(
        self,
        given: Model,
        X: Matrix,
        y: Matrix,
        weights: Array | None,
        params: dict[str, Any],
        groups: Matrix = None,
    ) -> Model:
        """Set `estimator_`: a frozen model unwrapped, or any other cloned and fitted.

        `params` are the further arguments of `fit`, and may hold the `groups`.
        """
        estimator = given.estimator
        if isinstance(estimator, FrozenEstimator):
            ignore_keywords(params)
            if not is_fitted(estimator.estimator):
                raise not_fitted(estimator.estimator)
            if X is not None:
                compare_columns(given, X)
            return self._keep(given._replace(estimator=estimator.estimator), X)
        refuse_lazy(X)
        if is_fitted(estimator):
            warn(
                f"The {type(estimator).__name__} is already fitted, but will be cloned "
                "and refitted. To inspect it as it is, use "
                f"{type(self).__name__}.from_estimator(model, X, y)."
            )
        y = check_target(y, number_of_rows(X), multilabel=True)
        model = fit_model(given, X, y, weights=weights, groups=groups, params=params)
        return self._keep(model, X)

    def _read_frozen(self, X: Matrix, seen: Array, classes: Matrix) -> Model:
        """Set `estimator_` to a frozen model of any kind: see `read_predictor`."""
        model = read_predictor(self.estimator, X, seen=seen, classes=classes)
        return self._keep(model, X)

    def _adopt(self, fitted: Any, X: Matrix, y: Array) -> Model:
        """Set `estimator_` to a model that has just learnt `model_labels(y)` from X."""
        numbered = model_labels(y) is not y
        labels = check_labels(y, len(y), min_rows=1).classes if numbered else None
        return self._keep(read_model(fitted, labels), X)

    def _keep(self, model: Model, X: Matrix) -> Model:
        """Store a fitted model, and the columns of X, or else its own."""
        self.estimator_, self._labels = model.estimator, model.labels
        self.__dict__.pop("feature_names_in_", None)
        if X is not None:
            match_columns(self, X, reset=True)
            return model
        width, names = stored_columns(model.first)
        self.n_features_in_ = width or model.width
        if names is not None:
            self.feature_names_in_ = np.array(names, dtype=object)
        return model

    def _set_model_importances(
        self, importances: Array, columns: Columns, ranked_by: Array | None = None
    ) -> None:
        """Store importances that are already placed on `columns.names`."""
        if columns.sources is None and self.n_features_to_select is not None:
            raise ValueError(_NOT_ONE_TO_ONE)
        self._one_to_one = columns.sources is not None
        self._set_importances(importances, columns.names, ranked_by)

    def _model_findings(self, values: Array, label: str, **more: Any) -> Findings:
        names = self.importance_names_
        return Findings(names, values, label, on_input=self._one_to_one, **more)

    def _user_names(self, model: Model) -> Array:
        """Name the user's columns: as the model knows them, if X had no names."""
        if not hasattr(self, "n_features_in_"):  # a list of texts has no columns
            return np.array([], dtype=object)
        known = stored_columns(model.first)[1]
        if known is None or hasattr(self, "feature_names_in_"):
            return input_names(self)
        return np.array(known, dtype=object)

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
