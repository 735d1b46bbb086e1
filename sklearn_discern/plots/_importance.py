"""Bars of feature importance."""

from typing import Any, Self

import numpy as np

from .._base import Findings, findings
from .._typing import Array, Matrix
from . import _drawing as drawing

# A direction is clear if three quarters of the movement go that way.
_ONE_WAY = 0.5

# The left edge and the width of the panel of movements, in inches from the axes.
_PANEL = 0.25, 1.2

# Of this many bars, one may go to a feature with a remark that is not among the best.
_BARS_PER_REMARK = 4


class ImportanceDisplay:
    """Show the most important features as bars, with intervals and directions.

    Parameters
    ----------
    importances : array-like of shape (n_features,)
        The length of each bar. A negative one gets another colour.
    feature_names : array-like of shape (n_features,)
        The name of each feature.
    spread : array-like of shape (n_features,), default=None
        The half-width of each whisker. A bar whose whisker reaches zero is pale, and
        gets no direction.
    label : str, default="importance"
        What the importances are.
    spread_label : str, default="spread"
        What the whiskers are.
    directions : array-like of shape (n_features,), default=None
        From -1 to 1: whether higher values lower or raise a class's probability. Those
        between -0.5 and 0.5 are marked as going both ways. NaN gets no mark.
    direction_classes : label or array-like of shape (n_features,), default="class"
        The class that the directions, or each direction, refer to.
    levels : array-like of shape (n_features,), default=None
        The words for the level that matters in each feature, such as "missing", or ""
        for none. A mark names it ahead of any direction.
    level_effects : array-like of shape (n_features,), default=None
        Positive where that level raises the class's probability, and negative where
        it lowers it. Without them, no level is named.
    movements : array-like of shape (n_features,), default=None
        How far each feature moves the probabilities, in points. They are drawn in a
        panel of their own, to the right of the bars.
    remarks : array-like of shape (n_features,), default=None
        A few words of warning for each feature, or "". Up to a quarter of the
        `top_n` bars go to such features, however small they are.
    title : str, default=""
        A line to head the plot.

    Attributes
    ----------
    bars_ : matplotlib BarContainer
        The bars, from the top down. Its `errorbar` holds the spread.
    text_ : list of matplotlib Text
        The value beside each bar.
    marks_ : dict
        From the position of each bar that has a direction to its matplotlib Text.
    movement_ax_ : matplotlib Axes or None
        The panel of movements, which is a child of `ax_`.
    remarks_ : dict
        From the position of each bar that has a remark to its matplotlib Text.
    ax_ : matplotlib Axes
        The axes drawn in.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_discern import ImportanceDisplay, StructureMatrixImportance
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> fitted = StructureMatrixImportance().fit(X, y)
    >>> display = ImportanceDisplay.from_estimator(fitted)
    """

    def __init__(
        self,
        importances: Matrix,
        feature_names: Matrix,
        *,
        spread: Matrix = None,
        label: str = "importance",
        spread_label: str = "spread",
        directions: Matrix = None,
        direction_classes: Any = "class",
        levels: Matrix = None,
        level_effects: Matrix = None,
        movements: Matrix = None,
        remarks: Matrix = None,
        title: str = "",
    ) -> None:
        self.importances = importances
        self.feature_names = feature_names
        self.spread = spread
        self.label = label
        self.spread_label = spread_label
        self.directions = directions
        self.direction_classes = direction_classes
        self.levels = levels
        self.level_effects = level_effects
        self.movements = movements
        self.remarks = remarks
        self.title = title

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        target: Any = None,
        display_labels: Matrix = None,
        **kwargs: Any,
    ) -> Self:
        """Draw what an estimator found, in its own unit, with any 95% intervals.

        Parameters
        ----------
        estimator : DIDScorer or model inspector
            The fitted estimator.
        target : label, default=None
            The class that any directions refer to. By default the rarer of two, and of
            more, the one that each feature does most for. The bars stay the same.
        display_labels : array-like of shape (n_classes,), default=None
            The names to show for the classes, in the order of `classes_`.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : ImportanceDisplay
            The display, which keeps its artists.
        """
        found = findings(estimator)
        display = cls(
            found.values,
            found.names,
            spread=found.margins,
            label=found.label,
            spread_label="95% interval",
            movements=found.movements,
            remarks=found.remarks,
            title=found.title,
        )
        if found.directions is not None:
            classes = np.asarray(found.classes)
            chosen = _choose_classes(found, found.directions, classes, target)
            cells = chosen, np.arange(len(chosen))
            display.directions = found.directions[cells]
            names = drawing.class_names(classes, display_labels)
            display.direction_classes = names[chosen]
            if found.levels is not None and found.level_effects is not None:
                display.levels = found.levels[cells]
                display.level_effects = found.level_effects[cells]
        elif target is not None:
            raise ValueError(
                "target chooses the class that directions refer to, but "
                f"{type(estimator).__name__} gives none. SeparationImportance does."
            )
        return display.plot(**kwargs)

    def plot(self, ax: Any = None, *, top_n: int | None = 20, **kwargs: Any) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        top_n : int or None, default=20
            Show the most important features. None shows all.
        **kwargs : dict
            Passed to ``barh``.

        Returns
        -------
        display : ImportanceDisplay
            The display, which keeps its artists.
        """
        importances = np.asarray(self.importances, dtype=float)
        spreads = None if self.spread is None else np.asarray(self.spread)
        are_pale = np.abs(importances) <= (-1 if spreads is None else spreads)
        remarks = np.asarray(
            [""] * len(importances) if self.remarks is None else self.remarks
        )
        sizes = 1 if self.movements is None else 1 + np.asarray(self.movements)
        shown = _choose_rows(importances, (remarks != "") * sizes, top_n)
        values, is_pale = importances[shown], are_pale[shown]
        spread = None if spreads is None else spreads[shown]
        width = (
            7 + 1.5 * (self.directions is not None) + 2 * (self.movements is not None)
        )
        self.ax_ = ax = drawing.axes_or_new(ax, width, 1.6 + 0.26 * len(shown))
        self.figure_ = ax.figure
        colours = np.where(values < 0, drawing.HARMS, drawing.HELPS)
        style = {"color": drawing.bar_colours(colours, is_pale), "xerr": spread}
        self.bars_ = ax.barh(range(len(shown)), values, **style | kwargs)
        ax.axvline(0, color="black", linewidth=0.8)
        ends = values if spread is None else values + spread
        number_format = f"z.{drawing.decimals(values)}f"
        self.text_ = drawing.number_bars(ax, values, ends, number_format)
        edge = 0 if self.movements is None else sum(_PANEL)
        self.marks_ = self._mark_directions(shown, ~is_pale, edge)
        self.remarks_ = self._remark(remarks[shown], edge)
        drawing.label_rows(ax, drawing.plain_names(self.feature_names)[shown])
        ax.set_ylim(len(shown) - 0.4, -0.6)
        self.movement_ax_ = None if self.movements is None else self._movements(shown)
        label = self._axis_label(bool(is_pale.any()) and "color" not in kwargs)
        ax.set_xlabel(label, parse_math=False)
        count = drawing.part_shown("features", len(shown), len(importances))
        if n_harmful := np.count_nonzero(np.delete(importances, shown) < 0):
            count += f"\n({n_harmful} below zero not shown)"
        if n_remarks := np.count_nonzero(np.delete(remarks, shown) != ""):
            count += f"\n({n_remarks} with a warning not shown)"
        ax.set_ylabel(count)
        if self.title:
            ax.set_title(self.title, parse_math=False)
        return self

    def _axis_label(self, some_are_pale: bool) -> str:
        if self.spread is None:
            return self.label
        pale = "; pale bars: it includes zero" if some_are_pale else ""
        return f"{self.label}\nwhiskers: {self.spread_label}{pale}"

    def _movements(self, shown: Array) -> Any:
        """Draw the movements as dots, on a scale of their own."""
        from matplotlib.transforms import ScaledTranslation, blended_transform_factory

        values, rows = np.asarray(self.movements, dtype=float)[shown], range(len(shown))
        ax = self.ax_
        inches = ax.figure.dpi_scale_trans + ScaledTranslation(1, 0, ax.transAxes)
        place = blended_transform_factory(inches, ax.transAxes)
        panel = ax.inset_axes([_PANEL[0], 0, _PANEL[1], 1], transform=place)
        panel.hlines(rows, 0, values, color=drawing.MOVES, linewidth=0.8, linestyle=":")
        panel.plot(values, rows, "D", color=drawing.MOVES, markersize=4, clip_on=False)
        panel.set(
            xlim=(0, 1.1 * values.max() or 1), ylim=self.ax_.get_ylim(), yticks=[]
        )
        panel.locator_params("x", nbins=3)
        panel.tick_params(colors=drawing.MOVES)
        panel.set_xlabel("movement (points),\nfor better or worse", color=drawing.MOVES)
        return panel

    def _remark(self, remarks: Array, edge: float) -> dict[int, Any]:
        """Write each remark beside its bar, after any mark."""
        texts = {}
        for row in np.flatnonzero(remarks != "").tolist():
            words, mark = f"! {remarks[row]}", self.marks_.get(row)
            texts[row] = text = drawing.side_note(
                self.ax_, row, words, drawing.MOVES, edge
            )
            if mark is not None:
                text.xycoords, text.xy, text.xyann = mark, (1, 0.5), (6, 0)
            text.set_fontweight("bold")
        return texts

    def _mark_directions(
        self, shown: Array, is_sure: Array, edge: float
    ) -> dict[int, Any]:
        """Write the level or the direction that matters beside each sure bar."""
        size = len(self.importances)
        directions, effects = (
            np.full(size, np.nan) if x is None else np.asarray(x, dtype=float)
            for x in (self.directions, self.level_effects)
        )
        is_named = self.levels is not None and self.level_effects is not None
        levels = list(self.levels) if is_named else [""] * size
        classes = np.asarray(self.direction_classes, dtype=object)
        classes = np.broadcast_to(classes, directions.shape)
        marks = {}
        for row, j in enumerate(shown):
            chance = f"P({drawing.short(classes[j])})"
            if is_sure[row] and levels[j]:
                mark = _level_mark(levels[j], effects[j], directions[j], chance)
            elif is_sure[row] and not np.isnan(directions[j]):
                mark = _mark(directions[j], chance)
            else:
                continue
            marks[row] = drawing.side_note(self.ax_, row, *mark, edge)
        return marks


def _choose_rows(importances: Array, priorities: Array, top_n: int | None) -> Array:
    """Pick the largest bars, but keep room for the features of a positive priority."""
    n_reserved = len(drawing.top(importances, top_n)) // _BARS_PER_REMARK
    reserved = drawing.top(priorities, None)[:n_reserved]
    order = drawing.top(importances, None)
    is_reserved = np.isin(order, reserved[priorities[reserved] > 0])
    return order[np.sort(drawing.top(is_reserved.astype(int), top_n))]


def _choose_classes(
    found: Findings, directions: Array, classes: Array, target: Any
) -> Array:
    """Pick for each feature the class that its direction will refer to."""
    if target is not None:
        return np.full(len(found.names), drawing.class_index(target, classes))
    if len(classes) == 2:
        return np.full(len(found.names), 1 if found.focus is None else found.focus)
    sizes = np.abs(directions if found.by_class is None else found.by_class)
    return np.nan_to_num(sizes).argmax(axis=0)


def _level_mark(
    level: str, effect: float, direction: float, chance: str
) -> tuple[str, str]:
    """Return the words and the colour for a level, and any clear direction besides."""
    sign, verb = ("▲", "raises") if effect > 0 else ("▼", "lowers")
    words = f"{sign} {drawing.short(level)} {verb} {chance}"
    colour = drawing.RAISES if effect > 0 else drawing.LOWERS
    if abs(direction) >= _ONE_WAY:
        more, other = _mark(direction, "it")
        return f"{words}; {more}", colour if colour == other else "dimgray"
    return words, colour


def _mark(direction: float, chance: str) -> tuple[str, str]:
    """Return the words and the colour for a direction."""
    if direction >= _ONE_WAY:
        return f"▲ higher values raise {chance}", drawing.RAISES
    if direction <= -_ONE_WAY:
        return f"▼ higher values lower {chance}", drawing.LOWERS
    return f"◆ moves {chance} both ways", "dimgray"
