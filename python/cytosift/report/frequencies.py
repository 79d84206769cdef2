"""A population's frequency or score in every sample, by condition."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import Any

import numpy as np

from cytosift._util.arrays import Doubles, Indices
from cytosift.gates.shapes import Point
from cytosift.io.tables.results import Row
from cytosift.plot.colors import BLUE, RED
from cytosift.plot.text import path_ending
from cytosift.plot.ticks import dot_offsets, round_step
from cytosift.report.chart import Chart, ChartAxis, decimal, dot_size
from cytosift.report.tables import is_blank

_HEIGHT, _LEAST_WIDTH, _COLUMN = 170, 216, 26
_FAINT, _JOINING = "#9aa3ad", "#b4bbc4"
# The axis is logarithmic where the highest dot is this many times some group's median.
_FLATTENING = 15


@dataclass(frozen=True)
class Conditions:
    """What lies along the x axis.

    Attributes
    ----------
    column, labels
        A column of the metadata, and each sample's value in it.
    controls
        The samples that are negative controls.
    donors
        The number of each sample's group of tubes, where those are to be joined by a line.
    """

    column: str
    labels: Mapping[str, str]
    controls: Collection[str] = ()
    donors: Mapping[str, int] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """The controls' first."""
        first = (label for sample, label in self.labels.items() if sample in self.controls)
        return list(dict.fromkeys([*first, *self.labels.values()]))


def frequency_chart(
    name: str, rows: Sequence[Row], conditions: Conditions, responders: Collection[str] = ()
) -> Chart:
    """Of one population's rows of counts. `responders` are the samples to mark."""
    first = rows[0]
    title, parent = first["population"], first.get("parent") if "parent_count" in first else None
    measure = "percent_of_parent" if parent else "percent"

    def color(row: Row) -> str:
        # Beside controls, the limit says no more than the test does.
        limit = 0 if conditions.controls else row.get("detection_limit") or 0
        return RED if row["sample"] in responders else _FAINT if row["count"] < limit else BLUE

    axis = f"% of {path_ending(parent or 'all events')}"
    chart = _strips(title, rows, measure, axis, conditions, color, _LEAST_WIDTH)
    chart.name = name
    return chart


def score_chart(rows: Sequence[Row], conditions: Conditions) -> Chart:
    """Of one population's rows of a validation."""
    scale, name = _Scale([k / 5 for k in range(6)], False), rows[0]["population"]
    return _strips(name, rows, "f1", "F-measure", conditions, lambda _: BLUE, 150, scale)


def _strips(
    population: str,
    rows: Sequence[Row],
    measure: str,
    axis: str,
    conditions: Conditions,
    color: Callable[[Row], str],
    least_width: int,
    scale: "_Scale | None" = None,
) -> Chart:
    """A dot per row, and a line at each condition's median."""
    rows = [row for row in rows if not is_blank(row[measure])]
    names = {label: k for k, label in enumerate(conditions.names)}
    samples = [row["sample"] for row in rows]
    groups = np.array([names[conditions.labels[sample]] for sample in samples], np.int64)
    donors = np.array([conditions.donors.get(sample, -1) for sample in samples], np.int64)
    values = np.array([row[measure] for row in rows], float)
    medians = {k: median(values[groups == k].tolist()) for k in sorted(set(groups.tolist()))}
    scale = scale or _Scale.of(values, min(medians.values(), default=0))

    across = ChartAxis.categories(conditions.column, list(names), 16)
    up = ChartAxis(axis, {float(scale.places(tick)): decimal(tick) for tick in scale.ticks})
    width = max(least_width, _COLUMN * len(names))
    chart = Chart(population, width, _HEIGHT, across, up, path_ending(population))
    x, y = (groups + 0.5 + dot_offsets(groups, donors)) / len(names), scale.places(values)
    chart.lines(_joining(donors, groups, x, y), _JOINING, 0.6)
    colors = np.array([color(row) for row in rows], str)
    for own in _FAINT, BLUE, RED:
        chart.dots(x[colors == own], y[colors == own], own, dot_size(len(rows)))
    levels = {k: scale.places(middle) for k, middle in medians.items()}
    bars = [[((k + end) / len(names), at) for end in (0.15, 0.85)] for k, at in levels.items()]
    chart.lines(bars, "black", 1.5)
    return chart


def _joining(donors: Indices, groups: Indices, x: Doubles, y: Doubles) -> list[list[Point]]:
    """A line through each donor's conditions, and through the middle of replicates."""
    points: dict[int, dict[float, list[float]]] = {}
    for k in np.argsort(groups, kind="stable").tolist() if donors.max(initial=-1) >= 0 else ():
        if donors[k] >= 0:
            points.setdefault(int(donors[k]), {}).setdefault(float(x[k]), []).append(float(y[k]))
    return [[(at, fmean(own)) for at, own in line.items()] for line in points.values()]


@dataclass(frozen=True)
class _Scale:
    """A log scale has zero half a decade below its lowest power of ten."""

    ticks: list[float]
    is_log: bool

    @classmethod
    def of(cls, values: Doubles, lowest_median: float) -> "_Scale":
        positive = values[values > 0]
        top = float(positive.max()) if len(positive) else 1.0
        if len(positive) and top > _FLATTENING * max(lowest_median, positive.min()):
            powers = range(math.floor(math.log10(positive.min())), math.ceil(math.log10(top)) + 1)
            zero = [0.0] if len(positive) < len(values) else []
            return cls([*zero, *(10.0**k for k in powers)], True)
        step = round_step(top / 5)
        return cls([k * step for k in range(math.ceil(top / step) + 1)], False)

    def places(self, values: Any) -> Any:
        """From 0 to 1, with the lowest tick a little above the frame."""

        def place(value: Any) -> Any:
            floor = (self.ticks[0] or self.ticks[1]) / 10**0.5
            return np.log10(np.maximum(value, floor)) if self.is_log else value

        low, high = place(self.ticks[0]), place(self.ticks[-1])
        return 1 - 0.95 * (high - place(values)) / (high - low)
