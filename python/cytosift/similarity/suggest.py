"""Which files to gate by hand, so that every other file has a gated one like it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from cytosift._parallel.mapping import Failure, map_samples
from cytosift._parallel.resources import using
from cytosift._util.arrays import Floats, Indices, Mask
from cytosift.cohort.cache import caching
from cytosift.cohort.cohort import Cohort, Sources
from cytosift.cohort.entry import Entry
from cytosift.cohort.usable import usable
from cytosift.errors import DataError, SettingError
from cytosift.io.tables.results import with_metadata
from cytosift.similarity.landmarks import squared_hellinger
from cytosift.similarity.summaries import CommonScale, SampleSummary

if TYPE_CHECKING:
    from distributed import Client

MOST_SUGGESTIONS, MOST_CANDIDATES = 200, 1_000
# A file with less than this share of the median's events shows too little of a rare population.
SMALL = 0.5
SWEEPS = 3
_BAND = 512


def suggest(
    samples: Sources,
    n: int = 10,
    *,
    gated: "Sources | None" = None,
    markers: Sequence[str] | None = None,
    transform: str | float | None = None,
    n_jobs: int | None = None,
    random_state: int = 0,
    client: "Client | None" = None,
) -> pd.DataFrame:
    """Choose the `n` samples to gate next: those that bring the rest nearest to a gated one.

    Files are read one at a time. Time and memory grow in proportion to their number.

    Parameters
    ----------
    samples
        A `Cohort`, a list of Samples or arrays, or the path of a sheet, folder or workspace.
    n
        Up to 200. If there are fewer samples to gate, all are returned.
    gated
        Those gated already: names among `samples`, or anything that `samples` may be. By default,
        the samples that have gates; but none if all have, as when a template was laid over them.
    markers, transform, n_jobs, random_state, client
        As for `hellinger_matrix`.

    Returns
    -------
    DataFrame
        A row per suggestion, most useful first: `sample`, `file`, `events`, `represents` (the
        samples to which it will be the nearest gated one, itself included), then its metadata.

    Examples
    --------
    >>> tubes = [cs.datasets.cytokine_tube(d, "SEB", events=500).sample for d in (1, 2, 3)]
    >>> len(suggest(tubes, n=1, gated=["D01_SEB"]))
    1
    """
    with using(n_jobs, client), caching():
        request = Request.of(Cohort.of(samples), n, gated, {})
        return request.answer(markers, transform, random_state, keep_going=False).suggestions


@dataclass(frozen=True, eq=False)
class SuggestResult:
    """The result of `run_suggest`.

    Attributes
    ----------
    suggestions
        The table of `suggest`.
    failures
        Why each sample that was skipped was skipped.

    Examples
    --------
    >>> tubes = [cs.datasets.cytokine_tube(d, "SEB", events=500).sample for d in (1, 2, 3)]
    >>> cs.run_suggest(cs.Cohort(tubes), n=1).failures
    {}
    """

    suggestions: pd.DataFrame
    failures: Mapping[str, str]


class Request(NamedTuple):
    """All samples, gated ones too; `gated` has their names, or is None if the files must tell."""

    cohort: Cohort
    n: int
    gated: frozenset[str] | None

    @classmethod
    def of(cls, cohort: Cohort, n: int, gated: Any, reading: Mapping[str, Any]) -> "Request":
        """`reading` has the options of `Cohort.open` for the `gated` files."""
        if isinstance(n, bool) or not isinstance(n, Integral) or not 1 <= n <= MOST_SUGGESTIONS:
            raise SettingError(f"n is {n!r}; give a whole number from 1 to {MOST_SUGGESTIONS}.")
        if gated is None:
            return cls(cohort, n, None)
        entries = list(cohort.entries)
        places = {_identity(entry): i for i, entry in enumerate(entries)}
        chosen = []
        for entry in _named(gated, {entry.name: entry for entry in entries}, reading):
            chosen.append(places.setdefault(_identity(entry), len(entries)))
            if chosen[-1] == len(entries):
                entries.append(entry)
        whole = Cohort(entries)
        return cls(whole, n, frozenset(whole.entries[i].name for i in chosen))

    def answer(
        self,
        markers: Sequence[str] | None,
        transform: str | float | None,
        random_state: int,
        keep_going: bool,
    ) -> SuggestResult:
        """Read every sample and choose. With `keep_going`, bad files are skipped."""
        cohort = usable(self.cohort, markers, transform) if keep_going else self.cohort
        common = CommonScale.fit(cohort, markers, transform, random_state)
        summarize = partial(replace(common, kept=0).summarize, gates=self.gated is None)
        summaries, failures = {}, {}
        outcomes = map_samples(summarize, self.cohort.entries, "Comparing", keep_going)
        for entry, outcome in zip(self.cohort.entries, outcomes, strict=True):
            if isinstance(outcome, Failure):
                failures[entry.name] = outcome.message
            else:
                summaries[entry] = outcome
        if not summaries:
            first = next(iter(failures.values()))
            raise DataError(f"None of the samples can be used. The first: {first}")
        return SuggestResult(self._table(summaries, common.seed), failures)

    def _table(self, summaries: Mapping[Entry, SampleSummary], seed: int) -> pd.DataFrame:
        entries = list(summaries)
        signatures = np.array([summary.signature for summary in summaries.values()])
        sizes = np.array([summary.size for summary in summaries.values()])
        done = np.array([summary.has_gates for summary in summaries.values()])
        if self.gated is not None:
            done = np.array([entry.name in self.gated for entry in entries])
        elif done.all():
            done = ~done
        if done.all():
            raise SettingError("Every sample is gated already, so there is none to suggest.")
        rows = []
        for i, represents in _choose(signatures, sizes, done, self.n, seed):
            entry = entries[i]
            row = {"sample": entry.name, "file": str(entry.path or "")}
            numbers = {"events": int(sizes[i]), "represents": represents}
            rows.append(with_metadata(row | numbers, entry.metadata))
        return pd.DataFrame(rows)


def _identity(entry: Entry) -> object:
    if entry.path is not None:
        return os.path.realpath(entry.path), entry.dataset or 0
    return id(entry.sample and entry.sample.events)


def _named(gated: Any, known: Mapping[str, Entry], reading: Mapping[str, Any]) -> Iterable[Entry]:
    for item in gated if isinstance(gated, list | tuple | set | pd.Series) else [gated]:
        is_text = isinstance(item, str | os.PathLike)
        if is_text and str(item) in known:
            yield known[str(item)]
        elif is_text and not os.path.exists(os.path.expanduser(item)):  # noqa: PTH110, PTH111
            raise SettingError(f"The gated {str(item)!r} is neither a sample's name nor a path.")
        else:
            yield from Cohort.open(item, **reading).entries


def _choose(
    signatures: Floats, sizes: Indices, done: Mask, n: int, seed: int
) -> list[tuple[int, int]]:
    """Medoids beside the fixed ones that are `done`, and how many samples each stands for."""
    open_ = np.flatnonzero(~done)
    largest = np.sort(sizes[open_])[::-1][:n]
    fit = open_[sizes[open_] >= min(SMALL * np.median(sizes[open_]), largest[-1])]
    candidates = np.sort(np.random.default_rng(seed).permutation(fit)[:MOST_CANDIDATES])

    offered, fixed = signatures[candidates], signatures[done]
    bands = np.array_split(signatures[open_], -(-len(open_) // _BAND))
    distances = np.hstack([squared_hellinger(offered, band) for band in bands])
    covered = np.hstack([squared_hellinger(fixed, band).min(0, initial=1) for band in bands])

    chosen: list[int] = []
    # Each takes the best place in turn; then each is taken out and placed again, given the rest.
    for step in range((1 + SWEEPS) * len(largest)):
        chosen = chosen[1:] if step >= len(largest) else chosen
        nearest = np.minimum(covered, distances[chosen].min(0, initial=1))
        totals = np.minimum(distances, nearest).sum(1, dtype=np.float64)
        totals[chosen] = np.inf
        chosen.append(int(totals.argmin()))

    owners = np.vstack([distances[chosen], covered]).argmin(0)
    owners[np.searchsorted(open_, candidates[chosen])] = range(len(chosen))
    counts = np.bincount(owners)[: len(chosen)].tolist()
    found = zip(candidates[chosen].tolist(), counts, strict=True)
    return sorted(found, key=lambda pair: (-pair[1], pair[0]))
