"""Writing a file so that it is whole or not there."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from cytosift._util.context import setting
from cytosift.errors import OutputError

PARTIAL_PREFIX = ".cytosift-partial-"
_synced_later: ContextVar[bool] = ContextVar("cytosift_synced_later", default=False)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk, or any other refusal within the block, into an `OutputError`."""
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"{path} cannot be written: {error.strerror or error}. "
            "Make room or choose another place, then run again."
        ) from error


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` if the block succeeds.

    It has the same suffix, since some writers choose their format by it. Missing folders are made.
    """
    final = Path(path)
    temporary = final.parent / f"{PARTIAL_PREFIX}{os.urandom(8).hex()}{final.suffix}"
    try:
        with writing(final):
            final.parent.mkdir(parents=True, exist_ok=True)
            yield temporary
            if not _synced_later.get():
                sync(temporary)
            temporary.replace(final)
    except BaseException:
        with suppress(OSError):
            temporary.unlink()
        raise


def sync(path: Path) -> None:
    """Wait for the disk. Without this, a power cut could leave a new name on an empty file."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def syncing_later() -> AbstractContextManager[bool]:
    """Within this block `atomic_path` does not wait for the disk, and the caller must `sync`."""
    return setting(_synced_later, True)


def check_writable(path: Path) -> None:
    """Raise now the `OutputError` that writing to `path` would, as far as that can be known."""
    with writing(path):
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        tempfile.TemporaryFile(dir=folder).close()
