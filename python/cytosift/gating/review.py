"""Why a person should look at a sample before trusting its counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cytosift.gating.intervals import ExpectedErrors
from cytosift.gating.method import Calls, Prepared, TrainingSet
from cytosift.qc.flags import Flag
from cytosift.qc.staining import Staining
from cytosift.qc.timing import Timeline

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
    def of(cls, training: TrainingSet) -> "Review":
        small, median = np.quantile(training.sizes, [0.02, 0.5], method="lower")
        least = min(SHORT_OF_MEDIAN * median, SHORT_OF_SMALL * small)
        return cls(Staining.of(training.subsamples), int(least), int(median))

    def flags(self, prepared: Prepared, populations: Sequence[Calls]) -> list[list[Flag]]:
        """Per population: the reasons that concern the whole sample, then its own."""
        shared = self.staining.flags(prepared.subsample, prepared.preparation.markers)
        if (events := len(prepared.sample.events)) <= self.least_events:
            text = f"too few events: {events:,}, against {self.usual_events:,} in training"
            shared.append(Flag("few_events", text))
        timeline = Timeline.of(prepared.sample)
        return [
            shared + _disputed(calls) + (timeline.bunched(calls.called) if timeline else [])
            for calls in populations
        ]

    def state(self) -> dict[str, Any]:
        staining = {"profiles": self.staining.profiles, "limits": self.staining.limits}
        return vars(self) | {"staining": staining}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Review":
        staining = Staining(**state["staining"])
        return cls(staining, int(state["least_events"]), int(state["usual_events"]))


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
