"""What is known of a sample without its events."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cytosift._util.names import source_name, spelled
from cytosift.data.spillover import Spillover
from cytosift.errors import FileError

if TYPE_CHECKING:
    from cytosift.gates.tree import GateTree

MAX_EVENTS = 100_000_000
MAX_CHANNELS = 1_000


def check_limits(source: object, events: int, channels: int) -> None:
    """Refuse a file past the stated limits, before anything is allocated for it."""
    for count, limit, unit in (events, MAX_EVENTS, "events"), (channels, MAX_CHANNELS, "channels"):
        if count > limit:
            raise FileError(
                f"{source} claims {count:,} {unit}, and the limit is {limit:,}. "
                "If the file is valid, export a part of it."
            )


@dataclass(frozen=True)
class State:
    """What a sample's values are, where that is not what its source implies. See `data.state`.

    Attributes
    ----------
    compensated
        No matrix is to be applied, unless the user or the sample's workspace gives one.
    linear
        The channels that still need a transform. None means all of a raw sample, and none of any
        other.
    span
        How far the values reach that are transformed already; 0 if none are known to be.
    unclear
        The values may be linear or not, so the user must say.
    tops
        The end of each channel's scale, in a linear table.
    mass
        It comes from a mass cytometer.
    auxiliary
        The channels that are no markers, such as clocks and flags.
    """

    compensated: bool = False
    linear: frozenset[str] | None = None
    span: float = 0.0
    unclear: bool = False
    tops: Mapping[str, float] = field(default_factory=dict)
    mass: bool = False
    auxiliary: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Header:
    """All that is known of a sample without reading its events.

    Attributes
    ----------
    raw
        The values come from an FCS file. They need compensating and transforming, unless `state`
        says otherwise.
    spillover, compensation
        The file's own matrix, and one from the workspace or the user that overrides it.
    populations
        Those that were gated in this sample, empty ones too.
    labelled
        The gates came from one column of labels, so any other population was gated and is empty.
    gate_tree
        The gates that have shapes; None if there are only labels.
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
    gate_tree: "GateTree | None" = None
    state: State = field(default_factory=State)

    def is_linear(self, channel: str) -> bool:
        """Whether a channel's values still need a transform."""
        return self.raw if self.state.linear is None else channel in self.state.linear

    @property
    def parents(self) -> Mapping[str, str]:
        """The parent of each population that was drawn within another."""
        return self.gate_tree.parents if self.gate_tree else {}

    @property
    def gate_markers(self) -> Mapping[str, tuple[str, ...]]:
        """The markers that each drawn population's own gate is on."""
        return self.gate_tree.markers if self.gate_tree else {}

    @property
    def source(self) -> str:
        """How a message names this sample."""
        return source_name(self.name, self.path)

    def gated(self, population: str) -> bool:
        """Whether this sample can train `population`, if only that it has none."""
        return self.labelled or spelled(population, self.populations) is not None
