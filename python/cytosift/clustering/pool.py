"""Gathers the prepared events that a clustering is fitted to, one file at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from cytosift import _core
from cytosift._parallel.mapping import Failure, map_samples
from cytosift._parallel.resources import job
from cytosift._util.arrays import Floats, Indices
from cytosift._util.sampling import evenly_spaced
from cytosift.clustering import alignment
from cytosift.clustering.alignment import Reference
from cytosift.clustering.within import Parent
from cytosift.cohort.cohort import Cohort
from cytosift.cohort.entry import Entry
from cytosift.data.header import Header
from cytosift.data.sample import Sample
from cytosift.errors import DataError
from cytosift.prepare.preparation import Preparation, row_blocks
from cytosift.qc.value_range import ValueRange, on_common_scale

_POOL_EVENTS = 2**19
_FEWEST_PER_FILE = 64
_STRIDED_EVENTS = 1000
_REFERENCE_FILES = 32


@dataclass(frozen=True)
class Pool:
    """The events to cluster.

    Attributes
    ----------
    events, measured
        Prepared values, after and before aligning.
    weights, sources
        For a cohort: how many events each stands for, and which of `headers` it came from.
    """

    events: Floats
    measured: Floats
    scale: ValueRange
    weights: Floats | None = None
    sources: NDArray[np.uint32] | None = None
    headers: Sequence[Header] = ()
    reference: Reference | None = None


@dataclass(frozen=True)
class _Share:
    """One file's part of a pool. It has `moves`, or a `subsample` until there is a reference."""

    events: Floats
    weights: Floats
    strided: Floats
    subsample: Floats
    moves: Floats | None


def strided(n_events: int, size: int = _STRIDED_EVENTS) -> slice:
    """Evenly spread rows. Unlike a random draw, they cost a small sample next to nothing."""
    return slice(None, None, max(1, n_events // size))


def prepared_blocks(
    preparation: Preparation, sample: Sample, rows: Indices | None
) -> Iterator[tuple[slice, Floats]]:
    """The prepared events of `rows`, or of all, in runs that take little memory."""
    for block in row_blocks(sample):
        if rows is None or len(rows[block]):
            yield block, preparation.apply(sample, block if rows is None else rows[block])


def whole(events: Floats, source: str, parent: Parent) -> Pool:
    if not len(events):
        raise DataError(f"{source} has no events in {parent.name!r}. Choose another population.")
    return Pool(events, events, ValueRange.of([events[strided(len(events))]]))


def gather(
    cohort: Cohort,
    headers: Sequence[Header],
    preparation: Preparation,
    parent: Parent,
    *,
    align: bool,
    seed: int,
    keep_going: bool,
) -> Pool:
    """Every event of a lone file, or a weighted share of each of several."""
    if len(cohort) == 1:
        return whole(_prepared(cohort.entries[0], preparation, parent), headers[0].source, parent)
    size = max(_POOL_EVENTS // len(cohort), _FEWEST_PER_FILE)
    failures: list[str] = []

    def read(files: Iterable[int], align: bool, reference: Reference | None) -> dict[int, _Share]:
        work = partial(_share, preparation, parent, size, seed, align, reference)
        entries = {i: cohort.entries[i] for i in files}
        outcomes = list(map_samples(work, entries.values(), "Sampling", keep_going))
        failures.extend(outcome.message for outcome in outcomes if isinstance(outcome, Failure))
        return {i: s for i, s in zip(entries, outcomes, strict=True) if isinstance(s, _Share)}

    def on_scale(shares: dict[int, _Share], strict: bool) -> list[int]:
        files = sorted(shares)
        some = [headers[i] for i in files], [shares[i].strided for i in files]
        return [files[i] for i in on_common_scale(*some, preparation, strict)] if files else []

    # The files that make the reference are read first, so that no file is read twice.
    first = evenly_spaced(len(cohort), _REFERENCE_FILES if align else len(cohort)).tolist()
    shares, reference = read(first, align, None), None
    if align:
        reference = Reference.of([shares[i].subsample for i in on_scale(shares, not keep_going)])
    if reference:
        shares = {i: replace(s, moves=reference.moves(s.subsample)) for i, s in shares.items()}
    if rest := sorted({*range(len(cohort))} - {*first}):
        shares |= read(rest, reference is not None, reference)
    if not shares:
        cause = f"The first: {failures[0]}" if failures else f"None has events in {parent.name!r}."
        raise DataError(f"None of the {len(cohort)} samples can be used. {cause}")
    kept = on_scale(shares, not keep_going)
    return _pooled([shares[i] for i in kept], [headers[i] for i in kept], reference)


def _pooled(shares: list[_Share], headers: list[Header], reference: Reference | None) -> Pool:
    sizes = [len(share.events) for share in shares]
    events = measured = np.concatenate([share.events for share in shares])
    if reference:
        events = measured.copy()
        for part, share in zip(np.split(events, np.cumsum(sizes)[:-1]), shares, strict=True):
            assert share.moves is not None
            reference.warp(part, share.moves)
    scale = ValueRange.of(share.strided for share in shares)
    weights = np.concatenate([share.weights for share in shares])
    sources = np.arange(len(shares), dtype=np.uint32).repeat(sizes)
    return Pool(events, measured, scale, weights, sources, headers, reference)


def _share(
    preparation: Preparation,
    parent: Parent,
    size: int,
    seed: int,
    align: bool,
    reference: Reference | None,
    entry: Entry,
) -> _Share | None:
    """None for a file with no events in the parent."""
    events = _prepared(entry, preparation, parent)
    if not len(events):
        return None
    some = events[strided(len(events), min(size, _STRIDED_EVENTS))].copy()
    subsample, moves = alignment.subsample([events], len(events)) if align else some[:0], None
    if reference:
        subsample, moves = some[:0], reference.moves(subsample)
    if len(events) <= size:
        return _Share(events.copy(), np.ones(len(events), np.float32), some, subsample, moves)
    rows, weights = _core.representatives(job(), events, size, seed)
    return _Share(events[rows], weights, some, subsample, moves)


def prepared(sample: Sample, preparation: Preparation, rows: Indices | None) -> Floats:
    """The prepared events of `rows`, of which there may be none."""
    if rows is not None and not len(rows) and len(sample.events):
        return np.zeros((0, len(preparation.markers)), np.float32)
    return preparation.apply(sample, rows)


def _prepared(entry: Entry, preparation: Preparation, parent: Parent) -> Floats:
    """Events read for this alone are prepared where they lie, which halves the memory needed."""
    sample = entry.load(gates=parent.needs_gates)
    if parent.name or entry.sample is not None or not sample.events.flags.writeable:
        return prepared(sample, preparation, parent.rows(sample))
    shape = len(sample.events), len(preparation.markers)
    out = sample.events.reshape(-1)[: shape[0] * shape[1]].reshape(shape)
    try:
        for rows, events in prepared_blocks(preparation, sample, None):
            out[rows] = events
    except DataError:
        # The message counts bad events, which needs them as they were.
        del sample, out
        return preparation.apply(entry.load(gates=False))
    return out
