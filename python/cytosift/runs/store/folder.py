"""An output folder: one run at a time, and nothing in it lost that is not that run's own."""

import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cytosift._util.names import listing
from cytosift._util.writing import atomic_path, writing
from cytosift.errors import OutputError, note
from cytosift.runs.store.manifest import (
    MANIFEST,
    Claims,
    Manifest,
    displaced,
    stamps_of_version_02,
)
from cytosift.runs.store.outputs import KEPT, PRIVATE, UNCHECKED, Outputs, files_in, staged_stamps
from cytosift.runs.store.sources import Checksums


class Folder:
    """A locked output folder. Its results stay as they are until `make_room` or `publishing`.

    Results are written under `staging`, and only the lock's holder moves them into view. So a
    Dask worker that outlives its run cannot touch the next run's results.

    Attributes
    ----------
    corrections
        Its own files that are given as corrections. Their edits are used, and so are in no way.
    """

    def __init__(
        self, path: Path, settings: Mapping[str, Any], claims: Claims, overwrite: bool
    ) -> None:
        self.path, self.overwrite = path, overwrite
        self.staging = path / PRIVATE / "staging" / os.urandom(8).hex()
        self.settings: dict[str, Any] = json.loads(json.dumps(settings, default=str))
        self.outputs = Outputs(path)
        self.checksums = Checksums(path / PRIVATE / "read")
        self.last = Manifest.read(path)
        self.manifest = Manifest(self.settings, dict(claims), os.path.realpath(path))
        self.corrections: set[str] = set()
        self._displaced: list[str] = []
        self._taken = False

    def check_claims(self, inputs: Iterable[Path]) -> None:
        """Raise if the run would replace an input, or another run's results unasked."""
        claimed = {**self.last.claims, **self.manifest.claims}
        present = [name for name in claimed if os.path.lexists(self.path / name)]
        _protect(inputs, (self.path / f for name in present for f in files_in(self.path, name)))
        self._displaced = displaced(
            self.last, self.manifest, present, self.checksums, self.overwrite
        )
        if self.last.claims and not self.last.folder:
            self.outputs.written.add(stamps_of_version_02(self.last, self.outputs))

    def take_as_corrections(self, file: Path) -> None:
        """If `file` is one of the folder's own, its edits are used, and so may be replaced."""
        summaries = (name for name, origin in self.manifest.claims.items() if not origin)
        self.corrections |= {n for n in summaries if _identity(self.path / n) == _identity(file)}

    def edited(self, names: Iterable[str]) -> list[str]:
        """The files at `names` that a person has changed, corrections aside."""
        stamps = self.outputs.written.stamps
        files = (file for name in names for file in self.outputs.files(name))
        return [
            file
            for file in files
            if file not in self.corrections and not file.startswith(PRIVATE)
            if file not in stamps or stamps[file].checksum != UNCHECKED
            if self.outputs.is_edited(file)
        ]

    def check_edits(self, names: Iterable[str]) -> None:
        """Raise if a person has changed a file at `names`, unless it may be moved away."""
        if not self.overwrite and (edited := self.edited(names)):
            workspace = next((name for name in edited if name.endswith(".wsp")), None)
            advice = f" To use its gates, give --corrections {self.path / (workspace or '')}."
            raise OutputError(
                f"{self.path} holds edited files that this run would replace: "
                f"{listing(edited, 10)}. Rename them, or give --overwrite (in Python, "
                f"overwrite=True), which moves them to {KEPT}/.{advice if workspace else ''}"
            )

    def make_room(self, names: Collection[str] = ()) -> None:
        """Remove `names` and any other run's results, and mark the folder as this run's."""
        self.check_edits(names)
        for name in (*self._displaced, *names):
            if name.startswith(PRIVATE):
                with writing(self.path / name):
                    (self.path / name).unlink(missing_ok=True)
            elif name not in self.corrections:
                self.outputs.remove(name)
        self._displaced, self._taken = [], True
        self.write_manifest()

    def write_manifest(self) -> None:
        with self.replacing(MANIFEST) as staged, atomic_path(staged) as temporary:
            temporary.write_text(self.manifest.as_json())

    @contextmanager
    def publishing(self, name: str) -> Iterator[Path]:
        """Yield where to write the result `name`, a file or a folder, and then move it in."""
        if not self._taken:
            self.make_room()
        with writing(self.path / name):
            self.staging.mkdir(parents=True, exist_ok=True)
            yield self.staging / name
        self.outputs.install(self.staging, staged_stamps(self.staging, [name]))

    @contextmanager
    def replacing(self, name: str) -> Iterator[Path]:
        """As `publishing`, for a file that runs keep for themselves."""
        yield self.staging / name
        self.move_in(name)

    def move_in(self, name: str) -> None:
        with writing(self.path / name):
            (self.path / name).parent.mkdir(exist_ok=True)
            (self.staging / name).replace(self.path / name)

    def note_kept(self) -> None:
        """Say which files have been moved to `kept/` since this was last asked."""
        if kept := self.outputs.kept:
            note(f"Files that may hold your edits were moved to: {listing(kept.values(), 10)}.")
            kept.clear()


@contextmanager
def claim_folder(
    path: Path, settings: Mapping[str, Any], claims: Claims, inputs: Iterable[Path], overwrite: bool
) -> Iterator[Folder]:
    """Lock `path` for a run with these JSON `settings`, once it is sure to destroy nothing."""
    path = path.absolute()
    lock = FileLock(path / PRIVATE / "lock", timeout=0)
    with writing(path):
        (path / PRIVATE).mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise OutputError(
                f"Another run is writing to {path}. Wait for it, or choose another folder."
            ) from None
    staging = path / PRIVATE / "staging"
    try:
        shutil.rmtree(staging, ignore_errors=True)
        with writing(path):
            folder = Folder(path, settings, claims, overwrite)
            folder.check_claims(inputs)
        try:
            yield folder
        finally:
            folder.note_kept()
        folder.outputs.written.compact()
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        lock.release()


def _protect(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    written = set(map(_identity, outputs)) - {None}
    for file in inputs if written else ():
        if _identity(file) in written:
            raise OutputError(f"{file} is an input and would be replaced. Choose another folder.")


def _identity(path: Path) -> tuple[int, int] | None:
    """Equal for two names of one file, whatever their links or letter case."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
