"""Evaluate a fitted model, and its sensitivity, at rows of our own making."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logit
from sklearn.base import is_regressor
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor

from .._engine.blocks import batches, dense
from .._input.containers import input_names
from .._input.messages import listed, warn
from .._models.lineage import trace_columns
from .._models.model import (
    Model,
    is_fitted,
)
from .._typing import Array, Matrix
from ._bidirectional import BidirectionalMLPClassifier
from ._inspected_columns import Container, is_linear, wrap
from ._layers import ACTIVATIONS, LINKS, Network, Response
from ._slopes import model_dither, network_dither, network_gradient
from ._targets import ONE_OUTPUT

# The most values in a result: 8 GB.
MAX_VALUES = 10**9

# The most values in the dithered rows that a model is asked to predict.
MAX_DITHERED_VALUES = 10**11


def is_network(model: Any) -> bool:
    """Tell whether we can read a model's weights."""
    return isinstance(model, MLPClassifier | MLPRegressor | BidirectionalMLPClassifier)


class Probe:
    """A fitted model, seen as one output for each class.

    `kind` is "classes", "multilabel" or "regression". `ends` are the least and
    greatest value of each feature.
    """

    def __init__(
        self,
        parts: Model,
        container: Container,
        ends: tuple[Array, Array],
        *,
        kind: str,
        n_outputs: int,
        response: str,
    ) -> None:
        self.parts, self.container, self.ends = parts, container, ends
        self.kind, self.n_outputs, self.response_name = kind, n_outputs, response
        self.network = _read_network(parts.final, kind)
        self.response = _response(parts.final, kind, response)
        self.sources = self._linear_sources()
        units = [] if self.network is None else map(len, self.network.biases)
        self.width = max(len(ends[0]), n_outputs, *units)

    def scores(self, X: Matrix) -> Array:
        """Return a network's logits, or another model's probabilities."""
        return np.vstack(
            [self._raw(dense(X[rows])) for rows in batches(X.shape[0], self.width)]
        )

    def accepts(self, X: Array, targets: Array) -> Array:
        """Tell whether the model assigns each row to its target class."""
        outputs = self.scores(X)
        own = outputs[np.arange(len(X)), targets]
        if self.kind == "multilabel":
            return own > (0.5 if self.network is None else 0)
        return outputs.argmax(axis=1) == targets

    def predictions(self, X: Matrix) -> Array:
        """Return what a regressor predicts."""
        return self.response.link.value(self.scores(X)[:, 0])

    def prototypes(self) -> Array | None:
        """Return a bidirectional network's own prototypes, if they map back to X."""
        final = self.parts.final
        if self.sources is None or not isinstance(final, BidirectionalMLPClassifier):
            return None
        low, high = self.ends
        start, stop = dense(_unframed(self._transform(np.array(self.ends))))
        shares = (final.prototypes_ - start) / np.where(start == stop, 1, stop - start)
        rows = np.tile((low + high) / 2, (len(shares), 1))  # for columns it never sees
        rows[:, self.sources] = low[self.sources] + shares * (high - low)[self.sources]
        return rows

    def sensitivities(
        self, X: Matrix, targets: Array, method: str, dither: float
    ) -> Array:
        """Return rows x t x features, for `targets` of shape (rows, t)."""
        _refuse_size(targets.size, X.shape[1])
        if self.network is not None and self.sources is not None:
            return self._through_weights(self.network, X, targets, method, dither)
        if method == "gradient":
            raise ValueError(self._why_no_gradient())
        _refuse_dither_size(X.shape[0], X.shape[1])
        try:
            return self._through_outputs(X, targets, dither, inside=False)
        except ValueError:  # say, the logarithm of a negative number
            result = self._through_outputs(X, targets, dither, inside=True)
            warn(
                "The model fails on dithered values outside the range of X, so the "
                "dither stops at the ends of that range."
            )
            return result

    def _through_weights(
        self, network: Network, X: Matrix, targets: Array, method: str, dither: float
    ) -> Array:
        start, stop = dense(self._inputs(np.array(self.ends)))
        moves = np.zeros((X.shape[1], len(network.biases[0])))
        moves[self.sources] = (stop - start)[:, None] * network.weights[0]
        result = np.empty((*targets.shape, X.shape[1]))
        for batch in batches(X.shape[0], self.width):
            rows = dense(X[batch])
            sums = network.first_sums(self._inputs(rows))
            arguments = network, self.response, sums, moves, targets[batch]
            if method == "gradient":
                result[batch] = network_gradient(*arguments)
            else:
                result[batch] = network_dither(*arguments, dither)
            np.copyto(result[batch], 0, where=np.isnan(rows)[:, None])
        return result

    def _through_outputs(
        self, X: Matrix, targets: Array, dither: float, *, inside: bool
    ) -> Array:
        low, high = self.ends
        spans = high - low
        result = np.empty((*targets.shape, X.shape[1]))
        for batch in batches(X.shape[0], self.width):
            rows = dense(X[batch])
            below, above = rows - dither * spans, rows + dither * spans
            if inside:
                below = np.maximum(below, np.minimum(rows, low))
                above = np.minimum(above, np.maximum(rows, high))
            result[batch] = model_dither(
                self._outputs,
                self.response,
                rows,
                (below, above),
                spans,
                targets[batch],
                self.width,
            )
        return result

    def _transform(self, rows: Array) -> Matrix:
        return self.parts.transform(wrap(rows, self.container))

    def _inputs(self, rows: Array) -> Matrix:
        """Return what the first layer of a network sees."""
        inputs = _unframed(self._transform(rows)) if self.parts.steps else rows
        if isinstance(self.parts.final, BidirectionalMLPClassifier):
            return self.parts.final.scaler_.transform(inputs)
        return inputs

    def _raw(self, rows: Array) -> Array:
        """Return a network's logits, or another model's probabilities or values."""
        final = self.parts.final
        with np.errstate(all="ignore"):
            if self.network is not None:
                outputs = self.network.logits(self._inputs(rows))
            elif self.kind == "regression":
                outputs = _as_column(final.predict(self._transform(rows)))
            else:
                outputs = _as_table(final.predict_proba(self._transform(rows)))
        if not np.isfinite(outputs).all():
            raise ValueError(
                "The model's output is NaN or infinite at some position. Check X and "
                "the positions for values that its transformers cannot take."
            )
        return outputs

    def _outputs(self, rows: Array) -> Array:
        """Return the outputs that the response is a function of."""
        outputs = self._raw(rows)
        if self.network is not None or self.response_name != "log_odds":
            return outputs
        with np.errstate(divide="ignore"):
            logits = np.log(outputs) if self.response.softmax else logit(outputs)
        if not np.isfinite(logits).all():
            raise ValueError(
                f"{type(self.parts.final).__name__} gives probabilities of exactly 0 "
                "or 1, whose log-odds are infinite. Use response='probability'."
            )
        return logits

    def _linear_sources(self) -> Array | None:
        """Find the column behind each input, if the steps only scale columns."""
        steps = self.parts.steps
        if not steps:
            return np.arange(len(self.ends[0]))
        if self.network is None or not all(map(is_linear, self.parts.leaves)):
            return None
        if not hasattr(steps[0], "n_features_in_"):
            return None
        return trace_columns(self.parts, input_names(steps[0])).sources

    def _why_no_gradient(self) -> str:
        if self.network is None:
            problem = f"{type(self.parts.final).__name__} is not one"
        elif others := [x for x in self.parts.leaves if not is_linear(x)]:
            problem = f"{listed(others)} is not such a scaler"
        else:
            problem = "this pipeline does not map its columns one to one"
        return (
            "method='gradient' needs a multi-layer perceptron, with nothing but "
            f"linear scalers in front, and {problem}. Use method='dither'."
        )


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
            "a classifier, wrap it in sklearn.calibration.CalibratedClassifierCV."
        )
    if response == "auto":
        fixed = any(isinstance(x, FixedThresholdClassifier) for x in model.wrappers)
        return "log_odds" if is_network(final) and not fixed else "probability"
    return response


def _read_network(model: Any, kind: str) -> Network | None:
    if not is_network(model):
        return None
    weights = [np.asarray(w, dtype=float) for w in model.coefs_]
    biases = [np.asarray(b, dtype=float) for b in model.intercepts_]
    if kind == "classes" and len(biases[-1]) == 1:
        # One logistic unit for two classes is a softmax over 0 and its logit.
        weights[-1] = np.pad(weights[-1], [(0, 0), (1, 0)])
        biases[-1] = np.pad(biases[-1], (1, 0))
    return Network(weights, biases, ACTIVATIONS[model.activation])


def _response(model: Any, kind: str, response: str) -> Response:
    if not is_network(model):
        return Response(kind == "classes" and response == "log_odds", LINKS["identity"])
    if kind == "regression":
        return Response(False, LINKS[model.out_activation_])
    link = "logistic" if response == "probability" else "identity"
    return Response(kind == "classes", LINKS[link])


def _unframed(values: Matrix) -> Matrix:
    return values if sparse.issparse(values) else np.asarray(values, dtype=float)


def _as_column(predictions: Matrix) -> Array:
    column = _unframed(predictions).reshape(len(predictions), -1)
    if column.shape[1] != 1:
        raise ValueError(ONE_OUTPUT)
    return column


def _as_table(proba: Any) -> Array:
    """Read probabilities, which some multilabel models give as a table a label."""
    if not isinstance(proba, list):
        return dense(_unframed(proba))
    return np.column_stack([table[:, -1] for table in proba])


def _refuse_size(n_rows: int, n_features: int) -> None:
    if n_rows * n_features > MAX_VALUES:
        raise ValueError(
            f"The sensitivities would be {n_rows:,} x {n_features:,} values, above the "
            f"limit of {MAX_VALUES:,}. Pass fewer rows, or use positions='clusters'."
        )


def _refuse_dither_size(n_rows: int, n_features: int) -> None:
    if 2 * n_rows * n_features**2 > MAX_DITHERED_VALUES:
        raise ValueError(
            f"Dithering {n_features:,} features at {n_rows:,} positions would pass the "
            f"model more than the limit of {MAX_DITHERED_VALUES:,} values. Use fewer "
            "positions or features, or a network with only scalers in front."
        )
