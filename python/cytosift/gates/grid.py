"""A plot's axis, divided into the 256 channels on which FlowJo counts."""

from functools import lru_cache

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from cytosift._util.arrays import Doubles
from cytosift.gates.transforms import AnyTransform, Biex

CHANNELS = 256
BINS = CHANNELS + 1
"""What lies beyond the top of a biex axis has a channel of its own."""


class GridAxis(msgspec.Struct, frozen=True):
    """Places on it run from 0 to 256, and channel c holds those from c up to c + 1."""

    label: str
    transform: AnyTransform

    def places(self, values: ArrayLike) -> Doubles:
        """Where `values`, in the instrument's units, lie."""
        return self.transform.forward(values) * CHANNELS - _start(self.transform)

    def values(self, places: ArrayLike) -> Doubles:
        """The inverse of `places`."""
        return self.transform.inverse((np.asarray(places) + _start(self.transform)) / CHANNELS)

    @property
    def edges(self) -> Doubles:
        """The value at which each channel but the first begins."""
        return _edges(self.transform)


def _start(transform: AnyTransform) -> float:
    """FlowJo rounds to the nearest channel, but down on a biex axis."""
    return 0.0 if isinstance(transform, Biex) else -0.5


@lru_cache(512)
def _edges(transform: AnyTransform) -> Doubles:
    last = CHANNELS if isinstance(transform, Biex) else CHANNELS - 1
    return GridAxis("", transform).values(np.arange(1, last + 1))
