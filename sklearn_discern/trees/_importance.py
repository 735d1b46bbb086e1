"""Importance as what a model's splits achieve: errors avoided, or separation added."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._base import Findings, atomic
from .._engine.blocks import Rows
from .._input.cases import Cases, check_groups, find_cases
from .._input.columns import category_columns, text_columns
from .._input.containers import column_names, number_of_rows, refuse_lazy
from .._input.features import check_features, compact_csr, match_columns, refuse_text
from .._input.labels import (
    Labels,
    check_labels,
    check_target,
    check_weights,
    locate_labels,
    match_classes,
    scale_weights,
)
from .._input.options import check_choice, check_n_jobs, check_number, listed
from .._input.slicing import as_container
from .._input.table import comparable_values, read_anything, read_table
from .._models.fitting import ignore_keywords
from .._models.inspector import ModelInspector
from .._models.lineage import Columns, trace_columns, trace_sources
from .._models.model import Model, is_fitted, read_model, seeded
from .._models.predictor import AS_FITTED, warn_of_wrong_order
from .._summary import Summary
from .._typing import Array, Matrix, Seed
from ._benefit import Benefits, Plan
from ._boosters import agree, is_booster, measure_booster, spread_sample, unreadable
from ._default_model import fit_default_model
from ._forests import RoutedRows, measure_forest
from ._read_forests import (
    FORESTS,
    SINGLE_TREES,
    bagged_tree,
    draws_rows,
    is_constrained,
    tree_option,
    vote,
)
from ._report import benefit_findings, benefit_summary
from .c45._classifier import C45Classifier


class TreeBenefitImportance(ModelInspector):
    """Feature importance as what the splits of a tree model achieve, by class.

    By default it grows a small forest on any table, and credits each column with how
    much its splits separate the classes' predicted probabilities on out-of-bag rows.
    A split that does harm there is negative. In the rule of Nejad and Gedeon [1]_,
    ``measure="errors"``, the benefit of a node is instead the number of errors that
    the tree would make if the node were a leaf, less the number that its subtree makes.

    Use :meth:`from_estimator` to inspect a model that is already fitted. Read more in
    the :ref:`user guide <tree_benefit>`.

    Parameters
    ----------
    estimator : estimator, default=None
        A :class:`C45Classifier`; one of scikit-learn's classification trees, forests
        or bags of trees; a ``HistGradientBoostingClassifier``,
        ``GradientBoostingClassifier``, ``AdaBoostClassifier``, ``LGBMClassifier`` or
        ``XGBClassifier``; or a pipeline, search or threshold around one of these.
        It is cloned and fitted, unless it is frozen. :meth:`from_estimator` also
        takes a ``lightgbm.Booster`` or an ``xgboost.Booster``. By default, a forest
        of 40 trees on the encoded columns, each grown on half of the cases and on
        about 1,000 rows at most. With ``measure="errors"``, or too few cases to halve,
        it is one entropy tree with at least two rows a leaf.
    measure : {"auto", "errors", "separation"}, default="auto"
        What a split is credited with.

        - "errors": the misclassified rows that it avoids, as in the paper. This
          misleads where a class is rare or single trees hardly beat the majority
          class, and does not apply to boosted trees.
        - "separation": what it adds to the model's separation, which is the mean
          probability of a class on its own rows less that on the other classes'.
          It is 0 for a useless model and 1 for a perfect one, and weighs the
          classes equally.
        - "auto": "errors" for a single tree of your own on its training rows, and
          "separation" everywhere else.
    evaluation : {"auto", "train", "data", "oob"}, default="auto"
        The rows that the benefits are measured on.

        - "train": the training rows. Errors come from the counts stored in the
          trees, and so does separation unless those rows are given. Boosted trees
          store no counts, so the rows given are taken for the training rows.
        - "data": the `X` and `y` given to :meth:`fit`; with a frozen model these
          can be held-out rows.
        - "oob": each tree's out-of-bag rows. Your own model needs a bootstrap, and
          the training rows in their original order. A row is not out of bag if the
          tree drew a copy of it, or another row of its group.
        - "auto": "oob" for separation, wherever that is possible. Otherwise "train"
          if given the training rows or none, else "data". For a frozen booster,
          whose training rows cannot be recognised, "data".
    attribution : {"auto", "subtree", "split"}, default="auto"
        How the benefits of nodes become those of features.

        - "subtree": the paper's rule. A feature gets the benefit of the whole
          subtree at each node that tests it and has no ancestor that does.
        - "split": a feature gets only what its own splits achieve. These benefits
          add up to the model's separation, or to the errors that a tree avoids
          compared with predicting the majority class.
        - "auto": "subtree" for errors on the training rows, else "split".
    columns : {"auto", "input", "encoded"}, default="auto"
        What the results refer to, if a pipeline encodes the columns of `X`.

        - "input": the columns of `X`. A split on an encoded column is a split on
          the column that it came from, so each must come from only one.
        - "encoded": the model's own inputs, unless they are the columns of `X`
          one to one.
        - "auto": "input" for the default model, and for separation where that is
          possible; else "encoded".
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns that the default model reads as categories. "from_dtype" takes
        those of text and of string categories. Names, positions or a boolean mask take
        exactly those columns, and None takes none. Identifiers, dates, lists and free
        text are set aside with a warning. Your own `estimator` gets X as it is.
    confidence : float in (0, 1], default=None
        First prune the trees as C4.5 does [2]_, at this confidence level. C4.5's
        own is 0.25; lower prunes more. The model itself is not changed.
        Boosted trees cannot be pruned.
    classes : array-like of shape (n_classes,), default=None
        For a frozen model, the label of each of its outputs, in order. By default
        its ``classes_``, or for a ``Booster`` the sorted labels of `y`.
    n_features_to_select : int or float, default=None
        The number or fraction of features that :meth:`transform` keeps. By
        default, all. Ties go to the lower column index.
    n_jobs : int, default=None
        The number of threads that measure the trees. Fitting and routing rows
        follow the model's own `n_jobs`.
    random_state : int, RandomState instance or None, default=None
        Seeds the default model, and any `random_state` that an unfrozen
        `estimator` leaves at None.

    Attributes
    ----------
    benefits_ : ndarray of shape (n_features,)
        The signed benefit of each feature. Errors are in rows, where a row counts as
        its sample weight times the model's class weight. Separation is from 0 to 1,
        and is printed and plotted in points out of 100. A forest's trees are averaged,
        and a booster's added.
    benefits_std_ : ndarray of shape (n_features,)
        The standard deviation of the benefits across a forest's trees, which is not
        a standard error. Zero for one tree, and NaN for a booster.
    class_benefits_ : ndarray of shape (n_classes, n_features)
        The errors avoided among each class's rows, which sum to `benefits_`; or the
        separation of each class from the others, which averages to `benefits_` over
        the classes that have rows. With two classes, the separations are equal.
    node_benefits_ : list of ndarray of shape (n_nodes,)
        One array for each tree, indexed as the model numbers its nodes (LightGBM's
        leaves follow its splits): the benefit of each node's subtree or of its own
        split, as `attribution_` says. Zero at leaves and pruned nodes.
    gains_ : ndarray of shape (n_features,)
        The information gain of each feature's splits in bits a training row,
        averaged over the trees. NaN for a booster, and under `monotonic_cst` unless
        the training rows are given.
    min_depths_ : ndarray of shape (n_features,)
        The level of each feature's highest test, 0 at the root, averaged over the
        trees. A tree with no such test counts as its own depth. Infinite for a
        feature that no tree tests.
    feature_importances_ : ndarray of shape (n_features,)
        The benefits clipped at zero and scaled to sum to 1, or all zero.
        ``SelectFromModel`` and ``RFE`` need one for each column of `X`: for a
        pipeline that encodes columns, set ``columns="input"``.
    importance_names_ : ndarray of shape (n_features,)
        The names of the features above: the columns of `X` or the encoded columns,
        as `columns` says.
    ranking_ : ndarray of shape (n_features,)
        The rank of each feature by its signed benefit; 1 is the most important.
    support_ : ndarray of shape (n_features,)
        Whether each feature is selected.
    measure_ : str
        The measure that was used: "errors" or "separation".
    evaluation_ : str
        The evaluation that was used: "train", "data" or "oob".
    attribution_ : str
        The attribution that was used: "subtree" or "split".
    estimator_ : estimator
        The fitted model, unpruned. The default one is a pipeline that takes X as it is.
    classes_ : ndarray of shape (n_classes,)
        The model's class labels.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if `X` has string column names.

    See Also
    --------
    SeparationImportance : Shares of the separation for any classifier, with intervals.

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
    >>> selector = TreeBenefitImportance(n_features_to_select=2, random_state=0)
    >>> selector.fit(X, y).get_support(indices=True), selector.evaluation_
    (array([2, 3]), 'oob')

    A single tree of your own is measured as in the paper:

    >>> tree = DecisionTreeClassifier(criterion="entropy", max_depth=3, random_state=0)
    >>> TreeBenefitImportance(tree).fit(X, y).benefits_
    array([ 0.,  0.,  2., 96.])
    >>> tree = tree.fit(X, y)
    >>> TreeBenefitImportance.from_estimator(tree, attribution="split").benefits_
    array([ 0.,  0.,  2., 94.])
    >>> from sklearn.ensemble import HistGradientBoostingClassifier
    >>> booster = HistGradientBoostingClassifier(max_iter=20).fit(X[::2], y[::2])
    >>> benefit = TreeBenefitImportance.from_estimator(booster, X[1::2], y[1::2])
    >>> benefit.measure_, benefit.benefits_[2:].round(1)
    ('separation', array([0.6, 0.2]))
    """

    _remarks: tuple[str, ...] = ()  # on the rows and columns, for the summary
    _stand_ins: list[Array]  # the leaf maps of pruned trees, as pickles name them

    def __init__(
        self,
        estimator: Any = None,
        *,
        measure: str = "auto",
        evaluation: str = "auto",
        attribution: str = "auto",
        columns: str = "auto",
        categorical_features: Any = "from_dtype",
        confidence: float | None = None,
        classes: Matrix = None,
        n_features_to_select: float | None = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.measure = measure
        self.evaluation = evaluation
        self.attribution = attribution
        self.columns = columns
        self.categorical_features = categorical_features
        self.confidence = confidence
        self.classes = classes
        self.n_features_to_select = n_features_to_select
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic
    def fit(
        self,
        X: Matrix,
        y: Matrix,
        sample_weight: Matrix = None,
        *,
        groups: Matrix = None,
        **fit_params: Any,
    ) -> Self:
        """Fit the model, unless it is frozen, and measure the benefit of each feature.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows as the model takes them: for the default one, any table. May be None
            for a frozen tree or forest.
        y : array-like of shape (n_samples,)
            Their class labels, or None if `X` is.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights, in fitting the model and in measuring it.
        groups : array-like of shape (n_samples,), default=None
            What each row belongs to, such as a patient. A group is out of bag only as
            a whole. They also go to an `estimator` that splits by them.
        **fit_params : dict
            Passed to the `fit` of an unfrozen `estimator`: as it requests them, if
            metadata routing is on.

        Returns
        -------
        self : object
            The fitted inspector.
        """
        given = self._check_options()
        X, y, weights = self._check_data(given, X, y, sample_weight)
        self._remarks, self._aside = (), {}
        if given is None:
            ignore_keywords(fit_params)
            self._inspect_default_model(X, y, weights, groups)
            return self
        if X is not None:
            groups = check_groups(groups, len(y))[0]
            check_labels(y, len(y), weights, min_rows=1)
        if self._is_frozen and X is not None:
            ignore_keywords(fit_params)
            seen = check_labels(y, len(y), min_rows=1).classes
            model = self._read_frozen(X, seen, self.classes)
        else:
            model = self._fit_model(given, X, y, weights, fit_params, groups)
        self._check_model(model.final)
        self.classes_, self._has_categories = model.classes, bool(text_columns(X))
        # A frozen model, or a frozen last step, is its own clone.
        fitted_here = model.final is not given.final
        if is_booster(model.final):
            self._inspect_booster(model, X, y, weights, groups, fitted_here)
        else:
            self._inspect_forest(model, X, y, weights, groups, fitted_here)
        return self

    def summary(self) -> Summary:
        """Tabulate the benefits, best feature first, and then by class.

        Returns
        -------
        summary : Summary
            The table of features, with a section "Benefit by class".
        """
        check_is_fitted(self)
        return benefit_summary(self, self._model, self._remarks)

    def _findings(self) -> Findings:
        return benefit_findings(self)._replace(on_input=self._one_to_one)

    def _predict(self, X: Matrix) -> Array:
        """Return the labels that the model gives once pruned by `confidence`."""
        check_is_fitted(self)
        model = self._model
        X = _check_model_input(X, model)
        if not self._stand_ins:
            return model.predict(X)
        match_columns(self, X, reset=False)
        votes = vote(model.final, model.transform(X), self._stand_ins)
        return self.classes_[votes.argmax(axis=1)]

    def _check_options(self) -> Model | None:
        """Check the parameters, and read the model if one is given."""
        check_choice(self.measure, "measure", ("auto", "errors", "separation"))
        check_choice(self.columns, "columns", ("auto", "input", "encoded"))
        check_choice(self.evaluation, "evaluation", ("auto", "train", "data", "oob"))
        check_choice(self.attribution, "attribution", ("auto", "subtree", "split"))
        if self.confidence is not None:
            check_number(self.confidence, "confidence", 0, 1, closed="right")
        self._check_shared_parameters()
        check_n_jobs(self.n_jobs)
        check_random_state(self.random_state)
        if self.estimator is None:
            return None
        given = read_model(seeded(self.estimator, self.random_state))
        if given.is_settled:  # refuse before a long fit
            self._check_model(given.final)
        return given

    def _check_model(self, model: Any) -> None:
        """Refuse a model, fitted or not, that cannot be measured as the options ask."""
        _check_supported(model)
        name = type(model).__name__
        if is_booster(model) and (self.measure == "errors" or self.confidence):
            raise ValueError(
                f"The trees of a {name} correct one another, so one tree has no errors "
                "to count or to prune by. Use measure='separation' and confidence=None."
            )
        if self.evaluation == "oob" and not draws_rows(model):
            raise ValueError(
                f"evaluation='oob' needs a bootstrap, and the {name} draws none. Use a "
                "forest or BaggingClassifier with bootstrap=True, or pass held-out "
                "rows: TreeBenefitImportance.from_estimator(model, X_test, y_test)."
            )

    def _check_data(
        self, given: Model | None, X: Matrix, y: Matrix, sample_weight: Matrix
    ) -> tuple[Matrix, Matrix, Array | None]:
        """Return the checked X, y and weights, which may all be None."""
        if self.classes is not None and (X is None or not self._is_frozen):
            raise ValueError(
                "classes names the outputs of a fitted model, for the labels in y. Use "
                "TreeBenefitImportance.from_estimator(model, X, y, classes=...), or "
                "leave it out."
            )
        if X is None:
            if not self._is_frozen or y is not None or sample_weight is not None:
                raise ValueError(
                    "X is None. Only a fitted model can be inspected without rows, "
                    "and then without y or sample_weight: "
                    "TreeBenefitImportance.from_estimator(model)."
                )
            if given is not None and is_booster(given.final):
                raise ValueError(
                    f"A {given.name} stores no counts of the classes, so tree benefit "
                    "needs rows, best held out: "
                    "TreeBenefitImportance.from_estimator(model, X_test, y_test)."
                )
            return None, None, None
        X = _check_model_input(X, given)
        n_rows = number_of_rows(X)
        return X, check_target(y, n_rows), check_weights(sample_weight, n_rows)

    def _inspect_default_model(
        self, X: Matrix, y: Array, weights: Array | None, groups: Matrix
    ) -> None:
        """Read the table, fit the default model to it, and measure that."""
        table = read_table(X, self.categorical_features)
        labels = check_labels(y, len(y), weights, min_rows=1)
        cases = find_cases(table.values, labels.codes, groups, labels.weights)
        pipeline, rows, out_of_bag = fit_default_model(
            table, labels, cases, self.random_state, as_forest=self.measure != "errors"
        )
        model = self._keep(read_model(pipeline), X)
        if out_of_bag is None:
            self._check_model(model.final)
        self.classes_ = labels.classes
        self._settle("separation", "train" if out_of_bag is None else "oob")
        columns = Columns(self._user_names(model), model.first.sources_)
        if self.columns == "encoded":
            columns = trace_columns(model, columns.names)
        if columns.sources is not None:
            self._keep_columns(table)
        case_notes = cases.notes() if self.evaluation_ == "oob" else []
        self._remarks = (*table.notes(), *case_notes)
        routed = RoutedRows(model.final, rows, out_of_bag)
        found = measure_forest(
            model.final, routed, self._plan(model, columns), self.n_jobs
        )
        self._store(found, columns)

    def _inspect_booster(
        self,
        model: Model,
        X: Matrix,
        y: Array,
        weights: Array | None,
        groups: Matrix,
        fitted_here: bool,
    ) -> None:
        """Measure the separation that a user's boosted trees give the rows."""
        self._settle("separation", "train" if fitted_here else "data")
        columns, rows = self._name_columns(model), _model_rows(model, X, y, weights)
        _check_two_classes(rows, self.classes_)
        found = measure_booster(model, rows, self._plan(model, columns), self.n_jobs)
        if self.classes is None and model.own_classes is None:
            self._remarks = warn_of_wrong_order(
                read_model(model.final, model.classes),
                as_container(rows.X),
                Labels(model.classes, rows.codes, rows.row_weights),
                _find_cases(X, rows, weights, groups).ids,
            )
        self._store(found, columns)

    def _inspect_forest(
        self,
        model: Model,
        X: Matrix,
        y: Array,
        weights: Array | None,
        groups: Matrix,
        fitted_here: bool,
    ) -> None:
        """Measure a user's tree or forest, on the best rows that there are."""
        forest = model.final
        routed = (
            None if X is None else RoutedRows(forest, _model_rows(model, X, y, weights))
        )
        is_training = routed is None or fitted_here or routed.are_training_rows
        is_papers = isinstance(forest, SINGLE_TREES) and (
            is_training or self.evaluation == "train"
        )
        evaluation = "train" if is_training else "data"
        if routed and draws_rows(forest) and self.measure != "errors":
            evaluation = evaluation if routed.out_of_bag_obstacle() else "oob"
        self._settle("errors" if is_papers else "separation", evaluation)
        self._check_rows(forest, routed)
        if self.evaluation_ == "train" and not is_training:
            routed = None  # the counts stored in the trees must do
        if routed and self.evaluation_ == "oob":
            cases = _find_cases(X, routed.rows, weights, groups)
            self._remarks = tuple(routed.find_out_of_bag(cases))
        columns = self._name_columns(model)
        found = measure_forest(forest, routed, self._plan(model, columns), self.n_jobs)
        self._store(found, columns)

    def _settle(self, measure: str, evaluation: str) -> None:
        """Set the measure, evaluation and attribution, given what "auto" stands for."""
        self.measure_ = measure if self.measure == "auto" else self.measure
        self.evaluation_ = evaluation if self.evaluation == "auto" else self.evaluation
        is_papers = self.measure_ == "errors" and self.evaluation_ == "train"
        attribution = "subtree" if is_papers else "split"
        self.attribution_ = (
            attribution if self.attribution == "auto" else self.attribution
        )

    def _check_rows(self, forest: Any, routed: RoutedRows | None) -> None:
        """Refuse rows, or the lack of them, on which a forest cannot be measured."""
        evaluation = self.evaluation_
        if routed is None and evaluation != "train":
            raise ValueError(
                f"evaluation={evaluation!r} needs rows: pass X and y, or use "
                "evaluation='train' to read the counts stored in the trees."
            )
        obstacle = routed and evaluation == "oob" and routed.out_of_bag_obstacle()
        if obstacle:
            raise ValueError(obstacle)
        needs_counts = is_constrained(forest) and (
            evaluation == "train" or self.confidence
        )
        if needs_counts and not (routed and routed.are_training_rows):
            raise ValueError(
                "monotonic_cst alters the counts stored in a tree, so pruning and "
                "evaluation='train' need the X, y and sample_weight that the model was "
                "fitted on, in the same order. Pass those, or pass held-out rows with "
                "evaluation='data' and confidence=None."
            )
        if routed and self.measure_ == "separation":
            _check_two_classes(routed.rows, self.classes_)
            X = spread_sample(routed.rows)
            if not agree(vote(forest, X, []), forest.predict_proba(X)):
                raise unreadable(
                    forest, "its trees do not average to its own probabilities"
                )

    def _name_columns(self, model: Model) -> Columns:
        """Name the results. Here many inputs of the model may share one source."""
        names = self._user_names(model)
        by_input = self.columns == "input" or (
            self.columns == "auto" and self.measure_ == "separation"
        )
        sources = trace_sources(model, len(names)) if by_input else None
        columns = (
            trace_columns(model, names) if sources is None else Columns(names, sources)
        )
        if self.columns == "input" and columns.sources is None:
            raise ValueError(
                "columns='input' needs each input of the model to come from one column "
                "of X, but a step of this pipeline mixes columns, as PCA does, or does "
                "not name its outputs after its inputs. Use columns='encoded', or "
                "SeparationImportance, which reports on the columns of X for any model."
            )
        return columns

    def _plan(self, model: Model, columns: Columns) -> Plan:
        """Gather the settled options for the routines that measure."""
        return Plan(
            self.measure_,
            self.evaluation_,
            self.attribution_,
            self.confidence,
            np.arange(model.width) if columns.sources is None else columns.sources,
            len(columns.names),
        )

    def _store(self, found: Benefits, columns: Columns) -> None:
        """Set the fitted attributes, and rank the features by their signed benefits."""
        self.benefits_, self.benefits_std_ = found.benefits, found.spread
        self.class_benefits_ = found.class_benefits
        self.node_benefits_ = found.node_benefits
        self.gains_, self.min_depths_ = found.gains, found.min_depths
        self._stand_ins = found.leaf_maps
        positive = np.maximum(self.benefits_, 0)
        importances = positive / (positive.sum() or 1)
        self._set_model_importances(importances, columns, ranked_by=self.benefits_)


def _check_supported(model: Any) -> None:
    """Refuse a model, fitted or not, that is not made of classification trees."""
    name, member = type(model).__name__, None
    if isinstance(model, BaggingClassifier):
        member = bagged_tree(getattr(model, "estimators_", [model.estimator])[0])
    elif isinstance(model, AdaBoostClassifier):
        member = model.estimator
    of_trees = isinstance(member, DecisionTreeClassifier | None)
    if not (of_trees and (isinstance(model, FORESTS) or is_booster(model))):
        name += "" if of_trees else f" of {type(member).__name__}"
        raise TypeError(
            f"Tree benefit cannot inspect {name}. It reads C45Classifier, LightGBM, "
            "XGBoost, and scikit-learn's classifying trees, forests and boosters, but "
            "no regressor, and nothing that wraps other models and changes their "
            "predictions. For any other classifier use SeparationImportance, and for a "
            "regressor sklearn.inspection.permutation_importance."
        )
    if getattr(model, "n_outputs_", 1) > 1:
        raise ValueError(
            f"The {name} is multi-output, but tree benefit counts the errors of "
            "one label. Fit a model for each column of y, and inspect each."
        )


def _check_model_input(X: Matrix, model: Model | None) -> Matrix:
    """Check X for a model (None: the default one), unless it encodes X itself."""
    refuse_lazy(X)
    if (
        model is None
        or model.steps
        or not model.is_settled
        or _encodes_columns(model.final, X)
    ):
        return X if hasattr(X, "shape") or hasattr(X, "__len__") else np.asarray(X)
    if is_fitted(model.final):
        refuse_text(X, advice=AS_FITTED)
    # scikit-learn's trees take missing values only in dense input.
    values = check_features(
        X, allow_nan=is_booster(model.final) or not sparse.issparse(X)
    )
    if sparse.issparse(values):
        return compact_csr(values)
    return values if column_names(X) is None else X


def _encodes_columns(model: Any, X: Matrix) -> bool:
    """Tell whether the trees read some columns as categories. Refuse other text."""
    option = tree_option(model, "categorical_features")
    if isinstance(model, C45Classifier) or not isinstance(option, str | None):
        return True
    if column_names(X) is None or (option is None and not is_booster(model)):
        return False
    if coded := category_columns(X):
        advice = AS_FITTED if is_fitted(model) else 'Convert it by astype("category").'
        refuse_text(X, skip=coded, advice=advice)
    return bool(coded)


def _model_rows(model: Model, X: Matrix, y: Array, weights: Array | None) -> Rows:
    """Return the rows as the final model sees them, labelled by its own classes."""
    # A row of zero weight keeps its class, which class_weight="balanced" counts.
    classes, codes, _ = check_labels(y, len(y), min_rows=1)
    match_classes(classes[np.bincount(codes, weights) > 0], model.classes, needed=1)
    codes = locate_labels(classes, model.classes)[codes]
    X = model.transform(X)
    X = X.tocsr() if sparse.issparse(X) else X
    return Rows(X, codes, len(model.classes), *scale_weights(weights))


def _find_cases(X: Matrix, rows: Rows, weights: Array | None, groups: Matrix) -> Cases:
    """Find the groups, and the copies among the user's rows, or their texts."""
    X = as_container(X)
    table = read_anything(as_container(rows.X) if isinstance(X, list) else X)
    return find_cases(comparable_values(table), rows.codes, groups, weights)


def _check_two_classes(rows: Rows, classes: Array) -> None:
    """Refuse rows in which the model knows only one class."""
    present = np.unique(rows.codes[(rows.codes >= 0) & (rows.row_weights > 0)])
    if len(present) < 2:
        raise ValueError(
            f"y has only 1 class that the model knows ({listed(classes[present])}), "
            "and separation needs two. Encode y as it was when the model was fitted."
        )
