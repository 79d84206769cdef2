"""The default method: a boundary for each population, and where each training sample lies."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from cytosift._parallel.mapping import map_samples
from cytosift._parallel.resources import job
from cytosift._util.arrays import Doubles, Mask
from cytosift.data.header import Header
from cytosift.gating.boundaries.population import Population
from cytosift.gating.boundaries.prediction import SampleGates
from cytosift.gating.boundaries.reference import ReferenceCohort, ReferenceMixture, SampleEmbedding
from cytosift.gating.boundaries.second_pass import MOST_TRAINING_SAMPLES, second_pass
from cytosift.gating.boundaries.shapes import Outline, axes_of
from cytosift.gating.boundaries.weighted_events import Budget
from cytosift.gating.labelled.fit_check import Fit, cautions
from cytosift.gating.labelled.method import Prepared
from cytosift.gating.labelled.training_set import TrainingSet
from cytosift.prepare.preparation import Preparation
from cytosift.similarity.landmarks import Landmarks

# Many populations are learned in batches whose events fill about 500 MB. Each reads every file.
BATCH_VALUES, LEAST_BATCH = 2**27, 8
# A small cohort is soon read again, so its batches are no larger than it is, or than 130 MB.
SMALL_BATCH_VALUES = 2**25


@dataclass(frozen=True, eq=False)
class BoundaryMethod:
    """The training samples' embeddings, and a model of each population."""

    reference: ReferenceCohort
    populations: list[Population]

    @classmethod
    def fit(cls, training: TrainingSet) -> "BoundaryMethod":
        mixture = ReferenceMixture.fit(training.subsamples, training.seed)
        results: list[tuple[Population, Fit]] = []
        reference = None
        for batch in _batches(training):
            reference, events = second_pass(training.only(batch), mixture, reference)
            learn = partial(Population.fit, reference, training.groups, training.seed)
            results += map_samples(learn, events, "Learning gates")
            del events
        assert reference is not None
        learned, fits = zip(*results, strict=True)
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


def _batches(training: TrainingSet) -> list[Sequence[str]]:
    names, samples = training.populations, min(len(training.entries), MOST_TRAINING_SAMPLES)
    values = samples * sum(Budget.shared_by(samples)) * len(training.preparation.features)
    # Four masks take the room of one marker.
    cohort = int(training.sizes.sum()) * (len(training.preparation.features) + len(names) // 4)
    size = min(
        max(BATCH_VALUES // values, LEAST_BATCH),
        max(max(cohort, SMALL_BATCH_VALUES) // values, job().threads),
    )
    return [names[start : start + size] for start in range(0, len(names), size)]


def _rivals(training: TrainingSet) -> list[list[int]]:
    """Of two exclusive siblings, the rarer keeps an event that both call."""
    names, totals = training.populations, training.counts.clip(0).sum(0).tolist()
    order = sorted(range(len(names)), key=totals.__getitem__)
    return [
        [q for q in order[: order.index(p)] if (name, names[q]) in training.exclusive]
        for p, name in enumerate(names)
    ]
