"""A comparative study in four panels."""

from itertools import cycle
from typing import Any, Self

import numpy as np

from .._typing import Array
from ..study._result import MEASURES, ImportanceComparison
from . import _drawing as drawing
from ._sensitivity import SensitivityDisplay


class ComparisonDisplay:
    """Show a study's ranks, errors and agreement, and its shares or a table by class.

    Parameters
    ----------
    result : ImportanceComparison
        The study.

    Attributes
    ----------
    ranks_ : matplotlib AxesImage
        The ranks of the leading features.
    bars_ : list of matplotlib BarContainer
        The training errors and the test errors.
    balanced_ : matplotlib ErrorbarContainer or None
        The balanced test errors, with their 95% intervals.
    shares_ : list of matplotlib ErrorbarContainer
        Under separation, each model's shares with their 95% intervals.
    agreement_ : matplotlib AxesImage
        The agreement between methods, with each one's stability on the diagonal.
    by_class_ : SensitivityDisplay or None
        Under the paper's measure, the first table by class, if a method has one.
    axes_ : ndarray of shape (4,)
        The axes of those four panels.
    ax_ : matplotlib Axes
        The first of them.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_discern import ComparisonDisplay, compare_importances
    >>> study = compare_importances(*load_wine(return_X_y=True), random_state=0)
    >>> display = ComparisonDisplay.from_result(study)
    """

    def __init__(self, result: ImportanceComparison) -> None:
        self.result = result

    @classmethod
    def from_result(cls, result: ImportanceComparison, **kwargs: Any) -> Self:
        """Draw a study.

        Parameters
        ----------
        result : ImportanceComparison
            What :func:`compare_importances` returned.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : ComparisonDisplay
            The display, which keeps its artists.
        """
        drawing.require(result, ImportanceComparison)
        return cls(result).plot(**kwargs)

    def plot(self, ax: Any = None, *, top_n: int | None = 14) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes or array-like of four, default=None
            Where to draw. One is split in four. By default, in a new figure.
        top_n : int or None, default=14
            Show the leading features. None shows all.

        Returns
        -------
        display : ComparisonDisplay
            The display, which keeps its artists.
        """
        shown = drawing.top(-self.result.consensus, top_n)
        self.axes_ = self._panels(ax, len(shown))
        self.ax_, self.figure_ = self.axes_[0], self.axes_[0].figure
        self._plot_ranks(self.axes_[0], shown)
        self._plot_errors(self.axes_[1])
        self._plot_agreement(self.axes_[2])
        self.shares_: list[Any] = []
        self.by_class_: SensitivityDisplay | None = None
        if self._has_shares:
            self._plot_shares(self.axes_[3], shown)
        else:
            self._plot_classes(self.axes_[3], top_n)
        return self

    @property
    def _has_shares(self) -> bool:
        shares = self.result.shares
        is_asked = self.result.measure == "separation"
        return is_asked and shares is not None and not np.isnan(shares).all()

    @property
    def _names(self) -> Array:
        """The methods, with a star on any that is left out of the consensus."""
        voters = self.result.in_consensus
        return np.char.add(
            self.result.names, "" if voters is None else np.where(voters, "", "*")
        )

    def _panels(self, ax: Any, n_features: int) -> Array:
        if ax is not None and np.size(ax) == 4:
            return np.ravel(ax)
        if np.size(ax) != 1:
            raise ValueError(f"ax must be one Axes or four; got {np.size(ax)}.")
        n_classes = min(len(self.result.classes), drawing.MOST_TICKS)
        lower = 3.5 if self._has_shares else 2 + 0.2 * n_classes
        ax = drawing.axes_or_new(
            np.ravel(ax)[0], 13, max(5 + lower, 1.5 + 0.25 * n_features)
        )
        ax.set_axis_off()
        area = ax.get_subplotspec()
        if area is None:  # the axes were placed by coordinates
            x0, y0, x1, y1 = ax.get_position().extents
            area = ax.figure.add_gridspec(left=x0, bottom=y0, right=x1, top=y1)[0]
        left, right = area.subgridspec(1, 2, width_ratios=[1, 2.3])
        top, bottom = right.subgridspec(2, 1, height_ratios=[3, lower])
        cells = left, *top.subgridspec(1, 2), bottom
        return np.array([ax.figure.add_subplot(cell) for cell in cells])

    def _plot_ranks(self, ax: Any, shown: Array) -> None:
        result = self.result
        counts = result.importances[:, shown].T > 0
        self.ranks_, texts = drawing.heatmap(
            ax,
            result.ranks[:, shown].T,
            drawing.plain_names(result.feature_names)[shown],
            self._names,
            number_format="g",
            include_values=len(shown) <= drawing.MOST_TICKS,
            cmap=f"{drawing.SEQUENTIAL}_r",
            alpha=np.where(counts, 1, 0.15),
            vmin=1,
            vmax=max(2, min(2 * len(shown), len(result.consensus))),
        )
        for text in () if texts is None else texts[~counts]:
            text.set_color("dimgrey")
        pale = "" if counts.all() else "\n(pale: no clear importance, so tied)"
        ax.set_title(f"Rank by {MEASURES[result.measure]},\nin consensus order{pale}")
        if result.in_consensus is not None and not result.in_consensus.all():
            ax.set_xlabel("* no better than chance: not in the consensus")
        ax.set_ylabel(drawing.part_shown("features", len(shown), len(result.consensus)))

    def _plot_errors(self, ax: Any) -> None:
        result, self.balanced_ = self.result, None
        has_model = ~np.isnan(result.test_error)
        places = np.arange(has_model.sum())
        train, test = result.train_error[has_model], result.test_error[has_model]
        self.bars_ = [
            ax.bar(places - 0.28, train, 0.28, label="train", color=drawing.NEUTRAL),
            ax.bar(places, test, 0.28, label="test", color=drawing.HELPS),
        ]
        if not has_model.any():
            ax.set_axis_off()
            return
        if result.test_balanced_error is not None:
            self._plot_balanced(ax, has_model)
        drawing.label_columns(ax, self._names[has_model])
        ax.set_title("Share of rows misclassified")
        ax.set_ylim(0, 1.6 * ax.get_ylim()[1])
        ax.legend(ncols=2, frameon=False, loc="upper left", fontsize="x-small")
        ax.set_yticks([x for x in ax.get_yticks() if x <= min(1, ax.get_ylim()[1])])

    def _plot_balanced(self, ax: Any, has_model: Array) -> None:
        """Mark the error that a rare class cannot hide in, and chance if it is near."""
        errors = np.asarray(self.result.test_balanced_error)[has_model]
        self.balanced_ = ax.errorbar(
            np.arange(len(errors)) + 0.28,
            errors,
            np.asarray(self.result.balanced_error_margins)[has_model],
            fmt="D",
            color="black",
            label="test, classes weighed\nalike (95% interval)",
        )
        chance = 1 - 1 / len(self.result.classes)
        if errors.max() > chance / 3:
            ax.axhline(
                chance, ls=":", color="black", lw=1, label="chance for the diamonds"
            )
            ax.axhline(
                self.result.baseline_error,
                ls="--",
                color=drawing.NEUTRAL,
                label="chance for the bars",
            )

    def _plot_shares(self, ax: Any, shown: Array) -> None:
        shares = np.asarray(self.result.shares)
        margins = np.asarray(self.result.share_margins)
        measured = np.flatnonzero(~np.isnan(shares[:, 0]))
        offsets = np.linspace(-0.35, 0.35, len(measured) + 2)[1:-1] * 1.3
        for i, offset, marker in zip(measured, offsets, cycle("os^vDPX")):
            marks = ax.errorbar(
                np.arange(len(shown)) + offset,
                100 * shares[i, shown],
                100 * margins[i, shown],
                fmt=marker,
                color=drawing.HELPS,
                markerfacecolor="white" if len(self.shares_) % 2 else drawing.HELPS,
            )
            self.shares_.append(marks)
        ax.axhline(0, color=drawing.NEUTRAL, lw=1)
        drawing.label_columns(ax, drawing.plain_names(self.result.feature_names)[shown])
        ax.set_ylabel("points of separation")
        ax.set_title("Each feature's share on held-out rows, with 95% intervals")
        names, columns = self._names[measured], min(len(measured), 4)
        drawing.legend(
            ax, self.shares_, drawing.short_names(names), frameon=False, ncols=columns
        )

    def _plot_agreement(self, ax: Any) -> None:
        values, names = self.result.agreement.copy(), self.result.names
        np.fill_diagonal(values, self.result.stability)
        self.agreement_, _ = drawing.heatmap(
            ax,
            values,
            names,
            names,
            number_format=".2f",
            cmap=drawing.HELP_MAP,
            vmin=-1,
            vmax=1,
        )
        ax.set_title("Rank correlation\n(diagonal: between folds)")

    def _plot_classes(self, ax: Any, top_n: int | None) -> None:
        result = self.result
        if not result.per_class:
            ax.set_axis_off()
            return
        name, table = next(iter(result.per_class.items()))
        display = SensitivityDisplay(
            table,
            result.classes,
            drawing.plain_names(result.feature_names),
            label="% of the class's largest",
            is_slope=name not in result.benefit_tables,
        )
        self.by_class_ = display.plot(ax, top_n=top_n)
        ax.set_title(f"By class: {name}", parse_math=False)
