"""The course of a search for features."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._input.containers import input_names
from .._typing import Array, Matrix
from ..discriminant._stepwise import StepwiseWilksSelector
from ..selection._cross_validated import DiscernibilitySelectorCV
from ..selection._discernibility import DiscernibilitySelector
from ..selection._report import score_name
from ..selection._search import LEVEL
from . import _drawing as drawing

_DOUBTFUL = "only helps prediction, if at all"
_ABOVE = {
    "loc": "lower left",
    "bbox_to_anchor": (0, 1),
    "frameon": False,
    "fontsize": "small",
}


class SelectionPathDisplay:
    """Show a selector's score after each step, and the features that moved.

    For a :class:`DiscernibilitySelectorCV` it shows the held-out score of each count
    and, beside that, how many of the folds agree with each pick. Picks that are
    established by themselves are solid, and the others pale.

    Parameters
    ----------
    scores : array-like of shape (n_steps,)
        The score after each step.
    step_names : array-like of shape (n_steps,) or (n_selected,)
        What each step did or, with `frequencies`, the selected features.
    label : str, default="criterion"
        What the scores are.
    chance : float, default=None
        The score without any information, drawn as a dashed line.
    counts : array-like of shape (n_steps,), default=None
        The number of features behind each score, to label the axis in place of
        `step_names`.
    spreads : array-like of shape (n_steps,), default=None
        The standard deviation of each score over the folds, drawn as a band.
    chosen : int, default=None
        The one of `counts` to mark.
    frequencies : array-like of shape (n_selected,), default=None
        The share of the folds that took each selected feature, drawn as bars.
    expected_false : array-like of shape (n_selected,), default=None
        How many noise columns would look as related to the class as each pick. Up to
        0.05, the pick is drawn as established.
    corrected : tuple of three floats, default=None
        The corrected score and the ends of its interval, drawn at `chosen`.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The path.
    chance_line_, chosen_line_ : matplotlib Line2D or None
        The chance level, and the chosen count.
    band_ : matplotlib PolyCollection or None
        The spread.
    bars_ : matplotlib BarContainer or None
        The frequencies, which have axes of their own.
    interval_ : matplotlib ErrorbarContainer or None
        The corrected score.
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
        self,
        scores: Matrix,
        step_names: Matrix,
        *,
        label: str = "criterion",
        chance: float | None = None,
        counts: Matrix = None,
        spreads: Matrix = None,
        chosen: int | None = None,
        frequencies: Matrix = None,
        expected_false: Matrix = None,
        corrected: tuple[float, float, float] | None = None,
    ) -> None:
        self.scores = scores
        self.step_names = step_names
        self.label = label
        self.chance = chance
        self.counts = counts
        self.spreads = spreads
        self.chosen = chosen
        self.frequencies = frequencies
        self.expected_false = expected_false
        self.corrected = corrected

    @classmethod
    def from_estimator(cls, estimator: Any, **kwargs: Any) -> Self:
        """Draw the steps that a selector took.

        Parameters
        ----------
        estimator : DiscernibilitySelector, DiscernibilitySelectorCV or \
StepwiseWilksSelector
            The fitted estimator.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : SelectionPathDisplay
            The display, which keeps its artists.
        """
        drawing.require(
            estimator,
            DiscernibilitySelector,
            DiscernibilitySelectorCV,
            StepwiseWilksSelector,
        )
        check_is_fitted(estimator)
        if hasattr(estimator, "cv_results_"):
            results = estimator.cv_results_
            return cls(
                results["mean_test_score"],
                input_names(estimator)[estimator.indices_],
                label=f"held-out {score_name(estimator.scoring)}",
                chance=estimator.chance_score_,
                counts=results["n_features"],
                spreads=results["std_test_score"],
                chosen=estimator.n_features_,
                frequencies=estimator.selection_frequencies_[estimator.indices_],
                expected_false=_expected_false(estimator),
                corrected=_corrected(estimator),
            ).plot(**kwargs)
        if hasattr(estimator, "scores_"):
            return cls(
                estimator.scores_,
                _entries(estimator),
                label=f"{estimator.criterion} criterion (higher is better)",
                chance=getattr(estimator, "chance_score_", None),
                expected_false=_expected_false(estimator),
            ).plot(**kwargs)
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
            Name only the first steps or picks. None names all.
        **kwargs : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : SelectionPathDisplay
            The display, which keeps its artists.
        """
        named = drawing.top(np.zeros(len(self.step_names)), top_n)
        self.bars_ = self.band_ = self.chance_line_ = self.chosen_line_ = None
        self.interval_ = None
        if self.frequencies is None:
            self.ax_ = drawing.axes_or_new(ax, 4.5 + 0.25 * len(named), 4.8)
        else:
            longest = max(map(len, drawing.short_names(self.step_names)), default=0)
            width, height = 10 + 0.1 * longest, max(4.2, 1.2 + 0.2 * len(named))
            self.ax_ = drawing.axes_or_new(ax, width, height)
            self._draw_frequencies(bars_ax := _split_off(self.ax_), named)
        self.figure_ = self.ax_.figure
        if self.counts is None:
            self._draw_path(named, named, {"marker": "o"} | kwargs)
            drawing.label_columns(self.ax_, np.asarray(self.step_names)[named])
            self.ax_.set_xlabel(
                drawing.part_shown("steps", len(named), len(self.scores))
            )
            self._mark_doubtful_steps(named)
        else:
            every = np.arange(len(self.scores))
            self._draw_path(np.asarray(self.counts), every, {"marker": "."} | kwargs)
            self.ax_.locator_params(axis="x", integer=True, min_n_ticks=1)
            self.ax_.set_xlabel("number of features")
        self._draw_references()
        if not len(named):
            ax = self.ax_ if self.bars_ is None else bars_ax
            ax.text(
                0.5, 0.7, "nothing is selected", ha="center", transform=ax.transAxes
            )
        return self

    def _draw_path(self, x: Array, steps: Array, style: dict[str, Any]) -> None:
        scores = np.asarray(self.scores)[steps]
        style = drawing.merged({"color": drawing.HELPS}, style)
        if self.counts is not None:
            style.setdefault("label", "mean of the folds, by their own picks")
        (self.line_,) = self.ax_.plot(x, scores, **style)
        if self.spreads is not None:
            spreads = np.asarray(self.spreads)[steps]
            self.band_ = self.ax_.fill_between(
                x,
                scores - spreads,
                np.minimum(scores + spreads, 1 if scores.max() <= 1 else np.inf),
                color=self.line_.get_color(),
                alpha=0.2,
                linewidth=0,
                label="± 1 standard deviation of the folds",
            )
        self.ax_.set_ylabel(self.label, parse_math=False)
        self.ax_.grid(alpha=0.3)

    def _draw_references(self) -> None:
        if self.chosen is not None:
            self.chosen_line_ = self.ax_.axvline(
                self.chosen,
                color="black",
                linestyle=":",
                label=f"chosen: {self.chosen}",
            )
        if self.corrected is not None:
            score, low, high = self.corrected
            self.interval_ = self.ax_.errorbar(
                self.chosen,
                score,
                [[max(score - low, 0)], [max(high - score, 0)]],
                fmt="D",
                color="black",
                capsize=4,
                zorder=3,
                label="corrected score, with its 95% interval",
            )
        if self.chance is not None:
            self.chance_line_ = self.ax_.axhline(
                self.chance,
                color=drawing.NEUTRAL,
                linestyle="--",
                label="chance (no features)",
            )
        if not self.ax_.get_legend_handles_labels()[0]:
            return
        if self.counts is None:
            self.ax_.legend(fontsize="small")
        else:  # the band of the folds leaves no room inside
            self.ax_.legend(ncols=2, columnspacing=1, **_ABOVE)

    def _is_doubtful(self, named: Array) -> Array:
        if self.expected_false is None:
            return np.zeros(len(named), dtype=bool)
        return np.asarray(self.expected_false)[named] > LEVEL

    def _mark_doubtful_steps(self, named: Array) -> None:
        if len(steps := named[self._is_doubtful(named)]):
            style = {"color": self.line_.get_color(), "markerfacecolor": "white"}
            scores = np.asarray(self.scores)[steps]
            self.ax_.plot(steps, scores, "o", label=_DOUBTFUL, **style)

    def _draw_frequencies(self, ax: Any, named: Array) -> None:
        from matplotlib.patches import Patch

        shares, is_pale = np.asarray(self.frequencies)[named], self._is_doubtful(named)
        colours = drawing.bar_colours(
            np.full(2, drawing.HELPS), np.array([False, True])
        )
        self.bars_ = ax.barh(named, shares, color=colours[is_pale.astype(int)])
        for row, share in zip(named, shares, strict=True):
            is_inside = share > 0.5  # so that no label leaves the axes
            ax.annotate(
                f"{share:.0%}",
                (share, row),
                xytext=(-2 if is_inside else 2, 0),
                textcoords="offset points",
                ha="right" if is_inside else "left",
                va="center",
                color="white" if is_inside and not is_pale[row] else "black",
                size=8,
            )
        if self.expected_false is not None and len(named):
            drawing.side_note(ax, -0.6, "expected\nfalse").set_verticalalignment(
                "bottom"
            )
            for row, value in zip(named, np.asarray(self.expected_false), strict=False):
                note = drawing.side_note(
                    ax, row, format(value, ".2f" if value < 10 else ".0f")
                )
                if not is_pale[row]:  # a bar of 0% could not show it
                    note.set(color=drawing.HELPS, weight="bold")
            drawing.legend(
                ax,
                [Patch(color=colour, linewidth=0) for colour in colours],
                [f"established (at most {LEVEL})", _DOUBTFUL],
                **_ABOVE | {"loc": "lower right", "bbox_to_anchor": (1, 1)},
            )
        drawing.label_rows(ax, np.asarray(self.step_names)[named])
        part = drawing.part_shown("picks", len(named), len(self.step_names))
        ax.set(
            xlim=(0, 1),
            ylim=(max(len(named), 4) - 0.4, -0.6),
            xlabel="share of the folds that took it",
            ylabel=f"{part or 'picks'}, in order of entry",
        )
        ax.set_xticks([0, 0.5, 1], ["0%", "50%", "100%"])


def _expected_false(selector: Any) -> Array | None:
    false = getattr(selector, "expected_false_", None)  # an older pickle has none
    return None if false is None else false[selector.indices_]


def _corrected(selector: Any) -> tuple[float, float, float] | None:
    score = getattr(selector, "corrected_score_", np.nan)
    if np.isnan(score) or not len(selector.indices_):
        return None
    low, high = selector.score_interval_
    return score, low, high


def _entries(selector: Any) -> list[str]:
    """Name the columns, marking those that entered with the one before."""
    names = input_names(selector)[selector.indices_]
    steps = getattr(selector, "entry_steps_", np.arange(len(names)))
    joined = np.diff(steps, prepend=-1) == 0
    return [f"& {x}" if late else x for x, late in zip(names, joined, strict=True)]


def _split_off(ax: Any) -> Any:
    """Give up the right of some axes to new ones, and return those."""
    if (place := ax.get_subplotspec()) is None:
        return ax.inset_axes([1.3, 0, 0.5, 1])
    left, right = place.subgridspec(1, 2, width_ratios=[2, 1], wspace=None)
    ax.set_subplotspec(left)
    return ax.figure.add_subplot(right)
