"""What a boundary gets wrong far from its edges: sides left open, and members left outside."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cytosift._util.arrays import Doubles, Floats
from cytosift.gating.boundaries.boundary import Boundary
from cytosift.gating.boundaries.reference import ReferenceCohort
from cytosift.gating.boundaries.weighted_events import WeightedEvents

# A side is bounded if this many members would lie beyond it, were they like the other cells.
TELLING_ABSENCE, LEAST_SHARE = 6, 0.05
OUTER_BOUND_SHARPNESS = 10.0
# An island needs this many members in training, and this share of members among its events.
LEAST_ISLANDERS, LEAST_PURITY = 8, 0.01
STRAY_RATE = 3e-4


@dataclass(frozen=True, eq=False)
class Region:
    """A boundary with fixed thresholds, and the share of its events that belong."""

    boundary: Boundary
    thresholds: Doubles
    purity: float = 1.0

    def thresholds_at(self, reference: ReferenceCohort, shift: Floats) -> Doubles:
        """The region stretches with a sample's `shift`, and never shrinks."""
        return self.thresholds + np.minimum(
            self.boundary.along(shift / reference.mixture.landmarks.inverse_sd), 0
        )

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Region":
        return cls(Boundary(**state["boundary"]), state["thresholds"], state["purity"])


def outer_bounds(
    reference: ReferenceCohort, boundary: Boundary, pools: Sequence[WeightedEvents]
) -> Region:
    """Closes the sides that no training event needed closed, against cells that training lacked.

    A marker on which the population is like all other cells stays open, as it would by hand.
    """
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
            markers.append((j, j))
            weights.append((sign * scaling.inverse_sd[j], 0))
            thresholds.append(bounds[j])
    pairs = np.array(markers, np.int64).reshape(-1, 2), np.reshape(weights, (-1, 2)).astype(float)
    sharpness, either = (
        np.full(len(thresholds), OUTER_BOUND_SHARPNESS),
        np.zeros(len(thresholds), bool),
    )
    return Region(
        Boundary(*pairs, sharpness, either, boundary.centre), np.array(thresholds, np.float64)
    )


def island(reference: ReferenceCohort, outside: WeightedEvents, seed: int) -> Region | None:
    """Where the members among the events `outside` a boundary gather, if they do."""
    if outside.members.sum() < LEAST_ISLANDERS:
        return None
    inverse_sd = reference.mixture.landmarks.inverse_sd
    # Diluted to the rate that a boundary puts down to chance, only a dense group earns edges.
    dilution = max(1.0, outside.members.sum() / outside.weights.sum() / STRAY_RATE)
    weights = np.where(outside.members, outside.weights, dilution * outside.weights)
    diluted = WeightedEvents(outside.events, outside.members, weights.astype(np.float32))
    boundary, thresholds = Boundary.learn(
        [diluted], inverse_sd, np.zeros_like(inverse_sd)[None], seed
    )
    purity, _ = boundary.agreement(thresholds, [outside])
    return Region(boundary, thresholds.fitted[0], purity) if purity > LEAST_PURITY else None
