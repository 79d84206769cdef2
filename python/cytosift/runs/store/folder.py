"""An output folder: one run at a time, and nothing in it replaced that is not that run's own."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cytosift._util.files import atomic_path, writing
from cytosift.errors import OutputError

PRIVATE = ".cytosift"
_MANIFEST = f"{PRIVATE}/run.json"
_REMEDY = "Choose another folder, or replace it with --overwrite (in Python, overwrite=True)."

Claims = Mapping[str, str]
"""Each path that a run may write, relative to its folder, and the input it comes from (or "")."""


@dataclass(frozen=True)
class Folder:
    """A locked output folder.

    Results are written under `staging`, and only the lock's holder moves them into view. So a
    Dask worker that outlives its run cannot touch the next run's results.
    """

    path: Path
    staging: Path
    settings: Mapping[str, Any]
    claims: Claims

    def publish(self, name: str) -> None:
        """Move a staged file or folder into place."""
        target = self.path / name
        if target.is_dir():
            self.remove(name)
        with writing(target):
            target.parent.mkdir(exist_ok=True)
            (self.staging / name).replace(target)

    @contextmanager
    def publishing(self, name: str) -> Iterator[Path]:
        """Yield where to write `name`, and publish it afterwards."""
        yield self.staging / name
        self.publish(name)

    def write_manifest(self, settings: Mapping[str, Any]) -> None:
        """Tell the next run whose results these are; with no settings, that they are nobody's."""
        with self.publishing(_MANIFEST) as staged, atomic_path(staged) as temporary:
            temporary.write_text(
                json.dumps({"settings": settings, "claims": self.claims}, indent=1)
            )

    def remove(self, name: str) -> None:
        target = self.path / name
        with writing(target):
            if target.is_dir() and not target.is_symlink():
                shutil.rmtree(target)
            else:
                target.unlink(missing_ok=True)


@contextmanager
def claim_folder(
    path: Path, settings: Mapping[str, Any], claims: Claims, inputs: Iterable[Path], overwrite: bool
) -> Iterator[Folder]:
    """Lock `path` for a run with these JSON `settings`, once it is sure to destroy nothing.

    A run continues the folder's last one if it has the same settings and would write again all
    that that one left. Anything else in its way takes `overwrite`; an input is never given up.
    """
    path, settings = path.absolute(), json.loads(json.dumps(settings, default=str))
    folder = Folder(path, path / PRIVATE / "staging" / os.urandom(8).hex(), settings, claims)
    lock = FileLock(path / PRIVATE / "lock", timeout=0)
    with writing(path):
        (path / PRIVATE).mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise OutputError(
                f"Another run is writing to {path}. Wait for it, or choose another folder."
            ) from None
    try:
        shutil.rmtree(folder.staging.parent, ignore_errors=True)
        _take_over(folder, inputs, overwrite)
        yield folder
    finally:
        shutil.rmtree(folder.staging.parent, ignore_errors=True)
        lock.release()


def _last_run(path: Path) -> tuple[dict[str, Any], Claims]:
    """The settings and claims of the last run in a folder; empty if there is no sound record."""
    try:
        manifest = json.loads((path / _MANIFEST).read_bytes())
        settings, claims = dict(manifest["settings"]), dict(manifest["claims"])
        # A manifest that came with somebody else's folder must not steer what gets removed.
        if all(_stays_inside(Path(name)) for name in claims):
            return settings, claims
    except (OSError, ValueError, LookupError, TypeError):
        pass
    return {}, {}


def _stays_inside(name: Path) -> bool:
    return bool(name.parts) and not name.anchor and ".." not in name.parts


def _take_over(folder: Folder, inputs: Iterable[Path], overwrite: bool) -> None:
    settings, claims = folder.settings, folder.claims
    earlier, owned = _last_run(folder.path)
    present = [name for name in {**owned, **claims} if os.path.lexists(folder.path / name)]
    _protect(inputs, [folder.path / name for name in present])

    changed = [key for key in {**earlier, **settings} if earlier.get(key) != settings.get(key)]
    in_the_way = [name for name in present if changed or owned.get(name) != claims.get(name)]
    would_be_lost = [name for name in in_the_way if earlier or name not in owned]
    if would_be_lost and not overwrite:
        name = would_be_lost[0]
        if name not in owned:
            raise OutputError(f"{folder.path / name} exists and is not from this run. {_REMEDY}")
        reason = (
            f"it differs in: {'command' if 'command' in changed else ', '.join(changed)}"
            if changed
            else f"this one would not make {name} from {owned[name] or 'the same inputs'}"
        )
        raise OutputError(f"{folder.path} holds another run's results ({reason}). {_REMEDY}")
    for name in in_the_way:
        folder.remove(name)
    folder.write_manifest(settings)


def files_at(path: Path) -> list[Path]:
    """The file at `path`, or those in the folder there."""
    return sorted(path.rglob("*")) if path.is_dir() else [path]


def _protect(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    written = {_identity(file) for output in outputs for file in files_at(output)} - {None}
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
