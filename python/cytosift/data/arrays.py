"""A user's arrays and DataFrames, checked and ordered as a sample holds them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cytosift._util.arrays import Floats, Mask
from cytosift._util.names import name_key
from cytosift.errors import DataError, GateError


def as_events(values: Any, source: str) -> Floats:
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        with np.errstate(over="ignore"):
            events: Floats = np.require(values, np.float32, ["C", "A", "E"])
    except (TypeError, ValueError) as error:
        raise DataError(f"{source}: events must be a table of real numbers ({error}).") from None
    if events.ndim != 2 or not events.shape[1]:
        raise DataError(
            f"{source}: events have shape {events.shape}. Give a row per event and a column of "
            "numbers per channel."
        )
    return events


def as_mask(values: ArrayLike, population: object, events: int, source: str) -> Mask:
    mask = np.asarray(values)
    if mask.shape != (events,):
        raise GateError(
            f"{source} has {events:,} events, but its gate {population!r} has "
            f"shape {mask.shape}. Give one true or false per event."
        )
    if mask.dtype != bool and not _zeros_and_ones(mask):
        raise GateError(
            f"{source}: gate {population!r} holds values other than true and false. "
            "Give a mask, such as `labels == name`."
        )
    return np.ascontiguousarray(mask, bool)


def _zeros_and_ones(values: Any) -> bool:
    if values.dtype == object:
        return {*values} <= {0, 1}
    return bool(np.isin(values, (0, 1)).all())


def by_name(events: Any, markers: Sequence[str] | None) -> Any:
    """Naming a DataFrame's columns in another order must not relabel them."""
    if markers is None or not hasattr(events, "iloc"):
        return events
    own = [name_key(str(column)) for column in getattr(events, "columns", ())]
    keys = [name_key(marker) for marker in markers]
    if keys == own or any(own.count(key) != 1 for key in keys):
        return events
    return events.iloc[:, [own.index(key) for key in keys]]


def in_row_order(gates: Any, events: Any) -> Any:
    """A pandas mask goes with a DataFrame's rows by its index, as it does in pandas."""
    if not hasattr(events, "iloc") or not hasattr(gates, "items") or not events.index.is_unique:
        return gates
    rows = events.index
    return {
        name: mask.loc[rows] if _reordered(mask, rows) else mask for name, mask in gates.items()
    }


def _reordered(mask: Any, rows: Any) -> bool:
    return hasattr(mask, "iloc") and len(mask) == len(rows) and bool(rows.isin(mask.index).all())
