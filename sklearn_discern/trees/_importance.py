"""Importance as what a model's splits achieve: errors avoided, or separation added."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from .._base import Findings, atomic
from .._engine.blocks import Rows
from .._input.containers import number_of_rows
from .._input.features import match_columns, text_columns
from .._input.labels import check_labels, check_target, model_labels
from .._input.options import check_choice, check_n_jobs, check_number
from .._models.inspector import ModelInspector
from .._models.lineage import Columns, trace_columns, trace_sources
from .._models.model import Model, read_model, seeded
from .._summary import Summary
from .._typing import Array, Matrix, Seed
from ._checks import (
    check_model_input,
    check_supported,
    check_two_classes,
    check_votes,
    model_rows,
    spread_sample,
    warn_of_misleading_errors,
)
from ._counting import Counter
from ._default_tree import fit_default_tree
from ._measures import Measures, Options, measure_booster, measure_forest
from ._read_boosters import is_booster, read_booster
from ._read_forests import (
    draws_of,
    is_constrained,
    tree_option,
    vote,
    weight_of_a_draw,
)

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
        It is cloned and fitted, unless it is frozen. By default, an entropy tree
        with at least two rows a leaf, on the rescaled columns that are not constant.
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
          training rows in their original order.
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
        its sample weight times the model's class weight. Separation is on its own
        scale, from 0 to 1. A forest's trees are averaged, and a booster's added.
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

    def __init__(
        self,
        estimator: Any = None,
        *,
        measure: str = "auto",
        evaluation: str = "auto",
        attribution: str = "auto",
        columns: str = "auto",
        confidence: float | None = None,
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
        self.n_features_to_select = n_features_to_select
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic
    def fit(
        self, X: Matrix, y: Matrix, sample_weight: Matrix = None, **fit_params: Any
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
        if given is None:
            tree = fit_default_tree(X, model_labels(y), weights, self.random_state)
            model = self._adopt(tree, X, y)
        else:
            model = self._fit_model(given, X, y, weights, fit_params)
        final, self.classes_ = model.final, model.classes
        self._check_model(final)
        self.measure_ = self.measure
        if self.measure == "auto":
            self.measure_ = "separation" if is_booster(final) else "errors"
        self._has_categories = self.measure_ != "errors" and bool(text_columns(X))
        columns = self._choose_columns(model)

        # A frozen model, or a frozen last step, is its own clone.
        fitted_here = given is None or final is not given.final
        self.evaluation_ = self.evaluation
        if self.evaluation == "auto" and (fitted_here or X is None):
            self.evaluation_ = "train"
        needs_rows = X is not None and self._needs_rows(final)
        rows = model_rows(model, X, y, weights) if needs_rows else None
        if rows is not None and self.measure_ == "separation":
            check_two_classes(rows, self.classes_)
        if is_booster(final):
            measures = self._measure_booster(final, rows, columns)
        else:
            measures = self._measure_forest(final, rows, columns, fitted_here)
        self._store(measures, columns)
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
        if not is_booster(self._model.final):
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
        model, in_errors = self._model, self.measure_ == "errors"
        what = "Errors avoided" if in_errors else "Separation added"
        notes = [
            f"{what} on {self._rows_measured} (evaluation={self.evaluation_!r}).",
            f"{_CREDIT[self.attribution_]} (attribution={self.attribution_!r}).",
        ]
        if self._n_averaged > 1:
            notes.append(f"Mean and spread over {self._n_averaged} trees.")
        if self._stand_ins:
            notes.append(f"Pruned as by C4.5 (confidence={self.confidence}).")
        return notes + (self._error_notes(model) if in_errors else self._sum_notes())

    def _error_notes(self, model: Model) -> list[str]:
        notes = []
        if tree_option(model.final, "class_weight") is not None:
            notes.append("Rows are weighted by the model's class_weight.")
        if any(hasattr(wrapper, "response_method") for wrapper in model.wrappers):
            notes.append(
                "Errors are those of each tree's likeliest class, whatever the model's "
                "threshold. measure='separation' does not depend on a threshold."
            )
        if self.attribution_ == "split" and self.benefits_.sum() < 0:
            notes.append(
                "On these rows a tree does worse than the majority class, so the "
                "ranking may mislead. Try measure='separation'."
            )
        return notes

    def _sum_notes(self) -> list[str]:
        notes = ["The unit is separation, from 0 (useless) to 1: 0.01 is one point."]
        if self.attribution_ == "split":
            notes.append(
                f"The benefits add up to a separation of {self.benefits_.sum():z.4f}, "
                f"or {100 * self.benefits_.sum():z.1f} points out of 100."
            )
        if self.evaluation_ == "train":
            notes.append("Training rows reward overfitting: prefer held-out rows.")
        return notes

    @property
    def _rows_measured(self) -> str:
        in_bag = self._is_in_bag and len(self.node_benefits_) > 1
        return "each tree's training rows" if in_bag else _ROWS[self.evaluation_]

    @property
    def _n_averaged(self) -> int:
        return 1 if is_booster(self._model.final) else len(self.node_benefits_)

    def _findings(self) -> Findings:
        what = "separation added (0 to 1; 0.01 is one point)"
        if self.measure_ == "errors":
            per_tree = " per tree" if self._n_averaged > 1 else ""
            what = f"errors avoided{per_tree} (rows)"
        label = f"{what}\non {self._rows_measured}, attribution={self.attribution_!r}"
        return self._model_findings(
            self.benefits_, label, by_class=self.class_benefits_, class_label=label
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
        votes = vote(model.final, model.transform(X), self._stand_ins)
        return self.classes_[votes.argmax(axis=1)]

    def _check_options(self) -> Model | None:
        """Check the parameters, and read the model if one is given."""
        check_choice(self.measure, "measure", ("auto", "errors", "separation"))
        check_choice(self.columns, "columns", ("auto", "input", "encoded"))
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
        if is_booster(model) and (self.measure == "errors" or self.confidence):
            raise ValueError(
                f"The trees of a {type(model).__name__} correct one another, so one "
                "tree has no errors to count or to prune by. Use "
                "measure='separation' and confidence=None."
            )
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
    ) -> tuple[Matrix, Matrix, Array | None]:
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
        return X, y, check_labels(y, n_rows, sample_weight, min_rows=1).weights

    def _choose_columns(self, model: Model) -> Columns:
        """Name the results. Here many inputs of the model may share one source."""
        names = self._user_names(model)
        by_input = self.columns == "auto" and self.measure_ == "separation"
        if by_input or self.columns == "input":
            sources = trace_sources(model, len(names))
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

    def _needs_rows(self, model: Any) -> bool:
        """Tell whether rows can give more than the counts stored in the trees."""
        is_stored = self.evaluation_ == "train" and self.measure_ == "errors"
        return not is_stored or is_constrained(model)

    def _settle(self, model: Any, columns: Columns) -> Options:
        """Choose the attribution, once the measure and the evaluation are chosen."""
        self.attribution_ = self.attribution
        if self.attribution == "auto":
            is_papers = self.measure_ == "errors" and self.evaluation_ == "train"
            self.attribution_ = "subtree" if is_papers else "split"
        sources = columns.sources
        return Options(
            self.measure_,
            self.evaluation_,
            self.attribution_,
            self.confidence,
            np.arange(model.n_features_in_) if sources is None else sources,
            len(columns.names),
        )

    def _measure_booster(
        self, model: Any, rows: Rows | None, columns: Columns
    ) -> Measures:
        if rows is None:
            raise ValueError(
                f"A {type(model).__name__} stores no counts of the classes, so tree "
                "benefit needs rows, best held out: "
                "TreeBenefitImportance.from_estimator(model, X_test, y_test)."
            )
        if self.evaluation_ == "auto":
            self.evaluation_ = "data"
        self._is_in_bag = False
        booster = read_booster(model, spread_sample(rows))
        return measure_booster(booster, rows, self._settle(model, columns), self.n_jobs)

    def _measure_forest(
        self, model: Any, rows: Rows | None, columns: Columns, fitted_here: bool
    ) -> Measures:
        counter = self._choose_rows(model, rows, fitted_here)
        self._is_in_bag = counter is None and self.measure_ == "separation"
        if counter is not None and self.measure_ == "separation":
            check_votes(model, counter.rows)
        costs: Array | float = weight_of_a_draw(model)
        if counter is not None and self.evaluation_ != "train":
            costs = counter.error_costs(self.classes_, oob=self.evaluation_ == "oob")
        options = self._settle(model, columns)
        measures = measure_forest(model, counter, costs, options, self.n_jobs)
        if self.measure_ == "errors":
            is_training = self.evaluation_ == "train"
            warn_of_misleading_errors(measures.errors, self.classes_, is_training)
        return measures

    def _choose_rows(
        self, model: Any, rows: Rows | None, fitted_here: bool
    ) -> Counter | None:
        """Settle the evaluation, and route the rows unless stored counts must do."""
        if rows is None and self.evaluation_ != "train":
            raise ValueError(
                f"evaluation={self.evaluation_!r} needs rows: pass X and y, or use "
                "evaluation='train' to read the counts stored in the trees."
            )
        counter = None if rows is None else Counter(model, rows)
        if self.evaluation_ == "data" and self.confidence is None:
            return counter
        if self.evaluation_ == "train" and fitted_here and not is_constrained(model):
            return counter
        trained = counter is not None and counter.has_training_rows()
        if self.evaluation_ == "auto":
            self.evaluation_ = "train" if trained else "data"
        if not trained:
            self._refuse_other_rows(model)
        return counter if trained or self.evaluation_ == "data" else None

    def _refuse_other_rows(self, model: Any) -> None:
        """Refuse whatever cannot be done without the training rows."""
        evaluation = self.evaluation_
        if evaluation == "oob" and draws_of(model) is None:
            raise ValueError(
                f"This {type(model).__name__} does not know which rows each of its "
                "trees drew, as happens after a warm start. Fit it in one go, or pass "
                "held-out rows with evaluation='data'."
            )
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
        self.benefits_, self.benefits_std_ = measures.benefits, measures.spread
        self.class_benefits_ = measures.class_benefits
        self.node_benefits_ = measures.node_benefits
        self.gains_, self.min_depths_ = measures.gains, measures.min_depths
        self._stand_ins = measures.stand_ins
        positive = np.maximum(self.benefits_, 0)
        importances = positive / (positive.sum() or 1)
        self._set_model_importances(importances, columns, ranked_by=self.benefits_)

    def __setstate__(self, state: dict[str, Any]) -> None:
        fitted = {"measure_": "errors"} if "benefits_" in state else {}
        super().__setstate__(fitted | state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan |= self.estimator is None
        return tags
