"""Samples' events: histograms, densities, and a population among its neighbours."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from numpy.typing import ArrayLike

from cytosift._parallel.mapping import map_samples
from cytosift._util.arrays import Floats
from cytosift._util.sampling import SUBSAMPLE_EVENTS, subsample_rows
from cytosift.clustering.inputs import Events
from cytosift.cohort.cohort import Cohort, Sources
from cytosift.cohort.groups import group_labels
from cytosift.data.conversion import as_sample
from cytosift.gating.ensemble import GateEnsemble
from cytosift.gating.populations import resolve
from cytosift.plot.axis import Axis, Plane
from cytosift.plot.colors import PALE, RED, opacity, palette
from cytosift.plot.style import axes, legend, literal
from cytosift.plot.view import Kind, PopulationView, ScoredEvents
from cytosift.prepare.preparation import Preparation
from cytosift.similarity.hellinger import read_subsample

_PREDICTED = {
    Kind.CALLED: ("called", RED),
    Kind.NEAR: ("near the gate", "#6b7581"),
    Kind.OTHER: ("alike in other markers", PALE),
}
_DENSITY_BINS = 150
_DENSITY_EVENTS, _MOST_DOTS = 500_000, 20_000


def histograms(
    samples: Sources,
    marker: str,
    by: str | None = None,
    *,
    transform: str | float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One marker's histogram in every sample, overlaid, and coloured by a metadata column.

    Parameters
    ----------
    samples
        A `Cohort`, a list of Samples or arrays, or the path of a sheet or folder.
    marker
        Its name.
    by
        A metadata column.
    transform
        As for `GateEnsemble`.
    ax
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> tubes = [cs.datasets.cytokine_tube(k, "SEB", events=1_000).sample for k in (1, 2, 3)]
    >>> ax = cs.plot.histograms(tubes, "CD4", by="donor")
    """
    cohort = Cohort.of(samples)
    headers = cohort.headers(gates=False)
    metadata = pd.DataFrame([dict(header.metadata) for header in headers])
    labels = [""] * len(cohort) if by is None else list(group_labels(metadata, by))
    preparation = Preparation.plan(headers, [marker], transform)
    work = partial(read_subsample, preparation, 0, SUBSAMPLE_EVENTS)
    subsamples = list(map_samples(work, cohort.entries, "Reading"))
    axis = Axis.around(
        preparation, 0, np.concatenate([subsample[:1000] for subsample in subsamples])
    )
    colors, ax = palette(labels), axes(ax)
    curves = [np.column_stack([axis.values(x), y]) for x, y in map(axis.histogram, subsamples)]
    style: dict[str, Any] = {"linewidths": 1, "alpha": opacity(len(curves))}
    ax.add_collection(LineCollection(curves, colors=[colors[k] for k in labels], **style), False)
    axis.dress(ax, "x")
    ax.set(ylim=(0, 1.05 * np.max(curves, axis=(0, 1))[1]), ylabel="% of events")
    if by is not None:
        legend(ax, colors, by)
    return ax


def density(
    sample: Events,
    x: str,
    y: str,
    highlight: Mapping[str, ArrayLike] | None = None,
    *,
    transform: str | float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A sample's density in two markers, with some populations' events on top.

    Parameters
    ----------
    sample
        A Sample, or a DataFrame, AnnData or array of events.
    x, y
        The two markers.
    highlight
        Population name to mask, such as `sample.gates` or `result.masks`.
    transform
        As for `GateEnsemble`.
    ax
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> sample = cs.datasets.cytokine_tube(1, "SEB", events=2_000).sample
    >>> ax = cs.plot.density(sample, "CD4", "CD8", {"T": sample.gates["CD3"]})
    """
    sample = as_sample(sample)
    preparation = Preparation.plan([sample.header], list(dict.fromkeys([x, y])), transform)
    events = preparation.apply(sample, subsample_rows(len(sample.events), 0, _DENSITY_EVENTS))
    marked = {}
    for name, mask in sample.checked(highlight or {}).items():
        rows = np.flatnonzero(mask)
        marked[name] = preparation.apply(sample, rows[subsample_rows(len(rows), 0, _MOST_DOTS)])
    plane = Plane.around(preparation, 0, len(preparation.markers) - 1, events, *marked.values())
    colors, ax = palette(marked), axes(ax)
    draw_density(ax, plane, events)
    for name in sorted(marked, key=lambda name: -len(marked[name])):
        plane.scatter(ax, marked[name], 6, color=colors[name])
    if marked:
        legend(ax, colors)
    ax.set_title(literal(sample.name, 48))
    return ax


def draw_density(ax: Axes, plane: Plane, events: Floats, darkest: str = "#2b3038") -> None:
    edges = np.linspace(0, 1, _DENSITY_BINS + 1)
    heights = np.histogram2d(plane.y.shares(events), plane.x.shares(events), [edges, edges])[0]
    ax.pcolormesh(
        plane.x.values(edges),
        plane.y.values(edges),
        heights,
        norm=LogNorm(1, max(2, heights.max())),
        cmap=LinearSegmentedColormap.from_list("density", ["#e4e7eb", darkest]),
        rasterized=True,
    )
    plane.dress(ax)


def best_pairs(model: GateEnsemble, sample: Events, name: str) -> list[tuple[str, str]]:
    """The pairs of markers that best part a predicted population from the rest, best first.

    Parameters
    ----------
    model
        A fitted model.
    sample
        A Sample, or a DataFrame, AnnData or array of events.
    name
        One of the model's populations.

    Returns
    -------
    list of (str, str)

    Examples
    --------
    >>> sample = cs.datasets.cytokine_tube(1, "SEB", events=2_000).sample
    >>> model = cs.GateEnsemble(["CD4"]).fit([sample])
    >>> len(cs.plot.best_pairs(model, sample, "CD4"))
    2
    """
    view, _ = _viewed(model, sample, resolve(name, model.populations_))
    return [(plane.x.marker, plane.y.marker) for plane in view.planes]


def population(
    model: GateEnsemble,
    sample: Events,
    name: str,
    pair: tuple[str, str] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """A predicted population among the events that are near its gate or alike in other markers.

    Parameters
    ----------
    model
        A fitted model.
    sample
        A Sample, or a DataFrame, AnnData or array of events.
    name
        One of the model's populations.
    pair
        Two of the model's markers; by default the first of `best_pairs`.
    ax
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> sample = cs.datasets.cytokine_tube(1, "SEB", events=2_000).sample
    >>> model = cs.GateEnsemble(["CD4"]).fit([sample])
    >>> ax = cs.plot.population(model, sample, "CD4")
    """
    name = resolve(name, model.populations_)
    view, scored = _viewed(model, sample, name)
    plane = view.planes[0]
    if pair is not None:
        called = scored.events[scored.kinds == Kind.CALLED]
        plane = Plane.around(plane.x.preparation, *pair, scored.events, called)
    scored, ax = view.among_neighbors(scored, plane), axes(ax)
    for kind, (_, color) in reversed(_PREDICTED.items()):
        plane.scatter(ax, scored.events[scored.kinds == kind], (3, 6, 12)[kind - 1], color=color)
    plane.dress(ax)
    legend(ax, dict(_PREDICTED.values()))
    ax.set_title(literal(name, 48))
    return ax


def _viewed(model: GateEnsemble, sample: Events, name: str) -> tuple[PopulationView, ScoredEvents]:
    sample = as_sample(sample)
    result = model.predict(sample, populations=[name])
    preparation = model.preparation_for(sample.header)
    scored = ScoredEvents.of(preparation, sample, result.scores_of(name))
    return PopulationView.of(preparation, scored), scored
