"""One sample's plots as the pages' script takes them, made once and then only joined."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np

from cytosift._util.arrays import Floats
from cytosift.data.sample import Sample
from cytosift.data.spillover import Spillover
from cytosift.gates.density import Density, histograms
from cytosift.gates.gate import Dimension, Gate
from cytosift.gates.grid import BINS, CHANNELS, GridAxis
from cytosift.gates.masks import pack
from cytosift.gates.shapes import GatePath, Quadrant
from cytosift.gates.transforms import AnyTransform, Linear
from cytosift.gates.tree import GateTree
from cytosift.io.corrections import SavedAxis, SavedMatrix
from cytosift.plot.axis import Plane
from cytosift.plot.colors import BACKGROUND, MEMBERS, PSEUDOCOLOR
from cytosift.plot.outlines import outlines, parent_title
from cytosift.plot.ticks import Ticks, grid_ticks

# A page can load a file from the disk only as a script.
_CALL, _END = b"receiveSample(", b");\n"


class PlottedGate(NamedTuple):
    """`key` finds it in every sample; `population` is the one that it is, or helps to define."""

    key: str
    path: GatePath
    name: str
    population: str


class PlotIndex(msgspec.Struct):
    """What a page needs to know of a sample before it loads its plots.

    Attributes
    ----------
    plots
        The gates of each plot.
    scales
        The transforms of the axes, as JSON.
    nearest
        The gated files that are most like it, nearest first.
    """

    events: int
    plots: list[list[PlottedGate]]
    scales: list[str]
    nearest: Sequence[str] = ()


def sample_plots(
    name: str,
    events: int,
    tree: GateTree,
    densities: Sequence[Density],
    additions: Iterable[Mapping[str, Any]] = (),
) -> tuple[bytes, PlotIndex]:
    """A sample's plots as JSON. `additions` are further fields for each plot in turn."""
    numbers = {gate.path: number for number, gate in enumerate(tree.gates)}
    needs: dict[GatePath, set[int]] = {(): set()}
    for gate in tree.gates:
        needs[gate.path] = {numbers[gate.path]}.union(*(needs[path] for path in gate.needs))
    populations = {gate.path: gate.name for gate in tree.values()}
    for gate in reversed(tree.gates):
        for path in gate.needs:
            populations.setdefault(path, populations.get(gate.path, ""))
    matrices: list[Spillover] = []
    plots = [_plot(density, tree, numbers, needs, matrices) for density in densities]
    for plot, more in zip(plots, additions, strict=False):
        plot.update(more)
    saved = [SavedMatrix.of(matrix) for matrix in matrices]
    index = PlotIndex(
        events,
        [
            [PlottedGate(_gate_key(tree[p]), p, tree[p].name, populations.get(p, "")) for p in own]
            for own in (density.gates for density in densities)
        ],
        list({_scale_key(axis.transform): 0 for density in densities for axis in density.axes}),
    )
    return script_json({"name": name, "matrices": saved, "plots": plots}), index


def overlay_plot(
    title: str, plane: Plane, background: Floats, layers: Mapping[str, Floats]
) -> bytes:
    """As `sample_plots`, for one plot of prepared events, with `layers` by colour on top."""
    axes = [plane.x] if plane.x.column == plane.y.column else [plane.x, plane.y]
    parts, names = [background, *layers.values()], ["x", "y"][: len(axes)]
    events = np.concatenate(parts)
    places = Sample(np.column_stack([axis.shares(events) for axis in axes]), names)
    part_of = np.arange(len(parts)).repeat([len(part) for part in parts])
    dimensions = [Dimension(name, name, None, Linear(0, 1)) for name in names]
    base, *rest = histograms(places, [(pack(part_of == k), dimensions) for k in range(len(parts))])
    plot = {
        "parent": title,
        "axes": [{"label": axis.marker, **_ticks(axis.ticks)} for axis in axes],
        "density": base,
        "layers": [{"density": own, "color": c} for c, own in zip(layers, rest, strict=True)],
        "gates": [],
    }
    return script_json({"name": title, "plots": [plot]})


def as_script(plots: bytes) -> bytes:
    return _CALL + plots + _END


def from_script(script: bytes) -> bytes:
    return script[len(_CALL) : -len(_END)]


def script_json(value: object) -> bytes:
    """JSON in which no name can end the element that holds it."""
    try:
        text = msgspec.json.encode(value)
    except UnicodeEncodeError:
        # A file's name may hold bytes that are no text.
        text = json.dumps(msgspec.to_builtins(value)).encode()
    return text.replace(b"<", rb"\u003c")


def drawing_data(scales: Iterable[str]) -> dict[str, Any]:
    """What the script needs to draw any plot: colours, and the ticks and values of these scales."""
    return {
        "colors": {"density": PSEUDOCOLOR, "background": BACKGROUND},
        "scales": {key: _scale(key) for key in dict.fromkeys(scales)},
    }


def _plot(
    density: Density,
    tree: GateTree,
    numbers: Mapping[GatePath, int],
    needs: Mapping[GatePath, set[int]],
    matrices: list[Spillover],
) -> dict[str, Any]:
    first, gates = tree[density.gates[0]], []
    for outline in outlines(density, tree):
        fields = msgspec.structs.asdict(outline) | _identity(tree[outline.path])
        gates.append(fields | {"number": numbers[outline.path]})
    axes = zip(first.dimensions, density.axes, strict=False)
    return {
        "parent": parent_title(density, tree),
        "events": density.events,
        "needs": sorted(needs[first.path] - {numbers[first.path]}),
        "axes": [
            {"label": axis.label, "scale": _scale_key(axis.transform)} for axis in density.axes
        ],
        "savedAxes": [SavedAxis.of(d, axis.transform, matrices) for d, axis in axes],
        "madeOf": [tree[path].name for path in first.operands if tree[path].helper],
        "density": density.parent,
        "layers": [{"density": density.members, "color": MEMBERS}] if density.members else [],
        "gates": gates,
    }


def _identity(gate: Gate) -> dict[str, Any]:
    """What a correction keeps of the gate."""
    kept = {"key": _gate_key(gate), "name": gate.name, "inside": gate.inside, "helper": gate.helper}
    if isinstance(gate.shape, Quadrant):
        kept |= {"above": gate.shape.above, "curly": gate.shape.curly}
    return kept


def _gate_key(gate: Gate) -> str:
    """A population's path may differ between samples, and a helper's name need not be unique."""
    return json.dumps(gate.path) if gate.helper else gate.name


@lru_cache(512)
def _scale_key(transform: AnyTransform) -> str:
    return msgspec.json.encode(transform).decode()


def _ticks(ticks: Ticks) -> dict[str, Any]:
    return {
        "ticks": [(round(place * CHANNELS, 1), text) for place, text in ticks.labels.items()],
        "minor": [round(place * CHANNELS, 1) for place in ticks.minor],
    }


def _scale(key: str) -> dict[str, Any]:
    """`values` has the value at every half channel, and `last` is the highest channel."""
    axis = GridAxis("", msgspec.json.decode(key, type=AnyTransform))
    return {
        **_ticks(grid_ticks(axis)),
        "values": axis.values(np.arange(2 * BINS) / 2).tolist(),
        "last": len(axis.edges),
    }
