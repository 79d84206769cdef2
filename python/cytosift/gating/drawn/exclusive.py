"""Which sibling gates were drawn apart, and so must stay apart when they are moved."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from cytosift.data.sample import Sample
from cytosift.gates.gate import Dimension, Gate
from cytosift.gates.kernel import evaluate
from cytosift.gates.shapes import Ellipse, Polygon
from cytosift.gating.drawn.panel_gates import PanelGate

# Two shapes are apart if they share at most this much of the smaller, as when their edges touch.
_SLIVER = 0.01
_POINTS, _MOST_FILES = 96, 8


class Family(NamedTuple):
    """Siblings on one plot, by their numbers, and the pairs that no gated file lets overlap."""

    members: list[int]
    pairs: set[tuple[int, int]]


def exclusive_families(
    gates: Sequence[PanelGate], axes: Sequence[Dimension | None]
) -> list[Family]:
    """For each plot on two axes. A gate on one of the two belongs to that plot as well."""
    plots: dict[tuple[int | None, frozenset[int]], list[int]] = {}
    for i, own in enumerate(gates):
        gate = own.choices[0]
        if own.axes and gate.inside and not gate.helper and not own.timed:
            plots.setdefault((own.parent, frozenset(own.axes)), []).append(i)
    families = []
    for (parent, plot), members in plots.items():
        if len(plot) == 2:
            ranges = (i for axis in plot for i in plots.get((parent, frozenset([axis])), ()))
            siblings = {i: gates[i] for i in sorted([*members, *ranges])}
            if pairs := set(_pairs(siblings, [*filter(None, (axes[k] for k in plot))])):
                families.append(Family(sorted({i for pair in pairs for i in pair}), pairs))
    return families


def _pairs(gates: dict[int, PanelGate], axes: Sequence[Dimension]) -> Iterator[tuple[int, int]]:
    """Rectangles and quadrants on the same axes, from the same files, need no check.

    A warp keeps their sides in order.
    """
    drawn = {
        i: {drawing.file: gate for drawing, gate in zip(own.drawings, own.choices, strict=True)}
        for i, own in gates.items()
    }
    slanted = {
        i: {file for file, gate in own.items() if isinstance(gate.shape, Polygon | Ellipse)}
        for i, own in drawn.items()
    }

    @cache
    def areas(file: int) -> dict[int, int]:
        return _areas({i: own[file] for i, own in drawn.items() if file in own}, axes)

    for (a, first), (b, second) in combinations(gates.items(), 2):
        same_files = drawn[a].keys() == drawn[b].keys()
        if first.axes == second.axes:
            at_risk = len(first.axes) == 2 and bool(slanted[a] or slanted[b] or not same_files)
        else:
            # A gate that a person moved alone, on a plot of its own, may be meant to overlap.
            at_risk = same_files and 2 in (len(first.axes), len(second.axes))
        both = [*islice(filter(drawn[b].__contains__, drawn[a]), _MOST_FILES)] if at_risk else []
        if both and all(_apart(areas(file)[a], areas(file)[b]) for file in both):
            yield a, b


def _areas(gates: dict[int, Gate], axes: Sequence[Dimension]) -> dict[int, int]:
    """What each gate holds of points that lie evenly all over the plot, as a bit per point."""
    steps = (np.arange(_POINTS) + 0.37) / _POINTS
    columns = np.meshgrid(*(axis.transform.inverse(steps) for axis in axes))
    sample = Sample(np.column_stack([column.ravel() for column in columns]), ["x", "y"])
    names = dict(zip((axis.detector for axis in axes), "xy", strict=True))

    def plain(drawn: Dimension) -> Dimension:
        name = names[drawn.detector]
        return Dimension(name, name, None, drawn.transform, drawn.limits)

    alone = [
        Gate(str(i), (str(i),), tuple(map(plain, gate.dimensions)), gate.shape)
        for i, gate in gates.items()
    ]
    words = evaluate(alone, sample.header, sample.events)[0].words
    return {i: int.from_bytes(words[str(i)].tobytes()) for i in gates}


def _apart(first: int, second: int) -> bool:
    if not (first and second):
        return False
    shared = first & second
    return not shared or shared.bit_count() <= _SLIVER * min(first.bit_count(), second.bit_count())
