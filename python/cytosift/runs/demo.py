"""The whole workflow on a simulated study."""

from pathlib import Path
from typing import NamedTuple

from cytosift._parallel.resources import using
from cytosift._util.files import as_path
from cytosift.clustering.clusterer import Clusterer
from cytosift.cohort.cohort import PathLike
from cytosift.datasets.study import Study, write_study
from cytosift.gating.ensemble import GateEnsemble
from cytosift.runs.cluster import run_cluster
from cytosift.runs.labelling import RunResult
from cytosift.runs.predict import run_predict
from cytosift.runs.store.folder import claim_folder
from cytosift.runs.train import run_train

_STUDY = "simulated"


class Demo(NamedTuple):
    """The demo's sample sheets, the path of its model, and its two runs."""

    study: Study
    model: Path
    predicted: RunResult
    clustered: RunResult


def run_demo(
    out: PathLike = "cytosift-demo", *, overwrite: bool = False, n_jobs: int | None = None
) -> Demo:
    """Simulate a four-lab study as FCS files; train on half, then predict and cluster the rest.

    The folder `out` gets `simulated/`, `model.cytosift`, `predict/` and `cluster/`.
    """
    folder = as_path(out)
    with using(n_jobs), claim_folder(folder, {"command": "demo"}, {_STUDY: ""}, (), overwrite):
        study, model = write_study(folder / _STUDY), folder / "model.cytosift"
        run_train(GateEnsemble(), study.training, model, overwrite=overwrite)
        predicted = run_predict(model, study.new, folder / "predict", overwrite=overwrite)
        clustered = run_cluster(Clusterer(), study.new, folder / "cluster", overwrite=overwrite)
    return Demo(study, model, predicted, clustered)
