"""A comparative study in four panels."""

from typing import Any, Self

import numpy as np

from .._typing import Array
from ..study._result import ImportanceComparison
from . import _drawing as drawing
from ._sensitivity import SensitivityDisplay


class ComparisonDisplay:
    """Show a study's ranks, errors, agreement and first table by class.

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
    agreement_ : matplotlib AxesImage
        The agreement between methods, with each one's stability on the diagonal.
    by_class_ : SensitivityDisplay or None
        The table by class, if a method has one.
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
        drawing.require(result, (ImportanceComparison,))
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
        self._plot_classes(self.axes_[3], top_n)
        return self

    def _panels(self, ax: Any, n_features: int) -> Array:
        if ax is not None and np.size(ax) == 4:
            return np.ravel(ax)
        if np.size(ax) != 1:
            raise ValueError(f"ax must be one Axes or four; got {np.size(ax)}.")
        n_classes = min(len(self.result.classes), drawing.MOST_TICKS)
        lower = 2 + 0.2 * n_classes
        ax = drawing.axes_or_new(
            np.ravel(ax)[0], 13, max(5 + lower, 1.5 + 0.25 * n_features)
        )
        ax.set_axis_off()
        area = ax.get_subplotspec()
        if area is None:  # the axes were placed by coordinates
            edges = dict(
                zip(
                    ["left", "bottom", "right", "top"],
                    ax.get_position().extents,
                    strict=True,
                )
            )
            area = ax.figure.add_gridspec(**edges)[0]
        left, right = area.subgridspec(1, 2, width_ratios=[1, 2.3])
        top, bottom = right.subgridspec(2, 1, height_ratios=[3, lower])
        cells = left, *top.subgridspec(1, 2), bottom
        return np.array([ax.figure.add_subplot(cell) for cell in cells])

    def _plot_ranks(self, ax: Any, shown: Array) -> None:
        result = self.result
        self.ranks_, _ = drawing.heatmap(
            ax,
            result.ranks[:, shown].T,
            result.feature_names[shown],
            result.names,
            number_format="g",
            include_values=len(shown) <= drawing.MOST_TICKS,
            cmap=f"{drawing.SEQUENTIAL}_r",
            vmin=1,
            vmax=max(2, min(2 * len(shown), len(result.consensus))),
        )
        ax.set_title("Rank by method, in consensus order")
        ax.set_ylabel(drawing.counted("features", len(shown), len(result.consensus)))

    def _plot_errors(self, ax: Any) -> None:
        result = self.result
        has_model = ~np.isnan(result.test_error)
        places = np.arange(has_model.sum())
        train, test = result.train_error[has_model], result.test_error[has_model]
        self.bars_ = [
            ax.bar(places - 0.2, train, 0.4, label="train", color=drawing.NEUTRAL),
            ax.bar(places + 0.2, test, 0.4, label="test", color=drawing.HELPS),
        ]
        drawing.label_columns(ax, np.array(result.names)[has_model])
        ax.set_title("Share of rows misclassified")
        ax.margins(y=0.3)
        if has_model.any():
            ax.legend(ncols=2, frameon=False, loc="upper left")
        else:
            ax.set_axis_off()
            ax.set_title("")

    def _plot_agreement(self, ax: Any) -> None:
        values, names = self.result.agreement.copy(), self.result.names
        np.fill_diagonal(values, self.result.stability)
        style: dict[str, Any] = {"cmap": drawing.HELP_MAP, "vmin": -1, "vmax": 1}
        self.agreement_, _ = drawing.heatmap(
            ax, values, names, names, number_format=".2f", **style
        )
        ax.set_title("Rank correlation\n(diagonal: between folds)")

    def _plot_classes(self, ax: Any, top_n: int | None) -> None:
        result, self.by_class_ = self.result, None
        if not result.per_class:
            ax.set_axis_off()
            return
        name, table = next(iter(result.per_class.items()))
        display = SensitivityDisplay(
            table,
            result.classes,
            result.feature_names,
            label="% of the class's largest",
        )
        self.by_class_ = display.plot(ax, top_n=top_n)
        ax.set_title(f"By class: {name}", parse_math=False)
