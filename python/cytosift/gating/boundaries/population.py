"""All that is learned of one population, and its scores in a new sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cytosift._util.arrays import Doubles, Floats, Indices, Mask
from cytosift._util.sampling import SUBSAMPLE_EVENTS
from cytosift.gating.boundaries.alignment import Alignment
from cytosift.gating.boundaries.boundary import Boundary, Thresholds
from cytosift.gating.boundaries.density_prior import DensityPrior
from cytosift.gating.boundaries.outer_bounds import OuterBounds
from cytosift.gating.boundaries.pruning import pruned
from cytosift.gating.boundaries.reference import ReferenceCohort, SampleEmbedding
from cytosift.gating.boundaries.svm import SvmEnsemble
from cytosift.gating.boundaries.thresholds import ThresholdProcess
from cytosift.gating.boundaries.weighted_events import WeightedEvents
from cytosift.gating.intervals import Calibration, LeftOutCount
from cytosift.gating.labelled.fit_check import LEAST_EVENTS, Fit
from cytosift.gating.result import on_side

# A boundary whose squared error is below this share of the gate's events leaves SVMs nothing to do.
EXPLAINED = 0.04
# Nor are a few events worth a shape, which SVMs take away.
LEAST_ERRORS = 10
# Events with less chance than this are not worth a kernel sum.
LEAST_FOR_SVMS = 1e-3
# An empty gate was never drawn if its sample holds this part of the others' usual share.
UNLABELLED_SHARE = 0.02
TYPED_EVENTS = 4_000


@dataclass(frozen=True, eq=False)
class TrainingEvents:
    """A pool from each of the training `samples`, which held `sizes` events.

    The pools hold only events of the parent, if the population is `nested` in one.
    """

    pools: Sequence[WeightedEvents]
    samples: Indices
    sizes: Indices
    nested: bool
    has_children: bool

    def only(self, kept: Mask) -> "TrainingEvents":
        pools = [pool for pool, keep in zip(self.pools, kept, strict=True) if keep]
        return replace(self, pools=pools, samples=self.samples[kept], sizes=self.sizes[kept])


class PlacedThresholds(NamedTuple):
    """A boundary's thresholds in a sample once that is aligned, their variances, and its shift."""

    thresholds: Doubles
    variance: Doubles
    shift: Floats
    alignment: Alignment = Alignment()

    def moved(self, boundary: Boundary) -> Doubles:
        """The thresholds on the sample's own values."""
        if not self.alignment.maps:
            return self.thresholds
        return self.thresholds + self.alignment.moves(boundary, self.thresholds)


@dataclass(frozen=True, eq=False)
class Population:
    """One population's boundary, and what moves it.

    Attributes
    ----------
    purity
        The share of the events within the boundary that belong to the population.
    within_parent
        It was learned against its parent's other events, and not against all.
    rivals
        The exclusive siblings that keep an event which this population calls too.
    caution
        Why none of its counts can be trusted, if so.
    """

    boundary: Boundary
    placement: ThresholdProcess
    density_prior: DensityPrior
    purity: float
    outer_bounds: OuterBounds
    within_parent: bool
    svms: SvmEnsemble | None = None
    calibration: Calibration | None = None
    rivals: Sequence[int] = ()
    caution: str = ""

    @classmethod
    def fit(
        cls, reference: ReferenceCohort, groups: Indices | None, seed: int, training: TrainingEvents
    ) -> tuple["Population", Fit]:
        inverse_sd, shifts = reference.mixture.landmarks.inverse_sd, reference.known.shift
        boundary, thresholds = Boundary.learn(
            training.pools, inverse_sd, shifts[training.samples], seed
        )
        ungated = _unlabelled(boundary, thresholds, training.pools)
        unlabelled = training.samples[ungated]
        if len(unlabelled):
            training = training.only(~ungated)
            boundary, thresholds = Boundary.learn(
                training.pools, inverse_sd, shifts[training.samples], seed
            )
        boundary, thresholds = pruned(boundary, thresholds, training.pools)
        shifts = shifts[training.samples]
        apart = reference.distances(reference.select(training.samples), training.samples)
        shares = _cell_types(reference, training)
        placement = ThresholdProcess.fit(
            reference, boundary, thresholds, training.samples, apart, groups, shares
        )
        profiles = _training_profiles(boundary, thresholds, placement.middles, training)
        density_prior = DensityPrior.fit(profiles, thresholds.fitted - placement.middles)
        purity, error = boundary.agreement(thresholds, training.pools)
        bounds = OuterBounds.of(reference, boundary, training.pools)
        population = cls(boundary, placement, density_prior, purity, bounds, training.nested)

        # Each training sample is now treated as a new one, with thresholds from the others alone.
        means, variances = placement.leave_one_out()
        offsets, variances = density_prior.refine(profiles, means - placement.middles, variances)
        unseen = list(map(PlacedThresholds, placement.middles + offsets, variances, shifts))
        if len(unseen) == 1:
            unseen = [PlacedThresholds(thresholds.fitted[0], placement.variances.sum(1), shifts[0])]
        own = list(map(PlacedThresholds, thresholds.fitted, 0 * thresholds.fitted, shifts))
        fit = population._fit(reference, training, own, unlabelled)
        if error > EXPLAINED and fit.error > max(EXPLAINED, LEAST_ERRORS / fit.true.sum()):
            refined = replace(population, svms=population._svms(reference, training, unseen, seed))
            refined_fit = refined._fit(reference, training, own, unlabelled)
            if refined_fit.error < fit.error:
                population, fit = refined, refined_fit
        if training.has_children and not population.svms and purity <= 0.5:
            # A gate that no marker explains, such as one on time, must not empty those below it.
            population = replace(population, purity=1.0)
        trials = zip(training.pools, training.sizes, unseen, strict=True)
        left_out = [population._leave_one_out(reference, *trial) for trial in trials]
        return replace(population, calibration=Calibration.of(left_out, apart[0])), fit

    @property
    def has_shape(self) -> bool:
        """Whether the events within its edges are the population."""
        return not self.svms and self.purity > 0.5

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
        rows, chances = self.boundary.scores(events, placed.moved(self.boundary), placed.variance)
        chances *= np.float32(self.purity)
        if self.svms:
            near = np.flatnonzero(chances > LEAST_FOR_SVMS * self.purity)
            aligned = events.take(rows[near], 0)
            placed.alignment.undo(aligned)
            features = self._features(reference, aligned, placed)
            chances[near] = self.svms.revise(features, chances[near])
        return rows, chances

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
            near = scores > LEAST_FOR_SVMS * self.purity
            rows = rows[near]
            features = self._features(reference, pool.events[rows], placed)
            parts.append(WeightedEvents(features, pool.members[rows], pool.weights[rows]))
            chances.append(scores[near])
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
        rows, chances = self._calls(reference, pool, placed)
        true = pool.members.sum() / pool.share
        return LeftOutCount.of(
            chances, pool.members[rows], pool.weights[rows] / pool.share, true, size
        )

    def _fit(
        self,
        reference: ReferenceCohort,
        training: TrainingEvents,
        own: Sequence[PlacedThresholds],
        unlabelled: Indices,
    ) -> Fit:
        counts = []
        for pool, placed in zip(training.pools, own, strict=True):
            rows, chances = self._calls(reference, pool, placed)
            called = rows[chances > 0.5]
            sums = pool.members.sum(), pool.weights[called].sum(), pool.members[called].sum()
            counts.append(np.array(sums, np.float64) / pool.share)
        true, called_counts, agreed = np.array(counts).T
        return Fit(training.samples, true, called_counts, agreed, unlabelled)

    def _calls(
        self, reference: ReferenceCohort, pool: WeightedEvents, placed: PlacedThresholds
    ) -> tuple[Indices, Floats]:
        rows, chances = self.scores(reference, pool.events, placed)
        if self.has_shape:
            chances = on_side(chances, self.boundary.holds(pool.events[rows], placed.thresholds))
        return rows, chances

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Population":
        return cls(
            Boundary(**state["boundary"]),
            ThresholdProcess(**state["placement"]),
            DensityPrior(**state["density_prior"]),
            float(state["purity"]),
            OuterBounds(**state["outer_bounds"]),
            state["within_parent"],
            state["svms"] and SvmEnsemble(**state["svms"]),
            Calibration(**state["calibration"]),
            state["rivals"],
            state["caution"],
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


def _unlabelled(
    boundary: Boundary, thresholds: Thresholds, pools: Sequence[WeightedEvents]
) -> Mask:
    """The samples whose gate is empty, although the other samples' gate would hold many events."""
    members = np.array([pool.members.sum() for pool in pools])
    unlabelled, filled = np.zeros(len(pools), bool), members > 0
    events = np.array([pool.weights.sum() for pool in pools])
    usual = np.median(members[filled] / events[filled])
    usual_thresholds = np.median(thresholds.fitted[filled], axis=0)
    for i in np.flatnonzero(~filled).tolist():
        held = pools[i].weights[boundary.holds(pools[i].events, usual_thresholds)]
        unlabelled[i] = len(held) and held.sum() >= max(
            LEAST_EVENTS, UNLABELLED_SHARE * usual * events[i]
        )
    return unlabelled


def _cell_types(reference: ReferenceCohort, training: TrainingEvents) -> Doubles:
    """How the parent's events divide among the mixture's components."""
    mixture = reference.mixture
    if not training.nested:
        return mixture.shares.astype(np.float64)
    pool = WeightedEvents.join(training.pools)
    some = slice(None, None, len(pool.events) // TYPED_EVENTS + 1)
    owners = np.repeat(training.samples, [len(part.events) for part in training.pools])[some]
    standard = mixture.landmarks.standardised(pool.events[some].copy())
    return mixture.shares_of(standard - reference.known.shift[owners], pool.weights[some])
