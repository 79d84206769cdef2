"""The one place that decides what has been done to a sample's values, and what is left to do."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cytosift._util.arrays import Doubles, Floats, Mask
from cytosift._util.names import is_compensated, name_key
from cytosift.data import keywords as fcs
from cytosift.data.channels import (
    TELLING_EVENTS,
    Kind,
    added_columns,
    declared_kinds,
    names_isotopes,
    names_mass_cytometer,
)
from cytosift.data.header import Header, State
from cytosift.data.spillover import Spillover
from cytosift.errors import note

_STRETCHES, _STRETCH_EVENTS = 16, 128
# No arcsinh, logarithm or logicle exceeds the first; no program's display scale the second.
_LARGEST_TRANSFORMED, LARGEST_DISPLAYED = 16, 4_200
# On a scale that reaches this far, the noise of a detector alone exceeds any transformed value.
_DIGITAL_RANGE = 2**14


def telling_rows(n_events: int) -> list[range]:
    """The stretches of a sample that its state is judged by, which a file can give quickly."""
    if n_events <= _STRETCHES * _STRETCH_EVENTS:
        return [range(n_events)]
    step = (n_events - _STRETCH_EVENTS) // (_STRETCHES - 1)
    return [range(k * step, k * step + _STRETCH_EVENTS) for k in range(_STRETCHES)]


def telling_events(events: Floats) -> Floats:
    return np.concatenate([events[rows.start : rows.stop] for rows in telling_rows(len(events))])


def with_state(header: Header, events: Floats, edited: bool = False) -> Header:
    """`header` with its state, from its keywords, its names and its `telling_events`.

    An instrument's own file is linear and not compensated. One that a program has written, or that
    may have been `edited` in memory, is taken for the same unless its values plainly say otherwise.
    """
    values = np.ascontiguousarray(events.T)
    if not np.isfinite(values).all():
        values = values[:, np.isfinite(values).all(axis=0)]
    mass = names_mass_cytometer(header.keywords) or names_isotopes(header.channels, header.markers)
    kinds = _kinds(header, values, mass, in_order=header.raw and not edited)
    signals = [j for j, kind in enumerate(kinds) if kind not in (Kind.SCATTER, Kind.AUXILIARY)]
    auxiliary = {header.channels[j] for j, kind in enumerate(kinds) if kind is Kind.AUXILIARY}
    state = replace(header.state, auxiliary=frozenset(auxiliary), mass=mass)
    if signals and (values.shape[1] >= TELLING_EVENTS or (values.size and _marked(header, edited))):
        scatter = [j for j, kind in enumerate(kinds) if kind is Kind.SCATTER]
        if not mass and not scatter and "$CYT" not in header.keywords:
            state = replace(state, mass=_counts_ions(values[signals]))
        judge = _instrument_scale if header.raw else _table_scale
        state = judge(replace(header, state=state), values, signals, scatter, edited)
    header = replace(header, state=state)
    return _with_matrix(header, values, Kind.UNMIXED in kinds, edited) if header.raw else header


def _marked(header: Header, edited: bool) -> bool:
    """Whether a program may well have transformed the values. flowCore says so when it has."""
    return edited or header.keywords.get("TRANSFORMATION", "").casefold() == "custom"


def _kinds(header: Header, values: Floats, mass: bool, in_order: bool) -> list[Kind]:
    numbers = fcs.channel_numbers(header.keywords, header.channels)
    types, features = (
        tuple("" if j is None else header.keywords.get(f"$P{j + 1}{key}", "") for j in numbers)
        for key in ("TYPE", "FEATURE")
    )
    kinds = list(declared_kinds(header.channels, header.markers, types, features, mass))
    dyes = header.spillover.channels if header.spillover else ()
    asked = [j for j, k in enumerate(kinds) if k is Kind.UNKNOWN and header.channels[j] not in dyes]
    if asked and values.shape[1] >= TELLING_EVENTS:
        added = added_columns(values, asked, in_order)
        if len(added) < len(kinds) - kinds.count(Kind.AUXILIARY):
            for j in added:
                kinds[j] = Kind.AUXILIARY
    return kinds


def _counts_ions(values: Floats) -> bool:
    """A mass cytometer sees no ion of most markers in most cells, and has no noise below that."""
    if values.min() < -1 or values.max() > 50_000 or (values == np.rint(values)).all():
        return False
    return bool((values <= 0).mean() > 0.1) and not _fills_channels(values)


def _fills_channels(values: Floats) -> bool:
    """Whether values are the channel numbers of a display: within its scale, and spread over it."""
    if values.min() < 0 or values.max() > LARGEST_DISPLAYED:
        return False
    return bool(np.median(np.median(values, axis=1) / values.max(axis=1).clip(min=1)) > 0.04)


def _long_tailed(values: Floats) -> Mask:
    """Per channel, whether many events are squeezed against zero by a few bright ones."""
    ordered = np.sort(np.abs(values), axis=1)
    low, top = ordered[:, (np.array([0.15, 0.998]) * ordered.shape[1]).astype(int)].T
    return np.asarray((top > 100) & (low < 0.03 * top))


def _instrument_scale(
    header: Header, values: Floats, signals: list[int], scatter: list[int], edited: bool
) -> State:
    state, keywords = header.state, header.keywords
    reach = np.abs(values).max(axis=1)
    if reach[signals].min() > LARGEST_DISPLAYED:
        return state
    numbers = fcs.channel_numbers(keywords, header.channels)
    lit = [j for j in signals if reach[j]]
    small = [j for j in lit if reach[j] <= _LARGEST_TRANSFORMED]
    marked = _marked(header, False)
    if not lit or not (small or marked or edited):
        return state
    top = max(fcs.scale_top(keywords, numbers[j]) or _DIGITAL_RANGE for j in lit)
    if not edited and any(fcs.datatype(keywords, numbers[j] or 0) == "I" for j in lit):
        return state
    if marked or (top >= _DIGITAL_RANGE and not state.mass and _rewritten(header, edited)):
        enough = 1 if marked else len(lit) / 2
    else:
        plain = edited or state.mass or not 32 < top < _DIGITAL_RANGE
        enough = len(lit) if plain else np.inf
    if len(small) >= enough:
        return _transformed(header, reach, small, signals + scatter)
    # A biexponential puts zero well up its scale, where no linear channel has its dimmest events.
    lifted = values[lit].min() > 200 and reach[lit].max() <= LARGEST_DISPLAYED
    if (marked or edited) and lifted and values.shape[1] >= TELLING_EVENTS:
        return _transformed(header, reach, lit, signals + scatter)
    if top >= _DIGITAL_RANGE and (shown := _displayed(values, lit, marked, edited)):
        return _transformed(header, reach, shown, signals + scatter)
    # Guava stores the logarithm of each detector beside its linear value.
    logs = [j for j in small if fcs.decades(keywords, numbers[j] or 0)]
    logs += [j for j in scatter if logs and fcs.decades(keywords, numbers[j] or 0)]
    twins = {c for j in logs if (c := header.channels[j]).replace("Log", "Lin") in header.channels}
    twins = {channel for channel in twins if "Log" in channel}
    if len(twins) < len(logs):
        return _transformed(header, reach, logs, signals + scatter)
    return replace(state, auxiliary=state.auxiliary | twins)


def _displayed(values: Floats, lit: list[int], marked: bool, edited: bool) -> list[int]:
    """The channels that are on a display's scale, as FlowJo's biexponential leaves them."""
    within = [j for j in lit if values[j].max() <= LARGEST_DISPLAYED]
    if 2 * len(within) <= len(lit):
        return []
    own = values[within]
    if edited and own.min() >= 0 and np.median(own.max(axis=1)) > 1_500:
        return within if len(within) == len(lit) or not _long_tailed(own).any() else []
    return within if marked and _long_tailed(own).mean() < 0.5 else []


def _transformed(header: Header, reach: Floats, done: list[int], measured: list[int]) -> State:
    """Scatter and dim channels were transformed with the others if they reach no further."""
    span = float(reach[done].max())
    linear = [j for j in measured if reach[j] > max(2 * span, _LARGEST_TRANSFORMED)]
    return replace(header.state, linear=frozenset(header.channels[j] for j in linear), span=span)


def _table_scale(
    header: Header, values: Floats, signals: list[int], scatter: list[int], _edited: bool
) -> State:
    """A table is taken as it is, unless its values are plainly linear."""
    state, reach = header.state, np.abs(values).max(axis=1)
    large = [j for j in signals if reach[j] > 100]
    if not large or (not state.mass and _fills_channels(values[large])):
        return state
    tailed = _long_tailed(values[large]).mean()
    beyond = (values[large].max(axis=1) > LARGEST_DISPLAYED).mean() >= 0.5
    exported = scatter or any(map(is_compensated, header.channels))
    if tailed < 0.5 and not (beyond and (tailed >= 0.25 or exported)):
        return state
    small = [j for j in signals if 0 < reach[j] <= _LARGEST_TRANSFORMED]
    if not state.mass and reach[large].max() <= 1_024:
        return replace(state, unclear=2 * len(small) < len(signals))
    tops = {header.channels[j]: _top(values[j]) for j in signals + scatter}
    if len(small) > (0.75 if state.mass else 0.5) * len(signals):
        return replace(_transformed(header, reach, small, signals + scatter), tops=tops)
    return replace(state, linear=frozenset(tops), tops=tops)


def _top(values: Floats) -> float:
    """The likely end of the scale of a column that has no $PnR."""
    reach = float(values.max())
    # Only an analogue instrument has a short scale, and it gives no value below zero.
    short = (1_024, 10_000) if values.min() >= 0 else ()
    return next((top for top in (*short, 2**18, 2**20, 2**22) if reach <= 1.1 * top), reach)


def _rewritten(header: Header, edited: bool) -> bool:
    """Whether the values have been through R or Python, which keep a matrix that they apply."""
    return edited or "TRANSFORMATION" in header.keywords or "FLOWCORE_$P1RMAX" in header.keywords


def _with_matrix(header: Header, values: Floats, unmixed: bool, edited: bool) -> Header:
    """Without a matrix that has been applied already, and with an old one that has not."""
    matrix, linear = header.spillover, header.state.linear
    if header.state.compensated:
        return header
    if matrix is None and (old := fcs.old_spillovers(header.keywords, header.channels)):
        return _with_old_matrix(header, values, old)
    dyes = matrix.channels if matrix and matrix.fingerprint else ()
    if unmixed:
        cause = "the file holds unmixed dyes"
    elif linear is not None and not linear.issuperset({*dyes} & {*header.channels} or [""]):
        cause = "the values are transformed already"
    elif matrix and dyes and _rewritten(header, edited) and _evidence(header, values, matrix) < 0:
        cause = "the values are compensated already"
    else:
        return header
    if dyes:
        note(f"A file's own spillover matrix is not applied where {cause}.")
    return already_compensated(header)


def already_compensated(header: Header) -> Header:
    return replace(header, spillover=None, state=replace(header.state, compensated=True))


def _with_old_matrix(header: Header, values: Floats, readings: Sequence[Spillover]) -> Header:
    """$COMP and $DFCiTOj mostly record what the instrument has subtracted, but not always."""
    numbers = fcs.channel_numbers(header.keywords, header.channels)
    analogue = any(j is not None and fcs.is_log(header.keywords, j) for j in numbers)
    if not analogue and header.state.linear is None:
        evidence = [_evidence(header, values, matrix) for matrix in readings]
        if max(evidence) > 0:
            note(
                "The matrix in $COMP or $DFCiTOj is applied where the values still hold spillover."
            )
            return replace(header, spillover=readings[int(np.argmax(evidence))])
    note(
        "The matrix in $COMP or $DFCiTOj is not applied where the instrument has applied it, or "
        "the values show no such spillover. Give a matrix with the compensation option if they do."
    )
    return header


def _evidence(header: Header, values: Floats, matrix: Spillover) -> float:
    """Above 0 if the values plainly hold this spillover, below 0 if plainly not, and else 0.

    Take the cells that are brightest in one dye, and those of them that are dimmest in a detector
    that it spills into. Compensation brings these to zero. Done twice, it takes them as far below
    zero as the spillover is large.
    """
    places = {name_key(c): j for j, c in enumerate(header.channels) if not is_compensated(c)}
    columns = [places.get(name_key(channel), -1) for channel in matrix.channels]
    if -1 in columns or values.shape[1] < TELLING_EVENTS or (inverse := matrix.inverse) is None:
        return 0
    stored: Doubles = values[columns].astype(np.float64)
    unmixed = inverse.T @ stored
    count = max(stored.shape[1] // 50, 10)
    brightest = np.argpartition(unmixed, -count, axis=1)[:, -count:]
    dyes, detectors = np.nonzero((matrix.matrix >= 0.02) & ~np.eye(len(columns), dtype=bool))
    cells = brightest[dyes]
    spilled = matrix.matrix[dyes, detectors, None] * unmixed[dyes[:, None], cells]
    dim = np.sort(stored[:, :: -(-stored.shape[1] // 256)], axis=1)
    noise = dim[:, dim.shape[1] // 4] - dim[:, dim.shape[1] // 50]
    telling = spilled.min(axis=1, initial=np.inf) > 3 * noise[detectors].clip(min=1e-6)
    left = unmixed[detectors[telling, None], cells[telling]] / spilled[telling]
    lowest = np.sort(left, axis=1)[:, count // 4]
    once, twice = int((np.abs(lowest) < 0.35).sum()), int((lowest < -0.65).sum())
    return once - twice if once > 2 * twice or twice > 2 * once else 0
