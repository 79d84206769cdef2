"""Keeps a threshold out of a cloud of cells, if the people who gated the training samples did."""

from dataclasses import dataclass

import numpy as np

from cytosift._core import PROFILE_BINS, PROFILE_STEP
from cytosift._util.arrays import Doubles, Floats, Mask

_BINS = np.arange(PROFILE_BINS)
_SMOOTHING = np.exp(-0.5 * ((_BINS[:, None] - _BINS) / 2) ** 2)
_SMOOTHING /= _SMOOTHING.sum(0)
_TRIALS = np.linspace(-4, 4, 41)
# Events that an empty bin is credited with, and events at which a profile is half believed.
PSEUDOCOUNT, ENOUGH_EVENTS = 0.3, 100
# The penalty has the tails of Student's t, so that a real rise in the population prevails.
FREEDOM = 15
# A cloud holds at least the first share of a profile's events, and empty space the second at most.
CLOUD, EMPTY = 0.1, 0.02
# With more than this share of the posterior, such a space would pull the mean out of its valley.
MOST_PAST_CLOUD = 0.2


@dataclass(frozen=True, eq=False)
class DensityPrior:
    """Per edge, the mean and variance of the log share of events at the training thresholds.

    Profiles come from `Boundary.profiles`, and offsets count from their middles.
    """

    usual: Doubles
    variance: Doubles

    @classmethod
    def fit(cls, profiles: Floats, offsets: Doubles) -> "DensityPrior":
        """From arrays with a first axis of samples."""
        crowding, totals = _crowding(profiles, offsets[..., None])
        crowding, totals = crowding[..., 0], totals[..., 0]
        weights = totals / (totals + ENOUGH_EVENTS) + 1e-6
        usual = (weights * crowding).sum(0) / weights.sum(0)
        variance = ((weights * (crowding - usual) ** 2).sum(0) + 1) / (weights.sum(0) + 0.01)
        return cls(usual, variance + 0.1)

    def refine(
        self, profiles: Floats, offsets: Doubles, variance: Doubles
    ) -> tuple[Doubles, Doubles]:
        """Each threshold's mean and variance, once unusually crowded places are less likely."""
        trials = offsets[..., None] + np.sqrt(variance)[..., None] * _TRIALS
        crowding, totals = _crowding(profiles, trials)
        excess = np.maximum(crowding - self.usual[:, None], 0)
        allowed = self.variance[:, None] + ENOUGH_EVENTS / (totals + ENOUGH_EVENTS)
        posterior = np.exp(-0.5 * _TRIALS**2) / (1 + excess**2 / (FREEDOM * allowed)) ** (
            (FREEDOM + 1) / 2
        )
        past = _past_last_cloud(profiles, trials, crowding)
        posterior[
            past & ((posterior * past).sum(-1) > MOST_PAST_CLOUD * posterior.sum(-1))[..., None]
        ] = 0
        posterior /= posterior.sum(-1, keepdims=True)
        means = (posterior * trials).sum(-1)
        return means, (posterior * (trials - means[..., None]) ** 2).sum(-1)


def _past_last_cloud(profiles: Floats, trials: Doubles, crowding: Doubles) -> Mask:
    """The trials that lie over a cloud's peak from the middle one, with no cells beyond them.

    That space is emptier than any valley, but a threshold there would separate nothing.
    """
    middle, below = len(_TRIALS) // 2, profiles.cumsum(-1)
    bins = (trials / PROFILE_STEP + PROFILE_BINS / 2).clip(0, PROFILE_BINS - 1).astype(np.int64)
    shares = np.take_along_axis(below, bins, -1) / np.maximum(below[..., -1:], 1)
    lower = np.arange(len(_TRIALS)) < middle
    beyond = np.where(lower, shares, 1 - shares)
    past: Mask = (beyond < EMPTY) & (np.abs(shares - shares[..., middle, None]) > CLOUD)
    if past.any():
        for side in lower, ~lower:
            past[..., side] &= (crowding[..., side].max(-1) > crowding[..., middle])[..., None]
    return past


def _crowding(profiles: Floats, offsets: Doubles) -> tuple[Doubles, Doubles]:
    """The log share of events per bin at each of `offsets`, and the events in each profile."""
    smooth = profiles @ _SMOOTHING + PSEUDOCOUNT
    places = (offsets / PROFILE_STEP + (PROFILE_BINS - 1) / 2).clip(0, PROFILE_BINS - 1.001)
    below = places.astype(np.int64)
    left, right = (np.take_along_axis(smooth, below + step, -1) for step in (0, 1))
    totals = smooth.sum(-1, keepdims=True)
    shares = (left + (places - below) * (right - left)) / totals
    return np.log(shares), np.maximum(totals - PSEUDOCOUNT * PROFILE_BINS, 0)
