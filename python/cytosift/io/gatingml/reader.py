"""The gates of a Gating-ML file, whose elements refer to each other by id, as a tree."""

import bisect
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cytosift.data.columns import MAX_POPULATIONS
from cytosift.gates.gate import Dimension, Gate
from cytosift.gates.shapes import (
    Boolean,
    Drawn,
    Ellipse,
    GatePath,
    Polygon,
    rectangle_or_quadrant,
)
from cytosift.gates.transforms import AnyTransform, Linear
from cytosift.io import xml
from cytosift.io.export.originals import ORIGINALS, restore_originals
from cytosift.io.gatingml.custom import Custom, read_custom
from cytosift.io.gatingml.dimensions import Definitions
from cytosift.io.recorded import (
    MAX_DEPTH,
    GateDocument,
    RecordedGates,
    RecordedSample,
    Template,
    past_limit,
)
from cytosift.io.xml import Element

Reference = tuple[str, bool]
"""A gate's id, and whether its complement is meant."""


@dataclass(frozen=True)
class _Node:
    """A gate element, or one `quadrant` of it. A Boolean gate has `references`."""

    id: str
    name: str
    parent: str
    element: Element
    custom: Custom
    quadrant: Element | None = None
    references: Sequence[Reference] = ()
    helper: bool = False
    inside: bool = True


def read_gating_ml(root: Element, path: Path) -> GateDocument:
    """A template of the gates for every file, and a sample for each file with gates of its own."""
    definitions = Definitions(root)
    nodes = [node for element in _gates_below(root) for node in _nodes(element)]
    shared = [node for node in nodes if not node.custom.file]
    if len(shared) > MAX_POPULATIONS:
        raise past_limit(path, f"more than {MAX_POPULATIONS:,} gates for one sample")
    by_file: dict[str, list[_Node]] = {}
    for node in nodes:
        if node.custom.file:
            by_file.setdefault(node.custom.file, []).append(node)
    samples = [
        RecordedSample(file, file, _tree(_tailored(shared, own), definitions, path))
        for file, own in by_file.items()
    ]
    gates = _tree(shared, definitions, path)
    restore_originals(root.find(f"*/{ORIGINALS}"), gates)
    templates = [Template("", gates)] if gates.gates or gates.unread else []
    return GateDocument(path, "Gating-ML", samples, templates)


def _gates_below(root: Element) -> Iterator[Element]:
    """At any depth, but not within a gate or within what a program keeps for itself."""
    waiting = list(root)[::-1]
    while waiting:
        element = waiting.pop()
        if xml.tag(element).endswith(("Gate", "CurlyQuad")):
            yield element
        elif not xml.tag(element).startswith("custom"):
            waiting += list(element)[::-1]


def _nodes(element: Element) -> list[_Node]:
    given, custom = xml.attributes(element), read_custom(element)
    node = _Node(
        given.get("id", ""),
        custom.name or given.get("id", ""),
        given.get("parent_id", custom.parent),
        element,
        custom,
        helper=custom.helper == "true",
        inside=given.get("eventsInside") != "0",
    )
    if xml.tag(element) == "BooleanGate":
        references = map(xml.attributes, element.iterfind("*/{*}gateReference"))
        negated = xml.child(element, "not") is not None
        pairs = (
            (r.get("ref", ""), r.get("use-as-complement") in ("true", "1")) for r in references
        )
        return [replace(node, references=[*dict.fromkeys((i, c != negated) for i, c in pairs)])]
    if xml.tag(element) != "QuadrantGate":
        return [node]
    quadrants = ((xml.attributes(q).get("id", ""), q) for q in xml.children(element, "Quadrant"))
    return [replace(node, id=i, name=read_custom(q).name or i, quadrant=q) for i, q in quadrants]


def _tailored(shared: Sequence[_Node], own: Sequence[_Node]) -> list[_Node]:
    """The shared gates, with a file's `own` in the place of those that they are copies of."""

    def key(node: _Node) -> object:
        place = None if node.quadrant is None else node.element.index(node.quadrant)
        is_set = bool(node.references)
        return node.custom.number or (node.custom.name or node.id, node.parent), place, is_set

    copies = {key(node): node for node in own}
    merged = []
    for node in shared:
        copy = copies.pop(key(node), node)
        merged.append(replace(node, element=copy.element, quadrant=copy.quadrant))
    return merged + list(copies.values())


def _from_gate_sets(nodes: Mapping[str, _Node]) -> dict[str, _Node]:
    """Cytobank's populations list every gate on their way. This finds the tree among them."""
    sets = {i: node for i, node in nodes.items() if i.startswith("GateSet_") and node.references}
    found = {}
    for node in sets.values():
        own = set(node.references)
        above = [other for other in sets.values() if set(other.references) < own]
        parent = max(above, key=lambda other: len(other.references), default=None)
        added = [r for r in node.references if parent is None or r not in parent.references]
        node = replace(node, parent=parent.id if parent else "", references=added)
        if len(added) == 1 and (drawn := nodes.get(added[0][0])) and not drawn.references:
            node = replace(
                drawn, id=node.id, name=node.name, parent=node.parent, inside=not added[0][1]
            )
        found[node.id] = node
    needed = {i for node in found.values() for i, _ in node.references}
    helpers = {i: replace(nodes[i], name=i, helper=True) for i in nodes if i in needed}
    return helpers | found if sets else dict(nodes)


def _tree(listed: Sequence[_Node], definitions: Definitions, source: Path) -> RecordedGates:
    nodes = _from_gate_sets({node.id or str(i): node for i, node in enumerate(listed)})
    ids = {node.name: i for i, node in nodes.items()} | {i: i for i in nodes}
    tree, paths = RecordedGates(source), dict[str, GatePath]()
    for start in nodes:
        line = [start]
        while (parent := ids.get(nodes[line[-1]].parent)) and parent not in (*line, *paths):
            line.append(parent)
            if len(line) > MAX_DEPTH:
                raise past_limit(source, f"gates nested more than {MAX_DEPTH} deep")
        for i in reversed(line):
            if i not in paths:
                above = paths.get(ids.get(nodes[i].parent, ""), ())
                paths[i] = tree.new_path(above, nodes[i].name)
                tree.unread[paths[i]] = f"its parent {nodes[i].parent!r} is no gate above it"
    for i, node in nodes.items():
        path = paths[i]
        if node.parent and len(path) == 1:
            continue
        del tree.unread[path]
        with tree.reading(path) as add:
            if xml.tag(node.element) == "BooleanGate":
                add(Gate(path[-1], path, (), _boolean(node, paths), helper=node.helper))
            else:
                add(Gate(path[-1], path, *_drawn(node, definitions), node.inside, node.helper))
    return tree


def _boolean(node: _Node, paths: Mapping[str, GatePath]) -> Boolean:
    if absent := [i for i, _ in node.references if i not in paths]:
        raise ValueError(f"there is no {absent[0]!r}")
    plain, inverted = (
        tuple(paths[i] for i, complement in node.references if complement is wanted)
        for wanted in (False, True)
    )
    return Boolean("and" if xml.child(node.element, "or") is None else "or", plain, inverted)


def _drawn(node: _Node, definitions: Definitions) -> tuple[tuple[Dimension, ...], Drawn]:
    element, kind = node.element, xml.tag(node.element)
    if node.quadrant is not None:
        sides, bounds = _quadrant(element, node.quadrant)
    else:
        sides = list(xml.children(element, "dimension"))
        bounds = [*map(xml.bounds, sides)]
    read = [definitions.dimension(side) for side in sides]
    dimensions, scales = tuple(d for d, _ in read), [scale for _, scale in read]
    if kind in ("RectangleGate", "QuadrantGate"):
        low, high = (_values(corner, scales) for corner in np.reshape(bounds, (-1, 2)).T.tolist())
        return dimensions, rectangle_or_quadrant(tuple(zip(low, high, strict=True)))
    if kind == "PolygonGate":
        vertices = (_values(xml.values(v), scales) for v in xml.children(element, "vertex"))
        return dimensions, Polygon(tuple(vertices))  # type: ignore[arg-type]
    if kind != "EllipsoidGate":
        raise ValueError(f"its kind of gate ({kind}) cannot be read")
    means = [*map(xml.values, xml.children(element, "mean"))]
    covariance = np.array([*map(xml.values, xml.children(element, "covarianceMatrix/row"))])
    distance = xml.finite(xml.attributes(xml.child(element, "distanceSquare"))["value"])
    spans = np.array([Linear().high if scale is None else 1.0 for scale in scales])
    covariance = distance * covariance / np.outer(spans, spans)
    return dimensions, Ellipse(_values(means[0], scales), tuple(map(tuple, covariance.tolist())))


def _quadrant(gate: Element, quadrant: Element) -> tuple[list[Element], list[tuple[float, float]]]:
    """The dividers that bound it, and the stretch of each in which it lies."""
    dividers = {xml.attributes(d).get("id"): d for d in xml.children(gate, "divider")}
    sides, bounds = [], []
    for position in map(xml.attributes, xml.children(quadrant, "position")):
        sides.append(dividers[position["divider_ref"]])
        cuts = sorted(xml.finite(value.text or "") for value in xml.children(sides[-1], "value"))
        place = bisect.bisect_right(cuts, xml.finite(position["location"]))
        bounds.append(([-math.inf, *cuts][place], [*cuts, math.inf][place]))
    return sides, bounds


def _values(point: Sequence[float], scales: Sequence[AnyTransform | None]) -> tuple[float, ...]:
    """A point in the instrument's units."""
    if len(point) != len(scales):
        raise ValueError("a point does not have a coordinate for each dimension")
    pairs = zip(point, scales, strict=True)
    return tuple(at if scale is None else float(scale.inverse(at)) for at, scale in pairs)
