"""Simulated tubes of any size that nothing was tuned to, with labels or with drawn gates."""

import numpy as np

import cytosift as cs
from cytosift.gates import Biex, Dimension, Gate, GateTree, Polygon, Rectangle

TYPES, COFACTOR = 12, 150


def cell_types(markers):
    return np.random.default_rng(markers).choice(np.float32([0, 3]), (TYPES, markers))


def tube(seed, events, markers, populations):
    """Transformed values of twelve cell types, and labels that each cut a corner of two markers."""
    random, types = np.random.default_rng([seed, markers]), cell_types(markers)
    values = 0.5 * random.standard_normal((events, markers), np.float32)
    values += types[random.integers(TYPES, size=events)]
    gates = {}
    for p in range(populations):
        j, k = p % markers, (p + 1 + p // markers) % markers
        gates[f"p{p}"] = (values[:, j] > types[p % TYPES, j]) & (values[:, k] < types[p % TYPES, k])
    return cs.Sample(values, [f"CD{j}" for j in range(markers)], gates, f"tube{seed}")


def linear(sample, gains=1):
    """As an instrument would save it."""
    values = np.sinh(sample.events)
    values *= np.float32(COFACTOR * gains)
    saved = cs.Sample(values, sample.markers, sample.gates, sample.name)
    saved.raw = True
    return saved


def drawn_tube(seed, events, markers, populations):
    """Linear values with this tube's own gains, and a tree in which each gate has four children.

    Rectangles and pentagons take turns. Each holds a cell type, which its parent holds too.
    """
    gains = 2 ** np.random.default_rng(seed).uniform(-0.3, 0.3, markers)
    sample, types = linear(tube(seed, events, markers, 0), gains), cell_types(markers)
    gates, held = [], []
    for p in range(populations):
        parent = p // 4 - 1
        held.append(held[parent] if parent >= 0 else p)
        columns = np.random.default_rng(p).permutation(markers)[:2]
        corners = np.array([[-1.5, -1.5], [1.5, -1.5], [1.5, 0.8], [0.8, 1.5], [-1.5, 1.5]])
        corners = COFACTOR * gains[columns] * np.sinh(types[held[p], columns] + corners)
        bounds = tuple(zip(corners.min(0).tolist(), corners.max(0).tolist(), strict=True))
        shape = Polygon(tuple(map(tuple, corners.tolist()))) if p % 2 else Rectangle(bounds)
        axes = tuple(Dimension(f"CD{j}", f"CD{j}", None, Biex()) for j in columns)
        path = (*(gates[parent].path if parent >= 0 else ()), f"p{p}")
        gates.append(Gate(f"p{p}", path, axes, shape))
    sample.gate_tree = GateTree(gates)
    sample.gates = sample.gate_tree.apply(sample)
    return sample


def write_gated(folder, kind, files, *size):
    """FCS files with "labels" beside them, or with "drawn" gates. Returns what to train on."""
    folder.mkdir()
    trees = []
    for seed in range(files):
        sample = drawn_tube(seed, *size) if kind == "drawn" else linear(tube(seed, *size))
        trees.append(sample.gate_tree)
        cs.write_fcs(folder / f"tube{seed}.fcs", sample)
        if kind == "labels":
            cs.write_clr(folder / f"tube{seed}.clr", sample.gates)
    if kind == "labels":
        return folder
    workspace = folder.with_suffix(".wsp")
    cs.write_workspace(workspace, [folder / f"tube{seed}.fcs" for seed in range(files)], trees)
    return workspace
