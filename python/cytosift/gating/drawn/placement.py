"""The gates of a panel's tree, placed in one sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as changed
from typing import NamedTuple

from msgspec.structs import replace

from cytosift import _core
from cytosift._parallel.resources import job
from cytosift._util.arrays import Floats, Mask
from cytosift.data.header import Header
from cytosift.data.sample import Sample
from cytosift.gates.gate import Gate
from cytosift.gates.kernel import column_of
from cytosift.gates.shapes import Drawn, GatePath
from cytosift.gates.tree import GateTree
from cytosift.gating.drawn.axes import is_time
from cytosift.gating.drawn.core_arguments import bind, on_rows, spaced, with_numbers
from cytosift.gating.drawn.panel_gates import PanelGate
from cytosift.gating.drawn.panel_tree import PanelTree
from cytosift.gating.drawn.projection import shaped_like
from cytosift.gating.drawn.time_gates import Flow


class Move(NamedTuple):
    """One gate in this sample. `placed` is None if it was given, or has no axis to move on."""

    panel_gate: PanelGate
    gate: Gate
    unmoved: Gate
    placed: _core.Placed | None

    @property
    def is_edge(self) -> bool:
        """Whether its shape was placed by the cells, and so may be misplaced."""
        return bool(self.placed and not self.panel_gate.timed)


@dataclass(frozen=True, eq=False)
class Placement:
    """
    Attributes
    ----------
    gates
        The sample's tree, each gate after those that it needs.
    values, rows
        The events by which the gates were placed, and their rows in the sample.
    distances
        The squared Hellinger distance from each gated file.
    flow
        What is steady in this acquisition, if there is a time gate.
    fixed
        The gates that were given, and not placed.
    """

    panel_tree: PanelTree
    header: Header
    gates: list[Gate]
    moves: list[Move]
    values: Floats = field(repr=False)
    rows: slice
    distances: list[float]
    flow: Flow | None
    fixed: frozenset[GatePath]

    @classmethod
    def of(
        cls,
        panel_tree: PanelTree,
        sample: Sample,
        fixed: Mapping[GatePath, Gate],
        preferred: Sequence[bool],
        moving: bool,
        is_control: bool,
    ) -> "Placement":
        """`fixed` gates are used as they are. The `preferred` gated files go before the others."""
        header, rows = sample.header, spaced(len(sample.events))
        values = sample.events[rows].copy() if rows.step > 1 else sample.events
        flow = _flow(panel_tree, sample, values)
        firsts = [own.choices[0] for own in panel_tree.gates]
        places = {gate.path: i for i, gate in enumerate(firsts)}
        fixed = {
            path: gate
            for path, gate in fixed.items()
            if all(
                places.get(operand, len(places)) < places.get(path, 0) for operand in gate.operands
            )
        }
        given = [
            _in_place(fixed[gate.path], gate) if gate.path in fixed else gate for gate in firsts
        ]
        steady: Mask | slice = flow.kept if flow and flow.unsteady else slice(None)
        # Moved gates are bound too, though unused, so that the others find their parents.
        bound = on_rows(on_rows(given, rows), steady)
        events, gates = bind(
            header, values[steady], panel_tree.axes, bound, panel_tree.binding(header, bound)
        )
        keep = [
            gate.path in fixed or not own.axes
            for gate, own in zip(firsts, panel_tree.gates, strict=True)
        ]
        chosen = [gate if kept else None for gate, kept in zip(gates, keep, strict=True)]
        distances, found = panel_tree.core.place(
            job(), events, chosen, list(preferred), (moving, is_control)
        )
        moves, tree = [], []
        for own, gate, placed in zip(panel_tree.gates, given, found, strict=True):
            unmoved = gate = own.choices[placed.drawing] if placed else gate
            if placed and (numbers := placed.numbers):
                assert isinstance(gate.shape, Drawn)
                gate = replace(gate, shape=with_numbers(gate.shape, numbers))
            if own.timed and flow and gate.path not in fixed:
                *helpers, gate = flow.gates(own.timed[0], gate, own.timed[1])
                tree += [_in_place(fixed.get(helper.path, helper), helper) for helper in helpers]
                unmoved = gate
            moves.append(Move(own, gate, unmoved, placed))
            tree.append(gate)
        return cls(panel_tree, header, tree, moves, values, rows, distances, flow, frozenset(fixed))

    def sharing(self, shared: GateTree) -> "Placement":
        """With the shapes of `shared` for the moved gates. A time gate stays this sample's own."""
        theirs, taken = {gate.path: gate for gate in shared.gates}, {}
        for move in self.moves:
            own, other = move.gate, theirs.get(move.gate.path)
            if move.is_edge and other and other.markers == own.markers:
                taken[own.path] = shaped_like(own, other)
        return self.replacing(taken)

    def replacing(self, gates: Mapping[GatePath, Gate]) -> "Placement":
        moves = [move._replace(gate=gates.get(move.gate.path, move.gate)) for move in self.moves]
        return changed(self, moves=moves, gates=[gates.get(g.path, g) for g in self.gates])


def _in_place(fixed: Gate, gate: Gate) -> Gate:
    return replace(fixed, name=gate.name, helper=gate.helper)


def _flow(panel_tree: PanelTree, sample: Sample, values: Floats) -> Flow | None:
    drawn = (d for own in panel_tree.gates if own.timed for d in own.timed[0].dimensions)
    clock = next(filter(is_time, drawn), None)
    if clock is None:
        return None
    header = sample.header
    channels = {column_of(axis, header) for axis in panel_tree.axes if axis}
    return Flow.of(clock, sample, values, sorted(j for j in channels if j is not None))
