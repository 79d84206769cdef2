"""What the columns of a table mean: channels, `gate:<name>` masks and one `label`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from cytosift._util.arrays import Indices, Mask
from cytosift._util.names import listing, plain
from cytosift.errors import GateError, note

MAX_POPULATIONS = 1_000
LABEL_HEADINGS = {"label", "labels", "population", "cluster", "class", "gate", "cell type", "x"}
UNGATED = {"", "ungated", "unlabeled", "unlabelled"}
_WORDS = {"true": 1, "yes": 1, "wahr": 1, "vrai": 1, "false": 0, "no": 0, "falsch": 0, "faux": 0}


@dataclass(frozen=True)
class Coded:
    """A column as its distinct values and an index into them per row, -1 where it is blank.

    Where events repeat a few distinct rows, `rows` gives each event's.
    """

    values: Sequence[Any]
    codes: Any
    rows: Indices | None = None

    def where(self, chosen: Sequence[bool]) -> Mask:
        """The events whose value is among those `chosen`. A blank is never."""
        mask: Mask = np.array([*chosen, False]).take(self.codes)
        return mask if self.rows is None else mask.take(self.rows)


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


def note_words(columns: Sequence[object]) -> None:
    if columns:
        note(f"Columns without numbers are not read as channels: {listing(columns)}.")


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
            event = np.argmax(column.where([other == code for other in range(len(shares))]))
            raise GateError(
                f"{source}: gate {name!r} holds {column.values[code]!r} for event {event + 1:,}. "
                "A gate holds 0 and 1, true and false, or probabilities."
            )
    if all(blank) and len(column.codes):
        return None
    return column.where([part >= 0.5 for part in shares])


def label_masks(column: Coded, source: object) -> dict[str, Mask]:
    """A mask for each label that occurs, in order of name."""
    names = [_label(value) for value in column.values]
    codes = column.codes if column.rows is None else column.codes.take(column.rows)
    used = np.bincount(codes + 1, minlength=len(names) + 1)[1:]
    found = {name for name in compress(names, used) if name.casefold() not in UNGATED}
    if len(found) > MAX_POPULATIONS:
        raise GateError(
            f"{source} has {len(found):,} different labels, and the limit is {MAX_POPULATIONS:,}. "
            "Check that the column holds population names."
        )
    return {label: column.where([name == label for name in names]) for label in sorted(found)}


def _label(value: Any) -> str:
    whole = isinstance(value, float) and value.is_integer()
    return plain(str(int(value) if whole else value))


def table_gates(columns: Mapping[str, Coded], source: object) -> tuple[dict[str, Mask], bool]:
    """The masks in a table's gate columns, and whether one of them was `label`."""
    labels = [column for name, column in columns.items() if gate_name(name) is None]
    gates = label_masks(labels[0], source) if labels else {}
    for heading, column in columns.items():
        if (name := gate_name(heading)) and (mask := membership(column, name, source)) is not None:
            gates[name] = mask
    return gates, bool(labels)


def frame_gates(frame: Any, source: object) -> tuple[dict[str, Mask], bool]:
    """`table_gates` of a DataFrame."""
    columns = {}
    for name, column in frame.items():
        if holds_gates(str(name)):
            codes, values = column.factorize()
            columns[str(name)] = Coded(list(values), codes)
    return table_gates(columns, source)
