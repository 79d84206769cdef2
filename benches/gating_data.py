"""The real gated cohorts, prepared for the gating benchmarks."""

import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import cytosift as cs
from reference_data import shared

CYTOF_EVENTS = 20_000

# Name: folder, the column by which batches are left out, and the preparation of its values.
COHORTS = {
    "HIPC": ("hipc_tcell", "lab", lambda x: x / 700),
    "FlowAtlas": ("flowatlas_tissue_t", "donor", lambda x: np.arcsinh(x / 150)),
    "OT": ("ot_activation", "treatment", lambda x: x / ([58_000] * 3 + [1] * 8)),
    "CyTOF": ("multicenter_cytof", "batch", lambda x: np.arcsinh(x / 5)),
}
POPULATIONS = {
    "HIPC": ["CD4 Effector", "CD4 Activated", "CD8 Activated"],
    "FlowAtlas": ["Th22", "Th17", "Tfh"],
    "OT": ["CD69+ CD4 T Cells", "CD69+ CD8 T Cells"],
    "CyTOF": ["B cells", "CD8 T cells"],
}
# No choice in the default method was made on these.
UNTOUCHED = {
    "HIPC": ["CD4 Effector Memory", "CD8 Effector Memory"],
    "FlowAtlas": ["Treg", "CD4+ CD8+"],
    "OT": ["Dendritic Cells"],
    "CyTOF": ["CD4 T cells", "Monocytes"],
}


@cache
def cohort(name):
    folder, _, prepared = COHORTS[name]
    samples = []
    for sample in cs.Cohort.open(shared(f"data/{folder}/samples.csv")):
        rows = slice(None)
        if name == "CyTOF":
            rows = np.random.default_rng(0).permutation(len(sample.events))[:CYTOF_EVENTS]
        gates = {p: sample.gate(p)[rows] for p in POPULATIONS[name] + UNTOUCHED[name]}
        events = prepared(sample.events[rows])
        samples.append(cs.Sample(events, sample.markers, gates, sample.name, sample.metadata))
    return samples


def folds(name, by):
    """Training and test samples, leaving out each value of `by`, or each sample."""
    samples = cohort(name)
    keys = pd.Series([sample.metadata[by] if by else sample.name for sample in samples])
    return [
        [
            [s for s, key in zip(samples, keys, strict=True) if (key == out) is side]
            for side in (False, True)
        ]
        for out in keys.unique()
    ]


@cache
def with_parents(name):
    """The cohort's rare populations and all that they were gated within, as masks."""
    return {"OT": _ot_with_parents, "FlowAtlas": _flowatlas_with_parents}[name]()


def _regated(sample, gates):
    return cs.Sample(sample.events, sample.markers, gates, sample.name, sample.metadata)


def _ot_with_parents():
    """The tables give each event's deepest gate, so a gate is its own label and those below."""
    below = {
        "CD4 T Cells": ["CD69+ CD4 T Cells"],
        "CD8 T Cells": ["CD69+ CD8 T Cells"],
        "T Cells": ["CD4 T Cells", "CD8 T Cells"],
        "Live Cells": ["T Cells", "Dendritic Cells"],
    }
    samples = []
    tables = cs.Cohort.open(shared("data/ot_activation/samples.csv"))
    for sample, table in zip(cohort("OT"), tables, strict=True):
        gates = dict(sample.gates)
        for parent, children in below.items():
            gates[parent] = np.any([table.gate(parent), *(gates[c] for c in children)], axis=0)
        samples.append(_regated(sample, gates))
    return samples


def _flowatlas_with_parents():
    """The tables lack the ancestors, which the workspace has for the same rows."""
    ancestors = ["T cells", "CD4", "non-Treg", "CD4 | Memory", "Th17-Th22"]
    with warnings.catch_warnings(action="ignore"):
        workspace = cs.Cohort.open(shared("data/flowatlas_tissue_t/raw/workspace.wsp"))
        drawn = {s.path.name: {p: s.gate(p) for p in ancestors if s.gated(p)} for s in workspace}
    return [_regated(s, drawn[Path(s.metadata["fcs"]).name] | s.gates) for s in cohort("FlowAtlas")]


def few_files(samples, populations, size, draws):
    """Random choices of gated files that hold every population, and the other files."""
    random, splits = np.random.default_rng(size), []
    while len(splits) < draws:
        order = [samples[i] for i in random.permutation(len(samples))]
        if all(any(s.gates[p].any() for s in order[:size]) for p in populations):
            splits.append((order[:size], order[size:]))
    return splits


@cache
def linear_ot():
    """The six OT samples that have FCS files, as compensated instrument values with all gates."""
    folder = shared("data/ot_activation/raw")
    matrix = pd.read_csv(folder / "Compensation-Spillover-Matrix.csv", index_col=0)
    detectors = (
        pd.read_csv(folder / "Activation-Experiment-Markers.csv").rename(columns=str.lower).dropna()
    )
    detector = dict(zip(detectors["marker"], detectors["channel"], strict=True))
    samples = []
    for table in with_parents("OT"):
        path = folder / f"Activation_{int(table.name.split('_')[1])}.fcs"
        if path.exists():
            file = cs.read(path)
            values = pd.DataFrame(file.events, columns=file.channels)
            values[matrix.columns] = values[matrix.columns].to_numpy() @ np.linalg.inv(matrix)
            events = values[[detector.get(marker, marker) for marker in table.markers]].to_numpy()
            samples.append(cs.Sample(events, table.markers, table.gates, table.name))
            samples[-1].raw = True
    return samples
