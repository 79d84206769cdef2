"""Gates as a file with a row per event: ISAC's CLR format, or one column of labels."""

import csv
import io
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from cytosift import _core
from cytosift._parallel.resources import job
from cytosift._util.arrays import Indices, Mask
from cytosift._util.files import as_path, reading
from cytosift._util.names import listing, plain
from cytosift._util.writing import atomic_path
from cytosift.data.columns import (
    LABEL_HEADINGS,
    MAX_POPULATIONS,
    UNGATED,
    Coded,
    holds_gates,
    label_masks,
    membership,
    repeated,
    share,
    table_gates,
)
from cytosift.data.header import Header
from cytosift.errors import DataError, FileError, GateError
from cytosift.gates.masks import PackedMasks, Words, pack
from cytosift.io.tables.delimited import (
    Row,
    as_text,
    from_text,
    head,
    heading_row,
    is_number,
    usual_width,
)

_KIND = "a gate file"


def write_clr(path: str | os.PathLike[str], masks: Mapping[str, ArrayLike]) -> None:
    """Write a definite CLR file: a column of 0 and 1 per population, and a row per event.

    Parameters
    ----------
    path
        The file. One that exists is replaced.
    masks
        Population name to a boolean mask, such as a result's `masks`.

    Examples
    --------
    >>> write_clr("labels.csv", {"CD4": [True, False], "CD8": [False, False]})
    >>> Path("labels.csv").read_text().split()
    ['"CD4","CD8"', '1,0', '0,0']
    """
    columns, events = _packed_columns(path, masks)
    heading = io.StringIO()
    names = (as_text(" ".join(str(name).splitlines())) for name in masks)
    csv.writer(heading, quoting=csv.QUOTE_ALL).writerow(names)
    with atomic_path(as_path(path)) as temporary:
        temporary.write_bytes(heading.getvalue().encode(errors="replace"))
        _core.append_clr_lines(job(), os.fspath(temporary), columns, events)


def _packed_columns(path: object, masks: Mapping[str, ArrayLike]) -> tuple[list[Words], int]:
    """The masks as bits, and their length."""
    if isinstance(masks, PackedMasks) and masks:
        return list(masks.words.values()), masks.events
    columns, shapes = [], set()
    for mask in masks.values():
        flags = np.asarray(mask, bool)
        shapes.add(flags.shape)
        columns.append(pack(flags.ravel()))
    if len(shapes) != 1 or len(shape := shapes.pop()) != 1:
        raise GateError(f"{path} needs at least one population, and masks of one length.")
    return columns, shape[0]


def read_gates(path: Path, sample: Header) -> tuple[dict[str, Mask], bool]:
    """The masks that a file gives `sample`, and whether they came from one column of labels."""
    separator, rows = head(path, _KIND)
    width = usual_width(rows)
    if width > MAX_POPULATIONS:
        raise GateError(f"{path} has {width:,} columns, and the limit is {MAX_POPULATIONS:,}.")
    heading = _heading(rows, width)
    columns, events = _body(path, separator, heading.line, width)
    names = [plain(from_text(heading.cell(j))) for j in range(width)]
    if not heading.line and width == 1 and _starts_with_heading(replace(columns[0], rows=events)):
        events = events[1:]
    events = _one_row_per_event(columns, events, path, sample)
    columns = [replace(column, rows=events) for column in columns]

    if twice := repeated(filter(None, names)):
        raise GateError(f"{path} has several columns named {listing(twice)}. Rename or drop one.")
    if any(map(holds_gates, names)):
        named = {n: c for n, c in zip(names, columns, strict=True) if holds_gates(n)}
        return table_gates(named, path)
    # A column with no heading, beside others that have one, numbers the rows.
    kept = [j for j in range(width) if names[j] or not heading.line]
    for j in kept:
        if _holds_labels(names[j], columns[j], alone=len(kept) == 1):
            return label_masks(columns[j], path), True
    classes = {names[j] or f"class {j + 1}": columns[j] for j in kept}
    masks = {name: membership(column, name, path) for name, column in classes.items()}
    return {n: m for n, m in masks.items() if m is not None and n.casefold() not in UNGATED}, False


def _body(path: Path, separator: str, skip: int, width: int) -> tuple[list[Coded], Indices]:
    """The columns of the distinct rows after line `skip`, and which of those each row is."""
    with reading(path, _KIND):
        text = path.read_bytes()
        try:
            columns, rows = _core.distinct_rows(job(), text, ord(separator), skip, width)
        except DataError as error:
            raise FileError(f"{path}: {error}. Fix or remove that row.") from None
        return [Coded([cell.decode() for cell in cells], codes) for cells, codes in columns], rows


def _is_data(row: Row) -> bool:
    return all(share(cell) == share(cell) for cell in row.cells if cell)


def _heading(rows: list[Row], width: int) -> Row:
    """The row that names the columns; one on line 0 if there is none."""
    none = Row(0, [])
    for row in rows[:20]:
        # A label may itself be "x" or "class", but then it comes again.
        known = [c for c in row.cells if holds_gates(c) or c.casefold() in LABEL_HEADINGS]
        if known and sum(known[0] in other.cells for other in rows) == 1:
            return row
    data = [_is_data(row) for row in rows]
    if True in data and sum(data) > data[data.index(True) :].count(False):
        first = data.index(True)
        # Populations may be called 1, 2 and 3, which no row of probabilities can be.
        numbered = width > 1 and any(share(cell) > 1 for cell in rows[first].cells)
        above = rows[: first + (numbered and not first)]
        return heading_row(above) if above else none
    return none if width == 1 else heading_row(rows[:20][::-1])


def _starts_with_heading(labels: Coded) -> bool:
    """A first word that never comes again names the column, so a lost row is still noticed."""
    word = labels.values[0].strip()
    once = np.count_nonzero(labels.where([value.strip() == word for value in labels.values])) == 1
    return bool(once) and word.casefold() not in UNGATED and not _is_data(Row(1, [word]))


def _holds_labels(name: str, column: Coded, alone: bool) -> bool:
    """As against a column of a CLR file, even one with a stray word among its 0s and 1s."""
    others = [value for value in column.values if not _is_share(value)]
    if name.casefold() in LABEL_HEADINGS:
        # A population may itself be called Gate, and then its column holds only 0 and 1.
        return bool(others) or (alone and name.casefold() != "gate")
    stray = not any(is_number(value) or value.casefold() in UNGATED for value in others)
    return alone and bool(others) and not (stray and {"0", "1"} <= {*column.values})


def _one_row_per_event(columns: list[Coded], rows: Indices, path: Path, sample: Header) -> Indices:
    """An empty row is an event in no population, or else padding, whichever makes the rows fit."""
    cells = [column.where([bool(value.strip()) for value in column.values]) for column in columns]
    filled = np.any(cells, axis=0).take(rows)
    if np.count_nonzero(filled) == sample.n_events:
        return rows if filled.all() else rows[filled]
    if len(filled) >= sample.n_events and not filled[sample.n_events :].any():
        labels = len(columns) == 1 and not all(map(_is_share, columns[0].values))
        if labels or len(filled) == sample.n_events:
            return rows[: sample.n_events]
    raise GateError(
        f"{path} has {filled.sum():,} rows, but {sample.source} has {sample.n_events:,} events. "
        "A gate file needs a row for every event, in file order."
    )


def _is_share(value: str) -> bool:
    return not value.strip() or 0 <= share(value) <= 1
