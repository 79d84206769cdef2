"""One cluster's events among a sample's others, and what all plots of clusters share."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from cytosift._util.arrays import Doubles, Floats, Labels, Mask
from cytosift._util.names import listing, population_key
from cytosift._util.sampling import subsample_rows
from cytosift.clustering.clusterer import Clusterer
from cytosift.clustering.inputs import Events, one_sample
from cytosift.clustering.model import ClusterModel
from cytosift.clustering.pool import prepared
from cytosift.data.sample import Sample
from cytosift.errors import DataError, ModelError, SettingError
from cytosift.plot.axis import Plane
from cytosift.plot.style import BLUE, PALE, axes, literal, palette

MOST_CLUSTERS = 60
_DOTS, _MEMBER_DOTS, _CANDIDATES = 15_000, 1_500, 6


class Dots(NamedTuple):
    """Prepared events and their clusters. Those that are not `fair` fill up small clusters."""

    events: Floats
    clusters: Labels
    fair: Mask

    @classmethod
    def of(
        cls, model: ClusterModel, sample: Sample, size: int, members: int, aligned: bool = False
    ) -> "Dots":
        """A fair draw of `size` events, and up to so many `members` of each cluster."""
        rows = model.parent.rows(sample)
        clusters, moves = model.clusters(sample, rows)
        fair = np.zeros(len(clusters), bool)
        fair[subsample_rows(len(clusters), 0, size)] = True
        chances = members / np.bincount(clusters + 1).clip(1)[clusters + 1]
        kept = np.flatnonzero(fair | (np.random.default_rng(0).random(len(clusters)) < chances))
        events = prepared(sample, model.preparation, kept if rows is None else rows[kept])
        return cls(model.aligned(events, moves) if aligned else events, clusters[kept], fair[kept])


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
    found = fitted(model)
    key = population_key(str(which))
    numbers = [k for k, name in enumerate(found.names) if key in (str(k), population_key(name))]
    if not numbers:
        raise SettingError(
            f"There is no cluster {which!r}. Choose among: {listing(found.populations)}."
        )
    dots, ax = sample_dots(found, sample, _MEMBER_DOTS), axes(ax)
    draw_cluster(ax, found, dots, numbers, pair)
    return ax


def draw_cluster(
    ax: Axes,
    model: ClusterModel,
    dots: Dots,
    numbers: Sequence[int],
    pair: tuple[str, str] | None = None,
) -> None:
    inside = np.isin(dots.clusters, numbers)
    members, others = dots.events[inside], dots.events[dots.fair & ~inside]
    members = members[:: len(members) // _MEMBER_DOTS + 1]
    plane = Plane.around(model.preparation, *(pair or _best_pair(members, others)), members, others)
    plane.scatter(ax, others, 1.5, color=PALE)
    plane.scatter(ax, members, 2 if len(members) > 200 else 6, color=BLUE)
    plane.dress(ax)
    name = title(model, numbers[0], 42) if len(numbers) == 1 else literal(model.names[numbers[0]])
    ax.set_title(name if len(members) else f"{name} (no events)", fontsize=7.5)


def sample_dots(model: ClusterModel, sample: Events, members: int) -> Dots:
    one = one_sample(sample)
    dots = Dots.of(model, one, _DOTS, members)
    if not len(dots.events):
        raise DataError(f"{one.source} has no events in {model.parent.name!r}. Draw another.")
    return dots


def _best_pair(members: Floats, others: Floats) -> tuple[int, int]:
    """The two markers in which the other events lie least among the members."""
    last = members.shape[1] - 1
    if not len(members) or not len(others) or last < 2:
        return 0, min(1, last)
    low, middle, high = np.quantile(members, [0.16, 0.5, 0.84], axis=0)
    spreads = high - low + 0.1 * others.std(axis=0) + 1e-9
    closeness = 1 / (1 + ((others - middle) / spreads) ** 4)
    telling = np.argsort(closeness.sum(axis=0), kind="stable")[:_CANDIDATES].tolist()
    x, y = min(combinations(telling, 2), key=lambda p: closeness[:, p[0]] @ closeness[:, p[1]])
    return x, y


def fitted(model: Clusterer) -> ClusterModel:
    if not isinstance(model, Clusterer) or not hasattr(model, "model_"):
        raise ModelError("Give a Floptics that has been fitted.")
    return model.model_


def cluster_colors(model: ClusterModel) -> Doubles:
    """A row per cluster, and a last one for noise. Clusters of one name share a colour."""
    colors = palette(model.names)
    return to_rgba_array([*(colors[name] for name in model.names), PALE])


def title(model: ClusterModel, k: int, longest: int) -> str:
    """A cluster's number, with its name or else its phenotype."""
    name = model.names[k]
    return literal(f"{k}: {model.phenotypes[k] if name == f'cluster_{k}' else name}", longest)


def levels_of(model: ClusterModel, values: Floats) -> Doubles:
    """Prepared values from 0 to 1, from the lowest large cluster to the brightest events."""
    medians = model.profiles.medians
    # A few events far below zero would otherwise make every negative look dim.
    low = medians[model.sizes >= 0.01 * model.sizes.max(initial=0)].min(axis=0, initial=np.inf)
    high = np.vstack([medians, model.scale.high]).max(axis=0)
    levels: Doubles = ((values - low) / np.maximum(high - low, 1e-9)).clip(0, 1)
    return levels


def sized(ax: Axes | None, size: tuple[float, float]) -> Axes:
    drawn = axes(ax)
    if ax is None:
        drawn.figure.set_size_inches(size)  # type: ignore[union-attr]
    return drawn
