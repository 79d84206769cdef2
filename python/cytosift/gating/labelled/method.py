"""What `GateEnsemble` gives to a gating method, and what it expects back."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

import numpy as np

from cytosift._util.arrays import Doubles, Floats, Indices, Mask
from cytosift._util.sampling import subsample_rows
from cytosift.cohort.entry import Entry
from cytosift.data.sample import Sample
from cytosift.gating.intervals import Calibration
from cytosift.gating.result import ABOVE_HALF, on_side
from cytosift.gating.training import Memo
from cytosift.prepare.preparation import Preparation, row_blocks
from cytosift.qc.flags import Flag

if TYPE_CHECKING:
    from cytosift.gating.boundaries.shapes import Outline

# Events with less chance of being in a parent are not scored for its children.
LEAST_CHANCE = 1e-4


@dataclass(frozen=True)
class TrainingSet:
    """Gated samples, read on demand, for populations that use the same markers.

    Attributes
    ----------
    subsamples
        A few thousand prepared events of each sample, drawn without regard to its gates.
    subsample_gates, members
        Per sample and population: which of its subsample's events are in the gate, and up to a few
        hundred of all the gate's events.
    subsample_parents
        As `subsample_gates`, for each population's parent. Members and counts are within it.
    sizes
        Events per sample.
    counts
        (samples, populations): the events in each gate, or -1 where it was never drawn.
    groups
        Per sample, a number for its value of the `match` column; None without one.
    parents
        The parent of each population that has one.
    exclusive
        The pairs of siblings that share no event.
    required
        The populations that were asked for by name, and so must be learned.
    alone
        The model has no populations but these.
    respelled
        In words, each detector that is not used because the samples name it differently.
    """

    entries: Sequence[Entry]
    preparation: Preparation
    populations: tuple[str, ...]
    subsamples: Sequence[Floats]
    subsample_gates: Sequence[Sequence[Mask]]
    subsample_parents: Sequence[Sequence[Mask]]
    members: Sequence[Sequence[Floats]]
    sizes: Indices
    counts: Indices
    groups: Indices | None
    seed: int
    memo: Memo | None = None
    parents: Mapping[str, str] = field(default_factory=dict)
    exclusive: Container[tuple[str, str]] = ()
    required: Container[str] = ()
    alone: bool = True
    respelled: Sequence[str] = ()

    def only(self, populations: Container[str]) -> "TrainingSet":
        """The same, without the other populations."""
        kept = [p for p, name in enumerate(self.populations) if name in populations]
        return replace(
            self,
            populations=tuple(self.populations[p] for p in kept),
            subsample_gates=[[gates[p] for p in kept] for gates in self.subsample_gates],
            subsample_parents=[[gates[p] for p in kept] for gates in self.subsample_parents],
            members=[[members[p] for p in kept] for members in self.members],
            counts=self.counts[:, kept],
        )

    @property
    def reader(self) -> "GatedReader":
        return GatedReader(self.preparation, self.populations)


@dataclass(frozen=True)
class GatedReader:
    """Reads training samples. It is light enough to send to a worker."""

    preparation: Preparation
    populations: tuple[str, ...]

    def read(self, entry: Entry) -> tuple[Floats, list[Mask | None]]:
        """The prepared events, and each population's mask; None where it was never drawn."""
        sample = entry.load()
        gates = [sample.gate(name) if sample.gated(name) else None for name in self.populations]
        return self.preparation.apply(sample), gates


def parent_mask(sample: Sample, name: str, parents: Mapping[str, str]) -> Mask | None:
    """The mask of a population's nearest ancestor that was gated in this sample, if any was."""
    while name in parents:
        name = parents[name]
        if sample.gated(name):
            return sample.gate(name)
    return None


@dataclass(frozen=True)
class Prepared:
    """A new sample's features. `subsample` has up to 10,000 `rows` in random order."""

    sample: Sample
    preparation: Preparation
    rows: Indices
    subsample: Floats

    @classmethod
    def of(cls, sample: Sample, preparation: Preparation, seed: int) -> "Prepared":
        rows = subsample_rows(len(sample.events), seed)
        return cls(sample, preparation, rows, preparation.apply(sample, rows))

    def whole(self) -> Floats:
        return self.preparation.apply(self.sample)

    def blocks(self, rows: Indices | None = None) -> Iterator[tuple[slice | Indices, Floats]]:
        """Every event, or those of `rows`, a few megabytes at a time."""
        for block in row_blocks(self.sample):
            if rows is None or block.start < max(len(rows), 1):
                some = block if rows is None else rows[block]
                yield some, self.preparation.apply(self.sample, some)


@dataclass(frozen=True)
class Calls:
    """One population in one sample. Events not listed in `rows` score 0; above 0.5 is a call."""

    rows: Indices
    scores: Floats
    calibration: Calibration | None = None

    @property
    def called(self) -> Indices:
        return self.rows[self.scores > 0.5]

    def within(self, parent: "Calls") -> "Calls":
        """These calls, with no event scoring higher than it does for the `parent`."""
        ceiling = np.zeros(max(rows.max(initial=0) for rows in (self.rows, parent.rows)) + 1, "f")
        ceiling[parent.rows] = parent.scores
        return replace(self, scores=np.minimum(self.scores, ceiling[self.rows]))

    def agreeing(self, mask: Mask) -> "Calls":
        """With scores above 0.5 for the events of `mask`, and for no others."""
        rows, inside = self.rows, mask[self.rows]
        scores = on_side(self.scores, inside)
        if np.count_nonzero(inside) < np.count_nonzero(mask):
            more = np.setdiff1d(np.flatnonzero(mask), rows, assume_unique=True)
            rows, scores = np.append(rows, more), np.append(scores, np.full(len(more), ABOVE_HALF))
        return replace(self, rows=rows, scores=scores)


class Parent(NamedTuple):
    """A placed gate's events, and the `calls` that may belong to its children."""

    mask: Mask
    calls: Calls

    @classmethod
    def of(cls, mask: Mask, calls: Calls | None) -> "Parent":
        if calls is None:
            rows = np.flatnonzero(mask)
            return cls(mask, Calls(rows, np.ones(len(rows), np.float32)))
        kept = np.flatnonzero(calls.scores > LEAST_CHANCE)
        return cls(mask, Calls(calls.rows[kept], calls.scores[kept]))


class Found(NamedTuple):
    """A population's calls, and its edges if those explain it."""

    calls: Calls
    outline: "Outline | None" = None


class Prediction(Protocol):
    """A method applied to one sample. `neighbors` are training samples, nearest first."""

    @property
    def neighbors(self) -> Indices: ...

    @property
    def divergences(self) -> Doubles: ...

    def find(self, numbers: Sequence[int], parent: Parent | None) -> list[Found]:
        """Some populations that have the same parent, by their places in the method."""

    def flags(self, number: int, called: Indices) -> list[Flag]:
        """The method's own reasons to review a population, given its final rows."""


class Method(Protocol):
    """A fitted way to transfer gates. It sees prepared events only."""

    @classmethod
    def fit(cls, training: TrainingSet) -> Self: ...

    def predict(self, prepared: Prepared, eligible: Mask | None) -> Prediction:
        """With neighbours among the `eligible` training samples, or all if `match` is not set."""

    def rivals(self, number: int) -> Sequence[int]:
        """The exclusive siblings that keep an event which this population calls too."""

    def state(self) -> dict[str, Any]: ...

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self: ...
