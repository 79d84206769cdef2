"""What an outline gets wrong far from its edges: sides left open, and members left outside."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cytosift._util.arrays import Doubles, Floats
from cytosift.gating.boundaries.boundary import Outline
from cytosift.gating.boundaries.reference import Atlas
from cytosift.gating.boundaries.weighted_events import Pool

# A side is fenced if this many members would lie beyond it, were they like the other cells.
TELLING_ABSENCE, LEAST_SHARE = 6, 0.05
FENCE_SHARPNESS = 10.0
# An island needs this many members in training, and this share of members among its events.
LEAST_ISLANDERS, LEAST_PURITY = 8, 0.01
STRAY_RATE = 3e-4


@dataclass(frozen=True, eq=False)
class Region:
    """An outline with the same cuts in every sample, and the share of its events that belong."""

    outline: Outline
    cuts: Doubles
    purity: float = 1.0

    def cuts_at(self, atlas: Atlas, shift: Floats) -> Doubles:
        """The region stretches with a sample's `shift`, and never shrinks."""
        return self.cuts + np.minimum(self.outline.along(shift / atlas.frame.landmarks.gain), 0)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Region":
        return cls(Outline(**state["outline"]), state["cuts"], state["purity"])


def fence(atlas: Atlas, outline: Outline, pools: Sequence[Pool]) -> Region:
    """Closes the sides that no training event needed closed, against cells that training lacked.

    A marker on which the population is like all other cells stays open, as it would by hand.
    """
    scaling = atlas.frame.landmarks
    members = np.concatenate([pool.events[pool.members] for pool in pools]) * scaling.gain
    types = atlas.usual_means + scaling.mean * scaling.gain
    leeway = np.maximum(2 * members.std(0), 0.5)
    markers, weights, cuts = [], [], []
    for sign in (1, -1):
        bounds = np.quantile(sign * members, 0.002, axis=0) - leeway
        beyond = atlas.frame.shares @ (sign * types < bounds)
        drawn = outline.markers[sign * outline.weights[:, 0] > 0, 0]
        telling = np.flatnonzero(beyond > max(LEAST_SHARE, TELLING_ABSENCE / len(members)))
        for j in np.setdiff1d(telling, drawn):
            markers.append((j, j))
            weights.append((sign * scaling.gain[j], 0))
            cuts.append(bounds[j])
    pairs = np.array(markers, np.int64).reshape(-1, 2), np.reshape(weights, (-1, 2)).astype(float)
    sharpness, either = np.full(len(cuts), FENCE_SHARPNESS), np.zeros(len(cuts), bool)
    return Region(Outline(*pairs, sharpness, either, outline.centre), np.array(cuts, np.float64))


def island(atlas: Atlas, outside: Pool, seed: int) -> Region | None:
    """Where the members among the events `outside` an outline gather, if they do."""
    if outside.members.sum() < LEAST_ISLANDERS:
        return None
    gain = atlas.frame.landmarks.gain
    # Diluted to the rate that an outline puts down to chance, only a dense group earns edges.
    dilution = max(1.0, outside.members.sum() / outside.weights.sum() / STRAY_RATE)
    weights = np.where(outside.members, outside.weights, dilution * outside.weights)
    diluted = Pool(outside.events, outside.members, weights.astype(np.float32))
    outline, cuts = Outline.learn([diluted], gain, np.zeros_like(gain)[None], seed)
    purity, _ = outline.agreement(cuts, [outside])
    return Region(outline, cuts.fitted[0], purity) if purity > LEAST_PURITY else None
