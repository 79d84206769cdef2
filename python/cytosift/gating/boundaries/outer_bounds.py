"""How far a population reached in training, on markers that its gate leaves open.

These bounds reject no event. A sample whose called events lie beyond them is flagged.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytosift._util.arrays import Doubles, Floats, Indices
from cytosift.gating.boundaries.boundary import Boundary
from cytosift.gating.boundaries.reference import ReferenceCohort
from cytosift.gating.boundaries.weighted_events import WeightedEvents
from cytosift.qc.flags import Flag

# A side is bounded if this many members would lie beyond it, were they like the other cells.
TELLING_ABSENCE, LEAST_SHARE = 6, 0.05
# So many of the called events, and such a share of them, must lie beyond a bound for a flag.
UNUSUAL_EVENTS, UNUSUAL_SHARE = 10, 0.25


@dataclass(frozen=True, eq=False)
class OuterBounds:
    """In training, each of the `markers` times its weight lay above its threshold."""

    markers: Indices
    weights: Doubles
    thresholds: Doubles

    @classmethod
    def of(
        cls, reference: ReferenceCohort, boundary: Boundary, pools: Sequence[WeightedEvents]
    ) -> "OuterBounds":
        """A marker on which the population is like all other cells gets no bound."""
        scaling = reference.mixture.landmarks
        members = np.concatenate([pool.events[pool.members] for pool in pools]) * scaling.inverse_sd
        types = reference.usual_means + scaling.mean * scaling.inverse_sd
        leeway = np.maximum(2 * members.std(0), 0.5)
        markers, weights, thresholds = [], [], []
        for sign in (1, -1):
            bounds = np.quantile(sign * members, 0.002, axis=0) - leeway
            beyond = reference.mixture.shares @ (sign * types < bounds)
            drawn = boundary.markers[sign * boundary.weights[:, 0] > 0, 0]
            telling = np.flatnonzero(beyond > max(LEAST_SHARE, TELLING_ABSENCE / len(members)))
            for j in np.setdiff1d(telling, drawn):
                markers.append(j)
                weights.append(sign * scaling.inverse_sd[j])
                thresholds.append(bounds[j])
        return cls(
            np.array(markers, np.int64), np.array(weights, float), np.array(thresholds, float)
        )

    def flags(self, called: Floats, shift: Floats, names: Sequence[str]) -> list[Flag]:
        """From some `called` events. A bound widens with the sample's standardised `shift`."""
        bounds = self.thresholds + np.minimum(np.sign(self.weights) * shift[self.markers], 0)
        beyond = (called[:, self.markers] * self.weights < bounds).sum(0)
        if beyond.max(initial=0) < max(UNUSUAL_EVENTS, UNUSUAL_SHARE * len(called)):
            return []
        worst = beyond.argmax()
        text = (
            f"{beyond[worst] / len(called):.0%} of the called events are "
            f"{'lower' if self.weights[worst] > 0 else 'higher'} in {names[self.markers[worst]]} "
            "than this population was in training"
        )
        return [Flag("unusual_events", text)]
