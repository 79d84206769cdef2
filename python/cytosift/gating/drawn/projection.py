"""A drawn gate and its histograms on fewer axes, or on the same ones in another order."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from cytosift._util.arrays import Floats
from cytosift.gates.gate import Gate
from cytosift.gates.shapes import Ellipse, Point, Polygon, Quadrant, Rectangle
from cytosift.similarity.warp import BINS

# Along each side of a plot's joint histogram.
CELLS = 32


def on_axes(gate: Gate, kept: Sequence[int]) -> Gate:
    """A drawn gate with its axes in another order, or its shadow on some of them."""
    shape, dimensions = gate.shape, tuple(gate.dimensions[k] for k in kept)
    if list(kept) == list(range(len(gate.dimensions))):
        return gate
    if len(kept) < len(gate.dimensions) or isinstance(shape, Rectangle):
        shape = Rectangle(tuple(span(gate, k) for k in kept))
    elif isinstance(shape, Polygon):
        shape = replace(shape, vertices=tuple((y, x) for x, y in shape.vertices))
    elif isinstance(shape, Quadrant):
        shape = replace(shape, dividers=shape.dividers[::-1], above=shape.above[::-1])
    elif isinstance(shape, Ellipse):
        covariance = tuple(tuple(shape.covariance[i][j] for j in kept) for i in kept)
        shape = Ellipse(tuple(shape.centre[k] for k in kept), covariance)
    return replace(gate, dimensions=dimensions, shape=shape)


def shaped_like(gate: Gate, other: Gate) -> Gate:
    """A gate on its own channels, with the shape and the scales of another on the same markers."""
    pairs = zip(gate.dimensions, other.dimensions, strict=True)
    axes = (replace(own, transform=d.transform, limits=d.limits) for own, d in pairs)
    return replace(gate, dimensions=tuple(axes), shape=other.shape)


def counts_on_axes(counts: Floats, axes: int, kept: Sequence[int]) -> Floats:
    """A plot's histograms on the `kept` axes: each axis's own, then that of the first two."""
    if list(kept) == list(range(axes)):
        return counts
    marginals = counts[: axes * BINS].reshape(axes, BINS)[list(kept)].ravel()
    if len(kept) == 1:
        return marginals
    return np.concatenate([marginals, counts[axes * BINS :].reshape(CELLS, CELLS).T.ravel()])


def gap_between(first: Mapping[int, Point], second: Mapping[int, Point]) -> float:
    """The widest gap between two gates' spans, by axis: zero if they touch, negative if none."""
    pairs = ((own, second[axis]) for axis, own in first.items() if axis in second)
    return max((max(a[0] - b[1], b[0] - a[1]) for a, b in pairs), default=-1.0)


def span(gate: Gate, axis: int) -> Point:
    """The least and the greatest value of a drawn gate on one of its axes."""
    shape = gate.shape
    if isinstance(shape, Polygon):
        along = [vertex[axis] for vertex in shape.vertices]
        return min(along), max(along)
    if isinstance(shape, Ellipse):
        scale, radius = gate.dimensions[axis].transform, shape.covariance[axis][axis] ** 0.5
        low, high = scale.inverse(scale.forward(shape.centre[axis]) + np.array([-radius, radius]))
        return float(low), float(high)
    assert isinstance(shape, Rectangle | Quadrant)
    return shape.bounds[axis]
