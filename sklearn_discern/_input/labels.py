"""Checks of class labels and sample weights."""

from collections.abc import Iterable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._engine.moments import class_sizes
from .._typing import Array, Matrix
from .containers import is_dask, is_missing, unmasked
from .options import listed, refuse_respelled, warn

# Tables over pairs of classes take 200 MB each at this limit.
MAX_CLASSES = 5000

# Among more rows than this, labels that all differ are taken for an identifier.
_MAX_DISTINCT_ROWS = 20


class Labels(NamedTuple):
    """Checked labels and weights."""

    classes: Array  # the sorted labels of the classes that take part
    codes: Array  # each row's index into `classes`, or -1 if it takes no part
    weights: Array | None

    def only(self, kept: Array) -> "Labels":
        """Let only the classes in the mask `kept` take part, and renumber them."""
        if kept.all():
            return self
        recode = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)
        codes = recode.astype(self.codes.dtype)[self.codes]
        return Labels(self.classes[kept], codes, self.weights)


def check_labels(
    y: Matrix, n_rows: int, sample_weight: Matrix = None, *, min_rows: int = 2
) -> Labels:
    """Encode the labels of at least two classes.

    Rows of zero weight take no part. Nor, after a warning, do classes of fewer
    than `min_rows` rows, where integer weights count as repeated rows.
    """
    classes, codes = _encode(check_target(y, n_rows))
    weights = check_weights(sample_weight, n_rows)
    if weights is not None:
        codes[weights == 0] = -1
    sizes = class_sizes(codes, weights, len(classes))
    is_present = sizes > 0
    _refuse_degenerate(classes[is_present], sizes[is_present])
    # Any second row, however light, gives a class a radius.
    kept = sizes > min_rows - 1
    if min_rows > 2:  # these rows are to be split, and a weight cannot be
        kept = class_sizes(codes, None, len(classes)) >= min_rows
    few = "only one row" if min_rows == 2 else f"fewer than {min_rows} rows"
    remedy = "Add rows or merge classes."
    keep_classes(classes[is_present], kept[is_present], f"has {few}", remedy)
    return Labels(classes, codes, weights).only(kept)


def locate_labels(labels: Array, classes: Array) -> Array:
    """Return the index of each label among some classes, or -1."""
    index = {label: k for k, label in enumerate(classes.tolist())}
    is_sortable = labels.dtype != object
    distinct = np.unique(labels) if is_sortable else labels
    found = np.array([index.get(x, -1) for x in distinct.tolist()], dtype=np.intp)
    return found[np.searchsorted(distinct, labels)] if is_sortable else found


def class_index(target: Any, classes: Array) -> int:
    """Find the class that a table or a Display is asked to speak of."""
    wanted = np.fromiter([target], dtype=object)
    if np.ndim(target) or (index := locate_labels(wanted, classes)[0]) < 0:
        raise ValueError(
            f"target must be one of the classes {listed(classes)}; got {target!r}."
        )
    return int(index)


def keep_classes(classes: Array, kept: Array, problem: str, remedy: str) -> Array:
    """Warn of the classes outside the mask `kept`, or refuse if under two remain."""
    if kept.sum() < 2:
        raise ValueError(
            f"Class {listed(classes[~kept])} of y {problem}, which leaves fewer than "
            f"two classes; a comparison needs at least two. {remedy}"
        )
    if not kept.all():
        _warn_left_out(classes[~kept], problem, remedy)
    return kept


def match_classes(labels: Array, known: Array, *, needed: int | None = None) -> Array:
    """Return the index of each label among the classes that a model knows, or -1.

    Pass only the labels that count. By default all must be known. Otherwise
    `needed` classes must be, and the others draw a warning.
    """
    places = locate_labels(labels, known)
    if places.min(initial=0) >= 0:
        return places
    unknown = dict.fromkeys(labels[places < 0].tolist())
    problem = f"is not among the model's classes ({listed(known)})"
    remedy = "Spell the labels as they were when it was fitted."
    if needed is None or len(np.unique(places[places >= 0])) < needed:
        raise ValueError(f"Class {listed(unknown)} of y {problem}. {remedy}")
    _warn_left_out(unknown, problem, remedy)
    return places


def scale_weights(weights: Array | None) -> tuple[Array | None, float]:
    """Return weights of at most 1, so that no sum overflows, and what 1 has become.

    The factor is a power of two, which rounds nothing.
    """
    if weights is None:
        return None, 1.0
    unit = 0.5 ** max(float(np.ceil(np.log2(weights.max()))), -1023)
    return weights * unit, unit


def model_labels(y: Array) -> Array:
    """Number, in their order, labels that scikit-learn's models would refuse.

    Those are objects other than strings, such as intervals and decimals.
    """
    if y.dtype != object or isinstance(y.flat[0], str):
        return y
    return _encode(y)[1].astype(np.intp)


def check_target(y: Matrix, n_rows: int, *, multilabel: bool = False) -> Array:
    """Return y as an array with no missing value: 1-D, or 2-D if `multilabel`."""
    if y is None:
        raise ValueError(
            "This method requires y to be passed, but the target y is None."
        )
    values = as_array(y.toarray() if sparse.issparse(y) else y)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1 and not (multilabel and values.ndim == 2):
        raise ValueError(
            f"y should be a 1d array with one label a row; got shape {values.shape}. "
            "Pass the labels, and not their name; for a one-hot y, y.argmax(axis=1)."
        )
    _check_length(values, "y", n_rows)
    if values.dtype == object and {list, set, np.ndarray} & set(map(type, values.flat)):
        raise ValueError(
            "y holds lists, which give a row several labels, but each row needs "
            "exactly one. Take the labels one at a time, each as a column of yes or no."
        )
    missing = _missing(values).any(axis=tuple(range(1, values.ndim)))
    if missing.any():
        raise ValueError(
            f"Input y contains NaN, infinity or missing labels, in row "
            f"{listed(np.flatnonzero(missing))}. Drop those rows, or label them."
        )
    return _uniform(values) if values.dtype == object else values


def check_weights(sample_weight: Matrix, n_rows: int) -> Array | None:
    """Return finite, non-negative float64 weights, not all zero, or None."""
    if sample_weight is None:
        return None
    try:
        weights = as_array(sample_weight).astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold numbers: {error}") from error
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be 1-D; got shape {weights.shape}.")
    _check_length(weights, "sample_weight", n_rows)
    bad = ~np.isfinite(weights) | (weights < 0)
    if bad.any():
        raise ValueError(
            "sample_weight must be finite and non-negative, but is not in row "
            f"{listed(np.flatnonzero(bad))}."
        )
    if not weights.any():
        raise ValueError("sample_weight is all zero: give some rows a non-zero weight.")
    return weights


def as_array(values: Matrix) -> Array:
    """Bring a value for each row into memory, with its gaps and types as they are."""
    if is_dask(values):
        from .dask_passes import gather

        values = gather(values)
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return unmasked(values)
    if getattr(values, "null_count", None) and hasattr(values, "to_pylist"):
        return np.array(values.to_pylist(), dtype=object)  # pyarrow may lose its nulls
    try:
        array = np.asarray(values)
    except ValueError:  # lists of unequal lengths, which the caller refuses
        return np.fromiter(values, dtype=object)
    if array.dtype.kind == "T":  # NumPy's StringDType, which scikit-learn refuses
        return array.astype(object)
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        # NumPy has spelled any NaN or number among the strings as a string.
        mixed = np.asarray(values, dtype=object)
        return array if all(isinstance(x, str) for x in mixed.flat) else mixed
    return array


def _warn_left_out(classes: Iterable[Any], problem: str, remedy: str) -> None:
    warn(f"Class {listed(classes)} of y {problem}, and is left out. {remedy}")


def _check_length(values: Array, name: str, n_rows: int) -> None:
    if len(values) != n_rows:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: {n_rows} and "
            f"{len(values)}. Rows are matched by position."
        )


def _missing(values: Array) -> Array:
    if values.dtype.kind in "fmM":
        return ~np.isfinite(values)
    if values.dtype == object and any(map(is_missing, set(values.flat))):
        return np.fromiter(map(is_missing, values.flat), bool).reshape(values.shape)
    return np.zeros(values.shape, dtype=bool)


def _uniform(values: Array) -> Array:
    """Give numbers that are stored as objects their own dtype."""
    kinds = set(map(type, values.flat))
    if all(issubclass(kind, Real | np.bool_) for kind in kinds):
        return np.array(values.tolist())
    if len(kinds) > 1 and not all(issubclass(kind, str) for kind in kinds):
        refuse_respelled(dict.fromkeys(values.flat), "y")
        names = sorted(kind.__name__ for kind in kinds)
        raise ValueError(
            f"y mixes labels of the types {listed(names)}. Convert them to one type, "
            "for example with y.astype(str)."
        )
    return values


def _encode(y: Array) -> tuple[Array, Array]:
    if y.dtype.kind == "i" and y.min() >= 0 and y.max() < MAX_CLASSES:  # needs no sort
        present = np.bincount(y) > 0
        codes = (np.cumsum(present) - 1).astype(np.int16)[y]
        return np.flatnonzero(present).astype(y.dtype), codes
    try:
        distinct = sorted(set(y)) if y.dtype == object else np.unique(y)
    except TypeError as error:
        raise ValueError(
            f"The labels in y cannot be sorted ({error}). Convert them to strings."
        ) from error
    classes = np.asarray(distinct, dtype=y.dtype)
    if y.dtype.kind == "c" or (y.dtype.kind == "f" and np.any(classes % 1)):
        raise ValueError(
            "Unknown label type: continuous. y must hold class labels: bin it first, "
            "for example with sklearn.preprocessing.KBinsDiscretizer."
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes)} classes, above the limit of {MAX_CLASSES}. If it "
            "is an identifier, pass the class labels instead; else merge rare classes."
        )
    refuse_respelled(classes.tolist(), "y")
    return classes, np.searchsorted(classes, y).astype(np.int16)


def _refuse_degenerate(classes: Array, sizes: Array) -> None:
    if len(classes) == 1:
        raise ValueError(
            f"y has only 1 class ({listed(classes)}) among the rows that count; at "
            "least two are needed. In a search over a pipeline that does not end in "
            "a classifier, pass cv=StratifiedKFold(...)."
        )
    if len(classes) > _MAX_DISTINCT_ROWS and sizes.max() <= 1:
        raise ValueError(
            f"Each of the {len(classes)} classes of y has only one row. If y is an "
            "identifier, pass the class labels instead."
        )
