"""Clustering many files, with cluster numbers that mean the same in each."""

from typing import Any, Unpack

import pandas as pd

from cytosift._parallel.resources import using
from cytosift.clustering.clusterer import Clusterer
from cytosift.cohort.cache import caching
from cytosift.cohort.cohort import PathLike
from cytosift.cohort.usable import usable
from cytosift.runs.inputs import Inputs, Reading, Sources
from cytosift.runs.labelling import LABELS, SUMMARIES, RunResult, label_files, outputs
from cytosift.runs.reporting import report_labels
from cytosift.runs.store.resume import Run, estimator_settings, open_run

MODEL, SHEET = "clusters.cytosift", "gated.csv"


def run_cluster(
    estimator: Clusterer,
    inputs: Sources,
    out: PathLike,
    *,
    fcs: bool = False,
    split: bool = False,
    report: bool = True,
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
        A `Floptics`. Only its settings are used, and it is left as it is.
    inputs, fcs, split, report, overwrite, client, **reading
        As for `run_predict`.
    """
    settings = estimator_settings("cluster", estimator)
    summaries = [*SUMMARIES, MODEL, SHEET]
    with using(estimator.n_jobs, client), caching():
        given = Inputs.open(inputs, reading)
        with open_run(out, given, settings, summaries, outputs(fcs, split), overwrite) as run:
            if (state := run.recall("fit")) is None:
                cohort = usable(given.cohort, settings["markers"], settings["transform"])
                fitted = Clusterer(**estimator.get_params()).fit(cohort, keep_going=True)
                state = run.keep("fit", fitted.state())
            model = Clusterer.from_state(state)
            result = label_files(run, model, "Labelling")
            with run.folder.publishing(MODEL) as staged:
                model.save(staged)
            run.write_table(SHEET, _sheet(run))
            if report:
                report_labels(run, model, result.counts, result.flags, given, reading)
            return result


def _sheet(run: Run) -> pd.DataFrame:
    rows = []
    for entry in (entry for entry in run.finished if entry.path):
        row = {"file": str(entry.path), "sample": entry.name}
        row["gates"] = LABELS.format(run.stems[entry])
        if entry.dataset is not None:
            row["dataset"] = str(entry.dataset)
        rows.append(row | {k: v for k, v in entry.metadata.items() if k.casefold() not in row})
    return pd.DataFrame(rows, columns=None if rows else ["file"])
