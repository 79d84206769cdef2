"""A map of a clustering's bins, on which no cluster hides another."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection

from cytosift._util.arrays import Doubles, Indices
from cytosift.clustering.clusterer import Clusterer
from cytosift.plot.axis import column_of
from cytosift.plot.cluster_events import (
    MOST_CLUSTERS,
    cluster_colors,
    fitted,
    levels_of,
    sized,
)
from cytosift.plot.style import PALE, literal

_MOST_BINS, _MAP_STEPS = 3_000, 150


def bin_map(model: Clusterer, marker: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the bins of the 60 largest clusters, each cluster on a disc near those that are like it.

    A dot's area shows its bin's events. The lines join the clusters by the shortest tree.

    Parameters
    ----------
    model
        A fitted `Floptics`.
    marker
        Colour the bins by this marker; by default by their cluster.
    ax
        Where to draw; by default on a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> tube = cs.datasets.cytokine_tube(1, "SEB", events=2_000).sample
    >>> _ = cs.plot.bin_map(cs.Floptics().fit(tube), "CD4")
    """
    from scipy.sparse.csgraph import minimum_spanning_tree

    found, ax = fitted(model), sized(ax, (6.5, 6))
    bins = np.flatnonzero((model.bin_labels_ >= 0) & (model.bin_labels_ < MOST_CLUSTERS))
    bins = bins[np.argsort(-model.bin_counts_[bins], kind="stable")][:_MOST_BINS]
    labels, counts = model.bin_labels_[bins], model.bin_counts_[bins]
    levels = levels_of(found, model.bin_centers_[bins])
    ax.set_axis_off()
    if not len(bins):
        return ax
    middles = levels_of(found, found.profiles.quartiles[1, :MOST_CLUSTERS])
    radii = np.sqrt(np.bincount(labels, minlength=len(middles)) + 0.012 * len(bins))
    distances = np.linalg.norm(middles[:, None] - middles, axis=2)
    centres = _discs(_principal(middles), distances, radii)
    places = np.zeros((len(bins), 2))
    for k in np.unique(labels):
        own = _principal(levels[labels == k])
        places[labels == k] = centres[k] + 0.85 * radii[k] * _evenly_on_disc(own)

    links = np.transpose(minimum_spanning_tree(distances + 1e-9).nonzero())
    ax.add_collection(LineCollection(list(centres[links]), colors=PALE, zorder=0))
    discs = {"facecolors": "#f3f4f6", "edgecolors": PALE, "offset_transform": ax.transData}
    ax.add_collection(
        EllipseCollection(2 * radii, 2 * radii, 0, units="xy", offsets=centres, **discs)
    )
    sizes = 4 + 9_000 / len(bins) * np.minimum(counts / max(counts.mean(), 1), 4) ** 0.5
    if marker is None:
        ax.scatter(
            places[:, 0],
            places[:, 1],
            sizes,
            cluster_colors(found)[labels],
            linewidths=0,
            rasterized=True,
        )
    else:
        j = column_of(found.preparation, marker)
        dots = ax.scatter(
            places[:, 0], places[:, 1], sizes, levels[:, j], vmin=0, vmax=1, linewidths=0
        )
        name = literal(found.preparation.markers[j])
        ax.figure.colorbar(dots, ax=ax, ticks=[0, 1], shrink=0.4, label=name).set_ticklabels(
            ["low", "high"]
        )
    tag = {"boxstyle": "round,pad=0.12", "facecolor": "white", "edgecolor": PALE}
    for k, (x, y) in enumerate(centres):
        ax.text(x, y + radii[k], str(k), ha="center", va="center", fontsize="small", bbox=tag)
    ax.update_datalim(centres - 1.1 * radii[:, None])
    ax.update_datalim(centres + 1.1 * radii[:, None])
    ax.set_aspect("equal")
    ax.autoscale_view()
    return ax


def _principal(values: Doubles) -> Doubles:
    """The first two principal components."""
    centred = values - values.mean(axis=0)
    scores = centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T
    return np.pad(scores, [(0, 0), (0, 2 - scores.shape[1])])


def _discs(start: Doubles, distances: Doubles, radii: Doubles) -> Doubles:
    """Centres that are as far apart as `distances` say, but for discs that would overlap."""
    count, touching = len(radii), 1.2 * (radii[:, None] + radii)
    scale = 1.6 * np.sqrt((radii**2).sum()) / (distances.mean() or 1)
    wanted = np.maximum(scale * distances, touching)
    centres: Doubles = scale * start + np.random.default_rng(0).normal(0, 0.01, (count, 2))
    for step in range(_MAP_STEPS):
        offsets = centres[:, None] - centres
        gaps = np.linalg.norm(offsets, axis=2) + np.eye(count)
        pull = max(0, 1 - 1.5 * step / _MAP_STEPS) * (wanted - gaps) / count
        push = 0.4 * (touching - gaps).clip(0)
        centres = centres + (((pull + push) / gaps)[..., None] * offsets).sum(axis=1)
    return centres


def _evenly_on_disc(points: Doubles) -> Doubles:
    """Each point keeps its direction, and its rank in distance from the middle."""
    ranks: Indices = np.linalg.norm(points, axis=1).argsort().argsort()
    angles = np.arctan2(points[:, 1], points[:, 0]).argsort().argsort() * 2 * np.pi / len(points)
    radii = np.sqrt((ranks + 0.5) / len(points)) * (len(points) > 1)
    places: Doubles = np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None]
    return places
