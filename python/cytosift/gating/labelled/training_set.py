"""The first pass over a cohort: a few events of every sample, and the size of every gate."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cytosift._util.arrays import Floats, Indices, Mask
from cytosift._util.sampling import SUBSAMPLE_EVENTS, subsample_rows
from cytosift.cohort.entry import Entry
from cytosift.data.sample import Sample
from cytosift.errors import GateError
from cytosift.gating.training import Memo, map_memoized
from cytosift.prepare.preparation import Preparation

# Shared among the samples, so that memory does not grow with the cohort.
ALL_SUBSAMPLES, LEAST_SUBSAMPLE = 300_000, 200
ALL_MEMBERS, MOST_MEMBERS, LEAST_MEMBERS = 15_000, 500, 20
# A parent cuts its child to size, but one that holds next to none of it is a mistake.
_MOST_ASTRAY = 0.99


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


class _SampleSummary(NamedTuple):
    subsample: Floats
    subsample_gates: list[Mask]
    subsample_parents: list[Mask]
    members: list[Floats]
    size: int
    counts: list[int]
    astray: list[int]


def first_pass(
    entries: Sequence[Entry],
    preparation: Preparation,
    populations: tuple[str, ...],
    parents: Mapping[str, str],
    groups: Indices | None,
    seed: int,
    memo: Memo | None,
) -> TrainingSet:
    """What a method needs to start on these samples."""
    subsample = int(np.clip(ALL_SUBSAMPLES // len(entries), LEAST_SUBSAMPLE, SUBSAMPLE_EVENTS))
    members = int(np.clip(ALL_MEMBERS // len(entries), LEAST_MEMBERS, MOST_MEMBERS))
    nested = tuple(parents.items())
    setting = preparation, populations, nested, subsample, members, seed
    summaries = map_memoized(partial(_summarize, *setting), entries, "Reading", memo, setting)
    subsamples, gates, within, kept, sizes, counts, astray = zip(*summaries, strict=True)
    for p, name in enumerate(populations):
        outside = sum(own[p] for own in astray)
        total = outside + sum(max(own[p], 0) for own in counts)
        if outside > _MOST_ASTRAY * total:
            parent = parents[name]
            raise GateError(
                f"{parent!r} cannot be the parent of {name!r}: {outside:,} of the {total:,} events "
                f"of {name!r} lie outside it. Name a gate that holds them; one column of labels "
                "has none, since it puts each event in one population."
            )
    return TrainingSet(
        entries=entries,
        preparation=preparation,
        populations=populations,
        subsamples=subsamples,
        subsample_gates=gates,
        subsample_parents=within,
        members=kept,
        sizes=np.array(sizes, np.int64),
        counts=np.array(counts, np.int64),
        groups=groups,
        seed=seed,
        memo=memo,
        parents=parents,
    )


def parent_mask(sample: Sample, name: str, parents: Mapping[str, str]) -> Mask | None:
    """The mask of a population's nearest ancestor that was gated in this sample, if any was."""
    while name in parents:
        name = parents[name]
        if sample.gated(name):
            return sample.gate(name)
    return None


def _summarize(
    preparation: Preparation,
    populations: Sequence[str],
    nested: Sequence[tuple[str, str]],
    subsample_size: int,
    most_members: int,
    seed: int,
    entry: Entry,
) -> _SampleSummary:
    sample = entry.load()
    size, parents = len(sample.events), dict(nested)
    sampled = subsample_rows(size, seed, subsample_size)
    chosen, gates, within, counts, astray = [sampled], [], [], [], []
    for name in populations:
        gate = sample.gate(name) if sample.gated(name) else np.zeros(size, bool)
        parent = parent_mask(sample, name, parents)
        inside = np.flatnonzero(gate if parent is None else gate & parent)
        chosen.append(inside[subsample_rows(len(inside), seed, most_members)])
        gates.append(gate[sampled])
        within.append(np.ones(len(sampled), bool) if parent is None else parent[sampled])
        counts.append(len(inside) if sample.gated(name) else -1)
        astray.append(int(np.count_nonzero(gate)) - len(inside))
    events = preparation.apply(sample, np.concatenate(chosen))
    subsample, *members = np.split(events, np.cumsum([len(rows) for rows in chosen[:-1]]))
    return _SampleSummary(subsample, gates, within, members, size, counts, astray)
