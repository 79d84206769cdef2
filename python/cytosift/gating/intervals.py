"""How far a predicted count may be from the count of a person's gate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cytosift._util.arrays import Doubles, Floats, Indices, Mask

COVERAGE = 0.9
Z = 1.645
# A normal error of known size in one cut needs a stretch of 4. A few samples do not tell its size,
# so the stretch starts wider, with the weight of this many training samples.
FIRST_STRETCH, FIRST_SAMPLES = 7.0, 2
# Even events far from every edge are sometimes gated otherwise.
STRAY_SHARE = 0.005
# The stretch grows as the cube root of the gap to the nearest training sample, up to twofold.
MOST_GAPS, LEAST_GAP = 8.0, 1e-3
# A control's gate holds less than this share of its events, and of a rich gate; and it lies fewer
# standard deviations than this above the poorer controls.
CONTROL_SHARE, CONTROL_OF_RICH, RESPONSE_Z = 0.001, 0.1, 3.0
# Background is expected to vary this much between samples, beside counting error.
BACKGROUND_CV = 0.5
# Added to a count, so that a low one is not doubtful for being low.
CHANCE_EVENTS = 30


class ExpectedErrors(NamedTuple):
    """The events that are called, and those expected to be wrongly in and wrongly left out."""

    called: float
    wrongly_in: float
    wrongly_out: float

    @classmethod
    def of(cls, scores: Floats, weights: Floats | None = None) -> "ExpectedErrors":
        inside = np.flatnonzero(scores > 0.5)
        called = len(inside) if weights is None else float(weights[inside].sum())
        expected = scores if weights is None else scores * weights
        right, stray = float(expected[inside].sum()), STRAY_SHARE * called
        return cls(called, called - right + stray, float(expected.sum()) - right + stray)

    @property
    def ratio(self) -> float:
        """The events in doubt per called event."""
        return (self.wrongly_in + self.wrongly_out) / (self.called + CHANCE_EVENTS)


@dataclass(frozen=True)
class LeftOutCount:
    """A training sample, predicted with cuts from the other samples."""

    errors: ExpectedErrors
    true: float
    false_calls: float
    events: int

    @classmethod
    def of(
        cls, scores: Floats, members: Mask, weights: Floats, true: float, events: int
    ) -> "LeftOutCount":
        false_calls = float(weights[(scores > 0.5) & ~members].sum())
        return cls(ExpectedErrors.of(scores, weights), true, false_calls, events)

    @property
    def stretch(self) -> float:
        """The least that its interval needed to hold the manual count."""
        count, wrongly_in, wrongly_out = self.errors
        wrong, counting = (wrongly_in, count) if self.true < count else (wrongly_out, count + 1)
        return math.sqrt(max((self.true - count) ** 2 - Z**2 * counting, 0)) / max(wrong, 0.1)


@dataclass(frozen=True)
class Calibration:
    """Turns one population's scores into an interval and a detection limit.

    Attributes
    ----------
    stretch
        Half an interval is this many times the events in doubt, with counting error in quadrature.
    usual_gap
        The median divergence of a training sample from its nearest.
    usual_doubt
        The `ExpectedErrors.ratio` that nine in ten training samples stay below.
    background, background_spread
        The share of events that is called where the population is absent, and its deviation.
    """

    stretch: float
    usual_gap: float
    usual_doubt: float
    background: float
    background_spread: float

    @classmethod
    def of(cls, left_out: Sequence[LeftOutCount], divergences: Doubles) -> "Calibration":
        """From the training samples, and the divergence between every two."""
        count = len(left_out)
        gaps = (divergences + np.eye(count)).min(1)
        usual_gap = max(float(np.median(gaps)), LEAST_GAP)
        needs = [r.stretch / _widening(g / usual_gap) for r, g in zip(left_out, gaps, strict=True)]
        needed = float(np.quantile(needs, COVERAGE))
        stretch = (count * needed + FIRST_SAMPLES * FIRST_STRETCH) / (count + FIRST_SAMPLES)
        usual_doubt = float(np.quantile([r.errors.ratio for r in left_out], COVERAGE))
        columns = np.array([(r.true, r.errors.called, r.false_calls, r.events) for r in left_out]).T
        return cls(stretch, usual_gap, usual_doubt, *background(*columns))

    def at(self, gap: float) -> "Calibration":
        """For a sample with this divergence from its nearest training sample."""
        return replace(self, stretch=self.stretch * _widening(gap / self.usual_gap))

    def interval(self, errors: ExpectedErrors, events: int) -> tuple[int, int]:
        """A 90% interval for the count of a sample of so many `events`."""
        count, wrongly_in, wrongly_out = errors
        below = math.hypot(Z * math.sqrt(count), self.stretch * wrongly_in)
        above = math.hypot(Z * math.sqrt(count + 1), self.stretch * wrongly_out)
        return max(0, math.ceil(count - below)), min(events, math.floor(count + above))

    def detection_limit(self, events: int) -> int:
        return detection_limit(self.background, self.background_spread, events)


def detection_limit(level: float, spread: float, events: int) -> int:
    """The count that `background` alone reaches in about one sample in twenty, and at least 3."""
    expected = level * events
    deviation = math.sqrt(expected + (spread * events) ** 2)
    return math.ceil(expected + Z * deviation + Z**2)


def _widening(gaps: float) -> float:
    return float(min(max(gaps, 1.0), MOST_GAPS) ** (1 / 3))


def background(
    true: Doubles, called: Doubles, false_calls: Doubles, events: Doubles
) -> tuple[float, float]:
    """The share of events that is called where a population is absent, and its deviation.

    From counts in left-out samples: all calls in the controls; or without controls, the false
    calls in the poorest third.
    """
    shares = true / events
    controls = _controls(shares, events)
    if not len(controls):
        # In rich samples false calls are the population's own fringe, and no background.
        poorest = np.argsort(shares, kind="stable")[: -(-len(shares) // 3)]
        level = float(np.median((false_calls / events)[poorest]))
        return level, BACKGROUND_CV * level
    called = (called / events)[controls]
    level = float(called.mean())
    beyond_counting = max(float(((called - level) ** 2 - level / events[controls]).sum()), 0)
    return level, math.sqrt((beyond_counting + (BACKGROUND_CV * level) ** 2) / len(controls))


def _controls(shares: Doubles, events: Doubles) -> Indices:
    """The poorest samples, up to the first that holds more than their background can explain.

    A weak responder is thus no control, however far above it a strong one lies.
    """
    order = np.argsort(shares, kind="stable")
    order = order[shares[order] < min(CONTROL_SHARE, CONTROL_OF_RICH * np.quantile(shares, 0.9))]
    for count in range(1, len(order)):
        sample = order[count]
        expected = float(np.median(shares[order[:count]])) * events[sample]
        variance = (expected + 1 + (BACKGROUND_CV * expected) ** 2) * (1 + 1 / count)
        if shares[sample] * events[sample] > expected + RESPONSE_Z * math.sqrt(variance):
            return order[:count]
    return order
