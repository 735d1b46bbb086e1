"""A feature's effect on each class's probability."""

from typing import Any, Self

import numpy as np

from .._base import findings
from .._typing import Array, Matrix
from . import _drawing as drawing

_MEANING = (
    "Shapley-style: measured where the level occurs,\nwith the classes weighted equally"
)

# The scale reaches at least this many points, so that a trifle looks like one.
_LEAST_SCALE = 1.0


class EffectDisplay:
    """Show what each level of a feature contributes to the predicted probabilities.

    One class is drawn as bars, and several as a table of levels by classes. The
    effects are those of :meth:`SeparationImportance.effect`, and not partial
    dependence.

    Parameters
    ----------
    effects : array-like of shape (n_levels, n_classes)
        The contributions to the probabilities. They are drawn in percentage points.
        NaN marks a level with too few rows, which is left blank.
    levels : array-like of shape (n_levels,)
        The name of each level or bin.
    classes : array-like of shape (n_classes,)
        The class labels.
    feature_name : str, default="level"
        The feature.
    frequencies : array-like of shape (n_levels,), default=None
        Each level's share of the rows.
    n_joined : int, default=0
        The number of rare levels that the one named "(other)" stands for.

    Attributes
    ----------
    bars_ : matplotlib BarContainer or None
        For one class, the bars, from the top down.
    im_ : matplotlib AxesImage or None
        For several classes, the table.
    colorbar_ : matplotlib Colorbar or None
        Its scale.
    text_ : list or ndarray of matplotlib Text, or None
        The values beside the bars or in the cells.
    ax_ : matplotlib Axes
        The axes drawn in.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn_discern import EffectDisplay, SeparationImportance
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> fitted = SeparationImportance(GaussianNB(), random_state=0).fit(X, y)
    >>> display = EffectDisplay.from_estimator(fitted, "petal width (cm)")
    """

    def __init__(
        self,
        effects: Matrix,
        levels: Matrix,
        classes: Matrix,
        *,
        feature_name: str = "level",
        frequencies: Matrix = None,
        n_joined: int = 0,
    ) -> None:
        self.effects = effects
        self.levels = levels
        self.classes = classes
        self.feature_name = feature_name
        self.frequencies = frequencies
        self.n_joined = n_joined

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        feature: int | str | None = None,
        *,
        target: Any = None,
        display_labels: Matrix = None,
        **kwargs: Any,
    ) -> Self:
        """Draw :meth:`SeparationImportance.effect`.

        Parameters
        ----------
        estimator : SeparationImportance
            The fitted estimator.
        feature : str or int, default=None
            A name or a position in its `importance_names_`. By default, the feature
            with the largest share.
        target : label, default=None
            The one class to draw. By default the rarer of two, and of more, all.
        display_labels : array-like of shape (n_classes,), default=None
            The names to show for the classes, in the order of `classes_`.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : EffectDisplay
            The display, which keeps its artists.
        """
        if not hasattr(estimator, "effect"):
            raise TypeError(
                "This Display draws a SeparationImportance; got "
                f"{type(estimator).__name__}."
            )
        found, classes = findings(estimator), estimator.classes_
        best = int(found.values.argmax())
        table = estimator.effect(best if feature is None else feature)
        frequencies, *effects = table.columns.values()
        chosen = found.focus if target is None else drawing.class_index(target, classes)
        drawn = slice(None) if chosen is None else slice(chosen, chosen + 1)
        j = list(found.names).index(table.index_name)
        display = cls(
            np.transpose(effects[drawn]),
            table.index,
            drawing.class_names(classes, display_labels)[drawn],
            feature_name=table.index_name,
            frequencies=np.array(frequencies),
            n_joined=0 if found.n_joined is None else int(found.n_joined[j]),
        )
        return display.plot(**kwargs)

    def plot(self, ax: Any = None, *, top_n: int | None = 20, **kwargs: Any) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        top_n : int or None, default=20
            Show the commonest levels, in their own order. If most of those have too few
            rows, show only levels that have enough. None shows all.
        **kwargs : dict
            Passed to ``barh`` for one class, and to ``imshow`` for several.

        Returns
        -------
        display : EffectDisplay
            The display, which keeps its artists.
        """
        points = 100 * np.reshape(self.effects, (len(self.levels), len(self.classes)))
        is_counted = self.frequencies is not None
        shares = np.asarray(self.frequencies) if is_counted else np.ones(len(points))
        shown = np.sort(drawing.top(shares, top_n))
        is_blank = np.isnan(points).all(axis=1)
        if (
            len(shown) < len(points)
            and is_blank[shown].mean() > 0.5
            and not is_blank.all()
        ):
            known = np.flatnonzero(~is_blank)
            shown = known[np.sort(drawing.top(shares[known], top_n))]
        names = np.asarray(self.levels, dtype=object)[shown]
        width = float(np.clip(4 + 0.3 * len(self.classes), 7, 20))
        self.ax_ = ax = drawing.axes_or_new(ax, width, 2 + 0.28 * max(len(shown), 3))
        self.figure_ = ax.figure
        self.bars_ = self.im_ = self.colorbar_ = None
        if len(self.classes) == 1:
            self._draw_bars(points[shown, 0], names, kwargs)
        else:
            self._draw_table(points[shown], names, kwargs)
        for row, share in enumerate(shares[shown] if is_counted else ()):
            percent = f"{share:.0%}" if share >= 0.01 else "<1%"
            few = ": too few" if np.isnan(points[shown[row]]).all() else ""
            drawing.side_note(ax, row, f"{percent} of rows{few}")
        is_joined = bool(self.n_joined) and "(other)" in names.tolist()
        total = len(points) + max(self.n_joined - 1, 0)
        count = drawing.part_shown("levels", len(shown) - is_joined, total)
        if is_joined:
            count += f",\nand {self.n_joined} as (other)"
        if n_blank := np.count_nonzero(np.delete(is_blank, shown)):
            count += f"\n({n_blank} have too few rows)"
        label = f"{drawing.short(self.feature_name)}\n{count}".strip()
        ax.set_ylabel(label, parse_math=False)
        return self

    def _draw_bars(self, points: Array, names: Array, options: dict[str, Any]) -> None:
        ax, colours = self.ax_, np.where(points < 0, drawing.LOWERS, drawing.RAISES)
        style = {"color": colours} | options
        self.bars_ = ax.barh(range(len(points)), np.nan_to_num(points), **style)
        ax.axvline(0, color="black", linewidth=0.8)
        if np.nanmax(np.abs(points), initial=0) < _LEAST_SCALE:
            ax.set_xlim(-_LEAST_SCALE, _LEAST_SCALE)
        number_format = f"+z.{np.clip(drawing.decimals(points) - 1, 1, 2)}f"
        self.text_: Any = drawing.number_bars(ax, points, points, number_format)
        drawing.label_rows(ax, names)
        ax.set_ylim(len(points) - 0.4, -0.6)
        ax.set_xlabel(
            f"contribution to P({drawing.short(next(iter(self.classes)))}), in "
            f"percentage points\n{_MEANING}",
            parse_math=False,
        )

    def _draw_table(self, points: Array, names: Array, options: dict[str, Any]) -> None:
        limit = np.nanmax(np.abs(points), initial=_LEAST_SCALE)
        style: dict[str, Any] = {"vmin": -limit, "vmax": limit}
        style |= {"cmap": drawing.DIRECTION_MAP} | options
        self.im_, self.text_ = drawing.heatmap(
            self.ax_,
            points,
            names,
            self.classes,
            number_format=f".{np.clip(drawing.decimals(points) - 1, 0, 2)}f",
            **style,
        )
        for row, column in np.argwhere(np.isnan(points)):
            if self.text_ is not None:
                self.text_[row, column].set(text="n/a", color="dimgray")
        label = "contribution to P(class)\n(percentage points)"
        self.colorbar_ = drawing.colorbar(self.ax_, self.im_, label)
        self.ax_.set_xlabel(f"class\n{_MEANING}")
