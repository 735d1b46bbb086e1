"""The rows on two discriminant functions."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils import check_random_state

from .._base import findings
from .._input.labels import check_target, check_weights, match_classes
from .._input.options import check_number, listed
from .._input.sampling import capped_quotas, in_step, stratified_sample
from .._typing import Array, Matrix, Seed
from ..discriminant._structure import StructureMatrixImportance
from . import _drawing as drawing
from ._label_placement import FONT_SIZE, LabelPlacer

# These colours only tell classes apart. Each has its own hue, since two shades of one
# give the same tint. Their number and that of the markers share no factor, so that no
# two of 42 classes look the same.
_COLOURS = "#E69F00", "#56B4E9", "#009E73", "#CC5580", "#5533AA", "#555555"
_MARKERS = "os^DvPX"

# Rows are drawn up to this many within-class deviations beyond the outer centroids.
_REACH = 8

# Axes whose lengths differ by more than this factor get their own scales.
_MOST_UNEQUAL = 8

_MOST_NAMED = 8  # classes whose full names fit beside their centroids


class _Drawn(NamedTuple):
    """The rows and classes that are drawn."""

    scores: Array
    codes: Array
    weights: Array
    shown: Array  # the classes, by position
    sizes: Array  # their total weights, with the rows that are not drawn
    names: list[str]


class CanonicalDisplay:
    """Show the rows on two canonical functions, or as histograms on one.

    Each class has a centroid and a territory, in which it is the likeliest class given
    the functions shown. Arrows give the largest loadings. See :ref:`discriminant`.

    Parameters
    ----------
    scores : array-like of shape (n_samples, 2) or (n_samples, 1)
        The canonical scores, which have unit variance within the classes.
    y : array-like of shape (n_samples,)
        The class of each row.
    centroids : array-like of shape (n_classes, 2) or (n_classes, 1)
        The mean score of each class.
    classes : array-like of shape (n_classes,)
        The class labels.
    priors : array-like of shape (n_classes,), default=None
        The prior probabilities. Without them no territories are drawn.
    loadings : array-like of shape (n_features, 2), default=None
        The correlation of each feature with the functions.
    feature_names : array-like of shape (n_features,), default=None
        The name of each feature.
    function_names : sequence of str, default=("LD1", "LD2")
        The labels of the axes.
    sample_weight : array-like of shape (n_samples,), default=None
        What each row counts for in a histogram. Rows of zero weight are not drawn.
    note : str, default=""
        A line to add to the caption.

    Attributes
    ----------
    rows_ : list of matplotlib Artist
        For each class that is shown, its points or its histogram.
    centroids_ : list of matplotlib Artist
        Their centroids.
    territories_ : list of matplotlib Patch
        Their territories, which may be empty.
    arrows_ : list of matplotlib Annotation
        The loadings, longest first.
    ax_ : matplotlib Axes
        The axes drawn in.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_discern import CanonicalDisplay, StructureMatrixImportance
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> fitted = StructureMatrixImportance().fit(X, y)
    >>> display = CanonicalDisplay.from_estimator(fitted, X, y)
    """

    def __init__(
        self,
        scores: Matrix,
        y: Matrix,
        centroids: Matrix,
        classes: Matrix,
        *,
        priors: Matrix = None,
        loadings: Matrix = None,
        feature_names: Matrix = None,
        function_names: Sequence[str] = ("LD1", "LD2"),
        sample_weight: Matrix = None,
        note: str = "",
    ) -> None:
        self.scores = scores
        self.y = y
        self.centroids = centroids
        self.classes = classes
        self.priors = priors
        self.loadings = loadings
        self.feature_names = feature_names
        self.function_names = function_names
        self.sample_weight = sample_weight
        self.note = note

    @classmethod
    def from_estimator(
        cls,
        estimator: StructureMatrixImportance,
        X: Matrix,
        y: Matrix,
        *,
        functions: Sequence[int] | None = None,
        sample_weight: Matrix = None,
        **kwargs: Any,
    ) -> Self:
        """Draw some rows on the functions of a fitted report.

        Parameters
        ----------
        estimator : StructureMatrixImportance
            The fitted report.
        X : array-like of shape (n_samples, n_features)
            Training rows or new ones: dense, sparse or Dask.
        y : array-like of shape (n_samples,)
            Their classes.
        functions : sequence of int, default=None
            One or two functions, by number: ``(1, 3)`` is LD1 and LD3. By default
            the first two, or the only one.
        sample_weight : array-like of shape (n_samples,), default=None
            What each row counts for in a histogram.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display : CanonicalDisplay
            The display, which keeps its artists.
        """
        drawing.require(estimator, StructureMatrixImportance)
        found = findings(estimator)
        y, sample_weight = in_step(X, y, sample_weight)
        scores = estimator.canonical_scores(X)
        shares = estimator.explained_variance_ratio_
        chosen = _choose_functions(functions, len(shares))
        scores = np.asarray(scores[:, chosen])
        labels = check_target(y, len(scores))
        weights = check_weights(sample_weight, len(scores))
        # A report of version 0.1.0 has no priors, and does not mark its features.
        used = getattr(estimator, "in_analysis_", slice(None))
        names, notes = estimator.report_names_, []
        if not found.on_input:
            names = drawing.plain_names(names)
        if len(chosen) < len(shares):
            notes.append(
                f"{len(chosen)} of {len(shares)} functions: the others may part the "
                "classes further."
            )
        is_complete = ~np.isnan(scores).any(axis=1)
        if is_complete.any() and not is_complete.all():
            notes.append(
                f"{np.count_nonzero(~is_complete):,} of {len(scores):,} rows have a "
                "gap or an unseen level, and are not shown."
            )
            weights = is_complete * (1.0 if weights is None else weights)
        return cls(
            scores,
            labels,
            estimator.group_centroids_[:, chosen],
            estimator.classes_,
            priors=getattr(estimator, "priors_", None),
            loadings=estimator.structure_matrix_[used][:, chosen],
            feature_names=names[used],
            function_names=[
                f"LD{k + 1} ({shares[k]:.1%} of the variance between classes)"
                if len(shares) > 1
                else "LD1, the only function"
                for k in chosen
            ],
            sample_weight=weights,
            note="\n".join(notes),
        ).plot(**kwargs)

    def plot(
        self,
        ax: Any = None,
        *,
        top_n: int | None = 30,
        n_arrows: int = 5,
        territories: bool = True,
        subsample: int | None = 3000,
        random_state: Seed = 0,
        **kwargs: Any,
    ) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        top_n : int or None, default=30
            Show the largest classes. None shows all.
        n_arrows : int, default=5
            How many features get an arrow, on two functions.
        territories : bool, default=True
            Whether to draw the territories.
        subsample : int or None, default=3000
            About how many points to draw. Only the largest classes are thinned. None
            draws all. Histograms always count every row.
        random_state : int, RandomState or None, default=0
            Seeds that choice of points.
        **kwargs : dict
            Passed to ``scatter``, or on one function to ``stairs``.

        Returns
        -------
        display : CanonicalDisplay
            The display, which keeps its artists.
        """
        check_number(n_arrows, "n_arrows", 0, integer=True)
        if subsample is not None:
            check_number(subsample, "subsample", 1, integer=True)
        scores, codes, weights = self._rows()
        sizes = np.bincount(codes, weights, len(self._centroids))
        shown = np.sort(drawing.top(sizes, top_n))
        is_shown, is_near = np.isin(codes, shown), _near(scores, self._centroids[shown])
        caption = [self.note, drawing.part_shown("classes", len(shown), len(sizes))]
        if far := np.count_nonzero(is_shown & ~is_near):
            caption.append(f"Far beyond the axes: {far:,} of {len(codes):,} rows.")
        drawn = is_shown & is_near
        if scores.shape[1] == 2 and subsample is not None and drawn.sum() > subsample:
            strata = np.where(drawn, codes, -1)
            quotas = capped_quotas(strata, subsample, at_least=1)
            drawn = stratified_sample(strata, quotas, check_random_state(random_state))
            caption.append(
                f"{drawn.sum():,} of {len(codes):,} rows are drawn: the larger a "
                "class, the more it is thinned."
            )
        names = drawing.short_names(np.asarray(self.classes)[shown])
        rows = _Drawn(
            scores[drawn], codes[drawn], weights[drawn], shown, sizes[shown], names
        )
        view = _view(rows.scores, self._centroids[shown])
        self.ax_ = drawing.axes_or_new(ax, *_figure_size(scores.shape[1], len(shown)))
        self.figure_ = self.ax_.figure
        if ax is None:  # the usual layout can cut off the labels of axes of fixed shape
            self.figure_.set_layout_engine("compressed")
        self.rows_: list[Any] = []
        self.centroids_: list[Any] = []
        self.territories_: list[Any] = []
        self.arrows_: list[Any] = []
        tints = []
        if territories and self.priors is not None:
            tints = self._territories(shown, view)
        if scores.shape[1] == 1:
            self._histograms(rows, view, kwargs)
            caption.append("Each class has its own height. Diamonds are centroids.")
        else:
            self._points(rows, view, kwargs)
            self._annotate(rows, view, n_arrows)
        self.ax_.set_xlabel(self.function_names[0], parse_math=False)
        self._caption([line for line in caption + tints if line])
        return self

    @property
    def _centroids(self) -> Array:
        return np.asarray(self.centroids, dtype=float)

    def _rows(self) -> tuple[Array, Array, Array]:
        """Return the scores, classes and weights of the rows that count."""
        scores, classes = np.asarray(self.scores, dtype=float), np.asarray(self.classes)
        shape = np.shape(self.centroids)
        if shape != (len(classes), *scores.shape[1:]) or shape[1:] not in [(1,), (2,)]:
            raise ValueError(
                "scores and centroids need one or two columns, and centroids a row for "
                f"each of the {len(classes)} classes; got {scores.shape} and {shape}."
            )
        labels = check_target(self.y, len(scores))
        weights = check_weights(self.sample_weight, len(scores))
        weights = np.ones(len(scores)) if weights is None else weights
        counted = weights > 0
        if not np.isfinite(scores[counted]).all():
            raise ValueError(
                "The scores hold NaN or infinity, as they do where X does. Drop those "
                "rows, or put an imputer before the LDA."
            )
        codes = match_classes(labels[counted], classes)
        return scores[counted], codes, weights[counted]

    def _histograms(self, rows: _Drawn, view: Array, style: dict[str, Any]) -> None:
        """Stack the classes, the first on top, each in a band of height 1."""
        n_bins = int(np.clip(4 * len(rows.scores) ** (1 / 3), 20, 100))
        edges = np.linspace(view[0, 0], view[1, 0], n_bins + 1)
        for place, k in enumerate(rows.shown):
            own, base = rows.codes == k, place + 0.45
            counts, _ = np.histogram(
                rows.scores[own, 0], edges, weights=rows.weights[own]
            )
            heights = base - 0.85 * counts / (counts.max() or 1)
            look = {"color": _colour(place), "fill": True, "lw": 0}
            self.rows_.append(
                self.ax_.stairs(
                    heights, edges, baseline=base, **drawing.merged(look, style)
                )
            )
            self.centroids_ += self.ax_.plot(
                self._centroids[k, 0], base, "D", color="black", markeredgecolor="white"
            )
        labels = _with_sizes(rows.names, rows.sizes)
        self.ax_.set_yticks(range(len(labels)), labels, parse_math=False)
        self.ax_.set(xlim=view[:, 0], ylim=(len(labels) - 0.4, -0.55))

    def _points(self, rows: _Drawn, view: Array, style: dict[str, Any]) -> None:
        size = float(np.clip(20_000 / max(len(rows.scores), 1), 11, 24))
        # Small classes lie on top, where large ones cannot hide them.
        layers = 1.9 - 0.9 * rows.sizes / rows.sizes.max()
        for place, k in enumerate(rows.shown):
            look = {"color": _colour(place), "marker": _MARKERS[place % len(_MARKERS)]}
            dots = {"s": size, "alpha": 0.6, "lw": 0, "zorder": layers[place]}
            points, centroid = rows.scores[rows.codes == k], self._centroids[k]
            self.rows_.append(
                self.ax_.scatter(*points.T, **drawing.merged(look | dots, style))
            )
            self.centroids_.append(
                self.ax_.scatter(*centroid, s=90, edgecolor="black", zorder=4, **look)
            )
        self.ax_.set(xlim=view[:, 0], ylim=view[:, 1])
        self.ax_.set_ylabel(self.function_names[1], parse_math=False)
        if _has_one_scale(view):
            self.ax_.set_aspect("equal")

    def _territories(self, shown: Array, view: Array) -> list[str]:
        """Shade where each class is the likeliest, and return lines for the caption."""
        centroids, priors = self._centroids, np.asarray(self.priors)
        without_territory = []
        is_flat = centroids.shape[1] == 1
        if is_flat:
            centroids = np.pad(centroids, [(0, 0), (0, 1)])
        for place, k in enumerate(shown):
            box = np.c_[view, [place - 0.5, place + 0.45]] if is_flat else view
            corners = _territory(k, centroids, priors, box)
            # The two further digits are the opacity.
            look = {"fc": f"{_colour(place)}22", "ec": drawing.NEUTRAL, "lw": 0.8}
            self.territories_ += self.ax_.fill(*corners.T, zorder=0, **look)
            if not len(corners):
                without_territory.append(np.asarray(self.classes)[k])
        lines = ["Tinted: where each class is the likeliest, given the priors."]
        if without_territory:
            lines.append(
                f"Class {listed(without_territory)} is the likeliest nowhere here."
            )
        return lines

    def _annotate(self, rows: _Drawn, view: Array, n_arrows: int) -> None:
        """Name the centroids, in place and in a legend, and draw the arrows."""
        names = tags = rows.names
        if len(names) > _MOST_NAMED and max(map(len, names)) > 4:
            tags = [f"#{number + 1}" for number in range(len(names))]
            names = [f"{tag} {name}" for tag, name in zip(tags, names, strict=True)]
        has_arrows = bool(n_arrows and np.any(self.loadings))
        drawing.legend(
            self.ax_,
            self.centroids_,
            _with_sizes(names, rows.sizes),
            title="class centroids",
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            borderaxespad=7 if has_arrows else 1,  # leaves room for their scale
            ncols=1 + len(names) // 31,
            fontsize=FONT_SIZE,
            frameon=False,
            markerscale=0.8,
        )
        centroids = self._centroids[rows.shown]
        labels = LabelPlacer(self.ax_, view, _has_one_scale(view))
        labels.avoid(centroids, 5.5)
        if len(tags) <= _MOST_NAMED:
            self._name_territories(tags, centroids, labels)
        arrows = self._arrows(view, n_arrows) if has_arrows else []
        for _, tip in arrows:
            labels.avoid(np.outer(np.linspace(0.1, 1, 12), tip), 2.5)
        for place, tag in enumerate(tags):
            others = np.delete(centroids, place, axis=0)
            labels.name_centroid(tag, centroids[place], others, _colour(place))
        for name, tip in arrows:
            labels.name_arrow(name, tip)

    def _name_territories(
        self, tags: list[str], centroids: Array, labels: LabelPlacer
    ) -> None:
        """Name each territory that the priors have moved off its class's centroid."""
        for tag, centroid, patch in zip(
            tags, centroids, self.territories_, strict=False
        ):
            corners = patch.get_xy()[:-1]
            if len(corners) and not patch.get_path().contains_point(centroid):
                labels.name_area(f"{tag} likeliest", corners.mean(axis=0))

    def _arrows(self, view: Array, n_arrows: int) -> list[tuple[str, Array]]:
        """Draw loadings from the origin. Return the name and the tip of each arrow."""
        loadings, names = np.asarray(self.loadings, dtype=float), self.feature_names
        names = [f"x{j}" for j in range(len(loadings))] if names is None else names
        best = drawing.top(np.hypot(*loadings.T), n_arrows)
        across, up = _arrow_scales(loadings[best], view)
        tips = loadings[best] * [across, up]
        head = {"arrowstyle": "-|>", "color": "0.2", "shrinkA": 0, "shrinkB": 0}
        self.arrows_ = [self.ax_.annotate("", x, (0, 0), arrowprops=head) for x in tips]
        top = self.ax_.secondary_xaxis("top", functions=_rescaling(across))
        right = self.ax_.secondary_yaxis("right", functions=_rescaling(up))
        _draw_ruler(top.xaxis, top.spines["top"], view[:, 0] / across)
        _draw_ruler(right.yaxis, right.spines["right"], view[:, 1] / up)
        return list(
            zip(drawing.short_names(np.asarray(names)[best]), tips, strict=True)
        )

    def _caption(self, lines: list[str]) -> None:
        self.ax_.annotate(
            "\n".join(lines),
            (0.5, 0),
            (0, -4),
            xycoords=self.ax_.xaxis.label,
            textcoords="offset points",
            ha="center",
            va="top",
            size=FONT_SIZE - 1,
            color="0.3",
            parse_math=False,
        )


def _draw_ruler(axis: Any, spine: Any, limits: Array) -> None:
    """Set a scale of correlations off from the frame, and end it at -1 and 1."""
    ends, length = limits.clip(-1, 1), limits[1] - limits[0]
    spine.set_bounds(*ends)
    spine.set_position(("outward", 6))
    spine.set_color("0.3")
    if length > 1:
        ticks = np.linspace(-1, 1, 9 if length < 2 else 5 if length < 4 else 3)
        axis.set_ticks(ticks[(ticks >= ends[0]) & (ticks <= ends[1])])
    axis.set_tick_params(labelsize=FONT_SIZE - 1, colors="0.3")
    middle = {axis.axis_name: (ends.mean() - limits[0]) / length}
    label = "arrows: within-class correlation"
    axis.set_label_text(label, size=FONT_SIZE, color="0.3", **middle)


def _choose_functions(functions: Sequence[int] | None, count: int) -> list[int]:
    """Turn the numbers of one or two functions into their positions."""
    if not count:
        raise ValueError("The class means coincide, so there is no function to draw.")
    if functions is None:
        return list(range(min(count, 2)))
    numbers = np.atleast_1d(functions).tolist()
    is_known = all(number in range(1, count + 1) for number in numbers)
    if not (is_known and len(numbers) == len(set(numbers)) in (1, 2)):
        raise ValueError(
            f"functions must be one or two different numbers from 1 to {count}; got "
            f"{functions!r}."
        )
    return [int(number) - 1 for number in numbers]


def _figure_size(n_functions: int, n_classes: int) -> tuple[float, float]:
    if n_functions == 1:
        return 7, 3 + n_classes / 4
    return (8.5, 6) if n_classes <= 12 else (11, 8.5)


def _near(scores: Array, centroids: Array) -> Array:
    """Tell the rows that are not so far out that they would squeeze the others."""
    low, high = centroids.min(axis=0) - _REACH, centroids.max(axis=0) + _REACH
    return np.all((scores >= low) & (scores <= high), axis=1)


def _view(scores: Array, centroids: Array) -> Array:
    """Return the low and high corner of a box around rows, centroids and origin."""
    points = np.vstack([scores, centroids])
    low, high = points.min(axis=0, initial=-1), points.max(axis=0, initial=1)
    view = np.array([low, high]) + np.outer([-0.04, 0.04], high - low)
    if _has_one_scale(view):  # widen a narrow strip, to leave room for labels
        lengths = view[1] - view[0]
        view += np.outer([-0.5, 0.5], (0.7 * lengths.max() - lengths).clip(0))
    return view


def _has_one_scale(view: Array) -> bool:
    """Tell whether a unit can be equally long on both axes of a `_view`."""
    lengths = view[1] - view[0]
    return lengths.max() < _MOST_UNEQUAL * lengths.min()


def _territory(k: int, centroids: Array, priors: Array, box: Array) -> Array:
    """Return the corners of the part of a box in which class k is the likeliest.

    That is where log prior - squared distance / 2 is highest: each other class cuts
    off a half-plane.
    """
    corners = np.array(list(product(*box.T)))[[0, 1, 3, 2] if priors[k] else []]
    for other in np.flatnonzero((priors > 0) & (np.arange(len(priors)) != k)):
        middle = (centroids[k] + centroids[other]) / 2
        gap = centroids[k] - centroids[other]
        log_odds = (corners - middle) @ gap + np.log(priors[k] / priors[other])
        corners = _clip(corners, log_odds)
    return corners


def _clip(corners: Array, log_odds: Array) -> Array:
    """Keep the part of a convex polygon where a linear function is not negative."""
    kept = []
    for i, (corner, value) in enumerate(zip(corners, log_odds, strict=True)):
        if value * log_odds[i - 1] < 0:
            kept.append(
                corner + (corners[i - 1] - corner) * value / (value - log_odds[i - 1])
            )
        if value >= 0:
            kept.append(corner)
    return np.reshape(kept, (-1, 2))


def _arrow_scales(loadings: Array, view: Array) -> Array:
    """Return the length, on each axis, of a loading of 1: as long as fits the view."""
    units = np.ones(2) if _has_one_scale(view) else view[1] - view[0]
    reach = loadings * units / np.where(loadings > 0, view[1], view[0])
    return 0.75 * units / reach.max()


def _rescaling(scale: float) -> tuple[Any, Any]:
    """Return the maps from a score to a loading, and back, for a secondary axis."""
    return lambda score: score / scale, lambda loading: loading * scale


def _with_sizes(names: list[str], sizes: Array) -> list[str]:
    counts = (f"{n:,.0f}" if n >= 100 else f"{n:.3g}" for n in sizes)
    return [f"{name} (n = {n})" for name, n in zip(names, counts, strict=True)]


def _colour(place: int) -> str:
    return _COLOURS[place % len(_COLOURS)]
