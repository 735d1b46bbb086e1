"""The summary of a fitted TreeBenefitImportance, and what it gives the plots."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base import Findings
from .._models.model import Model
from .._summary import Summary, class_table, feature_table
from ._boosters import is_booster
from ._read_forests import tree_option

_ROWS = {
    "train": "the training rows",
    "data": "the rows given",
    "oob": "each tree's out-of-bag rows",
}
_CREDIT = {
    "subtree": "A feature is credited with the subtrees that it heads",
    "split": "A feature is credited with its own splits",
}


def benefit_summary(fitted: Any, model: Model, remarks: Sequence[str]) -> Summary:
    """Tabulate the benefits, best feature first, and then by class.

    Separation is printed in points, as it is plotted, but its table keeps the
    attributes' scale of 1. `remarks` are notes on the rows and the columns.
    """
    in_errors = fitted.measure_ == "errors"
    names, order = fitted.importance_names_, np.argsort(fitted.ranking_)
    columns = {
        "rank": fitted.ranking_,
        "importance": fitted.feature_importances_,
        "benefit": fitted.benefits_,
    }
    what = "Errors avoided" if in_errors else "Separation added"
    notes = [
        f"{what} on {_ROWS[fitted.evaluation_]} (evaluation={fitted.evaluation_!r}).",
        f"{_CREDIT[fitted.attribution_]} (attribution={fitted.attribution_!r}).",
        *remarks,
    ]
    if not is_booster(model.final):
        if (n_trees := len(fitted.node_benefits_)) > 1:
            columns["std"] = fitted.benefits_std_
            notes.append(f"Mean and spread over {n_trees} trees.")
        columns["gain"] = fitted.gains_
    columns["depth"] = np.where(
        np.isinf(fitted.min_depths_), np.nan, fitted.min_depths_
    )
    if not fitted.support_.all():
        columns["selected"] = fitted.support_
    if fitted.confidence is not None:
        notes.append(f"Pruned as by C4.5 (confidence={fitted.confidence}).")
    notes += _error_notes(fitted, model) if in_errors else _separation_notes(fitted)
    by_class = class_table(
        "Benefit by class",
        names,
        order,
        fitted.classes_,
        fitted.class_benefits_,
        in_points=not in_errors,
        notes=[] if in_errors else ["In points."],
    )
    return feature_table(
        "Tree benefit",
        names,
        order,
        columns,
        in_points=[] if in_errors else ["benefit", "std"],
        notes=notes,
        sections=[by_class],
    )


def benefit_findings(fitted: Any) -> Findings:
    """Describe the benefits in the unit that the summary prints."""
    in_errors = fitted.measure_ == "errors"
    scale, what = 100, "separation added (points out of 100)"
    if in_errors:
        per_tree = " per tree" if len(fitted.node_benefits_) > 1 else ""
        scale, what = 1, f"errors avoided{per_tree} (rows)"
    rows = _ROWS[fitted.evaluation_]
    label = f"{what}\non {rows}, attribution={fitted.attribution_!r}"
    return Findings(
        fitted.importance_names_,
        scale * fitted.benefits_,
        label,
        by_class=scale * fitted.class_benefits_,
        class_label=label,
        classes_agree=not in_errors and len(fitted.classes_) == 2,
    )


def _error_notes(fitted: Any, model: Model) -> list[str]:
    """Say what the errors count, and where that misleads."""
    notes = []
    if fitted.evaluation_ != "train":
        notes.append(
            "If a class is rare, useful splits change few labels and can rank below "
            "noise. measure='separation' weighs the classes equally."
        )
    if tree_option(model.final, "class_weight") is not None:
        notes.append("Rows are weighted by the model's class_weight.")
    if any(hasattr(wrapper, "response_method") for wrapper in model.wrappers):
        notes.append(
            "Errors are those of each tree's likeliest class, whatever the model's "
            "threshold. measure='separation' does not depend on a threshold."
        )
    return notes


def _separation_notes(fitted: Any) -> list[str]:
    """Say what the separations add up to, and how far to trust them."""
    notes = ["Separation is in points, from 0 (useless) to 100 (perfect)."]
    if fitted.attribution_ == "split":
        total = 100 * fitted.benefits_.sum()
        notes.append(f"The benefits add up to a separation of {total:z.1f} points.")
    if fitted.evaluation_ == "train":
        notes.append("Training rows reward overfitting: prefer held-out rows.")
    return notes
