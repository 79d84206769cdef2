"""What all figures share: axes, legends, and the handling of users' text."""

from collections.abc import Iterable, Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from cytosift.plot.text import shortened

_MOST_LEGEND_ROWS = 16


def axes(ax: Axes | None, size: tuple[float, float] = (5, 4)) -> Axes:
    """`ax`, or those of a new figure of `size` inches."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(name: object, longest: int = 32) -> str:
    """A name that Matplotlib will neither read as mathtext nor hide for its leading underscore."""
    text = shortened(name, longest).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def legend(ax: Axes, colors: Mapping[Any, Any], title: str | None = None) -> None:
    """A dot per name, beside the axes where it hides no data. Too many names get none."""
    if len(colors) > 2 * _MOST_LEGEND_ROWS:
        return
    ax.legend(
        [Line2D([], [], linestyle="", marker="o", markersize=5, color=c) for c in colors.values()],
        [literal(name, 24) or "(blank)" for name in colors],
        title=title and literal(title, 24),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        ncols=1 + (len(colors) > _MOST_LEGEND_ROWS),
        frameon=False,
        fontsize="small",
        alignment="left",
        handletextpad=0,
        labelspacing=0.3,
        columnspacing=0.5,
        borderaxespad=0.2,
    )


def label_categories(ax: Axes, names: Iterable[object]) -> None:
    """Name the positions 0, 1, 2... of the x axis."""
    labels = [literal(name, 20) or "(blank)" for name in names]
    crowded = len(labels) * max(map(len, labels), default=0) > 36
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    ax.set_xticks(range(len(labels)), labels, **slant)  # type: ignore[arg-type]
    ax.set_xlim(-0.6, len(labels) - 0.4)
