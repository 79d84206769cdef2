"""The real cohorts with gate trees, for the benchmarks of moved gates.

HIPC and OT come as labels, so their shapes are recovered here, and are model-made.
"""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.spatial import ConvexHull

import cytosift as cs
from cytosift.data.channels import is_scatter
from cytosift.gates import Boolean, Dimension, Gate, GateTree, Linear, Logicle, Polygon, Quadrant
from reference_data import shared

# Per gate: its parent and its plot, as in the author's gating template.
OT_PLOTS = {
    "Cells": (None, "FSC-A", "SSC-A"),
    "Single Cells": ("Cells", "FSC-A", "FSC-H"),
    "Dead Cells": ("Single Cells", "Hoechst-405", "Hoechst-430"),
    "Live Cells": ("Single Cells",),
    "Dendritic Cells": ("Live Cells", "CD11c", "Va2"),
    "T Cells": ("Live Cells", "CD11c", "Va2"),
    "CD4 T Cells": ("T Cells", "CD4", "CD8"),
    "CD8 T Cells": ("T Cells", "CD4", "CD8"),
    "CD69+ CD4 T Cells": ("CD4 T Cells", "CD44", "CD69"),
    "CD69+ CD8 T Cells": ("CD8 T Cells", "CD44", "CD69"),
}
# Above CCR7's cut, and above CD45RA's.
HIPC_QUADRANTS = {
    "Naive": (True, True),
    "Central Memory": (True, False),
    "Effector": (False, True),
    "Effector Memory": (False, False),
}


def with_tree(sample, events, gates):
    tree = GateTree(gates)
    plain = cs.Sample(events, sample.markers, name=sample.name, metadata=sample.metadata)
    plain.gate_tree, plain.gates = tree, tree.apply(plain)
    return plain


@cache
def flowatlas():
    (workspace,) = shared("data/flowatlas_tissue_t/raw").glob("*.wsp")
    samples = list(cs.Cohort.open(workspace))
    for sample in samples:
        sample.metadata = {"donor": sample.metadata["group"]}
    return samples


def best_cut(below, above):
    """The value that leaves the fewest events of either side on the other."""
    values = np.sort(np.concatenate([below, above]))
    cuts = (values[1:] + values[:-1]) / 2
    wrong = np.searchsorted(np.sort(above), cuts) - np.searchsorted(np.sort(below), cuts)
    return float(np.median(cuts[wrong == wrong.min()]))


def hipc_gates(sample):
    column = dict(zip(sample.markers, sample.events.T, strict=True))

    def quadrants(parent, markers, sides):
        """`sides` has each gate's name, its side of either cut, and its labelled events."""
        cuts = tuple(
            best_cut(
                *(
                    column[marker][np.any([m for _, s, m in sides if s[k] == up], axis=0)]
                    for up in (False, True)
                )
            )
            for k, marker in enumerate(markers)
        )
        return shaped(parent, markers, cuts, [(name, side) for name, side, _ in sides])

    def shaped(parent, markers, cuts, sides):
        axes = tuple(Dimension(m, m, transform=Linear(0, 4096)) for m in markers)
        return [Gate(n, (*parent, n), axes, Quadrant(cuts, side)) for n, side in sides]

    lineages = {
        lineage: np.any([m for n, m in sample.gates.items() if n.startswith(lineage)], axis=0)
        for lineage in ("CD4", "CD8")
    }
    sides = [("CD4", (True, False), lineages["CD4"]), ("CD8", (False, True), lineages["CD8"])]
    gates = quadrants((), ("CD4", "CD8"), sides)
    for lineage in lineages:
        names = {f"{lineage} {name}": side for name, side in HIPC_QUADRANTS.items()}
        sides = [(name, side, sample.gate(name)) for name, side in names.items()]
        gates += quadrants((lineage,), ("CCR7", "CD45RA"), sides)
        name = f"{lineage} Activated"
        cuts = tuple(float(column[m][sample.gate(name)].min()) for m in ("CD38", "HLADR"))
        gates += shaped((lineage,), ("CD38", "HLADR"), cuts, [(name, (True, True))])
    return gates


@cache
def hipc():
    cohort = cs.Cohort.open(shared("data/hipc_tcell/samples.csv"))
    return [with_tree(sample, sample.events, hipc_gates(sample)) for sample in cohort]


@cache
def ot():
    """On linear values. Each gate is the convex hull of its members in all the files."""
    samples = list(cs.Cohort.open(shared("data/ot_activation/samples.csv")))
    markers, logicle = samples[0].markers, Logicle(width=0.8)
    scales = {m: Linear() if is_scatter(m) else logicle for m in markers}
    positions = [
        s.events / [Linear().high if is_scatter(m) else 4.5 for m in markers] for s in samples
    ]

    def members(sample, name):
        below = (child for child, (parent, *_) in OT_PLOTS.items() if parent == name)
        return np.any([sample.gate(name), *(members(sample, child) for child in below)], axis=0)

    gates = {}
    for name, (parent, *plot) in OT_PLOTS.items():
        path = (*(gates[parent].path if parent else ()), name)
        if not plot:
            gates[name] = Gate(name, path, (), Boolean("and", (), (gates["Dead Cells"].path,)))
            continue
        columns = [markers.index(marker) for marker in plot]
        pairs = zip(samples, positions, strict=True)
        points = np.concatenate([own[members(sample, name)][:, columns] for sample, own in pairs])
        hull = points[ConvexHull(points).vertices]
        hull += 1e-5 * np.sign(hull - hull.mean(axis=0))
        vertices = zip(
            *(scales[m].inverse(hull[:, k]).tolist() for k, m in enumerate(plot)), strict=True
        )
        axes = tuple(Dimension(marker, marker, transform=scales[marker]) for marker in plot)
        gates[name] = Gate(name, path, axes, Polygon(tuple(vertices)))
    linear = (
        np.column_stack([scales[m].inverse(own[:, j]) for j, m in enumerate(markers)])
        for own in positions
    )
    return [with_tree(*pair, gates.values()) for pair in zip(samples, linear, strict=True)]


def with_events(sample, events):
    """Other values for the same cells, which keep their labels."""
    header = replace(sample.header, gate_tree=None)
    return cs.Sample.from_header(header, events, sample.gates)


def drifted(sample, seed):
    """A gain of 0.5 to 2 per marker (0.8 to 1.23 on scatter), and negatives up to 25% wider."""
    rng = np.random.default_rng(seed)
    events = sample.events.copy()
    for values, channel in zip(events.T, sample.channels, strict=True):
        if is_scatter(channel):
            values *= 2 ** rng.uniform(-0.3, 0.3)
            continue
        width = max(-np.quantile(values, 0.01), np.quantile(values, 0.1))
        values += rng.uniform(0, 0.25) * width * np.tanh(values / width)
        values *= 2 ** rng.uniform(-1, 1)
    return with_events(sample, events)
