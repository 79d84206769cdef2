"""What a run reads."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

from cytosift.cohort.cohort import Cohort, PathLike, Table
from cytosift.errors import SettingError, keep_notes, recording_notes

Sources = Cohort | PathLike | Iterable[PathLike]


def as_list(sources: Sources) -> list[Cohort | PathLike]:
    return [sources] if isinstance(sources, Cohort | str | os.PathLike) else list(sources)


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
        given = as_list(sources)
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
