"""Result tables as plain rows, which are written without the time that pandas takes to load."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cytosift._util.files import atomic_path
from cytosift.io.tables.delimited import as_text, is_number

if TYPE_CHECKING:
    import pandas as pd

Row = Mapping[str, Any]


def columns_of(rows: Iterable[Row], first: Iterable[str] = ()) -> list[str]:
    """The `first`, and then all others in the order in which they appear."""
    return list(dict.fromkeys(chain(first, *dict.fromkeys(map(tuple, rows)))))


def as_frame(rows: Sequence[Row], first: Iterable[str] = ()) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(list(rows), columns=columns_of(rows, first))


def write_rows(path: Path, rows: Sequence[Row], first: Iterable[str] = ()) -> None:
    """Write a CSV file in which no text can run as a formula. What is missing or NaN is blank."""
    columns = columns_of(rows, first)
    with (
        atomic_path(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_text, columns))
        writer.writerows(
            [
                _text(v) if isinstance(v, str) else v if v == v else None
                for v in map(row.get, columns)
            ]
            for row in rows
        )


@lru_cache(4096)
def _text(cell: str) -> str:
    return cell if is_number(cell) else as_text(cell)
