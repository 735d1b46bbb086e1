"""Importance as what a model's splits achieve: errors avoided, or separation added."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from .._base import Findings, atomic
from .._input.cases import Cases, check_groups
from .._input.columns import text_columns
from .._input.containers import number_of_rows
from .._input.features import match_columns
from .._input.labels import Labels, check_labels, check_target, model_labels
from .._input.options import check_n_jobs
from .._input.slicing import as_container
from .._models.class_order import warn_of_wrong_order
from .._models.fitting import ignore_keywords
from .._models.inspector import ModelInspector
from .._models.lineage import Columns, trace_columns, trace_sources
from .._models.model import Model, read_model, seeded
from .._summary import Summary
from .._typing import Array, Matrix, Seed
from ._checks import (
    check_model_input,
    check_options_apply,
    check_two_classes,
    check_votes,
    model_rows,
    related_rows,
    spread_sample,
    warn_of_misleading_errors,
)
from ._counting import Counter, counter_for
from ._default_tree import fit_default_tree
from ._measures import Benefits, Plan, measure_booster, measure_forest
from ._options import Options, resolve
from ._read_boosters import is_booster, read_booster
from ._read_forests import is_constrained, vote, weight_of_a_draw
from ._report import BenefitReport


class TreeBenefitImportance(ModelInspector):
    """Feature importance as what the splits of a tree model achieve, by class.

    The benefit of a node is the number of errors that the tree would make if the
    node were a leaf, less the number that its subtree makes (Nejad and Gedeon
    [1]_). For boosted trees, and where a class is rare, it is measured instead by
    how much the node's split separates the classes' predicted probabilities. Either
    is measured on training, held-out or out-of-bag rows, and is negative where a
    split does harm.

    Use :meth:`from_estimator` to inspect a model that is already fitted.

    Parameters
    ----------
    estimator : estimator, default=None
        A :class:`C45Classifier`; one of scikit-learn's classification trees, forests
        or bags of trees; a ``HistGradientBoostingClassifier``,
        ``GradientBoostingClassifier``, ``AdaBoostClassifier``, ``LGBMClassifier`` or
        ``XGBClassifier``; or a pipeline, search or threshold around one of these.
        It is cloned and fitted, unless it is frozen. :meth:`from_estimator` also
        takes a ``lightgbm.Booster`` or an ``xgboost.Booster``. By default, an entropy
        tree with at least two rows a leaf, on the rescaled columns that vary.
    measure : {"auto", "errors", "separation"}, default="auto"
        What a split is credited with.

        - "errors": the misclassified rows that it avoids, as in the paper. This
          misleads where a class is rare or single trees hardly beat the majority
          class, and does not apply to boosted trees.
        - "separation": what it adds to the model's separation, which is the mean
          probability of a class on its own rows less that on the other classes'.
          It is 0 for a useless model and 1 for a perfect one, and weighs the
          classes equally.
        - "auto": "separation" for boosted trees, else "errors".
    evaluation : {"auto", "train", "data", "oob"}, default="auto"
        The rows that the benefits are measured on.

        - "train": the training rows. Errors come from the counts stored in the
          trees, and so does separation unless those rows are given. Boosted trees
          store no counts, so the rows given are taken for the training rows.
        - "data": the `X` and `y` given to :meth:`fit`; with a frozen model these
          can be held-out rows.
        - "oob": each tree's out-of-bag rows. It needs a bootstrap, and the
          training rows in their original order. A row is not out of bag if the tree
          drew a copy of it, or another row of its group.
        - "auto": "train" if given the training rows or none, else "data". For a
          frozen booster, whose training rows cannot be recognised, "data".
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
        - "auto": "input" for separation, where that is possible; else "encoded".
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
        Seeds the default tree, and any `random_state` that an unfrozen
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
        The fitted model, unpruned.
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

    _is_in_bag = False  # whether separation is that of each tree on its own rows
    _remarks: tuple[str, ...] = ()

    def __init__(
        self,
        estimator: Any = None,
        *,
        measure: str = "auto",
        evaluation: str = "auto",
        attribution: str = "auto",
        columns: str = "auto",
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
            Rows as the model takes them. May be None for a frozen tree or forest.
        y : array-like of shape (n_samples,)
            Their class labels, or None if `X` is.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights, in fitting the model and in measuring it.
        groups : array-like of shape (n_samples,), default=None
            What each row belongs to, such as a patient. They count for
            ``evaluation="oob"``, and go to an `estimator` that splits by them.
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
        if X is not None:
            groups = check_groups(groups, len(y))[0]
        if given is None:
            ignore_keywords(fit_params)
            tree = fit_default_tree(X, model_labels(y), weights, self.random_state)
            model = self._adopt(tree, X, y)
        elif self._is_frozen and X is not None:
            ignore_keywords(fit_params)
            seen = check_labels(y, len(y), min_rows=1).classes
            model = self._read_frozen(X, seen, self.classes)
        else:
            model = self._fit_model(given, X, y, weights, fit_params, groups)
        check_options_apply(model.final, self._options)
        self.classes_, self._has_categories = model.classes, bool(text_columns(X))
        # A frozen model, or a frozen last step, is its own clone.
        fitted_here = given is None or model.final is not given.final
        self._measure(model, X, y, weights, groups, fitted_here)
        return self

    def summary(self) -> Summary:
        """Tabulate the benefits, best feature first, and then by class.

        Returns
        -------
        summary : Summary
            The table of features, with a section "Benefit by class".
        """
        check_is_fitted(self)
        return self._report.summary()

    @property
    def _report(self) -> BenefitReport:
        is_pruned = bool(self._stand_ins)
        return BenefitReport(
            self, self._model, self._is_in_bag, is_pruned, self._remarks
        )

    @property
    def _options(self) -> Options:
        return Options(*(getattr(self, name) for name in Options._fields))

    def _findings(self) -> Findings:
        return self._report.findings()._replace(on_input=self._one_to_one)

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
        votes = vote(model.final, model.transform(X), self._stand_ins)
        return self.classes_[votes.argmax(axis=1)]

    def _check_options(self) -> Model | None:
        """Check the parameters, and read the model if one is given."""
        self._options.check()
        self._check_shared_parameters()
        check_n_jobs(self.n_jobs)
        check_random_state(self.random_state)
        if self.estimator is None:
            check_options_apply(DecisionTreeClassifier(), self._options)
            return None
        given = read_model(seeded(self.estimator, self.random_state))
        if given.is_settled:  # refuse before a long fit
            check_options_apply(given.final, self._options)
        return given

    def _check_data(
        self, given: Model | None, X: Matrix, y: Matrix, sample_weight: Matrix
    ) -> tuple[Matrix, Matrix, Array | None]:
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
        X = check_model_input(X, given)
        n_rows = number_of_rows(X)
        y = check_target(y, n_rows, multilabel=True)
        if y.ndim > 1:
            raise ValueError(
                f"y should be a 1d array; got shape {y.shape}. Tree benefit counts the "
                "errors of one label: for a multi-output y, fit a model for each "
                "column; for a one-hot y, pass y.argmax(axis=1)."
            )
        return X, y, check_labels(y, n_rows, sample_weight, min_rows=1).weights

    def _measure(
        self,
        model: Model,
        X: Matrix,
        y: Array,
        weights: Array | None,
        groups: Matrix,
        fitted_here: bool,
    ) -> None:
        """Settle the options, measure the trees and store the results."""
        final, is_boosted = model.final, is_booster(model.final)
        settle = partial(resolve, self._options, is_boosted=is_boosted)
        options = settle(on_training_rows=fitted_here or X is None)
        columns, rows = self._name_columns(model, options.columns), None
        # The counts stored in the trees give the errors on the training rows.
        is_stored = options.measure == "errors" and options.evaluation == "train"
        if X is not None and (is_constrained(final) or not is_stored):
            rows = model_rows(model, X, y, weights)
            if options.measure == "separation":
                check_two_classes(rows, self.classes_)
        self._is_in_bag, self._remarks = False, ()
        if is_boosted and rows is not None:  # without rows, a booster was refused
            booster = read_booster(model, spread_sample(rows))
            plan = _plan(options, model, columns)
            found = measure_booster(booster, rows, plan, self.n_jobs)
            if self.classes is None and model.own_classes is None:
                self._remarks = warn_of_wrong_order(
                    read_model(final, model.classes),
                    as_container(rows.X),
                    Labels(model.classes, rows.codes, rows.row_weights),
                    related_rows(X, rows, weights, groups).ids,
                )
        else:
            counter = None if rows is None else Counter(final, rows)
            is_open = self.evaluation == "auto" and options.evaluation == "data"
            if counter is not None and is_open:
                options = settle(on_training_rows=counter.has_training_rows)
            counter = counter_for(final, counter, options, fitted_here)
            cases = None
            if rows is not None and options.evaluation == "oob":
                cases = related_rows(X, rows, weights, groups)
            plan = _plan(options, model, columns)
            found = self._measure_forest(final, counter, cases, plan)
        self._store(found, options, columns)

    def _measure_forest(
        self, model: Any, counter: Counter | None, cases: Cases | None, plan: Plan
    ) -> Benefits:
        self._is_in_bag = counter is None and plan.measure == "separation"
        if counter is not None and plan.measure == "separation":
            check_votes(model, counter.rows)
        costs: Array | float = weight_of_a_draw(model)
        if counter is not None and plan.evaluation != "train":
            costs = counter.error_costs(self.classes_, oob=plan.evaluation == "oob")
        if counter is not None and cases is not None:
            self._remarks = tuple(counter.keep_together(cases))
        found = measure_forest(model, counter, costs, plan, self.n_jobs)
        if plan.measure == "errors":
            is_training = plan.evaluation == "train"
            warn_of_misleading_errors(found.errors, self.classes_, is_training)
        return found

    def _name_columns(self, model: Model, wanted: str) -> Columns:
        """Name the results. Here many inputs of the model may share one source."""
        names = self._user_names(model)
        sources = trace_sources(model, len(names)) if wanted == "input" else None
        if sources is not None:
            return Columns(names, sources)
        columns = trace_columns(model, names)
        if self.columns == "input" and columns.sources is None:
            raise ValueError(
                "columns='input' needs each input of the model to come from one column "
                "of X, but a step of this pipeline mixes columns, as PCA does, or does "
                "not name its outputs after its inputs. Use columns='encoded', or "
                "SeparationImportance, which reports on the columns of X for any model."
            )
        return columns

    def _store(self, found: Benefits, options: Options, columns: Columns) -> None:
        self.measure_, self.evaluation_ = options.measure, options.evaluation
        self.attribution_ = options.attribution
        self.benefits_, self.benefits_std_ = found.benefits, found.spread
        self.class_benefits_ = found.class_benefits
        self.node_benefits_ = found.node_benefits
        self.gains_, self.min_depths_ = found.gains, found.min_depths
        self._stand_ins = found.stand_ins
        positive = np.maximum(self.benefits_, 0)
        importances = positive / (positive.sum() or 1)
        self._set_model_importances(importances, columns, ranked_by=self.benefits_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan |= self.estimator is None
        return tags


def _plan(options: Options, model: Model, columns: Columns) -> Plan:
    sources = columns.sources
    return Plan(
        options.measure,
        options.evaluation,
        options.attribution,
        options.confidence,
        np.arange(model.width) if sources is None else sources,
        len(columns.names),
    )
