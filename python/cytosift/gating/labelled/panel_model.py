"""Populations that use the same markers, and so share a preparation and a fitted method."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cytosift._util.arrays import Indices, Mask
from cytosift._util.properties import cached_per_sample
from cytosift.data.sample import Sample
from cytosift.gating.boundaries.method import BoundaryMethod
from cytosift.gating.labelled.method import Method, Prediction, Prepared
from cytosift.gating.qiu2015.method import PaperMethod
from cytosift.gating.review import Review
from cytosift.gating.training import matched_value
from cytosift.prepare.preparation import Preparation
from cytosift.qc.flags import Flag, compensation_flags
from cytosift.qc.staining import EVENTS as STAINING_EVENTS
from cytosift.qc.value_range import ValueRange

METHODS: dict[str, type[Method]] = {"default": BoundaryMethod, "paper": PaperMethod}


@dataclass(frozen=True, eq=False)
class SampleReview:
    """A sample's own flags. Its staining is judged, on some `rows`, only if they are asked for."""

    model: "PanelModel"
    sample: Sample
    rows: Indices
    raised: list[Flag]

    @cached_per_sample
    def flags(self) -> list[Flag]:
        preparation, events = self.model.preparation, len(self.sample.events)
        subsample = preparation.apply(self.sample, self.rows)
        return self.raised + self.model.review.flags(subsample, preparation.markers, events)


@dataclass(frozen=True, eq=False)
class PanelModel:
    """`samples` names the training samples, and `matched` has their values of the match column."""

    populations: tuple[str, ...]
    samples: tuple[str, ...]
    matched: tuple[str, ...]
    preparation: Preparation
    scale: ValueRange
    review: Review
    method: Method

    def predict(
        self, sample: Sample, match: str | None, seed: int
    ) -> tuple[Prediction, SampleReview]:
        """The method applied to a sample, and the reasons why a person should look at it."""
        self.preparation.check(sample)
        header, events = sample.header, Prepared.of(sample, self.preparation, seed)
        raised = self.scale.check(header, self.preparation, events.subsample)
        raised += compensation_flags(header, self.preparation)
        eligible: Mask | None = None
        if match is not None:
            eligible = np.array(self.matched) == matched_value(header, match)
            if not eligible.any():
                text = f"no training sample has {match} {header.metadata[match]}"
                raised.append(Flag("unmatched", text))
                eligible = None
        review = SampleReview(self, sample, events.rows[:STAINING_EVENTS], raised)
        return self.method.predict(events, eligible), review

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Each population's place in the method."""
        return {name: p for p, name in enumerate(self.populations)}

    def rivals(self, name: str) -> list[str]:
        """The exclusive siblings that keep an event which this population calls too."""
        return [self.populations[p] for p in self.method.rivals(self.numbers[name])]

    def state(self) -> dict[str, Any]:
        parts = "preparation", "scale", "review", "method"
        names = {"populations": self.populations, "samples": self.samples, "matched": self.matched}
        return names | {name: getattr(self, name).state() for name in parts}

    @classmethod
    def from_state(cls, state: dict[str, Any], method: str) -> "PanelModel":
        return cls(
            tuple(state["populations"]),
            tuple(state["samples"]),
            tuple(state["matched"]),
            Preparation.from_state(state["preparation"]),
            ValueRange.from_state(state["scale"]),
            Review.from_state(state["review"]),
            METHODS[method].from_state(state["method"]),
        )
