"""Where ticks and dots stand along an axis, for every kind of plot. Places run from 0 to 1."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cytosift._util.arrays import Doubles, Indices
from cytosift.gates.grid import CHANNELS, GridAxis
from cytosift.gates.transforms import Linear

Placing = Callable[[ArrayLike], Doubles]
"""From values to their places."""

_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_MINUS = "\N{MINUS SIGN}"
_POWERS = {0.0: "0"} | {
    sign * 10.0**k: f"{_MINUS if sign < 0 else ''}10{str(k).translate(_RAISED)}"
    for k in range(12, -3, -1)
    for sign in (1, -1)
}
# As shares of the axis: the room that a label needs, and that which a decade's steps need.
_LABEL_ROOM, _DECADE_ROOM = 0.105, 0.045


class Ticks(NamedTuple):
    """Labels by their places, and the places of the steps between them."""

    labels: dict[float, str]
    minor: list[float]


def ticks(placing: Placing, low: float, high: float, curved: bool) -> Ticks:
    """For an axis from the value `low` to `high`: decades if it is `curved`, or else even steps."""
    if curved and len(labels := _placed(placing, _POWERS)) > 1:
        steps = np.outer(10.0 ** np.arange(-2, 10), np.arange(1, 11))
        with np.errstate(invalid="ignore"):
            decades = placing(np.concatenate([-steps, steps]))
            wide = abs(decades[:, -1] - decades[:, 0]) > _DECADE_ROOM
        return Ticks(labels, _within(decades[wide, :-1].ravel()))
    step = round_step((high - low) / 6)
    unit, suffix = next(u for u in ((1e6, "M"), (1e3, "K"), (1, "")) if u[0] <= max(step, 1))
    values = np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step + 0.0
    texts = {v: f"{v / unit:g}{suffix}".replace("-", _MINUS) if v else "0" for v in values.tolist()}
    minor = np.arange(math.floor(low / step) * 5, math.ceil(high / step) * 5) * step / 5
    return Ticks(_placed(placing, texts), _within(placing(minor)))


def grid_ticks(axis: GridAxis) -> Ticks:
    low, high = axis.values([0, CHANNELS]).tolist()
    curved = not isinstance(axis.transform, Linear)
    return ticks(lambda values: axis.places(values) / CHANNELS, low, high, curved)


def count_ticks(counts: Doubles) -> tuple[float, float, list[int]]:
    """The two ends and the ticks of an axis that is logarithmic, but has room for zero."""
    low, high = counts.min(initial=np.inf), counts.max(initial=1) * 1.5 + 1
    low = low / 1.5 if 3 <= low < high else -0.3
    span = high / max(low, 1)
    multiples = (1,) if span > 60 else (1, 2, 5) if span > 6 else (1, 2, 3, 5, 7)
    steps = [0, *(m * 10**k for k in range(9) for m in multiples)]
    return low, high, [step for step in steps if low <= step <= high]


def round_step(least: float) -> float:
    """The smallest of 1, 2 and 5 times a power of ten that is not below `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(multiple * power for multiple in (1, 2, 5, 10) if multiple * power >= least)


def dot_offsets(groups: Indices, partners: Indices | None = None) -> Doubles:
    """How far each dot stands from the middle of its group, which is 1 wide.

    Dots with the same number in `partners`, other than -1, stand alike in their groups.
    """
    order = np.argsort(groups, kind="stable")
    turns = np.empty(len(groups), np.int64)
    turns[order] = np.arange(len(groups)) - groups[order].searchsorted(groups[order])
    if partners is not None:
        turns = np.where(partners >= 0, partners, turns)
    # Steps of the golden ratio spread the dots evenly, and the same way every time.
    offsets: Doubles = 0.5 * ((0.5 + turns * 0.618) % 1 - 0.5)
    return offsets


def _within(places: Doubles) -> list[float]:
    return [place for place in places.tolist() if 0 <= place <= 1]


def _placed(placing: Placing, labels: Mapping[float, str]) -> dict[float, str]:
    """Those that fit, the earlier ones first."""
    kept: dict[float, str] = {}
    for place, label in zip(placing(list(labels)).tolist(), labels.values(), strict=True):
        if 0 <= place <= 1 and all(abs(place - other) > _LABEL_ROOM for other in kept):
            kept[place] = label
    return dict(sorted(kept.items()))
