"""A tree as a file format can hold it: on the sample's channels, with stand-ins where needed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from msgspec.structs import replace

from cytosift._util.names import is_compensated, name_key
from cytosift.data.header import Header
from cytosift.data.spillover import Spillover
from cytosift.gates.gate import Dimension, Gate
from cytosift.gates.kernel import require_columns
from cytosift.gates.shapes import Boolean, GatePath, Membership
from cytosift.gates.tree import GateTree
from cytosift.io import xml


@dataclass
class Plan:
    """What to write for some gates.

    Attributes
    ----------
    written
        The gates in the file, by path, each after those that it needs.
    originals
        Each gate that the file does not state exactly, with those that were written for it.
    left_out
        The populations that the format cannot hold at all.
    """

    gates: Sequence[Gate]
    written: dict[GatePath, Gate] = field(default_factory=dict)
    originals: list[tuple[Gate, Sequence[Gate]]] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    def fill(self, stand_ins: Callable[[Gate], Sequence[Gate]]) -> None:
        """`stand_ins` gives what is written for a gate: any helpers, then the one at its path."""
        for gate in self.gates:
            possible = all(map(self.written.__contains__, gate.needs))
            forms = stand_ins(gate) if possible and not isinstance(gate.shape, Membership) else ()
            for form in forms:
                self.written[form.path] = form
            if not forms and not gate.helper:
                self.left_out.append(gate.name)
            if len(forms) != 1 or not _is_exact(forms[0], gate):
                self.originals.append((gate, forms))

    def free_path(self, parent: GatePath, name: str) -> GatePath:
        """For a helper."""
        path = (*parent, name)
        while path in self.written or any(path == gate.path for gate in self.gates):
            path = (*parent, f"{path[-1]}'")
        return path


def on_channels(tree: GateTree, header: Header | None) -> list[Gate]:
    """The gates as a reader has them: without markers, and with the sample's own channel names."""
    distinct = {dimension for gate in tree.gates for dimension in gate.dimensions}
    bound = {dimension: _on_channel(dimension, header) for dimension in distinct}.__getitem__
    gates = []
    for gate in tree.gates:
        shape = gate.shape
        if isinstance(shape, Boolean):
            shape = Boolean(shape.operator, _paths(shape.operands), _paths(shape.complements))
        dimensions = tuple(map(bound, gate.dimensions))
        gates.append(
            Gate(gate.name, legal_path(gate.path), dimensions, shape, gate.inside, gate.helper)
        )
    return gates


def _on_channel(dimension: Dimension, header: Header | None) -> Dimension:
    channel, compensation, ratio = dimension.detector, dimension.compensation, dimension.ratio
    if header is not None:
        channel, *others = (header.channels[j] for j in require_columns(dimension, header))
        ratio = ratio and replace(ratio, denominator=others[0])
        if compensation == "file":
            compensation = header.compensation or header.spillover
        if header.state.compensated and compensation != header.compensation:
            compensation = None
    if is_compensated(channel):
        compensation = "file"
    elif isinstance(compensation, Spillover):
        compensation = named_by_channel(compensation, header)
        mixed = {*map(name_key, compensation.channels)} if compensation.fingerprint else set()
        if mixed.isdisjoint(map(name_key, [channel, ratio.denominator if ratio else channel])):
            compensation = None
    channel = channel or dimension.marker
    return replace(dimension, marker="", detector=channel, compensation=compensation, ratio=ratio)


def named_by_channel(matrix: Spillover, header: Header | None) -> Spillover:
    """A matrix may name a channel by its marker, or spell it otherwise than the file does."""
    if header is None or {*matrix.channels} <= {*header.channels}:
        return matrix
    pairs = [
        p for p in zip(header.channels, header.markers, strict=True) if not is_compensated(p[0])
    ]
    known = {name_key(m): c for c, m in pairs} | {name_key(c): c for c, _ in pairs}
    channels, residuals = (
        tuple(known.get(name_key(name), name) for name in names)
        for names in (matrix.channels, matrix.residuals)
    )
    return Spillover(channels, matrix.matrix, residuals)


def without_outside(gate: Gate) -> Boolean:
    """The shape of a Boolean gate, inverted by De Morgan's rule if it holds what lies outside."""
    shape = gate.shape
    assert isinstance(shape, Boolean)
    if gate.inside:
        return shape
    return Boolean("or" if shape.operator == "and" else "and", shape.complements, shape.operands)


@lru_cache(4096)
def legal_path(path: GatePath) -> GatePath:
    """The path that a reader will find."""
    return tuple(xml.legal(name).strip() or "unnamed" for name in path)


def _paths(paths: Iterable[GatePath]) -> tuple[GatePath, ...]:
    return tuple(map(legal_path, paths))


def _is_exact(written: Gate, gate: Gate) -> bool:
    if written != gate or gate.helper or gate.name != gate.path[-1]:
        return False
    # A reader would take time in the file's own steps for seconds.
    return not any(d.factor == 1 and name_key(d.detector) == "time" for d in gate.dimensions)
