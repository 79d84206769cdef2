"""Scores, intervals and flags for the moved gates of one sample, each computed on demand."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from cytosift import _core
from cytosift._parallel.resources import job
from cytosift._util.arrays import Doubles, Floats
from cytosift._util.names import name_key
from cytosift.data.sample import Sample
from cytosift.gates.gate import Gate, with_needs
from cytosift.gates.kernel import evaluate
from cytosift.gates.masks import PackedMasks
from cytosift.gates.shapes import Boolean, GatePath
from cytosift.gating.drawn import uncertainty
from cytosift.gating.drawn.core_arguments import bind, on_rows
from cytosift.gating.drawn.placement import Move, Placement
from cytosift.gating.drawn.uncertainty import EXACT, Spread
from cytosift.prepare.panel import extends
from cytosift.qc.flags import Flag
from cytosift.qc.timing import Timeline

# A move is flagged if it changes a count this much, and by so many events.
MOST_FOLD, LEAST_CHANGE = 2.0, 10
# In lengths of an axis: about a third more gain.
NOTABLE_DRIFT = 0.025
# A gate is uncertain if its interval, with so many events added to both ends, spans this factor.
MOST_SPAN, CHANCE_EVENTS = 2.7, 10
# Less will do where a notable drift fits well and was not followed, since it may well be real.
MOST_SPAN_IF_UNFOLLOWED, GOOD_FIT = 1.5, 0.85
# With no drift, and within this distance of a gated file's plot, a person would see nothing new.
SAME_PLOT = 0.01
# A time gate that cuts this share of the events is a flag on every population.
NOTABLE_CUT = 0.1
# A short acquisition matters to the populations that have fewer events than this.
SMALL_COUNT = 100


@dataclass(frozen=True, eq=False)
class Assessment:
    """
    Attributes
    ----------
    stretches, detection_limit
        What the gated files showed, by population.
    sample_flags
        Gives the reasons that concern the whole sample.
    """

    sample: Sample = field(repr=False)
    placement: Placement
    masks: PackedMasks
    stretches: Mapping[str, float]
    detection_limit: Callable[[str, int], float]
    sample_flags: Callable[[], list[Flag]]

    @property
    def estimates(self) -> "dict[str, MovedEstimate]":
        return {g.name: MovedEstimate(self, g) for g in self.placement.gates if not g.helper}

    @cached_property
    def moves(self) -> dict[GatePath, Move]:
        return {move.gate.path: move for move in self.placement.moves}

    @cached_property
    def edges(self) -> list[Move]:
        """The gates whose shapes were placed, and so may be misplaced."""
        return [m for m in self.placement.moves if m.placed and not m.panel_gate.timed]

    @cached_property
    def held(self) -> Doubles:
        """Per edge, as `uncertainty.held_by_offset`, of the events that placed the gates."""
        return uncertainty.held_by_offset(self._profiles[0])

    @cached_property
    def intervals(self) -> dict[str, tuple[int, int]]:
        widths = [self._width(move) for move in self.edges]
        paths = (move.gate.path for move in self.edges)
        spreads = dict(zip(paths, uncertainty.spreads(self.held, widths), strict=True))
        counts = self._looked_at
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

    @cached_property
    def flags(self) -> dict[str, list[Flag]]:
        if self.placement.fixed.issuperset(self.moves):
            return {gate.name: [] for gate in self.placement.gates}
        shared, found = self.sample_flags(), {}
        if (flow := self.placement.flow) and flow.kept.mean() < 1 - NOTABLE_CUT:
            shared += self._flow_flags()
        timeline = Timeline.of(self.sample)
        inner = {gate.parent for gate in self.placement.gates}
        for move in self.placement.moves:
            if not (gate := move.gate).helper:
                own = [] if gate.path in self.placement.fixed else self._own_flags(move)
                # A clog shows best in the smallest populations.
                if timeline and gate.path not in inner:
                    own += timeline.bunched_mask(self.masks.words[gate.name])
                found[gate.name] = list(
                    dict.fromkeys(
                        [
                            *(f for f in shared if self._concerns(f, gate)),
                            *move.panel_gate.flags,
                            *own,
                        ]
                    )
                )
        return found

    def scores(self, path: GatePath) -> Floats:
        """An event's chance is the least that it has in this gate and in those above it."""
        if path in self._parents_scores:
            return self._parents_scores[path]
        gate = self._gates[path]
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
        if any(other.parent == path for other in self.placement.gates):
            self._parents_scores[path] = scores
        return scores

    @cached_property
    def _parents_scores(self) -> dict[GatePath, Floats]:
        return {}

    @cached_property
    def _gates(self) -> dict[GatePath, Gate]:
        return {gate.path: gate for gate in self.placement.gates}

    @cached_property
    def _unmoved_gates(self) -> list[Gate]:
        moves = self.moves
        return [moves[g.path].unmoved if g.path in moves else g for g in self.placement.gates]

    @cached_property
    def _profiles(self) -> tuple[np.ndarray, list[int]]:
        """Among the events that placed the gates: the edges' profiles, and both trees' counts."""
        placement, places = self.placement, {path: i for i, path in enumerate(self._gates)}
        gates = on_rows([*placement.gates, *map(_apart, self._unmoved_gates)], placement.rows)
        header, panel_tree = placement.header, placement.panel_tree
        bound = bind(
            header, placement.values, panel_tree.axes, gates, panel_tree.binding(header, gates)
        )
        edges = [(places[move.gate.path], move.panel_gate.axes) for move in self.edges]
        return _core.margin_profiles(job(), *bound, edges)

    @cached_property
    def _looked_at(self) -> dict[GatePath, int]:
        """The gates' counts among the events that placed them."""
        counts = dict(zip(self._gates, self._profiles[1], strict=False))
        return {(): len(self.placement.values), **counts}

    @cached_property
    def _unmoved(self) -> Mapping[str, int]:
        """The counts with no gate moved, wherever the move may have changed them much."""
        gates = self._unmoved_gates
        some = list(zip(gates, self._profiles[1][len(gates) :], strict=True))
        if self.placement.rows.step == 1:
            return {gate.name: count for gate, count in some if not gate.helper}
        paths = {
            g.path
            for g, count in some
            if _differ(count, self._looked_at[g.path], 0.8 * MOST_FOLD, 2)
        }
        paths = with_needs(gates, paths)
        needed = [gate for gate in gates if gate.path in paths]
        return (
            evaluate(needed, self.placement.header, self.sample.events)[0].counts if needed else {}
        )

    def _width(self, move: Move) -> float:
        assert move.placed is not None
        stretch = self.stretches.get(move.gate.name, self.stretches[""])
        usual = stretch * uncertainty.prior_width(move.placed)
        return math.hypot(usual, uncertainty.unfollowed(move.placed))

    def _own_scores(self, gate: Gate) -> Floats:
        """As if the gate had no parent."""
        header, events, move = self.placement.header, self.sample.events, self.moves.get(gate.path)
        alone = replace(gate, path=("",), helper=False)
        if move is None or move not in self.edges:
            return evaluate([alone], header, events)[0][gate.name].astype(np.float32)
        axes = [self.placement.panel_tree.axes[k] for k in move.panel_gate.axes]
        margins = _core.gate_margins(
            job(), *bind(header, events, axes, [alone]), (0, [*range(len(axes))])
        )
        return uncertainty.chances(margins, self._width(move))

    def _concerns(self, flag: Flag, gate: Gate) -> bool:
        """Whether a doubt about the sample is one about this gate."""
        if flag.kind == "few_events":
            return self.masks.counts[gate.name] < SMALL_COUNT
        return not flag.markers or self._rests_on(gate, {*map(name_key, flag.markers)})

    def _rests_on(self, gate: Gate, markers: Collection[str]) -> bool:
        own = any(extends(name_key(drawn), marker) for drawn in gate.markers for marker in markers)
        return own or any(self._rests_on(self._gates[path], markers) for path in gate.needs)

    def _own_flags(self, move: Move) -> list[Flag]:
        gate, flags = move.gate, []
        count, (low, high) = self.masks.counts[gate.name], self.intervals[gate.name]
        if move.panel_gate.timed:
            return self._flow_flags()
        if move.placed and (parent := self._looked_at[gate.parent]) < _core.FEWEST_EVENTS:
            parent *= self.placement.rows.step
            flags.append(Flag("empty_parent", f"not moved, since its parent has {parent} events"))
        elif high + CHANCE_EVENTS > _most_span(move) * (low + CHANCE_EVENTS):
            text = f"the gate is uncertain: a person's may hold {low:,} to {high:,} events"
            flags.append(Flag("uncertain", text))
        unmoved = self._unmoved.get(gate.name, count)
        if _differ(count, unmoved, MOST_FOLD, LEAST_CHANGE):
            change = "doubled" if count > unmoved else "halved"
            text = f"moving the gates more than {change} this count: unmoved, they hold {unmoved:,}"
            flags.append(Flag("large_move", text))
        if move.placed and move.placed.forced and move.placed.drift > NOTABLE_DRIFT:
            text = "this gate never moved in the gated files, but here it had to follow the drift"
            flags.append(Flag("new_drift", text))
        return flags

    def _flow_flags(self) -> list[Flag]:
        flow = self.placement.flow
        if flow and flow.erratic:
            return [Flag("clog", "the flow is unsteady for much of the time, and all is kept")]
        if flow and flow.unsteady:
            text = f"the flow is unsteady for {1 - flow.kept.mean():.0%} of the events, left out"
            return [Flag("clog", text)]
        return []


@dataclass(frozen=True)
class MovedEstimate:
    """The `Estimate` of one population."""

    assessment: Assessment
    gate: Gate

    @property
    def flags(self) -> Sequence[Flag]:
        return self.assessment.flags[self.gate.name]

    def scores(self) -> Floats:
        return self.assessment.scores(self.gate.path)

    def interval(self) -> tuple[float, float]:
        return self.assessment.intervals[self.gate.name]

    def detection_limit(self) -> float:
        return self.assessment.detection_limit(self.gate.name, self.assessment.masks.events)


def _most_span(move: Move) -> float:
    """The widest interval that needs no flag."""
    if not (placed := move.placed):
        return MOST_SPAN
    if uncertainty.unfollowed(placed) > NOTABLE_DRIFT:
        return MOST_SPAN_IF_UNFOLLOWED if placed.fit > GOOD_FIT else MOST_SPAN
    return math.inf if placed.distance < SAME_PLOT and not placed.drift else MOST_SPAN


def _differ(first: int, second: int, fold: float, events: int) -> bool:
    low, high = sorted((first, second))
    return high >= fold * low and high - low >= events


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
