"""The tables and the notes of a `fitted` `SeparationImportance`."""

from typing import Any

import numpy as np
from sklearn.utils import Bunch

from .._base import Findings
from .._input.options import listed
from .._summary import Summary, class_table, feature_table, pair_table
from .._typing import Array
from ._effects import FEWEST_ROWS, name_levels
from ._shares import MANY_FEATURES

# Beside a missing value, the values matter if they make this part of the variance.
_MATTERS = 0.2


def share_table(fitted: Any) -> Summary:
    """Tabulate the features, and for more than two classes, the classes and pairs."""
    order, is_binary = np.argsort(fitted.ranking_), len(fitted.classes_) == 2
    columns = {
        "rank": fitted.ranking_,
        "share": fitted.shares_,
        "std error": fitted.standard_errors_,
        "p-value": fitted.pvalues_,
    }
    if fitted.movements_ is not None:
        columns["movement"] = fitted.movements_
    if is_binary:
        columns["direction"] = fitted.directions_[fitted._focus]
    if not fitted.support_.all():
        n_columns = np.cumsum(fitted._sizes[order])[fitted.ranking_ - 1]
        columns["selected"] = n_columns <= fitted.support_.sum()
    return feature_table(
        "Shares of separation",
        fitted.importance_names_,
        order,
        columns,
        in_points=["share", "std error", "movement"],
        notes=[*_result_notes(fitted), *_column_notes(fitted), *_sample_notes(fitted)],
        sections=[] if is_binary else _class_tables(fitted, order),
    )


def effect_table(fitted: Any, j: int) -> Summary:
    """Tabulate the levels of one feature."""
    effects, name = fitted._effects, fitted.importance_names_[j]
    lines = slice(*effects.starts[j : j + 2])
    if fitted._sizes[j] > 1 and effects.labels[lines] == [None]:
        raise ValueError(
            f"The group {name!r} has no levels, as its columns are not the "
            "indicators of one category. For the effect of one of its columns, "
            "leave that column out of feature_groups."
        )
    changes = np.where(effects.is_thin[lines], np.nan, effects.changes[lines].T)
    notes = [
        "A level's Shapley-style contribution to each predicted probability.",
        "It is measured where the level occurs, with classes weighted equally.",
        "It is not partial dependence, which sets the level in every row.",
        f"It is n/a if fewer than {FEWEST_ROWS} of its rows were drawn: then give more "
        "rows, or raise n_draws.",
    ]
    return Summary(
        f"Effect of {name}",
        name_levels(effects.labels[lines]),
        {"share of rows": effects.frequencies[lines]}
        | dict(zip(fitted.classes_, changes, strict=True)),
        index_name=name,
        in_points=fitted.classes_.tolist(),
        notes=notes,
    )


def findings_in_points(fitted: Any) -> Findings:
    """Describe the results for the study and the Displays."""
    levels, level_effects, values_matter = _leading_levels(fitted._effects)
    found = Findings(
        fitted.importance_names_,
        100 * fitted.shares_,
        "share of separation (points out of 100)",
        margins=100 * (fitted.intervals_[:, 1] - fitted.shares_),
        directions=np.where(values_matter, fitted.directions_, np.nan),
        levels=levels,
        level_effects=level_effects,
        n_joined=fitted._effects.get("n_joined"),  # which older pickles lack
        by_class=100 * fitted.class_shares_,
        class_label="share of separation (points)",
        classes_agree=len(fitted.classes_) == 2,
        classes=fitted.classes_,
        focus=fitted._focus,
        on_input=fitted._one_to_one and bool(fitted._sizes.max() == 1),
        title=f"The model separates the classes by {100 * fitted.separation_:z.1f} "
        "points",
    )
    if fitted.movements_ is None:
        return found
    remarks = np.select(
        [fitted.is_overfitted_, _likely_leaks(fitted)],
        ["moves much, helps nothing detectably", "a leak?"],
        "",
    )
    return found._replace(movements=100 * fitted.movements_, remarks=remarks)


def _result_notes(fitted: Any) -> list[str]:
    """Say how well the model separates the classes, and what is suspicious."""
    notes = [
        f"The shares add up to a separation of {100 * fitted.separation_:z.1f} points "
        "(0 is useless, 100 is perfect)."
    ]
    if fitted.pvalues_.min() * max(1, int(np.sum(fitted.shares_ != 0))) > 0.05:
        notes.append("No share stands out from chance: the ranking may be noise.")
    if fitted.movements_ is None:
        return notes
    low, high = 100 * fitted.separation_interval_
    pvalue = fitted.separation_pvalue_
    chance = "below 0.0001" if pvalue < 1e-4 else f"{pvalue:.4f}"
    notes.insert(
        1,
        f"Its 95% interval is {low:z.1f} to {high:z.1f}, and its p-value is {chance}.",
    )
    order = np.argsort(-fitted.movements_, kind="stable")
    if len(names := fitted.importance_names_[order[fitted.is_overfitted_[order]]]):
        notes.append(
            "These move the predictions much and help nothing detectably, which is a "
            f"sign of overfitting: {listed(names)}. Try a simpler model, or one "
            "without them."
        )
    if len(names := fitted.importance_names_[order[_likely_leaks(fitted)[order]]]):
        holds, each = ("holds", "it") if len(names) == 1 else ("hold", "each")
        notes.append(
            f"{listed(names, len(names))} {holds} nearly all of the separation, which "
            f"is a possible leak: check that {each} is known before the class is."
        )
    return notes


def _likely_leaks(fitted: Any) -> Array:
    """Return `is_leaking_` if it marks few among many. Easy data spread it wider."""
    n_features = len(fitted.shares_)
    are_few = fitted.is_leaking_.sum() <= max(2, n_features // MANY_FEATURES)
    return fitted.is_leaking_ & (are_few and n_features >= MANY_FEATURES)


def _column_notes(fitted: Any) -> list[str]:
    """Say what the columns mean."""
    notes = [
        "A p-value is one-sided: it tests whether the share is above zero.",
        "Movement: how far swapping the feature moves the probabilities, for better or "
        "worse.",
    ]
    if fitted._focus is not None:
        notes.append(
            "Direction: whether higher values raise (1) or lower (-1) the "
            f"probability of {listed([fitted.classes_[fitted._focus]])}."
        )
    return [*notes, "For categories and missing values, see effect(feature)."]


def _sample_notes(fitted: Any) -> list[str]:
    """Say which model was measured, and on which rows."""
    where = "" if fitted._is_frozen else ", each held out from its model"
    notes = [f"Model: {fitted._model.name}, on {fitted._counts.sum()} rows{where}."]
    if fitted._is_frozen:
        notes.append("It must not have been trained on them, or noise gets a share.")
    if fitted.response_method_ == "predict":
        notes.append("It has no predict_proba, so this is Youden's J, from predict.")
    return [*notes, *fitted._row_notes]


def _class_tables(fitted: Any, order: Array) -> list[Summary]:
    """Tabulate shares and directions by class, in the features' `order`, and pairs."""
    names, classes = fitted.importance_names_, fitted.classes_
    shares = fitted.pairwise_shares_
    separations = shares.sum(axis=2)
    return [
        class_table(
            "Share by class",
            names,
            order,
            classes,
            fitted.class_shares_,
            in_points=True,
            notes=["In points. A column adds up to the separation of its class."],
        ),
        class_table(
            "Direction by class",
            names,
            order,
            classes,
            fitted.directions_,
            notes=["Whether higher values raise (1) or lower (-1) each probability."],
        ),
        pair_table(
            classes,
            separations,
            lambda pairs: {
                "separation": separations[pairs],
                "best feature": names[shares[pairs].argmax(axis=1)],
                "its share": shares[pairs].max(axis=1),
            },
            "are separated least",
            in_points=["separation", "its share"],
        ),
    ]


def _leading_levels(effects: Bunch) -> tuple[Array, Array, Array]:
    """Find the category, or for a number the missing value, that matters most.

    Return its name or "", its effect, and whether the other values matter beside it.
    Each has the shape (n_classes, n_features).
    """
    shape = effects.changes.shape[1], len(effects.is_ordered)
    names, sizes = np.full(shape, "", dtype=object), np.zeros(shape)
    values_matter = np.ones(shape, dtype=bool)
    for j, is_ordered in enumerate(effects.is_ordered):
        lines = slice(*effects.starts[j : j + 2])
        labels, is_thin = effects.labels[lines], effects.is_thin[lines]
        if len(labels) < 2 or (is_ordered and labels[-1] is not None):
            continue
        changes, shares = effects.changes[lines], effects.frequencies[lines]
        best = (shares[:, None] * changes**2).argmax(axis=0)
        leads = np.ones(len(best), dtype=bool)
        if is_ordered:  # the gap, which comes last, must be the best or the largest
            largest = np.abs(changes * ~is_thin[:, None]).argmax(axis=0)
            leads = np.maximum(best, largest) == len(labels) - 1
            best[:] = len(labels) - 1
        sizes[:, j] = changes[best, np.arange(len(best))]
        leads &= ~is_thin[best] & (sizes[:, j] != 0)
        texts = zip(labels, name_levels(labels), strict=True)
        words = np.array(["missing" if x is None else f"'{t}'" for x, t in texts])
        names[leads, j] = words[best[leads]].tolist()
        among_values = _sum_of_squares(changes[:-1], shares[:-1])
        are_large = among_values >= _MATTERS * _sum_of_squares(changes, shares)
        values_matter[:, j] = ~leads | are_large
    return names, sizes, values_matter


def _sum_of_squares(changes: Array, shares: Array) -> Array:
    """Return the weighted scatter of effects (n_levels, n_classes) about their mean."""
    return shares @ (changes - shares @ changes / (shares.sum() or 1)) ** 2
