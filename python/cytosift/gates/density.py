"""What a gate's plot shows of a sample: its parent's events, counted on the gate's own axes."""

import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from cytosift import _core
from cytosift._parallel.resources import job
from cytosift._util.arrays import Floats
from cytosift._util.sampling import evenly_spaced
from cytosift.data.channels import is_bookkeeping, is_scatter
from cytosift.data.header import Header
from cytosift.data.sample import Sample
from cytosift.gates.gate import UNLIMITED, Dimension, Gate
from cytosift.gates.grid import BINS, CHANNELS, GridAxis
from cytosift.gates.kernel import Binding, evaluate
from cytosift.gates.masks import PackedMasks, Words, pack, unpack
from cytosift.gates.shapes import Boolean, GatePath, Membership
from cytosift.gates.transforms import AnyTransform, Linear, Logicle
from cytosift.gates.tree import GateTree

Cells = NDArray[np.uint32]

_SUBSAMPLE = 2_000
# Each plot of a pass over the events takes a quarter of a megabyte in every thread.
_PLOTS_PER_PASS = 32
_ROUND = np.outer(10.0 ** np.arange(-3, 10), [1, 1.5, 2, 3, 5, 7]).ravel()
_ROUND_VALUES = np.concatenate([-_ROUND[::-1], [0], _ROUND])


class Density(msgspec.Struct, frozen=True):
    """One plot, which siblings on the same axes share. It is plain data that msgspec can store.

    Attributes
    ----------
    gates, counts
        The paths of its gates, and how many events each holds.
    axes
        One for a histogram, or two.
    events
        How many events the parent holds.
    parent
        Their histogram, as `histograms` gives it.
    members
        That of the gate's own events, where no outline shows them. Otherwise empty.
    """

    gates: tuple[GatePath, ...]
    counts: tuple[int, ...]
    axes: tuple[GridAxis, ...]
    events: int
    parent: bytes
    members: bytes = b""


def densities(sample: Sample, tree: GateTree, masks: PackedMasks | None = None) -> list[Density]:
    """The plots of a tree, each followed by those of its gates' children.

    `masks` are the tree's, if it has been applied already. A Boolean gate that merely combines
    populations has no plot.
    """
    return [density for _, density in plots_of(sample, tree, masks)]


def plots_of(
    sample: Sample,
    tree: GateTree,
    masks: PackedMasks | None = None,
    only: Collection[GatePath] | None = None,
) -> list[tuple[tuple[Dimension, ...], Density]]:
    """As `densities`, with the dimensions of each. `only` asks for the plots of just some gates."""
    own = _Masks.of(sample, tree, masks)
    plots = list(_plots(sample, tree, own, only))
    wanted = []
    for dimensions, (first, *_) in plots:
        wanted.append((own.words[shown_parent(first, tree)], dimensions))
        if not has_outline(first):
            wanted.append((own.words[first.path], dimensions))
    found = iter(histograms(sample, wanted))
    counted = [
        Density(
            tuple(gate.path for gate in gates),
            tuple(own.counts[gate.path] for gate in gates),
            tuple(GridAxis(d.label or d.detector, d.transform) for d in dimensions),
            own.counts[shown_parent(gates[0], tree)],
            next(found),
            b"" if has_outline(gates[0]) else next(found),
        )
        for dimensions, gates in plots
    ]
    return [(dimensions, density) for (dimensions, _), density in zip(plots, counted, strict=True)]


def shown_parent(gate: Gate, tree: GateTree) -> GatePath:
    """A mask is shown within the population above it: helpers between the two explain nothing."""
    parent = gate.parent
    while isinstance(gate.shape, Membership) and parent and tree[parent].helper:
        parent = parent[:-1]
    return parent


def has_outline(gate: Gate) -> bool:
    """Whether one plot can show its whole shape."""
    return not isinstance(gate.shape, Boolean | Membership) and 0 < len(gate.dimensions) <= 2


def histograms(sample: Sample, wanted: Sequence[tuple[Words, Sequence[Dimension]]]) -> list[bytes]:
    """Each mask's events on the grid of one or two dimensions, compressed.

    The cells that hold events are numbered x + 257 y. The steps from one to the next, then their
    counts, are 32-bit numbers whose lowest bytes come first, then their second bytes, and so on.
    """
    packed = []
    for start in range(0, len(wanted), _PLOTS_PER_PASS):
        some = wanted[start : start + _PLOTS_PER_PASS]
        edges = {d: GridAxis("", d.transform).edges for _, dimensions in some for d in dimensions}
        packed += [_packed(*own) for own in _count(sample.header, sample.events, edges, some)]
    return packed


def _packed(cells: Cells, counts: Cells) -> bytes:
    numbers = np.concatenate([cells, counts], dtype="<u4")
    numbers[1 : len(cells)] -= cells[:-1]
    deflate = zlib.compressobj(1, memLevel=6, strategy=zlib.Z_RLE)
    planes = numbers.view(np.uint8).reshape(-1, 4).T.tobytes()
    return deflate.compress(planes) + deflate.flush()


def cells_of(histogram: bytes) -> tuple[Cells, Cells, Cells]:
    """The x and y of each cell that holds events, and its count.

    What lies beyond the top of an axis is put on its last channel, where plots show it.
    """
    planes = np.frombuffer(zlib.decompress(histogram), np.uint8).reshape(4, -1)
    numbers = planes[0].astype(np.uint32)
    for byte in 1, 2, 3:
        numbers |= planes[byte].astype(np.uint32) << np.uint32(8 * byte)
    steps, counts = numbers.reshape(2, -1)
    cells = np.cumsum(steps, dtype=np.uint32)
    y = cells // np.uint32(BINS)
    return np.minimum(cells - y * BINS, CHANNELS - 1), np.minimum(y, CHANNELS - 1), counts


def _count(
    header: Header,
    events: Floats,
    edges: Mapping[Dimension, NDArray[np.float64]],
    wanted: Sequence[tuple[Words, Sequence[Dimension]]],
) -> list[tuple[Cells, Cells]]:
    binding, numbers = Binding(header, edges), {d: k for k, d in enumerate(edges)}
    return _core.gate_histograms(
        job(),
        np.require(events, np.float32, ["C", "A"]),
        binding.parameters,
        [(binding.axes[dimension].parameter, own) for dimension, own in edges.items()],
        [(words, [numbers[d] for d in dimensions]) for words, dimensions in wanted],
    )


@dataclass(frozen=True)
class _Masks:
    """Of every gate by its path, helpers too. The empty path stands for all events."""

    words: dict[GatePath, Words]
    counts: dict[GatePath, int]

    @classmethod
    def of(cls, sample: Sample, tree: GateTree, masks: PackedMasks | None) -> "_Masks":
        events = len(sample.events)
        own = cls({(): pack(np.ones(events, bool))}, {(): events})
        wanted: set[GatePath] = set()
        for gate in reversed(tree.gates):
            if masks is None or gate.helper or gate.name not in masks or gate.path in wanted:
                wanted |= {gate.path, *gate.needs}
            else:
                own._add(gate, masks)
        # Only populations' masks are kept, so helpers are applied as populations.
        gates = [gate for gate in tree.gates if gate.path in wanted]
        if gates := [replace(g, name=str(k), helper=False) for k, g in enumerate(gates)]:
            masks = evaluate(gates, sample.header, sample.events)[0]
            for gate in gates:
                own._add(gate, masks)
        return own

    def _add(self, gate: Gate, masks: PackedMasks) -> None:
        self.words[gate.path], self.counts[gate.path] = (
            masks.words[gate.name],
            masks.counts[gate.name],
        )


def _plots(
    sample: Sample, tree: GateTree, masks: _Masks, only: Collection[GatePath] | None
) -> Iterator[tuple[tuple[Dimension, ...], list[Gate]]]:
    children: dict[GatePath, dict[object, list[Gate]]] = {}
    parents = {gate.parent for gate in tree.gates}
    for gate in tree.gates:
        # A corrected gate may have other limits than its siblings.
        axes = tuple(replace(dimension, limits=UNLIMITED) for dimension in gate.dimensions)
        # The first steps of different populations are no siblings to the eye.
        is_step = gate.helper and gate.path in parents
        key = axes if has_outline(gate) and not is_step else gate.path
        children.setdefault(gate.parent, {}).setdefault(key, []).append(gate)
    waiting = list(children.get((), {}).values())[::-1]
    while waiting:
        gates = waiting.pop()
        waiting += [own for gate in gates for own in children.get(gate.path, {}).values()][::-1]
        first = gates[0]
        combines = first.operands and not any(tree[path].helper for path in first.operands)
        is_idle = combines or (first.helper and isinstance(first.shape, Membership))
        if is_idle if only is None else not any(gate.path in only for gate in gates):
            continue
        dimensions = _drawn_on(first, tree)[:2] or _separating(sample, first, tree, masks)
        # Only these shapes look the same on any scale.
        straight = all(g.kind not in ("polygon", "ellipse", "curly quadrant") for g in gates)
        yield tuple(_with_scale(sample, d, straight) for d in dimensions), gates


def _drawn_on(gate: Gate, tree: GateTree) -> tuple[Dimension, ...]:
    """Its own dimensions, or those of the gates that it combines."""
    through = (d for path in gate.operands for d in _drawn_on(tree[path], tree))
    return tuple({d.label: d for d in (*gate.dimensions, *through)}.values())


def _separating(sample: Sample, gate: Gate, tree: GateTree, masks: _Masks) -> tuple[Dimension, ...]:
    """The two channels in which a gate's events lie farthest from the middle of the parent's."""

    def some(path: GatePath) -> Floats:
        rows = np.flatnonzero(unpack(masks.words[path], len(sample.events)))
        return sample.events[rows[evenly_spaced(len(rows), _SUBSAMPLE)]]

    members, parent = some(gate.path), np.sort(some(shown_parent(gate, tree)), axis=0)
    names = list(zip(sample.header.markers, sample.header.channels, strict=True))

    def distance(j: int) -> float:
        ranks = sum(parent[:, j].searchsorted(members[:, j], side) for side in ("left", "right"))
        return -1 if is_bookkeeping(names[j][1]) else abs(float(np.sum(ranks - len(parent))))

    best = sorted(range(len(names)), key=distance, reverse=True)[:2]
    return tuple(Dimension(*names[j], "file") for j in sorted(best))


def _with_scale(sample: Sample, dimension: Dimension, may_curve: bool) -> Dimension:
    """A dimension that was never given an axis gets one with round ends that holds the events."""
    if dimension.transform != Linear() or dimension.limits != UNLIMITED:
        return dimension
    events = sample.events[evenly_spaced(len(sample.events), _SUBSAMPLE)]
    wanted = [(pack(np.ones(len(events), bool)), [dimension])]
    ((cells, counts),) = _count(sample.header, events, {dimension: _ROUND_VALUES}, wanted)
    if not len(cells):
        return dimension
    ranks = np.cumsum(counts).searchsorted(np.array([0.001, 0.5, 0.999]) * len(events))
    ends = cells[ranks].astype(int).clip(1, len(_ROUND_VALUES) - 2) + np.array([-1, 0, 0])
    low, middle, high = _ROUND_VALUES[ends].tolist()
    scale: AnyTransform = Linear(min(low, 0.0), max(high, 0.0))
    if may_curve and high >= 5_000 and middle < high / 10 and not is_scatter(dimension.detector):
        scale = Logicle(max(high, Logicle().top), 1.0)
    return replace(dimension, transform=scale)
