"""What a FlowJo 10 workspace says: each sample's file, names, matrix, gates and groups."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from cytosift._util.files import reading
from cytosift.data.columns import MAX_POPULATIONS
from cytosift.data.header import MAX_CHANNELS, Spillover
from cytosift.data.keywords import number
from cytosift.errors import FileError
from cytosift.io.fcs.text import integer
from cytosift.io.xml import parse_xml

MAX_DEPTH = 100
_KIND = "a FlowJo workspace"
_LOOKS = frozenset({"Graph", "LayoutEditor", "TableEditor", "Cytometers"})
_NODES = ("Population", "AndNode", "OrNode", "NotNode")

Transform = tuple[str, tuple[tuple[str, float], ...]]
"""The kind of an axis and its parameters, as the workspace names them."""


@dataclass(frozen=True)
class Axis:
    """A side of a gate. `detector` is set where `name` stands for its compensated values."""

    name: str
    detector: str | None
    transform: Transform
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Node:
    """A population: a shape within its parent, or a combination of those named in `uses`.

    `points` are a polygon's vertices, or an ellipse's two foci and then points on its edge.
    """

    path: tuple[str, ...]
    kind: str
    count: int | None
    axes: tuple[Axis, ...] = ()
    points: tuple[tuple[float, ...], ...] = ()
    inside: bool = True
    uses: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return "/".join(self.path)


@dataclass(frozen=True)
class Tube:
    """A sample as the workspace records it."""

    name: str
    uri: str
    events: int | None
    keywords: dict[str, str]
    matrix: Spillover | None
    nodes: tuple[Node, ...]
    groups: tuple[str, ...]


def read_workspace(path: Path) -> list[Tube]:
    root = parse_xml(path, _KIND, _LOOKS)
    if root.tag != "Workspace" or integer(root.get("flowJoVersion", "10").partition(".")[0]) < 10:
        raise FileError(f"{path} is not a FlowJo 10 workspace. Open it in FlowJo 10 and save it.")
    groups: dict[str | None, list[str]] = {}
    for group in root.iterfind("Groups/GroupNode"):
        for member in group.iterfind("Group/SampleRefs/SampleRef"):
            groups.setdefault(member.get("sampleID"), []).append(group.get("name", ""))
    with reading(path, _KIND, ValueError, KeyError), np.errstate(all="ignore"):
        tubes = [
            _tube(sample, node, groups.get(node.get("sampleID"), []))
            for sample in root.iterfind("SampleList/Sample")
            if (node := sample.find("SampleNode")) is not None
        ]
    if not tubes:
        raise FileError(f"{path} holds no samples. Save the workspace with its samples in it.")
    return tubes


def _tube(sample: Element, node: Element, groups: list[str]) -> Tube:
    transforms = {
        parameter.get("name", ""): (scale.tag, tuple((k, number(v)) for k, v in scale.items()))
        for scale in sample.iterfind("Transformations/*")
        for parameter in scale
    }
    matrix = sample.find("spilloverMatrix")
    affixes = {} if matrix is None else matrix.attrib
    compensated = {
        f"{affixes.get('prefix', '')}{name}{affixes.get('suffix', '')}": name
        for parameter in sample.iterfind("spilloverMatrix/parameters/parameter")
        if (name := parameter.get("name"))
    }
    nodes = {n.key: n for n in _nodes(node, (), transforms, compensated)}
    if len(nodes) > MAX_POPULATIONS:
        raise ValueError(f"a sample has more than {MAX_POPULATIONS:,} populations, the limit")
    return Tube(
        node.get("name", ""),
        next((data.get("uri", "") for data in sample.iterfind("DataSet")), ""),
        _count(node),
        {k.get("name", ""): k.get("value", "").strip() for k in sample.iterfind("Keywords/*")},
        None if matrix is None else _spillover(matrix),
        tuple(nodes.values()),
        tuple(groups),
    )


def _count(node: Element) -> int | None:
    """FlowJo stores -1 for what it has not computed."""
    count = number(node.get("count", ""), -1)
    return int(count) if count >= 0 else None


def _spillover(element: Element) -> Spillover | None:
    rows = {
        row.attrib["parameter"]: {c.attrib["parameter"]: float(c.attrib["value"]) for c in row}
        for row in element.iterfind("spillover")
    }
    if not rows:
        return None
    detectors = list(next(iter(rows.values())))
    if len(detectors) > MAX_CHANNELS or any(row.keys() != {*detectors} for row in rows.values()):
        raise ValueError("a compensation matrix has rows of different lengths")
    spectra = np.asarray_chkfinite([[row[d] for d in detectors] for row in rows.values()])
    # A spectral matrix has fewer dyes than detectors. Rows at right angles to the dyes' make it
    # square, and its inverse then unmixes the dyes by least squares.
    matrix = np.eye(len(detectors))
    if len(rows) < len(detectors):
        matrix -= np.linalg.pinv(spectra) @ spectra
    matrix[[detectors.index(name) for name in rows]] = spectra
    return Spillover(tuple(detectors), matrix)


def _nodes(
    parent: Element,
    above: tuple[str, ...],
    transforms: dict[str, Transform],
    compensated: dict[str, str],
) -> Iterator[Node]:
    """Parents before their children."""
    for element in parent.iterfind("Subpopulations/*"):
        if element.tag not in _NODES:
            continue
        if len(above) >= MAX_DEPTH:
            raise ValueError(f"its gates are nested more than {MAX_DEPTH} deep, the limit")
        path = (*above, element.get("name", "").strip() or "unnamed")
        uses = tuple(d.get("name", "").lstrip("/") for d in element.iterfind("Dependents/*"))
        shape = element.find("Gate/*")
        if shape is None or (uses and element.tag != "Population"):
            yield Node(path, element.tag, _count(element), uses=uses)
        else:
            axes = tuple(_axis(d, transforms, compensated) for d in shape.iterfind("dimension"))
            vertices = (shape.findall(f"{part}vertex") for part in ("", "foci/", "edge/"))
            points = tuple(
                tuple(float(c.attrib["value"]) for c in v) for vs in vertices for v in vs
            )
            inside = (shape.get("eventsInside") != "0") != (element.tag == "NotNode")
            yield Node(path, shape.tag, _count(element), axes, points, inside)
        yield from _nodes(element, path, transforms, compensated)


def _axis(element: Element, transforms: dict[str, Transform], compensated: dict[str, str]) -> Axis:
    name = next((child.get("name", "") for child in element), "")
    detector = compensated.get(name)
    transform = transforms.get(name) or transforms.get(detector or name, ("linear", ()))
    low, high = (float(element.attrib[k]) if k in element.attrib else None for k in ("min", "max"))
    return Axis(name, detector, transform, low, high)
