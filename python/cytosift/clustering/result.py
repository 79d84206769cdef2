"""The clusters of one sample's events."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cytosift._util.arrays import Labels, Mask
from cytosift.data.counts import COUNT_COLUMNS, count_row, with_metadata
from cytosift.data.header import Header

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

        columns = with_metadata(dict.fromkeys(COUNT_COLUMNS), self.header.metadata)
        return pd.DataFrame(self.count_rows(), columns=list(columns))

    def count_rows(self) -> list[dict[str, Any]]:
        """The rows of `counts`, which are far quicker to make than the DataFrame."""
        counts = np.bincount(self.labels + 1, minlength=len(self.populations) + 1)[1:].tolist()
        rows = (
            count_row(self.header.name, name, count, len(self.labels))
            for name, count in zip(self.populations, counts, strict=True)
        )
        return [with_metadata(row, self.header.metadata) for row in rows]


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
