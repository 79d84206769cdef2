"""What FCS keywords say about channels and spillover, wherever the keywords were kept."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cytosift._util.arrays import Doubles
from cytosift._util.names import name_key
from cytosift.data.channels import is_bookkeeping, is_scatter
from cytosift.data.header import MAX_CHANNELS
from cytosift.data.spillover import IMPLAUSIBLE, Spillover
from cytosift.errors import note

SPILLOVER_KEYWORDS = ("$SPILLOVER", "SPILL", "$SPILL", "SPILLOVER")
_SCALARS = (str, int, float, np.number)
_DFC = re.compile(r"\$DFC([1-9]\d?)TO([1-9]\d?)")
_UUID = re.compile(r"\{?[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\}?", re.IGNORECASE)


def tidy(keywords: Mapping[str, Any]) -> dict[str, str]:
    """Keywords in upper case, with text values, and without other readers' own additions."""
    return {
        str(key).strip().upper(): str(value).strip()
        for key, value in keywords.items()
        if isinstance(value, _SCALARS)
    }


def number(text: str, default: float = 0.0) -> float:
    """A keyword's value as a finite number, or else `default`."""
    try:
        value = float(text.replace(",", ".")) if text else default
    except ValueError:
        return default
    return value if math.isfinite(value) else default


def channel_names(keywords: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """$PnN, and $PnS with $PnN where it is blank."""
    count = min(int(number(keywords.get("$PAR", ""))), MAX_CHANNELS)
    channels = [keywords.get(f"$P{j + 1}N") or f"P{j + 1}" for j in range(count)]
    return channels, [keywords.get(f"$P{j + 1}S") or channels[j] for j in range(count)]


def channels_among(keywords: Mapping[str, str], detectors: set[str]) -> int:
    """How many of these detectors, given by their keys, a data set holds."""
    return len(detectors & {*map(name_key, channel_names(keywords)[0])})


def channel_numbers(keywords: Mapping[str, str], channels: Sequence[str]) -> list[int | None]:
    """Each channel's place among the keywords, which a DataFrame's columns need not keep."""
    recorded = channel_names(keywords)[0]
    if recorded == list(channels):
        return list(range(len(recorded)))
    places = {name: j for j, name in enumerate(recorded)}
    return [places.get(channel) for channel in channels]


def time_step(keywords: Mapping[str, str]) -> float:
    """The seconds in one unit of the time channel; 1 if that is not given."""
    return number(keywords.get("$TIMESTEP", "")) or 1.0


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


def scale_top(keywords: Mapping[str, str], j: int | None) -> float:
    """The end of the scale of column `j`, in scale values; 0 if it is not given."""
    if j is None or not (stored := stored_range(keywords, j)):
        return 0.0
    return float(to_scale(keywords, j, stored))


def other_acquisition(ours: Mapping[str, str], theirs: Mapping[str, str]) -> str:
    """How two sets of keywords show that they are of different tubes; empty if they do not.

    Programs write a new GUID or respell a date when they copy a file, but they keep its time.
    """
    guids = [own.get("GUID") or own.get("FILE GUID", "") for own in (ours, theirs)]
    unique = all(_UUID.fullmatch(guid) for guid in guids)
    if unique and guids[0].casefold() == guids[1].casefold():
        return ""
    times = [[*map(int, re.findall(r"\d{1,4}", o.get("$BTIM", ""))[:3])] for o in (ours, theirs)]
    dates = [
        sorted(re.findall(r"[A-Z]{3}|\d+", o.get("$DATE", "").upper())) for o in (ours, theirs)
    ]
    new_date = all(dates) and dates[0] != dates[1]
    if all(times):
        differs = times[0] != times[1] or (new_date and unique)
    else:
        differs = new_date or (unique and guids[0] not in theirs.values() and not all(dates))
    when = (" ".join(filter(None, map(o.get, ("$DATE", "$BTIM")))) for o in (ours, theirs))
    return (
        " against ".join(w or guid for w, guid in zip(when, guids, strict=True)) if differs else ""
    )


def spillover(
    keywords: Mapping[str, str], channels: Sequence[str], source: object
) -> Spillover | None:
    """The matrix in the keywords, with channel numbers resolved to names."""
    text = next((keywords[key] for key in SPILLOVER_KEYWORDS if keywords.get(key)), "0")
    first, *fields = (field.strip() for field in text.rstrip(", ").split(","))
    n = int(number(first, -1))
    if n == 0:
        return None
    if 0 < n <= MAX_CHANNELS and (matrix := _square(fields[n:], n)) is not None:
        if matrix.max() >= IMPLAUSIBLE * matrix.diagonal().max():
            note(f"{source}: its matrix has a spillover of {matrix.max():,.0%}. Check it.")
        names = {str(j + 1): name for j, name in enumerate(channels)} | {c: c for c in channels}
        found = Spillover(tuple(names.get(name, name) for name in fields[:n]), matrix)
        return found.spelled_as(channels)
    note(f"{source}: its spillover keyword holds no full matrix, so it is read as having none.")
    return None


def spillover_text(matrix: Spillover) -> str:
    """The value of $SPILLOVER."""
    names = (channel.replace(",", "_") for channel in matrix.channels)
    entries = map(repr, matrix.matrix.ravel().round(12).tolist())
    return ",".join([str(len(matrix.channels)), *names, *entries])


def _square(fields: list[str], n: int) -> Doubles | None:
    """A matrix as fractions. Its entries may be percentages, or have decimal commas."""
    if len(fields) == 2 * n * n:
        fields = [f"{whole}.{part}" for whole, part in zip(fields[::2], fields[1::2], strict=True)]
    elif len(fields) > n * n:
        fields = _joined_decimals(fields, n)
    if len(fields) != n * n:
        return None
    matrix = np.array([number(field, math.nan) for field in fields]).reshape(n, n)
    if not np.isfinite(matrix).all() or not matrix.any():
        return None
    return matrix / 100 if np.allclose(matrix.diagonal(), 100) else matrix


def _joined_decimals(fields: list[str], n: int) -> list[str]:
    """Where whole numbers have no decimals, as in 1,0,25,0,1: digits other than 0 and 1 are some.

    Empty unless that gives a diagonal of ones.
    """
    entries: list[str] = []
    for field in fields:
        if field in ("0", "1", "-0") or not entries or "." in entries[-1]:
            entries.append(field)
        else:
            entries[-1] += f".{field}"
    return entries if all(number(entry) == 1 for entry in entries[:: n + 1]) else []


def old_spillovers(keywords: Mapping[str, str], channels: Sequence[str]) -> list[Spillover]:
    """Each matrix that $COMP or $DFCiTOj may mean, since instruments differ in how they write them.

    Neither names its channels: they count the fluorescence detectors, or else all channels.
    """
    matrix = _comp(keywords) if "$COMP" in keywords else _dfc(keywords)
    if matrix is None:
        return []
    first, *fields = (field.strip() for field in keywords.get("$COMP", "").split(","))
    dyes = [c for c in channels if not is_scatter(c) and not is_bookkeeping(c)]
    named = [fields[: len(matrix)]] if {*fields[: len(matrix)]} <= {*channels} and first else []
    readings = []
    for names in named or (dyes, channels):
        if (n := min(len(names), len(matrix))) < 2:
            continue
        own = matrix[:n, :n]
        options = [own]
        # Negative entries are what is subtracted: the inverse, or spillover with its sign changed.
        if own.min() < -own[~np.eye(n, dtype=bool)].max(initial=0):
            inverse = Spillover(tuple(names[:n]), own).inverse
            options = [np.abs(own), *([] if inverse is None else [inverse])]
        both = (one for option in options for one in (option, option.T))
        readings += [Spillover(tuple(names[:n]), one) for one in both]
    return [reading for reading in dict.fromkeys(readings) if reading.fingerprint]


def _comp(keywords: Mapping[str, str]) -> Doubles | None:
    first, *fields = (field.strip() for field in keywords["$COMP"].rstrip(", ").split(","))
    n = int(number(first))
    if not 1 < n <= MAX_CHANNELS:
        return None
    matrix = _square(fields[n:] if len(fields) == n + n * n else fields, n)
    if matrix is not None and not matrix.diagonal().any():
        matrix = matrix / (100 if np.abs(matrix).max() > 1 else 1) + np.eye(n)
    return matrix


def _dfc(keywords: Mapping[str, str]) -> Doubles | None:
    found = (_DFC.fullmatch(key) for key in keywords if key.startswith("$DFC"))
    shares = {(int(m[1]) - 1, int(m[2]) - 1): number(keywords[m[0]]) for m in found if m}
    if not shares:
        return None
    matrix = np.zeros((max(map(max, shares)) + 1,) * 2)
    for place, percent in shares.items():
        matrix[place] = percent / 100
    np.fill_diagonal(matrix, 1)
    return matrix
