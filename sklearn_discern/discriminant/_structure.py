"""Importance from the structure matrix of a linear discriminant analysis."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.linalg import LinAlgError
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils.validation import check_is_fitted

from .._base import Findings, atomic
from .._engine.blocks import Rows
from .._input.containers import input_names, refuse_lazy
from .._input.features import match_columns
from .._input.messages import listed, warn
from .._input.options import check_choice, check_number
from .._input.rows import check_degrees, check_matrix_side, check_rows, unlabelled_rows
from .._models.inspector import ModelInspector
from .._models.lineage import Columns, trace_columns
from .._models.model import (
    read_model,
)
from .._summary import Summary
from .._typing import Array, Matrix
from . import _canonical as canonical
from . import _statistics as tests
from ._canonical import ClassMoments, Functions
from ._correlation import from_covariance
from ._default_lda import default_lda
from ._report import report_sections


class StructureMatrixImportance(ModelInspector):
    """Rank features by their loadings in a discriminant analysis, with its report.

    The structure matrix holds the pooled within-class correlations between the
    features and the canonical functions. Neither ``coef_`` nor ``scalings_`` of
    scikit-learn's LDA does. See :ref:`discriminant`.

    Parameters
    ----------
    estimator : LinearDiscriminantAnalysis, default=None
        A model, or a pipeline or search that ends in one, whose priors and
        shrinkage the functions follow. By default no classifier is fitted.
    variance_threshold : float, default=0.7
        If the first function's share of variance exceeds this, importance is the
        absolute correlation with it.
    n_functions : int, default=3
        Otherwise, importance is the sum of share times absolute correlation over
        this many functions.
    shrinkage : "auto", float or None, default="auto"
        How far to shrink the within-class correlations towards zero, from 0 to 1.
        "auto" is none if their matrix has full rank, and else Ledoit and Wolf's.
        A model's own shrinkage takes precedence.
    n_features_to_select : int or float, default=None
        How many columns `transform` keeps, or what fraction. None keeps all.

    Attributes
    ----------
    structure_matrix_ : ndarray of shape (n_features, n_components)
        Pooled within-class correlations. Each function is signed so that its
        largest one is positive. There is one function for each direction in which
        the class means differ: at most ``min(n_classes - 1, n_features)``.
    total_structure_matrix_ : ndarray of shape (n_features, n_components)
        The correlations over all rows, ignoring the classes.
    eigenvalues_ : ndarray of shape (n_components,)
        Between-class over within-class sum of squares of each function.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each eigenvalue's share of their sum.
    canonical_correlations_ : ndarray of shape (n_components,)
        The correlation of each function with the classes.
    standardized_coefficients_ : ndarray of shape (n_features, n_components)
        Coefficients of features that have unit within-class variance.
    raw_coefficients_ : ndarray of shape (n_features, n_components)
        Coefficients of the features, in the units in which they reach the model.
    constants_ : ndarray of shape (n_components,)
        The intercepts that go with `raw_coefficients_`.
    group_centroids_ : ndarray of shape (n_classes, n_components)
        The mean canonical score of each class.
    wilks_lambda_ : ndarray of shape (n_components,)
        Wilks' lambda of each function together with those after it. This and the
        other tests describe the data, without priors or shrinkage. They are NaN if
        the within-class matrix is singular.
    chi2_ : ndarray of shape (n_components,)
        Bartlett's statistic for each lambda.
    chi2_df_ : ndarray of shape (n_components,)
        Its degrees of freedom.
    chi2_pvalues_ : ndarray of shape (n_components,)
        Its p-value.
    f_to_remove_ : ndarray of shape (n_features,)
        The partial F of each feature, given all the others.
    f_to_remove_df_ : tuple of (int, float)
        Its degrees of freedom.
    wilks_if_removed_ : ndarray of shape (n_features,)
        Wilks' lambda without each feature.
    tolerance_ : ndarray of shape (n_features,)
        The share of each feature's within-class variance that the others leave
        unexplained; 0 for a constant.
    shrinkage_ : float
        The shrinkage that was applied, or NaN if it was the model's own.
    xbar_ : ndarray of shape (n_features,)
        The point whose canonical scores are zero.
    feature_importances_ : ndarray of shape (n_features,)
        The importances, from 0 to 1. They are always finite.
    importance_names_ : ndarray of shape (n_features,)
        The name of each feature in the results.
    ranking_ : ndarray of shape (n_features,)
        1 for the most important feature. Ties go to the lower index.
    support_ : ndarray of shape (n_features,)
        The mask of the selected columns.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    estimator_ : estimator or None
        The fitted model, if one was given.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string names.

    References
    ----------
    A. F. Nejad and T. D. Gedeon, "Significance Measures and Data Dependency in
    Classification Methods".

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_discern import StructureMatrixImportance
    >>> X, y = load_iris(return_X_y=True)
    >>> StructureMatrixImportance().fit(X, y).structure_matrix_[:, 0].round(3)
    array([ 0.223, -0.119,  0.706,  0.633])
    """

    _takes_dask = True

    def __init__(
        self,
        estimator: Any = None,
        *,
        variance_threshold: float = 0.7,
        n_functions: int = 3,
        shrinkage: str | float | None = "auto",
        n_features_to_select: float | None = None,
    ) -> None:
        self.estimator = estimator
        self.variance_threshold = variance_threshold
        self.n_functions = n_functions
        self.shrinkage = shrinkage
        self.n_features_to_select = n_features_to_select

    @atomic
    def fit(
        self, X: Matrix, y: Matrix, sample_weight: Matrix = None, **fit_params: Any
    ) -> Self:
        """Solve the canonical problem and compute the report.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows: dense, sparse or Dask, without NaN. For a frozen model, its
            training rows.
        y : array-like of shape (n_samples,)
            Their classes.
        sample_weight : array-like of shape (n_samples,), default=None
            Frequencies: a weight of 2 counts as two rows.
        **fit_params : dict
            Passed to the `fit` of an unfrozen `estimator`: as it requests them, if
            metadata routing is on.

        Returns
        -------
        self : StructureMatrixImportance
            The fitted estimator.
        """
        self._check_parameters()
        if X is None:
            raise ValueError(
                "The report needs the model's training rows: pass X and y."
            )
        rows, columns, lda = self._prepare(X, y, sample_weight, fit_params)
        groups = canonical.class_moments(rows)
        plain = canonical.solve(groups, 0.0) if groups.is_regular else None
        functions = self._solve(rows, groups, plain, lda)
        self._store_functions(groups, functions, columns)
        self._store_tests(groups, plain, columns)
        importances = tests.structure_importances(
            self.structure_matrix_,
            self.explained_variance_ratio_,
            self.variance_threshold,
            self.n_functions,
        )
        self._sources = columns.sources
        self._set_model_importances(importances, columns)
        return self

    def canonical_scores(self, X: Matrix) -> Matrix:
        """Project rows onto the canonical functions.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the columns seen in `fit`.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_components)
            The scores: a lazy Dask array if X is a Dask collection.
        """
        check_is_fitted(self)
        if (model := self._model).steps:
            refuse_lazy(X)
            match_columns(self, X, reset=False)
            rows = unlabelled_rows(model.transform(X))
        else:
            rows = unlabelled_rows(X, self)
        used = slice(None) if self._sources is None else self._sources
        return canonical.project(rows, self.xbar_[used], self.raw_coefficients_[used]).X

    def summary(self) -> Summary:
        """Tabulate the importances and the whole discriminant report.

        Returns
        -------
        summary : Summary
            The features, best first, with the sections "Eigenvalues", "Wilks'
            lambda", "Structure matrix", "Total structure matrix", "Standardized
            coefficients", "Raw coefficients" and "Group centroids".
        """
        check_is_fitted(self)
        columns = {
            "tolerance": self.tolerance_,
            "F to remove": self.f_to_remove_,
            "Wilks if removed": self.wilks_if_removed_,
        }
        return self._ranked_table(
            "Structure matrix importance",
            columns,
            notes=self._notes(),
            sections=report_sections(self),
        )

    def _check_parameters(self) -> None:
        self._check_shared_parameters()
        check_number(self.variance_threshold, "variance_threshold", 0, 1)
        check_number(self.n_functions, "n_functions", 1, integer=True)
        if isinstance(self.shrinkage, str):
            check_choice(self.shrinkage, "shrinkage", ["auto"])
        elif self.shrinkage is not None:
            check_number(self.shrinkage, "shrinkage", 0, 1)

    def _prepare(
        self, X: Matrix, y: Matrix, weights: Matrix, params: dict[str, Any]
    ) -> tuple[Rows, Columns, Any]:
        """Fit any model. Return the rows as it sees them, their names, and the LDA."""
        if self.estimator is None:
            self.estimator_ = None
            rows = self._check_rows(X, y, weights, self)
            names = input_names(self)
            return rows, Columns(names, np.arange(len(names))), None
        given = read_model(self.estimator)
        if given.is_settled:
            _require_lda(given.final)
        if not self._is_frozen:
            refuse_lazy(X)
        if is_bare := given.is_settled and not given.steps:
            rows = self._check_rows(X, y, weights)  # so that a refusal is ours
        try:
            model = self._fit_model(given, X, y, weights, params)
        except (IndexError, LinAlgError) as error:  # how its solvers meet a low rank
            raise ValueError(
                "The LDA could not be fitted. That happens when no column of X varies "
                "within the classes, and with solver='eigen' when any one is constant "
                "within them or a combination of others. Drop such columns, or use "
                "StructureMatrixImportance() alone, which takes them."
            ) from error
        _require_lda(model.final)
        if not is_bare:
            refuse_lazy(X)
            rows = self._check_rows(model.transform(X), y, weights)
        if not np.array_equal(self.classes_, model.classes):
            raise ValueError(
                f"y has the classes {listed(self.classes_)}, but the model has "
                f"{listed(model.classes)}. Pass the rows that it was fitted on."
            )
        return rows, trace_columns(model, self._user_names(model)), model.final

    def _check_rows(
        self, X: Matrix, y: Matrix, weights: Matrix, owner: Any = None
    ) -> Rows:
        rows, self.classes_ = check_rows(
            X, y, weights, estimator=owner, accept_dask=True, min_rows=1
        )
        check_degrees(rows)
        check_matrix_side(rows)
        return rows

    def _findings(self) -> Findings:
        label = "correlation with the discriminant functions"
        return self._model_findings(self.feature_importances_, label)

    def _classifier(self, X: Matrix, y: Array) -> Callable[[Matrix], Array] | None:
        if self.estimator_ is None:
            return default_lda().fit(X, y).predict
        return super()._classifier(X, y)

    def _solve(
        self, rows: Rows, groups: ClassMoments, plain: Functions | None, lda: Any
    ) -> Functions:
        priors = (
            None if lda is None or lda.priors is None else lda.priors_.astype(float)
        )
        if self._is_frozen:
            _warn_of_other_rows(groups, lda)
        if lda is not None and (lda.shrinkage or lda.covariance_estimator is not None):
            self.shrinkage_ = np.nan
            varying = (groups.within.deviations > 0) * 1.0
            within = from_covariance(lda.covariance_.astype(float), varying)
            return canonical.solve(groups._replace(within=within), 0.0, priors)
        if self.shrinkage != "auto":
            self.shrinkage_ = float(self.shrinkage or 0)
        else:
            self.shrinkage_ = 0.0 if plain else canonical.best_shrinkage(rows, groups)
        if plain and priors is None and not self.shrinkage_:
            return plain
        return canonical.solve(groups, self.shrinkage_, priors)

    def _store_functions(
        self, groups: ClassMoments, functions: Functions, columns: Columns
    ) -> None:
        def place(matrix: Array) -> Array:
            return columns.place(matrix.T).T

        self.eigenvalues_ = functions.eigenvalues
        self.explained_variance_ratio_ = self.eigenvalues_ / self.eigenvalues_.sum()
        self.canonical_correlations_ = np.sqrt(tests.squared_correlations(functions))
        self.structure_matrix_ = place(functions.structure)
        self.total_structure_matrix_ = place(tests.total_structure(groups, functions))
        self.standardized_coefficients_ = place(functions.standardized)
        self.raw_coefficients_ = place(functions.raw)
        self.constants_ = -functions.centre @ functions.raw
        self.xbar_ = columns.place(functions.centre)
        self.group_centroids_ = functions.centroids

    def _store_tests(
        self, groups: ClassMoments, plain: Functions | None, columns: Columns
    ) -> None:
        eigenvalues = np.full_like(self.eigenvalues_, np.nan)
        if plain:  # a prior of zero leaves fewer functions than the data have
            eigenvalues = plain.eigenvalues
        found = (
            x[: len(self.eigenvalues_)]
            for x in tests.function_tests(groups, eigenvalues)
        )
        self.wilks_lambda_, self.chi2_, self.chi2_df_, self.chi2_pvalues_ = found
        removal = tests.removal_tests(groups, plain)
        self.f_to_remove_, self.f_to_remove_df_ = columns.place(removal.f), removal.df
        self.wilks_if_removed_ = columns.place(removal.wilks_lambda, np.nan)
        self.tolerance_ = columns.place(removal.tolerance)

    def _notes(self) -> list[str]:
        shares = self.explained_variance_ratio_
        if not len(shares):
            return ["The class means coincide, so there is no discriminant function."]
        used = min(len(shares), self.n_functions)
        rule = "the absolute correlation with it"
        if shares[0] <= self.variance_threshold:
            rule = f"share x absolute correlation, summed over LD1 to LD{used}"
        notes = [f"LD1 holds {shares[0]:.1%} of the variance: importance is {rule}."]
        if self.shrinkage_:
            amount = f"{self.shrinkage_:.3g}" if self.shrinkage_ > 0 else "the model"
            notes.append(f"The within-class covariance is shrunk by {amount}.")
        between, within = self.f_to_remove_df_
        if np.isnan(within):
            return [*notes, "The within-class matrix is singular: no test is defined."]
        return [*notes, f"F to remove has {between} and {within:g} degrees of freedom."]


def _require_lda(model: Any) -> None:
    if not isinstance(model, LinearDiscriminantAnalysis):
        raise TypeError(
            "estimator must be a LinearDiscriminantAnalysis, or end in one; got "
            f"{type(model).__name__}. For trees use TreeBenefitImportance, and for "
            "other classifiers PositionalSensitivity."
        )


def _warn_of_other_rows(groups: ClassMoments, lda: Any) -> None:
    means, spans = groups.classes.means, groups.classes.spans
    if not np.allclose(lda.means_, means, rtol=1e-4, atol=1e-4 * spans):
        warn(
            "The class means of X are not the model's, so the report describes these "
            "rows under the model's priors and shrinkage. To describe the model, pass "
            "the rows that it was fitted on."
        )
