"""Applying a saved model to many files."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from cytosift._parallel.resources import using
from cytosift._util.files import as_path
from cytosift.clustering.clusterer import Clusterer
from cytosift.cohort.cohort import PathLike
from cytosift.gating.ensemble import GateEnsemble
from cytosift.persistence.container import encode
from cytosift.persistence.models import model_digest
from cytosift.runs.inputs import Inputs, Reading, Sources
from cytosift.runs.labelling import SUMMARIES, RunResult, label_files, outputs
from cytosift.runs.load import load_with
from cytosift.runs.reporting import report_labels
from cytosift.runs.store.resume import Run, open_run
from cytosift.runs.store.sources import real


def run_predict(
    model: PathLike | GateEnsemble | Clusterer,
    inputs: Sources,
    out: PathLike,
    *,
    fcs: bool = False,
    split: bool = False,
    report: bool = True,
    overwrite: bool = False,
    n_jobs: int | None = None,
    client: Any = None,
    **reading: Unpack[Reading],
) -> RunResult:
    """Find a model's populations in every input, and write the results to the folder `out`.

    A bad file is listed in `failures.csv` and skipped. The same call finishes a run that was
    broken off, and redoes only the files that have changed.

    Parameters
    ----------
    model
        A fitted model of either kind, or the path of one.
    inputs
        Files, folders, sheets or workspaces, or a `Cohort`.
    fcs
        Also write a copy of each sample as FCS, with a channel per population.
    split
        Also write each population of each sample as an FCS file.
    report
        Write `report.html`.
    overwrite
        Replace the results of a run with another model, other settings or other inputs.
    n_jobs, client
        The threads to use, by default one per core; or a Dask client whose workers see the same
        files and the same `out`.
    **reading
        `dataset`, `compensation`, `rename` and `group`, as for `Cohort.open`.
    """
    with using(n_jobs, client):
        stored: tuple[Path, ...] = ()
        if isinstance(model, str | os.PathLike):
            stored, model = (as_path(model),), load_with(model, lambda: Clusterer)
        given = Inputs.open(inputs, reading)
        given = replace(given, paths=given.paths + stored)
        settings = {"command": "predict", "model": model_digest(model.state())}
        with open_run(out, given, settings, SUMMARIES, outputs(fcs, split), overwrite) as run:
            run.provenance["model"] = _provenance(run, model, stored)
            result = label_files(run, model, "Predicting")
            if report:
                report_labels(run, model, result.counts, result.flags, given, reading)
            return result


def _provenance(run: Run, model: GateEnsemble | Clusterer, stored: tuple[Path, ...]) -> Any:
    """A model that was never saved is known by what its file would hold."""
    if stored:
        (sha256,) = run.folder.checksums.of([real(stored[0])]).values()
        return {"file": stored[0], "sha256": sha256}
    content = encode("gating" if isinstance(model, GateEnsemble) else "clustering", model.state())
    return {"file": None, "sha256": hashlib.sha256(content).hexdigest()}
