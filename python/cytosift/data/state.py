"""The one place that decides what has been done to a sample's values, and what is left to do."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cytosift._util.arrays import Doubles, Floats
from cytosift._util.names import is_compensated, name_key
from cytosift._util.sampling import evenly_spaced
from cytosift.data import keywords as fcs
from cytosift.data.channels import (
    FEWEST_TO_JUDGE,
    Kind,
    added_columns,
    declared_kinds,
    names_isotopes,
    names_mass_cytometer,
)
from cytosift.data.header import Header
from cytosift.data.scale import Channels, counts_ions, instrument_scale, is_marked, table_scale
from cytosift.data.spillover import Spillover
from cytosift.errors import note

_STRETCHES, _STRETCH_EVENTS = 16, 128
# Where those show no spillover, longer stretches are searched for rare bright cells.
_LONG_STRETCH_EVENTS = 16_384
_FEWEST_BRIGHT, _MOST_BRIGHT = 10, 1_000
# Cells that hold both dyes can look compensated once by chance, but not twice. On populations of
# three real files, with matrices that were made wrong by 10 to 25%, 1 to 1.5 did best.
_TWICE_WEIGHT = 1.5

Reader = Callable[[Sequence[range]], Floats]
"""Gives a sample's events in these stretches of rows."""


def with_state(
    header: Header, events: Floats | Reader, edited: bool = False, set_aside: Collection[str] = ()
) -> Header:
    """`header` with its state, from its keywords, its names and a few thousand of its `events`.

    An instrument's own file is linear and not compensated. One that a program has written, or that
    may have been `edited` in memory, is taken for the same unless its values plainly say otherwise.
    The channels that were `set_aside` before any editing do not show what was done to the others.
    """
    values = np.ascontiguousarray(_stretches(events, header.n_events, _STRETCH_EVENTS))
    mass = names_mass_cytometer(header.keywords) or names_isotopes(header.channels, header.markers)
    kinds = _kinds(header, values, mass, in_order=header.raw and not edited)
    signals = [j for j, kind in enumerate(kinds) if kind not in (Kind.SCATTER, Kind.AUXILIARY)]
    auxiliary = {header.channels[j] for j, kind in enumerate(kinds) if kind is Kind.AUXILIARY}
    state = replace(header.state, auxiliary=frozenset(auxiliary), mass=mass)
    scatter = [j for j, kind in enumerate(kinds) if kind is Kind.SCATTER]
    enough = 1 if edited or is_marked(header) else FEWEST_TO_JUDGE
    if signals and values.shape[1] >= enough:
        if not mass and not scatter and "$CYT" not in header.keywords:
            state = replace(state, mass=counts_ions(values[signals]))
        channels = Channels(replace(header, state=state), values, signals, scatter, set_aside)
        state = instrument_scale(channels, edited) if header.raw else table_scale(channels)
    header = replace(header, state=state)
    if not header.raw or state.compensated:
        return header
    more = partial(_stretches, events, header.n_events, _LONG_STRETCH_EVENTS)
    return _with_matrix(header, values, more, Kind.UNMIXED in kinds, edited)


def _stretches(events: Floats | Reader, total: int, length: int) -> Floats:
    """A row per channel, of the finite events in stretches that a file can give quickly."""
    total = total if callable(events) else len(events)
    step = (total - length) // (_STRETCHES - 1)
    rows = [range(k * step, k * step + length) for k in range(_STRETCHES)]
    if total <= _STRETCHES * length:
        rows = [range(total)]
    if callable(events):
        some = events(rows)
    else:
        some = np.concatenate([events[stretch.start : stretch.stop] for stretch in rows])
    return (some if np.isfinite(some).all() else some[np.isfinite(some).all(axis=1)]).T


def _kinds(header: Header, values: Floats, mass: bool, in_order: bool) -> list[Kind]:
    numbers = fcs.channel_numbers(header.keywords, header.channels)
    types, features = (
        tuple("" if j is None else header.keywords.get(f"$P{j + 1}{key}", "") for j in numbers)
        for key in ("TYPE", "FEATURE")
    )
    kinds = list(declared_kinds(header.channels, header.markers, types, features, mass))
    dyes = header.spillover.channels if header.spillover else ()
    asked = [j for j, k in enumerate(kinds) if k is Kind.UNKNOWN and header.channels[j] not in dyes]
    if asked and values.shape[1] >= FEWEST_TO_JUDGE:
        added = added_columns(values, asked, in_order)
        if len(added) < len(kinds) - kinds.count(Kind.AUXILIARY):
            for j in added:
                kinds[j] = Kind.AUXILIARY
    return kinds


def _rewritten(header: Header, edited: bool) -> bool:
    """Whether the values have been through R or Python, which keep a matrix that they apply."""
    return edited or "TRANSFORMATION" in header.keywords or "FLOWCORE_$P1RMAX" in header.keywords


def _with_matrix(
    header: Header, values: Floats, more: Callable[[], Floats], unmixed: bool, edited: bool
) -> Header:
    """Without a matrix that has been applied already, and with an old one that has not."""
    matrix, linear = header.spillover, header.state.linear
    if matrix is None and (old := fcs.old_spillovers(header.keywords, header.channels)):
        return _with_old_matrix(header, values, old)
    dyes = matrix.channels if matrix and matrix.fingerprint else ()
    if unmixed:
        cause = "the file holds unmixed dyes"
    elif linear is not None and not (dyes and linear.issuperset({*dyes} & {*header.channels})):
        cause = "the values are transformed already"
    elif not (matrix and dyes and _rewritten(header, edited)):
        return header
    elif (evidence := _searched_evidence(header, values, more, matrix)) < 0:
        cause = "the values are compensated already"
    else:
        if not evidence and values.shape[1] >= FEWEST_TO_JUDGE:
            note(
                "A file from R or Python is compensated, though its values do not show whether it "
                "has been already. If it has, set compensation to 'none'."
            )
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


def _searched_evidence(
    header: Header, values: Floats, more: Callable[[], Floats], matrix: Spillover
) -> float:
    """That of `values`; failing that, of ever fewer of the brightest among `more` events."""
    if (evidence := _evidence(header, values, matrix)) or values.shape[1] < FEWEST_TO_JUDGE:
        return evidence
    middle, high = np.quantile(values, [0.5, 0.97], axis=1, keepdims=True)
    others = more()
    bright = np.flatnonzero((others > 2 * high - middle).any(axis=0))
    values = np.hstack([values, others[:, bright[evenly_spaced(len(bright), _MOST_BRIGHT)]]])
    count = values.shape[1] // 50
    while not (evidence := _evidence(header, values, matrix, count)) and count > _FEWEST_BRIGHT:
        count //= 4
    return evidence


def _evidence(header: Header, values: Floats, matrix: Spillover, count: int | None = None) -> float:
    """Above 0 if the values plainly hold this spillover, below 0 if plainly not, and else 0.

    Take the `count` cells that are brightest in one dye, by default 2%, and those of them that are
    dimmest in a detector that it spills into. Compensation brings these to zero. Done twice, it
    takes them as far below zero as the spillover is large. Each such pair votes by its spillover,
    since a matrix is often wrong by a few percent.
    """
    places = {name_key(c): j for j, c in enumerate(header.channels) if not is_compensated(c)}
    columns = [places.get(name_key(channel), -1) for channel in matrix.channels]
    if -1 in columns or values.shape[1] < FEWEST_TO_JUDGE or (inverse := matrix.inverse) is None:
        return 0
    stored: Doubles = values[columns].astype(np.float64)
    unmixed = inverse.T @ stored
    count = max(stored.shape[1] // 50 if count is None else count, _FEWEST_BRIGHT)
    brightest = np.argpartition(unmixed, -count, axis=1)[:, -count:]
    dyes, detectors = np.nonzero((matrix.matrix >= 0.02) & ~np.eye(len(columns), dtype=bool))
    cells = brightest[dyes]
    spilled = matrix.matrix[dyes, detectors, None] * unmixed[dyes[:, None], cells]
    dim = np.sort(stored[:, :: -(-stored.shape[1] // 256)], axis=1)
    noise = dim[:, dim.shape[1] // 4] - dim[:, dim.shape[1] // 50]
    distinct = spilled.min(axis=1, initial=np.inf) > 3 * noise[detectors].clip(min=1e-6)
    left = unmixed[detectors[distinct, None], cells[distinct]] / spilled[distinct]
    lowest = np.sort(left, axis=1)[:, count // 4]
    votes = matrix.matrix[dyes, detectors][distinct]
    once, twice = votes[np.abs(lowest) < 0.35].sum(), votes[lowest < -0.65].sum()
    return float(once - _TWICE_WEIGHT * twice)
