"""One set of gates for the tubes of one donor."""

from collections.abc import Sequence

from msgspec.structs import replace

from cytosift.gates.gate import Gate
from cytosift.gates.kernel import evaluate
from cytosift.gates.shapes import Boolean, GatePath
from cytosift.gating.drawn.placement import Placement

# Another tube's lineage gates are taken only if they keep this much more of all the tubes' cells.
_WORTH = 0.005
_EVENTS = 20_000


def shared_gates(samples: Sequence[Placement], controls: Sequence[Placement]) -> list[Gate]:
    """The gates of one reference tube, but for lineage gates that lose stimulated cells.

    The reference is the largest negative control, or else the tube whose gates moved least, since
    a response can pass for drift. Each plot of lineage gates is taken whole from one tube, so that
    siblings keep their shared edges.
    """
    if controls:
        reference = max(controls, key=lambda tube: tube.header.n_events)
    else:
        reference = min(
            samples, key=lambda tube: sum(m.placed.drift for m in tube.moves if m.placed)
        )
    tubes = [reference, *(tube for tube in (*controls, *samples) if tube is not reference)]
    tubes = [tube for tube in tubes if tube.panel_tree.axes == reference.panel_tree.axes]
    parents = {gate.parent for gate in reference.gates}
    plots: dict[object, list[int]] = {}
    for i, move in enumerate(reference.moves):
        if move.is_edge:
            plots.setdefault((move.gate.parent, frozenset(move.panel_gate.axes)), []).append(i)
    lineages = {
        key: [i for i in plot if reference.moves[i].gate.path in parents]
        for key, plot in plots.items()
    }
    wanted = [i for own in lineages.values() for i in own]
    kept = [_kept(tube, tubes, wanted) for tube in tubes]
    chosen: dict[GatePath, Gate] = {}
    for key, plot in plots.items():
        scores = [
            sum(own[t, i] for own in kept for i in lineages[key]) / len(tubes) - _WORTH * (t > 0)
            for t in range(len(tubes))
        ]
        best = tubes[scores.index(max(scores))]
        chosen |= {best.moves[i].gate.path: best.moves[i].gate for i in plot}
    return [chosen.get(gate.path, gate) for gate in reference.gates]


def _kept(
    tube: Placement, tubes: Sequence[Placement], wanted: Sequence[int]
) -> dict[tuple[int, int], float]:
    """By tube and gate, the share of this tube's own population that that tube's gate holds."""
    gates = [replace(gate, name=str(gate.path), helper=False) for gate in tube.gates]
    for t, other in enumerate(tubes):
        for i in wanted:
            own, theirs = tube.moves[i].gate, other.moves[i].gate
            gates.append(
                replace(theirs, name=f"{t} {i}", path=(*own.parent, f"\0{t} {i}"), helper=False)
            )
            both = Boolean("and", (gates[-1].path,))
            gates.append(Gate(f"{t} {i} both", (*own.path, f"\0{t}"), (), both))
    values = tube.values[:: len(tube.values) // _EVENTS + 1]
    counts = evaluate(gates, tube.header, values)[0].counts
    return {
        (t, i): counts[f"{t} {i} both"] / max(counts[str(tube.moves[i].gate.path)], 1)
        for t in range(len(tubes))
        for i in wanted
    }
