"""Which matrix a file gets, and the weights that undo its spillover exactly once."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from cytosift._util.arrays import Floats
from cytosift._util.names import is_compensated, listing, name_key
from cytosift.data.header import Header
from cytosift.data.spillover import Spillover
from cytosift.errors import DataError, MarkerError


@dataclass(frozen=True)
class CompensationOverride:
    """How training treated the files that carry one matrix; `matrix` is None if they kept it."""

    fingerprint: str
    matrix: Spillover | None
    unanimous: bool


def _fingerprint(matrix: Spillover | None) -> str:
    return matrix.fingerprint if matrix else ""


def _override(header: Header) -> Spillover | None:
    given, own = header.compensation, header.spillover
    if given is None or given.fingerprint == _fingerprint(own):
        return None
    # A workspace rounds its copy of the file's matrix.
    alike = own and [*map(name_key, own.channels)] == [*map(name_key, given.channels)]
    return None if own and alike and np.allclose(own.matrix, given.matrix, 0, 2e-5) else given


def overrides(headers: Iterable[Header]) -> tuple[CompensationOverride, ...]:
    """One per matrix that the files carry; none at all unless some matrix was overridden."""
    treatments: dict[str, Counter[Spillover | None]] = {}
    for header in headers:
        if header.raw and not header.state.compensated:
            treatments.setdefault(_fingerprint(header.spillover), Counter())[_override(header)] += 1
    if not any(matrix for counts in treatments.values() for matrix in counts):
        return ()
    return tuple(
        CompensationOverride(key, counts.most_common(1)[0][0], len(counts) == 1)
        for key, counts in sorted(treatments.items())
    )


def matrix_for(
    header: Header, known: Sequence[CompensationOverride]
) -> tuple[Spillover | None, list[str]]:
    """The matrix to compensate this file with, and any reason to doubt it."""
    if not header.compensation and header.spillover and _unrelated(header.spillover, header):
        return None, ["not compensated: its spillover matrix names none of its channels"]
    if header.compensation or not known or not header.raw or header.state.compensated:
        return header.compensation or header.spillover, []
    own = _fingerprint(header.spillover)
    override = next((p for p in known if p.fingerprint == own), None)
    if override and not (override.matrix and _unrelated(override.matrix, header)):
        doubt = "training compensated files with this matrix in several ways; the commonest is used"
        return override.matrix or header.spillover, [] if override.unanimous else [doubt]
    return header.spillover, ["has its own compensation, whereas training overrode the files' own"]


def _unrelated(matrix: Spillover, header: Header) -> bool:
    if not matrix.fingerprint or matrix.channels[0] in header.channels:
        return False
    names = {name_key(name) for name in (*header.channels, *header.markers)}
    return names.isdisjoint(map(name_key, matrix.channels))


def unmixing(
    header: Header, matrix: Spillover | None, columns: Sequence[int]
) -> tuple[list[int], Floats | None]:
    """The columns to read, and weights (those by `columns`) that give the compensated values.

    The weights are None where compensation changes nothing.
    """
    if matrix is None or not matrix.fingerprint:
        return list(columns), None
    if header.state.compensated and matrix != header.compensation:
        return list(columns), None
    if matrix is header.compensation and _unrelated(matrix, header):
        raise MarkerError(
            f"{header.source} has none of the channels of the compensation matrix "
            f"({listing(matrix.channels)}). It has {listing(header.channels)}."
        )
    place = _raw_columns(header)
    inputs = [place.get(name_key(channel)) for channel in matrix.channels]
    if not any(column in inputs for column in columns):
        return list(columns), None
    inverse = matrix.inverse
    present = [column for column in inputs if column is not None]
    if inverse is None or len(set(present)) < len(present):
        raise DataError(
            f"{header.source}: its spillover matrix cannot be inverted. Give another with the "
            "compensation option, or 'none' there to use the values as they are."
        )
    weights = np.zeros((len(header.channels), len(columns)), np.float32)
    for k, column in enumerate(columns):
        if column not in inputs:
            weights[column, k] = 1
            continue
        shares = inverse[:, inputs.index(column)]
        if absent := [matrix.channels[i] for i in np.flatnonzero(shares) if inputs[i] is None]:
            raise MarkerError(
                f"{header.source}: its spillover matrix needs {listing(absent)}, which the file "
                "does not hold uncompensated. Give another matrix with the compensation option, "
                "or 'none' there if the values are compensated already."
            )
        weights[present, k] = shares[[j is not None for j in inputs]]
    sources = np.flatnonzero(weights.any(axis=1))
    return sources.tolist(), weights[sources]


def _raw_columns(header: Header) -> dict[str, int]:
    """The uncompensated columns by detector, and by marker where that is unambiguous."""
    raw = [j for j, channel in enumerate(header.channels) if not is_compensated(channel)]
    uses = Counter(name_key(header.markers[j]) for j in raw)
    by_marker = {key: j for j in raw if uses[key := name_key(header.markers[j])] == 1}
    return by_marker | {name_key(header.channels[j]): j for j in raw}
