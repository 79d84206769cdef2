"""Gathers the prepared events that a clustering is fitted to, one file at a time."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from cytosift import _core
from cytosift._parallel.mapping import Failure, map_samples
from cytosift._parallel.resources import job
from cytosift._util.arrays import Floats
from cytosift.cohort.cohort import Cohort
from cytosift.cohort.entry import Entry
from cytosift.data.header import Header
from cytosift.errors import DataError
from cytosift.prepare.preparation import Preparation, row_blocks
from cytosift.qc.value_range import ValueRange, on_common_scale

_POOL_EVENTS = 2**19
_FEWEST_PER_FILE = 64
_SUBSAMPLE_EVENTS = 1000


@dataclass(frozen=True)
class PooledEvents:
    """Events, how many each stands for where that is not one, and the size of their values."""

    events: Floats
    weights: Floats | None
    scale: ValueRange


def strided(n_events: int, size: int = _SUBSAMPLE_EVENTS) -> slice:
    """Evenly spread rows. Unlike a random draw, they cost a small sample next to nothing."""
    return slice(None, None, max(1, n_events // size))


def whole(events: Floats) -> PooledEvents:
    return PooledEvents(events, None, ValueRange.of([events[strided(len(events))]]))


def gather(
    cohort: Cohort, headers: list[Header], preparation: Preparation, seed: int, keep_going: bool
) -> PooledEvents:
    """Every event of a lone file, or a weighted share of each of several."""
    if len(cohort) == 1:
        return whole(_prepared(cohort.entries[0], preparation))
    size = max(_POOL_EVENTS // len(cohort), _FEWEST_PER_FILE)
    work = partial(_share, preparation, size, seed)
    outcomes = list(map_samples(work, cohort.entries, "Sampling", keep_going))
    failures = [outcome.message for outcome in outcomes if isinstance(outcome, Failure)]
    shares = [(h, s) for h, s in zip(headers, outcomes, strict=True) if not isinstance(s, Failure)]
    if not shares:
        raise DataError(f"None of the {len(cohort)} samples can be used. The first: {failures[0]}")

    usable, parts = zip(*shares, strict=True)
    kept = on_common_scale(usable, [part[2] for part in parts], preparation, not keep_going)
    events, weights, subsamples = zip(*(parts[i] for i in kept), strict=True)
    return PooledEvents(np.concatenate(events), np.concatenate(weights), ValueRange.of(subsamples))


def _share(
    preparation: Preparation, size: int, seed: int, entry: Entry
) -> tuple[Floats, Floats, Floats]:
    events = _prepared(entry, preparation)
    subsample = events[strided(len(events), min(size, _SUBSAMPLE_EVENTS))].copy()
    if len(events) <= size:
        return events.copy(), np.ones(len(events), np.float32), subsample
    rows, weights = _core.representatives(job(), events, size, seed)
    return events[rows], weights, subsample


def _prepared(entry: Entry, preparation: Preparation) -> Floats:
    """Events read for this alone are prepared where they lie, which halves the memory needed."""
    sample = entry.load(gates=False)
    if entry.sample is not None or not sample.events.flags.writeable:
        return preparation.apply(sample)
    shape = len(sample.events), len(preparation.markers)
    out = sample.events.reshape(-1)[: shape[0] * shape[1]].reshape(shape)
    try:
        for rows in row_blocks(sample):
            out[rows] = preparation.apply(sample, rows)
    except DataError:
        # The message counts bad events, which needs them as they were.
        del sample, out
        return preparation.apply(entry.load(gates=False))
    return out
