"""A model's response for one class, as a function of its outputs."""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from .network import ACTIVATIONS, Curve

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
