"""The clusters of one sample's events."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cytosift._util.arrays import Labels, Mask
from cytosift.data.header import Header
from cytosift.io.tables.results import COUNT_COLUMNS, as_frame, count_row, with_metadata
from cytosift.qc.flags import Flag, review_text

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class ClusterResult:
    """What `Floptics.assign` returns.

    Attributes
    ----------
    header
        The sample's name, metadata and channels.
    labels
        Each event's place in `populations`, in file order. It is -1 outside the parent, and for
        the paper method's noise.
    populations
        The names of the clusters: `cluster_0`, `cluster_1` and so on, unless they were named.
    flags
        Per population, the reasons why a person should look.
    parent, parent_count
        The population that the clusters lie within, if any, and its number of events.

    Examples
    --------
    >>> events = np.random.default_rng(0).normal(np.repeat([[0, 0], [9, 9]], [700, 300], axis=0))
    >>> result = cs.Floptics().fit(events).assign(events)
    >>> result.counts["count"].tolist(), int(result.masks["cluster_1"].sum())
    ([700, 300], 300)
    """

    header: Header
    labels: Labels
    populations: tuple[str, ...]
    flags: Mapping[str, Sequence[Flag]]
    parent: str | None
    parent_count: int

    @property
    def masks(self) -> Mapping[str, Mask]:
        """Cluster name to boolean mask. Each is made when asked for, and can serve as a gate."""
        return _Masks(self.labels, {name: k for k, name in enumerate(self.populations)})

    @property
    def counts(self) -> "pd.DataFrame":
        """A row per cluster: sample, population, count, events, percent, review, the metadata."""
        return as_frame(self.count_rows(), COUNT_COLUMNS)

    def count_rows(self) -> list[dict[str, Any]]:
        """The rows of `counts`, which are far quicker to make than the DataFrame.

        @private
        """
        counts = np.bincount(self.labels + 1, minlength=len(self.populations) + 1)[1:].tolist()
        return [self._row(*pair) for pair in zip(self.populations, counts, strict=True)]

    def _row(self, name: str, count: int) -> dict[str, Any]:
        row = count_row(self.header.name, name, count, len(self.labels))
        if self.parent is not None:
            row["parent"], row["parent_count"] = self.parent, self.parent_count
            row["percent_of_parent"] = 100 * count / (self.parent_count or np.nan)
        row["review"] = review_text(self.flags[name])
        return with_metadata(row, self.header.metadata)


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
