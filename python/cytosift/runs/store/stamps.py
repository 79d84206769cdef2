"""What a file held when a run wrote or read it: how edits are noticed, and moved inputs known."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import msgspec
import xxhash

from cytosift._util.files import atomic_path, reading, writing

# Each block takes Python's lock twice, so small blocks would wait on the other threads.
_BLOCK_BYTES = 1 << 21


class Stamp(msgspec.Struct, frozen=True, array_like=True):
    """A file's checksum, and the size and times (in nanoseconds) that spare reading it again.

    An output has an XXH3 checksum and is named within its folder. An input has a SHA-256.
    """

    name: str
    checksum: str
    size: int = 0
    modified: int = 0
    changed: int = 0


def output_stamp(folder: Path, name: str) -> Stamp:
    status = (folder / name).stat()
    checksum = _checksum(folder / name, xxhash.xxh3_128(), status.st_size)
    return Stamp(name, checksum, status.st_size, status.st_mtime_ns)


def input_stamp(path: Path) -> Stamp:
    with reading(path, "an input"):
        status = path.stat()
        checksum = _checksum(path, hashlib.sha256(), status.st_size)
    return Stamp(str(path), checksum, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class _Hash(Protocol):
    def update(self, data: memoryview, /) -> None: ...

    def hexdigest(self) -> str: ...


def _checksum(path: Path, state: _Hash, size: int) -> str:
    block = memoryview(bytearray(min(size + 1, _BLOCK_BYTES)))
    with path.open("rb", buffering=0) as file:
        while count := file.readinto(block):
            state.update(block[:count])
    return state.hexdigest()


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
