"""Importance from the structure matrix of a linear discriminant analysis."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.linalg import LinAlgError
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from .._base import Findings, atomic
from .._engine.blocks import Rows, has_nan
from .._engine.moments import profile, relative_variances, with_profile
from .._input.containers import input_names, is_dask, refuse_lazy
from .._input.encoding import TableEncoder
from .._input.extremes import clip_columns, find_dominated
from .._input.features import match_columns
from .._input.gaps import have_deciding_gaps, warn_of_leaking_gaps
from .._input.options import check_choice, check_number, listed, named
from .._input.rows import check_rows, unlabelled_rows
from .._input.table import Table, read_table
from .._models.fitting import ignore_keywords
from .._models.inspector import ModelInspector
from .._models.lineage import Columns, trace_columns
from .._models.model import Model, read_model
from .._summary import Summary
from .._typing import Array, Matrix
from . import _canonical as canonical
from . import _classify as classify
from . import _reading as reading
from . import _report as report
from . import _statistics as statistics
from ._analysis import (
    Analysis,
    analyse,
    has_own_covariance,
    model_priors,
    require_lda,
    warn_of_other_rows,
    with_model_covariance,
)
from ._importance import importances

_NO_REPORT = (
    "This %(name)s has no report to classify by. It is not fitted, or too few of its "
    "rows were complete (see its summary), or version 0.1.0 fitted it. Refit it."
)


class StructureMatrixImportance(ModelInspector):
    """Rank features by their loadings in a discriminant analysis, with its report.

    The structure matrix holds the pooled within-class correlations between the
    features and the canonical functions. Neither ``coef_`` nor ``scalings_`` of
    scikit-learn's LDA does. See :ref:`discriminant`.

    With categories or gaps, the importances use every row and refer to the columns of
    X. The report uses the complete rows, and its features are the encoded columns,
    which `report_names_` lists: a category gives indicators of its 32 commonest levels
    at most. If a class has no complete row, there is no report, and the attributes
    from `structure_matrix_` to `xbar_` are not set.

    Parameters
    ----------
    estimator : LinearDiscriminantAnalysis, default=None
        A model, or a pipeline or search that ends in one, whose priors and
        shrinkage the functions follow. By default no classifier is fitted.
    variance_threshold : float or None, default=None
        With None, importance is the squared correlation with the function of a pair
        of classes, damped if the pair overlaps, and averaged over all pairs. A number
        gives the paper's rule, in which it is 0.7: if the first function's share of
        variance exceeds it, importance is the absolute correlation with that function.
    n_functions : int, default=3
        Otherwise, the paper's importance is the sum of share times absolute
        correlation over this many functions.
    shrinkage : "auto", float or None, default="auto"
        How far to shrink the within-class correlations towards zero, from 0 to 1.
        "auto" is none if the columns that pass `tol` have a matrix of full rank, and
        else Ledoit and Wolf's. A model's own shrinkage takes precedence.
    tol : float, default=1e-3
        A column is left out of the analysis if those before it leave less than this
        share of its within-class variance unexplained, and account for its class
        means too. It keeps its loadings and its importance. 0 leaves out only exact
        combinations. A shrunk analysis leaves out nothing.
    priors : "equal", dict or array-like of shape (n_classes,), default=None
        The prior probabilities with which rows are classified: by label in a dict or
        a series, or else in the order of `classes_`. By default the model's, or else
        the class shares. "equal" is the default of SPSS and SAS. They change neither
        the canonical functions nor the importances.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns that hold categories: by default those of text or of string
        categories, or else their names, their positions or a mask. Each is one
        feature. With an `estimator`, that reads X instead.
    n_features_to_select : int or float, default=None
        How many columns `transform` keeps, or what fraction. None keeps all.

    Attributes
    ----------
    structure_matrix_ : ndarray of shape (n_features, n_components)
        Pooled within-class correlations. Each function is signed so that its largest
        one in the analysis is positive. There is one function for each direction in
        which the class means differ: at most ``min(n_classes - 1, n_features)``. A
        column that is left out has its correlations too, or NaN if it is text.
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
        The partial F of each feature, given all the others. This and `tolerance_`
        are 0 for a column that is not `in_analysis_`, where the summary prints n/a.
    f_to_remove_df_ : tuple of (int, float)
        Its degrees of freedom.
    wilks_if_removed_ : ndarray of shape (n_features,)
        Wilks' lambda without each feature.
    tolerance_ : ndarray of shape (n_features,)
        The share of each feature's within-class variance that the others leave
        unexplained; 0 for a constant.
    group_sizes_ : ndarray of shape (n_classes,)
        The number of rows in each class: the sum of whole weights, or else Kish's
        effective size.
    group_means_ : ndarray of shape (n_classes, n_features)
        The mean of each feature in each class. Where the features are the columns
        of X, this and the next four describe X as it was given, over the rows that
        have each column, and are NaN for text.
    group_stds_ : ndarray of shape (n_classes, n_features)
        The standard deviations, scaled by n - 1: NaN for a class of one row.
    univariate_wilks_lambda_ : ndarray of shape (n_features,)
        Wilks' lambda of each feature alone.
    univariate_f_ : ndarray of shape (n_features,)
        The F of the one-way test that a feature has the same mean in every class.
    univariate_pvalues_ : ndarray of shape (n_features,)
        Its p-value.
    log_determinants_ : ndarray of shape (n_classes + 1,)
        The log determinant of each class's covariance matrix, and last of the pooled
        one, over the columns that vary and are in the analysis. NaN for a singular
        matrix.
    box_m_ : float
        Box's M, which tests that the classes share one covariance matrix. A class
        whose matrix is singular is left out. It is NaN if fewer than two remain, or if
        the matrices would hold over two million cells.
    box_m_f_ : float
        Box's F approximation.
    box_m_df_ : tuple of (float, float)
        Its degrees of freedom.
    box_m_pvalue_ : float
        Its p-value.
    priors_ : ndarray of shape (n_classes,)
        The prior probabilities with which rows are classified.
    classification_coefficients_ : ndarray of shape (n_classes, n_features)
        Fisher's classification functions, in the units of `raw_coefficients_`. A row
        goes to the class whose function is highest.
    classification_constants_ : ndarray of shape (n_classes,)
        Their intercepts, which include the log of each prior.
    in_analysis_ : ndarray of shape (n_features,)
        False for a column that fails `tol`, or that a pipeline leaves out. Its
        coefficients are 0, and in the second case so is its importance.
    shrinkage_ : float
        The shrinkage that was applied, or NaN if it was the model's own.
    xbar_ : ndarray of shape (n_features,)
        The point whose canonical scores are zero.
    feature_importances_ : ndarray of shape (n_features,)
        The importances, from 0 to 1. They are always finite.
    importance_names_ : ndarray of shape (n_features,)
        The name of the feature behind each importance.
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

    It selects among the columns of a raw frame, here for a model that takes them:

    >>> import numpy as np
    >>> from sklearn.model_selection import GridSearchCV
    >>> from sklearn.pipeline import Pipeline
    >>> from sklearn_discern import C45Classifier
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> X["pot"] = np.resize(["clay", "tin"], 150)
    >>> X.iloc[::10, 0] = np.nan
    >>> steps = [("keep", StructureMatrixImportance()), ("tree", C45Classifier())]
    >>> search = GridSearchCV(Pipeline(steps), {"keep__n_features_to_select": [1, 2]})
    >>> search.fit(X, y).best_estimator_["keep"].get_feature_names_out().tolist()
    ['petal length (cm)', 'petal width (cm)']
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        variance_threshold: float | None = None,
        n_functions: int = 3,
        shrinkage: str | float | None = "auto",
        tol: float = 1e-3,
        priors: Matrix = None,
        categorical_features: Any = "from_dtype",
        n_features_to_select: float | None = None,
    ) -> None:
        self.estimator = estimator
        self.variance_threshold = variance_threshold
        self.n_functions = n_functions
        self.shrinkage = shrinkage
        self.tol = tol
        self.priors = priors
        self.categorical_features = categorical_features
        self.n_features_to_select = n_features_to_select

    @atomic
    def fit(
        self, X: Matrix, y: Matrix, sample_weight: Matrix = None, **fit_params: Any
    ) -> Self:
        """Solve the canonical problem and compute the report.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows: a frame as it comes, an array, a sparse matrix, or a Dask
            collection of complete numbers. For a frozen model, its training rows.
        y : array-like of shape (n_samples,)
            Their classes.
        sample_weight : array-like of shape (n_samples,), default=None
            Whole numbers are frequencies: a weight of 2 counts as two rows. Other
            weights are scaled so that each class has Kish's effective size.
        **fit_params : dict
            Passed to the `fit` of an unfrozen `estimator`: as it requests them, if
            metadata routing is on. `groups` is always accepted, but changes no test.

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
        # Which attributes a fit sets depends on the data, so none may linger.
        self.__dict__ = {k: v for k, v in vars(self).items() if not k.endswith("_")}
        self._aside, self._has_categories = {}, False
        self._encoder: TableEncoder | None = None  # if X has categories or gaps
        self._needed: Array | slice = slice(None)  # the columns that a complete row has
        self._table_notes: list[str] = []  # on columns set aside, and incomplete rows
        self._is_weighted = sample_weight is not None
        if self.estimator is None:
            ignore_keywords(fit_params)
            self._fit_table(X, y, sample_weight, fit_params.get("groups"))
        else:
            self._fit_with_model(X, y, sample_weight, fit_params)
        return self

    @property
    def report_names_(self) -> Array:
        """The name of each feature of the report, such as "age" or "home = rent"."""
        if self._encoder is None:
            return self.importance_names_
        return self._encoder.get_feature_names_out(self.importance_names_)

    def canonical_scores(self, X: Matrix) -> Matrix:
        """Project rows onto the canonical functions.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the columns seen in `fit`.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_components)
            The scores: a lazy Dask array if X is a Dask collection. They are NaN for a
            row with a gap or an unseen level.
        """
        check_is_fitted(self, "xbar_", msg=_NO_REPORT)
        rows = self._further_rows(X)
        scores = canonical.project(rows, *self._rule[:2]).X
        if not is_dask(scores):
            scores[rows.codes < 0] = np.nan
        return scores

    def classification_table(
        self,
        X: Matrix,
        y: Matrix,
        *,
        leave_one_out: bool = False,
        sample_weight: Matrix = None,
    ) -> Summary:
        """Count how the rows of each class are classified.

        A row goes to the class of highest posterior probability, under `priors_`
        and the pooled covariance. Ties go to the first class. Only complete rows are
        classified.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the columns seen in `fit`: dense, sparse or Dask.
        y : array-like of shape (n_samples,)
            Their classes.
        leave_one_out : bool, default=False
            Whether to classify each row by the analysis of all the others, with the
            same priors and amount of shrinkage. X, y and the weights must then be
            those of `fit`.
        sample_weight : array-like of shape (n_samples,), default=None
            What each row counts for. If all are whole numbers, they are frequencies,
            and one copy of a row is left out at a time; otherwise the whole row is.

        Returns
        -------
        table : Summary
            A row for each actual class, with its count in each predicted class and
            then its "share correct". The section "Totals" has the sums.
        """
        check_is_fitted(self, "priors_", msg=_NO_REPORT)

        def predict(distances: Array) -> Array:
            odds = classify.log_posteriors(distances, self.priors_)
            return odds.argmax(axis=1)[:, None]

        rows = self._further_rows(X)
        rows = reading.with_labels(
            rows, X, y, sample_weight, self.classes_, needs_y=True
        )
        if leave_one_out:
            found = self._left_out(rows, predict)[0]
        else:
            found = classify.distances(rows, *self._rule, predict)
        counts = classify.confusion(rows, found[:, 0])
        return report.classification(self, rows, counts, leave_one_out)

    def casewise(
        self,
        X: Matrix,
        y: Matrix = None,
        *,
        leave_one_out: bool = False,
        sample_weight: Matrix = None,
    ) -> Summary:
        """Tabulate each row's predicted class, posteriors and distances.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the columns seen in `fit`: dense, sparse or Dask.
        y : array-like of shape (n_samples,), default=None
            Their classes, if they are known.
        leave_one_out : bool, default=False
            As in :meth:`classification_table`. Distances are then measured on all
            the features, and otherwise on the canonical functions.
        sample_weight : array-like of shape (n_samples,), default=None
            As in :meth:`classification_table`. Rows of zero weight are not listed, and
            nor are incomplete ones.

        Returns
        -------
        table : Summary
            A line for each row, labelled by the index of a pandas frame and otherwise
            by position: the "actual" and "predicted" class, whether that is
            "correct", its "posterior", the "squared distance" to it, the
            "typicality" (the chance that a member lies further out), the "second"
            class with the "second posterior", and without `leave_one_out` the
            canonical scores. The sections "Posterior probabilities" and "Squared
            distances" have a column for each class.
        """
        check_is_fitted(self, "priors_", msg=_NO_REPORT)
        rows = self._further_rows(X)
        rows = reading.with_labels(
            rows, X, y, sample_weight, self.classes_, needs_y=leave_one_out
        )
        df, scores = len(self.eigenvalues_), None
        report.check_casewise_size(rows, 0 if leave_one_out else df)
        if leave_one_out:
            found, df = self._left_out(rows, np.asarray)
        else:
            scores = np.asarray(canonical.project(rows, *self._rule[:2]).X)
            found = cdist(scores, self.group_centroids_, "sqeuclidean")
        return report.casewise(
            self, X, rows, found, scores, df, has_labels=y is not None
        )

    def summary(self) -> Summary:
        """Tabulate the importances and all of the report that needs no rows.

        Returns
        -------
        summary : Summary
            The features, best first, with the sections "Group sizes", "Group means",
            "Group standard deviations", "Tests of equal means", "Log determinants",
            "Box's M", "Eigenvalues", "Wilks' lambda", "Standardized coefficients",
            "Structure matrix", "Total structure matrix", "Raw coefficients", "Group
            centroids", "Prior probabilities" and "Classification functions". If X has
            categories or gaps, the tolerance and F to remove of the encoded columns
            are in a further section, "Tests of removal".
        """
        check_is_fitted(self)
        return report.summary(self)

    def _check_parameters(self) -> None:
        self._check_shared_parameters()
        if self.variance_threshold is not None:
            check_number(self.variance_threshold, "variance_threshold", 0, 1)
        check_number(self.n_functions, "n_functions", 1, integer=True)
        check_number(self.tol, "tol", 0, 1, closed="left")
        if isinstance(self.shrinkage, str):
            check_choice(self.shrinkage, "shrinkage", ["auto"])
        elif self.shrinkage is not None:
            check_number(self.shrinkage, "shrinkage", 0, 1)
        if isinstance(self.priors, str):
            check_choice(self.priors, "priors", ["equal"])

    def _fit_table(self, X: Matrix, y: Matrix, weights: Matrix, groups: Matrix) -> None:
        """Analyse X itself, and encode it if it has categories or gaps."""
        table = read_table(X, self.categorical_features, estimator=self, scan=False)
        if table.levels and is_dask(X):
            raise ValueError(
                f"Column {listed(named(table.levels, table.names))} of X holds "
                "categories, which the report takes only in memory. Pass X.compute(), "
                "or encode them first, for example with OneHotEncoder."
            )
        self._keep_columns(table)
        self.estimator_, self._table_notes = None, table.notes()
        rows = self._check_rows(table.values, y, weights, table)
        names = input_names(self)
        columns = Columns(names, np.arange(len(names)))
        ranked = self._clipped(rows, table) if self.variance_threshold is None else rows
        if table.levels or rows.has_nan:
            self._fit_encoded_report(table, rows, groups)
            encoder = TableEncoder(scaling=None)
            analysis = self._analyse(reading.encode(encoder, table, ranked, groups))
        else:
            encoder, analysis = None, self._analyse(rows)
            self._store_report(analysis, columns, groups, ~self._is_aside(len(names)))
            analysis = analysis if ranked is rows else self._analyse(ranked)
        found = importances(
            analysis, self.variance_threshold, self.n_functions, encoder
        )
        self._set_model_importances(
            np.pad(found, (0, len(names) - len(found))), columns
        )
        if rows.has_nan:
            leaks = have_deciding_gaps(table.values, rows.codes) & self.support_
            warn_of_leaking_gaps(np.flatnonzero(leaks), table.names)

    def _clipped(self, rows: Rows, table: Table) -> Rows:
        """Clip the numbers that extreme values dominate, for the importances alone."""
        dominated, fences = find_dominated(with_profile(rows))
        if not len(dominated := np.setdiff1d(dominated, list(table.levels))):
            return rows
        self._table_notes.append(
            f"Extreme values dominate {listed(input_names(self)[dominated], 20)}. The "
            "importances clip them, and the report does not."
        )
        fences[:, list(table.levels)] = [[-np.inf], [np.inf]]
        return rows.recoded(lambda X: clip_columns(X, *fences)[0])

    def _fit_encoded_report(self, table: Table, rows: Rows, groups: Matrix) -> None:
        """Report on the rows that lack only empty columns, if there are enough."""
        self._needed = profile(rows).weights.any(axis=0)
        complete = rows.only(reading.are_complete(table.values, self._needed))
        sizes = np.bincount(complete.codes + 1, minlength=rows.n_classes + 1)[1:]
        n_complete, n_rows = int(sizes.sum()), int(np.sum(rows.codes >= 0))
        has_report = bool(sizes.min() > 0 and sizes.max() > 1)
        if n_complete < n_rows:
            note = report.completeness_note(n_complete, n_rows, has_report)
            self._table_notes.append(note)
        if has_report:
            self._encoder = TableEncoder(scaling=None, shares=False)
            analysis = self._analyse(reading.encode(self._encoder, table, complete))
            names = self._encoder.get_feature_names_out(input_names(self))
            self._store_report(analysis, Columns(names, None), groups)

    def _fit_with_model(
        self, X: Matrix, y: Matrix, weights: Matrix, params: dict[str, Any]
    ) -> None:
        """Analyse the rows as they reach the user's LDA, under its settings."""
        rows, model = self._read_through_model(X, y, weights, params)
        columns = trace_columns(model, self._user_names(model))
        analysis = self._analyse(rows, model.final)
        if self._is_frozen:
            warn_of_other_rows(analysis.unscreened, model.final)
        self._store_report(analysis, columns, params.get("groups"))
        if columns.sources is not None and model.steps:
            self._describe_users_columns(X, analysis)
        found = importances(analysis, self.variance_threshold, self.n_functions)
        self._set_model_importances(columns.place(found), columns)

    def _read_through_model(
        self, X: Matrix, y: Matrix, weights: Matrix, params: dict[str, Any]
    ) -> tuple[Rows, Model]:
        """Fit the model unless it is frozen. Return the rows as its LDA sees them."""
        given = read_model(self.estimator)
        if given.is_settled:
            require_lda(given.final)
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
        require_lda(model.final)
        if not is_bare:
            refuse_lazy(X)
            rows = self._check_rows(model.transform(X), y, weights)
        if not np.array_equal(self.classes_, model.classes):
            raise ValueError(
                f"y has the classes {listed(self.classes_)}, but the model has "
                f"{listed(model.classes)}. Pass the rows that it was fitted on."
            )
        return rows, model

    def _check_rows(
        self, X: Matrix, y: Matrix, weights: Matrix, table: Table | None = None
    ) -> Rows:
        """Check the rows and set `classes_`. Only a `table` in memory may have gaps."""
        rows, self.classes_ = check_rows(
            X,
            y,
            weights,
            allow_nan=table is not None and not is_dask(X),
            accept_dask=True,
            min_rows=1,
            names=None if table is None else table.names,
        )
        return rows

    def _analyse(self, rows: Rows, lda: Any = None) -> Analysis:
        return analyse(rows, self.shrinkage, self.tol, lda)

    def _findings(self) -> Findings:
        label = "size of the correlations with the leading functions"
        if self.variance_threshold is None:
            label = "squared correlation with the functions of pairs of classes"
        return self._model_findings(self.feature_importances_, label)

    def _classifier(self, X: Matrix, y: Array) -> Model | None:
        if self.estimator_ is not None:
            return super()._classifier(X, y)
        return read_model(_CanonicalClassifier(self).fit(X, y))

    @property
    def _lda(self) -> Any:
        """The fitted LDA at the end of the user's model, or None."""
        return None if self.estimator_ is None else self._model.final

    @property
    def _has_steps(self) -> bool:
        return self.estimator_ is not None and bool(self._model.steps)

    @property
    def _used(self) -> Array | slice:
        """Where the inputs of the LDA stand among the features."""
        return slice(None) if self._sources is None else self._sources

    @property
    def _rule(self) -> tuple[Array, Array, Array]:
        """The centre and coefficients of the LDA's inputs, and the centroids."""
        centre, coefficients = self.xbar_, self.raw_coefficients_
        return centre[self._used], coefficients[self._used], self.group_centroids_

    def _store_report(
        self,
        analysis: Analysis,
        columns: Columns,
        groups: Matrix,
        is_feature: Array | bool = True,
    ) -> None:
        """Set the report's attributes. `is_feature` is False for a column set aside."""
        rows, moments = analysis.rows, analysis.moments
        self._sources, self.shrinkage_ = columns.sources, analysis.shrinkage
        self.in_analysis_ = columns.place(~analysis.failed, False)
        self._store_functions(analysis, columns)
        self._store_tests(analysis, columns)
        self._store_classification(analysis, columns)
        by_group = statistics.by_group(
            rows, analysis.unscreened.classes, analysis.variances, analysis.shares
        )
        self._store_groups(by_group, is_feature)
        wilks = self.wilks_lambda_[0] if len(self.wilks_lambda_) else np.nan
        p = int(np.count_nonzero(moments.classes.spans))
        self._dependence, self._weighting = report.row_notes(rows, wilks, p, groups)
        self._column_notes = report.column_notes(
            analysis, columns, is_feature, self.tol
        )

    def _store_functions(self, analysis: Analysis, columns: Columns) -> None:
        def place(matrix: Array) -> Array:
            return columns.place(matrix.T).T

        functions = analysis.functions
        self.eigenvalues_ = functions.eigenvalues
        self.explained_variance_ratio_ = functions.variance_ratios
        self.canonical_correlations_ = np.sqrt(
            statistics.squared_correlations(functions)
        )
        self.structure_matrix_ = place(functions.structure)
        self.total_structure_matrix_ = place(
            statistics.total_structure(analysis.moments, functions)
        )
        self.standardized_coefficients_ = place(functions.standardized)
        self.raw_coefficients_ = place(functions.raw)
        self.constants_ = -functions.centre @ functions.raw
        self.xbar_ = columns.place(functions.centre)
        self.group_centroids_ = functions.centroids

    def _store_tests(self, analysis: Analysis, columns: Columns) -> None:
        moments, plain = analysis.moments, analysis.plain
        covariances = analysis.covariances
        count = len(self.eigenvalues_)  # which a prior of zero lowers
        eigenvalues = np.full(count, np.nan) if plain is None else plain.eigenvalues
        found = (x[:count] for x in statistics.function_tests(moments, eigenvalues))
        self.wilks_lambda_, self.chi2_, self.chi2_df_, self.chi2_pvalues_ = found
        f, self.f_to_remove_df_, wilks, tolerance = statistics.removal_tests(
            moments, plain
        )
        self.f_to_remove_ = columns.place(f)
        self.wilks_if_removed_ = columns.place(wilks, np.nan)
        self.tolerance_ = columns.place(tolerance)
        self.group_sizes_ = moments.shares * moments.n
        self.log_determinants_ = statistics.log_determinants(moments, covariances)
        box = statistics.box_test(moments, covariances, self.log_determinants_)
        self.box_m_, self.box_m_f_, self.box_m_df_, self.box_m_pvalue_, pooled = box
        self._box_note = report.box_note(self, moments, covariances is not None, pooled)

    def _store_classification(self, analysis: Analysis, columns: Columns) -> None:
        default = analysis.shares if self._lda is None else model_priors(self._lda)
        self.priors_ = reading.check_priors(self.priors, self.classes_, default)
        if self.priors_[default == 0].any():
            raise ValueError(
                f"The model's prior for class {listed(self.classes_[default == 0])} is "
                "0, so its functions ignore that class, but priors gives it weight. "
                "Leave priors at None, or give the model positive priors."
            )
        moments = with_model_covariance(analysis.moments, self._lda)
        coefficients, self.classification_constants_ = classify.fisher_functions(
            moments, np.nan_to_num(self.shrinkage_), self.priors_
        )
        self.classification_coefficients_ = columns.place(coefficients)

    def _store_groups(
        self, by_group: statistics.GroupStatistics, is_numeric: Array | bool
    ) -> None:
        found = statistics.GroupStatistics(
            *(np.where(is_numeric, x, np.nan) for x in by_group)
        )
        self.group_means_, self.group_stds_ = found.means, found.deviations
        self._totals = found.totals
        self.univariate_wilks_lambda_ = found.wilks_lambda
        self.univariate_f_, self.univariate_pvalues_ = found.f, found.pvalues

    def _describe_users_columns(self, X: Matrix, analysis: Analysis) -> None:
        """Describe X as it came to the pipeline, with the columns that it drops."""
        rows, functions = analysis.rows, analysis.functions
        values, is_numeric = reading.numeric_columns(X)
        given = replace(rows, X=values, has_nan=has_nan(values))
        classes = profile(given)
        variances = relative_variances(given, classes)
        found = statistics.by_group(given, classes, variances, analysis.shares)
        self._store_groups(found, is_numeric)
        if len(out := np.delete(np.arange(len(is_numeric)), self._used)):
            scores = canonical.project(rows, functions.centre, functions.raw).X
            known = is_numeric[out, None]
            for matrix, among in [
                (self.structure_matrix_, given),
                (self.total_structure_matrix_, given.pooled()),
            ]:
                loadings = statistics.correlations(among, scores)[out]
                matrix[out] = np.where(known, loadings, np.nan)

    def _further_rows(self, X: Matrix) -> Rows:
        """Read rows as they reach the analysis. Incomplete ones have the code -1."""
        if not self._has_steps:
            return reading.further_rows(
                X, self, self._encoder, self._aside, self._needed
            )
        refuse_lazy(X)
        match_columns(self, X, reset=False)
        return unlabelled_rows(self._model.transform(X))

    def _left_out(self, rows: Rows, keep: classify.Keep) -> tuple[Array, int]:
        """Leave out each row of `fit` in turn: see `left_out_distances`.

        Also return the number of dimensions in which the distances are measured.
        """
        if has_own_covariance(self._lda):
            raise ValueError(
                "leave_one_out cannot take a row out of the model's own covariance, "
                "which it has because it shrinks, or has priors and a solver other "
                "than 'svd'. Use cross_val_predict(model, X, y, cv=LeaveOneOut()), or "
                "give the shrinkage and priors to StructureMatrixImportance instead."
            )
        if len(np.unique(rows.codes[rows.codes >= 0])) == rows.n_classes:
            rows, failed = reading.as_frequencies(rows), ~self.in_analysis_[self._used]
            moments = canonical.class_spreads(rows)[0].without(failed)
            if self._has_class_means(moments.classes.means):
                found = classify.left_out_distances(
                    rows, moments, self.shrinkage_, failed, keep
                )
                return found, len(moments.within.eigenvalues)
        raise ValueError(
            "leave_one_out needs the X, y and sample_weight that the report was fitted "
            "on, but these have other class means. Rows that it has not seen are held "
            "out already: classify them with leave_one_out=False."
        )

    def _has_class_means(self, means: Array) -> bool:
        """Tell whether class means, (n_classes, n_columns), give the centroids."""
        centre, coefficients, centroids = self._rule
        slack = 1e-4 + 1e-9 * np.abs(centroids).max(initial=0)
        return np.allclose(
            (means - centre) @ coefficients, centroids, rtol=0, atol=slack
        )


class _CanonicalClassifier(ClassifierMixin, BaseEstimator):
    """Classifies by a report's settings, on every row: with its gaps, and unclipped."""

    def __init__(self, report: StructureMatrixImportance) -> None:
        self.report = report

    def fit(self, X: Matrix, y: Array) -> Self:
        table = read_table(X, self.report.categorical_features, quiet=True)
        rows, self.classes_ = check_rows(table.values, y, allow_nan=True, min_rows=1)
        self.encoder_ = TableEncoder(scaling=None).set_output(transform="default")
        analysis = self.report._analyse(reading.encode(self.encoder_, table, rows))
        self.functions_ = analysis.functions
        self.priors_ = reading.check_priors(
            self.report.priors, self.classes_, analysis.shares
        )
        return self

    def predict_proba(self, X: Matrix) -> Array:
        rows, found = unlabelled_rows(self.encoder_.transform(X)), self.functions_
        scores = canonical.project(rows, found.centre, found.raw).X
        distances = cdist(scores, found.centroids, "sqeuclidean")
        return softmax(classify.log_posteriors(distances, self.priors_), axis=1)

    def predict(self, X: Matrix) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]
