"""Labelled events for the clustering benchmarks, and the scores that they are judged by."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import cytosift as cs

UNGATED = -1

STUDY_MARKERS = ("CD3", "CD4", "CD8", "CD19", "CD14", "IFNg")
# Each type's share of the cells, and its positive markers.
CELL_TYPES = [(0.42, [0, 1]), (0.26, [0, 2]), (0.17, [3]), (0.11, [4]), (0.04, [])]

# Name: folder, arcsinh cofactor where the values are linear, and columns that are no markers.
REAL_SETS = {
    "GvHD": ("flowcap1_gvhd", None, []),
    "DLBCL": ("flowcap1_dlbcl", None, []),
    "barcode": ("barcode", None, []),
    "HIPC": ("hipc_tcell", None, []),
    "spleen": ("flowsom_mouse_spleen", 150, ["FSC-A", "SSC-A"]),
    "CyTOF": ("multicenter_cytof", 5, []),
    "FlowAtlas": ("flowatlas_tissue_t", 150, []),
}


def real_samples(data, name):
    """Yield the events and manual labels of each sample of a real set under `data`.

    A label has one number throughout the set.
    """
    folder, cofactor, unused = REAL_SETS[name]
    numbers = {"ungated": UNGATED}
    for path in sorted((data / folder).glob("*.parquet")):
        frame = pd.read_parquet(path).drop(columns=unused)
        labels = frame.pop("label").astype(str)
        events = frame.loc[:, ~frame.columns.str.startswith("gate:")].to_numpy(np.float32)
        events = np.arcsinh(events / np.float32(cofactor)) if cofactor else events
        for name in labels.unique():
            numbers.setdefault(name, len(numbers) - 1)
        yield np.ascontiguousarray(events), labels.map(numbers).to_numpy()


def overlapping(level, seed):
    """The three Gaussians of the paper's Table 1, at an overlap level from 1 to 4."""
    rng = np.random.default_rng([level, seed])
    clusters = [
        (5000, (7 - 2 * level, 40 - 5 * level), [[6, 15], [15, 120]]),
        (2500, (-5, -10), [[2, 0.3], [0.3, 5]]),
        (2500, (20 - 4 * level, 1), [[3, 2], [2, 10]]),
    ]
    events = np.vstack([rng.multivariate_normal(mean, cov, n) for n, mean, cov in clusters])
    return events, np.repeat(range(3), [n for n, _, _ in clusters])


def mixture(n_events, n_markers, seed=0, rare=0):
    """Ten unequal, tilted Gaussians, and last `rare` events in a population of their own.

    The rare mean is 8 standard deviations (Mahalanobis) from the nearest population, whose
    shape it shares.
    """
    rng = np.random.default_rng([n_markers, seed])
    shapes = np.eye(n_markers) + rng.normal(0, 0.3 / n_markers**0.5, (10, n_markers, n_markers))
    shapes *= rng.uniform(0.7, 1.3, (10, 1, n_markers))
    means = rng.normal(0, 1, (10, n_markers))
    gaps = np.linalg.norm(means[:, None] - means, axis=2) + np.diag([np.inf] * 10)
    means *= 8 / np.median(gaps.min(axis=1))
    shares = 0.7 ** np.arange(10)
    truth = rng.choice(10, n_events, p=shares / shares.sum()).astype(np.int8)
    while rare:
        host, direction = rng.integers(10), rng.normal(size=n_markers)
        mean = means[host] + 8 * direction / np.linalg.norm(direction) @ shapes[host]
        offsets = np.einsum("ki,kij->kj", mean - means, np.linalg.inv(shapes))
        if np.linalg.norm(offsets, axis=1).min() > 7.999:
            means, shapes = np.vstack([means, mean]), np.vstack([shapes, shapes[[host]]])
            truth[-rare:] = 10
            break
    events = np.empty((n_events, n_markers), np.float32)
    for start in range(0, n_events, 100_000):
        block, labels = events[start : start + 100_000], truth[start : start + 100_000]
        for k, (mean, shape) in enumerate(zip(means, shapes.astype(np.float32), strict=True)):
            rows = np.flatnonzero(labels == k)
            block[rows] = rng.standard_normal((len(rows), n_markers), np.float32) @ shape + mean
    return events, truth


def study_tube(seed, n_events, batch, rare=0, responding=0.0):
    """A transformed sample of blood, and each event's cell type. Batch 1 has drifted.

    The last `rare` events are CD19+ CD8+. IFNg is raised in the share `responding` of all
    cells, which then count as types of their own.
    """
    rng, kinds = np.random.default_rng([seed, n_events]), len(CELL_TYPES)
    truth = rng.choice(kinds, n_events, p=[share for share, _ in CELL_TYPES])
    truth[n_events - rare :] = kinds
    means = np.zeros((kinds + 1, len(STUDY_MARKERS)))
    for mean, positive in zip(
        means, [*(markers for _, markers in CELL_TYPES), [2, 3]], strict=True
    ):
        mean[positive] = 4.0
    values, raised = rng.normal(means[truth], 0.3), rng.random(n_events) < responding
    values[raised, -1] += 2.5
    if batch:
        values = values * [1.1, 0.8, 1.0, 1.15, 0.9, 1.0] + [0.6, -0.5, 0.9, 0.4, -0.7, 0.3]
    sample = cs.Sample(values, STUDY_MARKERS, {"T": truth < 2}, f"tube{seed}", {"batch": batch})
    return sample, truth + (kinds + 1) * raised


def _table(truth, labels):
    """Gated events by population and cluster."""
    gated = truth != UNGATED
    rows, columns = (pd.factorize(values[gated])[0] for values in (truth, labels))
    shape = rows.max() + 1, columns.max() + 1
    return np.bincount(rows * shape[1] + columns, minlength=shape[0] * shape[1]).reshape(shape)


def scores(truth, labels):
    """FlowCAP's F-measure, the unweighted mean of its terms, and the adjusted Rand index."""
    table = _table(truth, labels).astype(float)
    sizes, found = table.sum(axis=1), table.sum(axis=0)
    best = (2 * table / (sizes[:, None] + found)).max(axis=1)
    both, rows, columns, total = ((n * (n - 1)).sum() for n in (table, sizes, found, sizes.sum()))
    chance = rows * columns / total
    ari = (both - chance) / ((rows + columns) / 2 - chance)
    return float(best @ sizes / sizes.sum()), float(best.mean()), float(ari)


def matched_accuracy(truth, labels):
    """The share correct under the best one-to-one matching, with noise (-1) counted as wrong."""
    if (labels < 0).all():
        return 0.0
    table = _table(np.where(labels < 0, UNGATED, truth), labels)
    return table[linear_sum_assignment(table, maximize=True)].sum() / len(truth)


def best_f1(members, labels):
    """The F1 of the cluster that best matches a mask."""
    sizes = np.bincount(labels + 1)
    return (
        2 * np.bincount(labels[members] + 1, minlength=len(sizes)) / (sizes + members.sum())
    ).max()
