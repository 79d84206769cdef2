"""A comparison: its divergences, how well they tell groups apart, and where two groups differ."""

import numpy as np
from matplotlib.axes import Axes

from cytosift._util.names import listing
from cytosift._util.sampling import evenly_spaced
from cytosift.cohort.groups import group_labels
from cytosift.errors import SettingError
from cytosift.plot.axis import Plane
from cytosift.plot.events import draw_density
from cytosift.plot.style import BLUE, GREY, PALE, RED, axes, legend, literal, palette
from cytosift.similarity.comparison import Comparison
from cytosift.similarity.difference import Difference

_DIVERGENCE = "Squared Hellinger distance"
_MOST_CELLS, _MOST_NAMES, _MOST_MARKERS, _MOST_DOTS = 500, 40, 12, 3_000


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
    order = comparison.order[evenly_spaced(len(comparison.order), _MOST_CELLS)]
    count, ax = len(order), axes(ax)
    matrix = comparison.divergences.to_numpy()[np.ix_(order, order)]
    # A scale that stretched to fit would make counting noise look like structure.
    top = max(0.2, matrix.max())
    image = ax.imshow(matrix, "Blues_r", vmin=0, vmax=top, interpolation="nearest")
    ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.03, 0.4)), label="Squared\nHellinger")
    batches = comparison.batches.to_numpy()[order]
    for batch in np.unique(batches[batches > 0]):
        a, b = np.flatnonzero(batches == batch)[[0, -1]] + [-0.5, 0.5]
        ax.plot([a, b, b, a, a], [a, a, b, b, a], color=RED, linewidth=1, clip_on=False)
    names = [literal(name, 24) for name in comparison.batches.index[order]] * (count <= _MOST_NAMES)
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
    ax.set(xlabel="Other samples, nearest first", ylabel=_DIVERGENCE)
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    if sample is None:
        ax.plot(ranks, np.sort(matrix[evenly_spaced(len(names), _MOST_CELLS)])[:, 1:].mean(axis=0))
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
    columns, ax = list(comparison.auc["column"][:5]) if by is None else [by], axes(ax)
    areas = {str(c).casefold(): a for c, a in comparison.auc[["column", "auc"]].to_numpy()}
    ax.plot([0, 1], [0, 1], color=PALE, linestyle="--", linewidth=1)
    for column, color in palette(columns).items():
        curve = comparison.roc(column).to_numpy().T
        area = areas.get(column.casefold(), np.nan)
        label = literal(column, 20) + ("" if np.isnan(area) else f", AUC {area:.2f}")
        ax.plot(*curve, color=color, label=label, clip_on=False)
    if columns:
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
    table, ax = found.markers[:_MOST_MARKERS], axes(ax)
    places = np.arange(len(table))
    ax.barh(places - 0.19, table["alone"], 0.38, color=GREY, label="alone")
    ax.barh(places + 0.19, table["given_others"], 0.38, color=PALE, label="given the others")
    ax.set_yticks(places, [literal(marker, 20) for marker in table["marker"]])
    ax.set(xlabel=_DIVERGENCE, ylim=(len(table) - 0.4, -0.6), xlim=(0, max(ax.get_xlim()[1], 0.01)))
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
    if pair is None:
        best = found.pairs if len(found.pairs) else found.markers[["marker", "marker"]]
        pair = str(best.iat[0, 0]), str(best.iat[0, 1])
    surplus, rng = found.surplus(), np.random.default_rng(0)
    rows = np.flatnonzero(rng.random(len(surplus)) < surplus**2)
    rows = rng.permutation(rows)[:_MOST_DOTS]
    plane, ax = Plane.around(found.preparation, *pair, found.events, found.events[rows]), axes(ax)
    draw_density(ax, plane, found.events, darkest="#9aa1ab")
    colors = np.where(rows < len(surplus) // 2, RED, BLUE)
    plane.scatter(ax, found.events[rows], 3.5, c=list(colors), alpha=0.8)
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
