"""Checks of parameters, and the wording of refusals and warnings."""

import inspect
import warnings
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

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


def check_choice(value: object, name: str, choices: Sequence[str]) -> None:
    """Refuse a value that is not one of some strings."""
    if not (isinstance(value, str) and value in choices):
        raise ValueError(
            f"{name} must be one of {listed(choices, len(choices))}; got {value!r}."
        )


def check_number(
    value: Any,
    name: str,
    low: float | None = None,
    high: float | None = None,
    *,
    integer: bool = False,
    closed: str = "both",
) -> None:
    """Refuse anything but a finite number in a range.

    `closed` says which of the given bounds belong to the range: "both", "left",
    "right" or "neither".
    """
    if isinstance(value, bool):
        raise TypeError(f"{name} must be a number; got {value!r}.")
    bounds = {
        "min_val": -np.inf if low is None else low,
        "max_val": np.inf if high is None else high,
    }
    kind = Integral if integer else Real
    check_scalar(value, name, kind, include_boundaries=closed, **bounds)
    if not np.isfinite(float(value)):
        raise ValueError(f"{name} must be finite; got {value!r}.")


def check_size(amount: float, limit: float, what: str, remedy: str) -> None:
    """Refuse, before it starts, work or memory beyond a stated limit.

    `what` names the amount, as in "pairs of rows", and `remedy` is a sentence.
    """
    if amount > limit:
        raise ValueError(
            f"This needs {amount:,.0f} {what}, above the limit of {limit:,.0f}. "
            f"{remedy}"
        )


def check_verbose(verbose: Any) -> None:
    """Refuse anything but a flag or a level."""
    if not isinstance(verbose, bool):
        check_number(verbose, "verbose", 0, integer=True)


def check_n_jobs(n_jobs: Any) -> None:
    """Refuse a number of jobs that joblib would not take."""
    if n_jobs is not None:
        check_number(n_jobs, "n_jobs", integer=True)
        if n_jobs == 0:
            raise ValueError("n_jobs must not be 0: use None for one, -1 for all.")


def resolve_count(value: Any, name: str, total: int) -> int:
    """Turn None (all), a count or a fraction of `total` into a count of at least 1."""
    if value is None:
        return total
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if isinstance(value, Integral) and number >= 1:
            return int(number)
        if 0 < number <= 1:
            return max(1, int(round(number * total, 9)))
    raise ValueError(
        f"{name} must be a positive integer or a fraction in (0, 1]; got {value!r}."
    )


def resolve_n_features(value: Any, n_features: int) -> int:
    """Turn `n_features_to_select` into a count, warning if it asks for too many."""
    count = resolve_count(value, "n_features_to_select", n_features)
    if count > n_features:
        warn(
            f"n_features_to_select={count} is greater than n_features={n_features}. "
            "All the features will be kept."
        )
    return min(count, n_features)
