"""Sample sheets: a row per file, with its name, its gates and any metadata."""

import csv
import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from cytosift._util.files import on_disk
from cytosift._util.names import Metadata, listing, plain
from cytosift.cohort.entry import Entry, gate_source
from cytosift.data.columns import gate_name, repeated
from cytosift.errors import FileError, note
from cytosift.io.formats import BINARY, TEXT
from cytosift.io.tables.delimited import (
    Row,
    first_lines,
    from_text,
    possible_separators,
    split_rows,
)
from cytosift.io.tables.sheets import WORKBOOKS, readings

_KIND = "a sample sheet"
_DEEPEST = 20
_FILE_HEADINGS = ("file", "filename", "file name", "file_name")


def is_sheet(path: Path) -> bool:
    """As against a table of events. A file that cannot be read is left to fail as a sample."""
    suffix = path.suffix.lower()
    if suffix in WORKBOOKS or (suffix in TEXT and path.stem.lower() == "samples"):
        return True
    try:
        lines = first_lines(path, _KIND)[:40] if suffix in TEXT else []
        tables = [list(split_rows(lines, separator)) for separator in possible_separators(lines)]
    except (FileError, csv.Error):
        return False
    for rows in tables:
        names = [cell.lower() for row in rows[len(rows) // 2 :] for cell in row.cells]
        listed = {name for name in names if name.endswith(BINARY + TEXT)}
        headed = _heading(rows) is not None
        # Events that were pooled may name their file too, but the same one row after row.
        if len(listed) > len(rows) // 4 or (headed and (len(rows) < 4 or not listed)):
            return True
    return False


def read_sheet(path: Path) -> list[Entry]:
    rows, at = next(
        ((rows, at) for rows in readings(path, _KIND) if (at := _heading(rows)) is not None),
        ([], 0),
    )
    if not rows:
        raise FileError(
            f"{path} has no column named 'file'. Add one that gives each sample's file."
        )
    names = [from_text(cell) for cell in rows[at].cells]
    if twice := repeated(name.casefold() for name in names if name):
        raise FileError(f"{path} has several columns named {listing(twice)}. Rename or drop one.")
    keys = [name.casefold() for name in names]
    names[next(keys.index(key) for key in _FILE_HEADINGS if key in keys)] = "file"
    body = [row for row in rows[at + 1 :] if row.cells != rows[at].cells]
    find = _Finder(path.parent)
    entries = [entry for row in body if (entry := _entry(path, names, row, find))]
    if not entries:
        raise FileError(f"{path} lists no files. Add a row per sample.")
    rows_seen = Counter((entry.path, entry.dataset, entry.name, entry.gates) for entry in entries)
    if twice := [str(row[0]) for row, count in rows_seen.items() if count > 1]:
        raise FileError(f"{path} lists {listing(twice, 5)} twice. Remove one of the rows.")
    return _with_one_spelling(entries, path)


def _with_one_spelling(entries: list[Entry], path: Path) -> list[Entry]:
    """`Yale` and `yale` are one lab; kept apart, they would leak across a held-out group."""
    first: dict[tuple[str, str], str] = {}
    changed = {}
    unified = []
    for entry in entries:
        metadata = Metadata(entry.metadata)
        for column, value in entry.metadata.items():
            metadata[column] = first.setdefault((column, plain(value).casefold()), value)
            if metadata[column] != value:
                changed[value] = f"{value!r} as {metadata[column]!r}"
        unified.append(replace(entry, metadata=metadata))
    if changed:
        message = f"{path}: values that differ only in case are read alike: "
        note(f"{message}{listing(changed.values(), 5)}.")
    return unified


def _heading(rows: list[Row]) -> int | None:
    """The fullest row with a `file` cell, since a title may have one too."""
    found = [
        i
        for i, row in enumerate(rows[:100])
        if any(c.casefold() in _FILE_HEADINGS for c in row.cells)
    ]
    return max(found, key=lambda i: rows[i].filled, default=None)


def _entry(sheet: Path, names: list[str], row: Row, find: "_Finder") -> Entry | None:
    where = f"{sheet}, line {row.line},"
    if any(row.cells[len(names) :]):
        raise FileError(
            f"{where} has more cells than there are column names. Quote a value that holds the "
            "separator, or name the column."
        )
    cells = Metadata({name: from_text(row.cell(j)) for j, name in enumerate(names) if name})
    own = {key: cells.get(key, "") for key in ("file", "sample", "gates", "dataset")}
    if row.cell(0).startswith("#") and not own["file"].lower().endswith(BINARY + TEXT):
        return None
    if not own["file"]:
        raise FileError(f"{where} names no file. Fill in its 'file' cell, or remove the row.")
    if own["dataset"] and not (own["dataset"].isdecimal() and len(own["dataset"]) < 9):
        raise FileError(f"{where} has dataset {own['dataset']!r}. Give 0 for the first, and so on.")
    path = find(own["file"])
    # One gate file, or exported populations with semicolons between them.
    parts = re.split(r"(?<=\.fcs|\.lmd)\s*;\s*", own["gates"], flags=re.IGNORECASE)
    given: list[tuple[str | None, str]] = [(None, part) for part in parts]
    given += [(gate_name(name), value) for name, value in cells.items() if gate_name(name)]
    return Entry(
        own["sample"] or path.stem,
        path,
        Metadata({k: v for k, v in cells.items() if k.casefold() not in own and not gate_name(k)}),
        tuple(gate_source(find(text), path, name) for name, text in given if text),
        int(own["dataset"]) if own["dataset"] else None,
    )


class _Finder:
    """Finds the file that a cell means, though it was typed on Windows or on another computer."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.listings: dict[Path, dict[str, list[str]]] = {}

    def __call__(self, text: str) -> Path:
        """If there is none, the path as typed, which then fails when it is read."""
        written = PureWindowsPath(text.strip("\"'"))
        at_home = os.path.expanduser(written.as_posix())  # noqa: PTH111
        typed = Path(os.path.normpath(self.folder / at_home))
        options = [self.folder / text, typed]
        if written.drive:
            parts = written.parts[1:][-_DEEPEST:]
            options += [self.folder.joinpath(*parts[i:]) for i in range(len(parts))]
        found = next((path for path in options if os.path.isfile(on_disk(path))), None)  # noqa: PTH113
        found = found or next(filter(None, map(self._in_any_case, options[1:])), typed)
        return Path(os.path.normpath(found))

    def _in_any_case(self, path: Path) -> Path | None:
        """Windows and macOS find a file whatever the letter case in which it was typed."""
        found = Path(path.anchor)
        for part in path.parts[1:]:
            exact = os.path.exists(found / part)  # noqa: PTH110
            alike = [part] if exact else self._listing(found).get(part.casefold(), [])
            if len(alike) != 1:
                return None
            found /= alike[0]
        return found

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self.listings:
            names = self.listings[folder] = {}
            with suppress(OSError):
                for path in folder.iterdir():
                    names.setdefault(path.name.casefold(), []).append(path.name)
        return self.listings[folder]
