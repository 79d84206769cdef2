"""The populations below a FlowJo sample or group, as gates."""

from pathlib import Path

import numpy as np
from msgspec.structs import replace

from cytosift._util.arrays import Doubles
from cytosift._util.names import name_key
from cytosift.data.keywords import number
from cytosift.gates.gate import UNLIMITED, Dimension, Gate
from cytosift.gates.grid import CHANNELS
from cytosift.gates.shapes import (
    Boolean,
    Drawn,
    Ellipse,
    GatePath,
    Polygon,
    Quadrant,
    Rectangle,
    rectangle_or_quadrant,
)
from cytosift.gates.transforms import Biex, Linear, Log
from cytosift.io import xml
from cytosift.io.flowjo.axes import Axes
from cytosift.io.recorded import FINEST_GRID, RecordedGates
from cytosift.io.xml import Element

_NODES = ("Population", "AndNode", "OrNode", "NotNode")


def read_gates(node: Element, axes: Axes, source: Path) -> RecordedGates:
    tree = RecordedGates(source, matrix=axes.matrix)
    booleans: list[tuple[GatePath, Element]] = []
    _read_below(node, (), axes, tree, booleans)
    # Operands go by paths joined with slashes, which names may hold too.
    joined: dict[str, list[GatePath]] = {}
    for path in (*tree.gates, *tree.unread):
        joined.setdefault("/".join(path), []).append(path)
    for path, element in booleans:
        del tree.unread[path]
        with tree.reading(path) as add:
            add(_boolean(path, element, joined))
    order = {path: i for i, path in enumerate(tree.counts)}
    tree.gates = dict(sorted(tree.gates.items(), key=lambda item: order[item[0]]))
    tree.counts = {path: count for path, count in tree.counts.items() if count >= 0}
    return tree


def _read_below(
    node: Element,
    parent: GatePath,
    axes: Axes,
    tree: RecordedGates,
    booleans: list[tuple[GatePath, Element]],
) -> None:
    for element in xml.children(node, "Subpopulations/*"):
        if element.tag not in _NODES:
            continue
        path = tree.new_path(parent, element.get("name", ""))
        # FlowJo stores -1 for what it has not computed.
        tree.counts[path] = int(number(element.get("count", ""), -1))
        if element.tag != "Population" and element.find("Dependents/*") is not None:
            tree.unread[path] = "its operands are still to be found"
            booleans.append((path, element))
        else:
            with tree.reading(path) as add:
                add(_drawn(path, element, axes))
        _read_below(element, path, axes, tree, booleans)


def _boolean(path: GatePath, element: Element, joined: dict[str, list[GatePath]]) -> Gate:
    operands = []
    for dependent in element.iterfind("Dependents/*"):
        name = dependent.get("name", "").lstrip("/")
        found = joined.get(name) or joined.get("/".join((*path[:-1], name)), [])
        found = [other for other in found if other[:-1] == path[:-1]] or found
        if len(found) != 1:
            raise ValueError(f"there is {'more than one' if found else 'no'} {name!r}")
        operands.append(found[0])
    if element.tag == "NotNode":
        shape = Boolean("and", complements=tuple(operands))
    else:
        shape = Boolean("and" if element.tag == "AndNode" else "or", tuple(operands))
    return Gate(path[-1], path, (), shape)


def _drawn(path: GatePath, element: Element, axes: Axes) -> Gate:
    drawn = xml.child(element, "Gate/*")
    if drawn is None:
        raise ValueError("it has no gate")
    kind, given = xml.tag(drawn), xml.attributes(drawn.getparent()) | xml.attributes(drawn)
    sides = list(xml.children(drawn, "dimension"))
    names = [xml.attribute(side[0], "name") for side in sides]
    dimensions = tuple(axes.dimension(name, kind != "RectangleGate") for name in names)
    shape: Drawn
    if kind in ("RectangleGate", "CurlyQuad"):
        shape = rectangle_or_quadrant(tuple(map(xml.bounds, sides)))
        if kind == "CurlyQuad":
            if not isinstance(shape, Quadrant):
                raise ValueError("it is a curly quadrant without a centre")
            shape = replace(shape, curly=True)
    elif kind == "PolygonGate":
        vertices = tuple(map(xml.values, xml.children(drawn, "vertex")))
        shape = Polygon(vertices, _resolution(given, dimensions))  # type: ignore[arg-type]
    elif kind == "EllipsoidGate":
        shape = _ellipse(drawn, dimensions)
    else:
        raise ValueError(f"its kind of gate ({kind}) cannot be read")
    shifts = [number(given.get(key, "")) for key in ("adjustX", "adjustY")]
    if any(shifts):
        shape = _shifted(shape, dimensions, shifts)
    inside = (given.get("eventsInside") != "0") != (element.tag == "NotNode")
    from_template = bool(element.get("owningGroup"))
    return Gate(path[-1], path, dimensions, shape, inside, from_template=from_template)


def has_grid(dimensions: tuple[Dimension, ...]) -> bool:
    """Whether it is known how FlowJo puts these axes on its grid."""
    return all(
        isinstance(d.transform, Linear | Log | Biex)
        and d.limits != UNLIMITED
        and name_key(d.detector) != "time"
        for d in dimensions
    )


def _resolution(given: dict[str, str], dimensions: tuple[Dimension, ...]) -> int:
    # The parts of a spider quadrant would overlap on the grid, and in FlowJo they do not.
    if number(given.get("quadId", ""), -1) >= 0 or not has_grid(dimensions):
        return 0
    resolution = int(number(given.get("gateResolution", ""), CHANNELS))
    return resolution if 2 <= resolution <= FINEST_GRID else 0


def _ellipse(drawn: Element, dimensions: tuple[Dimension, ...]) -> Ellipse:
    """From its two foci and points on its edge, which are positions on the plot."""
    foci, edge = (
        np.array([*map(xml.values, xml.children(drawn, f"{part}/vertex"))]) / CHANNELS
        for part in ("foci", "edge")
    )
    if foci.shape != (2, 2) or edge.shape[1:] != (2,) or len(dimensions) != 2:
        raise ValueError("it is an ellipse without two foci and an edge")
    centre, focal = foci.mean(0), (foci[1] - foci[0]) / 2
    major_squared = ((edge - centre) ** 2).sum(1).max()
    covariance = abs(major_squared - focal @ focal) * np.eye(2) + np.outer(focal, focal)
    values = (float(d.transform.inverse(at)) for d, at in zip(dimensions, centre, strict=True))
    return Ellipse(tuple(values), tuple(map(tuple, covariance.tolist())))


def _shifted(shape: Drawn, dimensions: tuple[Dimension, ...], shifts: list[float]) -> Drawn:
    """A magnetic gate, where it went in this sample."""

    def moved(points: object) -> list[list[float]]:
        columns: Doubles = np.array(points, float).T
        for values, dimension, shift in zip(columns, dimensions, shifts, strict=False):
            scale = dimension.transform
            # A shift of more than the whole plot can only be in the instrument's units.
            if abs(shift) > CHANNELS:
                values += shift
            elif shift:
                shifted = scale.inverse(scale.forward(values) + shift / CHANNELS)
                values[:] = np.where(np.isfinite(shifted), shifted, values)
        return list(columns.T.tolist())

    if isinstance(shape, Polygon):
        return replace(shape, vertices=tuple(map(tuple, moved(shape.vertices))))
    if isinstance(shape, Ellipse):
        return replace(shape, centre=tuple(moved([shape.centre])[0]))
    if isinstance(shape, Quadrant):
        return replace(shape, dividers=tuple(moved([shape.dividers])[0]))
    return Rectangle(tuple(zip(*moved(np.transpose(shape.bounds)), strict=True)))
