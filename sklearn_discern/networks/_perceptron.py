"""The passes of a multi-layer perceptron, and the training of the default one.

That is an ``MLPClassifier`` of one hidden layer, but it is trained here, because its
loss has a group lasso: a penalty on the length of each feature's weights, taken
together. That all but switches off the features that add nothing.
"""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.neural_network import MLPClassifier

from .._engine.blocks import Rows
from .._engine.threads import serial_blas
from .._input.sampling import capped_quotas, stratified_sample
from .._typing import Array, Matrix

_TRAINING_ROWS = 5000

# The strength of the penalty, times the root of the number of rows; and the squared
# length below which it turns quadratic, times the number of features. Both were chosen
# on half of the sets of benchmarks/selectors.py.
_PENALTY, _SMOOTHING = 0.4, 0.3


def logistic_slope(z: Array) -> Array:
    """Return the derivative of the logistic function, accurate in both tails."""
    tail = np.exp(-np.abs(z))
    return tail / (1 + tail) ** 2


class Activation(NamedTuple):
    """An elementwise function, and its derivative at the same argument."""

    value: Callable[[Array], Array]
    slope: Callable[[Array], Array]


ACTIVATIONS = {
    "identity": Activation(lambda z: z, np.ones_like),
    "logistic": Activation(expit, logistic_slope),
    "tanh": Activation(np.tanh, lambda z: 4 * logistic_slope(2 * z)),
    "relu": Activation(lambda z: np.maximum(z, 0), lambda z: z > 0),
}


class Network(NamedTuple):
    """Layers of weights, with an activation between them and none at the end."""

    weights: list[Array]  # each of shape (inputs, units)
    biases: list[Array]
    activation: Activation

    def first_sums(self, X: Array) -> Array:
        """Return the weighted sums that enter the first layer of units."""
        return X @ self.weights[0] + self.biases[0]

    def forward(self, first_sums: Array) -> list[Array]:
        """Return the sums that enter each layer. The last are the logits."""
        sums = [first_sums]
        for weights, biases in zip(self.weights[1:], self.biases[1:], strict=True):
            sums.append(self.activation.value(sums[-1]) @ weights + biases)
        return sums

    def logits(self, X: Array) -> Array:
        """Return the sums that enter the output layer."""
        return self.forward(self.first_sums(X))[-1]

    def backward(self, sums: list[Array], logit_slopes: Array) -> list[Array]:
        """Turn derivatives by the logits into derivatives by each layer's sums."""
        slopes = [logit_slopes]
        for weights, z in zip(self.weights[:0:-1], sums[-2::-1], strict=True):
            slopes.append(slopes[-1] @ weights.T * self.activation.slope(z))
        return slopes[::-1]


class GroupLassoLoss(NamedTuple):
    """The penalised log-loss of a network with one layer of tanh units."""

    X: Matrix  # (n_rows, n_inputs)
    shifts: Array  # (n_inputs,): the inputs are X + shifts, so that X can stay sparse
    sources: Array  # (n_inputs,): the feature, and so the group, of each input
    truth: Array  # (n_classes, n_rows): one-hot
    shares: Array  # (n_rows,): weights that sum to 1
    strength: float

    def __call__(self, W: Array, b: Array, V: Array, c: Array) -> tuple[float, Array]:
        """Return the loss, and its gradient as a flat array.

        W has the shape (n_units, n_inputs), and V (n_classes, n_units). b and c are
        their biases.
        """
        hidden = np.tanh(W @ self.X.T + (b + W @ self.shifts)[:, None])
        logits = V @ hidden + c[:, None]
        logits -= logits.max(axis=0)
        odds = np.exp(logits)
        totals = odds.sum(axis=0)
        log_loss = self.shares @ (np.log(totals) - (logits * self.truth).sum(axis=0))

        squares = np.bincount(self.sources, (W**2).sum(axis=0))
        smoothing = _SMOOTHING / len(squares)
        lengths = np.sqrt(squares + smoothing)
        penalty = (lengths - np.sqrt(smoothing)).sum() + np.vdot(V, V) / 2

        output_errors = (odds / totals - self.truth) * self.shares
        hidden_errors = V.T @ output_errors * (1 - hidden**2)
        by_b = hidden_errors.sum(axis=1)
        by_W = hidden_errors @ self.X + np.outer(by_b, self.shifts)
        by_W += W * (self.strength / lengths[self.sources])
        by_V = output_errors @ hidden.T + self.strength * V
        gradient = np.concatenate([by_W, by_b, by_V, output_errors.sum(axis=1)], None)
        return log_loss + self.strength * penalty, gradient


def fit_default_network(
    rows: Rows, shifts: Array, sources: Array, labels: Array, seed: int
) -> MLPClassifier:
    """Train on encoded rows, with classes that count alike.

    See `GroupLassoLoss` for `shifts` and `sources`. A tall table is sampled, by
    thinning its largest classes.
    """
    rng, n_inputs = np.random.RandomState(seed), rows.X.shape[1]
    network = _untrained_network(labels, seed)
    n_units, n_classes = network.hidden_layer_sizes[0], len(labels)
    W = glorot_weights((n_units, n_inputs), rng)
    V = glorot_weights((n_classes, n_units), rng)
    start = [W, rng.uniform(-0.5, 0.5, n_units), V, np.zeros(n_classes)]
    shapes = [part.shape for part in start]

    quotas = capped_quotas(rows.codes, max(_TRAINING_ROWS, 10 * n_inputs), 1)
    rows = rows.take(stratified_sample(rows.codes, quotas, rng))
    totals = np.bincount(rows.codes, rows.weights)
    shares = rows.row_weights / totals[rows.codes] / n_classes
    loss = GroupLassoLoss(
        rows.X if rows.is_sparse else np.asfortranarray(rows.X),
        shifts,
        np.unique(sources, return_inverse=True)[1],
        np.eye(n_classes)[:, rows.codes],
        shares,
        _PENALTY * np.sqrt(_inverse_sample_size(shares, rows.given_weights)),
    )
    with serial_blas():  # so few units make products too small to share out
        found = minimize(
            lambda flat: loss(*unflatten(flat, shapes)),
            np.concatenate(start, axis=None),
            method="L-BFGS-B",
            jac=True,
            options={"maxiter": network.max_iter, "ftol": network.tol, "maxcor": 5},
        )
    W, b, V, c = unflatten(found.x, shapes)
    if n_classes == 2:  # scikit-learn has one output then: the log-odds of the second
        V, c = np.diff(V, axis=0), np.diff(c)
    network.coefs_, network.intercepts_ = [W.T, V.T], [b + W @ shifts, c]
    network.n_features_in_ = n_inputs
    network.n_iter_, network.loss_ = found.nit, found.fun
    return network


def _untrained_network(labels: Array, seed: int) -> MLPClassifier:
    """Return a network that knows its classes, and lacks only its weights."""
    network = MLPClassifier((16,), "tanh", solver="lbfgs", random_state=seed)
    # With this tolerance the fit stops at its start.
    network.set_params(tol=1e300).fit(np.zeros((2 * len(labels), 1)), labels.repeat(2))
    return network.set_params(tol=1e-4, max_iter=150)


def glorot_weights(shape: tuple[int, ...], rng: np.random.RandomState) -> Array:
    """Draw the first weights of a layer, by Glorot and Bengio's rule."""
    bound = np.sqrt(6 / sum(shape))
    return rng.uniform(-bound, bound, shape)


def unflatten(flat: Array, shapes: list[tuple[int, ...]]) -> list[Array]:
    """View consecutive stretches of a flat array in some shapes."""
    ends = np.cumsum([prod(shape) for shape in shapes])
    return list(map(np.reshape, np.split(flat, ends[:-1]), shapes))


def _inverse_sample_size(shares: Array, weights: Array | None) -> float:
    """Return 1 over Kish's effective number of rows. Whole weights are repeats."""
    repeats = 1 if weights is None or (weights % 1).any() else weights
    return float(np.sum(shares**2 / repeats))
