"""A marker's axis: spaced as its prepared values are, and labelled in the instrument's units."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from cytosift._util.arrays import Doubles, Floats
from cytosift._util.names import listing, name_key
from cytosift.errors import MarkerError
from cytosift.prepare.preparation import Preparation

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
# As shares of the axis: the room left around the events, and that which a label needs.
_MARGIN, _LABEL_ROOM = 0.06, 0.15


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

    def ticks(self) -> dict[float, str]:
        """Labels by their place from 0 to 1."""
        from matplotlib.ticker import EngFormatter, MaxNLocator

        powers = {0.0: "0"} | {
            sign * 10.0**k: f"{'−' * (sign < 0)}10{str(k).translate(_RAISED)}"  # noqa: RUF001
            for k in range(12, -3, -1)
            for sign in (1, -1)
        }
        if self.preparation.curved[self.column] and len(ticks := self._placed(powers)) > 1:
            return ticks
        low, high = self.values(np.array([0.0, 1.0]))
        large = max(-low, high) >= 10_000
        text = EngFormatter(sep="") if large else "{:g}".format
        steps = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(low, high)
        return self._placed({value: text(value + 0.0) for value in steps})

    def minor_ticks(self) -> Doubles:
        """The places of the steps within each decade, which show that the axis is not linear."""
        if not self.preparation.curved[self.column]:
            return np.zeros(0)
        first = np.round(np.log10(self.preparation.divisors[self.column]))
        steps = np.outer(10.0 ** (first + np.arange(8)), np.arange(1, 10)).ravel()
        places = self._places(np.concatenate([-steps, steps]))
        return places[(places >= 0) & (places <= 1)]

    def _places(self, values: ArrayLike) -> Doubles:
        prepared = self.preparation.from_instrument(self.column, values)
        return (prepared - self.low) / (self.high - self.low)

    def _placed(self, labels: dict[float, str]) -> dict[float, str]:
        places = self._places(list(labels))
        kept: dict[float, str] = {}
        for place, label in zip(places.tolist(), labels.values(), strict=True):
            if 0 <= place <= 1 and all(abs(place - other) > _LABEL_ROOM for other in kept):
                kept[place] = label
        return dict(sorted(kept.items()))

    def dress(self, ax: "Axes", side: str) -> None:
        """Make this the "x" or "y" axis, whose data are then in the instrument's units."""
        from cytosift.plot.style import literal

        if self.preparation.curved[self.column]:
            ways = self.preparation.from_instrument, self.preparation.to_instrument
            functions = tuple(partial(way, self.column) for way in ways)
            getattr(ax, f"set_{side}scale")("function", functions=functions)
        ticks = self.ticks()
        getattr(ax, f"set_{side}ticks")(self.values(np.array(list(ticks))), list(ticks.values()))
        getattr(ax, f"set_{side}ticks")(self.values(self.minor_ticks()), minor=True)
        limits = tuple(self.values(np.array([0.0, 1.0])))
        ax.set(**{f"{side}lim": limits, f"{side}label": literal(self.marker)})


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
