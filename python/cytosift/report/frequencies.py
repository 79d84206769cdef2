"""A population's frequency in every sample, by condition, as SVG.

`predict` draws these itself, since loading Matplotlib takes longer than gating a small study.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cytosift._util.arrays import Doubles, Indices
from cytosift.io.tables.rows import Row
from cytosift.plot.text import shortened
from cytosift.plot.ticks import dot_offsets, round_step
from cytosift.report.tables import is_blank

_HEIGHT, _LEAST_WIDTH, _COLUMN = 170, 216, 26
# The axis is logarithmic where the highest dot is this many times some group's median.
_FLATTENING = 15
_LETTER, _LONGEST_TITLE = 6, 26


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


@dataclass(frozen=True)
class FrequencyPlot:
    """In pixels from the top left of the axes. `paths` has an SVG path for each kind of mark."""

    name: str
    population: str
    title: str
    axis: str
    column: str
    width: int
    height: int
    ticks: Mapping[float, str]
    labels: Mapping[float, str]
    is_slanted: bool
    paths: Mapping[str, str]
    dot: float


def frequency_plot(
    name: str, rows: Sequence[Row], conditions: Conditions, responders: Collection[str] = ()
) -> FrequencyPlot:
    """Of one population's rows of counts. `responders` are the samples to mark."""
    first = rows[0]
    title, parent = first["population"], first.get("parent") if "parent_count" in first else None
    measure = "percent_of_parent" if parent else "percent"
    rows = [row for row in rows if not is_blank(row[measure])]
    names = {label: k for k, label in enumerate(conditions.names)}
    samples = [row["sample"] for row in rows]
    groups = np.array([names[conditions.labels[sample]] for sample in samples], np.int64)
    donors = np.array([conditions.donors.get(sample, -1) for sample in samples], np.int64)
    values = np.array([row[measure] for row in rows], float)
    medians = {k: float(np.median(values[groups == k])) for k in np.unique(groups).tolist()}

    width = max(_LEAST_WIDTH, _COLUMN * len(names))
    column, scale = width / len(names), _Scale.of(values, min(medians.values(), default=0))
    x = (groups + 0.5 + dot_offsets(groups, donors)) * column
    y = scale.pixels(values)
    # Beside controls, the limit says no more than the test does.
    limits = [0 if conditions.controls else row.get("detection_limit") or 0 for row in rows]
    kinds = [
        "responder" if row["sample"] in responders else "faint" if row["count"] < limit else "dot"
        for row, limit in zip(rows, limits, strict=True)
    ]
    # Dots that fall on one pixel are drawn once, which bounds the size for any study.
    dots = dict.fromkeys(zip(kinds, x.round().tolist(), y.round().tolist(), strict=True))
    paths = {"joined": _joining(donors, groups, x, y)}
    for kind in "faint", "dot", "responder":
        paths[kind] = "".join(f"M{i:.0f} {j:.0f}h0" for own, i, j in dots if own == kind)
    paths["median"] = "".join(
        f"M{(k + 0.15) * column:.1f} {scale.pixels(median):.1f}h{0.7 * column:.1f}"
        for k, median in medians.items()
    )
    labels = {(k + 0.5) * column: shortened(label, 16) or "(blank)" for label, k in names.items()}
    return FrequencyPlot(
        name,
        title,
        _ending(title),
        f"% of {_ending(parent or 'all events')}",
        conditions.column,
        width,
        _HEIGHT,
        {round(float(scale.pixels(tick)), 1): _decimal(tick) for tick in scale.ticks},
        labels,
        max(map(len, labels.values())) * _LETTER > column,
        {kind: path for kind, path in paths.items() if path},
        6 if len(rows) < 100 else 4.5 if len(rows) < 500 else 3,
    )


def _ending(name: str) -> str:
    """A long path loses its first parts, in which it is like the others."""
    if len(name) <= _LONGEST_TITLE or name.count("/") < 2:
        return name
    return "…/" + "/".join(name.split("/")[-2:])


def _decimal(value: float) -> str:
    return np.format_float_positional(value, 6, trim="-")


def _joining(donors: Indices, groups: Indices, x: Doubles, y: Doubles) -> str:
    """A line through each donor's conditions, and through the middle of replicates."""
    points: dict[int, dict[float, list[float]]] = {}
    for k in np.argsort(groups, kind="stable").tolist() if donors.max(initial=-1) >= 0 else ():
        if donors[k] >= 0:
            points.setdefault(int(donors[k]), {}).setdefault(float(x[k]), []).append(float(y[k]))
    lines = (
        "M" + "L".join(f"{at:.0f} {sum(own) / len(own):.0f}" for at, own in line.items())
        for line in points.values()
    )
    return "".join(dict.fromkeys(lines))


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

    def pixels(self, values: Any) -> Any:
        def place(value: Any) -> Any:
            floor = (self.ticks[0] or self.ticks[1]) / 10**0.5
            return np.log10(np.maximum(value, floor)) if self.is_log else value

        low, high = place(self.ticks[0]), place(self.ticks[-1])
        return (_HEIGHT - 8) * (high - place(values)) / (high - low)
