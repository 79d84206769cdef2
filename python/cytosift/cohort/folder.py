"""A folder as a cohort: its sheet if it has one, or else its files and the gates beside them."""

import os
from contextlib import suppress
from pathlib import Path

from cytosift._util.names import listing
from cytosift.cohort.entry import Entry, gate_source
from cytosift.cohort.sheet import is_sheet, read_sheet
from cytosift.errors import FileError, note
from cytosift.io.formats import BINARY, TEXT

_SHEETS = ("samples.csv", "samples.tsv", "samples.xlsx")
_GATE_ENDINGS = (".clr", ".clr.csv", ".csv", ".tsv")


def read_folder(folder: Path) -> list[Entry]:
    files, folders = _listing(folder)
    by_name = {path.name.casefold(): path for path in files}
    if sheet := next((by_name[name] for name in _SHEETS if name in by_name), None):
        entries = read_sheet(sheet)
        listed = {path for entry in entries for path in entry.files}
        _skipped([p for p in files if _is(p, BINARY) and p not in listed], f"{sheet} omits them")
        return entries
    if entries := _binary_files(files):
        with suppress(FileError):
            below = [inner for inner in folders if _binary_below(inner)]
            below = [] if (folder / ".cytosift").is_dir() else below
            _skipped(below, f"{folder} has samples of its own; name these folders too, if wanted")
    else:
        entries = [entry for inner in folders for entry in _binary_below(inner)]
    used = {path for entry in entries for path in entry.files}
    tables = [path for path in files if _is(path, (".csv", ".tsv")) and path not in used]
    if entries:
        _skipped(tables, "other formats lie beside them; list them in a sheet if they hold events")
    else:
        entries = _with_gates([p for p in tables if not _is_gates(p) and not is_sheet(p)], files)
    if not entries:
        raise FileError(f"{folder} holds no file of events ({listing(BINARY + TEXT[:2])}).")
    return entries


def read_file(path: Path) -> Entry:
    """A file that is named by itself takes only gates that cannot be another sample: a CLR file."""
    beside = (path.parent / f"{path.stem}{ending}" for ending in _GATE_ENDINGS[:2])
    return _with_gates([path], list(filter(os.path.isfile, beside)))[0]


def _listing(folder: Path) -> tuple[list[Path], list[Path]]:
    """Its files and its folders, in order of name, without hidden ones and Excel's lock files."""
    try:
        with os.scandir(folder) as scan:
            found = sorted(
                (item.name, item.is_dir(), item.is_symlink())
                for item in scan
                if not item.name.startswith((".", "~$", "__MACOSX"))
            )
    except OSError as error:
        raise FileError(f"{folder} cannot be listed: {error.strerror}.") from None
    files = [folder / name for name, inner, _ in found if not inner]
    return files, [folder / name for name, inner, link in found if inner and not link]


def _is(path: Path, suffixes: tuple[str, ...]) -> bool:
    return path.suffix.lower() in suffixes


def _is_gates(path: Path) -> bool:
    return path.name.lower().endswith(".clr.csv")


def _binary_files(files: list[Path]) -> list[Entry]:
    return _with_gates([path for path in files if _is(path, BINARY)], files)


def _binary_below(folder: Path) -> list[Entry]:
    files, folders = _listing(folder)
    # The FCS files in a folder of results are copies of samples, not samples.
    if (folder / ".cytosift").is_dir():
        return []
    return _binary_files(files) + [entry for inner in folders for entry in _binary_below(inner)]


def _with_gates(samples: list[Path], files: list[Path]) -> list[Entry]:
    others = {path.name.casefold(): path for path in sorted({*files} - {*samples})}
    entries = []
    for path in samples:
        names = (f"{s}{end}".casefold() for end in _GATE_ENDINGS for s in (path.stem, path.name))
        gates = next((others[name] for name in names if name in others), None)
        entries.append(Entry(path.stem, path, gates=(gate_source(gates, path),) if gates else ()))
    return entries


def _skipped(paths: list[Path], reason: str) -> None:
    if paths:
        note(f"Not read as samples: {listing((path.name for path in paths), 10)} ({reason}).")
