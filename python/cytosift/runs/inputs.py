"""What a run reads."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

from cytosift._util.files import on_disk
from cytosift.cohort.cohort import Cohort, PathLike, Table
from cytosift.cohort.entry import Entry
from cytosift.errors import SettingError, keep_notes, recording_notes

Sources = Cohort | PathLike | Iterable[PathLike]


class Reading(TypedDict, total=False):
    """The options of `Cohort.open`."""

    dataset: int | None
    compensation: Any
    rename: Mapping[str, str] | None
    group: str | None
    metadata: "Table | None"
    samples: str | Iterable[str] | None


@dataclass(frozen=True)
class Inputs:
    """A cohort, the paths and options that it was opened with, and the notes of opening it."""

    cohort: Cohort
    paths: tuple[Path, ...]
    reading: Reading = field(default_factory=Reading)
    notes: tuple[str, ...] = ()

    @classmethod
    def open(cls, sources: Sources, reading: Reading) -> "Inputs":
        given = [sources] if isinstance(sources, Cohort | str | os.PathLike) else list(sources)
        with recording_notes() as notes:
            cohort = Cohort.open(given, **reading)
        keep_notes(notes)
        if not len(cohort):
            raise SettingError("There are no inputs. Give a file, a folder or a sheet.")
        named = [*given, reading.get("metadata")]
        paths = (Path(path).expanduser() for path in named if isinstance(path, str | os.PathLike))
        return cls(cohort, tuple(paths), reading, tuple(notes))

    @property
    def files(self) -> list[Path]:
        """Every file that is read, sheets too."""
        return [*self.paths, *(file for entry in self.cohort.entries for file in entry.files)]


def origin(entry: Entry) -> str:
    """Where a sample comes from and how it is read: results of another origin are another's.

    It is empty for a file that has gone, so that its results do not vanish with it.
    """
    if entry.path is None:
        return f"sample {entry.name}"
    if not os.path.exists(on_disk(entry.path)):  # noqa: PTH110 (a refusal to look counts as gone)
        return ""
    options = {
        "data set": entry.dataset,
        "compensation": entry.compensation and (entry.compensation.fingerprint[:8] or "none"),
        "renaming": dict(entry.rename) or None,
    }
    told = (f"{key} {value}" for key, value in options.items() if value is not None)
    return ", ".join([os.path.realpath(entry.path), *told])


def version(entry: Entry) -> list[Any]:
    """Differs whenever anything that a sample's results depend on may have changed."""
    if entry.path is None:
        return [os.urandom(16).hex()]
    return [entry.name, origin(entry), dict(entry.metadata), *map(_stamp, entry.files)]


def _stamp(path: Path) -> list[Any]:
    try:
        status = path.stat()
    except OSError:
        return []
    # A copy may keep a file's size and time of modification, but not its time of change.
    return [str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns]
