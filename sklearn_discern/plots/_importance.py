"""Bars of feature importance."""

from typing import Any, Self

import numpy as np

from .._typing import Matrix
from . import _drawing as drawing


class ImportanceDisplay:
    """Show the most important features as bars, with their spread if there is one.

    Parameters
    ----------
    importances : array-like of shape (n_features,)
        The length of each bar. A negative one gets another colour.
    feature_names : array-like of shape (n_features,)
        The name of each feature.
    spread : array-like of shape (n_features,), default=None
        The half-width of each error bar.
    label : str, default="importance"
        What the importances are.

    Attributes
    ----------
    bars_ : matplotlib BarContainer
        The bars, from the top down. Its `errorbar` holds the spread.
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
    ) -> None:
        self.importances = importances
        self.feature_names = feature_names
        self.spread = spread
        self.label = label

    @classmethod
    def from_estimator(cls, estimator: Any, **kwargs: Any) -> Self:
        """Draw importances; for trees, benefits and their deviation across a forest.

        Parameters
        ----------
        estimator : DIDScorer or model inspector
            The fitted estimator.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : ImportanceDisplay
            The display, which keeps its artists.
        """
        found = drawing.findings(estimator)
        display = cls(
            found.values, found.names, spread=found.margins, label=found.label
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
        importances = np.asarray(self.importances)
        shown = drawing.top(importances, top_n)
        self.ax_ = drawing.axes_or_new(ax, 7, 1.4 + 0.26 * len(shown))
        self.figure_ = self.ax_.figure
        style = {
            "color": np.where(importances[shown] < 0, drawing.HARMS, drawing.HELPS),
            "xerr": None if self.spread is None else np.asarray(self.spread)[shown],
        }
        self.bars_ = self.ax_.barh(
            range(len(shown)), importances[shown], **style | kwargs
        )
        drawing.label_rows(self.ax_, np.asarray(self.feature_names)[shown])
        self.ax_.set_ylim(len(shown) - 0.4, -0.6)
        self.ax_.set_xlabel(self.label)
        self.ax_.set_ylabel(drawing.counted("features", len(shown), len(importances)))
        return self
