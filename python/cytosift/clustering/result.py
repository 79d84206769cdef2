"""The clusters of one sample's events."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cytosift.arrays import Labels, Mask
from cytosift.header import Header
from cytosift.names import with_metadata

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class ClusterResult:
    """What `Floptics.assign` returns.

    Attributes
    ----------
    labels
        Each event's cluster number, in file order. The paper method gives noise -1.
    populations
        The name of each cluster: `cluster_0`, `cluster_1` and so on.
    """

    header: Header
    labels: Labels
    populations: tuple[str, ...]

    @property
    def masks(self) -> Mapping[str, Mask]:
        """Cluster name to boolean mask. Each is made when asked for, and can serve as a gate."""
        return _Masks(self.labels, {name: k for k, name in enumerate(self.populations)})

    @property
    def counts(self) -> "pd.DataFrame":
        """A row per cluster: sample, population, count, events, percent, then the metadata."""
        import pandas as pd

        size = len(self.populations)
        count = np.bincount(self.labels + 1, minlength=size + 1)[1:]
        columns = {
            "sample": self.header.name,
            "population": list(self.populations),
            "count": count,
            "events": len(self.labels),
            "percent": 100 * count / len(self.labels),
        }
        repeated = {key: [value] * size for key, value in self.header.metadata.items()}
        return pd.DataFrame(with_metadata(columns, repeated))


@dataclass(frozen=True, eq=False)
class _Masks(Mapping[str, Mask]):
    labels: Labels
    numbers: dict[str, int]

    def __getitem__(self, name: str) -> Mask:
        mask: Mask = self.labels == self.numbers[name]
        return mask

    def __iter__(self) -> Iterator[str]:
        return iter(self.numbers)

    def __len__(self) -> int:
        return len(self.numbers)
