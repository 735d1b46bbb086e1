"""A signed table of classes by features."""

from typing import Any, Self

import numpy as np

from .._engine import moments
from .._typing import Matrix
from . import _drawing as drawing


class SensitivityDisplay:
    """Show what a model relies on for each class, on a scale centred on zero.

    Parameters
    ----------
    sensitivities : array-like of shape (n_classes, n_features)
        The signed values. Of more than 60 classes, only some are named.
    classes : array-like of shape (n_classes,)
        The class labels.
    feature_names : array-like of shape (n_features,)
        The name of each feature.
    label : str, default="sensitivity"
        What the values are.

    Attributes
    ----------
    im_ : matplotlib AxesImage
        The matrix.
    text_ : ndarray of matplotlib Text, or None
        The values in its cells.
    colorbar_ : matplotlib Colorbar
        Its scale.
    ax_ : matplotlib Axes
        The axes drawn in.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_discern import PositionalSensitivity, SensitivityDisplay
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> fitted = PositionalSensitivity(random_state=0).fit(X, y)
    >>> display = SensitivityDisplay.from_estimator(fitted)
    """

    def __init__(
        self,
        sensitivities: Matrix,
        classes: Matrix,
        feature_names: Matrix,
        *,
        label: str = "sensitivity",
    ) -> None:
        self.sensitivities = sensitivities
        self.classes = classes
        self.feature_names = feature_names
        self.label = label

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, relative: bool = True, **kwargs: Any
    ) -> Self:
        """Draw a network's sensitivities, or a tree's benefits, by class.

        Parameters
        ----------
        estimator : PositionalSensitivity or TreeBenefitImportance
            The fitted estimator.
        relative : bool, default=True
            Whether to scale each class's largest sensitivity to 100. Benefits are
            always in rows.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : SensitivityDisplay
            The display, which keeps its artists.
        """
        found = drawing.findings(estimator)
        values, label = found.by_class, found.class_label
        if values is None:
            raise TypeError(
                f"{type(estimator).__name__} has no table by class. This Display draws "
                "one such as that of PositionalSensitivity or TreeBenefitImportance."
            )
        if relative and found.is_slope:
            values, label = moments.relative(values), f"relative {label}"
        return cls(values, estimator.classes_, found.names, label=label).plot(**kwargs)

    def plot(
        self,
        ax: Any = None,
        *,
        top_n: int | None = 20,
        include_values: bool | None = None,
        **kwargs: Any,
    ) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        top_n : int or None, default=20
            Show the features of greatest mean magnitude. None shows all.
        include_values : bool, default=None
            Whether to write the values in the cells. By default, if they fit.
        **kwargs : dict
            Passed to ``imshow``.

        Returns
        -------
        display : SensitivityDisplay
            The display, which keeps its artists.
        """
        values = np.asarray(self.sensitivities)
        shown = drawing.top(np.abs(values).mean(axis=0), top_n)
        height = 3 + 0.22 * min(len(values), drawing.MOST_TICKS)
        self.ax_ = drawing.axes_or_new(ax, 4 + 0.33 * len(shown), height)
        self.figure_ = self.ax_.figure
        limit = np.abs(values[:, shown]).max() or 1
        self.im_, self.text_ = drawing.heatmap(
            self.ax_,
            values[:, shown],
            self.classes,
            np.asarray(self.feature_names)[shown],
            number_format=".0f" if limit >= 10 else ".2g",
            include_values=include_values,
            **{"cmap": drawing.DIRECTION_MAP, "vmin": -limit, "vmax": limit} | kwargs,
        )
        self.colorbar_ = self.figure_.colorbar(self.im_, ax=self.ax_, label=self.label)
        self.ax_.set_xlabel(drawing.counted("features", len(shown), values.shape[1]))
        self.ax_.set_ylabel("class")
        return self
