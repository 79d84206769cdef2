"""Fits the default method in one more pass over the cohort, and applies it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from cytosift._parallel.mapping import map_samples
from cytosift._util.arrays import Doubles, Floats, Indices, Mask
from cytosift._util.sampling import probe_rows
from cytosift.gating.boundaries.boundary import Outline
from cytosift.gating.boundaries.population import Lesson, Population
from cytosift.gating.boundaries.reference import Atlas, Frame, Position
from cytosift.gating.boundaries.weighted_events import Budget, Pool
from cytosift.gating.method import Calls, Prepared, Training, Verdict
from cytosift.prepare.preparation import Preparation
from cytosift.similarity.landmarks import Landmarks

# The process over samples costs the cube of their number, and gains little from more.
MOST_TEACHERS = 400
NEIGHBORS = 50
ROUGH_OTHERS = 40_000
# A rough outline is laid over its sample with soft edges and a long reach.
ROUGH_DOUBT, ROUGH_REACH = 0.15**2, 1.5


@dataclass(frozen=True, eq=False)
class DefaultMethod:
    """An atlas of the training samples, and a model of each population."""

    atlas: Atlas
    populations: list[Population]

    @classmethod
    def fit(cls, training: Training) -> "DefaultMethod":
        seed = training.seed
        frame = Frame.fit(training.probes, seed)
        teachers = [_teachers(counts, seed) for counts in training.counts.T]
        surveyed = [_surveyed(training, p, samples) for p, samples in enumerate(teachers)]
        rough = list(map_samples(partial(_rough, frame, seed), surveyed, "Sketching gates"))

        cuts = [dict(zip(s, c, strict=True)) for s, (_, c) in zip(teachers, rough, strict=True)]
        extras = [[known.get(i) for known in cuts] for i in range(len(training.entries))]
        budgets = [Budget.shared_by(len(samples)) for samples in teachers]
        collect = partial(_collect, frame, [outline for outline, _ in rough], budgets, seed)
        positions, pools = zip(
            *training.each_with(collect, extras, "Collecting events"), strict=True
        )

        atlas = Atlas(frame, Position.stack(positions))
        lessons = [
            Lesson([pools[i][p] for i in samples], samples, training.sizes[samples])
            for p, samples in enumerate(teachers)
        ]
        learn = partial(Population.fit, atlas, training.groups, seed)
        return cls(atlas, list(map_samples(learn, lessons, "Learning gates")))

    def judge(self, prepared: Prepared, eligible: Mask | None) -> Verdict:
        atlas = self.atlas
        position = atlas.frame.locate(prepared.probe)
        distances = atlas.distances(position)
        placed = [
            (population, population.place(atlas, prepared.probe, position, distances, eligible))
            for population in self.populations
        ]
        found: list[list[tuple[Indices, Floats]]] = [[] for _ in placed]
        for start, block in prepared.blocks():
            for (population, cuts), parts in zip(placed, found, strict=True):
                rows, scores = population.scores(atlas, block, cuts)
                parts.append((rows + start, scores))
        calls = []
        for population in self.populations:
            rows, scores = map(np.concatenate, zip(*found.pop(0), strict=True))
            gap = float(distances[0, population.placement.samples].min())
            calibration = population.calibration and population.calibration.at(gap)
            calls.append(Calls(rows, scores, calibration))
        order = np.argsort(distances[0], kind="stable")
        nearest = (order if eligible is None else order[eligible[order]])[:NEIGHBORS]
        return Verdict(calls, nearest, distances[0, nearest])

    def rules(self, preparation: Preparation) -> list[str]:
        """Each population's outline in words, with its cuts in the average training sample."""
        return [
            p.outline.rule(p.placement.middles, preparation) + "; refined by SVMs" * bool(p.svms)
            for p in self.populations
        ]

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "DefaultMethod":
        parts = state["atlas"]["frame"]
        frame = Frame(**parts | {"landmarks": Landmarks(**parts["landmarks"])})
        atlas = Atlas(frame, Position(**state["atlas"]["known"]))
        return cls(atlas, [Population.from_state(part) for part in state["populations"]])


def _teachers(counts: Indices, seed: int) -> Indices:
    """The samples in which a population was gated; of too many, mostly those that hold some."""
    gated = np.flatnonzero(counts >= 0)
    lots = np.random.default_rng(seed).exponential(size=len(gated))
    order = np.argsort(lots / (np.minimum(counts[gated], 50) + 1))
    richest = gated[[np.argmax(counts[gated])]]
    return np.union1d(gated[order[: MOST_TEACHERS - 1]], richest)


def _surveyed(training: Training, p: int, samples: Indices) -> list[Pool]:
    size = -(-ROUGH_OTHERS // len(samples))
    others = [training.probes[i][:size][~training.probe_gates[i][p][:size]] for i in samples]
    return [
        Pool.plain(training.members[i][p], rest) for i, rest in zip(samples, others, strict=True)
    ]


def _rough(frame: Frame, seed: int, pools: Sequence[Pool]) -> tuple[Outline, Doubles]:
    """A first outline, from the gate against random events: enough to tell which are near."""
    no_shifts = np.zeros((len(pools), len(frame.landmarks.gain)), np.float32)
    outline, cuts = Outline.learn(pools, frame.landmarks.gain, no_shifts, seed)
    return outline, cuts.fitted


def _collect(
    frame: Frame,
    outlines: Sequence[Outline],
    budgets: Sequence[Budget],
    seed: int,
    rough_cuts: Sequence[Doubles | None],
    events: Floats,
    gates: list[Mask | None],
) -> tuple[Position, dict[int, Pool]]:
    pools = {}
    for p, (gate, cuts) in enumerate(zip(gates, rough_cuts, strict=True)):
        if gate is not None and cuts is not None:
            near, chances = outlines[p].scores(events, cuts, ROUGH_DOUBT, ROUGH_REACH)
            pools[p] = Pool.draw(events, gate, near, chances, budgets[p], seed)
    return frame.locate(events[probe_rows(len(events), seed)]), pools
