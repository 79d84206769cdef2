"""The default method, whose work is all in the core."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytosift import _core
from cytosift._parallel.resources import job
from cytosift._util.arrays import Floats, Labels
from cytosift.clustering.bins import Bins


@dataclass(frozen=True, eq=False)
class AdaptiveGrid:
    """Bins that follow the events, and the cuts that lead to them."""

    grid: dict[str, NDArray[Any]]
    bins: Bins

    @classmethod
    def fit(
        cls, events: Floats, weights: Floats | None, n_clusters: int | None, seed: int
    ) -> tuple["AdaptiveGrid", Labels]:
        """The grid, and each event's cluster."""
        grid, bins, labels = _core.adaptive_fit(job(), events, weights, n_clusters, seed)
        return cls(grid, Bins(**bins)), labels

    @property
    def centres(self) -> Floats:
        centres: Floats = self.grid["centres"] / self.grid["factor"] + self.grid["origin"]
        return centres

    def label(self, events: Floats) -> Labels:
        return _core.adaptive_labels(job(), events, self.grid, self.bins.labels)

    def state(self) -> dict[str, Any]:
        return {"grid": self.grid, "bins": self.bins.state()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any], n_markers: int) -> "AdaptiveGrid":
        grid = dict(state["grid"])
        model = cls(grid, Bins.from_state(state["bins"], len(grid["centres"])))
        # The core refuses a grid whose parts do not fit together.
        model.label(np.zeros((1, n_markers), np.float32))
        return model
