"""A folder as a cohort: its sheet if it has one, or else its files and the gates beside them."""

import json
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from cytosift._util.names import listing, text_key
from cytosift.cohort.entry import Entry, gate_source
from cytosift.cohort.sheet import is_sheet, read_rows, read_sheet
from cytosift.errors import FileError, note
from cytosift.io.formats import BINARY, TEXT, is_numbered_fcs, sample_name
from cytosift.io.tables.events import holds_events

_SHEETS = ("samples.csv", "samples.tsv", "samples.xlsx")
_GATE_ENDINGS = (".clr", ".clr.csv", ".csv", ".tsv")
_RESULT_FOLDERS = {"fcs", "populations", "labels", "gates", "kept"}
_RESULT_TABLES = {
    f"{name}.csv"
    for names in (
        ("counts", "medians", "table", "responses", "failures", "gated", "clusters"),
        ("scores", "summary", "audit", "auc", "batches", "differences", "divergences"),
    )
    for name in names
}


def read_folder(folder: Path, options: Collection[Path] = ()) -> list[Entry]:
    """`options` are the files that were given as something else, such as metadata."""
    files, folders = _listing(folder)
    files = [p for p in files if p not in options or (p.name.casefold() in _SHEETS and _lists(p))]
    by_name = {path.name.casefold(): path for path in files}
    if sheet := next((by_name[name] for name in _SHEETS if name in by_name), None):
        entries = read_sheet(sheet)
        listed = {path for entry in entries for path in entry.files}
        _skipped([p for p in files if _is_binary(p) and p not in listed], f"{sheet} omits them")
        return entries
    if entries := _binary_files(files):
        with suppress(FileError):
            below = [
                inner for inner in folders if any(any(map(_is_binary, f)) for f in walk(inner))
            ]
            _skipped(below, f"{folder} has samples of its own; name these folders too, if wanted")
    else:
        entries = [entry for inner in walk(folder) for entry in _binary_files(inner)]
    used = {path for entry in entries for path in entry.files}
    tables = [path for path in files if path.suffix.lower() in TEXT[:2] and path not in used]
    if entries:
        _skipped(tables, "other formats lie beside them; list them in a sheet if they hold events")
    else:
        entries = _with_gates([p for p in tables if not _is_gates(p) and not is_sheet(p)], files)
    if not entries:
        raise FileError(f"{folder} holds no file of events ({listing(BINARY + TEXT[:2])}).")
    return entries


def read_file(path: Path) -> Entry:
    """A file that is named by itself takes only gates that cannot be another sample: a CLR file."""
    beside = (path.parent / f"{sample_name(path)}{ending}" for ending in _GATE_ENDINGS[:2])
    return _with_gates([path], list(filter(os.path.isfile, beside)))[0]


def walk(folder: Path) -> Iterator[list[Path]]:
    """The files of a folder, then of each folder below it. Links are followed, but none twice."""
    top = Path(os.path.realpath(folder))
    seen, waiting = set(), [folder]
    while waiting:
        current = waiting.pop()
        real = Path(os.path.realpath(current))
        # A link to a folder above would bring in everything beside this one.
        if real in seen or real in top.parents:
            continue
        seen.add(real)
        try:
            files, folders = _listing(current)
        except FileError as error:
            if current == folder:
                raise
            note(f"{error} Any samples in it are left out.")
            continue
        yield files
        waiting += reversed(folders)


def _listing(folder: Path) -> tuple[list[Path], list[Path]]:
    """Its files and folders, in order of name, without hidden ones, lock files and our results."""
    try:
        with os.scandir(folder) as scan:
            found = {item.name: item.is_dir() for item in scan}
    except OSError as error:
        raise FileError(f"{folder} cannot be listed: {error.strerror}.") from None
    results = _results(folder, {*found})
    names = [n for n in sorted(found.keys() - results) if not n.startswith((".", "~$", "__MACOSX"))]
    return [folder / n for n in names if not found[n]], [folder / n for n in names if found[n]]


def _results(folder: Path, names: set[str]) -> set[str]:
    """The names in a folder that a run wrote. Its FCS files are copies of samples, not samples."""
    # Copying a folder may lose the hidden part, and with it the list of what the run wrote.
    if ".cytosift" not in names and not names >= {"counts.csv", "labels"}:
        return set()
    with suppress(OSError, ValueError, LookupError, TypeError):
        claims = json.loads((folder / ".cytosift/run.json").read_bytes())["claims"]
        return {str(name).partition("/")[0] for name in claims} | {"kept", *_RESULT_TABLES}
    return _RESULT_FOLDERS | _RESULT_TABLES


def _lists(sheet: Path) -> bool:
    """Whether a sheet has a column of files."""
    with suppress(FileError):
        return bool(read_rows(sheet))
    return False


def _is_binary(path: Path) -> bool:
    return path.suffix.lower() in BINARY or is_numbered_fcs(path)


def _is_gates(path: Path) -> bool:
    return path.name.lower().endswith(".clr.csv")


def _binary_files(files: list[Path]) -> list[Entry]:
    return _with_gates(list(filter(_is_binary, files)), files)


def _with_gates(samples: list[Path], files: list[Path]) -> list[Entry]:
    others = {text_key(path.name): path for path in sorted({*files} - {*samples})}
    entries = []
    for path in samples:
        name = sample_name(path)
        keys = (text_key(f"{s}{end}") for end in _GATE_ENDINGS for s in (name, path.name) if others)
        beside = (others[key] for key in keys if key in others)
        # FlowJo exports a sample's events under the sample's own name.
        gates = next((p for p in beside if _is_gates(p) or not holds_events(p)), None)
        entries.append(Entry(name, path, gates=(gate_source(gates, path),) if gates else ()))
    return entries


def _skipped(paths: list[Path], reason: str) -> None:
    if paths:
        note(f"Not read as samples: {listing((path.name for path in paths), 10)} ({reason}).")
