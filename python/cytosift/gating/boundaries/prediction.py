"""The default method applied to one sample."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytosift import _core
from cytosift._util.arrays import Floats, Indices, Mask
from cytosift._util.names import listing
from cytosift.data.sample import Sample
from cytosift.gates.masks import Words, unpack
from cytosift.gating.boundaries.alignment import Alignment
from cytosift.gating.boundaries.population import PlacedThresholds, Population
from cytosift.gating.boundaries.reference import ReferenceCohort, SampleEmbedding
from cytosift.gating.boundaries.shapes import Axis, Outline
from cytosift.gating.intervals import Calibration
from cytosift.gating.labelled.method import Block, Prepared
from cytosift.prepare.preparation import Preparation
from cytosift.qc.flags import Flag

NEIGHBORS = 50
MOST_CHECKED = 200
# Drift that was not followed is flagged if following it would change a count by this factor.
TELLING_CHANGE, CHANCE_EVENTS = 1.5, 10


class SampleGates:
    """Where a sample lies among the training samples, from which its thresholds follow."""

    def __init__(
        self,
        reference: ReferenceCohort,
        populations: Sequence[Population],
        axes: Sequence[Axis],
        prepared: Prepared,
        eligible: Mask | None,
    ) -> None:
        self._reference, self._populations, self._axes = reference, populations, axes
        self._prepared, self._eligible = prepared, eligible
        self._alignment = Alignment.of(reference, prepared.subsample)
        self._alignment.undo(prepared.subsample)
        self._embedding = reference.mixture.locate(prepared.subsample)
        self._distances = reference.distances(self._embedding)
        order = np.argsort(self._distances[0], kind="stable")
        self.neighbors = (order if eligible is None else order[eligible[order]])[:NEIGHBORS]
        self.divergences = self._distances[0, self.neighbors]

    def find(self, numbers: Sequence[int], parent: Words | None) -> list["PlacedPopulation"]:
        prepared, populations = self._prepared, [self._populations[p] for p in numbers]
        events = within = prepared.subsample
        if parent is not None:
            within = events.compress(unpack(parent, len(prepared.sample.events))[prepared.rows], 0)
        return [self._place(own, within if own.within_parent else events) for own in populations]

    def _place(self, population: Population, events: Floats) -> "PlacedPopulation":
        reference, embedding, prepared = self._reference, self._embedding, self._prepared
        placed = population.place(reference, events, embedding, self._distances, self._eligible)
        placed, boundary = placed._replace(alignment=self._alignment), population.boundary
        gap = float(self._distances[0, population.placement.samples].min())
        outline = Outline(boundary, placed.moved(boundary), placed.variance, self._axes)
        return PlacedPopulation(
            reference,
            population,
            prepared.preparation,
            prepared.sample,
            embedding,
            placed,
            outline if population.has_shape else None,
            population.calibration and population.calibration.at(gap),
        )


@dataclass(frozen=True, eq=False)
class PlacedPopulation:
    """A population's boundary at one sample's thresholds. It is what the method has `Found`."""

    reference: ReferenceCohort
    population: Population
    preparation: Preparation
    sample: Sample
    embedding: SampleEmbedding
    placed: PlacedThresholds
    outline: Outline | None
    calibration: Calibration | None

    def scores(self, block: Block) -> tuple[Indices, Floats]:
        return self.population.scores(self.reference, block.events(self.preparation), self.placed)

    def flags(self, called: Words, parent: Words | None) -> list[Flag]:
        population, alignment = self.population, self.placed.alignment
        boundary, markers = population.boundary, self.preparation.markers
        flags = [Flag("poor_fit", population.caution)] if population.caution else []
        if not self._is_steady(parent):
            flags += alignment.flags(boundary.markers.ravel().tolist(), markers)
        cramped = population.placement.cramped(self.reference, boundary, self.embedding)
        if cramped.any() and not flags:
            names = listing(markers[j] for j in np.unique(boundary.markers[cramped, 0]))
            text = f"dim and bright cells lie much closer in {names} than in training"
            flags.append(Flag("drift", text))
        if len(population.outer_bounds.markers) and called.any():
            some = self.preparation.apply(self.sample, _core.spaced_members(called, MOST_CHECKED))
            alignment.undo(some)
            flags += population.outer_bounds.flags(some, self.embedding.shift, markers)
        return flags

    def _is_steady(self, parent: Words | None) -> bool:
        """Whether it hardly matters to the count if doubtful drift is followed."""
        other, boundary = self.placed.alignment.alternative, self.population.boundary
        if not other or not (drifted := np.isin(boundary.markers, [*other.brighter]).any(1)).any():
            return False
        own, middles = self.placed.moved(boundary), self.population.placement.middles
        followed = np.where(drifted, middles + other.moves(boundary, middles), own)
        counts = np.full(2, CHANCE_EVENTS)
        for block in Block.all(self.sample):
            rows = None if parent is None else np.flatnonzero(block.part_of(parent))
            events = block.only(rows).events(self.preparation)
            counts += [
                np.count_nonzero(boundary.scores(events, t, reach=0)[1] > 0.5)
                for t in (own, followed)
            ]
        return bool(counts.max() < TELLING_CHANGE * counts.min())
