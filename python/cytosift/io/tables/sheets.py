"""Tables that people type, read whole: CSV with any common separator, and Excel workbooks."""

import csv
import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path

from cytosift._util.files import reading
from cytosift.errors import FileError
from cytosift.io.tables.delimited import Row, first_lines, possible_separators, split_rows

WORKBOOKS = (".xlsx", ".xlsm")
MAX_BYTES = 256 << 20
UNCOMPUTED = "=?"
"""What stands for a formula whose value the workbook does not hold."""
_MAX_COLUMNS = 1_024
_MERGED = re.compile(rb'mergeCell ref="([A-Z]{1,3}\d{1,7}:[A-Z]{1,3}\d{1,7})"')
_FORMULA = re.compile(rb"<(?:\w+:)?c ([^<>]*)>(<(?:\w+:)?f\b.{0,9000}?)</(?:\w+:)?c>", re.DOTALL)


def readings(path: Path, kind: str) -> Iterator[list[Row]]:
    """The rows of a file in each way that it may be meant: per separator, or per worksheet."""
    if path.suffix.lower() in WORKBOOKS:
        yield from _worksheets(path, kind)
        return
    first_lines(path, kind)
    with reading(path, kind, csv.Error):
        check_size(path, path.stat().st_size)
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = file.readlines()
        for separator in possible_separators(lines):
            yield list(split_rows(lines, separator))


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise FileError(f"{path} holds {size:,} bytes, and the limit is {MAX_BYTES:,}. Split it.")


def _worksheets(path: Path, kind: str) -> list[list[Row]]:
    import openpyxl

    # openpyxl raises whatever its parsers do, and warns of styles that it cannot keep.
    with reading(path, kind, Exception), path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")
        archive = zipfile.ZipFile(file)
        check_size(path, sum(part.file_size for part in archive.infolist()))
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = []
        for sheet in book.worksheets:
            sheet.reset_dimensions()
            rows = [
                Row(line, [_as_shown(c.value, c.number_format) for c in cells[:_MAX_COLUMNS]])
                for line, cells in enumerate(sheet.iter_rows(max_row=1 << 20), 1)
            ]
            # Read row by row, openpyxl tells neither of merged cells nor of formulas.
            xml = archive.read(sheet._worksheet_path)
            _mark_uncomputed(rows, xml)
            sheets.append([row for row in _with_merged(rows, xml) if row.filled])
    return sheets


def _mark_uncomputed(rows: list[Row], xml: bytes) -> None:
    from openpyxl.utils.cell import coordinate_to_tuple

    for attributes, content in _FORMULA.findall(xml):
        place = re.search(rb'\br="(\w+)"', attributes)
        # Empty text is a value; Excel marks it as text.
        stored = re.search(rb"<(\w+:)?v\b[^>/]*>[^<]", content) or b't="str"' in attributes
        if place and not stored:
            line, column = coordinate_to_tuple(place[1].decode())
            if line <= len(rows) and column <= len(rows[line - 1].cells):
                rows[line - 1].cells[column - 1] = UNCOMPUTED


def _with_merged(rows: list[Row], xml: bytes) -> list[Row]:
    """A value that is merged down several rows stands in each. Across columns it is a title."""
    from openpyxl.utils.cell import range_boundaries

    for area in _MERGED.findall(xml):
        column, first, _, last = (bound or 1 for bound in range_boundaries(area.decode()))
        if first > len(rows) or not (value := rows[first - 1].cell(column - 1)):
            continue
        for row in (row for row in rows[first:last] if row.filled):
            row.cells.extend([""] * (column - len(row.cells)))
            row.cells[column - 1] = value
    return rows


def _as_shown(value: object, number_format: str | None) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, int) and number_format and not number_format.strip("0"):
        return str(value).zfill(len(number_format))
    return "" if value is None else str(value).strip()
