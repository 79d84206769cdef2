"""Reading a file, or a member of an archive, so that errors name it."""

import importlib
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import IO, Any

from cytosift._util.hashing import open_hashed
from cytosift.errors import CytosiftError, FileError, MissingExtraError, SettingError

ARCHIVE = ".acs"
# Events and XML shrink far less than this in a ZIP file; only a file made to exhaust memory does.
_MOST_COMPRESSION, _SMALL_MEMBER = 200, 16 << 20
_ZIP_FAULTS = zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError


def as_path(path: object) -> Path:
    """A path that a user gave, in which `~` is their home folder."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise SettingError(f"A path is needed here, not {path!r:.60}.")
    return Path(os.path.expanduser(path))  # noqa: PTH111


def absolute(path: object) -> Path:
    """Links stay as they are: a file is named, and finds its gates, by where the user keeps it."""
    return Path(os.path.abspath(as_path(path)))  # noqa: PTH100


@contextmanager
def reading(path: Path, kind: str, *faults: type[Exception]) -> Iterator[None]:
    """Turn system errors, and the `faults` that a parser raises on bad bytes, into FileError."""
    expected: tuple[type[Exception], ...] = (OSError, *_ZIP_FAULTS, *faults)
    try:
        if "\0" in str(path) or not on_disk(path).exists():
            raise FileError(f"{path} does not exist. Check the path.")
        if not on_disk(path).is_file():
            raise FileError(f"{path} is not a file, and {kind} is needed here.")
        if not size_of(path):
            raise FileError(f"{path} is empty. Copy or export it again.")
        yield
    except CytosiftError:
        raise
    except MemoryError:
        raise FileError(f"{path} does not fit in the free memory. Run fewer jobs.") from None
    except ImportError as error:
        remedy = "Install cytosift again."
        if "arrow" in f"{error.name} {error}".lower():
            remedy = "With NumPy 1, run: pip install 'pyarrow<26'"
        raise MissingExtraError(f"{path} cannot be read here: {error}. {remedy}") from None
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


def on_disk(path: Path) -> Path:
    """`path` itself; or, for a member of an archive such as study.acs/a.fcs, that archive."""
    if ARCHIVE in str(path).lower():
        for parent in path.parents:
            if parent.suffix.lower() == ARCHIVE and parent.is_file():
                return parent
    return path


def archive_members(archive: Path) -> list[Path]:
    """The paths under which the files in an archive can be read."""
    with reading(archive, "a ZIP archive", ValueError):
        return list(_members(archive))


def size_of(path: Path) -> int:
    return path.stat().st_size if on_disk(path) == path else _member(path).file_size


@contextmanager
def open_binary(path: Path) -> Iterator[IO[bytes]]:
    """A file, or a member of an archive, which is never unpacked to the disk."""
    if on_disk(path) == path:
        with open_hashed(path) as file:
            yield file
    else:
        with zipfile.ZipFile(on_disk(path)) as archive, archive.open(_member(path)) as file:
            yield file


def _member(path: Path) -> zipfile.ZipInfo:
    member = _members(on_disk(path)).get(path)
    if member is None:
        raise FileError(f"{path} does not exist. Check the path.")
    if member.flag_bits & 1 or member.compress_type not in (
        zipfile.ZIP_STORED,
        zipfile.ZIP_DEFLATED,
    ):
        raise FileError(f"{path} is encrypted or packed in an unusual way. Unpack it first.")
    packed = min(member.compress_size, on_disk(path).stat().st_size)
    if member.file_size > max(_SMALL_MEMBER, _MOST_COMPRESSION * packed):
        raise FileError(
            f"{path} claims {member.file_size:,} bytes, more than {_MOST_COMPRESSION} times its "
            "packed size, which is the limit. If the archive is valid, unpack it first."
        )
    return member


def _members(archive: Path) -> dict[Path, zipfile.ZipInfo]:
    status = archive.stat()
    return _listed(archive, status.st_size, status.st_ctime_ns)


@lru_cache(4)
def _listed(archive: Path, *_version: int) -> dict[Path, zipfile.ZipInfo]:
    with zipfile.ZipFile(archive) as file:
        members = [member for member in file.infolist() if member.filename[-1:] not in "/"]
    parts = (PureWindowsPath(member.filename).parts for member in members)
    paths = (archive.joinpath(*(p for p in own if p.strip("./\\"))) for own in parts)
    return dict(zip(paths, members, strict=True))
