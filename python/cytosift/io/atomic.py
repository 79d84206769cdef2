"""Writing a file so that it is either whole or not there."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cytosift.errors import OutputError, SettingError

PARTIAL_PREFIX = ".cytosift-partial-"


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
            # Without this, a power cut could leave the new name on an empty file.
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
            temporary.replace(final)
    except BaseException:
        with suppress(OSError):
            temporary.unlink()
        raise


def check_writable(path: Path) -> None:
    """Raise now the `OutputError` that writing to `path` would, as far as that can be known."""
    with writing(path):
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        tempfile.TemporaryFile(dir=folder).close()


def as_path(path: object) -> Path:
    """A path that a user gave, in which `~` is their home folder."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise SettingError(f"A path is needed here, not {path!r:.60}.")
    return Path(os.path.expanduser(path))  # noqa: PTH111
