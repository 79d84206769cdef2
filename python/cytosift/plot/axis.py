"""A marker's axis: spaced as its prepared values are, and labelled in the instrument's units."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from cytosift._util.arrays import Doubles, Floats
from cytosift._util.names import listing, name_key
from cytosift.errors import MarkerError
from cytosift.plot.ticks import Ticks, ticks
from cytosift.prepare.preparation import Preparation

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The room left around the events, as a share of the axis.
_MARGIN = 0.06
_BINS = 64


@dataclass(frozen=True)
class Axis:
    """Column `column` of a preparation's events, from `low` to `high` in prepared values."""

    preparation: Preparation
    column: int
    low: float
    high: float

    @classmethod
    def around(cls, preparation: Preparation, marker: int | str, *sets: Floats) -> "Axis":
        """Wide enough for all but the outliers of each set of prepared events."""
        j = column_of(preparation, marker) if isinstance(marker, str) else marker
        ends = [np.quantile(events[:, j], [0.003, 0.997]) for events in sets if len(events)]
        low, high = float(np.min(ends)), float(np.max(ends))
        margin = _MARGIN * (high - low) or 0.5 + 0.01 * abs(high)
        return cls(preparation, j, low - margin, high + margin)

    @property
    def marker(self) -> str:
        return self.preparation.markers[self.column]

    def shares(self, events: Floats) -> Doubles:
        """Each event's place from 0 to 1. As on a cytometer, outliers lie on the edge."""
        places = (events[:, self.column].astype(np.float64) - self.low) / (self.high - self.low)
        return places.clip(0, 1)

    def values(self, shares: Doubles) -> Doubles:
        """Places from 0 to 1 in the instrument's units."""
        prepared = self.low + shares * (self.high - self.low)
        return self.preparation.to_instrument(self.column, prepared)

    def histogram(self, events: Floats) -> tuple[Doubles, Doubles]:
        """The place of each bin's middle, and its percent of the events, slightly smoothed."""
        percents = np.histogram(self.shares(events), _BINS, (0, 1))[0] * 100 / len(events)
        return (np.arange(_BINS) + 0.5) / _BINS, np.convolve(percents, [0.25, 0.5, 0.25], "same")

    @property
    def limits(self) -> tuple[float, float]:
        """In the instrument's units."""
        low, high = self.values(np.array([0.0, 1.0])).tolist()
        return low, high

    @property
    def ticks(self) -> Ticks:
        return ticks(self._places, *self.limits, self.preparation.curved[self.column])

    def _places(self, values: ArrayLike) -> Doubles:
        prepared = self.preparation.from_instrument(self.column, values)
        return (prepared - self.low) / (self.high - self.low)

    def dress(self, ax: "Axes", side: str) -> None:
        """Make this the "x" or "y" axis, whose data are then in the instrument's units."""
        from cytosift.plot.style import literal

        if self.preparation.curved[self.column]:
            ways = self.preparation.from_instrument, self.preparation.to_instrument
            functions = tuple(partial(way, self.column) for way in ways)
            getattr(ax, f"set_{side}scale")("function", functions=functions)
        labels, minor = self.ticks
        getattr(ax, f"set_{side}ticks")(self.values(np.array(list(labels))), list(labels.values()))
        getattr(ax, f"set_{side}ticks")(self.values(np.array(minor)), minor=True)
        ax.set(**{f"{side}lim": self.limits, f"{side}label": literal(self.marker)})


@dataclass(frozen=True)
class Plane:
    """Two markers against each other."""

    x: Axis
    y: Axis

    @classmethod
    def around(cls, preparation: Preparation, x: int | str, y: int | str, *sets: Floats) -> "Plane":
        return cls(Axis.around(preparation, x, *sets), Axis.around(preparation, y, *sets))

    def dress(self, ax: "Axes") -> None:
        self.x.dress(ax, "x")
        self.y.dress(ax, "y")

    def scatter(self, ax: "Axes", events: Floats, size: float, **style: object) -> None:
        x, y = (axis.values(axis.shares(events)) for axis in (self.x, self.y))
        ax.scatter(x, y, s=size, linewidths=0, rasterized=True, **style)  # type: ignore[arg-type]


def column_of(preparation: Preparation, marker: str) -> int:
    keys = [name_key(name) for name in preparation.markers]
    if name_key(marker) not in keys:
        raise MarkerError(f"There is no marker {marker!r} among {listing(preparation.markers)}.")
    return keys.index(name_key(marker))
