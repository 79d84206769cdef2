"""Fits the default method in one more pass over the cohort, and applies it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from cytosift._parallel.mapping import map_samples
from cytosift._util.arrays import Doubles, Floats, Indices, Mask
from cytosift._util.sampling import subsample_rows
from cytosift.cohort.entry import Entry
from cytosift.gating.boundaries.boundary import Boundary
from cytosift.gating.boundaries.population import Population, TrainingEvents
from cytosift.gating.boundaries.reference import ReferenceCohort, ReferenceMixture, SampleEmbedding
from cytosift.gating.boundaries.weighted_events import Budget, WeightedEvents
from cytosift.gating.method import Calls, GatedReader, Prediction, Prepared, TrainingSet
from cytosift.prepare.preparation import Preparation
from cytosift.similarity.landmarks import Landmarks

# The process over samples costs the cube of their number, and gains little from more.
MOST_TRAINING_SAMPLES = 400
NEIGHBORS = 50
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
        collect = partial(_collect, training.reader, mixture, boundaries, budgets, seed)
        items = zip(training.entries, extras, strict=True)
        embeddings, pools = zip(*map_samples(collect, items, "Collecting events"), strict=True)
        reference = ReferenceCohort(mixture, SampleEmbedding.stack(embeddings))
        training_events = [
            TrainingEvents([pools[i][p] for i in samples], samples, training.sizes[samples])
            for p, samples in enumerate(training_samples)
        ]
        learn = partial(Population.fit, reference, training.groups, seed)
        return cls(reference, list(map_samples(learn, training_events, "Learning gates")))

    def predict(self, prepared: Prepared, eligible: Mask | None) -> Prediction:
        reference = self.reference
        embedding = reference.mixture.locate(prepared.subsample)
        distances = reference.distances(embedding)
        placed = [
            (
                population,
                population.place(reference, prepared.subsample, embedding, distances, eligible),
            )
            for population in self.populations
        ]
        found: list[list[tuple[Indices, Floats]]] = [[] for _ in placed]
        for start, block in prepared.blocks():
            for (population, thresholds), parts in zip(placed, found, strict=True):
                rows, scores = population.scores(reference, block, thresholds)
                parts.append((rows + start, scores))
        calls = []
        for population in self.populations:
            rows, scores = map(np.concatenate, zip(*found.pop(0), strict=True))
            gap = float(distances[0, population.placement.samples].min())
            calibration = population.calibration and population.calibration.at(gap)
            calls.append(Calls(rows, scores, calibration))
        order = np.argsort(distances[0], kind="stable")
        nearest = (order if eligible is None else order[eligible[order]])[:NEIGHBORS]
        return Prediction(calls, nearest, distances[0, nearest])

    def rules(self, preparation: Preparation) -> list[str]:
        """Each population's boundary in words, as it lies in the average training sample."""
        return [
            p.boundary.rule(p.placement.middles, preparation) + "; refined by SVMs" * bool(p.svms)
            for p in self.populations
        ]

    def state(self) -> dict[str, Any]:
        return {"kind": "boundaries", **asdict(self)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "BoundaryMethod":
        parts = state["reference"]["mixture"]
        mixture = ReferenceMixture(**parts | {"landmarks": Landmarks(**parts["landmarks"])})
        reference = ReferenceCohort(mixture, SampleEmbedding(**state["reference"]["known"]))
        return cls(reference, [Population.from_state(part) for part in state["populations"]])


def _training_samples(counts: Indices, seed: int) -> Indices:
    """The samples in which a population was gated; of too many, mostly those that hold some."""
    gated = np.flatnonzero(counts >= 0)
    lots = np.random.default_rng(seed).exponential(size=len(gated))
    order = np.argsort(lots / (np.minimum(counts[gated], 50) + 1))
    richest = gated[[np.argmax(counts[gated])]]
    return np.union1d(gated[order[: MOST_TRAINING_SAMPLES - 1]], richest)


def _first_pass(training: TrainingSet, p: int, samples: Indices) -> list[WeightedEvents]:
    size = -(-ROUGH_OTHERS // len(samples))
    others = [
        training.subsamples[i][:size][~training.subsample_gates[i][p][:size]] for i in samples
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
    return boundary, thresholds.fitted


def _collect(
    reader: GatedReader,
    mixture: ReferenceMixture,
    boundaries: Sequence[Boundary],
    budgets: Sequence[Budget],
    seed: int,
    item: tuple[Entry, Sequence[Doubles | None]],
) -> tuple[SampleEmbedding, dict[int, WeightedEvents]]:
    entry, rough_thresholds = item
    events, gates = reader.read(entry)
    pools = {}
    for p, (gate, thresholds) in enumerate(zip(gates, rough_thresholds, strict=True)):
        if gate is not None and thresholds is not None:
            near, chances = boundaries[p].scores(events, thresholds, ROUGH_VARIANCE, ROUGH_REACH)
            pools[p] = WeightedEvents.draw(events, gate, near, chances, budgets[p], seed)
    return mixture.locate(events[subsample_rows(len(events), seed)]), pools
