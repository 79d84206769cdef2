"""Events as a CSV, TSV or Parquet table, with gates in `gate:<name>` and `label` columns."""

import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from cytosift._parallel.resources import job
from cytosift._util.arrays import Floats, Mask
from cytosift._util.files import reading
from cytosift._util.names import listing
from cytosift.data.channels import is_bookkeeping, is_scatter
from cytosift.data.columns import (
    LABEL_HEADINGS,
    Coded,
    channel_and_marker,
    holds_gates,
    note_words,
    repeated,
    share,
    table_gates,
)
from cytosift.data.header import Header, check_limits
from cytosift.data.sample import Sample
from cytosift.data.scale import LARGEST_DISPLAYED
from cytosift.data.state import with_state
from cytosift.errors import FileError
from cytosift.io.tables.delimited import (
    Row,
    from_text,
    head,
    heading_row,
    is_number,
    usual_width,
)

_KIND = "a table of events"
# With spaces or apostrophes between its thousands, or with a typeset minus sign.
_FORMATTED_NUMBER = re.compile(r"[\u2212-]?\d{1,3}([\s'\u2019]\d{3})+([.,]\d+)?|\u2212\d[\d.,]*")
_BLOCK_ROWS = _FIRST_ROWS = 1 << 13


def read_text_table(path: Path, gates: bool = True) -> Sample:
    separator, rows = head(path, _KIND)
    names, numeric, body = _text_layout(path, rows)
    decimal = _decimal_mark(path, [row.cell(j) for row in body for j in numeric])
    gating = [j for j, name in enumerate(names) if holds_gates(name)]
    header = _header(path, [names[j] for j in numeric], [names[j] for j in gating], 0)
    numbers = {j: names[j] for j in numeric}
    with reading(path, _KIND):
        table = _read_body(path, separator, body[0].line - 1, len(names), numbers, gating, decimal)
        table = _without_empty_rows(table, numeric)
        check_limits(path, table.num_rows, len(numeric))
        events = _events(table.select([*map(str, numeric)]))
    columns = {names[j]: _coded(table.column(str(j))) for j in gating if gates}
    masks, labelled = table_gates(columns, path)
    header = with_state(replace(header, labelled=labelled), events)
    return Sample.from_header(header, events, masks)


def holds_events(path: Path) -> bool:
    """As against gates, which are probabilities, or labels beside at most the rows' numbers."""
    try:
        rows = head(path, _KIND)[1]
    except FileError:
        return False
    if any(holds_gates(cell) or cell.casefold() in LABEL_HEADINGS for cell in rows[0].cells):
        return False
    later = rows[len(rows) // 2 :]
    columns = ([share(row.cell(j)) for row in later] for j in range(usual_width(rows)))
    return sum(2 * sum(abs(value) > 1 for value in own) > len(own) for own in columns) > 1


def read_parquet_header(path: Path, gates: bool = True) -> Header:
    return _read_parquet(path, gates, with_events=False)[0]


def read_parquet(path: Path, gates: bool = True) -> Sample:
    return Sample.from_header(*_read_parquet(path, gates, with_events=True))


def _read_parquet(
    path: Path, gates: bool, with_events: bool
) -> tuple[Header, Floats, dict[str, Mask]]:
    """Even without events the first few are read, since they tell the state of the values."""
    # Arrow's errors have many types.
    with reading(path, "a Parquet file", Exception), ExitStack() as stack:
        import pyarrow as pa
        from pyarrow import parquet

        # Arrow's threads would wait for the GIL at each read of a Python file.
        stream = stack.enter_context(pa.OSFile(os.fsencode(path)))
        file = parquet.ParquetFile(stream)
        gating = [name for name in file.schema_arrow.names if holds_gates(name)]
        numeric = [
            field.name
            for field in file.schema_arrow
            if pa.types.is_floating(field.type) or pa.types.is_integer(field.type)
            if field.name not in gating and not field.name.startswith("__index_level_")
        ]
        header = _header(path, numeric, gating, file.metadata.num_rows)
        gating = gating if gates else []
        table = file.read(numeric * with_events + gating, use_threads=job().threads > 1)
        coded: dict[str, Coded] = {name: _coded(table.column(name)) for name in gating}
        if not with_events:
            batches = file.iter_batches(_FIRST_ROWS, columns=numeric, use_threads=False)
            table = next(batches, file.schema_arrow.empty_table())
        events = _events(
            pa.table({n: table.column(n).cast(pa.float32(), safe=False) for n in numeric})
        )
    masks, labelled = table_gates(coded, path)
    header = replace(header, populations=tuple(masks), labelled=labelled)
    judged = with_state(header, events[:_FIRST_ROWS])
    # In a table that is sorted by population, the first events may all be dim.
    if not judged.state.linear and header.n_events > _FIRST_ROWS and _has_bright(file.metadata):
        events = events if with_events else _read_parquet(path, False, with_events=True)[1]
        judged = with_state(header, events)
    return judged, events, masks


def _has_bright(metadata: Any) -> bool:
    """Whether a Parquet file's statistics show a marker that reaches beyond any display's scale."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return any(
        column.statistics.max > 2 * LARGEST_DISPLAYED
        for group in groups
        for column in map(group.column, range(group.num_columns))
        if column.physical_type in ("FLOAT", "DOUBLE")
        if column.statistics and column.statistics.has_min_max
        if not (is_scatter(column.path_in_schema) or is_bookkeeping(column.path_in_schema))
    )


def _header(path: Path, numeric: Sequence[str], gating: Sequence[str], events: int) -> Header:
    check_limits(path, events, len(numeric))
    if not numeric:
        raise FileError(f"{path} has no column of numbers. Give a column per channel.")
    if twice := repeated([*numeric, *gating]):
        raise FileError(f"{path} has several columns named {listing(twice)}. Rename or drop one.")
    channels, markers = zip(*map(channel_and_marker, numeric), strict=True)
    return Header(path.stem, channels, markers, events, path)


def _text_layout(path: Path, rows: list[Row]) -> tuple[list[str], list[int], list[Row]]:
    """The column names, the columns that hold channels, and the first rows of events."""
    width = usual_width(rows)
    check_limits(path, 0, width // 2)
    later = rows[len(rows) // 2 :]
    counts = [sum(_means_number(row.cell(j)) for row in later) for j in range(width)]
    numeric = [j for j, count in enumerate(counts) if 2 * count >= len(later)]
    if not numeric:
        raise FileError(
            f"{path} holds no events: no column has numbers. If it is a sample sheet, give it a "
            "column named 'file'."
        )
    enough = [2 * sum(_means_number(row.cell(j)) for j in numeric) > len(numeric) for row in rows]
    first = enough.index(True) if True in enough else 0
    if not first:
        raise FileError(f"{path} has no row of channel names above its numbers. Add one.")
    heading = heading_row(rows[:first])
    # A row of events with a few words in it must be refused, not taken for a title.
    body = [row for row in rows[rows.index(heading) + 1 : first] if any(map(is_number, row.cells))]
    names = [from_text(cell) for cell in heading.cells]
    if len(names) == width - 1:
        # R leaves out the heading of its row names; other programs end rows with a separator.
        names.insert(0 if any(row.cell(width - 1) for row in later) else width, "")
    if any(names[width:]) or len(names) < width:
        raise FileError(
            f"{path} names {len(names)} columns on line {heading.line}, but its rows have {width} "
            "cells. With decimal commas, separate the cells by semicolons."
        )
    channels = [j for j in range(width) if names[j] and not holds_gates(names[j])]
    note_words([names[j] for j in channels if j not in numeric])
    return names[:width], [j for j in channels if j in numeric], body + rows[first:]


def _means_number(cell: str) -> bool:
    """Even one that cannot be read, so that its column is refused and not left out as words."""
    return is_number(cell) or _FORMATTED_NUMBER.fullmatch(cell) is not None


def _decimal_mark(path: Path, cells: list[str]) -> str:
    if formatted := next(filter(_FORMATTED_NUMBER.fullmatch, cells), None):
        raise FileError(
            f"{path}: {formatted!r} is not a plain number. Save the numbers without thousands "
            "separators, and with a hyphen as their minus sign."
        )
    commas = [cell for cell in cells if "," in cell]
    if commas and all(re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", cell) for cell in commas):
        raise FileError(
            f"{path}: the comma in {commas[0]!r} could mark thousands or decimals. Save the "
            "numbers without thousands separators."
        )
    return "," if commas else "."


def _read_body(
    path: Path,
    separator: str,
    skip: int,
    width: int,
    numbers: Mapping[int, str],
    texts: Sequence[int],
    decimal: str,
) -> Any:
    """An Arrow table of the rows after line `skip`, with a column "j" for each j asked for.

    `numbers` gives their headings, for messages.
    """
    import pyarrow as pa
    from pyarrow import csv as arrow

    types = {str(j): pa.float32() for j in numbers}
    types |= {str(j): pa.dictionary(pa.int32(), pa.string()) for j in texts}
    blank = f"{separator} \t\r\x1a"
    try:
        table = arrow.read_csv(
            path,
            arrow.ReadOptions(
                skip_rows=skip,
                column_names=[*map(str, range(width))],
                use_threads=job().threads > 1,
            ),
            arrow.ParseOptions(
                delimiter=separator,
                invalid_row_handler=lambda row: "error" if row.text.strip(blank) else "skip",
            ),
            arrow.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                decimal_point=decimal,
                null_values=["", " ", "NA", "N/A", "#N/A", "null", "NULL"],
            ),
        )
    except pa.ArrowException as error:
        cause = re.sub(r"column #(\d+)", lambda m: f"column {numbers.get(int(m[1]))}", str(error))
        cause = cause.replace("CSV conversion error to float: invalid value", "this is no number:")
        raise FileError(f"{path}: {cause[:300]}. Fix or remove that row.") from None
    return table.unify_dictionaries()


def _coded(column: Any) -> Coded:
    """An Arrow column of any type."""
    import pyarrow as pa

    if not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode()
    column = column.unify_dictionaries().combine_chunks()
    values = ["" if v is None or v != v else v for v in column.dictionary.to_pylist()]
    indices = column.indices.cast(pa.int32())
    return Coded(values, np.from_dlpack(indices.fill_null(-1) if indices.null_count else indices))


def _without_empty_rows(table: Any, numeric: Sequence[int]) -> Any:
    columns = [table.column(str(j)) for j in numeric]
    if not all(column.null_count for column in columns):
        return table
    return table.filter(np.any([column.is_valid().to_numpy() for column in columns], axis=0))


def _events(table: Any) -> Floats:
    """An Arrow table of float32 columns as rows, in blocks that fit the cache."""
    events = np.empty(table.shape, np.float32)
    batches = [*filter(len, table.to_batches(_BLOCK_ROWS))]

    def fill(batch: Any, end: int) -> None:
        events[end - len(batch) : end] = batch.to_tensor(null_to_nan=True).to_numpy()

    with ThreadPoolExecutor(job().threads) as pool:
        list(pool.map(fill, batches, accumulate(map(len, batches))))
    return events
