"""How far moved gates lie from drawn ones, found by leaving out each of the gated files."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from cytosift._parallel.mapping import map_samples
from cytosift._util.sampling import evenly_spaced
from cytosift.cohort.entry import Entry
from cytosift.gates.tree import GateTree
from cytosift.gating.drawn import uncertainty
from cytosift.gating.drawn.model import DrawnModel
from cytosift.gating.drawn.time_gates import on_time
from cytosift.gating.intervals import background

_MOST_LEFT_OUT = 12
# With fewer events near its edge, a gate tells nothing of how well it was placed.
_TELLING_EVENTS = 20


class _LeftOut(NamedTuple):
    """Per population: the stretch it needed; its true, called, wrongly called and all events."""

    needs: dict[str, float]
    counts: dict[str, tuple[int, int, int, int]]


def calibrate(model: DrawnModel, entries: Sequence[Entry]) -> None:
    """Fills in its stretches and backgrounds. It keeps the panel trees that this builds."""
    if len(entries) < 2:
        return
    items = [(int(i), entries[i]) for i in evenly_spaced(len(entries), _MOST_LEFT_OUT)]
    left_out = list(map_samples(partial(_leave_out, model), items, "Checking gates"))
    for name in model.populations:
        if rows := [own.counts[name] for own in left_out if name in own.counts]:
            model.backgrounds[name] = list(background(*np.array(rows, float).T))
    model.stretches.update(uncertainty.stretches([own.needs for own in left_out]))


def _leave_out(model: DrawnModel, item: tuple[int, Entry]) -> _LeftOut:
    number, sample = item[0], item[1].load()
    # What its own time gates cut is no error of the gates below them.
    windows = {gate.path: gate for gate in model.files[number].gates if on_time(gate)}
    assessment = model.assess(sample, model.place(sample, model.populations, windows, number))
    ours, events = assessment.masks, len(sample.events)
    parents = GateTree(assessment.placement.gates).parents
    found = _LeftOut({}, {})
    for move, held in zip(assessment.edges, assessment.held, strict=True):
        name, placed = move.gate.name, move.placed
        assert placed is not None
        if (
            move.gate.helper
            or not sample.gated(name)
            or move.panel_gate.drawings[placed.drawing].file == number
        ):
            continue
        manual, called = sample.gate(name), ours[name]
        missed, added = manual & ~called, called & ~manual
        found.counts[name] = int(manual.sum()), ours.counts[name], int(added.sum()), events
        # What the parent's gate got wrong is not this gate's error.
        if (parent := parents.get(name)) and sample.gated(parent):
            missed, added = missed & ours[parent], added & sample.gate(parent)
        gained = (int(missed.sum()) - int(added.sum())) / assessment.placement.rows.step
        if held[-1] - held[0] >= _TELLING_EVENTS:
            needed = uncertainty.needed_width(held, gained)
            found.needs[name] = needed / uncertainty.prior_width(placed)
    return found
