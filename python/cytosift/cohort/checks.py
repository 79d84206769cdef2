"""What is checked of a cohort's files before any work on their events."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from cytosift._parallel.mapping import map_samples
from cytosift._util.names import listing, name_key
from cytosift.cohort.entry import Entry
from cytosift.data.header import Header
from cytosift.errors import CytosiftError, DataError, FileError, note
from cytosift.io.formats import FCS


def read_headers(entries: Sequence[Entry], gates: bool) -> list[Header]:
    """Every sample's header, or one error that lists every problem."""
    if not entries:
        raise DataError("There are no samples. Give at least one.")
    headers, problems = [], []
    work = partial(_checked_header, gates=gates)
    # Only tables and gate files take long enough for threads to help.
    slow = any(e.path and (e.gates or e.path.suffix.lower() not in FCS) for e in entries)
    for found in map_samples(work, entries, "Checking") if slow else map(work, entries):
        if isinstance(found, Header):
            headers.append(found)
        else:
            problems.append(found)
    if len(problems) > 1:
        kinds = {type(problem) for problem in problems}
        lines = "".join(f"\n  {line}" for line in dict.fromkeys(map(str, problems)))
        kind = kinds.pop() if len(kinds) == 1 else FileError
        raise kind(f"{len(problems)} of {len(entries)} samples cannot be used:{lines}")
    if problems:
        raise problems[0]
    return headers


def _checked_header(entry: Entry, gates: bool) -> Header | CytosiftError:
    try:
        header = entry.header(gates)
    except CytosiftError as error:
        return error
    return header if header.n_events else DataError(f"{header.source} holds no events. Omit it.")


def check_renaming(entries: Sequence[Entry], rename: Iterable[str]) -> None:
    """Mostly the first file has every name, and no other is opened."""
    idle = list(rename)
    for entry in entries:
        if not idle:
            return
        with suppress(CytosiftError):
            header = replace(entry, rename={}).header(gates=False)
            held = {*map(name_key, (*header.channels, *header.markers))}
            idle = [old for old in idle if name_key(old) not in held]
    if idle:
        note(f"Not renamed, since no file has such a marker or detector: {listing(idle)}.")
