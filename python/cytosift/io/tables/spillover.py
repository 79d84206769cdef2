"""A spillover matrix from a CSV file, as FlowJo, FACSDiva and R write it, or from a DataFrame."""

import math
import os
import re
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from cytosift._util.files import as_path, reading
from cytosift._util.names import listing, name_key, r_key
from cytosift.data.columns import channel_and_marker, repeated
from cytosift.data.header import check_limits
from cytosift.data.keywords import number
from cytosift.data.spillover import IMPLAUSIBLE, NO_COMPENSATION, Spillover
from cytosift.errors import FileError, SettingError
from cytosift.io.tables.delimited import Row, heading_row, is_number
from cytosift.io.tables.sheets import check_size, readings


def as_spillover(given: Any) -> Spillover | None:
    """The `compensation` option as a matrix; None leaves each file its own."""
    if given is None or isinstance(given, Spillover):
        return given
    if given is False or (isinstance(given, str) and given.strip().casefold() == "none"):
        return NO_COMPENSATION
    if isinstance(given, str | os.PathLike):
        return read_spillover(as_path(given))
    if hasattr(given, "iloc") and given.ndim == 2:
        rows = [[*map(str, row)] for row in given.itertuples()]
        # An index of numbers names no rows.
        rows = [["", *row[1:]] for row in rows] if given.index.dtype.kind in "iu" else rows
        return _matrix(["", *map(str, given.columns)], rows, "The compensation table")
    raise SettingError(
        "compensation must be a CSV file or DataFrame with channel names, or 'none'; "
        f"it is a {type(given).__name__}."
    )


def read_spillover(path: Path) -> Spillover:
    """A square table under a row of detector names. Rows may be named too, in any order.

    FlowJo's .mtx is XML since version 10, and such a table before.
    """
    with reading(path, "a spillover matrix"), path.open("rb") as file:
        is_xml = file.read(64).lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"<?xml", b"<gating"))
    if is_xml:
        return _read_mtx(path)
    for rows in readings(path, "a spillover matrix"):
        first = next((i for i, row in enumerate(rows) if _has_numbers(row)), 0)
        if first:
            body = [row.cells for row in rows[first:] if _has_numbers(row)]
            return _matrix(heading_row(rows[:first]).cells, body, path)
    raise FileError(f"{path} holds no spillover matrix. Give channel names above a square table.")


def _read_mtx(path: Path) -> Spillover:
    from lxml import etree

    from cytosift.io.flowjo.axes import read_matrix

    # FlowJo does not declare the prefixes that it uses here, so they are taken out.
    parser = etree.XMLParser(resolve_entities=False, no_network=True)
    with reading(path, "a FlowJo matrix", etree.LxmlError, LookupError, ValueError):
        check_size(path, path.stat().st_size)
        text = re.sub(rb"(</?|\s)(gating|transforms|data-type):", rb"\1", path.read_bytes())
        if b"<!DOCTYPE" in text:
            raise FileError(
                f"{path} declares XML entities, which are never expanded. Save it again."
            )
        found = list(etree.fromstring(text, parser).iter("{*}spilloverMatrix"))
        if len(found) != 1 or (matrix := read_matrix(found[0], path)) is None:
            raise FileError(f"{path} holds {len(found)} matrices. Save the one matrix from FlowJo.")
    return matrix


def _is_entry(cell: str) -> bool:
    return is_number(cell.rstrip("% "))


def _has_numbers(row: Row) -> bool:
    return sum(map(_is_entry, row.cells)) >= max(2, row.filled - 3)


def _matrix(heading: list[str], rows: list[list[str]], source: object) -> Spillover:
    n = len(rows)
    check_limits(source, 0, max(map(len, rows), default=0) - 2)
    columns = list(zip_longest(*rows, fillvalue=""))
    # R leaves out the heading of its row names.
    heading = ["", *heading] if len(heading) == len(columns) - 1 and any(columns[-1]) else heading
    numeric = [j for j, cells in enumerate(columns) if 2 * sum(map(_is_entry, cells)) >= n]
    # R and pandas number the rows of a matrix that has no row names.
    counting = [[*map(str, range(start, n + start))] for start in (0, 1)]
    numeric = (
        numeric[1:] if len(numeric) == n + 1 and [*columns[numeric[0]]] in counting else numeric
    )
    names = [heading[j] for j in numeric if j < len(heading) and heading[j]]
    if not 0 < n == len(numeric) == len(names):
        raise FileError(
            f"{source} has {n} rows and {len(numeric)} columns of numbers, {len(names)} of them "
            "named. A spillover matrix is square, with a row and a named column per detector."
        )
    channels = [channel_and_marker(name.lstrip("# "))[0] for name in names]
    keys = [name_key(channel) for channel in channels]
    if twice := repeated(keys):
        raise FileError(f"{source} names {listing(twice)} twice. Name each detector once.")
    values = np.array([[number(c.rstrip("% "), math.nan) for c in columns[j]] for j in numeric]).T
    cells = [cell for j in numeric for cell in columns[j]]
    if any("." in cell for cell in cells) and (comma := next((c for c in cells if "," in c), "")):
        raise FileError(f"{source} has both decimal points and {comma!r}. Remove such commas.")
    if np.isnan(values).any():
        i, j = np.argwhere(np.isnan(values))[0]
        raise FileError(f"{source}: {columns[numeric[j]][i]!r} under {channels[j]} is no number.")
    for column in (cells for j, cells in enumerate(columns) if j not in numeric):
        row_keys = [r_key(channel_and_marker(cell)[0]) for cell in column]
        if sorted(row_keys) == sorted(map(r_key, channels)) and not repeated(row_keys):
            values = values[[row_keys.index(r_key(channel)) for channel in channels]]
            break
    # A spreadsheet may show only some of the cells as percentages.
    percent = np.array([[cell.endswith("%") for cell in columns[j]] for j in numeric]).T
    for scaled in np.where(percent, values / 100, values), values / 100:
        if np.allclose(scaled.diagonal(), 1, 1e-3):
            if scaled.max() >= IMPLAUSIBLE and values.diagonal().max() < 2:
                i, j = np.unravel_index(scaled.argmax(), scaled.shape)
                raise FileError(
                    f"{source}: {channels[i]} spills {scaled[i, j]:,.0%} into {channels[j]}, "
                    "beside a diagonal of 1. If the entries are percentages, make the diagonal 100."
                )
            return Spillover(tuple(channels), scaled)
    raise FileError(
        f"{source}: the diagonal of a spillover matrix is all 1, or all 100, and this one's is "
        "not. Give the spillover matrix rather than its inverse, with rows in the columns' order."
    )
