"""Reading a file so that errors name it, and writing one so that it is whole or not there."""

import importlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cytosift.errors import CytosiftError, FileError, MissingExtraError, OutputError, SettingError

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


@contextmanager
def reading(path: Path, kind: str, *faults: type[Exception]) -> Iterator[None]:
    """Turn system errors, and the `faults` that a parser raises on bad bytes, into FileError."""
    expected: tuple[type[Exception], ...] = (OSError, *faults)
    try:
        if "\0" in str(path) or not path.exists():
            raise FileError(f"{path} does not exist. Check the path.")
        if not path.is_file():
            raise FileError(f"{path} is not a file, and {kind} is needed here.")
        if not path.stat().st_size:
            raise FileError(f"{path} is empty. Copy or export it again.")
        yield
    except CytosiftError:
        raise
    except MemoryError:
        raise FileError(f"{path} does not fit in the free memory. Run fewer jobs.") from None
    except ImportError as error:
        raise MissingExtraError(
            f"{path} cannot be read here: {error}. With NumPy 1, run: pip install 'pyarrow<26'"
        ) from None
    except UnicodeDecodeError:
        raise FileError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except expected as error:
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())[:300].rstrip(".")
        raise FileError(f"{path} cannot be read as {kind}: {cause}.") from None


def optional(module: str, extra: str, purpose: str) -> Any:
    """Import a module that only one of the package's extras installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {module} ({error}). Install the extra cytosift[{extra}]: "
            f'in the source folder, pip install ".[{extra}]".'
        ) from None
