"""Where the plots of a clustering put its clusters and bins, for Matplotlib and the report."""

from typing import NamedTuple

import numpy as np
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from cytosift._util.arrays import Doubles, Floats, Indices, Labels
from cytosift._util.sampling import evenly_spaced
from cytosift.clustering.model import ClusterModel
from cytosift.plot.colors import PALE, palette
from cytosift.plot.text import shortened

MOST_CLUSTERS = 60
_MOST_NUMBERS, _MOST_BARS = 1_500, 1_500
_MOST_BINS, _MAP_STEPS = 3_000, 150


def cluster_colors(model: ClusterModel) -> list[str]:
    """One per cluster, and a last one for noise. Clusters of one name share a colour."""
    colors = palette(model.names)
    return [*(colors[name] for name in model.names), PALE]


def title(model: ClusterModel, k: int, longest: int) -> str:
    """A cluster's number, with its name or else its phenotype."""
    name, phenotype = model.names[k], model.phenotypes[k]
    return shortened(f"{k}: {phenotype if phenotype and name == f'cluster_{k}' else name}", longest)


def levels_of(model: ClusterModel, values: Floats) -> Doubles:
    """Prepared values from 0 to 1, from the lowest large cluster to the brightest events."""
    medians = model.profiles.medians
    # A few events far below zero would otherwise make every negative look dim.
    low = medians[model.sizes >= 0.01 * model.sizes.max(initial=0)].min(axis=0, initial=np.inf)
    high = np.vstack([medians, model.scale.high]).max(axis=0)
    levels: Doubles = ((values - low) / np.maximum(high - low, 1e-9)).clip(0, 1)
    return levels


class Heatmap(NamedTuple):
    """The largest clusters, with like ones together.

    Attributes
    ----------
    titles, levels
        A row for each, with its markers from 0 to 1.
    numbers
        The row, column and median of each cell, unless they are too many to read.
    links
        (links, 4, 2): the corners of the dendrogram, each a height from 0 to 1 and a row.
    """

    titles: list[str]
    levels: Doubles
    numbers: list[tuple[int, int, float]]
    links: Doubles

    @classmethod
    def of(cls, model: ClusterModel) -> "Heatmap":
        levels, percents = levels_of(model, model.profiles.medians[:MOST_CLUSTERS]), model.percents
        order, links = _dendrogram(levels)
        links[..., 0] /= links[..., 0].max(initial=0) or 1
        titles = [f"{title(model, k, 48)}  ({percents[k]:.2g}%)" for k in order]
        cells = np.ndenumerate(model.medians[order]) if levels.size <= _MOST_NUMBERS else ()
        return cls(titles, levels[order], [(i, j, float(m)) for (i, j), m in cells], links)


def _dendrogram(points: Doubles) -> tuple[list[int], Doubles]:
    """The leaves and links of average linkage."""
    if len(points) < 2:
        return list(range(len(points))), np.zeros((0, 4, 2))
    tree = hierarchy.linkage(points, "average", optimal_ordering=True)
    drawn = hierarchy.dendrogram(tree, no_plot=True)
    # SciPy puts its leaves at 5, 15, 25 and so on.
    return drawn["leaves"], np.dstack([drawn["dcoord"], np.array(drawn["icoord"]) / 10 - 0.5])


class Reachability(NamedTuple):
    """Bars up to `top`, each in a cluster, that together stand for `bins` bins."""

    heights: Doubles
    labels: Labels
    top: float
    bins: int

    @classmethod
    def of(cls, model: ClusterModel, eps: float | None) -> "Reachability":
        bins = model.grid.bins
        heights = bins.reachability[bins.ordering].astype(np.float64)
        finite = heights[np.isfinite(heights)]
        top = max(1.3 * np.quantile(finite, 0.99) if len(finite) else 1, 1.2 * (eps or 0)) or 1
        # Where bins outnumber pixels, a bar is as high as the highest that it stands for.
        starts = evenly_spaced(len(heights), _MOST_BARS)
        bars = np.maximum.reduceat(np.minimum(heights, top), starts)
        return cls(bars, bins.labels[bins.ordering][starts], float(top), len(heights))


class BinMap(NamedTuple):
    """A disc for each of the largest clusters, so that none hides another, and its bins on it.

    Attributes
    ----------
    centres, radii
        Of the discs.
    links
        (links, 2, 2): the ends of the lines that join the discs by the shortest tree.
    places, areas, labels, levels
        Of the bins: areas in square points, and markers from 0 to 1.
    """

    centres: Doubles
    radii: Doubles
    links: Doubles
    places: Doubles
    areas: Doubles
    labels: Labels
    levels: Doubles

    @classmethod
    def of(cls, model: ClusterModel) -> "BinMap | None":
        """None if all bins are noise."""
        every = model.grid.bins
        bins = np.flatnonzero((every.labels >= 0) & (every.labels < MOST_CLUSTERS))
        bins = bins[np.argsort(-every.counts[bins], kind="stable")][:_MOST_BINS]
        if not len(bins):
            return None
        labels, counts = every.labels[bins], every.counts[bins]
        levels = levels_of(model, model.grid.centres[bins])
        middles = levels_of(model, model.profiles.quartiles[1, :MOST_CLUSTERS])
        radii = np.sqrt(np.bincount(labels, minlength=len(middles)) + 0.012 * len(bins))
        distances = cdist(middles, middles)
        centres = _discs(_principal(middles), distances, radii)
        places = np.zeros((len(bins), 2))
        for k in set(labels.tolist()):
            own = _principal(levels[labels == k])
            places[labels == k] = centres[k] + 0.85 * radii[k] * _evenly_on_disc(own)
        areas = 4 + 9_000 / len(bins) * np.minimum(counts / max(counts.mean(), 1), 4) ** 0.5
        # A distance of zero would mean that there is no link.
        links = np.transpose(minimum_spanning_tree(distances + 1e-9).nonzero())
        return cls(centres, radii, centres[links], places, areas, labels, levels)

    @property
    def corners(self) -> Doubles:
        """The bottom left and the top right."""
        reach = 1.1 * self.radii[:, None]
        return np.array([(self.centres - reach).min(axis=0), (self.centres + reach).max(axis=0)])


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
