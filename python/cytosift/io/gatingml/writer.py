"""Writing a tree as Gating-ML 2.0."""

import math
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import starmap

import numpy as np
from msgspec.structs import replace

from cytosift._util.names import is_compensated, name_key
from cytosift.data.header import Header
from cytosift.data.spillover import Spillover
from cytosift.gates.gate import Dimension, Gate
from cytosift.gates.shapes import Boolean, Ellipse, GatePath, Polygon, Quadrant, Rectangle
from cytosift.gates.transforms import AnyTransform, Arcsinh, Biex, Linear, Log, Logicle
from cytosift.gates.tree import GateTree
from cytosift.io import xml
from cytosift.io.export import elements
from cytosift.io.export.originals import originals_element
from cytosift.io.export.plan import Plan, on_channels, without_outside
from cytosift.io.export.redraw import as_polygon, redrawn
from cytosift.io.recorded import seconds_per_step

# A matrix's dyes must be named otherwise than its detectors.
_DYE = "Comp-"
_NOT_IN_ID = re.compile(r"[^A-Za-z0-9_.-]")


class GatingMLPlan(Plan):
    """The standard has no biex axis, curly quadrant or grid, and no gate that holds its outside."""

    def __init__(self, tree: GateTree, header: Header | None = None) -> None:
        super().__init__(on_channels(tree, header))
        self._header = header
        self._axes: dict[tuple[Dimension, bool, bool], Dimension] = {}
        self.fill(self._stand_ins)

    def text(self) -> str:
        return _Document(self).text()

    def _stand_ins(self, gate: Gate) -> list[Gate]:
        if isinstance(gate.shape, Boolean):
            return [replace(gate, shape=without_outside(gate), inside=True)]
        axes = self._axes_of(gate)
        is_curly = isinstance(gate.shape, Quadrant) and gate.shape.curly
        shape = as_polygon(gate, axes) if is_curly else redrawn(gate, axes)
        if shape is None:
            return []
        if isinstance(shape, Polygon):
            shape = Polygon(shape.vertices)
        if gate.inside:
            return [replace(gate, dimensions=axes, shape=shape)]
        path = self.free_path(gate.parent, f"not {gate.path[-1]}")
        outside = replace(gate, dimensions=(), shape=Boolean("and", (), (path,)), inside=True)
        return [Gate(path[-1], path, axes, shape, helper=True), outside]

    def _axes_of(self, gate: Gate) -> tuple[Dimension, ...]:
        is_flat = len(gate.dimensions) == 1 or gate.kind in ("rectangle", "quadrant")
        axes = []
        for k, own in enumerate(gate.dimensions):
            holds_zero = not is_flat and isinstance(own.transform, Log) and _may_hold_zero(gate, k)
            key = own, is_flat, holds_zero
            axes.append(self._axes.get(key) or self._axes.setdefault(key, self._axis(*key)))
        return tuple(axes)

    def _axis(self, own: Dimension, is_flat: bool, holds_zero: bool) -> Dimension:
        """Bounds are written untransformed, so that no rounding moves an event across them."""
        scale, factor = own.transform, own.factor if name_key(own.detector) == "time" else 1.0
        if self._header is not None:
            factor = seconds_per_step(own.detector, self._header)
        if is_flat or isinstance(scale, Linear):
            scale = Linear()
        elif isinstance(scale, Biex):
            scale = _as_logicle(scale)
        elif isinstance(scale, Arcsinh) and scale.negative_decades < 0:
            scale = replace(scale, negative_decades=0.0)
        elif isinstance(scale, Log) and holds_zero:
            scale = Arcsinh(float(scale.inverse(1.0)), scale.decades + 2)
        return Dimension("", own.detector, own.compensation, scale, factor=factor, ratio=own.ratio)


@lru_cache(256)
def _as_logicle(scale: Biex) -> Logicle:
    """A biex axis is a table of this curve."""
    width = min(math.log10(-scale.width_basis), scale.positive_decades) / 2
    return Logicle(float(scale.inverse(1.0)), max(width, 0.0), scale.positive_decades)


def _may_hold_zero(gate: Gate, k: int) -> bool:
    """On a log axis, for which the standard leaves zero and less undefined."""
    dimension = gate.dimensions[k]
    if not isinstance(gate.shape, Polygon):
        return math.isfinite(dimension.limits[0]) or isinstance(gate.shape, Quadrant)
    lowest = min(vertex[k] for vertex in gate.shape.vertices)
    return bool(dimension.transform.forward(lowest) <= dimension.limits[0] + 0.01)


class _Document:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._taken: set[str] = set()
        # Programs that do not read a gate's name show its id.
        self._ids = {path: self._new_id(gate.name) for path, gate in plan.written.items()}
        self._defined: dict[object, str] = {}
        self._references: dict[Dimension, tuple[str, str]] = {}
        self._definitions: list[str] = []

    def text(self) -> str:
        gates = "".join(map(self._gate, self._plan.written.values()))
        return (
            f"{xml.DECLARATION}<gating:Gating-ML {xml.NAMESPACES}>\n"
            f"{''.join(self._definitions)}{gates}<data-type:custom_info>\n"
            f"{originals_element(self._plan.originals)}</data-type:custom_info>\n"
            "</gating:Gating-ML>\n"
        )

    def _new_id(self, name: str) -> str:
        stem = _as_id(name)
        found, copy = stem, 1
        while found in self._taken:
            copy += 1
            found = f"{stem}_{copy}"
        self._taken.add(found)
        return found

    def _gate(self, gate: Gate) -> str:
        shape = gate.shape
        if isinstance(shape, Boolean):
            tag, content = "BooleanGate", self._boolean(shape)
        elif isinstance(shape, Rectangle | Quadrant):
            ends = starmap(elements.bounds, shape.bounds)
            tag, content = "RectangleGate", "".join(map(self._dimension, gate.dimensions, ends))
        elif isinstance(shape, Polygon):
            corners = elements.vertices(_placed(shape.vertices, gate.dimensions))
            tag, content = "PolygonGate", "".join(map(self._dimension, gate.dimensions)) + corners
        else:
            tag = "EllipsoidGate"
            content = "".join(map(self._dimension, gate.dimensions)) + _ellipsoid(gate)
        parent = f' gating:parent_id="{self._ids[gate.parent]}"' if gate.parent else ""
        helper = "<helper>true</helper>" if gate.helper else ""
        return (
            f'<gating:{tag} gating:id="{self._ids[gate.path]}"{parent}>\n<data-type:custom_info>'
            f"<name>{xml.escaped(gate.path[-1])}</name>{helper}</data-type:custom_info>\n"
            f"{content}</gating:{tag}>\n"
        )

    def _boolean(self, shape: Boolean) -> str:
        def reference(path: GatePath, given: str = "") -> str:
            return f'<gating:gateReference gating:ref="{self._ids[path]}"{given}/>\n'

        if not shape.operands and len(shape.complements) == 1:
            return f"<gating:not>\n{reference(shape.complements[0])}</gating:not>\n"
        listed = [reference(path) for path in shape.operands]
        listed += [reference(p, ' gating:use-as-complement="true"') for p in shape.complements]
        # The standard asks for two operands or more.
        content = "".join(listed * 2 if len(listed) == 1 else listed)
        return f"<gating:{shape.operator}>\n{content}</gating:{shape.operator}>\n"

    def _dimension(self, dimension: Dimension, ends: str = "") -> str:
        if (referred := self._references.get(dimension)) is None:
            referred = self._references[dimension] = self._referred(dimension)
        given, content = referred
        return f"<gating:dimension {given}{ends}>{content}</gating:dimension>\n"

    def _referred(self, dimension: Dimension) -> tuple[str, str]:
        """Its attributes and its content, once all that they refer to is defined."""
        matrix, scale, ratio = dimension.compensation, dimension.transform, dimension.ratio
        names = [dimension.detector, *([ratio.denominator] if ratio else [])]
        compensation = "FCS" if matrix and not is_compensated(names[0]) else "uncompensated"
        if isinstance(matrix, Spillover):
            compensation = self._matrix(matrix)
            dyes = {name_key(channel): _DYE + channel for channel in matrix.channels}
            names = [dyes.get(name_key(name), name) for name in names]
        given, content = f'gating:compensation-ref="{compensation}"', elements.channel(names[0])
        if not isinstance(scale, Linear):
            given += (
                f' gating:transformation-ref="{self._transformation(scale.kind, _formula(scale))}"'
            )
        if ratio:
            constants = _parameters(A=ratio.a, B=ratio.b, C=ratio.c)
            parts = "".join(map(elements.channel, names))
            formula = f"<transforms:fratio{constants}>{parts}</transforms:fratio>"
            derived = self._transformation("ratio", formula)
            content = f'<data-type:new-dimension data-type:transformation-ref="{derived}"/>'
        return given, content

    def _transformation(self, kind: str, formula: str) -> str:
        if formula not in self._defined:
            self._defined[formula] = name = self._new_id(kind)
            self._definitions.append(
                f'<transforms:transformation transforms:id="{name}">{formula}'
                "</transforms:transformation>\n"
            )
        return self._defined[formula]

    def _matrix(self, matrix: Spillover) -> str:
        if matrix not in self._defined:
            self._defined[matrix] = name = self._new_id("spillover")
            content = _spectra(matrix.channels, np.asarray(matrix.matrix, np.float64).tobytes())
            self._definitions.append(
                f'<transforms:spectrumMatrix transforms:id="{name}">\n{content}'
                "</transforms:spectrumMatrix>\n"
            )
        return self._defined[matrix]


@lru_cache(1024)
def _as_id(name: str) -> str:
    stem = _NOT_IN_ID.sub("_", name.replace("+", "pos"))
    # Cytobank's own populations have ids of this form.
    is_free = stem[:1].isalpha() and not stem.startswith("GateSet_") and stem != "root"
    return stem if is_free else f"_{stem}"


def _parameters(**values: float) -> str:
    return "".join(f' transforms:{key}="{float(value)!r}"' for key, value in values.items())


@lru_cache(256)
def _formula(scale: AnyTransform) -> str:
    assert not isinstance(scale, Linear | Biex)
    if isinstance(scale, Log):
        return f"<transforms:flog{_parameters(T=float(scale.inverse(1.0)), M=scale.decades)}/>"
    given = _parameters(T=scale.top, M=scale.decades, A=scale.negative_decades)
    if isinstance(scale, Arcsinh):
        return f"<transforms:fasinh{given}/>"
    return f"<transforms:{scale.kind}{given}{_parameters(W=scale.width)}/>"


@lru_cache(16)
def _spectra(channels: tuple[str, ...], numbers: bytes) -> str:
    dyes, detectors = ("".join(elements.channel(p + c) for c in channels) for p in (_DYE, ""))
    lines = [
        f"<transforms:fluorochromes>{dyes}</transforms:fluorochromes>\n",
        f"<transforms:detectors>{detectors}</transforms:detectors>\n",
    ]
    for row in np.frombuffer(numbers).reshape(len(channels), -1).tolist():
        cells = "".join(f'<transforms:coefficient transforms:value="{value!r}"/>' for value in row)
        lines.append(f"<transforms:spectrum>{cells}</transforms:spectrum>\n")
    return "".join(lines)


def _placed(
    points: Iterable[Iterable[float]], dimensions: Iterable[Dimension]
) -> Iterator[tuple[float, ...]]:
    """In the standard's coordinates: positions, or values where there is no transform."""
    columns: list[Iterable[float]] = []
    for values, dimension in zip(zip(*points, strict=True), dimensions, strict=True):
        if isinstance(dimension.transform, Linear):
            columns.append(map(float, values))
        else:
            positions = dimension.transform.curve.positions(values)
            columns.append([at if abs(at) < 1e6 else math.copysign(1e6, at) for at in positions])
    return zip(*columns, strict=True)


def _ellipsoid(gate: Gate) -> str:
    shape = gate.shape
    assert isinstance(shape, Ellipse)

    def listed(tag: str, values: Iterable[float]) -> str:
        return "".join(f'<gating:{tag} data-type:value="{value!r}"/>' for value in values)

    spans = [Linear().high if isinstance(d.transform, Linear) else 1.0 for d in gate.dimensions]
    covariance = (np.array(shape.covariance) * np.outer(spans, spans)).tolist()
    rows = "".join(f"<gating:row>{listed('entry', row)}</gating:row>" for row in covariance)
    mean = listed("coordinate", next(_placed([shape.centre], gate.dimensions)))
    return (
        f"<gating:mean>{mean}</gating:mean>\n<gating:covarianceMatrix>{rows}"
        '</gating:covarianceMatrix>\n<gating:distanceSquare data-type:value="1"/>\n'
    )
