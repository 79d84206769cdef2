"""How much the samples of a cohort differ from each other, as distributions of events."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from cytosift import _core
from cytosift._parallel.mapping import map_samples
from cytosift._parallel.resources import job, using
from cytosift._util.arrays import Doubles, Floats
from cytosift._util.sampling import SUBSAMPLE_EVENTS, checked_seed, subsample_rows
from cytosift.cohort.cache import caching
from cytosift.cohort.cohort import Cohort, Sources
from cytosift.cohort.entry import Entry
from cytosift.errors import DataError, SettingError
from cytosift.prepare.preparation import Preparation
from cytosift.similarity.landmarks import POOL_EVENTS, Landmarks, squared_hellinger
from cytosift.similarity.paper_divergence import Summary

if TYPE_CHECKING:
    from distributed import Client

_BAND = 512


def hellinger_matrix(
    samples: Sources,
    others: "Sources | None" = None,
    *,
    method: str = "default",
    markers: Sequence[str] | None = None,
    transform: str | float | None = None,
    n_jobs: int | None = None,
    random_state: int = 0,
    client: "Client | None" = None,
) -> Doubles:
    """The squared Hellinger distance between every two samples.

    Parameters
    ----------
    samples, others
        Each a `Cohort`, a list of Samples or arrays, or the path of a sheet or folder. Without
        `others`, the samples are compared with each other.
    method
        "default" compares the samples' shares of events at about 1,000 common landmarks, from 0
        (alike) to 1 (no overlap). "paper" is equation 5 of Qiu (2015), which has no upper limit,
        depends on the units of the markers, and is meant for ranking.
    markers, transform, n_jobs, random_state
        As for `GateEnsemble`.
    client
        A Dask client, to spread the reading of the samples over its workers.

    Returns
    -------
    ndarray
        A row per sample, and a column per sample or per other.

    Examples
    --------
    >>> tubes = [cs.datasets.cytokine_tube(d, "SEB", events=500).sample for d in (1, 2, 3)]
    >>> hellinger_matrix(tubes[:1], tubes[1:]).shape
    (1, 2)
    """
    if method not in ("default", "paper"):
        raise SettingError(f"method is {method!r}; choose among default, paper.")
    cohorts = [Cohort.of(x) for x in ([samples] if others is None else [samples, others])]
    if not all(map(len, cohorts)):
        raise DataError("There are no samples to compare. Give at least one.")
    entries, count = [entry for cohort in cohorts for entry in cohort.entries], len(cohorts[0])
    seed = checked_seed(random_state)
    with using(n_jobs, client), caching():
        headers = [header for cohort in cohorts for header in cohort.headers(gates=False)]
        preparation = Preparation.plan(headers, markers, transform, paper=method == "paper")
        if method == "paper":
            work = partial(_summary, preparation, seed)
            summaries = list(map_samples(work, entries, "Downsampling"))
            return _core.divergence_matrix(job(), summaries[:count], summaries[count:] or None)
        roots = _signatures(entries, preparation, seed)
    if others is not None:
        return squared_hellinger(roots[:count], roots[count:]).astype(np.float64)
    return square_matrix(roots).astype(np.float64)


def square_matrix(roots: Floats) -> Floats:
    """Between every two signatures, a band of rows at a time to spare memory."""
    lower = np.zeros((len(roots), len(roots)), np.float32)
    for start in range(0, len(roots), _BAND):
        band = squared_hellinger(roots[start : start + _BAND], roots[: start + _BAND])
        # Rounding must leave neither the diagonal above zero nor the two triangles apart.
        lower[start : start + _BAND, : start + _BAND] = np.tril(band, start - 1)
    return lower + lower.T


def _signatures(entries: Sequence[Entry], preparation: Preparation, seed: int) -> Floats:
    """A row per sample, on landmarks that cover them all."""
    share = -(-POOL_EVENTS // len(entries))
    subsamples = list(
        map_samples(partial(read_subsample, preparation, seed, share), entries, "Reading")
    )
    landmarks = Landmarks.of(subsamples, seed)
    work = partial(_signature, landmarks, preparation, seed)
    return np.stack(list(map_samples(work, entries, "Comparing")))


def read_subsample(preparation: Preparation, seed: int, size: int, entry: Entry) -> Floats:
    """Up to `size` of a file's prepared events, in random order."""
    sample = entry.load(gates=False)
    return preparation.apply(sample, subsample_rows(len(sample.events), seed, size))


def _signature(landmarks: Landmarks, preparation: Preparation, seed: int, entry: Entry) -> Floats:
    subsample = read_subsample(preparation, seed, SUBSAMPLE_EVENTS, entry)
    return landmarks.signature(subsample)


def _summary(preparation: Preparation, seed: int, entry: Entry) -> Summary:
    return Summary.of(preparation.apply(entry.load(gates=False)), seed)
