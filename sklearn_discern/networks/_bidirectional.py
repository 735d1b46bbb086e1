"""A classifier that also runs backwards, from a class to its prototype."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import (
    Tags,
    check_random_state,
    check_scalar,
    column_or_1d,
    gen_batches,
)
from sklearn.utils.validation import check_is_fitted

from .._base import Estimator, atomic
from .._engine.blocks import Rows, batches, dense
from .._engine.moments import class_means, column_ends
from .._input.cases import check_groups, find_cases
from .._input.features import check_features
from .._input.folds import hold_out
from .._input.labels import check_labels, scale_weights
from .._input.options import check_choice, check_number, warn
from .._models.default_steps import RangeScaler
from .._typing import Array, Matrix, Seed
from ._perceptron import ACTIVATIONS, Activation, Network, glorot_weights, unflatten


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
        self, sizes: list[int], activation: Activation, rng: np.random.RandomState
    ) -> None:
        shapes = [*pairwise(sizes), *((n,) for n in sizes[1:] + sizes[-2::-1])]
        lengths = [int(np.prod(shape)) for shape in shapes]
        self.values, self.slopes = np.zeros((2, sum(lengths)))
        self.forward, self.reverse = _views(self.values, shapes, activation)
        self._forward_slopes, self._reverse_slopes = _views(
            self.slopes, shapes, activation
        )
        for weights in self.forward.weights:
            weights[...] = glorot_weights(weights.shape, rng)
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
        """Back-propagate derivatives by the logits into `out`, a view of `slopes`."""
        self.slopes[:] = 0
        inputs = [X, *map(network.activation.value, sums[:-1])]
        for layer, slopes in enumerate(network.backward(sums, errors)):
            out.weights[layer][...] = inputs[layer].T @ slopes
            out.biases[layer][...] = slopes.sum(axis=0)


def _scattered(values: Array, mask: Array) -> Array:
    """Put the rows of `values` where `mask` is true, among rows of zeros."""
    result = np.zeros((len(mask), *values.shape[1:]))
    result[mask] = values
    return result


def _views(
    flat: Array, shapes: list[tuple[int, ...]], activation: Activation
) -> tuple[Network, Network]:
    """Read a flat array as the weights, the forward biases and the reverse biases."""
    parts = unflatten(flat, shapes)
    n = len(parts) // 3
    return (
        Network(parts[:n], parts[n : 2 * n], activation),
        Network([w.T for w in parts[n - 1 :: -1]], parts[2 * n :], activation),
    )


class _Adam:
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


def _train_epoch(
    networks: TiedNetworks,
    adam: _Adam,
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


class BidirectionalMLPClassifier(ClassifierMixin, Estimator):
    """Multi-layer perceptron that also learns a prototype for each class.

    One set of weights is trained in two directions. For each mini-batch, Adam takes
    a step forward, from the rows to their classes (log-loss), and then a step
    through the transposed weights, from each one-hot class to its rows (squared
    error, with all classes counting alike). Each direction has its own biases.

    The columns are rescaled by their ranges inside the estimator, so no scaler is
    needed in front of it.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(100,)
        The number of units in each hidden layer.
    activation : {"identity", "logistic", "tanh", "relu"}, default="relu"
        The activation of the hidden units, in both directions.
    alpha : float, default=1e-4
        The strength of the L2 penalty, scaled as in
        :class:`~sklearn.neural_network.MLPClassifier`.
    batch_size : int or "auto", default="auto"
        The rows in a mini-batch; "auto" is 200. At most all the rows.
    learning_rate_init : float, default=0.01
        Adam's step size.
    max_iter : int, default=500
        The most passes over the data.
    shuffle : bool, default=True
        Whether to reorder the rows for each pass.
    tol : float, default=1e-4
        The least fall of the loss that counts as progress.
    n_iter_no_change : int, default=10
        Training stops after more than this many passes without progress.
    early_stopping : bool, default=False
        Whether to hold out some rows of each class, to measure progress by their
        log-loss in place of that of the training rows, and to keep the weights of
        the best pass.
    validation_fraction : float, default=0.1
        The share of each class that `early_stopping` holds out, rounded down. The
        copies of a row, and the rows of a group, go together and count as one.
    random_state : int, RandomState instance or None, default=None
        Seeds the first weights, the order of the rows and the held-out rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    prototypes_ : ndarray of shape (n_classes, n_features)
        The reverse output for each class, in the units of X and clipped to its
        range. Expect it near the class mean, which minimises the reverse loss.
    coefs_ : list of ndarray
        The weights of each layer, of shape (n_inputs, n_units). The first layer
        takes the output of `scaler_`.
    intercepts_ : list of ndarray
        The biases of each layer, going forward.
    reverse_intercepts_ : list of ndarray
        The biases of each layer, going from the classes to the scaled features.
    scaler_ : transformer
        Divides each column by its range.
    out_activation_ : str
        "softmax": there is an output unit for each class, even for two.
    loss_ : float
        The training loss of the pass whose weights were kept.
    loss_curve_ : list of float
        The training loss of each pass: forward plus reverse.
    validation_loss_curve_ : list of float or None
        With `early_stopping`, the same with the log-loss of the held-out rows.
    n_iter_ : int
        The number of passes made.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    See Also
    --------
    PositionalSensitivity : What a network relies on at its prototypes.

    References
    ----------
    A. F. Nejad and T. D. Gedeon, "Significance Measures and Data Dependency in
    Classification Methods", 1995.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_discern import BidirectionalMLPClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> network = BidirectionalMLPClassifier(random_state=0).fit(X, y)
    >>> network.prototypes_.shape
    (3, 4)
    >>> network.predict(network.prototypes_)
    array([0, 1, 2])
    """

    # `fit` takes the groups whenever they are routed, as a group splitter does.
    __metadata_request__fit = {"groups": True}

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: str = "relu",
        *,
        alpha: float = 1e-4,
        batch_size: int | str = "auto",
        learning_rate_init: float = 0.01,
        max_iter: int = 500,
        shuffle: bool = True,
        tol: float = 1e-4,
        n_iter_no_change: int = 10,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        random_state: Seed = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate_init = learning_rate_init
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.random_state = random_state

    @atomic
    def fit(
        self,
        X: Matrix,
        y: Matrix,
        sample_weight: Matrix = None,
        *,
        groups: Matrix = None,
    ) -> Self:
        """Train the network in both directions.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.
        groups : array-like of shape (n_samples,), default=None
            What each row belongs to, such as a patient. `early_stopping` holds out
            whole groups.

        Returns
        -------
        self : object
            The fitted classifier.
        """
        if not self._fit(X, y, sample_weight, groups):
            warn(
                f"The loss was still falling after max_iter={self.max_iter} passes. "
                "Raise max_iter or tol.",
                ConvergenceWarning,
            )
        return self

    def _fit(
        self, X: Matrix, y: Matrix, sample_weight: Matrix, groups: Matrix = None
    ) -> bool:
        """Fit, and tell whether the loss settled."""
        hidden = self._check_parameters()
        rng = check_random_state(self.random_state)
        X = check_features(X, estimator=self)
        classes, codes, weights = check_labels(y, X.shape[0], sample_weight, min_rows=1)
        groups, _ = check_groups(groups, X.shape[0])
        if np.asarray(y).ndim == 2:
            column_or_1d(y, warn=True)  # as all of scikit-learn's classifiers do
        scaler = RangeScaler(keep_zeros=True).set_output(transform="default")
        scaled = scaler.fit(X, sample_weight=weights).transform(X)
        low, high = column_ends(X, weights)
        # Training sees centred rows and no constant column, which thus changes nothing.
        varying = high > low
        inputs = scaled if varying.all() else scaled[:, varying]
        rows = Rows(inputs, codes, len(classes), *scale_weights(weights)).take(
            codes >= 0
        )
        means = class_means(rows)
        centre = means.mean(axis=0)
        sizes = [len(centre), *hidden, len(classes)]
        networks = TiedNetworks(sizes, ACTIVATIONS[self.activation], rng)
        parts = self._split(rows, None if groups is None else groups[codes >= 0], rng)
        settled = self._train(networks, *parts, centre, means - centre, rng)
        forward, reverse = networks.export(centre, varying)
        prototypes = scaler.inverse_transform(reverse.logits(np.eye(len(classes))))
        self.prototypes_ = np.clip(prototypes, low, high)
        self.classes_, self.scaler_, self.out_activation_ = classes, scaler, "softmax"
        self.coefs_, self.intercepts_ = forward.weights, forward.biases
        self.reverse_intercepts_ = reverse.biases
        return settled

    def predict_log_proba(self, X: Matrix) -> Array:
        """Return the logarithm of each class's probability.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        log_proba : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        check_is_fitted(self)
        X = check_features(X, estimator=self, reset=False)
        network = Network(self.coefs_, self.intercepts_, ACTIVATIONS[self.activation])
        stored = X.size // X.shape[0]  # fewer than the columns, if X is sparse
        logits = [
            network.logits(self.scaler_.transform(X[batch]))
            for batch in batches(X.shape[0], max(stored, *map(len, self.intercepts_)))
        ]
        return log_softmax(np.vstack(logits), axis=1)

    def predict_proba(self, X: Matrix) -> Array:
        """Return the probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Matrix) -> Array:
        """Return the most probable class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            A label for each row.
        """
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _train(
        self,
        networks: TiedNetworks,
        rows: Rows,
        held_out: Rows | None,
        centre: Array,
        means: Array,
        rng: np.random.RandomState,
    ) -> bool:
        """Make passes over the rows, and tell whether the loss settled.

        `centre` (n_features,) is taken from each row, and has been taken from the class
        `means` (n_classes, n_features).
        """
        weights = rows.row_weights
        size = min(
            200 if isinstance(self.batch_size, str) else self.batch_size, len(weights)
        )
        # Weights above 1 count as rows, and so weaken the penalty.
        penalty = self.alpha / size / max(1, weights.mean() / rows.unit)
        adam = _Adam(len(networks.values), self.learning_rate_init)
        self.loss_curve_: list[float] = []
        monitored: list[float] = []
        best, kept, stalled = np.inf, networks.values.copy(), 0
        while len(monitored) < self.max_iter and stalled <= self.n_iter_no_change:
            order = (
                rng.permutation(len(weights))
                if self.shuffle
                else np.arange(len(weights))
            )
            loss = _train_epoch(
                networks, adam, rows, centre, means, order, size, penalty
            )
            if not np.isfinite(loss):
                raise ValueError(
                    "Training diverged: the loss is no longer finite. Lower "
                    "learning_rate_init."
                )
            self.loss_curve_.append(loss)
            monitored.append(
                loss if held_out is None else networks.loss(held_out, centre, means)
            )
            stalled = 0 if monitored[-1] < best - self.tol else stalled + 1
            if monitored[-1] < best or held_out is None:
                kept[:], self.loss_ = networks.values, loss
            best = min(best, monitored[-1])
        networks.values[:] = kept
        self.validation_loss_curve_ = None if held_out is None else monitored
        self.n_iter_ = len(monitored)
        return stalled > self.n_iter_no_change

    def _split(
        self, rows: Rows, groups: Array | None, rng: np.random.RandomState
    ) -> tuple[Rows, Rows | None]:
        """Return the rows to train on, and any to stop by."""
        if not self.early_stopping:
            return rows, None
        cases = find_cases(rows.X, rows.codes, groups)
        held = hold_out(rows.codes, cases, self.validation_fraction, rng)
        if not held.any():
            raise ValueError(
                f"validation_fraction={self.validation_fraction} holds out no row of "
                f"any class, as they make only {cases.n_cases} independent cases. "
                "Raise it, or set early_stopping=False."
            )
        return rows.take(~held), rows.take(held)

    def _check_parameters(self) -> list[int]:
        """Check every parameter, and return the sizes of the hidden layers."""
        given: Any = self.hidden_layer_sizes
        sizes = list(given) if np.iterable(given) else [given]
        for size in sizes:
            check_number(size, "hidden_layer_sizes", 1, integer=True)
        check_choice(self.activation, "activation", list(ACTIVATIONS))
        if isinstance(self.batch_size, str):
            check_choice(self.batch_size, "batch_size", ["auto"])
        else:
            check_number(self.batch_size, "batch_size", 1, integer=True)
        for name in ("alpha", "tol"):
            check_number(getattr(self, name), name, 0)
        for name in ("max_iter", "n_iter_no_change"):
            check_number(getattr(self, name), name, 1, integer=True)
        for name in ("shuffle", "early_stopping"):
            check_scalar(getattr(self, name), name, (bool, np.bool_))
        check_number(self.learning_rate_init, "learning_rate_init", 0, closed="neither")
        check_number(
            self.validation_fraction, "validation_fraction", 0, 1, closed="neither"
        )
        return [int(size) for size in sizes]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = False
        return tags
