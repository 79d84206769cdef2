"""Axes: between the instrument's values and their positions, which run from 0 to 1 on a plot."""

from functools import lru_cache

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from cytosift import _core
from cytosift._util.arrays import Doubles


class Transform(msgspec.Struct, frozen=True, cache_hash=True, tag=str.lower, tag_field="kind"):
    """The scale of an axis: `Linear`, `Log`, `Arcsinh`, `Logicle`, `Hyperlog` or `Biex`.

    Examples
    --------
    >>> Log(offset=1, decades=4).forward([10, 1000])
    array([0.25, 0.75])
    >>> Linear(0, 1000).inverse([0.5])
    array([500.])
    """

    @property
    def kind(self) -> str:
        return type(self).__name__.lower()

    @property
    def curve(self) -> _core.Curve:
        """What the kernels use. Raises `DataError` if the parameters make no rising curve."""
        return _curve(self)

    def forward(self, values: ArrayLike) -> Doubles:
        """Place `values`, which are in the instrument's units, on the axis.

        Returns
        -------
        numpy.ndarray
            Their positions, in the same shape.
        """
        given = np.asarray(values, np.float64)
        return self.curve.forward(given.ravel()).reshape(given.shape)

    def inverse(self, positions: ArrayLike) -> Doubles:
        """Undo `forward`, for these `positions`.

        Returns
        -------
        numpy.ndarray
            Their values, in the instrument's units.
        """
        given = np.asarray(positions, np.float64)
        return self.curve.inverse(given.ravel()).reshape(given.shape)


class Linear(Transform, frozen=True):
    """From the value `low` to the value `high`.

    Examples
    --------
    >>> Linear(0, 1000).forward([250])
    array([0.25])
    """

    low: float = 0.0
    high: float = 262_144.0


class Log(Transform, frozen=True):
    """So many `decades` from the value `offset` up. Zero and less lie at minus infinity.

    Examples
    --------
    >>> Log(offset=1, decades=4).forward([100, 0])
    array([ 0.5, -inf])
    """

    offset: float = 1.0
    decades: float = 5.0


class Arcsinh(Transform, frozen=True):
    """Gating-ML's fasinh: T is `top`, M is `decades`, and A is `negative_decades`.

    Examples
    --------
    >>> Arcsinh(top=1000, decades=3, negative_decades=1).forward([0, 1000])
    array([0.25, 1.  ])
    """

    top: float = 262_144.0
    decades: float = 4.5
    negative_decades: float = 0.0


class Logicle(Transform, frozen=True):
    """Parks and Moore's scale: T is `top`, W `width`, M `decades`, and A `negative_decades`.

    Examples
    --------
    >>> Logicle(top=10_000, width=1, decades=4).forward([0, 10_000])
    array([0.25, 1.  ])
    """

    top: float = 262_144.0
    width: float = 0.5
    decades: float = 4.5
    negative_decades: float = 0.0


class Hyperlog(Transform, frozen=True):
    """Bagwell's scale: T is `top`, W `width`, M `decades`, and A `negative_decades`.

    Examples
    --------
    >>> Hyperlog(top=10_000, width=1, decades=4).forward([0, 10_000])
    array([0.25, 1.  ])
    """

    top: float = 262_144.0
    width: float = 0.5
    decades: float = 4.5
    negative_decades: float = 0.0


class Biex(Transform, frozen=True):
    """FlowJo's biexponential scale, up to the value `top`.

    `positive_decades`, `negative_decades` and `width_basis` are the settings that FlowJo shows.

    Examples
    --------
    >>> Biex(width_basis=-100).forward([0, 1000]).round(2)
    array([0.23, 0.39])
    """

    top: float = 262_144.0
    positive_decades: float = 4.418539922
    negative_decades: float = 0.0
    width_basis: float = -100.0


AnyTransform = Linear | Log | Arcsinh | Logicle | Hyperlog | Biex


@lru_cache(512)
def _curve(transform: Transform) -> _core.Curve:
    return _core.Curve(transform.kind, msgspec.structs.astuple(transform))
