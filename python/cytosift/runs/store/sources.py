"""Which input a result comes from. An input is known by its content, so a study can be moved."""

import os
import re
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from cytosift._parallel.mapping import Failure, map_samples
from cytosift._parallel.resources import Resources, holding, job
from cytosift._util.files import on_disk
from cytosift.cohort.entry import Entry
from cytosift.runs.store.stamps import Journal, encodable, input_stamp

_OPTIONS = re.compile(r", (?=data set \d|compensation \w|renaming \{)")
_IN_MEMORY = "sample "


def origin(entry: Entry) -> str:
    """Where a sample comes from and how it is read: results of another origin are another's."""
    if entry.path is None:
        return _IN_MEMORY + entry.name
    options = {
        "data set": entry.dataset,
        "compensation": entry.compensation and (entry.compensation.fingerprint[:8] or "none"),
        "renaming": dict(entry.rename) or None,
    }
    told = (f"{key} {value}" for key, value in options.items() if value is not None)
    return ", ".join([os.path.realpath(entry.path), *told])


def split_origin(text: str) -> tuple[Path | None, list[str]]:
    """An origin's file, if it has one, and the options that it is read with."""
    if not text or text.startswith(_IN_MEMORY):
        return None, [text]
    path, *options = _OPTIONS.split(text)
    return Path(path), options


def reading_of(entry: Entry) -> Any:
    """All that a sample's results depend on, but for what its files hold."""
    if entry.path is None:
        return os.urandom(16).hex()
    elsewhere = ("path", "gates", "settings", "sample")
    member = entry.path.relative_to(on_disk(entry.path))
    return [member, *(getattr(entry, f.name) for f in fields(entry) if f.name not in elsewhere)]


def is_reachable(path: Path) -> bool:
    return os.access(on_disk(path), os.R_OK)


def real(path: Path) -> Path:
    """The file that holds `path`, by its one true name."""
    return Path(os.path.realpath(on_disk(path)))


class Checksums(Journal):
    """The SHA-256 of inputs, which are given by their `real` paths. Each is computed once."""

    def last(self, path: Path) -> str | None:
        """What the file held when it was last read."""
        stamp = self.stamps.get(encodable(path))
        return stamp.checksum if stamp else None

    def current(self, path: Path) -> str | None:
        """The same, if the file has not changed since."""
        if (stamp := self.stamps.get(encodable(path))) is None:
            return None
        try:
            status = path.stat()
        except OSError:
            return None
        # A copy may keep a file's size and time of modification, but not its time of change.
        now = status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return stamp.checksum if now == (stamp.size, stamp.modified, stamp.changed) else None

    def here(self, path: Path) -> str | None:
        """As `of`, for a file that Dask's workers need not see."""
        with holding(Resources(job())):
            return self.of([path])[path]

    def of(self, paths: Iterable[Path]) -> dict[Path, str | None]:
        """Each file's present SHA-256, or None if it cannot be read."""
        found = {path: self.current(path) for path in paths}
        if unknown := [path for path, checksum in found.items() if checksum is None]:
            stamps = map_samples(input_stamp, unknown, "Checking files", keep_going=True)
            for path, stamp in zip(unknown, stamps, strict=True):
                if not isinstance(stamp, Failure):
                    self.add([stamp])
                    found[path] = stamp.checksum
        return found
