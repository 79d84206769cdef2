"""The default method applied to one sample."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from cytosift._util.arrays import Doubles, Floats, Indices, Mask
from cytosift._util.names import listing
from cytosift.gating.boundaries.alignment import Alignment
from cytosift.gating.boundaries.population import PlacedThresholds, Population
from cytosift.gating.boundaries.reference import ReferenceCohort
from cytosift.gating.boundaries.shapes import Axis, Outline, axes_of
from cytosift.gating.labelled.method import Calls, Found, Parent, Prepared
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
        prepared: Prepared,
        eligible: Mask | None,
    ) -> None:
        self._reference, self._populations = reference, populations
        self._prepared, self._eligible = prepared, eligible
        self._steady: set[Population] = set()
        self._alignment = Alignment.of(reference, prepared.subsample)
        self._subsample = self._alignment.undo(prepared.subsample)
        self._embedding = reference.mixture.locate(self._subsample)
        self._distances = reference.distances(self._embedding)
        order = np.argsort(self._distances[0], kind="stable")
        self.neighbors = (order if eligible is None else order[eligible[order]])[:NEIGHBORS]
        self.divergences = self._distances[0, self.neighbors]

    def find(self, numbers: Sequence[int], parent: Parent | None) -> list[Found]:
        populations = [self._populations[p] for p in numbers]
        placed = [self._place(population, parent) for population in populations]
        parts: list[list[tuple[Indices, Floats]]] = [[] for _ in placed]
        for rows, block in self._prepared.blocks(parent and parent.calls.rows):
            for population, thresholds, own in zip(populations, placed, parts, strict=True):
                near, scores = population.scores(self._reference, block, thresholds)
                own.append((near + rows.start if isinstance(rows, slice) else rows[near], scores))
        self._steady.update(
            p for p, own in zip(populations, placed, strict=True) if self._is_steady(p, own, parent)
        )
        return [self._found(*each) for each in zip(populations, placed, parts, strict=True)]

    def _is_steady(
        self, population: Population, placed: PlacedThresholds, parent: Parent | None
    ) -> bool:
        """Whether it hardly matters to a population if doubtful drift is followed."""
        other, boundary = self._alignment.alternative, population.boundary
        if not other or not (drifted := np.isin(boundary.markers, [*other.brighter]).any(1)).any():
            return False
        own, middles = placed.moved(boundary), population.placement.middles
        followed = np.where(drifted, middles + other.moves(boundary, middles), own)
        counts = np.full(2, CHANCE_EVENTS)
        for _, block in self._prepared.blocks(parent and np.flatnonzero(parent.mask)):
            counts += [
                np.count_nonzero(boundary.scores(block, t, reach=0)[1] > 0.5)
                for t in (own, followed)
            ]
        return bool(counts.max() < TELLING_CHANGE * counts.min())

    def _place(self, population: Population, parent: Parent | None) -> PlacedThresholds:
        events = self._subsample
        if parent and population.within_parent:
            events = events[parent.mask[self._prepared.rows]]
        placed = population.place(
            self._reference, events, self._embedding, self._distances, self._eligible
        )
        return placed._replace(alignment=self._alignment)

    def _found(
        self,
        population: Population,
        placed: PlacedThresholds,
        parts: Sequence[tuple[Indices, Floats]],
    ) -> Found:
        rows, scores = (
            parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        )
        gap = float(self._distances[0, population.placement.samples].min())
        calls = Calls(rows, scores, population.calibration and population.calibration.at(gap))
        outline = None
        if population.has_shape:
            boundary = population.boundary
            outline = Outline(boundary, placed.moved(boundary), placed.variance, self._axes)
        return Found(calls, outline)

    def flags(self, number: int, called: Indices) -> list[Flag]:
        population, prepared = self._populations[number], self._prepared
        flags = [Flag("poor_fit", population.caution)] if population.caution else []
        markers = prepared.preparation.markers
        if population not in self._steady:
            flags += self._alignment.flags(population.boundary.markers.ravel().tolist(), markers)
        cramped = population.placement.cramped(
            self._reference, population.boundary, self._embedding
        )
        if cramped.any() and not flags:
            names = listing(markers[j] for j in np.unique(population.boundary.markers[cramped, 0]))
            text = f"dim and bright cells lie much closer in {names} than in training"
            flags.append(Flag("drift", text))
        if len(called) and len(population.outer_bounds.markers):
            some = prepared.preparation.apply(
                prepared.sample, called[:: len(called) // MOST_CHECKED + 1]
            )
            flags += population.outer_bounds.flags(
                self._alignment.undo(some), self._embedding.shift, markers
            )
        return flags

    @cached_property
    def _axes(self) -> list[Axis]:
        ends = axis_ends(self._reference, self._populations)
        return axes_of(self._prepared.preparation, *ends, self._prepared.sample.header)


def axis_ends(
    reference: ReferenceCohort, populations: Sequence[Population]
) -> tuple[Doubles, Doubles]:
    """Per marker, the prepared values between which training's events and populations lie."""
    scaling = reference.mixture.landmarks
    centres = np.array([population.boundary.centre for population in populations], np.float64)
    room = 1.5 / scaling.inverse_sd
    return np.minimum(scaling.low, centres.min(0) - room), np.maximum(
        scaling.high, centres.max(0) + room
    )
