"""What a file held when a run wrote or read it: how edits are noticed, and moved inputs known."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
import xxhash

from cytosift._util.files import reading
from cytosift._util.hashing import FileHash
from cytosift._util.writing import atomic_path, writing


class Stamp(msgspec.Struct, frozen=True, array_like=True):
    """A file's checksum, and the size and times (in nanoseconds) that spare reading it again.

    An output has an XXH3 checksum and is named within its folder. An input has a SHA-256.
    """

    name: str
    checksum: str
    size: int = 0
    modified: int = 0
    changed: int = 0


def encodable(text: str | Path) -> str:
    """A file's name need not be valid Unicode, and what a run keeps must be."""
    return str(text).encode(errors="backslashreplace").decode()


def output_stamp(folder: Path, name: str) -> Stamp:
    checksum = FileHash(folder / name, xxhash.xxh3_128())
    return Stamp(name, checksum.finish(), checksum.status.st_size, checksum.status.st_mtime_ns)


def input_stamp(path: Path) -> Stamp:
    with reading(path, "an input"):
        return finished_stamp(FileHash(path, hashlib.sha256()))


def finished_stamp(sha256: FileHash) -> Stamp:
    """It has the times from before the reading, so a file that changed meanwhile is read again."""
    with reading(sha256.path, "an input"):
        checksum, status = sha256.finish(), sha256.status
    return Stamp(
        encodable(sha256.path), checksum, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    )


class Journal:
    """Stamps by name, in a file that grows a line at a time, so that a killed run loses none."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.stamps: dict[str, Stamp] = {}
        decoder = msgspec.json.Decoder(Stamp)
        for line in path.read_bytes().splitlines() if path.is_file() else ():
            with suppress(msgspec.DecodeError, UnicodeError):
                stamp = decoder.decode(line)
                self.stamps[stamp.name] = stamp

    def add(self, stamps: Iterable[Stamp]) -> None:
        added = {stamp.name: stamp for stamp in stamps}
        if added:
            with writing(self.path), self.path.open("ab") as file:
                # A full disk may have cut the last line short.
                file.write(b"\n" + _lines(added.values()))
            self.stamps |= added

    def compact(self) -> None:
        with atomic_path(self.path) as temporary:
            temporary.write_bytes(_lines(self.stamps.values()))


def _lines(stamps: Iterable[Stamp]) -> bytes:
    return msgspec.json.Encoder().encode_lines(stamps)
