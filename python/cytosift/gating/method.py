"""What `GateEnsemble` gives to a gating method, and what it expects back."""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import nan
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from cytosift._parallel.mapping import map_samples
from cytosift._util.arrays import Doubles, Floats, Indices, Mask
from cytosift._util.sampling import subsample_rows
from cytosift.cohort.entry import Entry
from cytosift.data.sample import Sample
from cytosift.gating.intervals import Calibration
from cytosift.prepare.preparation import Preparation, row_blocks
from cytosift.qc.flags import Flag

T = TypeVar("T")
Memo = dict[Hashable, Any]
"""Per-sample work that the folds of a cross-validation share."""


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
    sizes
        Events per sample.
    counts
        (samples, populations): the events in each gate, or -1 where it was never drawn.
    groups
        Per sample, a number for its value of the `match` column; None without one.
    """

    entries: Sequence[Entry]
    preparation: Preparation
    populations: tuple[str, ...]
    subsamples: Sequence[Floats]
    subsample_gates: Sequence[Sequence[Mask]]
    members: Sequence[Sequence[Floats]]
    sizes: Indices
    counts: Indices
    groups: Indices | None
    seed: int
    memo: Memo | None = None

    def only(self, populations: Container[str]) -> "TrainingSet":
        """The same, without the other populations."""
        kept = [p for p, name in enumerate(self.populations) if name in populations]
        return replace(
            self,
            populations=tuple(self.populations[p] for p in kept),
            subsample_gates=[[gates[p] for p in kept] for gates in self.subsample_gates],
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


@dataclass(frozen=True)
class Prepared:
    """A new sample's features. `subsample` has up to 10,000 events in random order."""

    sample: Sample
    preparation: Preparation
    subsample: Floats

    @classmethod
    def of(cls, sample: Sample, preparation: Preparation, seed: int) -> "Prepared":
        subsample = preparation.apply(sample, subsample_rows(len(sample.events), seed))
        return cls(sample, preparation, subsample)

    def whole(self) -> Floats:
        return self.preparation.apply(self.sample)

    def blocks(self) -> Iterator[tuple[int, Floats]]:
        """Every event, a few megabytes at a time, with the row at which each block starts."""
        for rows in row_blocks(self.sample):
            yield rows.start, self.preparation.apply(self.sample, rows)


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


@dataclass(frozen=True)
class ScoredEstimate:
    """The `Estimate` of a population whose events have scores."""

    calls: Calls
    events: int
    flags: Sequence[Flag]

    def scores(self) -> Floats:
        scores = np.zeros(self.events, np.float32)
        scores[self.calls.rows] = self.calls.scores
        return scores

    def interval(self) -> tuple[float, float]:
        calibration = self.calls.calibration
        return calibration.interval(self.calls.scores, self.events) if calibration else (nan, nan)

    def detection_limit(self) -> float:
        calibration = self.calls.calibration
        return calibration.detection_limit(self.events) if calibration else nan


@dataclass(frozen=True)
class Prediction:
    """A sample's calls per population, and its nearest training samples, nearest first."""

    calls: list[Calls]
    neighbors: Indices
    divergences: Doubles


class Method(Protocol):
    """A fitted way to transfer gates. It sees prepared events only."""

    @classmethod
    def fit(cls, training: TrainingSet) -> Self: ...

    def predict(self, prepared: Prepared, eligible: Mask | None) -> Prediction:
        """Call every population, with neighbours among the `eligible` training samples.

        `eligible` is None unless `match` is set.
        """

    def state(self) -> dict[str, Any]: ...

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self: ...


def map_memoized(
    task: Callable[[Entry], T],
    entries: Iterable[Entry],
    stage: str,
    memo: Memo | None,
    setting: Hashable,
) -> list[T]:
    """`task` of each entry, computed only where `memo` has no result for this `setting`."""
    entries = list(entries)
    known: dict[Entry, T] = {} if memo is None else memo.setdefault((stage, setting), {})
    missing = [entry for entry in entries if entry not in known]
    known.update(zip(missing, map_samples(task, missing, stage), strict=True))
    return [known[entry] for entry in entries]
