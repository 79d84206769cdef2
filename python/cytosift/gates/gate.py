"""One gate: its place in the tree, what it is drawn on, and its shape."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec

from cytosift.data.spillover import Spillover
from cytosift.gates.shapes import Boolean, GatePath, Shape
from cytosift.gates.transforms import AnyTransform, Linear

Compensation = Spillover | Literal["file"] | None

UNLIMITED = (-math.inf, math.inf)
ON_AXIS = (1e-6, 1 - 1e-6)
"""The limits of a plot that piles off-scale events just within its edges."""


class Ratio(msgspec.Struct, frozen=True):
    """Makes a dimension `a` (x - `b`) / (y - `c`): x is its own channel, y the `denominator`.

    Examples
    --------
    >>> Dimension("FSC-A", "FSC-A", ratio=Ratio("FSC-H")).label
    'FSC-A / FSC-H'
    """

    denominator: str
    a: float = 1.0
    b: float = 0.0
    c: float = 0.0


class Dimension(msgspec.Struct, frozen=True, cache_hash=True):
    """One axis of a gate.

    Attributes
    ----------
    marker, detector
        As $PnS and $PnN. A sample's channel is found by its marker, or else by its detector.
    compensation
        A matrix; "file" for the sample's own; or None for uncompensated values.
    transform
        The scale of the axis.
    limits
        Events beyond these two positions on the axis count as lying on them.
    factor
        What the stored values are multiplied by. It gives time in seconds.
    ratio
        Set where the dimension is the ratio of two channels.

    Examples
    --------
    >>> cd4 = Dimension("CD4", "PE-A", "file", cs.gates.Logicle())
    """

    marker: str
    detector: str
    compensation: Compensation = None
    transform: AnyTransform = Linear()
    limits: tuple[float, float] = UNLIMITED
    factor: float = 1.0
    ratio: Ratio | None = None

    @property
    def label(self) -> str:
        return f"{self.marker} / {self.ratio.denominator}" if self.ratio else self.marker


class Gate(msgspec.Struct, frozen=True):
    """A population, as a part of its parent's events.

    Attributes
    ----------
    name
        What results call it: the last part of its path, or the whole where that is ambiguous.
    path
        The names of its ancestors, then its own.
    dimensions, shape
        What it is drawn on, and what was drawn, in the instrument's units.
    inside
        If not, it holds the parent's events outside the shape.
    helper
        It is no population, and only serves other gates.
    from_template
        It is an unchanged copy of a group's gate, which a person may never have looked at.

    Examples
    --------
    >>> gate = cs.datasets.cytokine_tube(1, "SEB", events=1_000).sample.gate_tree["CD4"]
    >>> gate.kind, gate.path[-2:]
    ('polygon', ('CD3', 'CD4'))
    """

    name: str
    path: GatePath
    dimensions: tuple[Dimension, ...]
    shape: Shape
    inside: bool = True
    helper: bool = False
    from_template: bool = False

    @property
    def kind(self) -> str:
        """Range, rectangle, quadrant, curly quadrant, polygon, ellipse, boolean or mask."""
        return self.shape.kind

    @property
    def parent(self) -> GatePath:
        """The parent's path, which is empty at the top of the tree."""
        return self.path[:-1]

    @property
    def markers(self) -> tuple[str, ...]:
        return tuple(dimension.marker for dimension in self.dimensions)

    @property
    def operands(self) -> tuple[GatePath, ...]:
        """The gates that a Boolean gate combines."""
        shape = self.shape
        return (*shape.operands, *shape.complements) if isinstance(shape, Boolean) else ()

    @property
    def needs(self) -> tuple[GatePath, ...]:
        """The gates that must be applied before it."""
        parent = self.path[:-1]
        above = (parent,) if parent else ()
        return (*above, *self.operands) if type(self.shape) is Boolean else above


def with_needs(gates: Sequence[Gate], paths: Iterable[GatePath]) -> set[GatePath]:
    """Some `paths`, and all that they rest on. `gates` each come after those that they need."""
    needed = set(paths)
    for gate in reversed(gates):
        if gate.path in needed:
            needed.update(gate.needs)
    return needed
