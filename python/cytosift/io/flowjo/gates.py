"""A workspace's gates, drawn on our reader's events with FlowKit's shapes and axes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np

from cytosift._util.arrays import Doubles, Mask
from cytosift._util.files import optional, reading
from cytosift._util.names import is_compensated, listing, name_key
from cytosift.data.header import Header, Spillover
from cytosift.data.keywords import number
from cytosift.data.sample import Sample
from cytosift.errors import FileError, note
from cytosift.io.flowjo.workspace import Axis, Node, Transform
from cytosift.prepare.compensation import compensated_column

_COMBINE = {"AndNode": np.logical_and, "OrNode": np.logical_or, "NotNode": np.logical_or}
_LEAST_POINTS = {"RectangleGate": 0, "PolygonGate": 3, "EllipsoidGate": 6}
_AXES = ("linear", "log", "biex", "logicle", "fasinh")
# FlowJo stores an ellipse in the pixels of a plot this wide.
_PLOT_WIDTH = 256


@dataclass(frozen=True)
class FlowJoGates:
    """One sample's gate tree. `names` gives the population name of each node's key."""

    path: Path
    nodes: tuple[Node, ...]
    names: Mapping[str, str]
    matrix: Spillover | None

    def describe(self, header: Header) -> Header:
        drawn: dict[str, tuple[str, ...]] = {}
        for node in self._drawable(header):
            own = [header.markers[_source(axis, header)[0]] for axis in node.axes]
            drawn[node.key] = tuple(dict.fromkeys(own + [m for k in node.uses for m in drawn[k]]))
        nodes = [node for node in self.nodes if node.key in drawn]
        return replace(
            header,
            populations=tuple(self.names[node.key] for node in nodes),
            parents={self.names[n.key]: self.names[_parent(n)] for n in nodes if _parent(n)},
            gate_markers={self.names[node.key]: drawn[node.key] for node in nodes},
        )

    def attach(self, sample: Sample) -> None:
        header = sample.header
        masks: dict[str, Mask] = {}
        columns: dict[str, Any] = {}
        faults = (ValueError, KeyError, ArithmeticError, IndexError)
        with reading(self.path, "a FlowJo workspace", *faults), np.errstate(all="ignore"):
            for node in self._drawable(header):
                within = masks.get(_parent(node), np.ones(header.n_events, bool))
                if node.uses:
                    inside = _COMBINE[node.kind].reduce([masks[key] for key in node.uses])
                    masks[node.key] = within & (inside != (node.kind == "NotNode"))
                    continue
                for axis in node.axes:
                    if axis.name not in columns:
                        columns[axis.name] = self._values(axis, sample)
                rows = np.flatnonzero(within)
                masks[node.key] = np.zeros(header.n_events, bool)
                inside = _inside(node, [columns[axis.name][rows] for axis in node.axes])
                masks[node.key][rows] = inside == node.inside
        described = self.describe(header)
        sample.gates |= {self.names[n.key]: masks[n.key] for n in self.nodes if n.key in masks}
        sample.parents, sample.gate_markers = described.parents, described.gate_markers
        self._compare_counts(sample)

    def stored_counts(self) -> dict[str, int | None]:
        """What FlowJo counted in each population."""
        return {self.names[node.key]: node.count for node in self.nodes}

    def _drawable(self, header: Header) -> list[Node]:
        """The nodes that can be computed, each after those that it rests on."""
        nodes = {node.key: node for node in self.nodes}
        needs = {key: [*filter(None, [_parent(n)]), *n.uses] for key, n in nodes.items()}
        try:
            order = [key for key in TopologicalSorter(needs).static_order() if key in nodes]
        except CycleError:
            raise FileError(f"{self.path} has gates that rest on each other. Fix it.") from None
        sound: dict[str, Node] = {}
        for key in order:
            if obstacle := _obstacle(nodes[key], header, nodes):
                note(f"{self.path}: {key!r} and what rests on it are left out: {obstacle}.")
            elif all(need in sound for need in needs[key]):
                sound[key] = nodes[key]
        return list(sound.values())

    def _values(self, axis: Axis, sample: Sample) -> Any:
        column, compensate = _source(axis, sample.header)
        if compensate:
            return compensated_column(sample, self.matrix or sample.spillover, column)
        if name_key(axis.name) != "time":
            return sample.events[:, column]
        # FlowJo draws time in seconds, and stores the step that it used as the axis's gain.
        step = dict(axis.transform[1]).get("gain", 1.0)
        step = step if step not in (0, 1) else number(sample.keywords.get("$TIMESTEP", "")) or 1.0
        return sample.events[:, column] * np.float64(step)

    def _compare_counts(self, sample: Sample) -> None:
        differing = [
            f"{name} {ours:,} against {stored:,}"
            for name, stored in self.stored_counts().items()
            if stored is not None and name in sample.gates
            if abs((ours := int(sample.gates[name].sum())) - stored) > 20 + 0.1 * stored
        ]
        if differing:
            note(
                f"{sample.source}: gates hold other counts than FlowJo stored: "
                f"{listing(differing, 5)}. Recalculate and save the workspace; if they still "
                "differ, give these populations as exported FCS files."
            )


def _parent(node: Node) -> str:
    return "/".join(node.path[:-1])


def _source(axis: Axis, header: Header) -> tuple[int, bool]:
    """The column of an axis, -1 if there is none, and whether it must be compensated first."""
    wanted = axis.detector is not None or is_compensated(axis.name)
    key = name_key(axis.detector or axis.name)
    found = {is_compensated(c): j for j, c in enumerate(header.channels) if name_key(c) == key}
    if wanted in found:
        return found[wanted], False
    return (found.get(False, -1), True) if wanted else (-1, False)


def _obstacle(node: Node, header: Header, nodes: Mapping[str, Node]) -> str:
    if node.kind in _COMBINE and node.uses:
        return next((f"there is no {key!r}" for key in node.uses if key not in nodes), "")
    least = _LEAST_POINTS.get(node.kind)
    if least is None or not node.axes or len(node.points) < least:
        return f"its kind of gate ({node.kind}) cannot be read"
    if least and {len(node.axes), *map(len, node.points)} != {2}:
        return "its points are not in two dimensions"
    for axis in node.axes:
        if _source(axis, header)[0] < 0:
            return f"it is drawn on {axis.name}, which the FCS file does not hold"
        if least and axis.transform[0] not in _AXES:
            return f"it is drawn on a {axis.transform[0]} axis, not one of {listing(_AXES)}"
    return ""


def _flowkit() -> Any:
    return optional("flowkit", "flowjo", "Drawing the gates of a FlowJo workspace")


@lru_cache(256)
def _display(transform: Transform) -> Callable[[Doubles], Doubles]:
    """Scale values to their place on FlowJo's axis, from 0 to 1."""
    kind, p = transform[0], dict(transform[1])
    axes = _flowkit().transforms
    if kind == "biex":
        curve = axes.WSPBiexTransform(p["neg"], p["width"], p["pos"], p["maxRange"])
        return lambda x: curve.apply(x) / 4096
    if kind == "log":
        curve = axes.WSPLogTransform(p["offset"], p["decades"])
    elif kind == "logicle":
        curve = axes.LogicleTransform(p["T"], p["W"], p["M"], p["A"])
    elif kind == "fasinh":
        curve = axes.AsinhTransform(p["T"], p["M"], p["A"])
    else:
        bottom = p.get("minRange", 0.0)
        curve = axes.LinearTransform(p.get("maxRange", 2.0**18), -bottom)
    return lambda x: curve.apply(x[:, None])[:, 0] if len(x) else x


def _inside(node: Node, values: list[Any]) -> Mask:
    """Shapes are straight on FlowJo's axes, so events are taken there."""
    import pandas as pd

    flowkit = _flowkit()
    if node.kind == "RectangleGate":
        sides = [_side(axis) for axis in node.axes]
        dimensions = [flowkit.Dimension(str(j), None, None, *s) for j, s in enumerate(sides)]
        gate = flowkit.gates.RectangleGate("rectangle", dimensions)
    else:
        displays = [_display(axis.transform) for axis in node.axes]
        values = [display(x.astype(float)) for display, x in zip(displays, values, strict=True)]
        dimensions = [flowkit.Dimension(str(j)) for j in range(2)]
        points = np.array(node.points)
        if node.kind == "PolygonGate":
            corners = [display(x) for display, x in zip(displays, points.T, strict=True)]
            gate = flowkit.gates.PolygonGate("polygon", dimensions, np.column_stack(corners))
        else:
            center, covariance = _ellipse(points / _PLOT_WIDTH)
            gate = flowkit.gates.EllipsoidGate("ellipse", dimensions, center, covariance, 1.0)
    events = pd.DataFrame({str(j): x for j, x in enumerate(values)}, dtype=float)
    return np.asarray(gate.apply(events), bool) if len(events) else np.zeros(0, bool)


def _side(axis: Axis) -> tuple[float | None, float | None]:
    """FlowJo piles events that are off scale on the edge, so a side at the edge has no bound."""
    low, high = axis.low, axis.high
    if axis.transform[0] in _AXES and axis.transform[1]:
        place = _display(axis.transform)(np.array([low or 0.0, high or 0.0]))
        low, high = None if place[0] <= 0 else low, None if place[1] >= 1 else high
    return low, high


def _ellipse(points: Doubles) -> tuple[Doubles, Doubles]:
    """The centre and covariance of the ellipse with two foci and points on its edge."""
    first, second, *edge = points
    center, focal = (first + second) / 2, (second - first) / 2
    major = max(float(np.linalg.norm(point - center)) for point in edge)
    return center, abs(major**2 - focal @ focal) * np.eye(2) + np.outer(focal, focal)
