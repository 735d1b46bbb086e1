"""Positional sensitivity: what a model relies on for each class."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._base import Findings, atomic
from .._engine.arithmetic import relative
from .._engine.blocks import Rows, dense, has_nan
from .._engine.moments import class_means
from .._input.cases import find_cases
from .._input.containers import (
    column_names,
    frame_like,
    number_of_rows,
    refuse_lazy,
    wrap,
)
from .._input.encoding import TableEncoder
from .._input.feature_groups import resolve_columns
from .._input.features import match_columns
from .._input.gaps import have_deciding_gaps, warn_of_leaking_gaps
from .._input.labels import check_target, check_weights, model_labels
from .._input.options import check_choice, check_number, listed, warn
from .._input.table import Table, is_default, read_like, read_table
from .._models.fitting import ignore_keywords
from .._models.inspector import ModelInspector
from .._models.lineage import Columns
from .._models.model import Model, read_model
from .._summary import Summary
from .._typing import Array, Matrix, Seed
from ._features import (
    FeatureColumns,
    check_columns,
    column_spreads,
    find_container,
    needs_encoding,
    own_encoder,
    trace_features,
)
from ._perceptron import fit_default_network
from ._positions import (
    Targets,
    centroids,
    clusters,
    find_targets,
    match_model,
    prototypes,
    sample_positions,
)
from ._probe import SCALERS, Probe, find_levels, refuse_dtype_reader, resolve_response

_POSITIONS = ["auto", "centroids", "bidirectional", "clusters", "samples"]


class PositionalSensitivity(ModelInspector):
    """How a model's output for each class responds to each feature.

    A sensitivity is the change in the response for a class per standard deviation of a
    feature, at positions that are typical of that class. The units of the features thus
    drop out. With no `estimator` this trains a small network on X as it comes, and is a
    feature selector. To inspect a model that is already fitted, use
    :meth:`from_estimator`.

    Slopes suit smooth models. For trees, use :class:`SeparationImportance`.

    Parameters
    ----------
    estimator : estimator, default=None
        A multi-layer perceptron, any other classifier with `predict_proba` or
        regressor with one output, or a pipeline or search that ends in one. It is
        cloned and fitted, unless it is frozen. By default, a network of 16 tanh units
        with a penalty on each feature's weights as a group. That one takes categories
        and gaps, and sets aside identifiers, dates and free text.
    positions : {"auto", "centroids", "bidirectional", "clusters", "samples"} or \
array-like of shape (n_positions, n_features), default="auto"
        Where to measure:

        - "auto": at a fixed sample of each class's own rows, about 400 in all. Only
          the means of each class are stored.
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
        step goes on to the next value that occurs. With ``positions="auto"`` it goes on
        to the next octile in the other features in which the model is flat.
    scale : {"std", "range", "auto"}, default="std"
        The unit of each feature: its standard deviation ("auto" means the same), or
        its range, as in the paper. A range favours rare and skewed features.
    response : {"auto", "log_odds", "probability"}, default="auto"
        What responds: the log-odds of the class against the rest, or its
        probability, which saturates. "auto" is the log-odds for a network and the
        probability for other classifiers. A regressor's response is its prediction.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns that hold categories: by default those of text or of string
        categories, or else their names, their positions or a mask. Each is one
        feature, with a magnitude and no sign. Your own `estimator` must encode them.
    n_features_to_select : int or float, default=None
        The number, or the fraction, of features that `transform` keeps; by default
        all. Ties go to the lower column index.
    random_state : int, RandomState instance or None, default=None
        Seeds the default network, the clusters and the bidirectional prototypes. A
        given `estimator` keeps its own seed.

    Attributes
    ----------
    estimator_ : estimator
        The fitted model. The default one is a pipeline that takes X as it is, and
        whose probabilities are those for classes of equal size.
    classes_ : ndarray of shape (n_classes,)
        The model's classes. For a multilabel model, the column numbers of y. For a
        regressor, the values of y if there are at most 10, and else its quartiles,
        "Q1" to "Q4". A class with no position gets rows of zeros, and a warning.
    response_ : {"log_odds", "probability", "prediction"}
        The response that was used.
    scale_ : {"range", "std"}
        The unit that was used.
    positions_ : {ndarray, sparse array} of shape (n_positions, n_features)
        The positions; with "auto", the centroids of the classes. A category is NaN.
        Behind an encoder of your own, they are in the encoded units.
    position_classes_ : ndarray of shape (n_positions,)
        The class of each position.
    position_sensitivities_ : ndarray of shape (n_positions, n_features)
        The sensitivities at each position, for its class; with "auto", their means.
    sensitivities_ : ndarray of shape (n_classes, n_features)
        Their signed mean within each class. A category has no sign, and gets NaN.
    class_importances_ : ndarray of shape (n_classes, n_features)
        Their mean magnitude within each class, in which opposite signs do not cancel.
    relative_sensitivities_ : ndarray of shape (n_classes, n_features)
        `sensitivities_`, with each row scaled so that its largest magnitude is 100.
    feature_importances_ : ndarray of shape (n_features,)
        The mean of `class_importances_` over the classes, scaled to sum to 1; or all
        zero, if the model responds to nothing.
    importance_names_ : ndarray of shape (n_features,)
        The names of the features above. They are the columns of X, unless a pipeline
        counts words, or mixes columns after encoding them: then they are its outputs.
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

    In a search over a pipeline, on a frame with text and gaps:

    >>> from sklearn.model_selection import GridSearchCV
    >>> from sklearn.pipeline import Pipeline
    >>> from sklearn_discern import C45Classifier
    >>> X["garden"] = ["north", "south", None] * 50
    >>> X.iloc[::10, 0] = float("nan")
    >>> pipeline = Pipeline([("select", inspector), ("classify", C45Classifier())])
    >>> search = GridSearchCV(pipeline, {"select__n_features_to_select": [1, 2]}, cv=3)
    >>> bool(search.fit(X, y).best_score_ > 0.9)
    True
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        positions: str | Matrix = "auto",
        n_clusters: int = 3,
        method: str = "dither",
        dither: float = 0.05,
        scale: str = "std",
        response: str = "auto",
        categorical_features: Any = "from_dtype",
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
        self.categorical_features = categorical_features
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
            Rows as the model takes them. They set the positions and the units.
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
        if X is None:
            raise ValueError(
                "PositionalSensitivity needs X and y, to place the classes and to find "
                "the spread of each feature; got X=None."
            )
        refuse_lazy(X)
        self._method, self._dither = self.method, self.dither
        self._where = self.positions if isinstance(self.positions, str) else "given"
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        if self.estimator is None:
            self._fit_default(X, y, sample_weight, seed, fit_params)
        else:
            self._fit_given(X, y, sample_weight, seed, fit_params)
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
            response, so its middle axis has length 1. A category gets NaN.
        """
        check_is_fitted(self)
        rows, probe = self._read_rows(X, "X"), self._probe(self._levels)
        shape = rows.shape[0], probe.n_outputs
        found = self._measure(probe, rows, np.broadcast_to(np.arange(shape[1]), shape))
        return self._features.signed(found)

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
        names, columns = self.importance_names_, {}
        headings = [f"class {label}" for label in self.classes_.tolist()]
        for heading, row in zip(headings, self._relative(), strict=True):
            order = np.argsort(-np.abs(row), kind="stable")
            columns[heading] = names[order]
            columns[f"{heading} (%)"] = np.rint(row[order]).astype(int)
        magnitudes = dict(zip(headings, self.class_importances_, strict=True))
        return Summary(
            "Relative sensitivities by class",
            range(1, len(names) + 1),
            columns,
            index_name="rank",
            notes=self._notes(),
            sections=[self._ranked_table("Feature importances", magnitudes)],
        )

    def _notes(self) -> list[str]:
        """Say how the sensitivities were measured."""
        names = self.importance_names_
        notes = [
            f"Response: {self.response_}. Method: {self._method}. "
            f"Positions: {self._where}."
        ]
        if self.scale_ == "std":
            notes.append("Sensitivities are per standard deviation of each feature.")
        if self._levels:
            stepped = np.unique(self._features.sources[list(self._levels)])
            notes.append(
                f"In {listed(names[stepped])} the model is flat between values, so the "
                "steps are longer. If those are category codes, ignore their signs."
            )
        if len(unsigned := names[np.isnan(self.sensitivities_[0])]):
            notes.append(f"A category has a magnitude and no sign: {listed(unsigned)}.")
        if self._aside:
            aside = listed(names[list(self._aside)], len(self._aside))
            notes.append(f"Column {aside} is no feature, and was set aside.")
        if self._edges is not None and self.classes_.dtype.kind == "U":
            edges = ", ".join(f"{edge:g}" for edge in self._edges)
            notes.append(f"The classes are the quartiles of y, cut at {edges}.")
        return notes

    def _findings(self) -> Findings:
        unit = " per standard deviation" if self.scale_ == "std" else ""
        return self._model_findings(
            self.feature_importances_,
            "share of sensitivity",
            by_class=self.sensitivities_,
            class_label=f"sensitivity{unit}",
            is_slope=True,
        )

    def _check_parameters(self) -> None:
        if isinstance(self.positions, str) or not hasattr(self.positions, "__len__"):
            check_choice(self.positions, "positions", _POSITIONS)
        check_number(self.n_clusters, "n_clusters", 1, integer=True)
        check_choice(self.method, "method", ["dither", "gradient"])
        check_number(self.dither, "dither", 0, 1, closed="right")
        check_choice(self.scale, "scale", ["std", "range", "auto"])
        check_choice(self.response, "response", ["auto", "log_odds", "probability"])
        self._check_shared_parameters()

    def _fit_default(
        self, X: Matrix, y: Matrix, weights: Matrix, seed: int, params: dict[str, Any]
    ) -> None:
        """Encode X, train the default network on it, and inspect that."""
        ignore_keywords(params)
        table = read_table(X, self.categorical_features)
        n_rows = table.values.shape[0]
        y, weights = check_target(y, n_rows), check_weights(weights, n_rows)
        targets = find_targets(y, n_rows, weights, regression=False)
        codes = np.full(n_rows, -1)
        codes[targets.members] = targets.codes

        cases = None
        if (groups := params.get("groups")) is not None:
            cases = find_cases(table.values, codes, groups, weights)
        # A marker of one or two gaps would only change the draws of the first weights.
        encoder = TableEncoder(self.categorical_features, min_gaps=3)
        encoded = encoder.learn(table, codes, cases, weights)
        rows, labels = targets.rows(encoded), model_labels(targets.classes)
        shifts = encoder.shifts_ if rows.is_sparse else np.zeros(encoded.shape[1])
        network = fit_default_network(rows, shifts, encoder.sources_, labels, seed)
        steps = [
            ("encode", encoder.set_output(transform="default")),
            ("model", network),
        ]
        self._adopt(Pipeline(steps), X, y[codes >= 0])

        self._keep_columns(table)
        self._encoded = True
        self._inspect(X, encoded, table, targets, weights, seed)
        if has_nan(table.values):
            leaks = have_deciding_gaps(table.values, codes) & self.support_
            warn_of_leaking_gaps(np.flatnonzero(leaks), table.names)

    def _fit_given(
        self, X: Matrix, y: Matrix, weights: Matrix, seed: int, params: dict[str, Any]
    ) -> None:
        """Fit the user's model, unless it is frozen, and inspect it."""
        given = read_model(self.estimator)
        # Refuse what can be refused before a long fit.
        if given.is_settled and (not given.steps or type(given.first) in SCALERS):
            check_columns(given, X)
        weights = check_weights(weights, number_of_rows(X))
        if given.is_settled:
            self._find_targets(given, X, y, weights)
        model = self._fit_model(given, X, y, weights, params)
        targets = match_model(self._find_targets(model, X, y, weights), model)

        self._encoded = needs_encoding(model, X)
        self._has_categories, self._aside, table = self._encoded, {}, None
        if encoder := own_encoder(model):
            table = read_like(X, encoder.levels_, aside=encoder.aside_)
        inputs = model.transform(X) if self._encoded else X
        self._inspect(X, inputs, table, targets, weights, seed)

    def _find_targets(
        self, model: Model, X: Matrix, y: Matrix, weights: Array | None
    ) -> Targets:
        regression = resolve_response(model, self.response) == "prediction"
        return find_targets(y, number_of_rows(X), weights, regression=regression)

    def _inspect(
        self,
        X: Matrix,
        inputs: Matrix,
        table: Table | None,
        targets: Targets,
        weights: Array | None,
        seed: int,
    ) -> None:
        """Measure the fitted model, and store the results.

        `inputs` are X in the inspected columns. `table` is X as the shared encoder
        reads it, if the model has that.
        """
        self.response_ = resolve_response(self._model, self.response)
        self.classes_ = targets.classes
        self._kind, self._edges = targets.kind, targets.edges
        values = check_columns(self._inspected_model, inputs)
        self._container = find_container(self._inspected_model, inputs)
        self._ends, deviations = column_spreads(values, weights)
        self.scale_ = "range" if self.scale == "range" else "std"
        self._units = deviations if self.scale_ == "std" else 1.0
        features, are_columns_of_x = self._find_features(X, values.shape[1])
        self._sources, self._unsigned = features.sources, features.unsigned

        rows, probe = targets.rows(values), self._probe(levels={})
        probe.check_work(len(np.unique(rows.codes)), 1, self.method)
        is_sampled = sample_positions(rows, probe)
        sample, is_auto = rows.take(is_sampled), self._where == "auto"
        if not probe.reads_weights:
            index, names = targets.members[is_sampled], features.names[features.sources]
            refuse_dtype_reader(probe, inputs, values, index, names)
            probe.levels = find_levels(
                probe, rows.X, sample.X, self.dither, octiles=is_auto
            )
        self._levels = probe.levels

        positions = sample if is_auto else self._place(rows, probe, seed)
        outputs = probe.outputs_of(positions.codes[:, None])
        slopes = self._measure(probe, positions.X, outputs)[:, 0]
        means, self.class_importances_ = features.class_tables(
            positions, slopes, values, weights
        )
        self.sensitivities_ = features.signed(means)
        is_signed = ~np.isnan(self.sensitivities_)
        self.relative_sensitivities_ = np.where(is_signed, self._relative(), np.nan)

        if is_auto:  # so that no row of X is stored
            positions = centroids(rows, self._ends)
            slopes = means[positions.codes]
        self.position_classes_ = self.classes_[positions.codes]
        self.position_sensitivities_ = features.signed(slopes)
        self.positions_ = positions.X
        if table is not None:
            self.positions_ = self._decode(
                positions, targets.rows(table.values), rows.is_sparse
            )
        elif self._encoded and are_columns_of_x:
            self.positions_ = features.signed(dense(positions.X), np.nan)
        self._rank(features, are_columns_of_x, positions.codes)

    def _rank(
        self, features: FeatureColumns, are_columns_of_x: bool, codes: Array
    ) -> None:
        """Set the importances, given the class of each position."""
        totals = self.class_importances_.sum(axis=0)
        sources = features.sources if are_columns_of_x else None
        self._set_model_importances(
            totals / (totals.sum() or 1), Columns(features.names, sources)
        )
        if len(blank := np.delete(self.classes_, codes if totals.any() else [])):
            warn(
                f"PositionalSensitivity reports 0 for class {listed(blank)}: no "
                "position belongs to it, or the model does not respond to a small step "
                "in any feature there."
            )

    def _find_features(self, X: Matrix, width: int) -> tuple[FeatureColumns, bool]:
        """Name the features, and tell whether they are the columns of X."""
        names, declared = self._user_names(self._model), np.array([], dtype=np.intp)
        if not is_default(option := self.categorical_features):
            declared = resolve_columns(
                option, "categorical_features", len(names), column_names(X)
            )
        if self._encoded:
            return trace_features(self._model, X, names, declared)
        return FeatureColumns(names, np.arange(width), declared), True

    @property
    def _features(self) -> FeatureColumns:
        names = self.importance_names_
        sources = np.arange(len(names)) if self._sources is None else self._sources
        return FeatureColumns(names, sources, np.array(self._unsigned, dtype=np.intp))

    @property
    def _inspected_model(self) -> Model:
        """The part of the model that lies after the inspected columns."""
        return self._model._replace(steps=[]) if self._encoded else self._model

    def _probe(self, levels: dict[int, Array]) -> Probe:
        return Probe(
            self._inspected_model,
            self._container,
            self._ends,
            self._kind,
            1 if self._kind == "regression" else len(self.classes_),
            self.response_,
            levels,
        )

    def _measure(self, probe: Probe, X: Matrix, outputs: Array) -> Array:
        """Return slopes in the chosen unit, of shape (*outputs.shape, n_columns)."""
        slopes = probe.slopes(X, outputs, self._method, self._dither)
        return np.multiply(slopes, self._units, out=slopes)

    def _read_rows(self, X: Matrix, name: str) -> Matrix:
        """Check further rows of the user's, and bring them to the inspected columns."""
        refuse_lazy(X)
        names, shape = getattr(self, "feature_names_in_", None), np.shape(X)
        if names is not None and column_names(X) is not None:
            match_columns(self, X, reset=False)
        if len(shape) == 2 and shape[1] != self.n_features_in_:
            raise ValueError(
                f"{name} has {shape[1]} features, but PositionalSensitivity is "
                f"expecting {self.n_features_in_} features as input."
            )
        if self._encoded and names is not None and isinstance(X, np.ndarray | list):
            rows: Matrix = X
            X = wrap(rows, frame_like(X, list(names)))
        inputs = self._model.transform(X) if self._encoded else X
        return check_columns(self._inspected_model, inputs)

    def _place(self, rows: Rows, probe: Probe, seed: int) -> Rows:
        """Find the positions that an option other than "auto" asks for."""
        if self._where == "given":
            given = dense(self._read_rows(self.positions, "positions")).copy()
            scores = probe.scores(given)
            codes = scores.argmax(axis=1)
            if self._edges is not None:
                codes = np.searchsorted(self._edges, probe.respond(scores, codes))
            return Rows(given, codes, rows.n_classes)
        if self._where == "samples":
            return rows
        if self._where == "centroids":
            found = centroids(rows, self._ends)
        elif self._where == "clusters":
            found = clusters(rows, self._ends, self.n_clusters, seed)
        else:
            found = prototypes(rows, probe, seed)
        return replace(found, X=probe.snapped(found.X))

    def _decode(self, positions: Rows, rows: Rows, is_sparse: bool) -> Array:
        """Turn encoded positions into the units of `rows`, which are not encoded."""
        encoder = self._model.first
        decoded = class_means(rows)[positions.codes]
        decoded[:, [*encoder.levels_, *encoder.aside_]] = np.nan
        if self._where not in ("auto", "centroids"):
            shifts = encoder.shifts_ if is_sparse else 0
            values = (dense(positions.X) + shifts) * encoder.scales_ + encoder.centres_
            is_number = encoder.kinds_ == "number"
            decoded[:, encoder.sources_[is_number]] = values[:, is_number]
        return decoded

    def _relative(self) -> Array:
        """Scale each class's largest to 100, taking a category's magnitude."""
        signed = self.sensitivities_
        return relative(np.where(np.isnan(signed), self.class_importances_, signed))
