"""All that is learned of one population, and its scores in a new sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cytosift._util.arrays import Doubles, Floats, Indices, Mask
from cytosift._util.sampling import SUBSAMPLE_EVENTS
from cytosift.gating.boundaries.boundary import Boundary, Thresholds
from cytosift.gating.boundaries.density_prior import DensityPrior
from cytosift.gating.boundaries.outer_bounds import Region, island, outer_bounds
from cytosift.gating.boundaries.reference import ReferenceCohort, SampleEmbedding
from cytosift.gating.boundaries.svm import SvmEnsemble
from cytosift.gating.boundaries.thresholds import ThresholdProcess
from cytosift.gating.boundaries.weighted_events import WeightedEvents
from cytosift.gating.intervals import Calibration, LeftOutCount

# A boundary whose squared error is below this share of the gate's events leaves SVMs nothing to do.
EXPLAINED = 0.04
# Events with less chance than this are not worth a kernel sum.
HOPELESS = 1e-3


@dataclass(frozen=True, eq=False)
class TrainingEvents:
    """A pool from each of the training `samples`, which held `sizes` events."""

    pools: Sequence[WeightedEvents]
    samples: Indices
    sizes: Indices


@dataclass(frozen=True, eq=False)
class PlacedThresholds:
    """A boundary's thresholds in one sample, their variances, and that sample's shift."""

    thresholds: Doubles
    variance: Doubles
    shift: Floats


@dataclass(frozen=True, eq=False)
class Population:
    """`purity` is the share of the events within the boundary that belong to the population."""

    boundary: Boundary
    placement: ThresholdProcess
    density_prior: DensityPrior
    purity: float
    outer_bounds: Region
    svms: SvmEnsemble | None = None
    island: Region | None = None
    calibration: Calibration | None = None

    @classmethod
    def fit(
        cls, reference: ReferenceCohort, groups: Indices | None, seed: int, training: TrainingEvents
    ) -> "Population":
        shifts = reference.known.shift[training.samples]
        boundary, thresholds = Boundary.learn(
            training.pools, reference.mixture.landmarks.inverse_sd, shifts, seed
        )
        apart = reference.distances(reference.select(training.samples), training.samples)
        placement = ThresholdProcess.fit(
            reference, boundary, thresholds, training.samples, apart, groups
        )
        profiles = _training_profiles(boundary, thresholds, placement.middles, training)
        density_prior = DensityPrior.fit(profiles, thresholds.fitted - placement.middles)
        purity, error = boundary.agreement(thresholds, training.pools)
        population = cls(
            boundary,
            placement,
            density_prior,
            purity,
            outer_bounds(reference, boundary, training.pools),
        )

        # Each training sample is now treated as a new one, with thresholds from the others alone.
        means, variances = placement.leave_one_out()
        offsets, variances = density_prior.refine(profiles, means - placement.middles, variances)
        unseen = list(map(PlacedThresholds, placement.middles + offsets, variances, shifts))
        if len(unseen) == 1:
            unseen = [PlacedThresholds(thresholds.fitted[0], placement.variances.sum(1), shifts[0])]
        if error > EXPLAINED:
            population = replace(
                population, svms=population._svms(reference, training, unseen, seed)
            )
        outside = _outside(boundary, thresholds, training.pools)
        population = replace(population, island=island(reference, outside, seed))
        trials = zip(training.pools, training.sizes, unseen, strict=True)
        left_out = [population._leave_one_out(reference, *trial) for trial in trials]
        return replace(population, calibration=Calibration.of(left_out, apart[0]))

    def place(
        self,
        reference: ReferenceCohort,
        subsample: Floats,
        embedding: SampleEmbedding,
        distances: Doubles,
        eligible: Mask | None,
    ) -> PlacedThresholds:
        middles = self.placement.middles
        thresholds, variance = self.placement.predict(
            reference, self.boundary, embedding, distances, eligible
        )
        profiles = self.boundary.profiles(
            subsample, np.ones(len(subsample), np.float32), thresholds, middles
        )
        offsets, variance = self.density_prior.refine(profiles, thresholds - middles, variance)
        return PlacedThresholds(middles + offsets, variance, embedding.shift)

    def scores(
        self, reference: ReferenceCohort, events: Floats, placed: PlacedThresholds
    ) -> tuple[Indices, Floats]:
        """The rows that pass the prefilter, and their chances of being in the population."""
        thresholds = np.concatenate(
            [placed.thresholds, self.outer_bounds.thresholds_at(reference, placed.shift)]
        )
        variance = np.concatenate([placed.variance, np.zeros(len(self.outer_bounds.thresholds))])
        rows, chances = self._bounded.scores(events, thresholds, variance)
        chances *= np.float32(self.purity)
        if self.svms:
            hopeful = np.flatnonzero(chances > HOPELESS * self.purity)
            features = self._features(reference, events.take(rows[hopeful], 0), placed)
            chances[hopeful] = self.svms.revise(features, chances[hopeful])
        if isle := self.island:
            more, others = isle.boundary.scores(events, isle.thresholds_at(reference, placed.shift))
            merged = np.zeros(len(events), np.float32)
            merged[rows] = chances
            merged[more] = np.maximum(merged[more], others * isle.purity)
            rows = np.flatnonzero(merged)
            chances = merged[rows]
        return rows, chances

    @cached_property
    def _bounded(self) -> Boundary:
        return self.boundary.joined(self.outer_bounds.boundary)

    def _svms(
        self,
        reference: ReferenceCohort,
        training: TrainingEvents,
        unseen: Sequence[PlacedThresholds],
        seed: int,
    ) -> SvmEnsemble | None:
        parts, chances = [], []
        for pool, placed in zip(training.pools, unseen, strict=True):
            rows, scores = self.scores(reference, pool.events, placed)
            hopeful = scores > HOPELESS * self.purity
            rows = rows[hopeful]
            features = self._features(reference, pool.events[rows], placed)
            parts.append(WeightedEvents(features, pool.members[rows], pool.weights[rows]))
            chances.append(scores[hopeful])
        owners = np.repeat(np.arange(len(parts)), [len(part) for part in chances])
        return SvmEnsemble.fit(WeightedEvents.join(parts), np.concatenate(chances), owners, seed)

    def _features(
        self, reference: ReferenceCohort, events: Floats, placed: PlacedThresholds
    ) -> Floats:
        """The distance to each edge where that is small, and each marker less the drift."""
        margins = (self.boundary.along(events) - placed.thresholds).clip(-1, 1)
        standard = reference.mixture.landmarks.standardised(events) - placed.shift
        return np.ascontiguousarray(np.hstack([2 * margins, standard]), np.float32)

    def _leave_one_out(
        self, reference: ReferenceCohort, pool: WeightedEvents, size: int, placed: PlacedThresholds
    ) -> LeftOutCount:
        rows, chances = self.scores(reference, pool.events, placed)
        true = pool.members.sum() / pool.share
        return LeftOutCount.of(
            chances, pool.members[rows], pool.weights[rows] / pool.share, true, size
        )

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Population":
        return cls(
            Boundary(**state["boundary"]),
            ThresholdProcess(**state["placement"]),
            DensityPrior(**state["density_prior"]),
            float(state["purity"]),
            Region.from_state(state["outer_bounds"]),
            state["svms"] and SvmEnsemble(**state["svms"]),
            state["island"] and Region.from_state(state["island"]),
            Calibration(**state["calibration"]),
        )


def _training_profiles(
    boundary: Boundary, thresholds: Thresholds, middles: Doubles, training: TrainingEvents
) -> Floats:
    """Weighted to as many events as a subsample of the same sample would have."""
    profiles = []
    for pool, size, fitted in zip(training.pools, training.sizes, thresholds.fitted, strict=True):
        weights = pool.weights * np.float32(min(1, SUBSAMPLE_EVENTS / size) / pool.share)
        profiles.append(boundary.profiles(pool.events, weights, fitted, middles))
    return np.stack(profiles)


def _outside(
    boundary: Boundary, thresholds: Thresholds, pools: Sequence[WeightedEvents]
) -> WeightedEvents:
    """The training events that the prefilter would not pass."""
    parts = []
    for pool, fitted in zip(pools, thresholds.fitted, strict=True):
        far = np.ones(len(pool.events), bool)
        far[boundary.scores(pool.events, fitted)[0]] = False
        parts.append(WeightedEvents(pool.events[far], pool.members[far], pool.weights[far]))
    return WeightedEvents.join(parts)
