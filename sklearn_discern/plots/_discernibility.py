"""A matrix of how well each pair of classes can be told apart."""

import textwrap
from typing import Any, Self

import numpy as np

from .._base import findings
from .._typing import Array, Matrix
from . import _drawing as drawing

# Up to so many classes, a cell has room for a name of two lines of this length.
_ROOMY, _LINE = 6, 14


class DiscernibilityDisplay:
    """Show which pairs of classes overlap: the darker, the more.

    Parameters
    ----------
    scores : array-like of shape (n_classes, n_classes)
        The score of each pair, up to 1. The diagonal is not drawn.
    classes : array-like of shape (n_classes,)
        The class labels.
    label : str, default="adjusted DID"
        What the scores are.
    features : array-like of shape (n_classes, n_classes), default=None
        The name of the feature that best tells each pair apart, or "" for none.

    Attributes
    ----------
    im_ : matplotlib AxesImage
        The matrix.
    text_ : ndarray of matplotlib Text, or None
        The values in its cells.
    feature_text_ : ndarray of matplotlib Text, or None
        The names below the values.
    colorbar_ : matplotlib Colorbar
        Its scale.
    ax_ : matplotlib Axes
        The axes drawn in.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_discern import DIDScorer, DiscernibilityDisplay
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> fitted = DIDScorer().fit(X, y)
    >>> display = DiscernibilityDisplay.from_estimator(fitted)
    """

    def __init__(
        self,
        scores: Matrix,
        classes: Matrix,
        *,
        label: str = "adjusted DID",
        features: Matrix = None,
    ) -> None:
        self.scores = scores
        self.classes = classes
        self.label = label
        self.features = features

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, adjusted: bool = True, **kwargs: Any
    ) -> Self:
        """Draw the pairs of classes that a scorer has measured.

        Parameters
        ----------
        estimator : DIDScorer
            The fitted estimator.
        adjusted : bool, default=True
            Whether to show the adjusted index, or the paper's.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : DiscernibilityDisplay
            The display, which keeps its artists.
        """
        names = findings(estimator).names
        if not hasattr(estimator, "pairwise_adjusted_did_"):
            raise TypeError(
                f"This Display draws a DIDScorer; got {type(estimator).__name__}."
            )
        scores = (
            estimator.pairwise_adjusted_did_ if adjusted else estimator.pairwise_did_
        )
        label = "adjusted DID" if adjusted else "raw DID"
        features = None
        if adjusted and hasattr(estimator, "pair_features_"):
            best = names[estimator.pair_features_[..., 0]]
            features = np.where(estimator.pair_importances_[..., 0] > 0, best, "")
        display = cls(scores, estimator.classes_, label=label, features=features)
        return display.plot(**kwargs)

    def plot(
        self,
        ax: Any = None,
        *,
        top_n: int | None = 30,
        include_values: bool | None = None,
        include_features: bool | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        top_n : int or None, default=30
            Show the classes that overlap most with another. None shows all.
        include_values : bool, default=None
            Whether to write the values in the cells. By default, if they fit.
        include_features : bool, default=None
            Whether to name each pair's best feature below its value. By default,
            for up to six classes.
        **kwargs : dict
            Passed to ``imshow``.

        Returns
        -------
        display : DiscernibilityDisplay
            The display, which keeps its artists.
        """
        scores = np.array(self.scores, dtype=float)
        np.fill_diagonal(scores, np.nan)
        shown = np.sort(drawing.top(-np.fmin.reduce(scores), top_n))
        classes, side = np.asarray(self.classes)[shown], 3.5 + 0.22 * len(shown)
        if include_features is None:
            include_features = len(shown) <= _ROOMY
        if named := include_features and self.features is not None:
            side = max(side, 1.0 * len(shown) + 0.5)
        self.ax_ = drawing.axes_or_new(ax, side + 1.5, side)
        self.figure_ = self.ax_.figure
        self.im_, self.text_ = drawing.heatmap(
            self.ax_,
            scores[np.ix_(shown, shown)],
            classes,
            classes,
            number_format=".2f",
            include_values=include_values,
            **{"cmap": drawing.SEQUENTIAL, "vmin": 0, "vmax": 1} | kwargs,
        )
        label = f"{self.label} (low: the classes overlap)"
        self.colorbar_ = drawing.colorbar(self.ax_, self.im_, label)
        self.ax_.set_ylabel(drawing.part_shown("classes", len(shown), len(scores)))
        self.feature_text_ = None
        if named and self.text_ is not None:
            names = np.asarray(self.features)[np.ix_(shown, shown)]
            self.feature_text_ = self._name_cells(names, self.text_)
        return self

    def _name_cells(self, names: Array, values: Any) -> Array:
        texts = np.empty(names.shape, dtype=object)
        for (i, j), name in np.ndenumerate(names):
            lines = textwrap.wrap(str(name), _LINE) if i != j else []
            texts[i, j] = self.ax_.annotate(
                "\n".join(lines[:2]) + ("…" if len(lines) > 2 else ""),
                (j, i),
                xytext=(0, -7),
                textcoords="offset points",
                ha="center",
                va="top",
                color=values[i, j].get_color(),
                size=7,
                parse_math=False,
            )
        self.ax_.set_xlabel("score of all the features, and the best single feature")
        return texts
