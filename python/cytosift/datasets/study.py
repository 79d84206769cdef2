"""A small part of the simulated challenge, written as a lab would have it on disk."""

import os
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from cytosift._parallel.mapping import map_samples
from cytosift.data.sample import Sample
from cytosift.datasets.challenge import MARKERS, N_SAMPLES, challenge_metadata, challenge_sample
from cytosift.io.clr import write_clr
from cytosift.io.fcs.writer import write_fcs
from cytosift.io.tables.results import write_table

LABS = ("north", "east", "south", "west")
EVENTS = 100_000
_DETECTORS = ("SSC-A", "PerCP-A", "FITC-A", "APC-Cy7-A", "PE-A", "APC-A")
# Each dye leaks into the next detector, and a little into the one before.
_SPILLOVER = np.eye(5) + 0.12 * np.eye(5, k=1) + 0.02 * np.eye(5, k=-1)


class Study(NamedTuple):
    """The sample sheets of the gated files and of the new ones."""

    training: Path
    new: Path


def write_study(folder: str | os.PathLike[str]) -> Study:
    """Simulate four labs' assays of two donors under three conditions, as 24 FCS files.

    The first donor's files have CLR gates and are listed in `training.csv`; the second's are in
    `new.csv`. The values are uncompensated, and each file carries its spillover matrix.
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
    rows = list(map_samples(partial(_write_sample, root), indices, "Simulating"))
    study = Study(root / "training.csv", root / "new.csv")
    write_table(study.training, pd.DataFrame([row for row in rows if "gates" in row]))
    write_table(study.new, pd.DataFrame([row for row in rows if "gates" not in row]))
    return study


def _write_sample(root: Path, index: int) -> dict[str, str]:
    """Write one sample's files, and return its row of the sheet."""
    simulated = challenge_sample(index, events=EVENTS)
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
    sample.keywords = keywords
    write_fcs(root / row["file"], sample)
    return row | metadata
