"""One cluster's events among a sample's others, for Matplotlib and for the report alike."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from cytosift._util.arrays import Floats, Labels, Mask
from cytosift._util.sampling import subsample_rows
from cytosift.clustering.model import ClusterModel
from cytosift.clustering.pool import prepared
from cytosift.data.sample import Sample
from cytosift.plot.axis import Plane

MEMBER_DOTS = 1_500
_CANDIDATES = 6


class Dots(NamedTuple):
    """Prepared events and their clusters. Those without `is_uniform` fill up small clusters."""

    events: Floats
    clusters: Labels
    is_uniform: Mask

    @classmethod
    def of(
        cls, model: ClusterModel, sample: Sample, size: int, members: int, aligned: bool = False
    ) -> "Dots":
        """A uniform draw of `size` events, and up to so many `members` of each cluster."""
        rows = model.parent.rows(sample)
        clusters, moves = model.clusters(sample, rows)
        is_uniform = np.zeros(len(clusters), bool)
        is_uniform[subsample_rows(len(clusters), 0, size)] = True
        chances = members / np.bincount(clusters + 1).clip(1)[clusters + 1]
        is_extra = np.random.default_rng(0).random(len(clusters)) < chances
        kept = np.flatnonzero(is_uniform | is_extra)
        events = prepared(sample, model.preparation, kept if rows is None else rows[kept])
        events = model.aligned(events, moves) if aligned else events
        return cls(events, clusters[kept], is_uniform[kept])

    def split(
        self, model: ClusterModel, numbers: Sequence[int], pair: tuple[str, str] | None = None
    ) -> tuple[Plane, Floats, Floats]:
        """A plane that shows these clusters, their events, and the other events."""
        inside = np.isin(self.clusters, numbers)
        members, others = self.events[inside], self.events[self.is_uniform & ~inside]
        members = members[:: len(members) // MEMBER_DOTS + 1]
        x, y = pair or _best_pair(members, others)
        return Plane.around(model.preparation, x, y, members, others), members, others


def _best_pair(members: Floats, others: Floats) -> tuple[int, int]:
    """The two markers in which the other events lie least among the members."""
    last = members.shape[1] - 1
    if not len(members) or not len(others) or last < 2:
        return 0, min(1, last)
    low, middle, high = np.quantile(members, [0.16, 0.5, 0.84], axis=0)
    spreads = high - low + 0.1 * others.std(axis=0) + 1e-9
    closeness = 1 / (1 + ((others - middle) / spreads) ** 4)
    telling = np.argsort(closeness.sum(axis=0), kind="stable")[:_CANDIDATES].tolist()
    x, y = min(combinations(telling, 2), key=lambda p: closeness[:, p[0]] @ closeness[:, p[1]])
    return x, y
