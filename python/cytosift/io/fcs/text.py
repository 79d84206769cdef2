"""The HEADER and TEXT segments of an FCS file: its data sets and their keywords."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from cytosift._util.files import size_of
from cytosift.data.keywords import number
from cytosift.errors import FileError

HEADER_BYTES = 58
MAX_TEXT_BYTES = 64 << 20
MAX_DATASETS = 2_000
# The HEADER has eight digits for each offset.
_LAST_OFFSET = 99_999_999
_NO_OTHER_SEGMENTS = ("$BEGINANALYSIS", "$ENDANALYSIS", "$BEGINSTEXT", "$ENDSTEXT", "$NEXTDATA")


@dataclass(frozen=True)
class Dataset:
    """One data set. Spans are (first byte, last byte), counted from the start of the file."""

    start: int
    text_span: tuple[int, int]
    data_spans: tuple[tuple[int, int], ...]
    keywords: dict[str, str]


def integer(text: str) -> int:
    """A count or an offset; 0 where it is blank, negative or no number."""
    return max(int(number(text)), 0)


def parse_keywords(text: str) -> dict[str, str]:
    """The pairs of a TEXT segment, whose first character is its delimiter.

    A doubled delimiter is one character inside a value, and an empty value straight after a key.
    """
    if not text:
        return {}
    delimiter, d = text[0], re.escape(text[0])
    pairs = re.findall(f"([^{d}]++){d}?((?:[^{d}]++|{d}{d})*+)", text.rstrip(f"{delimiter} \0"))
    doubled = 2 * delimiter
    keywords = {
        key.strip().upper(): value.replace(doubled, delimiter).strip(" \t\r\n\0")
        for key, value in pairs
    }
    keywords.pop("", None)
    return keywords


def has_more(file: IO[bytes]) -> bool:
    """Whether $NEXTDATA may point to a second data set. Far quicker than parsing the keywords."""
    header = file.read(HEADER_BYTES).decode("ascii", "replace")
    first, last = integer(header[10:18]), integer(header[18:26])
    file.seek(first)
    text = file.read(min(max(last - first + 1, 0), MAX_TEXT_BYTES))
    return re.search(rb"\$(?i:NEXTDATA)\s*.[\s0]*[1-9]", text, re.DOTALL) is not None


def read_datasets(file: IO[bytes], path: Path) -> list[Dataset]:
    """Every data set that can be reached. A broken link to a later one spoils no earlier one."""
    datasets = [_dataset(file, path, 0, MAX_TEXT_BYTES)]
    budget = MAX_TEXT_BYTES
    while len(datasets) <= MAX_DATASETS:
        last = datasets[-1]
        budget -= last.text_span[1] - last.text_span[0]
        if not (step := integer(last.keywords.get("$NEXTDATA", ""))):
            break
        try:
            datasets.append(_dataset(file, path, min(last.start + step, size_of(path)), budget))
        except FileError:
            break
    if len(datasets) > MAX_DATASETS:
        raise FileError(f"{path} has over {MAX_DATASETS:,} data sets, the limit. Export fewer.")
    return datasets


def _dataset(file: IO[bytes], path: Path, start: int, budget: int) -> Dataset:
    file.seek(start)
    header = file.read(HEADER_BYTES).decode("ascii", "replace")
    if not header.startswith("FCS"):
        raise FileError(
            f"{path} is not an FCS file: it does not begin with 'FCS'. Export it again."
        )
    first, last, *data = (integer(header[at : at + 8]) for at in (10, 18, 26, 34))
    if len(header) < HEADER_BYTES or start + last > size_of(path):
        raise FileError(f"{path} is cut short: it ends inside its keywords. Copy it again.")
    if not 0 < first < last <= first + budget:
        raise FileError(f"{path} is damaged: its header does not locate keywords. Export it again.")
    keywords = _segment(file, start + first, start + last)

    extra, extra_end = (integer(keywords.get(key, "")) for key in ("$BEGINSTEXT", "$ENDSTEXT"))
    if first != extra > 0 and extra < extra_end < min(size_of(path) - start, extra + (1 << 20)):
        file.seek(start + first)
        delimiter = file.read(1)
        file.seek(start + extra)
        # Some instruments keep a ZIP archive here instead of keywords.
        # Only the first data set gets one, which bounds the work that a file can ask for.
        if file.read(1) == delimiter and not start:
            keywords = _segment(file, extra, extra_end) | keywords

    spans = [data, [integer(keywords.get(key, "")) for key in ("$BEGINDATA", "$ENDDATA")]]
    if data[0] == _LAST_OFFSET:
        del spans[0]
    absolute = tuple((start + begin, start + end) for begin, end in spans if begin >= HEADER_BYTES)
    return Dataset(start, (start + first, start + last), absolute, keywords)


def _segment(file: IO[bytes], first: int, last: int) -> dict[str, str]:
    file.seek(first)
    return parse_keywords(file.read(last - first + 1).decode("utf-8", "replace"))


def header_and_text(keywords: Mapping[str, str], data_bytes: int) -> bytes:
    """All of an FCS 3.1 file that precedes its DATA. Any offsets among `keywords` are replaced."""
    pairs = {re.sub(r"[/\n]", "_", k).upper(): v for k, v in keywords.items() if k.strip("$ ")}
    pairs |= dict.fromkeys(_NO_OTHER_SEGMENTS, "0")

    def text(begin: int, end: int) -> bytes:
        # With leading zeros, the offsets do not change the length that they depend on.
        offsets = {"$BEGINDATA": f"{begin:012}", "$ENDDATA": f"{end:012}"}
        fields = (f"{key}/{_delimited(value)}/" for key, value in (pairs | offsets).items())
        return f"/{''.join(fields)}".encode(errors="replace")

    begin = HEADER_BYTES + len(text(0, 0))
    data = begin, begin + data_bytes - 1
    offsets = HEADER_BYTES, begin - 1, *(data if data[1] <= _LAST_OFFSET else (0, 0)), 0, 0
    return f"FCS3.1    {''.join(f'{at:8}' for at in offsets)}".encode() + text(*data)


def _delimited(value: str) -> str:
    """A value cannot be empty, nor have the delimiter at either end; readers trim the spaces."""
    padded = f" {value} " if not value or "/" in (value[0], value[-1]) else value
    return padded.replace("/", "//")
