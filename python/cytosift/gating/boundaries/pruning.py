"""Removes the edges that hardly change a training gate, and could only harm another sample."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cytosift._util.arrays import Mask
from cytosift.gating.boundaries.boundary import Boundary, Thresholds, passes_clauses
from cytosift.gating.boundaries.weighted_events import WeightedEvents

# An edge must put right this share of the gate's events. Tuned on docs/benchmarks/gating.md.
LEAST_WORTH = 0.002


def pruned(
    boundary: Boundary, thresholds: Thresholds, pools: Sequence[WeightedEvents]
) -> tuple[Boundary, Thresholds]:
    """Without its least useful edges. All that go are together worth less than two that stay."""
    if len(boundary) < 2:
        return boundary, thresholds
    pool = WeightedEvents.join(pools)
    own = zip(pools, thresholds.fitted, strict=True)
    passes = np.concatenate([boundary.along(part.events) > cuts for part, cuts in own])
    # Events that pass the same edges are judged together. The search finds at most 50 edges.
    codes = passes @ (1 << np.arange(len(boundary), dtype=np.int64))
    _, firsts, kinds = np.unique(codes, return_index=True, return_inverse=True)
    patterns, gains = passes[firsts], np.bincount(kinds, np.where(pool.members, 1, -pool.weights))

    def worth(kept: Mask) -> float:
        """The members within these edges, less the other events."""
        return float(gains @ passes_clauses(patterns[:, kept], _pairs(boundary, kept)))

    kept, price = np.ones(len(boundary), bool), LEAST_WORTH * pool.members.sum()
    whole = worth(kept)
    while kept.sum() > 1:
        trials = [kept & (np.arange(len(kept)) != edge) for edge in np.flatnonzero(kept)]
        best = max(trials, key=worth)
        if worth(best) < max(worth(kept) - price, whole - 2 * price):
            break
        kept = best
    edges = {name: getattr(boundary, name)[kept] for name in ("markers", "weights", "sharpness")}
    return (
        replace(boundary, or_previous=_pairs(boundary, kept), **edges),
        Thresholds(*(values[:, kept] for values in vars(thresholds).values())),
    )


def _pairs(boundary: Boundary, kept: Mask) -> Mask:
    """`or_previous` of the `kept` edges. One whose partner has gone stands alone."""
    pairs: Mask = (boundary.or_previous & np.roll(kept, 1))[kept]
    return pairs
