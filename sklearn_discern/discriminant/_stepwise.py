"""Stepwise discriminant analysis as a selector."""

from typing import Any, Self

import numpy as np
from scipy import stats
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base import Selector, atomic
from .._engine.blocks import Rows
from .._input.containers import input_names, refuse_lazy
from .._input.options import check_number, check_size, listed
from .._input.rows import check_rows
from .._input.table import read_table
from .._summary import Summary
from .._typing import Matrix
from ._canonical import sample_size
from ._reading import as_frequencies
from ._report import SEPARATORS_NOTE, row_notes, whole_numbers
from ._statistics import rao_test
from ._sweep import Step, stepwise

# Steps squared times columns: the search takes about a minute at this limit.
MAX_SEARCH_WORK = 50_000_000_000

_SEARCH_NOTE = (
    "The p-values ignore the search, and the default f_to_enter admits up to one noise "
    "column in twenty. With many columns, raise it or cross-validate max_features."
)


class StepwiseWilksSelector(Selector):
    """Select features as stepwise discriminant analysis does, by Wilks' lambda.

    Each step removes the weakest selected feature if its F is below `f_to_remove`,
    or else enters the strongest other one if its F reaches `f_to_enter`. Ties go to
    the lower column index. The identifiers, dates and free text of a frame are set
    aside. See :ref:`discriminant`.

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
        it. "wilks_f", "wilks_df" and "wilks_pvalue" are Rao's test of that lambda,
        which SPSS prints. The p-values ignore the search, and so are too small.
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
            The rows, without NaN or categories.
        y : array-like of shape (n_samples,)
            Their classes.
        sample_weight : array-like of shape (n_samples,), default=None
            Whole numbers are frequencies: a weight of 2 counts as two rows. Other
            weights are scaled so that each class has Kish's effective size.

        Returns
        -------
        self : StepwiseWilksSelector
            The fitted selector.
        """
        self._check_parameters()
        refuse_lazy(X)
        table = read_table(X, None, estimator=self, scan=False)
        self._keep_columns(table)
        rows, self.classes_ = check_rows(
            table.values, y, sample_weight, min_rows=1, names=table.names
        )
        rows = as_frequencies(rows)
        most = self.max_features or self.n_features_in_
        _check_work(rows, self.f_to_enter, most)
        steps = list(stepwise(rows, self.f_to_enter, self.f_to_remove, self.tol, most))
        names, selected = input_names(self), []
        self.steps_, shape = [], (rows.n_classes, sample_size(rows))
        for step in steps:
            if step.entered:
                selected.append(step.column)
            else:
                selected.remove(step.column)
            name = names[step.column]
            self.steps_.append(_record(step, name, len(selected), *shape))
        self.indices_ = np.array(selected, dtype=np.intp)
        self.support_ = np.isin(np.arange(self.n_features_in_), self.indices_)
        dependence, weighting = row_notes(
            rows, steps[0].wilks_lambda if steps else np.nan, 1
        )
        self._notes = [*table.notes(), *dependence, *weighting]
        if flat := [names[step.column] for step in steps if step.is_flat]:
            self._notes = [SEPARATORS_NOTE.format(listed(flat)), *self._notes]
        return self

    def summary(self) -> Summary:
        """Tabulate the steps.

        Returns
        -------
        summary : Summary
            One row a step, with the partial F of its feature. The section "Wilks'
            lambda" tests all the features that are selected after each step.
        """
        check_is_fitted(self)
        labels = {
            "action": "action",
            "feature": "feature",
            "f": "F",
            "pvalue": "p",
            "wilks_lambda": "Wilks' lambda",
        }
        count = f"{len(self.indices_)} of {self.n_features_in_} features selected."
        return Summary(
            "Stepwise selection",
            range(1, len(self.steps_) + 1),
            {label: [x[key] for x in self.steps_] for key, label in labels.items()},
            pvalues=["p"],
            index_name="step",
            notes=[count, *self._notes, _SEARCH_NOTE],
            sections=_lambda_tables(self.steps_),
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = False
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


def _lambda_tables(steps: list[dict[str, Any]]) -> list[Summary]:
    """Tabulate Rao's tests, which a selector of version 0.2.0 or before lacks."""
    if not (steps and "wilks_f" in steps[0]):
        return []
    columns = {
        "Wilks' lambda": [step["wilks_lambda"] for step in steps],
        "F": [step["wilks_f"] for step in steps],
        "df1": [step["wilks_df"][0] for step in steps],
        "df2": [whole_numbers(np.array(step["wilks_df"]))[1] for step in steps],
        "p": [step["wilks_pvalue"] for step in steps],
    }
    notes = ["F is exact for up to two features or three classes, and otherwise Rao's."]
    title, numbers = "Wilks' lambda", range(1, len(steps) + 1)
    return [
        Summary(title, numbers, columns, index_name="step", notes=notes, pvalues=["p"])
    ]


def _check_work(rows: Rows, f_to_enter: float, most: int) -> None:
    """Refuse a search that noise alone would keep going for too long."""
    width, degrees = rows.X.shape[1], sample_size(rows) - rows.n_classes
    admitted = width * stats.f.sf(f_to_enter, rows.n_classes - 1, degrees)
    # Each entry gives the other columns a new chance, so several times as many enter.
    length = min(most, width, rows.X.shape[0], degrees, 4 * admitted)
    check_size(
        length**2 * width,
        MAX_SEARCH_WORK,
        "multiplications",
        f"Among {width} columns, about {admitted:.0f} reach f_to_enter={f_to_enter} by "
        f"chance. Set max_features to at most {int(np.sqrt(MAX_SEARCH_WORK / width))}, "
        "or raise f_to_enter.",
    )


def _record(step: Step, name: str, p: int, g: int, n: float) -> dict[str, Any]:
    """Describe a step that leaves p columns, for g classes and n rows."""
    f, df = rao_test(step.wilks_lambda, p, g, n)
    return {
        "action": "enter" if step.entered else "remove",
        "index": step.column,
        "feature": name,
        "f": float(step.f),
        "pvalue": float(stats.f.sf(step.f, *step.df)),
        "wilks_lambda": float(step.wilks_lambda),
        "wilks_f": f,
        "wilks_df": df,
        "wilks_pvalue": float(stats.f.sf(f, *df)),
    }
