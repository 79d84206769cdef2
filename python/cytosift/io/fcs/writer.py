"""Results as FCS 3.1 files: scale values, with the original's keywords."""

import math
import os
import re
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from cytosift._util.arrays import Floats, Indices, Mask
from cytosift._util.files import as_path
from cytosift._util.names import name_key
from cytosift._util.writing import atomic_path
from cytosift.data import keywords as fcs
from cytosift.data.sample import Sample
from cytosift.errors import OutputError
from cytosift.io.fcs.text import header_and_text
from cytosift.io.tables.results import safe_name

_CHANNEL_KEYWORD = re.compile(r"(\$?P)(\d{1,4})(\D.*)")
# These describe how values were stored, and would be applied to scale values a second time.
_STORAGE = {"B", "E", "G", "R", "N", "S", "DATATYPE"}
# Programs find a workspace's files by these, and would take a copy for its original.
_IDENTITY = re.compile(r"[$@]?(FILE ?)?GUID|\$?FIL(ENAME)?")
_MATRIX = re.compile(r"\$?(SPILL(OVER)?|COMP|DFC\d+TO\d+)")
_LAYOUT = {"$BYTEORD": "1,2,3,4", "$DATATYPE": "F", "$MODE": "L"}
_BLOCK_ROWS, _BLOCK_BYTES = 2048, 1 << 22


def write_fcs(
    path: str | os.PathLike[str], sample: Sample, masks: Mapping[str, ArrayLike] | None = None
) -> None:
    """Write a copy of a sample as FCS 3.1, with a further channel of 0 and 1 per population.

    Parameters
    ----------
    path
        The new file.
    sample
        Its scale values are written, with its keywords and the matrix that it is compensated by.
    masks
        By population name. A channel's $PnN is the name, and its $PnS is `gate:<name>`.

    Examples
    --------
    >>> write_fcs("copy.fcs", Sample([[1], [9]], ["CD4"]), {"bright": [False, True]})
    >>> cs.read("copy.fcs").channels
    ['CD4', 'bright']
    """
    _write(as_path(path), sample, _keywords(sample), None, sample.checked(masks or {}))


def write_populations(
    folder: str | os.PathLike[str], sample: Sample, masks: Mapping[str, ArrayLike]
) -> list[Path]:
    """Write each population's events to `<sample>_<population>.fcs`.

    Parameters
    ----------
    folder
        Where to write them. It is made if need be.
    sample, masks
        As for `write_fcs`.

    Returns
    -------
    list of Path
        The files, in the order of `masks`.

    Examples
    --------
    >>> sample = Sample([[1], [9]], ["CD4"], name="d1")
    >>> [path.name for path in write_populations("out", sample, {"bright": [False, True]})]
    ['d1_bright.fcs']
    """
    paths: dict[str, Path] = {}
    keywords = _keywords(sample)
    for name, mask in sample.checked(masks).items():
        stem = f"{safe_name(sample.name)}_{safe_name(name)}"
        # Some file systems take names that differ only in case for one.
        while stem.casefold() in paths:
            stem += "_"
        paths[stem.casefold()] = as_path(folder) / f"{stem}.fcs"
        _write(paths[stem.casefold()], sample, keywords, np.flatnonzero(mask), {})
    return list(paths.values())


def _write(
    path: Path,
    sample: Sample,
    keywords: Mapping[str, str],
    rows: Indices | None,
    masks: Mapping[str, Mask],
) -> None:
    """Either some `rows`, or all with a channel for each of `masks`."""
    if sample.path and path.exists() and sample.path.exists() and path.samefile(sample.path):
        raise OutputError(f"{path} is the file that the sample was read from. Choose another name.")
    channels, labels = list(sample.channels), _labels(sample)
    keywords = {**keywords, "$FIL": path.name}
    for name in masks:
        channel = name.replace(",", "_")
        while not name_key(channel) or name_key(channel) in map(name_key, channels):
            channel += "_"
        channels.append(channel)
        labels.append(f"gate:{name}")
        keywords[f"$P{len(channels)}R"] = "2"
    for j, (channel, label) in enumerate(zip(channels, labels, strict=True), 1):
        keywords |= {f"$P{j}N": channel, f"$P{j}B": "32", f"$P{j}E": "0,0", f"$P{j}G": "1.0"}
        if label:
            keywords[f"$P{j}S"] = label
    count = len(sample.events if rows is None else rows)
    keywords |= _LAYOUT | {"$PAR": str(len(channels)), "$TOT": str(count)}
    step = max(_BLOCK_BYTES // (4 * len(channels)), 1)
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        file.write(header_and_text(keywords, 4 * count * len(channels)))
        for start in range(0, count, step):
            some = slice(start, start + step)
            block = sample.events[some] if rows is None else sample.events.take(rows[some], axis=0)
            if masks:
                block = np.hstack([block, np.array([mask[some] for mask in masks.values()]).T])
            file.write(np.ascontiguousarray(block, "<f4").data)


def _keywords(sample: Sample) -> dict[str, str]:
    """The keywords to keep, with channels numbered as they are now."""
    original, state = fcs.tidy(sample.keywords), sample.header.state
    places = fcs.channel_numbers(original, sample.channels)
    now = {j: column for column, j in enumerate(places) if j is not None}
    keywords = {}
    for key, value in original.items():
        if _IDENTITY.fullmatch(key) or _MATRIX.fullmatch(key):
            continue
        match = _CHANNEL_KEYWORD.fullmatch(key)
        if match and match[3] not in _STORAGE and int(match[2]) - 1 in now:
            keywords[f"{match[1]}{now[int(match[2]) - 1] + 1}{match[3]}"] = value
        elif not match or (match[3] not in _STORAGE and int(match[2]) > len(places)):
            keywords[key] = value
    tops = cache(partial(_tops, sample.events))
    for column, j in enumerate(places):
        keywords[f"$P{column + 1}R"] = _range(original, j) or _as_range(tops()[column] + 1)
    if "GUID" in original:
        keywords.setdefault("ORIGINALGUID", original["GUID"])
    if state.span:
        keywords["TRANSFORMATION"] = "custom"
    return keywords | _matrix(sample, original) | {"$ORIGINALITY": "DataModified"}


def _matrix(sample: Sample, keywords: Mapping[str, str]) -> dict[str, str]:
    """The matrix that is still to be applied to these values, if any."""
    matrix = sample.compensation or sample.spillover
    if matrix is None and not sample.header.state.compensated:
        # A script may have given it as a keyword alone. $COMP and $DFCiTOj are only a record.
        return {
            key if key in fcs.SPILLOVER_KEYWORDS else key.lstrip("$"): text
            for key, text in keywords.items()
            if _MATRIX.fullmatch(key)
        }
    if matrix is None or not matrix.channels:
        return {}
    text = fcs.spillover_text(matrix)
    # Older programs look for SPILL alone.
    return {"$SPILLOVER": text} | ({"SPILL": text} if "SPILL" in sample.keywords else {})


def _labels(sample: Sample) -> list[str]:
    """Each channel's $PnS."""
    places = fcs.channel_numbers(sample.keywords, sample.channels)
    labels = ["" if j is None else sample.keywords.get(f"$P{j + 1}S", "") for j in places]
    named = zip(labels, sample.channels, sample.markers, strict=True)
    return [marker if marker != channel else label for label, channel, marker in named]


def _range(keywords: Mapping[str, str], j: int | None) -> str | None:
    """$PnR in scale values, if the keywords give it."""
    if j is None or not (top := fcs.scale_top(keywords, j)):
        return None
    return keywords[f"$P{j + 1}R"] if top == fcs.stored_range(keywords, j) else _as_range(top)


def _as_range(top: float) -> str:
    return str(math.ceil(min(max(top, 1), 1e38)))


def _tops(events: Floats) -> list[float]:
    """Each column's largest finite value, or zero. Whole blocks meet at once, which is quickest."""
    tops = np.zeros((_BLOCK_ROWS, events.shape[1]), np.float32)
    for start in range(0, len(events), _BLOCK_ROWS):
        block = events[start : start + _BLOCK_ROWS]
        np.maximum(tops[: len(block)], block, out=tops[: len(block)], where=np.isfinite(block))
    return [float(top) for top in tops.max(axis=0)]
