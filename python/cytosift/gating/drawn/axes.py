"""One axis for each marker, on which all files' events and gates are compared."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as changed

import numpy as np
from msgspec.structs import replace

from cytosift._util.arrays import Doubles, Floats
from cytosift._util.names import name_key, without_prefix
from cytosift._util.sampling import evenly_spaced
from cytosift.data.channels import is_clock, is_scatter
from cytosift.data.header import Header
from cytosift.data.spillover import Spillover
from cytosift.gates.gate import UNLIMITED, Dimension
from cytosift.gates.kernel import Binding, column_of, parts_of
from cytosift.gates.shapes import Point
from cytosift.gates.transforms import AnyTransform, Arcsinh, Linear
from cytosift.similarity.warp import BINS

# A gate's own axis serves unless another spreads the events over this many times as many bins.
_BETTER_SPREAD = 2.5
_SCATTER_DECADES = 1.7
_EVENTS = 5_000


@dataclass(eq=False)
class SharedAxis:
    """A marker as the gated files spell it. Each spelling has the axis's scale and compensation."""

    spellings: list[Dimension] = field(default_factory=list)

    @property
    def marker(self) -> str:
        return self.spellings[0].label or self.spellings[0].detector

    def in_sample(self, header: Header) -> Dimension | None:
        """The axis under this sample's names, if it has the marker."""
        for spelling in self.spellings:
            column, *others = (column_of(part, header) for part in parts_of(spelling))
            if column is not None and None not in others:
                marker = without_prefix(header.markers[column])
                return replace(spelling, marker=marker, detector=header.channels[column])
        return None

    def rescale(self, header: Header, events: Floats, gates: Sequence[Point]) -> None:
        """Replace a linear scale if it is of scatter, or if a gated file's events crowd on it.

        `gates` has the range of each gate on this axis, which must show on it too.
        """
        drawn = self.spellings[0].transform
        if not isinstance(drawn, Linear):
            return
        values = values_on(self.spellings[0], header, events[evenly_spaced(len(events), _EVENTS)])
        # Of a gate's two sides, the one that is nearer to zero parts the events.
        cuts = [cut for ends in gates if np.isfinite(cut := min(ends, key=abs))]
        if not len(values := values[np.isfinite(values)]):
            return
        best = max(_scales_for(values, cuts), key=lambda own: _spread(own, values), default=drawn)
        top = 2 * max([float(np.quantile(values, 0.998)), *cuts])
        if is_scatter(self.spellings[0].detector) and top > 0:
            # On this scale a change of gain is a shift, which a warp follows best.
            best = Arcsinh(top, _SCATTER_DECADES, 0.1)
        elif _spread(best, values) <= _BETTER_SPREAD * _spread(drawn, values):
            return
        self.spellings = [replace(own, transform=best) for own in self.spellings]


def is_time(dimension: Dimension) -> bool:
    return is_clock(dimension.marker) or is_clock(dimension.detector)


def as_gated(header: Header) -> Header:
    """With the commonest matrix of its gates as its compensation, unless some use the file's."""
    gates = header.gate_tree.gates if header.gate_tree else ()
    used = Counter(d.compensation for gate in gates for d in gate.dimensions if d.compensation)
    matrix = max(used, key=used.__getitem__, default=None)
    if isinstance(matrix, Spillover) and "file" not in used:
        return changed(header, compensation=matrix)
    return header


def number_axes(
    axes: list[SharedAxis], header: Header, dimensions: Iterable[Dimension]
) -> dict[Dimension, int]:
    """Each dimension's place among `axes`, which gain those that are new. Time is at -1."""
    numbers: dict[Dimension, int] = {}
    header = as_gated(header)
    found = [axis.in_sample(header) for axis in axes]
    for dimension in dimensions:
        if dimension in numbers or is_time(dimension):
            numbers.setdefault(dimension, -1)
            continue
        own = _portable(dimension, header)
        number = next((k for k, other in enumerate(found) if _same(own, other, header)), len(axes))
        if number == len(axes):
            axes.append(SharedAxis([own]))
            found.append(own)
        spelling = replace(own, transform=axes[number].spellings[0].transform)
        if spelling not in axes[number].spellings:
            axes[number].spellings.append(spelling)
        numbers[dimension] = number
    return numbers


def in_sample(
    axes: Sequence[SharedAxis], header: Header, matrix: Spillover | None
) -> list[Dimension | None]:
    """Each axis that a sample has, compensated by `matrix` where that is not the sample's own."""
    found = [axis.in_sample(header) for axis in axes]
    if matrix is None or matrix == (header.compensation or header.spillover):
        return found
    return [
        d and (replace(d, compensation=matrix) if d.compensation == "file" else d) for d in found
    ]


def _portable(dimension: Dimension, header: Header) -> Dimension:
    """With "file" for this file's matrix, so that another file gets its own."""
    own = header.compensation or header.spillover
    mixed = {name_key(channel) for channel in own.channels} if own and own.fingerprint else set()
    unmixed = dimension.compensation is None and name_key(dimension.detector) not in mixed
    if unmixed or dimension.compensation == own:
        dimension = replace(dimension, compensation="file")
    return replace(dimension, limits=UNLIMITED)


def _same(first: Dimension, second: Dimension | None, header: Header) -> bool:
    return (
        second is not None
        and (first.compensation, first.ratio) == (second.compensation, second.ratio)
        and column_of(first, header) == column_of(second, header)
    )


def values_on(dimension: Dimension, header: Header, events: Floats) -> Doubles:
    binding = Binding(header, [dimension])
    sums = [sum(w * events[:, j].astype(float) for j, w in p.terms) for p in binding.parameters]
    if ratio := dimension.ratio:
        with np.errstate(all="ignore"):
            return np.asarray(ratio.a * (sums[0] - ratio.b) / (sums[-2] - ratio.c))
    return np.asarray(sums[0])


def _scales_for(values: Doubles, cuts: Sequence[float]) -> list[AnyTransform]:
    """A linear and a logarithmic scale that hold these values and cuts, with room for drift."""
    low, small, high = np.quantile(values, [0.002, 0.25, 0.998]).tolist()
    low, high = min([low, *cuts]), max([high, *cuts])
    if not high > low:
        return []
    scales: list[AnyTransform] = [Linear(low - (high - low) / 4, high + (high - low) / 4)]
    if high > 0:
        cofactor = max(abs(small), abs(low) / 2, high / 3_000)
        reach = np.arcsinh(np.array([4 * high, max(-3 * low, 2 * cofactor)]) / cofactor)
        scales.append(Arcsinh(4 * high, *(reach / np.log(10)).tolist()))
    return scales


def _spread(scale: AnyTransform, values: Doubles) -> float:
    """Over how many bins the values lie, in effect: the exponential of their entropy."""
    bins = np.clip(scale.forward(values) * BINS, 0, BINS - 1).astype(np.intp)
    shares = np.unique(bins, return_counts=True)[1] / len(values)
    return float(np.exp(-(shares * np.log(shares)).sum()))
