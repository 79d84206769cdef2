"""A table of metadata joined to a cohort's samples, by file or by sample name."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from cytosift._util.files import absolute
from cytosift._util.names import Metadata, listing, text_key
from cytosift._util.paths import common_ending, typed_path
from cytosift.cohort.entry import Entry
from cytosift.cohort.sheet import (
    FILE_HEADINGS,
    SAMPLE_HEADINGS,
    is_reserved,
    read_rows,
    with_one_spelling,
)
from cytosift.data.keywords import number
from cytosift.errors import FileError, SettingError, note

if TYPE_CHECKING:
    import pandas as pd

# A path that leads to the very file outranks any number of folders in common.
_SAME_FILE = 1_000


class Directory:
    """Finds the samples that a name or a path means."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries = entries
        self._by_name = {text_key(entry.name): i for i, entry in enumerate(entries)}
        self._by_file: dict[str, list[int]] = {}
        for i, entry in enumerate(entries):
            names = (entry.path.name, entry.path.stem) if entry.path else ()
            for key in {*map(text_key, (*names, *entry.aliases))}:
                self._by_file.setdefault(key, []).append(i)

    def named(self, text: str, folder: Path) -> tuple[int, list[int]]:
        """As `filed`, but a sample's own name comes first."""
        own = self._by_name.get(text_key(text))
        return self.filed(text, folder) if own is None else (_SAME_FILE, [own])

    def filed(self, text: str, folder: Path) -> tuple[int, list[int]]:
        """How well a path, which starts in `folder`, fits the samples that it fits best."""
        written = typed_path(text)
        meant = os.path.normpath(folder / written.as_posix())
        elsewhere = len(written.parts) > 1 and os.path.isfile(meant)  # noqa: PTH113
        fits = {}
        for i in self._by_file.get(text_key(written.name), ()):
            path = self._entries[i].path or Path()
            folders = common_ending(written.parent, path.parent)
            if len(written.parts) > 1 and os.path.realpath(meant) == os.path.realpath(path):
                fits[i] = _SAME_FILE
            elif folders or not elsewhere:
                fits[i] = 1 + folders + (meant == str(path))
        if not fits and (own := self._by_name.get(text_key(text))) is not None:
            fits[own] = 1
        best = max(fits.values(), default=0)
        return best, [i for i, fit in fits.items() if fit == best]


def join_metadata(
    entries: Sequence[Entry], table: "str | os.PathLike[str] | pd.DataFrame"
) -> list[Entry]:
    """The entries with the table's columns. Notes list what could not be joined."""
    if isinstance(table, str | os.PathLike):
        source, folder = str(absolute(table)), absolute(table).parent
        rows = [cells for _, cells in read_rows(absolute(table), by_name_too=True)]
    else:
        source, folder, rows = "The metadata table", Path.cwd(), _frame_rows(table)
    joined = _join(entries, rows, folder, source)
    columns = [name for name in rows[0] if not is_reserved(name)]
    # Beside a `file` column, `sample` may be the lab's own name for it, which must not be lost.
    if any(
        row.get("file") and row.get("sample") not in (None, "", entries[i].name)
        for i, row in joined.items()
    ):
        columns.insert(0, "sample")
    result = []
    for i, entry in enumerate(entries):
        metadata = Metadata(entry.metadata)
        for column in columns:
            value = joined[i][column] if i in joined else ""
            if column not in metadata or not (isinstance(value, str) and not value):
                metadata[column] = value
        result.append(replace(entry, metadata=metadata))
    return with_one_spelling(result, source)


def _frame_rows(frame: "pd.DataFrame") -> list[Metadata]:
    if not hasattr(frame, "iloc") or frame.ndim != 2:
        raise SettingError(f"metadata is a {type(frame).__name__}; give a sheet or a DataFrame.")
    keys = {text_key(str(column)): column for column in frame.columns}
    names = {
        keys[found]: name
        for name, headings in (("file", FILE_HEADINGS), ("sample", SAMPLE_HEADINGS))
        if (found := next((heading for heading in headings if heading in keys), None))
    }
    table = frame.rename(columns=names) if names else frame.rename_axis("sample").reset_index()
    cells = table.astype(object).where(table.notna(), "").to_dict("records")
    if not cells:
        raise SettingError("The metadata table has no rows. Give a row per sample.")
    return [Metadata({str(column): value for column, value in row.items()}) for row in cells]


def _join(
    entries: Sequence[Entry], rows: Sequence[Metadata], folder: Path, source: str
) -> dict[int, Metadata]:
    """Each sample's row. A doubtful row is left out: another tube's metadata is worse than none."""
    directory = Directory(entries)
    claims: dict[int, list[tuple[int, int]]] = {}
    ambiguous = {}
    for r, row in enumerate(rows):
        fit, found = _samples_of(row, entries, directory, folder)
        if len({entries[i].path or i for i in found}) > 1:
            ambiguous[r] = f"{_label(row)} ({listing((entries[i].name for i in found), 4)})"
        else:
            for i in found:
                claims.setdefault(i, []).append((fit, r))
    best = {i: [r for fit, r in own if fit == max(own)[0]] for i, own in claims.items()}
    joined = {
        i: rows[own[0]] for i, own in best.items() if all(rows[r] == rows[own[0]] for r in own)
    }
    placed = {r for own in best.values() for r in own} | ambiguous.keys()
    problems = {
        "rows that match no file": [_label(row) for r, row in enumerate(rows) if r not in placed],
        "rows that match several files, so give their folders too": [*ambiguous.values()],
        "samples with several rows that differ": [entries[i].name for i in best if i not in joined],
        "samples with no row": [entry.name for i, entry in enumerate(entries) if i not in best],
    }
    lines = [f"{kind}: {listing(names, 100)}" for kind, names in problems.items() if names]
    if not joined:
        raise FileError(
            f"{source} gives no sample its metadata; {'; '.join(lines)}. "
            "Name each sample once, in a 'file' or 'sample' column."
        )
    for line in lines:
        note(f"{source}: no metadata is joined for {line}.")
    return joined


def _samples_of(
    row: Metadata, entries: Sequence[Entry], directory: Directory, folder: Path
) -> tuple[int, list[int]]:
    file, name, dataset = (str(row.get(key, "")) for key in ("file", "sample", "dataset"))
    fit, found = directory.filed(file, folder) if file else directory.named(name, folder)
    if dataset:
        found = [i for i in found if entries[i].dataset in (None, number(dataset, -1))]
    if len(found) > 1:
        named = [i for i in found if text_key(name) in map(text_key, entries[i].known_as)]
        found = named or found
    return fit, found


def _label(row: Metadata) -> str:
    return str(row.get("file") or row.get("sample") or "a row with no name")
