"""A FACSDiva experiment, exported as XML: its tubes, their matrices and their gates."""

import math
from pathlib import Path

import numpy as np

from cytosift._util.files import reading
from cytosift.data.header import MAX_CHANNELS
from cytosift.data.keywords import number
from cytosift.data.spillover import NO_COMPENSATION, Spillover
from cytosift.gates.gate import ON_AXIS, Dimension, Gate
from cytosift.gates.shapes import (
    Boolean,
    Drawn,
    GatePath,
    Polygon,
    Rectangle,
    rectangle_or_quadrant,
)
from cytosift.gates.transforms import Linear, Log, Logicle
from cytosift.io import xml
from cytosift.io.recorded import GateDocument, RecordedGates, RecordedSample, Template
from cytosift.io.xml import Element

_TOP, _DECADES, _STEPS = 262_144.0, 4.5, 4096
# Off-scale events lie on the first or the last of a plot's steps.
_LIMITS = ON_AXIS[0], ON_AXIS[1] * (_STEPS - 1) / _STEPS
_OPERATORS = {"AND": "and", "OR": "or", "NOT": "not", "RestOf": "not"}


def read_diva(root: Element, path: Path) -> GateDocument:
    """A tube without gates of its own has those of the global worksheet."""
    with reading(path, "a FACSDiva experiment", ValueError):
        sheets = [
            (sheet.get("name", ""), gates)
            for sheet in root.iterfind("experiment/acquisition_worksheets/worksheet_template")
            if len(gates := sheet.findall("gates/gate")) > 1
        ]
        samples = []
        for specimen in root.iterfind("experiment/specimen"):
            is_control = xml.text(specimen, "is_auto_comp") == "true"
            group = "Compensation" if is_control else specimen.get("name", "")
            for tube in specimen.iterfind("tube"):
                if xml.text(tube, "data_filename"):
                    shared = sheets[0][1] if sheets and not is_control else []
                    samples.append(_sample(tube, group, shared, path))
        templates = [Template(name, _tree(gates, None, path, True)) for name, gates in sheets[:1]]
    return GateDocument(path, "Diva", samples, templates)


def _sample(tube: Element, group: str, shared: list[Element], path: Path) -> RecordedSample:
    own = tube.findall("gates/gate")
    is_shared = len(own) < 2 and bool(shared)
    events = int(number(xml.text(own[0], "num_events"))) if own else 0
    return RecordedSample(
        tube.get("name", ""),
        xml.text(tube, "data_filename"),
        _tree(shared if is_shared else own, _matrix(tube), path, is_shared),
        events if events > 0 else None,
        {"TUBE NAME": tube.get("name", "")},
        (group,),
    )


def _matrix(tube: Element) -> Spillover | None:
    """Diva stores the inverse of the spillover matrix, a column for each parameter."""
    parameters = tube.findall("instrument_settings/parameter[compensation]")
    columns = [[xml.finite(c.text or "") for c in p.iterfind("compensation/*")] for p in parameters]
    names = tuple(parameter.get("name", "") for parameter in parameters)
    if xml.text(tube, "instrument_settings/compensation_enabled") == "false":
        return NO_COMPENSATION
    if not 0 < len(names) <= MAX_CHANNELS or {*map(len, columns)} != {len(names)}:
        return None
    return Spillover(names, np.linalg.inv(np.array(columns).T).astype(np.float64))


def _tree(
    elements: list[Element], matrix: Spillover | None, source: Path, is_shared: bool
) -> RecordedGates:
    tree = RecordedGates(source, matrix=matrix)
    # The source of events and a quadrant's crosshair are listed as gates, and are no populations.
    gates = [
        gate for gate in elements if gate.find("parent") is not None and gate.find("bin") is None
    ]
    paths: dict[str | None, GatePath] = {}
    for gate in sorted(gates, key=lambda gate: gate.get("fullname", "").count("\\")):
        parent = xml.text(gate, "parent")
        path = tree.new_path(paths.get(parent, ()), xml.text(gate, "name"))
        paths[gate.get("fullname")] = path
        is_lost = "\\" in parent and parent not in paths
        tree.unread[path] = f"its parent {parent!r} is no gate above it" if is_lost else ""
    for gate in gates:
        path = paths[gate.get("fullname")]
        if tree.unread.get(path) != "":
            continue
        del tree.unread[path]
        with tree.reading(path) as add:
            if (region := gate.find("region")) is None:
                add(Gate(path[-1], path, (), _boolean(gate, paths)))
            else:
                add(Gate(path[-1], path, *_drawn(gate, region, matrix), from_template=is_shared))
        tree.counts[path] = int(number(xml.text(gate, "num_events")))
    # Diva stores zeros for a tube that it has not shown, and a global sheet's are another tube's.
    if is_shared or not any(tree.counts.values()):
        tree.counts.clear()
    return tree


def _boolean(gate: Element, paths: dict[str | None, GatePath]) -> Boolean:
    kind = gate.get("type", "").removesuffix("_Classifier")
    if kind not in _OPERATORS:
        raise ValueError(f"its kind of gate ({kind}) cannot be read")
    inputs = [(source.text or "").strip() for source in gate.iterfind("input")]
    if absent := [name for name in inputs if name not in paths]:
        raise ValueError(f"there is no {absent[0]!r}")
    operands = tuple(paths[name] for name in inputs)
    if _OPERATORS[kind] == "not":
        return Boolean("and", complements=operands)
    return Boolean("and" if _OPERATORS[kind] == "and" else "or", operands)


def _drawn(
    gate: Element, region: Element, matrix: Spillover | None
) -> tuple[tuple[Dimension, ...], Drawn]:
    kind = region.get("type", "").removesuffix("_REGION")
    dimensions, columns = [], []
    for side in "x" if kind == "INTERVAL" else "xy":
        stored = np.array([xml.finite(p.get(side, "")) for p in region.iterfind("points/point")])
        transform: Linear | Log | Logicle = Linear(0, _TOP)
        values = stored
        if xml.text(gate, f"is_{side}_parameter_log") == "true":
            transform, values = Log(_TOP / 10**_DECADES / 10**0.5, _DECADES + 0.5), 10**stored
            if xml.text(gate, f"is_{side}_parameter_scaled") == "true":
                lowest = abs(number(xml.text(gate, f"{side}_parameter_scale_value")))
                width = (_DECADES - math.log10(_TOP / lowest)) / 2 if lowest else 0.0
                transform = Logicle(_TOP, max(0.0, width), _DECADES, 0.0)
                values = transform.inverse(stored / _STEPS)
        detector = xml.attributes(region)[f"{side}parm"]
        dimensions.append(Dimension("", detector, matrix or "file", transform, _LIMITS))
        columns.append(values.tolist())
    bounds = tuple((min(values), max(values)) for values in columns)
    if kind in ("INTERVAL", "RECTANGLE"):
        return tuple(dimensions), Rectangle(bounds)
    if kind != "POLYGON":
        raise ValueError(f"its kind of region ({kind}) cannot be read")
    is_quadrant = xml.text(gate, "input") not in ("", xml.text(gate, "parent"))
    if is_quadrant and all(len({*values}) == 2 for values in columns):
        # A quadrant's first corner is the crosshair.
        sides = zip(bounds, columns, strict=True)
        return tuple(dimensions), rectangle_or_quadrant(
            tuple((low, math.inf) if v[0] == low else (-math.inf, high) for (low, high), v in sides)
        )
    return tuple(dimensions), Polygon(tuple(zip(*columns, strict=True)))
