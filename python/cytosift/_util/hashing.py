"""Checksums of files, where possible from the bytes that a reader is reading anyway."""

import io
import os
from contextlib import AbstractContextManager
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any, Protocol

from cytosift._util.context import setting

# Each block takes Python's lock twice, so small blocks would wait on the other threads.
_BLOCK_BYTES = 1 << 21


class Hash(Protocol):
    """As hashlib and xxhash make them."""

    def update(self, data: memoryview, /) -> None: ...

    def hexdigest(self) -> str: ...


class FileHash:
    """A file's checksum, from its start onwards. It reads for itself what it is not given."""

    def __init__(self, path: Path, state: Hash) -> None:
        self.path, self.status = path, path.stat()
        self._state, self._done = state, 0

    def give(self, start: int, data: memoryview) -> None:
        """Take bytes that have been read at the offset `start`."""
        self._read_up_to(start)
        if start == self._done:
            self._state.update(data)
            self._done += len(data)

    def finish(self) -> str:
        self._read_up_to(self.status.st_size)
        return self._state.hexdigest()

    def _read_up_to(self, end: int) -> None:
        if end <= self._done:
            return
        block = memoryview(bytearray(min(end - self._done, _BLOCK_BYTES)))
        with self.path.open("rb", buffering=0) as file:
            file.seek(self._done)
            while count := file.readinto(block[: end - self._done]):
                self._state.update(block[:count])
                self._done += count


_active: ContextVar[FileHash | None] = ContextVar("cytosift_file_hash", default=None)


def hashing(checksum: FileHash | None) -> AbstractContextManager[FileHash | None]:
    """Within this block, `open_hashed` gives `checksum` what is read of its file."""
    return setting(_active, checksum)


def open_hashed(path: Path) -> IO[bytes]:
    """As `path.open("rb")`."""
    file, checksum = io.FileIO(path), _active.get()
    if checksum and os.path.samestat(os.fstat(file.fileno()), checksum.status):
        return _HashingReader(file, checksum)
    return io.BufferedReader(file)


class _HashingReader(io.BufferedReader):
    def __init__(self, file: io.FileIO, checksum: FileHash) -> None:
        super().__init__(file)
        self._checksum = checksum

    def readinto(self, buffer: Any, /) -> int:
        start, count = self.tell(), super().readinto(buffer)
        self._checksum.give(start, memoryview(buffer).cast("B")[:count])
        return count
