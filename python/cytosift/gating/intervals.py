"""How far a predicted count may be from the count of a person's gate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytosift.arrays import Floats, Mask

COVERAGE = 0.9
Z = 1.645
# A normal error in one cut makes the expected misses on each side 0.4 of the count's deviation.
NOMINAL_STRETCH = Z / 0.4
# The nominal stretch counts as much as this many training samples.
NOMINAL_SAMPLES = 4
# Even events far from every edge are sometimes gated otherwise.
STRAY_SHARE = 0.005


def _doubts(scores: Floats, weights: Floats | float = 1.0) -> tuple[float, float, float]:
    """The count, and how many events are expected to be wrongly in it and wrongly left out."""
    called = scores > 0.5
    mistakes = np.where(called, 1 - scores, scores) * weights
    count = float(np.sum(called * weights, dtype=np.float64))
    wrongly_in, wrongly_out = (
        float(mistakes[side].sum(dtype=np.float64)) for side in (called, ~called)
    )
    return count, wrongly_in + STRAY_SHARE * count, wrongly_out + STRAY_SHARE * count


@dataclass(frozen=True)
class Rehearsal:
    """A training sample, predicted with cuts from the other samples."""

    stretch: float
    """The least that its interval needed to hold the manual count."""
    true: float
    false_calls: float
    events: int

    @classmethod
    def of(
        cls, scores: Floats, members: Mask, weights: Floats, true: float, events: int
    ) -> "Rehearsal":
        count, wrongly_in, wrongly_out = _doubts(scores, weights)
        doubt, counting = (wrongly_in, count) if true < count else (wrongly_out, count + 1)
        beyond_counting = math.sqrt(max((true - count) ** 2 - Z**2 * counting, 0))
        false_calls = float(weights[(scores > 0.5) & ~members].sum())
        return cls(beyond_counting / max(doubt, 0.1), true, false_calls, events)


@dataclass(frozen=True)
class Calibration:
    """Turns one population's scores into an interval and a detection limit.

    Attributes
    ----------
    stretch
        Half an interval is this many times the events in doubt, with counting error in quadrature.
    background
        The share of all events that is wrongly called in samples with little of the population.
    """

    stretch: float
    background: float

    @classmethod
    def of(cls, rehearsals: Sequence[Rehearsal]) -> "Calibration":
        count = len(rehearsals)
        needed = np.quantile([rehearsal.stretch for rehearsal in rehearsals], COVERAGE)
        stretch = (count * needed + NOMINAL_SAMPLES * NOMINAL_STRETCH) / (count + NOMINAL_SAMPLES)
        # In rich samples false calls are the population's own fringe, and no background.
        poorest = sorted(rehearsals, key=lambda r: r.true / r.events)[: -(-count // 3)]
        background = np.median([r.false_calls / r.events for r in poorest])
        return cls(float(stretch), float(background))

    def interval(self, scores: Floats, events: int) -> tuple[int, int]:
        """A 90% interval for the count of a sample whose events have these `scores`."""
        count, wrongly_in, wrongly_out = _doubts(scores)
        below = math.hypot(Z * math.sqrt(count), self.stretch * wrongly_in)
        above = math.hypot(Z * math.sqrt(count + 1), self.stretch * wrongly_out)
        return max(0, math.ceil(count - below)), min(events, math.floor(count + above))

    def detection_limit(self, events: int) -> int:
        """Currie's limit above the expected background, with 5% of errors of each kind."""
        expected = self.background * events
        return math.ceil(expected + Z**2 + 2 * Z * math.sqrt(expected))
