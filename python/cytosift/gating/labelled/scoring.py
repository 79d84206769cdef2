"""The scores of a sample's events, a block at a time, so that none need be kept."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cytosift._util.arrays import Floats, Indices, Mask
from cytosift.data.sample import Sample
from cytosift.gates.masks import Words, pack
from cytosift.gating.labelled.method import Block, Found
from cytosift.gating.populations import lineage
from cytosift.gating.result import ABOVE_HALF, on_side

# Events with less chance of being in a parent are not scored for its children.
LEAST_CHANCE = 1e-4


class Scores(NamedTuple):
    """Of one population in one block. Events not in `rows` score 0; above 0.5 is a call."""

    rows: Indices
    values: Floats

    def agreeing(self, mask: Mask) -> "Scores":
        """Above 0.5 for the events of `mask`, and for no others."""
        inside = mask[self.rows]
        values = on_side(self.values, inside)
        if np.count_nonzero(inside) == np.count_nonzero(mask):
            return Scores(self.rows, values)
        more = np.setdiff1d(np.flatnonzero(mask), self.rows, assume_unique=True)
        return Scores(np.append(self.rows, more), np.append(values, np.full(len(more), ABOVE_HALF)))


Scored = Iterator[tuple[str, Block, Scores]]


@dataclass(frozen=True, eq=False)
class Scorer:
    """No event scores higher in a population than in its parent.

    Attributes
    ----------
    masks
        Those of the gates that are placed so far. Scores agree with them.
    found
        The learned populations. Any other is a drawn gate, whose events score 1.
    """

    sample: Sample
    parents: Mapping[str, str]
    masks: Mapping[str, Words]
    found: dict[str, Found] = field(default_factory=dict)
    _kept: dict[tuple[str, int], Scores] = field(default_factory=dict, init=False)

    def scored(self, names: Iterable[str]) -> Scored:
        """Every block's scores for these populations and their ancestors."""
        children: dict[str | None, list[str]] = {}
        for name in dict.fromkeys(older for own in names for older in lineage(own, self.parents)):
            children.setdefault(self.parents.get(name), []).append(name)
        for block in Block.all(self.sample) if children else ():
            yield from self._below(None, None, block, children)

    def dense(self, name: str) -> Floats:
        """A score for every event."""
        scores = np.zeros(len(self.sample.events), np.float32)
        for own, block, (rows, values) in self.scored([name]):
            if own == name:
                scores[block.start + rows] = values
        return scores

    def called(self, names: Sequence[str]) -> dict[str, Words]:
        """The events that score above 0.5 in each of these populations."""
        parts: dict[str, list[Words]] = {name: [] for name in names}
        for name, block, (rows, values) in self.scored(names):
            if name in parts:
                mask = np.zeros(block.size, bool)
                mask[rows[values > 0.5]] = True
                parts[name].append(pack(mask))
        return {name: np.concatenate(words) for name, words in parts.items()}

    def _below(
        self,
        parent: str | None,
        ceiling: Scores | None,
        whole: Block,
        children: Mapping[str | None, list[str]],
    ) -> Scored:
        block = whole.only(ceiling.rows if ceiling else None)
        for name in children[parent]:
            scores = self._own(name, block, ceiling)
            yield name, whole, scores
            if name in children:
                likely = np.flatnonzero(scores.values > LEAST_CHANCE)
                kept = Scores(scores.rows[likely], scores.values[likely])
                yield from self._below(name, kept, whole, children)

    def _own(self, name: str, block: Block, ceiling: Scores | None) -> Scores:
        if name not in self.found:
            rows = np.flatnonzero(block.part_of(self.masks[name]))
            return Scores(rows, np.ones(len(rows), np.float32))
        found = self.found[name]
        if (scores := self._kept.get((name, block.start))) is None:
            places, values = found.scores(block)
            scores = Scores(places, values)
            if ceiling:
                scores = Scores(ceiling.rows[places], np.minimum(values, ceiling.values[places]))
            if found.outline is None:
                # Its gate is made from these scores, and SVMs are too slow to ask twice.
                self._kept[name, block.start] = scores
        return scores.agreeing(block.part_of(self.masks[name])) if name in self.masks else scores
