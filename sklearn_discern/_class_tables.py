"""The tables that several summaries share: by feature, by class and by pair."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ._summary import Summary
from ._typing import Array

_PAIRS_LISTED = 1000


def feature_table(
    title: str, names: Array, order: Array, columns: Mapping[Any, Array], **options: Any
) -> Summary:
    """Tabulate `columns`, each with a value for every name, in the rows' `order`.

    The `options` are those of `Summary`.
    """
    ordered = {label: values[order] for label, values in columns.items()}
    return Summary(title, names[order], ordered, index_name="feature", **options)


def class_table(
    title: str,
    names: Array,
    order: Array,
    classes: Iterable[Any],
    values: Array,
    *,
    after: Mapping[Any, Array] | None = None,
    **options: Any,
) -> Summary:
    """Tabulate `values`, classes x features, with a column for each class.

    Further columns, such as a total, come `after` them.
    """
    columns = {**dict(zip(classes, values, strict=True)), **(after or {})}
    return feature_table(title, names, order, columns, **options)


def pair_table(
    classes: Array,
    scores: Array,
    columns: Callable[[tuple[Array, Array]], Mapping[str, Any]],
    worst: str,
    notes: Sequence[str] = (),
    **options: Any,
) -> Summary:
    """Tabulate the pairs of classes, lowest of the `scores` (classes x classes) first.

    `columns` gets the pairs that are listed, as an index into any such matrix. If not
    all are listed, a note says that they are those that are `worst`: "overlap most".
    """
    first, second = np.triu_indices(len(classes), k=1)
    order = np.argsort(scores[first, second], kind="stable")[:_PAIRS_LISTED]
    pairs = first[order], second[order]
    names = zip(classes[pairs[0]], classes[pairs[1]], strict=True)
    if len(order) < len(first):
        notes = [*notes, f"The {len(order)} of {len(first)} pairs that {worst}."]
    return Summary(
        "Class pairs",
        [f"{a} / {b}" for a, b in names],
        columns(pairs),
        index_name="pair",
        notes=notes,
        **options,
    )
