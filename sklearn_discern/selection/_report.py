"""The tables and notes of the selectors' summaries.

An older pickle lacks some attributes, and its summary goes without them.
"""

from typing import Any

import numpy as np

from .._input.containers import input_names
from .._summary import Summary
from ._search import LEVEL

_SHOWN_STAND_INS = 3


def score_name(scoring: Any) -> str:
    """Say what a `scoring` measures."""
    if scoring is None:
        return "balanced accuracy"
    return scoring if isinstance(scoring, str) else "score"


def search_summary(selector: Any) -> Summary:
    """Tabulate the picks of a `DiscernibilitySelector`."""
    alone, explanation = _by_itself(selector)
    return Summary(
        f"Selected features, in order of entry (criterion: {selector.criterion})",
        input_names(selector)[selector.indices_],
        {"column": selector.indices_, "score": selector.scores_} | alone,
        index_name="feature",
        notes=[*getattr(selector, "_notes", ()), *explanation],
    )


def cross_validated_summary(selector: Any) -> Summary:
    """Tabulate the picks of a `DiscernibilitySelectorCV`."""
    names, picks = input_names(selector), selector.indices_
    alone, explanation = _by_itself(selector)
    table = {"column": picks} | alone
    table["frequency"] = selector.selection_frequencies_[picks]
    stand_ins = [", ".join(names[x[:_SHOWN_STAND_INS]]) for x in selector.stand_ins_]
    notes = [*_score_notes(selector), *explanation]
    if len(picks):
        notes.append(
            "Frequency is the share of the folds that took the feature. "
            f"Stability: {selector.stability_:z.2f}."
        )
    return Summary(
        f"Selected features, in order of entry (criterion: {selector.criterion_})",
        names[picks],
        table | ({"stand-ins": stand_ins} if any(stand_ins) else {}),
        index_name="feature",
        decimals=2,
        notes=[*notes, *getattr(selector, "_notes", ())],
        sections=_recall_sections(selector),
    )


def bound_notes(selector: Any, ran_out: bool) -> list[str]:
    """Say what `max_false_picks` has let in."""
    if (bound := selector.max_false_picks) is None:
        return []
    false = selector.expected_false_
    count = np.count_nonzero(false <= bound)
    end = ", which ended the search" if ran_out else ""
    return [
        f"max_false_picks={bound:g} admits {count:,} of the {len(false):,} "
        f"columns{end}."
    ]


def _score_notes(selector: Any) -> list[str]:
    name, raw = score_name(selector.scoring), f"{selector.cv_score_:.3f}"
    chance = f"Chance: {selector.chance_score_:.3f}."
    if not len(selector.indices_):
        return [f"Nothing is selected, so the {name} is that of chance. {chance}"]
    if np.isnan(score := getattr(selector, "corrected_score_", np.nan)):
        notes = [f"Held-out {name}: {raw}, which is optimistic. {chance}"]
        if hasattr(selector, "corrected_score_"):
            notes.append("With scoring, a corrected score needs two folds or more.")
    else:
        interval = "95% interval {:.3f} to {:.3f}".format(*selector.score_interval_)
        notes = [
            f"Corrected {name}: {score:.3f} ({interval}). {chance}",
            f"It was {raw} before allowing for the choice of the count and criterion.",
        ]
    if selector._is_noise:
        notes.append("That is not clearly better than chance.")
    return notes


def _recall_sections(selector: Any) -> list[Summary]:
    """Tabulate the corrected recall of each class, if there is one."""
    if not getattr(selector, "_recalls", None):
        return []
    labels, recalls, lows, highs = zip(*selector._recalls, strict=True)
    table = {"recall": recalls, "95% from": lows, "95% to": highs}
    if len(labels) == 2:
        table["known as"] = "specificity", "sensitivity"
    return [Summary("Held-out recall", labels, table, index_name="class", decimals=2)]


def _by_itself(selector: Any) -> tuple[dict[str, Any], list[str]]:
    """Return the table's columns on what each pick shows alone, and their notes."""
    if not hasattr(selector, "expected_false_"):
        return {}, []
    false = selector.expected_false_[selector.indices_]
    count = np.count_nonzero(false <= LEVEL)
    rest = " The rest may help jointly, or be noise." if count < len(false) else ""
    table: dict[str, Any] = {}
    notes = [
        "Expected false is how many noise columns would look as related to the class.",
        f"Established (at most {LEVEL}): {count} of {len(false)}.{rest}",
    ]
    if getattr(selector, "_effects", None):
        directions, aucs = zip(*selector._effects, strict=True)
        pvalues = false / selector.n_features_in_
        table["direction"] = np.where(pvalues <= LEVEL, directions, "unclear")
        table["effect size"] = aucs
        notes.insert(
            0,
            "Effect size is the feature's own AUC for that class (0.5 is none). "
            "Selection inflates it.",
        )
    return table | {"expected false": false}, notes if len(false) else []
