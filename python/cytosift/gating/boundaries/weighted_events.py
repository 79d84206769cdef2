"""The few hundred events of a training sample that show where its gate ends."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cytosift._util.arrays import Floats, Indices, Mask


class Budget(NamedTuple):
    """Events to keep per sample: of the gate, of those near it, and of all the rest."""

    members: int
    near: int
    far: int

    @classmethod
    def shared_by(cls, samples: int) -> "Budget":
        return cls(
            max(300, 8_000 // samples), max(600, 40_000 // samples), max(100, 30_000 // samples)
        )


@dataclass(frozen=True, eq=False)
class WeightedEvents:
    """Events that each stand for `weights` of them, in a random `share` of their sample."""

    events: Floats
    members: Mask
    weights: Floats
    share: float = 1.0

    @classmethod
    def plain(cls, members: Floats, others: Floats) -> "WeightedEvents":
        """Unweighted, so the gate seems far commoner than it is, and its boundary is wide."""
        count = len(members) + len(others)
        labels = np.arange(count) < len(members)
        return cls(np.concatenate([members, others]), labels, np.ones(count, np.float32))

    @classmethod
    def draw(
        cls, events: Floats, gate: Mask, near: Indices, chances: Floats, budget: Budget, seed: int
    ) -> "WeightedEvents":
        """Favours the rows `near` the gate by their `chances` of being in it."""
        random = np.random.default_rng(seed)
        members = np.flatnonzero(gate)
        # Members and others are thinned alike, so a large gate's edges stay where they are.
        share = min(1.0, budget.members / max(len(members), 1))
        members = members[random.random(len(members)) < share]

        far_rate = min(1.0, budget.far / (share * max(len(events), 1)))
        far = random.choice(len(events), round(far_rate * share * len(events)), replace=False)
        taken = gate.copy()
        taken[near] = True
        far = far[~taken[far]]

        outside = ~gate[near] & (random.random(len(near), np.float32) < share)
        # The true edges lie well within a rough boundary, where odds still tell events apart.
        odds = chances[outside] / (np.float32(1.001) - chances[outside])
        rates = np.maximum(_rates(np.sqrt(odds), budget.near), far_rate)
        kept = random.random(len(rates)) < rates

        rows = np.concatenate([members, near[outside][kept], far])
        weights = [np.ones(len(members)), 1 / rates[kept], np.full(len(far), 1 / far_rate)]
        return cls(events[rows], gate[rows], np.concatenate(weights).astype(np.float32), share)

    @classmethod
    def join(cls, pools: Sequence["WeightedEvents"]) -> "WeightedEvents":
        parts = [(pool.events, pool.members, pool.weights) for pool in pools]
        events, members, weights = map(np.concatenate, zip(*parts, strict=True))
        return cls(events, members, weights)


def _rates(interest: Floats, total: int) -> Floats:
    """Chances in proportion to `interest`, capped at 1, that add up to about `total` at most."""
    scale = 30.0
    for _ in range(8):
        rates: Floats = np.minimum(scale * interest, 1)
        if (expected := float(rates.sum())) < 1.1 * total:
            break
        scale *= total / expected
    return rates
