"""Base classes of the estimators, and what they offer the study and the Displays."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from inspect import signature
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ._input.containers import is_dask, is_frame, refuse_lazy
from ._input.features import match_columns
from ._input.non_features import Aside
from ._input.options import listed, resolve_n_features, warn
from ._input.slicing import take_columns
from ._input.table import Table
from ._migrations import migrate
from ._summary import Summary, feature_table
from ._typing import Array, Matrix

_Fit = TypeVar("_Fit", bound=Callable[..., Any])


def atomic(fit: _Fit) -> _Fit:
    """Make a `fit` that fails leave the estimator as it was."""

    @wraps(fit)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = vars(self).copy()
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(_Fit, guarded)


class Estimator(BaseEstimator):
    """An estimator that takes sparse input and gaps, unless it says otherwise.

    Its older pickles are migrated, and get each newer parameter.
    """

    def __setstate__(self, state: dict[str, Any]) -> None:
        parameters = signature(type(self)).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        super().__setstate__(defaults | migrate(type(self), state))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


class Findings(NamedTuple):
    """What an importance estimator found, for the study and the Displays."""

    names: Array
    values: Array  # by feature, in the method's own unit; may be negative
    label: str  # what the values are, to head an axis
    margins: Array | None = None  # the half-widths of their 95% intervals
    directions: Array | None = None  # classes x features: from -1 to 1, or NaN
    by_class: Array | None = None  # classes x features
    class_label: str = ""  # what that table holds
    is_slope: bool = False  # whether its sign is a direction, and not help or harm
    on_input: bool = True  # whether the features are the columns of X
    classes: Array | None = None  # of those tables, if not the estimator's `classes_`
    focus: int | None = None  # of two classes, the one that directions should speak of
    title: str = ""  # a line on the whole, such as what the values add up to
    levels: Array | None = None  # classes x features: the level that matters, or ""
    level_effects: Array | None = None  # how far it moves that class's probability
    movements: Array | None = None  # by feature: how far it moves the probabilities
    remarks: Array | None = None  # by feature: a few words of warning, or ""
    classes_agree: bool = False  # whether two classes have the same row of `by_class`
    n_joined: Array | None = None  # by feature: the levels in its effect's "(other)"


def _take_selected(selector: Any, X: Matrix) -> Matrix:
    match_columns(selector, X, reset=False)
    return take_columns(X, selector.get_support(indices=True))


class _FrameColumns(TransformerMixin):
    """scikit-learn wraps this `transform`, so that it follows `set_output`."""

    def transform(self: Any, X: Matrix) -> Matrix:
        return _take_selected(self, X)


class _TransformHooks:
    """Stands ahead of scikit-learn's output wrappers, which would gather Dask data."""

    def transform(self: Any, X: Matrix) -> Matrix:
        """Reduce X to the selected features.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the columns seen in `fit`.

        Returns
        -------
        X_selected : array-like of shape (n_samples, n_selected)
            The selected columns, in their original order. If `fit` took categorical
            columns as they are, a data frame stays one, with its dtypes. A Dask
            collection stays lazy, whatever `set_output` says.
        """
        check_is_fitted(self)
        if self._has_categories and is_frame(X):
            return _FrameColumns.transform(self, X)
        if self._has_categories and isinstance(X, list | tuple):
            X = np.asarray(X, dtype=object)
        if is_dask(X):
            return _take_selected(self, X)
        refuse_lazy(X)
        return SelectorMixin.transform(self, X)

    def fit_transform(self: Any, X: Matrix, y: Matrix = None, **params: Any) -> Matrix:
        """Fit to X and y, then reduce X to the selected features.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels.
        **params : dict
            Passed to `fit`.

        Returns
        -------
        X_selected : array-like of shape (n_samples, n_selected)
            The selected columns, in their original order.
        """
        return self.fit(X, y, **params).transform(X)


class Selector(_TransformHooks, SelectorMixin, Estimator):
    """A supervised selector whose `fit` sets the boolean mask `support_`."""

    support_: Array
    _has_categories = False  # which an array of one dtype would spoil
    _aside: Aside = {}

    def _keep_columns(self, table: Table) -> None:
        """Remember which columns of X are no numbers, and which are no features."""
        self._has_categories, self._aside = not table.is_plain, table.aside

    def _is_aside(self, n_features: int) -> Array:
        return np.isin(np.arange(n_features), list(self._aside))

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.support_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "support_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class ImportanceSelector(Selector):
    """A selector that ranks the features by an importance and keeps the best."""

    n_features_to_select: float | None

    def _findings(self) -> Findings:
        """Describe the fitted results. Others read them through `findings`."""
        raise NotImplementedError

    def _set_importances(
        self, importances: Array, names: Array, ranked_by: Array | None = None
    ) -> None:
        """Store, rank and select. `fit` calls this last: it makes `self` fitted.

        Columns that were set aside rank last.
        """
        count = resolve_n_features(self.n_features_to_select, len(importances))
        self.feature_importances_ = importances
        self.importance_names_ = names
        keys = importances if ranked_by is None else ranked_by
        order = np.lexsort([-keys, self._is_aside(len(keys))])
        self.ranking_ = np.argsort(order) + 1
        self.support_ = self.ranking_ <= count
        useless = names[self.support_ & (keys == 0)]
        if len(useless) and count < len(importances):
            warn(
                f"Keeping {count} features takes some of zero importance, in column "
                f"order: {listed(useless)}. Lower n_features_to_select to avoid them."
            )

    def _ranked_table(
        self,
        title: str,
        columns: Mapping[str, Array],
        *,
        notes: Sequence[str] = (),
        sections: Sequence[Summary] = (),
    ) -> Summary:
        """Tabulate rank, importance and further `columns`, best feature first."""
        order = np.argsort(self.ranking_)
        table = {"rank": self.ranking_, "importance": self.feature_importances_}
        table.update(columns)
        if not self.support_.all():
            table["selected"] = self.support_
        return feature_table(
            title, self.importance_names_, order, table, notes=notes, sections=sections
        )


def findings(estimator: Any) -> Findings:
    """Ask a fitted importance estimator what it found. `classes` is filled in."""
    if not isinstance(estimator, ImportanceSelector):
        raise TypeError(
            "Expected a DIDScorer or an inspector of a model; got "
            f"{type(estimator).__name__}."
        )
    check_is_fitted(estimator)
    found = estimator._findings()
    if found.classes is None:
        return found._replace(classes=getattr(estimator, "classes_", None))
    return found
