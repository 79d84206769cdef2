"""The rows of result tables."""

from collections.abc import Mapping
from typing import Any

COUNT_COLUMNS = ("sample", "population", "count", "events", "percent")


def count_row(sample: str, population: str, count: int, events: int) -> dict[str, Any]:
    """How every row of counts starts."""
    values = sample, population, count, events, 100 * count / events
    return dict(zip(COUNT_COLUMNS, values, strict=True))


def with_metadata(row: Mapping[str, Any], metadata: Mapping[Any, Any]) -> dict[str, Any]:
    """A table's `row`, then the metadata, renamed where a column would be overwritten."""
    return {**row, **{f"metadata_{k}" if k in row else str(k): v for k, v in metadata.items()}}
