"""The batches that divergences reveal."""

import numpy as np
import pandas as pd

from cytosift._util.arrays import Floats, Indices
from cytosift._util.sampling import evenly_spaced

_MOST_CUTS = 60
_MOST_SCORED = 500
# Samples that differ by counting noise or along a continuum stay below this mean silhouette.
_LEAST_SILHOUETTE = 0.15


def find_batches(divergences: Floats) -> tuple[Indices, Indices]:
    """Each sample's batch, from 1 in order of appearance, and an order that keeps like together.

    The average-linkage tree is cut where samples are most clearly nearer their own batch than
    the next. If they are nowhere clearly so, all are one batch. A sample left alone gets 0.
    """
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    count = len(divergences)
    tree = hierarchy.linkage(np.sqrt(squareform(divergences, checks=False)), "average")
    scored = evenly_spaced(count, _MOST_SCORED)
    distances = np.sqrt(divergences[scored])
    best, clearest = np.zeros(count, np.int64), _LEAST_SILHOUETTE
    for cuts in range(2, min(count, _MOST_CUTS)):
        labels = pd.factorize(hierarchy.fcluster(tree, cuts, "maxclust"))[0]
        if (clarity := _silhouette(distances, labels[scored], labels)) > clearest:
            best, clearest = labels, clarity
    shared = np.bincount(best) > 1
    return (shared.cumsum() * shared)[best], hierarchy.leaves_list(tree).astype(np.int64)


def _silhouette(distances: Floats, own: Indices, labels: Indices) -> float:
    """Lone samples score 0 and are nobody's next batch, so one odd file cannot hide the batches."""
    sizes = np.bincount(labels)
    if np.count_nonzero(sizes > 1) < 2:
        return 0.0
    sums, rows = distances @ np.eye(len(sizes), dtype=np.float32)[labels], np.arange(len(own))
    within = sums[rows, own] / np.maximum(sizes[own] - 1, 1)
    means = np.where(sizes > 1, sums / sizes, np.inf)
    means[rows, own] = np.inf
    between = means.min(axis=1)
    widths = (between - within) / np.maximum(between, within).clip(1e-9)
    # A pair of replicates is tight without being a batch, so small groups count for less.
    return float(np.mean(widths * (1 - 1 / sizes[own])))
