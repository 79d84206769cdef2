"""Scores and intervals for the moved gates of one sample, each computed on demand."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from cytosift import _core
from cytosift._parallel.resources import job
from cytosift._util.arrays import Doubles, Floats
from cytosift._util.properties import cached_per_sample
from cytosift.data.sample import Sample
from cytosift.gates.gate import Gate
from cytosift.gates.kernel import evaluate
from cytosift.gates.masks import PackedMasks
from cytosift.gates.shapes import Boolean, GatePath
from cytosift.gating.drawn import uncertainty
from cytosift.gating.drawn.core_arguments import bind, on_rows
from cytosift.gating.drawn.placement import Move, Placement
from cytosift.gating.drawn.uncertainty import EXACT, Spread


@dataclass(frozen=True, eq=False)
class Assessment:
    """A sample's `masks`. `stretches` scale each population's width, as the gated files showed."""

    sample: Sample = field(repr=False)
    placement: Placement
    masks: PackedMasks
    stretches: Mapping[str, float]

    @cached_per_sample
    def moves(self) -> dict[GatePath, Move]:
        return {move.gate.path: move for move in self.placement.moves}

    @cached_per_sample
    def edges(self) -> list[Move]:
        return [m for m in self.placement.moves if m.is_edge]

    @cached_per_sample
    def held(self) -> Doubles:
        """Per edge, as `uncertainty.held_by_offset`, of the events that placed the gates."""
        return uncertainty.held_by_offset(self._profiles[0])

    @cached_per_sample
    def intervals(self) -> dict[str, tuple[int, int]]:
        widths = [self._width(move) for move in self.edges]
        paths = (move.gate.path for move in self.edges)
        spreads = dict(zip(paths, uncertainty.spreads(self.held, widths), strict=True))
        counts = self.placed_counts
        for gate in self.placement.gates:
            own = spreads.get(gate.path, EXACT)
            if gate.operands:
                own = _combined(gate, spreads, counts)
            spreads[gate.path] = own.within(spreads.get(gate.parent, EXACT))
        return {
            gate.name: spreads[gate.path].interval(self.masks.counts[gate.name], self.masks.events)
            for gate in self.placement.gates
            if not gate.helper
        }

    def unfollowed(self, move: Move) -> float:
        """The drift that a gate did not follow: it may be a response, or the gate never moves."""
        placed = move.placed
        assert placed is not None
        seen = placed.ignored + (0.0 if placed.numbers else placed.drift)
        drawing = move.panel_gate.drawings[placed.drawing]
        if not self.placement.panel_tree.files[drawing.file].piled[drawing.index]:
            return seen
        # Zeros stay where they are at any gain, so this marker may have drifted like the others.
        return max(seen, self._largest_drift - placed.drift)

    def scores(self, path: GatePath) -> Floats:
        """An event's chance is the least that it has in this gate and in those above it."""
        if path in self._parents_scores:
            return self._parents_scores[path]
        gate = self.gates[path]
        if isinstance(shape := gate.shape, Boolean) and gate.operands:
            parts = [
                *map(self.scores, shape.operands),
                *(1 - self.scores(p) for p in shape.complements),
            ]
            own = np.min(parts, axis=0) if shape.operator == "and" else np.max(parts, axis=0)
            own = own if gate.inside else 1 - own
        else:
            own = self._own_scores(gate)
        scores: Floats = np.minimum(own, self.scores(gate.parent)) if gate.parent else own
        if path in self.parents:
            self._parents_scores[path] = scores
        return scores

    @cached_per_sample
    def _parents_scores(self) -> dict[GatePath, Floats]:
        return {}

    @cached_per_sample
    def parents(self) -> set[GatePath]:
        return {gate.parent for gate in self.placement.gates}

    @cached_per_sample
    def gates(self) -> dict[GatePath, Gate]:
        return {gate.path: gate for gate in self.placement.gates}

    @cached_per_sample
    def unmoved_gates(self) -> list[Gate]:
        moves = self.moves
        return [moves[g.path].unmoved if g.path in moves else g for g in self.placement.gates]

    @cached_per_sample
    def _profiles(self) -> tuple[np.ndarray, list[int]]:
        """Among the events that placed the gates: the edges' profiles, and both trees' counts."""
        placement, places = self.placement, {path: i for i, path in enumerate(self.gates)}
        gates = on_rows([*placement.gates, *map(_apart, self.unmoved_gates)], placement.rows)
        header, panel_tree = placement.header, placement.panel_tree
        bound = bind(
            header, placement.values, panel_tree.axes, gates, panel_tree.binding(header, gates)
        )
        edges = [(places[move.gate.path], move.panel_gate.axes) for move in self.edges]
        return _core.margin_profiles(job(), *bound, edges)

    @cached_per_sample
    def placed_counts(self) -> dict[GatePath, int]:
        """The gates' counts among the events that placed them."""
        counts = dict(zip(self.gates, self._profiles[1], strict=False))
        return {(): len(self.placement.values), **counts}

    @cached_per_sample
    def unmoved_counts(self) -> dict[GatePath, int]:
        """The counts with no gate moved, among the events that placed the gates."""
        return dict(zip(self.gates, self._profiles[1][len(self.gates) :], strict=True))

    def _width(self, move: Move) -> float:
        assert move.placed is not None
        stretch = self.stretches.get(move.gate.name, self.stretches[""])
        usual = stretch * uncertainty.prior_width(move.placed)
        return math.hypot(usual, self.unfollowed(move))

    @cached_per_sample
    def _largest_drift(self) -> float:
        return max((move.placed.drift for move in self.edges if move.placed), default=0.0)

    def _own_scores(self, gate: Gate) -> Floats:
        """As if the gate had no parent."""
        header, events, move = self.placement.header, self.sample.events, self.moves.get(gate.path)
        alone = replace(gate, path=("",), helper=False)
        if move is None or not move.is_edge:
            return evaluate([alone], header, events)[0][gate.name].astype(np.float32)
        axes = [self.placement.panel_tree.axes[k] for k in move.panel_gate.axes]
        margins = _core.gate_margins(
            job(), *bind(header, events, axes, [alone]), (0, [*range(len(axes))])
        )
        return uncertainty.chances(margins, self._width(move))


def _apart(gate: Gate) -> Gate:
    """The same gate in a second tree, whose paths are not the first's."""

    def other(path: GatePath) -> GatePath:
        return (f"\0{path[0]}", *path[1:])

    if isinstance(shape := gate.shape, Boolean):
        operands, complements = (
            tuple(map(other, own)) for own in (shape.operands, shape.complements)
        )
        gate = replace(gate, shape=Boolean(shape.operator, operands, complements))
    return replace(gate, path=other(gate.path))


def _combined(
    gate: Gate, spreads: Mapping[GatePath, Spread], counts: Mapping[GatePath, int]
) -> Spread:
    """A Boolean gate gains and loses with its operands, as far as it overlaps them."""
    assert isinstance(gate.shape, Boolean)
    own, errors = counts[gate.path] + 1, []
    for path in gate.operands:
        inverted = (path in gate.shape.complements) == gate.inside
        side = counts[gate.parent] - counts[path] if inverted else counts[path]
        events = np.array(spreads[path])[:: -1 if inverted else 1] * (counts[path] + 1)
        errors.append(events / max(side + 1, own))
    return Spread(*np.linalg.norm(errors, axis=0).tolist())
