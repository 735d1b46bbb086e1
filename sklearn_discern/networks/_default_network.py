"""The network that is inspected when the user brings no model.

It is an ``MLPClassifier`` of one hidden layer, but it is trained here, because its loss
has a group lasso: a penalty on the length of each feature's weights, taken together.
That all but switches off the features that add nothing.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from sklearn.neural_network import MLPClassifier

from .._engine.blocks import Rows, dense
from .._engine.moments import column_ends
from .._engine.sampling import capped_quotas, stratified_sample
from .._engine.threads import serial_blas
from .._input.table import Table
from .._typing import Array, Matrix

# Below this share of cells that are not zero, sparse products are the faster.
_MAX_DENSITY = 0.25

_TRAINING_ROWS = 5000

# The strength of the penalty, times the root of the number of rows; and the squared
# length below which it turns quadratic, times the number of features. Both were chosen
# on half of the sets of benchmarks/selectors.py.
_PENALTY, _SMOOTHING = 0.4, 0.3


def in_training_format(table: Table) -> Table:
    """Store a table's values as sparse if they are mostly zero, and else as dense.

    The values then decide the arithmetic of training, and their container does not.
    """
    values = table.values.astype(float, copy=False)
    low, high = column_ends(values, None)
    filled = (values != 0).mean(axis=0)[low < high]
    is_sparse = not table.levels and filled.sum() <= _MAX_DENSITY * len(filled)
    return replace(
        table, values=sparse.csr_array(values) if is_sparse else dense(values)
    )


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
    W = _glorot_weights(n_units, n_inputs, rng)
    V = _glorot_weights(n_classes, n_units, rng)
    start = [W, rng.uniform(-0.5, 0.5, n_units), V, np.zeros(n_classes)]
    cuts = np.cumsum([part.size for part in start])[:-1]

    def unpack(flat: Array) -> list[Array]:
        return list(map(np.reshape, np.split(flat, cuts), map(np.shape, start)))

    quotas = capped_quotas(rows.codes, max(_TRAINING_ROWS, 10 * n_inputs), 1)
    rows = rows.take(stratified_sample(rows.codes, quotas, rng))
    shares, effective_rows = _balanced_weights(rows)
    loss = GroupLassoLoss(
        rows.X if rows.is_sparse else np.asfortranarray(rows.X),
        shifts,
        np.unique(sources, return_inverse=True)[1],
        np.eye(n_classes)[:, rows.codes],
        shares,
        _PENALTY / np.sqrt(effective_rows),
    )
    with serial_blas():  # so few units make products too small to share out
        found = minimize(
            lambda flat: loss(*unpack(flat)),
            np.concatenate(start, axis=None),
            method="L-BFGS-B",
            jac=True,
            options={"maxiter": network.max_iter, "ftol": network.tol, "maxcor": 5},
        )
    W, b, V, c = unpack(found.x)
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


def _glorot_weights(n_units: int, n_inputs: int, rng: np.random.RandomState) -> Array:
    """Draw the first weights of a layer, by Glorot and Bengio's rule."""
    bound = np.sqrt(6 / (n_units + n_inputs))
    return rng.uniform(-bound, bound, (n_units, n_inputs))


def _balanced_weights(rows: Rows) -> tuple[Array, float]:
    """Return row weights that give each class an equal share, and Kish's sample size.

    Whole weights count as repeated rows.
    """
    weights = rows.row_weights
    shares = weights / np.bincount(rows.codes, weights)[rows.codes] / rows.n_classes
    repeats = 1 if (weights % 1).any() else weights
    return shares, 1 / np.sum(shares**2 / repeats)
