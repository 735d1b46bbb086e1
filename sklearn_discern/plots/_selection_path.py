"""The course of a search for features."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._input.containers import input_names
from .._typing import Matrix
from ..discriminant._stepwise import StepwiseWilksSelector
from ..selection._discernibility import DiscernibilitySelector
from . import _drawing as drawing


class SelectionPathDisplay:
    """Show a selector's criterion after each step, and the feature that moved.

    Parameters
    ----------
    scores : array-like of shape (n_steps,)
        The criterion after each step.
    step_names : array-like of shape (n_steps,)
        What each step did.
    label : str, default="criterion"
        What the scores are.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The path.
    ax_ : matplotlib Axes
        The axes drawn in.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_discern import SelectionPathDisplay, StepwiseWilksSelector
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> fitted = StepwiseWilksSelector().fit(X, y)
    >>> display = SelectionPathDisplay.from_estimator(fitted)
    """

    def __init__(
        self, scores: Matrix, step_names: Matrix, *, label: str = "criterion"
    ) -> None:
        self.scores = scores
        self.step_names = step_names
        self.label = label

    @classmethod
    def from_estimator(cls, estimator: Any, **kwargs: Any) -> Self:
        """Draw the steps that a selector took.

        Parameters
        ----------
        estimator : DiscernibilitySelector or StepwiseWilksSelector
            The fitted estimator.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : SelectionPathDisplay
            The display, which keeps its artists.
        """
        drawing.require(estimator, (DiscernibilitySelector, StepwiseWilksSelector))
        check_is_fitted(estimator)
        if isinstance(estimator, DiscernibilitySelector):
            names = input_names(estimator)[estimator.indices_]
            label = f"{estimator.criterion} criterion (higher is better)"
            return cls(estimator.scores_, names, label=label).plot(**kwargs)
        signs, steps = {"enter": "+", "remove": "-"}, estimator.steps_
        return cls(
            [step["wilks_lambda"] for step in steps],
            [f"{signs[step['action']]} {step['feature']}" for step in steps],
            label="Wilks' lambda (lower is better)",
        ).plot(**kwargs)

    def plot(self, ax: Any = None, *, top_n: int | None = 30, **kwargs: Any) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        top_n : int or None, default=30
            Show the first steps. None shows all.
        **kwargs : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : SelectionPathDisplay
            The display, which keeps its artists.
        """
        shown = drawing.top(np.zeros(len(self.scores)), top_n)
        self.ax_ = drawing.axes_or_new(ax, 4.5 + 0.25 * len(shown), 4.8)
        self.figure_ = self.ax_.figure
        style = {"marker": "o"} | kwargs
        (self.line_,) = self.ax_.plot(np.asarray(self.scores)[shown], **style)
        drawing.label_columns(self.ax_, np.asarray(self.step_names)[shown])
        self.ax_.set_xlabel(drawing.counted("steps", len(shown), len(self.scores)))
        self.ax_.set_ylabel(self.label)
        self.ax_.grid(alpha=0.3)
        return self
