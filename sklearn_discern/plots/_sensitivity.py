"""A signed table of classes by features."""

from textwrap import fill
from typing import Any, Self

import numpy as np

from .._base import findings
from .._engine.arithmetic import divide
from .._typing import Matrix
from . import _drawing as drawing

_DIRECTION_KEY = (
    "red: a higher value of the feature favours the class\n"
    "blue: a higher value counts against the class"
)
_MAGNITUDE_KEY = "grey: a category, which has no sign; darker matters more"
_BLANK_KEY = "blank: a category, which has no sign"
_HELP_KEY = "green: helps to find the class; brown: harms"
_LABEL_WIDTH = 32


class SensitivityDisplay:
    """Show what a model relies on for each class, on a scale centred on zero.

    Parameters
    ----------
    sensitivities : array-like of shape (n_classes, n_features)
        The signed values, or NaN where there is no sign. Of more than 60 classes, only
        some are named.
    classes : array-like of shape (n_classes,)
        The class labels.
    feature_names : array-like of shape (n_features,)
        The name of each feature.
    label : str, default="sensitivity"
        What the values are.
    is_slope : bool, default=True
        Whether the sign is a direction, drawn red for up and blue for down. If not,
        it tells help from harm, drawn green and brown.
    magnitudes : array-like of shape (n_classes, n_features), default=None
        What to draw, in grey, where there is no sign. By default, nothing.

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
        is_slope: bool = True,
        magnitudes: Matrix = None,
    ) -> None:
        self.sensitivities = sensitivities
        self.classes = classes
        self.feature_names = feature_names
        self.label = label
        self.is_slope = is_slope
        self.magnitudes = magnitudes

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        relative: bool = True,
        display_labels: Matrix = None,
        **kwargs: Any,
    ) -> Self:
        """Draw shares of separation, tree benefits or sensitivities, by class.

        Two classes have the same shares of separation, which are drawn once.

        Parameters
        ----------
        estimator : SeparationImportance, TreeBenefitImportance or PositionalSensitivity
            The fitted estimator.
        relative : bool, default=True
            Whether to scale each class's largest sensitivity to 100. Shares and
            benefits keep their units.
        display_labels : array-like of shape (n_classes,), default=None
            The names to show for the classes, in the order of `classes_`.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : SensitivityDisplay
            The display, which keeps its artists.
        """
        found = findings(estimator)
        values, label = found.by_class, found.class_label
        if values is None:
            raise TypeError(
                f"{type(estimator).__name__} has no table by class. This Display draws "
                "that of SeparationImportance, TreeBenefitImportance or "
                "PositionalSensitivity."
            )
        magnitudes = estimator.class_importances_ if found.is_slope else None
        if relative and magnitudes is not None:
            drawn = np.where(np.isnan(values), magnitudes, np.abs(values))
            factors = divide(100, drawn.max(axis=1, keepdims=True))
            values, magnitudes = values * factors, magnitudes * factors
            label = f"relative {label}"
        classes = drawing.class_names(np.asarray(found.classes), display_labels)
        if found.classes_agree:
            values, label = values[:1], f"{label}, the same for both classes"
            classes = np.array([" and ".join(map(str, classes))])
        display = cls(
            values,
            classes,
            found.names,
            label=label,
            is_slope=found.is_slope,
            magnitudes=magnitudes,
        )
        return display.plot(**kwargs)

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
        is_unsigned = np.isnan(values)
        if self.magnitudes is not None:
            values = np.where(is_unsigned, self.magnitudes, values)
        sizes = np.nan_to_num(np.abs(values))
        shown = drawing.top(sizes.mean(axis=0), top_n)
        height = 3 + 0.22 * min(len(values), drawing.MOST_TICKS)
        self.ax_ = drawing.axes_or_new(ax, 4 + 0.33 * len(shown), height)
        self.figure_ = self.ax_.figure
        limit = sizes[:, shown].max() or 1
        colours = drawing.DIRECTION_MAP if self.is_slope else drawing.HELP_MAP
        self.im_, self.text_ = drawing.heatmap(
            self.ax_,
            values[:, shown],
            self.classes,
            drawing.plain_names(self.feature_names)[shown],
            number_format=f".{max(drawing.decimals(values[:, shown]) - 1, 0)}f",
            include_values=include_values,
            **{"cmap": colours, "vmin": -limit, "vmax": limit} | kwargs,
        )
        label = fill(self.label, _LABEL_WIDTH)
        self.colorbar_ = drawing.colorbar(self.ax_, self.im_, label)
        count = drawing.part_shown("features", len(shown), values.shape[1])
        keys = []
        if "cmap" not in kwargs:
            keys.append(_DIRECTION_KEY if self.is_slope else _HELP_KEY)
        if is_unsigned[:, shown].any():
            unsigned = np.where(is_unsigned, values, np.nan)[:, shown]
            style = {"aspect": self.ax_.get_aspect(), "interpolation": "nearest"}
            self.ax_.imshow(unsigned, cmap="Greys", vmin=0, vmax=limit, **style)
            keys.append(_BLANK_KEY if self.magnitudes is None else _MAGNITUDE_KEY)
        self.ax_.set_xlabel("\n".join([count or "feature", *keys]))
        self.ax_.set_ylabel("class")
        return self
