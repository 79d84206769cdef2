"""A sample's tree as FlowJo can hold it: one matrix, one axis per parameter, and two per gate."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from msgspec.structs import replace

from cytosift._util.names import is_compensated, name_key
from cytosift.data.header import Header
from cytosift.data.keywords import number
from cytosift.data.spillover import Spillover
from cytosift.gates.gate import ON_AXIS, UNLIMITED, Dimension, Gate
from cytosift.gates.shapes import Boolean, Drawn, Ellipse, GatePath, Polygon
from cytosift.gates.transforms import AnyTransform, Arcsinh, Biex, Hyperlog, Linear, Log
from cytosift.gates.tree import GateTree
from cytosift.io.export.plan import Plan, named_by_channel, on_channels, without_outside
from cytosift.io.export.redraw import as_polygon, redrawn
from cytosift.io.flowjo.gates import has_grid
from cytosift.io.recorded import seconds_per_step

FINE_GRID = 1024
"""FlowJo counts every polygon on a grid. One that was drawn without gets this many channels."""
PREFIX = "Comp-"
_MARGIN = 0.05


class FlowJoPlan(Plan):
    """`axes` has each gated parameter's dimension, by FlowJo's name; `dyes`, the matrix's rows."""

    def __init__(self, header: Header, tree: GateTree) -> None:
        super().__init__(on_channels(tree, header))
        self.matrix = _matrix(self.gates, header)
        self.dyes = _dyes(self.matrix, self.gates) if self.matrix else ()
        self._inverses: dict[tuple[GatePath, GatePath], Gate] = {}
        uses: dict[str, list[tuple[Gate, int]]] = {}
        distinct = {dimension for gate in self.gates for dimension in gate.dimensions}
        self._drawable = {
            d for d in distinct if d.ratio is None and d.compensation in (None, "file", self.matrix)
        }
        for gate in filter(self._is_drawable, self.gates):
            for k, dimension in enumerate(gate.dimensions):
                uses.setdefault(parameter(dimension), []).append((gate, k))
        self.axes = {name: self._axis(used, header) for name, used in uses.items()}
        self.fill(self._stand_ins)

    def _is_drawable(self, gate: Gate) -> bool:
        return len(gate.dimensions) in (1, 2) and self._drawable.issuperset(gate.dimensions)

    def _axis(self, uses: Sequence[tuple[Gate, int]], header: Header) -> Dimension:
        # A rectangle is the same on any scale, so the other shapes choose it.
        curved = [use for use in uses if use[0].kind not in ("range", "rectangle", "quadrant")]
        drawn_on = [gate.dimensions[k] for gate, k in curved or uses]
        dimension = max(dict.fromkeys(drawn_on), key=drawn_on.count)
        transform, factor = dimension.transform, seconds_per_step(dimension.detector, header)
        if isinstance(transform, Hyperlog):
            # Not every reader of workspaces knows it.
            similar = Arcsinh(transform.top, max(transform.decades - transform.width, 1.0))
            transform = _widened(similar, transform.inverse([0.0]).tolist())
        elif isinstance(transform, Linear) and factor != dimension.factor:
            scale = factor / dimension.factor
            transform = Linear(transform.low * scale, transform.high * scale)
        if dimension.limits == UNLIMITED:
            values = [v * factor / g.dimensions[k].factor for g, k in uses for v in _values(g, k)]
            if dimension.transform == Linear():
                transform = _scale_for(dimension.detector, header, values, bool(curved))
            transform = _widened(transform, values)
        compensation = dimension.compensation
        if compensation == "file":
            compensation = self.matrix or "file"
        return Dimension("", dimension.detector, compensation, transform, ON_AXIS, factor)

    def _stand_ins(self, gate: Gate) -> list[Gate]:
        if isinstance(gate.shape, Boolean):
            return self._boolean(gate)
        if not self._is_drawable(gate):
            return []
        axes = tuple([self.axes[parameter(dimension)] for dimension in gate.dimensions])
        shape = redrawn(gate, axes)
        assert shape is not None
        if isinstance(shape, Polygon):
            on_grid = has_grid(axes)
            if shape is gate.shape and not shape.resolution and on_grid:
                # The grid would pull an off-scale vertex onto the axis, and turn its edges.
                shape = as_polygon(gate, axes)
            resolution = (shape.resolution or FINE_GRID) if on_grid else 0
            shape = replace(shape, resolution=resolution)
        return [replace(gate, dimensions=axes, shape=shape)]

    def _boolean(self, gate: Gate) -> list[Gate]:
        """FlowJo's AND and OR invert no operand, so each such one gets a NOT gate beside them."""
        shape, helpers = without_outside(gate), []
        if shape.operands or len(shape.complements) > 1:
            for operand in shape.complements:
                if (gate.parent, operand) not in self._inverses:
                    path = self.free_path(gate.parent, f"not {operand[-1]}")
                    inverse = Gate(path[-1], path, (), Boolean("and", (), (operand,)), helper=True)
                    self.written[path] = self._inverses[gate.parent, operand] = inverse
                helpers.append(self._inverses[gate.parent, operand])
            shape = Boolean(shape.operator, (*shape.operands, *(one.path for one in helpers)))
        return [*helpers, replace(gate, shape=shape, inside=True)]


@lru_cache(1024)
def parameter(dimension: Dimension) -> str:
    """FlowJo's name for the values that a dimension is drawn on."""
    name = dimension.detector.replace("/", "_")
    return name if dimension.compensation is None or is_compensated(name) else PREFIX + name


def usual_scale(channel: str, header: Header) -> AnyTransform | None:
    """The axis that a person would give a channel; None if the sample does not state its range."""
    place = header.channels.index(channel) + 1
    decades, _, offset = header.keywords.get(f"$P{place}E", "").partition(",")
    if 0 < number(decades) < 12 and 0 <= number(offset) < 1e6:
        return Log(number(offset) or 1.0, number(decades))
    top = number(header.keywords.get(f"$P{place}R", ""))
    if not 1 <= top < 1e12:
        return None
    if top >= 1e5 and _is_fluorescence(channel):
        return Biex(top, math.log10(top) - 1)
    return Linear(0.0, top * seconds_per_step(channel, header))


def _is_fluorescence(channel: str) -> bool:
    return not name_key(channel).startswith(("fs", "ss", "time"))


def _scale_for(channel: str, header: Header, values: Sequence[float], curved: bool) -> AnyTransform:
    """The axis for gates that came without one, and that reach these `values`.

    Any `curved` gate among them needs one on which FlowJo's grid is fine near its vertices.
    """
    usual, sizes = usual_scale(channel, header), [abs(value) for value in values if value] or [1.0]
    reach, nearest = max(sizes), max(min(sizes), 1.0)
    if isinstance(usual, Log) or (isinstance(usual, Biex) and not curved):
        positions = usual.forward(values)
        if ((positions > 0) & (positions < 1)).all():
            return usual
    if curved and usual and _is_fluorescence(channel) and reach > 10 * nearest:
        return Arcsinh(2 * reach, math.log10(4 * reach / nearest))
    if isinstance(usual, Linear) and not (curved and usual.high > 4 * reach):
        return usual
    return Linear(0.0, 2 * reach)


def _matrix(gates: Sequence[Gate], header: Header) -> Spillover | None:
    """The one that most gates are drawn with, or else the sample's."""
    used = Counter(d.compensation for gate in gates for d in gate.dimensions)
    matrices = [matrix for matrix, _ in used.most_common() if isinstance(matrix, Spillover)]
    matrix = matrices[0] if matrices else header.compensation or header.spillover
    if matrix is None or not matrix.fingerprint:
        return None
    if matrices:
        return matrix
    matrix = named_by_channel(matrix, header)
    # Some readers compensate every gate that has a matrix beside it.
    uncompensated = {d.detector for gate in gates for d in gate.dimensions}
    fits = {*matrix.channels} <= {*header.channels} - uncompensated
    return matrix if fits else None


def _dyes(matrix: Spillover, gates: Sequence[Gate]) -> tuple[int, ...]:
    """The rows to write: a spectral matrix's dyes alone, if plain least squares give the rest."""
    gated = {d.detector for gate in gates for d in gate.dimensions if d.compensation is not None}
    if matrix.residuals and gated.isdisjoint(matrix.residuals) and _is_unweighted(matrix):
        return _dye_rows(matrix)
    return tuple(range(len(matrix.channels)))


def _dye_rows(matrix: Spillover) -> tuple[int, ...]:
    return tuple(j for j, name in enumerate(matrix.channels) if name not in matrix.residuals)


def _is_unweighted(matrix: Spillover) -> bool:
    """Then the other rows are at right angles to every dye's."""
    rows = list(_dye_rows(matrix))
    return bool(np.abs(np.delete(matrix.matrix, rows, 0) @ matrix.matrix[rows].T).max() < 1e-9)


def _values(gate: Gate, k: int) -> list[float]:
    """Finite values between which a gate lies on one of its dimensions."""
    shape, scale = gate.shape, gate.dimensions[k].transform
    assert isinstance(shape, Drawn)
    if isinstance(shape, Ellipse):
        reach = np.array([-1, 1]) * math.sqrt(shape.covariance[k][k])
        return list(scale.inverse(scale.forward(shape.centre[k]) + reach).tolist())
    values = [v[k] for v in shape.vertices] if isinstance(shape, Polygon) else shape.bounds[k]
    return [value for value in values if abs(value) < 1e12]


def _widened(transform: AnyTransform, values: Sequence[float]) -> AnyTransform:
    """FlowJo piles off-scale events on the ends of an axis, where a gate must not meet them."""
    if not values:
        return transform
    low, high = transform.forward([min(values), max(values)]).tolist()
    low, high = (low - _MARGIN if low <= 0 else 0.0), (high + _MARGIN if high >= 1 else 1.0)
    if isinstance(transform, Linear):
        return Linear(*transform.inverse([low, high]).tolist())
    if isinstance(transform, Arcsinh) and (low, high) != (0, 1):
        below, span = transform.negative_decades, transform.decades + transform.negative_decades
        return Arcsinh(float(transform.inverse(high)), high * span - below, below - low * span)
    return transform
