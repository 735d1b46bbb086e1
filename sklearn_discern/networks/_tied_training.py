"""Training of one set of weights in two directions."""

from itertools import pairwise

import numpy as np
from scipy.special import log_softmax
from sklearn.utils import gen_batches

from .._engine.blocks import Rows, batches, dense
from .._typing import Array
from ._layers import Curve, Network


def _batch(rows: Rows, entries: Array | slice, centre: Array) -> tuple[Array, ...]:
    """Return some rows with their classes and weights, centred only now.

    X itself can thus stay sparse.
    """
    return (
        dense(rows.X[entries]) - centre,
        rows.codes[entries],
        rows.row_weights[entries],
    )


class TiedNetworks:
    """A network and its transpose, each with its own biases.

    All parameters are views of the flat array `values`, and their derivatives are
    views of `slopes`, so that an optimiser can move them in one operation.
    """

    def __init__(
        self, sizes: list[int], activation: Curve, rng: np.random.RandomState
    ) -> None:
        shapes = [*pairwise(sizes), *((n,) for n in sizes[1:] + sizes[-2::-1])]
        lengths = [int(np.prod(shape)) for shape in shapes]
        self.values, self.slopes = np.zeros((2, sum(lengths)))
        self.forward, self.reverse = _views(self.values, shapes, activation)
        self._forward_slopes, self._reverse_slopes = _views(
            self.slopes, shapes, activation
        )
        for weights in self.forward.weights:
            bound = np.sqrt(6 / sum(weights.shape))  # Glorot and Bengio's
            weights[...] = rng.uniform(-bound, bound, weights.shape)
        # While both directions use the same units in their linear part, the reverse
        # loss pins the forward weights to the class means, and training stalls.
        for biases in self.reverse.biases[:-1]:
            biases[...] = rng.uniform(-2, 2, len(biases))

    def forward_loss(
        self, X: Array, codes: Array, shares: Array, penalty: float
    ) -> float:
        """Return the penalised log-loss of some rows, and fill `slopes`."""
        sums = self.forward.forward(self.forward.first_sums(X))
        log_proba = log_softmax(sums[-1], axis=1)
        own = np.arange(len(codes)), codes
        errors = np.exp(log_proba)
        errors[own] -= 1
        errors *= shares[:, None]
        self._propagate(self.forward, self._forward_slopes, X, sums, errors)
        loss = -shares @ log_proba[own]
        for weights, slopes in zip(
            self.forward.weights, self._forward_slopes.weights, strict=True
        ):
            slopes += penalty * weights
            loss += penalty / 2 * np.vdot(weights, weights)
        return float(loss)

    def reverse_loss(self, means: Array) -> float:
        """Return half the mean squared distance to the class means; fill `slopes`.

        All rows of a class give the reverse network the same input, so their
        squared error differs from that of their mean by a constant. One pass over
        the classes thus stands for a pass over all the rows.
        """
        one_hot = np.eye(len(means))
        sums = self.reverse.forward(self.reverse.weights[0] + self.reverse.biases[0])
        errors = (sums[-1] - means) / len(means)
        self._propagate(self.reverse, self._reverse_slopes, one_hot, sums, errors)
        return float(np.vdot(errors, errors) * len(means) / 2)

    def loss(self, rows: Rows, centre: Array, means: Array) -> float:
        """Return the mean log-loss of some rows, plus the reverse loss."""
        weights = rows.row_weights
        width = max(len(centre), *map(len, self.forward.biases))
        parts = (
            _batch(rows, entries, centre) for entries in batches(len(weights), width)
        )
        total = sum(self.forward_loss(X, codes, w, 0) for X, codes, w in parts)
        return float(total / weights.sum() + self.reverse_loss(means))

    def export(self, centre: Array, varying: Array) -> tuple[Network, Network]:
        """Copy both networks, to work on rows that are not centred.

        The columns outside the mask `varying` were not trained, and get zeros.
        """
        weights = [w.copy() for w in self.forward.weights]
        forward = [b.copy() for b in self.forward.biases]
        reverse = [b.copy() for b in self.reverse.biases]
        forward[0] -= centre @ weights[0]
        weights[0] = _scattered(weights[0], varying)
        reverse[-1] = _scattered(reverse[-1] + centre, varying)
        activation = self.forward.activation
        return (
            Network(weights, forward, activation),
            Network([w.T for w in weights[::-1]], reverse, activation),
        )

    def _propagate(
        self, network: Network, out: Network, X: Array, sums: list[Array], errors: Array
    ) -> None:
        self.slopes[:] = 0
        inputs = [X, *map(network.activation.value, sums[:-1])]
        for layer, slopes in enumerate(network.backward(sums, errors)):
            out.weights[layer][...] = inputs[layer].T @ slopes
            out.biases[layer][...] = slopes.sum(axis=0)


def _scattered(values: Array, mask: Array) -> Array:
    result = np.zeros((len(mask), *values.shape[1:]))
    result[mask] = values
    return result


def _views(
    flat: Array, shapes: list[tuple[int, ...]], activation: Curve
) -> tuple[Network, Network]:
    ends = np.cumsum([np.prod(shape) for shape in shapes])
    parts = list(map(np.reshape, np.split(flat, ends[:-1]), shapes))
    n = len(parts) // 3
    return (
        Network(parts[:n], parts[n : 2 * n], activation),
        Network([w.T for w in parts[n - 1 :: -1]], parts[2 * n :], activation),
    )


class Adam:
    """Kingma and Ba's optimiser, for one flat array."""

    def __init__(self, size: int, rate: float) -> None:
        self.rate = rate
        self.steps = 0
        self.mean, self.square = np.zeros((2, size))

    def step(self, values: Array, slopes: Array) -> None:
        """Move `values` in place."""
        self.steps += 1
        self.mean += 0.1 * (slopes - self.mean)
        self.square += 0.001 * (slopes**2 - self.square)
        rate = self.rate * np.sqrt(1 - 0.999**self.steps) / (1 - 0.9**self.steps)
        values -= rate * self.mean / (np.sqrt(self.square) + 1e-8)


def train_epoch(
    networks: TiedNetworks,
    adam: Adam,
    rows: Rows,
    centre: Array,
    means: Array,
    order: Array,
    batch_size: int,
    penalty: float,
) -> float:
    """Step forward and then in reverse for each batch; return the mean loss."""
    full_weight = batch_size * rows.row_weights.mean()
    total = 0.0
    with np.errstate(over="ignore", invalid="ignore"):  # the caller checks the loss
        for batch in gen_batches(len(order), batch_size):
            X, codes, weights = _batch(rows, order[batch], centre)
            # A short last batch counts for less, so that each row counts alike.
            fill = len(codes) / batch_size
            shares = weights / full_weight
            total += networks.forward_loss(X, codes, shares, fill * penalty)
            adam.step(networks.values, networks.slopes)
            total += fill * networks.reverse_loss(means)
            adam.step(networks.values, networks.slopes)
    return total * batch_size / len(order)
