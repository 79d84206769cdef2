"""The markers that a set of files share, though their panels differ."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from cytosift._util.names import as_names, listing, name_key, spelled, without_prefix
from cytosift.data.header import Header
from cytosift.errors import DataError, MarkerError
from cytosift.prepare.channels import is_bookkeeping
from cytosift.prepare.panel import (
    Marker,
    Panel,
    candidates,
    check_widths,
    extends,
    locate,
    panel_of,
)


def shared_markers(
    headers: Iterable[Header], markers: Sequence[str] | None = None, required: Iterable[str] = ()
) -> tuple[str, ...]:
    """The names of the markers to use for these files. See `choose_markers`."""
    return tuple(marker.name for marker in choose_markers(headers, markers, required)[0])


def required_markers(headers: Iterable[Header], population: str) -> tuple[str, ...]:
    """The markers that a population's gate is drawn on, which its model must use.

    Where panels differ, a gate may be drawn against another marker in some files. One that some
    files lack is excused only if each of those has the gate drawn on markers that all files share.
    """
    gated = {
        (h.channels, h.markers, h.gate_markers.get(spelled(population, h.populations) or "")): h
        for h in headers
        if h.gated(population)
    }
    panels = [panel_of(header) for header in gated.values()]
    known = _known_markers(panels)
    drawn = [[_called(name, known) for name in names or ()] for _, _, names in gated]
    lacking = {
        marker: [i for i, panel in enumerate(panels) if not candidates(marker, panel)]
        for markers in drawn
        for marker in markers
    }
    does_without = [bool(markers) and not any(map(lacking.get, markers)) for markers in drawn]
    return tuple(
        marker.name
        for marker, files in lacking.items()
        if not (files and all(does_without[i] for i in files))
    )


def choose_markers(
    headers: Iterable[Header], markers: Sequence[str] | None = None, required: Iterable[str] = ()
) -> tuple[tuple[Marker, ...], list[str]]:
    """The markers to use for these files, and notes on those left out.

    These are `markers` if given, or else all that every file has, but for time and event numbers.
    A file that lacks one of `required`, the markers that gates are drawn on, is then an error.
    """
    distinct: dict[object, Header] = {}
    for header in headers:
        distinct.setdefault((header.channels, header.markers), header)
    if not distinct:
        raise DataError("There are no samples. Give at least one.")
    panels = [panel_of(header) for header in distinct.values()]
    known = _known_markers(panels)
    drawn = [_called(name, known) for name in required if not is_bookkeeping(name)]
    if markers is None:
        check_widths(header.markers for header in distinct.values())
        signals = [m for m in known if not any(map(is_bookkeeping, (m.name, *m.detectors)))]
        chosen = [m for m in signals if all(candidates(m, panel) for panel in panels)]
        chosen += [marker for marker in dict.fromkeys(drawn) if marker not in chosen]
        left, reason = [m for m in signals if m not in chosen], "since not every file has them"
    else:
        chosen = list(dict.fromkeys(_called(name, known) for name in as_names(markers)))
        left, reason = [m for m in drawn if m not in chosen], "as asked, though gates are on them"
    if not chosen:
        described = [f"{h.source} has {listing(panel_of(h))}" for h in [*distinct.values()][:3]]
        raise MarkerError(
            f"There is no marker to use in every file: {'; '.join(described)}. "
            "Rename the channels that are the same marker, or leave files out."
        )
    _check_every_panel(chosen, distinct.values())
    left_out = listing(dict.fromkeys(marker.name for marker in left))
    return tuple(chosen), [f"Markers left out, {reason}: {left_out}."] if left else []


def _check_every_panel(markers: Sequence[Marker], headers: Iterable[Header]) -> None:
    problems = []
    for header in headers:
        try:
            locate(markers, header)
        except MarkerError as error:
            problems.append(str(error))
    if problems:
        raise MarkerError("\n".join(problems))


def _called(name: str, known: Sequence[Marker]) -> Marker:
    """The marker that a user or a gate means by `name`, which may be a detector's."""
    key = name_key(name)
    for marker in known:
        if key in (marker.names or marker.detectors):
            return marker
    if any(key in marker.detectors for marker in known):
        return Marker(name.strip(), (), (key,))
    return Marker(name.strip(), (key,), ())


def _known_markers(panels: Sequence[Panel]) -> list[Marker]:
    """Every marker of any panel, in order of appearance."""
    named: dict[str, Marker] = {}
    for panel in panels:
        uses = Counter(channel.label for channel in panel)
        for channel in panel:
            # A label on two channels names neither; they go by their detectors.
            if channel.label and uses[channel.label] == 1:
                old = named.get(channel.label, Marker(channel.marker, (channel.label,), ()))
                detectors = tuple(sorted({*old.detectors, channel.detector}))
                named[channel.label] = replace(old, detectors=detectors)
    _merge_extended(named, panels)
    by_name = {key: marker for marker in named.values() for key in marker.names}
    claimed = {detector for marker in named.values() for detector in marker.detectors}
    known: dict[object, Marker] = {}
    for panel in panels:
        for channel in panel:
            if marker := by_name.get(channel.label or channel.detector):
                known.setdefault(marker.names, marker)
            elif channel.detector not in claimed:
                bare = Marker(without_prefix(channel.name), (), (channel.detector,))
                known.setdefault(channel.detector, bare)
    return list(known.values())


def _merge_extended(named: dict[str, Marker], panels: Sequence[Panel]) -> None:
    """Fold each name into a shorter one that it extends on the same detector."""
    labels = [{channel.label for channel in panel} for panel in panels]
    for key in sorted(named, key=len):
        long = named[key]
        for short_key, short in named.items():
            same_detector = not set(short.detectors).isdisjoint(long.detectors)
            if (
                len(short_key) < len(key)
                and same_detector
                and extends(short_key, key)
                and not any(key in used and not used.isdisjoint(short.names) for used in labels)
            ):
                detectors = tuple(sorted({*short.detectors, *long.detectors}))
                named[short_key] = Marker(short.name, (*short.names, key), detectors)
                del named[key]
                break
