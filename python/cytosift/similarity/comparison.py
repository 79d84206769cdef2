"""A cohort's samples against each other: divergences, batches, and what explains them."""

from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cytosift._parallel.mapping import map_samples
from cytosift._parallel.resources import using
from cytosift._util.arrays import Floats, Indices
from cytosift._util.names import listing
from cytosift._util.sampling import evenly_spaced
from cytosift.cohort.cache import caching
from cytosift.cohort.cohort import Cohort, Sources
from cytosift.cohort.entry import Entry
from cytosift.cohort.groups import group_labels, select
from cytosift.errors import SettingError
from cytosift.io.tables.results import with_metadata
from cytosift.metrics import same_group_auc, same_group_roc
from cytosift.qc.flags import Flag, review_text
from cytosift.similarity.batches import find_batches
from cytosift.similarity.difference import Difference
from cytosift.similarity.hellinger import read_subsample, square_matrix
from cytosift.similarity.summaries import CommonScale, SampleSummary, require_two

if TYPE_CHECKING:
    from distributed import Client

BATCH = "found_batch"
_OWN_COLUMNS = ("sample", "events", BATCH, "nearest", "divergence", "review")
_SIDE_EVENTS = 40_000
_MOST_RANKED = 1_000
_FEW_EVENTS = 2_000
# A sample is odd if its nearest is this many times farther than is usual, and far in itself.
_ODD_FACTOR, _ODD_DIVERGENCE = 3.0, 0.2


def compare(
    samples: Sources,
    *,
    markers: Sequence[str] | None = None,
    transform: str | float | None = None,
    n_jobs: int | None = None,
    random_state: int = 0,
    client: "Client | None" = None,
) -> "Comparison":
    """Measure how much samples differ, find their batches, and see which metadata explain them.

    Files are read one at a time. The matrix grows with the square of their number.

    Parameters
    ----------
    samples
        A `Cohort`, a list of Samples or arrays, or the path of a sheet, folder or workspace.
    markers, transform, n_jobs, random_state, client
        As for `hellinger_matrix`.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> tubes = [cs.datasets.cytokine_tube(d, "SEB", events=500).sample for d in (1, 2, 3)]
    >>> compare(tubes).divergences.shape
    (3, 3)
    """
    cohort = Cohort.of(samples)
    with using(n_jobs, client), caching():
        common = CommonScale.fit(cohort, markers, transform, random_state)
        summaries = map_samples(common.summarize, cohort.entries, "Comparing")
        return Comparison(cohort.entries, common, list(summaries), n_jobs)


class Comparison:
    """The result of `compare`.

    Parameters
    ----------
    entries, common, summaries, n_jobs
        Given by `compare`: the samples, their common scale, a summary of each, and the threads.

    Attributes
    ----------
    divergences : DataFrame
        The squared Hellinger distance between every two samples, from 0 (alike) to 1.
    samples : DataFrame
        A row per sample: `sample`, `events`, `found_batch`, its `nearest` sample and the
        `divergence` to it, `review`, then its metadata.
    batches : Series
        Each sample's batch, from 1, as found in the divergences alone; 0 if it fits none.
    order : ndarray
        The samples' positions, with like ones together.
    auc : DataFrame
        A row per metadata column that groups the samples, the most telling first. `auc` is the
        chance that a sample is nearer to one of its own group than to one of another.

    Examples
    --------
    >>> design = [(donor, tube) for donor in (1, 2) for tube in ("control", "SEB")]
    >>> found = compare([cs.datasets.cytokine_tube(*one, events=500).sample for one in design])
    >>> list(found.roc("donor"))
    ['false_positive_rate', 'true_positive_rate']
    >>> found.difference("SEB", "control", by="stimulation").names
    ('stimulation SEB', 'stimulation control')
    """

    def __init__(
        self,
        entries: Sequence[Entry],
        common: CommonScale,
        summaries: Sequence[SampleSummary],
        n_jobs: int | None = None,
    ) -> None:
        require_two(len(entries))
        self._entries, self._summaries, self._n_jobs = entries, summaries, n_jobs
        self.common, names = common, pd.Index([entry.name for entry in entries], name="sample")
        self._matrix = square_matrix(np.stack([summary.signature for summary in summaries]))
        self.divergences = pd.DataFrame(self._matrix, names, list(names), copy=False)
        batches, self.order = find_batches(self._matrix)
        self.batches = pd.Series(batches, names, name=BATCH)
        self.flags: dict[str, dict[str, list[Flag]]] = {}
        self.samples = self._describe()

    @cached_property
    def auc(self) -> pd.DataFrame:
        rows = []
        for column in self.samples.columns[len(_OWN_COLUMNS) :]:
            matrix, labels = self._grouped(column)
            if 1 < len(set(labels)) < len(labels):
                rows.append((column, same_group_auc(matrix, labels), len(set(labels))))
        table = pd.DataFrame(rows, columns=["column", "auc", "groups"])
        return table.sort_values("auc", ascending=False, kind="stable", ignore_index=True)

    def roc(self, by: str) -> pd.DataFrame:
        """The samples' mean ROC curve for picking out those that share their value of `by`.

        Returns
        -------
        DataFrame
            The false positive rates, and the true positive rate at each.
        """
        matrix, labels = self._grouped(by)
        if not 1 < len(set(labels)) < len(labels):
            raise SettingError(
                f"{by!r} does not group the samples: it needs two values or more, and one that "
                f"repeats. Choose among: {listing(self.auc['column']) or 'no other column'}."
            )
        false, true = same_group_roc(matrix, labels)
        return pd.DataFrame({"false_positive_rate": false, "true_positive_rate": true})

    def difference(
        self,
        first: str | int | Iterable[str | int],
        second: str | int | Iterable[str | int] | None = None,
        by: str | None = None,
    ) -> Difference:
        """Where one sample or group differs from another. Each gives up to 40,000 events.

        Parameters
        ----------
        first, second
            Each a sample's name or a list of them. `second` is by default all other samples.
        by
            A column of `samples`, such as "lab" or "found_batch". `first` and `second` are then
            its values, and samples that have none are left out.

        Returns
        -------
        Difference
        """
        labels = self.batches.index.to_numpy() if by is None else group_labels(self.samples, by)
        ours, name = select(labels, first, by)
        if second is None:
            theirs, other = np.setdiff1d(np.flatnonzero(labels != ""), ours), "the rest"
        else:
            theirs, other = select(labels, second, by)
        if not len(theirs) or np.intersect1d(ours, theirs).size:
            raise SettingError(f"Compare {name} with other samples than its own.")
        shares = ((side, -(-_SIDE_EVENTS // len(side))) for side in (ours, theirs))
        sides = [np.concatenate(self.subsamples(*share)) for share in shares]
        size = min(_SIDE_EVENTS, *map(len, sides))
        events = np.concatenate([side[evenly_spaced(len(side), size)] for side in sides])
        return Difference((name, other), events, self.common.preparation, self.common.landmarks)

    def subsamples(self, chosen: Indices, size: int) -> list[Floats]:
        """Up to `size` prepared events of the samples at these positions.

        @private
        """
        kept = [self._summaries[i].events[:size] for i in chosen]
        if 2 * sum(map(len, kept)) >= sum(min(size, self._summaries[i].size) for i in chosen):
            return kept
        work = partial(read_subsample, self.common.preparation, self.common.seed, size)
        with using(self._n_jobs):
            return list(map_samples(work, (self._entries[i] for i in chosen), "Reading"))

    def __repr__(self) -> str:
        found = f"Comparison of {len(self.samples)} samples; batches found: {self.batches.max()}"
        return f"{found}\n{self.auc.round(3)}" if len(self.auc) else found

    def _grouped(self, by: str) -> tuple[Floats, Any]:
        """The divergences and labels of the samples that have a value."""
        labels = group_labels(self.samples, by)
        known = np.flatnonzero(labels != "")
        # At random, since a sheet's rows often repeat their groups at a fixed step.
        known = np.random.default_rng(self.common.seed).permutation(known)[:_MOST_RANKED]
        return self._matrix[np.ix_(known, known)], labels[known]

    def _describe(self) -> pd.DataFrame:
        nearest = [int(np.delete(row, i).argmin()) for i, row in enumerate(self._matrix)]
        nearest = [j + (j >= i) for i, j in enumerate(nearest)]
        gaps = self._matrix[range(len(nearest)), nearest]
        odd = max(_ODD_FACTOR * float(np.median(gaps)), _ODD_DIVERGENCE)
        rows = []
        for i, (entry, summary) in enumerate(zip(self._entries, self._summaries, strict=True)):
            reasons = [*summary.flags]
            if summary.size < _FEW_EVENTS:
                text = f"only {summary.size:,} events, which inflates its divergences"
                reasons.append(Flag("few_events", text))
            elif gaps[i] > odd:
                reasons.append(Flag("far", "unlike every other sample"))
            self.flags[entry.name] = {"": reasons}
            found = self.batches.iloc[i], self._entries[nearest[i]].name, gaps[i]
            values = entry.name, summary.size, *found, review_text(reasons)
            row = dict(zip(_OWN_COLUMNS, values, strict=True))
            rows.append(with_metadata(row, entry.metadata))
        return pd.DataFrame(rows)
