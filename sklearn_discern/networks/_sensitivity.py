"""Positional sensitivity: what a model relies on for each class."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._base import Findings, atomic
from .._engine.blocks import Rows, dense
from .._engine.moments import class_means, column_ends, relative
from .._input.containers import column_names, number_of_rows, refuse_lazy
from .._input.features import check_features, match_columns
from .._input.labels import check_target, check_weights
from .._input.messages import listed, warn
from .._input.options import check_choice, check_number
from .._models.inspector import ModelInspector
from .._models.lineage import Columns, trace_columns
from .._models.model import (
    Model,
    read_model,
)
from .._summary import Summary
from .._typing import Array, Matrix, Seed
from . import _positions
from ._default_network import fit_default_network
from ._inspected_columns import (
    check_inputs,
    find_container,
    inspected_parts,
    needs_encoding,
    needs_numbers,
)
from ._probe import Probe, resolve_response
from ._targets import Targets, find_targets, match_model

_POSITIONS = ["centroids", "bidirectional", "clusters", "samples"]


class PositionalSensitivity(ModelInspector):
    """How a model's output for each class responds to each feature.

    A sensitivity is the change in the response for a class per full range of a
    feature in X, at a position that is typical of that class. The units of the
    features thus drop out. To inspect a model that is already fitted, use
    :meth:`from_estimator`.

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
        The step to each side, as a share of the feature's range, in (0, 1].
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
        zero, if the model responds to nothing.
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
        response: str = "auto",
        n_features_to_select: float | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.positions = positions
        self.n_clusters = n_clusters
        self.method = method
        self.dither = dither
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
        n_rows = self._check_rows(given, X)
        weights = check_weights(sample_weight, n_rows)
        model, groups = self._fit_estimator(given, X, y, weights, seed, fit_params)
        values, columns = self._choose_space(model, X)
        self._ends = column_ends(values, weights)
        probe = self._probe(model)
        positions = self._find_positions(model, groups.rows(values), probe, seed)
        targets = self._targets(positions.codes)[:, None]
        found = probe.sensitivities(positions.X, targets, self._method, self._dither)
        self._store(positions, found[:, 0], columns)
        return self

    def sensitivity_at(self, X: Matrix) -> Array:
        """Measure the sensitivity of every class at any rows.

        The method, the response and the ranges of the features are those of `fit`.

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
        rows, probe = self._read_rows(model, X, "X"), self._probe(model)
        shape = rows.shape[0], probe.n_outputs
        targets = np.broadcast_to(np.arange(probe.n_outputs), shape)
        found = probe.sensitivities(rows, targets, self._method, self._dither)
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
        labels = [f"class {label}" for label in self.classes_.tolist()]
        table = {}
        for label, row in zip(labels, self.relative_sensitivities_, strict=True):
            order = np.argsort(-np.abs(row), kind="stable")
            table[label] = self.importance_names_[order]
            table[f"{label} (%)"] = np.rint(row[order]).astype(int)
        overall = self._ranked_table(
            "Feature importances",
            dict(zip(labels, self.class_importances_, strict=True)),
        )
        return Summary(
            "Relative sensitivities by class",
            range(1, len(self.importance_names_) + 1),
            table,
            index_name="rank",
            notes=self._notes(),
            sections=[overall],
        )

    def _findings(self) -> Findings:
        return self._model_findings(
            self.feature_importances_,
            "share of sensitivity",
            by_class=self.sensitivities_,
            class_label="sensitivity",
            is_slope=True,
        )

    def _notes(self) -> list[str]:
        notes = [
            f"Response: {self.response_}. Method: {self._method}. "
            f"Positions: {self._where}."
        ]
        if self._edges is not None and self.classes_.dtype.kind == "U":
            edges = ", ".join(f"{edge:g}" for edge in self._edges)
            notes.append(f"The classes are the quartiles of y, cut at {edges}.")
        return notes

    def _check_parameters(self) -> None:
        if isinstance(self.positions, str) or not hasattr(self.positions, "__len__"):
            check_choice(self.positions, "positions", _POSITIONS)
        check_number(self.n_clusters, "n_clusters", 1, integer=True)
        check_choice(self.method, "method", ["dither", "gradient"])
        check_number(self.dither, "dither", 0, 1, closed="right")
        check_choice(self.response, "response", ["auto", "log_odds", "probability"])
        self._check_shared_parameters()

    def _check_rows(self, given: Model | None, X: Matrix) -> int:
        """Count the rows, and check them unless a pipeline is there to do so."""
        if X is None:
            raise ValueError(
                "PositionalSensitivity needs X and y, to place the classes and to find "
                "the range of each feature; got X=None."
            )
        refuse_lazy(X)
        if given is None:
            return check_features(X).shape[0]
        if needs_numbers(given):
            return check_inputs(given, X).shape[0]
        return number_of_rows(X)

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
            y = check_target(y, n_rows)  # refuses a multilabel y
            groups = find_targets(y, n_rows, weights, regression=False)
            network = fit_default_network(X, groups, weights, seed)
            model = self._adopt(network, X, y if weights is None else y[weights > 0])
        else:
            if given.is_settled:  # refuse before a long fit
                regression = resolve_response(given, self.response) == "prediction"
                find_targets(y, n_rows, weights, regression=regression)
            model = self._fit_model(given, X, y, weights, params)
        self.response_ = resolve_response(model, self.response)
        regression = self.response_ == "prediction"
        groups = find_targets(y, n_rows, weights, regression=regression)
        groups = match_model(groups, model)
        self.classes_, self._kind, self._edges = (
            groups.classes,
            groups.kind,
            groups.edges,
        )
        return model, groups

    def _choose_space(self, model: Model, X: Matrix) -> tuple[Matrix, Columns]:
        """Return the rows to inspect: X if it is all quantities, else X transformed."""
        names = self._user_names(model)
        columns = Columns(names, None)
        self._encoded = needs_encoding(model, X)
        if self._encoded:
            X, columns = model.transform(X), trace_columns(model, names)
        parts = inspected_parts(model, self._encoded)
        self._container, self._sources = find_container(parts, X), columns.sources
        return check_inputs(parts, X), columns

    def _probe(self, model: Model) -> Probe:
        return Probe(
            inspected_parts(model, self._encoded),
            self._container,
            self._ends,
            kind=self._kind,
            n_outputs=1 if self._kind == "regression" else len(self.classes_),
            response=self.response_,
        )

    def _targets(self, classes: Array) -> Array:
        """Return the output that stands for each class."""
        return np.zeros_like(classes) if self._kind == "regression" else classes

    def _read_rows(self, model: Model, X: Matrix, name: str) -> Matrix:
        """Check further rows of the user's, and bring them to the inspected space."""
        refuse_lazy(X)
        if column_names(X) is not None and hasattr(self, "feature_names_in_"):
            match_columns(self, X, reset=False)
        if self._encoded:
            X = model.transform(X)
        rows = check_inputs(inspected_parts(model, self._encoded), X)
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
            if self._edges is None:
                return Rows(given, probe.scores(given).argmax(axis=1), rows.n_classes)
            codes = np.searchsorted(self._edges, probe.predictions(given))
            return Rows(given, codes, rows.n_classes)
        if self.positions == "samples":
            return rows
        if self.positions == "clusters":
            return _positions.clusters(rows, self._ends, self.n_clusters, seed)
        if self.positions == "centroids":
            positions = _positions.centroids(rows, self._ends)
        elif (own := probe.prototypes()) is not None:
            positions = Rows(own, np.arange(len(own)), rows.n_classes)
        else:
            positions = _positions.learnt_prototypes(rows, seed)
        self._warn_of_strays(positions, probe)
        return positions

    def _warn_of_strays(self, positions: Rows, probe: Probe) -> None:
        if self._kind == "regression":
            return
        strays = positions.codes[~probe.accepts(positions.X, positions.codes)]
        if len(strays):
            place = "centroid" if self.positions == "centroids" else "prototype"
            warn(
                f"The model does not assign the {place} of class "
                f"{listed(self.classes_[strays])} to that class, so the sensitivities "
                "there are not typical of it. The class may have several lobes: try "
                "positions='clusters' or 'samples'."
            )

    def _store(self, positions: Rows, found: Array, columns: Columns) -> None:
        """Average the sensitivities by class and overall, on the reported columns."""
        found = columns.place(found)
        self.positions_ = positions.X
        if columns.sources is not None:
            self.positions_ = columns.place(dense(positions.X), np.nan)
        self.position_classes_ = self.classes_[positions.codes]
        self.position_sensitivities_ = found
        signed = np.nan_to_num(class_means(replace(positions, X=found)))
        self.sensitivities_ = signed
        self.class_importances_ = np.nan_to_num(
            class_means(replace(positions, X=found), absolute=True)
        )
        self.relative_sensitivities_ = relative(signed)
        totals = self.class_importances_.sum(axis=0)
        self._warn_of_zeros(positions, totals)
        if not self._encoded:
            columns = Columns(columns.names, np.arange(len(columns.names)))
        self._set_model_importances(totals / (totals.sum() or 1), columns)

    def _warn_of_zeros(self, positions: Rows, totals: Array) -> None:
        if len(empty := np.delete(self.classes_, positions.codes)):
            warn(
                f"No position belongs to class {listed(empty)}, so its sensitivities "
                "are reported as 0. Pass rows of every class, or use sensitivity_at."
            )
        if not totals.any():
            warn(
                "The model does not respond to any feature at these positions. If it "
                "is flat there, as a tree can be, try a larger dither or "
                "positions='samples'."
            )
