"""Tables as spreadsheets save them: any common separator, title rows, empty rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from cytosift._util.files import reading
from cytosift.errors import FileError

_HEAD_ROWS = 200
_HEAD_CHARACTERS = 1 << 22
_NUMBER = re.compile(r"[+-]?(\d[\d.,]*+|[.,]\d++)(e[+-]?\d++)?|[+-]?(nan|inf|infinity)", re.I)


@dataclass(frozen=True)
class Row:
    """The cells of a row that has any, without outer spaces. `line` counts from 1."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    def cell(self, j: int) -> str:
        return self.cells[j] if j < len(self.cells) else ""


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def as_text(cell: str) -> str:
    """Keeps a spreadsheet from running `cell` as a formula."""
    return f"'{cell}" if cell.lstrip(" '").startswith(tuple("=+-@\t\r")) else cell


def from_text(cell: str) -> str:
    """The inverse of `as_text`."""
    return cell[1:] if cell.startswith("'") and as_text(cell) != cell else cell


def possible_separators(lines: Sequence[str]) -> list[str]:
    """The comma comes last, since it may be a decimal mark or part of a name."""
    return [*(mark for mark in "\t;|" if any(mark in line for line in lines)), ","]


def split_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        row = Row(reader.line_num, [cell.strip() for cell in cells])
        if row.filled:
            yield row


def first_lines(path: Path, kind: str) -> list[str]:
    """The start of a text file, in whole lines."""
    with reading(path, kind), path.open(encoding="utf-8-sig", newline="") as file:
        lines = list(islice(iter(lambda: file.readline(_HEAD_CHARACTERS // 64), ""), _HEAD_ROWS))
    if any("\0" in line for line in lines):
        raise FileError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.")
    return lines


def head(path: Path, kind: str) -> tuple[str, list[Row]]:
    """The separator of a table of numbers, and its first rows."""
    lines = first_lines(path, kind)
    with reading(path, kind, csv.Error):
        for separator in possible_separators(lines):
            rows = list(split_rows(lines, separator))
            later = rows[len(rows) // 2 :]
            split = sum(len(row.cells) > 1 for row in later)
            if separator == "," or (2 * split > len(later) and _headed(rows)):
                break
    if not rows:
        raise FileError(f"{path} is empty. Copy or export it again.")
    return separator, rows


def _headed(rows: Sequence[Row]) -> bool:
    """Not so where only the labels of a comma-separated table hold another separator."""
    return not all(any(cell.count(",") > 1 for cell in row.cells) for row in rows)


def usual_width(rows: Sequence[Row]) -> int:
    """The number of cells that most of the later rows have."""
    return Counter(len(row.cells) for row in rows[len(rows) // 2 :]).most_common(1)[0][0]


def heading_row(above: Sequence[Row]) -> Row:
    """Of the rows above the data, the one with the most words, and the last of equals."""
    return max(reversed(above), key=lambda r: sum(not is_number(c) for c in r.cells if c))
