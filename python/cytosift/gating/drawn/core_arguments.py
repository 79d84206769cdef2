"""A sample's events and a model's drawings, in the form that the core takes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from cytosift._util.arrays import Floats, Mask
from cytosift.data.header import Header
from cytosift.gates.gate import Dimension, Gate
from cytosift.gates.kernel import Axis, Binding, BoundGate, Parameter
from cytosift.gates.masks import unpack
from cytosift.gates.shapes import Drawn, Ellipse, Membership, Polygon, Quadrant, Rectangle, Shape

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
    """A gate of a panel's tree. Its parent and its axes go by number."""

    parent: int | None
    axes: tuple[int, ...]
    inside: bool
    drawings: list[BoundDrawing]


def bind(
    header: Header,
    values: Floats,
    axes: Sequence[Dimension | None],
    gates: Sequence[Gate],
    binding: Binding | None = None,
) -> tuple[BoundEvents, list[BoundGate]]:
    """Some of a sample's events, and gates for them."""
    drawn_on = (dimension for gate in gates for dimension in gate.dimensions)
    binding = binding or Binding(header, [*filter(None, axes), *drawn_on])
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
