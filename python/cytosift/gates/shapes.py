"""What a gate takes of its parent's events. Coordinates are in the instrument's units."""

import math
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from cytosift._util.arrays import Mask
from cytosift.gates.masks import pack

GatePath = tuple[str, ...]
"""The names of a gate's ancestors, then its own."""
Point = tuple[float, float]


class _Shape(msgspec.Struct, frozen=True, tag=str.lower, tag_field="type"):
    @property
    def kind(self) -> str:
        return type(self).__name__.lower()


class Rectangle(_Shape, frozen=True):
    """Per dimension, the values from the first of its `bounds` up to, and without, the second.

    A bound may be infinite. On one dimension this is a range.

    Examples
    --------
    >>> Rectangle(((500, math.inf),)).kind
    'range'
    """

    bounds: tuple[Point, ...]

    @property
    def kind(self) -> str:
        return "range" if len(self.bounds) == 1 else "rectangle"


class Quadrant(_Shape, frozen=True):
    """One of four gates that share their two `dividers`. `above` says on which side of each.

    The dividers of a `curly` one bend with the spread of bright events, as in FlowJo.

    Examples
    --------
    >>> Quadrant((500, 80), above=(True, False)).bounds
    ((500, inf), (-inf, 80))
    """

    dividers: Point
    above: tuple[bool, bool]
    curly: bool = False

    @property
    def kind(self) -> str:
        return "curly quadrant" if self.curly else "quadrant"

    @property
    def bounds(self) -> tuple[Point, ...]:
        sides = zip(self.dividers, self.above, strict=True)
        return tuple((at, math.inf) if above else (-math.inf, at) for at, above in sides)


class Polygon(_Shape, frozen=True):
    """The events within or on edges that are straight on the gate's axes.

    With a `resolution`, events and `vertices` first go to that many whole channels, as in FlowJo.

    Examples
    --------
    >>> triangle = Polygon(((0, 0), (900, 0), (0, 900)), resolution=256)
    """

    vertices: tuple[Point, ...]
    resolution: int = 0


class Ellipse(_Shape, frozen=True):
    """The events within one Mahalanobis distance of `centre`, in any number of dimensions.

    It is an ellipse only on the gate's axes, so its `covariance` is in positions on those.

    Examples
    --------
    >>> circle = Ellipse((5e4, 8e4), ((0.01, 0), (0, 0.01)))  # its radius is a tenth of the plot
    """

    centre: tuple[float, ...]
    covariance: tuple[tuple[float, ...], ...]

    @property
    def precision(self) -> list[float]:
        """The inverse of the covariance, row after row."""
        return [float(entry) for entry in np.linalg.inv(self.covariance).flat]


class Boolean(_Shape, frozen=True):
    """The events in all of some gates, or in any, as the `operator` says.

    `operands` and `complements` are the paths of those gates. The complements are first inverted.

    Examples
    --------
    >>> only_cd4 = Boolean("and", (("T", "CD4"),), complements=(("T", "CD8"),))
    """

    operator: Literal["and", "or"]
    operands: tuple[GatePath, ...] = ()
    complements: tuple[GatePath, ...] = ()


class Membership(_Shape, frozen=True):
    """Events of one sample that no shape explains. `bits` has one for each of its `events`.

    Examples
    --------
    >>> Membership.of(np.array([True, False, True]))
    Membership(of 3 events)
    """

    bits: bytes
    events: int

    @classmethod
    def of(cls, mask: Mask) -> "Membership":
        """Pack a boolean `mask`.

        Returns
        -------
        Membership
        """
        return cls(pack(mask).tobytes(), len(mask))

    @property
    def kind(self) -> str:
        return "mask"

    @property
    def words(self) -> NDArray[np.uint64]:
        return np.frombuffer(self.bits, np.uint64)

    def __repr__(self) -> str:
        return f"Membership(of {self.events:,} events)"


Drawn = Rectangle | Quadrant | Polygon | Ellipse
Shape = Drawn | Boolean | Membership


def rectangle_or_quadrant(bounds: tuple[Point, ...]) -> Rectangle | Quadrant:
    """FlowJo stores a quadrant as a rectangle that is open on one side of each axis."""
    if len(bounds) != 2 or any(math.isinf(low) == math.isinf(high) for low, high in bounds):
        return Rectangle(bounds)
    (x, right), (y, top) = ((b, False) if math.isinf(a) else (a, True) for a, b in bounds)
    return Quadrant((x, y), (right, top))
