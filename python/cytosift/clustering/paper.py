"""The published method: equal-width bins, OPTICS over those with events, and one cut."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytosift import _core
from cytosift._parallel.resources import job
from cytosift._util.arrays import Floats, Indices, Labels
from cytosift.clustering.bins import NOISE, Bins, Labelled
from cytosift.clustering.pool import Pool
from cytosift.errors import DataError

_CUTS_TRIED = 200
# In many dimensions nearly every event has a bin of its own, and OPTICS compares them all.
MANY_MARKERS, MOST_BINS = 10, 200_000


@dataclass(frozen=True, eq=False)
class EqualWidthGrid:
    """`steps` steps from `low` to `high` in each marker. Distances are in steps."""

    low: Floats
    high: Floats
    steps: int
    cells: NDArray[np.uint16]
    eps: float
    bins: Bins

    @classmethod
    def fit(
        cls,
        pool: Pool,
        n_clusters: int | None,
        *,
        steps: int,
        min_pts: int,
        eps: float | None,
        weighted: bool,
    ) -> tuple["EqualWidthGrid", Labelled]:
        events, weights = pool.events, pool.weights
        low, high = events.min(axis=0), events.max(axis=0)
        cells, bin_of_event = _core.equal_width_bins(job(), events, low, high, steps)
        if events.shape[1] > MANY_MARKERS and len(cells) > MOST_BINS:
            raise DataError(
                f"These events fill {len(cells):,} bins. With more than {MANY_MARKERS} markers, "
                f"the published method's limit is {MOST_BINS:,}, past which it takes many minutes. "
                "Use the default method, or fewer markers, bins or events."
            )
        counts = np.rint(np.bincount(bin_of_event, weights)).astype(np.int64)
        sizes = counts if weighted else np.ones_like(counts)
        found = _core.optics_ordering(job(), cells.astype(np.float32), sizes, min_pts)
        order = found["ordering"]
        plot = _Plot(found["reachability"][order], found["core_distances"][order], counts[order])
        eps = plot.best_eps(n_clusters) if eps is None else eps
        labels = np.empty(len(order), np.int32)
        labels[order] = plot.labels(eps, n_clusters)
        bins = Bins(**found, counts=counts, labels=labels)
        weights = np.ones(len(events), np.float32) if weights is None else weights
        labelled = Labelled(labels.take(bin_of_event), np.arange(len(events)), weights)
        return cls(low, high, steps, cells, eps, bins), labelled

    @property
    def centres(self) -> Floats:
        centres = self.low + (self.cells + 0.5) * (self.high - self.low) / self.steps
        return np.asarray(centres, np.float32)

    def label(self, events: Floats, out: Labels) -> None:
        """That of the nearest bin that had events, if it is within eps."""
        cells, bin_of_event = _core.equal_width_bins(job(), events, self.low, self.high, self.steps)
        known, new = self.cells.astype(np.float32), cells.astype(np.float32)
        nearest = _core.nearest_within(job(), known, new, self.eps)
        labels = np.where(nearest < 0, NOISE, self.bins.labels[nearest])
        # Values past the grid's ends were put in its end bins.
        margin = self.eps * (self.high - self.low) / self.steps
        outside = ((events < self.low - margin) | (events > self.high + margin)).any(axis=1)
        out[:] = np.where(outside, NOISE, labels.take(bin_of_event))

    def state(self) -> dict[str, Any]:
        return vars(self) | {"bins": self.bins.state()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any], n_markers: int) -> "EqualWidthGrid":
        low, high, cells = (state[name] for name in ("low", "high", "cells"))
        bins = Bins.from_state(state["bins"], len(cells))
        model = cls(low, high, int(state["steps"]), cells, float(state["eps"]), bins)
        # The core refuses a grid whose parts do not fit together.
        model.label(np.zeros((1, n_markers), np.float32), np.empty(1, np.int32))
        return model


@dataclass(frozen=True)
class _Plot:
    """The reachability plot: each array is in the order of OPTICS."""

    reachability: Floats
    core_distances: Floats
    counts: Indices

    def cut(self, eps: float) -> tuple[Indices, Indices]:
        """Each bin's cluster, counting from 1 with 0 for noise, and the events in each."""
        far = self.reachability > np.float32(eps)
        starts = far & (self.core_distances <= np.float32(eps))
        clusters = np.where(far & ~starts, 0, np.cumsum(starts))
        return clusters, np.bincount(clusters, self.counts)[1:].astype(np.int64)

    def labels(self, eps: float, most: int | None) -> Indices:
        """Clusters from the largest down; any past the `most` largest become noise."""
        clusters, sizes = self.cut(eps)
        kept = np.argsort(-sizes, kind="stable")[:most]
        ranks = np.full(len(sizes) + 1, NOISE)
        ranks[kept + 1] = np.arange(len(kept))
        return ranks[clusters]

    def best_eps(self, n_clusters: int | None) -> float:
        """The highest of the cuts that put the most pairs of events in different clusters."""
        heights = np.union1d(self.reachability, self.core_distances)
        heights = heights[np.isfinite(heights)]
        if not len(heights):
            return 0.0

        def merit(eps: float) -> tuple[bool, float, float]:
            sizes = np.sort(self.cut(eps)[1].astype(float))[::-1][:n_clusters]
            return len(sizes) >= (n_clusters or 0), sizes.sum() ** 2 - sizes @ sizes, eps

        # Low cuts decide most, so they are tried most closely.
        tried = np.unique(np.geomspace(len(heights), 1, _CUTS_TRIED).round().astype(int)) - 1
        return float(max(heights[tried], key=merit))
