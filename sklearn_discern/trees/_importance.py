"""Importance as the errors that a tree avoids."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from .._base import Findings, atomic
from .._input.containers import column_names, number_of_rows, refuse_lazy
from .._input.features import check_features, compact_csr, match_columns
from .._input.labels import Labels, check_labels, check_target, model_labels
from .._input.options import check_choice, check_n_jobs, check_number
from .._models.default_steps import fit_default_steps
from .._models.inspector import ModelInspector
from .._models.lineage import Columns, trace_columns
from .._models.model import (
    Model,
    read_model,
    seeded,
)
from .._summary import Summary
from .._typing import Array, Matrix, Seed
from ._counting import RoutedRows, are_training_rows, route_rows
from ._measures import Measures, Options, mean_min_depths, measure, predict_pruned
from ._read_sklearn import check_supported, is_constrained, tree_option

_ROWS = {
    "train": "the training rows",
    "data": "the rows given",
    "oob": "each tree's out-of-bag rows",
}
_CREDIT = {
    "subtree": "A feature is credited with the subtrees that it heads",
    "split": "A feature is credited with its own splits",
}
_TRAINING_ROWS = (
    "the X, y and sample_weight that the model was fitted on, in the same order"
)


class TreeBenefitImportance(ModelInspector):
    """Feature importance as the errors that a tree's splits avoid, by class.

    The benefit of a node is the number of errors that the tree would make if the
    node were a leaf, less the number that its subtree makes (Nejad and Gedeon
    [1]_). It is counted in rows, on training, held-out or out-of-bag data, and is
    negative where a split does harm. For a forest it is the mean over the trees.

    Use :meth:`from_estimator` to inspect a model that is already fitted.

    Parameters
    ----------
    estimator : estimator, default=None
        A ``DecisionTreeClassifier``, ``ExtraTreeClassifier``,
        ``RandomForestClassifier``, ``ExtraTreesClassifier`` or
        ``BaggingClassifier`` of trees, or a pipeline or search that ends in one.
        It is cloned and fitted, unless it is frozen. By default, an entropy tree
        with at least two rows a leaf, on the rescaled columns that are not constant.
    evaluation : {"auto", "train", "data", "oob"}, default="auto"
        The rows whose errors are counted.

        - "train": the training rows, from the counts stored in the trees.
        - "data": the `X` and `y` given to :meth:`fit`; with a frozen model these
          can be held-out rows.
        - "oob": each tree's out-of-bag rows. It needs a bootstrap, and the
          training rows in their original order.
        - "auto": "train" if given the training rows or none, else "data".
    attribution : {"auto", "subtree", "split"}, default="auto"
        How the benefits of nodes become those of features.

        - "subtree": the paper's rule. A feature gets the benefit of the whole
          subtree at each node that tests it and has no ancestor that does.
        - "split": a feature gets only the errors that its own splits remove.
          These add up to the tree's gain over predicting the majority class.
        - "auto": "subtree" for the "train" evaluation, else "split".
    confidence : float in (0, 1], default=None
        First prune the trees as C4.5 does [2]_, at this confidence level. C4.5's
        own is 0.25; lower prunes more. The model itself is not changed.
    n_features_to_select : int or float, default=None
        The number or fraction of features that :meth:`transform` keeps. By
        default, all. Ties go to the lower column index.
    n_jobs : int, default=None
        The number of threads that measure the trees. Fitting and routing rows
        follow the model's own `n_jobs`.
    random_state : int, RandomState instance or None, default=None
        Seeds the default tree, and any `random_state` that an unfrozen
        `estimator` leaves at None.

    Attributes
    ----------
    benefits_ : ndarray of shape (n_features,)
        The errors that each feature avoids, in rows: signed, and averaged over the
        trees. A row counts as its sample weight times the model's class weight.
    benefits_std_ : ndarray of shape (n_features,)
        The standard deviation of the benefits across the trees; zero for one tree.
    class_benefits_ : ndarray of shape (n_classes, n_features)
        The benefits by the true class of the rows. Its columns sum to `benefits_`.
    node_benefits_ : list of ndarray of shape (n_nodes,)
        One array for each tree, indexed as its ``tree_`` is: the benefit of each
        node's subtree or of its own split, as `attribution_` says. Zero at leaves
        and pruned nodes.
    gains_ : ndarray of shape (n_features,)
        The information gain of each feature's splits in bits a training row,
        averaged over the trees. Under `monotonic_cst` it needs the training rows,
        and is NaN without them.
    min_depths_ : ndarray of shape (n_features,)
        The level of each feature's highest test, 0 at the root, averaged over the
        trees. A tree with no such test counts as its own depth. Infinite for a
        feature that no tree tests.
    feature_importances_ : ndarray of shape (n_features,)
        The benefits clipped at zero and scaled to sum to 1, or all zero.
    importance_names_ : ndarray of shape (n_features,)
        The names of the features above: the columns of `X`, or the transformed
        columns if a pipeline does not map them one to one.
    ranking_ : ndarray of shape (n_features,)
        The rank of each feature; 1 is the most important.
    support_ : ndarray of shape (n_features,)
        Whether each feature is selected.
    evaluation_ : str
        The evaluation that was used: "train", "data" or "oob".
    attribution_ : str
        The attribution that was used: "subtree" or "split".
    estimator_ : estimator
        The fitted model, unpruned.
    classes_ : ndarray of shape (n_classes,)
        The model's class labels.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if `X` has string column names.

    See Also
    --------
    sklearn.inspection.permutation_importance : Importance for any kind of model.

    References
    ----------
    .. [1] A. F. Nejad and T. D. Gedeon, "Significance Measures and Data Dependency
       in Classification Methods", 1995.
    .. [2] J. R. Quinlan, "C4.5: Programs for Machine Learning", 1993.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from sklearn_discern import TreeBenefitImportance
    >>> X, y = load_iris(return_X_y=True)
    >>> tree = DecisionTreeClassifier(criterion="entropy", max_depth=3, random_state=0)
    >>> TreeBenefitImportance(tree).fit(X, y).benefits_
    array([ 0.,  0.,  2., 96.])
    >>> tree = tree.fit(X, y)
    >>> TreeBenefitImportance.from_estimator(tree, attribution="split").benefits_
    array([ 0.,  0.,  2., 94.])
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        evaluation: str = "auto",
        attribution: str = "auto",
        confidence: float | None = None,
        n_features_to_select: float | None = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.evaluation = evaluation
        self.attribution = attribution
        self.confidence = confidence
        self.n_features_to_select = n_features_to_select
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic
    def fit(
        self, X: Matrix, y: Matrix, sample_weight: Matrix = None, **fit_params: Any
    ) -> Self:
        """Fit the model, unless it is frozen, and count the benefit of each feature.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows as the model takes them. May be None for a frozen model.
        y : array-like of shape (n_samples,)
            Their class labels, or None if `X` is.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights, in fitting the model and in counting errors.
        **fit_params : dict
            Passed to the `fit` of an unfrozen `estimator`: as it requests them, if
            metadata routing is on.

        Returns
        -------
        self : object
            The fitted inspector.
        """
        given = self._check_options()
        X, y, labels = self._check_data(given, X, y, sample_weight)
        weights = None if labels is None else labels.weights
        if given is None:
            model = self._fit_default_tree(X, y, weights)
        else:
            model = self._fit_model(given, X, y, weights, fit_params)
        self._check_model(model.final)
        # A frozen model, or a frozen last step, is its own clone.
        fitted_here = given is None or model.final is not given.final
        evaluation, rows = self._choose_rows(model, X, labels, fitted_here)
        attribution = self.attribution
        if attribution == "auto":
            attribution = "subtree" if evaluation == "train" else "split"
        options = Options(evaluation, attribution, self.confidence)
        measures = measure(model.final, rows, options, self.n_jobs)
        self.classes_ = model.classes
        self.evaluation_, self.attribution_ = evaluation, attribution
        self._store(measures, trace_columns(model, self._user_names(model)))
        return self

    def summary(self) -> Summary:
        """Tabulate the benefits, best feature first, and then by class.

        Returns
        -------
        summary : Summary
            The table of features, with a section "Benefit by class".
        """
        check_is_fitted(self)
        columns = {"benefit": self.benefits_}
        if len(self.node_benefits_) > 1:
            columns["std"] = self.benefits_std_
        columns["gain"] = self.gains_
        columns["depth"] = np.where(
            np.isinf(self.min_depths_), np.nan, self.min_depths_
        )
        order = np.argsort(self.ranking_)
        by_class = Summary(
            "Benefit by class",
            self.importance_names_[order],
            dict(zip(self.classes_, self.class_benefits_[:, order], strict=True)),
            index_name="feature",
        )
        return self._ranked_table(
            "Tree benefit", columns, notes=self._notes(), sections=[by_class]
        )

    def _notes(self) -> list[str]:
        notes = [
            f"Errors avoided on {_ROWS[self.evaluation_]} "
            f"(evaluation={self.evaluation_!r}).",
            f"{_CREDIT[self.attribution_]} (attribution={self.attribution_!r}).",
        ]
        if len(self.node_benefits_) > 1:
            notes.append(f"Mean and spread over {len(self.node_benefits_)} trees.")
        if self._stand_ins:
            notes.append(f"Pruned as by C4.5 (confidence={self.confidence}).")
        if tree_option(self._model.final, "class_weight") is not None:
            notes.append("Rows are weighted by the model's class_weight.")
        if self.attribution_ == "split" and self.benefits_.sum() < 0:
            notes.append(
                "On these rows a tree does worse than the majority class, so the "
                "ranking may mislead. If a class is rare, try class_weight='balanced'."
            )
        return notes

    def _findings(self) -> Findings:
        label = "errors avoided (rows)"
        return self._model_findings(
            self.benefits_,
            label,
            margins=self.benefits_std_ if self.benefits_std_.any() else None,
            by_class=self.class_benefits_,
            class_label=label,
        )

    def _classifier(self, X: Matrix, y: Array) -> Callable[[Matrix], Array]:
        return self._predict

    def _predict(self, X: Matrix) -> Array:
        """Return the labels that the model gives once pruned by `confidence`."""
        check_is_fitted(self)
        model = self._model
        X = check_model_input(X, model)
        if not self._stand_ins:
            return model.predict(X)
        match_columns(self, X, reset=False)
        return predict_pruned(model.final, model.transform(X), self._stand_ins)

    def _check_options(self) -> Model | None:
        """Check the parameters, and read the model if one is given."""
        check_choice(self.evaluation, "evaluation", ("auto", *_ROWS))
        check_choice(self.attribution, "attribution", ("auto", *_CREDIT))
        if self.confidence is not None:
            check_number(self.confidence, "confidence", 0, 1, closed="right")
        self._check_shared_parameters()
        check_n_jobs(self.n_jobs)
        check_random_state(self.random_state)
        if self.estimator is None:
            self._check_model(DecisionTreeClassifier())
            return None
        given = read_model(seeded(self.estimator, self.random_state))
        if given.is_settled:  # refuse before a long fit
            self._check_model(given.final)
        return given

    def _check_model(self, model: Any) -> None:
        check_supported(model)
        bootstrap = getattr(model, "bootstrap", False)
        if self.evaluation == "oob" and not bootstrap:
            raise ValueError(
                f"evaluation='oob' needs a bootstrap, and the {type(model).__name__} "
                "draws none. Use a forest or BaggingClassifier with bootstrap=True, or "
                "pass held-out rows: TreeBenefitImportance.from_estimator(model, "
                "X_test, y_test)."
            )

    def _check_data(
        self, given: Model | None, X: Matrix, y: Matrix, sample_weight: Matrix
    ) -> tuple[Matrix, Matrix, Labels | None]:
        if X is None:
            if not self._is_frozen or y is not None or sample_weight is not None:
                raise ValueError(
                    "X is None. Only a fitted model can be inspected without rows, "
                    "and then without y or sample_weight: "
                    "TreeBenefitImportance.from_estimator(model)."
                )
            return None, None, None
        X = check_model_input(X, given)
        n_rows = number_of_rows(X)
        y = check_target(y, n_rows, multilabel=True)
        if y.ndim > 1:
            raise ValueError(
                f"y should be a 1d array; got shape {y.shape}. Tree benefit counts the "
                "errors of one label: for a multi-output y, fit a model for each "
                "column; for a one-hot y, pass y.argmax(axis=1)."
            )
        return X, y, check_labels(y, n_rows, sample_weight, min_rows=1)

    def _fit_default_tree(self, X: Matrix, y: Array, weights: Array | None) -> Model:
        tree = DecisionTreeClassifier(
            criterion="entropy", min_samples_leaf=2, random_state=self.random_state
        )
        steps, scaled = fit_default_steps(X, weights, keep_zeros=True)
        tree.fit(scaled, model_labels(y), sample_weight=weights)
        return self._adopt(Pipeline([*steps, ("model", tree)]), X, y)

    def _choose_rows(
        self, parts: Model, X: Matrix, labels: Labels | None, fitted_here: bool
    ) -> tuple[str, RoutedRows | None]:
        """Settle the evaluation, and route the rows unless stored counts will do."""
        model, evaluation = parts.final, self.evaluation
        if evaluation == "auto" and (fitted_here or labels is None):
            evaluation = "train"
        if evaluation == "train" and not is_constrained(model):
            return evaluation, None
        if labels is None and evaluation != "train":
            raise ValueError(
                f"evaluation={evaluation!r} needs rows: pass X and y, or use "
                "evaluation='train' to read the counts stored in the trees."
            )
        rows = (
            None
            if labels is None
            else route_rows(model, parts.classes, parts.transform(X), labels)
        )
        if evaluation == "data" and self.confidence is None:
            return evaluation, rows
        trained = rows is not None and are_training_rows(model, rows)
        if evaluation == "auto":
            evaluation = "train" if trained else "data"
        if not trained:
            self._refuse_other_rows(model, evaluation)
        return evaluation, rows

    def _refuse_other_rows(self, model: Any, evaluation: str) -> None:
        """Refuse whatever cannot be done without the training rows."""
        if evaluation == "oob":
            raise ValueError(
                "These rows do not reproduce the counts stored in the trees. "
                f"evaluation='oob' needs {_TRAINING_ROWS}, and no step that changes "
                "rows only in fitting, such as a resampler or TargetEncoder. For other "
                "rows, use evaluation='data'."
            )
        if is_constrained(model) and (evaluation == "train" or self.confidence):
            raise ValueError(
                "monotonic_cst alters the counts stored in a tree, so pruning and "
                f"evaluation='train' need {_TRAINING_ROWS}. Pass those, or pass "
                "held-out rows with evaluation='data' and confidence=None."
            )

    def _store(self, measures: Measures, columns: Columns) -> None:
        totals = measures.class_totals.toarray()
        self.benefits_ = columns.place(measures.benefits.mean(axis=0))
        self.benefits_std_ = columns.place(measures.benefits.std(axis=0))
        self.class_benefits_ = columns.place(totals / len(measures.benefits))
        self.node_benefits_ = measures.node_benefits
        self.gains_ = columns.place(measures.gains.mean(axis=0))
        self.min_depths_ = columns.place(mean_min_depths(measures), fill=np.inf)
        self._stand_ins = measures.stand_ins
        positive = np.maximum(self.benefits_, 0)
        self._set_model_importances(positive / (positive.sum() or 1), columns)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan |= self.estimator is None
        return tags


def check_model_input(X: Matrix, parts: Model | None) -> Matrix:
    """Check X for a model (None: the default one), unless it encodes X itself."""
    refuse_lazy(X)
    if parts is not None and (
        parts.steps or not parts.is_settled or _encodes_columns(parts.final, X)
    ):
        return X if hasattr(X, "shape") or hasattr(X, "__len__") else np.asarray(X)
    # Trees take missing values only in dense input.
    values = check_features(X, allow_nan=not sparse.issparse(X))
    if sparse.issparse(values):
        return compact_csr(values)
    return values if column_names(X) is None else X


def _encodes_columns(model: Any, X: Matrix) -> bool:
    """Tell whether the trees read some columns of X as categories."""
    option = tree_option(model, "categorical_features")
    if not isinstance(option, str):
        return option is not None
    dtypes = X.dtypes if column_names(X) is not None else ()
    return any(str(dtype).lower().startswith(("categor", "enum")) for dtype in dtypes)
