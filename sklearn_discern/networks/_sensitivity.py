"""Positional sensitivity: what a model relies on for each class."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._base import Findings, atomic
from .._engine.blocks import Rows, dense
from .._engine.moments import class_means, relative
from .._input.containers import column_names, number_of_rows, refuse_lazy
from .._input.features import match_columns
from .._input.labels import check_target, check_weights
from .._input.messages import listed, warn
from .._input.options import check_choice, check_number
from .._models.fitting import ignore_keywords
from .._models.inspector import ModelInspector
from .._models.lineage import Columns, trace_columns
from .._models.model import Model, read_model
from .._summary import Summary
from .._typing import Array, Matrix, Seed
from ._blind_spots import (
    inflated_columns,
    missed_columns,
    refuse_dtype_reader,
    stepped_columns,
    trial_rows,
)
from ._columns import (
    check_inputs,
    column_spreads,
    find_container,
    has_rare_column,
    needs_encoding,
    needs_numbers,
)
from ._default_network import fit_default_network
from ._positions import centroids, clusters, lobed_classes, prototypes
from ._probe import Probe, resolve_response
from ._report import headings, method_notes, rankings_by_class
from ._targets import Targets, find_targets, match_model

_POSITIONS = ["centroids", "bidirectional", "clusters", "samples"]


class PositionalSensitivity(ModelInspector):
    """How a model's output for each class responds to each feature.

    A sensitivity is the change in the response for a class per full range, or per
    standard deviation, of a feature in X, at a position that is typical of that class.
    The units of the features thus drop out. To inspect a model that is already fitted,
    use :meth:`from_estimator`.

    Slopes suit smooth models. If they miss a feature that the model uses, `fit` warns
    and names it; :class:`SeparationImportance` has no such blind spots.

    Parameters
    ----------
    estimator : estimator, default=None
        A multi-layer perceptron, any other classifier with `predict_proba` or
        regressor with one output, or a pipeline or search that ends in one. It is
        cloned and fitted, unless it is frozen. By default, Nejad and Gedeon's
        network: five logistic units, on columns scaled to [0, 1].
    positions : {"centroids", "bidirectional", "clusters", "samples"} or \
array-like of shape (n_positions, n_features), default="centroids"
        Where to measure:

        - "centroids": at the mean of each class.
        - "bidirectional": at the prototypes of a
          :class:`BidirectionalMLPClassifier`, which is the model itself if it is
          one, and otherwise is trained for the purpose.
        - "clusters": at the k-means centres of each class, weighted by their rows.
        - "samples": at every row, for its own class.
        - An array of rows like those of X: at each, for the class that the model
          assigns to it.
    n_clusters : int, default=3
        The most clusters in a class, with ``positions="clusters"``.
    method : {"dither", "gradient"}, default="dither"
        The central difference, which needs only predictions; or the exact
        derivative, which needs a network with only linear scalers in front.
    dither : float, default=0.05
        The step to each side, as a share of the feature's range, in (0, 1]. If a
        feature has few values and the model is flat between them, as a tree is, the
        step goes on to the next value that occurs.
    scale : {"range", "std", "auto"}, default="range"
        The unit of each feature: its range, as in the paper, or its standard
        deviation, which keeps rare and skewed features from leading. "auto" is "std"
        if some feature varies in under 5% of the rows, and else "range".
    response : {"auto", "log_odds", "probability"}, default="auto"
        What responds: the log-odds of the class against the rest, or its
        probability, which saturates. "auto" is the log-odds for a network and the
        probability for other classifiers. A regressor's response is its prediction.
    n_features_to_select : int or float, default=None
        The number, or the fraction, of features that `transform` keeps; by default
        all. Ties go to the lower column index.
    random_state : int, RandomState instance or None, default=None
        Seeds the default network, the clusters and the bidirectional prototypes. A
        given `estimator` keeps its own seed.

    Attributes
    ----------
    estimator_ : estimator
        The fitted model. The default one is a pipeline that takes X as it is.
    classes_ : ndarray of shape (n_classes,)
        The model's classes. For a multilabel model, the column numbers of y. For a
        regressor, the values of y if there are at most 10, and else its quartiles,
        "Q1" to "Q4". A class with no position gets rows of zeros, and a warning.
    response_ : {"log_odds", "probability", "prediction"}
        The response that was used.
    scale_ : {"range", "std"}
        The unit that was used.
    positions_ : {ndarray, sparse array} of shape (n_positions, n_features)
        The positions. With "samples" this is X itself where possible, not a copy.
    position_classes_ : ndarray of shape (n_positions,)
        The class of each position.
    position_sensitivities_ : ndarray of shape (n_positions, n_features)
        The sensitivities at each position, for its class.
    sensitivities_ : ndarray of shape (n_classes, n_features)
        Their signed mean within each class.
    class_importances_ : ndarray of shape (n_classes, n_features)
        Their mean magnitude within each class, in which opposite signs do not cancel.
    relative_sensitivities_ : ndarray of shape (n_classes, n_features)
        `sensitivities_`, with each row scaled so that its largest magnitude is 100.
    feature_importances_ : ndarray of shape (n_features,)
        The mean of `class_importances_` over the classes, scaled to sum to 1; or all
        zero, if the model responds to nothing. Behind an encoder these are of the
        encoded columns, which ``SelectFromModel`` and ``RFE`` cannot match to X.
    importance_names_ : ndarray of shape (n_features,)
        The names of the features above: the columns of X, or the transformed
        columns of a pipeline that encodes text or categories.
    ranking_ : ndarray of shape (n_features,)
        The rank of each feature, from 1.
    support_ : ndarray of shape (n_features,)
        Whether each feature is selected.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    See Also
    --------
    SeparationImportance : What any classifier relies on, in columns of any kind.
    causal_index : A global measure, from the weights alone.
    BidirectionalMLPClassifier : A network that learns its own prototypes.

    References
    ----------
    A. F. Nejad and T. D. Gedeon, "Significance Measures and Data Dependency in
    Classification Methods", 1995.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_discern import PositionalSensitivity
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> inspector = PositionalSensitivity(n_features_to_select=2, random_state=0)
    >>> inspector.fit(X, y).sensitivities_.shape
    (3, 4)
    >>> inspector.get_feature_names_out()
    array(['petal length (cm)', 'petal width (cm)'], dtype=object)
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        positions: str | Matrix = "centroids",
        n_clusters: int = 3,
        method: str = "dither",
        dither: float = 0.05,
        scale: str = "range",
        response: str = "auto",
        n_features_to_select: float | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.positions = positions
        self.n_clusters = n_clusters
        self.method = method
        self.dither = dither
        self.scale = scale
        self.response = response
        self.n_features_to_select = n_features_to_select
        self.random_state = random_state

    @atomic
    def fit(
        self, X: Matrix, y: Matrix, sample_weight: Matrix = None, **fit_params: Any
    ) -> Self:
        """Fit the model, unless it is frozen, and measure its sensitivities.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows as the model takes them. They set the positions and the ranges.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Their classes, their labels as columns of 0 and 1, or a regressor's target.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights, in the positions and in the fit of the model.
        **fit_params : dict
            Passed to the `fit` of an unfrozen `estimator`: as it requests them, if
            metadata routing is on.

        Returns
        -------
        self : object
            The fitted inspector.
        """
        self._check_parameters()
        self._method, self._dither = self.method, self.dither
        self._where = self.positions if isinstance(self.positions, str) else "given"
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        given = None if self.estimator is None else read_model(self.estimator)
        weights = check_weights(sample_weight, _count_rows(given, X))
        model, targets = self._fit_estimator(given, X, y, weights, seed, fit_params)
        inputs, columns = self._inspected_columns(model, X)
        values = check_inputs(self._inspected_part(model), inputs)
        rows, names = targets.rows(values), _inspected_names(columns)
        deviations = self._set_units(values, weights, rows)

        probe = self._probe(model, levels={})
        probe.check_work(len(np.unique(rows.codes)), 1, self.method)
        index = trial_rows(rows, probe)
        trial = Rows(dense(rows.X[index]), rows.codes[index], rows.n_classes)
        refuse_dtype_reader(probe, inputs, values, targets.members[index], names)
        self._levels = stepped_columns(probe, rows.X, trial.X, self.dither)
        probe.levels = self._levels

        positions = self._find_positions(model, rows, probe, seed)
        found = self._measure(
            probe, positions.X, probe.targets(positions.codes[:, None])
        )
        importances = self._store(positions, found[:, 0], columns)
        self._warn_of_positions(rows, positions, probe, deviations)
        self._warn_of_columns(probe, trial, importances, deviations, names)
        return self

    def sensitivity_at(self, X: Matrix) -> Array:
        """Measure the sensitivity of every class at any rows.

        The method, the response and the units of the features are those of `fit`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            Rows as the model takes them: fixed anchors, say, or a sweep along one
            feature.

        Returns
        -------
        sensitivities : ndarray of shape (n_rows, n_classes, n_features)
            In the order of `classes_` and `importance_names_`. A regressor has one
            response, so its middle axis has length 1.
        """
        check_is_fitted(self)
        model = self._model
        rows, probe = self._read_rows(model, X, "X"), self._probe(model, self._levels)
        shape = rows.shape[0], probe.n_outputs
        found = self._measure(probe, rows, np.broadcast_to(np.arange(shape[1]), shape))
        return Columns(self.importance_names_, self._sources).place(found)

    def summary(self) -> Summary:
        """Rank the features within each class, as in Nejad and Gedeon's Table 4.

        Returns
        -------
        summary : Summary
            For each class, a column of feature names and one of their rounded
            `relative_sensitivities_`, largest magnitude first. The section
            "Feature importances" has the overall ranking and `class_importances_`.
        """
        check_is_fitted(self)
        names, classes = self.importance_names_, self.classes_
        sizes = zip(headings(classes), self.class_importances_, strict=True)
        notes = method_notes(
            response=self.response_,
            method=self._method,
            positions=self._where,
            scale=self.scale_,
            stepped=_inspected_names(Columns(names, self._sources))[list(self._levels)],
            quartiles=self._edges if classes.dtype.kind == "U" else None,
        )
        overall = self._ranked_table("Feature importances", dict(sizes))
        return rankings_by_class(
            names, classes, self.relative_sensitivities_, notes, overall
        )

    def _findings(self) -> Findings:
        return self._model_findings(
            self.feature_importances_,
            "share of sensitivity",
            by_class=self.sensitivities_,
            class_label="sensitivity"
            + " per standard deviation" * (self.scale_ == "std"),
            is_slope=True,
        )

    def _check_parameters(self) -> None:
        if isinstance(self.positions, str) or not hasattr(self.positions, "__len__"):
            check_choice(self.positions, "positions", _POSITIONS)
        check_number(self.n_clusters, "n_clusters", 1, integer=True)
        check_choice(self.method, "method", ["dither", "gradient"])
        check_number(self.dither, "dither", 0, 1, closed="right")
        check_choice(self.scale, "scale", ["range", "std", "auto"])
        check_choice(self.response, "response", ["auto", "log_odds", "probability"])
        self._check_shared_parameters()

    def _fit_estimator(
        self,
        given: Model | None,
        X: Matrix,
        y: Matrix,
        weights: Array | None,
        seed: int,
        params: dict[str, Any],
    ) -> tuple[Model, Targets]:
        """Check y, fit the model, and sort the rows into its classes."""
        n_rows = number_of_rows(X)
        if given is None:
            ignore_keywords(params)
            y = check_target(y, n_rows)  # refuses a multilabel y
            targets = find_targets(y, n_rows, weights, regression=False)
            network = fit_default_network(X, targets, weights, seed)
            model = self._adopt(network, X, y if weights is None else y[weights > 0])
        else:
            if given.is_settled:  # refuse before a long fit
                regression = resolve_response(given, self.response) == "prediction"
                find_targets(y, n_rows, weights, regression=regression)
            model = self._fit_model(given, X, y, weights, params)
        self.response_ = resolve_response(model, self.response)
        regression = self.response_ == "prediction"
        targets = find_targets(y, n_rows, weights, regression=regression)
        targets = match_model(targets, model)
        self.classes_ = targets.classes
        self._kind, self._edges = targets.kind, targets.edges
        return model, targets

    def _inspected_columns(self, model: Model, X: Matrix) -> tuple[Matrix, Columns]:
        """Return the rows to inspect: X if it is all quantities, else X transformed."""
        names = self._user_names(model)
        columns = Columns(names, None)
        self._encoded = needs_encoding(model, X)
        if self._encoded:
            X, columns = model.transform(X), trace_columns(model, names)
        self._container = find_container(self._inspected_part(model), X)
        self._sources = columns.sources
        return X, columns

    def _inspected_part(self, model: Model) -> Model:
        """Return the part of the model that lies after the inspected columns."""
        return model._replace(steps=[]) if self._encoded else model

    def _set_units(self, values: Matrix, weights: Array | None, rows: Rows) -> Array:
        """Measure the columns. Return their deviations, as shares of their ranges."""
        self._ends, deviations = column_spreads(values, weights)
        self.scale_ = self.scale
        if self.scale == "auto":
            self.scale_ = "std" if has_rare_column(rows.X) else "range"
        self._units = deviations if self.scale_ == "std" else 1.0
        return deviations

    def _probe(self, model: Model, levels: dict[int, Array]) -> Probe:
        return Probe(
            self._inspected_part(model),
            self._container,
            self._ends,
            self._kind,
            1 if self._kind == "regression" else len(self.classes_),
            self.response_,
            levels,
        )

    def _measure(self, probe: Probe, X: Matrix, targets: Array) -> Array:
        slopes = probe.slopes(X, targets, self._method, self._dither)
        return np.multiply(slopes, self._units, out=slopes)

    def _read_rows(self, model: Model, X: Matrix, name: str) -> Matrix:
        """Check further rows of the user's, and bring them to the inspected space."""
        refuse_lazy(X)
        if column_names(X) is not None and hasattr(self, "feature_names_in_"):
            match_columns(self, X, reset=False)
        if self._encoded:
            X = model.transform(X)
        rows = check_inputs(self._inspected_part(model), X)
        if rows.shape[1] != len(self._ends[0]):
            raise ValueError(
                f"{name} has {rows.shape[1]} features, but PositionalSensitivity is "
                f"expecting {len(self._ends[0])} features as input."
            )
        return rows

    def _find_positions(
        self, model: Model, rows: Rows, probe: Probe, seed: int
    ) -> Rows:
        if not isinstance(self.positions, str):
            given = dense(self._read_rows(model, self.positions, "positions")).copy()
            scores = probe.scores(given)
            codes = scores.argmax(axis=1)
            if self._edges is not None:
                codes = np.searchsorted(self._edges, probe.respond(scores, codes))
            return Rows(given, codes, rows.n_classes)
        if self.positions == "samples":
            return rows
        if self.positions == "centroids":
            found = centroids(rows, self._ends)
        elif self.positions == "clusters":
            found = clusters(rows, self._ends, self.n_clusters, seed)
        else:
            found = prototypes(rows, probe, seed)
        return replace(found, X=probe.snapped(found.X))

    def _store(self, positions: Rows, found: Array, columns: Columns) -> Array:
        """Average by class and overall. Return the inspected columns' importances."""
        self.positions_ = positions.X
        if columns.sources is not None:
            self.positions_ = columns.place(dense(positions.X), np.nan)
        self.position_classes_ = self.classes_[positions.codes]
        self.position_sensitivities_ = columns.place(found)
        signed, sizes = (
            np.nan_to_num(class_means(replace(positions, X=found), absolute=absolute))
            for absolute in (False, True)
        )
        self.sensitivities_ = columns.place(signed)
        self.class_importances_ = columns.place(sizes)
        self.relative_sensitivities_ = relative(self.sensitivities_)
        importances = sizes.sum(axis=0) / (sizes.sum() or 1)
        if not self._encoded:
            columns = Columns(columns.names, np.arange(len(columns.names)))
        self._set_model_importances(columns.place(importances), columns)
        return importances

    def _warn_of_positions(
        self, rows: Rows, positions: Rows, probe: Probe, deviations: Array
    ) -> None:
        if len(empty := np.delete(self.classes_, positions.codes)):
            warn(
                f"No position belongs to class {listed(empty)}, so "
                "PositionalSensitivity reports 0 for it. Pass rows of every class, or "
                "use sensitivity_at."
            )
        place = {"centroids": "centroid", "bidirectional": "prototype"}.get(self._where)
        if place is None or self._kind == "regression":
            return
        if lobed := lobed_classes(rows, positions, probe, deviations * probe.spans):
            warn(
                f"The model does not assign the {place} of class "
                f"{listed(self.classes_[lobed])} to that class, as it does most of its "
                "rows, so the sensitivities there are not typical of it. The class may "
                "have several lobes: try PositionalSensitivity(positions='clusters') "
                "or 'samples'."
            )

    def _warn_of_columns(
        self,
        probe: Probe,
        trial: Rows,
        importances: Array,
        deviations: Array,
        names: Array,
    ) -> None:
        if len(missed := missed_columns(probe, trial, importances, deviations)):
            other = "" if self._where == "samples" else "Try positions='samples'. "
            warn(
                f"The model relies on column {listed(names[missed])}, which "
                "PositionalSensitivity scores 0 or ranks below columns that matter far "
                "less. Small steps at these positions miss what the model does, as "
                f"they can with trees, bins and categories. {other}"
                "SeparationImportance measures any classifier without this blind spot."
            )
        elif not importances.any():
            warn(
                "The model does not respond to any feature, so PositionalSensitivity "
                "reports 0 for all. Check that it has learnt something."
            )
        inflated = inflated_columns(importances, deviations)
        if self.scale_ == "range" and len(inflated):
            warn(
                f"Column {listed(names[inflated])} is rare or skewed, and owes its "
                "high rank to a range that few rows cover. To measure per standard "
                "deviation instead, use PositionalSensitivity(scale='std')."
            )


def _count_rows(given: Model | None, X: Matrix) -> int:
    """Count the rows, and check them unless a pipeline is there to do so."""
    if X is None:
        raise ValueError(
            "PositionalSensitivity needs X and y, to place the classes and to find the "
            "range of each feature; got X=None."
        )
    refuse_lazy(X)
    if given is None or needs_numbers(given):
        return check_inputs(given, X).shape[0]
    return number_of_rows(X)


def _inspected_names(columns: Columns) -> Array:
    return columns.names if columns.sources is None else columns.names[columns.sources]
