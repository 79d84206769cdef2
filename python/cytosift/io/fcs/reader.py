"""FCS 2.0 to 3.2 and LMD files, read as scale values."""

from functools import partial
from numbers import Integral
from pathlib import Path
from typing import IO

from cytosift._util.files import open_binary, reading, size_of
from cytosift._util.names import listing
from cytosift.data import keywords as fcs
from cytosift.data.header import Header, check_limits
from cytosift.data.sample import Sample
from cytosift.data.state import with_state
from cytosift.errors import FileError, SettingError, note
from cytosift.io.fcs.events import Layout, read_events
from cytosift.io.fcs.text import Dataset, has_more, integer, read_datasets

_WELL_KEYWORDS = ("$WELLID", "WELL ID", "GTI$WELL", "$SMNO", "TUBE NAME")


def dataset_keywords(path: Path) -> list[dict[str, str]]:
    """The keywords of each of a file's data sets."""
    with reading(path, "an FCS file"), open_binary(path) as file:
        return [dataset.keywords for dataset in read_datasets(file, path)]


def count_datasets(path: Path) -> int:
    return len(dataset_keywords(path))


def read_fcs_header(path: Path, dataset: int | None = None) -> Header:
    """Reads the keywords and a few events, and checks that the file holds all that they promise."""
    with reading(path, "an FCS file"), open_binary(path) as file:
        header, layout = _describe(file, path, dataset)
        return with_state(header, partial(read_events, file, header, layout))


def read_fcs(path: Path, dataset: int | None = None) -> Sample:
    with reading(path, "an FCS file"), open_binary(path) as file:
        header, layout = _describe(file, path, dataset)
        events = read_events(file, header, layout, [range(layout.events)])
    return Sample.from_header(with_state(header, events), events)


def wells(path: Path) -> list[str]:
    """A name for each data set of a plate file. Empty for a file that holds one sample."""
    with reading(path, "an FCS file"), open_binary(path) as file:
        datasets = [d.keywords for d in read_datasets(file, path)] if has_more(file) else []
    if len(datasets) < 2:
        return []
    for key in _WELL_KEYWORDS:
        names = [keywords.get(key, "") for keywords in datasets]
        if all(names) and len({*names}) == len(names):
            return names
    # An LMD file holds one tube's events twice, in two resolutions.
    sizes, scales = ({keywords.get(key) for keywords in datasets} for key in ("$TOT", "$P1R"))
    if len(datasets) == 2 and (path.suffix.lower() == ".lmd" or len(sizes) < len(scales)):
        return []
    return [str(index) for index in range(len(datasets))]


def _describe(file: IO[bytes], path: Path, index: int | None) -> tuple[Header, Layout]:
    datasets = read_datasets(file, path)
    if index is None and len(datasets) > 1:
        note(
            f"{path} holds {len(datasets)} data sets, and the first was read. Choose one with the "
            f"dataset option, from 0 to {len(datasets) - 1}. For a plate, use Cohort.open."
        )
    if index is not None and not (isinstance(index, Integral) and 0 <= index < len(datasets)):
        raise SettingError(
            f"{path} has no data set {index!r}. Counting from 0, its last is {len(datasets) - 1}."
        )
    dataset = datasets[index or 0]
    keywords = dataset.keywords
    layout = _layout(dataset, path, size_of(path))
    channels, markers = fcs.channel_names(keywords)
    floats = [j for j, (kind, _) in enumerate(layout.columns) if kind == "f"]
    if logs := [channels[j] for j in floats if fcs.decades(keywords, j)]:
        note(
            f"{path} calls its floating-point channels {listing(logs)} logarithmic, which FCS does "
            "not allow. They are read as stored."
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


def _layout(dataset: Dataset, path: Path, size: int) -> Layout:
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
    bits = tuple(integer(keywords[f"$P{j + 1}B"]) for j in range(count))
    # Most instruments give a value of 10 bits two whole bytes; only the length of DATA tells.
    packed = any(width % 8 for width in bits) and not any(n + 1 >= needed for n in lengths)
    if packed:
        needed = -(-events * sum(bits) // 8)
        if any(kind != "u" for kind, _ in columns) or all(abs(n - needed) > 4 for n in lengths):
            raise _unreadable(
                path, "its DATA has the length of neither packed bits nor whole bytes"
            )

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
    if events and len({begin for begin, _ in dataset.data_spans}) > 1:
        # Where only one of the two has the length of the events, that one is right.
        exact = {b for b, end in dataset.data_spans if abs(end + 1 - b - needed) <= 1}
        exact &= {begin for _, begin in fitting}
        offset = exact.pop() if len(exact) == 1 else offset
        note(
            f"{path}: its header and its keywords disagree on where its events begin. They are "
            f"read from byte {offset:,}. Check that its plots look right."
        )
    order = "<" if digits == ascending else ">"
    return Layout(offset, events, order, columns, bits if packed else ())


def _column(keywords: dict[str, str], j: int, path: Path) -> tuple[str, int]:
    kind, bits = fcs.datatype(keywords, j), integer(keywords.get(f"$P{j + 1}B", ""))
    if kind == "I" and 0 < bits <= 64:
        if fcs.is_log(keywords, j) and not fcs.stored_range(keywords, j):
            raise _unreadable(path, f"channel {j + 1} is logarithmic and has no range")
        return "u", -(-bits // 8)
    if (kind, bits) in (("F", 32), ("D", 64)):
        return "f", bits // 8
    raise _unreadable(path, f"channel {j + 1} has data type {kind!r:.20} with {bits} bits")
