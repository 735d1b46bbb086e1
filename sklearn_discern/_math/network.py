"""The forward and backward passes of a multi-layer perceptron."""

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
