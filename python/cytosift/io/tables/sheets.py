"""Tables that people type, read whole: CSV with any common separator, and Excel workbooks."""

import csv
import datetime
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path

from cytosift._util.files import reading
from cytosift.errors import FileError
from cytosift.io.tables.delimited import Row, first_lines, possible_separators, split_rows

WORKBOOKS = (".xlsx", ".xlsm")
MAX_BYTES = 256 << 20
_MAX_COLUMNS = 1_024


def readings(path: Path, kind: str) -> Iterator[list[Row]]:
    """The rows of a file in each way that it may be meant: per separator, or per worksheet."""
    if path.suffix.lower() in WORKBOOKS:
        yield from _worksheets(path, kind)
        return
    first_lines(path, kind)
    with reading(path, kind, csv.Error):
        _check_size(path, path.stat().st_size)
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = file.readlines()
        for separator in possible_separators(lines):
            yield list(split_rows(lines, separator))


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise FileError(f"{path} holds {size:,} bytes, and the limit is {MAX_BYTES:,}. Split it.")


def _worksheets(path: Path, kind: str) -> list[list[Row]]:
    import openpyxl

    # openpyxl raises whatever its parsers do, and warns of styles that it cannot keep.
    with reading(path, kind, Exception), path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")
        _check_size(path, sum(part.file_size for part in zipfile.ZipFile(file).infolist()))
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = []
        for sheet in book.worksheets:
            sheet.reset_dimensions()
            rows = (
                Row(line, [_as_shown(c.value, c.number_format) for c in cells[:_MAX_COLUMNS]])
                for line, cells in enumerate(sheet.iter_rows(max_row=1 << 20), 1)
            )
            sheets.append([row for row in rows if row.filled])
    return sheets


def _as_shown(value: object, number_format: str | None) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, int) and number_format and not number_format.strip("0"):
        return str(value).zfill(len(number_format))
    return "" if value is None else str(value).strip()
