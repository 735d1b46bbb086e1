"""The contributions to one prediction as a waterfall, or to many as a swarm."""

from collections.abc import Iterator
from textwrap import fill
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.stats import rankdata

from .._typing import Array, Matrix
from ..any_model._effects import name_levels
from ..any_model._explanation import (
    RowExplanation,
    locate_class,
    locate_row,
    row_label,
    spell_response,
    spell_start,
    spell_values,
)
from . import _drawing as drawing

# The levels of a category that get a line of their own in the swarm.
_MOST_LEVELS = 5


class ExplanationDisplay:
    """Show why a model predicts what it does, for one row or for many.

    One row is drawn as a waterfall, which leads from the usual prediction to the
    row's own. Many are drawn as a swarm, with a dot for each row and feature. There,
    numbers are coloured by their rank, and levels and gaps have lines of their own.

    Parameters
    ----------
    contributions : array-like of shape (n_features,) or (n_rows, n_features)
        The contributions to one class: of one row for a waterfall, or of many for a
        swarm. Those to a probability are drawn in percentage points.
    feature_values : array-like of the same shape
        The rows' own values. Text is a category, and NaN a gap.
    feature_names : array-like of shape (n_features,)
        The name of each feature.
    base : float
        The response from which the contributions start.
    class_name : str
        The class that they are to.
    response : {"probability", "log-odds"}, default="probability"
        What they are to.
    start : str, default="the mean prediction"
        What `base` is.
    subject : str, default="these rows"
        What is explained.

    Attributes
    ----------
    bars_ : matplotlib BarContainer or None
        The bars of a waterfall, from the top down.
    text_ : list of matplotlib Text, or None
        The values beside them.
    scatter_ : list of matplotlib PathCollection, or None
        The dots of each line of a swarm, from the top down.
    colorbar_ : matplotlib Colorbar or None
        The scale of their colours.
    ax_ : matplotlib Axes
        The axes drawn in.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn_discern import ExplanationDisplay, explain_rows
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> why = explain_rows(GaussianNB().fit(X, y), X[::15], X, random_state=0)
    >>> waterfall = ExplanationDisplay.from_result(why, row=4)
    >>> swarm = ExplanationDisplay.from_result(why, target=2)
    """

    text_: Any
    scatter_: Any

    def __init__(
        self,
        contributions: Matrix,
        feature_values: Matrix,
        feature_names: Matrix,
        *,
        base: float,
        class_name: Any,
        response: str = "probability",
        start: str = "the mean prediction",
        subject: str = "these rows",
    ) -> None:
        self.contributions = contributions
        self.feature_values = feature_values
        self.feature_names = feature_names
        self.base = base
        self.class_name = class_name
        self.response = response
        self.start = start
        self.subject = subject

    @classmethod
    def from_result(
        cls,
        result: RowExplanation,
        row: int | None = None,
        *,
        target: Any = None,
        display_labels: Matrix = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the result of :func:`explain_rows`.

        Parameters
        ----------
        result : RowExplanation
            The contributions.
        row : int, default=None
            The position in X of the row to draw as a waterfall. By default all rows
            are drawn as a swarm, unless there is only one.
        target : label, default=None
            The class to draw. By default, of two classes the one that is rarer in the
            reference. Of more, it is the one that is predicted for the row, or in a
            swarm the one with the largest contributions.
        display_labels : array-like of shape (n_classes,), default=None
            The names to show for the classes, in the order of `classes`.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : ExplanationDisplay
            The display, which keeps its artists.
        """
        if not hasattr(result, "contributions"):
            raise TypeError(
                "This Display draws the RowExplanation that explain_rows returns; got "
                f"{type(result).__name__}."
            )
        n_rows = len(result.predictions)
        if row is not None or n_rows == 1:
            row = locate_row(result, 0 if row is None else row)
        k = locate_class(result, target, row)
        rows = slice(None) if row is None else row
        display = cls(
            result.contributions[rows, k],
            result.feature_values[rows],
            result.feature_names,
            base=result.base[k],
            class_name=drawing.class_names(result.classes, display_labels)[k],
            response=result.response,
            start=spell_start(result),
            subject=f"{n_rows} rows"
            if row is None
            else f"row {drawing.short(row_label(result, row))}",
        )
        return display.plot(**kwargs)

    def plot(self, ax: Any = None, *, top_n: int | None = 10, **kwargs: Any) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        top_n : int or None, default=10
            Show the features that contribute most, and the others as one sum. None
            shows all.
        **kwargs : dict
            Passed to ``barh`` for a waterfall, and to ``scatter`` for a swarm.

        Returns
        -------
        display : ExplanationDisplay
            The display, which keeps its artists.
        """
        amounts = self._unit * np.atleast_2d(self.contributions)
        shown = drawing.top(np.abs(amounts).mean(axis=0), top_n)
        names = drawing.short_names(np.asarray(self.feature_names, dtype=object)[shown])
        values = np.atleast_2d(np.asarray(self.feature_values, dtype=object))[:, shown]
        rest, amounts = np.delete(amounts, shown, axis=1), amounts[:, shown]
        if n_rest := rest.shape[1]:
            others = "features together" if n_rest > 1 else "feature"
            names.append(f"{n_rest} other {others}")
            values = np.column_stack([values, np.full(len(values), None)])
            amounts = np.column_stack([amounts, rest.sum(axis=1)])
        self.bars_ = self.text_ = self.scatter_ = self.colorbar_ = None
        if np.ndim(self.contributions) == 1:
            self._draw_waterfall(ax, names, values[0], amounts[0], kwargs)
        else:
            self._draw_swarm(ax, names, values, amounts, kwargs)
        return self

    @property
    def _unit(self) -> int:
        return 100 if self.response == "probability" else 1

    @property
    def _quantity(self) -> str:
        return f"{self.response} of \u201c{drawing.short(self.class_name)}\u201d"

    def _set_up(self, ax: Any, labels: list[str], title: str, xlabel: str) -> Any:
        """Make or take the axes, with a line for each label."""
        width = 6 + 0.075 * max(map(len, "\n".join(labels).splitlines()))
        self.ax_ = ax = drawing.axes_or_new(ax, width, 1.5 + 0.32 * len(labels))
        self.figure_ = ax.figure
        ax.set_yticks(range(len(labels)), labels, parse_math=False)
        ax.set_ylim(len(labels) - 0.5, -0.5)
        ax.set_title(title, parse_math=False, size="medium")
        ax.set_xlabel(xlabel, parse_math=False)
        return ax

    def _draw_waterfall(
        self, ax: Any, names: list[str], values: Array, steps: Array, options: Any
    ) -> None:
        totals = self._unit * self.base + np.append(0, np.cumsum(steps))
        start, end = (
            spell_response(x / self._unit, self.response) for x in totals[[0, -1]]
        )
        labels = map(_labelled, names, spell_values(values))
        unit = ", in % (the bars are in percentage points)" if self._unit > 1 else ""
        ax = self._set_up(
            ax,
            [fill(f"Start: {self.start}", 36), *labels, f"End: {self.subject}"],
            f"The {self._quantity} is {end} for {self.subject}.\nWhat moved it there:",
            f"{self.response}{unit}",
        )
        lines, last = np.arange(1, len(steps) + 1), len(steps) + 1
        style = {"color": np.where(steps < 0, drawing.LOWERS, drawing.RAISES)}
        style |= {"height": 0.7} | options
        self.bars_ = ax.barh(lines, steps, left=totals[:-1], **style)
        ax.vlines(totals, [0, *lines], [*lines, last], drawing.NEUTRAL, lw=1, zorder=0)
        ax.plot(totals[[0, -1]], [0, last], "o", color="black")
        ax.use_sticky_edges = False
        ax.margins(x=0.05)
        number_format = f"+z.{max(drawing.decimals(steps) - (self._unit > 1), 1)}f"
        ends = [totals[0], *np.maximum(totals[:-1], totals[1:]), totals[-1]]
        texts = [start, *(format(step, number_format) for step in steps), end]
        self.text_ = [
            ax.annotate(text, (x, y), (6, 0), textcoords="offset points", va="center")
            for y, (x, text) in enumerate(zip(ends, texts, strict=True))
        ]
        low, high = ax.get_xlim()
        ax.set_xlim(low, high + 0.12 * (high - low))
        if self._unit > 1:  # no tick claims a probability that cannot be
            ticks = ax.get_xticks()
            ax.set_xticks(ticks[(ticks >= max(low, 0)) & (ticks <= min(high, 100))])
        for line in 0, -1:
            ax.get_yticklabels()[line].set_weight("bold")
            self.text_[line].set_weight("bold")

    def _draw_swarm(
        self, ax: Any, names: list[str], values: Array, amounts: Array, options: Any
    ) -> None:
        by_feature = [
            list(_lines(*feature))
            for feature in zip(names, values.T, amounts.T, strict=True)
        ]
        lines = [line for feature in by_feature for line in feature]
        start = spell_response(self.base, self.response)
        unit = ", in percentage points" if self._unit > 1 else ""
        ax = self._set_up(
            ax,
            [line.label for line in lines],
            f"What moves the {self._quantity}\nin {self.subject} (a dot for each)",
            f"contribution{unit}\nfrom {start}, {self.start}",
        )
        edges = np.cumsum([0, *map(len, by_feature)]) - 0.5
        for low, high in zip(edges[:-1:2], edges[1::2], strict=True):
            ax.axhspan(low, high, color="0.94", zorder=0, linewidth=0)
        ax.axvline(0, color="black", linewidth=0.8, zorder=1)
        self.scatter_ = []
        for y, line in enumerate(lines):
            style: dict[str, Any] = {"color": "dimgray"}
            if line.ranks is not None:
                style = {"c": line.ranks, "cmap": drawing.SEQUENTIAL}
                style |= {"vmin": 0, "vmax": 1}
            style |= {"s": 14, "linewidths": 0} | options
            heights = y + _offsets(line.amounts, np.ptp(amounts))
            self.scatter_.append(ax.scatter(line.amounts, heights, **style))
        if coloured := [x for x in self.scatter_ if x.get_array() is not None]:
            label = "the row's value, if it is a number"
            self.colorbar_ = self.figure_.colorbar(
                coloured[0], ax=ax, label=label, aspect=40
            )
            self.colorbar_.set_ticks([0, 1], labels=["lowest", "highest"])


class _Line(NamedTuple):
    """The dots at one height of a swarm."""

    label: str
    amounts: Array
    ranks: Array | None = None  # of the rows' values, from 0 to 1


def _lines(name: str, values: Array, amounts: Array) -> Iterator[_Line]:
    """Cut a feature's dots into lines: its numbers or levels, and then its gaps."""
    is_gap = values != values
    present, known = values[~is_gap], amounts[~is_gap]
    if len(present) and isinstance(present[0], str | bool):
        levels, codes = np.unique(present.astype(str), return_inverse=True)
        # What a level's rows have in common, and not how widely they scatter.
        sizes = np.bincount(codes, known) ** 2 / np.bincount(codes)
        own = drawing.top(sizes, _MOST_LEVELS + (len(levels) == _MOST_LEVELS + 1))
        texts = drawing.short_names(name_levels(levels[np.sort(own)].tolist()))
        for code, text in zip(np.sort(own), texts, strict=True):
            yield _Line(f"{name} = {text}", known[codes == code])
        if n_others := len(levels) - len(own):
            yield _Line(f"{name}: {n_others} other levels", known[~np.isin(codes, own)])
    elif len(present) and present[0] is None:
        yield _Line(name, known)
    elif len(present):
        ranks = rankdata(np.unique(present, return_inverse=True)[1])
        span = np.ptp(ranks)
        yield _Line(
            name, known, (ranks - ranks.min()) / span if span else 0 * ranks + 0.5
        )
    if is_gap.any():
        yield _Line(f"{name} = {spell_values(values[is_gap][:1])[0]}", amounts[is_gap])


def _labelled(name: str, value: str) -> str:
    """Label a bar by its feature, and by the row's value if it has one."""
    return f"{name} = {drawing.short(value)}" if value else name


def _offsets(amounts: Array, span: float) -> Array:
    """Stack the dots that would cover one another, to both sides of their line."""
    bins = np.floor(amounts / (span or 1) * 100)
    places = rankdata(bins, "ordinal") - rankdata(bins, "min")
    heights = np.ceil(places / 2) * (-1) ** places
    return 0.38 * heights / max(np.abs(heights).max(), 3)
