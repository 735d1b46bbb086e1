"""Labels beside points and arrows, where they cover the least."""

from typing import Any

import numpy as np

from .._typing import Array

FONT_SIZE = 9

# A label within this many points of another class's centroid needs a line to its own.
_CLEARANCE = 18


class LabelPlacer:
    """Puts each label near its point, where it covers the least of what is there.

    Places are given in the units of the axes, and sizes in typographic points.
    """

    def __init__(self, ax: Any, view: Array, has_one_scale: bool) -> None:
        self.ax, self.low, lengths = ax, view[0], view[1] - view[0]
        # The axes' size in points is only known roughly until the figure is laid out.
        inches = 0.9 * ax.get_position(True).size * ax.figure.get_size_inches()
        self.scale = 72 * inches / lengths
        if has_one_scale:
            self.scale[:] = self.scale.min()
        self.room = lengths * self.scale
        self.centres, self.halves = np.empty((2, 0, 2))  # of the boxes that are taken

    def avoid(self, points: Array, half: Array | float) -> None:
        """Keep labels out of a box around each place. `half` is half its size."""
        self.centres = np.vstack([self.centres, (points - self.low) * self.scale])
        self.halves = np.vstack([self.halves, np.full(points.shape, half)])

    def name_centroid(
        self, text: str, point: Array, neighbours: Array, colour: str
    ) -> None:
        """Label a centroid, with a line to it if another is close to the label."""
        offset, is_far = self._place(text, point, np.array([0.0, 1.0]), neighbours)
        line = {"lw": 1.4, "color": colour, "shrinkB": 4} if is_far else None
        self._write(text, point, offset, line, {"ec": colour, "lw": 1}, weight="bold")

    def name_arrow(self, text: str, tip: Array) -> None:
        """Label an arrow, beyond its tip if there is room."""
        offset, is_far = self._place(text, tip, tip, np.empty((0, 2)))
        line = {"lw": 0.9, "ls": ":", "shrinkB": 3} if is_far else None
        self._write(text, tip, offset, line, {"lw": 0}, style="italic", color="0.2")

    def name_area(self, text: str, middle: Array) -> None:
        """Write across the middle of an area."""
        self.avoid(middle[None], _half_size(text))
        self._write(text, middle, np.zeros(2), None, {"alpha": 0}, color="0.3")

    def _place(
        self, text: str, point: Array, toward: Array, neighbours: Array
    ) -> tuple[Array, bool]:
        """Take the best free place, on the side `toward` in a tie.

        Return its offset from the point, and whether it needs a line to it.
        """
        half, origin = _half_size(text), (point - self.low) * self.scale
        turns = np.array([0, 1, -1, 2, -2, 3, -3, 4]) * np.pi / 4
        angles = np.arctan2(toward[1], toward[0]) + turns
        ways = np.column_stack([np.cos(angles), np.sin(angles)])
        clear = np.clip(2 * ways, -1, 1) * half
        offsets = np.concatenate([clear + gap * ways for gap in (7, 18, 32, 48)])
        centres, others = origin + offsets, (neighbours - point) * self.scale
        depths = half + self.halves - np.abs(centres[:, None] - self.centres)
        beyond = (np.abs(centres - self.room / 2) + half - self.room / 2).clip(0)
        costs = depths.clip(0).prod(axis=2).sum(axis=1) + 20 * beyond.sum(axis=1)
        gaps = np.linalg.norm(
            (np.abs(others - offsets[:, None]) - half).clip(0), axis=2
        )
        nearest = gaps.min(axis=1, initial=np.inf)
        costs += 5 * (_CLEARANCE - nearest).clip(0) + 30 * _crossings(offsets, others)
        costs[: len(ways)][nearest[: len(ways)] < _CLEARANCE] = np.inf  # has no line
        best = int(np.argmin(costs))
        self.avoid(point + offsets[[best]] / self.scale, half)
        if is_far := best >= len(ways):
            self.avoid(point + np.outer([0.3, 0.5, 0.7], offsets[best] / self.scale), 2)
        return offsets[best], is_far

    def _write(
        self, text: str, point: Array, offset: Array, line: Any, box: Any, **style: Any
    ) -> None:
        self.ax.annotate(
            text,
            point,
            offset,
            textcoords="offset points",
            arrowprops=line and {"arrowstyle": "-", "shrinkA": 0} | line,
            bbox={"boxstyle": "round,pad=0.15", "fc": "white", "alpha": 0.85} | box,
            ha="center",
            va="center",
            size=FONT_SIZE,
            zorder=5,
            parse_math=False,
            **style,
        )


def _half_size(text: str) -> Array:
    """Return about half the width and height of a label, in points."""
    return np.array([0.33 * len(text) + 0.3, 0.7]) * FONT_SIZE


def _crossings(ends: Array, markers: Array) -> Array:
    """Count the markers that a line from the origin to each end would run over."""
    along = (ends @ markers.T / np.sum(ends**2, axis=1)[:, None]).clip(0, 1)
    misses = np.linalg.norm(along[:, :, None] * ends[:, None] - markers, axis=2)
    return np.sum((misses < 6) & (along > 0), axis=1)
