"""The methods of a study, each with X in the form that it can take."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.utils import check_random_state

from .._base import ImportanceSelector
from .._engine.blocks import Rows
from .._engine.threads import serial_blas
from .._input.encoding import TableEncoder
from .._input.table import Levels, Table, is_default
from .._models.model import Model, read_model, seeded
from .._typing import Array, Matrix, Seed
from ..discriminant._default_lda import default_lda
from ..discriminant._structure import StructureMatrixImportance
from ..networks._default_network import is_mostly_zero, train_network, untrained_network
from ..networks._sensitivity import PositionalSensitivity
from ..separability._scorer import DIDScorer
from ..trees._importance import TreeBenefitImportance
from ..trees.c45._classifier import C45Classifier

# A table is tall with this many rows to a column, and the square of it in all.
_TALL = 100


class Method(NamedTuple):
    """An unfitted estimator, and the rows to give it."""

    estimator: Any
    X: Matrix


def plan(
    X: Matrix,
    messy: Table | None,
    try_fit: Callable[[Any], Model],
    inspectors: Mapping[str, Any] | None,
    preprocessor: Any,
    measure: str,
    seed: int,
) -> tuple[str, dict[str, Method]]:
    """Settle the measure, and name the methods.

    `messy` is the table of X, if that has categories or gaps for us to encode. "auto"
    is the paper's measure wherever the methods have importances of their own and take
    X as it is. Where that is in doubt, `try_fit` shows it.
    """
    if inspectors is not None:
        given = _after(preprocessor, inspectors)
        adapted = {
            name: _adapt(Method(seeded(x, seed), X), messy, try_fit)
            for name, x in given.items()
        }
        if measure == "auto":
            measure = "separation" if any(x for _, x in adapted.values()) else "paper"
        return measure, {name: method for name, (method, _) in adapted.items()}
    if messy is not None and measure == "paper":
        raise ValueError(
            "With measure='paper' the default models need complete numbers, but X "
            "has categories or missing values. Use measure='separation', or pass "
            "a preprocessor that encodes and imputes."
        )
    if messy is None and measure != "separation":
        measure, given = "paper", _paper()
    else:
        X, levels = (X, {}) if messy is None else (messy.values, messy.levels)
        measure, given = (
            "separation",
            _models(levels, X.shape if preprocessor is None else ()),
        )
        if preprocessor is None:
            did = DIDScorer(categorical_features=list(levels), ranks=True)
            given = {"DID": did} | given
    given = _after(preprocessor, given)
    return measure, {name: Method(seeded(x, seed), X) for name, x in given.items()}


class _Network(ClassifierMixin, BaseEstimator):
    """The paper's five logistic units, under a penalty that suits many indicators."""

    def __init__(self, random_state: Seed = None) -> None:
        self.random_state = random_state

    def fit(self, X: Array, y: Array) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.n_features_in_ = X.shape[1]
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        self.network_ = untrained_network(self.classes_, X.shape[1], seed)
        self.network_.set_params(alpha=1, max_iter=100)
        rows = sparse.csr_array(X) if is_mostly_zero(X) else X
        with serial_blas():
            train_network(self.network_, Rows(rows, codes, len(self.classes_)))
        return self

    def predict_proba(self, X: Array) -> Array:
        return self.network_.predict_proba(X)

    def predict(self, X: Array) -> Array:
        return self.network_.predict(X)


def _paper() -> dict[str, Any]:
    return {
        "DID": DIDScorer(),
        "LDA": StructureMatrixImportance(default_lda()),
        "MLP": PositionalSensitivity(scale="auto"),
        "Tree": TreeBenefitImportance(confidence=0.25),
    }


def _models(levels: Levels, shape: tuple[int, ...]) -> dict[str, Any]:
    """Return the paper's three classifiers, for the values of a table."""
    lda = default_lda()
    if len(shape) == 2 and shape[0] >= _TALL * max(shape[1], _TALL):
        # The covariance is then far smaller than X. Indicators make it singular.
        lda[-1].set_params(solver="lsqr", shrinkage=1e-8)
    return {
        "LDA": _on_numbers(levels, lda),
        "MLP": _on_numbers(levels, _Network()),
        # With no class weights it would warn of a lost class, which the study notes.
        "Tree": C45Classifier(categorical_features=list(levels), class_weight={}),
    }


def _on_numbers(levels: Levels, *steps: Any) -> Any:
    return make_pipeline(
        TableEncoder(list(levels)).set_output(transform="default"), *steps
    )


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


def _adapt(
    method: Method, messy: Table | None, try_fit: Callable[[Any], Model]
) -> tuple[Method, bool]:
    """Give the values of a `messy` table to a user's method that cannot take X itself.

    Tell also whether the method calls for the measure of separation.
    """
    estimator = method.estimator
    final = read_model(estimator).final
    if messy is None and (
        isinstance(final, ImportanceSelector)
        or hasattr(type(final), "feature_importances_")
    ):
        return method, False
    if messy and messy.levels and isinstance(estimator, DIDScorer | C45Classifier):
        if is_default(estimator.categorical_features):
            estimator.set_params(categorical_features=list(messy.levels))
        return method, True
    try:
        fitted = try_fit(estimator)
    except (TypeError, ValueError):
        if messy is None:
            raise
        return Method(_on_numbers(messy.levels, estimator), messy.values), True
    return method, not hasattr(fitted.final, "feature_importances_")
