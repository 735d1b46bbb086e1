"""Change of a response per full range of each feature, by gradient or by dither.

Every function takes `targets` of shape (rows, t), the classes wanted at each row,
and returns an array of shape (rows, t, features).
"""

from collections.abc import Callable, Iterator

import numpy as np

from .._engine.blocks import batches
from .._typing import Array
from ._layers import Network, Response


def network_gradient(
    network: Network, response: Response, sums: Array, moves: Array, targets: Array
) -> Array:
    """Apply the chain rule at the first-layer `sums` of some rows.

    Row j of `moves` is what the full range of feature j adds to those sums.
    """
    layers = network.forward(sums)
    gradients = [
        network.backward(layers, response.slopes(layers[-1], k))[0] @ moves.T
        for k in targets.T
    ]
    return np.stack(gradients, axis=1)


def network_dither(
    network: Network,
    response: Response,
    sums: Array,
    moves: Array,
    targets: Array,
    dither: float,
) -> Array:
    """Take central differences by moving the first-layer sums, not the rows.

    That spares the product with the first weights, which would make the work
    quadratic in the number of features.
    """
    result = np.zeros((*targets.shape, len(moves)))
    width = max(map(len, network.biases))
    for rows, columns in _cells(len(sums), moves.any(axis=1), width):
        start, step = sums[rows], dither * moves[columns]
        up, down = (network.forward(z)[-1] for z in (start + step, start - step))
        change = _change(response, up, down, targets[rows])
        result[rows, :, columns] = change / (2 * dither)
    return result


def model_dither(
    outputs: Callable[[Array], Array],
    response: Response,
    X: Array,
    ends: tuple[Array, Array],
    spans: Array,
    targets: Array,
    n_outputs: int,
) -> Array:
    """Take differences of any model, moving each cell of X to its two `ends`."""
    result = np.zeros((*targets.shape, X.shape[1]))
    for rows, columns in _cells(len(X), spans > 0, max(X.shape[1], n_outputs)):
        below, above = (end[rows, columns] for end in ends)
        down, up = (outputs(_moved(X[rows], columns, to)) for to in (below, above))
        steps = ((above - below) / spans[columns])[:, None]
        change = _change(response, up, down, targets[rows])
        result[rows, :, columns] = change / np.where(steps > 0, steps, np.inf)
    return result


def _cells(n_rows: int, varying: Array, width: int) -> Iterator[tuple[Array, Array]]:
    """Yield batches of (row, column) pairs over the varying columns."""
    columns = np.flatnonzero(varying)
    for batch in batches(n_rows * len(columns), width):
        rows, index = np.divmod(np.arange(batch.start, batch.stop), len(columns))
        yield rows, columns[index]


def _moved(rows: Array, columns: Array, values: Array) -> Array:
    rows[np.arange(len(rows)), columns] = values
    return rows


def _change(response: Response, up: Array, down: Array, targets: Array) -> Array:
    changes = [response.value(up, k) - response.value(down, k) for k in targets.T]
    return np.stack(changes, axis=1)
