"""The user's model, read once: its wrappers, its steps and what they accept."""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from .._input.labels import locate_labels
from .._typing import Array, Matrix, Seed
from .boosters import library_of, stored_columns

_THRESHOLDS = FixedThresholdClassifier, TunedThresholdClassifierCV


class Model(NamedTuple):
    """A model, seen through its frozen parts, searches, thresholds and pipelines.

    A wrapper that combines several fits, such as a stack or a calibration, is opaque:
    it is the `final` model, and can only be asked by using it.
    """

    estimator: Any  # the whole
    steps: list[Any]  # the transformers ahead of the final model, in order
    final: Any
    wrappers: list[Any]  # what was looked through, outermost first
    labels: Array | None = None  # the user's classes, if it has others or none

    @property
    def name(self) -> str:
        """The class of the final model, or the name of a function."""
        return getattr(self.final, "__name__", type(self.final).__name__)

    @property
    def first(self) -> Any:
        """The step that takes the user's X."""
        return [*self.steps, self.final][0]

    @property
    def width(self) -> int:
        """The number of inputs of the fitted final model."""
        return stored_columns(self.final)[0] or self.final.n_features_in_

    @property
    def classes(self) -> Array:
        """The classes of a fitted classifier, as the user knows them."""
        return np.array(self.final.classes_ if self.labels is None else self.labels)

    @property
    def own_classes(self) -> Any:
        """The classes that the final model itself knows, or None."""
        own = getattr(self.final, "classes_", None)
        return own if own is not None and len(own) else None

    @property
    def scorable(self) -> Any:
        """The fitted classifier for a scorer, which must see the user's labels."""
        return self.estimator if self.labels is None else _Relabelled(self)

    @property
    def is_settled(self) -> bool:
        """Whether the steps and `final` are known: an unfitted search may swap them."""
        return all(is_fitted(x) for x in self.wrappers if is_search(x))

    @property
    def members(self) -> list["Model"]:
        """The models that an opaque `final` hands the rows to, as they were given."""
        given = getattr(self.final, "estimators", None)
        if not isinstance(given, list):
            given = [("only", getattr(self.final, "estimator", None))]
        return [read_model(member) for *_, member in given if hasattr(member, "fit")]

    @property
    def leaves(self) -> list[Any]:
        """The transformers inside the steps, however they are nested."""
        return [leaf for step in self.steps for leaf in leaves(step)]

    @property
    def takes_nan(self) -> bool:
        """Whether, by their tags, NaN gets to an imputer or through all the parts."""
        for step in self.steps:
            inner = [x for x in leaves(step) if not is_passthrough(x)]
            if any(hasattr(x, "add_indicator") for x in inner):  # only imputers have it
                return True
            if not all(_input_tag(x, "allow_nan") for x in inner):
                return False
        if members := self.members:
            return all(member.takes_nan for member in members)
        # A model with no tags is left to speak for itself.
        return not has_tags(self.final) or _input_tag(self.final, "allow_nan")

    @property
    def takes_sparse(self) -> bool:
        """Whether every step and the final model take sparse input."""
        tagged = [self.final] if has_tags(self.final) else []
        return all(_input_tag(x, "sparse") for x in [*self.leaves, *tagged])

    def shielded(self, X: Matrix) -> Matrix:
        """Copy X if some part might write to it, as any transformer might."""
        in_place = any(
            getattr(self.final, x, True) is False for x in ("copy", "copy_X")
        )
        return deepcopy(X) if in_place or self._has_steps else X

    def transform(self, X: Matrix) -> Matrix:
        """Turn the user's X into what the final model sees."""
        X = self.shielded(X)
        for step in self.steps:
            X = step.transform(X)
        return X

    def predict(self, X: Matrix) -> Array:
        """Predict the user's labels."""
        predictions = self.estimator.predict(self.shielded(X))
        if self.labels is None or self.own_classes is None:
            return predictions
        own = np.asarray(self.own_classes)
        return self.labels[locate_labels(np.ravel(predictions), own)]

    @property
    def _has_steps(self) -> bool:
        inside = any(member._has_steps for member in self.members)
        return inside or bool(self.steps) or not self.is_settled


class _Relabelled(ClassifierMixin, BaseEstimator):
    """A fitted classifier that has learnt numbers, with its classes named again."""

    def __init__(self, model: Model) -> None:
        self.model, self.classes_ = model, model.classes

    def predict(self, X: Matrix) -> Array:
        return self.model.predict(X)

    def __getattr__(self, name: str) -> Any:
        return getattr(super().__getattribute__("model").estimator, name)


def read_model(estimator: Any, labels: Array | None = None) -> Model:
    """Take a model apart, fitted or not. Nothing else walks wrappers and pipelines."""
    if isinstance(estimator, Pipeline):
        parts = [read_model(step) for _, step in estimator.steps if _is_used(step)]
        chain = [step for part in parts for step in (*part.steps, part.final)]
        *steps, final = chain or [FunctionTransformer()]
        # A resampler acts in fit alone, and has no transform.
        steps = [step for step in steps if hasattr(step, "transform")]
        wrappers = [wrapper for part in parts for wrapper in part.wrappers]
        return Model(estimator, steps, final, [estimator, *wrappers], labels)
    if isinstance(estimator, FrozenEstimator):
        inner = estimator.estimator
    elif isinstance(estimator, _THRESHOLDS):
        inner = getattr(estimator, "estimator_", estimator.estimator)
    elif not is_search(estimator):
        return Model(estimator, [], estimator, [], labels)
    elif estimator.refit:
        inner = getattr(estimator, "best_estimator_", estimator.estimator)
    else:
        raise ValueError(
            f"A {type(estimator).__name__} with refit=False keeps no model to "
            "inspect. Set refit=True."
        )
    _, steps, final, wrappers, _ = read_model(inner)
    return Model(estimator, steps, final, [estimator, *wrappers], labels)


def leaves(step: Any) -> Iterator[Any]:
    """Yield the transformers inside a step that sends its columns down branches."""
    if isinstance(step, FeatureUnion):
        branches = step.transformer_list
    elif isinstance(step, ColumnTransformer):
        given = [*step.transformers, ("remainder", step.remainder)]
        branches = getattr(step, "transformers_", given)
    else:
        yield step
        return
    for branch in [read_model(x[1]) for x in branches if _is_used(x[1])]:
        yield from [*branch.leaves, *leaves(branch.final)]


def is_fitted(model: Any) -> bool:
    """Tell whether a model has been fitted. One that cannot be fitted has."""
    if library_of(model) == "catboost":
        return model.is_fitted()
    if not (hasattr(model, "fit") and has_tags(model)):
        return not hasattr(model, "fit") or hasattr(model, "classes_")
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def has_tags(model: Any) -> bool:
    """Tell whether a model has scikit-learn's tags, which a mixin alone lacks."""
    try:
        return model.__sklearn_tags__() is not None
    except AttributeError:
        return False


def with_input_tags(tags: Tags, estimator: Any) -> Tags:
    """Let the tags accept what the user's model accepts, if there is one."""
    if estimator is not None:
        # Tags are read before `fit`, which is where a bad model is refused.
        with suppress(AttributeError, TypeError, ValueError):
            model = read_model(estimator)
            tags.input_tags.allow_nan = model.takes_nan
            tags.input_tags.sparse = model.takes_sparse
    return tags


def is_search(model: Any) -> bool:
    """Tell whether a model is a parameter search, such as GridSearchCV."""
    holds_one = hasattr(model, "refit") and hasattr(model, "estimator")
    return holds_one and not isinstance(model, (FrozenEstimator, *_THRESHOLDS))


def is_passthrough(step: Any) -> bool:
    """Tell whether a step does nothing."""
    return type(step) is FunctionTransformer and step.func is None


def seeded(model: Any, random_state: Seed) -> Any:
    """Fill in, on a copy, every `random_state` that the model leaves at None."""
    unseeded = [
        name
        for name, value in model.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    if random_state is None or not unseeded:
        return model
    return deepcopy(model).set_params(**dict.fromkeys(unseeded, random_state))


def _is_used(step: Any) -> bool:
    return step is not None and not isinstance(step, str)


def _input_tag(model: Any, name: str) -> bool:
    return has_tags(model) and getattr(get_tags(model).input_tags, name)
