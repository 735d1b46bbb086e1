"""The methods of a study, each with X in the form that it can take."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.utils import _safe_indexing, check_random_state

from .._base import ImportanceSelector
from .._engine.blocks import Rows, dense, has_nan
from .._engine.moments import divide
from .._engine.threads import serial_blas
from .._input.categories import Levels, as_codes, find_levels, is_default
from .._input.features import check_features
from .._models.model import read_model, seeded
from .._typing import Array, Matrix, Seed
from ..discriminant._default_lda import default_lda
from ..discriminant._structure import StructureMatrixImportance
from ..networks._default_network import train_network, untrained_network
from ..networks._sensitivity import PositionalSensitivity
from ..separability._scorer import DIDScorer
from ..trees._importance import TreeBenefitImportance
from ..trees.c45._classifier import C45Classifier

# A level, or a gap in a column of numbers, gets an indicator if this many training
# rows have it, and if it is among this many of its column's commonest.
_LEAST_ROWS, _MOST_LEVELS = 5, 100

# Numbers are clipped this many robust standard deviations from their median.
_CLIP = 5


class Method(NamedTuple):
    """An unfitted estimator, and the rows to give it."""

    estimator: Any
    X: Matrix


def plan(
    X: Matrix,
    y: Array,
    trial_rows: Array,
    inspectors: Mapping[str, Any] | None,
    preprocessor: Any,
    categorical_features: Any,
    measure: str,
    seed: int,
) -> tuple[str, dict[str, Method]]:
    """Settle the measure, and name the methods.

    "auto" is the paper's measure wherever the methods have importances of their own
    and take X as it is. Where that is in doubt, they are tried on `trial_rows`.
    """
    if inspectors is None and preprocessor is None:
        codes, levels = _read(X, categorical_features)
        is_messy = bool(levels) or has_nan(codes)
        if measure == "paper" and is_messy:
            raise ValueError(
                "With measure='paper' the default models need complete numbers, but X "
                "has categories or missing values. Use measure='separation', or pass "
                "a preprocessor that encodes and imputes."
            )
        if measure == "separation" or is_messy:
            return "separation", _seeded(_on_codes(codes, levels), seed)
    if inspectors is None and measure == "separation":
        given = _after(preprocessor, _models({}))
    else:
        given = _after(preprocessor, _paper() if inspectors is None else inspectors)
    methods = _seeded({name: Method(x, X) for name, x in given.items()}, seed)
    needs_separation = False
    if inspectors is not None:
        codes, levels = _read_if_messy(X, categorical_features, preprocessor)
        for name, method in methods.items():
            methods[name], adapted = _adapt(method, y, trial_rows, codes, levels)
            needs_separation |= adapted
    if measure == "auto":
        measure = "separation" if needs_separation else "paper"
    return measure, methods


class NumericColumns(BaseEstimator):
    """Turn the output of `as_codes` into complete, standardized numbers.

    Numbers are clipped and their gaps filled with the median. Levels and gaps
    become indicators, of which the rarest are left out.
    """

    def __init__(self, categorical: tuple[int, ...] = ()) -> None:
        self.categorical = categorical

    def fit(self, X: Matrix, y: Matrix = None) -> Self:
        """Find the medians, the scales and the common levels."""
        X = dense(check_features(X, estimator=self, allow_nan=True))
        self.numbers_ = np.setdiff1d(np.arange(X.shape[1]), self.categorical)
        self.medians_, self.scales_ = (
            np.array([_centre_and_scale(X[:, j]) for j in self.numbers_])
            .reshape(-1, 2)
            .T
        )
        found = []
        for j, column in enumerate(self._levels(X).T):
            levels, counts = np.unique(column[column != -2], return_counts=True)
            commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
            common = (counts >= _LEAST_ROWS) & (counts < len(X))
            found += [(j, levels[k]) for k in commonest if common[k]]
        self.indicators_ = np.array(found, dtype=np.intp).reshape(-1, 2).T
        return self

    def transform(self, X: Matrix) -> Array:
        """Return the numbers, and then the indicators."""
        X = dense(check_features(X, estimator=self, reset=False, allow_nan=True))
        with np.errstate(over="ignore"):
            z = divide(X[:, self.numbers_] - self.medians_, self.scales_)
        columns, levels = self.indicators_
        indicators = self._levels(X)[:, columns] == levels
        return np.hstack([np.nan_to_num(z.clip(-_CLIP, _CLIP)), indicators])

    def _levels(self, X: Array) -> Array:
        """Return each cell's level: -1 if it is missing, and -2 if it is a number."""
        is_category = np.isin(np.arange(X.shape[1]), self.categorical)
        return np.where(np.isnan(X), -1, np.where(is_category, X, -2)).astype(np.int32)


class _Network(ClassifierMixin, BaseEstimator):
    """The paper's five logistic units, under a penalty that suits many indicators."""

    def __init__(self, random_state: Seed = None) -> None:
        self.random_state = random_state

    def fit(self, X: Array, y: Array) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        self.network_ = untrained_network(self.classes_, X.shape[1], seed)
        self.network_.set_params(alpha=1, max_iter=100)
        with serial_blas():
            train_network(self.network_, Rows(X, codes, len(self.classes_)))
        return self

    def predict_proba(self, X: Array) -> Array:
        return self.network_.predict_proba(X)

    def predict(self, X: Array) -> Array:
        return self.network_.predict(X)


def _centre_and_scale(column: Array) -> tuple[float, float]:
    """Return the median, and a deviation that a few wild values do not move."""
    present = column[~np.isnan(column)]
    if not len(present):
        return 0.0, 0.0
    low, median, high = np.quantile(present, [0.025, 0.5, 0.975], method="nearest")
    # A column that is nearly constant, such as a rare flag, is scaled by its range.
    return median, (high - low) / 4 or np.ptp(present)


def _paper() -> dict[str, Any]:
    return {
        "DID": DIDScorer(),
        "LDA": StructureMatrixImportance(default_lda()),
        "MLP": PositionalSensitivity(scale="auto"),
        "Tree": TreeBenefitImportance(confidence=0.25),
    }


def _models(levels: Levels) -> dict[str, Any]:
    """Return the paper's three classifiers, for the output of `as_codes`."""
    return {
        "LDA": _on_numbers(levels, default_lda()),
        "MLP": _on_numbers(levels, _Network()),
        # With no class weights it would warn of a lost class, which the study notes.
        "Tree": C45Classifier(categorical_features=list(levels), class_weight={}),
    }


def _on_codes(codes: Matrix, levels: Levels) -> dict[str, Method]:
    did = DIDScorer(categorical_features=list(levels), ranks=True)
    estimators = {"DID": did} | _models(levels)
    return {name: Method(estimator, codes) for name, estimator in estimators.items()}


def _on_numbers(levels: Levels, *steps: Any) -> Any:
    return make_pipeline(NumericColumns(tuple(levels)), *steps)


def _read(X: Matrix, categorical_features: Any) -> tuple[Matrix, Levels]:
    levels = find_levels(X, categorical_features)
    return as_codes(X, levels) if levels else check_features(X, allow_nan=True), levels


def _after(preprocessor: Any, inspectors: Mapping[str, Any]) -> dict[str, Any]:
    """Check the estimators, and put a copy of each behind the preprocessor."""
    if not isinstance(inspectors, Mapping) or not inspectors:
        raise TypeError(
            "inspectors must be a dict from name to estimator, with at least one "
            f"entry; got {inspectors!r}."
        )
    if "consensus" in inspectors:
        raise ValueError("The result reserves the name 'consensus'. Choose another.")
    copies = {name: clone(inspector) for name, inspector in inspectors.items()}
    for name, copy in copies.items():
        if any(
            isinstance(x, FrozenEstimator) for x in [copy, *copy.get_params().values()]
        ):
            raise ValueError(
                f"Inspector {name!r} holds a frozen model, which cannot be refitted "
                "on each fold. Pass it unfitted."
            )
    if preprocessor is None:
        return copies
    return {name: make_pipeline(clone(preprocessor), x) for name, x in copies.items()}


def _seeded(methods: dict[str, Method], seed: int) -> dict[str, Method]:
    return {name: Method(seeded(x, seed), X) for name, (x, X) in methods.items()}


def _read_if_messy(
    X: Matrix, categorical_features: Any, preprocessor: Any
) -> tuple[Matrix, Levels]:
    """Return codes and levels if X has categories or gaps that we could encode."""
    if preprocessor is None:
        try:
            codes, levels = _read(X, categorical_features)
        except (TypeError, ValueError):  # which the user's own steps may well take
            if not is_default(categorical_features):
                raise
        else:
            if levels or has_nan(codes):
                return codes, levels
    return None, {}


def _adapt(
    method: Method, y: Array, rows: Array, codes: Matrix, levels: Levels
) -> tuple[Method, bool]:
    """Give the `codes` of a messy X to a user's method that cannot take X itself.

    Tell also whether the method calls for the measure of separation.
    """
    estimator, X = method
    final = read_model(estimator).final
    if codes is None and (
        isinstance(final, ImportanceSelector)
        or hasattr(type(final), "feature_importances_")
    ):
        return method, False
    if levels and isinstance(estimator, DIDScorer | C45Classifier):
        if is_default(estimator.categorical_features):
            estimator.set_params(categorical_features=list(levels))
        return method, True
    try:
        fitted = clone(estimator).fit(_safe_indexing(X, rows), y[rows])
    except (TypeError, ValueError):
        if codes is None:
            raise
        return Method(_on_numbers(levels, estimator), codes), True
    return method, not hasattr(read_model(fitted).final, "feature_importances_")
