"""What the columns of a table mean: channels, `gate:<name>` masks and one `label`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cytosift.arrays import Mask
from cytosift.errors import GateError
from cytosift.names import name_key, plain

MAX_POPULATIONS = 1_000
UNGATED = {"", "ungated", "unlabeled", "unlabelled"}
_WORDS = {"true": 1, "yes": 1, "wahr": 1, "vrai": 1, "false": 0, "no": 0, "falsch": 0, "faux": 0}


@dataclass(frozen=True)
class Coded:
    """A column as its distinct values and an index into them per event, -1 where it is blank."""

    values: Sequence[Any]
    codes: Any


def gate_name(column: str) -> str | None:
    """The population of a `gate:<name>` column."""
    kind, colon, name = column.partition(":")
    return plain(name) if colon and kind.strip().casefold() == "gate" else None


def holds_gates(column: str) -> bool:
    return gate_name(column) is not None or column.strip().casefold() == "label"


def channel_and_marker(column: str) -> tuple[str, str]:
    """FlowJo heads an exported column `detector :: marker`."""
    channel, _, marker = (part.strip() for part in column.partition(" :: "))
    return channel, marker or channel


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def share(value: Any) -> float:
    """A cell of a gate as a number; NaN if it is none."""
    text = str(value).strip().casefold()
    try:
        return float(_WORDS.get(text, text.replace(",", ".")))
    except ValueError:
        return float("nan")


def membership(column: Coded, name: str, source: object) -> Mask | None:
    """The events whose cell says yes, or is a probability of a half or more.

    None if the whole column is blank, which means that the population was not gated.
    """
    blank = [str(value).strip() == "" for value in column.values]
    shares = [0.0 if empty else share(v) for v, empty in zip(column.values, blank, strict=True)]
    for code, part in enumerate(shares):
        if not 0 <= part <= 1:
            raise GateError(
                f"{source}: gate {name!r} holds {column.values[code]!r} for event "
                f"{np.argmax(column.codes == code) + 1:,}. A gate holds 0 and 1, true and false, "
                "or probabilities."
            )
    if all(blank) and len(column.codes):
        return None
    inside: Mask = (np.array([*shares, 0.0]) >= 0.5)[column.codes]
    return inside


def label_masks(column: Coded, source: object) -> dict[str, Mask]:
    """A mask for each label that occurs, in order of name."""
    codes: dict[str, list[int]] = {}
    used = np.bincount(column.codes + 1, minlength=len(column.values) + 1)
    for code, value in enumerate(column.values):
        whole = isinstance(value, float) and value.is_integer()
        name = plain(str(int(value) if whole else value))
        if used[code + 1] and name.casefold() not in UNGATED:
            codes.setdefault(name, []).append(code)
    if len(codes) > MAX_POPULATIONS:
        raise GateError(
            f"{source} has {len(codes):,} different labels, and the limit is {MAX_POPULATIONS:,}. "
            "Check that the column holds population names."
        )
    return {name: np.isin(column.codes, codes[name]) for name in sorted(codes)}


def table_gates(columns: Mapping[str, Coded], source: object) -> tuple[dict[str, Mask], bool]:
    """The masks in a table's gate columns, and whether one of them was `label`."""
    labels = [column for name, column in columns.items() if gate_name(name) is None]
    gates = label_masks(labels[0], source) if labels else {}
    for heading, column in columns.items():
        if (name := gate_name(heading)) and (mask := membership(column, name, source)) is not None:
            gates[name] = mask
    return gates, bool(labels)


def coded(series: Any) -> Coded:
    """A pandas column."""
    codes, values = series.factorize()
    return Coded(list(values), codes)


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
