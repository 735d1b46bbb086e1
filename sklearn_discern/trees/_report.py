"""The summary of tree benefit, and what it gives the plots and the study."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base import Findings
from .._class_tables import class_table, feature_table
from .._models.model import Model
from .._summary import Summary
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

# Separation is printed as it is plotted. Its table keeps the attributes' scale of 1.
_IN_POINTS: dict[str, Any] = {"in_points": ["benefit", "std"]}
_BY_CLASS_IN_POINTS: dict[str, Any] = {"in_points": True, "notes": ["In points."]}


@dataclass(frozen=True)
class BenefitReport:
    """Words the public attributes of a fitted ``TreeBenefitImportance``."""

    fitted: Any
    model: Model
    is_in_bag: bool  # whether separation is that of each tree on its own rows
    is_pruned: bool
    remarks: tuple[str, ...]  # on the rows that were measured

    def summary(self) -> Summary:
        """Tabulate the benefits, best feature first, and then by class."""
        fitted = self.fitted
        names, order = fitted.importance_names_, np.argsort(fitted.ranking_)
        columns = {"rank": fitted.ranking_}
        if self._in_errors:
            columns["importance"] = fitted.feature_importances_
        columns["benefit"] = fitted.benefits_
        if self._n_averaged > 1:
            columns["std"] = fitted.benefits_std_
        if not is_booster(self.model.final):
            columns["gain"] = fitted.gains_
        depths = fitted.min_depths_
        columns["depth"] = np.where(np.isinf(depths), np.nan, depths)
        if not fitted.support_.all():
            columns["selected"] = fitted.support_
        by_class = class_table(
            "Benefit by class",
            names,
            order,
            fitted.classes_,
            fitted.class_benefits_,
            **({} if self._in_errors else _BY_CLASS_IN_POINTS),
        )
        return feature_table(
            "Tree benefit",
            names,
            order,
            columns,
            notes=self._notes(),
            sections=[by_class],
            **({} if self._in_errors else _IN_POINTS),
        )

    def findings(self) -> Findings:
        """Describe the benefits in the unit that the summary prints."""
        fitted, scale, what = self.fitted, 100, "separation added (points out of 100)"
        if self._in_errors:
            per_tree = " per tree" if self._n_averaged > 1 else ""
            scale, what = 1, f"errors avoided{per_tree} (rows)"
        label = f"{what}\non {self._rows}, attribution={fitted.attribution_!r}"
        return Findings(
            fitted.importance_names_,
            scale * fitted.benefits_,
            label,
            by_class=scale * fitted.class_benefits_,
            class_label=label,
            classes_agree=not self._in_errors and len(fitted.classes_) == 2,
        )

    @property
    def _in_errors(self) -> bool:
        return self.fitted.measure_ == "errors"

    @property
    def _n_averaged(self) -> int:
        """The number of trees in the mean: a booster's are added instead."""
        return 1 if is_booster(self.model.final) else len(self.fitted.node_benefits_)

    @property
    def _rows(self) -> str:
        """The rows that were measured, in words."""
        if self.is_in_bag and self._n_averaged > 1:
            return "each tree's training rows"
        return _ROWS[self.fitted.evaluation_]

    def _notes(self) -> list[str]:
        fitted = self.fitted
        what = "Errors avoided" if self._in_errors else "Separation added"
        notes = [
            f"{what} on {self._rows} (evaluation={fitted.evaluation_!r}).",
            f"{_CREDIT[fitted.attribution_]} (attribution={fitted.attribution_!r}).",
            *self.remarks,
        ]
        if self._n_averaged > 1:
            notes.append(f"Mean and spread over {self._n_averaged} trees.")
        if self.is_pruned:
            notes.append(f"Pruned as by C4.5 (confidence={fitted.confidence}).")
        return notes + (
            self._error_notes() if self._in_errors else self._separation_notes()
        )

    def _error_notes(self) -> list[str]:
        """Say what the errors count, and where that misleads."""
        notes = []
        if self.fitted.evaluation_ != "train":
            notes.append(
                "If a class is rare, useful splits change few labels and can rank "
                "below noise. measure='separation' weighs the classes equally."
            )
        if tree_option(self.model.final, "class_weight") is not None:
            notes.append("Rows are weighted by the model's class_weight.")
        if any(hasattr(wrapper, "response_method") for wrapper in self.model.wrappers):
            notes.append(
                "Errors are those of each tree's likeliest class, whatever the model's "
                "threshold. measure='separation' does not depend on a threshold."
            )
        return notes

    def _separation_notes(self) -> list[str]:
        """Say what the separations add up to, and how far to trust them."""
        notes = ["Separation is in points, from 0 (useless) to 100 (perfect)."]
        if self.fitted.attribution_ == "split":
            total = 100 * self.fitted.benefits_.sum()
            notes.append(f"The benefits add up to a separation of {total:z.1f} points.")
        if self.fitted.evaluation_ == "train":
            notes.append("Training rows reward overfitting: prefer held-out rows.")
        return notes
