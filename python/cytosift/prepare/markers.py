"""The markers that a set of files share, though their panels differ."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from cytosift._util.names import as_names, listing, name_key, spelled, without_prefix
from cytosift.data.channels import is_bookkeeping, is_scatter
from cytosift.data.header import Header
from cytosift.errors import DataError, MarkerError
from cytosift.prepare.panel import (
    Marker,
    Panel,
    candidates,
    check_widths,
    extends,
    locate,
    panel,
    panel_of,
    spelling_key,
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

    These are `markers` if given, or else all measurements of the cell that every file has.
    A file that lacks one of `required`, the markers that gates are drawn on, is then an error.
    """
    headers = list(headers)
    distinct: dict[object, Header] = {}
    for header in headers:
        distinct.setdefault((header.channels, header.markers), header)
    if not distinct:
        raise DataError("There are no samples. Give at least one.")
    panels = [panel_of(header) for header in distinct.values()]
    known = _known_markers(panels)
    drawn = [_called(name, known) for name in required if not is_bookkeeping(name)]
    left = {}
    if markers is None:
        check_widths(header.markers for header in distinct.values())
        named = [m for m in known if not any(map(is_bookkeeping, (m.name, *m.detectors)))]
        auxiliary = _auxiliary(headers)
        signals = [m for m in named if not auxiliary.issuperset(m.detectors)]
        chosen = [m for m in signals if all(candidates(m, panel) for panel in panels)]
        chosen += [marker for marker in dict.fromkeys(drawn) if marker not in chosen]
        left["Markers left out, since not every file has them"] = signals
        left["Channels left out, since they hold no marker"] = [
            m for m in named if auxiliary.issuperset(m.detectors)
        ]
        if chosen and not drawn and len(panels) > 1 and all(is_scatter(m.name) for m in chosen):
            _refuse_strays(headers)
    else:
        chosen = list(dict.fromkeys(_called(name, known) for name in as_names(markers)))
        left["Markers left out, as asked, though gates are on them"] = drawn
    if not chosen:
        described = [f"{h.source} has {listing(panel_of(h))}" for h in [*distinct.values()][:3]]
        raise MarkerError(
            f"There is no marker to use in every file: {'; '.join(described)}. "
            "Rename the channels that are the same marker, or leave files out."
        )
    _check_every_panel(chosen, distinct.values())
    used = set(chosen)
    lists = {text: dict.fromkeys(m.name for m in ms if m not in used) for text, ms in left.items()}
    return tuple(chosen), [f"{text}: {listing(names)}." for text, names in lists.items() if names]


def _auxiliary(headers: Sequence[Header]) -> set[str]:
    """The detectors that hold no marker in at least half of the files that have them."""
    votes: Counter[str] = Counter()
    files = Counter(
        (h.channels, h.state.auxiliary, h.compensation.residuals if h.compensation else ())
        for h in headers
    )
    for (channels, auxiliary, residuals), count in files.items():
        idle = {*map(name_key, (*auxiliary, *residuals))}
        for key in map(name_key, channels):
            votes[key] += count if key in idle else -count
    return {key for key, balance in votes.items() if balance >= 0}


def strays(headers: Sequence[Header]) -> list[Header]:
    """The files of another panel than most, which would cost all the others their markers.

    Such files lack over a quarter of the usual markers, and more values are left without them.
    """
    files = Counter((header.channels, header.markers) for header in headers)
    if len(files) < 2:
        return []
    panels = {key: panel(*key) for key in files}
    auxiliary = _auxiliary(headers)
    signals = [
        marker
        for marker in _known_markers([*panels.values()])
        if not (auxiliary.issuperset(marker.detectors) or is_scatter(marker.name))
        if not is_bookkeeping(marker.name)
    ]
    held = {key: {m for m in signals if candidates(m, own)} for key, own in panels.items()}
    usual = held[max(files, key=lambda key: files[key] * len(held[key]))]
    kept = [key for key in files if len(usual - held[key]) <= len(usual) / 4]

    def values(keys: Collection[Any]) -> int:
        return sum(files[key] for key in keys) * len(usual.intersection(*(held[k] for k in keys)))

    if values(kept) <= values(files):
        return []
    return [header for header in headers if (header.channels, header.markers) not in kept]


def _refuse_strays(headers: Sequence[Header]) -> None:
    if 0 < 2 * len(odd := strays(headers)) < len(headers):
        raise MarkerError(
            f"Only scatter is in every file, since another panel is in "
            f"{listing((header.source for header in odd), 5)}. Leave those files out, rename the "
            "channels that are the same marker, or choose the markers."
        )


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
    # The files that spell it so may be absent, as they are when they are held out.
    alike = [m for m in known if spelling_key(key) in map(spelling_key, m.names)]
    alike = alike or [m for m in known if any(extends(key, other) for other in m.names)]
    if len(alike) == 1:
        return Marker(name.strip(), (key, *alike[0].names), alike[0].detectors)
    return Marker(name.strip(), (key,), ())


def _known_markers(panels: Sequence[Panel]) -> list[Marker]:
    """Every marker of any panel, in order of appearance."""
    named: dict[str, Marker] = {}
    for own in panels:
        uses = Counter(channel.label for channel in own)
        for channel in own:
            # A label on two channels names neither; they go by their detectors.
            if channel.label and uses[channel.label] == 1:
                old = named.get(channel.label, Marker(channel.marker, (channel.label,), ()))
                detectors = tuple(sorted({*old.detectors, channel.detector}))
                named[channel.label] = old._replace(detectors=detectors)
    _merge_extended(named, panels)
    by_name = {key: marker for marker in named.values() for key in marker.names}
    claimed = {detector for marker in named.values() for detector in marker.detectors}
    known: dict[object, Marker] = {}
    for own in panels:
        for channel in own:
            if marker := by_name.get(channel.label or channel.detector):
                known.setdefault(marker.names, marker)
            elif channel.detector not in claimed:
                bare = Marker(without_prefix(channel.name), (), (channel.detector,))
                known.setdefault(channel.detector, bare)
    return list(known.values())


def _merge_extended(named: dict[str, Marker], panels: Sequence[Panel]) -> None:
    """Fold each name into another spelling of it, or one that it extends on the same detector."""
    labels = [{channel.label for channel in panel} for panel in panels]
    order = sorted(named, key=lambda key: len(spelling_key(key)))
    for i, key in enumerate(order if len(panels) > 1 else ()):
        long = named[key]
        for short_key in filter(named.__contains__, order[:i]):
            short = named[short_key]
            same_detector = not set(short.detectors).isdisjoint(long.detectors)
            if (
                spelling_key(short_key) == spelling_key(key)
                or (same_detector and extends(short_key, key))
            ) and not any(key in used and not used.isdisjoint(short.names) for used in labels):
                detectors = tuple(sorted({*short.detectors, *long.detectors}))
                named[short_key] = Marker(short.name, (*short.names, key), detectors)
                del named[key]
                break
