"""Applying a saved model to many files."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from cytosift._parallel.resources import using
from cytosift._util.files import as_path
from cytosift._util.names import listing
from cytosift.clustering.clusterer import Clusterer
from cytosift.cohort.cohort import PathLike
from cytosift.errors import SettingError
from cytosift.gating.ensemble import GateEnsemble
from cytosift.persistence.container import encode
from cytosift.persistence.models import model_digest
from cytosift.runs.cluster import cluster_run, write_clusters
from cytosift.runs.gating import GATING_OUTPUTS, GATING_SUMMARIES, GatingOptions, gate_files
from cytosift.runs.inputs import Inputs, Reading, Sources
from cytosift.runs.labelling import RunResult, outputs
from cytosift.runs.load import load_with
from cytosift.runs.reporting import report_labels
from cytosift.runs.store.resume import Run, open_run
from cytosift.runs.store.sources import real

if TYPE_CHECKING:
    from distributed import Client


def run_predict(
    model: PathLike | GateEnsemble | Clusterer,
    inputs: Sources,
    out: PathLike,
    *,
    corrections: PathLike | Sequence[PathLike] | None = None,
    together: str | None = None,
    control: str | None = None,
    combine: str | Sequence[str] | Sequence[Sequence[str]] | None = None,
    names: PathLike | Mapping[int | str, str] | None = None,
    fcs: bool = False,
    split: bool = False,
    report: bool = True,
    overwrite: bool = False,
    n_jobs: int | None = None,
    client: "Client | None" = None,
    **reading: Unpack[Reading],
) -> RunResult:
    """Find a model's populations in every input, and write the results to a folder.

    A bad file is listed in `failures.csv` and skipped. The same call finishes a run that was
    broken off, and redoes only the samples that have changed.

    Parameters
    ----------
    model
        A fitted model of either kind, or the path of one.
    inputs
        Files, folders, sheets or workspaces, or a `Cohort`.
    out
        The folder.
    corrections
        The file that `gates.html` saves, or an edited workspace; or several. Their changed gates
        replace the predicted ones, in this run and in all later runs in `out`.
    together
        A metadata column, such as "donor". Samples that share its value get one set of gates.
    control
        "COLUMN=VALUE", which the negative controls have. Writes `responses.csv`.
    combine
        Sibling gates whose Boolean subsets are counted too, as "IFNg,IL2" or ["IFNg", "IL2"];
        or a list of such sets.
    names
        For a clustering: a sheet or a mapping that names each cluster. Equal names merge.
    fcs
        Also write a copy of each sample as FCS, with a channel per population.
    split
        Also write each population of each sample as an FCS file.
    report
        Write `report.html` and `gates.html`.
    overwrite
        Replace the results of a run with another model, other settings or other inputs. Files
        that a person edited are moved to `kept/`.
    n_jobs, client
        The threads to use, by default one per core; or a Dask client whose workers see the same
        files and the same `out`.
    **reading
        `metadata`, `samples`, `dataset`, `compensation`, `rename` and `group`, as for
        `Cohort.open`.

    Returns
    -------
    RunResult

    Examples
    --------
    >>> tubes = [cs.datasets.cytokine_tube(1, t, events=2_000).sample for t in ("SEB", "control")]
    >>> model = cs.GateEnsemble(["CD4"]).fit(tubes[:1])
    >>> result = cs.run_predict(model, cs.Cohort(tubes[1:]), "results", report=False)
    >>> result.counts[["population", "source"]].to_numpy().tolist()
    [['CD4', 'predicted']]
    """
    with using(n_jobs, client):
        stored = None
        if isinstance(model, str | os.PathLike):
            stored, model = as_path(model), load_with(model, lambda: Clusterer)
        given = Inputs.open(inputs, reading)
        # Before any renaming of clusters, which therefore needs no overwrite.
        settings: dict[str, Any] = {"command": "predict", "model": model_digest(model.state())}
        per_sample = outputs(fcs, split)
        read = [as_path(path) for path in (stored, names) if isinstance(path, str | os.PathLike)]
        given = replace(given, paths=(*given.paths, *read))
        if isinstance(model, Clusterer):
            _refuse(
                "gates",
                corrections=corrections,
                together=together,
                control=control,
                combine=combine,
            )
            named = model if names is None else model.with_names(names)
            choices = per_sample, overwrite, model.needs_gates, names
            with cluster_run(out, given, settings, *choices, saves_model=named is not model) as run:
                run.provenance["model"] = _model_provenance(run, model, stored)
                result = write_clusters(run, named, "Predicting")
                if report:
                    report_labels(run, named, result.count_rows, result.flags, given)
                return result

        _refuse("clusters", names=names)
        options = GatingOptions.of(model, given, corrections, together, control, combine)
        settings |= {"together": together, "control": control, "combine": options.combine or None}
        per_sample += GATING_OUTPUTS
        with open_run(
            out, given, settings, GATING_SUMMARIES, per_sample, overwrite, options.labelled
        ) as run:
            run.provenance["model"] = _model_provenance(run, model, stored)
            result = gate_files(run, model, options)
            if report:
                assay = result.response_rows, options.design
                report_labels(run, model, result.count_rows, result.flags, given, *assay)
            return result


def _refuse(kind: str, **options: object) -> None:
    if given := [name for name, value in options.items() if value]:
        raise SettingError(f"Only a model of {kind} takes {listing(given)}. Leave that out.")


def _model_provenance(
    run: Run, model: GateEnsemble | Clusterer, stored: Path | None
) -> dict[str, Any]:
    """A model that was never saved is known by what its file would hold."""
    if stored:
        return {"file": stored, "sha256": run.folder.checksums.here(real(stored))}
    content = encode("gating" if isinstance(model, GateEnsemble) else "clustering", model.state())
    return {"file": None, "sha256": hashlib.sha256(content).hexdigest()}
