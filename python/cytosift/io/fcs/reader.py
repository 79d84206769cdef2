"""FCS 2.0 to 3.2 and LMD files, read as scale values."""

import math
from dataclasses import dataclass
from itertools import groupby
from numbers import Integral
from pathlib import Path
from typing import IO, Any

import numpy as np

from cytosift._util.arrays import Floats
from cytosift._util.files import open_binary, reading, size_of
from cytosift._util.names import listing
from cytosift.data import keywords as fcs
from cytosift.data.header import Header, check_limits
from cytosift.data.sample import Sample
from cytosift.errors import FileError, SettingError, note
from cytosift.io.fcs.text import Dataset, integer, read_datasets

# A block of this size is converted while it is still in the cache.
_BLOCK_BYTES = 1 << 18
_PIECE_BYTES = 1 << 24


@dataclass(frozen=True)
class _Layout:
    """Where the events lie, and each column's kind ("u" or "f") and width in bytes."""

    offset: int
    events: int
    order: str
    columns: list[tuple[str, int]]


def dataset_keywords(path: Path) -> list[dict[str, str]]:
    """The keywords of each of a file's data sets."""
    with reading(path, "an FCS file"), open_binary(path) as file:
        return [dataset.keywords for dataset in read_datasets(file, path)]


def count_datasets(path: Path) -> int:
    return len(dataset_keywords(path))


def read_fcs_header(path: Path, dataset: int | None = None) -> Header:
    """Reads the keywords, and checks that the file holds the events that they promise."""
    with reading(path, "an FCS file"), open_binary(path) as file:
        return _describe(file, path, dataset)[0]


def read_fcs(path: Path, dataset: int | None = None) -> Sample:
    with reading(path, "an FCS file"), open_binary(path) as file:
        header, layout = _describe(file, path, dataset)
        return Sample.from_header(header, _events(file, path, layout, dict(header.keywords)))


def _describe(file: IO[bytes], path: Path, index: int | None) -> tuple[Header, _Layout]:
    datasets = read_datasets(file, path)
    if index is None and len(datasets) > 1:
        note(
            f"{path} holds {len(datasets)} data sets, and the first was read. Choose one with the "
            f"dataset option, from 0 to {len(datasets) - 1}."
        )
    if index is not None and not (isinstance(index, Integral) and 0 <= index < len(datasets)):
        raise SettingError(
            f"{path} has no data set {index!r}. Counting from 0, its last is {len(datasets) - 1}."
        )
    dataset = datasets[index or 0]
    keywords = dataset.keywords
    layout = _layout(dataset, path, size_of(path))
    channels, markers = fcs.channel_names(keywords, len(layout.columns))
    floats = [j for j, (kind, _) in enumerate(layout.columns) if kind == "f"]
    if logs := [channels[j] for j in floats if fcs.decades(keywords, j)]:
        note(
            f"{path} calls its floating-point channels {listing(logs)} logarithmic, which FCS does "
            "not allow. They are read as stored; prefer their linear twins if it has any."
        )
    header = Header(
        path.stem,
        tuple(channels),
        tuple(markers),
        layout.events,
        path,
        keywords,
        raw=True,
        spillover=fcs.spillover(keywords, channels, path),
    )
    return header, layout


def _unreadable(path: Path, cause: str) -> FileError:
    return FileError(f"{path} cannot be read: {cause}. Export it again as list-mode FCS 3.1.")


def _layout(dataset: Dataset, path: Path, size: int) -> _Layout:
    keywords = dataset.keywords
    count = integer(keywords.get("$PAR", ""))
    check_limits(path, 0, count)
    if not count:
        raise _unreadable(path, "$PAR does not give its number of channels")
    if keywords.get("$MODE", "L").upper() not in ("L", ""):
        raise _unreadable(path, "it holds histograms, not events")
    digits = [integer(digit) for digit in keywords.get("$BYTEORD", "").split(",")]
    ascending = list(range(1, len(digits) + 1))
    if digits not in (ascending, ascending[::-1]):
        raise _unreadable(path, f"its byte order is {keywords.get('$BYTEORD', '')!r:.40}")
    columns = [_column(keywords, j, path) for j in range(count)]
    record = sum(width for _, width in columns)

    lengths = [max(end - begin + 1, 0) for begin, end in dataset.data_spans]
    # FCS 2.0 may leave $TOT out.
    claimed = keywords.get("$TOT") or str((lengths[0] + 1) // record if lengths else 0)
    if (total := fcs.number(claimed, -1)) < 0:
        raise _unreadable(path, f"its number of events is {claimed!r:.40}")
    events = int(total)
    check_limits(path, events, count)
    needed = events * record
    if any(integer(keywords[f"$P{j + 1}B"]) % 8 for j in range(count)) and not any(
        length + 1 >= needed for length in lengths
    ):
        raise _unreadable(path, "its values are packed into fractions of a byte")

    text, text_end = dataset.text_span
    fitting = [
        (end > size, begin)
        for begin, end in dataset.data_spans
        if begin + needed <= size and (begin >= text_end or begin + needed <= text)
    ]
    if events and not fitting:
        raise FileError(
            f"{path} is cut short or damaged: it claims {events:,} events ({needed:,} bytes), "
            f"which do not fit where it puts them in its {size:,} bytes. Copy or export it again."
        )
    offset = min(fitting, key=lambda span: span[0])[1] if events else 0
    return _Layout(offset, events, "<" if digits == ascending else ">", columns)


def _column(keywords: dict[str, str], j: int, path: Path) -> tuple[str, int]:
    kind, bits = fcs.datatype(keywords, j), integer(keywords.get(f"$P{j + 1}B", ""))
    if kind == "I" and 0 < bits <= 64:
        if fcs.is_log(keywords, j) and not fcs.stored_range(keywords, j):
            raise _unreadable(path, f"channel {j + 1} is logarithmic and has no range")
        return "u", -(-bits // 8)
    if (kind, bits) in (("F", 32), ("D", 64)):
        return "f", bits // 8
    raise _unreadable(path, f"channel {j + 1} has data type {kind!r:.20} with {bits} bits")


def _events(file: IO[bytes], path: Path, layout: _Layout, keywords: dict[str, str]) -> Floats:
    count = len(layout.columns)
    events = np.empty((layout.events, count), np.float32)
    record = sum(width for _, width in layout.columns)
    scaled = {j for j in range(count) if fcs.is_log(keywords, j) or fcs.gain(keywords, j) != 1}
    masks = [_mask(keywords, j, width) for j, (_, width) in enumerate(layout.columns)]
    # Neighbouring columns of one type are converted together.
    runs = [list(run) for _, run in groupby(range(count), layout.columns.__getitem__)]
    native = len(runs) == 1 and layout.columns[0] == ("f", 4) and not scaled
    native = native and np.dtype(f"{layout.order}f4").isnative
    rows = max(layout.events if native else _BLOCK_BYTES // record, 1)
    block = events.view(np.uint8) if native else np.empty((rows, record), np.uint8)

    file.seek(layout.offset)
    for start in range(0, layout.events, rows):
        out = events[start : start + rows]
        raw = block[: len(out)]
        if _read_into(file, raw) != raw.size:
            raise FileError(f"{path} was cut short while it was read. Copy it again.")
        at = 0
        for run in () if native else runs:
            kind, width = layout.columns[run[0]]
            stored = _words(raw[:, at : at + width * len(run)], layout.order, kind, width)
            if kind == "u":
                stored = stored & np.array(masks[run[0] : run[-1] + 1], stored.dtype.str[1:])
            with np.errstate(all="ignore"):
                out[:, run[0] : run[-1] + 1] = stored
                for j in scaled.intersection(run):
                    out[:, j] = fcs.to_scale(keywords, j, stored[:, j - run[0]])
            at += width * len(run)
    return events


def _mask(keywords: dict[str, str], j: int, width: int) -> int:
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
