"""Clustering many files, with cluster numbers that mean the same in each."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from cytosift._parallel.resources import using
from cytosift._util.files import as_path
from cytosift.clustering.clusterer import Clusterer
from cytosift.clustering.names import Names
from cytosift.cohort.cache import caching
from cytosift.cohort.cohort import PathLike
from cytosift.cohort.sheet import sheet_row
from cytosift.cohort.usable import usable
from cytosift.errors import SettingError
from cytosift.gating.ensemble import GateEnsemble
from cytosift.persistence.models import model_digest
from cytosift.runs.inputs import Inputs, Reading, Sources
from cytosift.runs.labelling import (
    LABELS,
    SUMMARIES,
    RunResult,
    gather,
    outputs,
    write_labels,
    write_tables,
)
from cytosift.runs.load import load_with
from cytosift.runs.reporting import report_labels
from cytosift.runs.store.resume import Run, Task, estimator_settings, open_run

if TYPE_CHECKING:
    from distributed import Client

MODEL, SHEET, CLUSTERS = "clusters.cytosift", "gated.csv", "clusters.csv"


def run_cluster(
    estimator: Clusterer,
    inputs: Sources,
    out: PathLike,
    *,
    gating: GateEnsemble | PathLike | None = None,
    names: Names | None = None,
    fcs: bool = False,
    split: bool = False,
    report: bool = True,
    overwrite: bool = False,
    client: "Client | None" = None,
    **reading: Unpack[Reading],
) -> RunResult:
    """Find the clusters that the inputs share, and write the results to the folder `out`.

    Beside counts, medians and labels there are `clusters.csv`, which describes the clusters;
    `clusters.cytosift`, which labels further files; and `gated.csv`, a sheet that offers the
    clusters as gates to train on.

    Parameters
    ----------
    estimator
        A `Floptics`. Only its settings are used, and it is left as it is.
    gating
        A gating model or its path, which finds the population that the estimator is `within`.
    names
        As for `Floptics.with_names`. Naming a finished run's clusters does not fit them again.
    inputs, fcs, split, report, overwrite, client, **reading
        As for `run_predict`.

    Returns
    -------
    RunResult

    Examples
    --------
    >>> tubes = cs.Cohort([cs.datasets.cytokine_tube(1, "SEB", events=2_000).sample])
    >>> result = cs.run_cluster(cs.Floptics(2), tubes, "found", names={0: "many"}, report=False)
    >>> result.counts["population"].tolist()
    ['many', 'cluster_1']
    """
    settings = {"command": "cluster", **estimator_settings(estimator)}
    with using(estimator.n_jobs, client), caching():
        given = Inputs.open(inputs, reading)
        if isinstance(gating, str | os.PathLike):
            given = replace(given, paths=(*given.paths, as_path(gating)))
            gating = _gating_model(gating)
        if gating is not None:
            settings["gating"] = model_digest(gating.state())
        gated, per_sample = estimator.within is not None and gating is None, outputs(fcs, split)
        with cluster_run(out, given, settings, per_sample, overwrite, gated, names, True) as run:
            if (state := run.recall("fit")) is None:
                cohort = usable(given.cohort, settings["markers"], settings["transform"])
                fresh = Clusterer(**estimator.get_params())  # type: ignore[arg-type]
                state = run.keep("fit", fresh.fit(cohort, gating=gating, keep_going=True).state())
            model = Clusterer.from_state(state)
            model = model if names is None else model.with_names(names)
            result = write_clusters(run, model, "Labelling")
            if report:
                report_labels(run, model, result.count_rows, result.flags, given)
            return result


@contextmanager
def cluster_run(
    out: PathLike,
    given: Inputs,
    settings: dict[str, Any],
    per_sample: Sequence[str],
    overwrite: bool,
    gated: bool,
    names: Names | None,
    saves_model: bool,
) -> Iterator[Run]:
    """`open_run` for a clustering's results. `names` may be the folder's own table, edited."""
    summaries = [*SUMMARIES, SHEET, CLUSTERS, *([MODEL] if saves_model else [])]
    sheet = as_path(names) if isinstance(names, str | os.PathLike) else None
    if sheet:
        others = tuple(path for path in given.paths if path != sheet)
        is_own = sheet.resolve() == (as_path(out) / CLUSTERS).resolve()
        given = replace(given, paths=others if is_own else (*others, sheet))
    with open_run(out, given, settings, summaries, per_sample, overwrite, gated) as run:
        if sheet:
            run.folder.take_as_corrections(sheet)
        yield run


def write_clusters(run: Run, model: Clusterer, stage: str) -> RunResult:
    """Write each sample's labels, the tables, and the model if the run has claimed its file."""
    run.do(partial(_cluster_sample, model), stage, model_digest(model.state()))
    result = write_tables(run, gather(run))
    run.provenance["names"] = model.model_.names
    if MODEL in run.summaries:
        with run.folder.publishing(MODEL) as staged:
            model.save(staged)
    run.write_rows(CLUSTERS, model.model_.rows(), ["cluster", "name"])
    files = (entry for entry in run.finished if entry.path)
    run.write_rows(SHEET, [sheet_row(e, LABELS.format(run.stems[e])) for e in files], ["file"])
    return result


def _cluster_sample(model: Clusterer, task: Task) -> dict[str, Any]:
    sample = task.entry.load(gates=model.needs_gates)
    result = model.assign(sample)
    rows = result.count_rows()
    return write_labels(task, sample, result.masks, rows, result.flags, model.preparation_)


def _gating_model(path: PathLike) -> GateEnsemble:
    model = load_with(path, lambda: Clusterer)
    if not isinstance(model, GateEnsemble):
        raise SettingError(f"{path} holds clusters. Give a model from `cytosift train`.")
    return model
