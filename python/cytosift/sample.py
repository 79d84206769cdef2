"""One tube's events, with what is known about them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cytosift.arrays import Doubles, Floats, Mask


@dataclass(frozen=True, eq=False)
class Spillover:
    """The share of each row's signal that each column's detector sees."""

    channels: tuple[str, ...]
    matrix: Doubles


@dataclass(frozen=True, eq=False)
class Header:
    """All that is known of a sample without reading its events.

    Attributes
    ----------
    raw
        The values come from an instrument and still need compensating and transforming.
    spillover, compensation
        The file's own matrix, and one from the workspace or the user that overrides it.
    populations
        Those that were gated in this sample, empty ones too.
    labelled
        The gates came from one column of labels, so any other population was gated and is empty.
    parents, gate_markers
        Per population, where known: its parent, and the markers that it or an ancestor is drawn on.
    """

    name: str
    channels: tuple[str, ...]
    markers: tuple[str, ...]
    n_events: int
    path: Path | None = None
    keywords: Mapping[str, str] = field(default_factory=dict)
    metadata: Mapping[str, Any] = field(default_factory=dict)
    raw: bool = False
    spillover: Spillover | None = None
    compensation: Spillover | None = None
    populations: tuple[str, ...] = ()
    labelled: bool = False
    parents: Mapping[str, str] = field(default_factory=dict)
    gate_markers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def source(self) -> str:
        """How a message names this sample."""
        return str(self.path) if self.path else f"Sample {self.name!r}"

    def gated(self, population: str) -> bool:
        """Whether this sample can teach `population`, if only that it has none."""
        return self.labelled or population in self.populations


class Sample:
    """Events by channels, with their names, gates and metadata."""

    def __init__(
        self,
        events: ArrayLike,
        markers: Sequence[str] | None = None,
        gates: Mapping[str, ArrayLike] | None = None,
        name: str = "sample",
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        self.events: Floats = np.ascontiguousarray(events, np.float32)
        self.markers = list(markers or (f"x{j}" for j in range(self.events.shape[1])))
        self.channels = list(self.markers)
        self.gates: dict[str, Mask] = {k: np.asarray(v, bool) for k, v in (gates or {}).items()}
        self.name = name
        self.metadata = dict(metadata or {})

    @property
    def header(self) -> Header:
        return Header(
            self.name,
            tuple(self.channels),
            tuple(self.markers),
            len(self.events),
            metadata=self.metadata,
            populations=tuple(self.gates),
        )

    def gate(self, population: str) -> Mask:
        """The events of a population that was gated here; none if the labels do not name it."""
        return self.gates.get(population, np.zeros(len(self.events), bool))
