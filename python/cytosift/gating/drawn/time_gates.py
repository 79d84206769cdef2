"""A time gate belongs to its own acquisition. In a new file it keeps the steady stretches."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from cytosift._util.arrays import Floats, Mask
from cytosift.data import keywords as fcs
from cytosift.data.header import Header
from cytosift.data.sample import Sample
from cytosift.gates.gate import UNLIMITED, Dimension, Gate
from cytosift.gates.kernel import column_of, evaluate
from cytosift.gates.shapes import Boolean, Point, Polygon, Rectangle
from cytosift.gates.transforms import Linear
from cytosift.gating.drawn.axes import is_time
from cytosift.gating.drawn.projection import on_axes, span

# The acquisition is cut into up to so many slices, with at least so many events in each.
_SLICES, _SLICE_EVENTS, _LOOKED_AT = 100, 100, 20_000
# The quantiles of each channel that are watched. Air spreads the values and may leave the median.
# With each, the standard errors by which chance may move the share above it; a small one is skewed.
_LEVELS = {0.5: 5.0, 0.9: 6.0}
# In a steady slice, that share is also allowed this many standard deviations of one event. And
# events come within this factor of the usual rate.
_MOST_SHIFT, _MOST_RATE = 0.3, 3.0
# With more than this share of the slices unsteady, there is no telling which are sound.
_MOST_UNSTEADY = 0.4


class TimeRole(NamedTuple):
    """What a time gate is for.

    Attributes
    ----------
    excluded
        It was drawn around what is to be left out.
    period
        Its part of any acquisition, in the gate's units. Siblings that share no time divide the
        acquisition halfway between their windows, and so stay exclusive.
    """

    excluded: bool
    period: Point

    @classmethod
    def of(cls, gate: Gate, gates: Sequence[Gate]) -> "TimeRole":
        """Of one of a gated file's `gates`."""
        excluded, (start, end) = _excludes(gate, gates), _window(gate)[1]
        others = [_window(g)[1] for g in _apart(gate, gates) if _excludes(g, gates) == excluded]
        before = max((high for _, high in others if high <= start), default=-np.inf)
        after = min((low for low, _ in others if low >= end), default=np.inf)
        return cls(excluded, ((before + start) / 2, (end + after) / 2))


@dataclass(frozen=True)
class Flow:
    """One acquisition. `steady` and `unsteady` stretches are on its `clock`, in seconds."""

    clock: Dimension
    steady: list[Point]
    unsteady: list[Point]
    kept: Mask
    erratic: bool

    @classmethod
    def of(
        cls, drawn: Dimension, sample: Sample, values: Floats, channels: Sequence[int]
    ) -> "Flow | None":
        """From evenly spaced `values` of a sample, judged on `channels`. None without a clock."""
        header = sample.header
        if (column := column_of(drawn, header)) is None:
            return None
        ticks = values[:, column]
        step = -(-len(values) // _LOOKED_AT)
        starts, unsteady = _slices(ticks[::step], values[::step][:, list(channels)])
        erratic = bool(unsteady.mean() > _MOST_UNSTEADY)
        unsteady &= not erratic
        changes = np.flatnonzero(np.diff(unsteady)) + 1
        every = sample.events[:, column]
        first, last = min(float(every.min()), 0.0), float(every.max())
        if not np.isfinite([first, last]).all():
            return None
        room = max(0.02 * (last - first), 1.0)
        edges = np.array([first - room, *starts[changes], last + room])
        odd = unsteady[[0, *changes]]
        factor = fcs.time_step(header.keywords)
        stretches = list(pairwise((edges * factor).tolist()))
        names = header.markers[column], header.channels[column]
        scale = Linear(first * factor, (last + room) * factor)
        return cls(
            Dimension(*names, None, scale, UNLIMITED, factor),
            [stretch for stretch, bad in zip(stretches, odd, strict=True) if not bad],
            [stretch for stretch, bad in zip(stretches, odd, strict=True) if bad],
            ~odd[np.searchsorted(edges[1:-1], ticks, "right")],
            erratic,
        )

    def gates(self, drawn: Gate, placed: Gate, role: TimeRole) -> list[Gate]:
        """The gate for this acquisition, after the helpers that it needs for several stretches.

        `placed` has its bounds on any other axis. An excluded gate holds the bad stretches.
        """
        at = _window(drawn)[0]
        dimensions = (*placed.dimensions[:at], self.clock, *placed.dimensions[at:])
        others = placed.shape.bounds if isinstance(placed.shape, Rectangle) else ()
        unit = self.clock.factor if drawn.dimensions[at].factor == 1 else 1.0
        start, end = (unit * limit for limit in role.period)
        whole = self.unsteady if role.excluded else self.steady
        stretches = [(max(a, start), min(b, end)) for a, b in whole if a < end and b > start]
        gates = []
        for stretch in stretches or [(self.steady[-1][1],) * 2]:
            shape: Rectangle | Polygon = Rectangle((*others[:at], stretch, *others[at:]))
            if isinstance(drawn.shape, Polygon) and others:
                (left, right), (low, high) = shape.bounds  # type: ignore[union-attr]
                shape = Polygon(((left, low), (right, low), (right, high), (left, high)))
            gates.append(replace(placed, dimensions=dimensions, shape=shape, inside=drawn.inside))
        if len(gates) == 1:
            return gates
        names = [f"{placed.path[-1]}, stretch {k + 1}" for k in range(len(gates))]
        parts = [
            replace(gate, name=name, path=(*placed.parent, name), inside=True, helper=True)
            for name, gate in zip(names, gates, strict=True)
        ]
        either = Boolean("or", tuple(part.path for part in parts))
        return [*parts, replace(gates[0], dimensions=(), shape=either)]


def on_time(gate: Gate) -> bool:
    return any(map(is_time, gate.dimensions))


def _window(gate: Gate) -> tuple[int, Point]:
    """Which of a gate's axes is time, and its range there."""
    at = [*map(is_time, gate.dimensions)].index(True)
    return at, span(gate, at)


def _apart(gate: Gate, gates: Sequence[Gate]) -> list[Gate]:
    """The siblings that share no time with a gate."""
    start, end = _window(gate)[1]
    siblings = (g for g in gates if g.parent == gate.parent and g.inside and on_time(g))
    found = [g for g in siblings if _window(g)[1][0] >= end or _window(g)[1][1] <= start]
    return found if gate.inside else []


def _use(gate: Gate, gates: Sequence[Gate]) -> int:
    """How many gates rest on a gate's events, less those that rest on the events outside it."""
    use = sum(gate.path == other.path[: len(gate.path)] for other in gates) - 1
    for other in gates:
        if isinstance(shape := other.shape, Boolean) and gate.path in other.operands:
            theirs = _use(other, gates) or int(not _is_operand(other, gates))
            use += -theirs if (gate.path in shape.complements) == other.inside else theirs
    return use


def _is_operand(gate: Gate, gates: Sequence[Gate]) -> bool:
    return any(gate.path in other.operands for other in gates)


def _excludes(gate: Gate, gates: Sequence[Gate]) -> bool:
    """Whether a gate was drawn around what is to be left out."""
    if use := _use(gate, gates):
        return (use < 0) == gate.inside
    return not gate.inside or any(_use(other, gates) > 0 for other in _apart(gate, gates))


def rows_in_windows(gates: Sequence[Gate], header: Header, values: Floats) -> Mask | slice:
    """The events of a gated file that its time gates keep, since the others teach nothing."""
    timed = [gate for gate in gates if on_time(gate)]
    if not timed:
        return slice(None)
    kept, dropped = np.zeros(len(values), bool), np.zeros(len(values), bool)
    for gate in timed:
        window = on_axes(gate, [_window(gate)[0]])
        alone = replace(window, path=("",), inside=True, helper=False)
        mask = evaluate([alone], header, values)[0][gate.name]
        (dropped if _excludes(gate, gates) else kept)[mask] = True
    rows = (kept if kept.any() else ~kept) & ~dropped
    return rows if rows.any() else slice(None)


def _slices(ticks: Floats, signals: Floats) -> tuple[Floats, Mask]:
    """Slices of equally many events: when each starts, and whether it is unsteady."""
    count = min(_SLICES, len(ticks) // _SLICE_EVENTS)
    if count < 5:
        return ticks[:1], np.zeros(1, bool)
    order = np.argsort(ticks, kind="stable")
    size = len(ticks) // count
    times = ticks[order[: count * size]].reshape(count, size)
    shifted = _shifted(signals[order[: count * size]].reshape(count, size, -1))
    # The middle half of a slice, so that one pause does not make it slow.
    lengths = np.diff(times[:, [size // 4, size // 2, 3 * size // 4]], axis=1)
    usual, tick = np.median(lengths), np.diff(np.unique(times[count // 2])).min(initial=np.inf)
    timed = usual > 2 * tick
    uneven = (lengths.min(1) > _MOST_RATE * usual) | (_MOST_RATE * (lengths.max(1) + tick) < usual)
    unsteady = shifted | (uneven & timed)
    # A clog begins and ends within a slice; and one steady slice between two bad ones is suspect.
    lasting = np.convolve(unsteady[1:] & unsteady[:-1], [1, 1]) > 0
    unsteady |= np.convolve(lasting, [1, 0, 1], "same") > 0
    return times[:, 0], unsteady


def _shifted(slices: Floats) -> Mask:
    """Of (slices, events, channels), the slices with an unusual share of high values."""
    count, size, channels = slices.shape
    some = np.sort(slices.reshape(count * size, channels)[:: count * size // 1_000 + 1], axis=0)
    shifted = np.zeros(count, bool)
    for level, chance in _LEVELS.items():
        above = slices > some[int(level * len(some))]
        shares = np.einsum("ijk->ik", above, dtype=np.float32) / size
        shifts = np.abs(shares - np.median(shares, axis=0)).max(axis=1, initial=0)
        shifted |= shifts > (level * (1 - level)) ** 0.5 * max(_MOST_SHIFT, chance / size**0.5)
    return shifted
