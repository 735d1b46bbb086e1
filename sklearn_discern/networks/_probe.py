"""Evaluate a fitted model, and its slopes, at rows of our own making."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import logit
from sklearn.base import is_regressor
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    RobustScaler,
    StandardScaler,
)

from .._engine.blocks import batches, dense
from .._engine.moments import divide
from .._input.containers import Container, input_names, wrap
from .._input.messages import listed
from .._input.options import check_size
from .._models.default_steps import RangeScaler
from .._models.lineage import trace_columns
from .._models.model import Model, is_fitted, is_passthrough
from .._typing import Array, Matrix
from ._bidirectional import BidirectionalMLPClassifier
from ._layers import ACTIVATIONS, LINKS, Network, Response
from ._targets import ONE_OUTPUT

# The least and the greatest value of each column.
Ends: TypeAlias = tuple[Array, Array]

SCALERS = (MaxAbsScaler, MinMaxScaler, RangeScaler, RobustScaler, StandardScaler)

# The most values in a result (8 GB), and in the dithered rows that a model predicts.
_MAX_VALUES, _MAX_DITHERED_VALUES = 10**9, 10**11


def is_linear(step: Any) -> bool:
    """Tell whether a step only shifts, scales or drops the present values."""
    if type(step) in SCALERS:
        return not getattr(step, "clip", False)
    if type(step) is SimpleImputer:
        fills_nan = str(step.missing_values) in ("nan", "<NA>")
        return fills_nan and not step.add_indicator
    return is_passthrough(step) or isinstance(step, SelectorMixin)


def is_network(final: Any) -> bool:
    """Tell whether we can read a model's weights."""
    return isinstance(final, MLPClassifier | MLPRegressor | BidirectionalMLPClassifier)


def resolve_response(model: Model, response: str) -> str:
    """Name the response to use, and refuse a model that has none."""
    final, name = model.final, model.name
    if hasattr(final, "__sklearn_tags__") and is_regressor(final):
        if response == "log_odds":
            raise ValueError(f"{name} has no log-odds. Use response='auto'.")
        return "prediction"
    # A wrapper may learn only in its fit whether it will have probabilities.
    if not hasattr(final, "predict_proba") and (is_fitted(final) or not model.members):
        raise TypeError(
            f"{name} is neither a regressor nor a classifier with predict_proba. For "
            "a classifier, wrap it in sklearn.calibration.CalibratedClassifierCV, or "
            "use SeparationImportance, which needs only predict."
        )
    if response == "auto":
        fixed = any(isinstance(x, FixedThresholdClassifier) for x in model.wrappers)
        return "log_odds" if is_network(final) and not fixed else "probability"
    return response


@dataclass
class Probe:
    """A fitted model, seen as a score for each class.

    The scores are a network's logits, or another model's probabilities or prediction.
    `targets` always name outputs: one for each row, or a table of shape (rows, t).
    """

    model: Model  # the part that lies after the inspected columns
    container: Container
    ends: Ends
    kind: str  # "classes", "multilabel" or "regression"
    n_outputs: int
    response: str
    levels: dict[int, Array]  # the values of the columns that move only among them

    @cached_property
    def spans(self) -> Array:
        """The range of each column."""
        return self.ends[1] - self.ends[0]

    @property
    def reads_weights(self) -> bool:
        """Whether this is a network, with nothing but linear steps in front."""
        return self._sources is not None

    @property
    def cost(self) -> int:
        """How many values it takes to score a row with one cell moved."""
        hidden = max(map(len, self._network.biases)) if is_network(self._final) else 0
        return max(hidden, self.n_outputs, 0 if self.reads_weights else len(self.spans))

    def scores(self, X: Matrix) -> Array:
        """Score rows of numbers."""
        pieces = (wrap(dense(X[rows]), self.container) for rows in self._batches(X))
        return np.vstack([self.ask(piece) for piece in pieces])

    def ask(self, X: Matrix) -> Array:
        """Score rows that are in the model's own container."""
        try:
            with np.errstate(all="ignore"):
                if is_network(self._final):
                    scores = self._network.logits(self._network_inputs(X))
                elif self.kind == "regression":
                    scores = self._final.predict(self.model.transform(X))
                else:
                    scores = self._final.predict_proba(self.model.transform(X))
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(
                "The model fails at or beside a position. If it takes only values that "
                "occur in X, as an encoder of categories does, use "
                f"SeparationImportance, which tries no others. Its error was: {error}"
            ) from error
        return _as_table(scores, self.kind)

    def respond(self, scores: Array, targets: Array) -> Array:
        """Turn each row's scores into the response of its target."""
        if self.response == "log_odds" and not is_network(self._final):
            with np.errstate(divide="ignore"):
                scores = np.log(scores) if self.kind == "classes" else logit(scores)
            if not np.isfinite(scores).all():
                raise ValueError(
                    f"{self.model.name} gives probabilities of exactly 0 or 1, whose "
                    "log-odds are infinite. Use response='probability'."
                )
        return self._response.value(scores, targets)

    def targets(self, codes: Array) -> Array:
        """Return the output that stands for each class."""
        return np.zeros_like(codes) if self.kind == "regression" else codes

    def prototypes(self) -> Array | None:
        """Return a bidirectional network's own prototypes, if they map back to X."""
        final, sources = self._final, self._sources
        if sources is None or not isinstance(final, BidirectionalMLPClassifier):
            return None
        low, high = self.ends
        ends = self.model.transform(wrap(np.array(self.ends), self.container))
        start, stop = dense(_unframed(ends))
        shares = (final.prototypes_ - start) / np.where(start == stop, 1, stop - start)
        rows = np.tile((low + high) / 2, (len(shares), 1))  # for columns it never sees
        rows[:, sources] = low[sources] + shares * self.spans[sources]
        return rows

    def snapped(self, rows: Array) -> Array:
        """Round each column that has `levels` to the nearest of them."""
        rows = rows.copy()
        for j, levels in self.levels.items():
            nearest = np.searchsorted((levels[:-1] + levels[1:]) / 2, rows[:, j])
            rows[:, j] = np.where(np.isnan(rows[:, j]), np.nan, levels[nearest])
        return rows

    def moved(
        self, rows: Array, cells: Array, *tables: Array
    ) -> Iterator[tuple[Array, Array, list[Array]]]:
        """Move each cell of a mask, alone, to its value in each table.

        Yield, in batches, the cells' rows and columns and their scores for each table.
        A network's first-layer sums are moved in place of the rows, which keeps the
        work linear in the number of features.
        """
        sums = self._first_sums(rows) if self.reads_weights else None

        def scores(i: Array, j: Array, values: Array) -> Array:
            if sums is None:
                changed = rows[i]
                changed[np.arange(len(i)), j] = values
                return self.ask(wrap(changed, self.container))
            shares = np.nan_to_num(divide(values - rows[i, j], self.spans[j]))
            return self._network.forward(sums[i] + shares[:, None] * self._moves[j])[-1]

        places = np.array(np.nonzero(cells))
        for batch in batches(places.shape[1], self.cost):
            i, j = places[:, batch]
            yield i, j, [scores(i, j, table[i, j]) for table in tables]

    def check_work(self, n_rows: int, n_targets: int, method: str) -> None:
        """Refuse a method that the model does not allow, and work that explodes."""
        width = len(self.spans)
        remedy = "Pass fewer rows or positions."
        check_size(n_rows * n_targets * width, _MAX_VALUES, "sensitivities", remedy)
        if self.reads_weights:
            return
        if method == "gradient":
            raise ValueError(_why_no_gradient(self.model))
        check_size(
            2 * n_rows * width**2,
            _MAX_DITHERED_VALUES,
            "values in dithered rows",
            "Use fewer positions or features, or a network with only scalers in front.",
        )

    def slopes(self, X: Matrix, targets: Array, method: str, dither: float) -> Array:
        """Return the change per full range of each feature, as rows x t x features."""
        self.check_work(len(targets), targets.shape[1], method)
        if method == "gradient":
            return self._in_batches(self._gradients, X, targets)
        differences = partial(self._differences, dither=dither)
        try:
            return self._in_batches(partial(differences, inside=False), X, targets)
        except ValueError:  # say, the logarithm of a negative number
            return self._in_batches(partial(differences, inside=True), X, targets)

    def _in_batches(
        self, slopes: Callable[[Array, Array], Array], X: Matrix, targets: Array
    ) -> Array:
        result = np.empty((*targets.shape, X.shape[1]))
        for batch in self._batches(X):
            result[batch] = slopes(dense(X[batch]), targets[batch])
        return result

    def _gradients(self, rows: Array, targets: Array) -> Array:
        """Apply the chain rule. A missing cell has no slope."""
        network = self._network
        sums = network.forward(self._first_sums(rows))
        by_target = [
            network.backward(sums, self._response.slopes(sums[-1], k))[0]
            @ self._moves.T
            for k in targets.T
        ]
        return np.where(np.isnan(rows)[:, None], 0, np.stack(by_target, axis=1))

    def _differences(
        self, rows: Array, targets: Array, *, dither: float, inside: bool
    ) -> Array:
        """Divide the change in the response by the step, as a share of the range."""
        below, above = self._steps(rows, dither, inside)
        result = np.zeros((*targets.shape, rows.shape[1]))
        cells = (below < above) & ~np.isnan(rows)
        for i, j, (down, up) in self.moved(rows, cells, below, above):
            step = (above[i, j] - below[i, j]) / self.spans[j]
            for t, k in enumerate(targets[i].T):
                result[i, t, j] = (self.respond(up, k) - self.respond(down, k)) / step
        return result

    def _steps(self, rows: Array, dither: float, inside: bool) -> tuple[Array, Array]:
        """Return the value to each side of each cell: a level, if it has those."""
        below, above = rows - dither * self.spans, rows + dither * self.spans
        if inside:
            below = np.maximum(below, np.minimum(rows, self.ends[0]))
            above = np.minimum(above, np.maximum(rows, self.ends[1]))
        for j, levels in self.levels.items():
            under = np.searchsorted(levels, below[:, j], side="right") - 1
            below[:, j] = levels.take(under, mode="clip")
            above[:, j] = levels.take(np.searchsorted(levels, above[:, j]), mode="clip")
        return below, above

    def _batches(self, X: Matrix) -> list[slice]:
        return list(batches(X.shape[0], max(self.cost, len(self.spans))))

    @property
    def _final(self) -> Any:
        return self.model.final

    @cached_property
    def _network(self) -> Network:
        weights = [np.asarray(w, dtype=float) for w in self._final.coefs_]
        biases = [np.asarray(b, dtype=float) for b in self._final.intercepts_]
        if self.kind == "classes" and len(biases[-1]) == 1:
            # One logistic unit for two classes is a softmax over 0 and its logit.
            weights[-1] = np.pad(weights[-1], [(0, 0), (1, 0)])
            biases[-1] = np.pad(biases[-1], (1, 0))
        return Network(weights, biases, ACTIVATIONS[self._final.activation])

    @cached_property
    def _response(self) -> Response:
        compete, link = self.kind == "classes", "identity"
        if not is_network(self._final):
            compete &= self.response == "log_odds"
        elif self.kind == "regression":
            link = self._final.out_activation_
        elif self.response == "probability":
            link = "logistic"
        return Response(compete, LINKS[link])

    @cached_property
    def _sources(self) -> Array | None:
        """The column behind each input of a network, if the steps are all linear."""
        model = self.model
        if not is_network(model.final) or not all(map(is_linear, model.leaves)):
            return None
        if not model.steps:
            return np.arange(len(self.spans))
        if not hasattr(model.first, "n_features_in_"):
            return None
        return trace_columns(model, input_names(model.first)).sources

    @cached_property
    def _moves(self) -> Array:
        """What the full range of each column adds to the first-layer sums."""
        ends = wrap(np.array(self.ends), self.container)
        start, stop = dense(self._network_inputs(ends))
        moves = np.zeros((len(self.spans), len(self._network.biases[0])))
        moves[self._sources] = (stop - start)[:, None] * self._network.weights[0]
        return moves

    def _first_sums(self, rows: Array) -> Array:
        X = wrap(rows, self.container) if self.model.steps else rows
        return self._network.first_sums(self._network_inputs(X))

    def _network_inputs(self, X: Matrix) -> Matrix:
        inputs = _unframed(self.model.transform(X))
        if isinstance(self._final, BidirectionalMLPClassifier):
            return self._final.scaler_.transform(inputs)
        return inputs


def _why_no_gradient(model: Model) -> str:
    if not is_network(model.final):
        problem = f"{model.name} is not one"
    elif others := [x for x in model.leaves if not is_linear(x)]:
        problem = f"{listed(others)} is not such a scaler"
    else:
        problem = "this pipeline does not map its columns one to one"
    return (
        "method='gradient' needs a multi-layer perceptron, with nothing but linear "
        f"scalers in front, and {problem}. Use method='dither'."
    )


def _unframed(values: Matrix) -> Matrix:
    return values if sparse.issparse(values) else np.asarray(values, dtype=float)


def _as_table(scores: Any, kind: str) -> Array:
    """Check what a model returned, and give it a column for each output."""
    if isinstance(scores, list) and kind == "multilabel":  # a table for each label
        scores = np.column_stack([table[:, -1] for table in scores])
    table = dense(_unframed(scores))
    table = table.reshape(len(table), -1)
    if kind == "regression" and table.shape[1] != 1:
        raise ValueError(ONE_OUTPUT)
    if not np.isfinite(table).all():
        raise ValueError(
            "The model's output is NaN or infinite at some position. Check X and the "
            "positions for values that its transformers cannot take."
        )
    return table
