"""Which labelled populations lie inside others, and which never share an event."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from cytosift import _core
from cytosift._parallel.resources import job
from cytosift._util.arrays import Indices, Mask
from cytosift._util.names import spelled
from cytosift._util.sampling import evenly_spaced
from cytosift.cohort.entry import Entry
from cytosift.data.header import Header
from cytosift.gates.masks import pack
from cytosift.gating.training import Memo, map_memoized

FILES_PER_POPULATION = 16
# Labels that two programs made of one gate differ in a few events at its edge.
ASTRAY = 0.003
# With fewer events, a population is nested only where chance would do that once in a hundred times.
SURELY_NESTED, CHANCE = 20, 0.01
# And only in a lineage, since a few cells that make one cytokine may well all make another. That
# has the first share of all events, or the second of its own parent, or another gate surely in it.
LINEAGE_SHARE, LINEAGE_SHARE_OF_PARENT = 0.05, 0.1
# Two gates are exclusive if they share no event where independent ones would share this many.
EXPECTED_OVERLAP = 5


@dataclass(frozen=True, eq=False)
class Overlaps:
    """`shared` has the events of every two populations, and `gated` is (files, populations)."""

    populations: Sequence[str]
    shared: Indices
    events: int
    gated: Mask
    one_column: bool

    @classmethod
    def of(
        cls,
        entries: Sequence[Entry],
        headers: Sequence[Header],
        populations: Sequence[str],
        memo: Memo | None,
    ) -> "Overlaps":
        """From a few files for each population."""
        names = tuple(populations)
        gated = np.array([[header.gated(name) for name in names] for header in headers])
        files: set[int] = set()
        for name in names if len(names) > 1 else ():
            holders = [i for i, header in enumerate(headers) if spelled(name, header.populations)]
            files.update(holders[i] for i in evenly_spaced(len(holders), FILES_PER_POPULATION))
        chosen = [entries[i] for i in sorted(files)]
        counts = map_memoized(partial(_shared, names), chosen, "Comparing gates", memo, names)
        shared = sum(counts, np.zeros((len(names), len(names)), np.int64))
        events = sum(headers[i].n_events for i in files)
        return cls(names, shared, events, gated, all(header.labelled for header in headers))

    def parent(self, name: str) -> str | None:
        """The smallest population that holds this one, and is gated wherever it is."""
        p, sizes = self.populations.index(name), self.shared.diagonal()
        # Of two equal populations, the first is the parent.
        larger = (sizes > sizes[p]) | ((sizes == sizes[p]) & (np.arange(len(sizes)) < p))
        holds = self._holds[:, p] & larger & self.gated[self.gated[:, p]].all(0)
        if sizes[p] < SURELY_NESTED:
            holds &= (sizes / max(self.events, 1)) ** sizes[p] < CHANCE
            holds &= self._lineages
        return (
            self.populations[np.flatnonzero(holds)[sizes[holds].argmin()]] if holds.any() else None
        )

    @cached_property
    def _holds(self) -> Mask:
        """Whether each row's population holds each column's, other than itself."""
        sizes = self.shared.diagonal()
        holds: Mask = (self.shared >= (1 - ASTRAY) * sizes) & ~np.eye(len(sizes), dtype=bool)
        return holds

    @cached_property
    def _lineages(self) -> Mask:
        sizes, holds = self.shared.diagonal(), self._holds
        parents = np.where(holds, sizes[:, None], self.events).min(axis=0)
        least = np.minimum(LINEAGE_SHARE * self.events, LINEAGE_SHARE_OF_PARENT * parents)
        lineages: Mask = (sizes >= least) | (holds & (sizes >= SURELY_NESTED)).any(axis=1)
        return lineages

    def exclusive(self, siblings: Sequence[str], parent: str | None) -> set[tuple[str, str]]:
        """The pairs of these populations within `parent` that were drawn to share no event."""
        own = [self.populations.index(name) for name in siblings]
        sizes, gated = self.shared.diagonal()[own].astype(np.float64), self.gated[:, own]
        whole = self.shared.diagonal()[self.populations.index(parent)] if parent else self.events
        apart = self.shared[np.ix_(own, own)] <= ASTRAY * np.minimum.outer(sizes, sizes)
        telling = self.one_column | (np.outer(sizes, sizes) > EXPECTED_OVERLAP * whole)
        pairs = np.argwhere(apart & telling & (gated.T @ gated)).tolist()
        return {(siblings[a], siblings[b]) for a, b in pairs if a != b}


def _shared(populations: Sequence[str], entry: Entry) -> Indices:
    sample = entry.load()
    none = np.zeros(len(sample.events), bool)
    masks = [pack(sample.gate(name) if sample.gated(name) else none) for name in populations]
    return _core.mask_overlaps(job(), masks)
