"""What `GateEnsemble` gives to a gating method, and what it expects back."""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from cytosift._parallel.mapping import map_samples
from cytosift._util.arrays import Doubles, Floats, Indices, Mask
from cytosift._util.sampling import probe_rows
from cytosift.cohort.entry import Entry
from cytosift.data.sample import Sample
from cytosift.gating.intervals import Calibration
from cytosift.prepare.preparation import Preparation, row_blocks

T = TypeVar("T")
Memo = dict[Hashable, Any]
"""Per-sample work that the folds of a cross-validation share."""


@dataclass(frozen=True)
class Training:
    """Gated samples, read on demand, for populations that use the same markers.

    Attributes
    ----------
    probes
        A few thousand prepared events of each sample, drawn without regard to its gates.
    probe_gates, members
        Per sample and population: which of its probe's events are in the gate, and up to a few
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
    probes: Sequence[Floats]
    probe_gates: Sequence[Sequence[Mask]]
    members: Sequence[Sequence[Floats]]
    sizes: Indices
    counts: Indices
    groups: Indices | None
    seed: int
    memo: Memo | None = None

    def only(self, populations: Container[str]) -> "Training":
        """The same, without the other populations."""
        kept = [p for p, name in enumerate(self.populations) if name in populations]
        return replace(
            self,
            populations=tuple(self.populations[p] for p in kept),
            probe_gates=[[gates[p] for p in kept] for gates in self.probe_gates],
            members=[[members[p] for p in kept] for members in self.members],
            counts=self.counts[:, kept],
        )

    def each(
        self,
        work: Callable[[Floats, list[Mask | None]], T],
        stage: str,
        key: Hashable,
    ) -> list[T]:
        """`work(events, gates)` for every sample in order; a gate never drawn is None.

        `key` holds all else that `work` depends on, so that the folds of a cross-validation can
        share its results.
        """
        task = partial(_on_prepared, work, self.preparation, self.populations)
        setting = (key, self.preparation, self.populations, self.seed)
        return map_remembered(task, self.entries, stage, self.memo, setting)

    def each_with(
        self, work: Callable[[Any, Floats, list[Mask | None]], T], extras: Iterable[Any], stage: str
    ) -> Iterator[T]:
        """`work(extra, events, gates)` for every sample in order, each with its own `extra`."""
        task = partial(_on_prepared_with, work, self.preparation, self.populations)
        return map_samples(task, zip(self.entries, extras, strict=True), stage)


@dataclass(frozen=True)
class Prepared:
    """A new sample's features. `probe` has up to 10,000 events in random order."""

    sample: Sample
    preparation: Preparation
    probe: Floats

    @classmethod
    def of(cls, sample: Sample, preparation: Preparation, seed: int) -> "Prepared":
        probe = preparation.apply(sample, probe_rows(len(sample.events), seed))
        return cls(sample, preparation, probe)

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

    def within(self, parent: "Calls") -> "Calls":
        """These calls, with no event scoring higher than it does for the `parent`."""
        ceiling = np.zeros(max(rows.max(initial=0) for rows in (self.rows, parent.rows)) + 1, "f")
        ceiling[parent.rows] = parent.scores
        return replace(self, scores=np.minimum(self.scores, ceiling[self.rows]))


@dataclass(frozen=True)
class Verdict:
    """A sample's calls per population, and its nearest training samples, nearest first."""

    calls: list[Calls]
    neighbors: Indices
    divergences: Doubles


class Method(Protocol):
    """A fitted way to transfer gates. It sees prepared events only."""

    @classmethod
    def fit(cls, training: Training) -> Self: ...

    def judge(self, prepared: Prepared, eligible: Mask | None) -> Verdict:
        """Call every population, with neighbours among the `eligible` training samples.

        `eligible` is None unless `match` is set.
        """

    def state(self) -> dict[str, Any]: ...

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self: ...


def map_remembered(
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


def _on_prepared(
    work: Callable[[Floats, list[Mask | None]], T],
    preparation: Preparation,
    populations: Sequence[str],
    entry: Entry,
) -> T:
    sample = entry.load()
    header = sample.header
    gates = [sample.gate(name) if header.gated(name) else None for name in populations]
    return work(preparation.apply(sample), gates)


def _on_prepared_with(
    work: Callable[[Any, Floats, list[Mask | None]], T],
    preparation: Preparation,
    populations: Sequence[str],
    item: tuple[Entry, Any],
) -> T:
    entry, extra = item
    return _on_prepared(partial(work, extra), preparation, populations, entry)
