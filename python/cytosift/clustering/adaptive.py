"""The default method, whose work is all in the core."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytosift import _core
from cytosift._parallel.resources import job
from cytosift._util.arrays import Floats, Indices, Labels
from cytosift.clustering.bins import Bins, Labelled
from cytosift.clustering.pool import Pool


@dataclass(frozen=True, eq=False)
class AdaptiveGrid:
    """Bins that follow the events, and the cuts that lead to them."""

    grid: dict[str, NDArray[Any]]
    bins: Bins

    @classmethod
    def fit(cls, pool: Pool, n_clusters: int | None, seed: int) -> tuple["AdaptiveGrid", Labelled]:
        sources = pool.sources if pool.reference else None
        fit = _core.adaptive_fit(job(), pool.events, pool.weights, sources, n_clusters, seed)
        labelled = Labelled(fit["labels"], fit["rows"], fit["weights"])
        return cls(fit["grid"], Bins(**fit["bins"])), labelled

    @property
    def centres(self) -> Floats:
        centres: Floats = self.grid["centres"] / self.grid["factor"] + self.grid["origin"]
        return centres

    def label(self, events: Floats, out: Labels) -> None:
        _core.adaptive_labels(job(), events, self.grid, self.bins.labels, out)

    def nearest_bins(self, events: Floats) -> tuple[Indices, Floats]:
        """Each event's bin, and its squared distance over that at which it is an outlier there."""
        return _core.nearest_bins(job(), events, self.grid, self.bins.labels)

    def state(self) -> dict[str, Any]:
        return {"grid": self.grid, "bins": self.bins.state()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any], n_markers: int) -> "AdaptiveGrid":
        grid = dict(state["grid"])
        model = cls(grid, Bins.from_state(state["bins"], len(grid["centres"])))
        if model.bins.labels.min() < 0:
            raise ValueError("a bin is in no cluster")
        # The core refuses a grid whose parts do not fit together.
        model.nearest_bins(np.zeros((1, n_markers), np.float32))
        return model
