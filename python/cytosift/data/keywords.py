"""What FCS keywords say about channels and spillover, wherever the keywords were kept."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cytosift._util.names import name_key
from cytosift.data.header import MAX_CHANNELS
from cytosift.data.spillover import Spillover
from cytosift.errors import note

SPILLOVER_KEYWORDS = ("$SPILLOVER", "SPILL", "$SPILL", "SPILLOVER")


def tidy(keywords: Mapping[str, Any]) -> dict[str, str]:
    """Keywords in upper case, with text values, and without other readers' own additions."""
    return {
        str(key).strip().upper(): str(value).strip()
        for key, value in keywords.items()
        if isinstance(value, str | int | float | np.number)
    }


def number(text: str, default: float = 0.0) -> float:
    """A keyword's value as a finite number, or else `default`."""
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return default
    return value if math.isfinite(value) else default


def channel_count(keywords: Mapping[str, str]) -> int:
    return min(int(number(keywords.get("$PAR", ""))), MAX_CHANNELS)


def channel_names(keywords: Mapping[str, str], count: int) -> tuple[list[str], list[str]]:
    """$PnN, and $PnS with $PnN where it is blank."""
    channels = [keywords.get(f"$P{j + 1}N") or f"P{j + 1}" for j in range(count)]
    return channels, [keywords.get(f"$P{j + 1}S") or channels[j] for j in range(count)]


def channels_among(keywords: Mapping[str, str], detectors: set[str]) -> int:
    """How many of these detectors, given by their keys, a data set holds."""
    return len(detectors & {*map(name_key, channel_names(keywords, channel_count(keywords))[0])})


def channel_numbers(keywords: Mapping[str, str], channels: Sequence[str]) -> list[int | None]:
    """Each channel's place among the keywords, which a DataFrame's columns need not keep."""
    recorded = channel_names(keywords, channel_count(keywords))[0]
    if recorded == list(channels):
        return list(range(len(recorded)))
    places = {name: j for j, name in enumerate(recorded)}
    return [places.get(channel) for channel in channels]


def stored_range(keywords: Mapping[str, str], j: int) -> float:
    """$PnR of column `j`; 0 if it is not given."""
    return max(number(keywords.get(f"$P{j + 1}R", "")), 0.0)


def datatype(keywords: Mapping[str, str], j: int) -> str:
    """I, F or D. Since FCS 3.2 a column may differ from its file."""
    return (keywords.get(f"$P{j + 1}DATATYPE") or keywords.get("$DATATYPE", "")).upper()


def decades(keywords: Mapping[str, str], j: int) -> float:
    """The decades that $PnE claims for column `j`; 0 if it is linear."""
    return max(number(keywords.get(f"$P{j + 1}E", "").partition(",")[0]), 0.0)


def is_log(keywords: Mapping[str, str], j: int) -> bool:
    """Whether column `j` holds the integers of a logarithmic amplifier."""
    return decades(keywords, j) > 0 and datatype(keywords, j) == "I"


def gain(keywords: Mapping[str, str], j: int) -> float:
    """What a linear column is divided by. Instruments misuse $PnG on Time for the time step."""
    if keywords.get(f"$P{j + 1}N", "").casefold() == "time":
        return 1.0
    return number(keywords.get(f"$P{j + 1}G", "")) or 1.0


def to_scale(keywords: Mapping[str, str], j: int, stored: Any) -> Any:
    """The scale values of column `j`, in double precision, from those stored."""
    stored = np.asarray(stored, np.float64)
    with np.errstate(all="ignore"):
        if not is_log(keywords, j):
            return stored / gain(keywords, j)
        offset = number(keywords[f"$P{j + 1}E"].partition(",")[2]) or 1.0
        return offset * 10.0 ** (decades(keywords, j) * stored / stored_range(keywords, j))


def spillover(
    keywords: Mapping[str, str], channels: Sequence[str], source: object
) -> Spillover | None:
    """The matrix in the keywords, with channel numbers resolved to names."""
    text = next((keywords[key] for key in SPILLOVER_KEYWORDS if keywords.get(key)), "0")
    first, *fields = (field.strip() for field in text.rstrip(", ").split(","))
    n = int(number(first, -1))
    if n == 0:
        return None
    if 0 < n <= MAX_CHANNELS and len(fields) == n + n * n:
        matrix = np.array([number(field, math.nan) for field in fields[n:]]).reshape(n, n)
        if np.isfinite(matrix).all() and matrix.any():
            names = {str(j + 1): name for j, name in enumerate(channels)} | {c: c for c in channels}
            return Spillover(tuple(names.get(name, name) for name in fields[:n]), matrix)
    note(f"{source}: its spillover keyword holds no full matrix, so it is read as having none.")
    return None
