"""All that is learned of one population, and its scores in a new sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cytosift._util.arrays import Doubles, Floats, Indices, Mask
from cytosift._util.sampling import PROBE_EVENTS
from cytosift.gating.boundaries.boundary import Cuts, Outline
from cytosift.gating.boundaries.density_prior import Clearance
from cytosift.gating.boundaries.outer_bounds import Region, fence, island
from cytosift.gating.boundaries.reference import Atlas, Position
from cytosift.gating.boundaries.svm import SvmEnsemble
from cytosift.gating.boundaries.thresholds import Placement
from cytosift.gating.boundaries.weighted_events import Pool
from cytosift.gating.intervals import Calibration, Rehearsal

# An outline whose squared error is below this share of the gate's events leaves SVMs nothing to do.
EXPLAINED = 0.04
# Events with less chance than this are not worth a kernel sum.
HOPELESS = 1e-3


@dataclass(frozen=True, eq=False)
class Lesson:
    """A pool from each of the training `samples`, which held `sizes` events."""

    pools: Sequence[Pool]
    samples: Indices
    sizes: Indices


@dataclass(frozen=True, eq=False)
class Placed:
    """An outline's cuts in one sample, their variances, and that sample's shift."""

    cuts: Doubles
    doubt: Doubles
    shift: Floats


@dataclass(frozen=True, eq=False)
class Population:
    """`purity` is the share of the events within the outline that belong to the population."""

    outline: Outline
    placement: Placement
    clearance: Clearance
    purity: float
    fence: Region
    svms: SvmEnsemble | None = None
    island: Region | None = None
    calibration: Calibration | None = None

    @classmethod
    def fit(cls, atlas: Atlas, groups: Indices | None, seed: int, lesson: Lesson) -> "Population":
        shifts = atlas.known.shift[lesson.samples]
        outline, cuts = Outline.learn(lesson.pools, atlas.frame.landmarks.gain, shifts, seed)
        apart = atlas.distances(atlas.select(lesson.samples), lesson.samples)
        placement = Placement.fit(atlas, outline, cuts, lesson.samples, apart, groups)
        profiles = _training_profiles(outline, cuts, placement.middles, lesson)
        clearance = Clearance.fit(profiles, cuts.fitted - placement.middles)
        purity, error = outline.agreement(cuts, lesson.pools)
        population = cls(outline, placement, clearance, purity, fence(atlas, outline, lesson.pools))

        # Each training sample is now treated as a new one, with cuts from the others alone.
        means, doubts = placement.rehearse()
        offsets, doubts = clearance.refine(profiles, means - placement.middles, doubts)
        unseen = list(map(Placed, placement.middles + offsets, doubts, shifts))
        if len(unseen) == 1:
            unseen = [Placed(cuts.fitted[0], placement.variances.sum(1), shifts[0])]
        if error > EXPLAINED:
            population = replace(population, svms=population._svms(atlas, lesson, unseen, seed))
        outside = _outside(outline, cuts, lesson.pools)
        population = replace(population, island=island(atlas, outside, seed))
        trials = zip(lesson.pools, lesson.sizes, unseen, strict=True)
        rehearsals = [population._rehearse(atlas, *trial) for trial in trials]
        return replace(population, calibration=Calibration.of(rehearsals, apart[0]))

    def place(
        self,
        atlas: Atlas,
        probe: Floats,
        position: Position,
        distances: Doubles,
        eligible: Mask | None,
    ) -> Placed:
        middles = self.placement.middles
        cuts, doubt = self.placement.predict(atlas, self.outline, position, distances, eligible)
        profiles = self.outline.profiles(probe, np.ones(len(probe), np.float32), cuts, middles)
        offsets, doubt = self.clearance.refine(profiles, cuts - middles, doubt)
        return Placed(middles + offsets, doubt, position.shift)

    def scores(self, atlas: Atlas, events: Floats, placed: Placed) -> tuple[Indices, Floats]:
        """The rows that pass the prefilter, and their chances of being in the population."""
        cuts = np.concatenate([placed.cuts, self.fence.cuts_at(atlas, placed.shift)])
        doubt = np.concatenate([placed.doubt, np.zeros(len(self.fence.cuts))])
        rows, chances = self._fenced.scores(events, cuts, doubt)
        chances *= np.float32(self.purity)
        if self.svms:
            hopeful = np.flatnonzero(chances > HOPELESS * self.purity)
            features = self._features(atlas, events.take(rows[hopeful], 0), placed)
            chances[hopeful] = self.svms.revise(features, chances[hopeful])
        if isle := self.island:
            more, others = isle.outline.scores(events, isle.cuts_at(atlas, placed.shift))
            merged = np.zeros(len(events), np.float32)
            merged[rows] = chances
            merged[more] = np.maximum(merged[more], others * isle.purity)
            rows = np.flatnonzero(merged)
            chances = merged[rows]
        return rows, chances

    @cached_property
    def _fenced(self) -> Outline:
        return self.outline.joined(self.fence.outline)

    def _svms(
        self, atlas: Atlas, lesson: Lesson, unseen: Sequence[Placed], seed: int
    ) -> SvmEnsemble | None:
        parts, chances = [], []
        for pool, placed in zip(lesson.pools, unseen, strict=True):
            rows, scores = self.scores(atlas, pool.events, placed)
            hopeful = scores > HOPELESS * self.purity
            rows = rows[hopeful]
            features = self._features(atlas, pool.events[rows], placed)
            parts.append(Pool(features, pool.members[rows], pool.weights[rows]))
            chances.append(scores[hopeful])
        owners = np.repeat(np.arange(len(parts)), [len(part) for part in chances])
        return SvmEnsemble.fit(Pool.join(parts), np.concatenate(chances), owners, seed)

    def _features(self, atlas: Atlas, events: Floats, placed: Placed) -> Floats:
        """The distance to each edge where that is small, and each marker less the drift."""
        margins = (self.outline.along(events) - placed.cuts).clip(-1, 1)
        standard = atlas.frame.landmarks.standardised(events) - placed.shift
        return np.ascontiguousarray(np.hstack([2 * margins, standard]), np.float32)

    def _rehearse(self, atlas: Atlas, pool: Pool, size: int, placed: Placed) -> Rehearsal:
        rows, chances = self.scores(atlas, pool.events, placed)
        true = pool.members.sum() / pool.share
        return Rehearsal.of(
            chances, pool.members[rows], pool.weights[rows] / pool.share, true, size
        )

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Population":
        return cls(
            Outline(**state["outline"]),
            Placement(**state["placement"]),
            Clearance(**state["clearance"]),
            float(state["purity"]),
            Region.from_state(state["fence"]),
            state["svms"] and SvmEnsemble(**state["svms"]),
            state["island"] and Region.from_state(state["island"]),
            Calibration(**state["calibration"]),
        )


def _training_profiles(outline: Outline, cuts: Cuts, middles: Doubles, lesson: Lesson) -> Floats:
    """Weighted to as many events as a probe of the same sample would have."""
    profiles = []
    for pool, size, fitted in zip(lesson.pools, lesson.sizes, cuts.fitted, strict=True):
        weights = pool.weights * np.float32(min(1, PROBE_EVENTS / size) / pool.share)
        profiles.append(outline.profiles(pool.events, weights, fitted, middles))
    return np.stack(profiles)


def _outside(outline: Outline, cuts: Cuts, pools: Sequence[Pool]) -> Pool:
    """The training events that the prefilter would not pass."""
    parts = []
    for pool, fitted in zip(pools, cuts.fitted, strict=True):
        far = np.ones(len(pool.events), bool)
        far[outline.scores(pool.events, fitted)[0]] = False
        parts.append(Pool(pool.events[far], pool.members[far], pool.weights[far]))
    return Pool.join(parts)
