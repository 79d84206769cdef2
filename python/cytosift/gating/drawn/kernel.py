"""A sample's events and a model's drawings, in the form that the core takes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from cytosift import _core
from cytosift._util.arrays import Floats, Mask
from cytosift.data.header import Header
from cytosift.gates.gate import Dimension, Gate
from cytosift.gates.kernel import Axis, Binding, BoundGate, Parameter
from cytosift.gates.masks import unpack
from cytosift.gates.shapes import Drawn, Ellipse, Membership, Polygon, Quadrant, Rectangle, Shape

BINS, CELLS = _core.WARP_BINS, 32
# Gates are placed by up to so many evenly spaced events, and then applied to them all.
MOST_EVENTS = 2**16


class BoundEvents(NamedTuple):
    """Events, with each shared axis that their sample has."""

    values: Floats
    parameters: list[Parameter]
    axes: list[Axis | None]


class BoundDrawing(NamedTuple):
    """A gate as one gated file has it, and the histograms of its parent there."""

    file: int
    axes: list[Axis]
    shape: Shape
    counts: Floats
    weight: float


class Node(NamedTuple):
    """A gate of a template. Its parent and its axes go by number."""

    parent: int | None
    axes: tuple[int, ...]
    inside: bool
    drawings: list[BoundDrawing]


def binding_for(header: Header, axes: Sequence[Dimension | None], gates: Iterable[Gate]) -> Binding:
    drawn_on = (dimension for gate in gates for dimension in gate.dimensions)
    return Binding(header, [*filter(None, axes), *drawn_on])


def bind(
    header: Header,
    values: Floats,
    axes: Sequence[Dimension | None],
    gates: Sequence[Gate],
    binding: Binding | None = None,
) -> tuple[BoundEvents, list[BoundGate]]:
    """Some of a sample's events, and gates for them."""
    binding = binding or binding_for(header, axes, gates)
    bound = [binding.axes[axis] if axis else None for axis in axes]
    events = BoundEvents(np.require(values, np.float32, ["C", "A"]), binding.parameters, bound)
    return events, binding.gates(gates, len(values))


def spaced(events: int) -> slice:
    """The rows by which gates are placed."""
    return slice(None, None, -(-events // MOST_EVENTS))


def on_rows(gates: Iterable[Gate], rows: slice | Mask) -> list[Gate]:
    """The gates for some of a sample's events. Only those that list events need changing."""
    return [
        replace(gate, shape=Membership.of(unpack(shape.words, shape.events)[rows]))
        if isinstance(shape := gate.shape, Membership)
        else gate
        for gate in gates
    ]


def with_numbers(shape: Drawn, numbers: list[float]) -> Drawn:
    """A shape of the same kind from the `numbers` of `_core.Placed`."""
    if isinstance(shape, Ellipse):
        axes = len(shape.centre)
        covariance = np.linalg.inv(np.reshape(numbers[axes:], (axes, axes)))
        rows = ((covariance + covariance.T) / 2).tolist()
        return Ellipse(tuple(numbers[:axes]), tuple(map(tuple, rows)))
    pairs = tuple(zip(numbers[::2], numbers[1::2], strict=True))
    if isinstance(shape, Quadrant):
        x, y = pairs[0] if shape.curly else (pairs[k][not shape.above[k]] for k in (0, 1))
        return replace(shape, dividers=(x, y))
    return Polygon(pairs, shape.resolution) if isinstance(shape, Polygon) else Rectangle(pairs)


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


def counts_on_axes(counts: Floats, axes: int, kept: Sequence[int]) -> Floats:
    """A plot's histograms, likewise: each axis's own, then the joint one of the first two."""
    if list(kept) == list(range(axes)):
        return counts
    marginals = counts[: axes * BINS].reshape(axes, BINS)[list(kept)].ravel()
    if len(kept) == 1:
        return marginals
    return np.concatenate([marginals, counts[axes * BINS :].reshape(CELLS, CELLS).T.ravel()])


def span(gate: Gate, axis: int) -> tuple[float, float]:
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
