"""The whole workflow, on simulated studies."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cytosift._parallel.resources import using
from cytosift._util.files import as_path
from cytosift.clustering.clusterer import Clusterer
from cytosift.cohort.cohort import PathLike
from cytosift.datasets.study import Study, write_cytokine_study, write_study
from cytosift.gating.ensemble import GateEnsemble
from cytosift.runs.cluster import run_cluster
from cytosift.runs.labelling import RunResult
from cytosift.runs.predict import run_predict
from cytosift.runs.store.folder import claim_folder
from cytosift.runs.train import run_train

TOGETHER, CONTROL, COMBINE = "donor", "stimulation=control", "IFNg,IL2,TNFa"
_LABELLED, _ASSAY = "simulated", "assay"


@dataclass(frozen=True)
class Demo:
    """What the demo made. It unpacks into its first four attributes.

    Attributes
    ----------
    study, model, predicted, clustered
        The study with labelled events, the path of its model, and its two runs.
    assay, assay_model, responders
        The cytokine assay with a workspace, the path of its model, and its run.

    Examples
    --------
    >>> demo = run_demo()  # doctest: +SKIP
    >>> demo.responders.responses.query("responder")  # doctest: +SKIP
    """

    study: Study
    model: Path
    predicted: RunResult
    clustered: RunResult
    assay: Study
    assay_model: Path
    responders: RunResult

    def __iter__(self) -> Iterator[Study | Path | RunResult]:
        return iter((self.study, self.model, self.predicted, self.clustered))


def run_demo(
    out: PathLike = "cytosift-demo", *, overwrite: bool = False, n_jobs: int | None = None
) -> Demo:
    """Simulate two studies as FCS files, and analyse them.

    `simulated/` is a study of four labs, half of it with labelled events. It gives
    `model.cytosift`, `predict/` and `cluster/`. `assay/` is a cytokine assay of six donors, with
    two files gated in a FlowJo workspace. It gives `assay.cytosift` and `responders/`.

    Parameters
    ----------
    out
        The folder for all of these.
    overwrite, n_jobs
        As for `run_predict`.

    Returns
    -------
    Demo
        The paths and the results.

    Examples
    --------
    >>> run_demo("cytosift-demo").responders.table  # doctest: +SKIP
    """
    folder, claims = as_path(out), {_LABELLED: "", _ASSAY: ""}
    with using(n_jobs), claim_folder(folder, {"command": "demo"}, claims, (), overwrite) as claimed:
        claimed.check_edits(claims)
        with claimed.publishing(_LABELLED) as staged:
            study = _within(folder / _LABELLED, write_study(staged))
        with claimed.publishing(_ASSAY) as staged:
            written = write_cytokine_study(staged, final_folder=folder / _ASSAY)
            assay = _within(folder / _ASSAY, written)

        model, assay_model = folder / "model.cytosift", folder / "assay.cytosift"
        run_train(GateEnsemble(), study.training, model, overwrite=overwrite)
        predicted = run_predict(model, study.new, folder / "predict", overwrite=overwrite)
        clustered = run_cluster(Clusterer(), study.new, folder / "cluster", overwrite=overwrite)

        run_train(GateEnsemble(), assay.training, assay_model, overwrite=overwrite)
        responders = run_predict(
            assay_model,
            assay.new,
            folder / "responders",
            together=TOGETHER,
            control=CONTROL,
            combine=COMBINE,
            overwrite=overwrite,
        )
    return Demo(study, model, predicted, clustered, assay, assay_model, responders)


def _within(folder: Path, study: Study) -> Study:
    return Study(folder / study.training.name, folder / study.new.name)
