"""Tables for a page, and the metadata columns that are worth showing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from markupsafe import Markup, escape

from cytosift._util.names import plain
from cytosift.io.tables.results import Row, columns_of
from cytosift.plot.text import significant

if TYPE_CHECKING:
    import pandas as pd

Rows: TypeAlias = "Sequence[Row] | pd.DataFrame"

MOST_ROWS = 5_000
_MOST_GROUPS, _MOST_GROUPINGS = 24, 4
# Whole numbers turn to floats in a column with gaps.
_WHOLE = {"low", "high", "detection_limit"}


@dataclass(frozen=True)
class Table:
    """`rows` are HTML, which a template would take too long to make. `left_out` counts rows."""

    headings: Sequence[str]
    numeric: Sequence[bool]
    rows: Sequence[Markup]
    left_out: int


def rows_of(rows: Rows) -> Sequence[Row]:
    return rows if isinstance(rows, Sequence) else rows.to_dict("records")  # type: ignore[return-value]


def is_blank(value: Any) -> bool:
    return value is None or value != value or value == ""


def table(
    given: Rows, link: Callable[[Row], str] | None = None, columns: Sequence[str] | None = None
) -> Table:
    """Flagged rows come first. A row's first cell leads to its `link`.

    Of `columns`, those that are blank in every row are left out.
    """
    everything = rows_of(given)
    rows = sorted(everything, key=lambda row: is_blank(row.get("review")))[:MOST_ROWS]
    values = {name: [row.get(name) for row in rows] for name in columns or columns_of(rows)}
    values = {k: own for k, own in values.items() if not columns or not all(map(is_blank, own))}
    numeric = [_is_numeric(own) for own in values.values()]
    cells = [
        _numbers(own, name in _WHOLE) if is_numeric else list(map(_text, own))
        for (name, own), is_numeric in zip(values.items(), numeric, strict=True)
    ]
    counted = next((name for name in ("count", "predicted") if name in values), None)
    counted = counted if "detection_limit" in values else None
    lines = []
    for row, own in zip(rows, map(list, zip(*cells, strict=True)), strict=True):
        if counted and row[counted] < (row.get("detection_limit") or 0):
            j = list(values).index(counted)
            own[j] = own[j].replace('"n"', '"n faint" title="Below the detection limit"')
        if link and (address := link(row)):
            own[0] = f'<td><a href="{escape(address)}">{escape(row[next(iter(values))])}</a>'
        start = "<tr>" if is_blank(row.get("review")) else '<tr class="flagged">'
        lines.append(Markup(start + "".join(own) + "</tr>"))
    headings = [str(name).replace("_", " ") for name in values]
    return Table(headings, numeric, lines, len(everything) - len(rows))


def _is_numeric(values: Sequence[Any]) -> bool:
    kinds = set(map(type, values)) - {type(None)}
    return all(issubclass(kind, int | float | np.number) and kind is not bool for kind in kinds)


def _numbers(values: Sequence[Any], whole: bool) -> list[str]:
    def text(value: Any) -> str:
        if value is None or value != value:
            return ""
        if isinstance(value, int | np.integer):
            return f"{value:,}"
        return f"{value:,.0f}" if whole else significant(value)

    return [f'<td class="n">{text(value)}' for value in values]


def _text(value: Any) -> str:
    if isinstance(value, bool):
        value = "yes" if value else "no"
    return _text_cell("" if is_blank(value) else str(value))


@lru_cache(4096)
def _text_cell(text: str) -> str:
    return ('<td class="long">' if len(text) > 40 else "<td>") + str(escape(text))


def by_population(rows: Sequence[Row]) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {}
    for row in rows:
        found.setdefault(row["population"], []).append(row)
    return found


def sample_labels(rows: Sequence[Row], column: str) -> dict[str, str]:
    """Each sample's value in a column, as text. Values that differ only in case become one."""
    spellings: dict[str, str] = {}
    values = {row["sample"]: row.get(column) for row in rows}
    texts = {sample: "" if is_blank(v) else plain(str(v)) for sample, v in values.items()}
    return {sample: spellings.setdefault(text.casefold(), text) for sample, text in texts.items()}


def groupings(given: Rows, after: str, value: str) -> list[str]:
    """The columns past `after` that part the samples into a few groups, each in its own way.

    Those that explain most of the populations' `value` come first.
    """
    rows = rows_of(given)
    samples: Mapping[str, Row] = {row["sample"]: row for row in rows}
    columns, found = columns_of(samples.values()), dict[bytes, tuple[float, str]]()
    numbers = {name: k for k, name in enumerate(samples)}
    ranked = []
    for own in by_population(rows).values():
        values = np.nan_to_num(np.array([row[value] for row in own], float))
        ordered = np.sort(values)
        ranks = (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / len(own)
        ranked.append(([numbers[row["sample"]] for row in own], ranks))
    for column in columns[columns.index(after) + 1 :]:
        groups: dict[str, int] = {}
        labels = sample_labels(list(samples.values()), column).values()
        codes = np.array([groups.setdefault(label, len(groups)) for label in labels])
        most = min(_MOST_GROUPS, max(2, len(samples) / 2), len(samples) - 1)
        if 1 < len(groups) <= most:
            left = 0.0
            for places, ranks in ranked:
                own_codes = codes[places]
                means = np.bincount(own_codes, ranks) / np.bincount(own_codes).clip(1)
                left += float(((ranks - means[own_codes]) ** 2).sum())
            found.setdefault(codes.tobytes(), (left / (len(samples) - len(groups)), column))
    return [column for _, column in sorted(found.values())[:_MOST_GROUPINGS]]
