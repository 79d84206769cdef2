"""Clustering many files, with cluster numbers that mean the same in each."""

from collections import Counter
from contextlib import suppress
from typing import Any, Unpack

import pandas as pd

from cytosift.clustering.floptics import Floptics
from cytosift.cohort.cohort import Cohort, PathLike
from cytosift.cohort.entry import Entry
from cytosift.cohort.mapping import Failure, map_samples
from cytosift.errors import CytosiftError, MarkerError
from cytosift.header import Header
from cytosift.jobs import using
from cytosift.prepare.panel import locate
from cytosift.prepare.preparation import Preparation
from cytosift.runs.inputs import Inputs, Reading, Sources
from cytosift.runs.labelling import LABELS, SUMMARIES, RunResult, label_files, outputs
from cytosift.runs.resume import Run, estimator_settings, open_run

MODEL, SHEET = "clusters.cytosift", "gated.csv"


def run_cluster(
    estimator: Floptics,
    inputs: Sources,
    out: PathLike,
    *,
    fcs: bool = False,
    split: bool = False,
    overwrite: bool = False,
    client: Any = None,
    **reading: Unpack[Reading],
) -> RunResult:
    """Find the clusters that the inputs share, and write the results to the folder `out`.

    Beside what `run_predict` writes, there are `clusters.cytosift`, which labels further files,
    and `gated.csv`, a sheet that offers the clusters as gates to train on.

    Parameters
    ----------
    estimator
        Only its settings are used, and it is left as it is.
    inputs, fcs, split, overwrite, client, **reading
        As for `run_predict`.
    """
    settings = estimator_settings("cluster", estimator)
    summaries = [*SUMMARIES, MODEL, SHEET]
    with using(estimator.n_jobs, client):
        given = Inputs.open(inputs, reading)
        with open_run(out, given, settings, summaries, outputs(fcs, split), overwrite) as run:
            fresh = Floptics(**estimator.get_params()).set_params(n_jobs=None)
            model = Floptics.from_state(run.once("fit", lambda: _fit(fresh, given.cohort).state()))
            result = label_files(run, model, "Labelling")
            with run.folder.publishing(MODEL) as staged:
                model.save(staged)
            run.write_table(SHEET, _sheet(run))
            return result


def _fit(model: Floptics, cohort: Cohort) -> Floptics:
    """Fit to the files that can be used. Labelling the others then records why they cannot."""
    try:
        return model.fit(cohort, keep_going=True)
    except CytosiftError:
        usable = _usable(cohort, model.get_params())
        if len(usable) in (0, len(cohort)):
            raise
    return model.fit(cohort.subset(usable), keep_going=True)


def _usable(cohort: Cohort, settings: dict[str, Any]) -> list[int]:
    """The files with sound headers; if those cannot go together, the ones like the majority."""
    read = enumerate(map_samples(_header, cohort.entries, "Checking files", keep_going=True))
    headers = {i: h for i, h in read if not isinstance(h, Failure) and h.n_events}
    if not headers:
        return []
    with suppress(CytosiftError):
        Preparation.plan(headers.values(), settings["markers"], settings["transform"])
        return list(headers)
    commonest = Counter((h.raw, h.markers) for h in headers.values()).most_common(1)[0][0]
    typical = next(h for h in headers.values() if (h.raw, h.markers) == commonest)
    plan = Preparation.plan([typical], settings["markers"], settings["transform"])
    usable = []
    for i, header in headers.items():
        with suppress(MarkerError):
            locate(plan.features, header)
            usable += [i] * (header.raw == typical.raw)
    return usable


def _header(entry: Entry) -> Header:
    return entry.header(gates=False)


def _sheet(run: Run) -> pd.DataFrame:
    rows = []
    for entry in (entry for entry in run.finished if entry.path):
        row = {"file": str(entry.path), "sample": entry.name}
        row["gates"] = LABELS.format(run.stems[entry])
        if entry.dataset is not None:
            row["dataset"] = str(entry.dataset)
        rows.append(row | {k: v for k, v in entry.metadata.items() if k.casefold() not in row})
    return pd.DataFrame(rows, columns=None if rows else ["file"])
