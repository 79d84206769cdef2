"""Tables of results: counts by condition, scores by lab, predicted against manual counts."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullFormatter

from cytosift._util.arrays import Doubles, Mask
from cytosift._util.names import listing
from cytosift.cohort.groups import group_labels
from cytosift.errors import SettingError
from cytosift.gating.populations import resolve
from cytosift.plot.colors import BLUE, GREY, PALE, palette
from cytosift.plot.style import axes, label_categories, legend, literal
from cytosift.plot.ticks import count_ticks, dot_offsets

if TYPE_CHECKING:
    from cytosift.evaluation.cross_validation import CrossValidation

_TITLES = {
    "percent": "% of events",
    "percent_of_parent": "% of parent",
    "count": "Events",
    "f1": "F-measure",
}
_MOST_VECTOR_DOTS = 500


def counts(
    table: pd.DataFrame,
    population: str,
    by: str | None = None,
    *,
    value: str = "percent",
    ax: Axes | None = None,
) -> Axes:
    """A dot per sample, hollow below the detection limit, and a line at each group's median.

    Parameters
    ----------
    table
        As in `counts.csv`.
    population
        Its name.
    by
        A column, such as "condition".
    value
        The column to draw, such as "count" or "percent_of_parent".
    ax
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> rows = [("s1", "T", 900, 45.0), ("s1", "B", 200, 10.0), ("s2", "T", 700, 35.0)]
    >>> table = pd.DataFrame(rows, columns=["sample", "population", "count", "percent"])
    >>> ax = cs.plot.counts(table, "T")
    """
    rows, ax = _rows(table, population), axes(ax)
    faint = np.zeros(len(rows), bool)
    if "detection_limit" in rows and "count" in rows:
        faint = (rows["count"] < rows["detection_limit"]).to_numpy()
    _strips(ax, rows, value, by, faint)
    top = float(np.nan_to_num(_numbers(rows, value)).max()) or 1.0
    ax.set_ylim(-0.04 * top, 1.08 * top)
    return ax


def scores(
    check: "CrossValidation | pd.DataFrame",
    population: str,
    by: str | None = None,
    *,
    value: str = "f1",
    ax: Axes | None = None,
) -> Axes:
    """Each left-out sample's F-measure, with a line at the median of each group, such as a lab.

    Parameters
    ----------
    check
        The result of `cross_validate`, or its table.
    population
        Its name.
    by
        A metadata column.
    value
        "f1", "precision" or "recall".
    ax
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> tubes = [cs.datasets.cytokine_tube(k, "SEB", events=1_000).sample for k in (1, 2, 3)]
    >>> check = cs.cross_validate(cs.GateEnsemble(["CD3"]), tubes)
    >>> ax = cs.plot.scores(check, "CD3")
    """
    rows, ax = _rows(check, population), axes(ax)
    _strips(ax, rows, value, by, np.zeros(len(rows), bool))
    ax.set_ylim(-0.03, 1.03)
    return ax


def count_pairs(
    table: pd.DataFrame, x: str, y: str, by: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """The counts of two populations, with a dot per sample coloured by a column.

    Parameters
    ----------
    table
        As in `counts.csv`.
    x, y
        The two populations.
    by
        A column of the table.
    ax
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> rows = [("s1", "T", 900, 45.0), ("s1", "B", 200, 10.0), ("s2", "T", 700, 35.0)]
    >>> table = pd.DataFrame(rows, columns=["sample", "population", "count", "percent"])
    >>> ax = cs.plot.count_pairs(table, "T", "B")
    """
    first, second = _rows(table, x), _rows(table, y)
    first = first[first["sample"].isin(second["sample"])]
    across = _numbers(first, "count")
    up = _numbers(second.set_index("sample").loc[first["sample"]], "count")
    ax = axes(ax)
    _dots(ax, across, up, first, by)
    _count_scale(ax, "x", across, f"{literal(x)} (events)")
    _count_scale(ax, "y", up, f"{literal(y)} (events)")
    return ax


def agreement(
    check: "CrossValidation | pd.DataFrame",
    population: str,
    by: str | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Predicted counts, with their 90% intervals, against manual ones from `cross_validate`.

    Parameters
    ----------
    check
        The result of `cross_validate`, or its table.
    population
        Its name.
    by
        A metadata column, which colours the dots.
    ax
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> tubes = [cs.datasets.cytokine_tube(k, "SEB", events=1_000).sample for k in (1, 2, 3)]
    >>> check = cs.cross_validate(cs.GateEnsemble(["CD3"]), tubes)
    >>> ax = cs.plot.agreement(check, "CD3")
    """
    rows, ax = _rows(check, population), axes(ax)
    true, predicted = _numbers(rows, "true"), _numbers(rows, "predicted")
    both = np.concatenate([true, predicted])
    if "low" in rows:
        low, high = _numbers(rows, "low"), _numbers(rows, "high")
        ax.vlines(true, low, high, color=PALE, linewidth=1, zorder=1)
    _dots(ax, true, predicted, rows, by)
    _count_scale(ax, "x", both, "Manual count")
    _count_scale(ax, "y", both, "Predicted count")
    ax.plot(ax.get_xlim(), ax.get_xlim(), color=GREY, linewidth=0.8, linestyle="--", zorder=0)
    ax.set_title(literal(rows["population"].iloc[0], 40))
    return ax


def _rows(source: "CrossValidation | pd.DataFrame", population: str) -> pd.DataFrame:
    table = source if isinstance(source, pd.DataFrame) else source.table
    names = table["population"].astype(str)
    rows: pd.DataFrame = table[names == resolve(population, list(names.unique()))]
    return rows


def _numbers(rows: pd.DataFrame, column: str) -> Doubles:
    numeric = rows.select_dtypes("number")
    if column not in numeric:
        raise SettingError(f"There are no numbers in {column!r}. Choose among: {listing(numeric)}.")
    return numeric[column].to_numpy(np.float64)


def _dot_style(count: int) -> dict[str, Any]:
    many = count > _MOST_VECTOR_DOTS
    return {"s": 22 if count < 100 else 5 if many else 10, "alpha": 0.8, "rasterized": many}


def _strips(ax: Axes, rows: pd.DataFrame, column: str, by: str | None, hollow: Mask) -> None:
    values = _numbers(rows, column)
    labels = np.full(len(rows), "all samples") if by is None else group_labels(rows, by)
    places, names = pd.factorize(labels)
    x = places + dot_offsets(places)
    for shown, fill in (~hollow, BLUE), (hollow, "none"):
        style = _dot_style(len(rows))
        ax.scatter(x[shown], values[shown], facecolor=fill, edgecolor=BLUE, linewidths=0.7, **style)
    middles, centres = pd.Series(values).groupby(places).median(), np.arange(len(names))
    ax.hlines(middles, centres - 0.35, centres + 0.35, color="black", linewidth=1.3)
    label_categories(ax, names)
    ax.set(xlabel=literal(by or ""), ylabel=_TITLES.get(column, literal(column)))
    ax.set_title(literal(rows["population"].iloc[0], 40))


def _dots(ax: Axes, x: Doubles, y: Doubles, rows: pd.DataFrame, by: str | None) -> None:
    labels = [""] * len(rows) if by is None else list(group_labels(rows, by))
    colors = palette(labels)
    ax.scatter(x, y, c=[colors[label] for label in labels], linewidths=0, **_dot_style(len(x)))
    if by is not None:
        legend(ax, colors, by)


def _count_scale(ax: Axes, side: str, values: Doubles, title: str) -> None:
    """Logarithmic, but with room for zero."""
    low, high, ticks = count_ticks(values)
    getattr(ax, f"set_{side}scale")("symlog", linthresh=1, linscale=0.4)
    axis = getattr(ax, f"{side}axis")
    axis.set_ticks(ticks)
    axis.set_major_formatter(FuncFormatter(lambda count, _: f"{count:,.0f}"))
    axis.set_minor_formatter(NullFormatter())
    ax.set(**{f"{side}lim": (low, high), f"{side}label": title})
