"""Gates as a plot shows them: outlines and titles, for Matplotlib and for the pages alike.

All coordinates are places on a `GridAxis`, from 0 to 256.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from cytosift._util.arrays import Doubles
from cytosift.gates.density import Density, has_outline, shown_parent
from cytosift.gates.gate import Gate
from cytosift.gates.grid import CHANNELS, GridAxis
from cytosift.gates.shapes import Ellipse, GatePath, Point, Polygon, Quadrant, Rectangle
from cytosift.gates.tree import GateTree
from cytosift.plot.text import shortened

Kind = Literal["polygon", "ellipse", "rectangle", "range", "quadrant", "none"]

# A quadrant reaches this far beyond its dividers, so that it fills its corner wherever it is moved.
_REACH = 2 * CHANNELS
_CURL = 0.012
_ELLIPSE_POINTS = 96
_LONGEST_NAME = 24


class Outline(msgspec.Struct):
    """One gate. `points` are a closed line; a quadrant's first is where its dividers cross."""

    path: GatePath
    title: str
    count: int
    kind: Kind
    points: list[Point]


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


def outlines(density: Density, tree: GateTree) -> list[Outline]:
    """The gates of one plot."""
    found = []
    for path, count in zip(density.gates, density.counts, strict=True):
        gate = tree[path]
        points, title = line(gate, density.axes), shortened(_title(gate), _LONGEST_NAME)
        if points and not gate.inside:
            title += " (outside)"
        found.append(Outline(path, title, count, _kind(gate), points))
    return found


def _title(gate: Gate) -> str:
    """On a plot the parent is known, so the last part of the path is enough."""
    return gate.name if gate.helper else gate.path[-1]


def parent_title(density: Density, tree: GateTree) -> str:
    parent = shown_parent(tree[density.gates[0]], tree)
    return _title(tree[parent]) if parent else "All events"


def line(gate: Gate, axes: Sequence[GridAxis]) -> list[Point]:
    """A gate's outline, on axes that may have other scales than its own. Empty if it has none."""
    shape = gate.shape
    if not has_outline(gate):
        return []
    if isinstance(shape, Quadrant):
        return _quadrant(shape, _places(axes, np.array([shape.dividers]))[0])
    if isinstance(shape, Polygon):
        return _places(axes, np.array(shape.vertices))
    values = _ellipse(gate, shape) if isinstance(shape, Ellipse) else None
    if isinstance(shape, Rectangle):
        values = np.array(shape.bounds).T
    assert values is not None
    if len(values) > 2 and len(axes) == 2:
        return _places(axes, values)
    left, bottom, right, top = Box.around(_places(axes, values))
    if len(axes) == 1:
        bottom, top = 0, CHANNELS
    return [(left, bottom), (right, bottom), (right, top), (left, top)]


def _kind(gate: Gate) -> Kind:
    if not has_outline(gate):
        return "none"
    if len(gate.dimensions) == 1:
        return "range"
    if isinstance(gate.shape, Quadrant):
        return "quadrant"
    if isinstance(gate.shape, Rectangle):
        return "rectangle"
    return "polygon" if isinstance(gate.shape, Polygon) else "ellipse"


def _places(axes: Sequence[GridAxis], values: Doubles) -> list[Point]:
    columns = [axis.places(own) for axis, own in zip(axes, values.T, strict=True)]
    x, y = np.clip([columns[0], columns[-1]], -1e5, 1e5).round(3).tolist()
    return list(zip(x, y, strict=True))


def _ellipse(gate: Gate, shape: Ellipse) -> Doubles:
    """Values around it."""
    angles = np.linspace(0, 2 * math.pi, _ELLIPSE_POINTS, endpoint=False)
    circle = np.array([np.cos(angles), np.sin(angles)])[: len(shape.centre)]
    variances, directions = np.linalg.eigh(shape.covariance)
    offsets = directions * np.sqrt(variances.clip(0)) @ circle
    parts = zip((d.transform for d in gate.dimensions), shape.centre, offsets, strict=True)
    return np.array([scale.inverse(scale.forward(at) + offset) for scale, at, offset in parts]).T


def _quadrant(shape: Quadrant, centre: Point) -> list[Point]:
    right, top = shape.above
    along = [*range(8, 64, 8), *range(64, _REACH + 1, 32)] if shape.curly else [_REACH]
    arm = [(d, _CURL * d**1.5 if shape.curly else 0) for d in along]
    level = arm if right else [(-_REACH, 0)]
    upright = [(rise, d) for d, rise in arm] if top else [(0, -_REACH)]
    corner = (_REACH if right else -_REACH, _REACH if top else -_REACH)
    offsets = [(0, 0), *level, corner, *upright[::-1]]
    return [(centre[0] + dx, centre[1] + round(dy, 3)) for dx, dy in offsets]
