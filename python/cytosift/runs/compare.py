"""Comparing many files, and writing their divergences, batches and differences."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from cytosift._parallel.resources import using
from cytosift.cohort.cache import caching
from cytosift.cohort.cohort import PathLike
from cytosift.cohort.entry import Entry
from cytosift.cohort.groups import group_labels, select
from cytosift.cohort.usable import usable
from cytosift.errors import SettingError
from cytosift.persistence.models import model_digest
from cytosift.runs.inputs import Inputs, Reading, Sources
from cytosift.runs.reporting import REPORT, report_comparison
from cytosift.runs.store.resume import Task, open_run
from cytosift.similarity.comparison import BATCH, Comparison
from cytosift.similarity.difference import Difference
from cytosift.similarity.summaries import CommonScale, SampleSummary

if TYPE_CHECKING:
    from distributed import Client

MATRIX, SAMPLES, AUC, DIFFERENCES = "divergences.csv", "batches.csv", "auc.csv", "differences.csv"
_MOST_GROUPS, _MOST_BATCHES = 30, 8


@dataclass(frozen=True, eq=False)
class CompareResult:
    """What `run_compare` found.

    Attributes
    ----------
    comparison
        The divergences between the samples, and their batches.
    differences
        Each contrast, with the markers that carry it.
    failures
        Why each sample that was skipped was skipped, by its name.

    Examples
    --------
    >>> tubes = cs.Cohort(cs.datasets.cytokine_tube(d, "SEB", events=2_000).sample for d in (1, 2))
    >>> cs.run_compare(tubes, "compared", report=False).differences[0].names
    ('D01_SEB', 'D02_SEB')
    """

    comparison: Comparison
    differences: Sequence[Difference]
    failures: Mapping[str, str]


def run_compare(
    inputs: Sources,
    out: PathLike,
    *,
    by: str | None = None,
    between: Sequence[str] | None = None,
    markers: Sequence[str] | None = None,
    transform: str | float | None = None,
    random_state: int = 0,
    report: bool = True,
    overwrite: bool = False,
    n_jobs: int | None = None,
    client: "Client | None" = None,
    **reading: Unpack[Reading],
) -> CompareResult:
    """`compare`, with its tables and its report in the folder `out`. Bad files are skipped.

    Parameters
    ----------
    by
        A metadata column, each of whose groups is set against the rest. By default each batch
        is, or if there is one batch, the two samples that differ most.
    between
        Only these two samples, or these two values of `by`.
    markers, transform, random_state
        As for `compare`.
    inputs, report, overwrite, n_jobs, client, **reading
        As for `run_predict`.

    Returns
    -------
    CompareResult

    Examples
    --------
    >>> tubes = cs.Cohort(cs.datasets.cytokine_tube(d, "SEB", events=2_000).sample for d in (1, 2))
    >>> cs.run_compare(tubes, "compared", report=False).comparison.divergences.shape
    (2, 2)
    """
    chosen: dict[str, Any] = {
        "markers": markers,
        "transform": transform,
        "random_state": random_state,
    }
    settings = {"command": "compare", "by": by, "between": between, **chosen}
    summaries = [MATRIX, SAMPLES, AUC, DIFFERENCES, REPORT]
    with using(n_jobs, client), caching():
        given = Inputs.open(inputs, reading)
        _check_names(given.cohort.entries, by, between)
        with open_run(out, given, settings, summaries, overwrite=overwrite) as run:
            if (state := run.recall("landmarks")) is None:
                cohort = usable(given.cohort, markers, transform)
                state = run.keep("landmarks", CommonScale.fit(cohort, **chosen).state())
            common = CommonScale.from_state(state)
            run.do(partial(_summarize, common), "Comparing", model_digest(state))
            kept = [SampleSummary.from_state(run.result(entry)) for entry in run.finished]
            comparison = Comparison(run.finished, common, kept)
            found = [comparison.difference(*sides) for sides in _contrasts(comparison, by, between)]
            run.write_table(MATRIX, comparison.divergences.reset_index(allow_duplicates=True))
            run.write_table(SAMPLES, comparison.samples)
            run.write_table(AUC, comparison.auc)
            run.write_table(DIFFERENCES, pd.concat(map(_rows, found)))
            if report:
                report_comparison(run, comparison, found, given)
            return CompareResult(comparison, found, run.failures)


def _check_names(entries: Sequence[Entry], by: str | None, between: Sequence[str] | None) -> None:
    """So that a slip of the keyboard is told before any file is read."""
    if between is not None and (isinstance(between, str) or len(between) != 2):
        raise SettingError(f"between is {between!r:.60}; give two samples, or two values of by.")
    if by != BATCH:
        known = pd.DataFrame([{**entry.metadata, "sample": entry.name} for entry in entries])
        labels = group_labels(known, by or "sample")
        for side in between or ():
            select(labels, side, by)


def _summarize(common: CommonScale, task: Task) -> dict[str, Any]:
    return vars(common.summarize(task.entry))


def _contrasts(
    comparison: Comparison, by: str | None, between: Sequence[str] | None
) -> list[tuple[str, str | None, str | None]]:
    """The arguments of each `Comparison.difference` to make, largest groups first."""
    if between is not None:
        return [(between[0], between[1], by)]
    column = by or BATCH
    sizes = Counter(filter(None, group_labels(comparison.samples, column)))
    if column == BATCH:
        del sizes["0"]
    groups = [name for name, _ in sizes.most_common(_MOST_GROUPS if by else _MOST_BATCHES)]
    if len(groups) == 2:
        return [(groups[1], groups[0], column)]
    if len(groups) > 2:
        return [(name, None, column) for name in groups]
    if by is not None:
        raise SettingError(f"The samples do not differ in {by!r}. Choose another column.")
    names = comparison.divergences.index
    first, second = divmod(int(np.argmax(comparison.divergences.to_numpy())), len(names))
    return [(names[first], names[second or 1], None)]


def _rows(found: Difference) -> pd.DataFrame:
    sides = {"first": found.names[0], "second": found.names[1], "distance": found.distance}
    return pd.DataFrame({**sides, **found.markers})
