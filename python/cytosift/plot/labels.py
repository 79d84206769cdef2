"""Where each gate's name stands on a figure: near its gate, and clear of events, lines and names.

The pages place their own, in the browser, so that a run spends no time on plots that nobody opens.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from cytosift.gates.density import Density, cells_of
from cytosift.gates.grid import CHANNELS
from cytosift.plot.outlines import Box, Outline

# In channels, on a small plot: a letter's width, two lines' height, and the distance from a line.
_LETTER, _HEIGHT, _GAP = 7.2, 29, 4
# Events are looked for in squares of this side.
_SQUARE = 8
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


def labels(density: Density, outlines: Sequence[Outline]) -> list[Label]:
    layout = _Layout(density, outlines)
    return [layout.place(k, outline) for k, outline in enumerate(outlines)]


class _Layout:
    def __init__(self, density: Density, outlines: Sequence[Outline]) -> None:
        self._boxes = [Box.around(outline.points) for outline in outlines]
        self._taken: list[Box] = []
        self._is_histogram = len(density.axes) == 1
        x, y, _ = cells_of(density.members or density.parent)
        filled = np.bincount(y // _SQUARE * _SQUARES + x // _SQUARE, minlength=_SQUARES**2)
        self._ink = np.sqrt(filled.reshape(_SQUARES, _SQUARES) / max(filled.max(), 1))

    def place(self, gate: int, outline: Outline) -> Label:
        width = max(len(outline.title), 6) * _LETTER
        best: tuple[float, Label, Box] | None = None
        for (x, y, across, up), cost in self._candidates(gate, outline):
            left = min(max(x - across * width, _GAP), CHANNELS - _GAP - width)
            bottom = min(max(y - up * _HEIGHT, _GAP), CHANNELS - _GAP - _HEIGHT)
            text = Box(left, bottom, left + width, bottom + _HEIGHT)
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

    def _candidates(self, gate: int, outline: Outline) -> Iterator[tuple[Label, float]]:
        """Places in order of preference, each with what it costs in itself."""
        left, bottom, right, top = self._boxes[gate]
        if outline.kind == "quadrant":
            across, up = float(left > 0), float(bottom > 0)
            yield Label(across * CHANNELS, up * CHANNELS, across, up), 0
            return
        middle, level = (left + right) / 2, (bottom + top) / 2
        if self._is_histogram:
            yield from ((Label(middle, top - k * _HEIGHT, 0.5, 1), 0.1 * k) for k in range(4))
            return
        points = outline.points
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
        left, bottom, right, top = (max(int(end), 0) // _SQUARE for end in text)
        cost = float(self._ink[bottom : top + 1, left : right + 1].mean())
        own = self._boxes[gate]
        for box in self._boxes:
            share = text.covered_by(box)
            cost += _ON_LINE * (0.03 < share < 0.97)
            if share and box is not own and own.covered_by(box) < 0.9:
                cost += _IN_OTHER_GATE * share * (2 - text.covered_by(own))
        for other in self._taken:
            cost += _ON_LABEL * text.covered_by(other) ** 0.5
        return cost
