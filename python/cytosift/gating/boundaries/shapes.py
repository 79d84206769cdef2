"""A boundary's edges as gates that a person can see and drag: ranges, rectangles and polygons."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from cytosift._util.arrays import Doubles
from cytosift.data.header import Header
from cytosift.gates.gate import ON_AXIS, Compensation, Dimension, Gate
from cytosift.gates.shapes import Boolean, GatePath, Point, Polygon, Rectangle
from cytosift.gates.transforms import Arcsinh, Linear
from cytosift.gating.boundaries.boundary import Boundary
from cytosift.prepare.compensation import matrix_for
from cytosift.prepare.panel import locate
from cytosift.prepare.preparation import Preparation

# A polygon's open sides lie this share of an axis beyond its ends, where off-scale events pile.
OVERHANG = 0.01
# The arcsinh of a value that no instrument gives. Its sinh is finite.
_FARTHEST = 60.0


class Axis(NamedTuple):
    """One marker's dimension, whose ends are the prepared values `low` and `high`."""

    dimension: Dimension
    low: float
    high: float
    divisor: float
    curved: bool

    def value(self, prepared: float) -> float:
        """In the instrument's units."""
        if self.curved and math.isfinite(prepared):
            prepared = math.sinh(min(max(prepared, -_FARTHEST), _FARTHEST))
        return prepared * self.divisor


def axes_of(preparation: Preparation, low: Doubles, high: Doubles, header: Header) -> list[Axis]:
    """Axes on which prepared values are evenly spaced, with a file's own channels and matrix."""
    columns = (channel.column for channel in locate(preparation.features, header))
    names = [(header.markers[j], header.channels[j]) for j in columns]
    matrix = matrix_for(header, preparation.overrides)[0]
    own = matrix is (header.compensation or header.spillover)
    compensation: Compensation = "file" if own else matrix
    scales = zip(low.tolist(), high.tolist(), preparation.divisors, preparation.curved, strict=True)
    return [_axis(*name, compensation, *scale) for name, scale in zip(names, scales, strict=True)]


@lru_cache(1024)
def _axis(
    marker: str,
    detector: str,
    compensation: Compensation,
    low: float,
    high: float,
    divisor: float,
    curved: bool,
) -> Axis:
    scale: Arcsinh | Linear = Linear(low * divisor, high * divisor)
    if curved:
        # Gating-ML's arcsinh holds zero, and has no more decades below it than above.
        low, high = min(low, 0.0), max(high, -low, 1.0)
        scale = Arcsinh(divisor * math.sinh(high), high / math.log(10), -low / math.log(10))
    return Axis(Dimension(marker, detector, compensation, scale), low, high, divisor, curved)


class _Edge(NamedTuple):
    """The events whose prepared values, times their markers' `weights`, pass a threshold.

    That is the boundary's threshold of this `number`, times `sign`.
    """

    weights: dict[int, float]
    number: int
    sign: int = 1

    def opposite(self) -> "_Edge":
        return _Edge({j: -weight for j, weight in self.weights.items()}, self.number, -self.sign)

    def threshold(self, thresholds: Sequence[float]) -> float:
        return self.sign * thresholds[self.number]


class _Plot(NamedTuple):
    """The events within all `edges`, on one or two markers; or, if not `inside`, all others."""

    markers: tuple[int, ...]
    edges: list[_Edge]
    inside: bool = True


@dataclass(frozen=True, eq=False)
class Outline:
    """A boundary at one sample's thresholds."""

    boundary: Boundary
    thresholds: Doubles
    variance: Doubles
    axes: Sequence[Axis]

    @classmethod
    def mean(cls, outlines: Sequence["Outline"]) -> "Outline":
        """Of one boundary in several samples, each weighted by its precision."""
        precisions = 1 / np.array([outline.variance for outline in outlines])
        thresholds = (precisions * [outline.thresholds for outline in outlines]).sum(0)
        first = outlines[0]
        return cls(first.boundary, thresholds / precisions.sum(0), first.variance, first.axes)

    def gates(self, name: str, parent: GatePath) -> list[Gate]:
        """A gate per plot, each within the one before. The last is the population.

        The paths depend on the boundary alone, so they are the same in every sample.
        """
        gates: list[Gate] = []
        steps = _steps(self.boundary)
        for number, plots in enumerate(steps, 1):
            last = number == len(steps)
            own = name if last else f"{name} (step {number})"
            if len(plots) == 1:
                gates.append(self._gate(plots[0], (*parent, own), not last))
            else:
                paths = [(*parent, f"{name} (step {number}{part})") for part in "ab"]
                gates += [self._gate(*both, True) for both in zip(plots, paths, strict=True)]
                either = Boolean("or", tuple(paths))
                gates.append(Gate(own, (*parent, own), (), either, helper=not last))
            parent = gates[-1].path
        return gates

    def _gate(self, plot: _Plot, path: GatePath, helper: bool) -> Gate:
        axes, thresholds = [self.axes[j] for j in plot.markers], self.thresholds.tolist()
        dimensions = tuple(axis.dimension for axis in axes)
        shape: Rectangle | Polygon
        if all(len(edge.weights) == 1 for edge in plot.edges):
            shape = Rectangle(
                tuple(_range(plot, thresholds, j, self.axes[j]) for j in plot.markers)
            )
        else:
            shape = Polygon(
                tuple(
                    (axes[0].value(x), axes[1].value(y))
                    for x, y in _corners(plot, thresholds, axes)
                )
            )
            dimensions = tuple(replace(dimension, limits=ON_AXIS) for dimension in dimensions)
        return Gate(path[-1], path, dimensions, shape, plot.inside, helper)


@lru_cache(1024)
def _steps(boundary: Boundary) -> list[list[_Plot]]:
    """Per step, its plot; or two, of which an event must pass either."""
    clauses = _clauses(boundary)
    alone = [clause[0] for clause in clauses if len(clause) == 1]
    pairs = list(dict.fromkeys(_markers([edge]) for edge in alone if len(edge.weights) == 2))
    paired = {j for pair in pairs for j in pair}
    rest = [j for j in dict.fromkeys(j for edge in alone for j in edge.weights) if j not in paired]
    rest_by_twos = [tuple(sorted(rest[i : i + 2])) for i in range(0, len(rest), 2)]
    plots = [_Plot(markers, []) for markers in pairs + rest_by_twos]
    for edge in alone:
        next(plot for plot in plots if edge.weights.keys() <= {*plot.markers}).edges.append(edge)
    # The first edge that was found tells most, so its plot is the population's own.
    plots.sort(key=lambda plot: -plot.edges[0].number)
    steps = []
    for clause in (clause for clause in clauses if len(clause) == 2):
        if len(markers := _markers(clause)) <= 2:
            steps.append([_Plot(markers, [edge.opposite() for edge in clause], False)])
        else:
            steps.append([_Plot(_markers([edge]), [edge]) for edge in clause])
    return steps + [[plot] for plot in plots] or [[_Plot((0,), [])]]


def _clauses(boundary: Boundary) -> list[list[_Edge]]:
    clauses: list[list[_Edge]] = []
    for number in range(len(boundary)):
        first, second = boundary.markers[number].tolist()
        own, other = boundary.weights[number].tolist()
        straight = first == second or not other
        edge = _Edge({first: own + other} if straight else {first: own, second: other}, number)
        if boundary.or_previous[number]:
            clauses[-1].append(edge)
        else:
            clauses.append([edge])
    return clauses


def _markers(edges: Sequence[_Edge]) -> tuple[int, ...]:
    return tuple(sorted({j for edge in edges for j in edge.weights}))


def _range(plot: _Plot, thresholds: Sequence[float], marker: int, axis: Axis) -> Point:
    cuts = [(e.weights[marker], e.threshold(thresholds)) for e in plot.edges if marker in e.weights]
    low = max((threshold / weight for weight, threshold in cuts if weight > 0), default=-math.inf)
    high = min((threshold / weight for weight, threshold in cuts if weight < 0), default=math.inf)
    return axis.value(low), axis.value(max(low, high))


def _corners(plot: _Plot, thresholds: Sequence[float], axes: Sequence[Axis]) -> list[Point]:
    """What the edges leave of the whole plot, by Sutherland and Hodgman's clipping."""
    (left, right), (bottom, top) = (
        (a.low - OVERHANG * (a.high - a.low), a.high + OVERHANG * (a.high - a.low)) for a in axes
    )
    corners = [(left, bottom), (right, bottom), (right, top), (left, top)]
    for edge in plot.edges:
        a, b = (edge.weights.get(j, 0.0) for j in plot.markers)
        threshold = edge.threshold(thresholds)
        margins = [a * x + b * y - threshold for x, y in corners]
        kept = []
        for i, ((x, y), margin) in enumerate(zip(corners, margins, strict=True)):
            (last_x, last_y), last_margin = corners[i - 1], margins[i - 1]
            if (margin > 0) != (last_margin > 0):
                share = margin / (margin - last_margin)
                kept.append((x + share * (last_x - x), y + share * (last_y - y)))
            if margin > 0:
                kept.append((x, y))
        corners = kept
    # Where nothing is left, a sliver off the plot's corner stands for the gate.
    return corners or [(left, bottom), (axes[0].low, bottom), (left, axes[1].low)]
