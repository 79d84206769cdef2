"""Gates as cytometrists draw them: on the parent's events, with outline, name and percentage."""

import math
from typing import Any, Literal

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap, ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Polygon
from matplotlib.transforms import Affine2D, Transform, blended_transform_factory
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from cytosift.clustering.inputs import Events
from cytosift.data.conversion import as_sample
from cytosift.errors import GateError, SettingError
from cytosift.gates.density import Density, cells_of, densities, plots_of
from cytosift.gates.grid import CHANNELS, GridAxis
from cytosift.gates.shapes import GatePath
from cytosift.gates.tree import GateTree
from cytosift.plot.colors import BACKGROUND, MEMBERS, PSEUDOCOLOR
from cytosift.plot.labels import labels
from cytosift.plot.outlines import outlines, parent_title
from cytosift.plot.style import literal
from cytosift.plot.text import significant
from cytosift.plot.ticks import grid_ticks

_PANEL_INCHES = 2.9
_ACROSS = {0.0: "left", 0.5: "center", 1.0: "right"}
_UP = {0.0: "bottom", 0.5: "center", 1.0: "top"}


def gate(sample: Events, tree: GateTree, name: str | GatePath, *, ax: Axes | None = None) -> Axes:
    """One gate on its parent's events, with its siblings on the same axes.

    A gate on one marker is drawn on a histogram. One with no shape is shown by its events, in red.

    Parameters
    ----------
    sample
        A Sample, or a DataFrame or AnnData of values in the gates' units.
    tree
        Its gates: `sample.gate_tree`, or `result.gate_tree` of a prediction.
    name
        The population's name or path.
    ax
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        Its data are in the instrument's units.

    Examples
    --------
    >>> sample = cs.datasets.cytokine_tube(1, "SEB", events=2_000).sample
    >>> cs.plot.gate(sample, sample.gate_tree, "CD4").get_xlabel()
    'CD4'
    """
    ((_, density),) = plots_of(as_sample(sample), _checked(tree), only=[tree[name].path])
    if ax is None:
        ax = pyplot.subplots(figsize=(3.6, 3.6), layout="constrained")[1]
    _draw(ax, density, tree)
    return ax


def strategy(sample: Events, tree: GateTree, *, columns: int = 4) -> Figure:
    """Every gate of a sample, a panel for each parent and pair of markers, from the top down.

    Parameters
    ----------
    sample, tree
        As for `gate`.
    columns
        The most panels in a row.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> sample = cs.datasets.cytokine_tube(1, "SEB", events=2_000).sample
    >>> figure = cs.plot.strategy(sample, sample.gate_tree)
    """
    if columns < 1:
        raise SettingError(f"columns is {columns!r}; give a whole number, 1 or more.")
    sample = as_sample(sample)
    found = densities(sample, _checked(tree))
    # Rows of about equal length.
    rows = math.ceil(len(found) / columns)
    columns = math.ceil(len(found) / rows)
    size = _PANEL_INCHES * columns, _PANEL_INCHES * rows + 0.3
    figure = pyplot.figure(figsize=size, layout="constrained")
    for number, density in enumerate(found, 1):
        _draw(figure.add_subplot(rows, columns, number), density, tree)
    figure.suptitle(literal(sample.name, 30 * columns), fontsize="medium", fontweight="bold")
    return figure


def _draw(ax: Axes, density: Density, tree: GateTree) -> None:
    """One plot of `densities`, with its gates."""
    if len(density.axes) == 2:
        _dots(ax, density.parent, _colors(*(BACKGROUND if density.members else PSEUDOCOLOR)))
        if density.members:
            _dots(ax, density.members, ListedColormap([MEMBERS]))
    else:
        _histogram(ax, density)
    for side, axis in zip(("x", "y"), density.axes, strict=False):
        _dress(ax, side, axis)  # type: ignore[arg-type]
    places = _places(ax)
    if len(density.axes) == 1:
        places = blended_transform_factory(places, Affine2D().scale(1 / CHANNELS) + ax.transAxes)
    drawn = outlines(density, tree)
    for outline, (x, y, across, up) in zip(drawn, labels(density, drawn), strict=True):
        if outline.points:
            line = Polygon(outline.points, fill=False, linewidth=1, transform=places, zorder=3)
            ax.add_artist(line)
        percent = f"{significant(100 * outline.count / density.events)}%" if density.events else ""
        ax.text(
            x,
            y,
            f"{literal(outline.title, 40)}\n{percent}",
            transform=places,
            clip_on=True,
            horizontalalignment=_ACROSS[across],
            verticalalignment=_UP[up],
            fontsize=7.5,
            bbox={"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.5},
            zorder=4,
        )
    title = f"{literal(parent_title(density, tree), 24)}, n = {density.events:,}"
    ax.set_title(title, fontsize="medium")
    ax.set_box_aspect(1)


def _checked(tree: object) -> GateTree:
    if not isinstance(tree, GateTree) or not tree.gates:
        raise GateError(
            "There are no gates to draw. Give `result.gate_tree` of a prediction, or "
            "`sample.gate_tree` of a sample from a workspace. For labels, use `plot.density`."
        )
    return tree


def _places(ax: Axes) -> Transform:
    """From places on the grid, as the axes' scales give them. It follows a change of limits."""
    return ax.transLimits + ax.transAxes


def _colors(*stops: str) -> Colormap:
    return LinearSegmentedColormap.from_list("density", stops)


def _shown(histogram: bytes) -> NDArray[np.int64]:
    x, y, counts = cells_of(histogram)
    table = np.zeros((CHANNELS, CHANNELS), np.int64)
    np.add.at(table, (y, x), counts)
    return table


def _dots(ax: Axes, histogram: bytes, colors: Colormap) -> None:
    """Each channel that holds an event is a dot, in the colour of the density around it."""
    table = _shown(histogram)
    events = max(table.sum(), 1)
    spread = float(np.clip(16 / events ** (1 / 6), 1.5, 6))
    # Events that are piled on an edge would take all the warm colours.
    inner = np.pad(table[1:-1, 1:-1], 1).astype(np.float64)
    peak = max(gaussian_filter(inner, spread).max(), 1 / spread**2)
    levels = (gaussian_filter(table.astype(np.float64), spread, mode="constant") / peak) ** 0.5
    # The image closes the gaps between dots on a large figure.
    image = np.ma.masked_where(table == 0, levels)
    style: dict[str, Any] = {"cmap": colors, "vmin": 0, "vmax": 1, "transform": _places(ax)}
    ax.imshow(image, origin="lower", extent=(0, CHANNELS, 0, CHANNELS), aspect="auto", **style)
    y, x = np.nonzero(table)
    order = np.argsort(levels[y, x], kind="stable")
    y, x = y[order], x[order]
    size = float(np.clip(28 / events ** (1 / 3), 0.9, 4))
    ax.scatter(x + 0.5, y + 0.5, size, levels[y, x], linewidths=0, rasterized=True, **style)


def _histogram(ax: Axes, density: Density) -> None:
    """Counts are on a log scale, so that rare events show."""
    edges = density.axes[0].values(np.arange(CHANNELS + 1))
    counts = _shown(density.parent)[0]
    ax.stairs(counts, edges, fill=True, color=BACKGROUND[0])
    ax.stairs(counts, edges, color=BACKGROUND[1], linewidth=0.6)
    if density.members:
        ax.stairs(_shown(density.members)[0], edges, fill=True, color=MEMBERS)
    ax.set(yscale="log", ylim=(0.5, 0.5 * (2 * max(counts.max(), 5)) ** 1.2), ylabel="Events")
    ax.tick_params(axis="y", labelsize="small")


def _dress(ax: Axes, side: Literal["x", "y"], axis: GridAxis) -> None:
    major, minor = grid_ticks(axis)

    def places(values: Any) -> Any:
        return axis.places(values).clip(-1e5, 1e5)

    getattr(ax, f"set_{side}scale")("function", functions=(places, axis.values))
    own = ax.xaxis if side == "x" else ax.yaxis
    own.set_ticks(axis.values(np.array(list(major)) * CHANNELS), list(major.values()))
    own.set_ticks(axis.values(np.array(minor) * CHANNELS), minor=True)
    own.set_tick_params(labelsize="small")
    limits = tuple(axis.values([0, CHANNELS]))
    ax.set(**{f"{side}lim": limits, f"{side}label": literal(axis.label)})
