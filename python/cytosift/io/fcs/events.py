"""The DATA segment of an FCS file, decoded to scale values."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import IO, Any

import numpy as np

from cytosift._util.arrays import Floats
from cytosift.data import keywords as fcs
from cytosift.data.header import Header
from cytosift.errors import FileError

# A block of this size is converted while it is still in the cache.
_BLOCK_BYTES = 1 << 18
_PIECE_BYTES = 1 << 24


@dataclass(frozen=True)
class Layout:
    """Where the events lie, and each column's kind ("u" or "f") and width in bytes.

    `bits` gives each column's width where values are packed without regard to bytes.
    """

    offset: int
    events: int
    order: str
    columns: list[tuple[str, int]]
    bits: tuple[int, ...] = ()


def read_events(file: IO[bytes], header: Header, layout: Layout, rows: Sequence[range]) -> Floats:
    """The events of these stretches of `rows`, one after the other."""
    keywords, count = header.keywords, len(layout.columns)
    events = np.empty((sum(map(len, rows)), count), np.float32)
    record = sum(width for _, width in layout.columns)
    scaled = {j for j in range(count) if fcs.is_log(keywords, j) or fcs.gain(keywords, j) != 1}
    masks = [_mask(keywords, j, w) if k == "u" else 0 for j, (k, w) in enumerate(layout.columns)]
    # Neighbouring columns of one type are converted together.
    runs = [list(run) for _, run in groupby(range(count), layout.columns.__getitem__)]
    native = len(runs) == 1 and layout.columns[0] == ("f", 4) and not scaled
    native = native and np.dtype(f"{layout.order}f4").isnative
    step = max(len(events) if native else _BLOCK_BYTES // record, 1)
    block = np.empty((0 if native else step, record), np.uint8)
    order = "<" if layout.bits else layout.order

    stretches = _pieces(rows, step)
    for start in range(0, len(events), step):
        out = events[start : start + step]
        raw = out.view(np.uint8) if native else block[: len(out)]
        filled = 0
        while filled < len(raw):
            piece = next(stretches)
            if not _read_rows(file, raw[filled : filled + len(piece)], layout, piece.start):
                raise FileError(f"{header.source} was cut short while it was read. Copy it again.")
            filled += len(piece)
        at = 0
        for run in () if native else runs:
            kind, width = layout.columns[run[0]]
            stored = _words(raw[:, at : at + width * len(run)], order, kind, width)
            if kind == "u":
                stored = stored & np.array(masks[run[0] : run[-1] + 1], stored.dtype.str[1:])
            with np.errstate(all="ignore"):
                out[:, run[0] : run[-1] + 1] = stored
                for j in scaled.intersection(run):
                    out[:, j] = fcs.to_scale(keywords, j, stored[:, j - run[0]])
            at += width * len(run)
    return events


def _pieces(rows: Sequence[range], step: int) -> Iterator[range]:
    """The stretches, cut wherever a block of `step` events is full."""
    room = step
    for stretch in rows:
        rest = stretch
        while rest:
            piece, rest = rest[:room], rest[room:]
            room = room - len(piece) or step
            yield piece


def _read_rows(file: IO[bytes], raw: Any, layout: Layout, first: int) -> bool:
    """Fill `raw` with the bytes of the events from row `first` on, and say if all were there."""
    if layout.bits:
        return _unpack_into(file, raw, layout, first)
    file.seek(layout.offset + first * raw.shape[1])
    return bool(_read_into(file, raw) == raw.size)


def _unpack_into(file: IO[bytes], raw: Any, layout: Layout, first: int) -> bool:
    """Give each value of a stream of bits, lowest bit first, whole little-endian bytes in `raw`."""
    size = sum(layout.bits)
    byte, skipped = divmod(first * size, 8)
    file.seek(layout.offset + byte)
    packed = np.frombuffer(file.read(-(-(skipped + len(raw) * size) // 8)), np.uint8)
    stream = np.unpackbits(packed, bitorder="little")[skipped : skipped + len(raw) * size]
    if len(stream) < len(raw) * size:
        return False
    values = np.split(
        stream.reshape(len(raw), size), np.cumsum(layout.bits[:-1], dtype=int), axis=1
    )
    raw[:] = np.hstack([np.packbits(bits, axis=1, bitorder="little") for bits in values])
    return True


def _mask(keywords: Mapping[str, str], j: int, width: int) -> int:
    """Instruments keep flags in the bits above a channel's range."""
    top = math.ceil(fcs.stored_range(keywords, j))
    return (1 << min((top - 1).bit_length() if top > 1 else 64, 8 * width)) - 1


def _words(raw: Any, order: str, kind: str, width: int) -> Any:
    """Bytes, a row per event, as numbers of `width` bytes."""
    size = 1 << (width - 1).bit_length()
    if size != width:
        padded = np.zeros((len(raw), raw.shape[1] // width, size), np.uint8)
        place = slice(width) if order == "<" else slice(size - width, size)
        padded[:, :, place] = raw.reshape(len(raw), -1, width)
        raw = padded.reshape(len(raw), -1)
    return raw.view(f"{order}{kind}{size}")


def _read_into(file: IO[bytes], raw: Any) -> int:
    """In pieces, since a member of an archive is first read whole into memory of its own."""
    flat = raw.reshape(-1)
    pieces = (flat[start : start + _PIECE_BYTES] for start in range(0, len(flat), _PIECE_BYTES))
    return sum(file.readinto(piece) for piece in pieces)  # type: ignore[attr-defined]
