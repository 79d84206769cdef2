"""What is known of a sample without its events."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cytosift._util.arrays import Doubles
from cytosift._util.names import name_key, source_name, spelled
from cytosift.errors import FileError

MAX_EVENTS = 100_000_000
MAX_CHANNELS = 1_000


def check_limits(source: object, events: int, channels: int) -> None:
    """Refuse a file past the stated limits, before anything is allocated for it."""
    for count, limit, unit in (events, MAX_EVENTS, "events"), (channels, MAX_CHANNELS, "channels"):
        if count > limit:
            raise FileError(
                f"{source} claims {count:,} {unit}, and the limit is {limit:,}. "
                "If the file is sound, export a part of it."
            )


@dataclass(frozen=True, eq=False)
class Spillover:
    """The share of each row's signal that each column's detector sees.

    Two are equal if they hold the same numbers for the same channels, in whatever order.
    """

    channels: tuple[str, ...]
    matrix: Doubles

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the matrix to five decimals; empty if it changes nothing."""
        steps = np.rint(np.clip(self.matrix, -1e9, 1e9) * 1e5).astype("<i8")
        mixed = steps != np.eye(len(steps)) * 1e5
        keys = [name_key(channel) for channel in self.channels]
        order = sorted(np.flatnonzero(mixed.any(0) | mixed.any(1)), key=keys.__getitem__)
        if not order:
            return ""
        content = repr([keys[j] for j in order]).encode() + steps[np.ix_(order, order)].tobytes()
        return hashlib.sha256(content).hexdigest()[:32]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spillover) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)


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
        Per population, where known: its parent, and the markers that its own gate is drawn on.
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
        return source_name(self.name, self.path)

    def gated(self, population: str) -> bool:
        """Whether this sample can teach `population`, if only that it has none."""
        return self.labelled or spelled(population, self.populations) is not None
