"""What `GateEnsemble` gives to a gating method, and what it expects back."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, Self, TypeVar

from cytosift.arrays import Doubles, Floats, Indices, Mask
from cytosift.cohort.cohort import Entry
from cytosift.cohort.mapping import map_samples
from cytosift.prepare.preparation import Preparation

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
    sizes: Indices
    counts: Indices
    groups: Indices | None
    seed: int
    memo: Memo | None = None

    def each(
        self,
        work: Callable[[Floats, list[Mask | None]], T],
        stage: str,
        key: Hashable | None = None,
    ) -> Iterator[T]:
        """`work(events, gates)` for every sample in order; a gate never drawn is None.

        Give a `key` that holds all else that `work` depends on, and the folds of a
        cross-validation will share its results.
        """
        task = partial(_on_prepared, work, self.preparation, self.populations)
        if key is None:
            return map_samples(task, self.entries, stage)
        setting = (key, self.preparation, self.populations, self.seed)
        return iter(map_remembered(task, self.entries, stage, self.memo, setting))


@dataclass(frozen=True)
class Calls:
    """One population in one sample. Events not listed in `rows` score 0; above 0.5 is a call."""

    rows: Indices
    scores: Floats
    disagreement: float = 0.0
    """The share of the called events on which the ensemble's members are split."""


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

    def judge(self, events: Floats, eligible: Mask | None, memo: Memo) -> Verdict:
        """Call every population, with neighbours among the `eligible` training samples.

        `eligible` is None unless `match` is set. `memo` is this sample's own, and lasts across
        folds.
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
