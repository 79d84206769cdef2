"""The real gated cohorts, prepared for the gating benchmarks."""

from functools import cache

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
