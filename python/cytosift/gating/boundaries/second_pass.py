"""The second pass over a cohort: the events of each sample that lie near each gate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from cytosift._parallel.mapping import map_samples
from cytosift._util.arrays import Doubles, Floats, Indices, Mask
from cytosift._util.sampling import subsample_rows
from cytosift.cohort.entry import Entry
from cytosift.gating.boundaries.boundary import Boundary
from cytosift.gating.boundaries.population import TrainingEvents
from cytosift.gating.boundaries.reference import ReferenceCohort, ReferenceMixture, SampleEmbedding
from cytosift.gating.boundaries.weighted_events import Budget, WeightedEvents
from cytosift.gating.labelled.training_set import TrainingSet, parent_mask
from cytosift.prepare.preparation import Preparation
from cytosift.similarity.warp import histograms

# The process over samples costs the cube of their number, and gains little from more.
MOST_TRAINING_SAMPLES = 400
ROUGH_OTHERS = 40_000
# A rough boundary is laid over its sample with soft edges and a long reach.
ROUGH_VARIANCE, ROUGH_REACH = 0.15**2, 1.5
# Gathering scattered events pays in a sample of so many, if less than this share is needed.
LARGE_SAMPLE, MOST_SHARE = 500_000, 0.1


def second_pass(
    training: TrainingSet, mixture: ReferenceMixture, reference: ReferenceCohort | None
) -> tuple[ReferenceCohort, list[TrainingEvents]]:
    """The `reference`, unless an earlier pass has made it, and each population's events."""
    seed, names, parents = training.seed, training.populations, training.parents
    samples = [_training_samples(counts, seed) for counts in training.counts.T]
    drawn = [_first_draw(training, p, own) for p, own in enumerate(samples)]
    find = partial(_rough, mixture, training.subsamples, seed)
    rough = dict(zip(names, map_samples(find, drawn, "Finding rough boundaries"), strict=True))
    locating = None if reference else mixture
    collector = _Collector(training.preparation, parents, rough, locating, seed)
    collected = map_samples(collector.collect, enumerate(training.entries), "Collecting events")
    pools, located = zip(*collected, strict=True)
    if reference is None:
        embeddings, counts = zip(*located, strict=True)
        known = SampleEmbedding.stack(embeddings)
        reference = ReferenceCohort(mixture, known, np.array(counts, np.uint16))
    return reference, [
        TrainingEvents(
            [pools[i][name] for i in own],
            own,
            training.sizes[own],
            name in parents,
            name in parents.values(),
        )
        for name, own in zip(names, samples, strict=True)
    ]


def _training_samples(counts: Indices, seed: int) -> Indices:
    """The samples in which a population was gated; of too many, mostly those that hold some."""
    gated = np.flatnonzero(counts >= 0)
    lots = np.random.default_rng(seed).exponential(size=len(gated))
    order = np.argsort(lots / (np.minimum(counts[gated], 50) + 1))
    richest = gated[[np.argmax(counts[gated])]]
    return np.union1d(gated[order[: MOST_TRAINING_SAMPLES - 1]], richest)


_Draw = dict[int, tuple[Floats, Indices]]
"""By sample: some of a gate's events, and the rows of some others in the subsample."""


def _first_draw(training: TrainingSet, p: int, samples: Indices) -> _Draw:
    size, draw = -(-ROUGH_OTHERS // len(samples)), {}
    for i in samples.tolist():
        others = training.subsample_parents[i][p] & ~training.subsample_gates[i][p]
        draw[i] = training.members[i][p], np.flatnonzero(others)[:size]
    return draw


class _Rough(NamedTuple):
    """A first boundary, which is enough to tell the events near a gate; `thresholds` by sample."""

    boundary: Boundary
    thresholds: dict[int, Doubles]


def _rough(
    mixture: ReferenceMixture, subsamples: Sequence[Floats], seed: int, draw: _Draw
) -> _Rough:
    pools = [
        WeightedEvents.plain(own, subsamples[i].take(rows, 0)) for i, (own, rows) in draw.items()
    ]
    no_shifts = np.zeros((len(pools), len(mixture.landmarks.inverse_sd)), np.float32)
    boundary, thresholds = Boundary.learn(pools, mixture.landmarks.inverse_sd, no_shifts, seed)
    # An empty gate's own thresholds would hide the events that say whether it was drawn at all.
    fitted, filled = thresholds.fitted, np.array([pool.members.any() for pool in pools])
    fitted[~filled] = np.minimum(fitted[~filled], np.median(fitted[filled], axis=0))
    return _Rough(boundary, dict(zip(draw, fitted, strict=True)))


@dataclass(frozen=True, eq=False)
class _Collector:
    preparation: Preparation
    parents: Mapping[str, str]
    rough: Mapping[str, _Rough]
    mixture: ReferenceMixture | None
    seed: int

    def collect(
        self, item: tuple[int, Entry]
    ) -> tuple[dict[str, WeightedEvents], tuple[SampleEmbedding, Floats] | None]:
        """A sample's events for each population; with a `mixture`, its embedding and histograms."""
        number, entry = item
        sample = entry.load()
        self.preparation.check(sample)
        whole, pools = cache(partial(self.preparation.apply, sample)), {}
        for name, (boundary, thresholds) in self.rough.items():
            if number not in thresholds:
                continue
            gate, parent = sample.gate(name), parent_mask(sample, name, self.parents)
            budget = Budget.shared_by(len(thresholds))
            share = _share_needed(gate if parent is None else gate & parent, budget)
            if share < 1:
                rows = _random_rows(len(gate), share, self.seed)
                rows = rows if parent is None else rows[parent[rows]]
                events, gate = self.preparation.apply(sample, rows), gate[rows]
            elif parent is None:
                events = whole()
            else:
                events, gate = whole().compress(parent, axis=0), gate[parent]
            near = boundary.scores(events, thresholds[number], ROUGH_VARIANCE, ROUGH_REACH)
            pool = WeightedEvents.draw(events, gate, *near, budget, self.seed)
            pools[name] = replace(pool, share=share * pool.share)
        if self.mixture is None:
            return pools, None
        subsample = self.preparation.apply(sample, subsample_rows(len(sample.events), self.seed))
        low, high = self.mixture.landmarks.low, self.mixture.landmarks.high
        return pools, (self.mixture.locate(subsample), histograms(subsample, low, high))


def _share_needed(members: Mask, budget: Budget) -> float:
    """A pool stands for a share of its sample, so the rest of a large one need not be scored."""
    if len(members) < LARGE_SAMPLE:
        return 1.0
    share = 2 * budget.members / max(int(np.count_nonzero(members)), 1)
    return share if share < MOST_SHARE else 1.0


def _random_rows(events: int, share: float, seed: int) -> Indices:
    """Each row with this chance. Drawing the gaps takes no time for the rows between."""
    gaps = np.random.default_rng([seed, events]).geometric(share, int(2 * share * events))
    rows: Indices = gaps.cumsum() - 1
    return rows[rows < events]
