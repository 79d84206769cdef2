"""The first pass over a cohort: a few events of every sample, and the size of every gate."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from cytosift._util.arrays import Floats, Indices, Mask
from cytosift._util.sampling import SUBSAMPLE_EVENTS, subsample_rows
from cytosift.cohort.entry import Entry
from cytosift.errors import GateError
from cytosift.gating.labelled.method import TrainingSet, parent_mask
from cytosift.gating.training import Memo, map_memoized
from cytosift.prepare.preparation import Preparation

# Shared among the samples, so that memory does not grow with the cohort.
ALL_SUBSAMPLES, LEAST_SUBSAMPLE = 300_000, 200
ALL_MEMBERS, MOST_MEMBERS, LEAST_MEMBERS = 15_000, 500, 20
# A parent cuts its child to size, but one that holds next to none of it is a mistake.
_MOST_ASTRAY = 0.99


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
    header = sample.header
    sampled = subsample_rows(header.n_events, seed, subsample_size)
    none = np.zeros(header.n_events, bool)
    gates = [sample.gate(name) if header.gated(name) else none for name in populations]
    parents = [parent_mask(sample, name, dict(nested)) for name in populations]
    drawn = [np.flatnonzero(gate) for gate in gates]
    inside = [
        r if parent is None else r[parent[r]] for r, parent in zip(drawn, parents, strict=True)
    ]
    chosen = [sampled, *(rows[subsample_rows(len(rows), seed, most_members)] for rows in inside)]
    events = preparation.apply(sample, np.concatenate(chosen))
    subsample, *members = np.split(events, np.cumsum([len(rows) for rows in chosen[:-1]]))
    counts = [len(r) if header.gated(p) else -1 for p, r in zip(populations, inside, strict=True)]
    astray = [len(every) - len(kept) for every, kept in zip(drawn, inside, strict=True)]
    within = [~none[sampled] if parent is None else parent[sampled] for parent in parents]
    return _SampleSummary(
        subsample, [g[sampled] for g in gates], within, members, header.n_events, counts, astray
    )
