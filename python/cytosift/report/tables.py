"""Tables for a page, and the metadata columns that are worth showing."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cytosift.cohort.groups import group_labels

MOST_ROWS = 5_000
_MOST_GROUPS, _MOST_GROUPINGS = 24, 4


class Row(NamedTuple):
    cells: Sequence[str]
    link: str
    flagged: bool
    faint: bool


@dataclass(frozen=True)
class Table:
    """`marked` is the column in which a faint row's value is marked, and `left_out` counts rows."""

    headings: Sequence[str]
    numeric: Sequence[bool]
    rows: Sequence[Row]
    marked: int | None
    left_out: int


def table(frame: pd.DataFrame, links: Mapping[tuple[str, str], str] | None = None) -> Table:
    """Flagged rows come first. `links` has the picture of each (sample, population)."""
    flagged = frame["review"].fillna("") != "" if "review" in frame else np.zeros(len(frame), bool)
    order = np.argsort(~np.asarray(flagged), kind="stable")[:MOST_ROWS]
    shown, headings = frame.iloc[order], [str(name) for name in frame.columns]
    count = next((name for name in ("count", "predicted") if name in frame), None)
    faint, addresses = np.zeros(len(shown), bool), [""] * len(shown)
    if count and "detection_limit" in frame:
        faint = (shown[count] < shown["detection_limit"]).to_numpy()
    if links:
        keys = zip(shown["sample"], shown["population"], strict=True)
        addresses = [links.get(key, "") for key in keys]
    cells = zip(*(_texts(shown.iloc[:, j]) for j in range(len(headings))), strict=True)
    return Table(
        [name.replace("_", " ") for name in headings],
        [dtype.kind in "iuf" for dtype in frame.dtypes],
        list(map(Row, cells, addresses, np.asarray(flagged)[order], faint)),
        headings.index(count) if count else None,
        len(frame) - len(shown),
    )


def _texts(column: "pd.Series[Any]") -> list[str]:
    # Whole numbers turn to floats in a column with gaps.
    whole = column.dtype.kind == "f" and column.name in ("low", "high", "detection_limit")
    return [_text(int(v) if whole and v == v else v) for v in column.tolist()]


def _text(value: Any) -> str:
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    size = abs(float(value))
    if isinstance(value, Integral) or size >= 1000:
        return f"{float(value):,.0f}"
    # Three significant digits, and no exponent.
    return f"{float(value):.{min(6, max(0, 2 - math.floor(math.log10(size or 1))))}f}"


def groupings(frame: pd.DataFrame, after: str, value: str) -> list[str]:
    """The columns past `after` that part the samples into a few groups, each in its own way.

    Those that explain most of the populations' `value` come first.
    """
    ranks = frame.groupby("population")[value].rank(pct=True)
    ranks = (ranks - ranks.groupby(frame["population"]).transform("mean")).fillna(0)
    samples, found = frame["sample"].nunique(), dict[bytes, tuple[float, str]]()
    for column in map(str, frame.columns[list(frame.columns).index(after) + 1 :]):
        if not 1 < frame[column].nunique() <= 2 * _MOST_GROUPS:
            continue
        codes, groups = pd.factorize(group_labels(frame, column))
        if 1 < len(groups) <= min(_MOST_GROUPS, max(2, samples / 2), samples - 1):
            left = ranks - ranks.groupby([frame["population"].to_numpy(), codes]).transform("mean")
            found.setdefault(codes.tobytes(), ((left**2).sum() / (samples - len(groups)), column))
    return [column for _, column in sorted(found.values())[:_MOST_GROUPINGS]]
