"""The simulated studies, written as a lab would have them on disk."""

import os
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cytosift._parallel.mapping import map_samples
from cytosift.cohort.exports import write_workspace
from cytosift.data.sample import Sample
from cytosift.data.spillover import Spillover
from cytosift.datasets.challenge import MARKERS, N_SAMPLES, challenge_metadata, challenge_sample
from cytosift.datasets.cytokines import TUBES, cytokine_tube
from cytosift.io.clr import write_clr
from cytosift.io.fcs.writer import write_fcs
from cytosift.io.tables.results import write_rows

LABS = ("north", "east", "south", "west")
EVENTS = 100_000
_DETECTORS = ("SSC-A", "PerCP-A", "FITC-A", "APC-Cy7-A", "PE-A", "APC-A")
# Each dye leaks into the next detector, and a little into the one before.
_SPILLOVER = np.eye(5) + 0.12 * np.eye(5, k=1) + 0.02 * np.eye(5, k=-1)


class Study(NamedTuple):
    """A simulated study on disk.

    Attributes
    ----------
    training
        The sheet or workspace of the gated files, to train on.
    new
        The sheet of the files to predict.

    Examples
    --------
    >>> write_cytokine_study("assay", donors=1, events=1_000).training.name
    'gates.wsp'
    """

    training: Path
    new: Path


def write_study(folder: str | os.PathLike[str], events: int = EVENTS) -> Study:
    """Simulate four labs' assays of two donors under three conditions, as 24 FCS files.

    The first donor's files have CLR gates and are listed in `training.csv`; the second's are in
    `new.csv`. The values are uncompensated, and each file carries its spillover matrix.

    Parameters
    ----------
    folder
        Where to write. Files of the same names are replaced.
    events
        How many each file holds.

    Returns
    -------
    Study
        The paths of the two sheets.

    Examples
    --------
    >>> write_study("simulated", events=100).new.name
    'new.csv'
    """
    root = Path(folder)
    for part in "training", "new", "gates":
        (root / part).mkdir(parents=True, exist_ok=True)
    designs = {index: challenge_metadata(index) for index in range(N_SAMPLES)}
    indices = [
        index
        for index, design in designs.items()
        if design["lab"] < len(LABS) and design["donor"] < 2 and design["replicate"] == 0
    ]
    rows = list(map_samples(partial(_write_sample, root, events), indices, "Simulating"))
    study = Study(root / "training.csv", root / "new.csv")
    write_rows(study.training, [row for row in rows if "gates" in row])
    write_rows(study.new, [row for row in rows if "gates" not in row])
    return study


def write_cytokine_study(
    folder: str | os.PathLike[str],
    donors: int = 6,
    events: int = EVENTS,
    seed: int = 0,
    final_folder: str | os.PathLike[str] | None = None,
) -> Study:
    """Simulate a cytokine assay as FCS files, with a control, a peptide and an SEB tube per donor.

    `study.csv` lists all files with their donor and stimulation. The FlowJo workspace `gates.wsp`
    has the gates of the first donor's control and SEB tubes. `cytokine_tube` gives the truth.

    Parameters
    ----------
    folder
        Where to write. Files of the same names are replaced.
    donors, events
        How many donors there are, and how many events in each file.
    seed
        Another seed gives other donors.
    final_folder
        Where the workspace should say that the files are, if `folder` is going to be moved.

    Returns
    -------
    Study
        The paths of the workspace and of the sheet.

    Examples
    --------
    >>> study = write_cytokine_study("assay", donors=2, events=1_000)
    >>> len(cs.Cohort.open(study.training)), len(cs.Cohort.open(study.new))
    (2, 6)
    """
    root = Path(folder)
    (root / "fcs").mkdir(parents=True, exist_ok=True)
    study = Study(root / "gates.wsp", root / "study.csv")
    gated = [cytokine_tube(1, tube, seed, events).sample for tube in ("control", "SEB")]
    for sample in gated:
        sample.path = Path(final_folder or root) / f"fcs/{sample.name}.fcs"
    tubes = [(donor, tube) for donor in range(1, donors + 1) for tube in TUBES]
    rows = map_samples(partial(_write_tube, root, seed, events), tubes, "Simulating")
    write_rows(study.new, list(rows))
    write_workspace(study.training, gated)
    return study


def _write_tube(root: Path, seed: int, events: int, tube: tuple[int, str]) -> dict[str, str]:
    sample = cytokine_tube(*tube, seed, events).sample
    file = f"fcs/{sample.name}.fcs"
    write_fcs(root / file, sample)
    return {"file": file, **sample.metadata}


def _write_sample(root: Path, count: int, index: int) -> dict[str, str]:
    """Write one sample's files, and return its row of the sheet."""
    simulated = challenge_sample(index, events=count)
    design = simulated.metadata
    metadata = {
        "lab": LABS[design["lab"]],
        "donor": f"D{design['donor'] + 1}",
        "condition": design["condition"],
    }
    name = "_".join(metadata.values())
    row = {"file": f"new/{name}.fcs"}
    if design["donor"] == 0:
        row = {"file": f"training/{name}.fcs", "gates": f"gates/{name}.csv"}
        write_clr(root / row["gates"], simulated.gates)

    events = simulated.events.copy()
    events[:, 1:] = events[:, 1:] @ _SPILLOVER.astype(np.float32)
    sample = Sample(events, (_DETECTORS[0], *MARKERS[1:]), name=name)
    sample.channels = list(_DETECTORS)
    matrix = ",".join(map(str, [len(_SPILLOVER), *_DETECTORS[1:], *_SPILLOVER.flat]))
    keywords = {"$CYT": "cytosift simulator", "$SPILLOVER": matrix, "$PAR": "6"}
    for j, detector in enumerate(_DETECTORS, 1):
        keywords |= {f"$P{j}N": detector, f"$P{j}R": "262144"}
    sample.keywords, sample.raw = keywords, True
    sample.spillover = Spillover(_DETECTORS[1:], _SPILLOVER)
    write_fcs(root / row["file"], sample)
    return row | metadata
