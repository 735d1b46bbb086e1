"""The methods of a study, each with X in the form that it can take."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

from .._base import Estimator, ImportanceSelector
from .._engine.blocks import has_nan
from .._input.encoding import TableEncoder
from .._input.table import Table, is_default
from .._models.model import Model, read_model, seeded
from .._typing import Matrix
from ..discriminant._structure import StructureMatrixImportance
from ..networks._sensitivity import PositionalSensitivity
from ..separability._scorer import DIDScorer
from ..trees._importance import TreeBenefitImportance


class Method(NamedTuple):
    """An unfitted estimator, and the rows to give it."""

    estimator: Any
    X: Matrix
    has_importances: bool


def plan_methods(
    X: Matrix,
    table: Table | None,
    try_fit: Callable[[Any], Model],
    inspectors: Mapping[str, Any] | None,
    preprocessor: Any,
    measure: str,
    seed: int,
) -> tuple[str, dict[str, Method]]:
    """Name the methods, and settle the measure, which depends on them alone.

    `table` is X as we read it, or None if only the user's own steps can. `try_fit` fits
    an estimator to some rows of X, to see whether it takes them.
    """
    if inspectors is None:
        inspectors = {
            "DID": DIDScorer(),
            "LDA": StructureMatrixImportance(),
            "MLP": PositionalSensitivity(),
            "Tree": TreeBenefitImportance(),
        }
        if preprocessor is not None and measure == "separation":
            del inspectors["DID"]  # it has no model, by which to reach the columns of X
    methods = {
        name: _with_input(seeded(estimator, seed), X, table, try_fit)
        for name, estimator in _copies(inspectors, preprocessor).items()
    }
    if measure == "auto":
        has_importances = all(method.has_importances for method in methods.values())
        measure = "paper" if has_importances else "separation"
    return measure, methods


def _copies(inspectors: Mapping[str, Any], preprocessor: Any) -> dict[str, Any]:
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


def _with_input(
    estimator: Any, X: Matrix, table: Table | None, try_fit: Callable[[Any], Model]
) -> Method:
    """Choose what an estimator learns from: X itself, or the values of its table.

    Our own methods get the values, so that X is read once. Any other gets X, and the
    shared encoder only if it refuses that.
    """
    final = read_model(estimator).final
    has_importances = isinstance(final, ImportanceSelector) or hasattr(
        type(final), "feature_importances_"
    )
    if table is not None and _reads_tables(estimator):
        estimator.set_params(categorical_features=list(table.levels))
        return Method(estimator, table.values, has_importances)
    is_numeric = table is None or (table.is_plain and not has_nan(table.values))
    if is_numeric and has_importances:
        return Method(estimator, X, True)
    try:
        fitted = try_fit(estimator)
    except (TypeError, ValueError):
        if table is None or is_numeric:
            raise
        encoder = TableEncoder(list(table.levels)).set_output(transform="default")
        return Method(make_pipeline(encoder, estimator), table.values, has_importances)
    return Method(estimator, X, hasattr(fitted.final, "feature_importances_"))


def _reads_tables(estimator: Any) -> bool:
    """Tell one of our estimators that would read X just as the study has."""
    options = estimator.get_params(deep=False)
    return (
        isinstance(estimator, Estimator)
        and is_default(options.get("categorical_features"))
        and options.get("estimator") is None
        and options.get("feature_groups") is None
    )
