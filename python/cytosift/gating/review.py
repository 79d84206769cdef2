"""Why a person should look at a sample before trusting its counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cytosift._util.arrays import Floats
from cytosift.gating.intervals import ExpectedErrors
from cytosift.gating.labelled.method import Calls
from cytosift.qc.flags import Flag
from cytosift.qc.staining import Staining

# A sample is short below this share of the median training sample, and of the smallest.
SHORT_OF_MEDIAN, SHORT_OF_SMALL = 0.1, 0.5
# Events in doubt per called event that need a look, and the margin over the training samples'.
MOST_DOUBT, DOUBT_MARGIN = 1.0, 1.25
# Where scores are shares of votes, only called events have them, so doubt cannot pass a half.
MOST_DISSENT = 1 / 3


@dataclass(frozen=True, eq=False)
class Review:
    """What sound samples look like, going by the training samples."""

    staining: Staining
    least_events: int
    usual_events: int

    @classmethod
    def of(cls, subsamples: Sequence[Floats], sizes: ArrayLike) -> "Review":
        """From some prepared events of each training sample, and the number of all its events."""
        small, median = np.quantile(np.asarray(sizes), [0.02, 0.5], method="lower")
        least = min(SHORT_OF_MEDIAN * median, SHORT_OF_SMALL * small)
        return cls(Staining.of(subsamples), int(least), int(median))

    def flags(self, subsample: Floats, markers: Sequence[str], events: int) -> list[Flag]:
        """The reasons that concern a whole sample of so many `events`."""
        flags = self.staining.flags(subsample, markers)
        if events <= self.least_events:
            text = f"too few events: {events:,}, against {self.usual_events:,} in training"
            flags.append(Flag("few_events", text))
        return flags

    def on_markers(self, kept: Sequence[int]) -> "Review":
        """For a sample that has only these of the markers."""
        profiles = self.staining.profiles
        markers = profiles.shape[1]
        own = profiles.shape[2] - 3 * markers
        links = [own + block * markers + j for block in range(3) for j in kept]
        profiles = profiles[:, kept][..., [*range(own), *links]]
        return replace(self, staining=Staining(profiles, self.staining.limits))

    def state(self) -> dict[str, Any]:
        staining = {"profiles": self.staining.profiles, "limits": self.staining.limits}
        return vars(self) | {"staining": staining}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Review":
        staining = Staining(**state["staining"])
        return cls(staining, int(state["least_events"]), int(state["usual_events"]))


@dataclass(frozen=True, eq=False)
class SampleReview:
    """A sample's own flags. Its staining is judged only if they are asked for."""

    review: Review
    subsample: Floats
    markers: Sequence[str]
    events: int
    raised: list[Flag]

    @cached_property
    def flags(self) -> list[Flag]:
        return self.raised + self.review.flags(self.subsample, self.markers, self.events)


@dataclass(frozen=True, eq=False)
class ScoredEstimate:
    """The `Estimate` of a population whose `calls` agree with its final mask."""

    calls: Calls
    sample: SampleReview
    raised: list[Flag]

    @cached_property
    def flags(self) -> list[Flag]:
        return self.sample.flags + _disputed(self.calls) + self.raised

    def scores(self) -> Floats:
        scores = np.zeros(self.sample.events, np.float32)
        scores[self.calls.rows] = self.calls.scores
        return scores

    def interval(self) -> tuple[float, float]:
        calibration, events = self.calls.calibration, self.sample.events
        return calibration.interval(self.calls.scores, events) if calibration else (nan, nan)

    def detection_limit(self) -> float:
        calibration = self.calls.calibration
        return calibration.detection_limit(self.sample.events) if calibration else nan


def _disputed(calls: Calls) -> list[Flag]:
    doubt = ExpectedErrors.of(calls.scores)
    if calls.calibration is None:
        if doubt.ratio <= MOST_DISSENT:
            return []
        share = doubt.wrongly_in / doubt.called
        text = f"the members disagree: {share:.0%} of their votes reject the called events"
        return [Flag("uncertain", text)]
    if doubt.ratio <= max(MOST_DOUBT, DOUBT_MARGIN * calls.calibration.usual_doubt):
        return []
    unsure = doubt.wrongly_in + doubt.wrongly_out
    text = f"the gate is uncertain: {unsure:,.0f} events in doubt, against {doubt.called:,} called"
    return [Flag("uncertain", text)]
