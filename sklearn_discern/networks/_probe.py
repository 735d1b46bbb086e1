"""Evaluate a fitted model, and its slopes, at rows of our own making.

Trees, bins and encoders of categories are flat between the values that occur. So a step
in such a column goes on to the neighbouring ones of a few values, its levels.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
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

from .._engine.arithmetic import divide
from .._engine.blocks import batches, dense
from .._input.containers import Container, input_names, retyped_columns, wrap
from .._input.options import check_size, listed
from .._input.slicing import take_rows
from .._models.default_steps import RangeScaler
from .._models.lineage import trace_columns
from .._models.model import Model, is_fitted, is_passthrough
from .._typing import Array, Matrix
from ._bidirectional import BidirectionalMLPClassifier
from ._perceptron import ACTIVATIONS, Activation, Network

# The least and the greatest value of each column.
Ends: TypeAlias = tuple[Array, Array]

SCALERS = (MaxAbsScaler, MinMaxScaler, RangeScaler, RobustScaler, StandardScaler)

# The most values in a result (8 GB), and in the dithered rows that a model predicts.
_MAX_VALUES, _MAX_DITHERED_VALUES = 10**9, 10**11


_MAX_LEVELS = 256

ONE_OUTPUT = (
    "Only a regressor with one output can be inspected. Fit a model for each column "
    "of y."
)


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
    They have the shape (n_rows, n_outputs). `outputs` are indices of those scores.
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
        pieces = (
            wrap(dense(X[rows]), self.container)
            for rows in batches(X.shape[0], max(self.cost, X.shape[1]))
        )
        return np.vstack([self.native_scores(piece) for piece in pieces])

    def native_scores(self, X: Matrix) -> Array:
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

    def respond(self, scores: Array, outputs: Array) -> Array:
        """Turn each row's scores into the response of one output: (n_rows,)."""
        if is_network(self._final):
            return self._link.value(self._own_scores(scores, outputs)[0])
        if self.response != "log_odds":
            return scores[np.arange(len(outputs)), outputs]
        with np.errstate(divide="ignore"):
            logits = np.log(scores) if self.kind == "classes" else logit(scores)
        if not np.isfinite(logits).all():
            raise ValueError(
                f"{self.model.name} gives probabilities of exactly 0 or 1, whose "
                "log-odds are infinite. Use response='probability'."
            )
        return self._own_scores(logits, outputs)[0]

    def outputs_of(self, codes: Array) -> Array:
        """Return the output that stands for each class."""
        return np.zeros_like(codes) if self.kind == "regression" else codes

    def prototypes(self) -> Array | None:
        """Return a bidirectional network's own prototypes, if they map back to X."""
        final, sources = self._final, self._sources
        if sources is None or not isinstance(final, BidirectionalMLPClassifier):
            return None
        low, high = self.ends
        ends = self.model.transform(wrap(np.array(self.ends), self.container))
        start, stop = dense(_as_matrix(ends))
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

    def score_moves(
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
                return self.native_scores(wrap(changed, self.container))
            shares = np.nan_to_num(divide(values - rows[i, j], self.spans[j]))
            return self._network.forward(sums[i] + shares[:, None] * self._moves[j])[-1]

        places = np.array(np.nonzero(cells))
        for batch in batches(places.shape[1], self.cost):
            i, j = places[:, batch]
            yield i, j, [scores(i, j, table[i, j]) for table in tables]

    def check_work(self, n_rows: int, per_row: int, method: str) -> None:
        """Refuse a method that the model does not allow, and work that explodes."""
        width = len(self.spans)
        remedy = "Pass fewer rows or positions."
        check_size(n_rows * per_row * width, _MAX_VALUES, "sensitivities", remedy)
        if self.reads_weights:
            return
        if method == "gradient":
            raise ValueError(
                "method='gradient' needs a multi-layer perceptron, with nothing in "
                "front but linear scalers that map the columns one to one. Use "
                "method='dither'."
            )
        check_size(
            2 * n_rows * width**2,
            _MAX_DITHERED_VALUES,
            "values in dithered rows",
            "Use fewer positions or features, or a network with only scalers in front.",
        )

    def slopes(self, X: Matrix, outputs: Array, method: str, dither: float) -> Array:
        """Return the change in the response per full range of each column.

        `outputs` has the shape (n_rows, k), and the result (n_rows, k, n_columns).
        """
        self.check_work(len(outputs), outputs.shape[1], method)
        result = np.empty((*outputs.shape, X.shape[1]))
        for batch in batches(X.shape[0], max(self.cost, X.shape[1])):
            rows, wanted = dense(X[batch]), outputs[batch]
            if method == "gradient":
                result[batch] = self._gradients(rows, wanted)
                continue
            try:
                result[batch] = self._differences(rows, wanted, dither, inside=False)
            except ValueError:  # say, the logarithm of a negative number
                result[batch] = self._differences(rows, wanted, dither, inside=True)
        return result

    def _gradients(self, rows: Array, outputs: Array) -> Array:
        """Apply the chain rule. A missing cell has no slope."""
        sums, gradients = self._network.forward(self._first_sums(rows)), []
        for k in outputs.T:
            own, by_logits = self._own_scores(sums[-1], k)
            by_logits[np.arange(len(k)), k] = 1
            by_logits *= self._link.slope(own)[:, None]
            gradients.append(self._network.backward(sums, by_logits)[0] @ self._moves.T)
        return np.where(np.isnan(rows)[:, None], 0, np.stack(gradients, axis=1))

    def _own_scores(self, logits: Array, outputs: Array) -> tuple[Array, Array]:
        """Return each row's own logit, and its derivatives by the other logits.

        Among exclusive classes, it is the log-odds ``z_k - log(sum of exp(z_j), j !=
        k)``. No probability is formed, so nothing saturates.
        """
        own = np.arange(len(outputs)), outputs
        if self.kind != "classes":
            return logits[own], np.zeros_like(logits)
        others = logits.copy(order="F")  # in which short rows reduce much faster
        others[own] = -np.inf
        largest: Array = others.max(axis=1)
        odds = np.exp(others - largest[:, None])
        totals = odds.sum(axis=1)
        return logits[own] - largest - np.log(totals), odds / -totals[:, None]

    def _differences(
        self, rows: Array, outputs: Array, dither: float, *, inside: bool
    ) -> Array:
        """Divide the change in the response by the step, as a share of the range."""
        below, above = self._steps(rows, dither, inside)
        result = np.zeros((*outputs.shape, rows.shape[1]))
        cells = (below < above) & ~np.isnan(rows)
        for i, j, (down, up) in self.score_moves(rows, cells, below, above):
            step = (above[i, j] - below[i, j]) / self.spans[j]
            for t, k in enumerate(outputs[i].T):
                result[i, t, j] = (self.respond(up, k) - self.respond(down, k)) / step
        return result

    def _steps(self, rows: Array, dither: float, inside: bool) -> tuple[Array, Array]:
        """Return the value to each side of each cell: a level, if it has those.

        `inside` stops the steps at the ends of the columns.
        """
        below, above = rows - dither * self.spans, rows + dither * self.spans
        if inside:
            below = np.maximum(below, np.minimum(rows, self.ends[0]))
            above = np.minimum(above, np.maximum(rows, self.ends[1]))
        for j, levels in self.levels.items():
            under = np.searchsorted(levels, below[:, j], side="right") - 1
            below[:, j] = levels.take(under, mode="clip")
            above[:, j] = levels.take(np.searchsorted(levels, above[:, j]), mode="clip")
        return below, above

    @property
    def _final(self) -> Any:
        return self.model.final

    @cached_property
    def _network(self) -> Network:
        """The network's weights in float64, with an output for each class."""
        weights = [np.asarray(w, dtype=float) for w in self._final.coefs_]
        biases = [np.asarray(b, dtype=float) for b in self._final.intercepts_]
        if self.kind == "classes" and len(biases[-1]) == 1:
            # One logistic unit for two classes is a softmax over 0 and its logit.
            weights[-1] = np.pad(weights[-1], [(0, 0), (1, 0)])
            biases[-1] = np.pad(biases[-1], (1, 0))
        return Network(weights, biases, ACTIVATIONS[self._final.activation])

    @property
    def _link(self) -> Activation:
        """The function from a network's own logit to its response."""
        if self.kind == "regression" and self._final.out_activation_ == "exp":
            return Activation(np.exp, np.exp)
        is_probability = self.kind != "regression" and self.response == "probability"
        return ACTIVATIONS["logistic" if is_probability else "identity"]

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
        """Return the sums that enter a network's first layer: (n_rows, n_units)."""
        X = wrap(rows, self.container) if self.model.steps else rows
        return self._network.first_sums(self._network_inputs(X))

    def _network_inputs(self, X: Matrix) -> Matrix:
        """Pass rows through all that lies ahead of a network's first weights."""
        inputs = _as_matrix(self.model.transform(X))
        if isinstance(self._final, BidirectionalMLPClassifier):
            return self._final.scaler_.transform(inputs)
        return inputs


def _as_matrix(values: Matrix) -> Matrix:
    return values if sparse.issparse(values) else np.asarray(values, dtype=float)


def _as_table(scores: Any, kind: str) -> Array:
    """Check what a model returned, and give it a column for each output."""
    if isinstance(scores, list) and kind == "multilabel":  # a table for each label
        scores = np.column_stack([table[:, -1] for table in scores])
    table = dense(_as_matrix(scores))
    table = table.reshape(len(table), -1)
    if kind == "regression" and table.shape[1] != 1:
        raise ValueError(ONE_OUTPUT)
    if not np.isfinite(table).all():
        raise ValueError(
            "The model's output is NaN or infinite at some position. Check X and the "
            "positions for values that its transformers cannot take."
        )
    return table


def refuse_dtype_reader(
    probe: Probe, X: Matrix, values: Matrix, index: Array, names: Array
) -> None:
    """Refuse a model that treats some rows of X differently once they are floats."""
    if not (columns := retyped_columns(X, probe.container)):
        return
    try:
        expected = probe.native_scores(take_rows(X, index))
    except ValueError:  # it was fitted on other dtypes than these
        return
    try:
        change = float(np.abs(probe.scores(values[index]) - expected).mean())
    except ValueError:
        change = np.inf
    if change > 0.01 * expected.std(axis=0).mean() + 1e-9 * np.abs(expected).mean():
        raise ValueError(
            f"The model reads column {listed(names[columns])} by its dtype, as "
            "categories rather than as amounts, and categories have no slope. Use "
            "SeparationImportance, which measures a model in such columns as they are."
        )


def find_levels(
    probe: Probe, X: Matrix, sample: Matrix, dither: float, *, octiles: bool
) -> dict[int, Array]:
    """Return the sorted levels of each column in which a dither would show nothing.

    They are its values, if those are few or are codes. With `octiles`, any other flat
    column gets the octiles of its values, so that some step crosses each threshold.
    """
    # With no more levels than this, a dither does not get halfway to the next.
    few = min(_MAX_LEVELS, 1 + 0.5 / dither + 1e-9)
    X = X.tocsc() if sparse.issparse(X) else X
    discrete, coarse = {}, {}
    for j in range(X.shape[1]):
        column = dense(X[:, [j]])
        values = np.unique(column[~np.isnan(column)])
        if 1 < len(values) <= (few if (values % 1).any() else _MAX_LEVELS):
            discrete[j] = values
        if octiles and len(values) > few:
            coarse[j] = np.quantile(values, np.arange(9) / 8, method="nearest")
    rows = dense(sample[:: max(5, sample.shape[0] // 8)])
    found = _flat_columns(probe, rows, coarse, _MAX_LEVELS)
    return dict(sorted((found | _flat_columns(probe, rows, discrete, few)).items()))


def _flat_columns(
    probe: Probe, rows: Array, candidates: dict[int, Array], few: float
) -> dict[int, Array]:
    """Keep the columns where the model is flat between few levels, or knows no other.

    The model is tried at some rows, on the way from each cell's level to the next.
    """
    start, stop = np.zeros((2, *rows.shape))
    for column, levels in candidates.items():
        index = np.searchsorted(levels, rows[:, column]).clip(max=len(levels) - 2)
        start[:, column], stop[:, column] = levels[index], levels[index + 1]
    tables = [start * (1 - x) + stop * x for x in (0, 0.001, 0.002, 0.999, 1)]
    flat, unknown = np.zeros((2, *rows.shape), dtype=bool)
    try:
        for i, j, scores in probe.score_moves(rows, start < stop, *tables):
            first, near, nearby, far, last = scores
            flat[i, j] = _same(near, nearby)
            unknown[i, j] = _same(near, far) & ~_same(near, first) & ~_same(near, last)
    except ValueError:  # it takes nothing between the levels of some column: find which
        if len(candidates) == 1:
            return candidates
        alone = (_flat_columns(probe, rows, {j: x}, few) for j, x in candidates.items())
        return {j: levels for found in alone for j, levels in found.items()}
    return {
        j: levels
        for j, levels in candidates.items()
        if flat[:, j].mean() > 0.5 and (len(levels) <= few or unknown[:, j].any())
    }


def _same(first: Array, second: Array) -> Array:
    """Compare rows of scores, allowing for sums that threads take in any order."""
    return np.isclose(first, second, rtol=1e-12, atol=0).all(axis=1)
