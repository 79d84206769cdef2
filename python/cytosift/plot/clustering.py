"""A fitted clustering: its clusters' markers, their events, and its reachability plot."""

from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import EngFormatter

from cytosift._util.arrays import Doubles
from cytosift._util.sampling import evenly_spaced
from cytosift.clustering.clusterer import Clusterer
from cytosift.clustering.inputs import Events
from cytosift.clustering.model import ClusterModel
from cytosift.plot.axis import Plane
from cytosift.plot.cluster_events import (
    MOST_CLUSTERS,
    cluster_colors,
    fitted,
    levels_of,
    sample_dots,
    sized,
    title,
)
from cytosift.plot.style import GREY, axes, label_categories, literal

_MOST_BARS, _MOST_NUMBERS, _TAG_ROOM = 1_500, 1_500, 0.065


def reachability(model: Clusterer, *, ax: Axes | None = None) -> Axes:
    """Draw the bins in OPTICS order, in their clusters' colours. Each valley is a dense region.

    Parameters
    ----------
    model
        A fitted `Floptics`.
    ax
        Where to draw; by default on a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> tube = cs.datasets.cytokine_tube(1, "SEB", events=2_000).sample
    >>> _ = cs.plot.reachability(cs.Floptics().fit(tube))
    """
    colors, ax = cluster_colors(fitted(model)), axes(ax)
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
    """Draw each marker's median in each of the 60 largest clusters, with like clusters together.

    The numbers are in the instrument's units. The colours span each marker's range.

    Parameters
    ----------
    model
        A fitted `Floptics`.
    ax
        Where to draw; by default on a new figure that is large enough.

    Returns
    -------
    Axes

    Examples
    --------
    >>> tube = cs.datasets.cytokine_tube(1, "SEB", events=2_000).sample
    >>> _ = cs.plot.heatmap(cs.Floptics().fit(tube))
    """
    from scipy.cluster import hierarchy

    found = fitted(model)
    ax = sized(ax, heatmap_size(found))
    levels = levels_of(found, found.profiles.medians[:MOST_CLUSTERS])
    order, width = list(range(len(levels))), levels.shape[1]
    if len(levels) > 1:
        tree = hierarchy.linkage(levels, "average", optimal_ordering=True)
        drawn = hierarchy.dendrogram(tree, no_plot=True)
        order, heights = drawn["leaves"], np.array(drawn["dcoord"])
        x = -0.6 - 0.15 * width * heights / (heights.max() or 1)
        links = np.stack([x, np.array(drawn["icoord"]) / 10 - 0.5], axis=2)
        ax.add_collection(LineCollection(list(links), colors=GREY, linewidths=0.8))
    image = ax.imshow(levels[order], "viridis", vmin=0, vmax=1, aspect="auto", interpolation="none")
    if levels.size <= _MOST_NUMBERS:
        for (i, j), median in np.ndenumerate(found.medians[order]):
            color = "black" if levels[order[i], j] > 0.6 else "white"
            style = {"color": color, "fontsize": 7, "in_layout": False}
            ax.text(j, i, _brief(median), style, ha="center", va="center")
    label_categories(ax, found.preparation.markers)
    rows = (f"{title(found, k, 48)}  ({found.percents[k]:.2g}%)" for k in order)
    ax.set_yticks(range(len(order)), list(rows), fontsize="small")
    ax.yaxis.tick_right()
    ax.tick_params(length=0)
    ax.set(xlim=(-0.7 - 0.15 * width, width - 0.5), ylim=(len(order) - 0.5, -0.5))
    ax.spines[:].set_visible(False)
    key = ax.inset_axes((0.15, 1.0 + 0.3 / len(order), 0.25, 0.4 / len(order)))
    ax.figure.colorbar(image, key, location="top", ticks=[0, 1]).set_ticklabels(["low", "high"])
    return ax


def heatmap_size(model: ClusterModel) -> tuple[float, float]:
    """In inches."""
    rows, markers = min(len(model.names), MOST_CLUSTERS), len(model.preparation.markers)
    return min(4.5 + 0.46 * markers, 24), 1.7 + 0.22 * rows


def _brief(value: float) -> str:
    if abs(value) >= 995:
        return str(EngFormatter(sep="")(float(f"{value:.2g}")))
    return f"{value:.0f}" if abs(value) >= 10 else f"{round(value, 1) + 0.0:.1f}"


def clusters(
    model: Clusterer, sample: Events, pair: tuple[str, str] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw a sample's events in their clusters' colours. For many clusters, `cluster` is clearer.

    Parameters
    ----------
    model
        A fitted `Floptics`.
    sample
        A Sample, array, DataFrame or AnnData.
    pair
        Two markers; by default those in which the clusters differ most.
    ax
        Where to draw; by default on a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> tube = cs.datasets.cytokine_tube(1, "SEB", events=2_000).sample
    >>> _ = cs.plot.clusters(cs.Floptics().fit(tube), tube, ("CD4", "CD8"))
    """
    found = fitted(model)
    (events, labels, _), ax = sample_dots(found, sample, 0), axes(ax)
    plane = Plane.around(found.preparation, *(pair or _pair_for_all(found)), events)
    colors, tagged = cluster_colors(found), list[Doubles]()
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
            name = found.names[k]
            text = str(k) if name == f"cluster_{k}" else literal(name, 16)
            ax.text(x, y, text, ha="center", va="center", bbox=tag, fontsize="small")
    plane.dress(ax)
    return ax


def _pair_for_all(model: ClusterModel) -> tuple[int, int]:
    """The two markers in which the clusters lie least on one another."""
    levels = levels_of(model, model.profiles.medians[:MOST_CLUSTERS])
    closeness = np.exp(-(((levels[:, None] - levels) / 0.25) ** 2)).T
    roots = np.sqrt(model.sizes[:MOST_CLUSTERS])
    pairs = list(combinations(range(levels.shape[1]), 2)) or [(0, 0)]
    return min(pairs, key=lambda pair: roots @ (closeness[pair[0]] * closeness[pair[1]]) @ roots)
