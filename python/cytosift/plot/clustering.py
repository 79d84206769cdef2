"""A fitted clustering: its reachability plot, its clusters' markers, and its clusters' events."""

from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from cytosift._util.arrays import Doubles, Floats, Labels
from cytosift._util.sampling import evenly_spaced, subsample_rows
from cytosift.clustering.clusterer import Clusterer
from cytosift.data.conversion import as_sample
from cytosift.data.sample import Sample
from cytosift.errors import ModelError
from cytosift.plot.axis import Plane
from cytosift.plot.style import GREY, PALE, axes, label_categories, palette

MOST_CLUSTERS = 60
_DOTS, _MOST_BARS, _TAG_ROOM = 15_000, 1_500, 0.065


def reachability(model: Clusterer, *, ax: Axes | None = None) -> Axes:
    """The bins in OPTICS order, in their clusters' colours. Each valley is a dense region."""
    colors, ax = _colors(model), axes(ax)
    heights = model.reachability_[model.ordering_].astype(np.float64)
    finite = heights[np.isfinite(heights)]
    top = max(1.3 * np.quantile(finite, 0.99) if len(finite) else 1, 1.2 * (model.eps_ or 0)) or 1
    # Where bins outnumber pixels, a bar is as high as the highest that it stands for.
    starts = evenly_spaced(len(heights), _MOST_BARS)
    bars = np.maximum.reduceat(np.minimum(heights, top), starts)
    edges, labels = np.append(starts, len(heights)), model.bin_labels_[model.ordering_][starts]
    levels = np.linspace(0, top, 300)[:, None, None]
    picture = np.where(levels < bars[:, None], colors[labels], 0.0)
    ax.imshow(picture, origin="lower", aspect="auto", extent=(0, edges[-1], 0, top))
    if model.eps_ is not None:
        ax.axhline(model.eps_, color=GREY, linestyle="--", linewidth=1)
    ax.set(xlabel="Bins, in OPTICS order", ylabel="Reachability")
    return ax


def heatmap(model: Clusterer, *, ax: Axes | None = None) -> Axes:
    """The median of each marker in each of the 60 largest clusters, within the marker's range."""
    colors, ax = _colors(model), axes(ax)
    middles, shares = _profiles(model)
    image = ax.imshow(middles, "viridis", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    bar = ax.figure.colorbar(image, ax=ax, ticks=[0, 1], shrink=0.5, aspect=14, label="Median")
    bar.set_ticklabels(["low", "high"])
    label_categories(ax, model.preparation_.markers)
    rows = np.arange(len(shares))
    ax.set_yticks(rows, [f"{k}  ({share:.3g}%)" for k, share in enumerate(shares)])
    edge = ax.get_yaxis_transform()
    ax.barh(rows, 0.025, 1, -0.03, color=colors[rows], transform=edge, clip_on=False)
    ax.tick_params(axis="y", length=0, pad=16)
    ax.set(ylabel="Cluster (% of events)", ylim=(len(rows) - 0.5, -0.5))
    ax.set_xlim(-0.5, middles.shape[1] - 0.5)
    ax.spines[:].set_visible(False)
    return ax


def clusters(
    model: Clusterer, sample: Any, pair: tuple[str, str] | None = None, *, ax: Axes | None = None
) -> Axes:
    """A sample's events in their clusters' colours; by default where clusters differ most."""
    sample = as_sample(sample)
    model.check_scale(sample)
    events, labels = labelled_subsample(model, sample, _DOTS)
    ax = axes(ax)
    draw_clusters(ax, model, events, labels, pair or cluster_pairs(model, 1)[0])
    return ax


def labelled_subsample(model: Clusterer, sample: Sample, size: int) -> tuple[Floats, Labels]:
    events = model.preparation_.apply(sample, subsample_rows(len(sample.events), 0, size))
    return events, model.label_prepared(events)


def draw_clusters(
    ax: Axes, model: Clusterer, events: Floats, labels: Labels, pair: tuple[str, str]
) -> None:
    plane = Plane.around(model.preparation_, *pair, events)
    colors, tagged = _colors(model), list[Doubles]()
    # Clusters are numbered by size, so the small ones come out on top.
    drawn = np.minimum(labels, MOST_CLUSTERS)
    for k in np.unique(drawn):
        own = events[drawn == k]
        plane.scatter(ax, own, 2, color=colors[k if k < MOST_CLUSTERS else -1])
        middle = np.median([plane.x.shares(own), plane.y.shares(own)], axis=1)
        if 0 <= k < MOST_CLUSTERS and all(abs(middle - at).max() > _TAG_ROOM for at in tagged):
            tagged.append(middle)
            tag = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": colors[k]}
            x, y = float(plane.x.values(middle[0])), float(plane.y.values(middle[1]))
            ax.text(x, y, str(k), ha="center", va="center", bbox=tag, fontsize="small")
    plane.dress(ax)


def cluster_pairs(model: Clusterer, count: int) -> list[tuple[str, str]]:
    """Each pair best parts the clusters that the pairs before it leave together."""
    _colors(model)
    middles, shares = _profiles(model)
    names = model.preparation_.markers
    closeness = np.exp(-(((middles[:, None] - middles) / 0.25) ** 2)).T
    mixed = np.sqrt(np.outer(shares, shares)) * (1 - np.eye(len(shares)))
    left, chosen = list(combinations(range(len(names)), 2)) or [(0, 0)], list[tuple[str, str]]()
    while left and len(chosen) < count:
        x, y = min(left, key=lambda p: (mixed * closeness[p[0]] * closeness[p[1]]).sum())
        mixed = mixed * (closeness[x] * closeness[y] + 0.05)
        chosen.append((names[x], names[y]))
        left.remove((x, y))
    return chosen


def _colors(model: Clusterer) -> Doubles:
    """A row per cluster, and a last one for noise."""
    if not hasattr(model, "n_clusters_"):
        raise ModelError("Give a Floptics that has been fitted.")
    return to_rgba_array([*palette(range(model.n_clusters_)).values(), PALE])


def _profiles(model: Clusterer) -> tuple[Doubles, Doubles]:
    """Per cluster: each marker's median, from 0 to 1, and the percent of all events."""
    centres, weights = model.bin_centers_, model.bin_counts_.astype(np.float64)
    own = [model.bin_labels_ == k for k in range(min(model.n_clusters_, MOST_CLUSTERS))]
    middles = np.array([_quantile(centres[bins], weights[bins], 0.5) for bins in own])
    middles = middles.reshape(len(own), centres.shape[1])
    low, high = (_quantile(centres, weights, level) for level in (0.01, 0.99))
    shares = np.array([100 * weights[bins].sum() / weights.sum() for bins in own])
    return ((middles - low) / np.maximum(high - low, 1e-9)).clip(0, 1), shares


def _quantile(values: Floats, weights: Doubles, level: float) -> Floats:
    order = np.argsort(values, axis=0)
    ranks = (weights[order].cumsum(axis=0) < level * weights.sum()).sum(axis=0)
    found: Floats = np.take_along_axis(values, order, axis=0)[ranks, range(values.shape[1])]
    return found
