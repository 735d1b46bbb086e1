"""Global significance measures that read a network's weights alone."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._input.containers import input_names
from .._models.lineage import trace_columns
from .._models.model import Model, read_model
from .._typing import Array
from ._probe import is_network


def causal_index(mlp: Any) -> Array:
    """Multiply the weight matrices of a network.

    This is equation 2 of Nejad and Gedeon, also known as the connection weights:
    the gradient that the network would have if its activations were linear. It
    ignores position and biases, and is in the units of the network's inputs, so it
    compares features only if they are scaled alike.

    Parameters
    ----------
    mlp : estimator
        A fitted :class:`~sklearn.neural_network.MLPClassifier`,
        :class:`~sklearn.neural_network.MLPRegressor` or
        :class:`BidirectionalMLPClassifier`, or a pipeline or search that ends in one.

    Returns
    -------
    index : ndarray of shape (n_outputs, n_features)
        Signed. An ``MLPClassifier`` of two classes has one output, for
        ``classes_[1]``. The features are a pipeline's own columns if it maps them
        one to one onto the network's inputs, and else those inputs.

    See Also
    --------
    hidden_index : A measure from the first layer alone.
    PositionalSensitivity : The true gradient, class by class.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_discern import BidirectionalMLPClassifier, causal_index
    >>> X, y = load_iris(return_X_y=True)
    >>> network = BidirectionalMLPClassifier(random_state=0).fit(X, y)
    >>> causal_index(network)[:, 2] > 0  # long petals speak against setosa
    array([False, ...,  True])
    """
    model = _read_network(mlp)
    product = np.array(model.final.coefs_[-1].T, dtype=float)
    for weights in model.final.coefs_[-2::-1]:
        product = product @ weights.T
    return _on_user_columns(product, model)


def hidden_index(mlp: Any) -> Array:
    """Compare each input's first-layer weights with the others' and with the biases.

    Let ``M`` be the first-layer weights, a row for each input, with the biases as a
    last row, and let ``C = M @ M.T``. The index is the mean of the input columns of
    ``C`` minus its bias column. Nejad and Gedeon leave the layout of ``M`` open, so
    this is an interpretation of their measure.

    Parameters
    ----------
    mlp : estimator
        A fitted network, as for :func:`causal_index`.

    Returns
    -------
    index : ndarray of shape (n_features,)
        Signed, and on the same features as :func:`causal_index`.

    See Also
    --------
    causal_index : The product of all the weight matrices.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_discern import BidirectionalMLPClassifier, hidden_index
    >>> X, y = load_iris(return_X_y=True)
    >>> hidden_index(BidirectionalMLPClassifier(random_state=0).fit(X, y)).shape
    (4,)
    """
    model = _read_network(mlp)
    weights = np.asarray(model.final.coefs_[0], dtype=float)
    index = weights @ (weights.mean(axis=0) - model.final.intercepts_[0])
    return _on_user_columns(index, model)


def _read_network(mlp: Any) -> Model:
    model = read_model(mlp)
    if not is_network(model.final):
        raise TypeError(
            "mlp must be an MLPClassifier, MLPRegressor or BidirectionalMLPClassifier, "
            f"or a pipeline that ends in one; got {type(model.final).__name__}."
        )
    check_is_fitted(model.final)
    return model


def _on_user_columns(values: Array, model: Model) -> Array:
    if not model.steps or not hasattr(model.first, "n_features_in_"):
        return values
    return trace_columns(model, input_names(model.first)).place(values)
