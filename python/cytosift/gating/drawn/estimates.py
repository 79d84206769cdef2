"""What a result tells of each moved gate, with the reasons why a person should look at it."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from cytosift import _core
from cytosift._util.arrays import Floats
from cytosift._util.names import name_key
from cytosift._util.properties import cached_per_sample
from cytosift.gates.gate import Gate, with_needs
from cytosift.gates.kernel import evaluate
from cytosift.gating.drawn.assessment import Assessment
from cytosift.gating.drawn.placement import Move
from cytosift.gating.intervals import detection_limit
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


@dataclass(frozen=True)
class MovedEstimate:
    """The `Estimate` of one population. `background` is as in `DrawnModel.backgrounds`."""

    assessment: Assessment
    review: "GateReview"
    gate: Gate
    background: Sequence[float] | None

    @property
    def flags(self) -> Sequence[Flag]:
        return self.review.flags[self.gate.name]

    def scores(self) -> Floats:
        return self.assessment.scores(self.gate.path)

    def interval(self) -> tuple[float, float]:
        return self.assessment.intervals[self.gate.name]

    def detection_limit(self) -> float:
        if not self.background:
            return math.nan
        share, deviation = self.background
        return detection_limit(share, deviation, self.assessment.masks.events)


@dataclass(frozen=True, eq=False)
class GateReview:
    """One sample's flags, found on demand. `sample_flags` gives those of the whole sample."""

    assessment: Assessment
    sample_flags: Callable[[], list[Flag]]

    @cached_per_sample
    def flags(self) -> dict[str, list[Flag]]:
        assessment, placement = self.assessment, self.assessment.placement
        if placement.fixed.issuperset(assessment.moves):
            return {gate.name: [] for gate in placement.gates}
        shared, found = self.sample_flags(), {}
        if (flow := placement.flow) and flow.kept.mean() < 1 - NOTABLE_CUT:
            shared += self._flow_flags()
        timeline = Timeline.of(assessment.sample)
        for move in placement.moves:
            if (gate := move.gate).helper:
                continue
            flags = [flag for flag in shared if self._concerns(flag, gate)] + move.panel_gate.flags
            if gate.path not in placement.fixed:
                flags += self._own_flags(move)
            # A clog shows best in the smallest populations.
            if timeline and gate.path not in assessment.parents:
                flags += timeline.bunched_mask(assessment.masks.words[gate.name])
            found[gate.name] = list(dict.fromkeys(flags))
        return found

    @cached_per_sample
    def _unmoved(self) -> Mapping[str, int]:
        """The counts with no gate moved, wherever the move may have changed them much."""
        assessment, sample = self.assessment, self.assessment.sample
        gates, counts = assessment.unmoved_gates, assessment.unmoved_counts
        if assessment.placement.rows.step == 1:
            return {gate.name: counts[gate.path] for gate in gates if not gate.helper}
        changed = (
            path
            for path, count in counts.items()
            if _differ(count, assessment.placed_counts[path], 0.8 * MOST_FOLD, 2)
        )
        paths = with_needs(gates, changed)
        needed = [gate for gate in gates if gate.path in paths]
        return evaluate(needed, sample.header, sample.events)[0].counts if needed else {}

    def _concerns(self, flag: Flag, gate: Gate) -> bool:
        """Whether a doubt about the sample is one about this gate."""
        if flag.kind == "few_events":
            return self.assessment.masks.counts[gate.name] < SMALL_COUNT
        return not flag.markers or self._rests_on(gate, {*map(name_key, flag.markers)})

    def _rests_on(self, gate: Gate, markers: Collection[str]) -> bool:
        own = any(extends(name_key(drawn), marker) for drawn in gate.markers for marker in markers)
        return own or any(
            self._rests_on(self.assessment.gates[path], markers) for path in gate.needs
        )

    def _own_flags(self, move: Move) -> list[Flag]:
        gate, flags = move.gate, []
        count = self.assessment.masks.counts[gate.name]
        low, high = self.assessment.intervals[gate.name]
        if move.panel_gate.timed:
            return self._flow_flags()
        if (
            move.placed
            and (parent := self.assessment.placed_counts[gate.parent]) < _core.FEWEST_EVENTS
        ):
            parent *= self.assessment.placement.rows.step
            flags.append(Flag("empty_parent", f"not moved, since its parent has {parent} events"))
        elif high + CHANCE_EVENTS > self._most_span(move) * (low + CHANCE_EVENTS):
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

    def _most_span(self, move: Move) -> float:
        """The widest interval that needs no flag."""
        if not (placed := move.placed):
            return MOST_SPAN
        if self.assessment.unfollowed(move) > NOTABLE_DRIFT:
            return MOST_SPAN_IF_UNFOLLOWED if placed.fit > GOOD_FIT else MOST_SPAN
        return math.inf if placed.distance < SAME_PLOT and not placed.drift else MOST_SPAN

    def _flow_flags(self) -> list[Flag]:
        flow = self.assessment.placement.flow
        if flow and flow.erratic:
            return [Flag("clog", "the flow is unsteady for much of the time, and all is kept")]
        if flow and flow.unsteady:
            text = f"the flow is unsteady for {1 - flow.kept.mean():.0%} of the events, left out"
            return [Flag("clog", text)]
        return []


def _differ(first: int, second: int, fold: float, events: int) -> bool:
    low, high = sorted((first, second))
    return high >= fold * low and high - low >= events
