"""Result tables and file names, in which users' text stays text.

Most tables are plain rows, which are written without the time that pandas takes to load.
"""

import csv
import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cytosift._util.writing import atomic_path
from cytosift.io.tables.delimited import as_text, is_number

if TYPE_CHECKING:
    import pandas as pd

Row = Mapping[str, Any]

COUNT_COLUMNS = ("sample", "population", "count", "events", "percent")
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_LONGEST_NAME = 100


def count_row(sample: str, population: str, count: int, events: int) -> dict[str, Any]:
    """How every row of counts starts."""
    values = sample, population, count, events, 100 * count / events
    return dict(zip(COUNT_COLUMNS, values, strict=True))


def with_metadata(row: Row, metadata: Mapping[Any, Any]) -> dict[str, Any]:
    """A table's `row`, then the metadata, renamed where a column would be overwritten."""
    return {**row, **{f"metadata_{k}" if k in row else str(k): v for k, v in metadata.items()}}


def columns_of(rows: Iterable[Row], first: Iterable[str] = ()) -> list[str]:
    """The `first`, and then all others in the order in which they appear."""
    return list(dict.fromkeys(chain(first, *dict.fromkeys(map(tuple, rows)))))


def as_frame(rows: Sequence[Row], first: Iterable[str] = ()) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(list(rows), columns=columns_of(rows, first))


def write_rows(path: Path, rows: Sequence[Row], first: Iterable[str] = ()) -> None:
    columns = columns_of(rows, first)
    _write_csv(path, columns, (map(row.get, columns) for row in rows))


def write_table(path: Path, frame: "pd.DataFrame") -> None:
    """Without its index."""
    columns = (
        [
            None if missing else cell
            for cell, missing in zip(column.array, column.isna(), strict=True)
        ]
        for _, column in frame.items()
    )
    _write_csv(path, map(str, frame.columns), zip(*columns, strict=True))


def _write_csv(path: Path, columns: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """No text can run as a formula, and None and NaN are blank."""
    with (
        atomic_path(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_text, columns))
        writer.writerows(
            [_text(v) if isinstance(v, str) else v if v == v else None for v in row] for row in rows
        )


@lru_cache(4096)
def _text(cell: str) -> str:
    return cell if is_number(cell) else as_text(cell)


def safe_name(text: str) -> str:
    """`text` as one part of a path on any system. A name that had to change gets a short digest."""
    name = re.sub(r"[^\w .,+()#-]|^[ .+-]|[ .]$", "_", text)
    name = name.encode()[:_LONGEST_NAME].decode(errors="ignore")
    if name and name == text and not _RESERVED.match(name):
        return name
    digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:8]
    return f"{name.replace('.', '_')}-{digest}" if name else digest
