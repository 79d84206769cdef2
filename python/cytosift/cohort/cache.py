"""Keeps what is slow to read, such as text and drawn gates, for a job that reads files again."""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from numpy.typing import NDArray

from cytosift._util.context import setting
from cytosift.errors import keep_notes, recording_notes

T = TypeVar("T")

ROOM = 256 << 20


@dataclass
class _Cache:
    room: int
    kept: dict[Hashable, Any] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)


_active: ContextVar[_Cache | None] = ContextVar("cytosift_cache", default=None)


@contextmanager
def caching() -> Iterator[None]:
    """Let `cached` keep things until this block ends, or the outermost such block does."""
    with setting(_active, _active.get() or _Cache(ROOM)):
        yield


def cached(
    key: Hashable, read: Callable[[], T], arrays: Callable[[T], Iterable[NDArray[Any]]]
) -> T:
    """`read()`, or its earlier result. Its `arrays` give its size, and become read-only if kept.

    Nothing is put out to make room: every pass starts again with the first file.
    """
    cache = _active.get()
    if cache is None:
        return read()
    found: T
    if key in cache.kept:
        found, notes = cache.kept[key]
        keep_notes(notes)
        return found
    with recording_notes() as notes:
        found = read()
    keep_notes(notes)
    size = sum(array.nbytes for array in arrays(found))
    with cache.lock:
        if size <= cache.room:
            for array in arrays(found):
                array.flags.writeable = False
            cache.room -= size
            cache.kept[key] = found, notes
    return found
