"""Sample sheets: a row per file, with its name, its gates and any metadata."""

import csv
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from unicodedata import normalize
from urllib.parse import quote, unquote

from cytosift._util.names import Metadata, listing, name_key, text_key
from cytosift._util.paths import Finder, common_ending, typed_path
from cytosift.cohort.entry import Entry, gate_source
from cytosift.data.columns import gate_name, repeated
from cytosift.data.keywords import spillover, spillover_text
from cytosift.data.spillover import Spillover
from cytosift.errors import FileError, note
from cytosift.io.formats import BINARY, TEXT, sample_name
from cytosift.io.tables.delimited import (
    Row,
    first_lines,
    from_text,
    is_number,
    possible_separators,
    split_rows,
)
from cytosift.io.tables.sheets import UNCOMPUTED, WORKBOOKS, readings
from cytosift.io.tables.spillover import as_spillover, read_spillover

FILE_HEADINGS = ("file", "filename", "file name", "file_name", "fcs file", "fcs_file")
SAMPLE_HEADINGS = ("sample", "sample name", "sample_name", "sample id", "sample_id", "name")
_RESERVED = ("file", "sample", "gates", "dataset", "read:compensation", "read:rename")
_KIND = "a sample sheet"


def is_reserved(column: str) -> bool:
    """Whether a column says how to read a sample, and so is no metadata."""
    return column.casefold() in _RESERVED or gate_name(column) is not None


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
    return any(map(_lists_files, tables))


def _lists_files(rows: list[Row]) -> bool:
    later = rows[len(rows) // 2 :]
    listed = {cell for row in later for cell in row.cells if cell.lower().endswith(BINARY + TEXT)}
    if len(listed) > len(rows) // 4:
        return True
    if (at := _heading(rows, FILE_HEADINGS)) is None:
        return False
    # Pooled events may name their file too, but the same one row after row, among measurements.
    keys = [j for j, c in enumerate(rows[at].cells) if text_key(c) in (*FILE_HEADINGS, "dataset")]
    distinct = len({tuple(map(row.cell, keys)) for row in later}) > len(later) / 2
    measured = all(2 * sum(map(is_number, row.cells)) > row.filled for row in later)
    return len(rows) < 4 or distinct or not measured


def read_rows(path: Path, by_name_too: bool = False) -> list[tuple[int, Metadata]]:
    """Each row's line, and its cells by heading. The column of files is called "file".

    With `by_name_too`, a column of sample names will do in its place.
    """
    tables = list(readings(path, _KIND))
    wanted = {"file": FILE_HEADINGS} | ({"sample": SAMPLE_HEADINGS} if by_name_too else {})
    headings = [heading for own in wanted.values() for heading in own]
    headed = ((rows, at) for rows in tables if (at := _heading(rows, headings)) is not None)
    rows, at = next(headed, ([], 0))
    if not rows:
        raise FileError(
            f"{path} has no column named {' or '.join(map(repr, wanted))}. "
            "Add one that gives each sample's file"
            f"{'' if by_name_too else ', or give this table as --metadata'}."
        )
    names = [from_text(cell) for cell in rows[at].cells]
    keys = [text_key(name) for name in names]
    if twice := repeated(filter(None, keys)):
        raise FileError(f"{path} has several columns named {listing(twice)}. Rename or drop one.")
    key = next(name for name, own in wanted.items() if not {*own}.isdisjoint(keys))
    names[next(keys.index(heading) for heading in wanted[key] if heading in keys)] = key
    found = []
    for row in (row for row in rows[at + 1 :] if row.cells != rows[at].cells):
        cells = Metadata(
            {name: normalize("NFC", from_text(row.cell(j))) for j, name in enumerate(names) if name}
        )
        if row.cell(0).startswith("#") and not cells[key].lower().endswith(BINARY + TEXT):
            continue
        if UNCOMPUTED in row.cells:
            raise FileError(
                f"{path}, line {row.line}, has a formula with no stored value, in column "
                f"{row.cells.index(UNCOMPUTED) + 1}. Open the file in a spreadsheet and save it."
            )
        if any(row.cells[len(names) :]):
            raise FileError(
                f"{path}, line {row.line}, has more cells than there are column names. Quote a "
                "value that holds the separator, or name the column."
            )
        found.append((row.line, cells))
    if not found:
        raise FileError(f"{path} lists no files. Add a row per sample.")
    return found


def read_sheet(path: Path) -> list[Entry]:
    rows, find = read_rows(path), Finder(path.parent)
    matrices = cache(read_spillover)
    entries = [_entry(f"{path}, line {line},", cells, find, matrices) for line, cells in rows]
    entries = _without_namesakes(path, entries, rows)
    rows_seen = Counter((e.path, e.dataset, e.name, e.gates) for e in entries if not e.problem)
    if twice := [str(row[0]) for row, count in rows_seen.items() if count > 1]:
        raise FileError(f"{path} lists {listing(twice, 5)} twice. Remove one of the rows.")
    return with_one_spelling(entries, path)


def with_one_spelling(entries: Sequence[Entry], source: object) -> list[Entry]:
    """`Yale` and `yale` are one lab; kept apart, they would leak across a held-out group."""
    first: dict[tuple[str, str], str] = {}
    changed = {}
    unified = []
    for entry in entries:
        metadata = Metadata(entry.metadata)
        for column, value in entry.metadata.items():
            if isinstance(value, str):
                metadata[column] = first.setdefault((column, text_key(value)), value)
                if metadata[column] != value:
                    changed[value] = f"{value!r} as {metadata[column]!r}"
        unified.append(replace(entry, metadata=metadata))
    if changed:
        message = f"{source}: values that differ only in case are read alike: "
        note(f"{message}{listing(changed.values(), 5)}.")
    return unified


def _heading(rows: list[Row], headings: Sequence[str]) -> int | None:
    """The fullest row with one of these cells, since a title may have one too."""
    found = [
        i for i, row in enumerate(rows[:100]) if any(text_key(c) in headings for c in row.cells)
    ]
    return max(found, key=lambda i: rows[i].filled, default=None)


def _entry(
    where: str, cells: Metadata, find: Finder, matrices: Callable[[Path], Spillover]
) -> Entry:
    own = {key: cells.get(key, "") for key in _RESERVED}
    if not own["file"]:
        raise FileError(f"{where} names no file. Fill in its 'file' cell, or remove the row.")
    # pandas writes whole numbers so, if their column has a blank.
    own["dataset"] = re.sub(r"[.,]0+$", "", own["dataset"])
    if own["dataset"] and not (own["dataset"].isdecimal() and len(own["dataset"]) < 9):
        raise FileError(f"{where} has dataset {own['dataset']!r}. Give 0 for the first, and so on.")
    path = find(own["file"])
    # One gate file, or exported populations with semicolons between them.
    parts = re.split(r"(?<=\.fcs|\.lmd)\s*;\s*", own["gates"], flags=re.IGNORECASE)
    given: list[tuple[str | None, str]] = [(None, part) for part in parts]
    given += [(gate_name(name), value) for name, value in cells.items() if gate_name(name)]
    text = own["read:compensation"]
    written_out = re.match(r"\d+,", text) is not None
    settings = () if written_out or text.casefold() in ("", "none") else (find(text),)
    if written_out:
        matrix = spillover({"$SPILLOVER": text}, (), where)
    else:
        matrix = matrices(settings[0]) if settings else as_spillover(text or None)
    return Entry(
        own["sample"] or sample_name(path),
        path,
        Metadata({column: value for column, value in cells.items() if not is_reserved(column)}),
        tuple(gate_source(find(text), path, name) for name, text in given if text),
        int(own["dataset"]) if own["dataset"] else None,
        matrix,
        rename=_renaming(where, own["read:rename"]),
        settings=settings,
    )


def sheet_row(entry: Entry, gates: str) -> dict[str, str]:
    """The row of a sheet that reads a sample as `entry` does, but with the gate file `gates`."""
    row = {"file": str(entry.path), "sample": entry.name, "gates": gates}
    if entry.dataset is not None:
        row["dataset"] = str(entry.dataset)
    if (matrix := entry.compensation) is not None:
        own = str(entry.settings[-1]) if entry.settings else spillover_text(matrix)
        row["read:compensation"] = own if matrix.channels else "none"
    new = {name_key(old): name for old, name in entry.rename.items()}
    names = {c: new.get(name_key(m), m) for c, m in entry.labels.items()} | dict(entry.rename)
    if names:
        row["read:rename"] = ";".join("=".join(map(_escaped, pair)) for pair in names.items())
    return row | {str(k): str(v) for k, v in entry.metadata.items() if not is_reserved(str(k))}


def _escaped(name: str) -> str:
    return re.sub(r"[;=%]", lambda sign: quote(sign[0]), name)


def _unescaped(name: str) -> str:
    return re.sub(r"%(3B|3D|25)", lambda code: unquote(code[0]), name.strip())


def _renaming(where: str, text: str) -> dict[str, str]:
    pairs = [pair.split("=", 1) for pair in re.split(r";(?=[^;=]*=)", text) if pair.strip()]
    if any(len(pair) != 2 for pair in pairs):
        raise FileError(f"{where} renames {text!r}. Write OLD=NEW, with ';' between pairs.")
    return {_unescaped(old): _unescaped(new) for old, new in pairs}


def _without_namesakes(
    sheet: Path, entries: list[Entry], rows: Sequence[tuple[int, Metadata]]
) -> list[Entry]:
    """Paths from another computer are found by their ends, and two may end in the same file.

    That file is then the one's whose folders it shares, and every other row gets an error.
    """
    written = [typed_path(cells["file"]) for _, cells in rows]
    sharing: dict[Path | None, list[int]] = {}
    for i, entry in enumerate(entries):
        sharing.setdefault(entry.path, []).append(i)
    checked = list(entries)
    for path, own in sharing.items():
        if path is None or len({written[i] for i in own}) < 2:
            continue
        foreign = [i for i in own if not _leads_to(sheet.parent / written[i].as_posix(), path)]
        fits = {written[i]: common_ending(written[i], path) for i in foreign}
        best = [text for text, fit in fits.items() if fit == max(fits.values())]
        for i in foreign:
            if len(foreign) < len(own) or best != [written[i]]:
                other = next(rows[j][0] for j in own if written[j] != written[i])
                problem = (
                    f"{sheet}, line {rows[i][0]}: {written[i]} is not here, and {path} may be the "
                    f"file of line {other}. Give each file's path from the sheet's folder."
                )
                checked[i] = replace(entries[i], problem=problem)
    return checked


def _leads_to(typed: Path, path: Path) -> bool:
    return text_key(os.path.normpath(typed)) == text_key(str(path))
