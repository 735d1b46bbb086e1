"""What the Displays share. Matplotlib is imported only when one is drawn."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

import numpy as np

from .._input.labels import class_index as class_index
from .._input.options import check_number, listed
from .._typing import Array

# A colour has one meaning in every Display, and all suit colour-blind readers.
HELPS, HARMS = "#35978F", "#8C510A"  # a measured amount, and one below zero
RAISES, LOWERS = "#B2182B", "#2166AC"  # a direction of a class's probability
MOVES = "#762A83"  # an amount that is neither good nor bad in itself
NEUTRAL = "#999999"  # a reference, such as chance or the training rows
HELP_MAP, DIRECTION_MAP, SEQUENTIAL = "BrBG", "RdBu_r", "viridis"

PALE = 0.35  # the opacity of a bar that should not be trusted

MOST_TICKS = 60
_LONGEST_LABEL = 32
_MOST_NUMBERS = 200, 14  # cells, and columns, in which values are still legible


def axes_or_new(ax: Any, width: float, height: float) -> Any:
    """Return `ax`, or the axes of a new figure of this size in inches."""
    if ax is not None:
        return ax
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib, which the 'plot' extra brings. In a clone of "
            'sklearn-discern, run: pip install ".[plot]"'
        ) from error
    return plt.subplots(figsize=(width, height), layout="constrained")[1]


def require(value: object, *kinds: type) -> None:
    """Refuse what a Display cannot draw."""
    if not isinstance(value, kinds):
        names = " or ".join(kind.__name__ for kind in kinds)
        raise TypeError(f"This Display draws a {names}; got {type(value).__name__}.")


def merged(defaults: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Let the user's options replace ours, under any of matplotlib's names for them."""
    aliases = {"c": "color", "linewidth": "lw", "linewidths": "lw"}
    replaced = {aliases.get(name) for name in given}
    return {k: v for k, v in defaults.items() if k not in replaced} | given


def legend(ax: Any, handles: list[Any], names: list[str], **style: Any) -> Any:
    """Add a legend whose names stay text, even ``_mine`` or ``$a$``."""
    box = ax.legend(handles, ["-"] * len(handles), **style)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)
    return box


def colorbar(ax: Any, image: Any, label: str) -> Any:
    """Add the scale of an image, with a label that stays text."""
    bar = ax.figure.colorbar(image, ax=ax)
    bar.set_label(label, parse_math=False)
    return bar


def top(scores: Array, top_n: int | None) -> Array:
    """Return the positions of the `top_n` largest scores, largest first."""
    if top_n is not None:
        check_number(top_n, "top_n", 1, integer=True)
    return np.argsort(-scores, kind="stable")[:top_n]


def class_names(classes: Array, display_labels: Any) -> Array:
    """Return what to call the classes in a plot."""
    if display_labels is None:
        return classes
    names = np.asarray(display_labels, dtype=object)
    if names.shape != (len(classes),):
        raise ValueError(
            f"display_labels must list a name for each of the {len(classes)} classes "
            f"({listed(classes)}), in that order; got {display_labels!r}."
        )
    return names


def plain_names(names: Iterable[Any]) -> Array:
    """Drop the ``step__`` prefixes of a ColumnTransformer, where names stay distinct.

    It gives one to every column, so if some name has none, they are the user's own.
    """
    texts = [str(name) for name in names]
    if all("__" in text.strip("_") for text in texts):
        bare = [text.split("__", 1)[1] for text in texts]
        counts = Counter(bare)
        pairs = zip(texts, bare, strict=True)
        texts = [rest if counts[rest] == 1 else text for text, rest in pairs]
    return np.array(texts, dtype=object)


def short(name: Any) -> str:
    """Shorten one name, as on an axis."""
    return short_names([name])[0]


def bar_colours(colours: Array, is_pale: Array) -> Array:
    """Return the colours of some bars, with those that are not to be trusted pale."""
    from matplotlib.colors import to_rgba_array

    return to_rgba_array(colours, np.where(is_pale, PALE, 1.0))


def number_bars(ax: Any, values: Array, ends: Array, number_format: str) -> list[Any]:
    """Write the values of horizontal bars to the right of their `ends`, or of zero."""
    places = np.fmax(ends, 0)
    low, high = ax.get_xlim()
    ax.set_xlim(low, max(high, places.max() + 0.16 * (high - low)))
    return [
        ax.annotate(
            "n/a" if np.isnan(value) else format(value, number_format),
            (place, row),
            xytext=(4, 0),
            textcoords="offset points",
            va="center",
            size="small",
        )
        for row, (value, place) in enumerate(zip(values, places, strict=True))
    ]


def decimals(values: Array) -> int:
    """Return the decimal places that give the largest value about three digits."""
    largest = np.nanmax(np.abs(values), initial=0)
    return int(np.clip(2 - np.floor(np.log10(largest or 1)), 0, 8))


def side_note(
    ax: Any, row: float, text: str, colour: str = "dimgray", gap: float = 0
) -> Any:
    """Write a remark on a row of the plot, `gap` inches to the right of the axes."""
    return ax.annotate(
        text,
        (1, row),
        xycoords=ax.get_yaxis_transform(),
        xytext=(6 + 72 * gap, 0),
        textcoords="offset points",
        va="center",
        color=colour,
        size="small",
        parse_math=False,
        annotation_clip=False,
    )


def part_shown(noun: str, shown: int, total: int) -> str:
    """Label an axis that shows only some of its items; else leave it bare."""
    return f"{shown} of {total} {noun}" if shown < total else ""


def label_rows(ax: Any, names: Iterable[Any], *, thin: bool = False) -> None:
    """Name the positions 0, 1, ... of the y axis: only some, if `thin` and many."""
    labels = short_names(names)
    step = 1 + (len(labels) - 1) // MOST_TICKS if thin else 1
    ax.set_yticks(range(0, len(labels), step), labels[::step], parse_math=False)


def label_columns(ax: Any, names: Iterable[Any]) -> None:
    """Name the positions 0, 1, ... of the x axis, slanting them if they are long."""
    labels = short_names(names)
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    longest = max(map(len, labels), default=0)
    options = slant if longest > 2 and longest * len(labels) > 24 else {}
    ax.set_xticks(range(len(labels)), labels, parse_math=False, **options)


def heatmap(
    ax: Any,
    values: Array,
    rows: Iterable[Any],
    columns: Iterable[Any],
    *,
    number_format: str,
    include_values: bool | None = None,
    **style: Any,
) -> tuple[Any, Array | None]:
    """Draw a labelled matrix. Return the image, and the texts of its cells if any."""
    if "norm" in style:  # which takes the place of the default limits
        del style["vmin"], style["vmax"]
    image = ax.imshow(values, **{"aspect": "auto", "interpolation": "nearest"} | style)
    label_rows(ax, rows, thin=True)
    label_columns(ax, columns)
    if include_values is None:
        cells, width = _MOST_NUMBERS
        include_values = values.size <= cells and values.shape[1] <= width
    if not include_values:
        return image, None
    texts = np.empty(values.shape, dtype=object)
    for (i, j), value in np.ndenumerate(values):
        is_light = np.dot(image.to_rgba(value)[:3], [0.3, 0.6, 0.1]) > 0.5
        text = "" if np.isnan(value) else format(value, f"z{number_format}")
        colour = "black" if is_light else "white"
        texts[i, j] = ax.text(
            j, i, text, ha="center", va="center", color=colour, size=8
        )
    return image, texts


def short_names(names: Iterable[Any]) -> list[str]:
    """Shorten long names in the middle, or around where they would then be alike."""
    texts = [" ".join(str(name).splitlines()) for name in names]
    texts = [text if text.strip() else repr(text) for text in texts]
    alike = defaultdict(set)
    for text in texts:
        alike[_shortened(text, 0)].add(text)
    return [
        _shortened(text, _first_difference(alike[_shortened(text, 0)]))
        for text in texts
    ]


def _first_difference(texts: set[str]) -> int:
    """Return where some texts first differ, or 0 for a single one."""
    columns = enumerate(zip_longest(*texts))
    return next((i for i, letters in columns if len(set(letters)) > 1), 0)


def _shortened(text: str, focus: int) -> str:
    half = _LONGEST_LABEL // 2
    if len(text) <= _LONGEST_LABEL:
        return text
    if (
        text.count(" to ") == 1
        and len(text) <= 2 * _LONGEST_LABEL
        and text[0].isdigit()
    ):
        return text  # a range, such as one of moments, needs both its ends
    if focus:
        return f"…{text[focus + 1 - half : focus + half - 1]}…"
    return f"{text[: half - 1]}…{text[-half:]}"
