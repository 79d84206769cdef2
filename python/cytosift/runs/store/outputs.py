"""The files of an output folder. Only one that is still as a run wrote it is ever deleted."""

import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from itertools import count
from pathlib import Path

from cytosift._util.writing import sync, writing
from cytosift.runs.store.stamps import Journal, Stamp, output_stamp

PRIVATE, KEPT = ".cytosift", "kept"
UNCHECKED = ""
"""In place of a checksum, for a file of which nobody can tell whether it was edited."""

# A larger file is taken as unedited, unread, while its size and time are as they were.
_ALWAYS_READ_BYTES = 1 << 14


class Outputs:
    """Files are named by their paths within the folder, with forward slashes.

    Attributes
    ----------
    written
        The stamp of each file that a run wrote.
    kept
        Where each file went that was in the way and may hold a person's work.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.written = Journal(folder / PRIVATE / "written")
        self.kept: dict[str, str] = {}

    def files(self, name: str) -> list[str]:
        """`name`, if it is there; or for a folder, the files in it that a run wrote."""
        if not (self.folder / name).is_dir():
            return [name] if os.path.lexists(self.folder / name) else []
        return [file for file in files_in(self.folder, name) if file in self.written.stamps]

    def is_edited(self, name: str) -> bool:
        """Whether a file holds anything but what a run wrote there."""
        stamp = self.written.stamps.get(name)
        try:
            status = (self.folder / name).stat()
            if stamp is None or status.st_size != stamp.size:
                return status.st_size > 0
            if status.st_size > _ALWAYS_READ_BYTES and status.st_mtime_ns == stamp.modified:
                return False
            found = output_stamp(self.folder, name)
        except OSError:
            return True
        if found.checksum == stamp.checksum:
            self.written.stamps[name] = found
        return found.checksum != stamp.checksum

    def remove(self, name: str) -> None:
        """Delete what a run wrote at `name`, and move an edited file to `kept/`."""
        with writing(self.folder / name):
            for file in self.files(name):
                if self.is_edited(file):
                    (self.folder / file).rename(self._place_to_keep(file))
                else:
                    (self.folder / file).unlink()
                self.written.stamps.pop(file, None)
        with suppress(OSError):
            (self.folder / name).rmdir()

    def install(self, staging: Path, stamps: Iterable[Stamp]) -> None:
        """Move files from `staging` into place. An edited file stays if nothing new is to come."""
        new, unsure = [], []
        for stamp in stamps:
            target, old = self.folder / stamp.name, self.written.stamps.get(stamp.name)
            if target.is_file() and self.is_edited(stamp.name):
                if old is not None and old.checksum == stamp.checksum:
                    continue
                # Copied and not moved: it may be the corrections that a repeat will ask for.
                with writing(target):
                    shutil.copy2(target, self._place_to_keep(stamp.name))
                unsure.append(stamp)
            new.append(stamp)
        # If the run dies now, either version of an edited file may be the one that is there.
        self.written.add(Stamp(s.name, UNCHECKED) if s in unsure else s for s in new)
        for stamp in new:
            target = self.folder / stamp.name
            with writing(target):
                if not stamp.name.startswith(PRIVATE):
                    sync(staging / stamp.name)
                target.parent.mkdir(parents=True, exist_ok=True)
                (staging / stamp.name).replace(target)
        self.written.add(unsure)

    def _place_to_keep(self, name: str) -> Path:
        self.kept[name] = f"{self._keep_in}/{name}"
        place = self.folder / self.kept[name]
        place.parent.mkdir(parents=True, exist_ok=True)
        return place

    @cached_property
    def _keep_in(self) -> str:
        today = time.strftime("%Y-%m-%d")
        names = (f"{KEPT}/{today}-{number}" for number in count(1))
        return next(name for name in names if not (self.folder / name).exists())


def files_in(folder: Path, name: str) -> list[str]:
    """`name` itself, or for a folder all the files below it."""
    if not (folder / name).is_dir():
        return [name]
    found = (path for path in (folder / name).rglob("*") if not path.is_dir())
    return sorted(path.relative_to(folder).as_posix() for path in found)


def staged_stamps(staging: Path, names: Iterable[str]) -> list[Stamp]:
    """Of the files and folders that have just been written."""
    with writing(staging):
        return [output_stamp(staging, file) for name in names for file in files_in(staging, name)]
