"""A comparison: its divergences, how well they tell groups apart, and where two groups differ."""

import numpy as np
from matplotlib.axes import Axes

from cytosift._util.names import listing
from cytosift._util.sampling import evenly_spaced
from cytosift.cohort.groups import group_labels
from cytosift.errors import SettingError
from cytosift.plot.colors import BLUE, GREY, PALE, RED, palette
from cytosift.plot.comparison_layout import (
    DIVERGENCE,
    MOST_MARKERS,
    MOST_SAMPLES,
    Matrix,
    changed_events,
    roc_curves,
)
from cytosift.plot.events import draw_density
from cytosift.plot.style import axes, legend, literal
from cytosift.similarity.comparison import Comparison
from cytosift.similarity.difference import Difference


def divergence_matrix(
    comparison: Comparison, by: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """The divergences with like samples together, each batch outlined, and `by` in colours above.

    Of more than 500 samples, 500 are drawn.

    Parameters
    ----------
    comparison
        The result of `compare`.
    by
        A metadata column.
    ax
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> tubes = [cs.datasets.cytokine_tube(k, "SEB", events=1_000).sample for k in (1, 2, 3)]
    >>> comparison = cs.compare(tubes)
    >>> ax = cs.plot.divergence_matrix(comparison, by="donor")
    """
    matrix, order, names, top, batches = Matrix.of(comparison)
    count, ax = len(order), axes(ax)
    image = ax.imshow(matrix, "Blues_r", vmin=0, vmax=top, interpolation="nearest")
    ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.03, 0.4)), label="Squared\nHellinger")
    for first, last in batches:
        a, b = first - 0.5, last + 0.5
        ax.plot([a, b, b, a, a], [a, a, b, b, a], color=RED, linewidth=1, clip_on=False)
    names = [literal(name, 24) for name in names]
    ax.set_yticks(range(len(names)), names, fontsize="small" if count <= 24 else "x-small")
    ax.set(xticks=[], xlim=(-0.5, count - 0.5), ylim=(count - 0.5, -0.5))
    ax.spines[:].set_visible(False)
    if by is not None:
        labels = group_labels(comparison.samples, by)
        colors, height = palette(labels), 0.035 * count
        fills = [colors[label] for label in labels[order]]
        ax.bar(range(count), -height, 1, -0.5 - height / 3, color=fills, linewidth=0)
        ax.set_ylim(top=-0.5 - 1.4 * height)
        legend(ax, colors, by)
    return ax


def sorted_divergence(
    comparison: Comparison,
    sample: str | None = None,
    by: str | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """One sample's divergences from the others, in order, with those that share its `by` marked.

    With no `sample`, it is the mean curve of all samples.

    Parameters
    ----------
    comparison
        The result of `compare`.
    sample
        A sample's name.
    by
        A metadata column.
    ax
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> tubes = [cs.datasets.cytokine_tube(k, "SEB", events=1_000).sample for k in (1, 2, 3)]
    >>> comparison = cs.compare(tubes)
    >>> ax = cs.plot.sorted_divergence(comparison, "D01_SEB")
    """
    names, matrix = list(comparison.batches.index), comparison.divergences.to_numpy()
    if sample is not None and sample not in names:
        raise SettingError(f"There is no sample {sample!r}. There are {listing(names)}.")
    ranks, ax = np.arange(1, len(names)), axes(ax)
    ax.set(xlabel="Other samples, nearest first", ylabel=DIVERGENCE)
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    if sample is None:
        ax.plot(ranks, np.sort(matrix[evenly_spaced(len(names), MOST_SAMPLES)])[:, 1:].mean(axis=0))
        ax.set(title="Mean of all samples", ylim=(0, None))
        return ax
    own = names.index(sample)
    order = np.argsort(matrix[own], kind="stable")
    order = order[order != own]
    ax.plot(ranks, matrix[own, order], color=GREY, marker="." * (len(ranks) < 100), linewidth=1)
    if by is not None:
        labels = group_labels(comparison.samples, by)
        same = labels[order] == labels[own]
        ax.scatter(ranks[same], matrix[own, order[same]], color=RED, s=22, zorder=3)
        ax.legend(ax.collections[-1:], [f"same {literal(by)}"], frameon=False, loc="lower right")
    ax.set(title=literal(sample, 40), ylim=(0, None))
    return ax


def roc(comparison: Comparison, by: str | None = None, *, ax: Axes | None = None) -> Axes:
    """How well low divergence finds samples with the same `by`; by default the best columns.

    Parameters
    ----------
    comparison
        The result of `compare`.
    by
        A metadata column.
    ax
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> tubes = [cs.datasets.cytokine_tube(k, "SEB", events=1_000).sample for k in (1, 2, 3)]
    >>> comparison = cs.compare(tubes)
    >>> ax = cs.plot.roc(comparison)
    """
    curves, ax = roc_curves(comparison, by), axes(ax)
    ax.plot([0, 1], [0, 1], color=PALE, linestyle="--", linewidth=1)
    for (label, curve), color in zip(curves, palette(range(len(curves))).values(), strict=True):
        ax.plot(*curve, color=color, label=literal(label), clip_on=False)
    if curves:
        ax.legend(loc="lower right", fontsize="small", edgecolor="none")
    ax.set(xlabel="False positive rate", ylabel="True positive rate", xlim=(0, 1), ylim=(0, 1))
    return ax


def marker_ranks(found: Difference, *, ax: Axes | None = None) -> Axes:
    """The twelve markers that carry most of a difference: alone, and given all the others.

    Parameters
    ----------
    found
        The result of `Comparison.difference`.
    ax
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> tubes = [cs.datasets.cytokine_tube(k, "SEB", events=1_000).sample for k in (1, 2, 3)]
    >>> comparison = cs.compare(tubes)
    >>> found = comparison.difference("D01_SEB", "D02_SEB")
    >>> ax = cs.plot.marker_ranks(found)
    """
    table, ax = found.markers[:MOST_MARKERS], axes(ax)
    places = np.arange(len(table))
    ax.barh(places - 0.19, table["alone"], 0.38, color=GREY, label="alone")
    ax.barh(places + 0.19, table["given_others"], 0.38, color=PALE, label="given the others")
    ax.set_yticks(places, [literal(marker, 20) for marker in table["marker"]])
    ax.set(xlabel=DIVERGENCE, ylim=(len(table) - 0.4, -0.6), xlim=(0, max(ax.get_xlim()[1], 0.01)))
    ax.locator_params(axis="x", nbins=4)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, fontsize="small")
    return ax


def difference(
    found: Difference, pair: tuple[str, str] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Regions of gain and loss over the density of both sides, by default in the best pair.

    Regions are found in all markers, so they show even where other events hide them in this pair.

    Parameters
    ----------
    found
        The result of `Comparison.difference`.
    pair
        Two markers.
    ax
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> tubes = [cs.datasets.cytokine_tube(k, "SEB", events=1_000).sample for k in (1, 2, 3)]
    >>> comparison = cs.compare(tubes)
    >>> found = comparison.difference("D01_SEB", "D02_SEB")
    >>> ax = cs.plot.difference(found, ("CD4", "CD8"))
    """
    (plane, events, is_first), ax = changed_events(found, pair), axes(ax)
    draw_density(ax, plane, found.events, darkest="#9aa1ab")
    plane.scatter(ax, events, 3.5, c=list(np.where(is_first, RED, BLUE)), alpha=0.8)
    dots = [ax.scatter([], [], s=20, color=color) for color in (RED, BLUE)]
    ax.legend(
        dots,
        [f"more in {literal(name, 28)}" for name in found.names],
        loc="lower left",
        bbox_to_anchor=(0, 1),
        frameon=False,
        fontsize="small",
        handletextpad=0,
        labelspacing=0.1,
        borderaxespad=0,
    )
    return ax
