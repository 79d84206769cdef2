"""Where each gate's name stands on a plot: near its gate, and clear of events, lines and names."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from cytosift.gates.density import Density, cells_of
from cytosift.gates.grid import CHANNELS
from cytosift.gates.shapes import Point

# In channels, on a small plot: a letter's width, two lines' height, and the distance from a line.
_LETTER, _HEIGHT, _GAP = 7.2, 29, 4
# Events are looked for in squares of this side, in every so many of the cells that hold any.
_SQUARE, _THINNING = 8, 3
_SQUARES = CHANNELS // _SQUARE
# What each fault of a place costs, beside 1 for hiding the densest cloud. The first place that
# costs less than _GOOD is taken.
_ON_LINE, _IN_OTHER_GATE, _ON_LABEL, _GOOD = 0.5, 0.6, 4.0, 0.03


class Label(NamedTuple):
    """A place on the plot. `across` and `up`, from 0 to 1, say which point of the text is there."""

    x: float
    y: float
    across: float
    up: float


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    @classmethod
    def around(cls, points: Sequence[Point]) -> "Box":
        """The part of the plot that an outline spans; all of it where there is none."""
        x, y = zip(*points or [(0, 0), (CHANNELS, CHANNELS)], strict=True)
        return cls(*(min(max(end, 0), CHANNELS) for end in (min(x), min(y), max(x), max(y))))

    def covered_by(self, other: "Box") -> float:
        """The share of this box that lies in the other."""
        left, bottom, right, top = self
        if other.left >= right or other.right <= left or other.bottom >= top or other.top <= bottom:
            return 0.0
        width = min(right, other.right) - max(left, other.left)
        height = min(top, other.top) - max(bottom, other.bottom)
        return width * height / ((right - left) * (top - bottom) or 1)


class Layout:
    """The labels of one plot, whose gates have the outlines `lines`."""

    def __init__(self, density: Density, lines: Sequence[Sequence[Point]]) -> None:
        self._lines, self._boxes = lines, [Box.around(points) for points in lines]
        self._taken: list[Box] = []
        self._is_histogram = len(density.axes) == 1
        x, y, _ = cells_of(density.members or density.parent)
        x, y = x[::_THINNING], y[::_THINNING]
        filled = np.bincount(y // _SQUARE * _SQUARES + x // _SQUARE, minlength=_SQUARES**2)
        ink = np.sqrt(filled.reshape(_SQUARES, _SQUARES) / max(filled.max(), 1))
        # The ink below and to the left of each corner of the squares.
        sums = np.zeros((_SQUARES + 1, _SQUARES + 1))
        sums[1:, 1:] = ink.cumsum(axis=0).cumsum(axis=1)
        self._ink: list[list[float]] = sums.tolist()

    def place(self, gate: int, title: str, corner: tuple[bool, bool] | None) -> Label:
        """A quadrant's label is in its `corner` of the plot."""
        width = max(len(title), 6) * _LETTER
        best: tuple[float, Label, Box] | None = None
        for (x, y, across, up), cost in self._candidates(gate, corner):
            left = min(max(x - across * width, _GAP), CHANNELS - _GAP - width)
            bottom = min(max(y - up * _HEIGHT, _GAP), CHANNELS - _GAP - _HEIGHT)
            text = Box(left, bottom, left + width, bottom + _HEIGHT)
            if best and cost >= best[0]:
                continue
            cost += self._cost(gate, text)
            if best is None or cost < best[0]:
                label = Label(
                    round(left + across * width), round(bottom + up * _HEIGHT), across, up
                )
                best = cost, label, text
            if cost < _GOOD:
                break
        assert best is not None
        self._taken.append(best[2])
        return best[1]

    def _candidates(
        self, gate: int, corner: tuple[bool, bool] | None
    ) -> Iterator[tuple[Label, float]]:
        """Places in order of preference, each with what it costs in itself."""
        if corner is not None:
            across, up = map(float, corner)
            yield Label(across * CHANNELS, up * CHANNELS, across, up), 0
            return
        left, bottom, right, top = self._boxes[gate]
        middle, level = (left + right) / 2, (bottom + top) / 2
        if self._is_histogram:
            yield from ((Label(middle, top - k * _HEIGHT, 0.5, 1), 0.1 * k) for k in range(4))
            return
        points = self._lines[gate]
        edges = zip(points, [*points[1:], *points[:1]], strict=True)
        area = abs(sum(x * next_y - next_x * y for (x, y), (next_x, next_y) in edges)) / 2
        sides = [(left + _GAP, 0.0), (right - _GAP, 1.0)][:: -1 if 2 * middle >= CHANNELS else 1]
        ends = [(bottom + _GAP, 0.0), (top - _GAP, 1.0)][:: -1 if 2 * level >= CHANNELS else 1]
        for (y, up), (x, across) in product(ends, sides):
            # A corner of the gate's box is in the gate if that is broad, and has a vertex there.
            is_broad = area > 0.5 * (right - left) * (top - bottom)
            is_own = is_broad and any(abs(x - px) + abs(y - py) < 20 for px, py in points)
            yield Label(x, y, across, up), 0 if is_own or not points else _ON_LINE
        for x, across in (middle, 0.5), *sides:
            yield Label(x, top + _GAP, across, 0), 0
            yield Label(x, bottom - _GAP, across, 1), 0
        yield Label(right + _GAP, level, 0, 0.5), 0
        yield Label(left - _GAP, level, 1, 0.5), 0

    def _cost(self, gate: int, text: Box) -> float:
        left, right = max(int(text.left), 0) // _SQUARE, int(text.right) // _SQUARE + 1
        bottom, top = int(text.bottom) // _SQUARE, int(text.top) // _SQUARE + 1
        low, high = self._ink[bottom], self._ink[top]
        cost = (high[right] - high[left] - low[right] + low[left]) / (right - left) / (top - bottom)
        own = self._boxes[gate]
        for box in self._boxes:
            share = text.covered_by(box)
            cost += _ON_LINE * (0.03 < share < 0.97)
            if share and box is not own and own.covered_by(box) < 0.9:
                cost += _IN_OTHER_GATE * share * (2 - text.covered_by(own))
        for other in self._taken:
            cost += _ON_LABEL * text.covered_by(other) ** 0.5
        return cost
