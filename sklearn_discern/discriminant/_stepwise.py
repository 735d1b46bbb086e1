"""Stepwise discriminant analysis as a selector."""

from typing import Any, Self

import numpy as np
from scipy import stats
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base import Selector, atomic
from .._input.containers import input_names
from .._input.messages import warn
from .._input.options import check_number
from .._input.rows import check_degrees, check_rows
from .._summary import Summary
from .._typing import Matrix
from ._sweep import Step, stepwise


class StepwiseWilksSelector(Selector):
    """Select features as stepwise discriminant analysis does, by Wilks' lambda.

    Each step removes the weakest selected feature if its F is below `f_to_remove`,
    or else enters the strongest other one if its F reaches `f_to_enter`. Ties go to
    the lower column index. See :ref:`discriminant`.

    Parameters
    ----------
    f_to_enter : float, default=3.84
        The least partial F with which a feature enters.
    f_to_remove : float, default=2.71
        The partial F below which a feature leaves; at most `f_to_enter`.
    tol : float, default=1e-3
        A feature enters only if the selected ones leave at least this share of its
        within-class variance unexplained.
    max_features : int, default=None
        Stop once this many are selected and none can be removed.

    Attributes
    ----------
    support_ : ndarray of shape (n_features,)
        The mask of the selected columns.
    indices_ : ndarray of shape (n_selected,)
        The selected columns, in order of entry.
    steps_ : list of dict
        For each step: its "action" ("enter" or "remove"), the column's "index" and
        name ("feature"), its partial "f" and "pvalue", and the "wilks_lambda" after
        it. The p-values ignore the search, and so are too small.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string names.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_discern import StepwiseWilksSelector
    >>> X, y = load_wine(return_X_y=True)
    >>> StepwiseWilksSelector(max_features=3).fit(X, y).indices_
    array([ 6,  9, 12])
    """

    def __init__(
        self,
        *,
        f_to_enter: float = 3.84,
        f_to_remove: float = 2.71,
        tol: float = 1e-3,
        max_features: int | None = None,
    ) -> None:
        self.f_to_enter = f_to_enter
        self.f_to_remove = f_to_remove
        self.tol = tol
        self.max_features = max_features

    @atomic
    def fit(self, X: Matrix, y: Matrix, sample_weight: Matrix = None) -> Self:
        """Run the search.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows, without NaN.
        y : array-like of shape (n_samples,)
            Their classes.
        sample_weight : array-like of shape (n_samples,), default=None
            Frequencies: a weight of 2 counts as two rows.

        Returns
        -------
        self : StepwiseWilksSelector
            The fitted selector.
        """
        self._check_parameters()
        rows, self.classes_ = check_rows(
            X, y, sample_weight, estimator=self, min_rows=1
        )
        check_degrees(rows)
        most = self.max_features or self.n_features_in_
        if most > self.n_features_in_:
            warn(
                f"max_features={most} is greater than n_features="
                f"{self.n_features_in_}. All the features may enter."
            )
        steps = list(stepwise(rows, self.f_to_enter, self.f_to_remove, self.tol, most))
        names, selected = input_names(self), []
        for step in steps:
            if step.entered:
                selected.append(step.column)
            else:
                selected.remove(step.column)
        self.steps_ = [_record(step, names[step.column]) for step in steps]
        self.indices_ = np.array(selected, dtype=np.intp)
        self.support_ = np.isin(np.arange(self.n_features_in_), self.indices_)
        return self

    def summary(self) -> Summary:
        """Tabulate the steps.

        Returns
        -------
        summary : Summary
            One row a step.
        """
        check_is_fitted(self)
        keys = "action", "feature", "f", "pvalue", "wilks_lambda"
        labels = "action", "feature", "F", "p", "Wilks' lambda"
        columns = ([step[key] for step in self.steps_] for key in keys)
        return Summary(
            "Stepwise selection",
            range(1, len(self.steps_) + 1),
            dict(zip(labels, columns, strict=True)),
            index_name="step",
            notes=[f"{len(self.indices_)} of {self.n_features_in_} features selected."],
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_parameters(self) -> None:
        check_number(self.f_to_enter, "f_to_enter", 0)
        check_number(self.f_to_remove, "f_to_remove", 0)
        check_number(self.tol, "tol", 0, 1)
        if self.max_features is not None:
            check_number(self.max_features, "max_features", 1, integer=True)
        if self.f_to_remove > self.f_to_enter:
            raise ValueError(
                f"f_to_remove={self.f_to_remove} exceeds f_to_enter={self.f_to_enter}, "
                "so a feature could leave as soon as it entered. Lower f_to_remove."
            )


def _record(step: Step, name: str) -> dict[str, Any]:
    return {
        "action": "enter" if step.entered else "remove",
        "index": step.column,
        "feature": name,
        "f": float(step.f),
        "pvalue": float(stats.f.sf(step.f, *step.df)),
        "wilks_lambda": float(step.wilks_lambda),
    }
