"""A fitted clustering: its clusters' markers and events, its bins, and its reachability plot."""

from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection
from matplotlib.colors import to_rgba_array

from cytosift._util.arrays import Doubles
from cytosift._util.names import listing, population_key
from cytosift.clustering.clusterer import Clusterer
from cytosift.clustering.inputs import Events, one_sample
from cytosift.clustering.model import ClusterModel
from cytosift.errors import DataError, ModelError, SettingError
from cytosift.plot.axis import Plane, column_of
from cytosift.plot.cluster_events import MEMBER_DOTS, Dots
from cytosift.plot.cluster_layout import (
    MOST_CLUSTERS,
    BinMap,
    Heatmap,
    Reachability,
    cluster_colors,
    levels_of,
    title,
)
from cytosift.plot.colors import BLUE, DISC, GREY, PALE
from cytosift.plot.style import axes, label_categories, literal
from cytosift.plot.text import brief

_DOTS, _TAG_ROOM = 15_000, 0.065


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
    found, ax = _fitted(model), axes(ax)
    bars, labels, top, bins = Reachability.of(found, model.eps_)
    colors = to_rgba_array(cluster_colors(found))[labels]
    picture = np.where(np.linspace(0, top, 300)[:, None, None] < bars[:, None], colors, 0.0)
    ax.imshow(picture, origin="lower", aspect="auto", extent=(0, bins, 0, top))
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
    found = _fitted(model)
    titles, levels, numbers, links = Heatmap.of(found)
    rows, width = max(len(levels), 1), levels.shape[1]
    ax = axes(ax, (min(4.5 + 0.46 * width, 24), 1.7 + 0.22 * rows))
    links = links * [-0.15 * width, 1] - [0.6, 0]
    ax.add_collection(LineCollection(list(links), colors=GREY, linewidths=0.8))
    image = ax.imshow(levels, "viridis", vmin=0, vmax=1, aspect="auto", interpolation="none")
    for i, j, median in numbers:
        style = {"color": "black" if levels[i, j] > 0.6 else "white", "fontsize": 7}
        ax.text(j, i, brief(median), style, ha="center", va="center", in_layout=False)
    label_categories(ax, found.preparation.markers)
    ax.set_yticks(range(len(titles)), [literal(text, 64) for text in titles], fontsize="small")
    ax.yaxis.tick_right()
    ax.tick_params(length=0)
    ax.set(xlim=(-0.7 - 0.15 * width, width - 0.5), ylim=(rows - 0.5, -0.5))
    ax.spines[:].set_visible(False)
    key = ax.inset_axes((0.15, 1.0 + 0.3 / rows, 0.25, 0.4 / rows))
    ax.figure.colorbar(image, key, location="top", ticks=[0, 1]).set_ticklabels(["low", "high"])
    return ax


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
    found, ax = _fitted(model), axes(ax, (6.5, 6))
    ax.set_axis_off()
    if (drawn := BinMap.of(found)) is None:
        return ax
    ax.add_collection(LineCollection(list(drawn.links), colors=PALE, zorder=0))
    widths, (x, y) = 2 * drawn.radii, drawn.places.T
    style = {"facecolors": DISC, "edgecolors": PALE, "offset_transform": ax.transData}
    discs = EllipseCollection(widths, widths, 0, units="xy", offsets=drawn.centres, **style)
    ax.add_collection(discs)
    if marker is None:
        colors = to_rgba_array(cluster_colors(found))[drawn.labels]
        ax.scatter(x, y, drawn.areas, colors, linewidths=0, rasterized=True)
    else:
        j = column_of(found.preparation, marker)
        dots = ax.scatter(x, y, drawn.areas, drawn.levels[:, j], vmin=0, vmax=1, linewidths=0)
        name = literal(found.preparation.markers[j])
        key = ax.figure.colorbar(dots, ax=ax, ticks=[0, 1], shrink=0.4, label=name)
        key.set_ticklabels(["low", "high"])
    tag = {"boxstyle": "round,pad=0.12", "facecolor": "white", "edgecolor": PALE}
    for k, (x, y) in enumerate(drawn.centres):
        ax.text(x, y + drawn.radii[k], str(k), ha="center", va="center", fontsize="small", bbox=tag)
    ax.update_datalim(drawn.corners)
    ax.set_aspect("equal")
    ax.autoscale_view()
    return ax


def cluster(
    model: Clusterer,
    sample: Events,
    which: int | str,
    pair: tuple[str, str] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw one cluster of a sample in colour, over the other events in grey.

    Parameters
    ----------
    model
        A fitted `Floptics`.
    sample
        A Sample, array, DataFrame or AnnData. Its values are drawn as they were measured.
    which
        A cluster's number, or a name.
    pair
        Two markers; by default those that set the cluster apart best.
    ax
        Where to draw; by default on a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> tube = cs.datasets.cytokine_tube(1, "SEB", events=2_000).sample
    >>> _ = cs.plot.cluster(cs.Floptics().fit(tube), tube, 1)
    """
    found = _fitted(model)
    key = population_key(str(which))
    numbers = [k for k, name in enumerate(found.names) if key in (str(k), population_key(name))]
    if not numbers:
        raise SettingError(
            f"There is no cluster {which!r}. Choose among: {listing(found.populations)}."
        )
    plane, members, others = _sample_dots(found, sample, MEMBER_DOTS).split(found, numbers, pair)
    ax = axes(ax)
    plane.scatter(ax, others, 1.5, color=PALE)
    plane.scatter(ax, members, 2 if len(members) > 200 else 6, color=BLUE)
    plane.dress(ax)
    name = literal(
        title(found, numbers[0], 42) if len(numbers) == 1 else found.names[numbers[0]], 42
    )
    ax.set_title(name if len(members) else f"{name} (no events)", fontsize=7.5)
    return ax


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
    found = _fitted(model)
    (events, labels, _), ax = _sample_dots(found, sample, 0), axes(ax)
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


def _sample_dots(model: ClusterModel, sample: Events, members: int) -> Dots:
    one = one_sample(sample)
    dots = Dots.of(model, one, _DOTS, members)
    if not len(dots.events):
        raise DataError(f"{one.source} has no events in {model.parent.name!r}. Draw another.")
    return dots


def _fitted(model: Clusterer) -> ClusterModel:
    if not isinstance(model, Clusterer) or not hasattr(model, "model_"):
        raise ModelError("Give a Floptics that has been fitted.")
    return model.model_


def _pair_for_all(model: ClusterModel) -> tuple[int, int]:
    """The two markers in which the clusters lie least on one another."""
    levels = levels_of(model, model.profiles.medians[:MOST_CLUSTERS])
    closeness = np.exp(-(((levels[:, None] - levels) / 0.25) ** 2)).T
    roots = np.sqrt(model.sizes[:MOST_CLUSTERS])
    pairs = list(combinations(range(levels.shape[1]), 2)) or [(0, 0)]
    return min(pairs, key=lambda pair: roots @ (closeness[pair[0]] * closeness[pair[1]]) @ roots)
