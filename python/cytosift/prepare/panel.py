"""Finding a marker among one file's channels: by name, and never by position."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from cytosift._util.names import is_compensated, listing, name_key, r_key, unnamed, without_prefix
from cytosift.data.header import Header
from cytosift.errors import MarkerError

_GREEK_LETTERS = str.maketrans("αβγɣδεζκλμ", "abggdezklm")
_GREEK_NAMES = re.compile("alpha|beta|gamma|delta|epsilon|zeta|kappa|lambda")
# The chain that is meant where none is named.
_SYNONYMS = {"cd3e": "cd3", "cd8a": "cd8", "tnfa": "tnf"}
_MOST_WORDS = 12


class Marker(NamedTuple):
    """A marker, with the keys of the names and detectors that it is known by.

    One without `names` stands for a detector, whatever is on it.
    """

    name: str
    names: tuple[str, ...]
    detectors: tuple[str, ...]


class Channel(NamedTuple):
    """A column of a file. `label` is the key of its marker name, and empty if it has none."""

    column: int
    name: str
    marker: str
    detector: str
    label: str

    def __str__(self) -> str:
        return f"{self.marker} ({self.name})" if self.label else self.name


Panel = tuple[Channel, ...]


def panel_of(header: Header) -> Panel:
    return panel(header.channels, header.markers)


@lru_cache(256)
def panel(channels: tuple[str, ...], markers: tuple[str, ...]) -> Panel:
    # An export may hold a detector both raw and compensated; only the second counts.
    done = {name_key(channel) for channel in channels if is_compensated(channel)}
    found = []
    for column, (channel, marker) in enumerate(zip(channels, markers, strict=True)):
        detector, label = name_key(channel), name_key(marker)
        if is_compensated(channel) or detector not in done:
            label = "" if label == detector else label
            found.append(Channel(column, channel, without_prefix(marker), detector, label))
    return tuple(found)


@lru_cache(4096)
def _words(key: str) -> tuple[str, ...]:
    """The words of a name, with Greek letters as Latin ones. CD45.1 is one word."""
    latin = _GREEK_NAMES.sub(lambda letter: letter[0][0], key.translate(_GREEK_LETTERS))
    return tuple(re.findall(r"(?:[^\W_]|(?<=\d)\.(?=\d))+", latin))


@lru_cache(4096)
def spelling_key(key: str) -> str:
    """Equal for IFNg, IFN-g, IFN gamma and the same with a Greek letter."""
    # Between two digits a mark means something: CD1-1 is not CD11.
    joined = re.sub(r"(?<!\d) | (?!\d)", "", " ".join(_words(key)))
    return _SYNONYMS.get(joined, joined) or key


@lru_cache(4096)
def extends(first: str, second: str) -> bool:
    """Whether one key is the other with more words: CD3 and CD3-IgD, never CD4 and CD45."""
    short, long = sorted((first, second), key=lambda key: len(spelling_key(key)))
    words = _words(long)[:_MOST_WORDS]
    runs = (" ".join(words[i:j]) for i, j in combinations(range(len(words) + 1), 2))
    return spelling_key(short) in map(spelling_key, runs)


def candidates(marker: Marker, panel: Panel) -> list[Channel]:
    """The channels that could be `marker`, by the first rule that finds any."""
    usual = [channel for channel in panel if channel.detector in marker.detectors]
    if not marker.names:
        labelled = usual or [channel for channel in panel if channel.label in marker.detectors]
        return labelled or [c for c in panel if r_key(c.detector) in map(r_key, marker.detectors)]
    named = [channel for channel in panel if (channel.label or channel.detector) in marker.names]
    exact = [channel for channel in named if channel.label == name_key(marker.name)]
    if not named:
        spellings = {*map(spelling_key, marker.names)}
        named = [c for c in panel if spelling_key(c.label or c.detector) in spellings]
    named = exact or named
    # The area, height and width of one detector often share a label.
    if len({re.sub(r"[ _-]?(a|h|w|area|height|width)$", "", c.detector) for c in named}) == 1:
        return [channel for channel in named if channel in usual] or named
    longer = [c for c in usual if c.label and any(extends(c.label, n) for n in marker.names)]
    return named or longer or [channel for channel in usual if not channel.label]


def check_widths(panels: Iterable[Sequence[str]]) -> None:
    """Columns without names can only go by position, which is safe only if there are as many."""
    widths = sorted({len(names) for names in panels if tuple(names) == unnamed(len(names))})
    if len(widths) > 1:
        raise MarkerError(
            f"Arrays of {widths[0]} and of {widths[-1]} columns cannot be matched, since the "
            "columns have no names. Name them: cytosift.Sample(X, markers=[...])."
        )


def lacking(markers: Sequence[Marker], header: Header) -> list[str]:
    """The markers that no channel of this file could be."""
    return [marker.name for marker in markers if not candidates(marker, panel_of(header))]


def locate(markers: Sequence[Marker], header: Header) -> tuple[Channel, ...]:
    """The channel of each marker, or an error that lists the candidates."""
    found = _locate(tuple(markers), header.channels, header.markers)
    if isinstance(found, str):
        raise MarkerError(f"{header.source} {found}")
    return found


@lru_cache(256)
def _locate(
    markers: tuple[Marker, ...], channels: tuple[str, ...], names: tuple[str, ...]
) -> tuple[Channel, ...] | str:
    own = panel(channels, names)
    options = [candidates(marker, own) for marker in markers]
    if missing := [m.name for m, found in zip(markers, options, strict=True) if not found]:
        if names == unnamed(len(names)):
            return (
                f"has no marker {listing(missing)}, since its {len(names)} columns have no names. "
                "Name them: cytosift.Sample(X, markers=[...])."
            )
        return (
            f"has no marker {listing(missing)}. It has {listing(own, 100)}. "
            "Rename a channel that is the same marker, or choose other markers."
        )
    taken: dict[Channel, Marker] = {}
    for marker, found in zip(markers, options, strict=True):
        if len(found) > 1:
            return (
                f"has several channels that could be {marker.name}: {listing(found)}. "
                "Name the detector instead, or rename the others."
            )
        if (other := taken.setdefault(found[0], marker)) is not marker:
            return (
                f"has one channel, {found[0]}, that could be {other.name} or {marker.name}. "
                "Rename it to the marker that it holds."
            )
    return tuple(taken)


@lru_cache(256)
def match_notes(markers: tuple[Marker, ...], found: Panel) -> tuple[str, ...]:
    """Says which markers were found by something other than their name."""
    blank, longer = [], []
    for marker, channel in zip(markers, found, strict=True):
        if marker.names and name_key(marker.name) != (channel.label or channel.detector):
            if (
                channel.label
                or channel.detector not in marker.detectors
                or spelling_key(channel.detector) in map(spelling_key, marker.names)
            ):
                longer.append(f"{channel.marker} as {marker.name}")
            else:
                blank.append(f"{channel.name} as {marker.name}")
    kinds = (
        ("Channels with no marker name were matched by their detector", blank),
        ("Two names were matched, since one respells or extends the other", longer),
    )
    return tuple(f"{text}: {listing(pairs)}." for text, pairs in kinds if pairs)


def renamed(header: Header, rename: Mapping[str, str]) -> Header:
    """With new marker names, given by detector or by old name."""
    if not rename:
        return header
    new = {name_key(old): name.strip() for old, name in rename.items()}
    pairs = list(zip(header.channels, header.markers, strict=True))
    given = [new.get(name_key(channel)) or new.get(name_key(old), old) for channel, old in pairs]
    # FlowJo's underscore for a slash is no renaming.
    markers = tuple(
        old if name == old.replace("/", "_") else name
        for old, name in zip(header.markers, given, strict=True)
    )
    if markers == header.markers:
        return header
    names = dict(zip(header.markers, markers, strict=True))
    tree = header.gate_tree and header.gate_tree.with_markers(names)
    return replace(header, markers=markers, gate_tree=tree)
