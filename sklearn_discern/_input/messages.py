"""Wording and delivery of warnings and refusals."""

import inspect
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._typing import Array

_LIBRARIES = ("sklearn_discern", "sklearn", "joblib")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn, pointing at the user's own line of code."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").split(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def plain_spelling(value: Any) -> str:
    """Spell a label so that its case, its padding and its type make no difference.

    The case of a single letter counts, as "a" and "A" may well be two classes.
    """
    is_whole = isinstance(value, float) and value.is_integer()
    text = str(int(value) if is_whole else value).strip()
    return text.casefold() if len(text) > 1 else text


def refuse_respelled(values: Iterable[Any], name: str) -> None:
    """Refuse distinct labels, such as 7 and "7", that are likely meant to be one."""
    first: dict[str, Any] = {}
    for value in values:
        if (other := first.setdefault(plain_spelling(value), value)) is not value:
            raise ValueError(
                f"{name} holds both {listed([other])} and {listed([value])}. If they "
                "mean the same, spell them alike. If not, rename or number them."
            )


def named(columns: Iterable[Any], names: Sequence[Any] | Array | None) -> list[Any]:
    """Give the names of the columns at some positions, if the columns have names."""
    return [j if names is None else names[j] for j in columns]


def listed(items: Iterable[object], most: int = 5) -> str:
    """Quote the first few of some names or labels."""
    values = [x.item() if isinstance(x, np.generic) else x for x in items]
    more = f" and {len(values) - most} more" if len(values) > most else ""
    return ", ".join(map(repr, values[:most])) + more
