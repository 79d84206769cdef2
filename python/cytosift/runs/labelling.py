"""Applying a fitted model to every file of a run: what `predict` and `cluster` have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cytosift._util.arrays import Mask
from cytosift.clustering.clusterer import Clusterer
from cytosift.clustering.result import ClusterResult
from cytosift.data.counts import COUNT_COLUMNS
from cytosift.data.sample import Sample
from cytosift.errors import CytosiftError
from cytosift.gating.ensemble import GateEnsemble
from cytosift.gating.result import GatingResult
from cytosift.io.clr import write_clr
from cytosift.io.fcs.writer import write_fcs, write_populations
from cytosift.io.tables.rows import Row, as_frame
from cytosift.persistence.models import model_digest
from cytosift.plot.scene import preview
from cytosift.prepare.markers import choose_markers
from cytosift.prepare.medians import median_values
from cytosift.prepare.panel import locate
from cytosift.prepare.preparation import Preparation
from cytosift.qc.flags import Flag, FlagTable
from cytosift.runs.reporting import REPORT
from cytosift.runs.store.resume import Run, Task

if TYPE_CHECKING:
    import pandas as pd

LABELS, FCS_COPY, FCS_POPULATIONS = "labels/{}.csv", "fcs/{}.fcs", "populations/{}"
COUNTS, MEDIANS = "counts.csv", "medians.csv"
SUMMARIES = (COUNTS, MEDIANS, REPORT)
_MEDIAN_COLUMNS = ("sample", "population")


@dataclass(frozen=True, eq=False)
class RunResult:
    """What a run left in its folder.

    Attributes
    ----------
    counts, medians : DataFrame
        As in `counts.csv` and `medians.csv`. `count_rows` and `median_rows` hold them as dicts.
    failures
        Why each sample that was skipped was skipped, by its name.
    reused
        How many samples an earlier run had already finished.
    flags
        By sample and population, the reasons for review.
    """

    folder: Path
    count_rows: Sequence[Row] = field(repr=False)
    median_rows: Sequence[Row] = field(repr=False)
    failures: Mapping[str, str]
    reused: int
    flags: FlagTable

    @cached_property
    def counts(self) -> "pd.DataFrame":
        return as_frame(self.count_rows, COUNT_COLUMNS)

    @cached_property
    def medians(self) -> "pd.DataFrame":
        return as_frame(self.median_rows, _MEDIAN_COLUMNS)


def outputs(fcs: bool, split: bool) -> list[str]:
    """What is written per sample."""
    return [LABELS, *[FCS_COPY] * fcs, *[FCS_POPULATIONS] * split]


def label_files(run: Run, model: GateEnsemble | Clusterer, stage: str) -> RunResult:
    """Write each sample's labels, and then the tables of them all."""
    run.do(partial(label_sample, model), stage, model_digest(model.state()))
    count_rows, median_rows = [], []
    flags = {}
    for entry in run.finished:
        result = run.result(entry)
        flags[entry.name] = {p: [Flag(*f) for f in own] for p, own in result["flags"].items()}
        count_rows += result["counts"]
        median_rows += result["medians"]
    run.write_rows(MEDIANS, median_rows, _MEDIAN_COLUMNS)
    run.write_rows(COUNTS, count_rows, COUNT_COLUMNS)
    return RunResult(run.folder.path, count_rows, median_rows, run.failures, run.reused, flags)


def label_sample(model: GateEnsemble | Clusterer, task: Task) -> dict[str, Any]:
    """One file, from its events to its outputs."""
    sample = task.entry.load(gates=False)
    result: GatingResult | ClusterResult
    if isinstance(model, GateEnsemble):
        gating: GateEnsemble = model
        result = found = gating.predict(sample)
        # Kept with or without a report, so that one can be added later without predicting again.
        shown = preview(model, sample, found)
        # The group with most populations names the markers, so that all samples share columns.
        main = max(model.groups_, key=lambda group: len(found.calls.keys() & group.populations))
        preparation, flags = main.preparation, found.flags
    else:
        result, preparation, shown, flags = model.assign(sample), model.preparation_, [], {}
    write_clr(task.path(LABELS), result.masks)
    if FCS_COPY in task.outputs:
        write_fcs(task.path(FCS_COPY), sample, result.masks)
    if FCS_POPULATIONS in task.outputs:
        write_populations(task.path(FCS_POPULATIONS), sample, result.masks)
    return {
        "counts": [{k: _plain(v) for k, v in row.items()} for row in result.count_rows()],
        "medians": _medians(sample, result.masks, preparation),
        "preview": shown,
        "flags": {name: flags.get(name, ()) for name in result.populations},
    }


def _medians(sample: Sample, masks: Mapping[str, Mask], model: Preparation) -> list[dict[str, Any]]:
    """Of the model's markers under its names, and of the sample's others where they are sound."""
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


def _plain(value: Any) -> Any:
    """Metadata from Python may be of any type, and a record holds only JSON."""
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return value.item()
    return value if isinstance(value, str | int | float | None) else str(value)
