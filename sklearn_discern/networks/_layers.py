"""The passes of a multi-layer perceptron, and a class's response to its outputs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from .._typing import Array


def logistic_slope(z: Array) -> Array:
    """Return the derivative of the logistic function, accurate in both tails."""
    tail = np.exp(-np.abs(z))
    return tail / (1 + tail) ** 2


class Curve(NamedTuple):
    """An elementwise function, and its derivative at the same argument."""

    value: Callable[[Array], Array]
    slope: Callable[[Array], Array]


ACTIVATIONS = {
    "identity": Curve(lambda z: z, np.ones_like),
    "logistic": Curve(expit, logistic_slope),
    "tanh": Curve(np.tanh, lambda z: 4 * logistic_slope(2 * z)),
    "relu": Curve(lambda z: np.maximum(z, 0), lambda z: z > 0),
}


class Network(NamedTuple):
    """Layers of weights, with an activation between them and none at the end."""

    weights: list[Array]  # each of shape (inputs, units)
    biases: list[Array]
    activation: Curve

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


LINKS = {
    "identity": ACTIVATIONS["identity"],
    "logistic": ACTIVATIONS["logistic"],
    "exp": Curve(np.exp, np.exp),
}


class Response(NamedTuple):
    """``link(score)``, where a class's score is its output or its log-odds.

    Both methods take outputs of shape (rows, classes), and one class for each row.
    """

    softmax: bool  # whether the outputs are logits that compete with each other
    link: Curve

    def value(self, outputs: Array, targets: Array) -> Array:
        """Return the response of each row."""
        return self.link.value(self._score(outputs, targets)[0])

    def slopes(self, outputs: Array, targets: Array) -> Array:
        """Return its derivatives by the outputs."""
        score, rivals = self._score(outputs, targets)
        slopes = -rivals
        slopes[np.arange(len(targets)), targets] = 1
        return slopes * self.link.slope(score)[:, None]

    def _score(self, outputs: Array, targets: Array) -> tuple[Array, Array]:
        if self.softmax:
            return log_odds(outputs, targets)
        return outputs[np.arange(len(targets)), targets], np.zeros_like(outputs)


def log_odds(logits: Array, targets: Array) -> tuple[Array, Array]:
    """Return ``z_k - log(sum of exp(z_j), j != k)``, and each j's share of that sum.

    No probability is formed, so nothing saturates.
    """
    own = np.arange(len(targets)), targets
    rivals = logits.copy()
    rivals[own] = -np.inf
    best = rivals.max(axis=1)
    rivals = np.exp(rivals - best[:, None])
    total = rivals.sum(axis=1)
    return logits[own] - best - np.log(total), rivals / total[:, None]
