"""One method on one fold of a comparative study."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier

from .._input.containers import column_names, take_rows
from .._math.moments import divide
from .._typing import Array, Matrix
from ._default_lda import default_lda
from ._models import take_apart, trace_columns
from ._structure import StructureMatrixImportance
from ._tree_benefit import TreeBenefitImportance


class Finding(NamedTuple):
    """What one fitted method says."""

    names: list[str]
    importances: Array  # summing to 1, or all zero
    by_class: dict[Any, Array]  # from a label to a value a feature; may be empty
    errors: list[float]  # on the training and the test rows


def study_fold(
    name: str, inspector: Any, X: Matrix, y: Array, train: Array, test: Array
) -> Finding:
    """Fit a copy of `inspector` on the training rows, and read it."""
    folds = [(take_rows(X, rows), y[rows]) for rows in (train, test)]
    # The fit gets rows of its own, as a step may change them in place.
    parts = take_apart(clone(inspector).fit(take_rows(X, train), y[train]))
    final = parts.final
    if not hasattr(final, "feature_importances_"):
        raise TypeError(
            f"Inspector {name!r} has no feature_importances_. To inspect a "
            f"{type(final).__name__}, wrap it: PositionalSensitivity(model)."
        )
    given = column_names(X) or [f"x{j}" for j in range(X.shape[1])]
    columns = trace_columns(parts, np.array([str(x) for x in given], dtype=object))
    if not getattr(final, "_one_to_one", True):
        columns = columns._replace(names=final.importance_names_, sources=None)
    importances = columns.place(final.feature_importances_)
    table = getattr(final, "sensitivities_", getattr(final, "class_benefits_", None))
    return Finding(
        list(columns.names),
        divide(importances, np.abs(importances).sum()),
        {}
        if table is None
        else dict(zip(final.classes_, columns.place(table), strict=True)),
        _errors(final, [(parts.transform(rows), labels) for rows, labels in folds]),
    )


def _errors(inspector: Any, folds: list[tuple[Matrix, Array]]) -> list[float]:
    model = (
        inspector
        if is_classifier(inspector)
        else getattr(inspector, "estimator_", None)
    )
    if model is None and isinstance(inspector, StructureMatrixImportance):
        model = default_lda().fit(*folds[0])
    if model is None or not is_classifier(model):
        return [np.nan, np.nan]
    # A tree inspector prunes its own view of the tree, and not `estimator_`.
    is_pruned = isinstance(inspector, TreeBenefitImportance)
    predict = inspector._predict if is_pruned else model.predict
    return [float(np.mean(predict(X) != y)) for X, y in folds]
