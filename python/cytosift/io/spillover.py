"""A spillover matrix from a CSV file, as FlowJo, FACSDiva and R write it, or from a DataFrame."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from cytosift.columns import channel_and_marker, repeated
from cytosift.errors import FileError, SettingError
from cytosift.header import Spillover
from cytosift.io.delimited import Row, is_number
from cytosift.io.small_table import readings
from cytosift.keywords import number
from cytosift.names import listing, name_key

NO_COMPENSATION = Spillover((), np.eye(0))


def as_spillover(given: Any) -> Spillover | None:
    """The `compensation` option as a matrix; None leaves each file its own."""
    if given is None or isinstance(given, Spillover):
        return given
    if given is False or (isinstance(given, str) and given.strip().casefold() == "none"):
        return NO_COMPENSATION
    if isinstance(given, str | os.PathLike):
        return read_spillover(Path(given))
    if hasattr(given, "iloc") and given.ndim == 2:
        named = given.index.dtype.kind not in "iu"
        rows = [[*map(str, row)] for row in given.itertuples(index=named)]
        return _matrix([*map(str, given.columns)], rows, "The compensation table")
    raise SettingError(
        "compensation must be a CSV file or DataFrame with channel names, or 'none'; "
        f"it is a {type(given).__name__}."
    )


def read_spillover(path: Path) -> Spillover:
    """A square table under a row of detector names. Rows may be named too, in any order."""
    for rows in readings(path, "a spillover matrix"):
        first = next((i for i, row in enumerate(rows) if _has_numbers(row)), 0)
        if first:
            body = [_trimmed(row.cells) for row in rows[first:] if _has_numbers(row)]
            return _matrix(_trimmed(rows[first - 1].cells), body, path)
    raise FileError(f"{path} holds no spillover matrix. Give channel names above a square table.")


def _has_numbers(row: Row) -> bool:
    return sum(is_number(cell.rstrip("% ")) for cell in row.cells) >= max(2, row.filled - 2)


def _trimmed(cells: list[str]) -> list[str]:
    filled = [j for j, cell in enumerate(cells) if cell]
    return cells[filled[0] : filled[-1] + 1]


def _matrix(heading: list[str], rows: list[list[str]], source: object) -> Spillover:
    labelled = not any(is_number(row[0].rstrip("% ")) for row in rows)
    n = len(rows)
    if {len(row) - labelled for row in rows} != {n} or not 0 <= len(heading) - n <= labelled:
        raise FileError(
            f"{source} has {len(heading)} names above {n} rows, not all of {n} numbers. "
            "A spillover matrix is square, with a row and a column per detector."
        )
    channels = [channel_and_marker(name.lstrip("# "))[0] for name in heading[-n:]]
    keys = [name_key(channel) for channel in channels]
    if twice := repeated(keys):
        raise FileError(f"{source} names {listing(twice)} twice. Name each detector once.")
    values = np.array([[number(c.rstrip("% "), math.nan) for c in row[labelled:]] for row in rows])
    if np.isnan(values).any():
        i, j = np.argwhere(np.isnan(values))[0]
        raise FileError(f"{source}: {rows[i][j + labelled]!r} under {channels[j]} is no number.")
    row_keys = [name_key(channel_and_marker(row[0])[0]) for row in rows]
    if sorted(row_keys) == sorted(keys):
        values = values[[row_keys.index(key) for key in keys]]
    for whole in 1, 100:
        if np.allclose(values.diagonal(), whole, 1e-3):
            return Spillover(tuple(channels), values / whole)
    raise FileError(
        f"{source}: the diagonal of a spillover matrix is all 1, or all 100, and this one's is "
        "not. Give the spillover matrix rather than its inverse, with rows in the columns' order."
    )
