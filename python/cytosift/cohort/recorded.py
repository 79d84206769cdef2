"""A workspace or a Diva experiment as a cohort: finding its files, and its metadata."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from cytosift._util.files import ARCHIVE, archive_members, on_disk
from cytosift._util.names import Metadata, listing, text_key
from cytosift._util.paths import common_ending
from cytosift.cohort.drawn_gates import DrawnGates, file_name, written_path
from cytosift.cohort.entry import Entry
from cytosift.cohort.folder import walk
from cytosift.data import keywords as fcs
from cytosift.errors import FileError, SettingError, note
from cytosift.io.fcs.reader import dataset_keywords
from cytosift.io.fcs.text import integer
from cytosift.io.formats import sample_name
from cytosift.io.recorded import FLAGGED, SAMPLE_KEYWORD, GateDocument, RecordedSample

_EVERYTHING, _CONTROLS = "All Samples", "Compensation"
_TECHNICAL = re.compile(
    r"\$(?!(DATE|CYT|CYTSN|SRC|OP|INST|PROJ|SMNO|CELLS|COM|EXP|WELLID|PLATEID|PLATENAME)$).*|"
    r"[@#].*|.*\$P\d.*|P\d+[A-Z]+|(LASER|CST |CYTOMETER |CYTNUM|FJ_|FCSV|EXPORT |FLOWCORE).*|"
    r".*(GUID|SPILL|ASF).*|APPLY COMPENSATION|AUTOBS|CREATOR|FILENAME|SETTINGS|THRESHOLD|"
    r"TRANSFORMATION|WINDOW EXTENSION|CYTOSIFT SAMPLE",
    re.IGNORECASE,
)
_IDENTITY = ("$DATE", "$BTIM", "$ETIM", "$PAR", "$P1N", "$WELLID")


@dataclass(frozen=True)
class _Place:
    """Where a tube's events may be. Better candidates have a greater `fit`.

    `other` says how its keywords show that it is another tube, if they do.
    """

    path: Path
    dataset: int | None
    events: int | None
    fit: tuple[bool, bool, int, int, int]
    other: str = ""


def recorded_entries(document: GateDocument, group: str | None, dataset: int | None) -> list[Entry]:
    """An entry for each sample whose file is found; a note lists the others."""
    path, everything = document.path, document.samples
    tubes = _members(everything, group, path)
    places = _find_files(tubes, path.parent, dataset)
    missing = [file_name(tube) for i, tube in enumerate(tubes) if i not in places]
    where = f"are neither where it says nor in or below {path.parent}: {listing(missing)}"
    if not places:
        raise FileError(f"{path}: its FCS files {where}. Put them beside it.")
    if missing:
        note(f"{path}: {len(missing)} of its {len(tubes)} FCS files are left out, as they {where}.")
    columns = _group_columns(everything)
    return [_entry(document, tubes[i], places[i], columns) for i in sorted(places)]


def _members(
    tubes: Sequence[RecordedSample], group: str | None, path: Path
) -> Sequence[RecordedSample]:
    if group is not None:
        chosen = [t for t in tubes if group.strip().casefold() in map(str.casefold, t.groups)]
        if not chosen:
            known = listing(dict.fromkeys(name for tube in tubes for name in tube.groups))
            raise SettingError(f"{path} has no samples in a group {group!r}. It has {known}.")
        return chosen
    controls = [{*tube.groups} - {_EVERYTHING} == {_CONTROLS} for tube in tubes]
    if all(controls) or not any(controls):
        return tubes
    names = listing((t.name for t, control in zip(tubes, controls, strict=True) if control), 10)
    note(f"{path}: samples that are only in the group {_CONTROLS} are left out: {names}.")
    return [tube for tube, control in zip(tubes, controls, strict=True) if not control]


def _find_files(
    tubes: Sequence[RecordedSample], folder: Path, dataset: int | None
) -> dict[int, _Place]:
    """Each data set goes to the tube that it fits best: plates reuse their file names."""
    below: dict[str, list[Path]] | None = None
    options: list[tuple[int, _Place]] = []
    for i, tube in enumerate(tubes):
        paths = [Path(os.path.normpath(folder / written_path(tube).as_posix()))]
        places = _places(tube, paths[0], dataset) if os.path.isfile(paths[0]) else []  # noqa: PTH113
        if all(place.other for place in places):
            below = _files_by_name(folder) if below is None else below
            names = dict.fromkeys([file_name(tube), tube.name, tube.keywords.get("$FIL", "")])
            paths = [path for name in names for path in below.get(text_key(name), ())]
            places += [place for path in paths for place in _places(tube, path, dataset)]
        options += [(i, place) for place in places]
    found: dict[int, _Place] = {}
    taken = set()
    for i, place in sorted(options, key=lambda option: option[1].fit, reverse=True):
        if i not in found and (place.path, place.dataset) not in taken:
            found[i] = place
            taken.add((place.path, place.dataset))
    return found


def _files_by_name(folder: Path) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    if (archive := on_disk(folder)).suffix.lower() == ARCHIVE and archive.is_file():
        for member in archive_members(archive):
            found.setdefault(text_key(member.name), []).append(member)
        return found
    for path in (path for files in walk(folder) for path in files):
        found.setdefault(text_key(path.name), []).append(path)
    return found


def _places(tube: RecordedSample, path: Path, dataset: int | None) -> list[_Place]:
    ending = common_ending(path, written_path(tube))
    try:
        datasets = dataset_keywords(path)
    except FileError:
        return [_Place(path, None, None, (False, False, 0, 0, ending))]
    recorded, places = fcs.tidy(tube.keywords), []
    gated = tube.gates.detectors
    for index, keywords in enumerate(datasets):
        if len(datasets) > 1 and dataset in range(len(datasets)) and index != dataset:
            continue
        events = integer(keywords["$TOT"]) if "$TOT" in keywords else None
        agreed = sum(key in keywords and keywords[key] == recorded.get(key) for key in _IDENTITY)
        other = fcs.other_acquisition(recorded, keywords)
        fit = (
            not other,
            events == tube.events,
            fcs.channels_among(keywords, gated),
            agreed,
            ending,
        )
        own = index if len(datasets) > 1 and dataset is None else None
        places.append(_Place(path, own, events, fit, other))
    return places


def _group_columns(tubes: Iterable[RecordedSample]) -> dict[str, str]:
    """A column for each group. Those that share no sample, such as donors, share a column."""
    members: dict[str, set[int]] = {}
    for i, tube in enumerate(tubes):
        for group in tube.groups:
            members.setdefault(group, set()).add(i)
    members.pop(_EVERYTHING, None)
    members.pop(FLAGGED, None)
    columns: dict[str, str] = {}
    covered: list[set[int]] = []
    for group, samples in members.items():
        at = next((j for j, used in enumerate(covered) if used.isdisjoint(samples)), len(covered))
        covered[at : at + 1] = [samples.union(*covered[at : at + 1])]
        columns[group] = f"group {at + 1}" if at else "group"
    return columns


def _entry(
    document: GateDocument, tube: RecordedSample, place: _Place, columns: dict[str, str]
) -> Entry:
    metadata = Metadata(dict.fromkeys(columns.values(), ""))
    metadata.update({columns[group]: group for group in tube.groups if group in columns})
    for key, value in tube.keywords.items():
        if value and key not in metadata and not _TECHNICAL.fullmatch(key):
            metadata[key] = value
    problem = ""
    if None not in (tube.events, place.events) and tube.events != place.events:
        problem = (
            f"{document.path} gated {tube.events:,} events of {file_name(tube)}, but {place.path} "
            f"holds {place.events:,}. Put the file that was gated in its place."
        )
    elif place.other:
        problem = (
            f"{document.path} gated another {file_name(tube)} than {place.path}: they were "
            f"acquired at {place.other}. Put the file that was gated in its place."
        )
    gates = DrawnGates.of(document, tube)
    return Entry(
        tube.keywords.get(SAMPLE_KEYWORD) or sample_name(place.path),
        place.path,
        metadata,
        (gates,),
        place.dataset,
        tube.gates.matrix,
        gates.labels,
        problem=problem,
        aliases=(tube.name,),
    )
