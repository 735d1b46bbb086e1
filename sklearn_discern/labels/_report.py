"""The tables and notes of a fitted `LabelAudit`, which is the `audit` below."""

from typing import Any

import numpy as np

from .._input.options import listed, named
from .._input.table import Table
from .._summary import Summary
from .._typing import Array
from ._error_model import MIN_ROWS, ErrorEstimates


def unjudged_notes(
    estimates: ErrorEstimates, classes: Array, is_large: Array
) -> list[str]:
    """Say where the audit cannot tell, and why."""
    notes = []
    if not is_large.all():
        notes.append(
            f"The audit cannot tell for class {listed(classes[~is_large])}, with fewer "
            f"than {MIN_ROWS} distinct rows, and flags nothing there. Review those "
            "rows yourself, or merge classes."
        )
    if is_large.sum() == 1:
        notes.append("That leaves one class, and nothing to compare it with.")
    elif not estimates.is_graded:
        notes.append(
            "The audit cannot tell, and flags nothing: the model's probabilities are "
            "only 0 and 1, so a hard row looks like a wrong label. Use a model that "
            "gives values in between, such as a forest in place of a single tree."
        )
    elif (is_weak := is_large & ~estimates.is_judged).any():
        notes.append(
            f"The audit cannot tell for class {listed(classes[is_weak])}, and flags "
            "nothing there: on held-out rows the models hardly beat chance. More rows, "
            "other features or a better model may help. In from_predictions, "
            "the columns must follow the sorted labels, or classes=[...]."
        )
    return notes


def own_model_notes(table: Table) -> list[str]:
    """Name the columns that are no features, which a user's model gets all the same."""
    if not table.aside:
        return []
    return [
        f"Your model was given column {listed(named(table.aside, table.names))}, which "
        "the default models would set aside. If it learns from an identifier or a date "
        "that follows the labels, wrong labels go unseen."
    ]


def conflict_notes(firsts: Array, codes: Array) -> list[str]:
    """Count the equal rows whose labels differ, from the first row that each equals."""
    strays = np.flatnonzero(codes != codes[firsts])
    if not len(strays):
        return []
    sets, places = np.unique(firsts[strays], return_index=True)
    pairs = zip(sets[:3], strays[places], strict=False)
    return [
        f"Equal rows carry different labels in {len(sets):,} "
        f"{'set' if len(sets) == 1 else 'sets'} "
        f"({np.isin(firsts, sets).sum():,} rows), such as rows "
        f"{'; '.join(f'{a} and {b}' for a, b in pairs)}. Either a label is wrong, or "
        "the columns do not decide the class."
    ]


def outside_notes(outside: dict[int, Any]) -> list[str]:
    """Tell of the rows that are put in a class with few labels, or none."""
    if not outside:
        return []
    return [
        f"The models put {len(outside):,} of the rows in class "
        f"{listed(dict.fromkeys(outside.values()))}, which y gives to too few rows to "
        "learn its errors. They are listed for review, but the count and their error "
        "probabilities leave that class out."
    ]


def audit_summary(
    audit: Any, codes: Array, further: dict[int, Any], notes: list[str]
) -> Summary:
    """List the rows to review, and then the classes and their confusions.

    `further` gives the likeliest other class of those that are no suspects.
    """
    rows = audit.to_review_
    columns = {
        "given": audit.classes_[codes[rows]],
        "suggested": [further.get(i, audit.suggested_labels_[i]) for i in rows],
        "error probability": audit.error_probabilities_[rows],
    }
    if audit._row_labels not in (None, rows.tolist()):
        columns["index"] = audit._row_labels
    if len(rows):  # as an empty column would pass for numbers
        columns["suspect"] = audit.is_suspect_[rows]
    is_judged = np.bincount(codes, audit.is_judged_) > 0
    sections = [_by_class(audit, codes, is_judged)]
    if is_judged.any():
        notes = [*_count_notes(audit), *notes]
        sections.append(_confusions(audit, is_judged))
    return Summary(
        "Suspect labels" if is_judged.any() else "Suspect labels: cannot tell",
        rows,
        columns,
        index_name="row",
        decimals=3,
        notes=notes,
        sections=sections,
    )


def _count_notes(audit: Any) -> list[str]:
    """Say how many errors can be told, and what the listed rows are."""
    errors, is_judged = audit.error_probabilities_, audit.is_judged_
    count, total = errors[is_judged].sum(), is_judged.sum()
    n_suspects = np.count_nonzero(audit.is_suspect_)
    n_further = len(audit.to_review_) - n_suspects
    notes = [
        f"Rows to review: {n_suspects + n_further:,}, counted by position from 0. "
        f"Suspects among them: {n_suspects:,}. Any others are rows that the models put "
        "in another class: real errors are often among those, but overlap alone puts "
        "rows there.",
        f"Errors that can be told: about {count:,.0f} in {total:,} judged labels "
        f"({count / total:.1%}). An error on a hard row looks like overlap, and is not "
        "counted.",
    ]
    if n_further > n_suspects:
        notes.append(
            "The count is uncertain, as most rows to review are no suspects: many "
            "more labels may be wrong, and some suspects may only be hard."
        )
    return notes


def _by_class(audit: Any, codes: Array, is_judged: Array) -> Summary:
    """Count each label's rows, those listed, and its errors that can be told."""
    sizes = np.bincount(codes)
    errors = np.where(is_judged, np.bincount(codes, audit.error_probabilities_), np.nan)
    columns = {
        "rows": sizes,
        "to review": np.bincount(codes[audit.to_review_], minlength=len(sizes)),
        "suspects": np.bincount(codes[audit.is_suspect_], minlength=len(sizes)),
        "expected errors": errors,
        "% of rows": 100 * errors / sizes,
    }
    return Summary("By label", audit.classes_, columns, index_name="given", decimals=1)


def _confusions(audit: Any, is_judged: Array) -> Summary:
    """List the pairs of classes in which about one error or more is expected."""
    counts = audit.error_counts_
    true, given = np.nonzero(is_judged * (counts - np.diag(np.diag(counts))) >= 0.5)
    order = np.argsort(-counts[true, given], kind="stable")
    true, given = true[order], given[order]
    columns = {
        "given": audit.classes_[given],
        "expected rows": counts[true, given],
        "% of the true class": 100 * counts[true, given] / counts.sum(axis=1)[true],
    }
    return Summary(
        "Confusions", audit.classes_[true], columns, index_name="true", decimals=1
    )
