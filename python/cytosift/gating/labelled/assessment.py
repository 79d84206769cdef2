"""The intervals and flags of a sample's learned populations, worked out only when asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import nan

import numpy as np

from cytosift._parallel.resources import using
from cytosift._util.arrays import Floats
from cytosift._util.properties import cached_per_sample
from cytosift.gating.intervals import Calibration, ExpectedErrors
from cytosift.gating.labelled.panel_model import SampleReview
from cytosift.gating.labelled.scoring import Scorer
from cytosift.qc.flags import Flag
from cytosift.qc.timing import Timeline

# Flags of a parent that also concern the populations within it.
INHERITED = "poor_fit", "drift"
# Events in doubt per called event that need a look, and the margin over the training samples'.
MOST_DOUBT, DOUBT_MARGIN = 1.0, 1.25
# Where scores are shares of votes, only called events have them, so doubt cannot pass a half.
MOST_DISSENT = 1 / 3


@dataclass(frozen=True, eq=False)
class Assessment:
    """`reviews` has an entry per population, parents first. `threads` are the prediction's."""

    scorer: Scorer
    reviews: Mapping[str, SampleReview]
    threads: int

    @cached_per_sample
    def errors(self) -> dict[str, ExpectedErrors]:
        """From one pass over the events, for all populations."""
        totals = {name: np.zeros(3) for name in self.reviews}
        with using(self.threads):
            for name, _, scores in self.scorer.scored(self.reviews):
                if name in totals:
                    totals[name] += ExpectedErrors.of(scores.values)
        return {name: ExpectedErrors(*total.tolist()) for name, total in totals.items()}

    @cached_per_sample
    def flags(self) -> dict[str, list[Flag]]:
        scorer, timeline = self.scorer, Timeline.of(self.scorer.sample)
        flags: dict[str, list[Flag]] = {}
        inherited: dict[str | None, list[Flag]] = {}
        with using(self.threads):
            for name, review in self.reviews.items():
                found, mask, parent = (
                    scorer.found[name],
                    scorer.masks[name],
                    scorer.parents.get(name),
                )
                own = found.flags(mask, scorer.masks[parent] if parent else None)
                own = list(dict.fromkeys(inherited.get(parent, []) + own))
                inherited[name] = [flag for flag in own if flag.kind in INHERITED]
                disputed = _disputed(self.errors[name], found.calibration)
                bunched = timeline.bunched_mask(mask) if timeline else []
                flags[name] = review.flags + disputed + own + bunched
        return flags


@dataclass(frozen=True, eq=False)
class ScoredEstimate:
    """The `Estimate` of one learned population."""

    assessment: Assessment
    name: str

    @property
    def flags(self) -> Sequence[Flag]:
        return self.assessment.flags[self.name]

    def scores(self) -> Floats:
        with using(self.assessment.threads):
            return self.assessment.scorer.dense(self.name)

    def interval(self) -> tuple[float, float]:
        if self._calibration is None:
            return nan, nan
        return self._calibration.interval(self.assessment.errors[self.name], self._events)

    def detection_limit(self) -> float:
        return self._calibration.detection_limit(self._events) if self._calibration else nan

    @property
    def _calibration(self) -> Calibration | None:
        return self.assessment.scorer.found[self.name].calibration

    @property
    def _events(self) -> int:
        return len(self.assessment.scorer.sample.events)


def _disputed(errors: ExpectedErrors, calibration: Calibration | None) -> list[Flag]:
    if calibration is None:
        if errors.ratio <= MOST_DISSENT:
            return []
        share = errors.wrongly_in / errors.called
        text = f"the members disagree: {share:.0%} of their votes reject the called events"
        return [Flag("uncertain", text)]
    if errors.ratio <= max(MOST_DOUBT, DOUBT_MARGIN * calibration.usual_doubt):
        return []
    unsure = errors.wrongly_in + errors.wrongly_out
    called = errors.called
    text = f"the gate is uncertain: {unsure:,.0f} events in doubt, against {called:,.0f} called"
    return [Flag("uncertain", text)]
