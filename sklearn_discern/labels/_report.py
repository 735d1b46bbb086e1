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
            "other features or a better model may help. If you brought probabilities, "
            "check that their columns follow the sorted labels, or pass classes=[...]."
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


def audit_summary(audit: Any, codes: Array, notes: list[str]) -> Summary:
    """List the suspects, worst first, and then the classes and their confusions."""
    rows = np.flatnonzero(audit.is_suspect_)
    rows = rows[np.argsort(-audit.error_probabilities_[rows], kind="stable")]
    columns = {
        "given": audit.classes_[codes[rows]],
        "suggested": audit.suggested_labels_[rows],
        "error probability": audit.error_probabilities_[rows],
    }
    is_judged = np.bincount(codes, audit.is_judged_) > 0
    sections = [_by_class(audit, codes, is_judged)]
    if is_judged.any():
        notes = [_headline(audit), *notes]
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


def _headline(audit: Any) -> str:
    """Say how many errors there are, and how many of them are listed."""
    errors, is_judged = audit.error_probabilities_, audit.is_judged_
    count, total = errors[is_judged].sum(), is_judged.sum()
    return (
        f"About {count:,.0f} of the {total:,} judged labels are wrong "
        f"({count / total:.1%}), and about {errors[audit.is_suspect_].sum():,.0f} of "
        f"the {audit.is_suspect_.sum():,} listed here. Where the classes overlap, "
        "errors among the hard rows go unseen, and some suspects are only hard. Rows "
        "are counted by position from 0."
    )


def _by_class(audit: Any, codes: Array, is_judged: Array) -> Summary:
    """Count the rows, the suspects and the expected errors of each label."""
    sizes = np.bincount(codes)
    errors = np.where(is_judged, np.bincount(codes, audit.error_probabilities_), np.nan)
    columns = {
        "rows": sizes,
        "suspects": np.bincount(codes[audit.is_suspect_], minlength=len(sizes)),
        "expected errors": errors,
        "% wrong": 100 * errors / sizes,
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
