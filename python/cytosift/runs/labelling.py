"""Applying a fitted model to every file of a run: what `predict` and `cluster` have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from cytosift._util.arrays import Mask
from cytosift._util.names import Metadata
from cytosift.assay.rows import RESPONSE_COLUMNS, wide_rows
from cytosift.cohort.entry import Entry
from cytosift.data.sample import Sample
from cytosift.errors import CytosiftError
from cytosift.gates.medians import median_values
from cytosift.io.clr import write_clr
from cytosift.io.fcs.writer import write_fcs, write_populations
from cytosift.io.tables.results import COUNT_COLUMNS, Row, as_frame
from cytosift.prepare.markers import choose_markers
from cytosift.prepare.panel import locate
from cytosift.prepare.preparation import Preparation
from cytosift.qc.flags import Flag, FlagTable
from cytosift.runs.reporting import REPORT
from cytosift.runs.store.resume import Run, Task

if TYPE_CHECKING:
    import pandas as pd


LABELS, FCS_COPY, FCS_POPULATIONS = "labels/{}.csv", "fcs/{}.fcs", "populations/{}"
COUNTS, MEDIANS, TABLE = "counts.csv", "medians.csv", "table.csv"
SUMMARIES = (COUNTS, MEDIANS, TABLE, REPORT)
_MEDIAN_COLUMNS = ("sample", "population")


@dataclass(frozen=True, eq=False)
class RunResult:
    """What a run left in its folder.

    Attributes
    ----------
    folder
        Where the results are.
    counts, medians, table, responses : DataFrame
        As in the CSV files of those names. `responses` has no rows unless controls were named.
    count_rows, median_rows, table_rows, response_rows
        The same, as a dict per row.
    failures
        Why each sample that was skipped was skipped, by its name.
    reused
        How many samples an earlier run had already finished.
    flags
        By sample and population, the reasons for review.

    Examples
    --------
    >>> tube = cs.datasets.cytokine_tube(1, "SEB", events=2_000).sample
    >>> result = cs.run_cluster(cs.Floptics(2), cs.Cohort([tube]), "clusters", report=False)
    >>> int(result.counts["count"].sum()), result.failures
    (2000, {})
    """

    folder: Path
    count_rows: Sequence[Row] = field(repr=False)
    median_rows: Sequence[Row] = field(repr=False)
    failures: Mapping[str, str]
    reused: int
    flags: FlagTable = field(repr=False)
    table_rows: Sequence[Row] = field(default=(), repr=False)
    response_rows: Sequence[Row] = field(default=(), repr=False)

    @cached_property
    def counts(self) -> "pd.DataFrame":
        return as_frame(self.count_rows, COUNT_COLUMNS)

    @cached_property
    def medians(self) -> "pd.DataFrame":
        return as_frame(self.median_rows, _MEDIAN_COLUMNS)

    @cached_property
    def table(self) -> "pd.DataFrame":
        return as_frame(self.table_rows, ["sample"])

    @cached_property
    def responses(self) -> "pd.DataFrame":
        return as_frame(self.response_rows, RESPONSE_COLUMNS)


class _Labelled(msgspec.Struct):
    """The part of a sample's record that `write_labels` makes."""

    counts: list[dict[str, Any]]
    medians: list[dict[str, Any]]
    flags: dict[str, list[Flag]]


def outputs(fcs: bool, split: bool) -> list[str]:
    """What is written per sample."""
    wanted = {LABELS: True, FCS_COPY: fcs, FCS_POPULATIONS: split}
    return [name for name in wanted if wanted[name]]


def write_labels(
    task: Task,
    sample: Sample,
    masks: Mapping[str, Mask],
    rows: Sequence[Row],
    flags: Mapping[str, Sequence[Flag]],
    preparation: Preparation,
) -> dict[str, Any]:
    """Write one sample's labels and FCS files, and return its record for `gather`."""
    write_clr(task.path(LABELS), masks)
    if FCS_COPY in task.outputs:
        write_fcs(task.path(FCS_COPY), sample, masks)
    if FCS_POPULATIONS in task.outputs:
        write_populations(task.path(FCS_POPULATIONS), sample, masks)
    return {
        "counts": [{column: _plain(value) for column, value in row.items()} for row in rows],
        "medians": _medians(sample, masks, preparation),
        "flags": {row["population"]: flags.get(row["population"], ()) for row in rows},
    }


def gather(run: Run) -> RunResult:
    """The counts, medians and flags of the samples that were finished."""
    counts, medians, flags = [], [], {}
    for entry in run.finished:
        labelled: _Labelled = run.result(entry, _Labelled)
        counts += labelled.counts
        medians += labelled.medians
        flags[entry.name] = labelled.flags
    return RunResult(run.folder.path, counts, medians, run.failures, run.reused, flags)


def write_tables(run: Run, result: RunResult) -> RunResult:
    """Write the medians, the table with a row per sample, and last the counts."""
    result = replace(result, table_rows=wide_rows(result.count_rows, metadata_of(run.entries)))
    run.write_rows(MEDIANS, result.median_rows, _MEDIAN_COLUMNS)
    run.write_rows(TABLE, result.table_rows, ["sample"])
    run.write_rows(COUNTS, result.count_rows, COUNT_COLUMNS)
    return result


def _medians(sample: Sample, masks: Mapping[str, Mask], model: Preparation) -> list[dict[str, Any]]:
    """Of the model's markers under its names, and of the sample's others where they are valid."""
    header = sample.header
    used = {channel.column for channel in locate(model.features, header)}
    try:
        own = choose_markers([header])[0]
        found = zip(own, locate(own, header), strict=True)
        others = [marker for marker, channel in found if channel.column not in used]
        plan = replace(model, features=(*model.features, *others))
        values = median_values(sample, masks, plan)
    except CytosiftError:
        plan, values = model, median_values(sample, masks, model)
    return [
        {"sample": sample.name, "population": name} | dict(zip(plan.markers, row, strict=True))
        for name, row in zip(masks, values.tolist(), strict=True)
    ]


def metadata_of(entries: Sequence[Entry]) -> dict[str, Metadata]:
    """By sample name, as the tables have it."""
    return {e.name: Metadata({k: _plain(v) for k, v in e.metadata.items()}) for e in entries}


def _plain(value: Any) -> Any:
    """Metadata from Python may be of any type, and a record holds only text and numbers."""
    kind = type(value)
    if kind in (str, float, bool, NoneType) or (kind is int and value.bit_length() < 64):
        return value
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return value.item()
    return None if kind.__name__ in ("NAType", "NaTType") else str(value)
