"""Fits the default method in one more pass over the cohort, and applies it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from cytosift._parallel.mapping import map_samples
from cytosift._util.arrays import Doubles, Floats, Indices, Mask
from cytosift._util.sampling import subsample_rows
from cytosift.cohort.entry import Entry
from cytosift.data.header import Header
from cytosift.gating.boundaries.boundary import Boundary
from cytosift.gating.boundaries.population import Population, TrainingEvents
from cytosift.gating.boundaries.prediction import SampleGates
from cytosift.gating.boundaries.reference import ReferenceCohort, ReferenceMixture, SampleEmbedding
from cytosift.gating.boundaries.shapes import Outline, axes_of
from cytosift.gating.boundaries.weighted_events import Budget, WeightedEvents
from cytosift.gating.labelled.fit_check import cautions
from cytosift.gating.labelled.method import Prepared
from cytosift.gating.labelled.training_set import TrainingSet, parent_mask
from cytosift.prepare.preparation import Preparation
from cytosift.similarity.landmarks import Landmarks
from cytosift.similarity.warp import histograms

# The process over samples costs the cube of their number, and gains little from more.
MOST_TRAINING_SAMPLES = 400
ROUGH_OTHERS = 40_000
# A rough boundary is laid over its sample with soft edges and a long reach.
ROUGH_VARIANCE, ROUGH_REACH = 0.15**2, 1.5


@dataclass(frozen=True, eq=False)
class BoundaryMethod:
    """The training samples' embeddings, and a model of each population."""

    reference: ReferenceCohort
    populations: list[Population]

    @classmethod
    def fit(cls, training: TrainingSet) -> "BoundaryMethod":
        seed = training.seed
        mixture = ReferenceMixture.fit(training.subsamples, seed)
        training_samples = [_training_samples(counts, seed) for counts in training.counts.T]
        first_pass = [
            _first_pass(training, p, samples) for p, samples in enumerate(training_samples)
        ]
        rough = list(
            map_samples(partial(_rough, mixture, seed), first_pass, "Finding rough boundaries")
        )

        thresholds = [
            dict(zip(s, c, strict=True)) for s, (_, c) in zip(training_samples, rough, strict=True)
        ]
        extras = [[known.get(i) for known in thresholds] for i in range(len(training.entries))]
        budgets = [Budget.shared_by(len(samples)) for samples in training_samples]
        boundaries = [boundary for boundary, _ in rough]
        collect = partial(
            _collect,
            training.preparation,
            training.populations,
            training.parents,
            mixture,
            boundaries,
            budgets,
            seed,
        )
        items = zip(training.entries, extras, strict=True)
        embeddings, counts, pools = zip(
            *map_samples(collect, items, "Collecting events"), strict=True
        )
        known = SampleEmbedding.stack(embeddings)
        reference = ReferenceCohort(mixture, known, np.array(counts, np.uint16))
        training_events = [
            TrainingEvents(
                [pools[i][p] for i in samples],
                samples,
                training.sizes[samples],
                name in training.parents,
                name in training.parents.values(),
            )
            for p, (name, samples) in enumerate(
                zip(training.populations, training_samples, strict=True)
            )
        ]
        learn = partial(Population.fit, reference, training.groups, seed)
        learned, fits = zip(*map_samples(learn, training_events, "Learning gates"), strict=True)
        checked = zip(learned, _rivals(training), cautions(training, fits), strict=True)
        return cls(reference, [replace(p, rivals=r, caution=text) for p, r, text in checked])

    def predict(self, prepared: Prepared, eligible: Mask | None) -> SampleGates:
        axes = axes_of(prepared.preparation, *self._axis_ends, prepared.sample.header)
        return SampleGates(self.reference, self.populations, axes, prepared, eligible)

    def rivals(self, number: int) -> Sequence[int]:
        return self.populations[number].rivals

    def usual_outline(
        self, number: int, preparation: Preparation, header: Header
    ) -> Outline | None:
        """A population's edges as they lie in the average training sample, if they explain it."""
        own = self.populations[number]
        axes = axes_of(preparation, *self._axis_ends, header)
        middles, variance = own.placement.middles, own.placement.variances.sum(1)
        return Outline(own.boundary, middles, variance, axes) if own.has_shape else None

    def rules(self, preparation: Preparation) -> list[str]:
        """Each population's boundary in words, as it lies in the average training sample."""
        return [
            p.boundary.rule(p.placement.middles, preparation)
            + ("; refined by SVMs" if p.svms else "")
            for p in self.populations
        ]

    @cached_property
    def _axis_ends(self) -> tuple[Doubles, Doubles]:
        """Per marker, the prepared values between which training's events and populations lie."""
        scaling = self.reference.mixture.landmarks
        centres = np.array([own.boundary.centre for own in self.populations], np.float64)
        room = 1.5 / scaling.inverse_sd
        low, high = centres.min(0) - room, centres.max(0) + room
        return np.minimum(scaling.low, low), np.maximum(scaling.high, high)

    def state(self) -> dict[str, Any]:
        return {"kind": "boundaries", **asdict(self)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "BoundaryMethod":
        parts = state["reference"]["mixture"]
        mixture = ReferenceMixture(**parts | {"landmarks": Landmarks(**parts["landmarks"])})
        known = SampleEmbedding(**state["reference"]["known"])
        reference = ReferenceCohort(mixture, known, state["reference"]["histograms"])
        return cls(reference, [Population.from_state(part) for part in state["populations"]])


def _training_samples(counts: Indices, seed: int) -> Indices:
    """The samples in which a population was gated; of too many, mostly those that hold some."""
    gated = np.flatnonzero(counts >= 0)
    lots = np.random.default_rng(seed).exponential(size=len(gated))
    order = np.argsort(lots / (np.minimum(counts[gated], 50) + 1))
    richest = gated[[np.argmax(counts[gated])]]
    return np.union1d(gated[order[: MOST_TRAINING_SAMPLES - 1]], richest)


def _rivals(training: TrainingSet) -> list[list[int]]:
    """Of two exclusive siblings, the rarer keeps an event that both call."""
    names, totals = training.populations, training.counts.clip(0).sum(0).tolist()
    order = sorted(range(len(names)), key=totals.__getitem__)
    return [
        [q for q in order[: order.index(p)] if (name, names[q]) in training.exclusive]
        for p, name in enumerate(names)
    ]


def _first_pass(training: TrainingSet, p: int, samples: Indices) -> list[WeightedEvents]:
    size = -(-ROUGH_OTHERS // len(samples))
    rest = (training.subsample_parents[i][p] & ~training.subsample_gates[i][p] for i in samples)
    others = [
        training.subsamples[i][np.flatnonzero(r)[:size]] for i, r in zip(samples, rest, strict=True)
    ]
    return [
        WeightedEvents.plain(training.members[i][p], rest)
        for i, rest in zip(samples, others, strict=True)
    ]


def _rough(
    mixture: ReferenceMixture, seed: int, pools: Sequence[WeightedEvents]
) -> tuple[Boundary, Doubles]:
    """A first boundary, from the gate against random events: enough to tell which are near."""
    no_shifts = np.zeros((len(pools), len(mixture.landmarks.inverse_sd)), np.float32)
    boundary, thresholds = Boundary.learn(pools, mixture.landmarks.inverse_sd, no_shifts, seed)
    # An empty gate's own thresholds would hide the events that say whether it was drawn at all.
    fitted, filled = thresholds.fitted, np.array([pool.members.any() for pool in pools])
    fitted[~filled] = np.minimum(fitted[~filled], np.median(fitted[filled], axis=0))
    return boundary, fitted


def _collect(
    preparation: Preparation,
    populations: Sequence[str],
    parents: Mapping[str, str],
    mixture: ReferenceMixture,
    boundaries: Sequence[Boundary],
    budgets: Sequence[Budget],
    seed: int,
    item: tuple[Entry, Sequence[Doubles | None]],
) -> tuple[SampleEmbedding, Floats, dict[int, WeightedEvents]]:
    """A sample's embedding, its histograms, and a pool for each population that is gated in it."""
    entry, rough_thresholds = item
    sample = entry.load()
    events, pools = preparation.apply(sample), {}
    for p, (name, thresholds) in enumerate(zip(populations, rough_thresholds, strict=True)):
        if thresholds is not None:
            own, gate = events, sample.gate(name)
            if (parent := parent_mask(sample, name, parents)) is not None:
                own, gate = events.compress(parent, axis=0), gate[parent]
            near, chances = boundaries[p].scores(own, thresholds, ROUGH_VARIANCE, ROUGH_REACH)
            pools[p] = WeightedEvents.draw(own, gate, near, chances, budgets[p], seed)
    subsample, scaling = events[subsample_rows(len(events), seed)], mixture.landmarks
    return mixture.locate(subsample), histograms(subsample, scaling.low, scaling.high), pools
