"""Gates bound to one sample's channels, in the form that the core takes."""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import msgspec
import numpy as np

from cytosift import _core
from cytosift._parallel.resources import job
from cytosift._util.arrays import Floats
from cytosift._util.names import is_compensated, listing, name_key
from cytosift.data.header import Header
from cytosift.data.spillover import Spillover
from cytosift.errors import GateError, MarkerError
from cytosift.gates.gate import Dimension, Gate
from cytosift.gates.masks import WORD, PackedMasks
from cytosift.gates.shapes import Boolean, GatePath, Membership, Shape
from cytosift.prepare.compensation import unmixing
from cytosift.prepare.panel import Marker, candidates, panel, panel_of


class Parameter(NamedTuple):
    """A weighted sum of channels; or two earlier parameters and the a, b and c of their ratio."""

    terms: tuple[tuple[int, float], ...]
    ratio: tuple[tuple[int, int], tuple[float, float, float]] | None = None


class Axis(msgspec.Struct):
    parameter: int
    curve: _core.Curve
    limits: tuple[float, float]


class BoundGate(msgspec.Struct):
    """Other gates go by their place in the list; an operand is paired with its being inverted."""

    parent: int | None
    axes: list[Axis]
    shape: Shape
    operands: list[tuple[int, bool]]
    inside: bool


def column_of(dimension: Dimension, header: Header) -> int | None:
    """The column of a sample that a dimension stands for, if there is exactly one."""
    compensated = dimension.compensation is not None
    names = dimension.marker, dimension.detector
    return _column(*names, compensated, header.channels, header.markers)


@lru_cache(4096)
def _column(
    marker: str,
    detector: str,
    compensated: bool,
    channels: tuple[str, ...],
    markers: tuple[str, ...],
) -> int | None:
    label, key = name_key(marker), name_key(detector)
    named = label not in ("", key)
    # An export may hold a detector both raw and compensated.
    twins = {
        is_compensated(channel): j
        for j, channel in enumerate(channels)
        if name_key(channel) == key and (not named or name_key(markers[j]) == label)
    }
    if twins:
        return twins.get(compensated, twins.get(False))
    found = candidates(Marker(marker, (label,) if named else (), (key,)), panel(channels, markers))
    return found[0].column if len(found) == 1 else None


class Binding:
    """Collects the parameters that some dimensions need of one sample."""

    def __init__(self, header: Header, dimensions: Iterable[Dimension]) -> None:
        self._header = header
        self._numbers: dict[Parameter, int] = {}
        self._terms: dict[tuple[Spillover | None, int], tuple[tuple[int, float], ...]] = {}
        wanted: dict[Spillover | None, set[int]] = {}
        distinct = {d: require_columns(d, header) for d in dict.fromkeys(dimensions)}
        for dimension, columns in distinct.items():
            wanted.setdefault(self._matrix(dimension), set()).update(columns)
        for matrix, needed in wanted.items():
            self._unmix(matrix, sorted(needed))
        self.axes = {d: self._axis(d, columns) for d, columns in distinct.items()}

    @property
    def parameters(self) -> list[Parameter]:
        return list(self._numbers)

    def gates(self, gates: Sequence[Gate], events: int) -> list[BoundGate]:
        """For so many `events`. `gates` must each come after those that they need."""
        places: dict[GatePath, int] = {gate.path: i for i, gate in enumerate(gates)}
        bound = []
        for gate in gates:
            shape, operands = gate.shape, []
            if isinstance(shape, Boolean):
                operands += [(places[path], False) for path in shape.operands]
                operands += [(places[path], True) for path in shape.complements]
            elif isinstance(shape, Membership) and shape.events != events:
                raise GateError(
                    f"Gate {gate.name!r} has no shape, and lists the events of another sample. "
                    "Predict this sample to get its own."
                )
            axes = [self.axes[dimension] for dimension in gate.dimensions]
            bound.append(BoundGate(places.get(gate.parent), axes, shape, operands, gate.inside))
        return bound

    def _matrix(self, dimension: Dimension) -> Spillover | None:
        if isinstance(dimension.compensation, str):
            return self._header.compensation or self._header.spillover
        return dimension.compensation

    def _unmix(self, matrix: Spillover | None, columns: list[int]) -> None:
        sources, weights = unmixing(self._header, matrix, columns)
        if weights is None:
            self._terms |= {(matrix, column): ((column, 1.0),) for column in columns}
            return
        for column, row in zip(columns, weights.T.tolist(), strict=True):
            self._terms[matrix, column] = tuple(compress(zip(sources, row, strict=True), row))

    def _axis(self, dimension: Dimension, columns: list[int]) -> Axis:
        matrix, numbers = self._matrix(dimension), []
        for column in columns:
            terms = self._terms[matrix, column]
            if dimension.factor != 1:
                terms = tuple((source, weight * dimension.factor) for source, weight in terms)
            numbers.append(self._number(Parameter(terms)))
        if ratio := dimension.ratio:
            divided = Parameter((), ((numbers[0], numbers[1]), (ratio.a, ratio.b, ratio.c)))
            numbers = [self._number(divided)]
        return Axis(numbers[0], dimension.transform.curve, dimension.limits)

    def _number(self, parameter: Parameter) -> int:
        return self._numbers.setdefault(parameter, len(self._numbers))


def require_columns(dimension: Dimension, header: Header) -> list[int]:
    """The column of each of its parts. Raises `MarkerError` if the sample lacks one."""
    columns = []
    for part in parts_of(dimension):
        if (column := column_of(part, header)) is None:
            raise MarkerError(
                f"{header.source} has no one channel for {part.marker or part.detector}, "
                f"on which a gate is drawn. It has {listing(panel_of(header), 100)}. "
                "Rename the channel that is that marker."
            )
        columns.append(column)
    return columns


def parts_of(dimension: Dimension) -> list[Dimension]:
    """The dimension, and for a ratio its denominator too."""
    if dimension.ratio is None:
        return [dimension]
    return [dimension, Dimension("", dimension.ratio.denominator, dimension.compensation)]


def evaluate(
    gates: Sequence[Gate], header: Header, events: Floats, binding: Binding | None = None
) -> tuple[PackedMasks, bool]:
    """The populations' masks, and whether every value that they rest on was a finite number.

    A `binding` of at least their dimensions to this sample saves making one.
    """
    binding = binding or Binding(
        header, (dimension for gate in gates for dimension in gate.dimensions)
    )
    words = np.empty((len(gates), -(-len(events) // WORD)), np.uint64)
    values = np.require(events, np.float32, ["C", "A"])
    counts, finite = _core.apply_gates(
        job(), values, binding.parameters, binding.gates(gates, len(events)), words
    )
    shown = {gate.name: i for i, gate in enumerate(gates) if not gate.helper}
    rows = {name: words[i] for name, i in shown.items()}
    return PackedMasks(rows, {name: counts[i] for name, i in shown.items()}, len(events)), finite


def evaluate_changes(
    gates: Sequence[Gate],
    changed: Collection[GatePath],
    known: PackedMasks,
    header: Header,
    events: Floats,
) -> PackedMasks:
    """A tree's masks, which are all `known`, except those of some gates and what rests on them."""
    stale = set(changed)
    for gate in gates:
        if not stale.isdisjoint(gate.needs):
            stale.add(gate.path)
    needed, todo = set(stale), []
    for gate in reversed(gates):
        if gate.path not in needed:
            continue
        if gate.path not in stale and not gate.helper and gate.name in known:
            mask = Membership(known.words[gate.name].tobytes(), known.events)
            todo.append(Gate(gate.name, gate.path, (), mask, helper=True))
        else:
            todo.append(gate)
            needed.update(gate.needs)
    new = evaluate(todo[::-1], header, events)[0]
    return PackedMasks({**known.words, **new.words}, {**known.counts, **new.counts}, known.events)
